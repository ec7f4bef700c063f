//! An aggregate's operand that is computed for a call which nothing reads.
//!
//! Flink cannot drop that operand alone. If it is all that the projection below the aggregate computes, Flink drops
//! the projection, and the aggregate takes its columns in the order in which they arrive.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Builder;
use super::calc::{Branch, Input, Stream, columns_in};
use super::choices::Choice;
use super::costs::{costs_work, has_guessed_selectivity};
use super::graph::{Kind, Mark};
use super::layout::{Calls, Layout};
use crate::base::source::Span;
use crate::sql::logical::{Aggregate, Column};
use crate::sql::operation::Operation;
use crate::sql::scalar::Scalar;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Projection {
    /// Or another one, which has the keys in their written order too, takes its place.
    Stays,
    Dropped,
}

impl Builder {
    pub(super) fn projection_below(
        &mut self,
        aggregate: &Aggregate,
        stream: &Stream,
        keys: &[&(Column, Scalar)],
        calls: &Calls,
        span: Span,
    ) -> Projection {
        let read =
            keys.iter().map(|(_, key)| key).chain(calls.read().into_iter().flat_map(|(_, call)| call.operands()));
        let read = read.collect_vec();
        let saves_work = |branch: &Branch| {
            let mut written = calls.written.iter().flat_map(|(_, call)| call.operands());
            read.iter().all(|operand| branch.resolve(operand).as_column().is_some())
                && written.any(|operand| costs_work(&branch.resolve(operand)))
        };
        if aggregate.grouping_sets.is_some() || !stream.0.iter().any(saves_work) {
            return Projection::Stays;
        }
        let reads_a_time = read.iter().any(|operand| self.mark_of(stream, operand).is_time());
        let branch = match stream.0.as_slice() {
            [branch] if !reads_a_time => branch,
            _ => {
                self.note_choice(span, Choice::UnreadOperand);
                return Projection::Stays;
            }
        };
        // Either way there is a Calc then, so only the order of the keys is at stake.
        let sways = |test: &Scalar| has_guessed_selectivity(test) || test.is(Operation::IsNotNull);
        if branch.filter.iter().any(sways) && !keys.is_sorted_by_key(|(_, key)| branch.resolve(key).as_column()) {
            self.note_choice(span, Choice::UnreadOperand);
        }
        let from = self.operators[branch.from].kind;
        if branch.filter.is_empty() && !matches!(from, Kind::Source | Kind::WindowFunction | Kind::Aggregate) {
            // Other operators may come with a projection of their own.
            self.note_choice(span, Choice::UnreadOperand);
            return Projection::Stays;
        }
        if !self.is_repeated_below_watermark(aggregate, branch) {
            return Projection::Dropped;
        }
        // That copy has the watermark's time too, which a normaliser then stores.
        if self.upsert_sources.contains(&branch.from) {
            self.note_choice_on(span, Choice::UnreadOperand, self.footing(stream, read));
        }
        Projection::Stays
    }

    /// Whether Flink has already pruned the table's columns below its watermark, in the order of the projection.
    fn is_repeated_below_watermark(&self, aggregate: &Aggregate, branch: &Branch) -> bool {
        let from = &self.operators[branch.from];
        if from.kind != Kind::Source || !branch.filter.is_empty() {
            return false;
        }
        let operands = aggregate
            .keys
            .iter()
            .map(|(_, key)| key)
            .chain(aggregate.calls.iter().flat_map(|(_, call)| call.operands()));
        let mut mentioned = columns_in(&operands.map(|operand| branch.resolve(operand)).collect_vec());
        let time = from.row.iter().position(|slot| slot.mark == Mark::RowTime);
        mentioned.extend(time);
        self.projected_sources.contains(&branch.from) || time.is_some() && mentioned.len() < from.row.len()
    }

    /// The input of an aggregate whose projection is dropped. `layout` has only the operands that are read, and gets
    /// their positions in that input.
    pub(super) fn input_without_projection(
        &mut self,
        branch: &Branch,
        layout: &mut Layout,
        calls: &Calls,
        span: Span,
    ) -> Input {
        let from = &self.operators[branch.from];
        let read = layout.wanted.iter().map(|(_, operand)| branch.resolve(operand)).collect_vec();
        let kept: BTreeSet<usize> = if branch.filter.is_empty() {
            (0..from.row.len()).collect()
        } else {
            let written = calls.written.iter().flat_map(|(_, call)| call.operands()).map(|value| branch.resolve(value));
            let mentioned = written.chain(read.iter().cloned()).chain(branch.filter.iter().cloned()).collect_vec();
            mentioned.iter().flat_map(Scalar::columns).collect()
        };
        let mut values = kept.iter().map(|position| ("".into(), from.row[*position].at(*position))).collect_vec();
        let mut positions = Vec::new();
        for operand in read {
            positions.push(operand.as_column().map_or(values.len(), |column| kept.range(..column).count()));
            // The time of a window, which its table computes.
            if operand.as_column().is_none() {
                values.push(("".into(), operand));
            }
        }
        layout.permute(&positions);
        let from = self.finish(branch, values, span);
        self.input(vec![from])
    }
}
