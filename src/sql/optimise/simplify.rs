//! The folding that Flink does before it decides whether an operator is needed at all.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use crate::sql::ast::Literal;
use crate::sql::operation::Operation;
use crate::sql::scalar::{Memo, Scalar};

/// A condition with more literals than this is a list, and neither always nor never true.
const MAX_POINTS: usize = 64;
const MAX_COMPARED_CONDITIONS: usize = 4;

pub fn truth(value: &Scalar) -> Option<bool> {
    if let Literal::Boolean(truth) = value.as_literal()? { Some(*truth) } else { None }
}

/// `is_time` tells a time attribute, which even a cast to its own type changes.
pub fn simplify(value: &Scalar, is_time: &impl Fn(&Scalar) -> bool) -> Scalar {
    simplify_with_memo(value, is_time, &mut Memo::default())
}

/// For a condition, where a cast of a time attribute makes no difference.
pub fn simplify_condition(condition: &Scalar) -> Scalar {
    simplify(condition, &|_| false)
}

fn simplify_with_memo(value: &Scalar, is_time: &impl Fn(&Scalar) -> bool, memo: &mut Memo<Scalar>) -> Scalar {
    if value.args().is_empty() {
        return value.clone();
    }
    if let Some(simplified) = memo.get(value) {
        return simplified;
    }
    let mut args = Vec::with_capacity(value.args().len());
    for arg in value.args() {
        args.push(simplify_with_memo(arg, is_time, memo));
    }
    let simplified = fold(value, &args, is_time).unwrap_or_else(|| value.with_args(args));
    memo.keep(value, simplified)
}

/// What Flink puts in the place of `call`, whose arguments are simplified to `args`.
fn fold(call: &Scalar, args: &[Scalar], is_time: &impl Fn(&Scalar) -> bool) -> Option<Scalar> {
    use Operation as O;
    let (operation, _) = call.as_operation()?;
    let is_never_null = |arg: &Scalar| !arg.data_type.nullable;
    let keeps_type = |arg: &Scalar| arg.kind() == call.kind() && arg.kind().is_known();
    Some(match (operation, args) {
        (O::Cast, [arg]) if keeps_type(arg) && arg.data_type.nullable == call.data_type.nullable && !is_time(arg) => {
            arg.clone()
        }
        (O::Add | O::Subtract, [arg, zero]) | (O::Add, [zero, arg])
            if zero.as_number() == Some(0.0) && keeps_type(arg) =>
        {
            arg.clone()
        }
        (O::Multiply | O::Divide, [arg, one]) | (O::Multiply, [one, arg])
            if one.as_number() == Some(1.0) && keeps_type(arg) =>
        {
            arg.clone()
        }
        (O::Coalesce, [first, ..]) if is_never_null(first) && keeps_type(first) => first.clone(),
        (O::IsNull | O::IsNotNull, [arg]) if is_never_null(arg) || always_has_value(arg) => {
            Scalar::boolean(operation == O::IsNotNull)
        }
        (O::Case, [condition, then, ..]) | (O::If, [condition, then, _])
            if truth(condition) == Some(true) && keeps_type(then) =>
        {
            then.clone()
        }
        (O::Case | O::If, [condition, _, otherwise]) if truth(condition) == Some(false) && keeps_type(otherwise) => {
            otherwise.clone()
        }
        (O::Case, [condition, then, otherwise]) if let Some(holds) = truth(condition) => {
            if holds { then } else { otherwise }.clone().cast(call.data_type.clone())
        }
        (O::Not, [arg]) => negate(arg),
        (O::And | O::Or, _) => junction(operation, args.to_vec()),
        (O::Between, [arg, low, high]) => between(arg, low, high),
        (O::BetweenSymmetric, [arg, a, b]) => junction(O::Or, vec![between(arg, a, b), between(arg, b, a)]),
        (O::In, [arg, choices @ ..]) => {
            junction(O::Or, choices.iter().map(|choice| comparison(O::Equal, arg, choice)).collect())
        }
        (O::Equal | O::NotEqual, [condition, flag] | [flag, condition]) if let Some(flag) = truth(flag) => {
            if flag == (operation == O::Equal) { condition.clone() } else { negate(condition) }
        }
        (_, [a, b]) if operation.is_comparison() => comparison(operation, a, b),
        _ => return None,
    })
}

