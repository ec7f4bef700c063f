//! Writing a table.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::Builder;
use super::calc::{Input, Stream, Wanted, wanted};
use super::graph::{Aspect, Changes, Content, Kind, Mark, Operator, OperatorId, Slot, State, Store};
use crate::base::diagnostic::Rule;
use crate::sql::ast::{ColumnKind, Literal};
use crate::sql::logical::{Insert, Node, Op};
use crate::sql::optimise::Optimiser;
use crate::sql::scalar::{ColumnId, Form, Scalar};
use crate::sql::tables::kafka::Metadata;
use crate::sql::tables::{Origin, Table};
use crate::sql::types::{DataType, Kind as Type};

/// A column that the connector is handed.
struct Target<'a> {
    /// Its place among the columns that an INSERT fills.
    position: usize,
    name: &'a str,
    data_type: DataType,
}

impl Builder {
    /// The query has the sink's columns, from [`project_for_sink`].
    pub(super) fn sink(&mut self, insert: &Insert) -> OperatorId {
        let (stream, columns) = self.unpruned(&insert.query);
        let targets = targets(&insert.sink).filter(|targets| targets.len() == insert.values.len());
        let targets = targets.as_deref();
        let input = self.consume(&stream, &wanted(&columns, insert.span), insert.span);
        self.doubt_types(insert, targets, &stream, &input);
        self.check_sink(insert, targets, &input);
        let is_key = |target: &Target| insert.sink.primary_key.iter().any(|key| key.text == target.name);
        let key = targets.unwrap_or_default().iter().zip(&columns).filter(|(target, _)| is_key(target));
        let key = key.map(|(_, column)| column.at(insert.span)).collect_vec();
        if !key.is_empty() {
            self.warn_of_another_key(&stream, &key, &insert.sink.name.text, insert.span);
        }
        self.emit_sink(insert, targets.unwrap_or_default(), &input)
    }

    /// Where types are not known, neither is whether a cast needs an operator.
    fn doubt_types(&mut self, insert: &Insert, targets: Option<&[Target]>, stream: &Stream, input: &Input) {
        let has_own_calc = stream.0.iter().all(|branch| !branch.filter.is_empty());
        if targets.is_none() || !has_own_calc && insert.values.iter().any(|value| !value.kind().is_known()) {
            let shape = input
                .row
                .iter()
                .map(|slot| (&slot.data_type, if has_own_calc { None } else { Some(slot.meaning) }))
                .collect_vec();
            let name = &insert.sink.name.text;
            self.doubt(insert.span, &format!("the types that go into `{name}`"), (name, shape));
        }
    }

    fn check_sink(&mut self, Insert { sink, values, .. }: &Insert, targets: Option<&[Target]>, input: &Input) {
        if let Changes::Updates(at, cause) = input.changes
            && sink.origin != Origin::Unknown
            && !sink.takes_updates()
        {
            let hint =
                "write to an upsert-kafka table with a primary key, or aggregate by window so that results are final";
            self.report(
                Rule::UpdatesIntoAppend,
                at,
                format!("{cause} gives updates, and `{}` takes only inserts", sink.name.text),
                hint,
            );
        }
        if let Some(second) = input.row.iter().positions(|slot| slot.mark == Mark::RowTime).nth(1) {
            let at = targets.map_or(second, |targets| targets[second].position);
            self.report(
                Rule::TimeAttribute,
                values[at].span,
                "the result has two event-time attributes, and a record has one timestamp",
                "make one an ordinary timestamp with CAST(… AS TIMESTAMP(3))",
            );
        }
    }

    /// The sink's own chain of operators. Returns the last.
    fn emit_sink(&mut self, Insert { sink, span, .. }: &Insert, targets: &[Target], input: &Input) -> OperatorId {
        let written = targets
            .iter()
            .zip(&input.row)
            .map(|(target, slot)| Slot::new(target.name, target.data_type.clone(), slot.meaning))
            .collect_vec();
        let key: BTreeSet<usize> =
            written.iter().positions(|slot| sink.primary_key.iter().any(|key| key.text == slot.name.text())).collect();
        let mut chain = Vec::new();
        if written.iter().any(|slot| !slot.data_type.nullable) {
            chain.push((Kind::Enforcer, None));
        }
        let is_compared = |position| key.contains(&position) || !key.is_empty() && input.keys.is_empty();
        self.warn_of_unrepeatable_values(input, is_compared, "the old row stays in the topic");
        if !key.is_empty() && input.changes.updates() && !input.keys.iter().any(|own| own.is_subset(&key)) {
            let as_declared =
                sink.primary_key.iter().filter_map(|key| written.iter().find(|slot| slot.name.text() == key.text));
            let state = State {
                key: Some(as_declared.cloned().collect()),
                stores: vec![Store::new("values", Content::StoredRows, written)],
                settings: vec![(Aspect::InputRows, input.rows)],
                ..State::default()
            };
            chain.push((Kind::Materializer, Some(state)));
        }
        if input.row.iter().filter(|slot| slot.mark == Mark::RowTime).count() == 1 {
            chain.push((Kind::TimestampInserter, None));
        }
        let of_sink = State { topics: sink.topics().into_iter().map(str::to_owned).collect(), ..State::default() };
        chain.extend([(Kind::Writer, Some(of_sink.clone())), (Kind::Committer, Some(of_sink))]);

        let mut inputs = input.from.clone();
        if sink.is_upsert() && input.keys.contains(&key) {
            self.drop_old_halves_of_updates(&mut inputs);
        }
        let mut changes_parallelism = sink.option("sink.parallelism").is_some_and(|instances| instances.trim() != "1");
        for (kind, state) in chain {
            let is_shuffled =
                kind != Kind::Enforcer && std::mem::take(&mut changes_parallelism) || kind == Kind::Materializer;
            inputs = vec![self.emit_unshared(Operator {
                inputs,
                is_keyed: is_shuffled,
                row: Vec::new(),
                state,
                ..input.feeding(kind, *span)
            })];
        }
        inputs[0]
    }
}

