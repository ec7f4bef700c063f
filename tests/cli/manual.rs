//! The manual's shell blocks, each run against the example as deployed.

use std::sync::LazyLock;

use crate::harness::{BINARY, Background, Output, Project, source, wait_until};

/// The `flinkform` lines of each block, without their comments.
fn blocks() -> Vec<Vec<String>> {
    let pages = std::fs::read_dir(source("docs")).unwrap().map(|entry| entry.unwrap().path());
    let text: String = pages.chain([source("README.md")]).map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let commands = |block: &str| {
        let lines = block.lines().filter_map(|line| line.split('#').next()).map(str::trim);
        lines.filter(|line| line.starts_with("flinkform ")).map(str::to_owned).collect()
    };
    text.split("```").filter_map(|block| block.strip_prefix("sh\n")).map(commands).collect()
}

fn needs_flink(line: &str) -> bool {
    ["flinkform test", "flinkform run"].iter().any(|command| line.starts_with(command))
        || line.contains("--flink")
        || needs_engine(line)
}

fn needs_engine(line: &str) -> bool {
    ["sandbox produce", "sandbox consume"].iter().any(|command| line.contains(command))
}

/// `operate` tests these, and ends them with a signal.
fn never_ends(line: &str) -> bool {
    ["watch", "--follow", "--listen", "--engine", "lsp"].iter().any(|word| line.contains(word))
}

/// The example as deployed and served, with the files and the tag that the manual's commands name.
fn scene_for(block: &[String]) -> (Project, Background) {
    static SCRIPT: LazyLock<String> =
        LazyLock::new(|| Project::example().run("render --app paid_orders --env dev").exits(0).stdout);
    let has_flink = block.iter().any(|line| needs_flink(line));
    let mut project = if has_flink { Project::instant().with_flink() } else { Project::deployed() };
    project.append("sandbox.yaml", "metrics: true\n");
    project.write("job.sql", &*SCRIPT);
    std::fs::create_dir(project.folder.join(".schemas")).unwrap();
    project.commit();
    project.git("tag v1.4.0");
    let server = if block.iter().any(|line| needs_engine(line)) { project.serve_engine() } else { project.serve() };
    if has_flink {
        project.run("apply --auto-approve").exits(0);
    }
    (project, server)
}

/// Returns how many lines it ran.
fn run_each_block(is_chosen: impl Fn(&str) -> bool) -> usize {
    let mut count = 0;
    for mut block in blocks() {
        block.retain(|line| is_chosen(line));
        if block.is_empty() {
            continue;
        }
        let (mut project, _server) = scene_for(&block);
        project.set("BINARY", BINARY);
        for line in block {
            let asks = ["flinkform apply", "flinkform reset"].iter().any(|command| line.starts_with(command));
            let answer = if asks && !line.contains("--auto-approve") { " --auto-approve" } else { "" };
            let script = format!("\"$BINARY\"{}{answer}", line.trim_start_matches("flinkform"));
            let output = Output::of(project.command("sh").args(["-c", &script]));
            assert_eq!(output.code, Some(0), "{line}\n{}", output.all());
            count += 1;
        }
    }
    count
}

#[test]
fn the_commands_in_the_manual_run() {
    assert!(run_each_block(|line| !needs_flink(line) && !never_ends(line)) > 30);
}

#[test]
#[ignore = "needs Java and Flink"]
fn the_commands_in_the_manual_run_flink() {
    assert!(run_each_block(|line| needs_flink(line) && !never_ends(line)) > 3);
}

#[test]
#[ignore = "needs Java and Flink"]
fn the_quick_start_leads_from_an_empty_folder_to_a_record_in_a_new_topic() {
    let readme = std::fs::read_to_string(source("README.md")).unwrap();
    let lines = readme.lines().filter_map(|line| line.strip_prefix("$ ")?.split(" #").next()).map(str::trim);
    let mut project = Project::empty().with_flink();
    project.set("BINARY", BINARY);
    let mut _server = None;
    for line in lines {
        let script = line.replacen("flinkform ", "\"$BINARY\" ", 1);
        let run = || Output::of(project.command("sh").args(["-c", &script])).exits(0);
        match line.strip_prefix("flinkform ") {
            Some(args) if never_ends(args) => _server.insert(project.spawn(args)).wait_for("Ctrl-C ends it"),
            Some(args) if args.contains("consume") => {
                return wait_until(|| Some(run().all()).filter(|all| !all.contains("o1")).map_or(Ok(()), Err));
            }
            _ => _ = run(),
        }
    }
    panic!("it reads no topic");
}
