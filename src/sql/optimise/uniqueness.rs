//! The sets of columns that Flink knows to tell a node's rows apart.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::simplify::simplify_condition;
use crate::sql::ast::JoinKind;
use crate::sql::limits::Budget;
use crate::sql::logical::{Aggregate, Column, Join, LEFT, Node, Op, Over, RIGHT, padded_sides};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Scalar};

/// A long chain of joins would multiply them.
pub const MAX_KEYS: usize = 8;

pub fn has_one_row_per_group(aggregate: &Aggregate, budget: &mut Budget) -> bool {
    let grouped: BTreeSet<ColumnId> = aggregate.keys.iter().filter_map(|(_, key)| key.as_column()).collect();
    !grouped.is_empty()
        && aggregate.window.is_none()
        && aggregate.grouping_sets.is_none()
        && are_unique(&aggregate.input, &grouped, budget)
}

/// Columns from both sides of a join count only if those of each side tell its rows apart.
fn are_unique(node: &Node, columns: &BTreeSet<ColumnId>, budget: &mut Budget) -> bool {
    if !unique_keys(node, budget).iter().any(|key| key.is_subset(columns)) {
        return false;
    }
    let (mut below, mut columns) = (node, columns.clone());
    while let Op::Project { input, .. } | Op::Filter { input, .. } = &*below.op {
        if let Op::Project { items, .. } = &*below.op {
            let asked = items.iter().filter(|(column, _)| columns.contains(&column.id));
            columns = asked.filter_map(|(_, value)| passed_on(value)).collect();
        }
        below = input;
    }
    let Op::Join(Join { sides, .. }) = &*below.op else { return true };
    let of_side =
        |side: &Node| side.columns().iter().map(|column| column.id).filter(|id| columns.contains(id)).collect();
    let by_side: [BTreeSet<ColumnId>; 2] = sides.each_ref().map(of_side);
    by_side.iter().any(BTreeSet::is_empty)
        || sides.iter().zip(&by_side).all(|(side, own)| are_unique(side, own, budget))
}

pub fn unique_keys(node: &Node, budget: &mut Budget) -> Vec<BTreeSet<ColumnId>> {
    if !budget.affords(1, node.span) {
        return Vec::new();
    }
    match &*node.op {
        Op::Scan { table, columns } if !table.primary_key.is_empty() => {
            let is_key = |column: &&Column| table.primary_key.iter().any(|key| key.text == *column.name);
            vec![columns.iter().filter(is_key).map(|column| column.id).collect()]
        }
        Op::Project { input, items } => renamed_keys(input, items, budget),
        Op::Filter { input, .. } | Op::Sort { input, .. } | Op::Over(Over { input, .. }) => unique_keys(input, budget),
        Op::Aggregate(aggregate) if aggregate.grouping_sets.is_none() => {
            let key = aggregate.keys.iter().filter(|(_, value)| !value.is_constant()).map(|(column, _)| column.id);
            match &aggregate.window {
                Some(grouped) => {
                    grouped.properties.iter().map(|bound| key.clone().chain([bound.id]).collect()).collect()
                }
                None if aggregate.calls.iter().all(|(_, call)| call.gives_back_a_lone_operand()) => {
                    // Flink drops it if the rows are unique already, and their keys then go on.
                    let mut keys = keys_without_aggregate(aggregate, budget);
                    keys.push(key.collect());
                    keys
                }
                None => vec![key.collect()],
            }
        }
        Op::Join(join) => of_join(join, budget),
        _ => Vec::new(),
    }
}

/// None unless each group has one row.
fn keys_without_aggregate(
    Aggregate { input, keys, calls, .. }: &Aggregate,
    budget: &mut Budget,
) -> Vec<BTreeSet<ColumnId>> {
    let results = calls.iter().filter_map(|(column, call)| Some((column.clone(), call.args.first()?.clone())));
    let found = renamed_keys(input, &keys.iter().cloned().chain(results).collect_vec(), budget);
    let grouped: BTreeSet<ColumnId> = keys.iter().map(|(column, _)| column.id).collect();
    if found.iter().any(|key| key.is_subset(&grouped)) { found } else { Vec::new() }
}

fn renamed_keys(input: &Node, items: &[(Column, Scalar)], budget: &mut Budget) -> Vec<BTreeSet<ColumnId>> {
    budget.spend(items.len());
    let passed = |(column, value): &(Column, Scalar)| Some((passed_on(value)?, column.id));
    let copies: HashMap<ColumnId, Vec<ColumnId>> = items.iter().filter_map(passed).into_group_map();
    keys_of_copies(&unique_keys(input, budget), &copies)
}

/// The `keys` whose columns all have `copies`, in terms of those.
pub fn keys_of_copies(keys: &[BTreeSet<usize>], copies: &HashMap<usize, Vec<usize>>) -> Vec<BTreeSet<usize>> {
    let mut copied = Vec::new();
    for key in keys.iter().filter(|key| key.iter().all(|column| copies.contains_key(column))) {
        let choices = key.iter().map(|column| copies[column].iter().copied()).multi_cartesian_product();
        copied.extend(choices.take(MAX_KEYS).map(BTreeSet::from_iter));
    }
    copied.truncate(MAX_KEYS);
    copied
}

/// `TUMBLE_START(…)` and its kin are only names for a window's properties.
pub fn passed_on(value: &Scalar) -> Option<ColumnId> {
    match value.as_function() {
        Some((name, [property])) if name.ends_with("_START") || name.ends_with("_END") => property.as_column(),
        _ if value.is(Operation::Coalesce) => simplify_condition(value).as_column(),
        _ => value.as_column(),
    }
}

fn of_join(Join { sides, kind, conjuncts, as_of, .. }: &Join, budget: &mut Budget) -> Vec<BTreeSet<ColumnId>> {
    let left = unique_keys(&sides[LEFT], budget);
    if matches!(kind, JoinKind::Semi | JoinKind::Anti) {
        return left;
    }
    let right = if as_of.is_some() { Vec::new() } else { unique_keys(&sides[RIGHT], budget) };
    let equalities = conjuncts.iter().filter(|conjunct| conjunct.is(Operation::Equal));
    let compared: HashSet<ColumnId> = equalities.flat_map(Scalar::args).filter_map(Scalar::as_column).collect();
    let matches_once = |keys: &[BTreeSet<ColumnId>]| keys.iter().any(|key| key.iter().all(|id| compared.contains(id)));
    let is_padded = padded_sides(*kind);
    let mut keys = Vec::new();
    if matches_once(&right) && !is_padded[LEFT] {
        keys.extend_from_slice(&left);
    }
    if matches_once(&left) && !is_padded[RIGHT] {
        keys.extend_from_slice(&right);
    }
    keys.extend(itertools::iproduct!(&left, &right).map(|(left, right)| left | right));
    keys.into_iter().take(MAX_KEYS).collect_vec()
}
