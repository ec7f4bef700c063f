use crate::harness::{LARGE_ORDERS, Project, row};

const JOB: &str = "--sandbox --app large_orders --env dev";

#[test]
fn the_four_actions_explain_the_platforms_rules() {
    let project = Project::deployed();
    let checkpoint = || project.job("large_orders", "dev")["checkpoint"].clone();
    let first = checkpoint();
    project.run("stop --sandbox").exits(1).says("--all");
    project
        .run(&format!("reset {JOB} --auto-approve"))
        .exits(1)
        .says("first run `flinkform stop --app large_orders --env dev`");
    project
        .run(&format!("stop {JOB}"))
        .exits(0)
        .says("the next apply: resumes it")
        .says("to make this last, set `state: stopped`");
    let status = row(
        &project.run("status --sandbox --detailed-exitcode --format json").exits(1).json()["deployments"],
        "large_orders",
        "dev",
    );
    assert_eq!((status["status"].as_str(), status["sync"].as_str()), (Some("Stopped"), Some("drifted")));
    project.run(&format!("start {JOB}")).exits(1).says("Start would restore nothing");
    project.run(&format!("reset {JOB}")).exits(1).says("--auto-approve");
    project.run(&format!("resume {JOB}")).exits(0);
    assert_eq!(checkpoint(), first);

    let token = || {
        row(&project.run("plan --sandbox --format json").json()["deployments"], "large_orders", "dev")["token"].clone()
    };
    let old_token = token();
    for action in ["stop", "reset --auto-approve", "start"] {
        project.run(&format!("{action} {JOB}")).exits(0);
    }
    assert!(checkpoint() != first && token() != old_token);
    project.run("status --sandbox --detailed-exitcode").exits(0).says("8 deployments: 8 in sync, 0 down.");
}

#[test]
fn logs_and_metrics_follow_links_or_point_to_the_ui() {
    let mut project = Project::deployed();
    assert_eq!(project.run(&format!("logs {JOB} --tail 1")).exits(0).stdout, "INFO Run 1 of the job was submitted.\n");
    project.run("logs --sandbox --app large_orders").exits(1).says("select one deployment");
    project.run(&format!("metrics {JOB}")).exits(1).says("web UI");
    project.append("sandbox.yaml", "metrics: true\n");
    let _server = project.serve();
    project.run(&format!("metrics {JOB}")).exits(0).says("128.00 MiB").says("4.0%");
    let follower = project.spawn(&format!("logs {JOB} --follow"));
    follower.wait_for("Run 1");
    ["stop", "resume"].iter().for_each(|action| drop(project.run(&format!("{action} {JOB}")).exits(0)));
    follower.wait_for("Run 2");
    assert_eq!(follower.log().matches("Run 1").count(), 1);
}

