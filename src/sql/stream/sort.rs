//! ORDER BY and LIMIT.

use std::collections::HashMap;

use indexmap::IndexSet;
use itertools::Itertools;

use super::Builder;
use super::calc::{Branch, Needed, Stream, Wanted, columns_in, slot_for};
use super::choices::{Choice, without_calcs};
use super::graph::{Aspect, Changes, Content, Kind, Mark, Meaning, Operator, Slot, State, Store};
use super::rank::Order;
use super::trend;
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::ast::RowLimit;
use crate::sql::logical::{Node, SortKey};
use crate::sql::scalar::{ColumnId, Form, Scalar};

impl Builder {
    pub(super) fn sort(
        &mut self,
        node: &Node,
        keys: &[SortKey],
        limit: Option<&RowLimit>,
        needed: &Needed,
        span: Span,
    ) -> Stream {
        let stream = self.node(node, &(needed | &columns_in(keys.iter().map(|key| &key.value))));
        let reads_a_plain_table = |branch: &Branch| {
            self.operators[branch.from].kind == Kind::Source
                && !self.projected_sources.contains(&branch.from)
                && branch.values.values().all(|value| value.as_column().is_some())
        };
        // What is above the sort has got such a constant too, so nothing reads it here.
        let has_constant = node.op.values().into_iter().any(Scalar::is_constant);
        if limit.is_some() && (has_constant || !stream.0.iter().all(reads_a_plain_table)) {
            self.note_choice_for_other_operators(span, Choice::SortedColumns);
            let selected = self.columns_of(node).into_iter().filter(|column| needed.contains(&column.id));
            let values = selected.map(|column| column.at(span)).chain(keys.iter().map(|key| key.value.clone()));
            let footing = self.footing(&stream, &values.collect_vec());
            let columns_below = self.columns_of(without_calcs(node)).len();
            let grounds = (footing, columns_below, has_constant);
            self.note_choice_on(span, Choice::SortedColumns, grounds);
        }
        let (wanted, values) = self.before_and_after_sort(&stream, keys);
        let input = match stream.0.as_slice() {
            [branch] => {
                let from = self.finish(branch, wanted, span);
                self.input(vec![from])
            }
            _ => self.consume(&stream, &wanted, span),
        };
        let after = Branch::new(0, values);
        let slot_of = |key: &SortKey| {
            let value = after.resolve(&key.value);
            let trend = trend::of_value(&value, &input.row);
            (Slot { trend, ..slot_for(&"".into(), &value, &input.row) }, key.direction)
        };
        let order = Order(keys.iter().map(slot_of).collect());
        let (stores, changes) = match (limit, order.0.first()) {
            (None, Some((time, direction))) => {
                if direction.descending || !time.mark.may_be_time() {
                    self.report(
                        Rule::NotInStreaming,
                        span,
                        "a stream can be sorted only by a time attribute, ascending",
                        "remove ORDER BY, or write a Top-N with ROW_NUMBER",
                    );
                } else {
                    self.require_inserts(input.changes, span, "ORDER BY");
                }
                if time.mark == Mark::RowTime {
                    self.warn_of_idle_partitions(&input.from, Kind::Sort.noun());
                }
                (vec![Store::new("dataState", Content::BufferedRows, input.row.clone())], Changes::Inserts)
            }
            (_, None) => (order.stores(&input, None, false), input.changes),
            (Some(_), Some(_)) => {
                let key = input.keys.first().filter(|_| self.can_drop_old_halves_of_updates(&input.from));
                (order.stores(&input, key, false), Changes::Updates(span, "ORDER BY with LIMIT"))
            }
        };
        let settings = vec![
            (Aspect::InputRows, input.rows),
            (Aspect::Order, order.meaning()),
            (Aspect::Limit, Meaning::of(limit)),
        ];
        let sorted_by = keys.iter().filter_map(|key| after.resolve(&key.value).as_column()).collect_vec();
        let rows = Meaning::of(&settings);
        let state = State { key: Some(Vec::new()), stores, settings, ..State::default() };
        let id = self.emit(
            Operator {
                rows,
                changes,
                keys: input.keys_after_shuffle(&sorted_by),
                state: Some(state),
                ..input.feeding(Kind::Sort, span)
            },
            rows,
        );
        Stream(vec![Branch { from: id, ..after }])
    }

    /// Flink sorts first and projects afterwards where it can, since fewer rows are left then.
    fn before_and_after_sort(&mut self, stream: &Stream, keys: &[SortKey]) -> (Vec<Wanted>, HashMap<ColumnId, Scalar>) {
        let first = &stream.0[0];
        let row = &self.operators[first.from].row;
        let at =
            |position: usize, value: &Scalar| Scalar::new(Form::Column(position), value.data_type.clone(), value.span);
        if stream.0.len() > 1 {
            let ids = first.values.keys().copied().sorted().collect_vec();
            let wanted = ids.iter().map(|id| ("".into(), at(*id, &first.values[id]))).collect();
            return (
                wanted,
                ids.iter().enumerate().map(|(position, id)| (*id, at(position, &first.values[id]))).collect(),
            );
        }
        let mut stored: IndexSet<Scalar> = IndexSet::new();
        if keys.iter().all(|key| first.resolve(&key.value).as_column().is_some())
            && !self.projected_sources.contains(&first.from)
            && first.filter.is_empty()
        {
            stored.extend(row.iter().enumerate().map(|(position, slot)| slot.at(position)));
        } else {
            stored.extend(first.values.iter().sorted_by_key(|(id, _)| **id).map(|(_, value)| value.clone()));
        }
        let moved = |value: &Scalar| value.replace(&mut |part| Some(at(stored.get_index_of(part)?, part)));
        let values = first.values.iter().map(|(id, value)| (*id, moved(value))).collect();
        (stored.into_iter().map(|value| ("".into(), value)).collect(), values)
    }
}
