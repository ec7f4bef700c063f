use std::path::Path;
use std::time::Duration;

use notify::{EventKind, RecursiveMode, Watcher};
use tokio::sync::mpsc;

use crate::cli::args::{PaceArgs, SelectionArgs, timeout};
use crate::cli::context::now;
use crate::cli::reconcile::Reconciler;
use crate::cli::signals::Signals;
use crate::cli::{Context, Exit, console};
use crate::project::topics::manifest::TOPICS_FOLDER;
use crate::reconcile::plan::Overrides;
use crate::reconcile::plan::saved::Request;
use crate::report::{self, diagnostics};

/// An editor's save is several events: a temporary file, a rename, a change of mode.
const QUIET: Duration = Duration::from_millis(150);

/// Validate or plan on each save; with --apply, keep the platform in step with a branch
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform watch --plan --env dev\n  flinkform watch --apply --ref main --interval 1m"
)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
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

    let root = context.folder.canonicalize()?;
    let (sender, mut saves) = mpsc::unbounded_channel();
    let watched = root.clone();
    // The folder is watched, not its files, so a file that is replaced stays watched.
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let may_be_a_save = match event {
            Ok(event) => touches_input(&watched, &event),
            Err(_) => true,
        };
        if may_be_a_save {
            _ = sender.send(());
        }
    })?;
    watcher.watch(&root, RecursiveMode::Recursive)?;

    let look = async || {
        let workspace = context.workspace(None)?;
        anyhow::Ok(match &client {
            Some(client) => report::plan::page(&workspace.plan(client, &request, now()).await?),
            None => workspace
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

fn touches_input(root: &Path, event: &notify::Event) -> bool {
    let is_read = matches!(event.kind, EventKind::Access(_));
    event.need_rescan() || (!is_read && event.paths.iter().any(|path| is_input(root, path)))
}

/// Not the sandbox's data, Git's, an editor's swap file, or a log that this very command is piped into.
fn is_input(root: &Path, path: &Path) -> bool {
    let is_hidden =
        path.strip_prefix(root).unwrap_or(path).iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_json_schema = ending == "json" && path.starts_with(root.join(TOPICS_FOLDER));
    let is_source =
        is_json_schema || ending.contains("sql") || ["ddl", "yaml", "yml", "avsc", "proto"].contains(&&*ending);
    // What is no file may be, or have been, a folder of them.
    !is_hidden && (is_source || !path.is_file())
}
