//! The platform's JSON, after [`super::hal`] has flattened it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::model::{self, GrantStatus, JobConfig, Status};
use super::topic_definitions::{Cleanup, SchemaName, StoredContent, TopicDefinition};
use crate::project::topics::{ContentType, KeyAndValue};
use crate::sql::{Retention, Role};

pub const SQL_KEY: &str = "flink_sql";
pub const GENERATE_TABLES_KEY: &str = "flink_generate_tables_sql";
pub const SIZE_KEY: &str = "flink_task_size";
pub const FLINK_SQL: &str = "FLINK_SQL";

/// Any entity, where only its identity matters.
#[derive(Deserialize, Default, Clone)]
#[serde(rename_all = "camelCase", default)]
pub struct Entity {
    pub uid: String,
    pub name: String,
    pub short_name: String,
}

#[derive(Deserialize)]
pub struct Info {
    pub version: String,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Tenant {
    pub short_name: String,
    settings: BTreeMap<String, serde_json::Value>,
}

impl Tenant {
    /// From version 17 on, this has the place of the instance's switch.
    pub fn flink_enabled(&self) -> Option<bool> {
        as_text(self.settings.get("flinkRuntimeEnabled")?.clone())?.to_ascii_lowercase().parse().ok()
    }
}

fn as_text(value: serde_json::Value) -> Option<String> {
    match value {
        serde_json::Value::Null => None,
        serde_json::Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

fn as_texts(properties: BTreeMap<String, serde_json::Value>) -> BTreeMap<String, String> {
    properties.into_iter().filter_map(|(key, value)| Some((key, as_text(value)?))).collect()
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Environment {
    pub authorization_issuer: String,
    pub auto_approved: bool,
    pub instance: Option<Entity>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Instance {
    pub short_name: String,
    pub flink_enabled: Option<bool>,
    pub instance_clusters: Vec<InstanceCluster>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct InstanceCluster {
    pub cluster: KafkaCluster,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct KafkaCluster {
    pub topic_pattern: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub uid: String,
    pub short_name: String,
    name: Option<String>,
    application_id: Option<String>,
    application_type: Option<String>,
    description: Option<String>,
    visibility: Option<String>,
    owners: Option<Entity>,
    viewers: Option<Vec<Entity>>,
    properties: Option<BTreeMap<String, serde_json::Value>>,
}

impl Application {
    /// Older versions leave fields out of lists.
    pub fn is_reduced(&self) -> bool {
        self.application_id.is_none()
            || self.application_type.is_none()
            || self.owners.is_none()
            || self.visibility.is_none()
    }

    /// Only the reply for one uid is `complete`, with viewers and properties.
    pub fn into_model(self, complete: bool) -> model::Application {
        let mut properties: Option<BTreeMap<String, String>> = match self.properties {
            Some(properties) if complete => Some(as_texts(properties)),
            _ => None,
        };
        let own_properties = match &mut properties {
            Some(all) => all.extract_if(.., |key, _| key.starts_with(model::OWN_PROPERTY_PREFIX)).collect(),
            None => BTreeMap::new(),
        };
        let fields = model::ApplicationFields {
            id: self.application_id.unwrap_or_default(),
            name: self.name.unwrap_or_default(),
            short_name: self.short_name,
            description: self.description.unwrap_or_default(),
            public: self.visibility.is_some_and(|visibility| visibility.eq_ignore_ascii_case("public")),
            owner: self.owners.unwrap_or_default().into(),
            viewers: complete.then(|| self.viewers.into_iter().flatten().map(Into::into).collect()),
            properties,
        };
        let is_flink = self.application_type.is_some_and(|kind| kind.eq_ignore_ascii_case(FLINK_SQL));
        model::Application { uid: self.uid, is_flink, fields, own_properties }
    }
}

impl From<Entity> for model::Group {
    fn from(group: Entity) -> Self {
        Self { uid: group.uid, name: group.name }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    uid: String,
    target_id: Option<String>,
    #[serde(default)]
    configs: Vec<Config>,
    environment: Entity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    config_key: String,
    #[serde(default)]
    config_value: String,
}

impl From<Deployment> for model::Deployment {
    fn from(deployment: Deployment) -> Self {
        let mut configs: BTreeMap<_, _> =
            deployment.configs.into_iter().map(|config| (config.config_key, config.config_value)).collect();
        let config = JobConfig {
            sql: configs.remove(SQL_KEY).unwrap_or_default(),
            generate_tables: configs.get(GENERATE_TABLES_KEY).is_some_and(|value| value.eq_ignore_ascii_case("true")),
            size: configs.remove(SIZE_KEY).filter(|size| !size.is_empty()),
        };
        crate::base::secrets::remember_options(&config.sql);
        Self {
            uid: deployment.uid,
            environment: deployment.environment.short_name,
            cluster_id: deployment.target_id,
            config,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeploymentStatus {
    #[serde(default)]
    flink_status: FlinkStatus,
    #[serde(default, rename = "_links")]
    links: BTreeMap<String, serde_json::Value>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct FlinkStatus {
    status: Option<String>,
    restarts: serde_json::Value,
    observed_flink_job_status: Option<String>,
}

impl From<DeploymentStatus> for model::Health {
    fn from(DeploymentStatus { flink_status, links }: DeploymentStatus) -> Self {
        Self {
            status: Status::parse(flink_status.status.as_deref().unwrap_or("Unknown")),
            restarts: flink_status.restarts.as_u64(),
            job_status: flink_status.observed_flink_job_status,
            restarts_climb: false,
            links: links
                .into_iter()
                .map(|(name, link)| (name, link["href"].as_str().unwrap_or_default().to_owned()))
                .collect(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Targets {
    #[serde(default)]
    pub deployment_targets: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    uid: String,
    name: String,
    eligible: bool,
    #[serde(default)]
    ineligibility_reasons: Vec<serde_json::Value>,
}

impl From<Target> for model::Cluster {
    fn from(target: Target) -> Self {
        let reasons = target
            .ineligibility_reasons
            .iter()
            .filter_map(|reason| reason["message"].as_str().or(reason["code"].as_str()));
        Self {
            ineligible: (!target.eligible).then(|| itertools::join(reasons, "; ")),
            id: target.uid,
            name: target.name,
        }
    }
}

#[derive(Deserialize)]
pub struct Credential {
    #[serde(default)]
    types: Vec<serde_json::Value>,
}

impl Credential {
    /// The platform lists its own registry credentials among them.
    pub fn is_sasl(&self) -> bool {
        self.types
            .iter()
            .any(|kind| kind["type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("SCRAM_SHA_512")))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    #[serde(default)]
    uid: String,
    #[serde(default, rename = "_links")]
    links: BTreeMap<String, serde_json::Value>,
    status: String,
    access_type: String,
    application: Entity,
    stream: Stream,
}

impl From<Grant> for model::Grant {
    fn from(grant: Grant) -> Self {
        let status = match grant.status.to_ascii_lowercase().as_str() {
            "approved" => GrantStatus::Approved,
            "rejected" => GrantStatus::Rejected,
            "revoked" => GrantStatus::Revoked,
            "cancelled" => GrantStatus::Cancelled,
            _ => GrantStatus::Pending,
        };
        let role = if grant.access_type.eq_ignore_ascii_case("producer") { Role::Produce } else { Role::Consume };
        let Entity { uid, name, short_name } = grant.application;
        let application_name = if short_name.is_empty() { name } else { short_name };
        Self {
            uid: grant.uid,
            application_uid: uid,
            application_name,
            topic: grant.stream.into(),
            role,
            status,
            can_be_approved: grant.links.contains_key("approve"),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stream {
    pub uid: String,
    pub name: String,
    owners: Option<Entity>,
    key_type: Option<String>,
    value_type: Option<String>,
    key_schema: Option<Entity>,
    value_schema: Option<Entity>,
    retention_policy: Option<String>,
    #[serde(default)]
    description: String,
    #[serde(default)]
    viewers: Vec<Entity>,
    #[serde(default)]
    properties: BTreeMap<String, serde_json::Value>,
}

const TYPE_NAMES: [(ContentType, &str); 7] = [
    (ContentType::Avro, "AVRO"),
    (ContentType::Protobuf, "PROTOBUF"),
    (ContentType::JsonSchema, "JSON_SCHEMA"),
    (ContentType::Json, "JSON"),
    (ContentType::String, "String"),
    (ContentType::Binary, "Binary"),
    (ContentType::Xml, "Xml"),
];

pub fn type_name(content_type: ContentType) -> &'static str {
    TYPE_NAMES.iter().find(|(known, _)| *known == content_type).map_or("", |(_, name)| name)
}

fn stored_content(type_name: Option<String>, schema: Option<Entity>) -> StoredContent {
    let type_name = type_name.unwrap_or_default();
    let known = TYPE_NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(&type_name));
    StoredContent {
        content_type: known.map(|(content_type, _)| *content_type).ok_or(type_name),
        schema: schema.map(|schema| SchemaName { uid: schema.uid, full_name: schema.name }),
    }
}

impl From<Stream> for TopicDefinition {
    fn from(stream: Stream) -> Self {
        let policy = stream.retention_policy.unwrap_or_default().to_ascii_lowercase();
        Self {
            uid: stream.uid,
            name: stream.name,
            owner: stream.owners.map(Into::into),
            description: stream.description,
            contents: KeyAndValue {
                key: stored_content(stream.key_type, stream.key_schema),
                value: stored_content(stream.value_type, stream.value_schema),
            },
            cleanup: match (policy.contains("compact"), policy.contains("delete")) {
                (true, true) => Cleanup::CompactAndDelete,
                (true, false) => Cleanup::Compact,
                (false, _) => Cleanup::Delete,
            },
            viewers: stream.viewers.into_iter().map(Into::into).collect(),
            properties: as_texts(stream.properties),
        }
    }
}

impl From<Stream> for model::Topic {
    fn from(stream: Stream) -> Self {
        Self {
            uid: stream.uid,
            name: stream.name,
            owner: stream.owners.map(|group| group.name).filter(|name| !name.is_empty()),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StreamConfig {
    pub uid: String,
    pub partitions: Option<u32>,
    pub retention_time: Option<i64>,
    #[serde(default)]
    pub stream: Entity,
    #[serde(default)]
    pub environment: Entity,
}

impl From<StreamConfig> for model::TopicConfig {
    fn from(config: StreamConfig) -> Self {
        Self {
            uid: config.uid,
            environment_uid: config.environment.uid,
            environment: config.environment.short_name,
            retention: config.retention_time.map(Retention::from_milliseconds),
            partitions: config.partitions,
        }
    }
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Schema {
    pub uid: String,
    pub name: String,
    pub owners: Option<Entity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchemaVersion {
    pub uid: String,
    #[serde(default)]
    pub version: String,
    pub schema_body: Option<String>,
    pub schema: Option<Schema>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckedSchema {
    pub schema: String,
    pub full_name: String,
}
