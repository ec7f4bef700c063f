//! Where the conditions in and above a join end up, and which outer joins they turn into inner ones.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Optimiser;
use super::conditions::without_searches;
use super::pushdown::{Clauses, merged};
use super::simplify::{junction, simplify_condition, truth};
use crate::sql::ast::JoinKind;
use crate::sql::logical::{Join, LEFT, RIGHT, padded_sides};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Scalar};

impl Optimiser<'_> {
    /// Returns the conditions for each side. Those that have to wait for the join stay in `above`.
    pub(super) fn filters_into_join(&mut self, join: &mut Join, above: &mut Clauses) -> [Clauses; 2] {
        let of_right: HashSet<ColumnId> = self.columns_of(&join.sides[RIGHT]).iter().map(|column| column.id).collect();
        let own = &mut join.conjuncts;
        *own = own.iter().flat_map(|conjunct| simplify_condition(conjunct).conjuncts()).collect();
        let compared: HashSet<Scalar> =
            own.iter().filter(|conjunct| conjunct.is(Operation::Equal)).flat_map(Scalar::args).cloned().collect();
        own.retain(|conjunct| !matches!(conjunct.as_operation(), Some((Operation::IsNotNull, [value])) if compared.contains(value)));

        let mut below = [Clauses::new(), Clauses::new()];
        let mut waiting = Vec::new();
        for clause in std::iter::once(Vec::new()).chain(above.drain(..)) {
            waiting = merged(&waiting, &clause);
            for (clauses, moved) in below.iter_mut().zip(filter_into_join(join, &mut waiting, &of_right)) {
                clauses.push_back(moved);
            }
        }
        above.push_back(waiting);
        below
    }
}

fn filter_into_join(join: &mut Join, above: &mut Vec<Scalar>, of_right: &HashSet<ColumnId>) -> [Vec<Scalar>; 2] {
    let plain_tests = without_searches(above);
    join.kind = without_needless_padding(join.kind, &plain_tests, of_right);
    let own = &mut join.conjuncts;
    let mut below = [Vec::new(), Vec::new()];
    let mut copied = [Vec::new(), Vec::new()];
    match join.kind {
        JoinKind::Inner => {
            own.append(above);
            own.extend(implied_for_each_side(own, of_right));
            copy_across_keys(own, own, &mut copied, of_right);
        }
        JoinKind::Left | JoinKind::Right => {
            let with_literal = |test: &Scalar| {
                test.as_operation().is_some_and(|(operation, sides)| {
                    operation.is_comparison() && sides.iter().any(|side| side.as_literal().is_some())
                })
            };
            copy_across_keys(&plain_tests.into_iter().filter(with_literal).collect_vec(), own, &mut copied, of_right);
        }
        JoinKind::Full | JoinKind::Semi | JoinKind::Anti => {}
    }
    let takes_own = [
        matches!(join.kind, JoinKind::Inner | JoinKind::Right | JoinKind::Semi),
        matches!(join.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Semi),
    ];
    move_to_sides(above, &mut below, padded_sides(join.kind).map(|is_padded| !is_padded), of_right);
    move_to_sides(own, &mut below, takes_own, of_right);
    own.retain(|conjunct| truth(conjunct) != Some(true));
    [LEFT, RIGHT].map(|side| [below[side].as_slice(), &copied[side]].concat())
}

/// The one side of a join that `value` is about: [`LEFT`] or [`RIGHT`].
pub fn side_of(value: &Scalar, of_right: &HashSet<ColumnId>) -> Option<usize> {
    value.columns().map(|id| if of_right.contains(&id) { RIGHT } else { LEFT }).all_equal_value().ok()
}

/// An outer join need not make the rows that a condition above it drops.
fn without_needless_padding(kind: JoinKind, above: &[Scalar], of_right: &HashSet<ColumnId>) -> JoinKind {
    let needs_left = above.iter().any(|condition| rejects_null(condition, &|id| !of_right.contains(&id)));
    let needs_right = above.iter().any(|condition| rejects_null(condition, &|id| of_right.contains(&id)));
    match kind {
        JoinKind::Left if needs_right => JoinKind::Inner,
        JoinKind::Right if needs_left => JoinKind::Inner,
        JoinKind::Full if needs_left && needs_right => JoinKind::Inner,
        JoinKind::Full if needs_left => JoinKind::Left,
        JoinKind::Full if needs_right => JoinKind::Right,
        _ => kind,
    }
}

