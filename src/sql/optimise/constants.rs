//! Above `WHERE x = 3`, x is 3, so no operator there needs to store it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Optimiser;
use super::simplify::{conditions, simplify, simplify_condition, subject};
use crate::sql::ast::{JoinKind, Literal};
use crate::sql::family::Families;
use crate::sql::logical::{Column, Join, Node, Op, is_plain_copy};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Form, Scalar, total_size};

/// The value of each column that has only one.
type Constants = HashMap<ColumnId, Scalar>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// While a call with OVER is still part of its select list.
    ThroughOver,
    UpToOver,
}

impl Optimiser<'_> {
    pub(super) fn put_in_constants(&mut self, query: &mut Node, reach: Reach) {
        self.never_constant.clear();
        self.put_in_node(query, reach);
    }

    /// Returns what is known of the node's own columns.
    fn put_in_node(&mut self, node: &mut Node, reach: Reach) -> Constants {
        let span = node.span;
        if !self.budget.affords(1, span) {
            return Constants::new();
        }
        let mut of_inputs = Vec::new();
        for input in node.op.inputs_mut() {
            of_inputs.push(self.put_in_node(input, reach));
        }
        if matches!(*node.op, Op::Over(_)) && !self.never_constant.is_empty() {
            // Flink forgets such tests here.
            for column in self.columns_of(node) {
                self.never_constant.remove(&column.id);
            }
        }
        let mut known = of_inputs.first_mut().map(std::mem::take).unwrap_or_default();
        match &mut *node.op {
            Op::Filter { input, conjuncts } => {
                *conjuncts = self.conditions_with(conjuncts, &known);
                if let Some(simplified) = conditions(conjuncts) {
                    *conjuncts = simplified;
                }
                known.extend(self.all_pinned(conjuncts));
                if conjuncts.is_empty() {
                    *node = input.take();
                }
                known
            }
            Op::Project { input, items } => {
                self.pass_on_tests(items);
                if is_left_out(items, input) {
                    let renamed =
                        items.iter().map(|(column, value)| Some((column.id, known.remove(&value.as_column()?)?)));
                    return renamed.flatten().collect();
                }
                if !known.is_empty() && self.budget.affords(total_size(items.iter().map(|(_, value)| value)), span) {
                    put_in_select_list(items, input, &known);
                }
                // One that may be NULL is wrapped in a cast, behind which Flink does not look.
                let constants = items.iter().filter(|(_, value)| {
                    value.args().len() <= 1 && (!value.data_type.nullable || value.without_casts().is_null())
                });
                constants
                    .filter(|(_, value)| value.is_constant())
                    .map(|(column, value)| (column.id, value.clone()))
                    .collect()
            }
            Op::Join(join) => self.put_in_join(join, [known, of_inputs.pop().unwrap_or_default()]),
            Op::Aggregate(aggregate) if aggregate.grouping_sets.is_none() => {
                self.pass_on_tests(&aggregate.keys);
                let drops_constant_keys = aggregate.window.is_none() || reach == Reach::ThroughOver;
                let mut of_keys = Constants::new();
                for (column, key) in &mut aggregate.keys {
                    if drops_constant_keys {
                        *key = with_constants(key, &known);
                    }
                    if key.is_constant() {
                        of_keys.insert(column.id, key.clone());
                    }
                }
                of_keys
            }
            Op::Union { .. } => {
                known.retain(|id, value| of_inputs[1..].iter().all(|other| other.get(id) == Some(value)));
                known
            }
            Op::Sort { .. } => known,
            Op::Over(_) if reach == Reach::ThroughOver => known,
            Op::Scan { .. }
            | Op::Empty { .. }
            | Op::Watermark { .. }
            | Op::Aggregate(_)
            | Op::Over(_)
            | Op::Window { .. }
            | Op::Unnest { .. }
            | Op::Match(_)
            | Op::Opaque { .. } => Constants::new(),
        }
    }

    fn pass_on_tests(&mut self, items: &[(Column, Scalar)]) {
        for (column, value) in items {
            if value.as_column().is_some_and(|id| self.never_constant.contains(&id)) {
                self.never_constant.insert(column.id);
            }
        }
    }

    /// Flink takes no column for a constant that is also tested in another way, here or below.
    fn all_pinned(&mut self, conjuncts: &[Scalar]) -> Constants {
        let mut pins = conjuncts.iter().filter_map(pinned).collect::<Constants>();
        for test in conjuncts.iter().filter(|test| !test.is(Operation::Equal) && !test.is(Operation::IsNull)) {
            for id in test.columns() {
                pins.remove(&id);
            }
            // A comparison, or an OR on one column, merges with an equality above it.
            let is_choice_of_values = test.is(Operation::Or) && test.columns().all_equal();
            if subject(test).is_none() && !is_choice_of_values {
                self.never_constant.extend(test.columns());
            }
        }
        pins.retain(|id, _| !self.never_constant.contains(id));
        pins
    }

    fn conditions_with(&mut self, conjuncts: &[Scalar], known: &Constants) -> Vec<Scalar> {
        if !self.budget.affords(total_size(conjuncts), conjuncts.first().map(|first| first.span).unwrap_or_default()) {
            return conjuncts.to_vec();
        }
        conjuncts.iter().flat_map(|conjunct| simplify_condition(&with_constants(conjunct, known)).conjuncts()).collect()
    }

    fn put_in_join(&mut self, join: &mut Join, [mut left, mut right]: [Constants; 2]) -> Constants {
        if join.as_of.is_some() {
            return left;
        }
        if matches!(join.kind, JoinKind::Semi | JoinKind::Anti) {
            // A subquery always ends in a projection, which wraps such a constant in a cast.
            for nullable in join.conjuncts.iter().flat_map(Scalar::walk).filter(|part| part.data_type.nullable) {
                if let Some(id) = nullable.as_column() {
                    right.remove(&id);
                }
            }
        }
        for known in [&left, &right] {
            if !known.is_empty() && join.conjuncts.iter().flat_map(Scalar::columns).any(|id| known.contains_key(&id)) {
                join.conjuncts = self.conditions_with(&join.conjuncts, known);
                self.has_changed_a_join = true;
            }
        }
        match join.kind {
            JoinKind::Inner => {
                left.extend(right.into_iter().chain(self.all_pinned(&join.conjuncts)));
                left
            }
            JoinKind::Left | JoinKind::Semi => left,
            JoinKind::Right => right,
            JoinKind::Full | JoinKind::Anti => Constants::new(),
        }
    }
}

