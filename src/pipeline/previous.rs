//! Finds in Git the script that a job ran before, so that a later run can roll back to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Workspace;
use crate::observe::{Live, Observed, PreviousJob};
use crate::platform::Status;
use crate::project::manifest::RunState;
use crate::project::{self, DesiredApp, DesiredDeployment, Project, Selection, Surroundings};

/// How many commits back the script is looked for, where the stamp does not name the one that has it.
const SEARCH_DEPTH: usize = 100;

impl Workspace {
    pub(super) fn add_previous_jobs(
        &self,
        observed: &mut Observed,
        desired: &[DesiredApp],
        surroundings: &BTreeMap<String, Surroundings>,
    ) {
        let mut search = Search { workspace: self, surroundings, whole_projects: HashMap::new() };
        for wanted in desired.iter().flat_map(|app| &app.deployments) {
            let app = observed.applications.get_mut(wanted.app.short_name()).and_then(|app| app.as_mut().ok());
            let live = app.and_then(|app| app.deployments.get_mut(&wanted.environment));
            if let Some(live) = live.filter(|live| may_go_back(wanted, live)) {
                Arc::make_mut(live).previous = search.previous(wanted, live);
            }
        }
    }
}

fn may_go_back(wanted: &DesiredDeployment, live: &Live) -> bool {
    let is_well = *live.status() == Status::Running && !live.health.is_failing();
    let stays_halted = wanted.manifest().state != RunState::Running
        && wanted.script.hash == live.hash
        && live.stamp.as_ref().is_none_or(|stamp| !stamp.pending_reset);
    !is_well && !stays_halted
}

struct Search<'a> {
    workspace: &'a Workspace,
    surroundings: &'a BTreeMap<String, Surroundings>,
    /// By commit, for applications whose folder has moved since.
    whole_projects: HashMap<String, Option<Project>>,
}

impl Search<'_> {
    fn previous(&mut self, wanted: &DesiredDeployment, live: &Live) -> Option<PreviousJob> {
        let (history, surroundings) = (&*self.workspace.history, self.surroundings);
        let stamp = live.stamp.as_ref()?;
        let previous = stamp.previous.as_ref().filter(|previous| previous.sql != live.hash)?;
        let in_project = |project: &Project| {
            let selection = Selection::one(wanted.app.short_name(), &wanted.environment);
            let found = project::resolve(project, &selection, surroundings).pop()?.deployments.pop()?;
            let generate_tables = found.generate_tables();
            (found.script.hash == previous.sql).then_some(PreviousJob { script: found.script, generate_tables })
        };
        let in_same_folder = |commit: &String| {
            in_project(&project::load_one(&*history.tree(commit).ok()?, history, &wanted.app.document.0.path).ok()?)
        };
        // An adopted job has no commit, and one that was deployed with uncommitted changes has the wrong one.
        let in_earlier_commit =
            || history.earlier(stamp.commit.as_ref()?, SEARCH_DEPTH).iter().find_map(in_same_folder);
        let in_any_folder = || {
            let commit = previous.commit.as_ref()?;
            let load = || project::load(&*history.tree(commit).ok()?, history).ok();
            in_project(self.whole_projects.entry(commit.clone()).or_insert_with(load).as_ref()?)
        };
        previous.commit.as_ref().and_then(in_same_folder).or_else(in_any_folder).or_else(in_earlier_commit)
    }
}
