//! Names the applications downstream of a job that restarts, resets or goes away.

use std::collections::BTreeMap;

use crate::plan::{Action, Checkpoint, DeploymentPlan, Plan, Step};
use crate::project::{self, DesiredApp, Flow, Project, Selection, Surroundings};
use crate::sql::naming::table_name;

/// Keeps a plan for a long chain of jobs from growing with the square of its length.
const MAX_NAMED: usize = 50;

/// `desired` is what `selection` resolved to.
pub fn add(
    plan: &mut Plan,
    project: &Project,
    selection: &Selection,
    desired: &[DesiredApp],
    surroundings: &BTreeMap<String, Surroundings>,
) {
    if !plan.deployments().any(disturbs) {
        return;
    }
    let flows = if selection.apps.is_empty() {
        Flow::of(desired)
    } else {
        Flow::of(&project::resolve(project, &Selection { apps: Default::default(), ..selection.clone() }, surroundings))
    };
    for deployment in plan.applications.iter_mut().flat_map(|app| &mut app.deployments).filter(|plan| disturbs(plan)) {
        let Some(flow) = flows.get(&deployment.environment) else { continue };
        let former =
            deployment.live.iter().flat_map(|live| &live.sinks).filter_map(|topic| flow.topics.get(&table_name(topic)));
        let downstream = flow.downstream_of(flow.written_by(&deployment.app).chain(former));
        deployment.downstream =
            downstream.filter(|app| *app != deployment.app).take(MAX_NAMED).map(str::to_owned).collect();
    }
}

fn disturbs(plan: &DeploymentPlan) -> bool {
    let would = plan.blocked.is_some() && !plan.reset_cost.is_empty() || plan.orphaned;
    would
        || plan.steps.contains(&Step::Stop)
        || plan.checkpoint() == Checkpoint::Discarded
        || plan.action == Action::Delete
}
