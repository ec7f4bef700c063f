use std::collections::BTreeSet;

use anyhow::Context as _;

use crate::cli::args::Format;
use crate::cli::{Context, Exit, console};
use crate::platform::GrantStatus;
use crate::project::{Flow, Selection};
use crate::reconcile::pipeline::lookup;
use crate::report::description::Description;
use crate::report::json;
use crate::report::page::{PLAIN, Page};
use crate::sql::Role;
use crate::sql::naming::table_name;
use crate::sql::starter::{Reading, TopicTable, described_fields};

/// Show a topic's columns, retention, readers and writers, or print a table for it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform describe orders\n  flinkform describe orders --ddl --event-time ordered_at"
)]
pub struct Args {
    topic: String,
    /// The environment [default: the first that has the topic]
    #[arg(long = "env", value_name = "NAME")]
    environment: Option<String>,
    /// Print a hand-written table that reads it
    #[arg(long)]
    ddl: bool,
    /// Give that table a watermark on this column; `_timestamp` is Kafka's time
    #[arg(long, value_name = "COLUMN", requires = "ddl")]
    event_time: Option<String>,
    /// What to print
    #[arg(long, default_value = "text", conflicts_with = "ddl")]
    format: Format,
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let selection = Selection { environments: args.environment.iter().cloned().collect(), ..Selection::default() };
    let unsaved = context.schemas_to_save(&selection, &[&args.topic]).await?;
    let project = context.workspace(None)?.once_committed(&unsaved).load()?;
    let mut selected = project.manifest.environments.keys().filter(|name| selection.has_environment(name));
    let has_topic =
        |environment: &&String| project.known_topics[*environment].catalog.topics().contains_key(&args.topic);
    let environment =
        selected.find(has_topic).ok_or_else(|| lookup::unknown_topic(&project, &args.topic, context.has_platform()))?;
    let catalog = &project.known_topics[environment].catalog;
    let mut table = TopicTable::new(catalog, &args.topic, Role::Consume, Reading::AsUpserts)?;

    if args.ddl {
        if let Some(column) = &args.event_time {
            table = table.with_event_time(column)?;
        }
        console::out(Page::default().put(PLAIN, table.statement()));
        if !unsaved.is_empty() {
            console::note("Once a job has this table, run `flinkform pull-schemas` to save the topic's schema.");
        }
        return Ok(Exit::Done);
    }

    let key = table_name(&args.topic);
    let flow = Flow::behind([key.clone()].into(), 1, &project, environment, &project.known_topics);
    let jobs = flow.and_then(|mut flow| flow.topics.remove(&key)).unwrap_or_default();
    let mut description = Description {
        topic: &args.topic,
        environment,
        types: &catalog.topics()[&args.topic],
        fields: described_fields(catalog, &args.topic),
        table: &table,
        readers: jobs.readers,
        writers: jobs.writers,
        grants: None,
    };
    if context.has_platform() {
        match grants(context, environment, &args.topic).await {
            Ok(grants) => description.grants = Some(grants),
            Err(error) => console::warn(&format!("the grants on `{}` could not be read: {error:#}", args.topic)),
        }
    }
    console::out(&match args.format {
        Format::Text => description.page(),
        Format::Json => json::page(description.json()),
    });
    Ok(Exit::Done)
}

/// Each approved one, with the name of its application.
async fn grants(context: &Context, environment: &str, topic: &str) -> anyhow::Result<BTreeSet<(Role, String)>> {
    let client = context.client(4).await?;
    let environment = client.environment(environment).await?.context("the platform has no such environment")?;
    let Some(topic) = client.find_topic(topic).await? else { return Ok(BTreeSet::new()) };
    let grants = client.grants_on_topic(&environment.uid, &topic.uid).await?.into_iter();
    let approved = grants.filter(|grant| grant.status == GrantStatus::Approved);
    Ok(approved.map(|grant| (grant.role, grant.application_name)).collect())
}
