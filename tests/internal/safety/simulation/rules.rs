//! The rules of the lifecycle, checked after each run against what is true on the platform.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::platform::{Actor, Discard, JobFacts, Place, Proxy};
use super::repository::{ENVIRONMENTS, Script};
use super::{History, Ran, Release, Run};
use crate::local::sandbox::job::State;
use crate::reconcile::apply::Outcome;
use crate::reconcile::plan::{DeploymentPlan, Lineage, Step};

/// The lifecycle's 30 minutes, and the most that two clocks differ by here.
const WINDOW: Duration = Duration::from_secs(40 * 60);

/// What people have agreed to, and what flinkform has been shown.
#[derive(Default)]
pub struct Memory {
    /// The checkpoint that the job had when each token was printed.
    pub tokens: HashMap<String, Option<String>>,
    /// The job as it was when each token for a try was printed.
    pub tries: HashMap<String, JobFacts>,
    /// The script that a run last gave each job, unless Git may have taken up another since.
    pub saved: HashMap<Place, Script>,
    /// The checkpoint that each has cost.
    spent: HashMap<String, String>,
    /// Reset by hand since the last save, which leaves no trace for a token to go by.
    pub reset_unseen: HashSet<Place>,
    /// The scripts that a run has rolled back, and said so.
    pub rolled_back: HashMap<Place, Script>,
    /// The project that last deployed or adopted each job.
    pub owners: HashMap<Place, usize>,
    /// The uid of the application that has a property of another tool.
    pub has_foreign_property: Option<String>,
}

impl Memory {
    pub fn give(&mut self, token: &str, checkpoint: Option<String>) {
        self.spent.remove(token);
        self.tokens.insert(token.to_owned(), checkpoint);
    }

    /// A script that is pasted in the UI may replace the stamp.
    pub fn forget_what_only_the_stamp_knew(&mut self, place: &Place) {
        self.rolled_back.remove(place);
    }
}

/// A run, and the jobs before and after it.
pub struct Verdict<'a> {
    pub history: &'a mut History,
    pub run: &'a Run,
    pub ran: &'a Ran,
    pub before: &'a BTreeMap<Place, JobFacts>,
    pub changed_at: &'a HashMap<Place, Instant>,
    pub began: Instant,
    pub is_alone: bool,
}

