//! CREATE TEMPORARY TABLE: what Flink checks as soon as it reads one.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::Analyser;
use super::expr::{Clause, Place};
use super::scope::{Relation, Scope};
use crate::base::diagnostic::Rule;
use crate::base::text::suggest;
use crate::sql::Finding;
use crate::sql::ast::{ColumnKind, CreateTable, Feature, Like, Merge};
use crate::sql::family::Families;
use crate::sql::limits;
use crate::sql::scalar::{ColumnId, Scalar};
use crate::sql::tables::{Origin, Table};
use crate::sql::types::Kind;

/// A table's computed columns.
#[derive(Default, Clone)]
pub struct Computed {
    pub values: HashMap<String, Scalar>,
    /// The names of the columns that the values refer to.
    pub inputs: HashMap<ColumnId, Rc<str>>,
}

/// What a copy of `table` costs.
pub fn terms_in(table: &Table) -> usize {
    let mut terms = table.columns.len() + table.options.len() + table.primary_key.len();
    for column in &table.columns {
        terms += limits::terms_for_text(column.name.text.len());
        terms += match &column.kind {
            ColumnKind::Computed { source, .. } => source.range().len(),
            ColumnKind::Metadata { key, .. } => limits::terms_for_text(key.len()),
            ColumnKind::Physical(_) => 0,
        };
    }
    for (key, option) in &table.options {
        terms += limits::terms_for_text(key.len() + option.value.text.len());
    }
    terms + table.watermark.as_ref().map_or(0, |watermark| watermark.source.range().len())
}

impl<'a> Analyser<'a> {
    pub(super) fn declare(&mut self, written: &'a CreateTable) {
        let name = &written.name;
        if self.tables.contains_key(&name.text) {
            if !written.if_not_exists {
                self.error_with_hint(
                    Rule::DuplicateName,
                    name.span,
                    format!("the table `{}` is declared twice", name.text),
                    "remove one, or rename it",
                );
            }
            return;
        }
        let errors = self.errors;
        let (mut table, mut computed) = match &written.like {
            Some(like) => self.inherit(like),
            None => (Table { origin: Origin::Declared, ..Table::unknown(name) }, Computed::default()),
        };
        table.name = name.clone();
        self.merge_columns(written, &mut table);
        self.merge_options(written, &mut table);
        if table.origin != Origin::Unknown {
            self.primary_key(written, &mut table);
            let scope = self.compute(written, &table, &mut computed);
            self.watermark(written, &mut table, &scope);
        }
        if self.errors > errors {
            table.origin = Origin::Unknown;
        }
        self.computed.insert(name.text.clone(), Rc::new(computed));
        self.record_table(&table, |recorder, facts| recorder.declaration(facts, name));
        self.tables.insert(name.text.clone(), Rc::new(table));
    }

    fn inherit(&mut self, like: &Like) -> (Table, Computed) {
        let base = self.find_table(&like.table);
        if !self.budget.affords(terms_in(&base), like.table.span) {
            return (Table::unknown(&like.table), Computed::default());
        }
        let mut table = Table::clone(&base);
        let mut computed = self.computed.get(&like.table.text).map(|base| Computed::clone(base)).unwrap_or_default();
        let keeps = |feature| like.merge_of(feature) != Merge::Excluding;
        table.columns.retain(|column| match column.kind {
            ColumnKind::Physical(_) => true,
            ColumnKind::Metadata { .. } => keeps(Feature::Metadata),
            ColumnKind::Computed { .. } => keeps(Feature::Generated),
        });
        if !keeps(Feature::Generated) {
            computed.values.clear();
        }
        if !keeps(Feature::Watermarks) {
            table.watermark = None;
        }
        if !keeps(Feature::Constraints) {
            table.primary_key.clear();
        }
        if !keeps(Feature::Options) {
            table.options.clear();
        }
        if table.origin == Origin::Generated {
            table.origin = Origin::Declared;
        }
        (table, computed)
    }

