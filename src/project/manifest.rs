//! The files that users write. These types generate `schemas/`, so their comments are user docs.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::yaml::{Format, OneOrMany, Scalar};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text::suggest;
use crate::sql::StateTtl;

pub const PROJECT_FILE: &str = "flinkform.yaml";
pub const APP_FILE: &str = "app.yaml";
pub const ADOPTED_FILE: &str = "adopted.yaml";

pub static PROJECT_FORMAT: LazyLock<Format<ProjectManifest>> = LazyLock::new(Format::new);
pub static APP_FORMAT: LazyLock<Format<AppManifest>> = LazyLock::new(Format::new);
/// For a project that has no default owner.
pub static APP_FORMAT_WITH_OWNER: LazyLock<Format<AppManifest>> = LazyLock::new(|| Format::requiring(&["owner"]));
pub static ADOPTED_FORMAT: LazyLock<Format<Adopted>> = LazyLock::new(Format::new);

pub type Variables = BTreeMap<String, Scalar>;

/// A flinkform project: the environments that its applications are deployed to.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "flinkform.yaml", deny_unknown_fields)]
pub struct ProjectManifest {
    /// The format of the project's files. This release reads version 1.
    #[serde(rename = "version")]
    #[schemars(range(min = 1, max = 1))]
    _version: u32,
    /// Marks what this repository deployed: letters, digits, `.`, `_` and `-`.
    #[schemars(length(min = 1, max = 100), regex(pattern = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"))]
    pub project: String,
    /// The folders that are searched for `app.yaml`, at any depth.
    #[serde(default = "default_app_folders")]
    pub apps: Vec<String>,
    /// The platform's environments by short name, in rollout order.
    #[schemars(extend("minProperties" = 1, "propertyNames" = { "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]*$" }))]
    pub environments: IndexMap<String, EnvironmentManifest>,
    /// Values for `${name}` in SQL, for every environment. All other values override them.
    #[serde(default)]
    pub vars: Variables,
    /// What an application has where its `app.yaml` leaves the key out.
    #[serde(default)]
    pub defaults: Defaults,
    /// Codes of inferred errors and lints that are overruled everywhere.
    #[serde(default)]
    pub allow: Vec<String>,
    /// Whether apply notes each deployment's progress in its application's properties, as `flinkform.ENV`.
    #[serde(default = "default_receipts")]
    pub receipts: bool,
    /// The team's rules, for every environment.
    #[serde(default)]
    pub policy: PolicyManifest,
}

