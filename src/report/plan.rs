//! A plan for the terminal: the edits, and then what happens to the jobs. What several have in common is said once.

use std::collections::HashMap;

use anstyle::Style;
use indexmap::IndexMap;
use itertools::Itertools;

use super::edits::{self, Change, Edit};
use super::page::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};
use super::{diagnostics, grouping, topics, wording};
use crate::base::diagnostic::Diagnostic;
use crate::base::text::count;
use crate::reconcile::plan::{Action, AppPlan, Checkpoint, DeploymentPlan, FieldChange, Plan, TopicPlan};
use crate::sql::Verdict;

const INDENT: usize = 4;

/// What is said of a topic, an application or a job, without its name.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Section {
    action: Action,
    is_blocked: bool,
    headline: &'static str,
    lines: Vec<Line>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Line {
    kind: LineKind,
    text: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum LineKind {
    Item { action: Action, remark: &'static str },
    Note { style: Style, label: String },
    Verdict { style: Style, verdict: String },
}

pub fn page(plan: &Plan) -> Page {
    let mut page = diagnostics::page(&plan.diagnostics);
    let notable = plan.deployments().filter(|plan| plan.is_notable()).collect_vec();
    // A new script is only counted.
    let edits = edits::of(notable.iter().copied().filter(|plan| plan.action != Action::Create));
    let mut edited: HashMap<String, Vec<String>> = HashMap::new();
    for edit in &edits {
        print_edit(&mut page, edit);
        for job in &edit.jobs {
            edited.entry(job.name()).or_default().push(edit.change.subject());
        }
    }
    let mut environments_by_section: IndexMap<(&str, Section), Vec<&str>> = IndexMap::new();
    for topic in plan.topics.iter().filter(|topic| topic.is_notable()) {
        environments_by_section
            .entry((&topic.topic, Section::of_topic(plan, topic)))
            .or_default()
            .push(&topic.environment);
    }
    for ((topic, section), environments) in environments_by_section {
        section.print(&mut page, &format!("topic {topic} in {}", environments.join(", ")));
    }
    for app in &plan.applications {
        if let Some(section) = Section::of_application(plan, app) {
            section.print(&mut page, &format!("application {}", app.app));
        }
    }

    let mut groups: IndexMap<Section, Vec<(&DeploymentPlan, Section)>> = IndexMap::new();
    for job in notable {
        let own = Section::of_job(plan, job, edited.get(&job.name()).map_or(&[], Vec::as_slice));
        groups.entry(own.for_any_job(job)).or_default().push((job, own));
    }
    for (general, members) in groups {
        let (jobs, own): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let section = if own.iter().all_equal() { own[0].clone() } else { general.with_tokens_of(&own) };
        let each = if jobs.len() > 1 { ": each" } else { "" };
        section.print(&mut page, &format!("{}{each}", grouping::names_of(&jobs, str::to_owned)));
    }

    page.gap().line(BOLD, wording::summary(plan));
    if plan.offline {
        page.line(DIM, wording::OFFLINE);
    }
    page
}

fn print_edit(page: &mut Page, Edit { change, jobs }: &Edit) {
    page.gap().put(BOLD, change.subject()).line(PLAIN, format!(", for {}:", grouping::names_of(jobs, str::to_owned)));
    let diff = match change {
        Change::File { diff, .. } | Change::Schema { diff, .. } | Change::Script { diff } => diff,
        Change::Value { old, new, .. } => {
            if let Some(old) = old {
                page.note(INDENT, RED, "from", old);
            }
            page.note(INDENT, GREEN, if old.is_some() { "  to" } else { "is" }, new);
            return;
        }
    };
    for line in diff.lines() {
        let style = match line.as_bytes().first() {
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            Some(b'@') => CYAN,
            _ => PLAIN,
        };
        page.put_masked(style, format!("{:INDENT$}{line}", "").trim_end()).end_line();
    }
}

fn colour(action: Action) -> Style {
    match action {
        Action::None => PLAIN,
        Action::Create => GREEN,
        Action::Update => YELLOW,
        Action::Replace | Action::Delete => RED,
    }
}

impl Section {
    fn of_application(whole: &Plan, app: &AppPlan) -> Option<Self> {
        let is_told_below = app.blocked.is_some() && app.deployments.iter().any(|plan| plan.blocked.is_some());
        if is_told_below || !wording::is_notable(app) {
            return None;
        }
        let (action, is_blocked) = (app.action, app.blocked.is_some());
        let mut section = Self { action, is_blocked, headline: wording::app_headline(app), lines: Vec::new() };
        section.fields(&app.fields, "");
        section.block(whole, app.blocked.as_ref());
        Some(section)
    }

    fn of_topic(whole: &Plan, plan: &TopicPlan) -> Self {
        let (action, is_blocked) = (plan.action, plan.blocked.is_some());
        let mut section = Self { action, is_blocked, headline: topics::headline(plan), lines: Vec::new() };
        section.fields(&plan.fields, "");
        section.note(BOLD, "fields", &plan.schema_changes.join("\n"));
        section.note(RED, if plan.is_accepted { "accepted risk" } else { "risk" }, &plan.risks.join("\n"));
        section.note(BOLD, "read by", &topics::readers(plan).unwrap_or_default());
        for caution in &plan.cautions {
            section.note(YELLOW, "caution", caution);
        }
        section.note(YELLOW, "waits for", plan.awaited_app().unwrap_or_default());
        section.note(BOLD, "steps", &plan.steps.iter().map(|step| step.name()).join(", "));
        section.block(whole, plan.blocked.as_ref());
        section
    }

    /// `edited` are the files and values that change for it.
    fn of_job(whole: &Plan, plan: &DeploymentPlan, edited: &[String]) -> Self {
        let (action, is_blocked) = (plan.action, plan.blocked.is_some());
        let mut section = Self { action, is_blocked, headline: wording::headline(plan), lines: Vec::new() };
        let remark = if plan.restarts() { "  # forces restart" } else { "" };
        section.note(YELLOW, "drift", &plan.drift.map(|drift| drift.to_string()).unwrap_or_default());
        section.fields(&plan.fields, remark);
        for grant in plan.grants.iter().filter(|grant| grant.request || grant.approve && !grant.awaited) {
            let remark = if grant.approve { "  # approved by apply, if its account may" } else { "" };
            section.item(Action::Create, format!("grant: {} {}", grant.role.verb(), grant.topic.name), remark);
        }
        if let Some(target) = plan.target.as_ref().filter(|_| plan.sql_changes && action == Action::Create) {
            section.item(
                Action::Create,
                format!("sql: {}", count(target.script.text.trim_end().lines().count(), "line")),
                "",
            );
        } else if !edited.is_empty() {
            section.item(Action::Update, format!("sql: {}", edited.iter().unique().join(", ")), remark);
        }
        section.resume_verdict(plan);
        section.note(RED, "a reset means", &plan.reset_cost.join("\n"));
        section.note(BOLD, "assumes", &plan.assumptions.join("\n"));
        for caution in &plan.cautions {
            section.note(YELLOW, "caution", caution);
        }
        for grant in plan.awaited() {
            section.note(YELLOW, "waits for", &grant.approval());
        }
        if let Some(after) = plan.awaited_environment() {
            section.note(YELLOW, "waits for", &after.awaited());
        }
        if let Some(topic) = plan.only_awaited_topic() {
            section.note(YELLOW, "waits for", &format!("the topic {topic}"));
        }
        if let Some(time) = plan.awaited_time() {
            section.note(YELLOW, "waits until", &time.to_string());
        }
        section.note(BOLD, "downstream", &wording::downstream(plan));
        section.note(BOLD, "steps", &wording::steps(plan));
        section.note(BOLD, "if it fails", &wording::fallbacks(plan).join("\nthen "));
        section.note(BOLD, "the next apply", plan.next_apply.as_deref().unwrap_or_default());
        section.block(whole, plan.blocked.as_ref());
        section
    }

    fn for_any_job(&self, plan: &DeploymentPlan) -> Self {
        let mut general = self.clone();
        for line in &mut general.lines {
            line.text = grouping::for_any_job(&line.text, plan);
        }
        general
    }

    /// A line with a token is there to be copied, so each job keeps its own.
    fn with_tokens_of(mut self, jobs: &[Self]) -> Self {
        for (position, line) in self.lines.iter_mut().enumerate() {
            let mut parts = Vec::new();
            for (number, part) in line.text.lines().enumerate() {
                if part.contains(grouping::TOKEN) {
                    parts.extend(jobs.iter().filter_map(|own| own.lines[position].text.lines().nth(number)).unique());
                } else {
                    parts.push(part);
                }
            }
            line.text = parts.join("\n");
        }
        self
    }

    fn item(&mut self, action: Action, text: String, remark: &'static str) {
        self.lines.push(Line { kind: LineKind::Item { action, remark }, text });
    }

    fn fields(&mut self, changes: &[FieldChange], remark: &'static str) {
        for change in changes {
            let (action, text) = wording::field(change);
            self.item(action, text, remark);
        }
    }

    fn note(&mut self, style: Style, label: &str, text: &str) {
        if !text.is_empty() {
            self.lines.push(Line { kind: LineKind::Note { style, label: label.to_owned() }, text: text.to_owned() });
        }
    }

    fn resume_verdict(&mut self, plan: &DeploymentPlan) {
        let Some(judgement) = &plan.resume else { return };
        if plan.checkpoint() == Checkpoint::Discarded {
            return;
        }
        let style = match judgement.verdict {
            Verdict::Compatible => GREEN,
            Verdict::Stale | Verdict::Unknown => YELLOW,
            Verdict::Incompatible => RED,
        };
        let is_told_below = plan.blocked.as_ref().is_some_and(|reason| reason.message.ends_with(&judgement.reason));
        let text = if is_told_below { String::new() } else { format!(": {}", judgement.reason) };
        self.lines.push(Line { kind: LineKind::Verdict { style, verdict: wording::verdict(judgement) }, text });
        self.note(CYAN, "to keep the state", judgement.suggestion.as_deref().unwrap_or_default());
    }

    fn block(&mut self, whole: &Plan, reason: Option<&Diagnostic>) {
        let Some(reason) = reason else { return };
        let label = format!("error[{}]", reason.rule.code());
        let place = reason.location.as_ref().map(|at| format!(" ({at})")).unwrap_or_default();
        if whole.lists(reason) {
            return self.note(RED, &label, &format!("see above{place}"));
        }
        self.note(RED, &label, &format!("{}{place}", reason.message));
        self.note(CYAN, "hint", reason.advice());
    }

    fn print(&self, page: &mut Page, name: &str) {
        let (style, symbol) =
            if self.is_blocked { (RED, "!") } else { (colour(self.action), wording::symbol(self.action)) };
        page.gap().put(style.bold(), symbol).put(BOLD, format!(" {name} ")).line(PLAIN, self.headline);
        for Line { kind, text } in &self.lines {
            match kind {
                LineKind::Item { action, remark } => {
                    let symbol = format!("{:INDENT$}{} ", "", wording::symbol(*action));
                    page.put(colour(*action), symbol).put(PLAIN, text).line(DIM, remark)
                }
                LineKind::Note { style, label } => page.note(INDENT, *style, label, text),
                LineKind::Verdict { style, verdict } => {
                    page.put(BOLD, format!("{:INDENT$}resume: ", "")).put(*style, verdict).line(PLAIN, text)
                }
            };
        }
    }
}
