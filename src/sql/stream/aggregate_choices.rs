//! The choices between plans that Flink makes for an aggregate.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Builder;
use super::accumulators::Sums;
use super::calc::{Branch, Needed, Stream, columns_in};
use super::calls_on_keys::key_in_place_of;
use super::choices::{Choice, without_calcs};
use super::costs::has_guessed_selectivity;
use super::graph::{Feature, Kind, Operator, OperatorId, State};
use super::layout::{Calls, Layout, plain_column};
use crate::base::source::Span;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::logical::{Aggregate, AggregateCall, Column, Lifetime, Node, Op, is_plain_copy};
use crate::sql::optimise::simplify::simplify;
use crate::sql::optimise::uniqueness::has_one_row_per_group;
use crate::sql::scalar::{Fingerprint, Scalar};

/// An aggregate with its keys in another order, which is cheaper only together with what follows.
pub struct Twin {
    pub id: OperatorId,
    /// Where the usual one has each of its columns.
    pub places: Vec<usize>,
}

impl Builder {
    /// Without a projection between two aggregates, the hint of the upper one reaches the lower one too.
    pub(super) fn note_hint_above_aggregate(&mut self, aggregate: &Aggregate, span: Span) {
        let mut below = &aggregate.input;
        let mut select_list = None;
        while let Op::Project { input, .. } | Op::Filter { input, .. } = &*below.op {
            if let Op::Project { items, .. } = &*below.op {
                select_list = Some(items);
            }
            below = input;
        }
        if aggregate.lifetime != Lifetime::OfPlatform
            && matches!(&*below.op, Op::Aggregate(lower) if lower.lifetime == Lifetime::OfPlatform)
        {
            let own = self.columns_of(below);
            if select_list.is_none_or(|items| is_plain_copy(items, &own)) {
                self.note_choice_on(span, Choice::InheritedHint, aggregate.lifetime);
            }
        }
    }

    /// A sum of values that are never NULL can do without its count, at the same cost. Flink keeps the written form,
    /// unless the cost of its input is still in flux: that of a subquery on filtered rows, or of an aggregate on them
    /// that another filter or no Calc follows. A sum of a constant goes either way too, and so does one beside
    /// `MAX(key)` or its kin.
    pub(super) fn note_sums_without_nulls(
        &mut self,
        stream: &Stream,
        aggregate: &Aggregate,
        calls: &Calls,
        span: Span,
    ) {
        let [branch] = stream.0.as_slice() else { return };
        let is_never_null = |term: &Scalar| !term.data_type.nullable;
        let may_lose_its_count =
            |call: &AggregateCall| call.function == AggregateFunction::Sum && call.args.iter().all(is_never_null);
        if !self.operators[branch.from].changes.updates()
            || calls.sums == Sums::FromZero && aggregate.window.is_none()
            || !calls.read().iter().any(|(_, call)| may_lose_its_count(call))
        {
            return;
        }
        let needs_no_calc = branch.values.values().all(|operand| operand.as_column().is_some());
        let below = without_calcs(&aggregate.input);
        let is_in_flux = match &*below.op {
            Op::Aggregate(_) => is_filtered(below) && (needs_no_calc || !branch.filter.is_empty()),
            Op::Join(join) => is_filtered(below) && join.is_subquery(),
            _ => false,
        };
        let sums_a_constant = calls.read().iter().flat_map(|(_, call)| &call.args).any(|term| stream.is_fixed(term));
        let has_call_on_key = aggregate.calls.iter().any(|(_, call)| key_in_place_of(call, aggregate).is_some());
        if is_in_flux || sums_a_constant || has_call_on_key {
            self.note_choice(span, Choice::SumWithoutNulls);
        }
    }

