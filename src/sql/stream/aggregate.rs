//! GROUP BY and DISTINCT.

use itertools::Itertools;

use super::Builder;
use super::accumulators::{self, Accumulating, Mode, Sums};
use super::calc::{Input, Needed, Stream, columns_in};
use super::choices::Choice;
use super::graph::{Aspect, Changes, Feature, Kind, Meaning, Operator, Slot, SlotName, State};
use super::layout::{Calls, Layout, plain_column};
use super::trend::{self, Terms, Trend};
use super::unread_operands::Projection;
use crate::base::source::Span;
use crate::sql::logical::{Aggregate, AggregateCall, Column};
use crate::sql::operation::Operation;
use crate::sql::optimise::uniqueness::has_one_row_per_group;
use crate::sql::scalar::Scalar;
use crate::sql::types;

struct InputOrder {
    /// Where each operand would stand.
    positions: Vec<usize>,
    needs_no_calc: bool,
}

impl Builder {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate, needed: &Needed, span: Span) -> Stream {
        let calls = Calls { written: &aggregate.calls, needed, sums: Sums::AsWritten };
        self.note_hint_above_aggregate(aggregate, span);
        let has_lone_rows = has_one_row_per_group(aggregate, &mut self.budget);
        if has_lone_rows && calls.read().iter().all(|(_, call)| call.gives_back_a_lone_operand()) {
            let keys = aggregate.keys.iter().filter(|(column, _)| needed.contains(&column.id)).map(|(_, key)| key);
            let read = columns_in(keys.chain(calls.read().into_iter().flat_map(|(_, call)| call.operands())));
            let stream = self.node(&aggregate.input, &read);
            self.note_removal(&stream, aggregate, &calls, span);
            for branch in &stream.0 {
                // The projection that takes its place does not lead Flink to another order of the keys below.
                self.twins.remove(&branch.from);
            }
            return without_aggregate(stream, aggregate, &calls.read());
        }
        let (stream, _) = self.unpruned(&aggregate.input);
        let replaced = self.calls_replaced_by_keys(aggregate, &calls, span);
        let needed = &needed.iter().copied().filter(|id| !replaced.contains_key(id)).collect();
        let sums = if replaced.is_empty() { Sums::AsWritten } else { Sums::FromZero };
        let calls = Calls { needed, sums, ..calls };
        self.note_sums_without_nulls(&stream, aggregate, &calls, span);
        self.note_filtered_aggregate_below(&stream, span);
        self.note_aggregate_after_subquery(&stream, span);
        self.note_repeated_keys(&stream, aggregate, span);
        self.note_grouping_by_results_like_keys(&stream, aggregate, span);
        self.note_distinct_in_union(&stream, &calls, span);
        self.note_counted_columns(aggregate, span);
        self.note_join_below(&stream, aggregate, &calls, span);
        self.note_rewrites(&calls.read(), aggregate, span);

