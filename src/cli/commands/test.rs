use std::path::PathBuf;

use anyhow::{Context as _, bail};

use crate::base::diagnostic::Rejected;
use crate::cli::args::{FlinkArgs, SelectionArgs};
use crate::cli::signals::until_signal;
use crate::cli::{Context, Exit, console, files};
use crate::local::flink::suite::{self, ExpectedRows};
use crate::project::Selection;
use crate::report;

/// Run each job's SQL on fixture rows, in a local Apache Flink
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  flinkform test --install-flink\n  flinkform test --app large_orders --update")]
pub struct Args {
    /// Only the tests whose path holds this text
    filter: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Write the actual rows as the expected ones
    #[arg(long)]
    update: bool,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    flink: FlinkArgs,
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let flink = until_signal(args.flink.locate()).await?;
    let selection = args.selection.selection();
    let workspace = context.workspace(None)?;
    workspace.load_selected(&selection)?;
    let (project, desired) = workspace.desired(&Selection { environments: Default::default(), ..selection.clone() })?;
    if !project.strays.is_empty() {
        return Err(Rejected(project.strays).into());
    }
    let expected_rows = if args.update { ExpectedRows::ToReplace } else { ExpectedRows::ToCompare };
    let mut tests = suite::find(&*workspace.tree, &project, &desired, &selection, expected_rows);
    tests.retain(|test| args.filter.as_ref().is_none_or(|text| test.path.contains(text.trim_start_matches("./"))));
    if tests.is_empty() {
        let none = "no test was found; a test is a file NAME.test.yaml beside an app.yaml";
        if args.filter.is_some() || selection != Selection::default() {
            bail!(none);
        }
        console::warn(none);
    }

    let mut results = until_signal(suite::run(&flink.runner()?, &*workspace.tree, tests)).await?;
    if args.update {
        update_expected_rows(context, &mut results)?;
    }
    console::out(&report::suite::page(&results));
    for line in report::suite::unchecked(results.iter().flat_map(|result| &result.unchecked)) {
        console::note(&line);
    }
    if let Some(path) = &args.junit {
        files::write_with_folders(&context.path(path), &report::suite::junit(&results))
            .with_context(|| format!("cannot write `{}`", path.display()))?;
    }
    Ok(Exit::error_if(!results.iter().all(suite::TestResult::has_passed)))
}

fn update_expected_rows(context: &Context, results: &mut [suite::TestResult]) -> anyhow::Result<()> {
    let mut to_write = Vec::new();
    let mut updated_tests = Vec::new();
    for result in results {
        match result.update.take() {
            Some(Ok(update)) => {
                to_write.extend(update);
                updated_tests.push(result.path.clone());
                result.differences.clear();
            }
            Some(Err(refusal)) => result.errors.push(refusal),
            None => {}
        }
    }
    files::write(&context.folder, &to_write)?;
    for path in updated_tests {
        console::note(&format!("Updated {path}"));
    }
    Ok(())
}
