//! Topics and their schemas. The API calls a topic a stream.

use super::hal::optional;
use super::{Cleanup, Client, Result, SchemaName, Topic, TopicConfig, TopicDefinition, rank_of_label, wire};
use crate::sql::{Encoding, Part, Retention, TopicSchema};

impl Client {
    pub async fn find_topic(&self, name: &str) -> Result<Option<Topic>> {
        let found = optional(
            self.session
                .list::<wire::Stream>(self.read(&["streams", "search", "findByName"]).query("name", name))
                .await,
        )?;
        Ok(found.into_iter().flatten().find(|stream| stream.name == name).map(Into::into))
    }

    /// The names of the topics that are configured in an environment.
    pub async fn topic_names(&self, environment_uid: &str) -> Result<Vec<String>> {
        let environment = self.reference("environments", environment_uid);
        let search = self.read(&["stream_configs", "search", "findByEnvironment"]).query("environment", &environment);
        Ok(self
            .session
            .list::<wire::StreamConfig>(search)
            .await?
            .into_iter()
            .map(|config| config.stream.name)
            .collect())
    }

    /// The topic's configuration in an environment. Without one it does not exist there.
    pub async fn topic_config(&self, topic_uid: &str, environment_uid: &str) -> Result<Option<TopicConfig>> {
        Ok(self.topic_configs(topic_uid).await?.into_iter().find(|config| config.environment_uid == environment_uid))
    }

    /// In every environment, the project's or not.
    pub async fn topic_configs(&self, topic_uid: &str) -> Result<Vec<TopicConfig>> {
        let search = self
            .read(&["stream_configs", "search", "findByStream"])
            .query("stream", &self.reference("streams", topic_uid));
        let configs = optional(self.session.list::<wire::StreamConfig>(search).await)?;
        Ok(configs.into_iter().flatten().map(Into::into).collect())
    }

    /// The topic's types, with the schema version that `config` pins.
    pub async fn topic_schema(&self, topic_uid: &str, config: &TopicConfig) -> Result<TopicSchema> {
        let stream: wire::Stream = self.session.get(self.read(&["streams", topic_uid])).await?;
        let TopicDefinition { contents, cleanup, .. } = stream.into();
        let encoding = |part| contents.of(part).content_type.as_ref().map_or(Encoding::Other, |known| known.encoding());
        let mut schema = TopicSchema {
            key: encoding(Part::Key),
            value: encoding(Part::Value),
            compacted: cleanup.is_compacted(),
            version: None,
            has_newer_version: false,
            avro: None,
            retention: if cleanup == Cleanup::Compact { Some(Retention::Forever) } else { config.retention },
            partitions: config.partitions,
        };
        if schema.value == Encoding::Avro
            && let Some(pinned) = self.pinned_version(&config.uid, Part::Value).await?
        {
            schema.has_newer_version = self.has_newer_version(contents.value.schema, &pinned.uid).await;
            schema.avro = Some(pinned.body).filter(|body| !body.is_empty());
            schema.version = Some(pinned.uid);
        }
        Ok(schema)
    }

    /// It serves only a warning, so a failure counts as not knowing.
    async fn has_newer_version(&self, schema: Option<SchemaName>, pinned_uid: &str) -> bool {
        let Some(schema) = schema else { return false };
        let versions = self.version_rows(&schema.uid).await.unwrap_or_default();
        let Some(pinned) = versions.iter().find(|version| version.uid == pinned_uid) else { return false };
        versions.iter().any(|other| rank_of_label(&other.version) > rank_of_label(&pinned.version))
    }
}
