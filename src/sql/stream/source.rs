//! Reading a table.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::Builder;
use super::calc::{Branch, Needed, Stream, Wanted};
use super::graph::{
    Aspect, Changes, Content, Kind, Mark, Meaning, Operator, OperatorId, RecordLayout, Slot, State, Store,
};
use super::trend::{self, Trend};
use crate::base::source::Span;
use crate::sql::ast::ColumnKind;
use crate::sql::logical::{Column, Node, Op};
use crate::sql::scalar::{Callee, ColumnId, Fingerprint, Scalar};
use crate::sql::tables::formats::Format;
use crate::sql::tables::{Origin, Part, Table};
use crate::sql::types::Field;

impl Builder {
    pub(super) fn source(&mut self, table: &Table, columns: &[Column], span: Span) -> Stream {
        let metadata = table
            .columns
            .iter()
            .filter_map(|column| if let ColumnKind::Metadata { key, .. } = &column.kind { Some(key) } else { None });
        let only_in_key = fields_only_in_key(table);
        let origins = table
            .physical()
            .enumerate()
            .map(|(position, (name, _))| field_meaning(table, &only_in_key, position, &name.text))
            .chain(metadata.map(|key| Meaning::of(("metadata", key))))
            .chain([Meaning::unknown()]);
        let slot = |(column, meaning): (&Column, Meaning)| {
            let mark = match &table.watermark {
                _ if table.origin == Origin::Unknown => Mark::Unknown,
                Some(watermark) if watermark.column.text == *column.name => Mark::RowTime,
                _ => Mark::Plain,
            };
            Slot { mark, ..Slot::new(column.name.clone(), column.data_type.clone(), meaning) }
        };
        let changes = match table.origin {
            Origin::Unknown => Changes::Unknown,
            _ if table.is_upsert() => Changes::Updates(span, "the upsert-kafka source"),
            _ if table.has_changelog_format() => Changes::Updates(span, "the source's changelog format"),
            _ => Changes::Inserts,
        };
        let key: BTreeSet<usize> =
            columns.iter().positions(|column| table.primary_key.iter().any(|key| key.text == *column.name)).collect();
        let state = State {
            topics: table.topics().into_iter().map(str::to_owned).collect(),
            records: Some(record_layout(table)),
            ..State::default()
        };
        let mut row = columns.iter().zip(origins).map(slot).collect_vec();
        if changes.updates() {
            trend::set_all(&mut row, Trend::Erratic);
        }
        let keys = if key.is_empty() { Vec::new() } else { vec![key] };
        let rows = Meaning::of("every record");
        let operator =
            Operator { rows, changes, keys, state: Some(state), ..Operator::without_input(Kind::Source, span, row) };
        let options = table.options.iter().map(|(key, option)| (key, &option.value.text)).collect_vec();
        let identity = Fingerprint::of((Kind::Source, &table.name.text, options));
        let is_new = !self.shared.contains_key(&identity);
        let id = self.shared.get(&identity).copied().unwrap_or_else(|| self.emit_unshared(operator));
        self.shared.insert(identity, id);
        if table.origin == Origin::Unknown {
            self.doubt(span, &format!("`{}`, whose schema is not known", table.name.text), &table.name.text);
        }
        if is_new && table.watermark.is_some() && !has_idle_timeout(table) {
            self.sources_that_may_stall.insert(id, table.name.clone());
        }
        if table.is_upsert() {
            self.upsert_sources.insert(id);
        }
        self.stream(id, columns.iter().map(|column| Some(column.id)))
    }

    /// A projection below the watermark stays an operator, unless all that is left of it is a plain copy.
    pub(super) fn watermark(&mut self, input: &Node, time: ColumnId, needed: &Needed) -> Stream {
        let mut stream = self.node(input, &needed.iter().copied().chain([time]).collect());
        if let (Op::Project { .. }, [branch]) = (&*input.op, stream.0.as_mut_slice()) {
            self.projected_sources.insert(branch.from);
            let is_plain_copy = branch.values.len() == self.operators[branch.from].row.len()
                && branch.values.values().all(|value| value.as_column().is_some());
            if !is_plain_copy && let Some(value) = branch.values.get_mut(&time) {
                *value = Scalar::call(Callee::EventTime, vec![value.clone()], value.data_type.clone(), value.span);
            }
        }
        stream
    }

