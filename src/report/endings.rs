//! The closing report of an apply.

use std::time::Duration;

use anstyle::Style;
use itertools::Itertools;

use super::page::{BOLD, CYAN, GREEN, PLAIN, Page, RED, YELLOW, heading};
use crate::base::text::count;
use crate::reconcile::apply::{Ending, Outcome, SkipReason};
use crate::reconcile::plan::{Action, Checkpoint};

pub fn page(endings: &[Ending]) -> Page {
    let mut page = Page::default();
    let mut rows = vec![heading(&["DEPLOYMENT", "ACTION", "OUTCOME", "CHECKPOINT", "DOWNTIME"])];
    rows.extend(worth_a_row(endings).into_iter().map(styled_row));
    page.gap().table(&rows);
    let (not_begun, others): (Vec<_>, Vec<_>) = endings.iter().partition(|ending| ending.was_called_off());
    for ending in others {
        let Some(message) = &ending.message else { continue };
        page.gap().line(BOLD, ending.name()).note(4, colour(ending.outcome), ending.outcome.label(), message);
        if let Some(command) = &ending.next {
            page.note(4, CYAN, "next", command);
        }
    }
    if !not_begun.is_empty() {
        page.gap().line(BOLD, count(not_begun.len(), "change"));
        page.note(4, YELLOW, "skipped", &SkipReason::Signal.to_string()).note(
            4,
            CYAN,
            "next",
            "the same command again",
        );
    }
    page.gap().line(BOLD, summary(endings));
    page
}

fn styled_row(ending: &Ending) -> Vec<(Style, String)> {
    let Cells { name, action, outcome, checkpoint, downtime } = Cells::of(ending);
    vec![
        (PLAIN, name),
        (PLAIN, action.to_owned()),
        (colour(ending.outcome), outcome.to_owned()),
        (if ending.checkpoint == Checkpoint::Discarded { RED } else { PLAIN }, checkpoint.to_owned()),
        (if ending.is_down { RED } else { PLAIN }, downtime),
    ]
}

/// Registering an application is part of its first deployment, unless it went wrong.
pub fn worth_a_row(endings: &[Ending]) -> Vec<&Ending> {
    let mut rows = Vec::new();
    for (position, ending) in endings.iter().enumerate() {
        let is_registration = ending.environment.is_none() && ending.action == Action::Create;
        let has_deployment = endings.get(position + 1).is_some_and(|next| next.subject == ending.subject);
        let is_implied = is_registration && has_deployment && ending.message.is_none();
        if !is_implied {
            rows.push(ending);
        }
    }
    rows
}

/// A row of the table, in the terminal and in Markdown.
pub struct Cells {
    pub name: String,
    pub action: &'static str,
    pub outcome: &'static str,
    pub checkpoint: &'static str,
    pub downtime: String,
}

impl Cells {
    pub fn of(ending: &Ending) -> Self {
        let downtime = match ending.downtime {
            _ if ending.is_down => "still down".to_owned(),
            Some(downtime) => seconds(downtime),
            None => "-".to_owned(),
        };
        Self {
            name: if ending.environment.is_some() { ending.name() } else { format!("application {}", ending.name()) },
            action: ending.action.name(),
            outcome: ending.outcome.label(),
            checkpoint: if ending.checkpoint == Checkpoint::None { "-" } else { ending.checkpoint.name() },
            downtime,
        }
    }
}

pub fn summary(endings: &[Ending]) -> String {
    let counts = worth_a_row(endings).into_iter().map(|ending| ending.outcome).sorted().dedup_with_count();
    let counts = counts.map(|(count, outcome)| format!("{count} {}", outcome.label())).join(", ");
    let is_complete = endings.iter().all(|ending| ending.outcome == Outcome::Applied);
    let mut summary = format!("Apply {}: {counts}.", if is_complete { "complete" } else { "incomplete" });
    let down = endings.iter().filter(|ending| ending.is_down).map(Ending::name).join(", ");
    if !down.is_empty() {
        summary.push_str(&format!(" NOT RUNNING: {down}."));
    }
    summary
}

pub fn colour(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Applied => GREEN,
        Outcome::Waiting | Outcome::Skipped | Outcome::Interrupted => YELLOW,
        Outcome::Blocked | Outcome::Unreadable | Outcome::RolledBack | Outcome::Failed => RED,
    }
}

pub fn seconds(duration: Duration) -> String {
    format!("{:.1}s", duration.as_secs_f64())
}
