//! What Flink leaves of the conditions of a filter.
//!
//! It has two kinds of test of a value: a comparison, and a search in a list or a range. It always merges comparisons
//! with each other. It merges searches only if the filter tests nothing else, or if a search remains anyway.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use super::operands::cast_to_one_type;
use super::simplify::{junction, negate, simplify_condition, truth};
use super::values::{Passing, is_not_null, let_null_pass, narrowed, never_hold, passing, subject};
use crate::sql::operation::Operation;
use crate::sql::scalar::Scalar;
use crate::sql::types::Kind;

/// More tests of one value are not compared with each other.
const MAX_COMPARED_TESTS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// BETWEEN and IN are still comparisons.
    AsWritten,
    Simplified,
}

/// For one clause as it is written. `None` if no row can pass.
pub fn conditions_of_clause(conjuncts: &[Scalar]) -> Option<Vec<Scalar>> {
    remaining(&conjuncts.iter().map(with_decimals_cast).collect_vec(), Stage::AsWritten)
}

/// Flink widens a decimal for `=` and `<>`, and then does not connect that test with a list or a `>` on the decimal.
fn with_decimals_cast(condition: &Scalar) -> Scalar {
    condition.replace(&mut |part| match part.as_operation()? {
        (Operation::Equal | Operation::NotEqual, [value, literal])
            if matches!(value.kind(), Kind::Decimal(..)) && literal.as_number().is_some() =>
        {
            let [value, _] = cast_to_one_type([value, literal]);
            Some(part.with_args(vec![value, literal.clone()]))
        }
        _ => None,
    })
}

/// For conjuncts that come from one or more simplified clauses. `None` if no row can pass.
pub fn conditions(conjuncts: &[Scalar]) -> Option<Vec<Scalar>> {
    remaining(conjuncts, Stage::Simplified)
}

/// Flink keeps such a test as a part of the search, though it drops no more rows.
pub fn needless_null_tests(conjuncts: &[Scalar]) -> HashSet<Scalar> {
    let of_subject = |tests: Vec<Scalar>| {
        let (for_null, others): (Vec<_>, Vec<_>) = tests.into_iter().partition(|test| test.is(Operation::IsNotNull));
        if let_null_pass(&others) { Vec::new() } else { for_null }
    };
    by_subject(conjuncts).into_values().flat_map(of_subject).collect()
}

/// Flink's rules for joins, and those that draw on the filters below, do not look into a search.
pub fn without_searches(conjuncts: &[Scalar]) -> Vec<Scalar> {
    let mut searches = HashSet::new();
    for tests in by_subject(conjuncts).into_values() {
        let comparisons = match passing(&tests) {
            Passing::Several if !tests.iter().all(|test| test.is(Operation::IsNull)) => Vec::new(),
            _ => comparisons_among(&tests, Stage::Simplified),
        };
        let comparisons: HashSet<Scalar> = comparisons.into_iter().collect();
        searches.extend(tests.into_iter().filter(|test| !comparisons.contains(test)));
    }
    conjuncts.iter().filter(|test| !searches.contains(*test) && !has_search_as_choice(test)).cloned().collect()
}

fn has_search_as_choice(condition: &Scalar) -> bool {
    let Some((Operation::Or, choices)) = condition.as_operation() else { return false };
    let is_search = |term: &Scalar| subject(term).is_some() && (term.is(Operation::And) || term.is(Operation::Or));
    !choices.iter().filter_map(subject).all_unique()
        || choices.iter().any(|choice| is_search(choice) || has_search_as_choice(choice))
}

fn by_subject(conjuncts: &[Scalar]) -> IndexMap<Scalar, Vec<Scalar>> {
    let mut tests: IndexMap<Scalar, Vec<Scalar>> = IndexMap::new();
    for conjunct in conjuncts {
        if let Some(subject) = subject(conjunct) {
            tests.entry(subject.clone()).or_default().push(conjunct.clone());
        }
    }
    tests
}

fn remaining(conjuncts: &[Scalar], stage: Stage) -> Option<Vec<Scalar>> {
    let all =
        junction(Operation::And, conjuncts.iter().map(|conjunct| as_filter(&simplify_condition(conjunct))).collect());
    let conjuncts = with_narrowed_choices(&all.conjuncts());
    let asserted: HashSet<&Scalar> = conjuncts.iter().collect();
    let is_denied_too = |conjunct: &Scalar| matches!(conjunct.as_operation(), Some((Operation::Not, [denied])) if asserted.contains(denied));
    if asserted.contains(&Scalar::boolean(false)) || conjuncts.iter().any(is_denied_too) {
        return None;
    }
    let tests = by_subject(&conjuncts);
    let merges_searches = tests.values().any(|tests| tests.len() == conjuncts.len() || stays_a_search(tests));
    let mut merged: HashMap<Scalar, Option<Scalar>> = HashMap::new();
    for tests in tests.into_values().filter(|tests| tests.len() > 1) {
        let tests = if merges_searches { tests } else { merged_comparisons(&tests, stage)? };
        match passing(&tests) {
            Passing::Nothing => return None,
            Passing::AsFor(comparison) => {
                merged.extend(tests.iter().map(|test| (test.clone(), None)));
                merged.insert(tests[0].clone(), Some(comparison));
            }
            Passing::Several => {
                // What a written comparison settles is left as a test for NULL, which the search takes in.
                let leaves_null_test = stage == Stage::AsWritten && !tests.iter().any(|test| test.is(Operation::Or));
                let left_of = |test: &Scalar| {
                    subject(test).filter(|_| leaves_null_test || test.is(Operation::IsNotNull)).map(is_not_null)
                };
                merged.extend(implied_by_the_others(tests).into_iter().map(|test| (test.clone(), left_of(&test))));
            }
        }
    }
    let has_asserted_choice = |conjunct: &Scalar| {
        conjunct.is(Operation::Or)
            && subject(conjunct).is_none()
            && conjunct.args().iter().any(|choice| asserted.contains(choice))
    };
    let left = conjuncts.iter().filter_map(|conjunct| merged.remove(conjunct).unwrap_or(Some(conjunct.clone())));
    Some(left.filter(|conjunct| truth(conjunct).is_none() && !has_asserted_choice(conjunct)).collect())
}

