//! The rule reference. Each example is planned against the sandbox.

use std::fmt::Write;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;

use crate::base::diagnostic::{Class, Rule};
use crate::local::sandbox::Platform;
use crate::local::sandbox::records::{Change, GrantStatus, Lookup, Records};
use crate::local::sandbox::schemas::SchemaVersion;
use crate::platform::Operation;
use crate::tests::safety::world::{World, sandbox_config};

const TABLES: &str = "CREATE TEMPORARY TABLE orders (id STRING, customer STRING, amount INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = '${topic:orders}', 'scan.startup.mode' = 'earliest-offset', 'value.format' = 'json');
CREATE TEMPORARY TABLE results (id STRING, amount INT)
  WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json');
";
const SQL: &str = "INSERT INTO results SELECT id, amount FROM orders;";
const PROJECT: &str = "version: 1\nproject: shop\nenvironments: {dev: {protected: true, flinkCluster: one}, prod: {protected: true, flinkCluster: one}}\n";
const APP: &str = "id: job\nname: Job\nshortName: job\nowner: Team\nsql: job.sql\nenvironments: {prod: {}}\n";
const TOPIC: &str = "name: results\nowner: Team\nvalue: json\nenvironments: {prod: {}}\n";

/// These come from one command or from a CI system, not from a project and a platform.
const WITHOUT_EXAMPLE: [Rule; 6] =
    [Rule::Flink, Rule::Failed, Rule::WrongStatus, Rule::NotReviewed, Rule::NotFetched, Rule::BrokenBase];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Example {
    /// What was deployed first, and what happened then.
    #[serde(default)]
    given: Option<State>,
    wrong: State,
    right: State,
}

/// Files by a short name, and events.
type State = IndexMap<String, String>;

const LABELS: [(&str, &str, &str); 14] = [
    ("sql", "sql", "job.sql"),
    ("app", "yaml", "app.yaml"),
    ("project", "yaml", "in flinkform.yaml"),
    ("other", "sql", "the SQL of another application"),
    ("otherApp", "yaml", "the other application's app.yaml"),
    ("sandbox", "yaml", "the platform, as sandbox.yaml describes it"),
    ("avsc", "json", "the schema of the topic `results`"),
    ("topic", "yaml", "results.topic.yaml"),
    ("otherTopic", "yaml", "another topic's file"),
    ("flags", "sh", "options"),
    ("stamp", "text", "in its stamp"),
    ("byHand", "text", "somebody then"),
    ("committed", "sql", "a later commit that was applied has"),
    ("fault", "yaml", "the platform has the fault"),
];

/// `changes` replace the usual lines that have the same key, and `key:` alone removes one.
fn manifest(changes: &str, usual: &str) -> String {
    let key = |line: &str| line.split(':').next().unwrap_or_default().to_owned();
    let kept = usual.lines().filter(|line| changes.lines().all(|change| key(change) != key(line)));
    kept.chain(changes.lines().filter(|line| !line.ends_with(':'))).join("\n") + "\n"
}

async fn enter(world: &mut World, state: &State) {
    let get = |key: &str| state.get(key).map_or("", String::as_str);
    let files = &mut world.wish.files;
    let sql = state
        .get("sql")
        .map_or(SQL, String::as_str)
        .replace("…101 brackets…", &format!("{}amount{}", "(".repeat(101), ")".repeat(101)));
    let tables = if get("app").contains("generateTables") { "" } else { TABLES };
    files.insert("apps/job/job.sql".to_owned(), format!("{tables}{sql}"));
    files.insert(
        "apps/job/app.yaml".to_owned(),
        if get("app") == "# deleted" { String::new() } else { manifest(get("app"), APP) },
    );
    files.insert("flinkform.yaml".to_owned(), manifest(get("project"), PROJECT).replace("FIRST_COMMIT", "00000000"));
    if state.contains_key("other") || state.contains_key("otherApp") {
        let usual = APP.replace("job\n", "other\n").replace("Job", "Other");
        files.extend([
            ("apps/other/app.yaml".to_owned(), manifest(get("otherApp"), &usual)),
            ("apps/other/job.sql".to_owned(), format!("{TABLES}{}", state.get("other").map_or(SQL, String::as_str))),
        ]);
    }
    for (key, path) in [("topic", "topics/results.topic.yaml"), ("otherTopic", "topics/other.topic.yaml")] {
        files.insert(path.to_owned(), state.get(key).map(|changes| manifest(changes, TOPIC)).unwrap_or_default());
    }
    if state.contains_key("sandbox") || state.contains_key("avsc") {
        let mut config =
            sandbox_config(state.get("sandbox").map_or("topics: {orders: {value: json}, results: {}}", String::as_str));
        config.topics.iter_mut().flatten().filter(|(name, _)| *name == "results").for_each(|(_, topic)| {
            topic.schema_version = state.get("avsc").map(|body| SchemaVersion::listed("results", body.clone()))
        });
        config.environments.get_or_insert(
            sandbox_config("environments: {dev: {}, prod: {flinkClusters: [one]}}").environments.unwrap(),
        );
        *world.platform() = Platform::new(config, Records::default());
    }
    if get("topic").contains("TOKEN") {
        let with_token = |token: &str| {
            ("topics/results.topic.yaml".to_owned(), manifest(get("topic"), TOPIC).replace("TOKEN", token))
        };
        world.wish.files.extend([with_token("tp-0")]);
        let token = world.plan().await.topics[0].token.clone().unwrap();
        world.wish.files.extend([with_token(&token)]);
    }
    if get("app").contains("TOKEN") {
        let mut manifest = world.wish.files["apps/job/app.yaml"].clone();
        world.wish.files.insert("apps/job/app.yaml".to_owned(), manifest.replace("TOKEN", "st-0"));
        // The last one is that of prod.
        for environment in ["prod", "dev"] {
            if let Some((before, after)) = manifest.rsplit_once("TOKEN") {
                manifest = format!("{before}{}{after}", world.token(environment).await.unwrap());
            }
        }
        world.wish.files.insert("apps/job/app.yaml".to_owned(), manifest);
    }
}

