//! Aggregates and joins work on columns. What they need computed, a projection below them computes.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Optimiser;
use super::join_filters::side_of;
use super::simplify::simplify_condition;
use crate::sql::ast::JoinKind;
use crate::sql::coercion::common;
use crate::sql::family::Families;
use crate::sql::logical::{Aggregate, Column, Join, LEFT, Node, Op, RIGHT};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Scalar};

/// Each value once, with the column that it becomes.
type Computed = IndexMap<Scalar, Column>;

impl Optimiser<'_> {
    pub(super) fn project_operands(&mut self, node: &mut Node) {
        if !self.budget.affords(1, node.span) {
            return;
        }
        for input in node.op.inputs_mut() {
            self.project_operands(input);
        }
        if let Op::Aggregate(aggregate) = &mut *node.op {
            self.project_for_aggregate(aggregate);
        }
        self.project_for_subquery(node);
        self.project_for_join(node);
    }

    /// That of EXISTS has what the join compares, in the place of its select list.
    fn project_for_subquery(&mut self, node: &mut Node) {
        if let Op::Join(Join { sides: [_, subquery], kind: JoinKind::Semi | JoinKind::Anti, conjuncts, .. }) =
            &mut *node.op
            && let Op::Filter { .. } = *subquery.op
        {
            let compared: HashSet<ColumnId> = conjuncts.iter().flat_map(Scalar::columns).collect();
            let columns = self.columns_of(subquery).into_iter().filter(|column| compared.contains(&column.id));
            subquery.project(columns.map(|column| column.passed_on(node.span)).collect());
        }
    }

    fn column_of(&mut self, value: &Scalar, computed: &mut Computed) -> Scalar {
        computed.entry(value.clone()).or_insert_with(|| self.column_for(&"".into(), value)).at(value.span)
    }

    fn project_for_aggregate(&mut self, Aggregate { input, keys, calls, window, .. }: &mut Aggregate) {
        let mut operands = keys.iter_mut().map(|(_, value)| value).collect_vec();
        if let Some(grouped) = window {
            operands.insert(grouped.position.min(operands.len()), &mut grouped.window.time);
        }
        operands.extend(calls.iter_mut().flat_map(|(_, call)| call.args.iter_mut().chain(&mut call.filter)));
        let mut computed = Computed::new();
        for operand in operands {
            *operand = self.column_of(operand, &mut computed);
        }
        input.project(computed.into_iter().map(|(value, column)| (column, value)).collect());
    }

    pub(super) fn project_for_join(&mut self, node: &mut Node) {
        let Op::Join(Join { sides, conjuncts, as_of: None, .. }) = &*node.op else { return };
        if conjuncts.iter().all(is_on_plain_columns) {
            return;
        }
        let of_right: HashSet<ColumnId> = self.columns_of(&sides[RIGHT]).iter().map(|column| column.id).collect();
        let own_columns = self.columns_of(node);
        let span = node.span;
        let Op::Join(Join { sides, conjuncts, .. }) = &mut *node.op else { return };
        let mut computed = [Computed::new(), Computed::new()];
        *conjuncts = conjuncts.iter().flat_map(|conjunct| simplify_condition(conjunct).conjuncts()).collect();
        for conjunct in conjuncts {
            *conjunct = self.on_columns(conjunct, &of_right, &mut computed);
        }
        if computed.iter().all(Computed::is_empty) {
            return;
        }
        for (side, computed) in sides.iter_mut().zip(computed).filter(|(_, computed)| !computed.is_empty()) {
            let passed = self.columns_of(side).into_iter().map(|column| column.passed_on(span));
            side.project(passed.chain(computed.into_iter().map(|(value, column)| (column, value))).collect());
        }
        node.project(own_columns.into_iter().map(|column| column.passed_on(span)).collect());
    }

    fn on_columns(&mut self, conjunct: &Scalar, of_right: &HashSet<ColumnId>, computed: &mut [Computed; 2]) -> Scalar {
        use Operation as O;
        let Some((operation @ (O::Equal | O::IsNotDistinctFrom), [a, b])) = conjunct.as_operation() else {
            return conjunct.clone();
        };
        let (Some(of_a), Some(of_b)) = (side_of(a, of_right), side_of(b, of_right)) else { return conjunct.clone() };
        // Whether times are compared as time attributes shows only when the operators are built.
        if of_a == of_b || [a, b].iter().any(|key| key.kind().is_of(Families::ANY_TIMESTAMP)) {
            return conjunct.clone();
        }
        let mut keys = Vec::new();
        for (key, side) in cast_to_one_type([a, b]).into_iter().zip([of_a, of_b]) {
            keys.push(if key.as_column().is_some() { key } else { self.column_of(&key, &mut computed[side]) });
        }
        Scalar::condition(operation, keys)
    }
}

fn is_on_plain_columns(conjunct: &Scalar) -> bool {
    matches!(conjunct.as_operation(), Some((Operation::Equal, [a, b]))
        if a.as_column().is_some() && b.as_column().is_some() && a.kind() == b.kind())
}

pub fn cast_to_one_type(pair: [&Scalar; 2]) -> [Scalar; 2] {
    let shared = common(&pair[LEFT].data_type, &pair[RIGHT].data_type);
    pair.map(|side| match &shared {
        Some(shared) if shared.kind.is_known() && shared.kind != *side.kind() => {
            side.clone().cast(shared.kind.clone().nullable_if(side.data_type.nullable))
        }
        _ => side.clone(),
    })
}
