//! The topics and their configs. What a client has written goes before `sandbox.yaml`.
//!
//! The serialised form is stored in users' projects.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Platform;
use super::config::{self, DataFormat};
use super::records::Kind;
use super::schemas::SchemaVersion;
use crate::sql::Retention;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Topic {
    pub name: String,
    pub owner: Option<String>,
    pub description: String,
    pub key: Content,
    pub value: Content,
    pub cleanup: Cleanup,
    pub viewers: Vec<String>,
    pub properties: BTreeMap<String, String>,
    pub tags: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub format: DataFormat,
    /// Its full name.
    pub schema: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cleanup {
    #[serde(rename = "delete")]
    Delete,
    #[serde(rename = "compact")]
    Compact,
    #[serde(rename = "compact,delete")]
    CompactAndDelete,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicConfig {
    pub topic: String,
    pub environment: String,
    pub partitions: u32,
    pub retention: Retention,
    pub properties: BTreeMap<String, String>,
    /// The uids of the pinned schema versions.
    pub key_version: Option<String>,
    pub value_version: Option<String>,
}

/// How a topic came to exist.
enum Standing<'a> {
    Listed(&'a config::Topic),
    Created,
    /// Somebody asked for it by name, where `sandbox.yaml` has no list of topics.
    Assumed,
}

impl Platform {
    fn standing(&self, name: &str) -> Standing<'_> {
        match self.listed_topic(name) {
            Some(listed) => Standing::Listed(listed),
            None if self.records.topics.contains_key(name) => Standing::Created,
            None => Standing::Assumed,
        }
    }

    pub(super) fn listed_topic(&self, name: &str) -> Option<&config::Topic> {
        self.config.topics.as_ref()?.get(name)
    }

    /// Nobody has described such a topic, so a client may still create it.
    pub(super) fn is_only_assumed(&self, name: &str) -> bool {
        matches!(self.standing(name), Standing::Assumed)
    }

    pub fn topic(&self, name: &str) -> Topic {
        if let Some(written) = self.records.topics.get(name) {
            return written.clone();
        }
        let listed = self.listed_topic(name);
        let value_schema = listed.and_then(|listed| listed.schema_version.as_ref());
        Topic {
            name: name.to_owned(),
            owner: listed.and_then(|listed| listed.owner.clone()),
            description: String::new(),
            key: Content { format: listed.and_then(|listed| listed.key).unwrap_or(DataFormat::String), schema: None },
            value: Content {
                format: listed.and_then(|listed| listed.value).unwrap_or(DataFormat::Avro),
                schema: value_schema.map(|version| version.schema.clone()),
            },
            cleanup: if listed.is_some_and(|listed| listed.compacted) { Cleanup::Compact } else { Cleanup::Delete },
            viewers: Vec::new(),
            properties: BTreeMap::new(),
            tags: Vec::new(),
        }
    }

    pub fn topic_config(&self, topic: &str, environment: &str) -> Option<TopicConfig> {
        if let Some(written) = self.records.topic_configs.get(topic).and_then(|configs| configs.get(environment)) {
            return Some(written.clone());
        }
        let plain = TopicConfig {
            topic: topic.to_owned(),
            environment: environment.to_owned(),
            partitions: 1,
            retention: Retention::Forever,
            properties: BTreeMap::new(),
            key_version: None,
            value_version: None,
        };
        match self.standing(topic) {
            Standing::Listed(listed) if listed.is_in(environment) => Some(TopicConfig {
                partitions: listed.partitions(),
                retention: listed.retention.unwrap_or_default(),
                value_version: listed.schema_version.as_ref().map(|version| version.uid.clone()),
                ..plain
            }),
            Standing::Listed(_) | Standing::Created => None,
            Standing::Assumed => Some(plain),
        }
    }

    pub(super) fn topic_configs(&self, topic: &str) -> Vec<TopicConfig> {
        self.names(Kind::Environment).iter().filter_map(|environment| self.topic_config(topic, environment)).collect()
    }

    pub(super) fn is_configured(&self, topic: &str, environment: &str) -> bool {
        self.topic_config(topic, environment).is_some()
    }

    pub(super) fn is_pinned(&self, version: &SchemaVersion) -> bool {
        let mut configs = self.records.topic_configs.values().flat_map(BTreeMap::values);
        configs.any(|config| [&config.key_version, &config.value_version].contains(&&Some(version.uid.clone())))
    }
}
