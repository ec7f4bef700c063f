//! Moves conditions towards the sources. This decides which rows an operator stores.

use std::collections::{HashMap, VecDeque};

use super::conditions::conditions;
use super::{MAX_DEPTH, MAX_SIZE, Optimiser};
use crate::sql::logical::{Column, Node, Op, padded_sides};
use crate::sql::scalar::{ColumnId, Scalar, total_size};

/// The conditions of several filters, the lowest first. Flink moves one filter as far as it goes before it takes the
/// next, and what it makes of them depends on that order.
pub type Clauses = VecDeque<Vec<Scalar>>;

impl Optimiser<'_> {
    /// `above` are conditions on the node's own columns.
    pub(super) fn push_down(&mut self, node: &mut Node, mut above: Clauses) {
        above.retain(|clause| !clause.is_empty());
        if !self.budget.affords(1 + total_size(above.iter().flatten()), node.span) {
            return;
        }
        let mut below: Vec<Clauses> = Vec::new();
        let padded_kind = if let Op::Join(join) = &*node.op {
            Some(join.kind).filter(|kind| padded_sides(*kind).contains(&true))
        } else {
            None
        };
        let as_padded = padded_kind.filter(|_| !above.is_empty()).map(|kind| (kind, self.columns_of(node)));
        match &mut *node.op {
            Op::Filter { input, conjuncts } => {
                above.push_front(std::mem::take(conjuncts));
                *node = input.take();
                return self.push_down(node, above);
            }
            Op::Project { items, .. } => below.push(through(items, &mut above)),
            Op::Union { inputs, .. } => {
                for input in inputs {
                    self.push_down(input, if self.budget.is_exhausted() { Clauses::new() } else { above.clone() });
                }
                return;
            }
            Op::Aggregate(aggregate) if aggregate.grouping_sets.is_none() && !aggregate.keys.is_empty() => {
                below.push(through(&aggregate.keys, &mut above));
            }
            Op::Join(join) if join.as_of.is_none() => below.extend(self.filters_into_join(join, &mut above)),
            Op::Unnest { columns, conjuncts, is_outer, .. } => {
                let is_element = |id: ColumnId| columns.iter().any(|column| column.id == id);
                let mut of_input = Clauses::new();
                for clause in &mut above {
                    of_input.push_back(clause.extract_if(.., |test| !test.columns().any(is_element)).collect());
                    conjuncts.extend(clause.extract_if(.., |test| !*is_outer && test.columns().all(is_element)));
                }
                below.push(of_input);
            }
            _ => {}
        }
        let mut below = below.into_iter();
        for input in node.op.inputs_mut() {
            self.push_down(input, below.next().unwrap_or_default());
        }
        let lost_padding = as_padded.filter(|(kind, _)| !matches!(&*node.op, Op::Join(join) if join.kind == *kind));
        self.project_for_join(node);
        *node = node.take().filter(above.iter().fold(Vec::new(), |lower, upper| merged(&lower, upper)));
        if let Some((_, columns)) = lost_padding {
            keep_types(node, columns);
        }
    }
}

/// The one filter that Flink makes of two.
pub fn merged(lower: &[Scalar], upper: &[Scalar]) -> Vec<Scalar> {
    let both = conditions(upper).and_then(|upper| conditions(&[lower, &upper].concat()));
    both.unwrap_or_else(|| vec![Scalar::boolean(false)])
}

/// An outer join that no longer pads a side still gives its columns as nullable.
fn keep_types(node: &mut Node, columns: Vec<Column>) {
    let span = node.span;
    let typed = |(column, now): (Column, Column)| {
        let value =
            if now.data_type == column.data_type { now.at(span) } else { now.at(span).cast(column.data_type.clone()) };
        (column, value)
    };
    let items = columns.into_iter().zip(node.columns()).map(typed).collect();
    node.project(items);
}

/// Takes from `clauses` the conditions that are about `items` alone, in terms of the items' values.
fn through(items: &[(Column, Scalar)], clauses: &mut Clauses) -> Clauses {
    if clauses.is_empty() {
        return Clauses::new();
    }
    let values: HashMap<ColumnId, &Scalar> = items.iter().map(|(column, value)| (column.id, value)).collect();
    let can_move = |condition: &Scalar| {
        let mut size = condition.size;
        for id in condition.columns() {
            let Some(value) = values.get(&id) else { return false };
            size = size.saturating_add(value.size);
            if value.as_column().is_none() && condition.depth + value.depth > MAX_DEPTH {
                return false;
            }
        }
        size < MAX_SIZE
    };
    let moved = |condition: Scalar| condition.replace(&mut |part| values.get(&part.as_column()?).copied().cloned());
    clauses
        .iter_mut()
        .map(|clause| clause.extract_if(.., |condition| can_move(condition)).map(moved).collect())
        .collect()
}