    fn merge_columns(&mut self, written: &CreateTable, table: &mut Table) {
        let overwrites =
            |feature| written.like.as_ref().is_some_and(|like| like.merge_of(feature) == Merge::Overwriting);
        let mut positions: HashMap<String, usize> =
            table.columns.iter().enumerate().map(|(at, column)| (column.name.text.clone(), at)).collect();
        for column in &written.columns {
            let at = *positions.entry(column.name.text.clone()).or_insert(table.columns.len());
            match (table.columns.get(at).map(|earlier| &earlier.kind), &column.kind) {
                (None, _) => table.columns.push(column.clone()),
                (Some(ColumnKind::Computed { .. }), ColumnKind::Computed { .. }) if overwrites(Feature::Generated) => {
                    table.columns[at] = column.clone()
                }
                (Some(ColumnKind::Metadata { .. }), ColumnKind::Metadata { .. }) if overwrites(Feature::Metadata) => {
                    table.columns[at] = column.clone()
                }
                _ => self.error_with_hint(
                    Rule::DuplicateName,
                    column.name.span,
                    format!("`{}` has two columns called `{}`", table.name.text, column.name.text),
                    "remove one, or rename it",
                ),
            }
        }
        let mut keys = HashSet::new();
        for column in &table.columns {
            if let ColumnKind::Metadata { key, .. } = &column.kind
                && !keys.insert(key)
            {
                self.error_with_hint(
                    Rule::Metadata,
                    column.name.span,
                    format!("two columns read the metadata `{key}`"),
                    "make the second a computed column",
                );
            }
        }
    }

    fn merge_options(&mut self, written: &CreateTable, table: &mut Table) {
        let only_adds = written.like.as_ref().is_some_and(|like| like.merge_of(Feature::Options) == Merge::Including);
        if let Some(option) =
            written.options.iter().find(|option| only_adds && table.options.contains_key(&option.key.text))
        {
            self.error_with_hint(
                Rule::DuplicateName,
                option.key.span,
                format!("the option `{}` is inherited already", option.key.text),
                "add OVERWRITING OPTIONS to the LIKE clause",
            );
        }
        table.set_options(&written.options);
    }

    fn primary_key(&mut self, written: &CreateTable, table: &mut Table) {
        for key in &written.primary_keys {
            if !table.primary_key.is_empty() {
                self.error_with_hint(
                    Rule::PrimaryKey,
                    key.span,
                    format!("`{}` has a primary key already", table.name.text),
                    "list all its columns in one PRIMARY KEY (…)",
                );
            } else if key.enforced {
                self.error_with_hint(
                    Rule::PrimaryKey,
                    key.span,
                    "Flink cannot enforce a primary key",
                    "add NOT ENFORCED",
                );
            }
            table.primary_key.clone_from(&key.columns);
        }
        let mut seen = HashSet::new();
        for name in &table.primary_key {
            match table.columns.iter_mut().find(|column| column.name.text == name.text).map(|column| &mut column.kind) {
                _ if !seen.insert(&name.text) => self.error_with_hint(
                    Rule::PrimaryKey,
                    name.span,
                    format!("`{}` is in the primary key twice", name.text),
                    "remove one",
                ),
                Some(ColumnKind::Physical(data_type)) => data_type.nullable = false,
                Some(_) => self.error_with_hint(
                    Rule::PrimaryKey,
                    name.span,
                    format!("the key column `{}` is computed or metadata", name.text),
                    "a primary key takes only physical columns",
                ),
                None => {
                    let finding = Finding::new(
                        Rule::PrimaryKey,
                        name.span,
                        format!("the primary key names `{}`, which is no column of `{}`", name.text, table.name.text),
                    );
                    self.report(
                        finding.maybe_hint(suggest(
                            &name.text,
                            table.columns.iter().map(|column| column.name.text.as_str()),
                        )),
                    );
                }
            }
        }
    }

