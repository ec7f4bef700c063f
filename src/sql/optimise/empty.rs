//! Drops what can give no row.

use std::collections::HashSet;

use crate::sql::ast::{JoinKind, RowLimit};
use crate::sql::logical::{Aggregate, Join, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Scalar};

pub fn prune(node: &mut Node) {
    for input in node.op.inputs_mut() {
        prune(input);
    }
    if gives_no_row(&node.op) {
        drop_rows(node);
    } else if let Op::Join(Join { sides: [left, right], kind: JoinKind::Anti, .. }) = &mut *node.op
        && is_empty(right)
    {
        *node = left.take();
    }
}

pub fn drop_rows(node: &mut Node) {
    *node.op = Op::Empty { columns: node.columns(), event_times: event_times(node) };
}

/// Flink has not yet ended the attribute of a time that is shifted, joined or grouped by.
fn event_times(node: &Node) -> HashSet<ColumnId> {
    let mut times: HashSet<ColumnId> = node.op.inputs().iter().flat_map(event_times).collect();
    match &*node.op {
        Op::Empty { event_times, .. } => times.extend(event_times),
        Op::Watermark { time, .. } => times.extend([time]),
        Op::Window { window, bounds: [.., time], .. } if is_among(&window.time, &times) => times.extend([time.id]),
        Op::Project { items, .. } | Op::Aggregate(Aggregate { keys: items, .. }) => {
            return items.iter().filter(|(_, value)| is_among(value, &times)).map(|(column, _)| column.id).collect();
        }
        _ => {}
    }
    times
}

fn is_among(value: &Scalar, times: &HashSet<ColumnId>) -> bool {
    match value.as_operation() {
        Some((Operation::Add | Operation::Subtract, [time, _])) => is_among(time, times),
        _ => value.as_column().is_some_and(|id| times.contains(&id)),
    }
}

fn is_empty(node: &Node) -> bool {
    matches!(*node.op, Op::Empty { .. })
}

fn gives_no_row(op: &Op) -> bool {
    match op {
        Op::Project { input, .. } | Op::Filter { input, .. } => is_empty(input),
        Op::Sort { input, limit, .. } => is_empty(input) || matches!(limit, Some(RowLimit { rows: Some(0), .. })),
        Op::Aggregate(aggregate) => {
            is_empty(&aggregate.input) && (!aggregate.keys.is_empty() || aggregate.window.is_some())
        }
        Op::Union { inputs, .. } => inputs.iter().all(is_empty),
        Op::Join(Join { sides: [left, right], kind, .. }) => match kind {
            JoinKind::Inner | JoinKind::Semi => is_empty(left) || is_empty(right),
            JoinKind::Left | JoinKind::Anti => is_empty(left),
            JoinKind::Right => is_empty(right),
            JoinKind::Full => false,
        },
        Op::Scan { .. }
        | Op::Empty { .. }
        | Op::Watermark { .. }
        | Op::Window { .. }
        | Op::Over(_)
        | Op::Unnest { .. }
        | Op::Match(_)
        | Op::Opaque { .. } => false,
    }
}
