//! The folding that Flink does before it decides whether an operator is needed at all.

use std::cmp::Ordering;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::sql::ast::Literal;
use crate::sql::scalar::Scalar;

/// A condition with more literals than this is a list, and neither always nor never true.
const MAX_POINTS: usize = 64;

pub fn truth(value: &Scalar) -> Option<bool> {
    if let Literal::Boolean(truth) = value.as_literal()? { Some(*truth) } else { None }
}

/// `is_time` tells a time attribute, which even a cast to its own type changes.
pub fn simplify(value: &Scalar, is_time: &impl Fn(&Scalar) -> bool) -> Scalar {
    let (name, args) = value.parts();
    if args.is_empty() {
        return value.clone();
    }
    let args: Vec<Scalar> = args.iter().map(|arg| simplify(arg, is_time)).collect();
    let is_never_null = |arg: &Scalar| !arg.data_type.nullable;
    let keeps_type = |arg: &Scalar| arg.kind() == value.kind() && arg.kind().is_known();
    match (name, args.as_slice()) {
        ("CAST", [arg]) if keeps_type(arg) && arg.data_type.nullable == value.data_type.nullable && !is_time(arg) => {
            arg.clone()
        }
        ("+" | "-", [arg, zero]) | ("+", [zero, arg]) if zero.as_number() == Some(0.0) && keeps_type(arg) => {
            arg.clone()
        }
        ("*" | "/", [arg, one]) | ("*", [one, arg]) if one.as_number() == Some(1.0) && keeps_type(arg) => arg.clone(),
        ("COALESCE", [first, ..]) if is_never_null(first) && keeps_type(first) => first.clone(),
        ("IS NULL" | "IS NOT NULL", [arg]) if is_never_null(arg) => Scalar::boolean(name == "IS NOT NULL"),
        ("CASE", [condition, then, ..]) | ("IF", [condition, then, _])
            if truth(condition) == Some(true) && keeps_type(then) =>
        {
            then.clone()
        }
        ("CASE" | "IF", [condition, _, otherwise]) if truth(condition) == Some(false) && keeps_type(otherwise) => {
            otherwise.clone()
        }
        ("NOT", [arg]) => negate(arg),
        ("AND" | "OR", _) => junction(name, args),
        ("BETWEEN", [arg, low, high]) => junction("AND", vec![comparison(">=", arg, low), comparison("<=", arg, high)]),
        ("IN", [arg, choices @ ..]) => {
            junction("OR", choices.iter().map(|choice| comparison("=", arg, choice)).collect())
        }
        ("=" | "<>" | "<" | "<=" | ">" | ">=", [a, b]) => comparison(name, a, b),
        _ => Scalar::call(name, args, value.data_type.clone(), value.span),
    }
}

/// The conjuncts that remain, or `None` if no row can pass.
pub fn conditions(conjuncts: &[Scalar]) -> Option<Vec<Scalar>> {
    let all = junction("AND", conjuncts.iter().map(|conjunct| as_filter(&simplify(conjunct, &|_| false))).collect());
    let mut by_subject: IndexMap<Scalar, Vec<Scalar>> = IndexMap::new();
    let conjuncts = all.conjuncts();
    for conjunct in &conjuncts {
        if let Some(subject) = subject(conjunct) {
            by_subject.entry(subject.clone()).or_default().push(conjunct.clone());
        }
    }
    let is_impossible =
        by_subject.into_values().any(|about_one| always(&Scalar::condition("AND", about_one)) == Some(false));
    (truth(&all) != Some(false) && !is_impossible)
        .then(|| conjuncts.into_iter().filter(|conjunct| truth(conjunct).is_none()).collect())
}

/// In a filter, NULL is as good as false.
fn as_filter(condition: &Scalar) -> Scalar {
    match (condition.parts(), subject(condition)) {
        (("AND", terms), _) => junction("AND", terms.iter().map(as_filter).collect()),
        (("=" | "<>" | "<" | "<=" | ">" | ">=", sides), _)
            if sides.iter().any(|side| side.as_literal() == Some(&Literal::Null)) =>
        {
            Scalar::boolean(false)
        }
        (("OR", _), Some(subject)) if always(condition) == Some(true) => {
            simplify(&Scalar::condition("IS NOT NULL", vec![subject.clone()]), &|_| false)
        }
        _ => condition.clone(),
    }
}

fn negate(condition: &Scalar) -> Scalar {
    const OPPOSITES: [(&str, &str); 4] = [("=", "<>"), ("<", ">="), (">", "<="), ("IS NULL", "IS NOT NULL")];
    let (name, args) = condition.parts();
    let opposite = OPPOSITES.iter().find_map(|(a, b)| if name == *a { Some(*b) } else { (name == *b).then_some(*a) });
    match (truth(condition), name, opposite) {
        (Some(truth), ..) => Scalar::boolean(!truth),
        (_, "NOT", _) => args[0].clone(),
        (_, "AND" | "OR", _) => junction(if name == "AND" { "OR" } else { "AND" }, args.iter().map(negate).collect()),
        (.., Some(opposite)) => Scalar::condition(opposite, args.to_vec()),
        _ => Scalar::condition("NOT", vec![condition.clone()]),
    }
}

