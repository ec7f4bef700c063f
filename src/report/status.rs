//! The fleet as one table.

use anstyle::Style;
use serde_json::{Value, json};

use super::page::{BOLD, GREEN, PLAIN, Page, RED, YELLOW, heading};
use crate::base::diagnostic::{Class, Diagnostic, Rule};
use crate::base::text::count;
use crate::platform::{GrantStatus, Health, Status};
use crate::reconcile::plan::{Action, DeploymentPlan, Plan, Step, TopicPlan};

const COMMIT_DIGITS: usize = 8;

/// How a deployment stands to Git.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum GitState {
    Unreadable,
    #[strum(to_string = "not deployed")]
    NotDeployed,
    #[strum(to_string = "not promoted")]
    NotPromoted,
    Orphaned,
    Drifted,
    #[strum(to_string = "on hold")]
    OnHold,
    #[strum(to_string = "out of sync")]
    OutOfSync,
    #[strum(to_string = "in sync")]
    InSync,
}

impl GitState {
    fn of(plan: &DeploymentPlan) -> Self {
        if plan.awaits_promotion {
            return Self::NotPromoted;
        }
        if plan.live.is_none() {
            return if plan.target.is_none() { Self::Unreadable } else { Self::NotDeployed };
        }
        let is_held_back = plan.action == Action::Update && plan.steps.is_empty();
        let has_writes = plan.steps.iter().any(|step| *step != Step::Wait);
        if plan.orphaned {
            Self::Orphaned
        } else if plan.drift.is_some() {
            Self::Drifted
        } else if plan.on_hold && plan.differs() {
            Self::OnHold
        } else if plan.differs() || plan.action == Action::Replace || is_held_back || has_writes {
            Self::OutOfSync
        } else {
            Self::InSync
        }
    }
}

/// Whether a job that Git wants running is deployed and does not run.
pub fn is_down(plan: &DeploymentPlan) -> bool {
    let Some(live) = &plan.live else { return false };
    let is_up = matches!(live.status(), Status::Running | Status::Starting) && !live.health.is_failing();
    plan.should_run() && !plan.on_hold && !is_up
}

pub fn is_in_sync(plan: &DeploymentPlan) -> bool {
    matches!(GitState::of(plan), GitState::InSync | GitState::NotPromoted)
}

pub fn topics_out_of_sync(plan: &Plan) -> Vec<&TopicPlan> {
    plan.topics.iter().filter(|topic| topic.is_notable()).collect()
}

fn topics_with_pending_grants(plan: &DeploymentPlan) -> Vec<&str> {
    let pending = plan.grants.iter().filter(|grant| grant.status == Some(GrantStatus::Pending));
    pending.map(|grant| grant.topic.name.as_str()).collect()
}

/// The commit that the job's SQL came from, and whether it came with uncommitted changes.
fn source_of_script(plan: &DeploymentPlan) -> Option<(&String, bool)> {
    let live = plan.live.as_ref()?;
    // A pin that moves and gives the same script saves nothing.
    let as_in_git = plan.target.as_ref().filter(|target| target.script.hash == live.hash);
    let pinned = as_in_git.and_then(|target| target.stamp.source.as_ref());
    match (pinned.or_else(|| live.stamp.as_ref()?.source.as_ref()), &live.stamp) {
        (Some(commit), _) => Some((commit, false)),
        (None, Some(stamp)) => Some((stamp.commit.as_ref()?, stamp.dirty)),
        (None, None) => None,
    }
}

fn json_row(plan: &DeploymentPlan) -> Value {
    let live = plan.live.as_ref();
    let source = source_of_script(plan);
    json!({
        "app": plan.app,
        "environment": plan.environment,
        "status": live.map(|live| live.status().to_string()),
        "down": is_down(plan),
        "restarting": live.is_some_and(|live| live.health.is_failing()),
        "restarts": live.and_then(|live| live.health.restarts),
        "size": live.and_then(|live| live.config().size.as_ref()),
        "commit": source.map(|(commit, _)| commit),
        "dirty": source.is_some_and(|(_, is_dirty)| is_dirty),
        "savedBy": live.and_then(|live| live.stamp.as_ref()?.commit.as_ref()),
        "sync": GitState::of(plan).to_string(),
        "drift": plan.drift.is_some(),
        "waitingFor": topics_with_pending_grants(plan),
    })
}

pub fn json(plan: &Plan) -> Value {
    let mut report = super::json::diagnostics(&errors(plan));
    report["project"] = json!(plan.project);
    report["deployments"] = plan.deployments().map(json_row).collect();
    let topic = |topic: &TopicPlan| {
        let sync = match topic {
            TopicPlan { orphaned: true, .. } => GitState::Orphaned,
            TopicPlan { target: None, .. } => GitState::Unreadable,
            _ if topic.is_notable() => GitState::OutOfSync,
            _ => GitState::InSync,
        };
        json!({ "topic": topic.topic, "environment": topic.environment, "sync": sync.to_string() })
    };
    report["topics"] = plan.topics.iter().map(topic).collect();
    report
}

/// What kept the table from being whole.
pub fn errors(plan: &Plan) -> Vec<Diagnostic> {
    plan.all_diagnostics()
        .into_iter()
        .filter(|found| found.is_error() && (found.rule == Rule::Unreadable || found.rule.class() == Class::Certain))
        .collect()
}

pub fn page(plan: &Plan) -> Page {
    let mut rows = vec![heading(&["APP", "ENV", "STATUS", "RESTARTS", "SIZE", "COMMIT", "GIT", "GRANTS PENDING"])];
    rows.extend(plan.deployments().map(table_row));
    let total = count(plan.deployments().count(), "deployment");
    let down = plan.deployments().filter(|plan| is_down(plan)).count();
    let in_sync = plan.deployments().filter(|plan| is_in_sync(plan)).count();

    let mut page = super::diagnostics::page(&errors(plan));
    page.gap().table(&rows).gap();
    for topic in topics_out_of_sync(plan) {
        page.line(YELLOW, format!("The {} is out of sync.", topic.name()));
    }
    page.gap().line(BOLD, format!("{total}: {in_sync} in sync, {down} down."));
    page
}

fn table_row(plan: &DeploymentPlan) -> Vec<(Style, String)> {
    let live = plan.live.as_ref();
    let source = source_of_script(plan);
    let mut commit: String = or_dash(source.map(|(commit, _)| commit)).chars().take(COMMIT_DIGITS).collect();
    if source.is_some_and(|(_, is_dirty)| is_dirty) {
        commit.push('+');
    }
    vec![
        (PLAIN, plan.app.clone()),
        (PLAIN, plan.environment.clone()),
        (if is_down(plan) { RED } else { PLAIN }, or_dash(live.map(|live| status_text(&live.health)))),
        (PLAIN, or_dash(live.and_then(|live| live.health.restarts))),
        (PLAIN, or_dash(live.and_then(|live| live.config().size.as_ref()))),
        (PLAIN, commit),
        (if is_in_sync(plan) { GREEN } else { YELLOW }, GitState::of(plan).to_string()),
        (YELLOW, topics_with_pending_grants(plan).join(", ")),
    ]
}

fn status_text(health: &Health) -> String {
    match &health.status {
        Status::Running if health.is_failing() => "Running (restarting)".to_owned(),
        status => status.to_string(),
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => "-".to_owned(),
    }
}
