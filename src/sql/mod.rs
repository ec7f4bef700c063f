//! Flink SQL: parsing, analysis, and the verdict on an edit.
//!
//! Invariant: nothing here touches the network, the disk or the clock. Spans are byte offsets
//! into the script that was passed in.

mod aggregate_function;
mod analyse;
mod ast;
mod catalog;
mod coercion;
pub mod evolution;
pub mod family;
mod limits;
mod local;
mod local_formats;
mod local_query;
mod logical;
pub mod naming;
mod operation;
mod optimise;
pub mod output;
mod overrule;
mod parse;
pub mod regions;
pub mod replay;
mod resume;
mod retention;
mod scalar;
mod stack;
pub mod starter;
mod state_ttl;
mod stream;
mod tables;
pub mod types;
mod usage;
pub mod views;
pub mod vocabulary;

use std::collections::{BTreeMap, BTreeSet};

pub use self::analyse::Setting;
pub use self::analyse::mentions::{ColumnFacts, Mention, Subject, TableFacts, TopicField};
pub use self::catalog::{Catalog, Encoding, TopicSchema, Topics};
pub use self::local::{LocalJob, LocalTable, local_job};
pub use self::local_formats::{FormatName, LocalFormat, SavedTopic};
pub use self::local_query::{QUERY_RESULT, local_query};
pub use self::resume::job::JobScript;
pub use self::resume::rehearsal::{Edit, Rehearsal, Resumption, RowsAfterResume, Unrehearsed};
pub use self::resume::topic_use::TopicUse;
pub use self::resume::vendor::VendorOutcome;
pub use self::resume::{Judge, Judgement, Verdict, judge};
pub use self::retention::Retention;
pub use self::state_ttl::StateTtl;
pub use self::tables::Part;
pub use self::tables::generated::{Unknown as UnknownColumns, definition as generated_table};
pub use self::tables::kafka::StartupMode;
pub use self::tables::{ClientId, IdKind};
pub use self::usage::{Endpoint, Role, Use};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;

/// After these, more would only repeat one mistake.
const MAX_FINDINGS: usize = 100;

/// A rendered script, and what checking it found.
#[derive(Debug)]
pub struct Script {
    pub text: String,
    /// Equal for scripts that differ only in layout, comments and the case of keywords.
    pub hash: String,
    pub uses: BTreeSet<Use>,
    pub findings: Vec<Finding>,
    /// The generated tables whose columns are not known.
    pub unchecked: BTreeMap<String, UnknownColumns>,
    pub client_ids: Vec<ClientId>,
    /// The topics that it writes upserts to: by Kafka name, or by plain name for a generated table.
    pub upserts: BTreeSet<String>,
    overruled: Vec<(Rule, Span)>,
}

impl Script {
    /// Whether a comment in the script overrules `finding`.
    pub fn overrules(&self, finding: &Finding) -> bool {
        self.overruled
            .iter()
            .any(|(rule, scope)| *rule == finding.rule && (scope.start..=scope.end).contains(&finding.span.start))
    }
}

/// `text` must have LF line ends.
pub fn check(text: String, setting: Setting) -> Script {
    stack::with_room_for(&text, || check_script(&text, setting))
}

fn check_script(text: &str, setting: Setting) -> Script {
    let mut syntax = parse::parse(text);
    let mut findings = std::mem::take(&mut syntax.findings);
    if syntax.insert_count == 0 && findings.is_empty() {
        let end = syntax.statements.last().map_or(0, |statement| statement.end);
        findings.push(Finding::new(Rule::MissingInsert, Span::new(end, end), "the script has no INSERT"));
    }
    let overruled = overrule::overruled(text, &syntax.statements, &mut findings);
    let analyse::Analysis { inserts, used, unchecked, client_ids, findings: inferred } =
        analyse::analyse(&syntax, setting);
    findings.extend(inferred.into_iter().chain(stream::build(inserts, setting.state_ttl).1));
    findings.sort_by_key(|finding| (finding.rule.class(), finding.span));
    findings.dedup_by(|a, b| (a.rule, a.span, &a.message) == (b.rule, b.span, &b.message));
    findings.truncate(MAX_FINDINGS + overruled.len() * MAX_FINDINGS);
    let upsert_sinks = used.iter().filter(|((role, _), table)| *role == Role::Produce && table.is_upsert());
    let upserts = upsert_sinks.flat_map(|(_, table)| table.topics()).map(str::to_owned).collect();
    Script {
        uses: usage::endpoints(&syntax),
        hash: syntax.hash,
        text: text.to_owned(),
        findings,
        unchecked,
        client_ids,
        upserts,
        overruled,
    }
}

/// The [`Script::hash`] of any text, valid or not.
pub fn hash(text: &str) -> String {
    stack::with_room_for(text, || parse::parse(&crate::base::source::unix_lines(text)).hash)
}

/// The [`Script::uses`] of any text, without checking it.
pub fn uses(text: &str) -> BTreeSet<Use> {
    stack::with_room_for(text, || usage::endpoints(&parse::parse(text)))
}

/// What the names in a script stand for, as far as it can be read.
pub fn mentions(text: &str, setting: Setting) -> Vec<Mention> {
    stack::with_room_for(text, || analyse::mentions(&parse::parse(text), setting))
}

/// Every [`hash`] that some release may have stored for this text.
pub fn possible_hashes(text: &str) -> Vec<String> {
    stack::with_room_for(text, || parse::possible_hashes(&crate::base::source::unix_lines(text)))
}

/// A diagnostic that is not yet placed in a user's file.
#[derive(Debug, Clone)]
pub struct Finding {
    pub rule: Rule,
    pub span: Span,
    pub message: String,
    pub hint: Option<String>,
}

impl Finding {
    pub fn new(rule: Rule, span: Span, message: impl Into<String>) -> Self {
        Self { rule, span, message: message.into(), hint: None }
    }

    /// Whatever is inferred from a script that lacks a file or a variable's value would only mislead.
    pub fn holds_despite_holes(&self) -> bool {
        !self.rule.can_be_overruled() && self.rule != Rule::MissingInsert
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.maybe_hint(Some(hint.into()))
    }

    pub fn maybe_hint(self, hint: Option<String>) -> Self {
        Self { hint: hint.or(self.hint), ..self }
    }
}

pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// In backticks only where it must be.
pub fn name_in_code(name: &str) -> String {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if is_word && !parse::is_reserved(name) { name.to_owned() } else { quote_name(name) }
}

pub fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests;
