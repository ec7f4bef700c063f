//! Holds changes to the team's rules. A breach blocks its own deployment, and never the end of an outage.

use super::{Action, DeploymentPlan, Draft, Inputs, Step};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::project::{DesiredDeployment, Policy};
use crate::reconcile::observe::Source;

/// `notices` are what the planner had to say of it. The breaches are taken out of them, and returned.
pub fn block_breaches(
    wanted: &DesiredDeployment,
    notices: &mut Vec<Diagnostic>,
    plan: &mut DeploymentPlan,
) -> Vec<Diagnostic> {
    let denied = notices.extract_if(.., |notice| wanted.policy.denies(notice.rule) && !notice.is_error());
    let breaches: Vec<_> = wanted.breaches.iter().cloned().chain(denied.map(Diagnostic::denied)).collect();
    if let Some(breach) = breaches.first()
        && is_change(plan)
    {
        plan.block(breach.clone());
    }
    breaches
}

fn is_change(plan: &DeploymentPlan) -> bool {
    let brings_up_as_it_is = plan.only_ends_an_outage() && !plan.steps.contains(&Step::Resize);
    !plan.steps.is_empty() && !brings_up_as_it_is
}

/// The rules that concern the plan as a whole.
pub fn guard(inputs: Inputs, draft: &mut Draft) {
    let of_project = &inputs.project.policy;
    for notice in draft.diagnostics.iter_mut().filter(|found| !found.is_error() && of_project.denies(found.rule)) {
        *notice = notice.clone().denied();
    }
    let why = match inputs.commit {
        _ if !matches!(inputs.observed.source, Source::Platform) => return,
        Some(commit) if !commit.dirty => return,
        Some(_) => "the project has uncommitted changes",
        None => "the project is in no commit",
    };
    let breach = |policy: &Policy, name: &str| {
        let message = format!("the change to {name} breaks `policy.requireCommitted`: {why}");
        let hint = "commit the changes, or apply a commit with `--ref HEAD`";
        policy.requires_committed.then(|| Diagnostic::new(Rule::Policy, message).hint(hint))
    };
    for topic in draft.topics.iter_mut().filter(|topic| !topic.steps.is_empty()) {
        let policy = inputs.project.policies.get(&topic.environment).map_or(of_project, AsRef::as_ref);
        if let Some(breach) = breach(policy, &format!("the {}", topic.name())) {
            topic.block(breach);
        }
    }
    for app in &mut draft.applications {
        for plan in app.deployments.iter_mut().filter(|plan| is_change(plan)) {
            let policy = inputs.project.policies.get(&plan.environment).map_or(of_project, AsRef::as_ref);
            if let Some(breach) = breach(policy, &plan.name()) {
                plan.block(breach);
                // Deleting the application would take the job along.
                app.action = if app.action == Action::Delete { Action::None } else { app.action };
            }
        }
        if app.acts() && app.action == Action::Update {
            app.blocked = breach(of_project, &app.app);
        }
    }
}
