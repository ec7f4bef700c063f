//! What the repository wishes: each deployment with its script rendered and checked.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::desired_topics::TopicWish;
use super::load::{App, Project};
use super::manifest::{DeploymentManifest, OnIncompatible};
use super::policy::Policy;
use super::render::SourceMap;
use super::source::{Origin, Source};
use super::source_reader::Subject;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{Location, Span};
use crate::sql::naming::{TopicPattern, table_name};
use crate::sql::replay::Start;
use crate::sql::{self, Catalog, Endpoint, Finding, JobScript, Role, Script, StateTtl};

pub struct DesiredApp {
    pub app: Arc<App>,
    /// The selected ones, in rollout order.
    pub deployments: Vec<DesiredDeployment>,
}

#[derive(Clone)]
pub struct DesiredDeployment {
    pub project: Arc<str>,
    pub app: Arc<App>,
    pub environment: String,
    pub protected: bool,
    pub on_incompatible: OnIncompatible,
    pub state_ttl: StateTtl,
    pub policy: Arc<Policy>,
    /// The environment in which a change of its SQL must have settled first.
    pub after: Option<String>,
    pub cluster: Option<String>,
    pub(super) generate_tables: bool,
    pub start: Option<Start>,
    pub script: Arc<Script>,
    pub map: SourceMap,
    pub(super) folded_views: Vec<String>,
    /// Used or not.
    pub view_names: Vec<String>,
    /// No file, no variable's value and no `startFrom` is missing from the script.
    pub is_whole: bool,
    pub pattern: TopicPattern,
    pub needs: Vec<Need>,
    /// The topics whose saved schemas the script asks for. That alone needs no grant.
    pub schema_topics: Vec<TopicName>,
    /// Whether the script depends on the environment's topic pattern.
    pub names_kafka_topics: bool,
    /// An error among them blocks the whole application.
    pub diagnostics: Vec<Diagnostic>,
    /// Of its environment's policy. They block this deployment alone.
    pub breaches: Vec<Diagnostic>,
}

/// Access that a job needs to a topic.
#[derive(Debug, Clone)]
pub struct Need {
    pub role: Role,
    pub topic: TopicName,
    /// The topic's own name, where it is known.
    pub known_name: Option<String>,
    /// `None` for a topic listed in the manifest.
    pub(super) span: Option<Span>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TopicName {
    Exact(String),
    /// Known only by its generated table, where `_` may stand for `-`.
    OfTable(String),
}

impl TopicName {
    pub fn matches(&self, topic: &str) -> bool {
        match self {
            Self::Exact(name) => name == topic,
            Self::OfTable(table) => *table == table_name(topic),
        }
    }

    /// The topic's own name, if the catalog has it.
    pub fn in_catalog<'a>(&self, catalog: &'a Catalog) -> Option<&'a str> {
        match self {
            Self::Exact(name) => catalog.topics().get_key_value(name).map(|(name, _)| name.as_str()),
            Self::OfTable(table) => catalog.topic_of_table(table).map(|(name, _)| name),
        }
    }

    pub fn as_written(&self) -> &str {
        let (Self::Exact(name) | Self::OfTable(name)) = self;
        name
    }
}

impl Project {
    /// Whether the topic's types in this environment come from a file of the project.
    pub fn declares(&self, topic: &TopicName, environment: &str) -> bool {
        let name = self.known_topics.get(environment).and_then(|known| topic.in_catalog(&known.catalog));
        matches!(name.and_then(|name| self.topic_wish(name, environment)), Some(TopicWish::Desired(_)))
    }
}

impl DesiredApp {
    pub fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        let of_deployments = self.deployments.iter().flat_map(|own| own.diagnostics.iter().chain(&own.breaches));
        self.app.diagnostics.iter().chain(of_deployments)
    }
}

impl DesiredDeployment {
    pub fn manifest(&self) -> &DeploymentManifest {
        &self.app.manifest.environments[&self.environment]
    }

    pub fn source(&self) -> &Source {
        &self.app.sources[&self.environment]
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { manifest: &self.app.manifest, document: &self.app.document, environment: &self.environment }
    }

    pub fn size(&self) -> Option<&str> {
        self.manifest().size.as_deref().or(self.app.manifest.size.as_deref())
    }

    pub fn job_script<'a>(&'a self, catalog: &'a Catalog) -> JobScript<'a> {
        JobScript { sql: &self.script.text, generate_tables: self.generate_tables(), catalog }
    }

