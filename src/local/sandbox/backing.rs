//! What the platform does with a real engine behind it: it describes topics, and launches jobs.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use itertools::Itertools;

use super::Platform;
use super::api::{GENERATE_TABLES, INSTANCE, REALM, SQL};
use super::config::DataFormat;
use super::job::Fate;
use super::records::{Application, Change, Deployment, Grant, GrantStatus, Kind};
use super::run::Run;
use super::topics::Cleanup;
use crate::local::flink::engine::Engine;
use crate::local::flink::engine::jobs::{Access, Launch};
use crate::local::flink::engine::script::Script;
use crate::local::flink::engine::topics::{Content, Topic};
use crate::project::tree::Folder;
use crate::project::{self, NoHistory, pulled};
use crate::sql::{Encoding, StateTtl, TopicSchema};

pub struct Backing {
    pub engine: Arc<Engine>,
    /// Its saved schemas stand in for the topics that `sandbox.yaml` does not describe.
    pub project: Folder,
}

impl Platform {
    fn kafka_name(&self, topic: &str, environment: &str) -> String {
        let parts = [("{tenant}", REALM), ("{instance}", INSTANCE), ("{environment}", environment), ("{topic}", topic)];
        parts.into_iter().fold(self.config.topic_pattern().to_owned(), |name, (mark, part)| name.replace(mark, part))
    }

    pub(super) fn engine_topic(&self, name: &str, environment: &str) -> anyhow::Result<Topic> {
        let undeclared = Topic {
            name: name.to_owned(),
            kafka_name: self.kafka_name(name, environment),
            partitions: 1,
            compacted: false,
            key: Content::Text,
            value: Content::Undeclared,
        };
        if !self.is_only_assumed(name) {
            return Ok(self.as_configured(undeclared, environment));
        }
        let Some(backing) = &self.backing else { return Ok(undeclared) };
        let saved = pulled::read(&backing.project, environment).map_err(|_| {
            anyhow!("the saved schemas of `{environment}` have errors; `flinkform validate` shows them")
        })?;
        Ok(match saved.catalog.topics().get(name) {
            Some(saved) => as_saved(undeclared, saved),
            None => undeclared,
        })
    }

    fn as_configured(&self, undeclared: Topic, environment: &str) -> Topic {
        let Some(config) = self.topic_config(&undeclared.name, environment) else { return undeclared };
        let content = |format: DataFormat, version: Option<String>| match format {
            DataFormat::Avro => {
                version.and_then(|uid| self.schema_body(&uid).cloned()).map_or(Content::Undeclared, Content::Avro)
            }
            DataFormat::String | DataFormat::Xml => Content::Text,
            DataFormat::Json => Content::Json,
            DataFormat::Protobuf | DataFormat::JsonSchema | DataFormat::Binary => Content::Bytes,
        };
        let topic = self.topic(&undeclared.name);
        Topic {
            partitions: config.partitions,
            compacted: topic.cleanup != Cleanup::Delete,
            key: content(topic.key.format, config.key_version),
            value: content(topic.value.format, config.value_version),
            ..undeclared
        }
    }

    /// Each topic of `sandbox.yaml`, in each environment that is known to have it.
    pub(super) fn listed_engine_topics(&self) -> anyhow::Result<Vec<Topic>> {
        let topics = self.config.topics.iter().flat_map(|topics| topics.keys());
        let environments = self.names(Kind::Environment);
        itertools::iproduct!(topics, &environments)
            .filter(|(topic, environment)| self.is_configured(topic, environment))
            .map(|(topic, environment)| self.engine_topic(topic, environment))
            .collect()
    }

    pub(super) fn granted_topics(&self, application: &Application, environment: &str) -> anyhow::Result<Vec<Topic>> {
        let names = approved_grants(application, environment).map(|grant| &grant.topic).sorted().dedup();
        names.map(|name| self.engine_topic(name, environment)).collect()
    }

