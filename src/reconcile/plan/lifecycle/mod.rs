//! Plans the change to a job that exists. This is where checkpoints are protected.
//!
//! `evidence` reads the job's markers, `state` makes one state of them, `consent` says what the user has agreed to,
//! and `decision` is the table that maps state, change and consent to what is done. The rest follows from that.

pub mod bookkeeping;
pub mod consent;
pub mod decision;
pub mod evidence;
mod explain;
mod fallbacks;
mod outlook;
pub mod ownership;
mod predecessor;
pub mod questions;
pub mod state;
mod steps;
#[cfg(test)]
mod tests;
pub mod trials;

use std::collections::BTreeMap;

use self::consent::{Accepted, Ground, Tokens, mark_of_token};
use self::decision::{Change, Decision, Edit, Guard, Obstacle, Outlook};
use self::evidence::{AnnouncedReset, Evidence};
use self::state::Viewpoint;
use self::steps::Circumstances;
use super::{Action, DeploymentHistory, DeploymentPlan, DiscardForEdit, Drift, Inputs, Step};
use crate::base::diagnostic::Diagnostic;
use crate::platform::Phase;
use crate::project::DesiredDeployment;
use crate::project::manifest::RunState;
use crate::reconcile::observe::{Live, Readiness, Source, is_elsewhere};
use crate::reconcile::receipt::{Mark, Progress};
use crate::reconcile::stamp::Version;
use crate::sql::{Judgement, Verdict};

/// One job, and what Git wants of it.
pub struct Case<'a> {
    inputs: Inputs<'a>,
    wanted: &'a DesiredDeployment,
    live: &'a Live,
    readiness: &'a Readiness,
    history: &'a DeploymentHistory,
    evidence: Evidence<'a>,
}

impl<'a> Case<'a> {
    pub fn new(inputs: Inputs<'a>, wanted: &'a DesiredDeployment, live: &'a Live, readiness: &'a Readiness) -> Self {
        let history = inputs.history.of(wanted.app.short_name(), &wanted.environment);
        let evidence = Evidence::new(live, live.receipt.as_ref(), inputs.observed.now);
        Self { inputs, wanted, live, readiness, history, evidence }
    }

    /// Fills `plan` in, unless the decision is to create the job.
    pub fn plan(&self, plan: &mut DeploymentPlan, notices: &mut Vec<Diagnostic>) -> Decision {
        let state = state::classify(Some(&self.evidence), &self.viewpoint());
        let (edit, judgement) = self.edit();
        let change = Change { edit, run: self.wanted.manifest().state };
        let accepted = self.accepted_tokens();
        let consent = consent::consent(accepted, &self.evidence, self.wanted, edit);
        let decision = decision::decide(state, change, consent, self.guard());
        if decision == Decision::Create {
            return decision;
        }

        let circumstances =
            Circumstances { status: self.live.status(), run: change.run, script_changes: self.script_changes() };
        plan.steps = steps::steps(decision, circumstances);
        plan.recovery = self.recovery(decision, &plan.steps);
        plan.action = match decision {
            _ if edit == Edit::Cluster => Action::Replace,
            Decision::Keep => Action::None,
            _ => Action::Update,
        };
        if let Decision::Block(obstacle) = decision {
            plan.blocked = Some(self.explain_obstacle(obstacle, judgement.as_ref()));
        }
        if matches!(self.inputs.observed.source, Source::Platform) {
            plan.token = Some(self.tokens().fresh());
        }
        plan.sql_changes = self.live.hash != self.wanted.script.hash;
        plan.trials = self.trials();
        plan.discard_for_edit = self.discard_for_edit(decision);
        plan.was_cut_short = self.evidence.has_open_receipt();
        plan.fields = self.fields();
        plan.drift = self.drift(state, edit, decision);
        plan.cautions = self.cautions(state, decision, consent, judgement.as_ref(), plan);
        self.add_replay(state, decision, plan);
        if accepted.discard_state.is_none() {
            plan.edit_to_rehearse = judgement.as_ref().and_then(Judgement::edit_to_rehearse).cloned();
        }
        plan.resume = judgement.filter(|judgement| self.script_changes() || judgement.verdict != Verdict::Compatible);
        self.complete_markers(plan, decision, accepted);
        plan.stale_token_keys = self.stale_token_keys(accepted);
        notices.extend(self.notices(plan));
        decision
    }

