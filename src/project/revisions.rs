//! The project as earlier revisions have it. An application is found there by its short name, in any folder.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::discover::find_files;
use super::history::{History, RevisionError};
use super::manifest::{APP_FORMAT, AppManifest, PROJECT_FILE, PROJECT_FORMAT, ProjectManifest};
use super::topics::{DeclaredTopic, DeclaredTopics};
use super::tree::{FileError, Tree, folder_of};
use super::yaml::Document;
use super::{pulled, secrets};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::sql::Catalog;

pub struct Revisions<'a> {
    history: &'a dyn History,
    /// By revision.
    projects: Mutex<HashMap<String, ProjectIfAny>>,
}

type ProjectIfAny = Result<Option<Arc<PastProject>>, Diagnostic>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pin {
    /// As it is written.
    pub revision: String,
    pub commit: String,
}

impl Pin {
    /// A commit's whole id is cut short.
    pub fn label(&self) -> &str {
        if self.revision == self.commit { self.commit.get(..8).unwrap_or(&self.commit) } else { &self.revision }
    }
}

pub struct PastProject {
    pub manifest: ProjectManifest,
    /// By environment, saved or declared.
    pub saved_schemas: BTreeMap<String, Catalog>,
    topics: DeclaredTopics,
    tree: Arc<dyn Tree>,
    manifests: Vec<String>,
    /// Why a manifest may be missing from those.
    doubt: Option<Diagnostic>,
    /// Made only once an application is not where it is now.
    index: OnceLock<Index>,
}

#[derive(Clone)]
pub struct PastApp {
    pub project: Arc<PastProject>,
    pub manifest: Arc<AppManifest>,
    pub folder: String,
}

struct Index {
    /// Of the manifests, by short name.
    paths: HashMap<String, String>,
    /// Why an application may be missing from them.
    doubt: Option<Diagnostic>,
}

impl<'a> Revisions<'a> {
    pub fn new(history: &'a dyn History) -> Self {
        Self { history, projects: Mutex::default() }
    }

    pub fn open(&self, revision: &str) -> Result<(Pin, Arc<dyn Tree>), Diagnostic> {
        let unknown = |RevisionError { problem, advice }| Diagnostic::new(Rule::UnknownRevision, problem).hint(advice);
        let tree = self.history.tree(revision).map_err(unknown)?;
        let commit = self.history.commit_of(revision).map_err(unknown)?;
        Ok((Pin { revision: revision.to_owned(), commit }, tree))
    }

    /// `None` if the revision has no such application. Its manifest is looked for at `likely_path` first.
    pub fn app(&self, pin: &Pin, short_name: &str, likely_path: &str) -> Result<Option<PastApp>, Diagnostic> {
        let found = self.project(&pin.revision).and_then(|project| match project {
            Some(project) => PastProject::app(&project, short_name, likely_path),
            None => Ok(None),
        });
        found.map_err(|cause| unusable(pin, &cause))
    }

    /// `None` if the revision has no such topic.
    pub fn topic(&self, revision: &str, name: &str) -> Result<(Pin, Option<Arc<DeclaredTopic>>), Diagnostic> {
        let (pin, _) = self.open(revision)?;
        let found = self.project(revision).and_then(|project| match project {
            Some(project) => project.topics.0.get(name).cloned().transpose(),
            None => Ok(None),
        });
        match found {
            Ok(topic) => Ok((pin, topic)),
            Err(cause) => Err(unusable(&pin, &cause)),
        }
    }

    fn project(&self, revision: &str) -> ProjectIfAny {
        let mut projects = self.projects.lock().unwrap_or_else(PoisonError::into_inner);
        let read = || Ok(PastProject::read(self.open(revision)?.1)?.map(Arc::new));
        projects.entry(revision.to_owned()).or_insert_with(read).clone()
    }
}

/// The mistake is in the past, so it is the pin that has to change.
fn unusable(pin: &Pin, cause: &Diagnostic) -> Diagnostic {
    let place = cause.location.as_ref().map(|at| format!(" ({at})")).unwrap_or_default();
    let message = format!("the project cannot be read at `{}`: {}{place}", pin.label(), cause.message);
    match cause.rule {
        Rule::NotFetched => Diagnostic::new(Rule::NotFetched, message),
        _ => {
            Diagnostic::new(Rule::UnknownRevision, message).hint("pin a revision at which `flinkform validate` passes")
        }
    }
}

fn first(mistakes: Vec<Diagnostic>) -> Diagnostic {
    mistakes.into_iter().next().unwrap_or_else(|| Diagnostic::new(Rule::InvalidYaml, "a manifest is not valid"))
}

impl PastProject {
    fn read(tree: Arc<dyn Tree>) -> Result<Option<Self>, Diagnostic> {
        let document = match tree.read(PROJECT_FILE) {
            Ok(file) => Document::new(file),
            Err(FileError::Missing) => return Ok(None),
            Err(error) => return Err(error.diagnostic(PROJECT_FILE)),
        };
        let manifest = PROJECT_FORMAT.read_strictly(&document).map_err(first)?;
        secrets::remember_in_project(&manifest);
        let (mut doubts, mut strays) = (Vec::new(), Vec::new());
        let found = find_files(&*tree, &manifest, &document, &mut doubts, &mut strays);
        // A broken topic has its mistake with it, for whoever asks for that one.
        let topics = DeclaredTopics::read(&*tree, &found.topics, &manifest, &mut Vec::new());
        let mut saved_schemas = BTreeMap::new();
        for environment in manifest.environments.keys() {
            let saved = pulled::read(&*tree, environment).map_err(first)?.catalog;
            saved_schemas.insert(environment.clone(), topics.laid_over(&saved, environment));
        }
        let doubt = doubts.into_iter().chain(strays).next();
        let (manifests, index) = (found.manifests, OnceLock::new());
        Ok(Some(Self { manifest, saved_schemas, topics, tree, manifests, doubt, index }))
    }

    fn app(self: &Arc<Self>, short_name: &str, likely_path: &str) -> Result<Option<PastApp>, Diagnostic> {
        if let Ok(app) = self.app_at(likely_path)
            && app.manifest.short_name == short_name
        {
            return Ok(Some(app));
        }
        let index = self.index.get_or_init(|| self.make_index());
        match (index.paths.get(short_name), &index.doubt) {
            (Some(path), _) => self.app_at(path).map(Some),
            (None, Some(doubt)) => Err(doubt.clone()),
            (None, None) => Ok(None),
        }
    }

    fn app_at(self: &Arc<Self>, path: &str) -> Result<PastApp, Diagnostic> {
        let file = self.tree.read(path).map_err(|error| error.diagnostic(path))?;
        let manifest = APP_FORMAT.read_strictly(&Document::new(file)).map_err(first)?;
        secrets::remember_in_app(&manifest);
        Ok(PastApp { project: Arc::clone(self), manifest: Arc::new(manifest), folder: folder_of(path).to_owned() })
    }

    fn make_index(&self) -> Index {
        let mut doubts = Vec::new();
        let mut paths = HashMap::new();
        for path in self.manifests.iter().cloned() {
            let mut mistakes = Vec::new();
            match self.tree.read(&path).map(|file| APP_FORMAT.read(&Document::new(file), &mut mistakes)) {
                Ok(Some(manifest)) if !manifest.short_name.is_empty() => _ = paths.insert(manifest.short_name, path),
                Ok(_) => doubts.extend(mistakes),
                Err(error) => doubts.push(error.diagnostic(&path)),
            }
        }
        Index { paths, doubt: doubts.into_iter().next().or_else(|| self.doubt.clone()) }
    }
}
