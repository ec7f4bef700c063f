//! Top-N and deduplication.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::calc::{Branch, Input, Needed, Stream, carries, columns_in, meaning, wanted};
use super::choices::without_calcs;
use super::graph::{Aspect, Changes, Content, Feature, Kind, Mark, Meaning, Operator, Slot, SlotName, State, Store};
use super::trend::{self, Trend};
use super::{Builder, at_positions, positions_of};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::ast::{Direction, Literal};
use crate::sql::logical::{AggregateCall, Column, Lifetime, Node, Op, Over, SortKey};
use crate::sql::scalar::Scalar;

/// The columns that rows are ranked by.
pub struct Order(pub Vec<(Slot, Direction)>);

impl Order {
    /// `columns` are those of `input`. A constant is no key.
    pub fn new(input: &Input, keys: &[SortKey], columns: &[Column]) -> Self {
        let slot =
            |key: &SortKey| Some((input.row[at_positions(&key.value, columns).as_column()?].clone(), key.direction));
        Self(keys.iter().filter_map(slot).collect())
    }

    pub fn meaning(&self) -> Meaning {
        Meaning::of(self.0.iter().map(|(slot, direction)| (slot.meaning, direction)).collect_vec())
    }

    fn with_rows(&self, input: &Input) -> Vec<Slot> {
        self.0
            .iter()
            .map(|(slot, _)| Slot {
                name: SlotName::Described(format!("the sort key {}", slot.name.text()).into()),
                ..slot.clone()
            })
            .chain(input.row.iter().cloned())
            .collect()
    }

    /// The state of a Top-N. `key` is an upsert key of the input that holds the partition.
    pub fn stores(&self, input: &Input, key: Option<&BTreeSet<usize>>, is_top_one: bool) -> Vec<Store> {
        let only_improves = self.0.iter().all(|(slot, direction)| slot.trend.only_improves(*direction));
        let key = if only_improves { key } else { None };
        match (input.changes.updates(), key) {
            (false, _) | (_, Some(_)) if is_top_one => {
                vec![Store::new("Top1-Rank-State", Content::StoredRows, input.row.clone())]
            }
            (false, _) => vec![Store::new("data-state-with-append", Content::StoredRows, self.with_rows(input))],
            (true, Some(key)) => vec![Store::new(
                "data-state-with-update",
                Content::StoredRows,
                [input.slots(&Vec::from_iter(key.iter().copied())), input.row.clone()].concat(),
            )],
            (true, None) => {
                let mut sorted = Store::new("sorted-map", Content::SortKeys, Vec::new());
                for position in self.0.iter().positions(|(_, direction)| direction.descending) {
                    sorted.features.push(match position {
                        0 => Feature::FirstKeyDescends,
                        1 => Feature::SecondKeyDescends,
                        _ => Feature::LaterKeyDescends,
                    });
                }
                let sorted =
                    sorted.with(Feature::HighNulls, self.0.iter().any(|(_, direction)| direction.nulls_are_high));
                vec![Store::new("data-state", Content::StoredRows, self.with_rows(input)), sorted]
            }
        }
    }
}

