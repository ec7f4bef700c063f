//! Tries an edit on Apache Flink: the old script reads made-up rows, and the new one resumes from its checkpoint.
//!
//! Invariant: the answer comes from Flink alone. The model of which edits keep state has no part in it.

pub mod clues;
pub mod ending;
pub mod job;
pub mod rows;

use futures::{StreamExt, TryStreamExt};
use tempfile::TempDir;

use self::clues::Clues;
use self::ending::Ending;
use self::job::Job;
use super::Failure;
use super::install::Installation;
use super::jvm::Jvm;
use super::program::Program;
use crate::sql::{Edit, Rehearsal, StateTtl};

/// In each source, before the edit and again after it. Joins multiply them.
pub const ROWS: u64 = 40;
/// A job spends part of its time waiting for a slot, so more than one a core is quicker.
pub const EDITS_AT_ONCE: usize = 4;

pub struct Rehearser {
    jvm: Jvm,
    _scratch: TempDir,
}

impl Rehearser {
    pub async fn start(installation: &Installation) -> anyhow::Result<Self> {
        let scratch = tempfile::tempdir()?;
        let program = Program::rehearsal(&installation.flink);
        let jvm = Jvm::start(&program, scratch.path(), &scratch.path().join("stderr")).await?;
        Ok(Self { jvm, _scratch: scratch })
    }

    /// `sql` declares all of its tables.
    pub async fn plan(&self, sql: &str, state_ttl: StateTtl) -> anyhow::Result<Result<Job<'_>, Failure>> {
        Job::plan(&self.jvm, sql, state_ttl).await
    }

    /// An answer for each edit, in their order.
    pub async fn rehearse_all(&self, edits: &[Edit]) -> anyhow::Result<Vec<Rehearsal>> {
        futures::stream::iter(edits).map(|edit| self.rehearse(edit)).buffered(EDITS_AT_ONCE).try_collect().await
    }

    async fn rehearse(&self, edit: &Edit) -> anyhow::Result<Rehearsal> {
        let refused = |script: &str, failure: Failure| Rehearsal::NoAnswer {
            why: format!("Flink cannot plan the {script} script: {}", failure.first_line()),
        };
        let old = match self.plan(&edit.before, edit.state_ttl).await? {
            Ok(job) => job,
            Err(failure) => return Ok(refused("deployed", failure)),
        };
        let rehearsal = match self.plan(&edit.after, edit.state_ttl).await? {
            Ok(new) => {
                let ending =
                    try_with_rows_or_without(&old, &new, &Clues::in_scripts(&[&edit.before, &edit.after])).await;
                let changes_topics = !new.reads_the_topics_of(&old);
                new.forget().await?;
                match ending {
                    // A source may have inherited a topic, whose made-up rows lack the fields that it reads.
                    Ok(Ending::CrashesAfterRestoring(crash)) if changes_topics => Rehearsal::NoAnswer {
                        why: format!(
                            "it crashes, perhaps only on the made-up rows of an old topic: {}",
                            crash.summary()
                        ),
                    },
                    Ok(ending) => ending.into(),
                    Err(error) => Rehearsal::NoAnswer { why: error.to_string() },
                }
            }
            Err(failure) => refused("new", failure),
        };
        old.forget().await?;
        Ok(rehearsal)
    }
}

/// Made-up rows may be none that a script can take. Flink checks a checkpoint's layout even if it holds no row.
async fn try_with_rows_or_without(old: &Job<'_>, new: &Job<'_>, clues: &Clues) -> anyhow::Result<Ending> {
    let try_with = async |rows| match old.run_and_stop(clues, rows).await? {
        Ok(stopped) => stopped.resume_with(new).await,
        Err(crash) => Ok(Ending::OldScriptFails(crash)),
    };
    match try_with(ROWS).await? {
        Ending::OldScriptFails(_) | Ending::NewScriptFails(_) => try_with(0).await,
        ending => Ok(ending),
    }
}

#[cfg(test)]
mod tests;
