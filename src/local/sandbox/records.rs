//! What the sandbox remembers. The serialised form is stored in users' projects.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::job::JobLifecycle;
use super::schemas::{SchemaVersion, SchemaVersions};
use super::topics::{Topic, TopicConfig};
use crate::local::flink::engine;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Application {
    pub uid: String,
    pub kind: String,
    pub id: String,
    pub name: String,
    pub short_name: String,
    pub description: String,
    pub visibility: String,
    pub owner: String,
    pub viewers: Vec<String>,
    pub properties: BTreeMap<String, String>,
    pub credentials: Vec<Credential>,
    pub grants: Vec<Grant>,
    pub deployments: Vec<Deployment>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credential {
    pub uid: String,
    pub environment: String,
    pub kind: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grant {
    pub uid: String,
    pub environment: String,
    pub topic: String,
    pub produces: bool,
    pub status: GrantStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GrantStatus {
    Pending,
    Approved,
    Rejected,
    Revoked,
    Cancelled,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Deployment {
    pub uid: String,
    pub environment: String,
    pub target: String,
    pub configs: BTreeMap<String, String>,
    pub job: JobLifecycle,
    /// The topics as they were when the engine accepted the script. Absent if no engine was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generated_tables: Option<Vec<engine::topics::Topic>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Group,
    Environment,
    Topic,
}

/// What an application can be found by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lookup {
    ApplicationId,
    Name,
    ShortName,
    /// The uid of one of its deployments.
    Deployment,
    /// The uid of one of its grants.
    Grant,
}

impl Lookup {
    /// As the API spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ApplicationId => "applicationId",
            Self::Name => "name",
            Self::ShortName => "shortName",
            Self::Deployment => "deployment",
            Self::Grant => "grant",
        }
    }
}

/// One line of the journal.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Application(Application),
    Deleted(String),
    /// Something that exists because it was asked for.
    Named(Kind, String),
    /// A schema version stays readable after its file has changed.
    Schema(String, String),
    SchemaVersion(SchemaVersion),
    SchemaVersionDeleted(String),
    Topic(Topic),
    TopicDeleted(String),
    TopicConfig(TopicConfig),
    /// The topic, and the environment.
    TopicConfigDeleted(String, String),
}

#[derive(Default)]
pub struct Records {
    pub applications: BTreeMap<String, Application>,
    named: [BTreeMap<String, String>; Kind::ALL.len()],
    pub schemas: BTreeMap<String, String>,
    /// Only what clients have written. So too for topics and their configs.
    pub schema_versions: SchemaVersions,
    pub topics: BTreeMap<String, Topic>,
    /// By topic and environment.
    pub topic_configs: BTreeMap<String, BTreeMap<String, TopicConfig>>,
    /// The application's uid, by each of its [`Application::keys`].
    index: HashMap<IndexKey, String>,
    /// Since the last change, so that a page of a large fleet's grants does not go through all of them.
    grant_searches: HashMap<GrantSearch, GrantPlaces>,
}

/// What is left out matches all.
#[derive(PartialEq, Eq, Hash)]
pub struct GrantSearch {
    pub application: Option<String>,
    pub environment: Option<String>,
    pub topic: Option<String>,
    pub produces: Option<bool>,
    /// In upper case.
    pub statuses: Vec<String>,
}

/// The uid of each grant's application, and its position there.
type GrantPlaces = Arc<[(String, usize)]>;

impl GrantSearch {
    fn matches(&self, grant: &Grant) -> bool {
        self.environment.as_ref().is_none_or(|name| *name == grant.environment)
            && self.topic.as_ref().is_none_or(|name| *name == grant.topic)
            && self.produces.is_none_or(|produces| produces == grant.produces)
            && (self.statuses.is_empty() || self.statuses.iter().any(|status| status == grant.status.in_upper_case()))
    }
}

