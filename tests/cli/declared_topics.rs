//! Topics that the project declares, from their first file to their last.

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{INSTANT_TIMING, Project, source};

const TOPIC: &str = "topics/large-orders.topic.yaml";
pub const SCHEMA: &str = "topics/large-orders.avsc";
pub const JOB: &str = "apps/large_orders/job.sql";

/// One job, which reads another team's topic and writes one that `init topic` has declared.
pub fn with_new_topic(project: Project, sandbox: &str) -> Project {
    project.write("flinkform.yaml", "version: 1\nproject: shop\nenvironments:\n  dev: {}\n  prod: {}\n");
    project.write("sandbox.yaml", format!("{sandbox}topics:\n  orders: {{owner: Sales, schema: order.avsc}}\n"));
    project.write("order.avsc", std::fs::read(source("examples/payments/avro/order.avsc")).unwrap());
    project.write(
        "apps/large_orders/app.yaml",
        "id: com.acme.large_orders\nname: Large orders\nshortName: large_orders\nowner: Payments\nsql: job.sql\n\
         generateTables: true\nenvironments:\n  dev: {}\n  prod: {}\n",
    );
    project.write(JOB, "INSERT INTO large_orders\nSELECT `key`, order_id, amount\nFROM orders\nWHERE amount >= 100;\n");
    project.run("pull-schemas --sandbox").exits(0);
    project.record("init topic large-orders --app large_orders").exits(0);
    project.commit();
    project
}

fn deployed() -> Project {
    let project = with_new_topic(Project::empty(), INSTANT_TIMING);
    project.deploy();
    project.forget_transcript();
    project
}

pub fn add_currency(project: &Project) {
    let mut schema: serde_json::Value = serde_json::from_str(&project.read(SCHEMA)).unwrap();
    let field = json!({ "name": "currency", "type": ["null", "string"], "default": null });
    schema["fields"].as_array_mut().unwrap().push(field);
    project.write(SCHEMA, format!("{schema:#}\n"));
    project.edit(JOB, "amount\n", "amount, currency\n");
}

/// A job that copies the new topic to `reviews`.
pub fn add_reader(project: &Project) {
    let manifest = project.read("apps/large_orders/app.yaml").replace("large_orders", "review");
    project.write("apps/review/app.yaml", manifest.replace("Large orders", "Review"));
    project.write("apps/review/job.sql", "INSERT INTO reviews SELECT `key`, order_id FROM large_orders;\n");
    project.run("init topic reviews --app review").exits(0);
}

fn token(project: &Project, position: usize) -> String {
    project.run("plan --sandbox --format json").json()["topics"][position]["token"].as_str().unwrap().to_owned()
}

