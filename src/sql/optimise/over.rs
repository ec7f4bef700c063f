//! Splits a SELECT with OVER into what is computed before that operator and what after it.
//!
//! The projections around it are merged into it first. If nothing is computed before, nothing is dropped before
//! either, and the operator stores every column of its input.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use itertools::Itertools;

use super::simplify::simplify;
use super::{MAX_DEPTH, MAX_SIZE, Optimiser};
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::family::Families;
use crate::sql::logical::{Aggregate, Column, Node, Op, Over};
use crate::sql::operation::Operation;
use crate::sql::scalar::{Callee, ColumnId, Scalar, total_size};

type Items = Vec<(Column, Scalar)>;

impl Optimiser<'_> {
    pub(super) fn split_overs(&mut self, mut node: &mut Node) {
        if !self.budget.affords(1, node.span) {
            return;
        }
        if is_select_with_over(node) {
            return self.split(node);
        }
        // A chain of projections without OVER is done with.
        while matches!(&*node.op, Op::Project { input, .. } if matches!(*input.op, Op::Project { .. })) {
            node = &mut node.op.inputs_mut()[0];
        }
        let is_union = matches!(*node.op, Op::Union { .. });
        for input in node.op.inputs_mut() {
            match &mut *input.op {
                // The casts to the union's types come too late to be merged.
                Op::Project { input: branch, .. } if is_union => self.split_overs(branch),
                _ => self.split_overs(input),
            }
        }
    }

    fn split(&mut self, select: &mut Node) {
        let span = select.span;
        let mut input = select.take();
        let mut items: Items = self.columns_of(&input).into_iter().map(|column| column.passed_on(span)).collect();
        while let Op::Project { .. } = &*input.op {
            input = self.merge_projection(input, items.iter_mut().map(|(_, value)| value));
        }
        let used: HashSet<ColumnId> = items.iter().flat_map(|(_, value)| value.columns()).collect();
        let mut overs = Vec::new();
        while let Op::Over(over) = &mut *input.op {
            let below = over.input.take();
            over.calls.retain(|(column, _)| used.contains(&column.id));
            overs.push(std::mem::replace(&mut input, below));
        }
        let mut windows = overs.iter_mut().filter_map(as_over).filter(|over| !over.calls.is_empty()).collect_vec();
        // Two select lists with OVER are never merged.
        if !is_select_with_over(&input) {
            let mut mentioned = HashSet::new();
            while let Op::Project { items: merged, .. } = &*input.op {
                mentioned = merged.iter().flat_map(|(_, value)| value.columns()).collect();
                let operands = windows.iter_mut().flat_map(|over| over.operands_mut());
                input = self.merge_projection(input, items.iter_mut().map(|(_, value)| value).chain(operands));
            }
            self.hide_window_properties(&mut input, &mentioned);
        }
        self.split_overs(&mut input);

        for value in
            items.iter_mut().map(|(_, value)| value).chain(windows.iter_mut().flat_map(|over| over.operands_mut()))
        {
            *value = simplify(value, &|part| part.kind().is_of(Families::ANY_TIMESTAMP) && !part.is(Operation::Cast));
        }
        for over in &mut windows {
            over.window.partition.retain(|key| !is_literal(key));
        }
        let columns = self.columns_of(&input);
        if !windows.is_empty() && computes_first(&items, &windows, &columns) {
            let before = self.computed_before(&mut items, &mut windows, columns);
            input.project(before);
        }
        for mut node in overs.into_iter().rev() {
            if let Some(over) = as_over(&mut node).filter(|over| !over.calls.is_empty()) {
                over.input = input;
                input = node;
            }
        }
        input.project(items);
        *select = input;
    }

    /// Of the properties of a `GROUP BY TUMBLE(…)`, only those exist that its select list has `mentioned`.
    fn hide_window_properties(&mut self, node: &mut Node, mentioned: &HashSet<ColumnId>) {
        let below = if let Op::Filter { input, .. } = &*node.op { input } else { &*node };
        let Op::Aggregate(Aggregate { window: Some(grouped), .. }) = &*below.op else { return };
        let hidden =
            grouped.properties.iter().map(|column| column.id).filter(|id| !mentioned.contains(id)).collect_vec();
        let span = node.span;
        let shown = self.columns_of(node).into_iter().filter(|column| !hidden.contains(&column.id));
        node.project(shown.map(|column| column.passed_on(span)).collect());
    }

    /// Puts the projection's values into `values`, and returns its input.
    fn merge_projection<'v>(&mut self, projection: Node, values: impl Iterator<Item = &'v mut Scalar>) -> Node {
        let span = projection.span;
        let Op::Project { input, items } = *projection.op else { return projection };
        let below: HashMap<ColumnId, Scalar> = items.into_iter().map(|(column, value)| (column.id, value)).collect();
        for value in values {
            let merged = if self.budget.affords(value.size, span) {
                value.replace(&mut |part| Some(below.get(&part.as_column()?)?.written_at(part.span)))
            } else {
                Scalar::unknown(span)
            };
            *value = if merged.size > MAX_SIZE || merged.depth > MAX_DEPTH { Scalar::unknown(span) } else { merged };
        }
        input
    }

    /// The columns that are still read, then every largest expression that needs no OVER.
    fn computed_before(&mut self, items: &mut Items, windows: &mut [&mut Over], columns: Vec<Column>) -> Items {
        let calls: HashMap<ColumnId, Vec<Scalar>> = windows
            .iter()
            .flat_map(|over| {
                over.calls
                    .iter()
                    .map(|(column, call)| (column.id, call.operands().chain(over.window.keys()).cloned().collect()))
            })
            .collect();
        let mut early = IndexSet::new();
        let mut pending = items.iter().map(|(_, value)| value).rev().collect_vec();
        while let Some(part) = pending.pop() {
            if !self.budget.affords(part.size, part.span) {
                break;
            }
            if let Some(operands) = part.as_column().and_then(|id| calls.get(&id)) {
                pending.extend(operands.iter().rev());
            } else if part.columns().any(|id| calls.contains_key(&id)) {
                pending.extend(part.args().iter().rev());
            } else if !is_literal(part) {
                early.insert(part.clone());
            }
        }

        let span = items.first().map(|(_, value)| value.span).unwrap_or_default();
        let passed =
            columns.into_iter().map(|column| column.passed_on(span)).filter(|(_, value)| early.contains(value));
        let mut before = passed.collect_vec();
        let names: HashMap<&Scalar, &Column> = items.iter().map(|(column, value)| (value, column)).collect();
        for value in early.iter().filter(|value| value.as_column().is_none()) {
            let name = names.get(value).map(|column| column.name.clone()).unwrap_or_default();
            before.push((self.column_for(&name, value), value.clone()));
        }
        let moved: HashMap<&Scalar, &Column> = before.iter().map(|(column, value)| (value, column)).collect();
        for value in
            items.iter_mut().map(|(_, value)| value).chain(windows.iter_mut().flat_map(|over| over.operands_mut()))
        {
            *value = value.replace(&mut |part| Some(moved.get(part)?.at(part.span)));
        }
        before
    }
}