        let (constants, keys): (Vec<_>, Vec<_>) = aggregate.keys.iter().partition(|(_, value)| value.is_constant());
        let is_in_every_set = |key: &&(Column, Scalar)| key.0.data_type.nullable == key.1.data_type.nullable;
        let keeps_its_window = aggregate.grouping_sets.is_none()
            || keys.iter().filter(|(_, value)| self.mark_of(&stream, value).is_window_bound()).all(is_in_every_set);
        let projection = self.projection_below(aggregate, &stream, &keys, &calls, span);
        let windowed =
            if keeps_its_window { self.window_aggregate(&stream, &keys, &calls, projection, span) } else { None };
        if windowed.is_some() && aggregate.grouping_sets.is_some() {
            self.note_choice(span, Choice::WindowWithGroupingSets);
        }
        let mut result = match (windowed, projection) {
            (Some(windowed), _) => windowed,
            (None, Projection::Stays) => self.group_aggregate(aggregate, &stream, &keys, &calls, span),
            (None, Projection::Dropped) => {
                let read = calls.read().into_iter().cloned().collect_vec();
                let mut layout = Layout::new(&keys, &Calls { written: &read, ..calls }, window_time(aggregate, &keys));
                let input = self.input_without_projection(&stream.0[0], &mut layout, &calls, span);
                self.aggregate_on(aggregate, &stream, &layout, input, &calls, span)
            }
        };
        for branch in &mut result.0 {
            branch.values.extend(constants.iter().map(|(column, value)| (column.id, value.clone())));
            let copies = replaced.iter().filter_map(|(call, key)| Some((*call, branch.values.get(key)?.clone())));
            branch.values.extend(copies.collect_vec());
        }
        self.note_results_like_keys(&result, aggregate);
        result
    }

    /// Flink has a plan that keeps the keys as they are written, and may have one that keeps them in the input's order.
    fn group_aggregate(
        &mut self,
        aggregate: &Aggregate,
        stream: &Stream,
        keys: &[&(Column, Scalar)],
        calls: &Calls,
        span: Span,
    ) -> Stream {
        let written = Layout::new(keys, calls, window_time(aggregate, keys));
        self.note_repeated_operands(stream, &written, span);
        let Some(InputOrder { positions, needs_no_calc }) = self.input_order(stream, &written) else {
            return self.aggregate_in_layout(aggregate, stream, written, calls, span);
        };
        let moves_keys = !written.keys.iter().map(|(_, key)| positions[*key]).is_sorted();
        // Flink weighs the order of the keys before it moves a filter past the normaliser.
        let needs_no_calc = needs_no_calc && (stream.0[0].filter.is_empty() || !moves_keys);
        let mut as_input = written.clone();
        as_input.permute(&positions);
        let (usual, other) = if needs_no_calc { (as_input, written) } else { (written, as_input) };
        let usual = self.aggregate_in_layout(aggregate, stream, usual, calls, span);
        if moves_keys {
            self.note_filter_on_keys(usual.0[0].from, &stream.0[0], keys, span);
        }
        // Where either plan needs one Calc, only a source makes Flink keep the written order.
        if moves_keys && (!needs_no_calc || self.operators[stream.0[0].from].kind == Kind::Source) {
            let other = self.aggregate_in_layout(aggregate, stream, other, calls, span);
            self.note_twin(&usual, &other);
        }
        usual
    }

    /// `None` unless the operands are columns that Flink can take as its input has them.
    fn input_order(&self, stream: &Stream, layout: &Layout) -> Option<InputOrder> {
        let [branch] = stream.0.as_slice() else { return None };
        let columns: Vec<usize> =
            layout.wanted.iter().map(|(_, value)| plain_column(branch, value)).collect::<Option<_>>()?;
        let in_order = columns.iter().copied().sorted().dedup().collect_vec();
        let from = &self.operators[branch.from];
        // A rank loses its number and its unread columns only after this is decided.
        let has_more_columns =
            self.projected_sources.contains(&branch.from) || matches!(from.kind, Kind::Rank | Kind::Deduplicate);
        let takes_all = in_order.len() == from.row.len() && !has_more_columns;
        let positions = columns.iter().map(|column| in_order.partition_point(|other| other < column)).collect();
        let needs_no_calc =
            branch.filter.iter().all(|condition| self.applies_before_normaliser(branch.from, condition));
        (takes_all || !branch.filter.is_empty()).then_some(InputOrder { positions, needs_no_calc })
    }

    fn aggregate_in_layout(
        &mut self,
        aggregate: &Aggregate,
        stream: &Stream,
        mut layout: Layout,
        calls: &Calls,
        span: Span,
    ) -> Stream {
        if layout.wanted.is_empty() {
            layout.wanted.push(("".into(), Scalar::boolean(false)));
        }
        let input = match aggregate.window {
            Some(_) => self.consume(stream, &layout.wanted, span),
            None => self.consume_without_time(stream, &layout.wanted, span),
        };
        self.aggregate_on(aggregate, stream, &layout, input, calls, span)
    }

    /// `input` is what was made of `stream`.
    fn aggregate_on(
        &mut self,
        aggregate: &Aggregate,
        stream: &Stream,
        layout: &Layout,
        mut input: Input,
        all_calls: &Calls,
        span: Span,
    ) -> Stream {
        let calls = &all_calls.read();
        let expires = self.expires(aggregate.lifetime);
        let key_count = layout.keys.len();
        if let Some(grouped) = &aggregate.window {
            let was_time = aggregate.input.passes_on_time_attribute(&grouped.window.time);
            return self.group_window(grouped, was_time, layout, &input, all_calls.needed, span);
        }

        let (mut row, mut ids) = layout.output(&input);
        let mut key = layout.key(&input);
        if let Some(sets) = &aggregate.grouping_sets {
            let expanded = self.emit(Operator { is_keyed: false, ..input.feeding(Kind::Expand, span) }, sets);
            let sets = Meaning::of(sets);
            input.from = vec![expanded];
            input.rows = input.rows.plus(sets);
            for (position, (column, _)) in layout.keys.iter().enumerate() {
                key[position].data_type.nullable |= column.data_type.nullable;
                row[position].data_type.nullable |= column.data_type.nullable;
            }
            key.push(Slot::new(SlotName::Described("the grouping set".into()), types::Kind::BigInt.not_null(), sets));
            row.insert(key_count, key[key_count].clone());
            ids.insert(key_count, None);
        }
        let mut accumulating = layout.accumulating(&input);
        if trend::survives(&input.row, &layout.keys.iter().map(|(_, position)| *position).collect_vec()) {
            for (call, result) in accumulating.iter_mut().zip(&mut row[key.len()..]) {
                let terms = sign_of_terms(call.call, stream);
                call.result = trend::of_aggregate(&call.call.function, &call.args, terms, &input.row);
                result.trend = call.result;
            }
        } else {
            trend::set_all(&mut row, Trend::Untracked);
        }
        let retracts = input.changes.updates();
        let totals = accumulators::store(
            "accState",
            &accumulating,
            Mode { retracts, counts_rows: retracts, is_over: false, sums: all_calls.sums },
        )
        .with(Feature::Ttl, expires);
        if !key.is_empty() || calls.iter().any(|(_, call)| call.distinct) {
            let edit = "group by a window, or let keys expire: SELECT /*+ STATE_TTL('t' = '7d') */ … FROM t\nthe hint names one input, so put a join, UNNEST, UNION ALL or window function in a subquery with an alias";
            self.warn_of_growing_state(
                aggregate.lifetime,
                span,
                "this aggregate keeps state for every key it has seen",
                edit,
            );
        }
        self.warn_of_unrepeatable_values(&input, |_| true, "the aggregate takes back what it never added");
        let rows = Meaning::of((input.rows, key.iter().map(|slot| slot.meaning).sorted().collect_vec()));
        let changes = Changes::Updates(span, if calls.is_empty() { "DISTINCT" } else { "the aggregate" });
        let keys = vec![(0..key.len()).collect()];
        let state = State {
            key: Some(key),
            stores: vec![totals],
            calls: accumulating.iter().map(Accumulating::as_call).collect(),
            settings: vec![(Aspect::InputRows, input.rows)],
            ..State::default()
        };
        let id = self.emit(
            Operator { row, rows, changes, keys, state: Some(state), ..input.feeding(Kind::Aggregate, span) },
            (layout.identity(), aggregate.lifetime),
        );
        self.stream(id, ids)
    }
}

