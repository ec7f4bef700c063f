//! Bad input names its cause, exits 1 and writes nothing.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Stdio;

use crate::harness::{BINARY, LARGE_ORDERS, Project};

const MANIFEST: &str = "apps/large_orders/app.yaml";

#[test]
fn one_applications_trouble_is_its_own() {
    for (file, from, to, message) in [
        (MANIFEST, "size: S", "size: [", "not valid YAML"),
        (MANIFEST, "job.sql", "jbo.sql", "did you mean `job.sql`?"),
        (MANIFEST, "[Risk]", "[Riks]", "the platform has no group `Riks`"),
        (LARGE_ORDERS, "FROM orders", "FROM ordres", "did you mean the topic `orders`?"),
        (LARGE_ORDERS, "customer_id", "custmer_id", "--> apps/large_orders/job.sql:3:25"),
        (LARGE_ORDERS, "SELECT", "SELCT", "error[syntax]"),
    ] {
        let project = Project::example();
        project.edit(file, from, to);
        project.run("apply --sandbox --auto-approve --env dev").exits(1).says(message);
        assert!(
            project.job("large_orders", "dev").is_null() && project.job("paid_orders", "dev")["status"] == "Running",
            "{message}"
        );
    }
}

#[test]
fn an_error_in_the_project_file_or_the_selection_blocks_all() {
    let project = Project::example();
    project.run("apply --sandbox --auto-approve --app large_order").exits(1).says("did you mean `large_orders`?");
    project.run("plan --sandbox --env prd").exits(1).says("did you mean `prod`?");
    project.run("plan --no-such-flag").exits(1);
    project.run("-C nowhere validate").exits(1).says("nowhere");
    project.edit("flinkform.yaml", "  dev:", "  qa: {}\n  dev:");
    project.run("apply --sandbox --auto-approve").exits(1).says("the platform has no environment `qa`");
    assert!(project.job("paid_orders", "dev").is_null());
}

#[test]
fn files_past_a_limit_or_outside_the_project_are_refused() {
    let project = Project::example();
    project.write(
        LARGE_ORDERS,
        "x".encode_utf16()
            .flat_map(u16::to_le_bytes)
            .fold(vec![0xff, 0xfe], |bytes, byte| [bytes, vec![byte]].concat()),
    );
    project.run("validate").exits(1).says("UTF-16");
    std::fs::File::create(project.folder.join(LARGE_ORDERS)).unwrap().set_len(1 << 36).unwrap();
    project.run("validate").exits(1).says("limit of 1 MiB");
    std::fs::write(project.scratch("outside.sql"), "SECRET").unwrap();
    for (target, message) in
        [(project.scratch("outside.sql"), "outside the project"), ("job.sql".into(), "cannot be read")]
    {
        std::fs::remove_file(project.folder.join(LARGE_ORDERS)).unwrap();
        std::os::unix::fs::symlink(target, project.folder.join(LARGE_ORDERS)).unwrap();
        project.run("validate").exits(1).says(message);
        project.commit();
        project.run("validate --ref HEAD").exits(1).says(message);
    }
}

#[test]
fn every_way_to_log_in_works_and_a_wrong_one_says_so() {
    let mut project = Project::example();
    let _server = project.serve();
    let secret = project.variables.remove("AXUAL_CLIENT_SECRET").unwrap();
    project.run("plan").exits(1).says("no login");
    std::fs::write(project.scratch("token"), format!("{secret}\n")).unwrap();
    let file = project.scratch("token").display().to_string();
    for login in [
        &[("AXUAL_OIDC_TOKEN", &*secret)][..],
        &[("AXUAL_OIDC_TOKEN_FILE", &file)],
        &[("AXUAL_AUTH_USERNAME", "sandbox"), ("AXUAL_AUTH_PASSWORD", &secret)],
    ] {
        crate::harness::Output::of(project.command(BINARY).envs(login.iter().copied()).arg("plan")).exits(0);
    }
    project.set("AXUAL_CLIENT_SECRET", "wrong-secret");
    project.run("plan").exits(1).says("check AXUAL_CLIENT_ID, AXUAL_CLIENT_SECRET");
    project.run("plan --api-url http://platform.invalid/api").exits(1).says("must start with https://");
}

#[test]
fn a_server_that_is_down_or_is_not_the_api_is_named() {
    let mut project = Project::example();
    for (name, value) in [("AXUAL_REALM", "acme"), ("AXUAL_CLIENT_ID", "id"), ("AXUAL_CLIENT_SECRET", "secret")] {
        project.set(name, value);
    }
    for (body, repeats, message) in [
        ("<html>Sign in</html>", 1, "an HTML page"),
        ("0123456789abcdef", usize::MAX, "limit of 64 MiB"),
        ("", 0, "cannot connect"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        project.set("AXUAL_API_URL", format!("http://{}/api", listener.local_addr().unwrap()));
        if let Some(listener) = (repeats > 0).then_some(listener) {
            std::thread::spawn(move || {
                for mut stream in listener.incoming().flatten() {
                    _ = stream.read(&mut [0; 4096]);
                    _ = stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n");
                    _ = (0..repeats).try_for_each(|_| stream.write_all(body.repeat(1000).as_bytes()));
                    _ = stream.shutdown(std::net::Shutdown::Write);
                    _ = stream.read_to_end(&mut Vec::new());
                }
            });
        }
        project.run("apply --auto-approve").exits(1).says(message);
    }
}

#[test]
fn reports_for_scanners_start_their_paths_at_the_repository() {
    let mut project = Project::example();
    project.edit(LARGE_ORDERS, "customer_id", "custmer_id");
    project.commit();
    let path = "flink/apps/large_orders/job.sql";
    let sarif = project.run("validate --format sarif").exits(1).json();
    assert_eq!(sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], path);
    assert_eq!(
        project.run("validate --format code-quality").json()[0]["location"],
        serde_json::json!({ "path": path, "lines": { "begin": 3 } })
    );
    project.set("GITHUB_ACTIONS", "true");
    project
        .run("validate")
        .says(&format!("\n::error file={path},line=3,endLine=3,col=25,endColumn=35,title=unknown-column::"));
    assert_eq!(project.run("validate --format json").json()["diagnostics"][0]["hint"], "did you mean `customer_id`?");
}

#[test]
fn colour_is_optional_and_a_closed_pipe_is_no_error() {
    let mut project = Project::example();
    assert!(project.run("validate --color always").stdout.contains('\x1b'));
    project.set("CLICOLOR_FORCE", 1);
    project.set("NO_COLOR", 1);
    assert!(!project.run("validate").stdout.contains('\x1b'));
    let mut child = project
        .command(BINARY)
        .args(["completions", "zsh"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