async fn afterwards(world: &mut World, state: &State) {
    if let Some((from, to)) = state.get("stamp").and_then(|edit| edit.split_once(" becomes ")) {
        world.edit_by_hand("prod", from, to).await;
    }
    if let Some(sql) = state.get("committed") {
        world.wish.files.insert("apps/job/job.sql".to_owned(), format!("{TABLES}{sql}"));
        world.apply().await;
    }
    let application = world.platform().records.find(Lookup::ShortName, "job").cloned();
    match (state.get("byHand").map(String::as_str), application) {
        (Some("stops the job"), _) => {
            tokio::time::sleep(std::time::Duration::from_secs(3600)).await;
            world.by_hand("prod", Operation::Stop).await;
        }
        (Some(event), Some(mut application)) => {
            match event {
                "revokes a grant" => application.grants[0].status = GrantStatus::Revoked,
                "makes a connector with this short name" => application.kind = "Connector".to_owned(),
                other => panic!("{other}"),
            }
            world.platform().record(Change::Application(application));
        }
        _ => {}
    }
    world.inject(state.get("fault").map_or("", String::as_str));
}

/// The rules that the plan raises, and whether it has errors.
async fn raised(example: &Example, state: &State) -> (Vec<Rule>, bool) {
    let mut world = World::new();
    world.wish.is_protected = true;
    if let Some(given) = &example.given {
        enter(&mut world, given).await;
        assert!(!world.apply().await.plan.has_errors());
        afterwards(&mut world, given).await;
    }
    enter(&mut world, state).await;
    afterwards(&mut world, state).await;
    let flags = state.get("flags").cloned().unwrap_or_default();
    let applied = world.apply_with(|request| {
        let overrides = &mut request.overrides;
        [overrides.prune, overrides.overwrite_drift, overrides.take_over, overrides.request_again] =
            ["--prune", "--overwrite-drift", "--take-over", "--request-again"].map(|flag| flags == flag);
        request.revision = flags.starts_with("--ref").then(|| "00000000".to_owned());
    });
    let plan = applied.await.plan;
    (plan.all_diagnostics().iter().map(|found| found.rule).collect(), plan.has_errors())
}

fn describe(title: &str, state: &State) -> String {
    let part = |(key, text): (&String, &String)| {
        let (_, language, label) = LABELS.iter().find(|(name, ..)| name == key).unwrap();
        if matches!(*language, "text" | "sh") {
            format!("{title}, {label}: {text}\n\n")
        } else {
            format!("{title}, {label}:\n```{language}\n{}\n```\n\n", text.trim_end())
        }
    };
    if state.is_empty() { format!("{title}: the usual project.\n\n") } else { state.iter().map(part).collect() }
}

#[tokio::test(start_paused = true)]
async fn each_rule_has_a_true_entry() {
    let examples: IndexMap<String, Example> = serde_yaml::from_str(include_str!("rules.yaml")).unwrap();
    let mut page = format!(
        "# Rules\n\nGenerated. Tests plan every example against the sandbox. `TOKEN` stands for the token that the plan prints. Each is a change to this usual project, whose environment `prod` is \
         protected and whose script starts with these tables unless they are generated.\n\n```yaml\n{APP}```\n\n```sql\n{TABLES}\n{SQL}\n```\n\n\
         Where an example has a topic's file, it is a change to this one.\n\n```yaml\n{TOPIC}```\n\n\
         [sql.md](sql.md#overruling) says how to overrule a rule.\n\n"
    );
    let mut untrue = Vec::new();
    for rule in Rule::ALL {
        let kind = match rule.class() {
            Class::Certain => "Error",
            Class::Inferred => "Error, can be overruled",
            Class::Lint => "Warning, can be overruled",
            Class::Block => "Blocks the change",
            Class::Notice => "Warning",
        };
        write!(page, "## {}\n\n*{kind}.* {}\n\n", rule.code(), rule.summary()).unwrap();
        if WITHOUT_EXAMPLE.contains(rule) {
            continue;
        }
        let example = examples.get(rule.code()).unwrap_or_else(|| panic!("{} has no example", rule.code()));
        let (wrong, right) = (raised(example, &example.wrong).await, raised(example, &example.right).await);
        untrue.extend(
            (!wrong.0.contains(rule) || right.0.contains(rule) || right.1)
                .then(|| format!("{rule:?}: wrong {wrong:?}, right {right:?}")),
        );
        page.extend([
            example.given.as_ref().map(|given| describe("Deployed", given)).unwrap_or_default(),
            describe("Wrong", &example.wrong),
            describe("Right", &example.right),
        ]);
    }
    assert_eq!(untrue, [""; 0]);
    super::assert_current("docs/rules.md", &format!("{}\n", page.trim_end()));
}
