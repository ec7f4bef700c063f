//! A thin file per command.

mod apply;
mod destroy;
mod diff;
mod plan;
mod pull_schemas;
mod render;
mod sandbox;
mod schema;
mod validate;

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Command {
    Validate(validate::Args),
    Diff(diff::Args),
    Plan(plan::Args),
    Apply(apply::Args),
    Destroy(destroy::Args),
    Render(render::Args),
    PullSchemas(pull_schemas::Args),
    Sandbox(sandbox::Args),
    Schema(schema::Args),
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Validate(args) => validate::run(context, &args),
            Self::Diff(args) => diff::run(context, &args).await,
            Self::Plan(args) => plan::run(context, &args).await,
            Self::Apply(args) => apply::run(context, &args).await,
            Self::Destroy(args) => destroy::run(context, &args).await,
            Self::Render(args) => render::run(context, &args).await,
            Self::PullSchemas(args) => pull_schemas::run(context, &args).await,
            Self::Sandbox(args) => sandbox::run(context, &args).await,
            Self::Schema(args) => Ok(schema::run(&args)),
        }
    }
}