    fn viewpoint(&self) -> Viewpoint<'_> {
        Viewpoint {
            project: if self.inputs.overrides.take_over { None } else { Some(self.inputs.project_name()) },
            commit: self.inputs.commit,
            wanted_script: self.wanted_mark(),
            is_never_committed: self.history.is_never_committed,
        }
    }

    fn guard(&self) -> Guard {
        match (self.wanted.protected, self.inputs.overrides.overwrite_drift) {
            (false, _) => Guard::Open,
            (true, false) => Guard::Protected,
            (true, true) => Guard::Overwriting,
        }
    }

    fn edit(&self) -> (Edit, Option<Judgement>) {
        if self.moves() {
            (Edit::Cluster, None)
        } else if self.saves_script() && self.has_checkpoint() && self.moves_start() {
            (Edit::Start, None)
        } else if self.saves_script() && self.has_checkpoint() && self.live.config().has_sql() {
            let (outlook, judgement) = self.judge();
            (Edit::Script(outlook), Some(judgement))
        } else if self.saves_script() {
            (Edit::Script(Outlook::Resumes), None)
        } else if self.records_run_state() {
            (Edit::Stamp, None)
        } else if self.resizes() {
            (Edit::Size, None)
        } else {
            (Edit::None, None)
        }
    }

    fn wanted_mark(&self) -> Mark {
        Mark::of_script(&self.wanted.script.hash, self.wanted.generate_tables())
    }

    fn script_changes(&self) -> bool {
        self.live.hash != self.wanted.script.hash || self.live.config().generate_tables != self.wanted.generate_tables()
    }

    /// A save of the same script counts too, since it generates the tables anew.
    fn saves_script(&self) -> bool {
        self.script_changes() || self.takes_over() || self.evidence.announced_reset() != AnnouncedReset::None
    }

    fn takes_over(&self) -> bool {
        state::is_of_another(self.inputs.project_name(), &self.evidence)
    }

    fn resizes(&self) -> bool {
        self.wanted.size().is_some_and(|size| !self.live.config().has_size(size))
    }

    fn moves(&self) -> bool {
        self.readiness.clusters.as_deref().is_some_and(|clusters| is_elsewhere(self.wanted, self.live, clusters))
    }

    fn has_checkpoint(&self) -> bool {
        self.live.status().phase() != Phase::Undeployed
    }

    fn has_failed_before(&self) -> bool {
        self.evidence.failed_scripts().contains(&self.wanted_mark())
    }

    /// In a protected environment the stamp says when Git wants a job halted, so that even without a receipt,
    /// starting it again is not taken for undoing a stop made by hand.
    fn records_run_state(&self) -> bool {
        let (run, is_up) = (self.wanted.manifest().state, self.live.status().phase() == Phase::Up);
        let is_adopted_at_rest = self.evidence.stamp().is_none() && !is_up;
        let stays_up = is_up && run == RunState::Running;
        let regenerates_tables = self.live.config().generate_tables && self.readiness.stamped_catalog.is_some();
        self.wanted.protected
            && self.evidence.stamped_run_state() != run
            && !is_adopted_at_rest
            && !stays_up
            && !regenerates_tables
    }

    fn tokens(&self) -> Tokens<'_> {
        Tokens { evidence: self.evidence, wanted: self.wanted, withdrawn: &self.history.withdrawn_tokens }
    }

    fn accepted_tokens(&self) -> Accepted {
        let accept = |token: &Option<String>| {
            let token = token.as_ref()?;
            let counts = match &self.inputs.observed.source {
                Source::Platform => self.tokens().accepts(token),
                Source::Revision { tokens } => !tokens.contains(token),
            };
            counts.then(|| mark_of_token(token))
        };
        let manifest = self.wanted.manifest();
        Accepted { discard_state: accept(&manifest.discard_state), try_resume: accept(&manifest.try_resume) }
    }

    fn discard_for_edit(&self, decision: Decision) -> Option<DiscardForEdit> {
        if !self.has_checkpoint() || decision.discard_consent().is_none() {
            None
        } else if self.script_changes() {
            Some(DiscardForEdit::Begins)
        } else if self.evidence.announced_reset() == AnnouncedReset::Due && self.evidence.previous().is_some() {
            Some(DiscardForEdit::Finishes)
        } else {
            None
        }
    }

    fn may_start_afresh(&self, decision: Decision) -> bool {
        use Obstacle::{Ambiguous, Doubtful, Incompatible, MovedStart, NeedsConsent, Stale};
        let asks_consent = matches!(
            decision,
            Decision::Block(NeedsConsent | Incompatible | Doubtful | Stale | Ambiguous | MovedStart)
        );
        let discards = self.has_checkpoint() && decision.discard_consent().is_some();
        (asks_consent || discards) && self.wanted.manifest().state != RunState::Undeployed
    }

    /// Gives the stamp and the receipt of this run what they must remember.
    fn complete_markers(&self, plan: &mut DeploymentPlan, decision: Decision, accepted: Accepted) {
        let ground = decision.discard_consent().map(|consent| consent.ground());
        let mut failed_scripts = self.evidence.failed_scripts();
        failed_scripts.retain(|script| *script != self.wanted_mark());
        let spent_tokens = self.evidence.spent_tokens();
        let saves = plan.steps.iter().any(|step| matches!(step, Step::Save(_)));
        if let Some(target) = &mut plan.target {
            if !saves {
                // Should a fallback be saved, the receipt must still know it for this run's.
                target.stamp.save = Some(self.live.save());
            }
            if let (Some(token), Decision::Save) = (accepted.try_resume, decision) {
                target.stamp.spent_tokens.push(token);
                plan.recovery.try_token = Some(token);
            }
            // The new stamp replaces the only trace of that reset, which may have happened.
            let abandoned = self.evidence.token_in_doubt().filter(|token| ground != Some(Ground::Token(*token)));
            target.stamp.spent_tokens.extend(abandoned.iter().chain(&spent_tokens));
            target.stamp.failed_scripts = failed_scripts;
            target.stamp.settled_scripts = self.evidence.settled_scripts();
            let previous = self.script_to_remember(decision);
            target.stamp.previous_schemas = self.own_schemas_of(&previous);
            target.stamp.previous = Some(previous);
            target.stamp.reset_by_policy = ground == Some(Ground::Policy);
            if let Some(Ground::Token(token)) = ground {
                target.stamp.reset_token = Some(token);
            }
        }
        if let Some(bookkeeping) = &mut plan.bookkeeping {
            let stays_unproven = !saves && (self.evidence.is_known_unsettled() || self.evidence.may_be_unsettled());
            bookkeeping.is_in_sync = decision == Decision::Keep;
            bookkeeping.is_script_unproven = self.script_changes() || self.evidence.is_known_unsettled();
            bookkeeping.script_edited_by_hand = (plan.drift == Some(Drift::Edited)).then(|| self.live.script_mark());
            let receipt = &mut bookkeeping.receipt;
            receipt.from = if stays_unproven { bookkeeping::unknown_save() } else { self.live.save() };
            receipt.spent_tokens = spent_tokens;
            receipt.taken_from = self.evidence.taken_from(receipt.project);
            receipt.failed_script = self.evidence.failed_scripts().first().copied();
            if matches!(self.evidence.announced_reset(), AnnouncedReset::Due | AnnouncedReset::Unknown) {
                // Until this run has saved, the stamp's announcement still stands.
                receipt.progress = Progress::Resetting;
            }
        }
    }

    /// The `previous` of the new stamp: before a discard the script that wrote the checkpoint, and otherwise the last
    /// one that is known to have run.
    fn script_to_remember(&self, decision: Decision) -> Version {
        let commit = self.evidence.stamp().and_then(|stamp| stamp.commit.clone());
        let present = Version { sql: self.live.hash.clone(), commit, is_before_reset: false };
        let earlier = if self.evidence.announced_reset() == AnnouncedReset::Due {
            self.evidence.previous()
        } else if self.has_checkpoint() && decision.discard_consent().is_some() || self.wants_previous_script() {
            None
        } else {
            self.evidence.way_back()
        };
        earlier.cloned().unwrap_or(present)
    }

    /// By topic of the project's own, the schema versions with which `script` was saved.
    fn own_schemas_of(&self, script: &Version) -> BTreeMap<String, String> {
        let Some(stamp) = self.evidence.stamp() else { return BTreeMap::new() };
        let mut schemas =
            if script.sql == self.live.hash { stamp.schemas.clone() } else { stamp.previous_schemas.clone() };
        schemas.retain(|topic, _| self.readiness.own_topics.contains(topic));
        schemas
    }
}
