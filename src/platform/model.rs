//! What the platform holds, in flinkform's terms.

use std::collections::BTreeMap;
use std::fmt;

use crate::sql::{Retention, Role};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub uid: String,
    pub name: String,
}

#[derive(Debug, Clone)]
pub struct Environment {
    pub uid: String,
    /// Whether a grant is approved without asking the topic's owner.
    pub auto_approves: bool,
    /// `None` where neither the tenant nor the instance tells.
    pub flink_enabled: Option<bool>,
    /// With `{environment}` and `{topic}` left to fill in.
    pub topic_pattern: Option<String>,
}

/// Starts the key of each application property that is flinkform's own.
pub const OWN_PROPERTY_PREFIX: &str = "flinkform.";

#[derive(Debug, Clone)]
pub struct Application {
    pub uid: String,
    pub is_flink: bool,
    /// Without flinkform's own properties.
    pub fields: ApplicationFields,
    pub own_properties: BTreeMap<String, String>,
}

impl Application {
    /// Lists and searches leave out the viewers and the properties.
    pub fn is_read_whole(&self) -> bool {
        self.fields.viewers.is_some()
    }

    /// Its fields, where a key that `wanted` has is the user's whatever it starts with.
    pub fn fields_beside(&self, wanted: &ApplicationFields) -> ApplicationFields {
        let mut fields = self.fields.clone();
        if let (Some(held), Some(wanted)) = (&mut fields.properties, &wanted.properties) {
            held.extend(self.own_properties.clone().into_iter().filter(|(key, _)| wanted.contains_key(key)));
        }
        fields
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApplicationFields {
    pub id: String,
    pub name: String,
    pub short_name: String,
    pub description: String,
    pub public: bool,
    pub owner: Group,
    /// `None` where not read, or not to be changed. So too for the properties.
    pub viewers: Option<Vec<Group>>,
    pub properties: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone)]
pub struct Deployment {
    pub uid: String,
    pub environment: String,
    pub cluster_id: Option<String>,
    pub config: JobConfig,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct JobConfig {
    /// As saved, with its stamp. Empty before the first save.
    pub sql: String,
    pub generate_tables: bool,
    pub size: Option<String>,
}

impl JobConfig {
    pub fn has_sql(&self) -> bool {
        !self.sql.trim().is_empty()
    }

    /// Whether the platform, having been given `self`, may hold it as `stored`.
    pub fn is_stored_as(&self, stored: &Self) -> bool {
        // How it treats line ends and non-ASCII text is unconfirmed, and a false alarm here leaves a job down.
        let essence =
            |sql: &str| sql.bytes().filter(|byte| byte.is_ascii_graphic() && !b"?;".contains(byte)).collect::<Vec<_>>();
        essence(&self.sql) == essence(&stored.sql)
            && self.generate_tables == stored.generate_tables
            && self.size.as_deref().is_none_or(|size| stored.has_size(size))
    }

    pub fn has_size(&self, size: &str) -> bool {
        self.size.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(size))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Status {
    Undeployed,
    Starting,
    Running,
    Failing,
    Stopping,
    Stopped,
    Failed,
    Unknown(String),
}

/// What a status means for the actions that are possible.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Has no checkpoint.
    Undeployed,
    Up,
    /// Keeps its checkpoint, and can be resumed.
    Halted,
    Unknown,
}

impl Status {
    pub(super) fn parse(text: &str) -> Self {
        let known = [
            Self::Undeployed,
            Self::Starting,
            Self::Running,
            Self::Failing,
            Self::Stopping,
            Self::Stopped,
            Self::Failed,
        ];
        known
            .into_iter()
            .find(|status| status.to_string().eq_ignore_ascii_case(text))
            .unwrap_or_else(|| Self::Unknown(text.to_owned()))
    }

    pub fn phase(&self) -> Phase {
        match self {
            Self::Undeployed => Phase::Undeployed,
            Self::Starting | Self::Running | Self::Failing => Phase::Up,
            Self::Stopping | Self::Stopped | Self::Failed => Phase::Halted,
            Self::Unknown(_) => Phase::Unknown,
        }
    }

    /// Whether the platform accepts a save, or a delete.
    pub fn is_at_rest(&self) -> bool {
        matches!(self, Self::Undeployed | Self::Stopped | Self::Failed)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(text) => f.write_str(text),
            known => write!(f, "{known:?}"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Health {
    pub status: Status,
    pub restarts: Option<u64>,
    /// Flink's own word for the job, such as `RESTARTING`.
    pub job_status: Option<String>,
    /// A second look found more restarts than the first.
    pub restarts_climb: bool,
    /// The links on offer, which show what the caller may do.
    pub links: BTreeMap<String, String>,
}

impl Health {
    pub fn of(status: Status) -> Self {
        Self { status, restarts: None, job_status: None, restarts_climb: false, links: BTreeMap::new() }
    }

    /// What is wrong with a job that is failing or busy, following its name.
    pub fn complaint(&self) -> String {
        match (&self.status, &self.job_status) {
            (Status::Running, _) if self.restarts_climb => "reads Running, and keeps restarting".to_owned(),
            (Status::Running | Status::Failing, Some(job_status)) => format!("reads `{job_status}`"),
            (status, _) => format!("reads `{status}`"),
        }
    }

    /// A job can read Running while it restarts in a loop.
    pub fn is_failing(&self) -> bool {
        let flink_says =
            |word: &str| self.job_status.as_deref().is_some_and(|status| status.eq_ignore_ascii_case(word));
        self.status == Status::Failing
            || self.status == Status::Running
                && (self.restarts_climb || ["RESTARTING", "FAILING", "FAILED"].into_iter().any(flink_says))
    }

    pub fn is_running_well(&self) -> bool {
        self.status == Status::Running && !self.is_failing()
    }

    pub fn offers_actions(&self) -> bool {
        ["stop", "start", "resume", "reset", "edit"].iter().any(|action| self.links.contains_key(*action))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Start,
    Stop,
    Resume,
    Reset,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Resume => "resume",
            Self::Reset => "reset",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Cluster {
    pub id: String,
    pub name: String,
    /// Why the application cannot be deployed there.
    pub ineligible: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Topic {
    /// Empty for one that is yet to be created.
    pub uid: String,
    pub name: String,
    pub owner: Option<String>,
}

impl Topic {
    pub fn exists(&self) -> bool {
        !self.uid.is_empty()
    }
}

/// A topic in one environment.
#[derive(Debug, Clone)]
pub struct TopicConfig {
    pub uid: String,
    pub environment_uid: String,
    /// Its short name.
    pub environment: String,
    pub retention: Option<Retention>,
    pub partitions: Option<u32>,
}

#[derive(Debug, Clone)]
pub struct Grant {
    pub uid: String,
    pub application_uid: String,
    pub application_name: String,
    pub topic: Topic,
    pub role: Role,
    pub status: GrantStatus,
    /// Whether the platform offers this account to approve it.
    pub can_be_approved: bool,
}

/// Ordered so that, of several grants on one topic, the least is the one that counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrantStatus {
    Approved,
    /// Also any status that flinkform does not know.
    Pending,
    Rejected,
    Revoked,
    Cancelled,
}