/// The time of `GROUP BY TUMBLE(…)`, with its place among the `keys`.
fn window_time<'a>(aggregate: &'a Aggregate, keys: &[&(Column, Scalar)]) -> Option<(&'a Scalar, Option<usize>)> {
    aggregate.window.as_ref().map(|grouped| (&grouped.window.time, Some(grouped.position.min(keys.len()))))
}

fn sign_of_terms(call: &AggregateCall, stream: &Stream) -> Terms {
    let is_positive =
        |term: &Scalar| stream.0.iter().all(|branch| is_never_negative(&branch.resolve(term), &branch.filter));
    if call.args.iter().all(is_positive) { Terms::NeverNegative } else { Terms::OfAnySign }
}

fn is_never_negative(term: &Scalar, filter: &[Scalar]) -> bool {
    fn keeps_from_below_zero(condition: &Scalar, term: &Scalar) -> bool {
        match condition.as_operation() {
            Some((Operation::Greater | Operation::GreaterOrEqual | Operation::Equal, [value, low])) => {
                value == term && low.as_number().is_some_and(|low| low >= 0.0)
            }
            Some((Operation::Or, choices)) => choices.iter().all(|choice| keeps_from_below_zero(choice, term)),
            _ => false,
        }
    }
    match term.as_operation() {
        Some((Operation::Case, args)) => args
            .iter()
            .skip(1)
            .step_by(2)
            .chain(args.last())
            .all(|result| result.as_number().is_some_and(|number| number >= 0.0)),
        _ => {
            term.as_number().is_some_and(|number| number >= 0.0)
                || filter.iter().any(|condition| keeps_from_below_zero(condition, term))
        }
    }
}

fn without_aggregate(mut stream: Stream, aggregate: &Aggregate, calls: &[&(Column, AggregateCall)]) -> Stream {
    let results = calls.iter().filter_map(|(column, call)| Some((column, call.args.first()?)));
    let values = aggregate.keys.iter().map(|(column, key)| (column, key)).chain(results).collect_vec();
    for branch in &mut stream.0 {
        let typed = |(column, value): &(&Column, &Scalar)| {
            let value = branch.resolve(value);
            (column.id, if value.data_type == column.data_type { value } else { value.cast(column.data_type.clone()) })
        };
        branch.values = values.iter().map(typed).collect();
    }
    stream
}
