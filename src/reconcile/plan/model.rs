//! A plan: what will happen to each application and deployment, and why.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{After, Bookkeeping, Command, DiscardConsent, DiscardForEdit, Replay, Setback, TopicPlan, TopicUse, Trial};
use crate::base::diagnostic::{self, Diagnostic, Rule, has_errors};
use crate::platform::{ApplicationFields, GrantStatus, JobConfig, Phase, Status, Topic};
use crate::project::manifest::RunState;
use crate::project::{Commit, Ingredients};
use crate::reconcile::observe::Live;
use crate::reconcile::receipt::Mark;
use crate::reconcile::stamp::Stamp;
use crate::sql::replay::{Memory, StartTime};
use crate::sql::{Edit, Judgement, Role, Script};

/// The overrides of the rules that protect state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overrides {
    pub prune: bool,
    pub overwrite_drift: bool,
    pub take_over: bool,
    pub request_again: bool,
    pub allow_older: bool,
}

/// A plan that is final. It can be read as its draft, and not changed.
#[derive(Debug)]
pub struct Plan(Draft);

impl std::ops::Deref for Plan {
    type Target = Draft;

    fn deref(&self) -> &Draft {
        &self.0
    }
}

/// A plan while it is being worked out.
#[derive(Debug, Default)]
pub struct Draft {
    pub project: String,
    /// The project's, in rollout order.
    pub environments: Vec<String>,
    pub commit: Option<Commit>,
    pub command: Command,
    /// Made from two revisions, without the platform.
    pub offline: bool,
    pub applications: Vec<AppPlan>,
    /// By name, and each in rollout order.
    pub topics: Vec<TopicPlan>,
    pub diagnostics: Vec<Diagnostic>,
    /// Changes that were seen but left out, because Git has nothing new for them since the base.
    pub left_out: usize,
}

#[derive(Debug, Default)]
pub struct AppPlan {
    pub app: String,
    pub uid: Option<String>,
    pub action: Action,
    pub fields: Vec<FieldChange>,
    /// What a create or an update sends.
    pub wanted: Option<ApplicationFields>,
    pub blocked: Option<Diagnostic>,
    /// In rollout order.
    pub deployments: Vec<DeploymentPlan>,
    /// In the environments that the plan leaves out.
    pub setbacks_elsewhere: Vec<Setback>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    #[default]
    None,
    Create,
    Update,
    Replace,
    Delete,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FieldChange {
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Debug, Default)]
pub struct DeploymentPlan {
    pub app: String,
    pub environment: String,
    pub action: Action,
    pub live: Option<Arc<Live>>,
    pub target: Option<Target>,
    /// What apply will do. Empty where the deployment is blocked or held.
    pub steps: Vec<Step>,
    pub token: Option<String>,
    /// The keys in its manifest whose tokens no longer do anything.
    pub stale_token_keys: Vec<&'static str>,
    pub resume: Option<Judgement>,
    /// What Flink has yet to try. Until it has, the rest of this plan goes by the model.
    pub edit_to_rehearse: Option<Edit>,
    pub blocked: Option<Diagnostic>,
    pub on_hold: bool,
    /// The revision that its environment is pinned to lacks it.
    pub awaits_promotion: bool,
    /// Ours, no longer in the repository, and not being pruned.
    pub orphaned: bool,
    pub drift: Option<Drift>,
    pub fields: Vec<FieldChange>,
    pub sql_changes: bool,
    pub source_edit: Option<SourceEdit>,
    pub grants: Vec<GrantPlan>,
    /// Those of its topics that are in the plan.
    pub declared_topics: Vec<TopicUse>,
    /// One of them that it depends on, and whose change has to wait.
    pub awaited_topic: Option<String>,
    pub reset_cost: Vec<String>,
    /// What a fresh start would have to read again.
    pub replay: Option<Replay>,
    /// The topics in which a reset repeats results.
    pub repeats_in: Vec<String>,
    /// What a start from `startFrom` takes for granted.
    pub assumptions: Vec<String>,
    /// The last window boundary that could be its `startFrom` now.
    pub latest_safe_start: Option<StartTime>,
    /// Apply leaves the job alone before this time.
    pub waiting_until: Option<StartTime>,
    /// Where its source has yet to settle.
    pub after: Option<After>,
    /// What a reviewer should know besides.
    pub cautions: Vec<String>,
    /// After an action by hand, what the next apply does about it.
    pub next_apply: Option<String>,
    /// The applications that read what this one writes, directly or not.
    pub downstream: Vec<String>,
    pub recovery: Recovery,
    /// Absent where no receipt is to be written.
    pub bookkeeping: Option<Bookkeeping>,
    pub trials: Vec<Trial>,
    pub discard_for_edit: Option<DiscardForEdit>,
    /// A receipt shows that an earlier run on it did not end.
    pub was_cut_short: bool,
}

