//! The plan: dangers first, then a row per application, then the SQL.

use std::collections::BTreeMap;
use std::fmt::Write;

use itertools::Itertools;

use super::budget::Budget;
use super::escape::{code, fence_masked};
use super::remarks::{self, as_sentence};
use super::table::table;
use super::{Markdown, Medium, diagnostic, footer, subject, topics};
use crate::base::diagnostic::Diagnostic;
use crate::base::text::count;
use crate::reconcile::plan::{Action, Checkpoint, DeploymentPlan, Plan, TopicPlan};
use crate::report::edits::{self, Change, Edit};
use crate::report::{grouping, wording};

/// A longer diff is folded.
const OPEN_DIFF_LINES: usize = 16;

pub fn plan(plan: &Plan, medium: Medium) -> Markdown {
    let mut budget = Budget::of(medium.max_bytes);
    let notable: Vec<&DeploymentPlan> = plan.deployments().filter(|plan| plan.is_notable()).collect();
    let (blocked, others): (Vec<_>, Vec<_>) = notable.iter().copied().partition(|plan| plan.blocked.is_some());
    let (blocked, others) = (remarks::of(plan, &blocked), remarks::of(plan, &others));
    // Room is given out by importance, which is not the order on the page.
    let losses = losses(plan, &notable, &mut budget);
    let is_at_risk = |topic: &TopicPlan| topic.blocked.is_none() && !topic.risks.is_empty();
    let risks = budget.take(topics::remarks(plan, is_at_risk));
    let (topic_table, shown_topics) = topics::table(plan, &mut budget);
    let (table, mut shown) = table(plan, &(&blocked.without_token | &others.without_token), &mut budget);
    shown.extend(shown_topics);
    let blocked_topics = topics::remarks(plan, |topic| topic.blocked.is_some());
    let blocks = budget.take(errors(plan).map(diagnostic).chain(blocked_topics).chain(blocked.items));
    let other_topics = topics::remarks(plan, |topic| topic.blocked.is_none() && !is_at_risk(topic));
    let cautions = budget.take(other_topics.into_iter().chain(others.items));
    let schema_changes = budget.take(topics::schema_changes(plan));
    let details = budget.take(edits::of(notable.iter().copied()).iter().map(edit));
    let paused = budget.take(paused(&notable));
    let warnings = budget.take(warnings(plan));

    let kind = if plan.offline { "diff" } else { "plan" };
    let mut text = format!("### flinkform {kind}{}\n\n**{}**\n\n", subject(plan), wording::summary(plan));
    if plan.offline {
        _ = write!(text, "{}\n\n", wording::OFFLINE);
    }
    for (title, section) in [
        ("🔥 State will be lost", losses),
        ("🔥 Records may be lost, or readers may break", risks),
        ("⛔ Blocked", blocks),
        ("⚠️ Take care", cautions),
    ] {
        if !section.is_empty() {
            _ = write!(text, "#### {title}\n\n{}\n\n", section.trim_end());
        }
    }
    text.extend([topic_table, table, schema_changes, details, paused, warnings, footer(plan, medium, budget.dropped)]);
    Markdown { text, shown }
}

/// Every loss is named: a line each, or else in one list, or else counted by environment.
fn losses(plan: &Plan, notable: &[&DeploymentPlan], budget: &mut Budget) -> String {
    let lost = notable.iter().copied().filter(|plan| is_lost(plan)).collect_vec();
    let mut in_full: String = lost.iter().copied().map(loss).collect();
    for app in plan.applications.iter().filter(|app| app.acts() && app.action == Action::Delete) {
        _ = writeln!(in_full, "- The application {} will be deleted.", code(&app.app));
    }
    let leaves_room_for_the_rest = in_full.len() <= budget.left / 2;
    if leaves_room_for_the_rest && budget.try_spend(in_full.len()) {
        return in_full;
    }

    let mut by_environment: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for plan in lost {
        by_environment.entry(&plan.environment).or_default().push(&plan.app);
    }
    let mut listed = String::new();
    let mut counted = String::new();
    for (environment, apps) in by_environment {
        _ = writeln!(listed, "- In {}: {}", code(environment), code(&apps.join(", ")));
        _ = writeln!(counted, "- In {}: {}, too many to name here.", code(environment), count(apps.len(), "job"));
    }
    if budget.try_spend(listed.len()) { listed } else { counted }
}

fn is_lost(plan: &DeploymentPlan) -> bool {
    let is_deleted = plan.action == Action::Delete && plan.blocked.is_none();
    is_deleted || plan.checkpoint() == Checkpoint::Discarded
}

fn loss(plan: &DeploymentPlan) -> String {
    let mut line = format!("- {} {}.", code(&plan.name()), wording::headline(plan));
    if !plan.downstream.is_empty() {
        _ = write!(line, " Downstream: {}.", code(&wording::downstream(plan)));
    }
    line + "\n"
}

/// Those that no job's remarks tell.
fn errors(plan: &Plan) -> impl Iterator<Item = &Diagnostic> {
    let blocked_alone = plan.applications.iter().filter(|app| app.deployments.iter().all(|job| job.blocked.is_none()));
    let of_applications = blocked_alone.filter_map(|app| app.blocked.as_ref()).filter(|reason| !plan.lists(reason));
    plan.diagnostics
        .iter()
        .filter(|found| found.is_error())
        .chain(of_applications.unique_by(|reason| reason.identity()))
}

fn edit(Edit { change, jobs }: &Edit) -> String {
    let jobs = grouping::names_of(jobs, code);
    let (subject, diff) = match change {
        Change::Value { old: Some(old), new, .. } => {
            return format!("{} changes from {} to {}, for {jobs}.\n\n", code(&change.subject()), code(old), code(new));
        }
        Change::Value { old: None, new, .. } => {
            return format!("{} is {}, for {jobs}.\n\n", code(&change.subject()), code(new));
        }
        Change::File { diff, .. } | Change::Schema { diff, .. } => (code(&change.subject()), diff),
        Change::Script { diff } => ("The rendered script".to_owned(), diff),
    };
    let fence = fence_masked("diff", diff);
    match diff.lines().count() {
        0..=OPEN_DIFF_LINES => format!("{subject}, for {jobs}:\n{fence}\n"),
        lines => format!("{subject}, for {jobs}:\n{}", folded(&count(lines, "line"), &fence)),
    }
}

fn warnings(plan: &Plan) -> Option<String> {
    let item = |found: &Diagnostic| {
        let place = found.location.as_ref().map(|at| format!(" at {}", code(&at.to_string()))).unwrap_or_default();
        let sentences = [found.message.as_str()].into_iter().chain(found.advice().lines()).map(as_sentence).join(" ");
        format!("- {}{place}: {sentences}\n", code(found.rule.code()))
    };
    let warnings = plan.diagnostics.iter().filter(|found| !found.is_error()).map(item).collect_vec();
    if warnings.is_empty() {
        return None;
    }
    Some(folded(&count(warnings.len(), "warning"), &warnings.concat()))
}

fn paused(notable: &[&DeploymentPlan]) -> Option<String> {
    let restarting = notable.iter().filter(|plan| plan.restarts() && plan.checkpoint() == Checkpoint::Kept);
    let readers =
        restarting.flat_map(|plan| plan.downstream.iter().map(|app| (app.as_str(), plan.environment.as_str())));
    let readers = grouping::names(readers, code);
    (!readers.is_empty()).then(|| format!("The restarts pause the input of {readers}.\n\n"))
}

fn folded(title: &str, body: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{body}\n</details>\n\n")
}