    pub(super) fn applies_before_normaliser(&self, source: OperatorId, condition: &Scalar) -> bool {
        let is_on_key = |key: &BTreeSet<usize>| condition.columns().all(|column| key.contains(&column));
        self.upsert_sources.contains(&source) && self.operators[source].keys.first().is_some_and(is_on_key)
    }

    /// An upsert source remembers each key's last row, so that it can retract it. Unused columns
    /// are dropped before that, and conditions on the key applied. Returns what is left to do.
    pub(super) fn normalize(&mut self, branch: &Branch, values: Vec<Wanted>) -> (OperatorId, Vec<Scalar>, Vec<Wanted>) {
        let source = &self.operators[branch.from];
        if !self.upsert_sources.contains(&branch.from) || source.keys.is_empty() {
            return (branch.from, branch.filter.clone(), values);
        }
        let key = &source.keys[0];
        let span = source.span;
        let (before, after): (Vec<Scalar>, Vec<Scalar>) =
            branch.filter.iter().cloned().partition(|condition| self.applies_before_normaliser(branch.from, condition));
        let used = after
            .iter()
            .chain(values.iter().map(|(_, value)| value))
            .flat_map(Scalar::columns)
            .chain(key.iter().copied());
        let kept = used.sorted().dedup().collect_vec();
        let pruned = kept
            .iter()
            .map(|position| (source.row[*position].name.text().into(), source.row[*position].at(*position)))
            .collect_vec();
        let pruned = self.calc(branch.from, &before, &pruned, span);
        let input = self.input(vec![pruned]);

        let new_key = input.keys.first().into_iter().flatten().copied().collect_vec();
        let stores = vec![Store::new("deduplicate-state", Content::StoredRows, input.row.clone())];
        let state = State {
            key: Some(input.slots(&new_key)),
            stores,
            settings: vec![(Aspect::Filter, input.rows)],
            ..State::default()
        };
        let mut row = input.row.clone();
        trend::set_steady_key(&mut row, &new_key);
        let from = self.emit(
            Operator { row, keys: input.keys.clone(), state: Some(state), ..input.feeding(Kind::Normalize, span) },
            (),
        );
        let moved = |value: &Scalar| {
            value.replace(&mut |part| {
                kept.binary_search(&part.as_column()?).ok().map(|position| input.row[position].at(position))
            })
        };
        let values = values.into_iter().map(|(name, value)| (name, moved(&value))).collect();
        (from, after.iter().map(moved).collect(), values)
    }
}

/// Zero switches it off.
fn has_idle_timeout(table: &Table) -> bool {
    let timeout = table.option("scan.watermark.idle-timeout");
    timeout.is_some_and(|timeout| timeout.chars().any(|digit| matches!(digit, '1'..='9')))
}

fn fields_only_in_key(table: &Table) -> HashSet<&str> {
    let leaves_key_out =
        table.option("value.fields-include").is_some_and(|fields| fields.eq_ignore_ascii_case("EXCEPT_KEY"));
    if leaves_key_out { table.key_fields().into_iter().collect() } else { HashSet::new() }
}

/// Which part of a record a column gets.
fn field_meaning(table: &Table, only_in_key: &HashSet<&str>, position: usize, name: &str) -> Meaning {
    let part = if only_in_key.contains(name) { Part::Key } else { Part::Value };
    let position = (table.format(part) == Some(Format::Csv)).then_some(position);
    Meaning::of((part == Part::Key, position, name))
}

fn record_layout(table: &Table) -> RecordLayout {
    let fields =
        table.physical().map(|(name, data_type)| Field { name: name.text.clone(), data_type: data_type.clone() });
    RecordLayout {
        key_format: table.option("key.format").map(str::to_owned),
        value_format: table.value_format().map(|format| format.to_string()),
        fields: fields.collect(),
    }
}