    /// For an aggregate that the graph leaves out.
    pub(super) fn note_removal(&mut self, stream: &Stream, aggregate: &Aggregate, calls: &Calls, span: Span) {
        self.note_filtered_aggregate_below(stream, span);
        let takes_a_hint = |operator: &Operator| matches!(operator.kind, Kind::Aggregate | Kind::Join);
        if aggregate.lifetime != Lifetime::OfPlatform && self.operators.iter().any(takes_a_hint) {
            let below = stream.0.iter().map(|branch| (self.operators[branch.from].kind, branch.filter.is_empty()));
            self.note_choice_on(span, Choice::StrayHint, (aggregate.lifetime, below.collect_vec()));
        }
        let reads_a_table = stream.0.iter().all(|branch| self.operators[branch.from].kind == Kind::Source);
        let follows_another = matches!(*without_calcs(&aggregate.input).op, Op::Aggregate(_));
        if (!reads_a_table || follows_another)
            && calls.written.iter().any(|(_, call)| !call.gives_back_a_lone_operand())
        {
            self.note_choice(span, Choice::UnreadAggregate);
        }
    }

    /// Such a filter could also stand above the aggregate, at the same cost. That leads Flink to the other order of
    /// the keys if it can only guess how many rows pass, or if another aggregate follows.
    pub(super) fn note_filter_on_keys(
        &mut self,
        id: OperatorId,
        input: &Branch,
        keys: &[&(Column, Scalar)],
        span: Span,
    ) {
        let grouped = keys.iter().filter_map(|(_, key)| input.resolve(key).as_column()).collect_vec();
        let tested: BTreeSet<usize> = input.filter.iter().flat_map(Scalar::columns).collect();
        if tested.is_empty() || !tested.iter().all(|column| grouped.contains(column)) {
            return;
        }
        self.filtered_by_keys.insert(id);
        if input.filter.iter().any(has_guessed_selectivity) {
            self.note_choice(span, Choice::KeyOrder);
        }
    }

    pub(super) fn note_filtered_aggregate_below(&mut self, stream: &Stream, span: Span) {
        if stream.0.iter().any(|branch| self.filtered_by_keys.contains(&branch.from)) {
            self.note_choice(span, Choice::KeyOrder);
        }
    }

    /// Once the `filtered` aggregate is gone, a test can merge with one below it, or move past a join or an aggregate.
    pub(super) fn note_filter_after_removal(&mut self, filtered: &Node, stream: &Stream, tests: &[Scalar], span: Span) {
        let (Op::Aggregate(aggregate), [branch]) = (&*filtered.op, stream.0.as_slice()) else { return };
        let can_move = |test: &Scalar| match &*without_calcs(&aggregate.input).op {
            Op::Aggregate(lower) => branch.resolve(test).columns().all(|position| position < lower.keys.len()),
            other => matches!(other, Op::Join(_)),
        };
        let tested_below = columns_in(&branch.filter);
        let can_merge = |test: &Scalar| branch.resolve(test).columns().any(|column| tested_below.contains(&column));
        if tests.iter().any(|test| can_move(test) || can_merge(test))
            && aggregate.calls.iter().all(|(_, call)| call.gives_back_a_lone_operand())
            && has_one_row_per_group(aggregate, &mut self.budget)
        {
            self.note_choice(span, Choice::FilterAfterRemovedAggregate);
        }
    }

    pub(super) fn note_twin(&mut self, usual: &Stream, twin: &Stream) {
        let ([usual], [twin]) = (usual.0.as_slice(), twin.0.as_slice()) else { return };
        let places =
            twin.values.iter().filter_map(|(id, value)| Some((value.as_column()?, usual.values.get(id)?.as_column()?)));
        let places = places.sorted().map(|(_, place)| place).collect();
        self.twins.entry(usual.from).or_insert(Twin { id: twin.from, places });
    }

    /// For a filter on such a call, which the other plan applies before the aggregate.
    pub(super) fn note_results_like_keys(&mut self, result: &Stream, aggregate: &Aggregate) {
        let like_keys = aggregate.calls.iter().filter(|(_, call)| key_in_place_of(call, aggregate).is_some());
        for branch in &result.0 {
            let places = like_keys.clone().filter_map(|(column, _)| branch.values.get(&column.id)?.as_column());
            self.results_like_keys.insert(branch.from, places.collect());
        }
    }

