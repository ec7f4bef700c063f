//! Above `WHERE x = 3`, x is 3, so no operator there needs to store it, and no filter needs to test it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::conditions::{conditions, conditions_of_clause};
use super::empty::drop_rows;
use super::facts::{Facts, Knowledge};
use super::simplify::simplify;
use super::{MAX_DEPTH, MAX_SIZE, Optimiser};
use crate::sql::family::Families;
use crate::sql::logical::{Aggregate, Column, Join, Node, Op, is_plain_copy};
use crate::sql::scalar::{ColumnId, Scalar, total_size};

/// Each goes through the whole query. Their order matters, since a constant in a select list hides what was known of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Filters,
    SelectLists,
    Joins,
    Keys,
    /// Filters, select lists and joins at once, when OVER has become an operator.
    AfterPushdown,
    KeysAfterPushdown,
}

/// Why the plan has a projection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    SelectList,
    /// For an aggregate or the sink. Flink leaves it out if it only repeats its input.
    Operands,
    /// Flink adds it after the first passes, unless it only repeats its input.
    CastsForUnion,
}

impl Pass {
    fn is_after_pushdown(self) -> bool {
        matches!(self, Self::AfterPushdown | Self::KeysAfterPushdown)
    }
}

impl Optimiser<'_> {
    pub(super) fn reduce(&mut self, query: &mut Node, pass: Pass) {
        self.reduce_node(query, pass, Purpose::Operands);
    }

    fn reduce_node(&mut self, node: &mut Node, pass: Pass, purpose: Purpose) -> Facts {
        let span = node.span;
        if !self.budget.affords(1, span) {
            return Facts::default();
        }
        let below = match *node.op {
            Op::Aggregate(_) => Purpose::Operands,
            Op::Union { .. } => Purpose::CastsForUnion,
            _ => Purpose::SelectList,
        };
        let mut of_inputs = Vec::new();
        for input in node.op.inputs_mut() {
            of_inputs.push(self.reduce_node(input, pass, below));
        }
        if let Op::Union { .. } = *node.op {
            return Facts::above_union(of_inputs);
        }
        let mut of_inputs = of_inputs.into_iter();
        let mut facts = of_inputs.next().unwrap_or_default();
        match &mut *node.op {
            Op::Filter { conjuncts, .. } => {
                if matches!(pass, Pass::Filters | Pass::AfterPushdown) {
                    return self.reduce_filter(node, pass, facts);
                }
                facts.add_conditions(conjuncts);
                facts
            }
            Op::Project { items, .. } if purpose == Purpose::CastsForUnion && !pass.is_after_pushdown() => {
                let uncast = items.iter().map(|(column, value)| (column.clone(), value.without_casts().clone()));
                facts.above_projection(&uncast.collect_vec())
            }
            Op::Project { input, items } => {
                if matches!(pass, Pass::SelectLists | Pass::AfterPushdown)
                    && !facts.are_none()
                    && !is_left_out(items, input, purpose)
                {
                    self.reduce_select_list(items, input, &Knowledge::from_facts([&facts]));
                }
                if pass == Pass::KeysAfterPushdown {
                    self.take_over_constants(items, input);
                }
                facts.above_projection(items)
            }
            Op::Join(join) => {
                let sides = [facts, of_inputs.next().unwrap_or_default()];
                if pass == Pass::Filters
                    && join.as_of.is_none()
                    && self.budget.affords(total_size(&join.conjuncts), span)
                {
                    join.conjuncts = conditions_of_clause(&join.conjuncts).unwrap_or(vec![Scalar::boolean(false)]);
                }
                if matches!(pass, Pass::Joins | Pass::AfterPushdown) && join.as_of.is_none() {
                    self.reduce_join(join, &sides);
                }
                Facts::above_join(join, sides)
            }
            Op::Aggregate(aggregate) if aggregate.grouping_sets.is_none() => {
                let drops_keys = pass == Pass::Keys || pass == Pass::KeysAfterPushdown && aggregate.window.is_none();
                if drops_keys && !facts.are_none() && has_projection_below(aggregate) {
                    return self.drop_constant_keys(node, facts);
                }
                facts.above_projection(&aggregate.keys)
            }
            Op::Sort { .. } => facts,
            Op::Over(_) if !pass.is_after_pushdown() => facts,
            Op::Scan { .. }
            | Op::Empty { .. }
            | Op::Watermark { .. }
            | Op::Aggregate(_)
            | Op::Over(_)
            | Op::Window { .. }
            | Op::Union { .. }
            | Op::Unnest { .. }
            | Op::Match(_)
            | Op::Opaque { .. } => Facts::default(),
        }
    }

    fn reduce_filter(&mut self, node: &mut Node, pass: Pass, mut facts: Facts) -> Facts {
        let Op::Filter { input, conjuncts } = &mut *node.op else { return facts };
        if !self.budget.affords(total_size(conjuncts.iter()), node.span) {
            return facts;
        }
        let mut left = if pass == Pass::Filters { conditions_of_clause(conjuncts) } else { conditions(conjuncts) };
        if !facts.are_none() {
            left = left.and_then(|left| conditions(&Knowledge::from_facts([&facts]).narrow(&left)));
        }
        match left {
            None => {
                drop_rows(node);
                return Facts::default();
            }
            Some(left) if left.is_empty() => *node = input.take(),
            Some(left) => {
                self.has_changed_a_condition |= left != *conjuncts;
                facts.add_conditions(&left);
                *conjuncts = left;
            }
        }
        facts
    }

    /// The OVER clauses below `items` belong to the list. Flink changes a column in them only if it also stands elsewhere.
    fn reduce_select_list(&mut self, items: &mut [(Column, Scalar)], mut input: &mut Node, known: &Knowledge) {
        let terms = total_size(items.iter().map(|(_, value)| value));
        if !known.has_constants() || !self.budget.affords(terms, input.span) {
            return;
        }
        let mut mentioned: HashSet<ColumnId> = items.iter().flat_map(|(_, value)| value.columns()).collect();
        for (_, value) in items {
            let replaced = known.with_constants(value);
            if replaced != *value {
                *value = simplify(&replaced, &|part| part.kind().is_of(Families::ANY_TIMESTAMP));
            }
        }
        while let Op::Over(over) = &mut *input.op {
            mentioned.extend(over.calls.iter().flat_map(|(_, call)| call.operands()).flat_map(Scalar::columns));
            for operand in over.operands_mut().filter(|operand| operand.columns().all(|id| mentioned.contains(&id))) {
                *operand = known.with_constants(operand);
            }
            input = &mut over.input;
        }
    }

    /// Copies in the constants of the projection below, since Flink has merged the two by now.
    fn take_over_constants(&mut self, items: &mut [(Column, Scalar)], input: &Node) {
        let Op::Project { items: lower, .. } = &*input.op else { return };
        let constants = lower.iter().filter(|(_, value)| value.is_constant());
        let constants: HashMap<ColumnId, &Scalar> = constants.map(|(column, value)| (column.id, value)).collect();
        for (_, value) in items.iter_mut().filter(|_| !constants.is_empty()) {
            if self.budget.affords(value.size, value.span) {
                let merged = value.replace(&mut |part| constants.get(&part.as_column()?).copied().cloned());
                if merged.size <= MAX_SIZE && merged.depth <= MAX_DEPTH {
                    *value = merged;
                }
            }
        }
    }

    /// A projection above the aggregate gives them instead.
    fn drop_constant_keys(&mut self, node: &mut Node, facts: Facts) -> Facts {
        let (span, columns) = (node.span, self.columns_of(node));
        let Op::Aggregate(Aggregate { keys, window, .. }) = &mut *node.op else { return facts };
        let known = Knowledge::from_facts([&facts]);
        let is_fixed = |key: &Scalar| known.with_constants(key).is_constant();
        let mut dropped = keys.iter_mut().filter(|(_, key)| !key.is_constant()).collect_vec();
        // One key stays, since an aggregate without any gives a row even for no input.
        if window.is_none() && !dropped.is_empty() && dropped.iter().all(|(_, key)| is_fixed(key)) {
            dropped.remove(0);
        }
        let mut constants = HashMap::new();
        for (column, key) in dropped.into_iter().filter(|(_, key)| is_fixed(key)) {
            *key = known.with_constants(key);
            constants.insert(column.id, key.clone());
        }
        let facts = facts.above_projection(keys);
        if !constants.is_empty() {
            let item = |column: Column| match constants.remove(&column.id) {
                Some(constant) => (column, constant),
                None => column.passed_on(span),
            };
            node.project(columns.into_iter().map(item).collect());
        }
        facts
    }

    fn reduce_join(&mut self, join: &mut Join, sides: &[Facts; 2]) {
        let Some(first) = join.conjuncts.first() else { return };
        if sides.iter().all(Facts::are_none) || !self.budget.affords(total_size(&join.conjuncts), first.span) {
            return;
        }
        let narrowed = Knowledge::from_facts(sides).narrow(&join.conjuncts);
        if narrowed != join.conjuncts {
            join.conjuncts = narrowed;
            self.has_changed_a_condition = true;
        }
    }
}

fn has_projection_below(aggregate: &Aggregate) -> bool {
    let mut below = &aggregate.input;
    let mut purpose = Purpose::Operands;
    while let Op::Project { input, items } = &*below.op {
        if !is_left_out(items, input, purpose) {
            return true;
        }
        (below, purpose) = (input, Purpose::SelectList);
    }
    false
}

/// A select list that only repeats the columns of its aggregate is no projection to Flink either.
fn is_left_out(items: &[(Column, Scalar)], input: &Node, purpose: Purpose) -> bool {
    let is_select_list_of_aggregate = match &*input.op {
        // HAVING, which DISTINCT cannot have.
        Op::Filter { input, .. } => matches!(&*input.op, Op::Aggregate(aggregate) if !aggregate.calls.is_empty()),
        other => matches!(other, Op::Aggregate(_)),
    };
    (purpose != Purpose::SelectList || is_select_list_of_aggregate) && is_plain_copy(items, &input.columns())
}
