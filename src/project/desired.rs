//! What the repository wishes: each deployment with its script rendered and checked.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use itertools::Itertools;
use rayon::prelude::*;

use super::desired_topics::TopicWish;
use super::known_topics::KnownTopics;
use super::load::{App, Project};
use super::manifest::{DeploymentManifest, EnvironmentManifest, OnIncompatible};
use super::policy::Policy;
use super::render::SourceMap;
use super::script::{add_start, render_with, settings};
use super::selection::Selection;
use super::source::{Origin, Source};
use super::source_reader::Subject;
use super::start::start_of;
use super::unchecked::unchecked_in;
use crate::base::diagnostic::{Diagnostic, Rule, has_errors};
use crate::base::secrets;
use crate::base::source::{Location, Span};
use crate::base::text;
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

/// Renders and checks the selected deployments. `known_topics` is by environment.
pub fn resolve(
    project: &Project,
    selection: &Selection,
    known_topics: &BTreeMap<String, KnownTopics>,
) -> Vec<DesiredApp> {
    let resolver = Resolver { project, known_topics, scripts: Mutex::default() };
    let selected = project.apps.par_iter().filter(|app| selection.has_app(app.short_name()));
    selected.map(|app| resolver.app(app, selection)).collect()
}

/// In all its environments. `app` need not be the project's own copy.
pub fn resolve_app(project: &Project, app: &Arc<App>, known_topics: &BTreeMap<String, KnownTopics>) -> DesiredApp {
    Resolver { project, known_topics, scripts: Mutex::default() }.app(app, &Selection::default())
}

impl DesiredDeployment {
    /// The same deployment, checked against other topics.
    pub fn checked_in(&self, project: &Project, known_topics: KnownTopics) -> Option<Self> {
        let known_topics = &[(self.environment.clone(), known_topics)].into();
        let resolver = Resolver { project, known_topics, scripts: Mutex::default() };
        resolver.deployment(&self.app, &self.environment, project.manifest.environments.get(&self.environment)?)
    }
}

struct Resolver<'a> {
    project: &'a Project,
    known_topics: &'a BTreeMap<String, KnownTopics>,
    /// So that a script is analysed once, however many deployments have it.
    scripts: Mutex<HashMap<String, Arc<OnceLock<Arc<Script>>>>>,
}

