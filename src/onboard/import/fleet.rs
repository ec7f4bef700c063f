//! Reads the applications to import.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::bail;
use futures::future::try_join_all;
use indexmap::IndexMap;
use itertools::Itertools;

use super::adoption::state_of;
use crate::base::source::unix_lines;
use crate::base::text::suggest;
use crate::platform::{Application, Client, Cluster, Deployment, Grant, GrantStatus, Status};
use crate::project::manifest::RunState;
use crate::project::{Project, Selection};
use crate::reconcile::stamp::{Stamp, without_stamp};
use crate::sql::Catalog;
use crate::sql::naming::TopicPattern;

pub struct Filter {
    pub selection: Selection,
    pub owners: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExistingFiles {
    Keep,
    Overwrite,
}

pub struct Fleet {
    /// In rollout order.
    pub environments: IndexMap<String, Environment>,
    pub applications: Vec<ImportedApplication>,
}

pub struct Environment {
    pub pattern: Option<TopicPattern>,
    /// Empty for a new project.
    pub saved_schemas: Catalog,
    pub clusters: Vec<Cluster>,
    /// The approved ones, by the application's uid.
    pub grants: HashMap<String, Vec<Grant>>,
}

pub struct ImportedApplication {
    pub application: Application,
    /// By environment.
    pub jobs: BTreeMap<String, ImportedJob>,
}

pub struct ImportedJob {
    pub deployment: Deployment,
    pub script: String,
    pub hash: String,
    pub state: RunState,
}

pub async fn read(
    client: &Client,
    existing: Option<&Project>,
    project: &str,
    filter: &Filter,
    existing_files: ExistingFiles,
    notes: &mut Vec<String>,
) -> anyhow::Result<Fleet> {
    client.check_version().await?;
    let mut listed = client.applications().await?;
    listed.sort_by(|left, right| left.fields.short_name.cmp(&right.fields.short_name));
    require_known(&filter.selection.apps, "short name", listed.iter().map(|found| &found.fields.short_name))?;
    require_known(&filter.owners, "owner", listed.iter().map(|found| &found.fields.owner.name))?;

    let mut wanted = Vec::new();
    for found in listed.iter().filter(|found| filter.selects(found)) {
        let name = &found.fields.short_name;
        if existing_files == ExistingFiles::Keep && existing.is_some_and(|project| project.app(name).is_some()) {
            notes.push(format!("{name} is in the project already; `--app {name} --update` pulls its changes"));
        } else {
            wanted.push(found);
        }
    }

    let takes = |environment: &str| {
        filter.selection.has_environment(environment)
            && existing.is_none_or(|project| project.manifest.environments.contains_key(environment))
    };
    let mut applications: Vec<ImportedApplication> = Vec::new();
    let reads = wanted.into_iter().map(|listed| application(client, listed, project, &takes));
    for (found, remarks) in try_join_all(reads).await? {
        applications.extend(found);
        notes.extend(remarks);
    }
    applications.sort_by(|a, b| a.application.fields.short_name.cmp(&b.application.fields.short_name));

    let names: BTreeSet<&String> = applications.iter().flat_map(|found| found.jobs.keys()).collect();
    let rollout_position = |name: &&String| {
        let in_project = existing.and_then(|project| project.manifest.environments.get_index_of(*name));
        in_project.unwrap_or(Stage::of(name) as usize)
    };
    let in_order = names.into_iter().sorted_by_key(rollout_position);
    let reads = in_order.map(|name| environment(client, existing, name, &applications[0].application));
    let environments = try_join_all(reads).await?.into_iter().collect();
    Ok(Fleet { environments, applications })
}

impl Filter {
    fn selects(&self, application: &Application) -> bool {
        self.selection.has_app(&application.fields.short_name)
            && (self.owners.is_empty() || self.owners.contains(&application.fields.owner.name))
    }
}

/// So that a mistyped filter does not look like an empty platform.
fn require_known<'a>(
    wanted: impl IntoIterator<Item = &'a String>,
    what: &str,
    known: impl Iterator<Item = &'a String>,
) -> anyhow::Result<()> {
    let known = known.map(String::as_str).unique().collect_vec();
    for name in wanted {
        if !known.contains(&name.as_str()) {
            let hint = suggest(name, known.iter().copied()).unwrap_or("it sees none".to_owned());
            bail!("no Flink SQL application that this account can see has the {what} `{name}`; {hint}");
        }
    }
    Ok(())
}

