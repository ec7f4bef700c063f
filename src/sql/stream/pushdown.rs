//! Moves conditions towards the sources, as Flink's optimiser does. This decides which rows an
//! operator stores, and turns outer joins into inner ones and numbered rows into a Top-N.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::simplify::{junction, simplify};
use crate::sql::ast::{JoinKind, Literal};
use crate::sql::logical::{Aggregate, Column, Join, Match, Node, Op, Over};
use crate::sql::scalar::{ColumnId, Scalar, is_volatile};

/// Nested projections can double an expression at each level. One past this size stays where it is.
pub const MAX_SIZE: usize = 200_000;

pub fn push_down(node: Node, mut above: Vec<Scalar>) -> Node {
    let Node { span, op } = node;
    let op = match *op {
        Op::Filter { input, conjuncts } => {
            let own = conjuncts.iter().flat_map(|conjunct| simplify(conjunct, &|_| false).conjuncts());
            return push_down(input, own.chain(above).collect());
        }
        Op::Project { input, mut items } => {
            if let Op::Filter { conjuncts, .. } = &*input.op {
                pin_constants(&mut items, conjuncts);
            }
            let below = through(&items, &mut above);
            Op::Project { input: push_down(input, below), items }
        }
        Op::Union { inputs, columns } => {
            let conditions = std::mem::take(&mut above);
            Op::Union {
                inputs: inputs.into_iter().map(|input| push_down(input, conditions.clone())).collect(),
                columns,
            }
        }
        Op::Aggregate(aggregate) => {
            let is_plain = aggregate.grouping_sets.is_none() && !aggregate.keys.is_empty();
            let below = if is_plain { through(&aggregate.keys, &mut above) } else { Vec::new() };
            Op::Aggregate(Aggregate { input: push_down(aggregate.input, below), ..aggregate })
        }
        Op::Join(join) => Op::Join(into_join(join, &mut above)),
        Op::Unnest { input, array, columns, mut conjuncts, is_outer } => {
            let is_element = |id: ColumnId| columns.iter().any(|column| column.id == id);
            let below = above.extract_if(.., |condition| !condition.columns().any(is_element)).collect();
            conjuncts.extend(above.extract_if(.., |condition| !is_outer && condition.columns().all(is_element)));
            Op::Unnest { input: push_down(input, below), array, columns, conjuncts, is_outer }
        }
        Op::Over(over) => {
            Op::Over(Over { ranks: ranks(&over, &mut above), input: push_down(over.input, Vec::new()), ..over })
        }
        Op::Window { input, window, bounds } => Op::Window { input: push_down(input, Vec::new()), window, bounds },
        Op::Sort { input, keys, limit } => Op::Sort { input: push_down(input, Vec::new()), keys, limit },
        Op::Match(pattern) => Op::Match(Match { input: push_down(pattern.input, Vec::new()), ..pattern }),
        Op::Opaque { inputs, columns, what, updates } => Op::Opaque {
            inputs: inputs.into_iter().map(|input| push_down(input, Vec::new())).collect(),
            columns,
            what,
            updates,
        },
        scan @ Op::Scan { .. } => scan,
    };
    Node::new(span, op).filter(above)
}

/// Takes from `conditions` those that are about `items` alone, in terms of the items' values.
fn through(items: &[(Column, Scalar)], conditions: &mut Vec<Scalar>) -> Vec<Scalar> {
    if conditions.is_empty() {
        return Vec::new();
    }
    let values: HashMap<ColumnId, &Scalar> = items.iter().map(|(column, value)| (column.id, value)).collect();
    let grown = |condition: &Scalar| {
        condition.columns().try_fold(condition.size, |size, id| size.checked_add(values.get(&id)?.size))
    };
    let movable = conditions.extract_if(.., |condition| grown(condition).is_some_and(|size| size < MAX_SIZE));
    movable
        .map(|condition| condition.replace(&mut |part| values.get(&part.as_column()?).map(|value| (*value).clone())))
        .collect()
}

pub fn pinned(condition: &Scalar) -> Option<(ColumnId, Scalar)> {
    let condition = simplify(condition, &|_| false);
    let ("=", [column, constant]) = condition.parts() else { return None };
    let is_comparable = constant.as_literal().is_some_and(|literal| *literal != Literal::Null)
        && constant.kind().family() == column.kind().family();
    Some((column.as_column().filter(|_| is_comparable)?, constant.clone().cast(column.data_type.clone())))
}

