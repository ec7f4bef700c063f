use std::path::PathBuf;

use anyhow::{Context as _, bail};

use crate::base::diagnostic::Rejected;
use crate::base::text::quoted_list;
use crate::cli::args::{FlinkArgs, Format};
use crate::cli::signals::until_signal;
use crate::cli::{Context, Exit, console};
use crate::local::flink::preview::{self, Input};
use crate::project::tree::{decode, read_limited};
use crate::project::{DesiredApp, Selection, Tree};
use crate::report::{self, json};

/// Print what a job, or a query on its tables, makes of some rows, in a local Apache Flink
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  flinkform run --app large_orders --given orders=data/orders.jsonl\n  \
    flinkform run --app large_orders --query 'SELECT currency, SUM(amount) FROM orders GROUP BY currency'")]
pub struct Args {
    /// The application [default: the project's only one]
    #[arg(long, value_name = "SHORT_NAME")]
    app: Option<String>,
    /// The environment whose variables and SQL apply [default: the application's first]
    #[arg(long = "env", value_name = "NAME")]
    environment: Option<String>,
    /// A table's rows, as JSON lines or CSV; may be repeated [default: what the first test gives]
    #[arg(long, value_name = "TABLE=FILE", value_parser = table_and_file)]
    given: Vec<(String, PathBuf)>,
    /// Run this SELECT, with the job's tables, views and variables, and not the job
    #[arg(long, value_name = "SQL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    query: Option<String>,
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    flink: FlinkArgs,
}

fn table_and_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    match text.split_once('=') {
        Some((table, file)) if !table.is_empty() && !file.is_empty() => Ok((table.to_owned(), file.into())),
        _ => Err("write it as in `orders=data/orders.jsonl`"),
    }
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let selection = Selection {
        apps: args.app.iter().cloned().collect(),
        environments: args.environment.iter().cloned().collect(),
    };
    let workspace = context.workspace(None)?;
    let (project, desired) = workspace.desired(&selection)?;
    let app = match desired.as_slice() {
        [only] => only,
        [] if !project.strays.is_empty() => return Err(Rejected(project.strays).into()),
        [] => bail!("the project has no application; `flinkform init app NAME` adds one"),
        all => bail!("name one with `--app`; there are {}", quoted_list(all.iter().map(|app| app.app.short_name()))),
    };
    let deployment =
        app.deployments.first().with_context(|| format!("{} is not deployed there", app.app.short_name()))?;
    let input = input(context, args, &*workspace.tree, app)?;

    let flink = until_signal(args.flink.locate()).await?;
    let running = preview::run(&flink, &*workspace.tree, &project, deployment, &input, args.query.as_deref());
    let preview = until_signal(running).await?;
    match args.format {
        Format::Text => {
            console::out(&report::preview::page(&preview));
            console::err(&report::diagnostics::page(&preview.errors));
        }
        Format::Json => console::out(&json::page(report::preview::json(&preview))),
    }
    if !preview.empty_sources.is_empty() {
        console::note(&format!(
            "No rows were given for {}; add `--given TABLE=FILE`.",
            quoted_list(&preview.empty_sources)
        ));
    }
    for line in report::suite::unchecked(&preview.unchecked) {
        console::note(&line);
    }
    Ok(Exit::error_if(!preview.errors.is_empty()))
}

fn input(context: &Context, args: &Args, tree: &dyn Tree, app: &DesiredApp) -> anyhow::Result<Input> {
    if args.given.is_empty()
        && let Some(input) = Input::of_first_test(tree, app)?
    {
        console::note(&format!("With the rows that {} gives.", app.app.tests[0]));
        return Ok(input);
    }
    let mut files = Vec::new();
    for (table, path) in &args.given {
        let name = path.to_string_lossy();
        let file = read_limited(&context.path(path)).and_then(|bytes| decode(&name, bytes));
        files.push((
            table.clone(),
            file.map_err(|error| {
                Rejected(vec![
                    error.diagnostic(&name).hint("name a UTF-8 file of at most 1 MiB, from the project's folder"),
                ])
            })?,
        ));
    }
    Ok(Input::Files(files))
}