fn as_over(node: &mut Node) -> Option<&mut Over> {
    if let Op::Over(over) = &mut *node.op { Some(over) } else { None }
}

fn is_select_with_over(mut node: &Node) -> bool {
    while let Op::Project { input, .. } = &*node.op {
        if matches!(*input.op, Op::Over(_)) {
            return true;
        }
        node = input;
    }
    false
}

/// Flink has folded it into one by now. A constant that may be NULL is a cast of one.
fn is_literal(value: &Scalar) -> bool {
    value.as_literal().is_some()
        || matches!(value.callee(), Some(Callee::Keyword(_)))
        || value.is_constant() && (!value.data_type.nullable || value.without_casts().is_null())
}

/// Flink takes the expressions in the order in which their operands are ready, and the first one decides.
fn computes_first(items: &Items, windows: &[&mut Over], columns: &[Column]) -> bool {
    let calls = || windows.iter().flat_map(|over| &over.calls);
    let operands =
        || calls().flat_map(|(_, call)| call.operands()).chain(windows.iter().flat_map(|over| over.window.keys()));
    // Such a sum is written out with a test of its count.
    let has_hidden_literal = windows.iter().any(|over| over.window.preceding.is_some())
        || calls().any(|(_, call)| {
            matches!(call.function, AggregateFunction::Sum | AggregateFunction::Avg)
                && call.args.iter().any(|arg| arg.data_type.nullable)
        })
        // And TRIM with what it trims.
        || items.iter().flat_map(|(_, value)| value.walk()).any(|part| matches!(part.as_function(), Some(("TRIM", _))));
    if has_hidden_literal
        || operands().any(|operand| operand.as_column().is_none())
        || total_size(items.iter().map(|(_, value)| value)) > MAX_SIZE
    {
        return true;
    }
    let places: HashMap<ColumnId, usize> =
        columns.iter().enumerate().map(|(place, column)| (column.id, place)).collect();
    let place = |value: &Scalar| places.get(&value.as_column()?).copied();
    let overs_are_ready = operands().filter_map(place).max();
    let mut is_before_every_over = true;
    for part in items.iter().flat_map(|(_, value)| value.walk()) {
        if part.as_column().is_some() {
            is_before_every_over &= place(part).is_some();
        } else if let Some(operands) = part.args().iter().map(place).collect::<Option<Vec<_>>>() {
            let is_ready = operands.into_iter().max();
            if is_ready < overs_are_ready || is_ready == overs_are_ready && is_before_every_over {
                return true;
            }
        }
    }
    false
}
