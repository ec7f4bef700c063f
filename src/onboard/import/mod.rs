//! Writes manifests from what the platform holds.
//!
//! Invariant: it only reads the platform, and the first plan after it is empty.

mod adoption;
mod factor;
mod fleet;
mod manifests;
mod merge;
mod shared_tables;
mod topics;
mod update;
mod verify;

use std::collections::BTreeMap;

use anyhow::bail;
use itertools::Itertools;

pub use self::fleet::{ExistingFiles, Filter};
use self::fleet::{Fleet, ImportedApplication};
use self::manifests::{Scripts, Surroundings};
use self::shared_tables::SharedTables;
pub use self::topics::TopicImport;
pub use self::update::update;
use crate::base::text::quoted_list;
use crate::onboard::scaffold::{self, Files};
use crate::platform::Client;
use crate::project::manifest::{APP_FILE, Defaults, PROJECT_FILE};
use crate::project::tree::{FileError, join};
use crate::project::{NoHistory, Overlay, Project, Tree};

/// What to write, and what to tell.
#[derive(Default)]
pub struct Import {
    /// By path in the project.
    pub files: Vec<(String, String)>,
    pub applications: usize,
    pub deployments: usize,
    /// The keys that an update has set or removed.
    pub changes: Vec<String>,
    pub notes: Vec<String>,
}

/// `name` is for a project that does not exist yet.
pub async fn import(
    client: &Client,
    tree: &dyn Tree,
    existing: Option<&Project>,
    name: &str,
    filter: &Filter,
    existing_files: ExistingFiles,
) -> anyhow::Result<Import> {
    let mut import = Import::default();
    let project_name = existing.map_or(name, |project| &project.manifest.project);
    let fleet = fleet::read(client, existing, project_name, filter, existing_files, &mut import.notes).await?;
    if fleet.applications.is_empty() {
        return Ok(import);
    }
    if existing.is_none() {
        let environments = fleet.environments.iter().map(|(name, environment)| (name, environment.pattern.as_ref()));
        let manifest = scaffold::hinted("", "flinkform", &manifests::project(name, environments)?);
        import.files.push((PROJECT_FILE.to_owned(), manifest));
    }
    let mut adopted = BTreeMap::new();
    let scripts = fleet.applications.iter().map(|found| (found, manifests::scripts(found, &fleet))).collect_vec();
    let texts = scripts.iter().flat_map(|(found, scripts)| {
        scripts.files.iter().map(|(_, text)| (found.application.fields.short_name.as_str(), text.as_str()))
    });
    let shared_tables = SharedTables::among(texts, tree, existing);
    import.files.extend(shared_tables.new_files.iter().cloned());
    for (found, scripts) in &scripts {
        import.files.extend(application_files(found, scripts, &fleet, &shared_tables, existing)?);
        for job in found.jobs.values() {
            adopted.insert(job.deployment.uid.clone(), adoption::entry(&job.deployment, &job.hash, job.state));
        }
    }
    if existing_files == ExistingFiles::Keep {
        refuse_to_overwrite(&import.files, tree)?;
    }
    import.applications = fleet.applications.len();
    import.deployments = adopted.len();
    import.files.push(adoption::file(existing, adopted)?);
    import.files.extend(scaffold::missing_schemas(tree));
    verify_fleet(&import.files, tree, &fleet)?;
    Ok(import)
}

/// By path in the project.
fn application_files(
    found: &ImportedApplication,
    scripts: &Scripts,
    fleet: &Fleet,
    shared_tables: &SharedTables,
    existing: Option<&Project>,
) -> anyhow::Result<Files> {
    let short_name = &found.application.fields.short_name;
    let root = existing.and_then(|project| project.manifest.apps.first()).map_or("apps", String::as_str);
    let folder = match existing.and_then(|project| project.app(short_name)) {
        Some(app) => app.folder().to_owned(),
        None => join(root, short_name)?,
    };
    let mut files = Vec::new();
    let no_defaults = Defaults::default();
    let defaults = existing.map_or(&no_defaults, |project| &project.manifest.defaults);
    let surroundings = Surroundings { folder: &folder, defaults, shared_tables };
    for (file, text) in manifests::application(found, fleet, scripts, &surroundings)? {
        let text = if file == APP_FILE { scaffold::hinted(&folder, "app", &text) } else { text };
        files.push((join(&folder, &file)?, text));
    }
    Ok(files)
}

fn refuse_to_overwrite(files: &Files, tree: &dyn Tree) -> anyhow::Result<()> {
    let paths = files.iter().map(|(path, _)| path);
    let taken = paths.filter(|path| !matches!(tree.bytes(path), Err(FileError::Missing))).collect_vec();
    if !taken.is_empty() {
        bail!("nothing was written, because these files exist: {}; `--force` overwrites them", quoted_list(taken));
    }
    Ok(())
}

fn verify_fleet(files: &Files, tree: &dyn Tree, fleet: &Fleet) -> anyhow::Result<()> {
    let mut hashes = BTreeMap::new();
    for found in &fleet.applications {
        for (environment, job) in &found.jobs {
            hashes.insert((found.application.fields.short_name.as_str(), environment.as_str()), job.hash.as_str());
        }
    }
    let patterns =
        fleet.environments.iter().filter_map(|(name, environment)| Some((name.as_str(), environment.pattern.clone()?)));
    verify::renders_as(&Overlay::new(files, tree), &NoHistory, &hashes, patterns)
}
