//! From a folder to a plan: the reads that the pure planner cannot do itself.

mod after;
mod baseline;
mod changes;
mod edits;
mod history;
mod impact;
mod live;
pub mod lookup;
mod offline;
mod offline_topics;
mod rehearsals;
mod repeats;
mod restrictions;
pub mod schema_changes;
mod scripts;
mod topics;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

pub use self::baseline::Baseline;
pub use self::live::Survey;
pub use self::restrictions::{Restrictions, ReviewSource, Reviews};
pub use self::scripts::Scripts;
use crate::base::diagnostic::{self, Diagnostic, Rejected, Rule};
use crate::base::text::suggest;
use crate::local::flink::install::WhenMissing;
use crate::local::flink::suite;
use crate::project::git::Git;
use crate::project::tree::Folder;
use crate::project::{
    self, Commit, DesiredApp, DesiredDeployment, History, NoHistory, Overlay, Project, Selection, TopicWish, Tree,
};

/// A project's files at one moment, and the history that they are part of.
#[derive(Clone)]
pub struct Workspace {
    pub tree: Arc<dyn Tree>,
    pub history: Arc<dyn History>,
    pub git: Option<Arc<Git>>,
    pub commit: Option<Commit>,
    /// The project's folder, from the repository's root.
    pub folder: String,
    /// For a plan that has edits for Flink to rehearse.
    pub when_flink_is_missing: WhenMissing,
}

impl Workspace {
    /// The working tree in `folder`, or the same project at `revision`.
    pub fn open(folder: &Path, revision: Option<&str>) -> anyhow::Result<Self> {
        let mut tree =
            Folder::open(folder).with_context(|| format!("cannot open the folder `{}`", folder.display()))?;
        let git = Git::discover(folder)?.map(Arc::new);
        tree.gaps = git.as_ref().map(|git| git.gaps_in_working_tree()).unwrap_or_default();
        let history = git.clone().map_or(Arc::new(NoHistory) as Arc<dyn History>, |git| git);
        let folder = git.as_ref().map(|git| git.prefix().to_owned()).unwrap_or_default();
        let mut workspace = Self {
            tree: Arc::new(tree),
            history,
            git,
            commit: None,
            folder,
            when_flink_is_missing: WhenMissing::Report,
        };
        match revision {
            Some(revision) => workspace = workspace.at(revision)?,
            None => workspace.commit = workspace.git.as_ref().map(|git| git.head()).transpose()?.flatten(),
        }
        Ok(workspace)
    }

    pub fn at(&self, revision: &str) -> anyhow::Result<Self> {
        let id = self.git.as_ref().map_or(Ok(revision.to_owned()), |git| git.resolve(revision))?;
        Ok(Self { tree: self.history.tree(&id)?, commit: Some(Commit { id, dirty: false }), ..self.clone() })
    }

    /// As it will be once `files` are written and committed.
    pub fn once_committed(&self, files: &[(String, String)]) -> Self {
        let commit = self.commit.clone().map(|commit| Commit { dirty: false, ..commit });
        Self { tree: Arc::new(Overlay::new(files, Arc::clone(&self.tree))), commit, ..self.clone() }
    }

    pub fn merge_base(&self, revision: &str) -> anyhow::Result<String> {
        let no_history = || {
            format!(
                "there is no merge base with `{revision}`, because the project is not in a Git repository with a commit"
            )
        };
        let commit = self.commit.as_ref().with_context(no_history)?;
        Ok(self.history.merge_base(&commit.id, revision)?)
    }

    pub fn load(&self) -> Result<Project, Rejected> {
        project::load(&*self.tree, &*self.history).map_err(Rejected)
    }

    /// Fails if the selection names anything that the project lacks.
    pub fn load_selected(&self, selection: &Selection) -> Result<Project, Rejected> {
        let project = self.load()?;
        check_environments(&project, selection)?;
        check_apps(&project, selection, |_| false)?;
        Ok(project)
    }

    /// The selected deployments, as far as they can be known without the platform.
    pub fn desired(&self, selection: &Selection) -> anyhow::Result<(Project, Vec<DesiredApp>)> {
        let project = self.load_selected(selection)?;
        let mut desired = project::resolve(&project, selection, &project.known_topics);
        project::lint_flows(&project, &mut desired, &project.known_topics);
        Ok((project, desired))
    }

    /// Every check that needs no platform.
    pub fn validate(&self, selection: &Selection) -> anyhow::Result<(Project, Vec<DesiredApp>, Vec<Diagnostic>)> {
        let (project, desired) = self.desired(selection)?;
        let mut diagnostics = project.strays.clone();
        diagnostics.extend(desired.iter().flat_map(DesiredApp::diagnostics).cloned());
        for (_, wish) in
            topics::wishes_at(&project, topics::selected(&project, selection, &desired, &project.known_topics))
        {
            if let TopicWish::Broken(mistake) = wish {
                diagnostics.push(mistake);
            }
        }
        diagnostics.extend(project::unchecked_columns(&project, desired.iter().flat_map(|app| &app.deployments)));
        diagnostics.extend(self.mistakes_in_tests(&project, &desired, selection));
        diagnostic::tidy(&mut diagnostics);
        Ok((project, desired, diagnostics))
    }

    fn mistakes_in_tests(&self, project: &Project, desired: &[DesiredApp], selection: &Selection) -> Vec<Diagnostic> {
        if selection.environments.is_empty() {
            return suite::mistakes(&*self.tree, project, desired, selection);
        }
        // Which environment a test is for depends on all that its application has.
        let everywhere = Selection { apps: selection.apps.clone(), ..Selection::default() };
        suite::mistakes(&*self.tree, project, &project::resolve(project, &everywhere, &project.known_topics), selection)
    }
}

/// By application and environment.
pub type ByName<'a> = HashMap<(&'a str, &'a str), &'a DesiredDeployment>;

pub fn by_name(desired: &[DesiredApp]) -> ByName<'_> {
    let deployments = desired.iter().flat_map(|app| &app.deployments);
    deployments.map(|wanted| ((wanted.app.short_name(), wanted.environment.as_str()), wanted)).collect()
}

fn check_environments(project: &Project, selection: &Selection) -> Result<(), Rejected> {
    let known = &project.manifest.environments;
    let Some(name) = selection.environments.iter().find(|name| !known.contains_key(*name)) else { return Ok(()) };
    let diagnostic =
        Diagnostic::new(Rule::UnknownEnvironment, format!("`--env {name}` names no environment of this project"));
    Err(Rejected(vec![diagnostic.maybe_hint(suggest(name, known.keys().map(String::as_str)))]))
}

fn check_apps(project: &Project, selection: &Selection, is_deployed: impl Fn(&str) -> bool) -> Result<(), Rejected> {
    let Some(name) = selection.apps.iter().find(|name| project.app(name).is_none() && !is_deployed(name)) else {
        return Ok(());
    };
    let diagnostic = Diagnostic::new(
        Rule::Failed,
        format!("`--app {name}` is not the short name of an application in this project"),
    );
    let diagnostic = diagnostic.maybe_hint(suggest(name, project.apps.iter().map(|app| app.short_name())));
    // It may be the very one whose manifest is broken.
    Err(Rejected(project.strays.iter().cloned().chain([diagnostic]).collect()))
}
