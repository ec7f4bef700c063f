//! Plans and results for a pull request.
//!
//! Invariant: text that is not our own passes through `escape`.

mod budget;
pub mod escape;
mod plan;
mod remarks;
mod result;
mod table;
mod topics;

use itertools::Itertools;

use self::budget::Budget;
use self::escape::{code, fence, wrapped};
pub use self::plan::plan;
pub use self::result::result;
use crate::base::diagnostic::Diagnostic;
use crate::base::text::count;
use crate::reconcile::plan::{Plan, Review};

/// Fits GitHub, GitLab and Azure DevOps.
pub const COMMENT_BYTES: usize = 60_000;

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

fn subject(plan: &Plan) -> String {
    if plan.project.is_empty() { String::new() } else { format!(" for {}", code(&plan.project)) }
}

fn diagnostic(found: &Diagnostic) -> String {
    let place = found.location.as_ref().map(|at| format!("\n  at {at}")).unwrap_or_default();
    let hints = found.advice().lines().map(|line| format!("\n  hint: {line}")).collect::<String>();
    fence("text", &format!("{}{place}{hints}", wrapped(&format!("{}: {}", found.rule.code(), found.message))))
}

fn footer(plan: &Plan, medium: Medium, dropped: usize) -> String {
    let log = match medium.run_url {
        Some(url) => format!("[the log](<{url}>)"),
        None => "the log".to_owned(),
    };
    let mut footer = String::new();
    if dropped > 0 {
        footer.push_str(&format!("**{} did not fit here; see {log}.** ", count(dropped, "part")));
    }
    if let Some(commit) = &plan.commit {
        let short_id = &commit.id[..commit.id.len().min(8)];
        let uncommitted = if commit.dirty { ", with uncommitted changes" } else { "" };
        footer.push_str(&format!("Commit {}{uncommitted}.", code(short_id)));
    }
    if dropped == 0 && medium.run_url.is_some() {
        footer.push_str(&format!(" More in {log}."));
    }
    footer + "\n"
}

/// What `validate` found, for a job summary.
pub fn diagnostics(all: &[Diagnostic], medium: Medium) -> String {
    let mut budget = Budget::of(medium.max_bytes);
    let tally = super::diagnostics::tally(all).unwrap_or_else(|| "No problems".to_owned());
    format!(
        "### flinkform validate\n\n**{tally}.**\n\n{}",
        budget.take(all.iter().sorted_by_key(|found| found.severity).map(diagnostic))
    )
}