/// In an OR on several values, Flink takes the comparisons beside it as known.
fn with_narrowed_choices(conjuncts: &[Scalar]) -> Vec<Scalar> {
    let has_choices = |conjunct: &Scalar| conjunct.is(Operation::Or) && subject(conjunct).is_none();
    if !conjuncts.iter().any(has_choices) {
        return conjuncts.to_vec();
    }
    let known = by_subject(&without_searches(conjuncts));
    let narrow = |choice: &Scalar| match subject(choice).and_then(|tested| known.get(tested)) {
        Some(known) if known.len() <= MAX_COMPARED_TESTS => narrowed(choice, known),
        _ => choice.clone(),
    };
    let of_conjunct = |conjunct: &Scalar| {
        if has_choices(conjunct) {
            junction(Operation::Or, conjunct.args().iter().map(narrow).collect())
        } else {
            conjunct.clone()
        }
    };
    junction(Operation::And, conjuncts.iter().map(of_conjunct).collect()).conjuncts()
}

/// Flink counts `IS NOT NULL` as one more part of a search.
fn stays_a_search(tests: &[Scalar]) -> bool {
    let tests_for_null = |test: &Scalar| test.is(Operation::IsNull) || test.is(Operation::IsNotNull);
    match passing(tests) {
        _ if tests.iter().any(tests_for_null) => tests.len() > 1,
        Passing::Several => true,
        Passing::Nothing | Passing::AsFor(_) => false,
    }
}

/// Those of `tests` that merge where searches do not. `None` if they never hold.
fn merged_comparisons(tests: &[Scalar], stage: Stage) -> Option<Vec<Scalar>> {
    let mut comparisons = comparisons_among(tests, stage);
    if never_hold(&comparisons) {
        return None;
    }
    // A `<>` goes only if what stands before it rules its value out.
    let mut earlier: Vec<Scalar> = Vec::new();
    comparisons.retain(|test| {
        let merges = !test.is(Operation::NotEqual) || never_hold(&[earlier.as_slice(), &[negate(test)]].concat());
        if earlier.len() < MAX_COMPARED_TESTS {
            earlier.push(test.clone());
        }
        merges
    });
    Some(comparisons)
}

fn comparisons_among(tests: &[Scalar], stage: Stage) -> Vec<Scalar> {
    if stage == Stage::AsWritten && !tests.iter().all(|test| test.is(Operation::Or)) {
        return tests.to_vec();
    }
    let is_lower_end = |test: &Scalar| test.is(Operation::Greater) || test.is(Operation::GreaterOrEqual);
    let is_upper_end = |test: &Scalar| test.is(Operation::Less) || test.is(Operation::LessOrEqual);
    let ends = tests.iter().tuple_windows().filter(|(low, high)| is_lower_end(low) && is_upper_end(high));
    let ends: HashSet<&Scalar> = ends.flat_map(<[_; 2]>::from).collect();
    tests.iter().filter(|test| !test.is(Operation::Or) && !ends.contains(test)).cloned().collect()
}

fn implied_by_the_others(mut tests: Vec<Scalar>) -> Vec<Scalar> {
    let mut implied = Vec::new();
    if tests.len() <= MAX_COMPARED_TESTS {
        for position in (0..tests.len()).rev() {
            let mut others = tests.clone();
            let test = others.remove(position);
            if !let_null_pass(&others) && never_hold(&[others, vec![negate(&test)]].concat()) {
                implied.push(tests.remove(position));
            }
        }
    }
    implied
}

/// In a filter, NULL is as good as false.
fn as_filter(condition: &Scalar) -> Scalar {
    match condition.as_operation() {
        Some((Operation::And, terms)) => junction(Operation::And, terms.iter().map(as_filter).collect()),
        Some((operation, sides)) if operation.is_comparison() && sides.iter().any(Scalar::is_null) => {
            Scalar::boolean(false)
        }
        Some((Operation::IsTrue, [tested])) => as_filter(tested),
        Some((Operation::IsFalse, [tested])) => negate(tested),
        Some((Operation::Or, _)) if subject(condition).is_some() => match passing(std::slice::from_ref(condition)) {
            Passing::Nothing => Scalar::boolean(false),
            Passing::AsFor(comparison) => comparison,
            Passing::Several => condition.clone(),
        },
        _ if condition.is_null() => Scalar::boolean(false),
        _ => condition.clone(),
    }
}
