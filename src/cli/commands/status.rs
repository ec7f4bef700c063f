use std::time::Duration;

use crate::base::diagnostic;
use crate::cli::args::{Format, Parallelism, SelectionArgs, timeout};
use crate::cli::context::now;
use crate::cli::signals::Signals;
use crate::cli::{Context, Exit, console};
use crate::reconcile::plan::Plan;
use crate::reconcile::plan::saved::Request;
use crate::report::{json, status};

/// Show every deployment: status, restarts, size, commit, drift and pending grants
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform status --env prod --watch\n  flinkform status --detailed-exitcode --format json"
)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Keep showing it
    #[arg(long)]
    watch: bool,
    /// How often --watch looks
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = timeout)]
    interval: Duration,
    /// Exit 1 if a job is down, else 2 if one differs from Git
    #[arg(long, conflicts_with = "watch")]
    detailed_exitcode: bool,
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    limit: Parallelism,
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let client = context.client(args.limit.parallelism).await?;
    let request = Request { selection: args.selection.selection(), ..Request::default() };
    let look = async || context.workspace(None)?.plan(&client, &request, now()).await;
    let plan = match look().await {
        Ok(plan) => plan,
        Err(error) if args.format == Format::Json => {
            console::out(&json::page(json::diagnostics(&diagnostic::of_failure(error))));
            return Ok(Exit::Error);
        }
        Err(error) => return Err(error),
    };
    show(&plan, args.format);
    if !args.watch {
        return Ok(exit(&plan, args));
    }

    let mut signals = Signals::listen()?;
    while !console::is_closed() {
        let next_look = async {
            tokio::time::sleep(args.interval).await;
            look().await
        };
        let looked = tokio::select! {
            looked = next_look => looked,
            () = signals.next() => break,
        };
        console::clear();
        match looked {
            Ok(plan) => show(&plan, args.format),
            Err(error) => console::failure(error),
        }
    }
    Ok(Exit::Done)
}

fn show(plan: &Plan, format: Format) {
    console::out(&match format {
        Format::Text => status::page(plan),
        Format::Json => json::page(status::json(plan)),
    });
}

fn exit(plan: &Plan, args: &Args) -> Exit {
    if !status::errors(plan).is_empty() {
        return Exit::Error;
    }
    if !args.detailed_exitcode {
        return Exit::Done;
    }
    if plan.deployments().any(status::is_down) {
        Exit::Error
    } else if plan.deployments().all(status::is_in_sync) && status::topics_out_of_sync(plan).is_empty() {
        Exit::Done
    } else {
        Exit::ChangesPending
    }
}
