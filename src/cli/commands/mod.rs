//! A thin file per command.

mod apply;
mod completions;
mod describe;
mod destroy;
mod diff;
mod doctor;
mod graph;
mod import;
mod init;
mod inspect;
mod lsp;
mod migrate;
mod operate;
mod plan;
mod promote;
mod pull_schemas;
mod render;
mod run;
mod sandbox;
mod schema;
mod status;
mod test;
mod validate;
mod watch;

use super::{Context, Exit};
use crate::platform::Operation;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Args),
    Import(import::Args),
    Describe(describe::Args),
    Validate(validate::Args),
    Run(run::Args),
    Test(test::Args),
    Diff(diff::Args),
    Plan(plan::Args),
    Apply(apply::Args),
    Promote(promote::Args),
    Migrate(migrate::Args),
    Destroy(destroy::Args),
    Watch(watch::Args),
    Status(status::Args),
    Logs(inspect::LogsArgs),
    Metrics(inspect::MetricsArgs),
    /// Start Undeployed jobs, with no state
    Start(operate::Args),
    /// Stop jobs; they keep their checkpoints
    Stop(operate::Args),
    /// Resume Stopped or Failed jobs from their checkpoints
    Resume(operate::Args),
    /// Discard the checkpoints of Stopped or Failed jobs, after confirmation
    Reset(operate::Args),
    Graph(graph::Args),
    Render(render::Args),
    PullSchemas(pull_schemas::Args),
    Doctor(doctor::Args),
    Sandbox(sandbox::Args),
    Schema(schema::Args),
    Lsp(lsp::Args),
    Completions(completions::Args),
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Init(args) => init::run(context, &args).await,
            Self::Describe(args) => describe::run(context, &args).await,
            Self::Run(args) => run::run(context, &args).await,
            Self::Import(args) => import::run(context, &args).await,
            Self::Validate(args) => validate::run(context, &args).await,
            Self::Test(args) => test::run(context, &args).await,
            Self::Diff(args) => diff::run(context, &args).await,
            Self::Plan(args) => plan::run(context, &args).await,
            Self::Apply(args) => apply::run(context, &args).await,
            Self::Promote(args) => promote::run(context, &args).await,
            Self::Migrate(args) => migrate::run(context, &args).await,
            Self::Destroy(args) => destroy::run(context, &args).await,
            Self::Watch(args) => watch::run(context, &args).await,
            Self::Status(args) => status::run(context, &args).await,
            Self::Logs(args) => inspect::logs(context, &args).await,
            Self::Metrics(args) => inspect::metrics(context, &args).await,
            Self::Start(args) => operate::run(context, &args, Operation::Start).await,
            Self::Stop(args) => operate::run(context, &args, Operation::Stop).await,
            Self::Resume(args) => operate::run(context, &args, Operation::Resume).await,
            Self::Reset(args) => operate::run(context, &args, Operation::Reset).await,
            Self::Graph(args) => graph::run(context, &args),
            Self::Render(args) => render::run(context, &args).await,
            Self::PullSchemas(args) => pull_schemas::run(context, &args).await,
            Self::Doctor(args) => doctor::run(context, &args).await,
            Self::Sandbox(args) => sandbox::run(context, &args).await,
            Self::Schema(args) => Ok(schema::run(&args)),
            Self::Lsp(args) => lsp::run(&args),
            Self::Completions(args) => Ok(completions::run(&args)),
        }
    }
}
