//! A topic's config in one environment.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::schemas::version_row;
use super::streams::merged;
use super::{Answer, Request, Response, entity, not_found, ok, refused, text, uid_in};
use crate::local::sandbox::Platform;
use crate::local::sandbox::records::{Change, Kind};
use crate::local::sandbox::topics::{Content, Topic, TopicConfig};
use crate::sql::Retention;

/// The uid of a config is the first half of the topic's and the second half of the environment's.
const HALF_UID: usize = 16;
const PARTITIONS: RangeInclusive<u32> = 1..=120_000;
const RETENTION_MILLISECONDS: RangeInclusive<i64> = 1000..=160_704_000_000;
const PROPERTIES: [&str; 6] = [
    "segment.ms",
    "retention.bytes",
    "min.compaction.lag.ms",
    "max.compaction.lag.ms",
    "message.timestamp.type",
    "message.timestamp.difference.max.ms",
];

impl Platform {
    pub(super) fn stream_configs_route(&mut self, method: &str, path: &[&str], request: &Request) -> Answer {
        match (method, path) {
            ("GET", ["search", "findByEnvironment"]) => {
                let environment = self.referenced(Kind::Environment, &request.required("environment")?)?;
                let topics = self.names(Kind::Topic);
                let configs = topics.iter().filter_map(|topic| self.topic_config(topic, &environment)).collect();
                self.page(request, "stream_configs", configs, |_, config| view(&config))
            }
            ("GET", ["search", "findByStream"]) => {
                let topic = self.name_of(Kind::Topic, uid_in(&request.required("stream")?)).ok_or_else(not_found)?;
                self.page(request, "stream_configs", self.topic_configs(&topic), |_, config| view(&config))
            }
            ("POST", []) => self.create_config(&request.json()?),
            (_, [uid, rest @ ..]) => {
                let config = self.config_with_uid(uid).ok_or_else(not_found)?;
                match (method, rest) {
                    ("GET", []) => ok(&view(&config)),
                    ("GET", ["keySchemaVersion"]) => self.pinned(config.key_version),
                    ("GET", ["valueSchemaVersion"]) => self.pinned(config.value_version),
                    ("PATCH", []) => self.update_config(&config, &request.json()?),
                    ("DELETE", []) => self.delete_config(config),
                    _ => Err(not_found()),
                }
            }
            _ => Err(not_found()),
        }
    }

    fn config_with_uid(&self, uid: &str) -> Option<TopicConfig> {
        let (_, topic) = self.records.named(Kind::Topic).range(uid.get(..HALF_UID)?.to_owned()..).next()?;
        self.topic_configs(topic).into_iter().find(|config| uid_of(config) == uid)
    }

    fn pinned(&self, version: Option<String>) -> Answer {
        let uid = version.ok_or_else(not_found)?;
        ok(&self.schema_version(&uid).map_or_else(|| json!({ "uid": uid }), version_row))
    }

    fn create_config(&mut self, body: &Value) -> Answer {
        let (topic, config) = self.config_in(body, None)?;
        if self.is_configured(&topic.name, &config.environment) {
            return Err(refused("The stream is already configured in this environment"));
        }
        let reply = Response::json(201, &view(&config));
        self.record(Change::TopicConfig(config));
        Ok(reply)
    }

    fn update_config(&mut self, present: &TopicConfig, body: &Value) -> Answer {
        let (_, config) = self.config_in(body, Some(present))?;
        if (uid_of(&config), config.partitions) != (uid_of(present), present.partitions) {
            return Err(refused("The stream, the environment and the partitions cannot be changed"));
        }
        let version = |uid: &Option<String>| self.schema_version(uid.as_ref()?);
        for (old, new) in [(&present.key_version, &config.key_version), (&present.value_version, &config.value_version)]
        {
            if let Some((old, new)) = version(old).zip(version(new))
                && old.uid != new.uid
                && body["force"] != true
                && !old.is_compatible_with(new)
            {
                return Err(Response::problem(422, format!("{} is incompatible with {}", new.label, old.label)));
            }
        }
        let reply = ok(&view(&config));
        self.record(Change::TopicConfig(config));
        reply
    }

    fn delete_config(&mut self, TopicConfig { topic, environment, .. }: TopicConfig) -> Answer {
        self.require_right_to_change(&self.topic(&topic))?;
        if self.listed_topic(&topic).is_some_and(|listed| listed.is_in(&environment)) {
            return Err(refused("sandbox.yaml lists this configuration"));
        }
        let mut grants = self.records.applications.values().flat_map(|application| &application.grants);
        if grants.any(|grant| grant.topic == topic && grant.environment == environment && grant.status.is_open()) {
            return Err(refused("The stream configuration is in use by grants"));
        }
        self.record(Change::TopicConfigDeleted(topic, environment));
        Ok(Response::empty(204))
    }

    fn config_in(&self, body: &Value, present: Option<&TopicConfig>) -> Result<(Topic, TopicConfig), Response> {
        let topic = self.topic(&self.referenced(Kind::Topic, text(body, "stream"))?);
        self.require_right_to_change(&topic)?;
        let partitions = body["partitions"].as_u64().and_then(|number| u32::try_from(number).ok());
        let is_in_range =
            |length: &i64| RETENTION_MILLISECONDS.contains(length) || *length == -1 && self.version() >= 17;
        let retention = body["retentionTime"].as_i64().filter(is_in_range).map(Retention::from_milliseconds);
        let properties = merged(present.map(|config| config.properties.clone()).unwrap_or_default(), body)?;
        if let Some(unknown) = properties.keys().find(|key| !PROPERTIES.contains(&key.as_str())) {
            return Err(refused(format!("The property {unknown} is not supported")));
        }
        let config = TopicConfig {
            topic: topic.name.clone(),
            environment: self.referenced(Kind::Environment, text(body, "environment"))?,
            partitions: partitions
                .filter(|number| PARTITIONS.contains(number))
                .ok_or_else(|| refused("Invalid value for partitions"))?,
            retention: retention.ok_or_else(|| refused("Invalid value for retentionTime"))?,
            properties,
            key_version: self.version_in(body, "keySchemaVersion", &topic.key)?,
            value_version: self.version_in(body, "valueSchemaVersion", &topic.value)?,
        };
        Ok((topic, config))
    }

    /// It must be of the topic's own schema, and be left out where there is none.
    fn version_in(&self, body: &Value, key: &str, content: &Content) -> Result<Option<String>, Response> {
        match (&content.schema, body[key].as_str().map(|reference| self.schema_version(uid_in(reference)))) {
            (None, None) => Ok(None),
            (Some(schema), Some(Some(version))) if version.schema == *schema => Ok(Some(version.uid.clone())),
            _ => Err(refused(format!("Invalid value for {key}"))),
        }
    }
}

fn uid_of(config: &TopicConfig) -> String {
    let (topic, environment) = (Kind::Topic.uid(&config.topic), Kind::Environment.uid(&config.environment));
    format!("{}{}", &topic[..HALF_UID], &environment[HALF_UID..])
}

fn view(config: &TopicConfig) -> Value {
    json!({
        "uid": uid_of(config),
        "partitions": config.partitions,
        "retentionTime": config.retention.milliseconds(),
        "properties": config.properties,
        "_embedded": {
            "stream": entity(Kind::Topic, &config.topic),
            "environment": entity(Kind::Environment, &config.environment),
        },
    })
}
