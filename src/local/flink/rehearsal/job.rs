//! One script in the rehearsal's JVM, and its runs.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::anyhow;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::clues::Clues;
use super::ending::{Crash, Ending};
use super::rows::MadeUpRow;
use crate::local::flink::Failure;
use crate::local::flink::engine::script::Script;
use crate::local::flink::jvm::Jvm;
use crate::sql::{JobScript, Resumption, Role, RowsAfterResume, StateTtl, TopicUse};

/// Where two inputs race, as in an outer join that pads a NOT NULL column, a script crashes only on some runs.
const TRIES_TO_CRASH_UNEDITED: usize = 4;
/// A script takes it a few seconds at most, but on some it never ends.
const PATIENCE_WITH_THE_PLANNER: Duration = Duration::from_secs(90);

pub struct Job<'a> {
    jvm: &'a Jvm,
    planned: Planned,
    sources: Vec<TopicUse>,
}

#[derive(Deserialize)]
struct Planned {
    name: String,
    operators: Vec<String>,
}

/// A job that has read its first rows, and has left a checkpoint.
pub struct Stopped<'a> {
    job: &'a Job<'a>,
    clues: &'a Clues,
    rows: u64,
    checkpoint: String,
}

/// By topic.
type Records = BTreeMap<String, Vec<MadeUpRow>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Run {
    Completed(Completed),
    /// With the causes.
    Crashed(Vec<String>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Completed {
    /// Absent if the job has ended by itself.
    checkpoint: Option<String>,
    /// What it has written since the last stop but one.
    written: BTreeMap<String, String>,
    inherited_topics: Vec<String>,
}

impl<'a> Job<'a> {
    pub(super) async fn plan(jvm: &'a Jvm, sql: &str, state_ttl: StateTtl) -> anyhow::Result<Result<Self, Failure>> {
        let script = Script::new(sql, Vec::new(), state_ttl);
        let Ok(planned) = tokio::time::timeout(PATIENCE_WITH_THE_PLANNER, jvm.ask("plan", &script)).await else {
            let cause = format!("its planner did not finish within {} s", PATIENCE_WITH_THE_PLANNER.as_secs());
            return Ok(Err(Failure { statement: None, causes: vec![cause] }));
        };
        let mut sources = JobScript::declaring_its_tables(sql).topic_uses();
        sources.retain(|used| used.role == Role::Consume);
        Ok(planned?.map(|planned| Self { jvm, planned, sources }))
    }

    /// In Flink's own words.
    #[cfg(test)]
    pub fn operators(&self) -> &[String] {
        &self.planned.operators
    }

    pub fn reads_the_topics_of(&self, other: &Self) -> bool {
        self.sources.iter().map(|used| &used.topic).eq(other.sources.iter().map(|used| &used.topic))
    }

    /// Flink shuffles the input of each operator that has such state.
    fn has_keyed_state(&self) -> bool {
        self.planned.operators.iter().any(|operator| operator.contains(":Exchange("))
    }

    pub async fn run_and_stop<'s>(&'s self, clues: &'s Clues, rows: u64) -> anyhow::Result<Result<Stopped<'s>, Crash>> {
        let mut records = Records::new();
        add_records(&mut records, [self, self], clues, 0..rows);
        Ok(match self.run(&records, &[rows], None).await? {
            Run::Completed(Completed { checkpoint: Some(checkpoint), .. }) => {
                Ok(Stopped { job: self, clues, rows, checkpoint })
            }
            Run::Completed(_) => Err(Crash::of_ending_by_itself()),
            Run::Crashed(causes) => Err(Crash { causes }),
        })
    }

    /// Frees its memory and its checkpoints.
    pub async fn forget(self) -> anyhow::Result<()> {
        self.jvm.ask::<IgnoredAny>("forget", &self.planned.name).await.map(drop)
    }

    async fn run(&self, records: &Records, stops: &[u64], checkpoint: Option<&str>) -> anyhow::Result<Run> {
        let request = json!({ "job": self.planned.name, "topics": records, "stops": stops, "restoreFrom": checkpoint });
        self.jvm.ask("run", &request).await?.map_err(|failure| anyhow!(failure.first_line()))
    }
}

impl Stopped<'_> {
    /// An error says nothing about the edit.
    pub async fn resume_with(&self, new: &Job<'_>) -> anyhow::Result<Ending> {
        let (middle, end) = (self.rows, 2 * self.rows);
        let mut records = Records::new();
        add_records(&mut records, [self.job, new], self.clues, 0..middle);
        add_records(&mut records, [new, self.job], self.clues, middle..end);
        let resume = async || new.run(&records, &[end], Some(&self.checkpoint)).await;
        let start_afresh = async || new.run(&records, &[middle, end], None).await;

        let crash = match resume().await? {
            Run::Completed(resumed) => return Ok(resumption(new, resumed, start_afresh().await?)),
            Run::Crashed(causes) => Crash { causes },
        };
        if crash.is_missing_checkpoint() {
            return Ok(Ending::OldScriptFails(Crash::of_ending_by_itself()));
        }
        if crash.is_unmapped_state() {
            return Ok(Ending::UnmappedState(crash));
        }
        if crash.is_incompatible_state() {
            return Ok(Ending::IncompatibleState(crash));
        }
        // Any other failure is the checkpoint's doing only if it never comes without it, and always with it.
        Ok(match (start_afresh().await?, resume().await?) {
            (Run::Crashed(causes), _) => Ending::NewScriptFails(Crash { causes }),
            (fresh, Run::Completed(resumed)) => resumption(new, resumed, fresh),
            (Run::Completed(_), Run::Crashed(_)) if self.meets_unedited(&crash).await? => Ending::OldScriptFails(crash),
            (Run::Completed(_), Run::Crashed(_)) => Ending::CrashesAfterRestoring(crash),
        })
    }

    /// Whether the old script, going on from its own checkpoint, has the same `crash`. Then the edit is not its cause.
    async fn meets_unedited(&self, crash: &Crash) -> anyhow::Result<bool> {
        let end = 2 * self.rows;
        let mut records = Records::new();
        add_records(&mut records, [self.job, self.job], self.clues, 0..end);
        for _ in 0..TRIES_TO_CRASH_UNEDITED {
            if let Run::Crashed(causes) = self.job.run(&records, &[end], Some(&self.checkpoint)).await?
                && (Crash { causes }).summary() == crash.summary()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn resumption(job: &Job, resumed: Completed, fresh: Run) -> Ending {
    let rows = match fresh {
        Run::Completed(fresh) if fresh.written != resumed.written => RowsAfterResume::Differ,
        Run::Completed(fresh) if !fresh.written.is_empty() => RowsAfterResume::AsAfresh,
        Run::Completed(_) | Run::Crashed(_) => RowsAfterResume::NotCompared,
    };
    Ending::Resumes(Resumption {
        rows,
        has_keyed_state: job.has_keyed_state(),
        inherited_topics: resumed.inherited_topics,
    })
}

/// The sources of both jobs get records, since a restored source goes on reading a topic that it no longer names.
/// Where they give a field different types, the first job's counts.
fn add_records(records: &mut Records, jobs: [&Job; 2], clues: &Clues, numbers: std::ops::Range<u64>) {
    let readers_by_topic = jobs.into_iter().flat_map(|job| &job.sources).into_group_map_by(|used| &used.topic);
    for (topic, readers) in readers_by_topic {
        let rows = numbers.clone().map(|number| MadeUpRow::new(&readers, clues, number));
        records.entry(topic.clone()).or_default().extend(rows);
    }
}
