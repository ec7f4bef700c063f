//! OVER aggregates.

use itertools::Itertools;

use super::accumulators::{self, Accumulating, Mode, Sums};
use super::calc::{Needed, Stream, meaning, slot_for};
use super::graph::{Aspect, Changes, Content, Kind, Mark, Meaning, Operator, Slot, State, Store};
use super::trend::Trend;
use super::{Builder, at_positions, positions_of};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::logical::{AggregateCall, Column, Lifetime, Op, Over, OverWindow};
use crate::sql::scalar::{Callee, Scalar};

impl Builder {
    pub(super) fn over(&mut self, over: &Over, needed: &Needed, span: Span) -> Stream {
        if let Some(ranks) = &over.ranks {
            return self.rank(over, ranks, needed, span);
        }
        let (calls, window) = (over.calls.iter().collect_vec(), &over.window);
        let (input, columns) = self.whole(&over.input, span);
        let input = &input;
        if let Op::Project { items, .. } = &*over.input.op {
            self.note_constants_beside_over(items, span);
            self.note_shifted_time_beside_over(items, span);
        }
        let slot_of = |value: &Scalar| slot_for(&"".into(), &at_positions(value, &columns), &input.row);
        let time = &slot_of(&window.order.first().map_or(Scalar::unknown(span), |key| key.value.clone()));
        self.check_order(window, &calls, time.mark, input.changes, span);

        let accumulating = calls
            .iter()
            .map(|(_, call)| Accumulating {
                call,
                args: call.args.iter().map(slot_of).collect(),
                filter: call.filter.as_ref().map(|filter| slot_of(filter).meaning),
                result: Trend::Untracked,
            })
            .collect_vec();
        let is_bounded = window.preceding.is_some();
        let totals = accumulators::store(
            "accState",
            &accumulating,
            Mode { retracts: is_bounded, counts_rows: is_bounded, is_over: true, sums: Sums::AsWritten },
        );
        let mut stores = vec![totals];
        if is_bounded || time.mark != Mark::ProcessingTime {
            stores.push(Store::new("inputState", Content::BufferedRows, input.row.clone()));
        }
        let frame =
            Meaning::of((window.by_rows, window.preceding.as_ref().map(|bound| meaning(bound, &[])), time.meaning));
        let partition = positions_of(&window.partition, &columns).into_iter().sorted().dedup().collect_vec();
        let key = input.slots(&partition);
        if time.mark == Mark::RowTime {
            self.warn_of_idle_partitions(&input.from, Kind::Over.noun());
        }
        if !key.is_empty() && time.mark.is_time() && (window.by_rows || !is_bounded) {
            let edit = if over.calls.iter().any(|(_, call)| call.function == AggregateFunction::Lag) {
                "neither a hint nor a frame bounds LAG; if its keys are few, write `-- flinkform: allow unbounded-state`"
            } else {
                "no hint reaches it; bound it by time, as in RANGE BETWEEN INTERVAL '1' DAY PRECEDING AND CURRENT ROW"
            };
            self.warn_of_growing_state(
                Lifetime::OfPlatform,
                span,
                "this OVER keeps state for every key it has seen",
                edit,
            );
        }
        let context = Meaning::of((frame, Meaning::of_slots(&key)));
        let settings = vec![(Aspect::InputRows, input.rows), (Aspect::Frame, frame)];
        let state = State {
            key: Some(key),
            stores,
            settings,
            calls: accumulating.iter().map(Accumulating::as_call).collect(),
            ..State::default()
        };

        let mut results = Vec::new();
        let mut added = Vec::new();
        for ((column, call), accumulating) in calls.iter().zip(&accumulating) {
            let mut slot = Slot::new(
                column.name.clone(),
                column.data_type.clone(),
                Meaning::of((accumulating.meaning(), context)),
            );
            if call.function == AggregateFunction::Lag
                && accumulating.args.first().is_some_and(|arg| arg.mark == Mark::RowTime)
            {
                slot.mark = Mark::RowTime;
            }
            let mut value = slot.at(input.row.len() + results.len());
            if is_assembled(call, column) {
                value = Scalar::call(Callee::Assembled, vec![value], slot.data_type.clone(), span);
            }
            added.push((column.id, value));
            results.push(slot);
        }
        let identity = Meaning::of_slots(&results);
        let id = self.emit(
            Operator {
                row: [input.row.clone(), results].concat(),
                changes: Changes::Inserts,
                keys: input.keys_after_shuffle(&partition),
                state: Some(state),
                ..input.feeding(Kind::Over, span)
            },
            identity,
        );
        let mut stream = self.stream(id, columns.iter().map(|column| Some(column.id)));
        stream.0[0].values.extend(added);
        stream
    }

    fn check_order(
        &mut self,
        window: &OverWindow,
        calls: &[&(Column, AggregateCall)],
        time: Mark,
        changes: Changes,
        span: Span,
    ) {
        let Some(first_key) = window.order.first() else {
            return self.report(Rule::TimeAttribute, span, "this OVER has no ORDER BY", "order it by a time attribute");
        };
        if !window.ends_at_current_row {
            let message = "in a streaming job, a frame starts with PRECEDING and ends at CURRENT ROW";
            self.report(Rule::NotInStreaming, span, message, "write BETWEEN … PRECEDING AND CURRENT ROW");
        } else if calls.iter().all(|(_, call)| call.is_ranking())
            && (first_key.direction.descending || !time.may_be_time())
        {
            self.report(
                Rule::NotInStreaming,
                span,
                "in a streaming job, rows can be numbered in this order only for a Top-N",
                "select it in a subquery, and keep the first rows with WHERE rn <= N",
            );
        } else if self.require_time(time, first_key.value.span, "the ORDER BY of OVER") {
            if window.order.len() > 1 || first_key.direction.descending {
                self.report(
                    Rule::NotInStreaming,
                    span,
                    "in a streaming job, OVER is ordered by one time attribute, ascending",
                    "order by the time attribute alone",
                );
            }
            self.require_inserts(changes, span, "OVER");
        }
    }
}

/// Flink puts these together from a count and a sum.
fn is_assembled(call: &AggregateCall, result: &Column) -> bool {
    call.function == AggregateFunction::Avg || call.function == AggregateFunction::Sum && result.data_type.nullable
}
