//! The topics that a project declares, read from their files.

mod content;
pub mod manifest;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

pub use self::content::{Content, KeyAndValue};
pub use self::manifest::ContentType;
use self::manifest::{TOPIC_FORMAT, TopicManifest};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::Location;
use crate::project::manifest::ProjectManifest;
use crate::project::tree::{Tree, file_name};
use crate::project::yaml::Document;
use crate::sql::{Catalog, Part, Retention, TopicSchema};

/// What the platform takes, besides `forever`.
const RETENTIONS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(1860 * 24 * 3600);

#[derive(Debug)]
pub struct DeclaredTopic {
    pub manifest: TopicManifest,
    pub document: Document,
    pub contents: KeyAndValue<Content>,
}

/// By name. A topic whose files have mistakes has the first of them.
#[derive(Debug, Default)]
pub struct DeclaredTopics(pub BTreeMap<String, Result<Arc<DeclaredTopic>, Diagnostic>>);

impl DeclaredTopic {
    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    pub fn partitions(&self, environment: &str) -> Option<u32> {
        self.manifest.environments.get(environment)?.partitions.or(self.manifest.partitions)
    }

    pub fn retention(&self, environment: &str) -> Option<Retention> {
        self.manifest.environments.get(environment)?.retention.or(self.manifest.retention)
    }

    /// The tokens that may count in this environment, in lower case, each with its place.
    pub fn tokens(&self, environment: &str) -> Vec<(String, Location)> {
        let mut tokens = Vec::new();
        if let Some(own) = self.manifest.environments.get(environment).and_then(|own| own.accept.as_ref()) {
            tokens.push((own.to_lowercase(), self.document.value(&["environments", environment, "accept"])));
        }
        for (index, shared) in self.manifest.accept.iter().flat_map(|all| all.as_slice()).enumerate() {
            tokens.push((shared.to_lowercase(), self.document.value(&["accept", &index.to_string()])));
        }
        tokens
    }

    /// Where a setting is written that an environment can have of its own.
    pub fn location_of(&self, environment: &str, key: &str) -> Location {
        let is_own = self.manifest.environments.get(environment).is_some_and(|own| match key {
            "partitions" => own.partitions.is_some(),
            "retention" => own.retention.is_some(),
            _ => false,
        });
        if is_own { self.document.value(&["environments", environment, key]) } else { self.document.value(&[key]) }
    }

    /// As the checks of SQL see it, with `contents` in place of its own.
    pub fn schema_in(&self, environment: &str, KeyAndValue { key, value }: &KeyAndValue<Content>) -> TopicSchema {
        let avro = value.schema_text().filter(|_| value.content_type == ContentType::Avro).map(str::to_owned);
        let compacted = self.manifest.compacted;
        TopicSchema {
            compacted,
            retention: if compacted { Some(Retention::Forever) } else { self.retention(environment) },
            partitions: self.partitions(environment),
            ..TopicSchema::new(key.content_type.encoding(), value.content_type.encoding(), avro)
        }
    }
}

impl DeclaredTopics {
    /// Adds every mistake to `mistakes`.
    pub fn read(tree: &dyn Tree, paths: &[String], project: &ProjectManifest, mistakes: &mut Vec<Diagnostic>) -> Self {
        let mut topics = BTreeMap::new();
        let mut first_with_name: BTreeMap<String, (String, Location)> = BTreeMap::new();
        for path in paths {
            let (name, mut topic) = read_file(tree, path, project);
            let place = match &topic {
                Ok(topic) => topic.document.value(&["name"]),
                Err(_) => Location::top_of(path),
            };
            // The platform's searches ignore case.
            if let Some((first, first_place)) = first_with_name.get(&name.to_lowercase()) {
                let twice = Diagnostic::new(Rule::DuplicateTopic, format!("two files declare the topic `{name}`"));
                let twice = twice.at(place).related(first_place.clone());
                topics.insert(first.clone(), Err(twice.clone()));
                topic = Err(vec![twice]);
            } else {
                first_with_name.insert(name.to_lowercase(), (name.clone(), place));
            }
            let topic = topic.map(Arc::new).map_err(|own| {
                let first = own.first().cloned();
                mistakes.extend(own);
                first.unwrap_or_else(|| Diagnostic::new(Rule::InvalidYaml, format!("`{path}` is not valid")))
            });
            topics.insert(name, topic);
        }
        Self(topics)
    }

