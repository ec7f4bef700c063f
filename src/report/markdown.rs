//! Plans and results for a pull request.
//!
//! Invariant: text that is not our own stands in a code span or a fence, where no forge reads
//! markup, mentions or quick actions.

use std::fmt::Write;
use std::sync::LazyLock;

use indexmap::IndexMap;
use itertools::Itertools;
use regex::{Captures, Regex};

use super::diff::sql_diff;
use super::page::clean;
use super::{endings, wording};
use crate::apply::{Ending, Outcome};
use crate::diagnostic::Diagnostic;
use crate::plan::{Action, AppPlan, Checkpoint, DeploymentPlan, Plan, Review};
use crate::sql::Verdict;
use crate::text::{count, shorten};

/// Fits GitHub, GitLab and Azure DevOps.
pub const COMMENT_BYTES: usize = 60_000;
/// Kept free for the headline, the footer and the forge's marker.
const RESERVE: usize = 2_000;
/// What recording one review in the comment takes.
const REVIEW_BYTES: usize = 24;

/// Where the text goes.
#[derive(Clone, Copy)]
pub struct Medium<'a> {
    pub max_bytes: usize,
    /// The CI run whose log has everything.
    pub run_url: Option<&'a str>,
}

pub struct Markdown {
    pub text: String,
    /// The changes that it shows.
    pub shown: Vec<Review>,
}

