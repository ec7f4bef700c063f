//! `NAME.topic.yaml`. These types generate its schema, so their comments are user docs.

use std::sync::LazyLock;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use strum::VariantNames;

use crate::project::yaml::{Format, OneOrMany};
use crate::sql::{Encoding, Retention};

pub const TOPIC_SUFFIX: &str = ".topic.yaml";
pub const TOPICS_FOLDER: &str = "topics";

pub static TOPIC_FORMAT: LazyLock<Format<TopicManifest>> = LazyLock::new(Format::new);

/// A topic that the project owns, with its schemas.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "NAME.topic.yaml", deny_unknown_fields)]
pub struct TopicManifest {
    /// The name that the platform shows: 3 to 180 letters, digits, `.`, `_` and `-`.
    #[schemars(length(min = 3, max = 180), regex(pattern = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"))]
    pub name: String,
    /// The name of the group that owns the topic, and approves its grants.
    #[schemars(length(min = 1))]
    pub owner: String,
    /// What it holds, in at most 200 characters. If left out, it stays as the platform has it.
    #[schemars(length(max = 200))]
    pub description: Option<String>,
    /// The type of its keys, such as `string`, which is the default.
    pub key: Option<ContentManifest>,
    /// The type of its values, such as `json` or `{type: avro, schema: order.avsc}`.
    pub value: ContentManifest,
    /// Whether it keeps the last value of each key, in every environment.
    #[serde(default)]
    pub compacted: bool,
    /// How many partitions it has, which cannot change later. A new topic gets 2 if this is left out.
    #[schemars(range(min = 1, max = 120_000))]
    pub partitions: Option<u32>,
    /// How long it keeps its records, such as `30d` or `forever`. A new topic gets `7d` if this is left out.
    pub retention: Option<Retention>,
    /// Consent to changes that may lose records or break readers: the tokens that the plan prints.
    pub accept: Option<OneOrMany>,
    /// The topic exists in these environments.
    #[schemars(extend("minProperties" = 1))]
    pub environments: IndexMap<String, TopicConfigManifest>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct TopicConfigManifest {
    /// How many partitions it has in this environment.
    #[schemars(range(min = 1, max = 120_000))]
    pub partitions: Option<u32>,
    /// How long it keeps its records in this environment, such as `30d` or `forever`.
    pub retention: Option<Retention>,
    /// Consent to one change that may lose records or break readers: the token that the plan prints, such as `tp-8d41e6b2`.
    #[schemars(regex(pattern = r"^[Tt][Pp]-[0-9A-Za-z]+$"))]
    pub accept: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum ContentManifest {
    TypeAlone(String),
    InFull { r#type: String, schema: Option<String> },
}

impl JsonSchema for ContentManifest {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Content".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": ["string", "object"],
            "properties": {
                "type": { "description": "How it is written.", "type": "string", "enum": ContentType::VARIANTS },
                "schema": {
                    "description": "The schema's file, for `avro`, `protobuf` and `json-schema`. Its path starts at this file's folder.",
                    "type": "string",
                    "minLength": 1,
                },
            },
            "required": ["type"],
            "additionalProperties": false,
        })
    }
}

/// How a topic's keys or values are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum ContentType {
    Avro,
    Protobuf,
    JsonSchema,
    Json,
    String,
    Binary,
    Xml,
}

impl ContentType {
    /// `None` for a type that has no schema.
    pub fn schema_extension(self) -> Option<&'static str> {
        match self {
            Self::Avro => Some("avsc"),
            Self::Protobuf => Some("proto"),
            Self::JsonSchema => Some("json"),
            Self::Json | Self::String | Self::Binary | Self::Xml => None,
        }
    }

    pub fn encoding(self) -> Encoding {
        match self {
            Self::Avro => Encoding::Avro,
            Self::String => Encoding::String,
            Self::Protobuf => Encoding::Protobuf,
            Self::JsonSchema | Self::Json | Self::Binary | Self::Xml => Encoding::Other,
        }
    }
}