    pub fn setting<'a>(&'a self, catalog: &'a Catalog) -> sql::Setting<'a> {
        let Self { generate_tables, state_ttl, .. } = *self;
        sql::Setting { generate_tables, catalog, pattern: Some(&self.pattern), state_ttl }
    }

    pub fn generate_tables(&self) -> bool {
        self.generate_tables
    }

    /// `script` without what this deployment's views add, if it has all of that unchanged.
    pub fn without_views(&self, script: &str) -> Option<String> {
        let (mut kept, mut rest) = (String::new(), script);
        for added in &self.folded_views {
            let (before, after) = rest.split_once(added)?;
            kept.push_str(before);
            rest = after;
        }
        Some(kept + rest)
    }

    /// Says so if its environment is pinned to a revision from before the application.
    pub fn awaited_promotion(&self) -> Option<Diagnostic> {
        let Origin::NotPromoted(pin) = &self.source().origin else { return None };
        let (app, environment) = (self.app.short_name(), &self.environment);
        let message = format!("{app} in {environment} is left alone: the pinned revision `{}` lacks it", pin.label());
        let hint = format!("`flinkform promote --to {environment} --app {app}` pins one that has it");
        Some(Diagnostic::new(Rule::NotPromoted, message).at(self.location()).hint(hint))
    }

    pub fn why_not_whole(&self) -> Vec<Diagnostic> {
        let errors = self.app.diagnostics.iter().chain(&self.diagnostics).filter(|found| found.is_error()).cloned();
        errors.chain(self.awaited_promotion().map(Diagnostic::into_error)).collect()
    }

    pub(super) fn is_overruled(&self, project: &Project, finding: &Finding) -> bool {
        project.allowed.contains(&finding.rule) || self.script.overrules(finding)
    }

    pub(super) fn report(&mut self, project: &Project, finding: &Finding) {
        self.file(self.map.place(finding), self.is_overruled(project, finding));
    }

    /// What the policy denies cannot be overruled.
    pub(super) fn file(&mut self, diagnostic: Diagnostic, is_overruled: bool) {
        if self.policy.denies(diagnostic.rule) {
            self.breaches.push(diagnostic.denied());
        } else if !is_overruled {
            self.diagnostics.push(diagnostic);
        }
    }

    /// The topics whose schemas `pull-schemas` saves for it.
    pub fn topics_to_pull(&self) -> impl Iterator<Item = &TopicName> {
        self.needs.iter().map(|need| &need.topic).chain(&self.schema_topics)
    }

    /// As much of `catalog` as it uses.
    pub fn topics_in(&self, catalog: &Catalog) -> sql::Topics {
        let names = self.topics_to_pull().filter_map(|name| name.in_catalog(catalog));
        names.map(|name| (name.to_owned(), Arc::clone(&catalog.topics()[name]))).collect()
    }

    /// The topics that it writes.
    pub fn sinks(&self) -> impl Iterator<Item = &str> {
        self.needs.iter().filter(|need| need.role == Role::Produce).map(|need| need.topic.as_written())
    }

    /// The statements that the platform puts before the script.
    pub fn generated_tables(&self, catalog: &Catalog) -> anyhow::Result<String> {
        if !self.generate_tables() {
            return Ok(String::new());
        }
        let definition = |table: &str| sql::generated_table(table, catalog, &self.pattern);
        let mut tables = BTreeSet::new();
        for usage in &self.script.uses {
            if let Endpoint::UndeclaredTable(table) = &usage.endpoint {
                tables.insert(table.clone());
            }
        }
        // For a script that is yet to be written: those of the topics in the manifest, or else all that it could use.
        if self.script.uses.is_empty() {
            tables.extend(self.needs.iter().map(|need| table_name(need.topic.as_written())));
        }
        if self.needs.is_empty() {
            tables.extend(
                catalog.topics().keys().map(|topic| table_name(topic)).filter(|table| definition(table).is_ok()),
            );
        }
        let mut statements = String::new();
        for table in tables {
            statements += &definition(&table)
                .map_err(|why| anyhow::anyhow!("the generated table `{table}` is not known: {why}"))?;
            statements.push('\n');
        }
        Ok(statements)
    }

    /// Where the manifest names this deployment.
    pub fn location(&self) -> Location {
        self.app.document.key(&["environments", &self.environment])
    }

    pub fn location_of_key(&self, key: &str) -> Location {
        self.app.document.value(&["environments", &self.environment, key])
    }

    pub fn location_of_need(&self, need: &Need) -> Location {
        need.span
            .and_then(|span| self.map.locate(span))
            .unwrap_or_else(|| self.app.document.key(&["topics", need.role.verb()]))
    }
}
