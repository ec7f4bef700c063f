//! Where the conditions in and above a join end up, and which outer joins they turn into inner ones.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Optimiser;
use super::simplify::{conditions, junction, simplify_condition, subject};
use crate::sql::ast::JoinKind;
use crate::sql::logical::{Join, LEFT, RIGHT, padded_sides};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Scalar};

impl Optimiser<'_> {
    /// Returns the conditions for each side. Those that have to wait for the join stay in `above`.
    pub(super) fn filters_into_join(&mut self, join: &mut Join, above: &mut Vec<Scalar>) -> [Vec<Scalar>; 2] {
        let of_right: HashSet<ColumnId> = self.columns_of(&join.sides[RIGHT]).iter().map(|column| column.id).collect();
        let mut own = join.conjuncts.iter().flat_map(|conjunct| simplify_condition(conjunct).conjuncts()).collect_vec();
        let compared: HashSet<Scalar> =
            own.iter().filter(|conjunct| conjunct.is(Operation::Equal)).flat_map(Scalar::args).cloned().collect();
        own.retain(|conjunct| !matches!(conjunct.as_operation(), Some((Operation::IsNotNull, [value])) if compared.contains(value)));
        if let Some(simplified) = conditions(above) {
            *above = simplified;
        }
        let plain_tests = without_range_tests(above);
        join.kind = without_needless_padding(join.kind, &plain_tests, &of_right);

        let mut below = [Vec::new(), Vec::new()];
        match join.kind {
            JoinKind::Inner => {
                own.append(above);
                own.extend(implied_for_each_side(&own, &of_right));
                copy_across_keys(&own, &own, &mut below, &of_right);
            }
            JoinKind::Left | JoinKind::Right => {
                let with_literal = |test: &Scalar| {
                    test.as_operation().is_some_and(|(operation, sides)| {
                        operation.is_comparison() && sides.iter().any(|side| side.as_literal().is_some())
                    })
                };
                copy_across_keys(
                    &plain_tests.into_iter().filter(with_literal).collect_vec(),
                    &own,
                    &mut below,
                    &of_right,
                );
            }
            JoinKind::Full | JoinKind::Semi | JoinKind::Anti => {}
        }
        let takes_own = [
            matches!(join.kind, JoinKind::Inner | JoinKind::Right | JoinKind::Semi),
            !matches!(join.kind, JoinKind::Right | JoinKind::Full),
        ];
        move_to_sides(above, &mut below, padded_sides(join.kind).map(|is_padded| !is_padded), &of_right);
        move_to_sides(&mut own, &mut below, takes_own, &of_right);
        own.retain(|conjunct| super::simplify::truth(conjunct) != Some(true));
        join.conjuncts = own;
        below
    }

    /// The kind that `join` gets below a filter.
    pub(super) fn kind_below(&mut self, join: &Join, conjuncts: &[Scalar]) -> JoinKind {
        let of_right = self.columns_of(&join.sides[RIGHT]).iter().map(|column| column.id).collect();
        let plain_tests = without_range_tests(&conditions(conjuncts).unwrap_or_default());
        without_needless_padding(join.kind, &plain_tests, &of_right)
    }
}

/// The one side of a join that `value` is about: [`LEFT`] or [`RIGHT`].
pub fn side_of(value: &Scalar, of_right: &HashSet<ColumnId>) -> Option<usize> {
    value.columns().map(|id| if of_right.contains(&id) { RIGHT } else { LEFT }).all_equal_value().ok()
}

/// Flink makes one test of a range out of several comparisons of a value, and its rules for joins do not know that test.
fn without_range_tests(conjuncts: &[Scalar]) -> Vec<Scalar> {
    let tests_by_subject = conjuncts.iter().filter_map(subject).counts();
    let is_range_test = |conjunct: &Scalar| {
        subject(conjunct).is_some_and(|tested| tests_by_subject[tested] > 1) || has_range_as_alternative(conjunct)
    };
    conjuncts.iter().filter(|conjunct| !is_range_test(conjunct)).cloned().collect()
}

fn has_range_as_alternative(condition: &Scalar) -> bool {
    let Some((Operation::Or, alternatives)) = condition.as_operation() else { return false };
    let is_range = |term: &Scalar| subject(term).is_some() && (term.is(Operation::And) || term.is(Operation::Or));
    !alternatives.iter().filter_map(subject).all_unique()
        || alternatives.iter().any(|term| is_range(term) || has_range_as_alternative(term))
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
        match side_of(&condition, of_right) {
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
