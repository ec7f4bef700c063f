//! Has Flink try a batch of generated edits, and counts where the model differs. `docs/resume.md` has the command.

use std::io::Write;

use anyhow::Context;
use futures::StreamExt;
use itertools::Itertools;
use serde::Serialize;

use super::{Generated, generate};
use crate::local::flink::install::{self, WhenMissing};
use crate::local::flink::rehearsal::clues::Clues;
use crate::local::flink::rehearsal::ending::Ending;
use crate::local::flink::rehearsal::job::{Job, Stopped};
use crate::local::flink::rehearsal::{EDITS_AT_ONCE, ROWS, Rehearser};
use crate::sql::{JobScript, Resumption, RowsAfterResume, StateTtl, Verdict, judge};
use crate::tests::rehearsal::corpus::{Outcome, measure};

/// Where two inputs race, two runs of one script can write other rows. Stale state does so every time.
const TRIES_TO_WRITE_THE_SAME_ROWS: usize = 4;

/// A few joins multiply their rows until Flink runs out of time. More than this means that Flink is broken.
const MOST_SCRIPTS_WITHOUT_ANSWER: usize = 3;

/// Its first fields are those of a pair in `tests/corpus`.
#[derive(Serialize)]
struct Trial {
    id: String,
    note: String,
    before: String,
    after: String,
    outcome: Outcome,
    error: Option<String>,
    writes_other_rows: bool,
    verdict: Verdict,
    reason: String,
    /// Flink's, before and after.
    operators: [Vec<String>; 2],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Agreement {
    Agrees,
    FailsThoughCalledSafe,
    WritesOtherRowsThoughCalledCompatible,
    FalseAlarm,
    Unknown,
}

impl Trial {
    fn agreement(&self) -> Agreement {
        match (self.verdict, self.outcome == Outcome::Resumes) {
            (Verdict::Unknown, _) => Agreement::Unknown,
            (Verdict::Incompatible, true) => Agreement::FalseAlarm,
            (Verdict::Compatible | Verdict::Stale, false) => Agreement::FailsThoughCalledSafe,
            (Verdict::Compatible, true) if self.writes_other_rows => Agreement::WritesOtherRowsThoughCalledCompatible,
            (Verdict::Incompatible, false) | (Verdict::Compatible | Verdict::Stale, true) => Agreement::Agrees,
        }
    }
}

fn number_in(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |number| number.parse().unwrap())
}

#[tokio::test]
#[ignore = "needs Java and Flink"]
async fn generated_edits_end_as_the_model_says() {
    let (first_seed, size) = (number_in("FLINKFORM_SEED", 0) as u64, number_in("FLINKFORM_EDITS", 100));
    let mut log = std::env::var_os("FLINKFORM_TRIALS").map(|path| std::fs::File::create(path).unwrap());
    let rehearser = Rehearser::start(&install::locate(WhenMissing::Report).await.unwrap()).await.unwrap();
    let by_seed = futures::stream::iter(first_seed..).map(|seed| try_edits(&rehearser, seed)).buffered(EDITS_AT_ONCE);
    let mut unanswered = 0;
    let by_seed = by_seed.map(|trials| {
        trials.unwrap_or_else(|error| {
            println!("no answer: {error:#}");
            unanswered += 1;
            assert!(unanswered <= MOST_SCRIPTS_WITHOUT_ANSWER);
            Vec::new()
        })
    });
    let mut trials = std::pin::pin!(by_seed.flat_map(futures::stream::iter).take(size));
    let mut agreements = Vec::new();
    while let Some(trial) = trials.next().await {
        if trial.agreement() != Agreement::Agrees {
            println!("{} ({}): {:?}: {}", trial.id, trial.note, trial.agreement(), trial.reason);
        }
        if let Some(log) = &mut log {
            writeln!(log, "{}", serde_json::to_string(&trial).unwrap()).unwrap();
        }
        agreements.push((trial.agreement(), trial.verdict));
    }
    println!("{:#?}", agreements.iter().counts());
    let count = |wanted: Agreement| agreements.iter().filter(|(agreement, _)| *agreement == wanted).count();
    assert_eq!(count(Agreement::FailsThoughCalledSafe), 0);
    assert!(count(Agreement::FalseAlarm) * 100 <= size && count(Agreement::Unknown) * 50 <= size);
}

/// Only those edits count whose scripts Flink plans and runs.
async fn try_edits(rehearser: &Rehearser, seed: u64) -> anyhow::Result<Vec<Trial>> {
    let Generated { script, edits } = generate(seed);
    let Ok(old) = rehearser.plan(&script, StateTtl::NotStated).await? else { return Ok(Vec::new()) };
    let clues = Clues::in_scripts(&[&script]);
    let mut trials = Vec::new();
    if let Ok(stopped) = old.run_and_stop(&clues, ROWS).await? {
        for (number, (note, edited)) in edits.into_iter().enumerate() {
            let Ok(new) = rehearser.plan(&edited, StateTtl::NotStated).await? else { continue };
            let [before, after] = [&script, &edited].map(|sql| JobScript::declaring_its_tables(sql));
            let judgement = judge(before, after, StateTtl::NotStated, &|_| "the edit".to_owned());
            let ending = resume(&stopped, &new, judgement.verdict).await.context(seed)?;
            let writes_other_rows = writes_other_rows(&ending)
                && !(judgement.verdict == Verdict::Compatible && writes_other_rows_unedited(&new, &clues).await?);
            if let Ok(measured) = measure(ending) {
                trials.push(Trial {
                    id: format!("generated-{seed}-{number}"),
                    note,
                    before: script.clone(),
                    after: edited,
                    outcome: measured.outcome,
                    error: measured.error,
                    writes_other_rows,
                    verdict: judgement.verdict,
                    reason: judgement.reason,
                    operators: [old.operators().to_vec(), new.operators().to_vec()],
                });
            }
            new.forget().await?;
        }
    }
    old.forget().await?;
    Ok(trials)
}

async fn resume(stopped: &Stopped<'_>, new: &Job<'_>, verdict: Verdict) -> anyhow::Result<Ending> {
    let mut ending = stopped.resume_with(new).await?;
    for _ in 1..TRIES_TO_WRITE_THE_SAME_ROWS {
        if verdict == Verdict::Compatible && writes_other_rows(&ending) {
            ending = stopped.resume_with(new).await?;
        }
    }
    Ok(ending)
}

/// A restore changes which input comes first, and forgets the watermark. That alone can change what a job writes.
async fn writes_other_rows_unedited(job: &Job<'_>, clues: &Clues) -> anyhow::Result<bool> {
    let Ok(stopped) = job.run_and_stop(clues, ROWS).await? else { return Ok(false) };
    for _ in 0..TRIES_TO_WRITE_THE_SAME_ROWS {
        if writes_other_rows(&stopped.resume_with(job).await?) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn writes_other_rows(ending: &Ending) -> bool {
    matches!(ending, Ending::Resumes(Resumption { rows: RowsAfterResume::Differ, .. }))
}
