//! Renders and checks the scripts of a project's deployments.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use itertools::Itertools;
use rayon::prelude::*;

use super::desired::{DesiredApp, DesiredDeployment, Need, TopicName};
use super::hints::{explain_schemas_that_lag, suggest_views};
use super::known_topics::KnownTopics;
use super::load::{App, Project};
use super::manifest::EnvironmentManifest;
use super::script::{add_start, settings};
use super::selection::Selection;
use super::source_reader::Subject;
use super::start::start_of;
use super::unchecked;
use super::views::render_with;
use crate::base::diagnostic::{Diagnostic, Rule, has_errors};
use crate::base::{secrets, text};
use crate::sql::naming::table_name;
use crate::sql::{self, Endpoint, Finding, Role, Script};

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
            deployment.breaches.extend(unchecked::by_cause(&script.unchecked).into_iter().map(Diagnostic::denied));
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