pub fn project_for_sink(insert: &mut Insert, optimiser: &mut Optimiser) {
    let wanted = wanted_by_sink(insert);
    insert
        .query
        .project(wanted.into_iter().map(|(name, value)| (optimiser.column_for(&name, &value), value)).collect());
}

pub fn needs_casts(Insert { sink, values, .. }: &Insert) -> bool {
    let is_converted = |(place, target): (usize, &Target)| {
        target.position != place || !is_alike(values[target.position].kind(), &target.data_type.kind)
    };
    targets(sink).is_some_and(|targets| targets.len() == values.len() && targets.iter().enumerate().any(is_converted))
}

fn wanted_by_sink(insert @ Insert { query, values, sink, .. }: &Insert) -> Vec<Wanted> {
    if let Some(targets) = targets(sink).filter(|_| needs_casts(insert)) {
        // Once one column needs a cast, all get one, which ends a time attribute.
        let literals = literals_in_select_list(query);
        let convert = |target: &Target| {
            let (value, to) = (&values[target.position], target.data_type.kind.clone().nullable());
            let converted = match value.as_column().and_then(|id| literals.get(&id)) {
                Some(&literal) => Scalar::new(Form::Literal(literal.clone()), to, value.span),
                None => value.clone().cast(to),
            };
            (target.name.into(), converted)
        };
        return targets.iter().map(convert).collect();
    }
    let names: HashMap<_, _> = query.columns().into_iter().map(|column| (column.id, column.name)).collect();
    let name_of = |value: &Scalar| value.as_column().and_then(|id| names.get(&id).cloned()).unwrap_or_default();
    values.iter().map(|value| (name_of(value), value.clone())).collect()
}

/// Flink gives these the sink's types without a cast, unlike a constant that comes from further down.
fn literals_in_select_list(query: &Node) -> HashMap<ColumnId, &Literal> {
    let Op::Project { items, .. } = &*query.op else { return HashMap::new() };
    items.iter().filter_map(|(column, value)| Some((column.id, value.without_casts().as_literal()?))).collect()
}

/// Physical columns, then metadata. `None` if they are not known.
fn targets(sink: &Table) -> Option<Vec<Target<'_>>> {
    if sink.origin == Origin::Unknown {
        return None;
    }
    let mut physical = Vec::new();
    let mut metadata = Vec::new();
    for column in &sink.columns {
        let position = physical.len() + metadata.len();
        let name = column.name.text.as_str();
        match &column.kind {
            ColumnKind::Physical(data_type) => physical.push(Target { position, name, data_type: data_type.clone() }),
            ColumnKind::Metadata { key, is_virtual: false, .. } => {
                let kind = Metadata::named(key)?.data_type().kind;
                metadata.push(Target { position, name, data_type: kind.nullable() });
            }
            ColumnKind::Metadata { .. } | ColumnKind::Computed { .. } => {}
        }
    }
    physical.append(&mut metadata);
    Some(physical)
}

/// Whether a value goes into a column as it is. Nullability and the names of fields do not count.
fn is_alike(value: &Type, column: &Type) -> bool {
    match (value, column) {
        (Type::Unknown, _) | (_, Type::Unknown) => true,
        (Type::Array(a), Type::Array(b)) | (Type::Multiset(a), Type::Multiset(b)) => is_alike(&a.kind, &b.kind),
        (Type::Map(a, c), Type::Map(b, d)) => is_alike(&a.kind, &b.kind) && is_alike(&c.kind, &d.kind),
        (Type::Row(a), Type::Row(b)) => {
            a.iter().zip(b.iter()).all(|(a, b)| is_alike(&a.data_type.kind, &b.data_type.kind))
        }
        (Type::Char(length) | Type::VarChar(length), Type::VarChar(most))
        | (Type::Binary(length) | Type::VarBinary(length), Type::VarBinary(most)) => length <= most,
        _ => value == column,
    }
}
