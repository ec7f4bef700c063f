//! Schemas and their versions: those of `sandbox.yaml`, and those that clients have uploaded.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use apache_avro::schema_compatibility::{Compatibility, SchemaCompatibility};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Platform;
use super::config::{Config, DataFormat};
use crate::base::text::digest;

/// The serialised form is stored in users' projects.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SchemaVersion {
    pub uid: String,
    /// Its full name.
    pub schema: String,
    pub format: DataFormat,
    pub owner: Option<String>,
    pub label: String,
    pub body: String,
}

#[derive(Default)]
pub struct SchemaVersions {
    /// By the uid of the schema, and then by their own.
    by_schema: BTreeMap<String, BTreeMap<String, SchemaVersion>>,
    /// The uid of each version's schema.
    schema_of: HashMap<String, String>,
}

pub fn schema_uid(full_name: &str) -> String {
    digest(["Schema", full_name], 32)
}

impl SchemaVersion {
    /// Stamps hold its uid, so that stays a hash of the body.
    pub fn new(schema: String, format: DataFormat, label: &str, body: String) -> Self {
        Self { uid: digest([&body], 32), schema, format, owner: None, label: label.to_owned(), body }
    }

    /// Without the engine any JSON will do in `sandbox.yaml`, so the topic may have to lend its name.
    pub fn listed(topic: &str, body: String) -> Self {
        let name = full_name(DataFormat::Avro, &body).unwrap_or_else(|| topic.to_owned());
        Self::new(name, DataFormat::Avro, "1.0.0", body)
    }

    pub fn has_body(&self, text: &str) -> bool {
        let as_json = |text: &str| serde_json::from_str::<Value>(text).ok();
        self.body.trim() == text.trim() || as_json(text).is_some_and(|json| as_json(&self.body) == Some(json))
    }

    /// In both directions. Only Avro is looked at.
    pub fn is_compatible_with(&self, other: &Self) -> bool {
        match [self, other].map(|version| apache_avro::Schema::parse_str(&version.body)) {
            [Ok(one), Ok(other)] if self.format == DataFormat::Avro => {
                matches!(SchemaCompatibility::mutual_read(&one, &other), Ok(Compatibility::Full))
            }
            _ => true,
        }
    }
}

pub fn full_name(format: DataFormat, text: &str) -> Option<String> {
    static MESSAGE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?m)^\s*message\s+(\w+)").ok());
    if format == DataFormat::Protobuf {
        return Some(MESSAGE.as_ref()?.captures(text)?[1].to_owned());
    }
    let json: Value = serde_json::from_str(text).ok()?;
    let name = json[if format == DataFormat::Avro { "name" } else { "title" }].as_str()?;
    Some(match json["namespace"].as_str() {
        Some(namespace) if !namespace.is_empty() && !name.contains('.') => format!("{namespace}.{name}"),
        Some(_) | None => name.to_owned(),
    })
}

impl SchemaVersions {
    pub fn listed_in(config: &Config) -> Self {
        let mut versions = Self::default();
        for topic in config.topics.iter().flat_map(BTreeMap::values) {
            let Some(version) = &topic.schema_version else { continue };
            versions.insert(version.clone());
            if topic.has_newer_schema {
                let uid = digest(["newer", &version.schema], 32);
                versions.insert(SchemaVersion { uid, label: "2.0.0".to_owned(), ..version.clone() });
            }
        }
        versions
    }

    pub fn insert(&mut self, version: SchemaVersion) {
        let schema = schema_uid(&version.schema);
        self.schema_of.insert(version.uid.clone(), schema.clone());
        self.by_schema.entry(schema).or_default().insert(version.uid.clone(), version);
    }

    pub fn remove(&mut self, uid: &str) {
        if let Some(versions) = self.schema_of.remove(uid).and_then(|schema| self.by_schema.get_mut(&schema)) {
            versions.remove(uid);
        }
    }

    pub fn get(&self, uid: &str) -> Option<&SchemaVersion> {
        self.by_schema.get(self.schema_of.get(uid)?)?.get(uid)
    }

    pub fn all(&self) -> impl Iterator<Item = &SchemaVersion> {
        self.by_schema.values().flat_map(BTreeMap::values)
    }

    fn of_schema(&self, uid: &str) -> impl Iterator<Item = &SchemaVersion> + use<'_> {
        self.by_schema.get(uid).into_iter().flat_map(BTreeMap::values)
    }
}

impl Platform {
    pub fn schema_version(&self, uid: &str) -> Option<&SchemaVersion> {
        self.records.schema_versions.get(uid).or(self.listed_versions.get(uid))
    }

    /// A version of `sandbox.yaml` stays readable after its file has changed.
    pub(super) fn schema_body(&self, version_uid: &str) -> Option<&String> {
        self.schema_version(version_uid).map(|version| &version.body).or(self.records.schemas.get(version_uid))
    }

    pub(super) fn versions_of(&self, schema_uid: &str) -> Vec<&SchemaVersion> {
        let uploaded = &self.records.schema_versions;
        let listed = self.listed_versions.of_schema(schema_uid).filter(|version| uploaded.get(&version.uid).is_none());
        uploaded.of_schema(schema_uid).chain(listed).collect()
    }
}
