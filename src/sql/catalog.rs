//! What is known about the topics of one environment.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::retention::Retention;
use super::tables::avro::TopicAvro;

/// How a topic's keys or values are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Encoding {
    Avro,
    String,
    Protobuf,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicSchema {
    pub key: Encoding,
    pub value: Encoding,
    pub compacted: bool,
    /// The uid of the value schema's version.
    pub version: Option<String>,
    pub has_newer_version: bool,
    /// The value schema's JSON.
    pub avro: Option<String>,
    /// `None` where it is not known. So too for the partitions.
    pub retention: Option<Retention>,
    pub partitions: Option<u32>,
}

impl TopicSchema {
    /// A topic that is not compacted, and of which nothing else is known.
    pub fn new(key: Encoding, value: Encoding, avro: Option<String>) -> Self {
        Self {
            key,
            value,
            compacted: false,
            version: None,
            has_newer_version: false,
            avro,
            retention: None,
            partitions: None,
        }
    }
}

/// By the topic's name on the platform.
pub type Topics = BTreeMap<String, Arc<TopicSchema>>;

/// The topics whose types are known.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    topics: Topics,
    by_table: BTreeMap<String, Vec<String>>,
    /// By topic. Each is parsed when the first table needs it.
    parsed: BTreeMap<String, Arc<OnceLock<Option<TopicAvro>>>>,
    fingerprint: String,
}

/// All else follows from the topics.
impl PartialEq for Catalog {
    fn eq(&self, other: &Self) -> bool {
        self.topics == other.topics && self.fingerprint == other.fingerprint
    }
}

impl Eq for Catalog {}

impl Catalog {
    pub fn new(topics: Topics) -> Self {
        let fingerprint = crate::base::text::digest(topics.iter().map(|topic| format!("{topic:?}")), 32);
        let mut by_table: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for topic in topics.keys() {
            by_table.entry(super::naming::table_name(topic)).or_default().push(topic.clone());
        }
        let parsed = topics.keys().map(|topic| (topic.clone(), Arc::default())).collect();
        Self { topics, by_table, parsed, fingerprint }
    }

    pub fn empty() -> &'static Self {
        static EMPTY: Catalog = Catalog {
            topics: BTreeMap::new(),
            by_table: BTreeMap::new(),
            parsed: BTreeMap::new(),
            fingerprint: String::new(),
        };
        &EMPTY
    }

    pub fn topics(&self) -> &Topics {
        &self.topics
    }

    /// The topic for which the platform generates the table `name`, unless there are several.
    pub fn topic_of_table(&self, name: &str) -> Option<(&str, &TopicSchema)> {
        let [topic] = self.topics_of_table(name) else { return None };
        Some((topic, &self.topics[topic]))
    }

    pub(super) fn topics_of_table(&self, name: &str) -> &[String] {
        self.by_table.get(name).map_or(&[], Vec::as_slice)
    }

    /// The schema of a topic's values, if they are Avro.
    pub(super) fn avro(&self, topic: &str) -> Option<&TopicAvro> {
        let text = self.topics.get(topic).filter(|types| types.value == Encoding::Avro)?.avro.as_ref()?;
        self.parsed.get(topic)?.get_or_init(|| TopicAvro::parse(text)).as_ref()
    }

    /// Equal for equal catalogs.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }
}
