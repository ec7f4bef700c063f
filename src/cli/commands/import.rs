use anyhow::bail;

use crate::base::text::count;
use crate::cli::args::{Parallelism, SelectionArgs};
use crate::cli::context::now;
use crate::cli::{Context, Exit, console, files};
use crate::onboard::import::{self, Filter, TopicImport};
use crate::onboard::scaffold;
use crate::project::manifest::PROJECT_FILE;
use crate::report::page::{BOLD, PLAIN, Page};

/// Write manifests for applications or topics that are on the platform already; it only reads there
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform import --owner Payments\n  flinkform import --app large_orders --update\n  flinkform import --topic large-orders"
)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Only the applications of this group; may be repeated
    #[arg(long = "owner", value_name = "GROUP")]
    owners: Vec<String>,
    /// This topic, and no application; may be repeated
    #[arg(long = "topic", value_name = "NAME", conflicts_with_all = ["apps", "owners", "update"])]
    topics: Vec<String>,
    /// The name of a new project [default: its folder's]
    #[arg(long, value_name = "NAME", value_parser = crate::cli::args::project_name)]
    project: Option<String>,
    /// Pull changes that were made by hand into the files of an application in the project
    #[arg(long, requires = "apps", conflicts_with_all = ["owners", "force", "project"])]
    update: bool,
    /// Overwrite files that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    limit: Parallelism,
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    std::fs::create_dir_all(&context.folder)?;
    let workspace = context.workspace(None)?;
    let selection = args.selection.selection();
    let client = context.client(args.limit.parallelism).await?;
    let found = if args.update {
        import::update(&*workspace.tree, &*workspace.history, &workspace.survey(&client, &selection, now()).await?)?
    } else {
        let existing = if context.folder.join(PROJECT_FILE).exists() { Some(workspace.load()?) } else { None };
        let name = args.project.clone().unwrap_or_else(|| scaffold::name_of(&context.folder));
        let existing_files = if args.force { import::ExistingFiles::Overwrite } else { import::ExistingFiles::Keep };
        let (tree, existing) = (&*workspace.tree, existing.as_ref());
        if args.topics.is_empty() {
            let filter = Filter { selection, owners: args.owners.clone() };
            import::import(&client, tree, existing, &name, &filter, existing_files).await?
        } else {
            let topics = TopicImport { client: &client, tree, existing, selection: &selection, existing_files };
            topics.run(&args.topics, &name).await?
        }
    };
    for note in &found.notes {
        console::warn(note);
    }
    if found.files.is_empty() && found.notes.is_empty() && !args.update {
        bail!("this account sees no Flink SQL application to import");
    }
    files::write(&context.folder, &found.files)?;

    let mut page = Page::default();
    for change in &found.changes {
        page.line(PLAIN, change);
    }
    for (path, text) in &found.files {
        page.line(PLAIN, format!("Wrote {path}"));
        if crate::base::secrets::redact(text) != *text {
            console::warn(&format!("`{path}` seems to hold a secret; look before you commit it"));
        }
    }
    let counts =
        format!("{} with {}", count(found.applications, "application"), count(found.deployments, "deployment"));
    let summary = if found.files.is_empty() {
        "Nothing to write.".to_owned()
    } else if !args.topics.is_empty() {
        format!("Imported {}. Next: flinkform plan.", count(args.topics.len(), "topic"))
    } else if args.update {
        format!("Updated {counts}.")
    } else {
        format!("Imported {counts}. Next: flinkform plan, and flinkform pull-schemas.")
    };
    console::out(page.gap().line(BOLD, summary));
    Ok(Exit::Done)
}
