//! The hints of a SELECT.

use super::Analyser;
use super::scope::Scope;
use crate::base::diagnostic::Rule;
use crate::base::text::suggest;
use crate::sql::Finding;
use crate::sql::ast::{Hint, Name, RelationKind, Select};
use crate::sql::logical::Lifetime;
use crate::sql::tables::connector::is_positive_duration;

const JOIN_HINTS: [&str; 4] = ["BROADCAST", "SHUFFLE_HASH", "SHUFFLE_MERGE", "NEST_LOOP"];
/// Those that Flink writes itself.
const INTERNAL_HINTS: [&str; 3] = ["ALIAS", "QUERY_HINT_ALIAS", "JSON_AGGREGATE_WRAPPED"];

/// What a `STATE_TTL` hint says of the state of `table`.
pub fn lifetime(select: &Select, table: Option<&Name>) -> Lifetime {
    let mut hinted = select.hints.iter().filter(|hint| hint.name == "STATE_TTL").flat_map(|hint| &hint.options);
    let of_table = hinted.find(|hint| table.is_some_and(|table| table.text == hint.key.text));
    match of_table.and_then(|hint| is_positive_duration(&hint.value.text)) {
        Some(true) => Lifetime::Limited,
        Some(false) => Lifetime::Unlimited,
        None => Lifetime::OfPlatform,
    }
}

impl Analyser<'_> {
    pub(super) fn check_hints(&mut self, select: &Select, scope: &Scope) {
        for hint in &select.hints {
            match hint.name.as_str() {
                "STATE_TTL" => self.check_lifetimes(hint, select, scope),
                name if JOIN_HINTS.contains(&name) => self.check_join_hint(hint, select, scope),
                "LOOKUP" if hint.options.iter().all(|option| option.key.text != "table") => {
                    let advice = "write it as in LOOKUP('table' = 'customers')";
                    self.error_with_hint(Rule::InvalidOption, select.span, "this LOOKUP names no table", advice);
                }
                name if matches!(name, "LOOKUP" | "OPTIONS") || INTERNAL_HINTS.contains(&name) => {}
                name => {
                    let known = ["STATE_TTL"].into_iter().chain(JOIN_HINTS).chain(["LOOKUP"]);
                    let finding = Finding::new(Rule::InvalidOption, select.span, format!("Flink has no hint `{name}`"));
                    self.report(finding.maybe_hint(suggest(name, known)));
                }
            }
        }
    }

    fn check_lifetimes(&mut self, hint: &Hint, select: &Select, scope: &Scope) {
        if hint.options.is_empty() {
            let advice = "write it as in STATE_TTL('orders' = '1d')";
            self.error_with_hint(Rule::InvalidOption, select.span, "this STATE_TTL gives no table a duration", advice);
        }
        let has_state = select.from.as_ref().is_some_and(|from| !from.joins.is_empty() || !select.group_by.is_empty());
        for lifetime in &hint.options {
            let (table, duration) = (&lifetime.key, &lifetime.value);
            if is_positive_duration(&duration.text).is_none() {
                self.error_with_hint(
                    Rule::InvalidOption,
                    duration.span,
                    format!("'{}' is no duration", duration.text),
                    "write it as in '1d' or '90min'",
                );
            } else if has_state && scope.relation(&table.text).is_none() {
                self.report(not_in_from(table, scope));
            }
        }
    }

    fn check_join_hint(&mut self, hint: &Hint, select: &Select, scope: &Scope) {
        if hint.tables.is_empty() {
            let advice = format!("write it as in {}(orders)", hint.name);
            self.error_with_hint(
                Rule::InvalidOption,
                select.span,
                format!("this {} names no table", hint.name),
                advice,
            );
        }
        let Some(from) = &select.from else { return };
        let has_plain_join = from.joins.iter().any(|join| {
            matches!(
                join.right.kind,
                RelationKind::Table { as_of: None, .. } | RelationKind::Subquery { lateral: false, .. }
            )
        });
        // A subquery without an alias may go by the name of a table inside it.
        if !has_plain_join || scope.aliases().count() < scope.relation_count() {
            return;
        }
        for table in &hint.tables {
            if !table.text.contains('.') && scope.relation(&table.text).is_none() {
                self.report(not_in_from(table, scope));
            }
        }
    }
}

fn not_in_from(table: &Name, scope: &Scope) -> Finding {
    Finding::new(Rule::UnknownTable, table.span, format!("nothing in this FROM is called `{}`", table.text))
        .maybe_hint(suggest(&table.text, scope.aliases()))
}
