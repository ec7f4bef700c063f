//! The sandbox on a real Kafka and Flink. Tests that start them are ignored unless asked for, as `.ci/run` does.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::declared_topics::{add_currency, add_reader, with_new_topic};
use crate::harness::{Background, Output, Project, wait_until};

pub fn consume(project: &Project, topic: &str, environment: &str) -> Vec<Value> {
    let output = project.run(&format!("sandbox consume {topic} --env {environment} --format json")).exits(0);
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Waits until the records of `topic` have exactly these values of `field`.
#[track_caller]
fn wait_for_values(project: &Project, topic: &str, environment: &str, field: &str, expected: &Value) {
    wait_until(|| {
        let values: Value = consume(project, topic, environment).iter().map(|row| row[field].clone()).collect();
        if values == *expected { Ok(()) } else { Err(format!("{topic} in {environment} has {values}")) }
    });
}

fn wait_until_running(project: &Project, app: &str) {
    wait_until(|| {
        let job = project.job(app, "dev");
        if job["status"] == "Running" && job["checkpoint"].is_string() { Ok(()) } else { Err(job.to_string()) }
    });
}

/// The second of them began after this call did.
fn wait_for_two_checkpoints_of_every_job(project: &Project, jobs: usize) {
    let latest = || {
        let mut latest = BTreeMap::new();
        let files = walkdir::WalkDir::new(project.folder.join(".flinkform/engine/checkpoints")).into_iter().flatten();
        for file in files.filter(|file| file.file_name() == "_metadata") {
            let (job, number) = file.path().parent().unwrap().to_str().unwrap().rsplit_once("chk-").unwrap();
            latest.insert(job.to_owned(), number.parse::<u64>().unwrap());
        }
        latest
    };
    let before = latest();
    wait_until(|| {
        let now = latest();
        let advanced = now.iter().filter(|(job, number)| **number >= before.get(*job).unwrap_or(&0) + 2);
        if advanced.count() == jobs { Ok(()) } else { Err(format!("from {before:?} to {now:?}")) }
    });
}

/// The process ids of the project's JVMs whose command holds `text`.
fn jvms(project: &Project, text: &str) -> Vec<String> {
    let scratch = project.scratch("tmp").display().to_string();
    let processes = Output::of(project.command("ps").args(["-A", "-ww", "-o", "pid=,args="])).exits(0).stdout;
    let ours = processes.lines().filter(|line| line.contains(&scratch) && line.contains(text));
    ours.map(|line| line.split_whitespace().next().unwrap().to_owned()).collect()
}

fn kill_and_see_that_no_jvm_is_left(project: &Project, mut server: Background) {
    assert_eq!(jvms(project, "flinkform.").len(), 2);
    server.signal("KILL");
    server.exit_code();
    wait_until(|| match (jvms(project, "java"), std::fs::read_dir(project.scratch("tmp")).unwrap().count()) {
        (left, 0) if left.is_empty() => Ok(()),
        left => Err(format!("processes and temporary folders are left: {left:?}")),
    });
}

#[test]
fn what_the_engine_lacks_is_named() {
    let mut project = Project::example();
    project.run("sandbox consume orders --env dev").exits(1).says("flinkform sandbox --engine flink");
    project.run("sandbox --engine flink").exits(1).says("--install-flink");
    std::fs::create_dir_all(project.scratch("flink/lib")).unwrap();
    project.set("FLINK_HOME", project.scratch("flink").display());
    project.run("sandbox --engine flink").exits(1).says("Kafka and the Avro formats are not installed");

    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = busy.local_addr().unwrap();
    project.run(&format!("sandbox --engine flink --listen {address}")).exits(1).says(&format!("listen on {address}"));

    project.write("avro/order.avsc", r#"{"type": "record", "name": "Order"}"#);
    project.run("sandbox --engine flink").exits(1).says("this is no Avro schema").says("sandbox.yaml:");
    project.append("sandbox.yaml", "timing: {checkpoint: 1ms}\n");
    project.run("sandbox --engine flink").exits(1).says("`10ms` or more");
}

#[test]
fn a_jar_that_does_not_match_its_checksum_is_not_kept() {
    use std::io::{BufRead, BufReader, Write};
    let mirror = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut project = Project::example();
    let url = format!("http://{}/m2", mirror.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in mirror.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).count();
            _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\nconnection: close\r\n\r\nno jar");
        }
    });
    std::fs::create_dir_all(project.scratch("flink/lib")).unwrap();
    project.set("FLINK_HOME", project.scratch("flink").display());
    std::fs::create_dir(project.scratch(".m2")).unwrap();
    let settings =
        format!("<settings><mirrors><mirror><mirrorOf>*</mirrorOf><url>{url}</url></mirror></mirrors></settings>");
    std::fs::write(project.scratch(".m2/settings.xml"), settings).unwrap();

    project.run("sandbox --install-flink").exits(1).says("from 127.0.0.1").says("pinned checksum");
    assert_eq!(std::fs::read_dir(project.scratch(".cache/flinkform/jars")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs Java, Flink and Kafka"]
fn the_examples_rows_reach_every_output_topic_and_survive_a_kill() {
    let mut project = Project::example().with_flink();
    let server = project.serve_engine();
    project.run("apply --auto-approve").exits(0);
    for environment in ["dev", "prod"] {
        for topic in ["orders", "payments"] {
            project.run(&format!("sandbox produce {topic} data/{topic}.jsonl --env {environment}")).exits(0);
        }
        wait_for_values(&project, "paid-orders", environment, "order_id", &json!(["o1", "o2", "o3", "o5"]));
        wait_for_values(&project, "merchant-revenue", environment, "revenue", &json!([155.5, 80]));
        wait_for_values(&project, "declined-payments", environment, "payment_id", &json!(["p4"]));
        wait_for_values(&project, "refunds", environment, "payment_id", &json!(["p5"]));
    }
    wait_for_values(&project, "large-orders", "dev", "order_id", &json!(["o1", "o2", "o3", "o5"]));
    wait_for_values(&project, "large-orders", "prod", "order_id", &json!(["o1", "o5"]));
    project.run("sandbox consume merchant-revenue --env dev").exits(0).says("2026-03-01 10:00:00  2       155.5");
    project.run("logs --app large_orders --env dev").exits(0).says("from INITIALIZING to RUNNING");

    // With the checkpoint comes the position in `orders`, so nothing is written twice.
    wait_for_two_checkpoints_of_every_job(&project, 8);
    let checkpoint = project.job("large_orders", "dev")["checkpoint"].clone();
    project.run("stop --app payment_router --env dev").exits(0);
    kill_and_see_that_no_jvm_is_left(&project, server);

    let _server = project.serve_engine();
    project.write("more.csv", "key,order_id,amount,currency\no9,o9,999,EUR\n");
    project.run("sandbox produce orders more.csv --env dev").exits(0).says("Wrote 1 record");
    wait_for_values(&project, "large-orders", "dev", "order_id", &json!(["o1", "o2", "o3", "o5", "o9"]));
    assert_eq!(project.job("large_orders", "dev")["checkpoint"], checkpoint);
    assert_eq!(project.job("payment_router", "dev")["status"], "Stopped");

    project.run("stop --app large_orders --env dev").exits(0);
    project.run("reset --app large_orders --env dev --auto-approve").exits(0);
    assert!(project.job("large_orders", "dev")["checkpoint"].is_null());
    project.run("start --app large_orders --env dev").exits(0);
    let twice = json!(["o1", "o2", "o3", "o5", "o9", "o1", "o2", "o3", "o5", "o9"]);
    wait_for_values(&project, "large-orders", "dev", "order_id", &twice);
}

/// One application, `job`, in `dev`.
fn project_with(sandbox: &str, sql: &str) -> Project {
    let project = Project::empty().with_flink();
    project.write("flinkform.yaml", "version: 1\nproject: engine\nenvironments:\n  dev: {}\n");
    let app = "id: job\nname: Job\nshortName: job\nowner: Team\nsql: job.sql\ngenerateTables: true\n";
    project.write("apps/job/app.yaml", format!("{app}environments:\n  dev:\n    size: S\n"));
    project.write("apps/job/job.sql", sql);
    project.write("sandbox.yaml", sandbox);
    project
}

const COUNTING_TOPICS: &str = "
timing: {checkpoint: 200ms, latency: 30ms}
topics:
  numbers: {schema: number.avsc, partitions: 3}
  counts: {schema: count.avsc, compacted: true}
";

/// It starts at the topic's end, so a lost checkpoint loses records for good.
const COUNTING_JOB: &str = "
CREATE TEMPORARY TABLE numbers (`key` STRING, n BIGINT NOT NULL) WITH (
  'connector' = 'kafka', 'topic' = '${topic:numbers}', 'scan.startup.mode' = 'latest-offset',
  'key.format' = 'raw', 'key.fields' = 'key', 'value.format' = 'avro-confluent', 'value.fields-include' = 'EXCEPT_KEY');
INSERT INTO counts SELECT `key`, COUNT(*), SUM(n) FROM numbers WHERE n > -1 GROUP BY `key`;";

/// Returns how many records it has written.
fn produce_numbers(project: &Project, must_stop: &AtomicBool) -> u64 {
    let mut written = 0;
    while !must_stop.load(Ordering::Relaxed) {
        let rows = (written..written + 25).map(|n| format!("{}\n", json!({ "key": format!("k{}", n % 7), "n": n })));
        project.write("numbers.jsonl", rows.collect::<String>());
        project.run("sandbox produce numbers numbers.jsonl --env dev").exits(0);
        written += 25;
    }
    written
}

/// Ends the producer also when an assertion fails.
struct SetWhenDropped<'a>(&'a AtomicBool);

impl Drop for SetWhenDropped<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn change_the_counting_job_in_every_way(project: &Project) {
    const JOB: &str = "apps/job/job.sql";
    project.edit(JOB, "n > -1", "n > -2");
    project.run("apply --auto-approve").exits(0).says("kept");
    project.edit("apps/job/app.yaml", "size: S", "size: M");
    project.run("apply --auto-approve").exits(0).says("kept");

    for (limit, step) in (2..).zip(["stop", "save", "resume", "settle"]) {
        project.edit(JOB, &format!("n > -{limit}"), &format!("n > -{}", limit + 1));
        let mut apply = project.spawn("apply --auto-approve --settle 1m");
        apply.wait_for(&format!("job in dev: {step}"));
        apply.signal("KILL");
        assert_eq!(apply.exit_code(), None);
        project.run("apply --auto-approve").exits(0);
        wait_until_running(project, "job");
    }

    let working = project.read(JOB);
    project.edit(JOB, "FROM numbers", "FROM (SELECT DISTINCT `key`, n FROM numbers)");
    let token = project.run("plan --format json").json()["deployments"][0]["token"].as_str().unwrap().to_owned();
    project.append("apps/job/app.yaml", &format!("    tryResume: {token}\n"));
    project.run("apply --auto-approve").exits(1).says("rolled back").says("Cannot map checkpoint/savepoint state");
    project.write(JOB, working);
    project.run("plan --detailed-exitcode").exits(0);
}

#[test]
#[ignore = "needs Java, Flink and Kafka"]
fn a_counting_job_counts_every_record_once_through_edits_kills_and_a_rollback() {
    let mut project = project_with(COUNTING_TOPICS, COUNTING_JOB);
    let record = |name: &str, fields: Value| json!({ "type": "record", "name": name, "fields": fields }).to_string();
    project.write("number.avsc", record("Number", json!([{ "name": "n", "type": "long" }])));
    let totals = json!([{ "name": "records", "type": "long" }, { "name": "total", "type": "long" }]);
    project.write("count.avsc", record("Count", totals));
    let _server = project.serve_engine();
    project.run("apply --auto-approve").exits(0);
    wait_until(|| {
        let log = project.run("logs --app job --env dev").stdout;
        if log.contains("Adding split(s)") { Ok(()) } else { Err(log) }
    });
    wait_for_two_checkpoints_of_every_job(&project, 1);

    let must_stop = AtomicBool::new(false);
    let written = std::thread::scope(|scope| {
        let producer = scope.spawn(|| produce_numbers(&project, &must_stop));
        let stop = SetWhenDropped(&must_stop);
        change_the_counting_job_in_every_way(&project);
        drop(stop);
        producer.join().unwrap()
    });

    assert!(written > 100, "only {written} records were written");
    wait_until(|| {
        let rows = consume(&project, "counts", "dev");
        let latest: BTreeMap<&str, &Value> = rows.iter().map(|row| (row["key"].as_str().unwrap(), row)).collect();
        let sum_of = |field: &str| latest.values().map(|row| row[field].as_u64().unwrap()).sum::<u64>();
        let counted = (sum_of("records"), sum_of("total"));
        if counted == (written, (0..written).sum()) { Ok(()) } else { Err(format!("{counted:?} of {written}")) }
    });
    let job = project.job("job", "dev");
    assert_eq!((&job["starts"], &job["resets"]), (&json!(1), &json!(0)));
}

const PARCEL_TOPICS: &str = "
topics:
  parcels: {schema: parcel.avsc}
  seen: {schema: seen.avsc}
faults:
  - {fault: start-fails, sqlContains: doomed, message: told to fail}
";

const PARCEL: &str = r#"{"type": "record", "name": "Parcel", "fields": [
  {"name": "stage", "type": {"type": "enum", "name": "Stage", "symbols": ["SORTED", "LOADED"]}}]}"#;

