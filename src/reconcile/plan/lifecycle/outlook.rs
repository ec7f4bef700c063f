//! Whether the wanted script will resume from the checkpoint that the job has.

use super::Case;
use super::decision::Outlook;
use super::evidence::AnnouncedReset;
use crate::project::manifest::OnStale;
use crate::sql::{self, Catalog, JobScript, Judgement, Verdict};

impl Case<'_> {
    pub(super) fn judge(&self) -> (Outlook, Judgement) {
        let judgement = match self.evidence.announced_reset() {
            AnnouncedReset::None | AnnouncedReset::Done => self.judge_from(Some(self.live_script())),
            AnnouncedReset::Due => self.judge_from(self.previous_script()),
            AnnouncedReset::Unknown => match self.judge_from(self.previous_script()) {
                first if first.verdict.resumes() && first.edit_to_rehearse().is_none() => {
                    self.judge_from(Some(self.live_script()))
                }
                doubt => doubt,
            },
        };
        match judgement.verdict {
            Verdict::Stale if self.wanted.policy.on_stale == OnStale::Block && !self.goes_back() => {
                (Outlook::Stale, judgement)
            }
            Verdict::Compatible | Verdict::Stale => (Outlook::Resumes, judgement),
            Verdict::Incompatible | Verdict::Unknown if self.goes_back() => {
                let reason = "this goes back to the script that ran before, whose checkpoint the job may still have";
                (Outlook::GoesBack, Judgement::new(Verdict::Unknown, reason))
            }
            Verdict::Unknown => (Outlook::Doubtful, judgement),
            Verdict::Incompatible if self.may_resume_from_previous() => {
                let reason = "it does not fit the saved script, but that has not been seen to run, and the checkpoint may be of the one before";
                (Outlook::Doubtful, Judgement::new(Verdict::Unknown, reason))
            }
            Verdict::Incompatible => (Outlook::Incompatible, judgement),
        }
    }

    fn may_resume_from_previous(&self) -> bool {
        self.evidence.other_writer().is_some()
            && self.previous_script().is_none_or(|previous| {
                let (wanted, state_ttl) = (self.wanted_script(), self.wanted.state_ttl);
                sql::judge(previous, wanted, state_ttl, &|_| String::new()).verdict != Verdict::Incompatible
            })
    }

    fn judge_from(&self, writer: Option<JobScript>) -> Judgement {
        let place = |span| self.wanted.map.locate(span).map(|at| at.to_string()).unwrap_or_default();
        match writer {
            Some(writer) => {
                let (wanted, state_ttl) = (self.wanted_script(), self.wanted.state_ttl);
                let of_model = sql::judge(writer, wanted, state_ttl, &place);
                match self.inputs.rehearsals {
                    Some(rehearsals) => of_model.rehearsed(writer, wanted, state_ttl, rehearsals),
                    None => of_model,
                }
            }
            None if self.wants_previous_script() => {
                Judgement::new(Verdict::Compatible, "this is the script that wrote the checkpoint")
            }
            None => Judgement::new(
                Verdict::Unknown,
                "a reset was begun and not finished, and the script that wrote the checkpoint is not in this clone",
            ),
        }
    }

    pub(super) fn wants_previous_script(&self) -> bool {
        self.evidence.previous().is_some_and(|previous| previous.sql == self.wanted.script.hash)
    }

    fn goes_back(&self) -> bool {
        let evidence = &self.evidence;
        if evidence.shows_edit_by_hand() {
            let wants_saved_script = evidence.stamp().is_some_and(|stamp| stamp.sql == self.wanted.script.hash);
            return wants_saved_script && evidence.is_broken();
        }
        self.wants_previous_script() && evidence.may_have_checkpoint_of_previous()
    }

    /// A save generates the tables from the topics' present schemas, and so does a rollback.
    pub(super) fn doubt_about_rollback(&self) -> Option<String> {
        let old = match self.evidence.announced_reset() {
            AnnouncedReset::Due => self.previous_script()?,
            AnnouncedReset::None | AnnouncedReset::Done | AnnouncedReset::Unknown => self.live_script(),
        };
        if !old.generate_tables {
            return None;
        }
        let regenerated = JobScript { catalog: &self.readiness.catalog_of_rollback()?, ..old };
        let regenerated = sql::judge(old, regenerated, self.wanted.state_ttl, &|_| "the old script".to_owned());
        let outlook = match regenerated.verdict {
            Verdict::Incompatible => "no rollback is possible",
            Verdict::Unknown => "a rollback may fail",
            Verdict::Compatible | Verdict::Stale => return None,
        };
        Some(format!("{outlook}: any save takes up the topics' new schemas, and then {}", regenerated.reason))
    }

    pub(super) fn catalog(&self) -> &Catalog {
        self.readiness.catalog.as_ref().unwrap_or(Catalog::empty())
    }

    fn catalog_when_saved(&self) -> &Catalog {
        self.readiness.stamped_catalog.as_ref().unwrap_or(self.catalog())
    }

    pub(super) fn wanted_script(&self) -> JobScript<'_> {
        self.wanted.job_script(self.catalog())
    }

    pub(super) fn live_script(&self) -> JobScript<'_> {
        let generate_tables = self.live.config().generate_tables;
        JobScript { sql: self.live.script(), generate_tables, catalog: self.catalog_when_saved() }
    }

    /// `None` if Git no longer has it.
    pub(super) fn previous_script(&self) -> Option<JobScript<'_>> {
        if self.evidence.previous().is_none() {
            return Some(self.live_script());
        }
        let previous = self.history.previous.as_ref()?;
        let generate_tables = previous.generate_tables;
        Some(JobScript { sql: &previous.script.text, generate_tables, catalog: self.catalog_when_saved() })
    }
}