pub fn junction(name: &str, terms: Vec<Scalar>) -> Scalar {
    let neutral = name == "AND";
    let flat =
        terms.into_iter().flat_map(|term| if term.parts().0 == name { term.parts().1.to_vec() } else { vec![term] });
    let mut terms: Vec<Scalar> = flat.filter(|term| truth(term) != Some(neutral)).unique().collect();
    match terms.len() {
        _ if terms.iter().any(|term| truth(term).is_some()) => Scalar::boolean(!neutral),
        0 => Scalar::boolean(neutral),
        1 => terms.remove(0),
        _ => Scalar::condition(name, terms),
    }
}

fn comparison(name: &str, a: &Scalar, b: &Scalar) -> Scalar {
    match order(a, b) {
        Some(order) => Scalar::boolean(holds(name, order)),
        None if a == b && a.as_column().is_some() => Scalar::boolean(holds(name, Ordering::Equal)),
        None if a.as_literal().is_some() && b.as_literal().is_none() => {
            Scalar::condition(mirrored(name), vec![b.clone(), a.clone()])
        }
        None => Scalar::condition(name, vec![a.clone(), b.clone()]),
    }
}

/// The operator that says the same with its sides swapped.
pub fn mirrored(operator: &str) -> &str {
    [("<", ">"), (">", "<"), ("<=", ">="), (">=", "<=")]
        .into_iter()
        .find(|(name, _)| *name == operator)
        .map_or(operator, |(_, mirrored)| mirrored)
}

fn holds(operator: &str, order: Ordering) -> bool {
    operator.contains(match order {
        Ordering::Less => '<',
        Ordering::Equal => '=',
        Ordering::Greater => '>',
    })
}

fn order(a: &Scalar, b: &Scalar) -> Option<Ordering> {
    match (a.as_literal()?, b.as_literal()?) {
        (Literal::Number(x), Literal::Number(y)) => x
            .parse::<i128>()
            .ok()
            .zip(y.parse::<i128>().ok())
            .map(|(x, y)| x.cmp(&y))
            .or_else(|| a.as_number()?.partial_cmp(&b.as_number()?)),
        (Literal::String(x), Literal::String(y))
        | (Literal::Date(x), Literal::Date(y))
        | (Literal::Timestamp(x), Literal::Timestamp(y)) => Some(x.cmp(y)),
        (Literal::Boolean(x), Literal::Boolean(y)) => Some(x.cmp(y)),
        _ => None,
    }
}

/// The one value that `condition` compares with literals, if it does nothing else.
fn subject(condition: &Scalar) -> Option<&Scalar> {
    match condition.parts() {
        ("AND" | "OR", terms) => terms.iter().map(subject).all_equal_value().ok().flatten(),
        ("=" | "<>" | "<" | "<=" | ">" | ">=", [value, bound]) if bound.as_literal().is_some() => Some(value),
        ("IS NULL" | "IS NOT NULL", [value]) => Some(value),
        _ => None,
    }
}

/// `Some(true)` if a condition with one subject holds for every value but NULL; `Some(false)` if for none, NULL included.
fn always(condition: &Scalar) -> Option<bool> {
    let leaves = |part: &&Scalar| matches!(part.parts(), ("=" | "<>" | "<" | "<=" | ">" | ">=", [_, bound]) if bound.as_literal().is_some());
    let bounds: Vec<&Scalar> =
        condition.walk().filter(leaves).map(|leaf| &leaf.parts().1[1]).take(MAX_POINTS + 1).collect();
    if bounds.len() > MAX_POINTS || bounds.iter().any(|bound| order(bound, bounds[0]).is_none()) {
        return None;
    }
    // Each bound is tried, and a value just below and just above it.
    let points = itertools::iproduct!(&bounds, [Ordering::Less, Ordering::Equal, Ordering::Greater])
        .map(|(bound, side)| (*bound, side));
    let outcome = points.map(|point| passes(condition, Some(point))).all_equal_value().ok()?;
    (outcome || !passes(condition, None)).then_some(outcome)
}

/// A `point` of `None` is NULL.
fn passes(condition: &Scalar, point: Option<(&Scalar, Ordering)>) -> bool {
    match condition.parts() {
        ("AND", terms) => terms.iter().all(|term| passes(term, point)),
        ("OR", terms) => terms.iter().any(|term| passes(term, point)),
        (operator, [_, bound]) => {
            point.is_some_and(|(near, side)| order(near, bound).is_some_and(|order| holds(operator, order.then(side))))
        }
        (test, _) => (test == "IS NULL") == point.is_none(),
    }
}