impl Builder {
    pub(super) fn rank(&mut self, over: &Over, (first, last): &(i64, Scalar), needed: &Needed, span: Span) -> Stream {
        let (number, call) = &over.calls[0];
        let window = &over.window;
        let is_top_one = last.as_number() == Some(1.0);
        let (input, columns) =
            self.pruned_for_rank(&over.input, needed | &columns_in(window.keys().chain([last])), span);
        let input = &input;
        if let Op::Project { items, .. } = &*over.input.op
            && items.iter().any(|(column, value)| value.is_constant() && columns_in(window.keys()).contains(&column.id))
        {
            self.note_constants_beside_over(items, span);
        }
        let partition = positions_of(&window.partition, &columns);
        let order = Order::new(input, &window.order, &columns);
        self.check_top_n(call, &order, last, span);

        let is_bound = |position: &usize| input.row[*position].mark.is_window_bound();
        let all_keys = partition.iter().copied().sorted().dedup().collect_vec();
        let is_by_window = all_keys
            .iter()
            .filter(|position| is_bound(position))
            .map(|position| input.row[*position].mark)
            .unique()
            .count()
            >= 2;
        let key = all_keys.iter().copied().filter(|position| !is_by_window || !is_bound(position)).collect_vec();
        let by_time = order.0.iter().exactly_one().ok().filter(|(slot, _)| slot.mark.is_time() && is_top_one);
        let keeps_first_to_arrive =
            by_time.is_some_and(|(slot, direction)| slot.mark == Mark::ProcessingTime && !direction.descending);
        let is_unsure = order.0.iter().any(|(slot, _)| slot.mark == Mark::Unknown);
        let upsert_keys = input.keys_after_shuffle(&key);
        let stores = match by_time {
            Some(_) if is_by_window => vec![Store::new("window_deduplicate", Content::StoredRows, input.row.clone())],
            None if is_by_window => vec![Store::new("window_rank", Content::StoredRows, order.with_rows(input))],
            Some(_) if keeps_first_to_arrive => {
                vec![Store::new("deduplicate-state", Content::KeysSeen, Vec::new()).with(Feature::FlagPerKey, true)]
            }
            Some(_) => vec![Store::new("deduplicate-state", Content::StoredRows, input.row.clone())],
            None => {
                let key = upsert_keys.first().filter(|_| self.can_drop_old_halves_of_updates(&input.from));
                order.stores(input, key, is_top_one)
            }
        };
        let kind = if by_time.is_some() { Kind::Deduplicate } else { Kind::Rank };
        if is_by_window || by_time.is_some() {
            self.require_inserts(input.changes, span, &format!("the {}", kind.noun()));
        }
        match all_keys.iter().find_map(|position| input.row[*position].mark.window()).filter(|_| is_by_window) {
            Some(window) if window.is_by_processing_time => {
                let message = format!("Flink has no {} in a window by processing time", kind.noun());
                self.report(Rule::NotInStreaming, span, message, "use an event time");
            }
            Some(_) => self.warn_of_idle_partitions(&input.from, "window"),
            None if key.is_empty() && !input.changes.updates() || is_unsure => {}
            None => {
                let keeps = format!("this {} keeps state for every key it has seen", kind.noun());
                let edit = "no hint reaches it; partition by the window_start and window_end of a window too";
                self.warn_of_growing_state(Lifetime::OfPlatform, span, &keeps, edit);
            }
        }
        let changes = if is_by_window || keeps_first_to_arrive {
            Changes::Inserts
        } else if is_unsure {
            Changes::Unknown
        } else {
            Changes::Updates(span, if by_time.is_some() { "the deduplication" } else { "the Top-N" })
        };

        let limit = Meaning::of((first, meaning(&at_positions(last, &columns), &input.row)));
        let windows = Meaning::of_slots(
            all_keys.iter().filter(|position| is_bound(position)).map(|position| &input.row[*position]),
        );
        let settings = vec![
            (Aspect::InputRows, input.rows),
            (Aspect::Order, order.meaning()),
            (Aspect::Limit, limit),
            (Aspect::Window, windows),
        ];
        let rows = Meaning::of((&settings, Meaning::of_slots(&input.slots(&key))));
        let is_single = last.as_number() == Some(*first as f64);
        let puts_out_number = needed.contains(&number.id) && !is_single;
        let mut row = input.row.clone();
        let mut own_key = BTreeSet::from_iter(key.iter().copied());
        let value = if puts_out_number {
            let slot = Slot::new(number.name.clone(), number.data_type.clone(), rows);
            let value = slot.at(row.len());
            own_key.insert(row.len());
            row.push(slot);
            value
        } else {
            last.clone().cast(number.data_type.clone())
        };
        if by_time.is_none() || is_by_window {
            let first_key = window
                .order
                .first()
                .and_then(|key| Some((at_positions(&key.value, &columns).as_column()?, key.direction)));
            trend::set_after_top_n(&mut row, &input.row, &key, first_key);
        } else if !trend::are_steady(&input.row) {
            trend::set_all(&mut row, Trend::Untracked);
        } else if !keeps_first_to_arrive {
            trend::set_steady_key(&mut row, &key);
        }
        let mut keys = if is_top_one { Vec::new() } else { upsert_keys };
        let is_key_known = !is_by_window || kind == Kind::Rank;
        if (is_top_one || puts_out_number) && is_key_known {
            keys.insert(0, own_key);
        }
        let state = State { key: Some(input.slots(&key)), stores, settings, ..State::default() };
        let operator = Operator { row, rows, changes, keys, state: Some(state), ..input.feeding(kind, span) };
        let id = self.emit(operator, (rows, puts_out_number));
        if is_by_window && (is_top_one || puts_out_number) {
            let number = puts_out_number.then_some(input.row.len());
            self.keys_with_both_bounds.insert(id, all_keys.iter().copied().chain(number).collect());
        }
        let mut stream = self.stream(id, columns.iter().map(|column| Some(column.id)));
        stream.0[0].values.insert(number.id, value);
        stream
    }

