//! Warnings for jobs that Flink starts, and that then grow, stall or go wrong.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::Builder;
use super::calc::{Input, Stream};
use super::choices::Choice;
use super::graph::{Kind, Operator, OperatorId, SlotName, State};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::base::text::quoted_list;
use crate::sql::StateTtl;
use crate::sql::logical::Lifetime;
use crate::sql::scalar::Scalar;

impl Builder {
    /// For state that the platform's TTL reaches. `keeps` says what is kept, and `edit` what bounds it.
    pub(super) fn warn_of_growing_state(&mut self, lifetime: Lifetime, span: Span, keeps: &str, edit: &str) {
        match (lifetime, self.state_ttl) {
            (Lifetime::Limited, _) | (Lifetime::OfPlatform, StateTtl::After(_)) => {}
            (Lifetime::Unlimited, _) | (Lifetime::OfPlatform, StateTtl::Never) => {
                self.report(Rule::UnboundedState, span, format!("{keeps}, and nothing lets that expire"), edit);
            }
            (Lifetime::OfPlatform, StateTtl::NotStated) => {
                let message = format!("{keeps}, until the platform lets that expire, if it does");
                let hint = format!("{edit}\nif you know the platform's TTL, state it in the environment's `stateTtl`");
                self.report(Rule::UnboundedState, span, message, hint);
            }
        }
    }

    /// For an operator that gives its results when the watermark passes.
    pub(super) fn warn_of_idle_partitions(&mut self, inputs: &[OperatorId], operator: &str) {
        let mut pending = inputs.to_vec();
        let mut seen = HashSet::new();
        while !self.sources_that_may_stall.is_empty()
            && let Some(id) = pending.pop()
        {
            self.budget.spend(1);
            pending.extend(self.operators[id].inputs.iter().filter(|input| seen.insert(**input)));
            if let Some(table) = self.sources_that_may_stall.remove(&id) {
                let message =
                    format!("while one partition of `{}` gets no records, the {operator} gives no results", table.text);
                self.report(Rule::IdlePartition, table.span, message, Rule::IdlePartition.advice());
            }
        }
    }

    /// For an operator that finds the row to take back by those of its columns that `is_compared` names.
    pub(super) fn warn_of_unrepeatable_values(
        &mut self,
        input: &Input,
        is_compared: impl Fn(usize) -> bool,
        consequence: &str,
    ) {
        let mut values = input.from.iter().filter_map(|id| self.unrepeatable.get(id)).flatten();
        if let Some((_, span)) = values.find(|(position, _)| is_compared(*position)).copied() {
            let message = format!("this value is another one when its row is updated or deleted, so {consequence}");
            self.report(Rule::UnrepeatableUpdate, span, message, "leave it out, or use a value that is in the data");
        }
    }

    /// For a side of a join, which files its rows under the shortest upsert key. Among equals, Flink picks by chance.
    pub(super) fn warn_of_random_upsert_key(&mut self, side: &Input, span: Span) {
        let shortest = side.keys.iter().min_set_by_key(|key| key.len());
        let types = |key: &&BTreeSet<usize>| key.iter().map(|position| &side.row[*position].data_type).collect_vec();
        if !shortest.iter().map(types).all_equal() {
            let message =
                "Flink 1.20 stores a side of this join under one of two keys, by chance, so any resume can fail";
            let hint =
                "give the joined columns one type on both sides, and pass each key column of that side on only once";
            self.report(Rule::DoubtfulQuery, span, message, hint);
            self.note_choice_for_any_edit(span, Choice::RandomUpsertKey);
        }
    }

    /// `conditions` filter updates.
    pub(super) fn warn_of_unrepeatable_filter(&mut self, conditions: &[Scalar]) {
        if let Some(condition) = conditions.iter().find(|condition| condition.is_volatile() && !condition.is_unknown())
        {
            let message = "this condition can pass a row and later drop its update or deletion, so the old row stays in the results";
            self.report(Rule::UnrepeatableUpdate, condition.span, message, "compare with a value that is in the data");
        }
    }

    /// `key` has the values that go into the sink's key.
    pub(super) fn warn_of_another_key(&mut self, stream: &Stream, key: &[Scalar], sink: &str, span: Span) {
        let [branch] = stream.0.as_slice() else { return };
        let operator = &self.operators[branch.from];
        let read: BTreeSet<usize> =
            key.iter().flat_map(|value| branch.resolve(value).columns().collect_vec()).collect();
        let lacking = columns_that_a_key_lacks(operator, &read);
        if !lacking.is_empty() {
            let lacking = quoted_list(&lacking);
            let message =
                format!("the key of `{sink}` lacks {lacking}, so rows that differ only there overwrite each other");
            self.report(
                Rule::SinkKey,
                span,
                message,
                format!("add {lacking} to the sink's key, or group by that key alone"),
            );
        } else if has_several_rows_per_partition(operator, &read) {
            let message =
                format!("the Top-N gives several rows for each key of `{sink}`, and they overwrite each other");
            self.report(Rule::SinkKey, span, message, "select the row's number, and add it to the sink's key");
        }
    }
}

/// Only columns that the user has named count. An expression mostly follows from those, and a sink that lacks the
/// window's bounds is meant to hold the latest window.
fn columns_that_a_key_lacks<'a>(operator: &'a Operator, key: &BTreeSet<usize>) -> Vec<&'a str> {
    let keeps_rows_apart = operator.changes.updates() || operator.kind == Kind::WindowAggregate;
    let lacking_of = |own: &BTreeSet<usize>| {
        let slots = own.difference(key).map(|position| &operator.row[*position]);
        let named = slots.filter(|slot| !slot.mark.is_window_bound()).filter_map(|slot| match &slot.name {
            SlotName::Written(name) if !name.is_empty() && !name.starts_with("EXPR$") => Some(&**name),
            SlotName::Written(_) | SlotName::Described(_) => None,
        });
        named.collect_vec()
    };
    let lacking = operator.keys.iter().map(lacking_of).collect_vec();
    if keeps_rows_apart && lacking.iter().all(|names| !names.is_empty()) {
        lacking.into_iter().next().unwrap_or_default()
    } else {
        Vec::new()
    }
}

/// A Top-1, or a Top-N that gives its row's number, has a key of its own.
fn has_several_rows_per_partition(operator: &Operator, key: &BTreeSet<usize>) -> bool {
    let (Kind::Rank, Some(State { key: Some(partition), .. })) = (operator.kind, &operator.state) else { return false };
    let is_of_partition =
        |position: &usize| partition.iter().any(|slot| slot.meaning == operator.row[*position].meaning);
    operator.keys.is_empty() && operator.changes.updates() && key.iter().all(is_of_partition)
}
