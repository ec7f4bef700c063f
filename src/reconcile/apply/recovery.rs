//! Gets the old job running again after a change has failed, by the fallbacks that the plan has printed.
//!
//! Invariant: no checkpoint is discarded to get out of trouble. Only where the plan has already
//! discarded it, with consent, is the old SQL started afresh. What could not be read is never rolled back.

use super::job::DeployedJob;
use super::rollout::Rollout;
use super::{Ending, Event, Outcome, Trouble};
use crate::base::text::random_hex;
use crate::platform::{ErrorKind, JobConfig, Phase, Status};
use crate::reconcile::plan::{Action, DiscardConsent, FallbackJob, FallbackScript, Step};
use crate::reconcile::receipt::Mark;
use crate::reconcile::stamp::{Stamp, without_stamp};

/// What became of the fallbacks.
enum Rollback {
    /// An old job runs again.
    Done,
    NothingToGoBackTo,
    Failed(Trouble),
}

impl Rollout<'_> {
    pub(super) async fn recover(&mut self, trouble: Trouble, ending: Ending) -> Ending {
        let why = self.explain(&trouble).await;
        let outcome = match trouble {
            Trouble::Interrupted => Outcome::Interrupted,
            Trouble::Unreadable(_) => Outcome::Unreadable,
            _ => Outcome::Failed,
        };
        let deletes = self.plan.action == Action::Delete;
        let ending = Ending { next: self.applier.again(&ending), ..ending };
        match trouble {
            Trouble::Unreadable(_) if self.is_disturbed => self.leave_unread(ending.because(outcome, why)),
            Trouble::JobMisbehaved(_) if !self.is_disturbed && self.plan.watches() => {
                Ending { is_down: true, next: Some(ending.command("logs")), ..ending }.because(outcome, why)
            }
            _ if deletes && self.is_disturbed && !self.is_up().await => {
                ending.because(outcome, format!("{why}; {}", Ending::NOT_DELETED))
            }
            Trouble::Interference(_) if self.is_disturbed && self.plan.should_run() => {
                if self.has_come_up {
                    // Whoever has halted it since meant to, so no later run is to finish this one.
                    self.note_end().await;
                }
                let ending = Ending { is_down: !self.is_up().await, next: Some(ending.command("plan")), ..ending };
                ending.because(outcome, format!("{why}; it was left as it is"))
            }
            Trouble::Interference(_) => ending.because(outcome, why),
            _ if !self.is_disturbed => ending.because(outcome, why).left_as_found(self.plan),
            _ if !self.plan.should_run() => ending.because(outcome, why),
            _ => self.roll_back_and_report(&trouble, why, Ending { outcome, ..ending }).await,
        }
    }

    async fn explain(&self, trouble: &Trouble) -> String {
        if let (Trouble::JobMisbehaved(_), Some(job)) = (trouble, &self.job)
            && let Some(cause) = job.cause().await
        {
            return format!("{trouble}: {cause}");
        }
        trouble.to_string()
    }

    fn leave_unread(&self, ending: Ending) -> Ending {
        let is_still_up = |job: &DeployedJob| job.health.status.phase() == Phase::Up && !job.has_unanswered_stop();
        let was_last_seen_up = self.job.as_ref().is_some_and(is_still_up);
        let message = format!("{}; nothing was rolled back", ending.message.as_deref().unwrap_or_default());
        Ending { is_down: self.plan.should_run() && !was_last_seen_up, message: Some(message), ..ending }
    }

    async fn roll_back_and_report(&mut self, trouble: &Trouble, why: String, ending: Ending) -> Ending {
        if !self.plan.recovery.fallbacks.is_empty() {
            self.announce("roll back");
        }
        let caught_up = self.catch_up().await;
        let failed_script = self.script_to_blame(trouble);
        let rollback = match caught_up {
            Ok(()) => self.roll_back(failed_script).await.unwrap_or_else(Rollback::Failed),
            Err(trouble) => Rollback::Failed(trouble),
        };
        if let (Some(script), Rollback::NothingToGoBackTo | Rollback::Failed(_)) = (failed_script, &rollback) {
            self.note_failure(script).await;
        }
        let lost = if self.goes_afresh().is_some() { "; its state is gone, and does not come back" } else { "" };
        let outcome = ending.outcome;
        match rollback {
            Rollback::Done if outcome == Outcome::Interrupted => {
                ending.because(outcome, format!("{why}; the old job runs again{lost}"))
            }
            Rollback::Done => Ending { next: Some(ending.command("plan")), ..ending }
                .because(Outcome::RolledBack, format!("{why}; the old job runs again{lost}")),
            Rollback::NothingToGoBackTo => {
                let advice = if self.plan.recovery.lacks_previous_script {
                    "; the script before it is not in this clone, so revert the change in Git"
                } else {
                    ""
                };
                Ending { is_down: true, ..ending }.because(outcome, format!("{why}{advice}{lost}"))
            }
            Rollback::Failed(second @ Trouble::Unreadable(_)) => {
                let was_last_seen_up = self.job.as_ref().is_some_and(|job| job.health.is_running_well());
                Ending { is_down: !was_last_seen_up, ..ending }
                    .because(Outcome::Failed, format!("{why}; the rollback was not seen through: {second}{lost}"))
            }
            Rollback::Failed(second) => Ending { is_down: true, ..ending }
                .because(Outcome::Failed, format!("{why}; the rollback failed too: {second}{lost}")),
        }
    }

    /// A signal, or a platform that is away, says nothing against the script. Nor does an outage of one that has settled.
    fn script_to_blame(&self, trouble: &Trouble) -> Option<Mark> {
        let is_its_fault = match trouble {
            // Whatever went wrong, a retry must not cost a second checkpoint.
            _ if self.has_discarded => true,
            Trouble::JobMisbehaved(_) => self.attempted.is_some() || self.plan.recovery.is_unproven,
            Trouble::Platform(error) => error.kind == ErrorKind::Refused && self.attempted.is_some(),
            _ => false,
        };
        let target = self.plan.target.as_ref()?;
        let script = target.script_mark();
        let is_new =
            self.plan.recovery.is_unproven || self.plan.live.as_ref().is_none_or(|live| live.script_mark() != script);
        (is_its_fault && is_new).then_some(script)
    }

    async fn is_up(&mut self) -> bool {
        let Some(job) = &self.job else { return false };
        let is_up = self.applier.client.health(&job.uid).await.is_ok_and(|health| health.status.phase() == Phase::Up);
        if is_up {
            self.note_up();
        }
        is_up
    }

    /// The leave to start a fallback afresh, once the checkpoint that the job had is gone.
    fn goes_afresh(&self) -> Option<DiscardConsent> {
        let had_none = self.plan.status().is_some_and(|status| status.phase() == Phase::Undeployed);
        if self.has_discarded || had_none { self.plan.recovery.afresh } else { None }
    }

    async fn roll_back(&mut self, failed_script: Option<Mark>) -> Result<Rollback, Trouble> {
        let mut rollback = Rollback::NothingToGoBackTo;
        for fallback in &self.plan.recovery.fallbacks {
            let fallback = if self.goes_afresh().is_some() { fallback.started_afresh() } else { &fallback.as_it_was };
            match self.restore(fallback, failed_script).await {
                Ok(()) => {
                    self.note_rollback(fallback.script_mark, failed_script).await;
                    return Ok(Rollback::Done);
                }
                Err(hands_off @ (Trouble::Interference(_) | Trouble::Unreadable(_))) => return Err(hands_off),
                Err(trouble) => rollback = Rollback::Failed(trouble),
            }
            self.catch_up().await?;
        }
        match rollback {
            Rollback::Failed(_) => self.put_back_what_was_found().await?,
            // New SQL that is left to restart in a loop would end up Failed, and might then refuse the fix.
            Rollback::NothingToGoBackTo
                if failed_script.is_some() && self.job.as_ref().is_some_and(|job| job.health.is_failing()) =>
            {
                self.stop().await?;
            }
            Rollback::NothingToGoBackTo | Rollback::Done => {}
        }
        Ok(rollback)
    }

    async fn catch_up(&mut self) -> Result<(), Trouble> {
        if let Some(job) = &mut self.job {
            job.catch_up(self.attempted.as_ref()).await?;
            let resets = self.plan.steps.iter().any(|step| matches!(step, Step::Reset(_)));
            self.has_discarded |= resets && job.health.status == Status::Undeployed;
        }
        Ok(())
    }

    async fn restore(&mut self, fallback: &FallbackJob, failed_script: Option<Mark>) -> Result<(), Trouble> {
        if self.receipt.is_none() {
            self.note_beginning().await;
        }
        let mut stamp = Stamp { save: Some(self.save), ..fallback.stamp.clone() };
        if let Some(script) = failed_script {
            stamp.failed_scripts.retain(|earlier| *earlier != script);
            stamp.failed_scripts.insert(0, script);
            stamp.spent_tokens.splice(..0, self.plan.recovery.try_token);
        }
        let config = if let Some(consent) = self.goes_afresh() {
            self.clear(consent).await?;
            stamp.lineage = random_hex(8);
            stamp.previous = None;
            stamp.reset_token = self.target()?.stamp.reset_token;
            stamp.end_reset();
            self.with_stamp(stamp, &fallback.config)?
        } else if self.job()?.config.sql == fallback.config.sql {
            // Its SQL was never replaced, and a save would generate the tables anew.
            fallback.config.clone()
        } else {
            self.with_stamp(stamp, &fallback.config)?
        };

        let job = self.job()?;
        let is_in_place = job.config == config;
        if is_in_place && job.health.is_running_well() {
            // The stop did not take, though it still may.
            let may_be_stopped_late = job.may_be_stopped_late();
            self.note_up();
            return if may_be_stopped_late { self.settle().await } else { Ok(()) };
        }
        self.stop().await?;
        if !is_in_place {
            self.save_as_stamped(config).await?;
        }
        self.bring_up().await?;
        self.settle().await
    }

    /// An old script may not fit the tables that the new schemas of the project's topics would give it.
    async fn save_as_stamped(&mut self, config: JobConfig) -> Result<(), Trouble> {
        let stamp = Stamp::find(&config.sql, &self.job()?.uid).filter(|_| config.generate_tables);
        let applier = self.applier;
        let loan = applier.pins.lend(applier.client, self.plan, &stamp.unwrap_or_default().schemas).await;
        let saved = self.save(config).await;
        if let Some(loan) = loan {
            for (topic, trouble) in loan.give_back().await {
                let environment = &self.plan.environment;
                (applier.listener)(Event::Warning(&format!(
                    "the topic {topic} in {environment} got its old schema for a rollback, and keeps it until the next apply: {trouble}"
                )));
            }
        }
        saved
    }

    fn with_stamp(&mut self, stamp: Stamp, config: &JobConfig) -> Result<JobConfig, Trouble> {
        let stamp = Stamp { deployment: self.job()?.uid.clone(), ..stamp };
        Ok(JobConfig { sql: stamp.on_top_of(&config.sql), ..config.clone() })
    }

    /// Leaves an undeployed job on the cluster that it was found on.
    async fn clear(&mut self, consent: DiscardConsent) -> Result<(), Trouble> {
        if self.job.is_some() {
            self.stop().await?;
        }
        let found = self.plan.live.as_ref().map(|live| &live.deployment);
        match found.and_then(|deployment| deployment.cluster_id.as_ref()) {
            Some(cluster_id) if self.plan.steps.iter().any(|step| matches!(step, Step::Delete(_))) => {
                if self.job.is_some() {
                    self.delete(consent).await?;
                }
                self.create(cluster_id).await
            }
            _ if self.job()?.health.status == Status::Undeployed => Ok(()),
            _ => self.job()?.reset(consent).await,
        }
    }

    /// A run must not end on a third script that does not even work.
    async fn put_back_what_was_found(&mut self) -> Result<(), Trouble> {
        let Some(live) = &self.plan.live else { return Ok(()) };
        let target = self.target()?;
        let Some(job) = &self.job else { return Ok(()) };
        let as_found = self.plan.recovery.fallbacks.iter().find(|fallback| fallback.script == FallbackScript::AsFound);
        let (mut config, stamp) = match (as_found.and_then(|found| found.from_start_time.as_ref()), self.goes_afresh())
        {
            (Some((_, started)), Some(_)) => (started.config.clone(), Some(started.stamp.clone())),
            _ => (live.config().clone(), Stamp::find(&live.config().sql, &live.deployment.uid)),
        };
        let script = without_stamp(&job.config.sql);
        if !job.config.has_sql() || script == without_stamp(&config.sql) || script == target.script.text {
            return Ok(());
        }
        if self.goes_afresh().is_some()
            && let Some(mut stamp) = stamp
        {
            // The checkpoint that it announced the end of is gone.
            stamp.lineage = random_hex(8);
            stamp.save = Some(self.save);
            stamp.end_reset();
            config = self.with_stamp(stamp, &config)?;
        }
        self.announce("put back what it had");
        self.stop().await?;
        self.save_as_stamped(config).await?;
        if live.status().phase() == Phase::Up {
            self.job()?.bring_up().await?;
        }
        Ok(())
    }
}