/// Above `WHERE x = 3`, x is 3.
fn pin_constants(items: &mut [(Column, Scalar)], conditions: &[Scalar]) {
    let constants: HashMap<ColumnId, Scalar> = conditions.iter().filter_map(pinned).collect();
    if !constants.is_empty() {
        items
            .iter_mut()
            .for_each(|(_, value)| *value = value.replace(&mut |part| constants.get(&part.as_column()?).cloned()));
    }
}

/// Takes the bounds on a lone ROW_NUMBER from `conditions`.
fn ranks(over: &Over, conditions: &mut Vec<Scalar>) -> Option<(i64, Scalar)> {
    let [(number, call)] = over.calls.as_slice() else { return None };
    let (mut first, mut last) = (1, None);
    let bound = |condition: &Scalar| match condition.parts() {
        (operator @ ("=" | "<" | "<=" | ">" | ">="), [a, b]) if a.as_column() == Some(number.id) => {
            Some((operator.to_owned(), b.clone()))
        }
        (operator @ ("=" | "<" | "<=" | ">" | ">="), [a, b]) if b.as_column() == Some(number.id) => {
            Some((super::simplify::mirrored(operator).to_owned(), a.clone()))
        }
        _ => None,
    };
    for (operator, limit) in conditions.iter().filter_map(bound) {
        let constant = limit.as_number().map(|limit| limit as i64);
        if operator != "<" && operator != "<=" {
            first = constant.map_or(first, |constant| constant.saturating_add((operator == ">").into()));
        }
        if !operator.starts_with('>') {
            let inclusive =
                constant.map(|constant| Literal::Number(constant.saturating_sub((operator == "<").into()).to_string()));
            last = Some(inclusive.map_or(limit.clone(), |literal| {
                Scalar::new(crate::sql::scalar::Form::Literal(literal), limit.data_type.clone(), limit.span)
            }));
        }
    }
    let endless = || (first > 1).then(|| Scalar::null(number.data_type.clone(), Default::default()));
    let last =
        last.or_else(endless).filter(|_| matches!(call.function.as_str(), "ROW_NUMBER" | "RANK" | "DENSE_RANK"))?;
    conditions.retain(|condition| bound(condition).is_none());
    Some((first, last))
}

/// Which sides of a join `condition` is about.
pub fn sides_of(condition: &Scalar, right: &HashSet<ColumnId>) -> [bool; 2] {
    [false, true].map(|is_right| condition.columns().any(|id| right.contains(&id) == is_right))
}

fn into_join(join: Join, above: &mut Vec<Scalar>) -> Join {
    let Join { sides: [left, right], mut kind, conjuncts, as_of, expires } = join;
    let mut own: Vec<Scalar> =
        conjuncts.iter().flat_map(|conjunct| simplify(conjunct, &|_| false).conjuncts()).collect();
    let mut below = [Vec::new(), Vec::new()];
    if as_of.is_none() {
        let of_right: HashSet<ColumnId> = right.columns().iter().map(|column| column.id).collect();
        let side =
            |condition: &Scalar| sides_of(condition, &of_right).iter().positions(|uses| *uses).exactly_one().ok();
        let rejects = |is_right: bool| {
            above.iter().any(|condition| rejects_null(condition, &|id| of_right.contains(&id) == is_right))
        };
        kind = match (kind, rejects(false), rejects(true)) {
            (JoinKind::Left, _, true) | (JoinKind::Right, true, _) | (JoinKind::Full, true, true) => JoinKind::Inner,
            (JoinKind::Full, true, false) => JoinKind::Left,
            (JoinKind::Full, false, true) => JoinKind::Right,
            _ => kind,
        };
        let is_padded =
            [matches!(kind, JoinKind::Right | JoinKind::Full), matches!(kind, JoinKind::Left | JoinKind::Full)];
        let takes_own = [
            matches!(kind, JoinKind::Inner | JoinKind::Right | JoinKind::Semi),
            !matches!(kind, JoinKind::Right | JoinKind::Full),
        ];
        if kind == JoinKind::Inner {
            own.append(above);
            let implied: Vec<Scalar> = own
                .iter()
                .filter(|condition| side(condition).is_none())
                .flat_map(|condition| {
                    (0..2).filter_map(|wanted| implied(condition, &|part| side(part) == Some(wanted)))
                })
                .collect();
            own.extend(implied);
        }
        for (conditions, may_move) in [(&mut *above, is_padded.map(|is_padded| !is_padded)), (&mut own, takes_own)] {
            for condition in conditions.extract_if(.., |condition| {
                side(condition).is_some_and(|side| may_move[side])
                    && !condition.walk().any(|part| is_volatile(part.parts().0))
            }) {
                below[side(&condition).unwrap_or(0)].push(condition);
            }
        }
        copy_across_keys(&own, &mut below, takes_own, &of_right);
        // A key that is the same constant on both sides is no key.
        let constants: HashSet<ColumnId> = below.iter().flatten().filter_map(pinned).map(|(id, _)| id).collect();
        own.retain(|condition| !matches!(condition.parts(), ("=", sides) if sides.iter().all(|side| side.as_column().is_some_and(|id| constants.contains(&id)))));
    }
    let [for_left, for_right] = below;
    Join { sides: [push_down(left, for_left), push_down(right, for_right)], kind, conjuncts: own, as_of, expires }
}

