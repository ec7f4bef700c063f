//! What will happen to a declared topic in one environment.

use crate::base::diagnostic::Diagnostic;
use crate::base::text::digest;
use crate::platform::{Cleanup, ConfigSettings, Group};
use crate::project::DesiredTopic;
use crate::reconcile::observe::topics::ObservedTopic;
use crate::reconcile::plan::{Action, FieldChange, Review};
use crate::reconcile::topic_note::TopicNote;
use crate::sql::Part;

#[derive(Debug, Default)]
pub struct TopicPlan {
    pub topic: String,
    pub environment: String,
    /// Never `Replace` or `Delete`.
    pub action: Action,
    /// Absent where it is not known what Git wants, or what the platform holds.
    pub target: Option<TopicTarget>,
    /// Empty where it is blocked.
    pub steps: Vec<TopicStep>,
    pub fields: Vec<FieldChange>,
    /// A sentence for each field that differs between the pinned schemas and the desired ones.
    pub schema_changes: Vec<String>,
    /// Its new schema both lacks fields of the pinned one and has others.
    pub replaces_fields: bool,
    pub reach: Reach,
    /// What may be lost or broken. Any of them needs the token.
    pub risks: Vec<String>,
    /// The applications that may read what is at risk, as far as this account sees them.
    pub readers: Vec<String>,
    pub token: Option<String>,
    /// Its file has that token.
    pub is_accepted: bool,
    pub blocked: Option<Diagnostic>,
    /// The application whose change it goes with, and which has to wait or is blocked.
    pub awaited_app: Option<String>,
    /// That application is on hold, so no run ends the wait.
    pub awaits_end_of_hold: bool,
    pub cautions: Vec<String>,
    /// The repository no longer has it here. It stays.
    pub orphaned: bool,
}

/// Whether the change matters to the SQL of jobs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reach {
    /// Nothing changes, or only what no table depends on.
    #[default]
    Settings,
    /// Its schema or its compaction changes, or it is not known whether they do.
    Tables,
    /// It does not exist here yet.
    Existence,
}

#[derive(Debug)]
pub struct TopicTarget {
    pub desired: DesiredTopic,
    pub observed: ObservedTopic,
    pub owner: Group,
    pub environment_uid: String,
    /// Without the schema versions, whose uids may not exist yet.
    pub settings: ConfigSettings,
    /// Only where it changes. So too for the description.
    pub cleanup: Option<Cleanup>,
    pub description: Option<String>,
    /// It exists, and its group owns none of the project's applications, so this account may not be in that group.
    pub rights_are_in_doubt: bool,
    /// To be left on the topic. Absent where the project has no receipts.
    pub note: Option<TopicNote>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopicStep {
    SchemaVersion(Part),
    Topic,
    Config,
}

impl TopicStep {
    pub fn name(self) -> &'static str {
        match self {
            Self::SchemaVersion(Part::Key) => "key schema",
            Self::SchemaVersion(Part::Value) => "schema",
            Self::Topic => "topic",
            Self::Config => "config",
        }
    }
}

impl TopicPlan {
    pub fn name(&self) -> String {
        format!("topic {} in {}", self.topic, self.environment)
    }

    /// Whether the plan has anything to say about it.
    pub fn is_notable(&self) -> bool {
        self.action != Action::None || self.blocked.is_some()
    }

    /// A blocked change waits for none.
    pub fn awaited_app(&self) -> Option<&str> {
        self.awaited_app.as_deref().filter(|_| self.blocked.is_none())
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited_app().is_some()
    }

    /// Whether apply will write to it.
    pub fn acts(&self) -> bool {
        !self.steps.is_empty() && !self.is_waiting()
    }

    /// The first reason stands.
    pub fn block(&mut self, reason: Diagnostic) {
        self.steps.clear();
        self.blocked.get_or_insert(reason);
    }

    /// It stays in the plan for the jobs that use it as it is.
    pub fn leave_out(&mut self) {
        let (topic, environment) = (self.topic.clone(), self.environment.clone());
        *self = Self { topic, environment, target: self.target.take(), ..Self::default() };
    }

    /// Stands for what Git wants of it.
    fn target_key(&self) -> String {
        let target = self.target.as_ref().map(|target| target.desired.digest()).unwrap_or_default();
        digest([self.name(), target], 12)
    }

    /// Changes with anything that the steps rely on.
    pub fn fingerprint(&self) -> String {
        let steps = self.steps.iter().map(|step| step.name()).collect::<Vec<_>>();
        let pinned = self
            .target
            .as_ref()
            .map(|target| Part::BOTH.map(|part| target.observed.pinned.of(part).as_ref().map(|version| &version.uid)));
        digest([self.target_key(), serde_json::json!([steps, self.fields, pinned]).to_string()], 32)
    }

    pub fn review(&self) -> Review {
        Review { subject: digest([self.name()], 8), target: self.target_key() }
    }
}