/// Whatever its type says: a constant in the place of a column, or a branch of a union, is cast to a nullable type.
fn always_has_value(value: &Scalar) -> bool {
    match value.as_operation() {
        Some((Operation::Cast | Operation::Add | Operation::Subtract | Operation::Multiply, args)) => {
            args.iter().all(always_has_value)
        }
        _ if value.as_literal().is_some() => !value.is_null(),
        _ => !value.data_type.nullable,
    }
}

fn between(value: &Scalar, low: &Scalar, high: &Scalar) -> Scalar {
    let bounds = [(Operation::GreaterOrEqual, low), (Operation::LessOrEqual, high)];
    junction(Operation::And, bounds.map(|(operation, bound)| comparison(operation, value, bound)).to_vec())
}

/// The conjuncts that remain, or `None` if no row can pass.
pub fn conditions(conjuncts: &[Scalar]) -> Option<Vec<Scalar>> {
    let all =
        junction(Operation::And, conjuncts.iter().map(|conjunct| as_filter(&simplify_condition(conjunct))).collect());
    let mut by_subject: IndexMap<Scalar, Vec<Scalar>> = IndexMap::new();
    let conjuncts = all.conjuncts();
    for conjunct in &conjuncts {
        if let Some(subject) = subject(conjunct) {
            by_subject.entry(subject.clone()).or_default().push(conjunct.clone());
        }
    }
    let asserted: HashSet<&Scalar> = conjuncts.iter().collect();
    let is_denied_too = |conjunct: &Scalar| matches!(conjunct.as_operation(), Some((Operation::Not, [denied])) if asserted.contains(denied));
    if truth(&all) == Some(false)
        || conjuncts.iter().any(is_denied_too)
        || by_subject.values().any(|about_one| never_hold(about_one.clone()))
    {
        return None;
    }
    let narrowed: HashMap<Scalar, Scalar> =
        by_subject.values().filter_map(|about_one| last_choice(about_one)).collect();
    if !narrowed.is_empty() {
        return conditions(
            &conjuncts.iter().map(|conjunct| narrowed.get(conjunct).unwrap_or(conjunct).clone()).collect_vec(),
        );
    }
    let needless: HashSet<Scalar> = by_subject.into_values().flat_map(implied_by_the_others).collect();
    let has_asserted_choice = |conjunct: &Scalar| {
        conjunct.is(Operation::Or) && conjunct.args().iter().any(|choice| asserted.contains(choice))
    };
    let is_needed = |conjunct: &&Scalar| {
        truth(conjunct).is_none() && !needless.contains(*conjunct) && !has_asserted_choice(conjunct)
    };
    Some(conjuncts.iter().filter(is_needed).cloned().collect())
}

/// A list of choices, and the only one of them that the other conditions leave.
fn last_choice(about_one_value: &[Scalar]) -> Option<(Scalar, Scalar)> {
    let list =
        about_one_value.iter().find(|condition| condition.is(Operation::Or) && condition.args().len() <= MAX_POINTS)?;
    let is_possible = |choice: &&Scalar| !never_hold([about_one_value, std::slice::from_ref(*choice)].concat());
    let only = list.args().iter().filter(is_possible).exactly_one().ok()?;
    Some((list.clone(), only.clone()))
}

fn never_hold(about_one_value: Vec<Scalar>) -> bool {
    always(&Scalar::condition(Operation::And, about_one_value)) == Some(false)
}

fn implied_by_the_others(mut about_one_value: Vec<Scalar>) -> Vec<Scalar> {
    let mut implied = Vec::new();
    if (2..=MAX_COMPARED_CONDITIONS).contains(&about_one_value.len()) {
        for position in (0..about_one_value.len()).rev() {
            let mut with_opposite = about_one_value.clone();
            with_opposite[position] = negate(&about_one_value[position]);
            if about_one_value.len() > 1 && never_hold(with_opposite) {
                implied.push(about_one_value.remove(position));
            }
        }
    }
    implied
}

