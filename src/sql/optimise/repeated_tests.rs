//! Conditions at two levels that together leave a column one value or none, or of which the lower one settles the
//! upper one or a choice of an OR. Whether Flink sees that depends on which of its rules fires first.

use std::collections::HashMap;

use itertools::Itertools;

use super::simplify::{admit_several_values, settles, simplify_condition, subject};
use crate::base::source::Span;
use crate::sql::limits::Budget;
use crate::sql::logical::{Column, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Fingerprint, Scalar, total_size};

/// How many conditions on one column are remembered.
const MAX_TESTS: usize = 4;

pub struct RepeatedTest {
    pub span: Span,
    /// Stands for both conditions, with their literals. `None` if any other filter can decide what comes of it.
    pub conditions: Option<Fingerprint>,
}

impl RepeatedTest {
    fn new(upper: &Test, lower: &Test) -> Self {
        let conditions = [upper, lower].map(|test| test.condition.without_columns());
        Self { span: upper.condition.span, conditions: Some(Fingerprint::of(conditions)) }
    }
}

#[derive(Clone)]
struct Test {
    condition: Scalar,
    part: Part,
    /// Whether an OVER or a rank has come since. No filter moves past those.
    is_below_over: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Conjunct,
    /// Of an OR on several columns.
    Choice,
}

impl Test {
    fn is_equality(&self) -> bool {
        self.part == Part::Conjunct && self.condition.is(Operation::Equal)
    }
}

/// The tests that each column has met.
type Tests = HashMap<ColumnId, Vec<Test>>;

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
        Op::Over(_) => {
            for test in tests.values_mut().flatten() {
                test.is_below_over = true;
            }
            return tests;
        }
        _ => return tests,
    };
    let conditions = conjuncts.iter().flat_map(|conjunct| simplify_condition(conjunct).conjuncts()).collect_vec();
    let test = |condition: &Scalar, part| Test { condition: condition.clone(), part, is_below_over: false };
    let tested_column = |condition: &Scalar| subject(condition).and_then(Scalar::as_column);
    let mut own = Vec::new();
    for condition in &conditions {
        if let Some(column) = tested_column(condition) {
            own.push((column, test(condition, Part::Conjunct)));
        } else if let Ok(column) = condition.columns().all_equal_value() {
            // Flink may work out a test such as LIKE for the one value that is left.
            let equalities = tests.get(&column).into_iter().flatten().filter(|lower| lower.is_equality());
            found.extend(equalities.map(|lower| RepeatedTest::new(&test(condition, Part::Conjunct), lower)));
        } else if let Some((Operation::Or, choices)) = condition.as_operation() {
            own.extend(choices.iter().filter_map(|choice| Some((tested_column(choice)?, test(choice, Part::Choice)))));
        }
    }
    for (column, upper) in &own {
        for lower in tests.get(column).into_iter().flatten() {
            // Flink may drop it, where it would have been copied to a join's other side or have needed a Calc of its own.
            let is_repeated = lower.condition.without_columns() == upper.condition.without_columns();
            let may_be_dropped = match *node.op {
                Op::Join(_) => is_repeated || settles(&lower.condition, &upper.condition),
                _ => is_repeated && lower.is_below_over,
            };
            if may_be_dropped {
                found.push(RepeatedTest { span: upper.condition.span, conditions: None });
            } else if may_merge(upper, lower) {
                found.push(RepeatedTest::new(upper, lower));
            }
        }
    }
    for (column, test) in own {
        let passed = tests.entry(column).or_default();
        if passed.len() < MAX_TESTS {
            passed.push(test);
        }
    }
    tests
}

fn may_merge(upper: &Test, lower: &Test) -> bool {
    let both = [&upper.condition, &lower.condition];
    match (upper.part, lower.part) {
        (Part::Conjunct, Part::Conjunct) => both.into_iter().any(names_values) && !admit_several_values(both),
        (Part::Conjunct, Part::Choice) => settles(&upper.condition, &lower.condition),
        (Part::Choice, Part::Conjunct) => settles(&lower.condition, &upper.condition),
        (Part::Choice, Part::Choice) => false,
    }
}

fn renamed(tests: &Tests, items: &[(Column, Scalar)]) -> Tests {
    items.iter().filter_map(|(column, value)| Some((column.id, tests.get(&value.as_column()?)?.clone()))).collect()
}

fn names_values(condition: &Scalar) -> bool {
    condition.walk().any(|term| term.is(Operation::Equal))
}
