use std::time::Duration;

use tokio::sync::mpsc;

use crate::cli::args::{InstallArgs, PaceArgs, SelectionArgs, timeout};
use crate::cli::context::now;
use crate::cli::reconcile::Reconciler;
use crate::cli::signals::{Signals, until_signal};
use crate::cli::{Context, Exit, console};
use crate::local::flink::suite::{self, ExpectedRows};
use crate::local::flink::warm::WarmSuite;
use crate::project::{Selection, saves};
use crate::reconcile::pipeline::Workspace;
use crate::reconcile::plan::Overrides;
use crate::reconcile::plan::saved::Request;
use crate::report::page::{DIM, Page};
use crate::report::{self, diagnostics};

/// An editor's save is several events: a temporary file, a rename, a change of mode.
const QUIET: Duration = Duration::from_millis(150);
/// How long Flink may take over one test.
const TEST_DEADLINE: Duration = Duration::from_secs(120);

/// Validate, test or plan on each save; with --apply, keep the platform in step with a branch
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform watch --test\n  flinkform watch --plan --env dev\n  flinkform watch --apply --ref main --interval 1m"
)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Also run the tests that a save affects, in a Flink that stays warm
    #[arg(long, conflicts_with_all = ["plan", "apply"])]
    test: bool,
    #[command(flatten)]
    install: InstallArgs,
    /// Plan against the platform, not only validate
    #[arg(long, conflicts_with = "apply")]
    plan: bool,
    /// Fetch and apply the branch on an interval, without asking
    #[arg(long, requires = "branch")]
    apply: bool,
    /// The branch for --apply
    #[arg(long = "ref", value_name = "BRANCH", requires = "apply")]
    branch: Option<String>,
    /// How often --apply looks
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = timeout)]
    interval: Duration,
    /// With --apply, delete what the branch no longer has
    #[arg(long, requires = "apply")]
    prune: bool,
    #[command(flatten)]
    pace: PaceArgs,
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let request = Request {
        selection: args.selection.selection(),
        overrides: Overrides { prune: args.prune, ..Overrides::default() },
        ..Request::default()
    };
    let client = if args.plan || args.apply { Some(context.client(args.pace.limit.parallelism).await?) } else { None };
    if let Some(client) = &client
        && let Some(branch) = &args.branch
    {
        return Reconciler::new(context, client, branch, request, args.pace.settings(context)).run(args.interval).await;
    }

    let (sender, mut saves) = mpsc::unbounded_channel();
    let _watcher = saves::watch(&context.folder, move || _ = sender.send(()))?;

    let flink = if args.test { Some(until_signal(args.install.locate(TEST_DEADLINE)).await?) } else { None };
    let mut suite = flink.as_ref().map(WarmSuite::new);
    let mut look = async || {
        let workspace = context.workspace(None)?;
        anyhow::Ok(match (&client, &mut suite) {
            (Some(client), _) => report::plan::page(&workspace.plan(client, &request, now()).await?),
            (None, Some(suite)) => validate_and_test(&workspace, &request.selection, suite).await?,
            (None, None) => workspace
                .validate(&request.selection)
                .map(|(_, desired, found)| diagnostics::checked(&diagnostics::subject(&desired), &found))?,
        })
    };
    let watch = async {
        while !console::is_closed() {
            let outcome = look().await;
            console::clear();
            match outcome {
                Ok(page) => console::out(&page),
                Err(error) => console::failure(error),
            }
            console::note("Watching for changes. Ctrl-C ends it.");
            saves.recv().await;
            while let Ok(Some(())) = tokio::time::timeout(QUIET, saves.recv()).await {}
        }
    };
    let mut signals = Signals::listen()?;
    tokio::select! { () = watch => {}, () = signals.next() => {} }
    Ok(Exit::Done)
}

async fn validate_and_test(
    workspace: &Workspace,
    selection: &Selection,
    suite: &mut WarmSuite<'_>,
) -> anyhow::Result<Page> {
    let (project, mut desired, found) = workspace.validate(selection)?;
    let mut page = diagnostics::checked(&diagnostics::subject(&desired), &found);
    if !selection.environments.is_empty() {
        // Which environment a test is for depends on all that its application has.
        (_, desired) = workspace.desired(&Selection { apps: selection.apps.clone(), ..Selection::default() })?;
    }
    let tests = suite::find(&*workspace.tree, &project, &desired, selection, ExpectedRows::ToCompare);
    let mut round = suite.run(&*workspace.tree, tests).await?;
    for result in &mut round.results {
        result.leave_out(&found);
    }
    page.gap().append(&report::suite::page(&round.results));
    page.line(DIM, format!("Flink ran {} of them just now.", round.rerun));
    Ok(page)
}
