//! `start`, `stop`, `resume` and `reset`.

use anyhow::bail;
use itertools::Itertools;

use super::apply::{Approval, carry_out};
use crate::cli::args::{OutputArgs, PaceArgs, PlanFormat, SelectionArgs};
use crate::cli::context::now;
use crate::cli::publish::Publisher;
use crate::cli::{Context, Exit, console};
use crate::platform::Operation;
use crate::project::Selection;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Every deployment of the project
    #[arg(long, conflicts_with_all = ["apps", "environments"])]
    all: bool,
    /// Do not ask before a reset
    #[arg(long)]
    auto_approve: bool,
    #[command(flatten)]
    pace: PaceArgs,
    /// What to print
    #[arg(long, default_value = "text")]
    format: PlanFormat,
}

pub async fn run(context: &Context, args: &Args, operation: Operation) -> anyhow::Result<Exit> {
    let selection = args.selection.selection();
    if selection == Selection::default() && !args.all {
        bail!("say which jobs to {}: `--app`, `--env`, or `--all`", operation.name());
    }
    let planned = async {
        let (workspace, client) = (context.workspace(None)?, context.client(args.pace.limit.parallelism).await?);
        let plan = workspace.operation(&client, &selection, operation, now()).await?;
        for job in plan.deployments().filter(|job| !job.is_notable()) {
            console::note(&format!("{} is already {}.", job.name(), job.status().into_iter().join("")));
        }
        Ok((plan, client))
    };
    let publisher = Publisher::new(context, selection.clone(), OutputArgs { format: args.format, comment: false });
    let approval = Approval {
        question: "Discard these checkpoints? They cannot be brought back.",
        is_given: args.auto_approve || operation != Operation::Reset,
    };
    carry_out(planned.await, &publisher, approval, &args.pace.settings(context)).await
}