/// A change of SQL, as the files and the values that it is made of.
#[derive(Debug)]
pub struct SourceEdit {
    /// `None` for a new job.
    pub old: Option<Ingredients>,
    pub new: Ingredients,
}

/// What somebody did outside Git.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Drift {
    #[strum(to_string = "its SQL was edited by hand")]
    Edited,
    #[strum(to_string = "it was stopped outside this plan")]
    Stopped,
    #[strum(to_string = "it was reset, or never started")]
    Reset,
    #[strum(to_string = "it was started by hand")]
    Started,
}

/// The deployment as Git has it.
#[derive(Debug)]
pub struct Target {
    pub environment_uid: String,
    pub script: Arc<Script>,
    pub generate_tables: bool,
    pub size: Option<String>,
    pub cluster: Option<String>,
    pub state: RunState,
    /// Apply adds the deployment's uid, the time and, for a fresh start, a new lineage.
    pub stamp: Stamp,
    /// Stands for all of the above and any consent, whatever the platform holds.
    pub digest: String,
}

impl Target {
    pub fn script_mark(&self) -> Mark {
        Mark::of_script(&self.script.hash, self.generate_tables)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Credential,
    Grants,
    Deployment,
    Stop,
    Save(Lineage),
    Resize,
    Reset(DiscardConsent),
    Delete(DiscardConsent),
    Start,
    Resume,
    /// See a job come up that an earlier run may have started.
    Wait,
}

/// What a save says about the checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lineage {
    Kept,
    AboutToEnd,
    New,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Credential => "credential",
            Self::Grants => "grants",
            Self::Deployment => "deployment",
            Self::Stop => "stop",
            Self::Save(_) => "save",
            Self::Resize => "resize",
            Self::Reset(_) => "reset",
            Self::Delete(_) => "delete",
            Self::Start => "start",
            Self::Resume => "resume",
            Self::Wait => "wait",
        }
    }

    /// Whether it leaves the job alone, and so can run while a grant is pending.
    pub fn is_preparation(self) -> bool {
        matches!(self, Self::Credential | Self::Grants)
    }
}

/// Access that the job needs.
#[derive(Debug, Clone)]
pub struct GrantPlan {
    pub topic: Topic,
    pub role: Role,
    pub status: Option<GrantStatus>,
    pub request: bool,
    /// The topic is the project's own, so apply approves the grant if the platform offers that.
    pub approve: bool,
    /// The topic's owner has yet to approve.
    pub awaited: bool,
}

impl GrantPlan {
    /// Who has to do what, as in "Risk to let it consume `scores`".
    pub fn approval(&self) -> String {
        format!(
            "{} to let it {} `{}`",
            self.topic.owner.as_deref().unwrap_or("the topic's owner"),
            self.role.verb(),
            self.topic.name
        )
    }
}