impl Resolver<'_> {
    fn app(&self, app: &Arc<App>, selection: &Selection) -> DesiredApp {
        let environments =
            self.project.manifest.environments.iter().filter(|(name, _)| selection.has_environment(name));
        let deployments = environments.filter_map(|(name, environment)| self.deployment(app, name, environment));
        DesiredApp { app: Arc::clone(app), deployments: deployments.collect() }
    }

    fn deployment(&self, app: &Arc<App>, name: &str, environment: &EnvironmentManifest) -> Option<DesiredDeployment> {
        let manifest = app.manifest.environments.get(name)?;
        let unknown = KnownTopics::default();
        let known_topics = self.known_topics.get(name).unwrap_or(&unknown);
        let pattern = known_topics.pattern_or_stand_in(name);
        let source = app.sources.get(name)?;
        let settings = settings(self.project, app, &source.origin, name)?;
        let (files, generate_tables) = (&source.files, settings.generate_tables);
        let mut rendered = render_with(source, &settings, name, &pattern);
        secrets::remember_options(&rendered.text);

        let start = start_of(app, name).unwrap_or_else(|mistake| {
            rendered.errors.push(mistake);
            None
        });
        let refusal_of_start = match start {
            Some(start) if !files.is_empty() => add_start(&mut rendered, start, &settings).err(),
            Some(_) | None => None,
        };
        let state_ttl = environment.state_ttl.0;
        let script = self.script(
            rendered.text,
            sql::Setting { generate_tables, catalog: &known_topics.catalog, pattern: Some(&pattern), state_ttl },
        );
        let is_whole = rendered.errors.is_empty() && !files.is_empty();
        let policy = self.project.policies.get(name)?;
        let subject = Subject { manifest: &app.manifest, document: &app.document, environment: name };
        let mut deployment = DesiredDeployment {
            project: self.project.manifest.project.as_str().into(),
            app: Arc::clone(app),
            environment: name.to_owned(),
            protected: environment.protected,
            on_incompatible: environment.on_incompatible,
            state_ttl,
            policy: Arc::clone(policy),
            after: environment.after.clone(),
            generate_tables,
            cluster: manifest.flink_cluster.clone().or_else(|| environment.flink_cluster.clone()),
            start,
            script: Arc::clone(&script),
            map: rendered.map,
            folded_views: rendered.folded_views,
            view_names: rendered.view_names,
            is_whole,
            pattern: pattern.clone(),
            needs: Vec::new(),
            schema_topics: rendered.schema_topics.into_iter().map(TopicName::Exact).collect(),
            names_kafka_topics: script.uses.iter().any(|usage| matches!(usage.endpoint, Endpoint::KafkaTopic(_)))
                || source.views_and_files().any(|file| file.text.contains("${topic:")),
            diagnostics: rendered.errors,
            breaches: policy.breaches(subject, &app.tests),
        };
        let mut findings = script.findings.clone();
        deployment.needs = needs(&deployment, known_topics, &mut findings);
        if known_topics.pattern.is_some() {
            findings.extend(ids_outside_pattern(&deployment));
        }
        findings.retain(|finding| holds(finding, &deployment));
        for finding in &findings {
            deployment.report(self.project, finding);
        }
        suggest_views(&deployment.view_names, &mut deployment.diagnostics);
        explain_schemas_that_lag(self.project, &known_topics.catalog, &mut deployment);
        if policy.denies(Rule::UncheckedColumns) {
            deployment.breaches.extend(unchecked_in(&script).into_iter().map(Diagnostic::denied));
        }
        if let Some(refusal) = refusal_of_start {
            deployment.is_whole = false;
            // An error in the script is the likely cause, and says more.
            if !has_errors(&deployment.diagnostics) {
                deployment.diagnostics.push(refusal);
            }
        }
        Some(deployment)
    }

    fn script(&self, sql: String, setting: sql::Setting) -> Arc<Script> {
        let names_topics = !setting.catalog.topics().is_empty() && sql.contains("'topic'");
        // The pattern is part of the key only where it can matter, so that environments share the analysis.
        let pattern = match setting.pattern {
            Some(pattern) if names_topics => pattern.kafka_name(""),
            _ => String::new(),
        };
        let key = text::digest(
            [
                sql.as_bytes(),
                &[setting.generate_tables.into()],
                setting.catalog.fingerprint().as_bytes(),
                pattern.as_bytes(),
                format!("{:?}", setting.state_ttl).as_bytes(),
            ],
            32,
        );
        let slot = Arc::clone(self.scripts.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default());
        Arc::clone(slot.get_or_init(|| Arc::new(sql::check(sql, setting))))
    }
}

/// The analyser sees only the views that are in use.
fn suggest_views(views: &[String], diagnostics: &mut [Diagnostic]) {
    for found in diagnostics.iter_mut().filter(|found| found.rule == Rule::UnknownTable) {
        let typed = found.location.as_ref().map_or("", |at| at.file.text[at.span.range()].trim_matches('`'));
        if let Some(meant) = text::nearest(typed, views.iter().map(String::as_str)).filter(|meant| *meant != typed) {
            found.hint = Some(format!("did you mean `{meant}`?"));
        }
    }
}

/// SQL that is written for a declared schema fails against the one that a pin, or a selection, leaves in place.
fn explain_schemas_that_lag(project: &Project, in_place: &Catalog, deployment: &mut DesiredDeployment) {
    let is_about_columns =
        |found: &Diagnostic| matches!(found.rule, Rule::UnknownColumn | Rule::ColumnCount | Rule::SchemaMismatch);
    if !deployment.diagnostics.iter().any(is_about_columns) {
        return;
    }
    let lags = |topic: &&str| {
        let Some(Ok(declared)) = project.topics.0.get(*topic) else { return false };
        let (content, now) = (&declared.contents.value, in_place.topics()[*topic].avro.as_deref());
        now.is_some_and(|now| content.content_type.essence_of(now) != content.essence())
    };
    let Some(topic) = deployment.needs.iter().filter_map(|need| need.topic.in_catalog(in_place)).find(lags) else {
        return;
    };
    let hint = format!(
        "`{topic}` does not have its declared schema in {} yet. That comes with the job that writes it: promote that job, or select it too",
        deployment.environment
    );
    for found in deployment.diagnostics.iter_mut().filter(|found| is_about_columns(found)) {
        found.hint = Some(hint.clone());
    }
}

