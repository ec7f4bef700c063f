//! What each environment is to have of the declared topics. Their schemas follow the pins of the jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::revisions::{Pin, Revisions};
use super::topics::manifest::TopicManifest;
use super::topics::{Content, DeclaredTopic, DeclaredTopics, KeyAndValue};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text::digest;
use crate::sql::naming::table_name;
use crate::sql::{Catalog, Retention, TopicSchema};

/// A declared topic in one environment.
#[derive(Debug, Clone)]
pub struct DesiredTopic {
    pub declared: Arc<DeclaredTopic>,
    pub environment: String,
    /// Those of the revision that it follows, if any.
    pub contents: KeyAndValue<Content>,
}

/// The declared topics in one environment, by name.
#[derive(Debug, Default)]
pub struct TopicsOfEnvironment(pub BTreeMap<String, TopicWish>);

#[derive(Debug, Clone)]
pub enum TopicWish {
    Desired(DesiredTopic),
    /// The revision that it follows does not have it yet, so it is left alone. This says so.
    NotPromoted(Diagnostic),
    /// It is not known what is wished, for this reason.
    Broken(Diagnostic),
}

/// The revisions that the topics of one environment follow.
pub struct Pins<'a> {
    pub of_environment: Option<&'a str>,
    /// By table name, the revision of a job that writes the topic and has a pin of its own.
    pub of_writers: BTreeMap<String, &'a str>,
}

impl TopicWish {
    pub fn desired(&self) -> Option<&DesiredTopic> {
        if let Self::Desired(topic) = self { Some(topic) } else { None }
    }
}

impl DesiredTopic {
    pub fn name(&self) -> &str {
        self.declared.name()
    }

    pub fn partitions(&self) -> Option<u32> {
        self.declared.partitions(&self.environment)
    }

    pub fn retention(&self) -> Option<Retention> {
        self.declared.retention(&self.environment)
    }

    /// Stands for all that is wished of it, with any consent. Review comments store it.
    pub fn digest(&self) -> String {
        let TopicManifest { name, owner, description, compacted, .. } = &self.declared.manifest;
        let contents =
            [&self.contents.key, &self.contents.value].map(|own| (own.content_type.to_string(), own.essence()));
        let tokens: Vec<String> = self.declared.tokens(&self.environment).into_iter().map(|(token, _)| token).collect();
        let settings = (compacted, self.partitions(), self.retention());
        digest([serde_json::json!([name, owner, description, contents, settings, tokens]).to_string()], 32)
    }

    pub fn schema(&self) -> TopicSchema {
        self.declared.schema_in(&self.environment, &self.contents)
    }
}

impl TopicsOfEnvironment {
    pub(super) fn new(declared: &DeclaredTopics, environment: &str, pins: &Pins, revisions: &Revisions) -> Self {
        let mut wishes = BTreeMap::new();
        for (name, topic) in &declared.0 {
            let wish = match (topic, pins.of_writers.get(&table_name(name)).copied().or(pins.of_environment)) {
                (Err(mistake), _) => TopicWish::Broken(mistake.clone()),
                (Ok(topic), _) if !topic.manifest.environments.contains_key(environment) => continue,
                (Ok(topic), None) => desired(topic, environment, topic.contents.clone()),
                (Ok(topic), Some(revision)) => match revisions.topic(revision, name) {
                    Ok((_, Some(past))) => desired(topic, environment, past.contents.clone()),
                    Ok((pin, None)) => TopicWish::NotPromoted(not_promoted(topic, environment, &pin)),
                    Err(error) => TopicWish::Broken(error.at(topic.document.key(&["environments", environment]))),
                },
            };
            wishes.insert(name.clone(), wish);
        }
        Self(wishes)
    }

    pub fn desired(&self) -> impl Iterator<Item = &DesiredTopic> {
        self.0.values().filter_map(TopicWish::desired)
    }

    /// `saved` with each topic as this environment is to have it.
    pub(super) fn laid_over(&self, saved: Catalog) -> Catalog {
        if self.desired().next().is_none() {
            return saved;
        }
        let declared = self.desired().map(|topic| (topic.name().to_owned(), Arc::new(topic.schema())));
        Catalog::new(saved.topics().clone().into_iter().chain(declared).collect())
    }
}

fn desired(topic: &Arc<DeclaredTopic>, environment: &str, contents: KeyAndValue<Content>) -> TopicWish {
    TopicWish::Desired(DesiredTopic { declared: Arc::clone(topic), environment: environment.to_owned(), contents })
}

fn not_promoted(topic: &DeclaredTopic, environment: &str, pin: &Pin) -> Diagnostic {
    let (name, revision) = (topic.name(), pin.label());
    let message =
        format!("the topic `{name}` in {environment} is left alone: the pinned revision `{revision}` lacks it");
    Diagnostic::new(Rule::NotPromoted, message)
        .at(topic.document.key(&["environments", environment]))
        .hint(format!("`flinkform promote --to {environment}` pins one that has it"))
}
