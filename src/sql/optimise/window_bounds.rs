//! A window's bounds are never time attributes, so a cast to their own type is gone before any other rewrite.

use std::collections::HashSet;

use super::Optimiser;
use super::uniqueness::passed_on;
use crate::sql::logical::{Column, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Scalar};

impl Optimiser<'_> {
    /// `bounds` gets every column that holds one.
    pub(super) fn drop_casts_of_window_bounds(&mut self, node: &mut Node, bounds: &mut HashSet<ColumnId>) {
        if !self.budget.affords(1, node.span) {
            return;
        }
        for input in node.op.inputs_mut() {
            self.drop_casts_of_window_bounds(input, bounds);
        }
        match &mut *node.op {
            Op::Window { bounds: [start, end, _], .. } => bounds.extend([start.id, end.id]),
            Op::Project { items, .. } => pass_on(items, bounds),
            Op::Aggregate(aggregate) => {
                pass_on(&mut aggregate.keys, bounds);
                bounds
                    .extend(aggregate.window.iter().flat_map(|grouped| &grouped.properties[..2]).map(|bound| bound.id));
            }
            _ => {}
        }
    }
}

fn pass_on(items: &mut [(Column, Scalar)], bounds: &mut HashSet<ColumnId>) {
    for (column, value) in items {
        let operand = match value.as_operation() {
            Some((Operation::Cast, [operand])) if operand.data_type == value.data_type => operand.clone(),
            _ => value.clone(),
        };
        if passed_on(&operand).is_some_and(|id| bounds.contains(&id)) {
            bounds.insert(column.id);
            *value = operand;
        }
    }
}