impl Records {
    pub fn apply(&mut self, change: Change) {
        self.grant_searches.clear();
        match change {
            Change::Application(application) => {
                self.forget(&application.uid);
                self.index.extend(application.keys().map(|key| (key, application.uid.clone())));
                self.applications.insert(application.uid.clone(), application);
            }
            Change::Deleted(uid) => self.forget(&uid),
            Change::Named(kind, name) => {
                self.named[kind as usize].insert(kind.uid(&name), name);
            }
            Change::Schema(uid, body) => {
                self.schemas.insert(uid, body);
            }
            Change::SchemaVersion(version) => self.schema_versions.insert(version),
            Change::SchemaVersionDeleted(uid) => self.schema_versions.remove(&uid),
            Change::Topic(topic) => {
                self.apply(Change::Named(Kind::Topic, topic.name.clone()));
                self.topics.insert(topic.name.clone(), topic);
            }
            Change::TopicDeleted(name) => {
                self.named[Kind::Topic as usize].remove(&Kind::Topic.uid(&name));
                self.topics.remove(&name);
            }
            Change::TopicConfig(config) => {
                self.topic_configs.entry(config.topic.clone()).or_default().insert(config.environment.clone(), config);
            }
            Change::TopicConfigDeleted(topic, environment) => {
                self.topic_configs.entry(topic).or_default().remove(&environment);
            }
        }
    }

    /// Names by uid.
    pub fn named(&self, kind: Kind) -> &BTreeMap<String, String> {
        &self.named[kind as usize]
    }

    fn forget(&mut self, uid: &str) {
        for key in self.applications.remove(uid).iter().flat_map(Application::keys) {
            self.index.remove(&key);
        }
    }

    /// The fewest changes that lead to these records.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let named = Kind::ALL
            .into_iter()
            .flat_map(|kind| self.named(kind).values().map(move |name| Change::Named(kind, name.clone())));
        let schemas = self.schemas.iter().map(|(uid, body)| Change::Schema(uid.clone(), body.clone()));
        named
            .chain(schemas)
            .chain(self.schema_versions.all().cloned().map(Change::SchemaVersion))
            .chain(self.topics.values().cloned().map(Change::Topic))
            .chain(self.topic_configs.values().flat_map(BTreeMap::values).cloned().map(Change::TopicConfig))
            .chain(self.applications.values().cloned().map(Change::Application))
    }

    pub fn search_grants(&mut self, search: GrantSearch) -> GrantPlaces {
        let find = |search: &GrantSearch| {
            let applications: Vec<&Application> = match &search.application {
                Some(uid) => self.applications.get(uid).into_iter().collect(),
                None => self.applications.values().collect(),
            };
            let places = applications.into_iter().flat_map(|Application { uid, grants, .. }| {
                grants.iter().positions(|grant| search.matches(grant)).map(|at| (uid.clone(), at))
            });
            places.collect()
        };
        Arc::clone(self.grant_searches.entry(search).or_insert_with_key(find))
    }

    /// Ignores case.
    pub fn find(&self, by: Lookup, value: &str) -> Option<&Application> {
        self.applications.get(self.index.get(&index_key(by, value))?)
    }
}

type IndexKey = (Lookup, String);

fn index_key(by: Lookup, value: &str) -> IndexKey {
    (by, value.to_lowercase())
}

impl Application {
    pub fn unique_fields(&self) -> [(Lookup, &str); 3] {
        [(Lookup::ApplicationId, &self.id), (Lookup::Name, &self.name), (Lookup::ShortName, &self.short_name)]
    }

    fn keys(&self) -> impl Iterator<Item = IndexKey> {
        let deployments = self.deployments.iter().map(|deployment| (Lookup::Deployment, deployment.uid.as_str()));
        let grants = self.grants.iter().map(|grant| (Lookup::Grant, grant.uid.as_str()));
        self.unique_fields().into_iter().chain(deployments).chain(grants).map(|(by, value)| index_key(by, value))
    }

    pub fn has_credential(&self, environment: &str, kind: &str) -> bool {
        self.credentials.iter().any(|credential| credential.environment == environment && credential.kind == kind)
    }
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Group, Self::Environment, Self::Topic];

    /// Stored uids are made from these words, so they never change.
    pub fn word(self) -> &'static str {
        match self {
            Self::Group => "Group",
            Self::Environment => "Environment",
            Self::Topic => "Topic",
        }
    }

    /// Derived from the name, so that `sandbox.yaml` can change between runs.
    pub fn uid(self, name: &str) -> String {
        crate::base::text::digest([self.word(), name], 32)
    }
}

impl GrantStatus {
    /// As a search names it.
    fn in_upper_case(self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Approved => "APPROVED",
            Self::Rejected => "REJECTED",
            Self::Revoked => "REVOKED",
            Self::Cancelled => "CANCELLED",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Approved)
    }
}
