use anyhow::bail;
use itertools::Itertools;

use crate::cli::{Context, Exit, console, files};
use crate::onboard::pipelines::{Ci, Pipelines, pipelines};
use crate::onboard::{scaffold, topic_files};
use crate::project::Selection;
use crate::project::git::Git;
use crate::project::manifest::PROJECT_FILE;
use crate::report::page::{BOLD, PLAIN, Page};

const DEFAULT_OWNER: &str = "My team";
const DEFAULT_APPS_FOLDER: &str = "apps";

/// Each path from the project's folder, with its text.
type NewFiles = Vec<(String, String)>;

/// Start a project, or add an application or a topic to one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform init --ci github\n  flinkform init app large_orders --owner Payments\n  flinkform init topic large-orders --app large_orders"
)]
pub struct Args {
    /// The project's name [default: its folder's, or that folder's path in the repository]
    #[arg(long, value_name = "NAME", value_parser = crate::cli::args::project_name)]
    project: Option<String>,
    /// Also write the pipeline for this CI; in an existing project, only that
    #[arg(long)]
    ci: Option<Ci>,
    /// The group that owns it [default: that of the project's first application, or of the topic's]
    #[arg(long, value_name = "GROUP", global = true)]
    owner: Option<String>,
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Add an application
    App {
        #[arg(value_name = "SHORT_NAME")]
        name: String,
    },
    /// Add a topic, with the schema of what an application writes to it
    Topic {
        name: String,
        /// The application that writes it
        #[arg(long, value_name = "SHORT_NAME")]
        app: String,
    },
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let is_project = context.folder.join(PROJECT_FILE).exists();
    let mut new_files = match &args.part {
        Some(Part::App { name }) => application_files(context, args, name)?,
        Some(Part::Topic { name, app }) => topic_files(context, args, name, app)?,
        None if !is_project => project_files(context, args)?,
        None if args.ci.is_some() => Vec::new(),
        None => bail!("this is a project already; `flinkform init app NAME` adds an application"),
    };
    let mut remarks = Vec::new();
    if let Some(ci) = args.ci {
        let pipelines = pipelines_from_project(context, ci)?;
        new_files.extend(pipelines.files);
        remarks = pipelines.remarks;
    }
    if let Some((path, _)) = new_files.iter().find(|(path, _)| context.folder.join(path).exists()) {
        bail!("nothing was written, because `{path}` exists");
    }
    files::write(&context.folder, &new_files)?;

    let mut page = Page::of(PLAIN, new_files.iter().map(|(path, _)| format!("Wrote {path}")).join("\n"));
    if !remarks.is_empty() {
        page.gap().line(PLAIN, remarks.join("\n"));
    }
    if !is_project || args.part.is_some() {
        page.gap().put(BOLD, "Next: ").line(PLAIN, "flinkform apply --sandbox");
    }
    console::out(&page);
    Ok(Exit::Done)
}

fn project_files(context: &Context, args: &Args) -> anyhow::Result<NewFiles> {
    let name = match &args.project {
        Some(name) => name.clone(),
        None => default_name(context)?,
    };
    let owner = args.owner.as_deref().unwrap_or(DEFAULT_OWNER);
    let mut new_files = scaffold::project(&name);
    new_files.extend(scaffold::application(DEFAULT_APPS_FOLDER, "large_orders", owner, &["dev", "prod"])?);
    Ok(new_files)
}

/// Teams that share a repository tend to give their folders one name, as in `sales/flink` and `risk/flink`.
fn default_name(context: &Context) -> anyhow::Result<String> {
    std::fs::create_dir_all(&context.folder)?;
    Ok(match Git::discover(&context.folder)? {
        Some(git) if !git.prefix().is_empty() => scaffold::name_from(git.prefix()),
        Some(_) | None => scaffold::name_of(&context.folder),
    })
}

/// The application's own files, and the editor schemas that the project lacks.
fn application_files(context: &Context, args: &Args, name: &str) -> anyhow::Result<NewFiles> {
    let workspace = context.workspace(None)?;
    let project = workspace.load()?;
    if project.app(name).is_some() {
        bail!("the project has an application `{name}` already");
    }
    let first_owner = project.apps.first().map(|app| app.manifest.owner.as_str());
    let owner = args.owner.as_deref().or(first_owner).unwrap_or(DEFAULT_OWNER);
    let apps_folder = project.manifest.apps.first().map_or(DEFAULT_APPS_FOLDER, String::as_str);
    let environments = project.manifest.environments.keys().map(String::as_str).collect_vec();

    let mut new_files = scaffold::missing_schemas(&*workspace.tree);
    new_files.extend(scaffold::application(apps_folder, name, owner, &environments)?);
    Ok(new_files)
}

fn topic_files(context: &Context, args: &Args, name: &str, app: &str) -> anyhow::Result<NewFiles> {
    let workspace = context.workspace(None)?;
    let (project, desired) = workspace.desired(&Selection { apps: [app.to_owned()].into(), ..Selection::default() })?;
    let jobs = desired.first().map_or(&[][..], |app| &app.deployments);
    let mut new_files = scaffold::missing_schemas(&*workspace.tree);
    new_files.extend(topic_files::for_output_of(&project, jobs, name, args.owner.as_deref())?);
    Ok(new_files)
}

/// A CI looks for these at the repository's root, which may be above the project.
fn pipelines_from_project(context: &Context, ci: Ci) -> anyhow::Result<Pipelines> {
    std::fs::create_dir_all(&context.folder)?;
    let git = Git::discover(&context.folder)?;
    let prefix = git.as_ref().map_or("", Git::prefix);
    let to_root = "../".repeat(prefix.split('/').filter(|part| !part.is_empty()).count());
    let existing = |path: &str| std::fs::read_to_string(context.folder.join(&to_root).join(path)).ok();
    let mut found = pipelines(ci, git.as_ref(), existing)?;
    for (path, _) in &mut found.files {
        path.insert_str(0, &to_root);
    }
    Ok(found)
}
