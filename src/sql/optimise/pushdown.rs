//! Moves conditions towards the sources. This decides which rows an operator stores, and turns numbered rows into
//! a Top-N.

use std::collections::HashMap;

use super::simplify::simplify_condition;
use super::{MAX_DEPTH, MAX_SIZE, Optimiser};
use crate::sql::ast::Literal;
use crate::sql::logical::{Column, Node, Op, Over, padded_sides};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Form, Scalar, total_size};

impl Optimiser<'_> {
    /// `above` are conditions on the node's own columns.
    pub(super) fn push_down(&mut self, node: &mut Node, mut above: Vec<Scalar>) {
        if !self.budget.affords(1 + total_size(&above), node.span) {
            return;
        }
        let mut below = Vec::new();
        let padded_kind = if let Op::Join(join) = &*node.op {
            Some(join.kind).filter(|kind| padded_sides(*kind).contains(&true))
        } else {
            None
        };
        let as_padded = padded_kind.filter(|_| !above.is_empty()).map(|kind| (kind, self.columns_of(node)));
        match &mut *node.op {
            Op::Filter { input, conjuncts } => {
                let mut all: Vec<Scalar> =
                    conjuncts.iter().flat_map(|conjunct| simplify_condition(conjunct).conjuncts()).collect();
                if !above.is_empty() {
                    self.drop_padding_for_nearest_filter(input, &all);
                }
                all.extend(above);
                *node = input.take();
                return self.push_down(node, all);
            }
            Op::Project { items, .. } => below.push(through(items, &mut above)),
            Op::Union { inputs, .. } => {
                let conditions = std::mem::take(&mut above);
                for input in inputs {
                    self.push_down(input, if self.budget.is_exhausted() { Vec::new() } else { conditions.clone() });
                }
                return;
            }
            Op::Aggregate(aggregate) if aggregate.grouping_sets.is_none() && !aggregate.keys.is_empty() => {
                below.push(through(&aggregate.keys, &mut above));
            }
            Op::Join(join) if join.as_of.is_none() => below.extend(self.filters_into_join(join, &mut above)),
            Op::Unnest { columns, conjuncts, is_outer, .. } => {
                let is_element = |id: ColumnId| columns.iter().any(|column| column.id == id);
                below.push(above.extract_if(.., |condition| !condition.columns().any(is_element)).collect());
                conjuncts.extend(above.extract_if(.., |condition| !*is_outer && condition.columns().all(is_element)));
            }
            Op::Over(over) if over.ranks.is_none() => over.ranks = ranks(over, &mut above),
            _ => {}
        }
        let mut below = below.into_iter();
        for input in node.op.inputs_mut() {
            self.push_down(input, below.next().unwrap_or_default());
        }
        let lost_padding = as_padded.filter(|(kind, _)| !matches!(&*node.op, Op::Join(join) if join.kind == *kind));
        self.project_for_join(node);
        *node = node.take().filter(above);
        if let Some((_, columns)) = lost_padding {
            keep_types(node, columns);
        }
    }

    /// That filter meets an outer join before those from further up have made a range test of it.
    fn drop_padding_for_nearest_filter(&mut self, node: &mut Node, conjuncts: &[Scalar]) {
        let Op::Join(join) = &*node.op else { return };
        let kind = self.kind_below(join, conjuncts);
        if kind != join.kind && join.as_of.is_none() {
            let columns = self.columns_of(node);
            if let Op::Join(join) = &mut *node.op {
                join.kind = kind;
            }
            keep_types(node, columns);
        }
    }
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

/// Takes from `conditions` those that are about `items` alone, in terms of the items' values.
fn through(items: &[(Column, Scalar)], conditions: &mut Vec<Scalar>) -> Vec<Scalar> {
    if conditions.is_empty() {
        return Vec::new();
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
    let movable = conditions.extract_if(.., |condition| can_move(condition));
    movable
        .map(|condition| condition.replace(&mut |part| values.get(&part.as_column()?).map(|value| (*value).clone())))
        .collect()
}

/// Takes the bounds on a lone ROW_NUMBER from `conditions`.
fn ranks(over: &Over, conditions: &mut Vec<Scalar>) -> Option<(i64, Scalar)> {
    let [(number, call)] = over.calls.as_slice() else { return None };
    if !call.is_ranking() {
        return None;
    }
    let bound = |condition: &Scalar| match condition.as_operation()? {
        (comparison, _) if !comparison.sets_a_bound() => None,
        (comparison, [a, b]) if a.as_column() == Some(number.id) => Some((comparison, b.clone())),
        (comparison, [a, b]) if b.as_column() == Some(number.id) => Some((comparison.mirrored(), a.clone())),
        _ => None,
    };
    let mut first = 1;
    let mut last = None;
    for (comparison, limit) in conditions.iter().filter_map(bound) {
        let Some(constant) = limit.as_number().map(|limit| limit as i64) else {
            if !matches!(comparison, Operation::Greater | Operation::GreaterOrEqual) {
                last = Some(limit);
            }
            continue;
        };
        let literal = |rank: i64| {
            Some(Scalar::new(Form::Literal(Literal::Number(rank.to_string())), limit.data_type.clone(), limit.span))
        };
        match comparison {
            Operation::Greater => first = constant.saturating_add(1),
            Operation::GreaterOrEqual => first = constant,
            Operation::Less => last = literal(constant.saturating_sub(1)),
            Operation::LessOrEqual => last = literal(constant),
            _ => {
                first = constant;
                last = literal(constant);
            }
        }
    }
    let last = match last {
        Some(last) => last,
        None if first > 1 => Scalar::null(number.data_type.clone(), Default::default()),
        None => return None,
    };
    conditions.retain(|condition| bound(condition).is_none());
    Some((first, last))
}
