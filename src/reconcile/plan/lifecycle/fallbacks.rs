//! What a run goes back to if the job does not come up. The plan prints each.

use super::Case;
use super::consent::DiscardConsent;
use super::decision::Decision;
use super::evidence::AnnouncedReset;
use crate::platform::JobConfig;
use crate::project::manifest::RunState;
use crate::reconcile::plan::{Fallback, FallbackJob, FallbackScript, FallbackStart, Recovery, Step};
use crate::reconcile::receipt::Mark;
use crate::reconcile::stamp::{self, Stamp};
use crate::sql::replay::{JobMemory, started_from};
use crate::sql::{self, JobScript};

impl Case<'_> {
    pub(super) fn recovery(&self, decision: Decision, steps: &[Step]) -> Recovery {
        if steps.is_empty() || self.wanted.manifest().state != RunState::Running {
            return Recovery::default();
        }
        let may_be_unsettled = self.evidence.may_be_unsettled() || self.evidence.is_known_unsettled();
        let afresh = self.leave_to_start_afresh(decision);
        let mut fallbacks: Vec<Fallback> = self.as_found(decision).into_iter().chain(self.previous()).collect();
        if afresh.is_some() {
            for fallback in &mut fallbacks {
                fallback.from_start_time = self.started_from_wanted_time(&fallback.as_it_was);
            }
        }
        Recovery {
            fallbacks,
            afresh,
            try_token: None,
            is_unproven: may_be_unsettled && !self.script_changes(),
            lacks_previous_script: self.evidence.way_back().is_some() && self.history.previous.is_none(),
            own_topics: self.readiness.own_topics.clone(),
        }
    }

    /// Once the job has no checkpoint, all that a fallback can discard is what the failed script wrote in this run.
    fn leave_to_start_afresh(&self, decision: Decision) -> Option<DiscardConsent> {
        (decision.discard_consent().is_some() || !self.has_checkpoint()).then(DiscardConsent::nothing_to_lose)
    }

    fn as_found(&self, decision: Decision) -> Option<Fallback> {
        let changes_it = match decision {
            Decision::Keep | Decision::Create | Decision::Block(_) | Decision::Stop => false,
            // The job as found is all that is tried, so trying it again is no way back.
            Decision::Watch | Decision::Resume => false,
            Decision::SaveAfresh => self.script_changes(),
            Decision::Resize | Decision::Save | Decision::Reset(_) | Decision::Move(_) => true,
        };
        let never_ran = matches!(self.evidence.announced_reset(), AnnouncedReset::Due | AnnouncedReset::Done)
            && self.evidence.previous().is_some();
        if !changes_it || never_ran {
            return None;
        }
        let mut stamp = self.stamp_to_go_back_with();
        if self.evidence.shows_edit_by_hand() {
            stamp::NO_SCRIPT.clone_into(&mut stamp.sql);
        }
        let as_it_was = FallbackJob { script_mark: self.live.script_mark(), config: self.live.config().clone(), stamp };
        Some(Fallback { script: FallbackScript::AsFound, as_it_was, from_start_time: None })
    }

    fn previous(&self) -> Option<Fallback> {
        let version = self.evidence.way_back().filter(|version| version.sql != self.wanted.script.hash)?;
        let previous = self.history.previous.as_ref()?;
        let mut stamp = Stamp {
            commit: version.commit.clone(),
            dirty: false,
            source: previous.pinned_commit.clone(),
            sql: version.sql.clone(),
            generated_tables: previous.generate_tables,
            previous: None,
            ..self.stamp_to_go_back_with()
        };
        stamp.schemas.append(&mut stamp.previous_schemas);
        let config = JobConfig {
            sql: previous.script.text.clone(),
            generate_tables: previous.generate_tables,
            size: self.live.config().size.clone(),
        };
        let mut job =
            FallbackJob { script_mark: Mark::of_script(&version.sql, previous.generate_tables), config, stamp };
        if version.is_before_reset
            && let Some((_, started)) = self.started_from_wanted_time(&job)
        {
            // Its own checkpoint is gone, and a resume that finds none starts where the script says.
            job = started;
        }
        let script = FallbackScript::Previous { commit: version.commit.clone() };
        Some(Fallback { script, as_it_was: job, from_start_time: None })
    }

    /// A plain fresh start of the old script would repeat all that its sources hold.
    fn started_from_wanted_time(&self, old: &FallbackJob) -> Option<(FallbackStart, FallbackJob)> {
        let start = self.wanted.start?;
        let catalog = self.inputs.project.saved_schemas(&self.wanted.environment);
        let generate_tables = old.config.generate_tables;
        let script = JobScript { sql: stamp::without_stamp(&old.config.sql), generate_tables, catalog };
        let sql = started_from(script, start).ok()?;
        let hash = sql::hash(&sql);
        let mut stamp = old.stamp.clone();
        if stamp.sql != stamp::NO_SCRIPT {
            stamp.sql.clone_from(&hash);
        }
        let config = JobConfig { sql, ..old.config.clone() };
        let job = FallbackJob { script_mark: Mark::of_script(&hash, generate_tables), config, stamp };
        Some((FallbackStart { time: start.time, memory: JobMemory::of(script).memory() }, job))
    }

    /// It keeps the time of the save that was found, so that going back opens no new way back.
    fn stamp_to_go_back_with(&self) -> Stamp {
        let found = self.evidence.stamp().cloned().unwrap_or_else(|| Stamp {
            version: stamp::VERSION,
            project: self.inputs.project_name().to_owned(),
            folder: Some(self.inputs.folder_mark()),
            sql: self.live.hash.clone(),
            ..Stamp::default()
        });
        // Its save generates the tables anew, too. Only the project's own topics can be given their old schemas for it.
        let mut schemas = found.schemas.clone();
        for (topic, version) in self.readiness.schema_versions(self.live.config().generate_tables) {
            if !(self.readiness.own_topics.contains(&topic) && schemas.contains_key(&topic)) {
                schemas.insert(topic, version);
            }
        }
        Stamp {
            schemas,
            generated_tables: self.live.config().generate_tables,
            lineage: self.live.lineage(),
            previous: self.evidence.way_back().cloned(),
            pending_reset: false,
            reset_by_policy: false,
            reset_token: None,
            run: RunState::Running,
            spent_tokens: self.evidence.spent_tokens(),
            failed_scripts: self.evidence.failed_scripts(),
            ..found
        }
    }
}