/// In a filter, NULL is as good as false.
fn as_filter(condition: &Scalar) -> Scalar {
    let is_null = |side: &Scalar| side.as_literal() == Some(&Literal::Null);
    match condition.as_operation() {
        Some((Operation::And, terms)) => junction(Operation::And, terms.iter().map(as_filter).collect()),
        Some((operation, sides)) if operation.is_comparison() && sides.iter().any(is_null) => Scalar::boolean(false),
        Some((Operation::IsTrue, [tested])) => as_filter(tested),
        Some((Operation::IsFalse, [tested])) => negate(tested),
        Some((Operation::Or, _))
            if let Some(subject) = subject(condition)
                && always(condition) == Some(true) =>
        {
            simplify_condition(&Scalar::condition(Operation::IsNotNull, vec![subject.clone()]))
        }
        Some((Operation::Or, choices)) if let Some(widest) = widest_choice(condition, choices) => widest.clone(),
        _ => condition.clone(),
    }
}

/// The one of the `choices` that holds wherever any of them does.
fn widest_choice<'a>(any_of_them: &Scalar, choices: &'a [Scalar]) -> Option<&'a Scalar> {
    if subject(any_of_them).is_none() || choices.len() > MAX_COMPARED_CONDITIONS {
        return None;
    }
    let holds_for_null = passes(any_of_them, None);
    choices.iter().find(|choice| !holds_for_null && never_hold(vec![any_of_them.clone(), negate(choice)]))
}

fn negate(condition: &Scalar) -> Scalar {
    if let Some(truth) = truth(condition) {
        return Scalar::boolean(!truth);
    }
    match condition.as_operation() {
        Some((Operation::Not, [negated, ..])) => negated.clone(),
        Some((Operation::And, terms)) => junction(Operation::Or, terms.iter().map(negate).collect()),
        Some((Operation::Or, terms)) => junction(Operation::And, terms.iter().map(negate).collect()),
        Some((test, args)) if let Some(opposite) = test.opposite() => Scalar::condition(opposite, args.to_vec()),
        _ => Scalar::condition(Operation::Not, vec![condition.clone()]),
    }
}

/// A flat AND or OR, without repeats and constants.
pub fn junction(and_or: Operation, terms: Vec<Scalar>) -> Scalar {
    let neutral = and_or == Operation::And;
    let flat = terms.into_iter().flat_map(|term| if term.is(and_or) { term.args().to_vec() } else { vec![term] });
    let mut terms: Vec<Scalar> = flat.filter(|term| truth(term) != Some(neutral)).unique().collect();
    if terms.iter().any(|term| truth(term).is_some()) {
        return Scalar::boolean(!neutral);
    }
    match terms.len() {
        0 => Scalar::boolean(neutral),
        1 => terms.remove(0),
        _ => Scalar::condition(and_or, terms),
    }
}

fn comparison(operation: Operation, a: &Scalar, b: &Scalar) -> Scalar {
    let [a, b] = [a, b].map(|side| match side.as_operation() {
        Some((Operation::Cast, [literal])) if literal.as_literal().is_some() && literal.is_widened_by(side) => literal,
        _ => side,
    });
    if let Some(results) = literal_results(a)
        && let Ok(Some(truth)) = results.map(|result| truth(&comparison(operation, result, b))).all_equal_value()
    {
        return Scalar::boolean(truth);
    }
    match order(a, b) {
        Some(order) => Scalar::boolean(operation.holds(order)),
        None if a == b && a.as_column().is_some() => Scalar::boolean(operation.holds(Ordering::Equal)),
        None if a.as_literal().is_some() && b.as_literal().is_none() => {
            Scalar::condition(operation.mirrored(), vec![b.clone(), a.clone()])
        }
        None => Scalar::condition(operation, vec![a.clone(), b.clone()]),
    }
}

/// Those of a CASE that has no others. Flink applies a test of it to each.
pub fn literal_results(value: &Scalar) -> Option<impl Iterator<Item = &Scalar>> {
    let (Operation::Case, args) = value.as_operation()? else { return None };
    let results = args.iter().skip(1).step_by(2).chain(args.last());
    results.clone().all(Scalar::is_constant).then_some(results)
}

