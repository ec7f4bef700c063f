//! What became of each change.

use std::time::Duration;

use serde::Serialize;

use crate::base::diagnostic::Diagnostic;
use crate::platform::Phase;
use crate::reconcile::plan::{Action, After, AppPlan, Checkpoint, DeploymentPlan, GrantPlan, TopicPlan};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Applied,
    /// For the approval of a grant, a start time, an earlier environment, or a job or topic that does.
    Waiting,
    Blocked,
    /// Not begun, because of an earlier failure or a signal.
    Skipped,
    Interrupted,
    /// The job could not be read, so it is not known how the change went.
    Unreadable,
    /// The change failed, and the old job runs again.
    RolledBack,
    Failed,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        self >= Self::Blocked
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Waiting => "waiting",
            Self::Blocked => "blocked",
            Self::Skipped => "skipped",
            Self::Interrupted => "interrupted",
            Self::Unreadable => "unreadable",
            Self::RolledBack => "rolled back",
            Self::Failed => "failed",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SkipReason {
    #[error("a signal ended the run")]
    Signal,
    #[error("the application itself could not be saved")]
    ApplicationNotSaved,
    #[error("the change failed in {environment}")]
    FailedEarlier { environment: String },
    #[error("for the same source to settle in {environment}")]
    NotSettledEarlier { environment: String },
    #[error("the change to {job} failed")]
    JobFailedEarlier { job: String },
    #[error("the topic `{topic}` was not changed")]
    TopicNotChanged { topic: String },
    #[error("for the topic `{topic}`, which goes with another job")]
    TopicWaits { topic: String },
    #[error("not all of its jobs were stopped")]
    JobsNotStopped,
}

impl SkipReason {
    fn outcome(&self) -> Outcome {
        match self {
            Self::NotSettledEarlier { .. } | Self::TopicWaits { .. } => Outcome::Waiting,
            Self::Signal
            | Self::ApplicationNotSaved
            | Self::FailedEarlier { .. }
            | Self::JobFailedEarlier { .. }
            | Self::TopicNotChanged { .. }
            | Self::JobsNotStopped => Outcome::Skipped,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// By its short name.
    App(String),
    Topic(String),
}

/// The end of one change: to a deployment, to an application's own fields, or to a topic.
#[derive(Debug, Clone)]
pub struct Ending {
    pub subject: Subject,
    pub environment: Option<String>,
    pub action: Action,
    pub outcome: Outcome,
    pub checkpoint: Checkpoint,
    pub downtime: Option<Duration>,
    /// The job should be running and, as far as is known, is not.
    pub is_down: bool,
    pub message: Option<String>,
    /// Why it was not begun.
    pub skipped_for: Option<SkipReason>,
    /// The command to type next or, for a blocked change, what unblocks it.
    pub next: Option<String>,
}

impl Ending {
    pub(super) const NOT_DELETED: &str = "it is stopped, and was not deleted";

    fn new(subject: Subject, environment: Option<&str>, action: Action, checkpoint: Checkpoint) -> Self {
        Self {
            subject,
            environment: environment.map(str::to_owned),
            action,
            outcome: Outcome::Applied,
            checkpoint,
            downtime: None,
            is_down: false,
            message: None,
            skipped_for: None,
            next: None,
        }
    }

    pub(super) fn of(plan: &DeploymentPlan) -> Self {
        let checkpoint = if plan.checkpoint() == Checkpoint::None { Checkpoint::None } else { Checkpoint::Kept };
        Self::new(Subject::App(plan.app.clone()), Some(&plan.environment), plan.action, checkpoint)
    }

    pub(super) fn of_application(app: &AppPlan) -> Self {
        Self::new(Subject::App(app.app.clone()), None, app.action, Checkpoint::None)
    }

    pub(super) fn of_topic(plan: &TopicPlan) -> Self {
        Self::new(Subject::Topic(plan.topic.clone()), Some(&plan.environment), plan.action, Checkpoint::None)
    }

    pub(super) fn blocked(self, reason: &Diagnostic) -> Self {
        let advice = Some(reason.advice()).filter(|advice| !advice.is_empty());
        let next = advice.map_or_else(|| self.command("plan"), String::from);
        Self { next: Some(next), ..self }.because(Outcome::Blocked, &reason.message)
    }

    pub fn app(&self) -> Option<&str> {
        if let Subject::App(app) = &self.subject { Some(app) } else { None }
    }

    pub fn topic(&self) -> Option<&str> {
        if let Subject::Topic(topic) = &self.subject { Some(topic) } else { None }
    }

    pub(super) fn skipped(self, reason: SkipReason) -> Self {
        let (outcome, message) = (reason.outcome(), reason.to_string());
        Self { skipped_for: Some(reason), ..self }.because(outcome, message)
    }

    /// For a change that never reached its job, which may have been down already.
    pub(super) fn left_as_found(self, plan: &DeploymentPlan) -> Self {
        let deployed = plan.live.as_ref().filter(|live| plan.should_run() && live.config().has_sql());
        match deployed.map(|live| live.status().phase()) {
            Some(Phase::Halted) if matches!(self.outcome, Outcome::Skipped | Outcome::Waiting) => {
                Self { is_down: true, next: Some(self.command("resume")), ..self }
            }
            Some(Phase::Halted | Phase::Undeployed) => Self { is_down: true, ..self },
            Some(Phase::Up | Phase::Unknown) | None => self,
        }
    }

    pub(super) fn waiting_for(self, grants: &[GrantPlan], plan: &DeploymentPlan) -> Self {
        let time =
            plan.awaited_time().map(|time| format!("the clock to reach {time}, when `startFrom` is safely past"));
        let trial = plan.awaited_environment().map(After::awaited);
        let awaited = grants.iter().map(GrantPlan::approval).chain(time).chain(trial);
        let awaited = awaited
            .chain(plan.awaited_topic().filter(|_| grants.is_empty()).map(|topic| format!("the topic `{topic}`")));
        self.because(Outcome::Waiting, format!("for {}", itertools::join(awaited, ", and ")))
    }

    /// Whether a signal came before it was begun, and there is no more to say.
    pub fn was_called_off(&self) -> bool {
        self.skipped_for == Some(SkipReason::Signal) && !self.is_down
    }

    pub fn name(&self) -> String {
        let place = self.environment.as_ref().map(|environment| format!(" in {environment}")).unwrap_or_default();
        match &self.subject {
            Subject::App(app) => format!("{app}{place}"),
            Subject::Topic(topic) => format!("topic {topic}{place}"),
        }
    }

    pub(super) fn because(self, outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: Some(message.into()), ..self }
    }

    /// `flinkform COMMAND` for this deployment alone.
    pub(super) fn command(&self, command: &str) -> String {
        let environment = self.environment.as_ref().map(|name| format!(" --env {name}")).unwrap_or_default();
        let app = self.app().map(|name| format!(" --app {name}")).unwrap_or_default();
        format!("flinkform {command}{app}{environment}")
    }
}
