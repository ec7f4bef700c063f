//! Whether an edited script resumes from the checkpoint of the old one.

use serde::Serialize;

use super::Catalog;
use crate::source::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It resumes, and goes on correctly.
    Compatible,
    /// It resumes with state that the old logic built.
    Stale,
    Incompatible,
    /// Beyond the model.
    Unknown,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Compatible => "compatible",
            Self::Stale => "stale",
            Self::Incompatible => "incompatible",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    /// Another way to write the edit, which keeps the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    /// The place in the new script.
    #[serde(skip)]
    pub span: Option<Span>,
}

impl Judgement {
    pub fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { verdict, reason: reason.into(), suggestion: None, span: None }
    }
}

/// A script with the tables that it is planned against.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub sql: &'a str,
    pub generate_tables: bool,
    pub catalog: &'a Catalog,
}

/// `place` words a span of the new script, as in `job.sql:12`.
pub fn judge(old: Job, new: Job, _place: &dyn Fn(Span) -> String) -> Judgement {
    let same_tables = old.generate_tables == new.generate_tables
        && (!new.generate_tables || old.catalog.topics() == new.catalog.topics());
    if same_tables && super::hash(old.sql) == super::hash(new.sql) {
        return Judgement::new(Verdict::Compatible, "the script is the same");
    }
    Judgement::new(Verdict::Unknown, "flinkform does not analyse SQL edits")
}

/// What starting afresh does to the job's topics, a sentence each.
pub fn reset_cost(_job: Job) -> Vec<String> {
    vec!["the sources start over, so records are replayed or skipped".to_owned()]
}