fn order(a: &Scalar, b: &Scalar) -> Option<Ordering> {
    match (a.as_literal()?, b.as_literal()?) {
        (Literal::Number(x), Literal::Number(y)) => match (x.parse::<i128>(), y.parse::<i128>()) {
            (Ok(x), Ok(y)) => Some(x.cmp(&y)),
            _ => a.as_number()?.partial_cmp(&b.as_number()?),
        },
        (Literal::String(x), Literal::String(y))
        | (Literal::Date(x), Literal::Date(y))
        | (Literal::Timestamp(x), Literal::Timestamp(y)) => Some(x.cmp(y)),
        (Literal::Boolean(x), Literal::Boolean(y)) => Some(x.cmp(y)),
        _ => None,
    }
}

/// The one value that `condition` compares with literals, if it does nothing else.
pub fn subject(condition: &Scalar) -> Option<&Scalar> {
    match condition.as_operation()? {
        (Operation::And | Operation::Or, terms) => terms.iter().map(subject).all_equal_value().ok().flatten(),
        (Operation::IsNull | Operation::IsNotNull, [value]) => Some(value),
        _ => compared_with_literal(condition).map(|(value, _)| value),
    }
}

fn compared_with_literal(condition: &Scalar) -> Option<(&Scalar, &Scalar)> {
    match condition.as_operation()? {
        (operation, [value, bound]) if operation.is_comparison() && bound.as_literal().is_some() => {
            Some((value, bound))
        }
        _ => None,
    }
}

/// `Some(true)` if a condition with one subject holds for every value but NULL; `Some(false)` if for none, NULL included.
fn always(condition: &Scalar) -> Option<bool> {
    let bounds =
        condition.walk().filter_map(compared_with_literal).map(|(_, bound)| bound).take(MAX_POINTS + 1).collect_vec();
    if bounds.len() > MAX_POINTS || bounds.iter().any(|bound| order(bound, bounds[0]).is_none()) {
        return None;
    }
    // Each bound is tried, and a value just below and just above it.
    let points = itertools::iproduct!(&bounds, [Ordering::Less, Ordering::Equal, Ordering::Greater])
        .map(|(bound, side)| (*bound, side));
    let outcome = points.map(|point| passes(condition, Some(point))).all_equal_value().ok()?;
    (outcome || !passes(condition, None)).then_some(outcome)
}

/// Whether `choice` always or never holds for the values that pass `known`, a condition on the same subject.
pub fn settles(known: &Scalar, choice: &Scalar) -> bool {
    [choice.clone(), negate(choice)].into_iter().any(|outcome| never_hold(vec![known.clone(), outcome]))
}

/// Whether two conditions on one subject are known to let more than one value through.
pub fn admit_several_values(conditions: [&Scalar; 2]) -> bool {
    let bounds = conditions.into_iter().flat_map(Scalar::walk).filter_map(compared_with_literal);
    let bounds = bounds.map(|(_, bound)| bound).unique().take(MAX_POINTS).collect_vec();
    let both_pass = |bound: &Scalar, side| conditions.iter().all(|condition| passes(condition, Some((bound, side))));
    bounds.iter().any(|bound| both_pass(bound, Ordering::Less) || both_pass(bound, Ordering::Greater))
        || bounds.iter().filter(|bound| both_pass(bound, Ordering::Equal)).count() > 1
}

/// A `point` of `None` is NULL.
fn passes(condition: &Scalar, point: Option<(&Scalar, Ordering)>) -> bool {
    match condition.as_operation() {
        Some((Operation::And, terms)) => terms.iter().all(|term| passes(term, point)),
        Some((Operation::Or, terms)) => terms.iter().any(|term| passes(term, point)),
        Some((comparison, [_, bound])) => {
            point.is_some_and(|(near, side)| order(near, bound).is_some_and(|order| comparison.holds(order.then(side))))
        }
        _ => condition.is(Operation::IsNull) == point.is_none(),
    }
}
