//! Conditions at two levels that together leave a column one value or none, or settle a choice of an OR. Whether
//! Flink sees that depends on which of its rules fires first.

use std::collections::HashMap;

use itertools::Itertools;

use super::simplify::{admit_several_values, simplify_condition, subject};
use crate::base::source::Span;
use crate::sql::limits::Budget;
use crate::sql::logical::{Column, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Fingerprint, Scalar, total_size};

/// How many conditions on one column are remembered.
const MAX_TESTS: usize = 4;

pub struct RepeatedTest {
    pub span: Span,
    /// Stands for both conditions, with their literals.
    pub conditions: Fingerprint,
}

impl RepeatedTest {
    fn new(upper: &Scalar, lower: &Scalar) -> Self {
        Self { span: upper.span, conditions: Fingerprint::of([upper, lower].map(Scalar::without_columns)) }
    }
}

/// The conditions that each column has passed.
type Tests = HashMap<ColumnId, Vec<Scalar>>;

pub fn find(query: &Node, budget: &mut Budget) -> Vec<RepeatedTest> {
    let mut found = Vec::new();
    tests_passed(query, budget, &mut found);
    found
}

fn tests_passed(node: &Node, budget: &mut Budget, found: &mut Vec<RepeatedTest>) -> Tests {
    let mut tests = Tests::new();
    for input in node.op.inputs() {
        tests.extend(tests_passed(input, budget, found));
    }
    if !budget.affords(tests.len() + total_size(node.op.values()), node.span) {
        return Tests::new();
    }
    let conjuncts = match &*node.op {
        Op::Project { items, .. } => return renamed(&tests, items),
        Op::Aggregate(aggregate) => {
            // Where Flink removes the aggregate, such a result is its operand.
            let results = aggregate.calls.iter().filter(|(_, call)| call.gives_back_a_lone_operand());
            let results = results.filter_map(|(column, call)| Some((column.clone(), call.args.first()?.clone())));
            return renamed(&tests, &aggregate.keys.iter().cloned().chain(results).collect_vec());
        }
        Op::Filter { conjuncts, .. } => conjuncts,
        Op::Join(join) => &join.conjuncts,
        _ => return tests,
    };
    let mut own = Vec::new();
    for condition in conjuncts.iter().flat_map(|conjunct| simplify_condition(conjunct).conjuncts()) {
        if let Some(column) = subject(&condition).and_then(Scalar::as_column) {
            own.push((column, condition));
        } else if has_choices_on_several_columns(&condition) {
            own.extend(condition.columns().unique().map(|column| (column, condition.clone())));
        } else if let Ok(column) = condition.columns().all_equal_value() {
            // Flink may work out a test such as LIKE for the one value that is left.
            let equalities = tests.get(&column).into_iter().flatten().filter(|lower| lower.is(Operation::Equal));
            found.extend(equalities.map(|lower| RepeatedTest::new(&condition, lower)));
        }
    }
    for (column, upper) in &own {
        for lower in tests.get(column).into_iter().flatten() {
            let may_settle_a_choice = [upper, lower].into_iter().any(has_choices_on_several_columns);
            if may_settle_a_choice
                || (names_values(upper) || names_values(lower)) && !admit_several_values([upper, lower])
            {
                found.push(RepeatedTest::new(upper, lower));
            }
        }
    }
    for (column, condition) in own {
        let passed = tests.entry(column).or_default();
        if passed.len() < MAX_TESTS {
            passed.push(condition);
        }
    }
    tests
}

fn renamed(tests: &Tests, items: &[(Column, Scalar)]) -> Tests {
    items.iter().filter_map(|(column, value)| Some((column.id, tests.get(&value.as_column()?)?.clone()))).collect()
}

fn has_choices_on_several_columns(condition: &Scalar) -> bool {
    condition.is(Operation::Or) && !condition.columns().all_equal()
}

fn names_values(condition: &Scalar) -> bool {
    condition.walk().any(|term| term.is(Operation::Equal))
}