#[test]
#[ignore = "needs Java, Flink and Kafka"]
fn what_goes_wrong_on_real_records_shows_with_its_cause() {
    let mut project = project_with(PARCEL_TOPICS, "INSERT INTO seen SELECT * FROM parcels;");
    project.write("parcel.avsc", PARCEL);
    project
        .write("seen.avsc", r#"{"type": "record", "name": "Seen", "fields": [{"name": "stage", "type": "string"}]}"#);
    project.append("flinkform.yaml", "allow: [unknown-function, schema-mismatch]\n");
    let mut server = project.serve_engine();
    project.write("rows.jsonl", "{\"key\": \"a\", \"stage\": \"SORTED\"}\n{\"key\": \"b\", \"stage\": \"LOST\"}\n");
    project.run("sandbox produce parcels rows.jsonl --env dev").exits(1).says("rows.jsonl:2").says("`LOADED`");
    project.run("sandbox consume parcel --env dev").exits(1).says("did you mean `parcels`?");
    assert!(consume(&project, "parcels", "dev").is_empty());
    project.edit("rows.jsonl", "LOST", "LOADED");
    project.run("sandbox produce parcels rows.jsonl --env dev").exits(0);
    project.write("large.jsonl", format!("{{\"stage\": \"a\"}}\n{{\"stage\": \"{}\"}}", "a".repeat(1_100_000)));
    project.run("sandbox produce seen large.jsonl --env dev").exits(1).says("large.jsonl:2").says("limit of 1 MB");
    assert!(consume(&project, "seen", "dev").is_empty());
    let follower = project.spawn("sandbox consume seen --env dev --follow");

    let by_hand = |topic: &str, format: &str| {
        format!(
            "CREATE TEMPORARY TABLE {topic} (`key` STRING, stage STRING NOT NULL) WITH ('connector' = 'kafka',
             'topic' = '${{topic:{topic}}}', 'scan.startup.mode' = 'earliest-offset', 'key.format' = 'raw',
             'key.fields' = 'key', 'value.format' = '{format}', 'value.fields-include' = 'EXCEPT_KEY');
             INSERT INTO seen SELECT * FROM parcels;"
        )
    };
    for (sql, cause) in [
        (
            "INSERT INTO seen SELECT `key`, nope(stage) FROM parcels;".to_owned(),
            "No match found for function signature nope",
        ),
        ("INSERT INTO seen SELECT 'doomed', stage FROM parcels;".to_owned(), "told to fail"),
        (by_hand("parcels", "avro-confluent"), "Found Stage, expecting string"),
        (by_hand("seen", "avro-confluent"), "incompatible with an earlier schema"),
    ] {
        project.write("apps/job/job.sql", sql);
        project.run("apply --auto-approve --settle 1m").exits(1).says(cause);
        project.run("destroy --auto-approve").exits(0);
    }

    project.write("apps/job/job.sql", "INSERT INTO seen SELECT * FROM parcels;");
    project.run("apply --auto-approve").exits(0);
    follower.wait_for("LOADED");
    project.run("destroy --auto-approve").exits(0);
    project.write("apps/job/job.sql", by_hand("seen", "json"));
    project.run("apply --auto-approve").exits(0);
    follower.wait_for("of partition 0: its value cannot be read");
    project.run("sandbox consume seen --env dev").exits(1).says("SORTED").says("does not start with a zero byte");

    project.command("kill").arg("-KILL").args(jvms(&project, "flinkform.Broker")).status().unwrap();
    assert_eq!(server.exit_code(), Some(1));
    server.wait_for("the Kafka broker has ended: it was killed");
    wait_until(|| if jvms(&project, "java").is_empty() { Ok(()) } else { Err("Flink is left".to_owned()) });

    project.run("sandbox show").exits(0).says("only pretended to run");
    project.append("sandbox.yaml", "engine: flink\n");
    project.run("plan --sandbox --detailed-exitcode").exits(0);

    project.set("JAVA_HOME", project.scratch("no-java").display());
    project.run("sandbox --engine flink").exits(1).says("install a JDK, version 17");
}

