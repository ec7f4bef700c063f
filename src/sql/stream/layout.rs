//! Where an aggregate finds its keys and operands in its input, and what it gives.

use itertools::Itertools;

use super::accumulators::{Accumulating, Sums};
use super::calc::{Branch, Input, Needed, Operands, Wanted};
use super::graph::Slot;
use super::trend::Trend;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::family::Families;
use crate::sql::logical::{AggregateCall, Column};
use crate::sql::optimise::simplify::simplify;
use crate::sql::scalar::{ColumnId, Fingerprint, Scalar};

/// Flink drops the calls that nothing reads, and goes on computing their operands.
pub struct Calls<'a> {
    pub written: &'a [(Column, AggregateCall)],
    pub needed: &'a Needed,
    pub sums: Sums,
}

impl<'a> Calls<'a> {
    pub fn read(&self) -> Vec<&'a (Column, AggregateCall)> {
        self.written.iter().filter(|(column, _)| self.needed.contains(&column.id)).collect()
    }
}

/// An aggregate's keys and calls, with the positions of their operands in its input.
#[derive(Clone)]
pub struct Layout<'a> {
    pub keys: Vec<(&'a Column, usize)>,
    calls: Vec<(&'a Column, &'a AggregateCall, Vec<usize>)>,
    /// The time column of a window.
    pub time: Option<usize>,
    pub wanted: Vec<Wanted>,
}

impl<'a> Layout<'a> {
    /// `time` is a window's time, with its place among the keys, or `None` for after the arguments.
    pub fn new(keys: &[&'a (Column, Scalar)], calls: &Calls<'a>, time: Option<(&Scalar, Option<usize>)>) -> Self {
        let mut operands = Operands::default();
        let mut placed = Vec::new();
        for position in 0..=keys.len() {
            if let Some((time, _)) = time.filter(|(_, place)| *place == Some(position)) {
                operands.add_unnamed(time);
            }
            if let Some((column, value)) = keys.get(position) {
                placed.push((column, operands.add(&column.name, value)));
            }
        }
        let mut placed_calls = Vec::new();
        for (column, call) in calls.written {
            let mut positions = Vec::new();
            for operand in call.operands() {
                positions.push(operands.add_unnamed(operand));
            }
            if calls.needed.contains(&column.id) {
                placed_calls.push((column, call, positions));
            }
        }
        let time = time.map(|(time, _)| operands.add_unnamed(time));
        Self { keys: placed, calls: placed_calls, time, wanted: operands.wanted() }
    }

    /// Moves the operand at each position `from` to `to[from]`.
    pub fn permute(&mut self, to: &[usize]) {
        let positions = self
            .keys
            .iter_mut()
            .map(|(_, position)| position)
            .chain(self.calls.iter_mut().flat_map(|(.., operands)| operands))
            .chain(&mut self.time);
        for position in positions {
            *position = to[*position];
        }
        self.keys.sort_by_key(|(_, position)| *position);
        self.wanted = std::mem::take(&mut self.wanted)
            .into_iter()
            .zip(to)
            .sorted_by_key(|(_, to)| **to)
            .unique_by(|(_, to)| **to)
            .map(|(wanted, _)| wanted)
            .collect();
    }

    pub fn key(&self, input: &Input) -> Vec<Slot> {
        self.keys
            .iter()
            .map(|(column, position)| Slot {
                name: if column.name.is_empty() {
                    input.row[*position].name.clone()
                } else {
                    column.name.clone().into()
                },
                ..input.row[*position].unmarked()
            })
            .collect()
    }

    pub fn accumulating(&self, input: &Input) -> Vec<Accumulating<'a>> {
        let describe = |(_, call, operands): &(_, &'a AggregateCall, Vec<usize>)| Accumulating {
            call,
            args: input.slots(&operands[..call.args.len()]),
            filter: operands.get(call.args.len()).map(|position| input.row[*position].meaning),
            result: Trend::Untracked,
        };
        self.calls.iter().map(describe).collect()
    }

    /// The output row of keys and results, and the logical columns in it.
    pub fn output(&self, input: &Input) -> (Vec<Slot>, Vec<Option<ColumnId>>) {
        let results = self.calls.iter().zip(self.accumulating(input)).map(|((column, ..), accumulating)| {
            Slot::new(column.name.clone(), column.data_type.clone(), accumulating.meaning())
        });
        let ids = self.keys.iter().map(|(column, _)| column.id).chain(self.calls.iter().map(|(column, ..)| column.id));
        (self.key(input).into_iter().chain(results).collect(), ids.map(Some).collect())
    }

    pub fn has_call(&self, is: impl Fn(&AggregateFunction) -> bool) -> bool {
        self.calls.iter().any(|(_, call, _)| is(&call.function))
    }

    pub fn identity(&self) -> Fingerprint {
        let keys = self.keys.iter().map(|(column, position)| (&column.name, position)).collect_vec();
        Fingerprint::of((
            keys,
            self.calls
                .iter()
                .map(|(column, call, operands)| (&column.name, &call.function, call.distinct, &call.keywords, operands))
                .collect_vec(),
            self.time,
        ))
    }
}

/// The column of `branch` that an `operand` comes down to.
pub fn plain_column(branch: &Branch, operand: &Scalar) -> Option<usize> {
    simplify(&branch.resolve(operand), &|part| part.kind().is_of(Families::ANY_TIMESTAMP)).as_column()
}
