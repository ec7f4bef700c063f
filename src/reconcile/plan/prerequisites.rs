//! What must be in place before a job is touched: cluster, credential and grants.

use super::{Action, DeploymentPlan, GrantPlan, Inputs, Step};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text::quoted_list;
use crate::platform::{Cluster, GrantStatus};
use crate::project::DesiredDeployment;
use crate::project::manifest::RunState;
use crate::reconcile::observe::{Access, ObservedApp, Readiness, TopicProblem};

pub fn add(
    inputs: Inputs,
    wanted: &DesiredDeployment,
    observed: &ObservedApp,
    readiness: &Readiness,
    plan: &mut DeploymentPlan,
    notices: &mut Vec<Diagnostic>,
) {
    let environment = inputs.observed.site.environments.get(&wanted.environment);
    // Stopping a job needs nothing, and must not wait for anything.
    let needs_cluster = plan.steps.contains(&Step::Deployment) || plan.action == Action::Replace;
    let would_bring_up = plan.brings_up() || plan.blocked.is_some() && plan.should_run();
    let needs_access = would_bring_up || plan.sql_changes || needs_cluster;
    let is_idle = plan.steps.is_empty() && plan.blocked.is_none();
    let mut problems = Vec::new();

    let runs_on = is_idle && wanted.manifest().state == RunState::Running;
    if runs_on || needs_access && !is_idle {
        let auto_approves = environment.is_none_or(|environment| environment.auto_approves);
        for access in &readiness.access {
            match grant(inputs, wanted, readiness, access, plan, auto_approves) {
                Ok(grant) => plan.grants.push(grant),
                Err(problem) => problems.push(problem.at(wanted.location_of_need(&access.need))),
            }
        }
    }
    if needs_cluster {
        problems.extend(cluster_problem(wanted, observed, readiness, plan));
    }
    if plan.grants.iter().any(|grant| grant.request || grant.approve) {
        plan.steps.insert(0, Step::Grants);
    }
    if readiness.lacks_credential && (needs_access || plan.steps.contains(&Step::Grants)) {
        plan.steps.insert(0, Step::Credential);
    }

    if needs_access {
        let mut problems = problems.into_iter();
        plan.blocked = problems.next().or(plan.blocked.take());
        notices.extend(problems.map(Diagnostic::into_warning));
    } else {
        notices.extend(problems.into_iter().map(Diagnostic::into_warning));
    }
    notices.extend(readiness.unused_grants.iter().map(|grant| {
        let message =
            format!("{} may {} `{}`, which its SQL does not need", plan.name(), grant.role.verb(), grant.topic.name);
        Diagnostic::new(Rule::UnusedGrant, message).at(wanted.location())
    }));
}

fn grant(
    inputs: Inputs,
    wanted: &DesiredDeployment,
    readiness: &Readiness,
    access: &Access,
    plan: &DeploymentPlan,
    auto_approves: bool,
) -> Result<GrantPlan, Diagnostic> {
    let topic = access.topic.clone().map_err(|problem| topic_problem(wanted, access, problem))?;
    let request = match access.grant {
        Some(GrantStatus::Approved | GrantStatus::Pending) => false,
        None => true,
        Some(_) if inputs.overrides.request_again => true,
        // People close the grants of a job that they take away, which says nothing about a new one.
        Some(GrantStatus::Revoked) if plan.live.is_none() => true,
        Some(GrantStatus::Cancelled) => true,
        Some(status @ (GrantStatus::Rejected | GrantStatus::Revoked)) => {
            let status = if status == GrantStatus::Rejected { "rejected" } else { "revoked" };
            let message =
                format!("the grant for {} to {} `{}` was {status}", plan.name(), access.need.role.verb(), topic.name);
            return Err(Diagnostic::new(Rule::GrantClosed, message));
        }
    };
    let is_pending = access.grant == Some(GrantStatus::Pending);
    let needs_approval = is_pending || request && !auto_approves;
    // Whether the account may approve shows only once the grant exists, and the plan's account may be another.
    let approve = needs_approval && readiness.own_topics.contains(&topic.name);
    let awaited = needs_approval && !(approve && (request || access.can_be_approved));
    Ok(GrantPlan { topic, role: access.need.role, status: access.grant, request, approve, awaited })
}

fn topic_problem(wanted: &DesiredDeployment, access: &Access, problem: TopicProblem) -> Diagnostic {
    let (written, environment) = (access.need.topic.as_written(), &wanted.environment);
    match problem {
        TopicProblem::Unknown { nearest } => {
            Diagnostic::new(Rule::UnknownTopic, format!("{environment} has no topic `{written}`"))
                .maybe_hint(nearest.map(|name| format!("did you mean the topic `{name}`?")))
        }
        TopicProblem::NotConfigured(name) => {
            Diagnostic::new(Rule::UnknownTopic, format!("the topic `{name}` is not configured in {environment}"))
        }
        TopicProblem::Ambiguous(names) => Diagnostic::new(
            Rule::UnknownTopic,
            format!("the table `{written}` could be any of the topics {}", quoted_list(names)),
        )
        .hint(format!("name the one you mean in app.yaml, under `topics: {{{}: […]}}`", access.need.role.verb())),
    }
}

fn cluster_problem(
    wanted: &DesiredDeployment,
    observed: &ObservedApp,
    readiness: &Readiness,
    plan: &DeploymentPlan,
) -> Option<Diagnostic> {
    let mut clusters = readiness.clusters.as_deref()?.to_vec();
    if observed.application.is_none() {
        // The list is another application's, so only its names count.
        for cluster in &mut clusters {
            cluster.ineligible = None;
        }
    }
    let problem = Cluster::choose(&clusters, wanted.cluster.as_deref()).err()?;
    Some(
        Diagnostic::new(Rule::NoCluster, format!("for {}, {problem}", plan.name()))
            .at(wanted.location_of_key("flinkCluster")),
    )
}
