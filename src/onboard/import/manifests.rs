//! The files for an imported fleet.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::factor::{self, Template};
use super::fleet::{Fleet, ImportedApplication, ImportedJob, Stage};
use super::shared_tables::{SharedTables, Stretch};
use crate::project::manifest::{APP_FILE, Defaults, RunState, Visibility};
use crate::sql::naming::{TopicPattern, table_name};
use crate::sql::{self, Endpoint, Role};

const MAIN_SCRIPT: &str = "job.sql";

pub fn project<'a>(
    name: &str,
    in_order: impl Iterator<Item = (&'a String, Option<&'a TopicPattern>)>,
) -> anyhow::Result<String> {
    let mut environments = Map::new();
    for (name, pattern) in in_order {
        let mut keys = json!({});
        if Stage::of(name) == Stage::Production {
            keys["protected"] = json!(true);
        }
        if let Some(pattern) = pattern {
            keys["topicPattern"] = json!(pattern.kafka_name("{topic}"));
        }
        environments.insert(name.clone(), keys);
    }
    let manifest = json!({ "version": 1, "project": name, "environments": environments });
    Ok(format!("# The environments are in rollout order.\n{}", serde_yaml::to_string(&manifest)?))
}

/// Where an application's files go, and what they can lean on.
pub struct Surroundings<'a> {
    pub folder: &'a str,
    pub defaults: &'a Defaults,
    pub shared_tables: &'a SharedTables,
}

/// The manifest and the scripts, by file name.
pub fn application(
    found: &ImportedApplication,
    fleet: &Fleet,
    scripts: &Scripts,
    surroundings: &Surroundings,
) -> anyhow::Result<Vec<(String, String)>> {
    let jobs = jobs_in_order(found, fleet);
    let mut files = Vec::new();
    let mut sql_keys = HashMap::new();
    for (name, text) in &scripts.files {
        sql_keys.insert(name.as_str(), add_files(name, text, surroundings, &mut files));
    }
    let shared = SharedSettings {
        sql: sql_keys.get(MAIN_SCRIPT).cloned().unwrap_or(json!(MAIN_SCRIPT)),
        size: jobs.iter().map(|job| &job.deployment.config.size).all_equal_value().ok().cloned().flatten(),
        generate_tables: jobs.iter().all(|job| job.deployment.config.generate_tables),
    };
    let mut manifest = application_keys(found, fleet, &shared, surroundings.defaults);
    let mut environments = Map::new();
    for (job, script) in jobs.iter().zip(&scripts.uses) {
        let keys = deployment_keys(job, &sql_keys[script.file.as_str()], script, fleet, &shared);
        environments.insert(job.deployment.environment.clone(), keys);
    }
    manifest["environments"] = environments.into();
    files.push((APP_FILE.to_owned(), serde_yaml::to_string(&manifest)?));
    Ok(files)
}

fn jobs_in_order<'a>(found: &'a ImportedApplication, fleet: &Fleet) -> Vec<&'a ImportedJob> {
    fleet.environments.keys().filter_map(|name| found.jobs.get(name)).collect()
}

/// Adds what is the application's own of the script `name`, and returns its value for `sql`.
fn add_files(name: &str, script: &str, surroundings: &Surroundings, files: &mut Vec<(String, String)>) -> Value {
    let stretches = surroundings.shared_tables.split(script);
    let to_root = "../".repeat(surroundings.folder.split('/').count());
    let mut names = Vec::new();
    for (position, stretch) in stretches.iter().enumerate() {
        match stretch {
            Stretch::Shared(path) => names.push(format!("{to_root}{path}")),
            Stretch::Own(text) => {
                let is_last = position + 1 == stretches.len();
                let name =
                    if is_last { name.to_owned() } else { name.replace(".sql", &format!(".part{}.sql", position + 1)) };
                files.push((name.clone(), format!("{}\n", text.trim_end())));
                names.push(name);
            }
        }
    }
    if let [only] = names.as_slice() { json!(only) } else { json!(names) }
}

pub struct Scripts {
    /// By file name.
    pub files: Vec<(String, String)>,
    /// One for each job.
    uses: Vec<ScriptUse>,
}

/// How one job gets its script.
#[derive(Clone, Default)]
struct ScriptUse {
    file: String,
    variables: Map<String, Value>,
}

/// What all of an application's jobs agree on, and is therefore written once.
struct SharedSettings {
    sql: Value,
    size: Option<String>,
    generate_tables: bool,
}