/// What an OR of ANDs says about one side alone.
fn implied(condition: &Scalar, is_of_side: &impl Fn(&Scalar) -> bool) -> Option<Scalar> {
    let ("OR", alternatives) = condition.parts() else { return None };
    let about_side = |alternative: &Scalar| {
        Some(alternative.conjuncts().into_iter().filter(is_of_side).collect_vec()).filter(|terms| !terms.is_empty())
    };
    Some(junction(
        "OR",
        alternatives
            .iter()
            .map(|alternative| Some(junction("AND", about_side(alternative)?)))
            .collect::<Option<_>>()?,
    ))
}

/// A condition on a join key holds for the other side's key too.
fn copy_across_keys(
    conjuncts: &[Scalar],
    below: &mut [Vec<Scalar>; 2],
    may_take: [bool; 2],
    of_right: &HashSet<ColumnId>,
) {
    let pairs = conjuncts.iter().filter_map(|conjunct| {
        if let ("=", [a, b]) = conjunct.parts() { (a.kind() == b.kind()).then_some([(a, b), (b, a)]) } else { None }
    });
    let twins: HashMap<ColumnId, &Scalar> = pairs
        .flatten()
        .filter_map(|(a, b)| {
            Some((a.as_column()?, b))
                .filter(|(id, _)| b.as_column().is_some_and(|twin| of_right.contains(&twin) != of_right.contains(id)))
        })
        .collect();
    let copies = [1, 0].map(|from: usize| {
        let on_keys = below[from]
            .iter()
            .filter(|condition| may_take[1 - from] && condition.columns().all(|id| twins.contains_key(&id)));
        on_keys
            .map(|condition| condition.replace(&mut |part| twins.get(&part.as_column()?).map(|twin| (*twin).clone())))
            .collect_vec()
    });
    below.iter_mut().zip(copies).for_each(|(conditions, copies)| conditions.extend(copies));
}

/// Whether `condition` cannot be true when the columns that `is_null` names are NULL.
fn rejects_null(condition: &Scalar, is_null: &impl Fn(ColumnId) -> bool) -> bool {
    match condition.parts() {
        ("AND", terms) => terms.iter().any(|term| rejects_null(term, is_null)),
        ("OR", terms) => terms.iter().all(|term| rejects_null(term, is_null)),
        ("IS NOT NULL" | "IS TRUE" | "IS FALSE", [value]) => gives_null(value, is_null),
        _ => gives_null(condition, is_null),
    }
}

fn gives_null(value: &Scalar, is_null: &impl Fn(ColumnId) -> bool) -> bool {
    match value.parts() {
        (
            "=" | "<>" | "<" | "<=" | ">" | ">=" | "+" | "-" | "*" | "/" | "NEGATE" | "NOT" | "LIKE" | "CAST"
            | "BETWEEN" | "MOD" | "FLOOR" | "CEIL" | "EXTRACT",
            args,
        ) => args.iter().any(|arg| gives_null(arg, is_null)),
        _ => value.as_column().is_some_and(is_null),
    }
}