pub fn code(text: &str) -> String {
    let text = clean(text).replace('\n', " ");
    let ticks = "`".repeat(longest_tick_run(&text) + 1);
    let pad = if ticks.len() > 1 || text.trim().is_empty() { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A sentence of ours that quotes names and paths. Only plain words are left outside code spans.
fn sentence(text: &str) -> String {
    static PIECE: LazyLock<Regex> = LazyLock::new(|| {
        let kinds = r"`(?<quoted>[^`]+)`|(?<word>[A-Za-z]+(?:['-][A-Za-z]+)*|[0-9]{1,6})|(?<other>\S+?)";
        Regex::new(&format!(r"(?:{kinds})(?<stop>[,.;:]?)(?:\s+|$)")).expect("the pattern is valid")
    });
    let piece = |found: Captures| match found.name("quoted").or(found.name("other")) {
        Some(foreign) => code(foreign.as_str()) + &found["stop"],
        None => found["word"].to_owned() + &found["stop"],
    };
    PIECE.captures_iter(&clean(text)).map(piece).join(" ")
}

fn cell(text: &str) -> String {
    // A backslash could undo the escape of a bar, so both become their look-alikes.
    code(&shorten(&clean(text), 200).replace('|', "¦").replace('\\', "∖"))
}

fn fence(language: &str, text: &str) -> String {
    let text = clean(text);
    let ticks = "`".repeat(longest_tick_run(&text).max(2) + 1);
    format!("{ticks}{language}\n{}\n{ticks}\n", text.trim_end())
}

fn longest_tick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// Text that grows until its room is used up.
struct Budget {
    left: usize,
    dropped: usize,
}

impl Budget {
    fn fits(&mut self, bytes: usize) -> bool {
        self.left.checked_sub(bytes).map(|left| self.left = left).is_some()
    }

    fn take(&mut self, parts: impl IntoIterator<Item = String>) -> String {
        let (kept, dropped): (Vec<String>, Vec<String>) = parts.into_iter().partition(|part| self.fits(part.len()));
        self.dropped += dropped.len();
        kept.concat()
    }
}

pub fn plan(plan: &Plan, medium: Medium) -> Markdown {
    let mut budget = Budget { left: medium.max_bytes.saturating_sub(RESERVE), dropped: 0 };
    let notable: Vec<&DeploymentPlan> = plan.deployments().filter(|plan| plan.is_notable()).collect();
    // Room is given out by importance, which is not the order on the page.
    let losses = losses(plan, &notable, &mut budget);
    let (table, shown) = table(plan, &notable, &mut budget);
    let blocks = budget.take(plan.all_diagnostics().iter().filter(|found| found.is_error()).map(diagnostic));
    let costs = notable.iter().filter(|plan| !plan.reset_cost.is_empty());
    let costs = costs
        .map(|plan| format!("- A reset of {} means: {}.\n", code(&plan.name()), sentence(&plan.reset_cost.join("; "))));
    let cautions = budget.take(notable.iter().flat_map(|plan| cautions(plan)).chain(costs));
    let warnings = plan.diagnostics.iter().filter(|found| !found.is_error()).map(diagnostic).collect_vec();
    let details = budget.take(diffs(&notable));
    let warnings =
        budget.take((!warnings.is_empty()).then(|| folded(&count(warnings.len(), "warning"), &warnings.concat())));

    let kind = if plan.offline { "diff" } else { "plan" };
    let mut text = format!("### flinkform {kind}{}\n\n**{}**\n\n", subject(plan), wording::summary(plan));
    if plan.offline {
        _ = write!(text, "{}\n\n", wording::OFFLINE);
    }
    for (title, section) in [("🔥 State will be lost", losses), ("⛔ Blocked", blocks), ("⚠️ Take care", cautions)]
    {
        if !section.is_empty() {
            _ = write!(text, "#### {title}\n\n{}\n\n", section.trim_end());
        }
    }
    text.extend([table, details, warnings, footer(plan, medium, budget.dropped)]);
    Markdown { text, shown }
}

fn subject(plan: &Plan) -> String {
    if plan.project.is_empty() { String::new() } else { format!(" for {}", code(&plan.project)) }
}

/// Every loss is named: a line each, or else in one list, or else counted by environment.
fn losses(plan: &Plan, notable: &[&DeploymentPlan], budget: &mut Budget) -> String {
    let lost = notable
        .iter()
        .filter(|plan| {
            plan.checkpoint() == Checkpoint::Discarded || plan.action == Action::Delete && plan.blocked.is_none()
        })
        .collect_vec();
    let deleted = plan.applications.iter().filter(|app| app.acts() && app.action == Action::Delete);
    let line = |plan: &&&DeploymentPlan| {
        let downstream = if plan.downstream.is_empty() {
            String::new()
        } else {
            format!(" Downstream: {}.", code(&wording::downstream(plan)))
        };
        format!("- {} {}.{downstream}\n", code(&plan.name()), wording::headline(plan))
    };
    let in_full = lost
        .iter()
        .map(line)
        .chain(deleted.map(|app| format!("- The application {} will be deleted.\n", code(&app.app))))
        .collect::<String>();
    let by_environment =
        lost.iter().map(|plan| (&plan.environment, &plan.app)).into_group_map().into_iter().sorted().collect_vec();
    let listed = by_environment
        .iter()
        .map(|(name, apps)| format!("- In {}: {}\n", code(name), code(&apps.iter().join(", "))))
        .collect();
    let counted = by_environment
        .iter()
        .map(|(name, apps)| format!("- In {}: {}, too many to name here.\n", code(name), count(apps.len(), "job")))
        .collect();
    let is_modest = in_full.len() <= budget.left / 2;
    is_modest.then_some(in_full).into_iter().chain([listed]).find(|text| budget.fits(text.len())).unwrap_or(counted)
}

fn table(plan: &Plan, notable: &[&DeploymentPlan], budget: &mut Budget) -> (String, Vec<Review>) {
    let apps = plan.applications.iter().filter(|app| wording::is_notable(app));
    let rows = apps
        .map(|app| (app.app.clone(), app_row(app), app.review()))
        .chain(notable.iter().map(|plan| (plan.name(), row(plan), plan.review())));
    let rows = rows.collect_vec();
    // Rows give way to bare names while there is still room for all of those.
    let mut for_names: usize = rows.iter().map(|(name, ..)| name.len() + 2 + REVIEW_BYTES).sum();
    let (mut table, mut names, mut shown) = (String::new(), Vec::new(), Vec::new());
    for (name, row, review) in rows {
        for_names -= name.len() + 2 + REVIEW_BYTES;
        if row.len() + REVIEW_BYTES + for_names <= budget.left && budget.fits(row.len() + REVIEW_BYTES) {
            table.push_str(&row);
        } else if budget.fits(name.len() + 2 + REVIEW_BYTES) {
            names.push(name);
        } else {
            budget.dropped += 1;
            continue;
        }
        shown.push(review);
    }
    if !table.is_empty() {
        table = format!(
            "| Change | Action | Restart | Checkpoint | Resume | Waiting for |\n|---|---|---|---|---|---|\n{table}\n"
        );
    }
    if !names.is_empty() {
        _ = write!(table, "Also changing: {}\n\n", code(&names.join(", ")));
    }
    (table, shown)
}

fn field_list(fields: &[crate::plan::FieldChange]) -> Vec<String> {
    fields.iter().map(|change| cell(&wording::field(change).1)).collect()
}

fn app_row(app: &AppPlan) -> String {
    let action = match app.action {
        _ if app.blocked.is_some() => "⛔ blocked".to_owned(),
        Action::Update => format!("update {}", field_list(&app.fields).iter().take(10).join(", ")),
        Action::Create => {
            format!("register, owned by {}", cell(app.wanted.as_ref().map_or("", |fields| &fields.owner.name)))
        }
        action => action.name().to_owned(),
    };
    format!("| application {} | {action} | | | | |\n", cell(&app.app))
}

fn row(plan: &DeploymentPlan) -> String {
    let action = match plan.action {
        _ if plan.blocked.is_some() => "⛔ blocked",
        _ if plan.held => "on hold",
        _ if plan.orphaned => "left to prune",
        action => action.name(),
    };
    let sql = (plan.sql_changes && plan.action != Action::Create).then(|| "SQL".to_owned());
    let what = sql.into_iter().chain(field_list(&plan.fields)).join(", ");
    let checkpoint = match plan.checkpoint() {
        Checkpoint::None => "",
        Checkpoint::Kept => "kept",
        Checkpoint::Discarded => "🔥 **lost**",
    };
    let resume = plan.resume.as_ref().map_or("", |judgement| judgement.verdict.name());
    let waiting = plan
        .awaited()
        .take(5)
        .map(|grant| cell(&format!("{} ({})", grant.topic.owner.as_deref().unwrap_or("owner"), grant.topic.name)))
        .join(", ");
    let (restart, separator) = (if plan.restarts() { "yes" } else { "no" }, if what.is_empty() { "" } else { ": " });
    format!(
        "| {} | {action}{separator}{what} | {restart} | {checkpoint} | {resume} | {waiting} |\n",
        cell(&plan.name())
    )
}

fn cautions(plan: &DeploymentPlan) -> Vec<String> {
    let judgement = plan.resume.as_ref().filter(|_| plan.checkpoint() != Checkpoint::Discarded);
    let verdict = judgement.filter(|_| plan.blocked.is_none()).and_then(|judgement| match judgement.verdict {
        Verdict::Compatible => None,
        Verdict::Stale => Some(("resumes with stale state", &judgement.reason)),
        Verdict::Incompatible | Verdict::Unknown => Some(("may not resume", &judgement.reason)),
    });
    let suggestion =
        judgement.and_then(|judgement| judgement.suggestion.as_ref()).map(|how| ("can keep its state", how));
    let downstream = Some(wording::downstream(plan))
        .filter(|names| !names.is_empty() && plan.restarts() && plan.checkpoint() == Checkpoint::Kept);
    let others = plan
        .drift
        .iter()
        .map(|how| ("has drifted", how))
        .chain(plan.cautions.iter().map(|caution| ("is at risk", caution)));
    let all =
        verdict.into_iter().chain(suggestion).chain(others).map(|(what, text)| format!("{what}: {}", sentence(text)));
    let all = all.chain(downstream.map(|names| format!("pauses the input of {}", code(&names))));
    all.map(|caution| format!("- {} {caution}.\n", code(&plan.name()))).collect()
}

fn diagnostic(found: &Diagnostic) -> String {
    let place = found.location.as_ref().map(|at| format!("\n  at {at}")).unwrap_or_default();
    let hints = found.advice().lines().map(|line| format!("\n  hint: {line}")).collect::<String>();
    fence("text", &format!("{}: {}{place}{hints}", found.rule.code(), found.message))
}

fn folded(title: &str, body: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{body}\n</details>\n\n")
}

fn diffs(notable: &[&DeploymentPlan]) -> Vec<String> {
    let mut shared: IndexMap<(&str, String), Vec<&str>> = IndexMap::new();
    for (plan, diff) in notable.iter().filter_map(|plan| Some((plan, sql_diff(plan)?))) {
        shared.entry((&plan.app, diff)).or_default().push(&plan.environment);
    }
    let name = |text: &str| {
        format!("<code>{}</code>", clean(text).replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "?"))
    };
    let section = |((app, diff), environments): ((&str, String), Vec<&str>)| {
        folded(
            &format!("SQL of {} in {}", name(app), environments.into_iter().map(name).join(", ")),
            &fence("diff", &diff),
        )
    };
    shared.into_iter().map(section).collect()
}

fn footer(plan: &Plan, medium: Medium, dropped: usize) -> String {
    let log = medium.run_url.map_or("the log".to_owned(), |url| format!("[the log](<{url}>)"));
    let cut = (dropped > 0).then(|| format!("**{} did not fit here; see {log}.** ", count(dropped, "part")));
    let commit = plan.commit.as_ref().map(|commit| {
        format!(
            "Commit {}{}.",
            code(&commit.id[..commit.id.len().min(8)]),
            if commit.dirty { ", with uncommitted changes" } else { "" }
        )
    });
    let link = (dropped == 0 && medium.run_url.is_some()).then(|| format!(" More in {log}."));
    format!("{}\n", [cut, commit, link].into_iter().flatten().collect::<String>())
}

pub fn result(plan: &Plan, all: &[Ending], medium: Medium) -> String {
    let mut budget = Budget { left: medium.max_bytes.saturating_sub(RESERVE), dropped: 0 };
    let worst_first = endings::worth_a_row(all)
        .sorted_by_key(|ending| {
            std::cmp::Reverse((ending.is_down, ending.outcome, ending.checkpoint == Checkpoint::Discarded))
        })
        .collect_vec();
    let problem = |ending: &&Ending| {
        let next = ending.next.as_ref().map(|command| format!("\n  next: {command}")).unwrap_or_default();
        Some(fence(
            "text",
            &format!("{}: {} {}{next}", ending.name(), ending.outcome.label(), ending.message.as_ref()?),
        ))
    };
    let rows = budget.take(worst_first.iter().map(|ending| {
        let [name, rest @ ..] = endings::cells(ending);
        format!("| {} | {} |\n", cell(&name), rest.join(" | "))
    }));
    let problems = budget.take(
        worst_first
            .iter()
            .filter_map(problem)
            .chain(plan.diagnostics.iter().filter(|found| found.is_error()).map(diagnostic)),
    );
    let mark = match all.iter().map(|ending| ending.outcome).max() {
        _ if plan.has_errors() => "❌",
        None | Some(Outcome::Applied) => "✅",
        Some(Outcome::Waiting) => "⏳",
        Some(_) => "❌",
    };
    let summary = if all.is_empty() { wording::summary(plan) } else { code(&shorten(&endings::summary(all), 1_000)) };
    let table = if rows.is_empty() {
        rows
    } else {
        format!("| Change | Action | Outcome | Checkpoint | Downtime |\n|---|---|---|---|---|\n{rows}\n")
    };
    format!(
        "### {mark} flinkform apply{}\n\n{summary}\n\n{problems}\n{table}{}",
        subject(plan),
        footer(plan, medium, budget.dropped)
    )
}

/// What `validate` found, for a job summary.
pub fn diagnostics(all: &[Diagnostic], medium: Medium) -> String {
    let mut budget = Budget { left: medium.max_bytes.saturating_sub(RESERVE), dropped: 0 };
    let tally = super::diagnostics::tally(all).unwrap_or_else(|| "No problems".to_owned());
    format!(
        "### flinkform validate\n\n**{tally}.**\n\n{}",
        budget.take(all.iter().sorted_by_key(|found| found.severity).map(diagnostic))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_leaves_only_plain_words_outside_code() {
        for (text, expected) in [
            (
                "the join at a/b.sql:3 isn't fed by `x y`, 2 times",
                "the join at `a/b.sql:3` isn't fed by `x y`, 2 times",
            ),
            ("@all #1 GH-2 <b> **x** www.a.com :+1:", "`@all` `#1` `GH-2` `<b>` `**x**` `www.a.com` `:+1`:"),
            ("`a`b` @c `\n/close", "`` `a`b` `` `@c` `` ` `` `/close`"),
        ] {
            assert_eq!(sentence(text), expected);
        }
    }
}