    /// `None` without an engine.
    pub(super) fn launch(&self, application: &Application, deployment: &Deployment) -> anyhow::Result<Option<Run>> {
        let Some(backing) = &self.backing else { return Ok(None) };
        let environment = &deployment.environment;
        let topics = self.granted_topics(application, environment)?;
        let generated_tables = match &deployment.generated_tables {
            Some(as_saved) => as_saved.clone(),
            None if deployment.configs.get(GENERATE_TABLES).is_some_and(|is_on| is_on == "true") => topics.clone(),
            None => Vec::new(),
        };
        let mut access = Access::default();
        for grant in approved_grants(application, environment) {
            let topics = if grant.produces { &mut access.write } else { &mut access.read };
            topics.push(self.kafka_name(&grant.topic, environment));
        }
        let sql = deployment.configs.get(SQL).map_or("", String::as_str);
        let launch = Launch {
            name: format!("{} in {environment}", application.short_name),
            script: Script::new(sql, generated_tables, self.state_ttl(environment)),
            access,
            checkpoint_line: deployment.job.line().context("the job was never started")?.to_owned(),
            checkpoint_interval: self.config.timing.checkpoint.0,
        };
        Ok(Some(Run::launch(Arc::clone(&backing.engine), topics, launch)))
    }

    /// What the project says of its platform, which the sandbox stands in for.
    pub(super) fn state_ttl(&self, environment: &str) -> StateTtl {
        let project = self.backing.as_ref().and_then(|backing| project::load(&backing.project, &NoHistory).ok());
        let stated = project.and_then(|project| Some(project.manifest.environments.get(environment)?.state_ttl.0));
        stated.unwrap_or_default()
    }

    /// Resumes the jobs that were running when the sandbox last ended.
    pub(super) fn relaunch_jobs(&mut self) -> anyhow::Result<Vec<Run>> {
        let mut runs = Vec::new();
        for mut application in self.records.applications.values().cloned().collect_vec() {
            let mut deployments = application.deployments.clone();
            for deployment in &mut deployments {
                if deployment.job.was_left_running() && deployment.job.fate == Fate::Runs {
                    deployment.job.run = self.launch(&application, deployment)?;
                    runs.extend(deployment.job.run.clone());
                }
            }
            application.deployments = deployments;
            self.records.apply(Change::Application(application));
        }
        Ok(runs)
    }

    /// Writes down the jobs that have failed or finished by themselves, so that a restart leaves them so.
    pub(super) fn record_ended_runs(&mut self) {
        let has_news = |application: &&Application| {
            application.deployments.iter().any(|deployment| deployment.job.has_unrecorded_ending())
        };
        for mut application in self.records.applications.values().filter(has_news).cloned().collect_vec() {
            for deployment in &mut application.deployments {
                deployment.job.record_ending();
            }
            self.record(Change::Application(application));
        }
    }

    /// Removes the checkpoints of jobs that were reset or deleted. The journal says so first, so a kill loses nothing.
    pub(super) fn drop_unowned_checkpoints(&self) -> std::io::Result<()> {
        let Some(backing) = &self.backing else { return Ok(()) };
        let deployments = self.records.applications.values().flat_map(|application| &application.deployments);
        let lines: HashSet<&str> = deployments.filter_map(|deployment| deployment.job.line()).collect();
        backing.engine.checkpoints.keep_only(&lines)
    }

    /// The line of checkpoints that a Resume would restore.
    pub(super) fn checkpoint<'a>(&self, deployment: &'a Deployment) -> std::io::Result<Option<&'a str>> {
        match (&self.backing, deployment.job.line()) {
            (Some(backing), Some(line)) => Ok(backing.engine.checkpoints.latest(line)?.and(Some(line))),
            (Some(_), None) => Ok(None),
            (None, _) => Ok(deployment.job.checkpoint(&self.config.timing)),
        }
    }
}

fn approved_grants<'a>(application: &'a Application, environment: &'a str) -> impl Iterator<Item = &'a Grant> {
    application
        .grants
        .iter()
        .filter(move |grant| grant.environment == environment && grant.status == GrantStatus::Approved)
}

fn as_saved(topic: Topic, saved: &TopicSchema) -> Topic {
    let content = |encoding: Encoding, schema: Option<&String>| match encoding {
        Encoding::Avro => schema.cloned().map_or(Content::Undeclared, Content::Avro),
        Encoding::String => Content::Text,
        Encoding::Protobuf => Content::Bytes,
        Encoding::Other => Content::Json,
    };
    Topic {
        compacted: saved.compacted,
        key: content(saved.key, None),
        value: content(saved.value, saved.avro.as_ref()),
        ..topic
    }
}
