//! The order of an application's changes, and what a later one has to wait for.

use super::{Action, AppPlan, Checkpoint, DeploymentPlan, Draft};
use crate::base::diagnostic::{Diagnostic, Rule};

/// One thing on the platform that a plan changes.
#[derive(Clone, Copy)]
pub enum Resource<'a> {
    /// The application's own fields.
    Application,
    Deployment(&'a DeploymentPlan),
}

/// How the edit of a later environment has fared in this one.
#[derive(Debug, Clone)]
pub struct Trial {
    pub later_environment: String,
    /// This environment wants the same edit now.
    pub is_wanted_here: bool,
    pub failure: Option<SetbackKind>,
}

/// A discard for new SQL, which waits for the earlier environments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiscardForEdit {
    Begins,
    /// An earlier run has begun it, so the job is down meanwhile.
    Finishes,
}

/// An environment in which the edit of a later one has not come through.
#[derive(Debug, Clone)]
pub struct Setback {
    environment: String,
    later_environment: String,
    kind: SetbackKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum SetbackKind {
    #[strum(to_string = "is blocked")]
    Blocked,
    #[strum(to_string = "waits for a grant")]
    Waiting,
    #[strum(to_string = "waits for its start time")]
    WaitingForTime,
    #[strum(to_string = "waits for a still earlier environment")]
    WaitingForEnvironment,
    #[strum(to_string = "waits for a topic")]
    WaitingForTopic,
    #[strum(to_string = "has failed")]
    Failed,
    /// The edit may not be to blame.
    #[strum(to_string = "is down")]
    Outage,
    #[strum(to_string = "could not be read")]
    Unreadable,
}

impl AppPlan {
    /// What apply has to do or to report, in its order.
    pub fn resources(&self) -> impl Iterator<Item = Resource<'_>> {
        let own = matches!(self.action, Action::Create | Action::Update).then_some(Resource::Application);
        let has_news =
            |plan: &&DeploymentPlan| plan.action != Action::None || plan.blocked.is_some() || plan.is_waiting();
        own.into_iter().chain(self.deployments.iter().filter(has_news).map(Resource::Deployment))
    }
}

impl DeploymentPlan {
    pub fn is_found_down(&self) -> bool {
        self.should_run() && self.live.as_ref().is_some_and(|live| !live.health.is_running_well())
    }

    pub fn left_down_by(&self, restriction: &str) -> Diagnostic {
        let message = format!("{} is not running, and {restriction} leaves it out", self.name());
        let hint = format!("`flinkform plan --app {} --env {}` shows what it needs", self.app, self.environment);
        Diagnostic::new(Rule::Unhealthy, message).hint(hint)
    }

    /// Such a plan risks nothing, so it does not wait for an earlier environment.
    pub fn only_ends_an_outage(&self) -> bool {
        self.is_found_down() && !self.sql_changes && self.checkpoint() != Checkpoint::Discarded
    }

    /// Whether it is skipped once `earlier` has failed in this run.
    pub fn is_skipped_after(&self, earlier: &Self) -> bool {
        let was_an_outage = earlier.only_ends_an_outage() && !earlier.recovery.is_unproven;
        let finishes_reset = self.discard_for_edit == Some(DiscardForEdit::Finishes);
        !(self.only_ends_an_outage() || finishes_reset && was_an_outage)
    }

    /// As things stand before this run.
    pub fn setbacks(&self) -> Vec<Setback> {
        let is_blocked = self.blocked.is_some() && self.sql_changes;
        let is_waiting = self.awaited().next().is_some() && self.sql_changes;
        let mut setbacks = Vec::new();
        for Trial { later_environment, is_wanted_here, failure } in &self.trials {
            let kind = match failure {
                Some(kind) => *kind,
                None if *is_wanted_here && is_blocked => SetbackKind::Blocked,
                None if *is_wanted_here && is_waiting => SetbackKind::Waiting,
                None if *is_wanted_here && self.awaited_time().is_some() => SetbackKind::WaitingForTime,
                None if *is_wanted_here && self.awaited_environment().is_some() => SetbackKind::WaitingForEnvironment,
                None if *is_wanted_here && self.awaited_topic().is_some() => SetbackKind::WaitingForTopic,
                None => continue,
            };
            setbacks.push(Setback {
                environment: self.environment.clone(),
                later_environment: later_environment.clone(),
                kind,
            });
        }
        setbacks
    }

    /// If such a try fails, apply itself skips the later environments.
    pub fn tries_edit_of(&self, later_environment: &str) -> bool {
        self.trials.iter().any(|trial| trial.is_wanted_here && trial.later_environment == later_environment)
            && !self.steps.is_empty()
            && !self.is_waiting()
            && (self.brings_up() || !self.should_run() || self.watches())
    }

    fn waits_for(&self, setback: &Setback) -> bool {
        let is_in_the_way = match self.discard_for_edit {
            Some(DiscardForEdit::Begins) => true,
            Some(DiscardForEdit::Finishes) => setback.kind != SetbackKind::Outage,
            None => false,
        };
        let acts_in_this_run = !self.steps.is_empty() && !self.is_put_off();
        is_in_the_way && acts_in_this_run && setback.later_environment == self.environment
    }
}

impl Draft {
    /// A change waits as `after` says, and a checkpoint is not discarded for SQL that has not come through in an
    /// earlier environment.
    pub(super) fn hold_back_for_earlier_environments(&mut self) {
        for app in &mut self.applications {
            let mut setbacks = app.setbacks_elsewhere.clone();
            for position in 0..app.deployments.len() {
                let (earlier, rest) = app.deployments.split_at_mut(position);
                let plan = &mut rest[0];
                if let Some(after) = &mut plan.after {
                    after.is_part_of_run = earlier.iter().any(|earlier| after.is_met_by(earlier));
                }
                if let Some(setback) = setbacks.iter().find(|setback| plan.waits_for(setback)) {
                    plan.block(waiting_for(plan, setback));
                }
                let own = plan.setbacks();
                setbacks.extend(own.into_iter().filter(|setback| !plan.tries_edit_of(&setback.later_environment)));
            }
        }
    }
}

fn waiting_for(plan: &DeploymentPlan, Setback { environment, kind, .. }: &Setback) -> Diagnostic {
    let message =
        format!("{} keeps its checkpoint for now, because the same edit {kind} in {environment}", plan.name());
    let selection = format!("--app {} --env {environment}", plan.app);
    let hint = match kind {
        SetbackKind::Blocked
        | SetbackKind::Waiting
        | SetbackKind::WaitingForTime
        | SetbackKind::WaitingForEnvironment
        | SetbackKind::WaitingForTopic
        | SetbackKind::Unreadable => {
            format!("get it through there first; `flinkform plan {selection}` says how")
        }
        SetbackKind::Outage => {
            format!("bring it up there first, with `flinkform resume {selection}`, which gives the cause if that fails")
        }
        SetbackKind::Failed => {
            format!("mend the SQL, or get it to run there first; see `flinkform logs {selection}`")
        }
    };
    Diagnostic::new(Rule::EarlierEnvironment, message).hint(hint)
}