/// All that apply may do if the job does not come up.
#[derive(Debug, Default)]
pub struct Recovery {
    /// In the order to try. If none comes up, the job gets back what it had.
    pub fallbacks: Vec<Fallback>,
    /// Lets a fallback start afresh, once the checkpoint is gone.
    pub afresh: Option<DiscardConsent>,
    /// The token that allows the resume to be tried. A try that fails uses it up.
    pub try_token: Option<Mark>,
    /// The job has the wanted script already, and it may never have settled.
    pub is_unproven: bool,
    /// There would be a way back, if this clone had that script.
    pub lacks_previous_script: bool,
    /// The project's own topics behind its generated tables. A fallback is saved with their versions that it had.
    pub own_topics: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Fallback {
    pub script: FallbackScript,
    pub as_it_was: FallbackJob,
    /// What takes its place in a fresh start, where Git has a `startFrom`.
    pub from_start_time: Option<(FallbackStart, FallbackJob)>,
}

#[derive(Debug, Clone, Copy)]
pub struct FallbackStart {
    pub time: StartTime,
    /// Of the old script.
    pub memory: Memory,
}

#[derive(Debug, Clone)]
pub struct FallbackJob {
    pub script_mark: Mark,
    pub config: JobConfig,
    /// To put on it, if it has to be saved.
    pub stamp: Stamp,
}

impl Fallback {
    pub fn started_afresh(&self) -> &FallbackJob {
        self.from_start_time.as_ref().map_or(&self.as_it_was, |(_, job)| job)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FallbackScript {
    AsFound,
    /// The one before a change that an earlier run did not see through.
    Previous {
        commit: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Checkpoint {
    None,
    Kept,
    Discarded,
}

impl Checkpoint {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Kept => "kept",
            Self::Discarded => "discarded",
        }
    }
}

impl DeploymentPlan {
    pub fn name(&self) -> String {
        format!("{} in {}", self.app, self.environment)
    }

    pub fn status(&self) -> Option<&Status> {
        self.live.as_deref().map(Live::status)
    }

    pub fn should_run(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.state == RunState::Running)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        match self.status().map(Status::phase) {
            None | Some(Phase::Undeployed) => Checkpoint::None,
            _ if self.steps.iter().any(|step| matches!(step, Step::Reset(_) | Step::Delete(_))) => {
                Checkpoint::Discarded
            }
            _ => Checkpoint::Kept,
        }
    }

    /// Whether a job that is up goes down and comes back.
    pub fn restarts(&self) -> bool {
        self.steps.contains(&Step::Stop)
            && self.brings_up()
            && self.status().is_some_and(|status| status.phase() == Phase::Up)
    }

    pub fn brings_up(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Start | Step::Resume))
    }

    pub fn watches(&self) -> bool {
        self.steps.contains(&Step::Wait)
    }

    pub fn awaited(&self) -> impl Iterator<Item = &GrantPlan> {
        self.grants.iter().filter(|grant| grant.awaited && self.blocked.is_none() && !self.on_hold)
    }

    pub fn grants_to_request(&self) -> impl Iterator<Item = &GrantPlan> {
        self.grants.iter().filter(|grant| grant.request && self.steps.contains(&Step::Grants))
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited().next().is_some() || self.is_put_off()
    }

    /// Until the time in `startFrom` is safely past, its source has settled in an earlier environment, or a topic is ready.
    pub fn is_put_off(&self) -> bool {
        self.awaited_time().is_some() || self.awaited_environment().is_some() || self.awaited_topic().is_some()
    }

    /// Unless it has a reason of its own to wait, which is then the topic's reason too.
    pub fn awaited_topic(&self) -> Option<&str> {
        let has_own_reason = self.awaited_time().is_some() || self.awaited_environment().is_some();
        self.awaited_topic.as_deref().filter(|_| !self.steps.is_empty() && !has_own_reason)
    }

    /// Where it waits for no grant either.
    pub fn only_awaited_topic(&self) -> Option<&str> {
        self.awaited_topic().filter(|_| self.awaited().next().is_none())
    }

    pub fn awaited_time(&self) -> Option<StartTime> {
        self.waiting_until.filter(|_| !self.steps.is_empty())
    }

    /// Whether the plan has anything to say about it.
    pub fn is_notable(&self) -> bool {
        self.action != Action::None
            || self.blocked.is_some()
            || self.orphaned
            || self.on_hold && self.differs()
            || self.is_waiting()
    }

    pub fn differs(&self) -> bool {
        self.sql_changes || !self.fields.is_empty() || self.drift.is_some()
    }

    /// It still says how the job differs from Git.
    pub fn do_nothing(&mut self) {
        self.action = Action::None;
        self.steps.clear();
        self.blocked = None;
        self.bookkeeping = None;
        self.edit_to_rehearse = None;
    }

    /// The first reason stands.
    pub fn block(&mut self, reason: Diagnostic) {
        self.steps.clear();
        self.blocked.get_or_insert(reason);
    }
}

impl AppPlan {
    /// Whether apply will write to the application itself.
    pub fn acts(&self) -> bool {
        self.action != Action::None && self.blocked.is_none()
    }