    /// Returns the scope of all the table's columns.
    fn compute(&mut self, written: &'a CreateTable, table: &Table, computed: &mut Computed) -> Scope<'static> {
        if table.watermark.is_none()
            && written.watermarks.is_empty()
            && written.columns.iter().all(|column| !matches!(column.kind, ColumnKind::Computed { .. }))
        {
            return Scope::default();
        }
        let stored = table.columns.iter().filter_map(|column| match &column.kind {
            ColumnKind::Physical(data_type) | ColumnKind::Metadata { data_type, .. } => {
                Some(self.column(column.name.text.as_str(), data_type.clone()))
            }
            ColumnKind::Computed { .. } => None,
        });
        let mut scope = Scope::of(stored.collect());
        self.record_table(table, |recorder, facts| recorder.table(facts, &written.name, scope.columns()));
        computed.inputs.extend(scope.columns().map(|column| (column.id, Rc::clone(&column.name))));
        for column in &written.columns {
            if let ColumnKind::Computed { expr, .. } = &column.kind {
                computed.values.insert(
                    column.name.text.clone(),
                    self.expr(expr, &mut Place::in_clause(&scope, Clause::ComputedColumn)),
                );
            }
        }
        let columns =
            computed.values.iter().map(|(name, value)| self.column(name.as_str(), value.data_type.clone())).collect();
        _ = scope.add(Relation { alias: None, columns });
        scope
    }

    fn watermark(&mut self, written: &'a CreateTable, table: &mut Table, scope: &Scope) {
        let overwrites =
            written.like.as_ref().is_some_and(|like| like.merge_of(Feature::Watermarks) == Merge::Overwriting);
        for (position, watermark) in written.watermarks.iter().enumerate() {
            let Some(column) = scope.named(&watermark.column.text, 0..scope.relation_count()).next() else {
                let finding = Finding::new(
                    Rule::Watermark,
                    watermark.column.span,
                    format!(
                        "the watermark is for `{}`, which is no column of `{}`",
                        watermark.column.text, table.name.text
                    ),
                );
                return self.report(finding.maybe_hint(suggest(
                    &watermark.column.text,
                    table.columns.iter().map(|column| column.name.text.as_str()),
                )));
            };
            let kind = &column.data_type.kind;
            let value = self.expr(&watermark.expr, &mut Place::in_clause(scope, Clause::Watermark));
            let is_proctime = table.columns.iter().any(|own| {
                own.name.text == *column.name
                    && matches!(&own.kind, ColumnKind::Computed { expr, .. } if expr.as_call("PROCTIME").is_some())
            });
            let (message, hint) = match kind {
                _ if table.watermark.is_some() && (position > 0 || !overwrites) => {
                    (format!("`{}` has a watermark already", table.name.text), "keep one")
                }
                _ if is_proctime => ("processing time has no watermark".to_owned(), "remove it"),
                Kind::Timestamp(4..) | Kind::TimestampLtz(4..) => (
                    format!("a watermark needs a precision of at most 3, and `{}` is {kind}", column.name),
                    "declare it as TIMESTAMP(3)",
                ),
                _ if !kind.is_of(Families::ANY_TIMESTAMP) => {
                    // Its expression's own error would only repeat this one.
                    self.out.findings.retain(|finding| !watermark.source.range().contains(&finding.span.start));
                    (
                        format!("a watermark needs a timestamp, and `{}` is {kind}", column.name),
                        "add a computed column such as `ts AS TO_TIMESTAMP_LTZ(millis, 3)`",
                    )
                }
                _ if kind.is_known() && !value.kind().is_of(kind.family().into()) => (
                    format!("the watermark is {}, and its column is {kind}", value.kind()),
                    "write it as the column minus an interval",
                ),
                _ => {
                    table.watermark = Some(watermark.clone());
                    continue;
                }
            };
            self.error_with_hint(Rule::Watermark, watermark.column.span, message, hint);
        }
    }
}
