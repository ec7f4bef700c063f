//! `describe`, and `init app` from topics.

use insta::assert_snapshot;

use crate::harness::{LARGE_ORDERS, Project};

/// Most of what Flink's Avro format has trouble with.
const AWKWARD: &str = r#"{"type": "record", "name": "shop.Visit", "fields": [
  {"name": "id", "type": {"type": "string", "logicalType": "uuid"}, "doc": "Unique,\nand never reused."},
  {"name": "status", "type": {"type": "enum", "name": "Status", "symbols": ["NEW", "PAID"]}},
  {"name": "old_status", "type": ["null", "Status"], "default": null},
  {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
  {"name": "opens", "type": {"type": "int", "logicalType": "time-millis"}},
  {"name": "either", "type": ["int", "string"]},
  {"name": "home", "type": {"type": "record", "name": "Place", "fields": [
    {"name": "city", "type": "string"}, {"name": "seen", "type": {"type": "long", "logicalType": "timestamp-millis"}}]}},
  {"name": "work", "type": ["null", "Place"], "default": null},
  {"name": "weights", "type": {"type": "map", "values": "double"}},
  {"name": "hash", "type": {"type": "fixed", "name": "Hash", "size": 4}},
  {"name": "key", "type": "boolean"},
  {"name": "next", "type": ["null", "Visit"], "default": null}]}"#;
const DEMANDING: &str = r#"{"type": "record", "name": "shop.Total", "fields": [
  {"name": "order_id", "type": "string"},
  {"name": "note", "type": ["null", "string"], "default": null},
  {"name": "day", "type": {"type": "int", "logicalType": "date"}},
  {"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [{"name": "n", "type": "int"}]}}}]}"#;

/// The example with more topics on its platform, whose schemas it has not saved.
fn project() -> Project {
    let project = Project::instant();
    project.write("avro/visit.avsc", AWKWARD);
    project.write("avro/total.avsc", DEMANDING);
    let topics = "topics:\n  visits: {schema: avro/visit.avsc}\n  totals: {schema: avro/total.avsc, compacted: true}\n  blobs: {key: protobuf, value: protobuf}\n";
    project.edit("sandbox.yaml", "topics:\n", topics);
    project.forget_transcript();
    project
}

fn add_jobs(project: &Project) {
    for (name, from, to) in [
        ("copy", "orders", "order-copies"),
        ("visits", "visits", "visit-copies"),
        ("totals", "orders", "totals"),
        ("blobs", "blobs", "blob-copies"),
    ] {
        project.record(&format!("init app {name} --from {from} --to {to} --sandbox")).exits(0);
    }
}

#[test]
fn describe_works_from_saved_schemas_or_else_from_the_platform() {
    let project = project();
    project.record("describe orders").exits(0);
    project.record("describe visits").exits(1);
    project.record("describe ordres").exits(1);
    project.deploy();
    project.record("describe visits --sandbox").exits(0);
    project.record("describe large-orders --sandbox --env prod --format json").exits(0);
    project.record("describe totals --sandbox --ddl").exits(0);
    project.record("describe orders --ddl --event-time ordered_at").exits(0);
    project.record("describe orders --ddl --event-time currency").exits(1);
    project.record("describe orders --ddl --event-time orderd_at").exits(1);
    assert_snapshot!(project.transcript());
}

#[test]
fn a_printed_table_takes_a_window_without_a_warning() {
    let project = project();
    project.remove("apps/large_orders/limit.test.yaml");
    for column in ["at", "home.seen", "_timestamp"] {
        let table = project.run(&format!("describe visits --sandbox --ddl --event-time {column}")).exits(0).stdout;
        let window =
            "TABLE(TUMBLE(TABLE visits, DESCRIPTOR(event_time), INTERVAL '1' HOUR)) GROUP BY window_start, window_end";
        project.write(LARGE_ORDERS, format!("{table}INSERT INTO large_orders (amount) SELECT COUNT(*) FROM {window}"));
        project.run("pull-schemas --sandbox").exits(0);
        project.run("validate --deny-warnings --app large_orders").exits(0);
    }
}

#[test]
fn a_job_from_topics_has_no_warning_and_deploys() {
    let project = project();
    project.record("init app copy --from visits --to copies").exits(1);
    project.record("init app copy --from orders --to large_orders").exits(1);
    add_jobs(&project);
    assert!(!project.read("apps/blobs/job.sql").contains("to fill in"));
    project.attach_file("apps/totals/job.sql");
    project.attach_file("apps/totals/job.test.yaml");
    project.record("validate --deny-warnings").exits(0);
    project.deploy();
    project.run("plan --sandbox --detailed-exitcode").exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
#[ignore = "needs Java and Flink"]
fn the_test_of_a_job_from_topics_passes_through_the_real_formats() {
    let project = project().with_flink();
    add_jobs(&project);
    let output = project.run("test job.test").exits(0).says("4 tests: 4 passed");
    assert!(!output.all().contains("unchecked"), "{}", output.all());
}

#[test]
fn an_empty_script_shows_the_tables_that_it_could_use() {
    let project = Project::example();
    project.write(LARGE_ORDERS, "");
    let tables =
        || project.run("render --app large_orders --env dev --with-tables").exits(0).stdout.matches("CREATE").count();
    assert_eq!(tables(), 7);
    project.append("apps/large_orders/app.yaml", "topics: {consume: [orders]}\n");
    assert_eq!(tables(), 1);
}