/// A select list that only repeats the columns of its aggregate is no projection to Flink, so it gets no constants.
/// Neither is the copy of it for the sink.
fn is_left_out(items: &[(Column, Scalar)], input: &Node) -> bool {
    let is_aggregate = |node: &Node| match &*node.op {
        // HAVING, which DISTINCT cannot have.
        Op::Filter { input, .. } => matches!(&*input.op, Op::Aggregate(aggregate) if !aggregate.calls.is_empty()),
        other => matches!(other, Op::Aggregate(_)),
    };
    match &*input.op {
        Op::Project { items: lower, input: below } => {
            is_aggregate(below) && is_plain_copy(lower, &below.columns()) && is_plain_copy(items, &input.columns())
        }
        _ => is_aggregate(input) && is_plain_copy(items, &input.columns()),
    }
}

/// The OVER clauses below `items` belong to the list. Flink changes a column in them only if it also stands elsewhere.
fn put_in_select_list(items: &mut [(Column, Scalar)], mut input: &mut Node, known: &Constants) {
    let mut mentioned: HashSet<ColumnId> = items.iter().flat_map(|(_, value)| value.columns()).collect();
    for (_, value) in items {
        let replaced = with_constants(value, known);
        if replaced != *value {
            *value = simplify(&replaced, &|part| part.kind().is_of(Families::ANY_TIMESTAMP));
        }
    }
    while let Op::Over(over) = &mut *input.op {
        mentioned.extend(over.calls.iter().flat_map(|(_, call)| call.operands()).flat_map(Scalar::columns));
        for operand in over.operands_mut().filter(|operand| operand.columns().all(|id| mentioned.contains(&id))) {
            *operand = with_constants(operand, known);
        }
        input = &mut over.input;
    }
}

/// Each keeps the type of its column.
fn with_constants(value: &Scalar, known: &Constants) -> Scalar {
    if known.is_empty() {
        return value.clone();
    }
    value.replace(&mut |part| {
        let constant = known.get(&part.as_column()?)?;
        let constant = if constant.without_casts().is_null() { constant.without_casts() } else { constant };
        Some(match constant.as_literal() {
            Some(literal) if !part.data_type.nullable || *literal == Literal::Null => {
                Scalar::new(Form::Literal(literal.clone()), part.data_type.clone(), part.span)
            }
            _ => constant.clone().cast(part.data_type.clone()),
        })
    })
}

/// The column that `condition` allows one value for, and that value.
fn pinned(condition: &Scalar) -> Option<(ColumnId, Scalar)> {
    match condition.as_operation()? {
        (Operation::IsNull, [column]) => {
            Some((column.as_column()?, Scalar::null(column.data_type.clone(), column.span)))
        }
        (Operation::Equal, [column, constant]) => {
            let constant = constant.without_casts();
            let column = if let Some(("NULLIF", [tested, _])) = column.as_function() { tested } else { column };
            let is_comparable = constant.as_literal().is_some_and(|literal| *literal != Literal::Null)
                && constant.kind().family() == column.kind().family();
            if is_comparable { Some((column.as_column()?, constant.clone())) } else { None }
        }
        _ => None,
    }
}
