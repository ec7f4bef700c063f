//! What flinkform has to say about a project, as data.

mod rule;

use serde::Serialize;

pub use self::rule::{Class, Rule};
use crate::base::secrets;
use crate::base::source::Location;

const DENIED: &str = "; `policy.deny` forbids that";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone)]
pub struct Diagnostic {
    pub severity: Severity,
    pub rule: Rule,
    pub message: String,
    pub location: Option<Location>,
    pub hint: Option<String>,
    /// The other place, where two places conflict.
    pub related: Option<Location>,
}

impl Diagnostic {
    pub fn new(rule: Rule, message: impl Into<String>) -> Self {
        Self { severity: rule.severity(), rule, message: message.into(), location: None, hint: None, related: None }
    }

    pub fn at(mut self, location: Location) -> Self {
        if self.rule == Rule::Syntax {
            self.message = secrets::redact_quotation(self.message, &location.file.text, location.span.range());
        }
        Self { location: Some(location), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.maybe_hint(Some(hint.into()))
    }

    pub fn maybe_hint(self, hint: Option<String>) -> Self {
        Self { hint: hint.or(self.hint), ..self }
    }

    pub fn related(self, location: Location) -> Self {
        Self { related: Some(location), ..self }
    }

    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    pub fn into_error(self) -> Self {
        Self { severity: Severity::Error, ..self }
    }

    /// As a breach of `policy.deny`.
    pub fn denied(mut self) -> Self {
        self.message.push_str(DENIED);
        self.into_error()
    }

    pub fn is_denied(&self) -> bool {
        self.message.ends_with(DENIED)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// What to do about it: its own hint, or the rule's general advice.
    pub fn advice(&self) -> &str {
        self.hint.as_deref().unwrap_or(self.rule.advice())
    }

    pub fn identity(&self) -> (Option<(&str, usize)>, Rule, &str) {
        let place = self.location.as_ref().map(|at| (at.file.path.as_str(), at.span.start));
        // What one environment denies and another only warns of is one finding.
        (place, self.rule, self.message.strip_suffix(DENIED).unwrap_or(&self.message))
    }
}

/// Sorts by place, and says once what several environments or applications share.
pub fn tidy(diagnostics: &mut Vec<Diagnostic>) {
    diagnostics.sort_by(|a, b| (a.identity(), a.severity).cmp(&(b.identity(), b.severity)));
    diagnostics.dedup_by(|a, b| a.identity() == b.identity());
}

pub fn has_errors<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> bool {
    diagnostics.into_iter().any(Diagnostic::is_error)
}

/// Errors in the user's files that leave a command nothing to work on.
#[derive(Debug, thiserror::Error)]
#[error("the project has errors")]
pub struct Rejected(pub Vec<Diagnostic>);

/// Any failure, in the form that reports take.
pub fn of_failure(error: anyhow::Error) -> Vec<Diagnostic> {
    let mut diagnostics = match error.downcast() {
        Ok(Rejected(all)) => all,
        Err(error) => vec![Diagnostic::new(Rule::Failed, format!("{error:#}"))],
    };
    tidy(&mut diagnostics);
    diagnostics
}