impl Verdict<'_> {
    #[track_caller]
    fn require(&self, holds: bool, rule: &str, place: &Place) {
        assert!(holds, "{rule}: {place:?} in run {}\n{}", self.run.number, self.history.log.join("\n"));
    }

    fn planned(&self, (app, environment): &Place) -> Option<&DeploymentPlan> {
        self.ran.plan.as_ref()?.deployments().find(|plan| plan.app == *app && plan.environment == *environment)
    }

    fn wanted_script(&self, place: &Place) -> Option<Script> {
        Script::of(&self.planned(place)?.target.as_ref()?.script.text)
    }

    fn outcome(&self, (app, environment): &Place) -> Option<Outcome> {
        let mut endings = self.ran.endings.iter().flatten();
        endings
            .find(|ending| ending.app() == Some(app) && ending.environment.as_ref() == Some(environment))
            .map(|ending| ending.outcome)
    }

    pub fn check(mut self) {
        let (after, discards): (_, Vec<Discard>) = {
            let mut truth = self.history.truth.lock().unwrap();
            let own = truth.discards.extract_if(.., |discard| discard.actor == Actor::Run(self.run.number)).collect();
            (truth.jobs(), own)
        };
        for discard in &discards {
            self.check_discard(discard);
        }
        if self.is_alone {
            for (place, before) in self.before {
                self.check_job(place, before, after.get(place));
            }
        }
        self.remember(&after);
    }

    fn check_discard(&mut self, Discard { place, line, .. }: &Discard) {
        let started_by = self.history.truth.lock().unwrap().started_by[line];
        if started_by == Actor::Run(self.run.number) {
            let is_printed = self.planned(place).is_some_and(|plan| plan.recovery.afresh.is_some());
            return self.require(is_printed, "a fallback starts afresh only where the plan has said so", place);
        }
        let wish = &self.history.repository.wishes(self.run.commit)[self.run.project];
        let Some(keys) = wish.keys(&place.0, &place.1) else { return self.check_deletion(place) };
        let before = &self.before[place];
        let wanted = self.wanted_script(place);
        // The stamp of an unfinished reset looks the same whether or not it happened, and the job was started by hand.
        let receipt_tells = before.receipt.as_ref().is_some_and(|receipt| !receipt.contains("phase=resetting"))
            && self.history.receipts_are_reliable
            && self.run.release == Release::This;
        let is_recent = self.changed_at.get(place).is_some_and(|at| self.began - *at < WINDOW)
            || self.history.was_saved_lately(&before.sql);
        let looks_unfinished =
            before.sql.contains("pending=reset") && before.state != State::Running && !receipt_tells && is_recent;
        let cannot_tell = looks_unfinished || self.history.memory.reset_unseen.contains(place) || !self.is_alone;

        let token = keys.get("discardState").filter(|token| {
            let was_given_for = self.history.memory.tokens.get(*token);
            let is_for_this_line = was_given_for.is_some_and(|given| given.as_ref().is_none_or(|given| given == line));
            is_for_this_line && !self.history.memory.spent.contains_key(*token) || cannot_tell
        });
        let finishes_reset = before.sql.contains("consent=policy")
            && (started_by != Actor::Person || cannot_tell || !self.history.was_reset(before));
        // Another run may have saved its script before this one looked.
        let seen = self.planned(place).and_then(|plan| Script::of(plan.live.as_ref()?.script()));
        let edited = if self.is_alone { before.script } else { seen };
        let is_incompatible = wanted.map(|script| script.shape) != edited.map(|script| script.shape)
            || before.sql.contains("pending=reset") && wanted != before.script;
        let has_failed_before = wanted.is_some() && self.history.memory.rolled_back.get(place) == wanted.as_ref();
        let by_policy = wish.policy == "reset" && (is_incompatible && !has_failed_before || finishes_reset);
        self.require(token.is_some() || by_policy, "a checkpoint goes only with consent, which counts once", place);

        if wanted != before.script && self.is_alone {
            for earlier in ENVIRONMENTS.iter().take_while(|name| **name != place.1) {
                let earlier = (place.0.clone(), (*earlier).to_owned());
                let wants_it_too = wish
                    .keys(&earlier.0, &earlier.1)
                    .is_some_and(|own| own.get("sqlRevision") == keys.get("sqlRevision"));
                let has_it_now =
                    self.history.truth.lock().unwrap().jobs().get(&earlier).is_none_or(|job| job.script == wanted);
                let failed_there = self.history.memory.rolled_back.get(&earlier) == wanted.as_ref() && wanted.is_some();
                self.require(
                    !(wants_it_too && failed_there && !has_it_now),
                    "a discard waits for an earlier environment",
                    place,
                );
            }
        }
        if let Some(token) = token.cloned() {
            self.history.memory.spent.insert(token, line.clone());
        }
    }

    fn check_deletion(&self, place: &Place) {
        let repository = &self.history.repository;
        let wish_at = |commit| &repository.wishes(commit)[self.run.project];
        let is_behind = self.run.commit != repository.main
            && repository.line(repository.main).any(|commit| commit == self.run.commit);
        self.require(self.run.request.overrides.prune, "only --prune deletes", place);
        self.require(
            !is_behind || wish_at(self.run.commit) == wish_at(repository.main),
            "an older commit deletes nothing",
            place,
        );
        let is_own = self.history.memory.owners.get(place).is_none_or(|owner| *owner == self.run.project);
        self.require(is_own, "a project deletes only its own", place);
    }

    fn check_job(&self, place: &Place, before: &JobFacts, after: Option<&JobFacts>) {
        let has_steps = self.planned(place).is_some_and(|plan| !plan.steps.is_empty());
        if !has_steps {
            let is_as_it_was = after.is_some_and(|after| {
                (&after.sql, &after.size, after.stops) == (&before.sql, &before.size, before.stops)
            });
            return self.require(is_as_it_was, "apply runs the plan's steps and nothing else", place);
        }
        self.check_blocks(place, before);
        let (Some(outcome), Some(wanted)) = (self.outcome(place), self.wanted_script(place)) else { return };
        if let Some(script) = after.and_then(|after| after.script)
            && script != wanted
            && Some(script) != before.script
        {
            let has_settled = self.has_settled(before);
            let is_allowed = !has_settled && self.history.was_saved_lately(&before.sql) && outcome != Outcome::Applied;
            self.require(is_allowed, "a run ends on no third script", place);
        }
        let was_let_down = self.history.truth.lock().unwrap().let_down.contains(&(self.run.number, place.clone()));
        let is_explained = was_let_down
            || !before.is_well
            || self.run.proxy != Proxy::Faithful && !matches!(self.run.proxy, Proxy::ReadsFail(_));
        self.require(
            outcome != Outcome::RolledBack || is_explained,
            "what could not be read is not rolled back",
            place,
        );

        let should_run = self.planned(place).is_some_and(DeploymentPlan::should_run);
        let was_blind = matches!(self.run.proxy, Proxy::ReadsFail(_));
        if before.is_well && should_run && !was_blind {
            self.require(after.is_some_and(|after| after.is_well), "a change leaves a job running", place);
        }
    }

    /// For a job that the plan has steps for.
    fn check_blocks(&self, place: &Place, before: &JobFacts) {
        let wish = &self.history.repository.wishes(self.run.commit)[self.run.project];
        let (Some(keys), Some(plan)) = (wish.keys(&place.0, &place.1), self.planned(place)) else { return };
        let (memory, wanted) = (&self.history.memory, self.wanted_script(place));
        let has_settled = self.has_settled(before);
        let is_edited = memory.saved.get(place).is_some_and(|saved| before.script != Some(*saved));
        if wish.protected.contains(&place.1.as_str()) && !self.run.request.overrides.overwrite_drift {
            let undoes_edit =
                is_edited && wanted != before.script && plan.steps.iter().any(|step| matches!(step, Step::Save(_)));
            self.require(!(has_settled && undoes_edit), "an edit by hand in a protected environment stays", place);
        }

        let is_sound = before.is_well
            || has_settled && !is_edited && before.state == State::Stopped && self.has_run_well(place, before);
        let is_incompatible = wanted.map(|script| script.shape) != before.script.map(|script| script.shape);
        if is_sound && is_incompatible && plan.steps.contains(&Step::Save(Lineage::Kept)) {
            let token = keys.get("tryResume").and_then(|token| memory.tries.get(token));
            let is_allowed = wish.policy == "try"
                || token.is_some_and(|then| then.script == before.script || then.sql.contains("pending=reset"));
            self.require(is_allowed, "an incompatible edit is tried only with consent to that very change", place);
        }
    }

    fn has_settled(&self, job: &JobFacts) -> bool {
        job.receipt.as_ref().is_some_and(|receipt| receipt.contains("phase=settled"))
            && self.history.receipts_are_reliable
            && self.run.release == Release::This
    }

    /// Whether a run has seen its present script come up.
    fn has_run_well(&self, place: &Place, job: &JobFacts) -> bool {
        self.history.memory.saved.contains_key(place)
            && job.receipt.as_ref().is_some_and(|receipt| receipt.contains("run=running"))
    }

    fn remember(&mut self, after: &BTreeMap<Place, JobFacts>) {
        for (place, job) in after {
            let was_saved = self.before.get(place).is_none_or(|before| before.sql != job.sql);
            let (outcome, wanted) = (self.outcome(place), self.wanted_script(place));
            let memory = &mut self.history.memory;
            if was_saved {
                memory.owners.entry(place.clone()).or_insert(self.run.project);
                memory.rolled_back.remove(place);
            }
            match (job.script, outcome) {
                (Some(script), Some(Outcome::Applied)) if was_saved && self.is_alone => {
                    _ = memory.saved.insert(place.clone(), script)
                }
                _ if was_saved || wanted == job.script && memory.saved.get(place) != wanted.as_ref() => {
                    _ = memory.saved.remove(place)
                }
                _ => {}
            }
            if was_saved && self.before.get(place).is_some_and(|before| lineage(before) != lineage(job)) {
                memory.reset_unseen.remove(place);
            }
            if let (Some(Outcome::RolledBack), Some(wanted), Release::This) = (outcome, wanted, self.run.release)
                && was_saved
                && self.is_alone
                && wanted.threshold > super::FIRST_POISON
            {
                memory.rolled_back.insert(place.clone(), wanted);
            }
        }
        self.history.memory.owners.retain(|place, _| after.contains_key(place));
    }
}

fn lineage(job: &JobFacts) -> Option<&str> {
    job.sql.split_once(" state=")?.1.split(' ').next()
}
