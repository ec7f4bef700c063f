//! Passes given rows through the formats of a job's sources, the job, and the formats of its sinks.

use std::path::Path;

use anyhow::Context;
use itertools::Itertools;
use serde::de::IgnoredAny;

use super::fixtures::FixtureRow;
use super::formats::{self, Unchecked};
use super::runner::Runner;
use super::values::Row;
use super::{JobOnFiles, Purpose, files};
use crate::base::diagnostic::Diagnostic;
use crate::project::yaml::Document;
use crate::sql::Role;

#[derive(Default)]
pub struct Execution {
    pub errors: Vec<Diagnostic>,
    /// The tables whose formats were not tried, and why.
    pub unchecked: Vec<(Unchecked, String)>,
    /// The final rows of each sink, by its number. None if the job did not run to its end.
    pub sinks: Vec<(usize, Vec<Row>)>,
}

/// `rows` has those of each of the job's tables. `document` is the test that lists some of them.
pub(super) async fn execute(
    runner: &Runner<'_>,
    job: &JobOnFiles<'_>,
    document: &Document,
    rows: &[Vec<FixtureRow>],
) -> anyhow::Result<Execution> {
    let folder = runner.new_folder();
    std::fs::create_dir(&folder)?;
    let execution = execute_in(&folder, runner, job, document, rows).await?;
    // A watch runs jobs all day. What stays behind goes with the scratch folder.
    _ = std::fs::remove_dir_all(&folder);
    Ok(execution)
}

async fn execute_in(
    folder: &Path,
    runner: &Runner<'_>,
    job: &JobOnFiles<'_>,
    document: &Document,
    rows: &[Vec<FixtureRow>],
) -> anyhow::Result<Execution> {
    let mut execution = Execution::default();
    let mut checks = Vec::new();
    for table in &job.local.tables {
        let (of_table, unchecked) = formats::checks(runner.flink, table, job.deployment);
        execution.unchecked.extend(unchecked.map(|why| (why, table.name.clone())));
        checks.push(of_table);
    }

    for (number, table) in job.tables(Role::Consume) {
        let given = &rows[number];
        let mut staged = given.iter().map(|row| files::for_flink(table, &row.columns)).collect_vec();
        for check in &checks[number] {
            execution.errors.extend(check.read(runner, document, given, &mut staged).await?.err());
        }
        let lines = files::source_lines(table, given, staged, job.flink_replaces_rows());
        std::fs::write(folder.join(number.to_string()), lines)?;
    }
    if !execution.errors.is_empty() {
        return Ok(execution);
    }

    if let Err(failure) = runner.ask::<IgnoredAny>("job", &job.request(folder, Purpose::Run)).await? {
        execution.errors.push(job.explain(&failure));
        return Ok(execution);
    }

    for (number, table) in job.tables(Role::Produce) {
        let changes = files::written(table, &folder.join(number.to_string()))
            .with_context(|| format!("cannot read what Flink wrote to `{}`", table.name))?;
        for check in &checks[number] {
            execution.errors.extend(check.write(runner, &changes).await?.err());
        }
        execution.sinks.push((number, files::final_rows(table, changes)));
    }
    Ok(execution)
}
