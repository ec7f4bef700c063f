//! The rule that rewrites sums and averages also puts the key in the place of `MAX(key)` and its kin. Its plan wins if
//! it is left with fewer calls.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Builder;
use super::choices::Choice;
use super::layout::Calls;
use crate::base::source::Span;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::logical::{Aggregate, AggregateCall, Column};
use crate::sql::scalar::ColumnId;

impl Builder {
    /// By the column of each call that Flink drops, that of its key.
    pub(super) fn calls_replaced_by_keys(
        &mut self,
        aggregate: &Aggregate,
        calls: &Calls,
        span: Span,
    ) -> HashMap<ColumnId, ColumnId> {
        let read = calls.read();
        let of_call = |(column, call): &&(Column, AggregateCall)| Some((column.id, key_in_place_of(call, aggregate)?));
        let replaced: HashMap<ColumnId, ColumnId> = read.iter().filter_map(of_call).collect();
        if replaced.is_empty() {
            return replaced;
        }
        let others =
            read.iter().filter(|(column, _)| !replaced.contains_key(&column.id)).map(|(_, call)| call).collect_vec();
        if !others.iter().any(|call| becomes_sum_and_count(call)) {
            return replaced;
        }
        // What puts those two together again costs work too.
        if number_of_rewritten_calls(&others) < read.iter().map(|(_, call)| call).unique().count() {
            self.note_choice(span, Choice::CallOnKey);
        }
        HashMap::new()
    }
}

pub fn key_in_place_of(call: &AggregateCall, aggregate: &Aggregate) -> Option<ColumnId> {
    use AggregateFunction::{Avg, FirstValue, LastValue, Max, Min, Sum};
    let may_give_way = matches!(call.function, Min | Max | Avg | FirstValue | LastValue)
        && call.filter.is_none()
        && aggregate.grouping_sets.is_none();
    let (column, _) = aggregate.keys.iter().find(|(_, key)| may_give_way && call.args.first() == Some(key))?;
    aggregate.calls.iter().any(|(_, call)| matches!(call.function, Sum | Avg)).then_some(column.id)
}

fn becomes_sum_and_count(call: &AggregateCall) -> bool {
    match call.function {
        AggregateFunction::Avg => true,
        AggregateFunction::Sum => call.distinct || call.operands().any(|operand| operand.data_type.nullable),
        _ => false,
    }
}

/// An average, and a sum that can be NULL, become a sum and a count, which other calls may share.
fn number_of_rewritten_calls(calls: &[&AggregateCall]) -> usize {
    let mut rewritten = HashSet::new();
    for call in calls {
        let nullable = call.args.iter().filter(|arg| arg.data_type.nullable || call.distinct).cloned().collect_vec();
        let count = AggregateCall { function: AggregateFunction::Count, args: nullable, ..(*call).clone() };
        match call.function {
            AggregateFunction::Count => rewritten.extend([count]),
            AggregateFunction::Sum if count.args.is_empty() => rewritten.extend([(*call).clone()]),
            AggregateFunction::Sum | AggregateFunction::Avg => {
                rewritten.extend([AggregateCall { function: AggregateFunction::Sum, ..(*call).clone() }, count]);
            }
            _ => rewritten.extend([(*call).clone()]),
        }
    }
    rewritten.len()
}
