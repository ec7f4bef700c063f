//! Works out the steps that take the platform from what is observed to what is desired.
//!
//! Invariant: nothing here reads the network, the disk or the clock. Equal inputs give equal plans,
//! so a reviewed plan can be worked out again and compared before it is applied.

mod after;
mod application;
mod command;
mod commits;
mod deployment;
mod fingerprint;
mod history;
mod lifecycle;
mod model;
mod operation;
mod order;
mod policy;
mod prerequisites;
mod removal;
mod renames;
mod replay;
mod review;
pub mod saved;
mod topic;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

pub use self::after::{After, Lack};
pub use self::command::Command;
pub use self::history::{Declared, DeploymentHistory, GitHistory, MainBranch, PreviousJob};
pub use self::lifecycle::bookkeeping::{Bookkeeping, Entry, ended_by_hand};
pub use self::lifecycle::consent::{DiscardConsent, mark_of_token};
pub use self::lifecycle::questions::{detail_needed, history_questions};
pub use self::model::*;
pub use self::operation::operation;
pub use self::order::{DiscardForEdit, Resource, Setback, SetbackKind, Trial};
pub use self::removal::destruction;
pub use self::replay::Replay;
pub use self::review::Review;
pub use self::topic::{DEFAULT_PARTITIONS, DEFAULT_RETENTION, Reach, TopicPlan, TopicStep, TopicTarget, TopicUse};
use crate::base::diagnostic::{self, Diagnostic};
use crate::project::{self, Commit, DesiredApp, Project};
use crate::reconcile::observe::{Live, Observed, ObservedApp};
use crate::reconcile::receipt::Mark;
use crate::sql::{Edit, Rehearsal};

/// Everything that a plan is made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub project: &'a Project,
    pub commit: Option<&'a Commit>,
    pub desired: &'a [DesiredApp],
    pub observed: &'a Observed,
    pub history: &'a GitHistory,
    /// The project's folder, from the repository's root.
    pub folder: &'a str,
    pub overrides: Overrides,
    /// What Flink did with the edits that it has tried. `None` where it is not asked.
    pub rehearsals: Option<&'a HashMap<Edit, Rehearsal>>,
}

impl Inputs<'_> {
    fn project_name(&self) -> &str {
        &self.project.manifest.project
    }

    fn in_rollout_order<'a>(&self, app: &'a ObservedApp) -> impl Iterator<Item = (&'a String, &'a Arc<Live>)> {
        app.deployments.iter().sorted_by_key(|(name, _)| self.project.manifest.environments.get_index_of(*name))
    }

    fn folder_mark(&self) -> Mark {
        Mark::of([self.folder])
    }

    fn empty_plan(&self) -> Draft {
        let offline = !matches!(self.observed.source, crate::reconcile::observe::Source::Platform);
        Draft {
            project: self.project_name().to_owned(),
            environments: self.project.manifest.environments.keys().cloned().collect(),
            commit: self.commit.cloned(),
            offline,
            ..Draft::default()
        }
    }
}

pub fn plan(inputs: Inputs) -> Draft {
    let planned: Vec<(AppPlan, Vec<Diagnostic>)> =
        inputs.desired.par_iter().map(|app| application::plan(inputs, app)).collect();
    let mut plan = inputs.empty_plan();
    plan.diagnostics.extend(inputs.project.strays.iter().cloned());
    for (app, diagnostics) in planned {
        plan.applications.push(app);
        plan.diagnostics.extend(diagnostics);
    }
    let changing: HashSet<_> =
        plan.deployments().filter(|plan| plan.sql_changes).map(|plan| (plan.app.as_str(), &plan.environment)).collect();
    let edited = inputs
        .desired
        .iter()
        .flat_map(|app| &app.deployments)
        .filter(|wanted| changing.contains(&(wanted.app.short_name(), &wanted.environment)));
    let unchecked = project::unchecked_columns(inputs.project, edited);
    plan.diagnostics.extend(unchecked.into_iter().map(|notice| {
        notice.maybe_hint((!plan.offline).then(|| {
            "the platform shows no Avro schema for them, or one from which it is not known how tables are made"
                .to_owned()
        }))
    }));
    removal::add_orphans(inputs, &mut plan);
    renames::guard(inputs, &mut plan);
    plan.applications.retain(|app| inputs.observed.selection.has_app(&app.app));
    topic::add(inputs, &mut plan);
    commits::guard(inputs, &mut plan);
    policy::guard(inputs, &mut plan);
    plan.applications.iter_mut().for_each(application::withhold_if_pointless);
    plan.applications.sort_by(|a, b| a.app.cmp(&b.app));
    diagnostic::tidy(&mut plan.diagnostics);
    plan
}