impl ProjectManifest {
    /// For a file that names an environment which the project lacks.
    pub(super) fn unknown_environment(&self, name: &str) -> Diagnostic {
        Diagnostic::new(Rule::UnknownEnvironment, format!("`{name}` is not in `{PROJECT_FILE}`"))
            .maybe_hint(suggest(name, self.environments.keys().map(String::as_str)))
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Defaults {
    /// The name of the group that owns the application.
    #[schemars(length(min = 1))]
    pub owner: Option<String>,
    /// The task size.
    #[schemars(length(min = 1))]
    pub size: Option<String>,
    /// The groups that may view it.
    pub viewers: Option<Vec<String>>,
    /// Whether other groups can find it: `public` or `private`.
    pub visibility: Option<Visibility>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct PolicyManifest {
    /// Codes of warnings and inferred errors that become errors, and cannot be overruled.
    pub deny: Vec<String>,
    /// Each application must have a test.
    pub require_tests: Option<bool>,
    /// Changes are applied only from a commit, with no uncommitted change in the project.
    pub require_committed: Option<bool>,
    /// What to do with an edit that resumes with stale state: `resume`, or `block` it until it has a token.
    pub on_stale: Option<OnStale>,
    /// The task sizes that a job may have.
    #[schemars(length(min = 1))]
    pub sizes: Option<Vec<String>>,
    /// A regular expression that the whole of each `id` must match.
    #[schemars(length(max = 1000))]
    pub id: Option<String>,
    /// A regular expression that the whole of each `shortName` must match.
    #[schemars(length(max = 1000))]
    pub short_name: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnStale {
    #[default]
    Resume,
    Block,
}

fn default_receipts() -> bool {
    true
}

fn default_app_folders() -> Vec<String> {
    vec!["apps".to_owned()]
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct EnvironmentManifest {
    /// Changes made by hand, and edits whose resume is in doubt, block instead of being applied.
    pub protected: bool,
    /// The Flink cluster's name. Optional where exactly one is eligible.
    pub flink_cluster: Option<String>,
    /// What to do with an edit that cannot resume: `block` it, `reset` the job, or `try` anyway.
    pub on_incompatible: OnIncompatible,
    /// How long the platform keeps state for which the SQL has no `STATE_TTL` hint, such as `36h`, or `never` if it does not expire. It tells flinkform, and sets nothing.
    pub state_ttl: StatedTtl,
    /// Values for `${name}` in SQL. They override the project's.
    pub vars: Variables,
    /// Full Kafka names, such as `acme-dta-{environment}-{topic}`. Read from the platform if left out.
    #[schemars(regex(pattern = r"^([A-Za-z0-9._-]|\{environment\})*\{topic\}([A-Za-z0-9._-]|\{environment\})*$"))]
    pub topic_pattern: Option<String>,
    /// Takes each job's SQL files, variables and saved schemas as they were at this Git tag or commit.
    #[schemars(length(min = 1))]
    pub revision: Option<String>,
    /// An earlier environment, in which a change of SQL must have settled before it is applied here.
    pub after: Option<String>,
    /// The team's rules here. `deny` adds to the project's, and each other key replaces it.
    pub policy: PolicyManifest,
}

#[derive(Debug, Clone, Copy, Default, JsonSchema)]
#[schemars(inline, extend("type" = ["string", "integer"], "maximum" = 0, "minimum" = 0))]
pub struct StatedTtl(
    #[schemars(
        with = "String",
        regex(pattern = r"^(never|none|0|[0-9]{1,9} ?(ms|s|m|min|h|d|(second|minute|hour|day)s?))$")
    )]
    pub StateTtl,
);

impl<'de> Deserialize<'de> for StatedTtl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let lifetime = match Scalar::deserialize(deserializer)?.0.as_str() {
            "never" | "none" | "0" => Duration::ZERO,
            text => humantime::parse_duration(text).map_err(serde::de::Error::custom)?,
        };
        Ok(Self(if lifetime.is_zero() { StateTtl::Never } else { StateTtl::After(lifetime) }))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnIncompatible {
    #[default]
    Block,
    Reset,
    Try,
}

/// A Flink SQL application and its deployments.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "app.yaml", deny_unknown_fields)]
pub struct AppManifest {
    /// The application ID, which names its consumer groups: letters, digits, `.`, `_` and `-`.
    #[schemars(length(min = 1, max = 255), regex(pattern = r"^[A-Za-z0-9._-]*$"))]
    pub id: String,
    /// The name that the platform shows: 3 to 50 letters, digits, spaces, `.`, `_` and `-`.
    #[schemars(length(min = 3, max = 50), regex(pattern = r"^[A-Za-z0-9][A-Za-z0-9._ -]*$"))]
    pub name: String,
    /// The application's identity, which cannot change: 3 to 60 lower-case letters, digits and `_`.
    #[schemars(length(min = 3, max = 60), regex(pattern = r"^[a-z0-9][a-z0-9_]*$"))]
    pub short_name: String,
    /// The name of the group that owns the application. It may be left out if the project's `defaults` have one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1))]
    pub owner: String,
    /// The groups that may view it. If left out, they stay as the platform has them.
    pub viewers: Option<Vec<String>>,
    /// Whether other groups can find it: `public`, or by default `private`.
    pub visibility: Option<Visibility>,
    /// What it does, in at most 200 characters.
    #[serde(default)]
    #[schemars(length(max = 200))]
    pub description: String,
    /// Key-value labels. If left out, they stay as the platform has them.
    pub properties: Option<BTreeMap<String, Scalar>>,
    /// The SQL file, or a list of files that are joined in order. Paths start at this file's folder.
    pub sql: OneOrMany,
    /// A file of `CREATE TEMPORARY VIEW` statements, or a list of them. The views that the SQL uses become WITH clauses.
    views: Option<OneOrMany>,
    /// The platform declares a table for each topic that the application has a grant on.
    #[serde(default)]
    pub generate_tables: bool,
    /// The task size, by default one of XS, S, M, L and XL. If left out, it stays as the platform has it.
    #[schemars(length(min = 1))]
    pub size: Option<String>,
    /// Values for `${name}` in SQL. They override the environment's.
    #[serde(default)]
    pub vars: Variables,
    /// Topics that need a grant although the SQL does not reveal them.
    #[serde(default)]
    pub topics: Topics,
    /// The job is deployed in exactly these environments.
    pub environments: IndexMap<String, DeploymentManifest>,
}

impl AppManifest {
    pub fn views(&self) -> &[String] {
        self.views.as_ref().map_or(&[], OneOrMany::as_slice)
    }

    pub fn is_public(&self) -> bool {
        self.visibility == Some(Visibility::Public)
    }

    /// Fills in what it leaves out.
    pub fn inherit(&mut self, defaults: &Defaults) {
        if self.owner.is_empty() {
            self.owner = defaults.owner.clone().unwrap_or_default();
        }
        self.size = self.size.take().or_else(|| defaults.size.clone());
        self.viewers = self.viewers.take().or_else(|| defaults.viewers.clone());
        self.visibility = self.visibility.or(defaults.visibility);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    Public,
    Private,
}

impl Visibility {
    pub fn name(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Private => "private",
        }
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Topics {
    /// Topics that the job reads, by the name that the platform shows.
    pub consume: Vec<String>,
    /// Topics that the job writes.
    pub produce: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct DeploymentManifest {
    /// The task size in this environment.
    #[schemars(length(min = 1))]
    pub size: Option<String>,
    /// `running`, `stopped` (keeps the checkpoint) or `undeployed` (discards it, with consent).
    pub state: RunState,
    /// The Flink cluster's name. Moving a job discards its checkpoint.
    pub flink_cluster: Option<String>,
    /// Values for `${name}` in SQL. They override all others.
    pub vars: Variables,
    /// The SQL file or files in this environment.
    pub sql: Option<OneOrMany>,
    /// Whether the platform declares the tables in this environment.
    pub generate_tables: Option<bool>,
    /// Takes the SQL files, variables and saved schemas as they were at this Git tag or commit.
    #[schemars(length(min = 1))]
    pub revision: Option<String>,
    /// Takes only the contents of the SQL files as they were at this Git tag or commit.
    #[schemars(length(min = 1))]
    pub sql_revision: Option<String>,
    /// Consent to lose the checkpoint in one change: the token that the plan prints, such as `st-8d41e6b2`.
    #[schemars(regex(pattern = r"^[Ss][Tt]-[0-9A-Za-z]+$"))]
    pub discard_state: Option<String>,
    /// Resume in one change whatever the verdict: the token that the plan prints, such as `st-8d41e6b2`.
    #[schemars(regex(pattern = r"^[Ss][Tt]-[0-9A-Za-z]+$"))]
    pub try_resume: Option<String>,
    /// After a fresh start, produce the results from this time on, such as `2026-03-01T10:00:00Z`.
    pub start_from: Option<String>,
    /// How far event time may run ahead of Kafka's timestamps at that start, such as `90s`. The default is `5m`.
    #[schemars(extend("type" = ["string", "integer"], "maximum" = 0, "minimum" = 0))]
    #[schemars(regex(pattern = r"^(0|[0-9]{1,6} ?(ms|s|m|min|h|d|(second|minute|hour|day)s?))$"))]
    pub start_margin: Option<String>,
    /// Report differences, and change nothing.
    pub hold: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    #[default]
    Running,
    Stopped,
    Undeployed,
}

impl RunState {
    pub const ALL: [Self; 3] = [Self::Running, Self::Stopped, Self::Undeployed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Undeployed => "undeployed",
        }
    }
}

/// Deployments that the project took in as they stood. An entry stands in for the stamp until the next save.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[schemars(title = "adopted.yaml", deny_unknown_fields)]
pub struct Adopted {
    /// The format of this file. This release reads version 1.
    #[schemars(range(min = 1, max = 1))]
    pub version: u32,
    /// By the deployment's uid on the platform.
    #[serde(default)]
    pub deployments: BTreeMap<String, AdoptedDeployment>,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct AdoptedDeployment {
    /// The hash of the script that it had.
    pub sql: String,
    /// The state that it was in.
    #[serde(default)]
    pub state: RunState,
    /// Whether the platform declared its tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generate_tables: Option<bool>,
    /// A hash of the stamp that it had, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
}
