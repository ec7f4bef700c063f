use anyhow::bail;
use itertools::Itertools;

use crate::cli::{Context, Exit, console, files};
use crate::onboard::pipelines::{Ci, Pipelines, pipelines};
use crate::onboard::scaffold::NewApp;
use crate::onboard::{from_topics, scaffold, topic_files};
use crate::project::git::Git;
use crate::project::manifest::{Defaults, PROJECT_FILE};
use crate::project::{Project, Selection};
use crate::reconcile::pipeline::lookup;
use crate::report::diagnostics;
use crate::report::page::{BOLD, PLAIN, Page};

const DEFAULT_OWNER: &str = "My team";
const DEFAULT_NAMESPACE: &str = "com.example";
const DEFAULT_APPS_FOLDER: &str = "apps";

/// Each path from the project's folder, with its text.
type NewFiles = Vec<(String, String)>;

/// Start a project, or add an application or a topic to one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform init --ci github\n  flinkform init app large_orders --owner Payments\n  flinkform init app eur_orders --from orders --to eur-orders\n  flinkform init topic large-orders --app large_orders"
)]
pub struct Args {
    /// The project's name [default: its folder's, or that folder's path in the repository]
    #[arg(long, value_name = "NAME", value_parser = crate::cli::args::project_name)]
    project: Option<String>,
    /// Also write the pipeline for this CI; in an existing project, only that
    #[arg(long)]
    ci: Option<Ci>,
    /// The group that owns it [default: the project's, or that of its first application]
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
        /// Start from this topic: write its table, and a test with rows that fit it
        #[arg(long, value_name = "TOPIC", requires = "to")]
        from: Option<String>,
        /// The topic that the job writes; one that does not exist is declared
        #[arg(long, value_name = "TOPIC", requires = "from")]
        to: Option<String>,
    },
    /// Add a topic, with the schema of what an application writes to it
    Topic {
        name: String,
        /// The application that writes it
        #[arg(long, value_name = "SHORT_NAME")]
        app: String,
    },
}

pub async fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let is_project = context.folder.join(PROJECT_FILE).exists();
    let mut remarks = Vec::new();
    let mut saved_schemas = Vec::new();
    let mut new_files = match &args.part {
        Some(Part::App { name, from: Some(from), to: Some(to) }) => {
            saved_schemas = context.schemas_to_save(&Selection::default(), &[from, to]).await?;
            let workspace = context.workspace(None)?.once_committed(&saved_schemas);
            let project = workspace.load()?;
            if !project.names_of_known_topics().contains(from.as_str()) {
                return Err(lookup::unknown_topic(&project, from, context.has_platform()));
            }
            let started = with_new_app(&project, args, name, |app| {
                from_topics::application(&workspace, &project, app, from, to)
            })?;
            console::err(&diagnostics::page(&started.warnings));
            remarks = started.remarks;
            [scaffold::missing_schemas(&*workspace.tree), started.files].concat()
        }
        Some(Part::App { name, .. }) => {
            let workspace = context.workspace(None)?;
            let files = with_new_app(&workspace.load()?, args, name, |app| app.example())?;
            [scaffold::missing_schemas(&*workspace.tree), files].concat()
        }
        Some(Part::Topic { name, app }) => topic_files(context, args, name, app)?,
        None if !is_project => project_files(context, args)?,
        None if args.ci.is_some() => Vec::new(),
        None => bail!("this is a project already; `flinkform init app NAME` adds an application"),
    };
    if let Some(ci) = args.ci {
        let pipelines = pipelines_from_project(context, ci)?;
        new_files.extend(pipelines.files);
        remarks.extend(pipelines.remarks);
    }
    if let Some((path, _)) = new_files.iter().find(|(path, _)| context.folder.join(path).exists()) {
        bail!("nothing was written, because `{path}` exists");
    }
    new_files.extend(saved_schemas);
    files::write(&context.folder, &new_files)?;

    let mut page = Page::of(PLAIN, new_files.iter().map(|(path, _)| format!("Wrote {path}")).join("\n"));
    if !remarks.is_empty() {
        page.gap().line(PLAIN, remarks.join("\n"));
    }
    let next = match &args.part {
        Some(Part::App { name, from: Some(_), .. }) => Some(format!("flinkform run --app {name}")),
        None if is_project => None,
        Some(_) | None => Some("flinkform apply --sandbox".to_owned()),
    };
    if let Some(next) = next {
        page.gap().put(BOLD, "Next: ").line(PLAIN, next);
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
    let app = NewApp {
        root: DEFAULT_APPS_FOLDER,
        short_name: "large_orders",
        namespace: DEFAULT_NAMESPACE,
        owner,
        defaults: &Defaults::default(),
        environments: &["dev", "prod"],
    };
    new_files.extend(app.example()?);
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

/// A new application is like the project's first.
fn with_new_app<T>(
    project: &Project,
    args: &Args,
    short_name: &str,
    write: impl FnOnce(NewApp) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    if project.app(short_name).is_some() {
        bail!("the project has an application `{short_name}` already");
    }
    let (defaults, first) = (&project.manifest.defaults, project.apps.first().map(|app| &app.manifest));
    let owner = args.owner.as_ref().or(defaults.owner.as_ref()).or(first.map(|app| &app.owner));
    write(NewApp {
        root: project.manifest.apps.first().map_or(DEFAULT_APPS_FOLDER, String::as_str),
        short_name,
        namespace: first.and_then(|app| app.id.rsplit_once('.')).map_or(DEFAULT_NAMESPACE, |(namespace, _)| namespace),
        owner: owner.map_or(DEFAULT_OWNER, String::as_str),
        defaults,
        environments: &project.manifest.environments.keys().map(String::as_str).collect_vec(),
    })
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
