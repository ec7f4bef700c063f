//! Which values of one column or expression pass some comparisons with literals.

use std::cmp::Ordering;

use itertools::Itertools;

use super::simplify::{negate, order, simplify_condition};
use crate::sql::ast::Literal;
use crate::sql::family::Family;
use crate::sql::operation::Operation;
use crate::sql::scalar::Scalar;

/// Tests with more literals than this are taken to let several values through.
const MAX_BOUNDS: usize = 64;

pub enum Passing {
    Nothing,
    /// What this one comparison, or `IS NOT NULL`, lets through.
    AsFor(Scalar),
    /// A list, a range with two ends, any set that has NULL, or one that cannot be worked out.
    Several,
}

/// The one value that `condition` compares with literals, if it does nothing else. Two calls of RAND are not one value.
pub fn subject(condition: &Scalar) -> Option<&Scalar> {
    tested_by(condition).filter(|tested| !tested.is_volatile())
}

fn tested_by(condition: &Scalar) -> Option<&Scalar> {
    match condition.as_operation()? {
        (Operation::And | Operation::Or, terms) => terms.iter().map(tested_by).all_equal_value().ok().flatten(),
        (Operation::IsNull | Operation::IsNotNull, [value]) => Some(value),
        _ => compared_with_literal(condition).map(|(value, _)| value),
    }
}

fn compared_with_literal(condition: &Scalar) -> Option<(&Scalar, &Scalar)> {
    let (operation, [value, bound]) = condition.as_operation()? else { return None };
    // A text that is compared with a number or a time is cast to it, and so gets another order.
    let keeps_its_order = !matches!(bound.as_literal()?, Literal::String(_)) || value.kind().family() == Family::String;
    (operation.is_comparison() && keeps_its_order).then_some((value, bound))
}

/// `tests` have one subject, and all have to hold.
pub fn passing(tests: &[Scalar]) -> Passing {
    let all_pass = |point| tests.iter().all(|test| passes(test, point));
    let (Some(tested), Some(bounds)) = (tests.first().and_then(subject), sorted_bounds(tests)) else {
        return Passing::Several;
    };
    if let_null_pass(tests) {
        return Passing::Several;
    }
    // Each bound, and all that lies between it and the next one.
    let below_all = bounds.first().map_or(Point::Any, |lowest| Point::Near(lowest, Ordering::Less));
    let upwards = bounds.iter().flat_map(|bound| [Ordering::Equal, Ordering::Greater].map(|side| (*bound, side)));
    let mut edges = Vec::new();
    let mut is_passing = all_pass(below_all);
    for (bound, side) in upwards {
        if all_pass(Point::Near(bound, side)) != is_passing {
            is_passing = !is_passing;
            edges.push((bound, side));
        }
    }
    let (comparison, bound) = match (edges.as_slice(), is_passing) {
        ([], false) => return Passing::Nothing,
        ([], true) => return Passing::AsFor(is_not_null(tested)),
        ([(bound, Ordering::Equal)], true) => (Operation::GreaterOrEqual, bound),
        ([(bound, Ordering::Equal)], false) => (Operation::Less, bound),
        ([(bound, _)], true) => (Operation::Greater, bound),
        ([(bound, _)], false) => (Operation::LessOrEqual, bound),
        ([(bound, _), (same, _)], true) if bound == same => (Operation::NotEqual, bound),
        ([(bound, _), (same, _)], false) if bound == same => (Operation::Equal, bound),
        _ => return Passing::Several,
    };
    Passing::AsFor(Scalar::condition(comparison, vec![tested.clone(), (*bound).clone()]))
}

pub fn let_null_pass(tests: &[Scalar]) -> bool {
    tests.iter().all(|test| passes(test, Point::Null))
}

pub fn never_hold(tests: &[Scalar]) -> bool {
    matches!(passing(tests), Passing::Nothing)
}

/// What is left to test of `comparison` where those that are `known` hold. All have one subject.
pub fn narrowed(comparison: &Scalar, known: &[Scalar]) -> Scalar {
    let Some((tested, _)) = compared_with_literal(comparison) else {
        return if known.contains(comparison) { Scalar::boolean(true) } else { comparison.clone() };
    };
    let mut all = known.iter().filter(|fact| compared_with_literal(fact).is_some()).cloned().collect_vec();
    // Flink takes them in turn, and no longer recognises the comparison once one has cut into it.
    let implies = |a: &Scalar, b: &Scalar| never_hold(&[a.clone(), negate(b)]);
    let first_to_bear = all.iter().find(|fact| implies(fact, comparison) || !implies(comparison, fact));
    if first_to_bear.is_some_and(|fact| implies(fact, comparison)) {
        return narrowed(&is_not_null(tested), known);
    }
    all.push(comparison.clone());
    match passing(&all) {
        Passing::Nothing => Scalar::boolean(false),
        Passing::AsFor(equality) if equality.is(Operation::Equal) => equality,
        Passing::AsFor(_) | Passing::Several => comparison.clone(),
    }
}

pub fn is_not_null(value: &Scalar) -> Scalar {
    simplify_condition(&Scalar::condition(Operation::IsNotNull, vec![value.clone()]))
}

/// Each once. `None` if they are too many, or have no order.
fn sorted_bounds(tests: &[Scalar]) -> Option<Vec<&Scalar>> {
    let comparisons = tests.iter().flat_map(Scalar::walk).filter_map(compared_with_literal);
    let bounds = comparisons.map(|(_, bound)| bound).take(MAX_BOUNDS + 1).collect_vec();
    if bounds.len() > MAX_BOUNDS {
        return None;
    }
    let mut sorted: Vec<&Scalar> = Vec::new();
    for bound in bounds {
        let orders: Vec<Ordering> = sorted.iter().map(|other| order(other, bound)).collect::<Option<_>>()?;
        order(bound, bound)?;
        if !orders.contains(&Ordering::Equal) {
            sorted.insert(orders.iter().filter(|order| order.is_lt()).count(), bound);
        }
    }
    Some(sorted)
}

#[derive(Clone, Copy)]
enum Point<'a> {
    Null,
    /// Where no test has a literal.
    Any,
    /// A literal, or a value just beside it.
    Near(&'a Scalar, Ordering),
}

fn passes(test: &Scalar, point: Point) -> bool {
    match (test.as_operation(), point) {
        (Some((Operation::And, terms)), _) => terms.iter().all(|term| passes(term, point)),
        (Some((Operation::Or, terms)), _) => terms.iter().any(|term| passes(term, point)),
        (Some((comparison, [_, bound])), Point::Near(near, side)) => {
            order(near, bound).is_some_and(|order| comparison.holds(order.then(side)))
        }
        (_, Point::Null) => test.is(Operation::IsNull),
        _ => test.is(Operation::IsNotNull),
    }
}
