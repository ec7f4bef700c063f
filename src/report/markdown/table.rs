//! A row for each application, and a column for each environment that changes.

use std::collections::HashSet;
use std::fmt::Write;

use itertools::Itertools;

use super::budget::Budget;
use super::escape::{cell, code};
use crate::reconcile::plan::{Action, AppPlan, Checkpoint, DeploymentPlan, FieldChange, Plan, Review};
use crate::report::{grouping, wording};

/// What recording one review in the comment takes.
pub const REVIEW_BYTES: usize = 24;

/// An application in the table. Where room is short, only its name is shown.
struct Row {
    name: String,
    text: String,
    reviews: Vec<Review>,
}

impl Row {
    fn bytes_in_full(&self) -> usize {
        self.text.len() + REVIEW_BYTES * self.reviews.len()
    }

    fn bytes_as_name(&self) -> usize {
        self.name.len() + "; ".len() + REVIEW_BYTES * self.reviews.len()
    }
}

/// The table, and the changes that it shows. The jobs named in `with_token` get theirs.
pub fn table(plan: &Plan, with_token: &HashSet<String>, budget: &mut Budget) -> (String, Vec<Review>) {
    let notable = plan.deployments().filter(|plan| plan.is_notable());
    let position = |name: &&str| plan.environments.iter().position(|known| known == name).unwrap_or(usize::MAX);
    let environments = notable.map(|plan| plan.environment.as_str()).unique().sorted_by_key(position).collect_vec();
    let rows = plan.applications.iter().filter_map(|app| row(app, &environments, with_token)).collect_vec();

    // Rows give way to bare names while there is still room for all of those.
    let mut kept_for_later_names: usize = rows.iter().map(Row::bytes_as_name).sum();
    let mut in_full = String::new();
    let mut names = Vec::new();
    let mut shown = Vec::new();
    for row in rows {
        kept_for_later_names -= row.bytes_as_name();
        let leaves_room = row.bytes_in_full() + kept_for_later_names <= budget.left;
        if leaves_room && budget.try_spend(row.bytes_in_full()) {
            in_full.push_str(&row.text);
            shown.extend(row.reviews);
        } else if budget.try_spend(row.bytes_as_name()) {
            names.push(row.name);
            shown.extend(row.reviews);
        } else {
            budget.dropped += 1;
        }
    }

    let mut table = String::new();
    if !in_full.is_empty() {
        let titles: String = environments.iter().map(|name| format!(" {} |", cell(name))).collect();
        _ = writeln!(table, "| Application |{titles}\n|---|{}\n{in_full}", "---|".repeat(environments.len()));
    }
    if !names.is_empty() {
        _ = write!(table, "Also changing: {}\n\n", code(&names.join("; ")));
    }
    (table, shown)
}

fn row(app: &AppPlan, environments: &[&str], with_token: &HashSet<String>) -> Option<Row> {
    let jobs = app.deployments.iter().filter(|plan| plan.is_notable()).collect_vec();
    let mut reviews = jobs.iter().map(|plan| plan.review()).collect_vec();
    let mut text = format!("| {}", cell(&app.app));
    if wording::is_notable(app) {
        reviews.insert(0, app.review());
        _ = write!(text, " · {}", own_change(app));
    }
    text.push_str(" |");
    for environment in environments {
        let job = jobs.iter().find(|plan| plan.environment == *environment);
        _ = write!(text, " {} |", job.map(|plan| change(plan, with_token)).unwrap_or_default());
    }
    let name = if jobs.is_empty() { app.app.clone() } else { grouping::names_of(&jobs, str::to_owned) };
    (!reviews.is_empty()).then(|| Row { name, text: text + "\n", reviews })
}

fn field_list(fields: &[FieldChange]) -> Vec<String> {
    fields.iter().map(|change| cell(&wording::field(change).1)).collect()
}

fn own_change(app: &AppPlan) -> String {
    match app.action {
        _ if app.blocked.is_some() => "⛔ blocked".to_owned(),
        Action::Update => format!("update {}", field_list(&app.fields).iter().take(10).join(", ")),
        Action::Create => {
            format!("register, owned by {}", cell(app.wanted.as_ref().map_or("", |fields| &fields.owner.name)))
        }
        action => action.name().to_owned(),
    }
}

fn change(plan: &DeploymentPlan, with_token: &HashSet<String>) -> String {
    let action = if plan.blocked.is_some() {
        "⛔ blocked"
    } else if plan.on_hold {
        "on hold"
    } else if plan.orphaned {
        "left to prune"
    } else {
        plan.action.name()
    };
    let mut changed = field_list(&plan.fields);
    if plan.sql_changes && plan.action != Action::Create {
        changed.insert(0, "SQL".to_owned());
    }
    let mut parts =
        vec![if changed.is_empty() { action.to_owned() } else { format!("{action}: {}", changed.join(", ")) }];
    if plan.restarts() {
        parts.push("restart".to_owned());
    }
    match plan.checkpoint() {
        Checkpoint::Kept if !plan.steps.is_empty() => parts.push("checkpoint kept".to_owned()),
        Checkpoint::Discarded => parts.push("🔥 **checkpoint lost**".to_owned()),
        Checkpoint::Kept | Checkpoint::None => {}
    }
    parts.extend(plan.resume.as_ref().map(wording::verdict));
    if plan.is_waiting() {
        parts.push(format!("⏳ waits for {}", awaited(plan)));
    }
    if let Some(token) = &plan.token
        && with_token.contains(&plan.name())
    {
        parts.push(format!("token {}", cell(token)));
    }
    parts.join(" · ")
}

fn awaited(plan: &DeploymentPlan) -> String {
    let grants = plan.awaited().take(5);
    let grants =
        grants.map(|grant| format!("{} ({})", grant.topic.owner.as_deref().unwrap_or("owner"), grant.topic.name));
    let time = plan.awaited_time().map(|time| time.to_string());
    let environment = plan.awaited_environment().map(|after| after.environment.clone());
    let topic = plan.only_awaited_topic().map(|topic| format!("topic {topic}"));
    grants.chain(time).chain(environment).chain(topic).map(|awaited| cell(&awaited)).join(", ")
}