/// The platform lists clusters only on behalf of an application.
async fn environment(
    client: &Client,
    existing: Option<&Project>,
    name: &str,
    any_application: &Application,
) -> anyhow::Result<(String, Environment)> {
    let Some(held) = client.environment(name).await? else { bail!("the environment `{name}` cannot be read") };
    let (clusters, grants) =
        tokio::try_join!(client.clusters(&any_application.uid, &held.uid), client.grants(&held.uid, None))?;
    let configured = existing.and_then(|project| project.manifest.environments.get(name)?.topic_pattern.as_ref());
    let pattern = configured.or(held.topic_pattern.as_ref()).and_then(|pattern| TopicPattern::new(pattern, name));
    let grants = grants
        .into_iter()
        .filter(|grant| grant.status == GrantStatus::Approved)
        .into_group_map_by(|grant| grant.application_uid.clone());
    let saved_schemas = existing.map(|project| project.saved_schemas(name).clone()).unwrap_or_default();
    Ok((name.to_owned(), Environment { pattern, saved_schemas, clusters, grants }))
}

/// Where an environment comes in a rollout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Development,
    Test,
    Acceptance,
    Production,
}

impl Stage {
    /// Going by its name. The earliest stage wins, so `preprod` is no production.
    pub fn of(environment: &str) -> Self {
        let name = environment.to_lowercase();
        let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if has_any(&["dev", "sandbox"]) {
            Self::Development
        } else if has_any(&["test", "tst", "qa", "int"]) {
            Self::Test
        } else if has_any(&["acc", "stag", "stg", "uat", "pre", "non"]) {
            Self::Acceptance
        } else if has_any(&["prod", "prd", "live"]) {
            Self::Production
        } else {
            Self::Test
        }
    }
}

/// The application, unless it has no job to import, and the notes about it.
async fn application(
    client: &Client,
    listed: &Application,
    project: &str,
    takes: &impl Fn(&str) -> bool,
) -> anyhow::Result<(Option<ImportedApplication>, Vec<String>)> {
    let (application, deployments) =
        tokio::try_join!(client.application(&listed.uid), client.deployments(&listed.uid))?;
    let name = &listed.fields.short_name;
    if deployments.is_empty() {
        return Ok((None, vec![format!("{name} was left out, because it is deployed nowhere")]));
    }
    let mut jobs = BTreeMap::new();
    let mut notes = Vec::new();
    for deployment in deployments {
        let place = format!("{name} in {}", deployment.environment);
        if let Some(reason) = reason_to_leave_out(&deployment, project, takes) {
            notes.push(format!("{place} was left out, because {reason}"));
            continue;
        }
        let status = client.health(&deployment.uid).await?.status;
        if status == Status::Failed {
            notes.push(format!("{place} has failed, and is imported as `state: stopped`"));
        }
        let script = unix_lines(without_stamp(&deployment.config.sql).trim_start_matches('\u{feff}'));
        let job = ImportedJob { hash: crate::sql::hash(&script), script, state: state_of(&status), deployment };
        jobs.insert(job.deployment.environment.clone(), job);
    }
    match application {
        Some(application) if !jobs.is_empty() => Ok((Some(ImportedApplication { application, jobs }), notes)),
        _ => Ok((None, notes)),
    }
}

fn reason_to_leave_out(deployment: &Deployment, project: &str, takes: &impl Fn(&str) -> bool) -> Option<String> {
    if !takes(&deployment.environment) {
        return Some("its environment is not selected or not in flinkform.yaml".to_owned());
    }
    if !deployment.config.has_sql() {
        return Some("it has no SQL".to_owned());
    }
    match Stamp::find(&deployment.config.sql, &deployment.uid) {
        Some(stamp) if stamp.project != project => Some(format!("it belongs to the project `{}`", stamp.project)),
        _ => None,
    }
}
