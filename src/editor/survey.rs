//! All that `validate` finds in a project with its unsaved files. It takes seconds in a large one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::base::diagnostic::{self, Diagnostic};
use crate::project::manifest::APP_FILE;
use crate::project::tree::{below, file_name, folder_of};
use crate::project::{App, Project, Selection};
use crate::reconcile::pipeline::{Baseline, Workspace};

#[derive(Default)]
pub struct Survey {
    pub findings: Vec<Diagnostic>,
    /// `None` while an error in the project's own files blocks everything.
    pub loaded: Option<Loaded>,
}

pub struct Loaded {
    /// Without the unsaved files.
    pub workspace: Workspace,
    pub project: Project,
    pub head: Option<Arc<Head>>,
    /// By the path of its manifest.
    pub apps: HashMap<String, Arc<App>>,
    /// By the path of each SQL file, the manifests that name it.
    users: HashMap<String, Vec<String>>,
}

/// The project at `HEAD`.
pub struct Head {
    commit: String,
    pub baseline: Baseline,
}

impl Survey {
    /// `known_head` spares reading that commit again.
    pub fn of(root: &Path, unsaved: &[(String, String)], known_head: Option<Arc<Head>>) -> Self {
        Self::take(root, unsaved, known_head)
            .unwrap_or_else(|error| Self { findings: diagnostic::of_failure(error), loaded: None })
    }

    fn take(root: &Path, unsaved: &[(String, String)], known_head: Option<Arc<Head>>) -> anyhow::Result<Self> {
        let workspace = Workspace::open(root, None)?;
        let (project, _, findings) = workspace.once_committed(unsaved).validate(&Selection::default())?;
        let head = workspace.commit.as_ref().and_then(|commit| {
            known_head.filter(|head| head.commit == commit.id).or_else(|| {
                // Where `HEAD` is broken, there is nothing to compare with.
                let baseline = Baseline::of(&workspace.at(&commit.id).ok()?, &project).unwrap_or_default();
                Some(Arc::new(Head { commit: commit.id.clone(), baseline }))
            })
        });
        let mut apps = HashMap::new();
        let mut users: HashMap<String, Vec<String>> = HashMap::new();
        for app in &project.apps {
            let manifest = &app.document.file.path;
            apps.insert(manifest.clone(), Arc::clone(app));
            for file in app.sources.values().flat_map(|source| source.views_and_files()) {
                let own = users.entry(file.path.clone()).or_default();
                if own.last() != Some(manifest) {
                    own.push(manifest.clone());
                }
            }
        }
        Ok(Self { findings, loaded: Some(Loaded { workspace, project, head, apps, users }) })
    }
}

impl Loaded {
    /// The manifests of the applications that name the file, or else of the one in whose folder it is.
    pub fn users_of(&self, path: &str) -> Vec<String> {
        if file_name(path) == APP_FILE && self.apps.contains_key(path) {
            return vec![path.to_owned()];
        }
        let folders =
            std::iter::successors(Some(folder_of(path)), |folder| (!folder.is_empty()).then(|| folder_of(folder)));
        let mut nearest =
            folders.map(|folder| below(folder, APP_FILE)).filter(|manifest| self.apps.contains_key(manifest));
        self.users.get(path).cloned().unwrap_or_else(|| nearest.next().into_iter().collect())
    }

    pub fn has_head_moved(&self) -> bool {
        let now = self.workspace.git.as_ref().and_then(|git| git.resolve("HEAD").ok());
        now.as_ref() != self.workspace.commit.as_ref().map(|commit| &commit.id)
    }
}
