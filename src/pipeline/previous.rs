//! Finds in Git the script that a job ran before, so that a later run can roll back to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Workspace;
use crate::observe::{Observed, PreviousJob};
use crate::platform::Status;
use crate::project::{self, Selection, Surroundings};

impl Workspace {
    pub(super) fn add_previous_jobs(&self, observed: &mut Observed, surroundings: &BTreeMap<String, Surroundings>) {
        let mut projects = HashMap::new();
        for (name, app) in observed.applications.iter_mut().filter_map(|(name, app)| Some((name, app.as_mut().ok()?))) {
            for (environment, live) in &mut app.deployments {
                let is_well = *live.status() == Status::Running && !live.health.is_failing();
                let previous = live
                    .stamp
                    .as_ref()
                    .and_then(|stamp| stamp.previous.as_ref())
                    .filter(|previous| !is_well && previous.sql != live.hash);
                let Some((previous, commit)) =
                    previous.and_then(|previous| Some((previous, previous.commit.as_ref()?)))
                else {
                    continue;
                };
                let load = || project::load(&*self.history.tree(commit).ok()?, &*self.history).ok();
                let Some(project) = projects.entry(commit.clone()).or_insert_with(load) else { continue };
                let resolved = project::resolve(project, &Selection::one(name, environment), surroundings);
                // The hash differs if the script was deployed with uncommitted changes.
                let found =
                    resolved.iter().flat_map(|app| &app.deployments).find(|found| found.script.hash == previous.sql);
                Arc::make_mut(live).previous = found.map(|found| PreviousJob {
                    script: Arc::clone(&found.script),
                    generate_tables: found.generate_tables(),
                });
            }
        }
    }
}