    pub fn valid(&self) -> impl Iterator<Item = &Arc<DeclaredTopic>> {
        self.0.values().flatten()
    }

    /// `saved` with each declared topic in place of its saved copy. One with mistakes is left out, so that no script
    /// is made from an outdated copy.
    pub fn laid_over(&self, saved: &Catalog, environment: &str) -> Catalog {
        if self.0.is_empty() {
            return saved.clone();
        }
        let mut topics = saved.topics().clone();
        for (name, topic) in &self.0 {
            match topic {
                Ok(topic) if topic.manifest.environments.contains_key(environment) => {
                    topics.insert(name.clone(), Arc::new(topic.schema_in(environment, &topic.contents)));
                }
                Ok(_) => {}
                Err(_) => _ = topics.remove(name),
            }
        }
        Catalog::new(topics)
    }
}

/// A file that does not tell its topic's name is taken to be called after it.
fn read_file(
    tree: &dyn Tree,
    path: &str,
    project: &ProjectManifest,
) -> (String, Result<DeclaredTopic, Vec<Diagnostic>>) {
    let name_of_file = || file_name(path).rsplitn(3, '.').last().unwrap_or_default().to_owned();
    let document = match tree.read(path) {
        Ok(file) => Document::new(file),
        Err(error) => {
            let unreadable = error.diagnostic(path).at(Location::top_of(path));
            return (name_of_file(), Err(vec![unreadable]));
        }
    };
    let mut mistakes = Vec::new();
    let Some(manifest) = TOPIC_FORMAT.read(&document, &mut mistakes).filter(|manifest| !manifest.name.is_empty())
    else {
        return (name_of_file(), Err(mistakes));
    };
    let name = manifest.name.clone();
    if !mistakes.is_empty() {
        return (name, Err(mistakes));
    }

    check_environments(&manifest, &document, project, &mut mistakes);
    check_retentions(&manifest, &document, &mut mistakes);
    let key = match &manifest.key {
        Some(key) => Content::read(key, Part::Key, &document, tree),
        None => Ok(Content::DEFAULT_KEY),
    };
    match (key, Content::read(&manifest.value, Part::Value, &document, tree)) {
        (Ok(key), Ok(value)) if mistakes.is_empty() => {
            (name, Ok(DeclaredTopic { manifest, document, contents: KeyAndValue { key, value } }))
        }
        (key, value) => (name, Err(key.err().into_iter().chain(value.err()).chain(mistakes).collect())),
    }
}

fn check_environments(
    manifest: &TopicManifest,
    document: &Document,
    project: &ProjectManifest,
    mistakes: &mut Vec<Diagnostic>,
) {
    for name in manifest.environments.keys().filter(|name| !project.environments.contains_key(*name)) {
        mistakes.push(project.unknown_environment(name).at(document.key(&["environments", name])));
    }
}

/// Version 16 sets a retention on Kafka before it refuses it, so none that is out of range may be sent.
fn check_retentions(manifest: &TopicManifest, document: &Document, mistakes: &mut Vec<Diagnostic>) {
    let of_environments =
        manifest.environments.iter().map(|(name, own)| (own.retention, vec!["environments", name, "retention"]));
    for (retention, path) in of_environments.chain([(manifest.retention, vec!["retention"])]) {
        if retention.and_then(Retention::length).is_some_and(|length| !RETENTIONS.contains(&length)) {
            let out_of_range = Diagnostic::new(Rule::InvalidValue, "the platform does not take this `retention`");
            mistakes.push(out_of_range.at(document.value(&path)).hint("write `1s` to `1860d`, or `forever`"));
        }
    }
}