fn move_to_sides(
    conditions: &mut Vec<Scalar>,
    below: &mut [Vec<Scalar>; 2],
    may_take: [bool; 2],
    of_right: &HashSet<ColumnId>,
) {
    for condition in std::mem::take(conditions) {
        // Flink leaves no row of the first side that it may filter.
        let is_false = truth(&condition) == Some(false);
        let side = if is_false { may_take.iter().position(|may| *may) } else { side_of(&condition, of_right) };
        match side {
            Some(side) if may_take[side] && !condition.is_volatile() => below[side].push(condition),
            _ => conditions.push(condition),
        }
    }
}

fn implied_for_each_side(conditions: &[Scalar], of_right: &HashSet<ColumnId>) -> Vec<Scalar> {
    let about_both = conditions.iter().filter(|condition| side_of(condition, of_right).is_none());
    about_both.flat_map(|condition| [LEFT, RIGHT].map(|side| implied(condition, side, of_right))).flatten().collect()
}

/// What an OR of ANDs says about one side alone.
fn implied(condition: &Scalar, side: usize, of_right: &HashSet<ColumnId>) -> Option<Scalar> {
    let (Operation::Or, alternatives) = condition.as_operation()? else { return None };
    let mut about_side = Vec::new();
    for alternative in alternatives {
        let mut terms = alternative.conjuncts();
        terms.retain(|term| side_of(term, of_right) == Some(side));
        if terms.is_empty() {
            return None;
        }
        about_side.push(junction(Operation::And, terms));
    }
    Some(junction(Operation::Or, about_side))
}

/// A condition on one side's key holds for the other side's too.
fn copy_across_keys(
    conditions: &[Scalar],
    conjuncts: &[Scalar],
    below: &mut [Vec<Scalar>; 2],
    of_right: &HashSet<ColumnId>,
) {
    let mut twins: HashMap<ColumnId, &Scalar> = HashMap::new();
    for conjunct in conjuncts {
        if let Some((Operation::Equal, [a, b])) = conjunct.as_operation()
            && let (Some(a_id), Some(b_id)) = (a.as_column(), b.as_column())
            && of_right.contains(&a_id) != of_right.contains(&b_id)
            && a.kind() == b.kind()
        {
            twins.extend([(a_id, b), (b_id, a)]);
        }
    }
    for condition in conditions.iter().filter(|condition| condition.columns().all(|id| twins.contains_key(&id))) {
        if let Some(side) = side_of(condition, of_right) {
            let other_side = if side == LEFT { RIGHT } else { LEFT };
            below[other_side].push(condition.replace(&mut |part| twins.get(&part.as_column()?).copied().cloned()));
        }
    }
}

/// Whether `condition` cannot be true when the columns that `is_null` names are NULL.
pub fn rejects_null(condition: &Scalar, is_null: &impl Fn(ColumnId) -> bool) -> bool {
    match condition.as_operation() {
        Some((Operation::And, terms)) => terms.iter().any(|term| rejects_null(term, is_null)),
        Some((Operation::Or, terms)) => terms.iter().all(|term| rejects_null(term, is_null)),
        Some((Operation::IsNotNull | Operation::IsTrue | Operation::IsFalse, [value])) => gives_null(value, is_null),
        _ => gives_null(condition, is_null),
    }
}

fn gives_null(value: &Scalar, is_null: &impl Fn(ColumnId) -> bool) -> bool {
    use Operation as O;
    if let Some(("YEAR" | "QUARTER" | "MONTH" | "WEEK" | "HOUR" | "MINUTE" | "SECOND", [time])) = value.as_function() {
        return gives_null(time, is_null);
    }
    let Some((operation, args)) = value.as_operation() else { return value.as_column().is_some_and(is_null) };
    let is_arithmetic =
        matches!(operation, O::Add | O::Subtract | O::Multiply | O::Divide | O::Negate | O::Mod | O::Floor | O::Ceil);
    let passes_null_on = operation.is_comparison()
        || is_arithmetic
        || matches!(operation, O::Not | O::Like | O::Cast | O::Between | O::Extract);
    passes_null_on && args.iter().any(|arg| gives_null(arg, is_null))
}
