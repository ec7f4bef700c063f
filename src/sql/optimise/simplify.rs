//! The folding that Flink does before it decides whether an operator is needed at all.

use std::cmp::Ordering;

use itertools::Itertools;

use super::evaluate::evaluate;
use crate::sql::ast::Literal;
use crate::sql::operation::Operation;
use crate::sql::scalar::{Form, Memo, Scalar};

/// Each takes a regular expression.
const MAX_MATCHED_TEXTS: usize = 16;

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
        (O::Like, [text, pattern]) => {
            let texts = literal_results(text).map_or(vec![text], Iterator::collect);
            if texts.len() > MAX_MATCHED_TEXTS {
                return None;
            }
            let mut outcomes =
                texts.into_iter().map(|text| evaluate(&call.with_args(vec![text.clone(), pattern.clone()])));
            let Ok(Some(Literal::Boolean(holds))) = outcomes.all_equal_value() else { return None };
            Scalar::boolean(holds)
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
        _ if let Some(literal) = evaluate(value) => literal != Literal::Null,
        _ => !value.data_type.nullable,
    }
}

fn between(value: &Scalar, low: &Scalar, high: &Scalar) -> Scalar {
    let bounds = [(Operation::GreaterOrEqual, low), (Operation::LessOrEqual, high)];
    junction(Operation::And, bounds.map(|(operation, bound)| comparison(operation, value, bound)).to_vec())
}

pub fn negate(condition: &Scalar) -> Scalar {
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
    let (a, b) = (&as_compared(a), &as_compared(b));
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

/// Flink works out a constant, and drops a cast that only allows NULL.
fn as_compared(side: &Scalar) -> Scalar {
    match side.as_operation() {
        _ if side.as_literal().is_none()
            && let Some(value) = evaluate(side) =>
        {
            let data_type = side.kind().clone().nullable_if(value == Literal::Null);
            Scalar::new(Form::Literal(value), data_type, side.span)
        }
        Some((Operation::Cast, [operand])) if operand.kind() == side.kind() && !operand.data_type.nullable => {
            operand.clone()
        }
        _ => side.clone(),
    }
}

/// Those of a CASE that has no others. Flink applies a test of it to each.
fn literal_results(value: &Scalar) -> Option<impl Iterator<Item = &Scalar>> {
    let (Operation::Case, args) = value.as_operation()? else { return None };
    let results = args.iter().skip(1).step_by(2).chain(args.last());
    results.clone().all(Scalar::is_constant).then_some(results)
}

/// `None` unless both are literals whose order is certain.
pub fn order(a: &Scalar, b: &Scalar) -> Option<Ordering> {
    let layout = |text: &str| text.replace(|character: char| character.is_ascii_digit(), "0");
    match (a.as_literal()?, b.as_literal()?) {
        (Literal::Number(x), Literal::Number(y)) => match (x.parse::<i128>(), y.parse::<i128>()) {
            (Ok(x), Ok(y)) => Some(x.cmp(&y)),
            _ => a.as_distinct_number()?.partial_cmp(&b.as_distinct_number()?),
        },
        (Literal::String(x), Literal::String(y)) => Some(x.cmp(y)),
        (Literal::Date(x), Literal::Date(y)) | (Literal::Timestamp(x), Literal::Timestamp(y)) => {
            (layout(x) == layout(y)).then(|| x.cmp(y))
        }
        (Literal::Boolean(x), Literal::Boolean(y)) => Some(x.cmp(y)),
        _ => None,
    }
}
