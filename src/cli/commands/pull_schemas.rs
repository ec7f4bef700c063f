use std::sync::Arc;

use crate::base::diagnostic::Rejected;
use crate::base::text::{count, quoted_list};
use crate::cli::args::{Format, Parallelism, SelectionArgs};
use crate::cli::{Context, Exit, console, files};
use crate::project::{DesiredDeployment, Project, Selection, TopicName, pulled};
use crate::reconcile::observe::{self, Site};
use crate::reconcile::pipeline::Scripts;
use crate::reconcile::pipeline::schema_changes::schema_changes;
use crate::report::page::{PLAIN, Page};
use crate::report::{self, json};
use crate::sql::Topics;

/// Save the schemas of the topics that the jobs use, for validate, diff, test and ${schema:TOPIC}
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  flinkform pull-schemas\n  flinkform pull-schemas --check --env prod")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Write nothing, and say what has changed; exit 1 if a job breaks, else 2 for a change
    #[arg(long)]
    check: bool,
    /// What --check prints
    #[arg(long, default_value = "text", requires = "check")]
    format: Format,
    #[command(flatten)]
    limit: Parallelism,
}

/// The topics of one environment that the project uses and does not declare.
struct Pull<'a> {
    environment: &'a str,
    jobs: Vec<&'a DesiredDeployment>,
    saved: Topics,
    present: Topics,
    unreadable: Vec<String>,
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let selection = args.selection.selection();
    let workspace = context.workspace(None)?;
    let project = Arc::new(workspace.load_selected(&selection)?);
    let client = context.client(args.limit.parallelism).await?;
    let site = Site::read(&client, &project, &selection).await?;
    let scripts = Scripts::at(&site, &project, &selection).await?;
    let mut pulls = Vec::new();
    for (name, environment) in &site.environments {
        let deployments = scripts.desired.iter().flat_map(|app| &app.deployments);
        let jobs: Vec<_> = deployments.filter(|wanted| wanted.environment == *name).collect();
        let used = jobs.iter().flat_map(|job| job.topics_to_pull()).filter(|topic| !project.declares(topic, name));
        let (present, unreadable) = observe::schemas(&client, environment, used).await?;
        let saved = pulled::read(&*workspace.tree, name).map_err(Rejected)?.catalog.topics().clone();
        pulls.push(Pull { environment: name, jobs, saved, present, unreadable });
    }
    if args.check {
        Ok(check(&project, &scripts, pulls, args.format))
    } else {
        save(context, &project, &selection, &site, pulls)
    }
}

fn save(
    context: &Context,
    project: &Project,
    selection: &Selection,
    site: &Site,
    pulls: Vec<Pull>,
) -> anyhow::Result<Exit> {
    // Only a run that sees every application can tell that a topic is no longer used.
    let sees_every_app = selection.apps.is_empty() && project.strays.is_empty();
    let mut to_write = Vec::new();
    let mut obsolete = Vec::new();
    let mut page = Page::default();
    for Pull { environment, saved, present: mut topics, unreadable, .. } in pulls {
        for topic in unreadable {
            console::warn(&format!("no schema could be read for `{topic}` in {environment}"));
        }
        for (topic, schema) in &saved {
            if !sees_every_app {
                topics.entry(topic.clone()).or_insert_with(|| schema.clone());
            }
            if schema.avro.is_some() && topics.get(topic).is_none_or(|now| now.avro.is_none()) {
                obsolete.push(pulled::schema_path(environment, topic));
            }
        }
        to_write.extend(pulled::files(environment, site.pattern(environment).as_ref(), &topics)?);
        page.line(PLAIN, format!("Saved {} of {environment} in {}/.", count(topics.len(), "topic"), pulled::FOLDER));
    }
    files::write_and_remove(&context.folder, &to_write, &obsolete)?;
    console::out(&page);
    Ok(Exit::Done)
}

fn check(project: &Project, scripts: &Scripts, pulls: Vec<Pull>, format: Format) -> Exit {
    let mut changes = Vec::new();
    for Pull { environment, jobs, mut saved, present, .. } in pulls {
        saved.retain(|topic, _| !project.declares(&TopicName::Exact(topic.clone()), environment));
        let unsaved = quoted_list(present.keys().filter(|topic| !saved.contains_key(*topic)));
        if !unsaved.is_empty() {
            console::warn(&format!(
                "no copy of {unsaved} is saved for {environment}, so no change shows; run `flinkform pull-schemas`"
            ));
        }
        changes.extend(schema_changes(project, &jobs, &scripts.known_topics[environment], &saved, &present));
    }
    console::out(&match format {
        Format::Text => report::schema_changes::page(&changes),
        Format::Json => json::page(report::schema_changes::json(&changes)),
    });
    if changes.iter().flat_map(|change| &change.jobs).any(|job| job.breaks()) {
        Exit::Error
    } else if changes.is_empty() {
        Exit::Done
    } else {
        Exit::ChangesPending
    }
}