    /// Takes deployments out of the plan. Deleting the application would take them along, so it then stays.
    pub fn leave_out(&mut self, is_left_out: impl Fn(&DeploymentPlan) -> bool) -> Vec<DeploymentPlan> {
        let left_out: Vec<_> = self.deployments.extract_if(.., |plan| is_left_out(plan)).collect();
        self.setbacks_elsewhere.extend(left_out.iter().flat_map(DeploymentPlan::setbacks));
        if self.action == Action::Delete && !left_out.is_empty() {
            self.action = Action::None;
        }
        left_out
    }

    /// Takes the change to the application's own fields out of the plan.
    pub fn leave_itself_out(&mut self) {
        self.action = Action::None;
        self.fields.clear();
    }

    /// Blocks the application and every change to its deployments.
    pub fn block(&mut self, reason: &Diagnostic) {
        self.blocked.get_or_insert_with(|| reason.clone());
        for plan in self.deployments.iter_mut().filter(|plan| plan.action != Action::None) {
            plan.block(reason.clone());
        }
        for bookkeeping in self.deployments.iter_mut().filter_map(|plan| plan.bookkeeping.as_mut()) {
            bookkeeping.is_in_sync = false;
        }
    }
}

impl Plan {
    /// The plan that could not be made.
    pub fn failed(error: anyhow::Error) -> Self {
        Self(Draft { diagnostics: diagnostic::of_failure(error), ..Draft::default() })
    }

    /// The plan between two revisions that could not be made.
    pub fn failed_offline(error: anyhow::Error) -> Self {
        Self(Draft { offline: true, ..Self::failed(error).0 })
    }
}

impl Draft {
    pub fn finish(mut self) -> Plan {
        self.put_in_order();
        Plan(self)
    }

    /// Holds back each change that has to wait for another.
    pub fn put_in_order(&mut self) {
        self.hold_back_for_earlier_environments();
        while self.keep_topics_with_jobs() {
            self.hold_back_for_earlier_environments();
        }
    }

    /// Blocks the changes to these deployments, which are by application and environment.
    pub fn hold_back(&mut self, rolled_back: &HashSet<(String, String)>) {
        for plan in self.applications.iter_mut().flat_map(|app| &mut app.deployments) {
            if !plan.steps.is_empty()
                && !plan.only_ends_an_outage()
                && rolled_back.contains(&(plan.app.clone(), plan.environment.clone()))
            {
                let message = "this change was rolled back, and is not tried again until the commit changes";
                plan.block(Diagnostic::new(Rule::Failed, message));
            }
        }
    }

    pub fn deployments(&self) -> impl Iterator<Item = &DeploymentPlan> {
        self.applications.iter().flat_map(|app| &app.deployments)
    }

    pub fn has_work(&self) -> bool {
        self.applications.iter().any(AppPlan::acts)
            || self.deployments().any(|plan| !plan.steps.is_empty())
            || self.topics.iter().any(|plan| !plan.steps.is_empty())
    }

    pub fn is_waiting(&self) -> bool {
        self.deployments().any(DeploymentPlan::is_waiting)
    }

    /// The reasons for every block.
    pub fn blocks(&self) -> impl Iterator<Item = &Diagnostic> {
        let of_apps = self.applications.iter().filter_map(|app| app.blocked.as_ref());
        let of_topics = self.topics.iter().filter_map(|plan| plan.blocked.as_ref());
        of_apps.chain(self.deployments().filter_map(|plan| plan.blocked.as_ref())).chain(of_topics)
    }

    /// Whether `reason` is among the plan's own diagnostics, which are sorted.
    pub fn lists(&self, reason: &Diagnostic) -> bool {
        self.diagnostics.binary_search_by(|listed| listed.identity().cmp(&reason.identity())).is_ok()
    }

    /// Its diagnostics and the reasons for its blocks, each once.
    pub fn all_diagnostics(&self) -> Vec<Diagnostic> {
        let mut all = self.diagnostics.iter().chain(self.blocks()).cloned().collect();
        diagnostic::tidy(&mut all);
        all
    }

    pub fn has_errors(&self) -> bool {
        has_errors(&self.diagnostics) || self.blocks().next().is_some()
    }
}