    /// Flink knows that such a result is the key, even where it keeps the call.
    pub(super) fn note_grouping_by_results_like_keys(&mut self, stream: &Stream, aggregate: &Aggregate, span: Span) {
        for branch in &stream.0 {
            let Some(places) = self.results_like_keys.get(&branch.from) else { continue };
            let mut grouped = aggregate.keys.iter().filter_map(|(_, key)| branch.resolve(key).as_column());
            if grouped.any(|column| places.contains(&column)) {
                self.note_choice(span, Choice::CallOnKey);
            }
        }
    }

    /// Flink drops a DISTINCT in a branch of a union if another one follows.
    pub(super) fn note_distinct_in_union(&mut self, stream: &Stream, calls: &Calls, span: Span) {
        let is_distinct = |branch: &Branch| {
            let from = &self.operators[branch.from];
            from.kind == Kind::Aggregate && from.state.as_ref().is_some_and(|state| state.calls.is_empty())
        };
        if stream.0.len() > 1 && calls.read().is_empty() && stream.0.iter().any(is_distinct) {
            self.note_choice(span, Choice::DistinctInUnion);
        }
    }

    /// Flink drops a column that is only counted from the projection below, but makes none if that takes all columns.
    pub(super) fn note_counted_columns(&mut self, aggregate: &Aggregate, span: Span) {
        let Op::Project { input, items } = &*aggregate.input.op else { return };
        let read: Needed = items.iter().filter_map(|(_, operand)| operand.as_column()).collect();
        let counted: Needed = aggregate.counted_as_rows.iter().filter_map(Scalar::as_column).collect();
        if !counted.is_subset(&read)
            && self.columns_of(input).iter().all(|column| read.contains(&column.id) || counted.contains(&column.id))
        {
            self.note_choice(span, Choice::CountedColumn);
        }
    }

    pub(super) fn note_repeated_operands(&mut self, stream: &Stream, layout: &Layout, span: Span) {
        let [branch] = stream.0.as_slice() else { return };
        let columns: Option<Vec<usize>> = layout.wanted.iter().map(|(_, value)| plain_column(branch, value)).collect();
        if columns.is_some_and(|columns| !columns.iter().all_unique()) {
            self.note_choice(span, Choice::RepeatedOperand);
        }
    }

    pub(super) fn note_filter_on_results_like_keys(&mut self, from: OperatorId, filter: &[Scalar], span: Span) {
        let Some(places) = self.results_like_keys.get(&from) else { return };
        let is_on_one = |condition: &Scalar| condition.columns().any(|column| places.contains(&column));
        if filter.iter().any(is_on_one) {
            self.note_choice(span, Choice::CallOnKey);
        }
    }

    pub(super) fn note_repeated_keys(&mut self, stream: &Stream, aggregate: &Aggregate, span: Span) {
        let [branch] = stream.0.as_slice() else { return };
        let columns =
            aggregate.keys.iter().filter_map(|(_, key)| simplify(&branch.resolve(key), &|_| false).as_column());
        if aggregate.window.is_none() && !columns.collect_vec().into_iter().all_unique() {
            self.note_choice(span, Choice::RepeatedKey);
        }
    }