/// One file for each group of jobs whose scripts differ only in literals.
pub fn scripts(found: &ImportedApplication, fleet: &Fleet) -> Scripts {
    let jobs = jobs_in_order(found, fleet);
    let template = |job: &&ImportedJob| {
        let name = &job.deployment.environment;
        let environment = &fleet.environments[name];
        Template::new(&job.script, environment.pattern.as_ref()).with_saved_schemas(&environment.saved_schemas, name)
    };
    let templates = jobs.iter().map(template).collect_vec();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (position, template) in templates.iter().enumerate() {
        match groups.iter_mut().find(|group| templates[group[0]].differs_only_in_literals(template)) {
            Some(group) => group.push(position),
            None => groups.push(vec![position]),
        }
    }
    // The main script is that of the largest group, or of the one that is rolled out last.
    groups.sort_by_key(|group| std::cmp::Reverse((group.len(), group.last().copied())));

    let mut scripts = Scripts { files: Vec::new(), uses: vec![ScriptUse::default(); jobs.len()] };
    for (number, group) in groups.iter().enumerate() {
        let (text, variables) = factor::merge(&group.iter().map(|position| &templates[*position]).collect_vec());
        let first_environment = &jobs[group[0]].deployment.environment;
        let file = if number == 0 { MAIN_SCRIPT.to_owned() } else { format!("job.{first_environment}.sql") };
        for (member, position) in group.iter().enumerate() {
            let variables = variables.iter().map(|(name, values)| (name.clone(), json!(values[member]))).collect();
            scripts.uses[*position] = ScriptUse { file: file.clone(), variables };
        }
        scripts.files.push((file, format!("{}\n", text.trim_end())));
    }
    scripts
}

/// In the order in which they are written. What has its default is left out.
fn application_keys(found: &ImportedApplication, fleet: &Fleet, shared: &SharedSettings, defaults: &Defaults) -> Value {
    let fields = &found.application.fields;
    let mut keys = json!({ "id": fields.id, "name": fields.name, "shortName": fields.short_name });
    if defaults.owner.as_ref() != Some(&fields.owner.name) {
        keys["owner"] = json!(fields.owner.name);
    }
    let viewers = fields.viewers.iter().flatten().map(|group| &group.name).collect_vec();
    if !viewers.iter().copied().sorted().eq(defaults.viewers.iter().flatten().sorted()) {
        keys["viewers"] = json!(viewers);
    }
    let visibility = if fields.public { Visibility::Public } else { Visibility::Private };
    if visibility != defaults.visibility.unwrap_or(Visibility::Private) {
        keys["visibility"] = json!(visibility);
    }
    set_unless_empty(&mut keys, "description", json!(fields.description.trim()));
    set_unless_empty(&mut keys, "properties", json!(fields.properties));
    keys["sql"] = shared.sql.clone();
    if shared.generate_tables {
        keys["generateTables"] = json!(true);
    }
    if let Some(size) = &shared.size
        && shared.size != defaults.size
    {
        keys["size"] = json!(size);
    }
    let mut topics = json!({});
    for role in [Role::Consume, Role::Produce] {
        set_unless_empty(&mut topics, role.verb(), json!(hidden_topics(found, fleet, role)));
    }
    set_unless_empty(&mut keys, "topics", topics);
    keys
}

fn deployment_keys(
    job: &ImportedJob,
    sql: &Value,
    script: &ScriptUse,
    fleet: &Fleet,
    shared: &SharedSettings,
) -> Value {
    let deployment = &job.deployment;
    let mut keys = json!({});
    if *sql != shared.sql {
        keys["sql"] = sql.clone();
    }
    if deployment.config.generate_tables && !shared.generate_tables {
        keys["generateTables"] = json!(true);
    }
    if let Some(size) = &deployment.config.size
        && shared.size.is_none()
    {
        keys["size"] = json!(size);
    }
    let clusters = &fleet.environments[&deployment.environment].clusters;
    if clusters.len() > 1
        && let Some(cluster) = clusters.iter().find(|cluster| Some(&cluster.id) == deployment.cluster_id.as_ref())
    {
        keys["flinkCluster"] = json!(cluster.name);
    }
    if job.state != RunState::Running {
        keys["state"] = json!(job.state);
    }
    set_unless_empty(&mut keys, "vars", script.variables.clone().into());
    keys
}

fn set_unless_empty(keys: &mut Value, key: &str, value: Value) {
    if ![json!(""), json!([]), json!({}), Value::Null].contains(&value) {
        keys[key] = value;
    }
}

/// The topics that are granted in every environment, and that no script reveals.
fn hidden_topics(found: &ImportedApplication, fleet: &Fleet, role: Role) -> BTreeSet<String> {
    let unrevealed = |(name, job): (&String, &ImportedJob)| {
        let environment = &fleet.environments[name];
        let script = sql::check(job.script.clone(), sql::Setting::bare(true));
        let reveals = |topic: &String, endpoint: &Endpoint| match endpoint {
            Endpoint::UndeclaredTable(table) => *table == table_name(topic),
            Endpoint::KafkaTopic(name) => {
                environment.pattern.as_ref().is_none_or(|pattern| pattern.topic(name) == Some(topic))
            }
        };
        let granted = environment
            .grants
            .get(&found.application.uid)
            .into_iter()
            .flatten()
            .filter(|grant| grant.role == role)
            .map(|grant| grant.topic.name.clone());
        granted
            .filter(|topic| !script.uses.iter().any(|usage| usage.role == role && reveals(topic, &usage.endpoint)))
            .collect::<BTreeSet<_>>()
    };
    found.jobs.iter().map(unrevealed).reduce(|all, more| &all & &more).unwrap_or_default()
}
