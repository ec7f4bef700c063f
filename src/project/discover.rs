//! Finds the `app.yaml` files, the tests beside them, and the topics' files.
//!
//! Invariant: no application is passed over in silence, since it would look deleted.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::Itertools;

use super::manifest::{APP_FILE, PROJECT_FILE, ProjectManifest};
use super::topics::manifest::{TOPIC_SUFFIX, TOPICS_FOLDER};
use super::tree::{FileError, Tree, file_name, folder_of, join};
use super::yaml::Document;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::Location;

const MAX_APPLICATIONS: usize = 20_000;

pub const TEST_SUFFIX: &str = ".test.yaml";

pub struct Found {
    pub manifests: Vec<String>,
    /// By the folder of their application.
    pub tests: HashMap<String, Vec<String>>,
    pub topics: Vec<String>,
}

/// Errors in the project's own file go to `fatal`, and signs of applications out of reach to `strays`.
pub fn find_files(
    tree: &dyn Tree,
    manifest: &ProjectManifest,
    document: &Document,
    fatal: &mut Vec<Diagnostic>,
    strays: &mut Vec<Diagnostic>,
) -> Found {
    let mut files = Vec::new();
    for (index, folder) in manifest.apps.iter().enumerate() {
        match join("", folder).and_then(|folder| tree.list(&folder)) {
            Ok(found) => files.extend(found),
            // Git keeps no empty folder, so a project without applications has none.
            Err(FileError::Missing) if manifest.apps == ["apps"] => {}
            Err(error) => fatal.push(
                error
                    .diagnostic(folder)
                    .at(document.value(&["apps", &index.to_string()]))
                    .hint("list folders inside the project"),
            ),
        }
    }
    files.sort();
    files.dedup();
    strays.extend(files.iter().filter(|path| is_misnamed(path)).map(|path| misnamed(path)));
    strays.extend(files.iter().filter(|path| links_to_apps(tree, path)).map(|path| unsearched_link(path)));
    strays.extend(gap_among_apps(tree, manifest));
    let topics = topic_files(tree, &files, strays);
    let tests = files.extract_if(.., |path| is_test(path)).collect_vec();
    files.retain(|path| file_name(path) == APP_FILE);
    if files.len() > MAX_APPLICATIONS {
        let message = format!("the project has {} applications; the limit is 20,000", files.len());
        fatal.push(Diagnostic::new(Rule::LimitExceeded, message).at(document.key(&["apps"])));
        files.clear();
    }
    let folders: HashSet<&str> = files.iter().map(|path| folder_of(path)).collect();
    let with_folder = |path: String| Some((owning_folder(&path, &folders)?.to_owned(), path));
    Found { tests: tests.into_iter().filter_map(with_folder).into_group_map(), manifests: files, topics }
}

/// Those among the files in the applications' folders, and those in the topics' own.
fn topic_files(tree: &dyn Tree, beside_apps: &[String], strays: &mut Vec<Diagnostic>) -> Vec<String> {
    let in_own_folder = match tree.list(TOPICS_FOLDER) {
        Ok(files) => files,
        Err(FileError::Missing) => Vec::new(),
        Err(error) => {
            let hint = "no topic in it is read; make it a folder inside the project, or give it another name";
            strays.push(error.diagnostic(TOPICS_FOLDER).hint(hint).into_warning());
            Vec::new()
        }
    };
    let is_topic = |path: &&String| {
        let path = path.to_lowercase();
        path.ends_with(TOPIC_SUFFIX) || path.ends_with(".topic.yml")
    };
    beside_apps.iter().chain(&in_own_folder).filter(is_topic).cloned().sorted().dedup().collect()
}

fn is_test(path: &str) -> bool {
    let path = path.to_lowercase();
    path.ends_with(TEST_SUFFIX) || path.ends_with(".test.yml")
}

/// The nearest of the applications' folders, since one may lie inside another.
fn owning_folder<'a>(path: &'a str, folders: &HashSet<&str>) -> Option<&'a str> {
    let mut folder = folder_of(path);
    while !folders.contains(folder) {
        if folder.is_empty() {
            return None;
        }
        folder = folder_of(folder);
    }
    Some(folder)
}

fn is_misnamed(path: &str) -> bool {
    let name = file_name(path);
    name != APP_FILE && matches!(name.to_lowercase().as_str(), "app.yaml" | "app.yml")
}

fn misnamed(path: &str) -> Diagnostic {
    let diagnostic = Diagnostic::new(Rule::UnreadableFile, format!("`{path}` is not named `{APP_FILE}`"));
    diagnostic.at(Location::top_of(path)).hint(format!("rename it to `{APP_FILE}`"))
}

fn unsearched_link(path: &str) -> Diagnostic {
    let message = format!("`{path}` is a link to a folder, and links are not searched for applications");
    let hint = format!(
        "name the real folder under `apps` in {PROJECT_FILE} and remove the link; until then nothing is pruned"
    );
    Diagnostic::new(Rule::UnreadableFile, message).hint(hint).into_warning()
}

/// Whether what was listed as a file is a folder that may hold applications.
fn links_to_apps(tree: &dyn Tree, path: &str) -> bool {
    may_hold(tree, path, |inner| file_name(inner) == APP_FILE || may_hold(tree, inner, |_| true))
}

/// A link out of the project may hold anything.
fn may_hold(tree: &dyn Tree, path: &str, is_sought: impl Fn(&str) -> bool) -> bool {
    if [".sql", ".yaml", ".avsc"].iter().any(|ending| path.ends_with(ending)) {
        return false;
    }
    match tree.list(path) {
        Ok(found) => found.iter().any(|inner| is_sought(inner)),
        Err(error) => matches!(error, FileError::Outside),
    }
}

fn gap_among_apps(tree: &dyn Tree, manifest: &ProjectManifest) -> Option<Diagnostic> {
    let folders = manifest.apps.iter().filter_map(|folder| join("", folder).ok()).collect_vec();
    let overlaps = |gap: &&String| {
        folders.iter().any(|folder| Path::new(gap).starts_with(folder) || Path::new(folder).starts_with(gap))
    };
    let message = match tree.gaps().iter().find(overlaps)?.as_str() {
        "" => "Git's index is sparse or split, so applications may be missing here".to_owned(),
        gap => format!("`{gap}` is a submodule or outside the sparse checkout, so applications may be missing here"),
    };
    let hint = "nothing is pruned until the working tree has all files; `--ref` cannot read a submodule";
    Some(Diagnostic::new(Rule::UnreadableFile, message).hint(hint).into_warning())
}
