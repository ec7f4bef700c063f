//! A job and the topic that it writes, changed in one commit.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::wire::{Cut, Meddler, is_save};
use super::world::{Run, World};
use crate::local::sandbox::Platform;
use crate::local::sandbox::records::{Change, Lookup};
use crate::reconcile::apply::Outcome;
use crate::sql::Retention;

pub const ENVIRONMENTS: [&str; 2] = ["dev", "prod"];
pub const TOPIC_FILE: &str = "topics/totals.topic.yaml";

/// The topic `totals`, and a job with a generated table that fills each of its fields.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Totals {
    /// Renaming it breaks readers.
    pub required_field: &'static str,
    pub optional_fields: usize,
    pub threshold: u32,
    pub retention_days: u64,
    pub accept: Vec<String>,
}

impl Totals {
    pub fn first() -> Self {
        Self { required_field: "n", optional_fields: 0, threshold: 1, retention_days: 7, accept: Vec::new() }
    }

    pub fn with_one_more_field() -> Self {
        Self { optional_fields: 1, threshold: 2, ..Self::first() }
    }

    pub fn commit(&self, world: &mut World) {
        let optional = (0..self.optional_fields)
            .map(|number| json!({ "name": format!("extra{number}"), "type": ["null", "int"], "default": null }));
        let fields: Value =
            [json!({ "name": self.required_field, "type": "int" })].into_iter().chain(optional).collect();
        let accept =
            if self.accept.is_empty() { String::new() } else { format!("accept: [{}]\n", self.accept.join(", ")) };
        let files = [
            (
                TOPIC_FILE,
                format!(
                    "name: totals\nowner: Team\nvalue: {{type: avro, schema: totals.avsc}}\nretention: {}d\n{accept}\
                     environments: {{dev: {{}}, prod: {{}}}}\n",
                    self.retention_days
                ),
            ),
            (
                "topics/totals.avsc",
                format!("{:#}", json!({ "type": "record", "name": "shop.Total", "fields": fields })),
            ),
            (
                "apps/job/app.yaml",
                "id: job\nname: Job\nshortName: job\nowner: Team\nsql: job.sql\ngenerateTables: true\n\
                 environments: {dev: {}, prod: {}}\n"
                    .to_owned(),
            ),
            (
                "apps/job/job.sql",
                format!(
                    "CREATE TEMPORARY TABLE source (n INT NOT NULL) WITH ('connector' = 'kafka', 'topic' = '${{topic:in}}', \
                     'scan.startup.mode' = 'earliest-offset', 'value.format' = 'json');\n\
                     INSERT INTO totals SELECT 'k', n{} FROM source WHERE n > {};\n",
                    ", n + 1".repeat(self.optional_fields),
                    self.threshold
                ),
            ),
        ];
        world.wish.files.extend(files.map(|(path, text)| (path.to_owned(), text)));
    }

    pub async fn deployed(&self) -> World {
        let mut world = World::new();
        self.commit(&mut world);
        assert!(world.apply().await.endings.iter().all(|ending| ending.outcome == Outcome::Applied));
        sleep(Duration::from_secs(3600)).await;
        world
    }
}

/// The names of the fields in the version that an environment pins.
pub fn pinned_fields(platform: &Platform, environment: &str) -> Vec<String> {
    let version = platform
        .records
        .topic_configs
        .get("totals")
        .and_then(|configs| configs.get(environment)?.value_version.as_ref());
    let Some(version) = version else { return Vec::new() };
    let schema: Value = serde_json::from_str(&platform.schema_version(version).unwrap().body).unwrap();
    schema["fields"].as_array().unwrap().iter().map(|field| field["name"].as_str().unwrap().to_owned()).collect()
}

pub fn retention_days(platform: &Platform, environment: &str) -> Option<u64> {
    Some(platform.records.topic_configs.get("totals")?.get(environment)?.retention.length()?.as_secs() / 86_400)
}

pub fn set_retention_by_hand(world: &World, environment: &str, days: u64) {
    let mut platform = world.platform();
    let mut config = platform.topic_config("totals", environment).unwrap();
    config.retention = Retention::For(Duration::from_secs(days * 86_400));
    platform.record(Change::TopicConfig(config));
}

/// Holds each request to what the real platform would demand, and to the promise that nothing of a topic is deleted.
pub fn watchman() -> Meddler {
    Box::new(|platform, request| {
        let path = request.url.path();
        assert!(request.method != "DELETE" || !(path.contains("/stream") || path.contains("/schema")), "{path}");
        if is_save(request) {
            let uid = path.rsplit('/').next().unwrap();
            let deployments = &platform.records.find(Lookup::Deployment, uid).unwrap().deployments;
            let environment = &deployments.iter().find(|deployment| deployment.uid == uid).unwrap().environment;
            let sql = request.json().unwrap()["configs"]["flink_sql"].to_string();
            let (columns, fields) = (1 + sql.matches(", n + 1").count(), pinned_fields(platform, environment));
            assert_eq!(columns, fields.len(), "a save in {environment} must fit the pinned version: {sql}");
        }
    })
}

fn watched() -> Run {
    Run { meddler: Some(watchman()), ..Run::default() }
}

fn version_labels(world: &World) -> Vec<String> {
    world.platform().records.schema_versions.all().map(|version| version.label.clone()).sorted().collect()
}