    /// Flink can split sums, counts and extremes in two, and work out a part on each side of an inner join.
    pub(super) fn note_join_below(&mut self, stream: &Stream, aggregate: &Aggregate, calls: &Calls, span: Span) {
        use AggregateFunction::{Count, Max, Min, Sum};
        let [branch] = stream.0.as_slice() else { return };
        let Operator { kind: Kind::Join, state: Some(State { stores, .. }), inputs, .. } = &self.operators[branch.from]
        else {
            return;
        };
        let is_inner = stores.iter().all(|store| !store.features.contains(&Feature::MatchCount));
        let can_split = |call: &AggregateCall| {
            matches!(call.function, Sum | Count | Min | Max)
                && !call.distinct
                && call.operands().all(|operand| branch.resolve(operand).as_column().is_some())
        };
        let join_key = &self.join_keys[&branch.from];
        let is_joined_on =
            |key: &Scalar| branch.resolve(key).as_column().is_some_and(|position| join_key.contains(&position));
        let has_unique_side = stores.iter().any(|store| store.features.contains(&Feature::SingleRowPerKey));
        let has_filter = inputs.iter().any(|id| self.has_filter(*id));
        let is_worth_it = has_unique_side && has_filter
            || join_key.is_empty()
            || calls.read().is_empty()
            || aggregate.keys.iter().any(|(_, key)| is_joined_on(key));
        if is_inner && is_worth_it && calls.read().iter().all(|(_, call)| can_split(call)) {
            let keys = aggregate.keys.iter().map(|(_, key)| key);
            let operands = keys.chain(calls.written.iter().flat_map(|(_, call)| call.operands())).collect_vec();
            let footing = self.footing(stream, operands);
            let grounds = (footing, self.selectivity(&aggregate.input), aggregate.keys.len(), functions(calls));
            self.note_choice_on(span, Choice::AggregateBeforeJoin, grounds);
        }
    }

    fn has_filter(&self, id: OperatorId) -> bool {
        let Operator { kind, inputs, rows, .. } = &self.operators[id];
        *kind == Kind::Calc && inputs.iter().all(|input| self.operators[*input].rows != *rows)
    }

    /// Flink may then keep a window's calls that nothing reads.
    pub(super) fn note_unread_calls_above_guessed_filter(&mut self, stream: &Stream, calls: &Calls, span: Span) {
        let has_guessed_filter = stream.0.iter().flat_map(|branch| &branch.filter).any(has_guessed_selectivity);
        if has_guessed_filter && calls.read().len() < calls.written.len() {
            self.note_choice_on(span, Choice::UnreadAggregate, functions(calls));
        }
    }

    /// Flink rewrites some calls into others, in ways that are modelled only as far as "the same again".
    pub(super) fn note_rewrites(&mut self, calls: &[&(Column, AggregateCall)], aggregate: &Aggregate, span: Span) {
        let has = |function: AggregateFunction, args: &[Scalar]| {
            let is_counted_as_rows = args.iter().all(|arg| !arg.data_type.nullable);
            let is_alike = |call: &AggregateCall| call.args == args || call.args.is_empty() && is_counted_as_rows;
            calls.iter().any(|(_, call)| call.function == function && is_alike(call))
        };
        let is_rewritten = |call: &AggregateCall| match call.function {
            AggregateFunction::Avg => {
                has(AggregateFunction::Sum, &call.args) && has(AggregateFunction::Count, &call.args)
            }
            _ => call.function.is_always_rewritten(),
        };
        if calls.iter().any(|(_, call)| is_rewritten(call))
            || aggregate.grouping_sets.is_some() && calls.iter().any(|(_, call)| call.distinct)
        {
            let shape = calls
                .iter()
                .map(|(_, call)| {
                    (
                        &call.function,
                        call.distinct,
                        is_rewritten(call),
                        call.args.iter().map(|arg| &arg.data_type).collect_vec(),
                    )
                })
                .collect_vec();
            self.doubt(span, "how Flink rewrites these aggregate functions", shape);
        }
    }
}

/// With whether anything reads each.
fn functions(calls: &Calls) -> Fingerprint {
    let written = calls.written.iter();
    Fingerprint::of(
        written.map(|(column, call)| (&call.function, call.distinct, calls.needed.contains(&column.id))).collect_vec(),
    )
}

fn is_filtered(node: &Node) -> bool {
    matches!(*node.op, Op::Filter { .. }) || node.op.inputs().iter().any(is_filtered)
}