/// Whether it is more than the effect of another mistake.
fn holds(finding: &Finding, deployment: &DesiredDeployment) -> bool {
    if deployment.source().files.is_empty() || !deployment.is_whole && !finding.holds_despite_holes() {
        return false;
    }
    // The mistake in the manifest may have hidden a `generateTables: true`.
    finding.rule != Rule::UnknownTable || deployment.generate_tables() || deployment.app.misreading().is_none()
}

/// A cluster's patterns for these ids are usually its pattern for topics, with the application's id as the topic.
fn ids_outside_pattern(deployment: &DesiredDeployment) -> Vec<Finding> {
    let app_id = &deployment.app.manifest.id;
    let allowed_start = deployment.pattern.kafka_name(app_id);
    let mut findings = Vec::new();
    for id in deployment.script.client_ids.iter().filter(|id| !id.text.starts_with(&allowed_start)) {
        let message = format!("this {} does not start with the environment's prefix and `{app_id}`", id.kind);
        let hint = format!("start it with `${{topic:{app_id}}}`, which gives both; Kafka may deny any other");
        findings.push(Finding::new(Rule::ClientIdPattern, id.span, message).hint(hint));
    }
    findings
}

/// The topics that the manifest lists, for a job whose SQL does not reveal them.
fn listed_needs(app: &App) -> Vec<Need> {
    let topics = &app.manifest.topics;
    let mut needs = Vec::new();
    for (role, names) in [(Role::Consume, &topics.consume), (Role::Produce, &topics.produce)] {
        for name in names {
            needs.push(Need {
                role,
                topic: TopicName::Exact(name.clone()),
                known_name: Some(name.clone()),
                span: None,
            });
        }
    }
    needs
}

/// Adds to `findings` each Kafka name that is no topic of the environment.
fn needs(deployment: &DesiredDeployment, known_topics: &KnownTopics, findings: &mut Vec<Finding>) -> Vec<Need> {
    let pattern = &deployment.pattern;
    let listed = listed_needs(&deployment.app);
    let mut needs = listed.clone();
    for usage in &deployment.script.uses {
        let topic = match &usage.endpoint {
            Endpoint::UndeclaredTable(_) if !deployment.generate_tables() => continue,
            Endpoint::UndeclaredTable(table) => {
                match listed.iter().find(|need| table_name(need.topic.as_written()) == *table) {
                    Some(need) => need.topic.clone(),
                    None => TopicName::OfTable(table.clone()),
                }
            }
            Endpoint::KafkaTopic(kafka_name) => match pattern.topic(kafka_name) {
                Some(topic) => TopicName::Exact(topic.to_owned()),
                None if known_topics.pattern.is_some() => {
                    let environment = &deployment.environment;
                    let expected = pattern.kafka_name("…");
                    let message = format!(
                        "`{kafka_name}` is no topic of {environment}, whose Kafka names look like `{expected}`"
                    );
                    findings.push(Finding::new(Rule::TopicPattern, usage.span, message));
                    continue;
                }
                None => TopicName::Exact(kafka_name.clone()),
            },
        };
        let known_name = match &topic {
            TopicName::Exact(name) => Some(name.clone()),
            TopicName::OfTable(table) => known_topics.catalog.topic_of_table(table).map(|(name, _)| name.to_owned()),
        };
        needs.push(Need { role: usage.role, topic, known_name, span: Some(usage.span) });
    }
    needs.into_iter().unique_by(|need| (need.role, need.topic.clone())).collect()
}