#[test]
fn graph_answers_who_touches_a_topic_and_what_lies_downstream() {
    let project = Project::example();
    let apps = |args: &str| {
        project.run(&format!("graph --format json {args}")).json()["applications"]
            .as_array()
            .unwrap()
            .iter()
            .map(|app| app["app"].to_string())
            .collect::<String>()
    };
    assert_eq!(apps("--topic orders"), r#""large_orders""paid_orders""#);
    assert_eq!(apps("--downstream paid_orders"), r#""merchant_revenue""paid_orders""#);
    assert_eq!(
        project.run("graph --topic refunds --format mermaid").stdout,
        "flowchart LR\n  t0([\"refunds\"])\n  a0[\"payment_router\"]\n  a0 --> t0\n"
    );
    project.run("graph --format dot").exits(0).says("digraph");
}

#[test]
fn doctor_says_how_to_fix_what_it_finds() {
    let project = Project::deployed();
    project.run("doctor").exits(1).says("set AXUAL_API_URL");
    project.run("doctor --sandbox").exits(0).says("new jobs go to `flink-prod`");
    project.edit("flinkform.yaml", "flink-prod", "flink-old");
    project.append("sandbox.yaml", "faults: [{fault: unknown-status}]\n");
    let report =
        project.run("doctor --sandbox --format json").exits(1).says("there is no Flink cluster `flink-old`").json();
    assert_eq!(report["differences"], serde_json::json!(["a job has the unknown status `Reconciling`"]));
}

#[test]
fn watch_survives_saves_by_rename() {
    let project = Project::example();
    let mut watch = project.spawn("watch");
    watch.wait_for("no problems");
    for typo in ["custmer_id", "costumer"] {
        project.write("apps/large_orders/job.sql~", format!("INSERT INTO large_orders SELECT {typo} FROM orders"));
        std::fs::rename(project.folder.join("apps/large_orders/job.sql~"), project.folder.join(LARGE_ORDERS)).unwrap();
        watch.wait_for(&format!("no column `{typo}`"));
    }
    watch.signal("INT");
    assert_eq!(watch.exit_code(), Some(0));
}

#[test]
fn the_reconciler_fetches_applies_and_does_not_retry_a_rollback() {
    let mut project = Project::deployed();
    project.append("sandbox.yaml", "faults: [{fault: resume-fails, sqlContains: 'amount > '}]\n");
    project.git("tag moving");
    let _server = project.serve();
    project.git(&format!("clone -q .. {}", project.scratch("clone").display()));
    let mut reconciler = project
        .spawn(&format!("-C {}/flink watch --apply --ref main --interval 100ms", project.scratch("clone").display()));
    reconciler.wait_for("No changes.");
    project.edit(LARGE_ORDERS, ">=", ">");
    project.commit();
    project.git("tag -f moving");
    reconciler.wait_for("is not tried again until the commit changes");
    assert_eq!(
        (project.job("large_orders", "dev")["resumes"].as_u64(), project.job("large_orders", "prod")["stops"].as_u64()),
        (Some(2), Some(0))
    );
    project.edit(LARGE_ORDERS, "amount >", "amount <");
    project.commit();
    reconciler.wait_for("Apply complete: 2 applied.");
    reconciler.signal("TERM");
    assert_eq!(reconciler.exit_code(), Some(0));
}

#[test]
fn the_reconciler_keeps_a_rolled_back_change_from_an_environment_that_was_busy() {
    let project = Project::deployed();
    let busy = "{fault: unknown-status, app: large_orders, environment: prod}";
    project.append("sandbox.yaml", &format!("faults: [{{fault: resume-fails, sqlContains: 'amount > '}}, {busy}]\n"));
    project.edit(LARGE_ORDERS, ">=", ">");
    project.commit();
    project.spawn("watch --sandbox --apply --ref main --interval 100ms").wait_for("0 to delete. 2 blocked.");
    assert_eq!(project.job("large_orders", "prod")["stops"], 0);
}

#[test]
fn a_dropped_job_can_be_stopped_and_a_broken_manifest_drops_none() {
    let project = Project::deployed();
    project.append("apps/large_orders/app.yaml", "bad: [");
    assert!(!project.run("status --sandbox").exits(1).says("invalid-yaml").stdout.contains("orphaned"));
    std::fs::remove_dir_all(project.folder.join("apps/large_orders")).unwrap();
    project.run("stop --sandbox --app large_orders --env dev").exits(0).says("deletes it with `--prune`");
    assert_eq!(project.job("large_orders", "dev")["status"], "Stopped");
    project.run("logs --sandbox --app large_orders --env prod").exits(0);
}

#[test]
fn stop_and_resume_need_nothing_but_the_job() {
    let project = Project::deployed();
    project.append("sandbox.yaml", "faults: [{fault: forbidden, request: grants, times: 1000}]\n");
    project.run("stop --sandbox --app large_orders --env dev").exits(0);
    project.run("stop --sandbox --app large_orders --env dev").exits(0).says("large_orders in dev is already Stopped");
    project.run("resume --sandbox --app large_orders --env dev").exits(0);
}

#[test]
fn a_clean_restart_takes_up_the_present_schemas() {
    let project = Project::deployed();
    let add_field = |file| project.edit(file, r#""fields": ["#, r#""fields": [{"name": "extra", "type": "string"},"#);
    add_field("avro/order.avsc");
    let selection = "--sandbox --app large_orders --env dev";
    project.edit("apps/large_orders/app.yaml", "dev: {}", "dev: {state: undeployed}");
    for command in ["stop", "reset --auto-approve", "start"] {
        project.run(&format!("{command} {selection}")).exits(0);
    }
    assert!(project.job("large_orders", "dev")["sql"].as_str().unwrap().contains(" schemas="));
    project.edit("apps/large_orders/app.yaml", "{state: undeployed}", "{}");
    project.edit("apps/large_orders/job.sql", ">=", ">");
    project.run(&format!("plan {selection}")).exits(0).says("resume: compatible");

    project.edit("apps/large_orders/job.sql", ">", ">=");
    add_field("avro/large_order.avsc");
    project.run(&format!("stop {selection}")).exits(0);
    project.run(&format!("reset {selection}")).says("which the platform may now refuse");
}