const TICK: &str = r#"{"type": "record", "name": "Tick", "fields": [
  {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}}]}"#;

#[test]
#[ignore = "needs Java, Flink and Kafka"]
fn an_empty_partition_holds_a_window_back_until_the_table_has_an_idle_timeout() {
    let sql = "CREATE TEMPORARY TABLE ticks (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'kafka',
          'topic' = '${topic:ticks}', 'scan.startup.mode' = 'earliest-offset', 'value.format' = 'avro-confluent');
        INSERT INTO minutes SELECT 'k', window_start FROM TABLE(TUMBLE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
        GROUP BY window_start, window_end;";
    let mut project =
        project_with("topics: {ticks: {schema: tick.avsc, partitions: 2}, minutes: {schema: tick.avsc}}", sql);
    project.write("tick.avsc", TICK);
    let _server = project.serve_engine();
    project.write("ticks.csv", "key,ts\nk,2026-01-01 10:00:00\nk,2026-01-01 10:05:00\n");
    project.run("sandbox produce ticks ticks.csv --env dev").exits(0);
    project.run("apply --auto-approve").exits(0).says("idle-partition");
    wait_until_running(&project, "job");
    wait_for_two_checkpoints_of_every_job(&project, 1);
    assert!(consume(&project, "minutes", "dev").is_empty());

    project.run("destroy --auto-approve").exits(0);
    project.edit("apps/job/job.sql", "'value.format'", "'scan.watermark.idle-timeout' = '1 s', 'value.format'");
    assert!(!project.run("apply --auto-approve").exits(0).all().contains("idle-partition"));
    wait_for_values(&project, "minutes", "dev", "ts", &json!(["2026-01-01 10:00:00"]));
}

