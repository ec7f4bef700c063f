//! `sandbox.yaml`. These types generate its schema, so their comments are user docs.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::schemas::SchemaVersion;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::local::flink::records::AvroSchema;
use crate::project::Tree;
use crate::project::tree::{FileError, join};
use crate::project::yaml::{Document, Format};
use crate::sql::Retention;

pub const FILE: &str = "sandbox.yaml";
const SHORTEST_CHECKPOINT_INTERVAL: Duration = Duration::from_millis(10);
pub static FORMAT: LazyLock<Format<Config>> = LazyLock::new(Format::new);

/// What the sandbox's platform holds, and how it misbehaves. Where a list is left out, whatever is asked for exists.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(title = "sandbox.yaml", deny_unknown_fields)]
pub struct Config {
    /// What runs the jobs: `none` only pretends to, and `flink` is a real Kafka and Flink.
    pub engine: EngineKind,
    /// The Platform Manager's major version, 16 or 17 (the default).
    #[schemars(range(min = 16, max = 17))]
    pub platform_version: Option<u32>,
    /// The names of the groups.
    pub groups: Option<Vec<String>>,
    /// The groups that the account belongs to, and whose topics it may change. The default is all.
    pub member_of: Option<Vec<String>>,
    /// Whether the account is offered to approve its own grants. The default is `true`.
    self_approval: Option<bool>,
    /// Whether only a schema's owner may add a version to it.
    pub schema_roles_enforced: bool,
    /// Whether the platform says that it runs Flink. The default is `true`.
    flink_enabled: Option<bool>,
    /// The environments, by short name.
    pub environments: Option<BTreeMap<String, Environment>>,
    /// The topics, by name.
    pub topics: Option<BTreeMap<String, Topic>>,
    /// How Kafka names are formed. The default is `acme-dta-{environment}-{topic}`.
    pub topic_pattern: Option<String>,
    /// What an update does with an application's properties: `merge`, `replace` or `ignore`.
    pub properties: PropertyMode,
    /// Offer a link to made-up metrics. No real platform is known to.
    pub metrics: bool,
    /// How long things take.
    pub timing: Timing,
    /// Failures to rehearse.
    pub faults: Vec<Fault>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    #[default]
    None,
    Flink,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct Environment {
    /// Who approves grants: `auto`, or the topic's `owner` (with `flinkform sandbox approve`).
    pub approval: Approval,
    /// The Flink clusters. The default is one, named `flink-` and the environment.
    pub flink_clusters: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    #[default]
    Auto,
    Owner,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PropertyMode {
    #[default]
    Merge,
    Replace,
    Ignore,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Topic {
    /// The group that approves its grants.
    pub owner: Option<String>,
    /// The type of its keys. The default is `string`.
    pub key: Option<DataFormat>,
    /// The type of its values. The default is `avro`.
    pub value: Option<DataFormat>,
    /// The `.avsc` file of its values.
    pub schema: Option<String>,
    /// Whether the schema has a newer version, which no environment pins.
    #[serde(rename = "hasNewerSchema")]
    pub has_newer_schema: bool,
    /// Whether it keeps the last value of each key, which makes its generated table an upsert table.
    pub compacted: bool,
    /// How many partitions it has. The default is 1.
    #[schemars(range(min = 1, max = 100))]
    partitions: Option<u32>,
    /// How long the platform says that it keeps records, such as `7d`. The default is `forever`.
    pub retention: Option<Retention>,
    /// Where it is configured. The default is everywhere.
    environments: Option<Vec<String>>,
    #[serde(skip)]
    pub schema_version: Option<SchemaVersion>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
pub enum DataFormat {
    Avro,
    String,
    Json,
    Protobuf,
    Binary,
    JsonSchema,
    Xml,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct Timing {
    /// How long a job reads Starting, such as `200ms`.
    pub start: Period,
    /// How long a job reads Stopping.
    pub stop: Period,
    /// Added to every reply.
    pub latency: Period,
    /// For how long after an action the status reads as before it.
    pub status_lag: Period,
    /// How long an access token lasts.
    pub token_lifetime: Period,
    /// How often the engine's jobs take a checkpoint. The default is `1s`, and the least is `10ms`.
    pub checkpoint: Period,
}

impl Default for Timing {
    fn default() -> Self {
        let [start, stop, latency, status_lag, token_lifetime, checkpoint] =
            [200, 100, 0, 0, 300_000, 1000].map(Duration::from_millis).map(Period);
        Self { start, stop, latency, status_lag, token_lifetime, checkpoint }
    }
}

#[derive(Debug, Clone, Copy, JsonSchema)]
pub struct Period(#[schemars(with = "String", regex(pattern = r"^[0-9]{1,6}(ms|s|m|h)$"))] pub Duration);

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        humantime::parse_duration(&String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Fault {
    /// What goes wrong.
    pub fault: FaultKind,
    /// Only for requests whose method and URL hold all these words, such as `PUT action=RESUME`.
    pub request: Option<String>,
    /// Only for this application's jobs.
    pub app: Option<String>,
    /// Only for jobs in this environment.
    pub environment: Option<String>,
    /// Only for jobs whose SQL holds this text.
    pub sql_contains: Option<String>,
    /// How many occasions pass before it first strikes.
    #[serde(default)]
    pub after: u32,
    /// How often it strikes in one run. The default is once for a request, and always for a job.
    pub times: Option<u32>,
    /// What the platform says about it.
    pub message: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    ServerError,
    ErrorAfterWrite,
    Throttled,
    Conflict,
    OptimisticLock,
    Forbidden,
    Timeout,
    LostReply,
    Html,
    TokenExpiry,
    UnknownStatus,
    ShiftingPages,
    SaveRefused,
    StartFails,
    ResumeFails,
    CrashLoop,
    FailedRefusesSave,
}

impl Topic {
    pub fn partitions(&self) -> u32 {
        self.partitions.unwrap_or(1)
    }

    pub fn is_in(&self, environment: &str) -> bool {
        self.environments.as_ref().is_none_or(|names| names.iter().any(|name| name == environment))
    }
}

impl DataFormat {
    /// As the API has it.
    pub fn spelling(self) -> &'static str {
        match self {
            Self::Avro => "AVRO",
            Self::String => "String",
            Self::Json => "JSON",
            Self::Protobuf => "PROTOBUF",
            Self::Binary => "Binary",
            Self::JsonSchema => "JSON_SCHEMA",
            Self::Xml => "Xml",
        }
    }

    pub fn spelled(word: &str) -> Option<Self> {
        <Self as strum::IntoEnumIterator>::iter().find(|format| format.spelling() == word)
    }

    pub fn has_schema(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf | Self::JsonSchema)
    }
}

impl EngineKind {
    /// How long a job must stay Running to count as up. A real one needs time to meet its first record.
    pub fn settle(self) -> Duration {
        match self {
            Self::None => Duration::from_secs(1),
            Self::Flink => Duration::from_secs(5),
        }
    }
}

impl Config {
    pub fn has_self_approval(&self) -> bool {
        self.self_approval.unwrap_or(true)
    }

    pub fn has_flink(&self) -> bool {
        self.flink_enabled.unwrap_or(true)
    }

    pub fn topic_pattern(&self) -> &str {
        self.topic_pattern.as_deref().unwrap_or("{tenant}-{instance}-{environment}-{topic}")
    }

    /// Without the engine, any JSON will do for a schema.
    pub fn check_schemas(&self, tree: &dyn Tree) -> Result<(), Vec<Diagnostic>> {
        let mut errors = Vec::new();
        for (name, topic) in self.topics.iter().flatten() {
            if let Some(Err(problem)) = topic.schema_version.as_ref().map(|version| AvroSchema::parse(&version.body)) {
                let document = Document::new(tree.read(FILE).map_err(|error| vec![error.diagnostic(FILE)])?);
                let diagnostic = Diagnostic::new(Rule::InvalidValue, format!("this is no Avro schema: {problem}"));
                errors.push(diagnostic.at(document.value(&["topics", name, "schema"])).hint("correct that file"));
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    pub fn read(tree: &dyn Tree) -> Result<Self, Vec<Diagnostic>> {
        let document = match tree.read(FILE) {
            Ok(file) => Document::new(file),
            Err(FileError::Missing) => return Ok(Self::default()),
            Err(error) => return Err(vec![error.diagnostic(FILE)]),
        };
        let mut config = FORMAT.read_strictly(&document)?;
        let mut errors = Vec::new();
        if config.timing.checkpoint.0 < SHORTEST_CHECKPOINT_INTERVAL {
            let diagnostic = Diagnostic::new(Rule::InvalidValue, "Flink cannot take checkpoints this often");
            errors.push(diagnostic.at(document.value(&["timing", "checkpoint"])).hint("write `10ms` or more"));
        }
        for (name, topic) in config.topics.iter_mut().flatten() {
            let Some(path) = &topic.schema else { continue };
            let file = join("", path).and_then(|path| tree.read(&path));
            match file.map(|file| (serde_json::from_str::<serde_json::Value>(&file.text), file)) {
                Ok((Ok(_), file)) => topic.schema_version = Some(SchemaVersion::listed(name, file.text.clone())),
                Ok((Err(error), file)) => {
                    let diagnostic =
                        Diagnostic::new(Rule::InvalidValue, format!("this Avro schema is not valid JSON: {error}"));
                    errors.push(diagnostic.at(file.at_line(error.line())).hint("correct the JSON"));
                }
                Err(error) => errors.push(error.diagnostic(path).at(document.value(&["topics", name, "schema"]))),
            }
        }
        if errors.is_empty() { Ok(config) } else { Err(errors) }
    }
}