    /// Flink drops the columns that a rank does not need only once all else is planned, so only another rank gains by it.
    fn pruned_for_rank(&mut self, node: &Node, read: Needed, span: Span) -> (Input, Vec<Column>) {
        let (mut stream, columns) = self.unpruned(node);
        let kept = &read | &self.columns_in_upsert_keys(&stream);
        if let Some(lower) = rank_below(node)
            && stream.0.iter().all(|branch| needs_no_calc(branch, &columns, lower))
        {
            stream = self.node(node, &kept);
        }
        if columns.iter().all(|column| kept.contains(&column.id)) || stream.0.len() == 1 {
            let columns = columns.into_iter().filter(|column| kept.contains(&column.id)).collect_vec();
            return (self.consume(&stream, &wanted(&columns, span), span), columns);
        }
        let (stream, all) = self.after_union(&stream, &wanted(&columns, span), span);
        let (columns, wanted): (Vec<_>, Vec<_>) =
            columns.into_iter().zip(all).filter(|(column, _)| kept.contains(&column.id)).unzip();
        (self.consume(&stream, &wanted, span), columns)
    }

    fn columns_in_upsert_keys(&self, stream: &Stream) -> Needed {
        let [branch] = stream.0.as_slice() else { return Needed::new() };
        let carriers = branch.values.iter().filter_map(|(id, value)| Some((carries(value)?, *id))).into_group_map();
        let keys = match self.keys_with_both_bounds.get(&branch.from) {
            Some(key) => std::slice::from_ref(key),
            None => &self.operators[branch.from].keys,
        };
        let keys = keys.iter().filter(|key| key.iter().all(|column| carriers.contains_key(column)));
        keys.flatten().flat_map(|column| &carriers[column]).copied().collect()
    }

    fn check_top_n(&mut self, call: &AggregateCall, order: &Order, last: &Scalar, span: Span) {
        if order.0.is_empty() {
            self.report(
                Rule::NotInStreaming,
                span,
                "a Top-N needs an order that is not constant",
                "order it by a column",
            );
        } else if last.as_number().is_some_and(|last| last < 1.0) {
            self.report(Rule::NotInStreaming, span, "this Top-N keeps no row", "row numbers start at 1");
        } else if last.as_literal() == Some(&Literal::Null) {
            self.report(
                Rule::NotInStreaming,
                span,
                "a Top-N needs an upper bound on the row number",
                "add a condition such as rn <= 10",
            );
        } else if call.function != AggregateFunction::RowNumber {
            self.report(
                Rule::NotInStreaming,
                span,
                format!("in a streaming job, a Top-N cannot use {}", call.function),
                "use ROW_NUMBER",
            );
        }
    }
}

/// Whether `columns` are those of the `lower` rank, in their order.
fn needs_no_calc(branch: &Branch, columns: &[Column], lower: &Over) -> bool {
    let mut values = columns.iter().filter_map(|column| branch.values.get(&column.id)).collect_vec();
    // The number of a rank that keeps one row is a constant. A Calc that has dropped a column stays to give it.
    if values.pop_if(|number| number.is_constant()).is_some() && values.len() < lower.input.columns().len() {
        return false;
    }
    let positions: Option<Vec<usize>> = values.into_iter().map(Scalar::as_column).collect();
    branch.filter.is_empty() && positions.is_some_and(|positions| positions.is_sorted_by(|a, b| a < b))
}

fn rank_below(node: &Node) -> Option<&Over> {
    match &*without_calcs(node).op {
        Op::Over(over) if over.ranks.is_some() => Some(over),
        _ => None,
    }
}