#[test]
#[ignore = "needs Java, Flink and Kafka"]
fn a_reader_with_the_first_schema_reads_every_record_after_a_field_is_added() {
    let mut project = with_new_topic(Project::empty().with_flink(), "");
    add_reader(&project);
    let _server = project.serve_engine();
    let produce = |id: &str| {
        project.write("order.jsonl", json!({"key": id, "order_id": id, "amount": 500, "currency": "EUR"}).to_string());
        project.run("sandbox produce orders order.jsonl --env dev").exits(0);
    };
    project.commit();
    project.run("apply --auto-approve --env dev").exits(0);
    produce("o1");
    wait_for_values(&project, "reviews", "dev", "order_id", &json!(["o1"]));
    wait_for_two_checkpoints_of_every_job(&project, 2);

    add_currency(&project);
    project.commit();
    project.run("apply --auto-approve --env dev").exits(0);
    produce("o2");
    let sorted = |topic: &str, field: &str| {
        consume(&project, topic, "dev").iter().map(|row| row[field].to_string()).sorted().join(" ")
    };
    wait_until(|| match sorted("reviews", "order_id") {
        both if both == r#""o1" "o2""# => Ok(()),
        so_far => Err(so_far),
    });
    assert_eq!(sorted("large-orders", "currency"), r#""EUR" null"#);
    // The reader was never saved again, so its table still has the first schema.
    assert_eq!(
        (project.job("review", "dev")["stops"].clone(), project.job("large_orders", "dev")["resumes"].clone()),
        (json!(0), json!(1))
    );
}
