//! A topic and its configs in full, as its owner sees and changes them.
//!
//! Invariant: there is no call here that deletes one.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::hal::optional;
use super::{Client, Group, Result, SchemaVersion, Topic, TopicConfig, wire};
use crate::project::topics::{ContentType, KeyAndValue};
use crate::sql::{Part, Retention};

/// What all environments share of a topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicDefinition {
    /// Empty for one that is yet to be created.
    pub uid: String,
    pub name: String,
    pub owner: Option<Group>,
    pub description: String,
    pub contents: KeyAndValue<StoredContent>,
    pub cleanup: Cleanup,
    pub viewers: Vec<Group>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredContent {
    /// The error holds the platform's word for a type that flinkform does not know.
    pub content_type: std::result::Result<ContentType, String>,
    pub schema: Option<SchemaName>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaName {
    pub uid: String,
    pub full_name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Cleanup {
    #[strum(to_string = "delete")]
    Delete,
    #[strum(to_string = "compact")]
    Compact,
    #[strum(to_string = "compact,delete")]
    CompactAndDelete,
}

/// What is sent for a config.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigSettings {
    pub partitions: Option<u32>,
    pub retention: Option<Retention>,
    /// The uids of the schema versions.
    pub versions: KeyAndValue<Option<String>>,
}

/// Whether the platform may turn a schema version down for not being compatible with the pinned one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CompatibilityCheck {
    Enforced,
    Waived,
}

impl ConfigSettings {
    pub fn of(config: &TopicConfig, pinned: &KeyAndValue<Option<SchemaVersion>>) -> Self {
        let versions = pinned.map(|pinned| pinned.as_ref().map(|version| version.uid.clone()));
        Self { partitions: config.partitions, retention: config.retention, versions }
    }

    /// What a reply leaves out is taken to be as it was sent.
    pub fn meets(&self, wanted: &Self) -> bool {
        self.versions == wanted.versions
            && (self.partitions.is_none() || self.partitions == wanted.partitions)
            && (self.retention.is_none() || self.retention == wanted.retention)
    }
}

impl Cleanup {
    pub fn of(is_compacted: bool) -> Self {
        if is_compacted { Self::Compact } else { Self::Delete }
    }

    pub fn is_compacted(self) -> bool {
        self != Self::Delete
    }
}

impl TopicDefinition {
    pub fn topic(&self) -> Topic {
        Topic {
            uid: self.uid.clone(),
            name: self.name.clone(),
            owner: self.owner.as_ref().map(|group| group.name.clone()),
        }
    }

    pub fn is_owned_by(&self, group: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.name == group)
    }
}

impl Client {
    pub async fn topic_definition(&self, name: &str) -> Result<Option<TopicDefinition>> {
        let rows = self.search_topics("name", name).await?;
        let Some(row) = rows.into_iter().find(|row| row.name == name) else { return Ok(None) };
        Ok(optional(self.session.get::<wire::Stream>(self.read(&["streams", &row.uid])).await)?.map(Into::into))
    }

    /// As a list gives them, which may be less than a read by name does.
    pub async fn topics_of_group(&self, group_uid: &str) -> Result<Vec<TopicDefinition>> {
        Ok(self.search_topics("groupId", group_uid).await?.into_iter().map(Into::into).collect())
    }

    async fn search_topics(&self, attribute: &str, value: &str) -> Result<Vec<wire::Stream>> {
        self.session.list(self.read(&["streams", "search", "findByAttributes"]).query(attribute, value)).await
    }

    pub async fn pinned_version(&self, config_uid: &str, part: Part) -> Result<Option<SchemaVersion>> {
        let pinned = self.read(&["stream_configs", config_uid, &format!("{part}SchemaVersion")]);
        match optional(self.session.get(pinned.accept("application/json")).await)? {
            Some(row) => self.with_body(row).await.map(Some),
            None => Ok(None),
        }
    }

    /// For each part that has a schema.
    pub async fn pinned_versions(
        &self,
        topic: &TopicDefinition,
        config: &TopicConfig,
    ) -> Result<KeyAndValue<Option<SchemaVersion>>> {
        let pinned = async |part| match topic.contents.of(part).schema {
            Some(_) => self.pinned_version(&config.uid, part).await,
            None => Ok(None),
        };
        let (key, value) = tokio::try_join!(pinned(Part::Key), pinned(Part::Value))?;
        Ok(KeyAndValue { key, value })
    }

    pub async fn create_topic(&self, topic: &TopicDefinition) -> Result<()> {
        self.write(self.call(Method::POST, &["streams"]).json(&self.topic_body(topic))).await
    }

    /// It sends every field but the tags, which then stay. So `topic` must have been read just before.
    pub async fn update_topic(&self, topic: &TopicDefinition) -> Result<()> {
        self.write(self.call(Method::PATCH, &["streams", &topic.uid]).json(&self.topic_body(topic))).await
    }

    fn topic_body(&self, topic: &TopicDefinition) -> Value {
        let group = |group: &Group| self.reference("groups", &group.uid);
        let mut body = json!({
            "name": topic.name,
            "description": topic.description,
            "owners": topic.owner.as_ref().map(group),
            "viewers": topic.viewers.iter().map(group).collect::<Value>(),
            "retentionPolicy": topic.cleanup.to_string(),
            "properties": topic.properties,
        });
        for part in Part::BOTH {
            let StoredContent { content_type, schema } = topic.contents.of(part);
            body[format!("{part}Type")] = match content_type {
                Ok(known) => json!(wire::type_name(*known)),
                Err(unknown) => json!(unknown),
            };
            body[format!("{part}Schema")] =
                json!(schema.as_ref().map(|schema| self.reference("schemas", &schema.uid)).unwrap_or_default());
        }
        body
    }

    /// This is what makes the topic in Kafka.
    pub async fn create_config(&self, topic_uid: &str, environment_uid: &str, settings: &ConfigSettings) -> Result<()> {
        let body = self.config_body(topic_uid, environment_uid, settings);
        self.write(self.call(Method::POST, &["stream_configs"]).json(&body)).await
    }

    pub async fn update_config(
        &self,
        topic_uid: &str,
        config: &TopicConfig,
        settings: &ConfigSettings,
        check: CompatibilityCheck,
    ) -> Result<()> {
        let mut body = self.config_body(topic_uid, &config.environment_uid, settings);
        if check == CompatibilityCheck::Waived {
            body["force"] = json!(true);
        }
        self.write(self.call(Method::PATCH, &["stream_configs", &config.uid]).json(&body)).await
    }

    fn config_body(&self, topic_uid: &str, environment_uid: &str, settings: &ConfigSettings) -> Value {
        let mut body = json!({
            "stream": self.reference("streams", topic_uid),
            "environment": self.reference("environments", environment_uid),
            "properties": {},
        });
        if let Some(partitions) = settings.partitions {
            body["partitions"] = json!(partitions);
        }
        if let Some(retention) = settings.retention {
            body["retentionTime"] = json!(retention.milliseconds());
        }
        for part in Part::BOTH {
            if let Some(uid) = settings.versions.of(part) {
                body[format!("{part}SchemaVersion")] = json!(self.reference("schema_versions", uid));
            }
        }
        body
    }
}