#[test]
fn one_commit_creates_a_topic_with_its_job_and_a_second_adds_a_field_to_both() {
    let project = with_new_topic(Project::empty(), INSTANT_TIMING);
    project.attach_file(TOPIC);
    project.attach_file(SCHEMA);
    project.record("validate --deny-warnings").exits(0);
    project.record("apply --sandbox --auto-approve").exits(0);
    add_currency(&project);
    project.commit();
    project.record("diff HEAD^ --format markdown").exits(0);
    project.record("status --sandbox --detailed-exitcode").exits(2);
    project.record("apply --sandbox --auto-approve --base HEAD^").exits(0);
    project.record("plan --sandbox --detailed-exitcode").exits(0);
    project.record("doctor --sandbox").exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
fn what_may_lose_records_or_break_readers_needs_a_token_and_what_cannot_be_done_says_why() {
    let project = deployed();
    project.edit(TOPIC, "partitions: 2", "partitions: 4");
    project.record("plan --sandbox --env dev").exits(1);
    project.edit(TOPIC, "partitions: 4", "partitions: 2");
    project.edit(SCHEMA, "LargeOrders", "BigOrders");
    project.record("plan --sandbox --env dev").exits(1);
    project.edit(SCHEMA, "BigOrders", "LargeOrders");

    add_reader(&project);
    project.deploy();
    project.edit(SCHEMA, "\"fields\": [", r#""fields": [{"name": "shop", "type": "string"},"#);
    project.edit(SCHEMA, "\"order_id\"", "\"id\"");
    project.edit(JOB, "`key`,", "`key`, 'web',");
    project.edit("apps/review/job.sql", "order_id", "id");
    project.edit(TOPIC, "prod: {}", "prod: {retention: 1d}");
    project.record("plan --sandbox").exits(1);
    project.record("plan --sandbox --format markdown").exits(1);
    project.attach(
        "the first topic in JSON",
        &format!("{:#}\n", project.run("plan --sandbox --format json").json()["topics"][0]),
    );
    project.edit(TOPIC, "dev: {}", &format!("dev: {{accept: {}}}", token(&project, 0)));
    // The job needs a token of its own, and the topic waits for it.
    let waiting =
        project.run("apply --sandbox --auto-approve --env dev --app large_orders --format json").exits(1).json();
    assert_eq!(waiting["topics"][0]["waitingForApp"], "large_orders", "{waiting:#}");
    let reset = format!("dev: {{discardState: {}}}", waiting["deployments"][0]["token"].as_str().unwrap());
    project.edit("apps/large_orders/app.yaml", "dev: {}", &reset);
    project.record("apply --sandbox --auto-approve --env dev --app large_orders").exits(0);
    project.record("plan --sandbox --env dev --app large_orders").exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
fn a_schema_does_not_change_under_the_projects_own_jobs() {
    let project = deployed();
    add_reader(&project);
    project.deploy();
    project.edit(SCHEMA, "\"order_id\"", "\"id\"");
    project.record("plan --sandbox --env dev").exits(1);
    project.edit("apps/review/job.sql", "order_id", "id");
    project.record("plan --sandbox --env dev").exits(1);
    project.record("plan --sandbox --env dev --app review").exits(1);
    project.edit(JOB, "order_id", "order_id AS id");
    project.run("apply --sandbox --auto-approve").exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
fn a_schema_stays_behind_with_a_writer_that_is_pinned_or_on_hold() {
    let project = deployed();
    let manifest = "apps/large_orders/app.yaml";
    project.edit(manifest, "prod: {}", &format!("prod: {{sqlRevision: {}}}", project.head()));
    add_currency(&project);
    project.run("validate --deny-warnings").exits(0);
    project.run("plan --sandbox --env prod --detailed-exitcode").exits(0);
    project.edit(manifest, "dev: {}", "dev: {hold: true}");
    project.record("apply --sandbox --auto-approve").exits(3);
    assert_snapshot!(project.transcript());
}

#[test]
fn nothing_is_uploaded_for_a_topic_whose_group_the_account_is_not_in() {
    let project = with_new_topic(Project::empty(), &format!("{INSTANT_TIMING}memberOf: [Payments]\n"));
    project.deploy();
    project.record("import --sandbox --topic orders").exits(0);
    project.edit("topics/orders.avsc", "\"fields\": [", r#""fields": [{"name": "n", "type": "int", "default": 0},"#);
    let refused = project.run("apply --sandbox --auto-approve --verbose").exits(1).says("put this account in `Sales`");
    assert!(!refused.all().contains("schemas/upload"), "{}", refused.all());
    assert_snapshot!(project.transcript());
}

#[test]
fn a_topic_that_git_drops_stays_whatever_the_flags() {
    let project = deployed();
    project.remove("topics");
    project.commit();
    project.record("apply --sandbox --auto-approve --prune --take-over --overwrite-drift").exits(0);
    project.record("import --sandbox --topic large-orders").exits(0);
    project.attach_file(TOPIC);
    let plan = project.run("plan --sandbox --format json").json();
    assert!(plan["topics"].as_array().unwrap().iter().all(|topic| topic["action"] == "none"), "{plan:#}");
    assert_snapshot!(project.transcript());
}

#[test]
fn import_leaves_out_an_environment_with_an_earlier_schema_so_that_the_plan_is_empty() {
    let project = deployed();
    add_currency(&project);
    project.run("apply --sandbox --auto-approve --env dev").exits(0);
    project.record("import --sandbox --topic large-orders").exits(1);
    project.record("import --sandbox --topic large-orders --force").exits(0);
    project.record("plan --sandbox --env dev --detailed-exitcode").exits(0);
    project.record("import --sandbox --topic nowhere").exits(1);
    assert_snapshot!(project.transcript());
}

#[test]
fn a_saved_plan_is_refused_once_the_topic_has_changed() {
    let project = deployed();
    project.edit(TOPIC, "retention: 7d", "retention: 9d");
    project.commit();
    project.run("plan --sandbox --out ../plan.json").exits(0);
    project.edit_on_platform("\"retention\":\"7d\"", "\"retention\":\"8d\"");
    project.record("apply --sandbox ../plan.json").exits(1);
    project.edit_on_platform("\"retention\":\"8d\"", "\"retention\":\"7d\"");
    project.record("apply --sandbox ../plan.json").exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
fn a_grant_on_an_own_topic_is_approved_only_where_the_platform_offers_that() {
    for (self_approval, waiting) in [(true, json!(["orders"])), (false, json!(["orders", "large-orders"]))] {
        let sandbox =
            format!("selfApproval: {self_approval}\nenvironments: {{dev: {{approval: owner}}, prod: {{}}}}\n");
        let project = with_new_topic(Project::empty(), &sandbox);
        project.run("apply --sandbox --auto-approve --env dev").exits(3);
        assert_eq!(
            project.run("status --sandbox --env dev --format json").json()["deployments"][0]["waitingFor"],
            waiting
        );
    }
}

#[test]
fn other_types_are_passed_on_unchecked_and_mistakes_name_their_line() {
    let project = Project::empty();
    project.write("flinkform.yaml", "version: 1\nproject: shop\nenvironments:\n  dev: {}\n");
    project.write("topics/click.proto", "syntax = \"proto3\";\nmessage Click { string page = 1; }\n");
    let clicks = "name: clicks\nowner: Web\nvalue: {type: protobuf, schema: click.proto}\nenvironments: {dev: {}}\n";
    project.write("topics/clicks.topic.yaml", clicks);
    project.record("apply --sandbox --auto-approve").exits(0);
    project.record("plan --sandbox --detailed-exitcode").exits(0);

    project.write(
        "topics/a.avsc",
        "{\"type\": \"record\", \"name\": \"A\", \"fields\": [\n{\"name\": \"n\", \"type\": \"Int\"}]}",
    );
    project.write(
        "topics/a.topic.yaml",
        "name: aaa\nowner: Web\nvalue: {type: avro, schema: a.avsc}\nenvironments: {dve: {}}\n",
    );
    project.write(
        "topics/b.topic.yaml",
        "name: bbb\nowner: Web\nvalue: avro\nretention: 9999d\nenvironments: {dev: {}}\n",
    );
    project.record("validate").exits(1);
    assert_snapshot!(project.transcript());
}

#[test]
fn init_topic_follows_what_the_job_writes_or_says_what_is_in_the_way() {
    let project = deployed();
    for (topic, sql) in [
        (
            "totals",
            "INSERT INTO totals SELECT currency, COUNT(*) AS orders, ROW(SUM(amount)) AS money FROM orders GROUP BY currency;",
        ),
        ("totals", "INSERT INTO totals SELECT amount, order_id FROM orders;"),
        ("totals", "INSERT INTO totals SELECT order_id, amount FROM refunds;"),
        ("total", "INSERT INTO totals SELECT order_id, amount FROM orders;"),
        (
            "totals",
            "INSERT INTO totals SELECT currency, COUNT(*) AS orders, MAX(amount) AS most FROM orders GROUP BY currency;",
        ),
    ] {
        project.write(JOB, sql);
        project.note(sql);
        project.record(&format!("init topic {topic} --app large_orders"));
    }
    project.attach_file("topics/totals.topic.yaml");
    project.attach_file("topics/totals.avsc");
    assert_snapshot!(project.transcript());
}

#[test]
fn the_switch_for_flink_is_read_on_both_versions_of_the_platform() {
    for version in [16, 17] {
        let project = with_new_topic(Project::empty(), "");
        project.append("sandbox.yaml", &format!("platformVersion: {version}\nflinkEnabled: false\n"));
        project.run("doctor --sandbox").exits(1).says("Flink is not enabled");
    }
}
