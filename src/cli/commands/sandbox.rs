use std::net::SocketAddr;

use reqwest::{Method, Request};
use serde_json::Value;

use crate::cli::args::{Format, SelectionArgs};
use crate::cli::signals::Signals;
use crate::cli::{Context, Exit, console};
use crate::http::{self, Transport};
use crate::report::json;
use crate::report::page::{PLAIN, Page, heading};
use crate::sandbox::{self, Mode};

/// Serve the emulator of the platform, or look inside it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform sandbox --listen 127.0.0.1:8080\n  flinkform sandbox approve --env prod"
)]
pub struct Args {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Approve pending grants, as the topics' owners would
    Approve(SelectionArgs),
    /// List each job with its checkpoint, and how often it was started, resumed and reset
    Show {
        /// What to print
        #[arg(long, default_value = "text")]
        format: Format,
    },
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    match &args.action {
        None => {
            let mut signals = Signals::listen()?;
            let origin = sandbox::serve(&context.folder, Mode::Shared(args.listen)).await?;
            let settings = sandbox::settings(&origin).into_iter().chain([("FLINKFORM_SETTLE", "1s".to_owned())]);
            console::out(&Page::escaped(settings.map(|(name, value)| format!("export {name}={value}\n")).collect()));
            console::note("The sandbox emulates the Platform Manager's API, and runs no Flink. Ctrl-C ends it.");
            signals.next().await;
        }
        Some(Action::Approve(selection)) => {
            let selection = selection.selection();
            let query = selection
                .apps
                .iter()
                .map(|app| ("app", app))
                .chain(selection.environments.iter().map(|name| ("env", name)));
            let approved = control(context, Method::POST, "approve", &query.collect::<Vec<_>>()).await?;
            let lines = approved
                .iter()
                .filter_map(Value::as_str)
                .map(|grant| format!("Approved: {grant}.\n"))
                .collect::<String>();
            let none = "No grant of the selection is pending in this folder's sandbox. `-C DIR` names another.";
            console::out(&Page::of(PLAIN, if lines.is_empty() { none } else { lines.trim_end() }));
        }
        Some(Action::Show { format }) => {
            let jobs = control(context, Method::GET, "jobs", &[]).await?;
            console::out(&match format {
                Format::Text => table(&jobs),
                Format::Json => json::page(serde_json::json!({ "formatVersion": json::FORMAT_VERSION, "jobs": jobs })),
            });
        }
    }
    Ok(Exit::Done)
}

async fn control(
    context: &Context,
    method: Method,
    route: &str,
    query: &[(&str, &String)],
) -> anyhow::Result<Vec<Value>> {
    let mut url = http::extend(context.sandbox_origin().await?, ["sandbox", route]);
    url.query_pairs_mut().extend_pairs(query);
    Ok(serde_json::from_slice(&http::client(&url, None)?.send(Request::new(method, url)).await?.body)?)
}

fn table(jobs: &[Value]) -> Page {
    let columns = ["app", "environment", "status", "checkpoint", "starts", "resumes", "resets"];
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string().replace("null", "-"), str::to_owned);
    let mut rows = vec![heading(&["APP", "ENV", "STATUS", "CHECKPOINT", "STARTS", "RESUMES", "RESETS"])];
    rows.extend(jobs.iter().map(|job| columns.map(|column| (PLAIN, cell(&job[column]))).to_vec()));
    Page::default().table(&rows).clone()
}