fn field_counts(world: &World) -> [usize; 2] {
    ENVIRONMENTS.map(|environment| pinned_fields(&world.platform(), environment).len())
}

#[tokio::test(start_paused = true)]
async fn each_environment_gets_its_version_just_before_its_job() {
    let mut world = World::new();
    let writes = Arc::new(Mutex::new(Vec::new()));
    let mut apply = async |totals: Totals| {
        totals.commit(&mut world);
        let seen = Arc::clone(&writes);
        let meddler: Meddler = Box::new(move |_, request| {
            let collection = request.url.path().split('/').nth(2).unwrap_or_default();
            let is_note = collection == "streams" && request.method == "PATCH";
            let is_of_interest = collection.starts_with("stream") && !is_note || collection.ends_with("grants");
            if request.method != "GET" && (is_of_interest || is_save(request) || request.url.path().ends_with("upload"))
            {
                seen.lock().unwrap().push(collection.trim_start_matches("application_").to_owned());
            }
        });
        world.run(Run { meddler: Some(meddler), ..Run::default() }).await;
        writes.lock().unwrap().drain(..).dedup().join(" ")
    };
    assert_eq!(
        apply(Totals::first()).await,
        "schemas streams stream_configs access_grants deployments stream_configs access_grants deployments"
    );
    assert_eq!(
        apply(Totals::with_one_more_field()).await,
        "schemas stream_configs deployments stream_configs deployments"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cut_at_any_request_converges_with_no_duplicate() {
    for is_new in [true, false] {
        for request in 0.. {
            let context = format!("new: {is_new}, {request}");
            let mut world = if is_new { World::new() } else { Totals::first().deployed().await };
            let checkpoint = world.job("prod").map(|job| job.checkpoint);
            Totals::with_one_more_field().commit(&mut world);
            if world.run(Run { cut: Some((Cut::After, request)), ..watched() }).await.is_some() {
                break;
            }
            world.run(watched()).await;
            world.assert_converged(&context).await;
            assert_eq!(version_labels(&world), ["1.0.0", "1.1.0"][..if is_new { 1 } else { 2 }], "{context}");
            assert!(world.prod().is_well && checkpoint.is_none_or(|old| old == world.prod().checkpoint), "{context}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_fails_goes_back_although_its_table_has_changed_and_prod_keeps_its_version() {
    for request in 0.. {
        let mut world = Totals::first().deployed().await;
        let before = world.job("dev").unwrap();
        Totals::with_one_more_field().commit(&mut world);
        world.inject("{fault: resume-fails, sqlContains: 'n > 2'}");
        let was_cut = world.run(Run { cut: Some((Cut::After, request)), ..watched() }).await.is_none();
        if was_cut {
            world.run(watched()).await;
        }
        let after = world.job("dev").unwrap();
        assert!(
            after.is_well && after.sql.contains("n > 1") && after.checkpoint == before.checkpoint,
            "{request}: {after:?}"
        );
        assert_eq!(field_counts(&world)[1], 1, "{request}");
        if !was_cut {
            // Records of the new version may be in the topic already.
            assert_eq!(field_counts(&world), [2, 1]);
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_counts_for_one_change_in_one_environment_and_only_once() {
    let mut world = Totals::first().deployed().await;
    let mut totals = Totals { retention_days: 3, ..Totals::first() };
    let retentions =
        |world: &World| ENVIRONMENTS.map(|environment| retention_days(&world.platform(), environment).unwrap());
    totals.commit(&mut world);
    let blocked = world.apply().await;
    assert_eq!((blocked.blocked_by(), retentions(&world)), (vec!["risky-topic-change"], [7, 7]));

    totals.accept.extend(blocked.plan.topics[0].token.clone());
    Totals { retention_days: 2, ..totals.clone() }.commit(&mut world);
    world.apply().await;
    assert_eq!(retentions(&world), [7, 7]);
    totals.commit(&mut world);
    world.apply().await;
    assert_eq!(retentions(&world), [3, 7]);

    set_retention_by_hand(&world, "dev", 7);
    world.apply().await;
    assert_eq!(retentions(&world), [7, 7]);
}

#[tokio::test(start_paused = true)]
async fn a_topic_of_another_group_is_never_written() {
    let mut world = Totals::first().deployed().await;
    let mut topic = world.platform().topic("totals");
    topic.owner = Some("Others".to_owned());
    world.platform().record(Change::Topic(topic));
    Totals::with_one_more_field().commit(&mut world);
    let writes = world.platform().writes;
    let applied =
        world.apply_with(|request| (request.overrides.take_over, request.overrides.prune) = (true, true)).await;
    assert_eq!(applied.blocked_by().into_iter().sorted().collect_vec(), ["foreign-topic", "topic-not-ready"]);
    assert_eq!(world.platform().writes, writes);
}

#[tokio::test(start_paused = true)]
async fn a_project_without_topic_files_asks_nothing_about_them() {
    let mut world = World::deployed(|_| {}).await;
    world.wish.threshold = Some(2);
    let meddler: Meddler = Box::new(|_, request| {
        let path = request.url.path();
        assert!(!path.contains("/schemas/") && !path.contains("streams/search/findByAttributes"), "{path}");
    });
    assert_eq!(
        world.run(Run { meddler: Some(meddler), ..Run::default() }).await.unwrap().outcomes(),
        [Outcome::Applied]
    );
}
