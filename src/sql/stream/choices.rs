//! Where Flink picks one of several plans by their costs. The graph gets the usual one, and a note of the choice.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use itertools::Itertools;

use super::Builder;
use super::calc::{Branch, Needed, Stream};
use super::graph::{Feature, Kind, Operator, OperatorId, State};
use super::layout::Calls;
use crate::base::source::Span;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::ast::JoinKind;
use crate::sql::family::Families;
use crate::sql::logical::{Aggregate, AggregateCall, Column, Join, LEFT, Lifetime, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::optimise::repeated_tests::RepeatedTest;
use crate::sql::optimise::simplify::simplify;
use crate::sql::scalar::{ColumnId, Fingerprint, Scalar, total_size};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub enum Choice {
    #[strum(to_string = "a join without a key")]
    JoinWithoutKey,
    #[strum(to_string = "which column a join keeps of a side that nothing reads")]
    UnreadJoinSide,
    #[strum(to_string = "the order in which Flink joins an aggregate's columns")]
    JoinedKeyOrder,
    #[strum(to_string = "where Flink computes a constant beside OVER")]
    ConstantBesideOver,
    #[strum(to_string = "which columns a sort keeps")]
    SortedColumns,
    #[strum(to_string = "grouping sets in a window")]
    WindowWithGroupingSets,
    #[strum(to_string = "what Flink keeps of an operand that no aggregate needs")]
    UnreadOperand,
    #[strum(to_string = "an aggregate that does not follow its window function directly")]
    AttachedWindow,
    #[strum(to_string = "a query that can give no row")]
    EmptyInput,
    /// Its outcome shows only after the rewrites that fold conditions.
    #[strum(to_string = "whether Flink sees that a condition always or never holds")]
    LateFolding,
    #[strum(to_string = "an aggregate of the group's own key")]
    CallOnKey,
    #[strum(to_string = "whether Flink keeps a key that a filter has fixed")]
    ConstantKey,
    #[strum(to_string = "whether Flink aggregates before this join")]
    AggregateBeforeJoin,
    #[strum(to_string = "where Flink applies the filters around a window")]
    FiltersAroundWindow,
    #[strum(to_string = "how Flink merges two filters on one value")]
    RepeatedTest,
    #[strum(to_string = "the order in which Flink applies two subqueries")]
    SubqueryOrder,
    #[strum(to_string = "whether Flink applies a subquery before the join below it")]
    SubqueryBeforeJoin,
    #[strum(to_string = "whether Flink keeps an aggregate whose results nothing reads")]
    UnreadAggregate,
    #[strum(to_string = "which operator gets the hint of an aggregate that Flink removes")]
    StrayHint,
    #[strum(to_string = "whether a hint reaches the aggregate below its own")]
    InheritedHint,
    #[strum(to_string = "the order of an aggregate's keys")]
    KeyOrder,
    #[strum(to_string = "how Flink sums updates of a column that is never NULL")]
    SumWithoutNulls,
    #[strum(to_string = "two keys of an aggregate that are one column")]
    RepeatedKey,
    #[strum(to_string = "an aggregate that reads one column under two names")]
    RepeatedOperand,
    #[strum(to_string = "whether Flink moves an aggregate's columns before a subquery or after it")]
    ProjectionBesideSubquery,
    #[strum(to_string = "whether Flink drops NULLs before a subquery or after it")]
    FilterBesideSubquery,
    #[strum(to_string = "whether a shifted time stays a time attribute beside OVER")]
    ShiftedTimeBesideOver,
}

pub struct ChoiceMade {
    pub span: Span,
    pub choice: Choice,
    /// Stands for the part of the query that decides it, with the filters and columns that the graph does not show.
    /// Without it, any operator of the job can tip it.
    pub grounds: Option<Fingerprint>,
}

/// An aggregate with its keys in another order, which is cheaper only together with what follows.
pub struct Twin {
    pub id: OperatorId,
    /// Where the usual one has each of its columns.
    pub places: Vec<usize>,
}

impl Builder {
    pub(super) fn note_choice(&mut self, span: Span, choice: Choice) {
        self.graph.choices.push(ChoiceMade { span, choice, grounds: None });
    }

    /// For a choice that goes the same way wherever its `grounds` are the same.
    pub(super) fn note_choice_on(&mut self, span: Span, choice: Choice, grounds: impl Hash) {
        self.graph.choices.push(ChoiceMade { span, choice, grounds: Some(Fingerprint::of((choice, grounds))) });
    }

    /// Stands for what a Calc that gives `values` would cost, and for the columns that it would read.
    pub(super) fn footing<'v>(
        &self,
        stream: &Stream,
        values: impl IntoIterator<Item = &'v Scalar> + Clone,
    ) -> Fingerprint {
        let of_branch = |branch: &Branch| {
            let from = &self.operators[branch.from];
            let shape = |value: &Scalar| {
                let value = branch.resolve(value);
                let is_computed = value.without_casts().as_column().is_none();
                (value.as_column(), is_computed, value.columns().collect::<BTreeSet<_>>())
            };
            let row = from.row.iter().map(|slot| &slot.data_type.kind).collect_vec();
            let tested: BTreeSet<_> = branch.filter.iter().flat_map(Scalar::columns).collect();
            let shapes = values.clone().into_iter().map(shape).collect_vec();
            Fingerprint::of((from.kind, self.projected_sources.contains(&branch.from), row, tested, shapes))
        };
        Fingerprint::of(stream.0.iter().map(of_branch).collect_vec())
    }

    /// For a choice that `node` decides, together with which of its columns are `needed`, and `more`.
    pub(super) fn note_choice_about(
        &mut self,
        span: Span,
        choice: Choice,
        node: &Node,
        needed: &Needed,
        more: impl Hash,
    ) {
        let mut columns = HashMap::new();
        let outline = self.outline(node, &mut columns);
        let needed = needed.iter().filter_map(|id| columns.get(id)).sorted().collect_vec();
        self.note_choice_on(span, choice, (outline, needed, more));
    }

    /// Leaves out the values of literals. `columns` gets what stands for each column.
    fn outline(&mut self, node: &Node, columns: &mut HashMap<ColumnId, Fingerprint>) -> Fingerprint {
        let inputs = node.op.inputs().iter().map(|input| self.outline(input, columns)).collect_vec();
        let values = node.op.values();
        if !self.budget.affords(1 + total_size(values.iter().copied()), node.span) {
            return Fingerprint::of(());
        }
        let terms = values
            .into_iter()
            .flat_map(Scalar::walk)
            .map(|term| (term.callee(), term.as_column().and_then(|id| columns.get(&id))));
        let terms = Fingerprint::of(terms.collect_vec());
        let own = self.columns_of(node);
        for (position, column) in own.iter().enumerate() {
            columns.entry(column.id).or_insert_with(|| Fingerprint::of((position, &column.name, &column.data_type)));
        }
        Fingerprint::of((
            std::mem::discriminant(&*node.op),
            inputs,
            terms,
            own.iter().map(|column| columns[&column.id]).collect_vec(),
        ))
    }

    /// Stands for the share of rows that Flink expects `node` to give, which no projection changes.
    fn selectivity(&mut self, node: &Node) -> Fingerprint {
        let inputs = node.op.inputs().iter().map(|input| self.selectivity(input)).collect_vec();
        let values = node.op.values();
        if !self.budget.affords(1 + total_size(values.iter().copied()), node.span) {
            return Fingerprint::of(());
        }
        if let Op::Project { .. } | Op::Watermark { .. } = *node.op {
            return inputs[0];
        }
        let terms = values.into_iter().flat_map(Scalar::walk).map(Scalar::callee).collect_vec();
        Fingerprint::of((std::mem::discriminant(&*node.op), inputs, terms))
    }

    /// Stands for the operator below an aggregate, and for which steps in between are plain copies. Flink drops those,
    /// and some of its rules apply only then.
    fn way_from_operator(&mut self, stream: &Stream, aggregate: &Aggregate) -> Fingerprint {
        let mut are_copies = Vec::new();
        let mut below = &aggregate.input;
        while let Op::Project { input, .. } | Op::Filter { input, .. } = &*below.op {
            if let Op::Project { items, .. } = &*below.op {
                let columns = self.columns_of(input).into_iter().map(|column| Some(column.id));
                are_copies.push(items.iter().map(|(_, value)| value.as_column()).eq(columns));
            }
            below = input;
        }
        let kinds = stream.0.iter().map(|branch| self.operators[branch.from].kind).collect_vec();
        Fingerprint::of((kinds, are_copies))
    }

    pub(super) fn note_repeated_test(&mut self, RepeatedTest { span, conditions }: RepeatedTest) {
        self.graph.choices.push(ChoiceMade { span, choice: Choice::RepeatedTest, grounds: Some(conditions) });
    }

    pub(super) fn note_stacked_subqueries(&mut self, join: &Join, needed: &Needed, span: Span) {
        let Some(lower) = subquery_join_below(join).filter(|_| is_subquery(join)) else { return };
        match subquery_join_below(lower) {
            None => self.note_choice_about(span, Choice::SubqueryOrder, &join.sides[LEFT], needed, join.kind),
            // An outline for each link of a chain would take time by the square of its length.
            Some(_) => self.note_choice(span, Choice::SubqueryOrder),
        }
    }

    pub(super) fn note_subquery_above_inner_join(&mut self, join: &Join, span: Span) {
        let below = without_calcs(&join.sides[LEFT]);
        if is_subquery(join) && matches!(&*below.op, Op::Join(Join { kind: JoinKind::Inner, as_of: None, .. })) {
            self.note_choice_about(span, Choice::SubqueryBeforeJoin, &join.sides[LEFT], &Needed::new(), join.kind);
        }
    }

    /// `items` are computed before the operator.
    pub(super) fn note_constants_beside_over(&mut self, items: &[(Column, Scalar)], span: Span) {
        let constants = items.iter().enumerate().filter(|(_, (_, value))| value.is_constant());
        let constants = constants.map(|(position, (_, value))| (position, value.callee(), &value.data_type));
        let constants = constants.collect_vec();
        if !constants.is_empty() {
            self.note_choice_on(span, Choice::ConstantBesideOver, (constants, items.len()));
        }
    }

    /// Flink does not end the attribute of a sum that it computes before the operator.
    pub(super) fn note_shifted_time_beside_over(&mut self, items: &[(Column, Scalar)], span: Span) {
        let is_shifted_time = |value: &Scalar| {
            value.kind().is_of(Families::ANY_TIMESTAMP) && (value.is(Operation::Add) || value.is(Operation::Subtract))
        };
        if items.iter().any(|(_, value)| is_shifted_time(value)) {
            self.note_choice(span, Choice::ShiftedTimeBesideOver);
        }
    }

    /// Flink merges the two Calcs unless that drops a test, since it then expects more rows.
    pub(super) fn note_filters_around_window(
        &mut self,
        before: &Stream,
        columns: &[Column],
        after: &Branch,
        span: Span,
    ) {
        let tested = after.filter.iter().flat_map(Scalar::columns).collect_vec();
        if tested.is_empty() {
            return;
        }
        for branch in &before.0 {
            let values = tested.iter().filter_map(|position| branch.values.get(&columns.get(*position)?.id));
            let tested_after: HashSet<usize> = values.flat_map(Scalar::columns).collect();
            if branch.filter.iter().flat_map(Scalar::columns).any(|column| tested_after.contains(&column)) {
                let filters =
                    [&branch.filter, &after.filter].map(|filter| filter.iter().map(Fingerprint::of).collect_vec());
                self.note_choice_on(span, Choice::FiltersAroundWindow, filters);
            }
            if branch.values.values().any(Scalar::is_constant) {
                self.note_choice_on(span, Choice::FiltersAroundWindow, &tested);
            }
        }
    }

    /// Flink may copy or reorder the columns of an aggregate only after the subquery.
    pub(super) fn note_subquery_above_aggregate(&mut self, join: &Join, needed: &Needed, span: Span) {
        let mut below = &join.sides[LEFT];
        let mut moves_a_column = false;
        while let Op::Project { input, .. } | Op::Filter { input, .. } = &*below.op {
            if let Op::Project { items, .. } = &*below.op {
                moves_a_column |= !items.iter().filter_map(|(_, value)| value.as_column()).is_sorted_by(|a, b| a < b);
            }
            below = input;
        }
        if is_subquery(join) && moves_a_column && matches!(*below.op, Op::Aggregate(_)) {
            self.note_choice_about(span, Choice::ProjectionBesideSubquery, &join.sides[LEFT], needed, join.kind);
        }
    }

    /// Flink expects few NULLs, so to drop them before the subquery is hardly worth a Calc.
    pub(super) fn note_weak_filter_beside_subquery(&mut self, join: &Join, left: &Stream, span: Span) {
        let drops_only_nulls = |branch: &Branch| {
            !branch.filter.is_empty() && branch.filter.iter().all(|condition| condition.is(Operation::IsNotNull))
        };
        if is_subquery(join) && left.0.iter().any(drops_only_nulls) {
            self.note_choice(span, Choice::FilterBesideSubquery);
        }
    }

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
            let own = self.columns_of(below).into_iter().map(|column| Some(column.id));
            if select_list.is_none_or(|items| items.iter().map(|(_, value)| value.as_column()).eq(own)) {
                let grounds = Some(Fingerprint::of((Choice::InheritedHint, aggregate.lifetime)));
                self.graph.choices.push(ChoiceMade { span, choice: Choice::InheritedHint, grounds });
            }
        }
    }

    /// A sum of values that are never NULL can do without its count.
    pub(super) fn note_sums_without_nulls(&mut self, stream: &Stream, calls: &Calls, span: Span) {
        let [branch] = stream.0.as_slice() else { return };
        let is_never_null = |term: &Scalar| !term.data_type.nullable;
        let may_lose_its_count =
            |call: &AggregateCall| call.function == AggregateFunction::Sum && call.args.iter().all(is_never_null);
        if self.operators[branch.from].changes.updates()
            && calls.read().iter().any(|(_, call)| may_lose_its_count(call))
        {
            self.note_choice(span, Choice::SumWithoutNulls);
        }
    }

    /// For an aggregate that the graph leaves out.
    pub(super) fn note_removal(&mut self, stream: &Stream, aggregate: &Aggregate, calls: &Calls, span: Span) {
        self.note_constant_keys(stream, aggregate, calls, span);
        let takes_a_hint = |operator: &Operator| matches!(operator.kind, Kind::Aggregate | Kind::Join);
        if aggregate.lifetime != Lifetime::OfPlatform && self.operators.iter().any(takes_a_hint) {
            let below = stream.0.iter().map(|branch| (self.operators[branch.from].kind, branch.filter.is_empty()));
            self.note_choice_on(span, Choice::StrayHint, (aggregate.lifetime, below.collect_vec()));
        }
        if calls.written.iter().any(|(_, call)| !call.gives_back_a_lone_operand()) {
            let way = self.way_from_operator(stream, aggregate);
            self.note_choice_on(span, Choice::UnreadAggregate, (way, aggregate.keys.len(), calls.read().len()));
        }
    }

    /// Such a filter could also stand above the aggregate, which leads Flink to either order of the keys.
    pub(super) fn note_filter_on_keys(&mut self, branch: &Branch, keys: &[&(Column, Scalar)], span: Span) {
        let grouped = keys.iter().filter_map(|(_, key)| branch.resolve(key).as_column()).collect_vec();
        let tested: BTreeSet<usize> = branch.filter.iter().flat_map(Scalar::columns).collect();
        if !tested.is_empty() && tested.iter().all(|column| grouped.contains(column)) {
            self.note_choice(span, Choice::KeyOrder);
            let tests = branch.filter.iter().flat_map(Scalar::walk).map(Scalar::callee).collect_vec();
            self.note_choice_on(span, Choice::KeyOrder, tests);
        }
    }

    pub(super) fn note_twin(&mut self, usual: &Stream, twin: &Stream) {
        let ([usual], [twin]) = (usual.0.as_slice(), twin.0.as_slice()) else { return };
        let places =
            twin.values.iter().filter_map(|(id, value)| Some((value.as_column()?, usual.values.get(id)?.as_column()?)));
        let places = places.sorted().map(|(_, place)| place).collect();
        self.twins.entry(usual.from).or_insert(Twin { id: twin.from, places });
    }

    /// The rule that rewrites sums and averages also puts the key in the place of `MAX(key)` and its kin. Its plan wins
    /// if it is left with fewer calls.
    pub(super) fn note_calls_on_keys(&mut self, aggregate: &Aggregate, calls: &Calls, span: Span) {
        let read = calls.read().into_iter().map(|(_, call)| call).unique().collect_vec();
        let (on_keys, others): (Vec<_>, Vec<_>) = read.iter().partition(|call| may_give_way_to_key(call, aggregate));
        if on_keys.len() > counts_added_for_sums(&others) {
            let shapes = read.iter().map(|call| {
                let counts = counts_added_for_sums(&[call]);
                (&call.function, call.distinct, may_give_way_to_key(call, aggregate), counts)
            });
            let grounds = (shapes.collect_vec(), counts_added_for_sums(&others));
            self.note_choice_on(span, Choice::CallOnKey, grounds);
        }
    }

    /// For a filter on such a call, which the other plan applies before the aggregate.
    pub(super) fn note_results_like_keys(&mut self, id: OperatorId, aggregate: &Aggregate, calls: &Calls) {
        let read = calls.read();
        let first_result = self.operators[id].row.len() - read.len();
        let places = read.iter().positions(|(_, call)| may_give_way_to_key(call, aggregate));
        let places = places.map(|place| first_result + place).collect_vec();
        if !places.is_empty() {
            self.results_like_keys.insert(id, places);
        }
    }

    pub(super) fn note_filter_on_results_like_keys(&mut self, from: OperatorId, filter: &[Scalar], span: Span) {
        let Some(places) = self.results_like_keys.get(&from) else { return };
        let is_on_one = |condition: &Scalar| condition.columns().any(|column| places.contains(&column));
        if filter.iter().any(is_on_one) {
            let conditions = filter.iter().map(|condition| condition.walk().map(Scalar::callee).collect_vec());
            let tested = filter.iter().flat_map(Scalar::columns).collect_vec();
            self.note_choice_on(span, Choice::CallOnKey, (places.clone(), conditions.collect_vec(), tested));
        }
    }

    pub(super) fn note_constant_keys(&mut self, stream: &Stream, aggregate: &Aggregate, calls: &Calls, span: Span) {
        let has_own_keys = stream.0.iter().any(|branch| !self.operators[branch.from].keys.is_empty());
        if has_own_keys && aggregate.keys.iter().any(|(_, key)| stream.is_fixed(key)) {
            let keys = aggregate.keys.iter().map(|(_, key)| (key.is_constant(), stream.is_fixed(key))).collect_vec();
            let can_be_removed = calls.read().iter().all(|(_, call)| call.gives_back_a_lone_operand());
            let way = self.way_from_operator(stream, aggregate);
            self.note_choice_on(span, Choice::ConstantKey, (keys, can_be_removed, way));
        }
    }

    pub(super) fn note_repeated_keys(&mut self, stream: &Stream, aggregate: &Aggregate, calls: &Calls, span: Span) {
        let [branch] = stream.0.as_slice() else { return };
        let columns =
            aggregate.keys.iter().filter_map(|(_, key)| simplify(&branch.resolve(key), &|_| false).as_column());
        if aggregate.window.is_none() && !columns.collect_vec().into_iter().all_unique() {
            let more = (aggregate.keys.len(), functions(calls));
            self.note_choice_about(span, Choice::RepeatedKey, &aggregate.input, &Needed::new(), more);
        }
    }

    /// A query that the model finds empty may not be so to Flink, and the sink's key then decides on a materialiser.
    pub(super) fn note_key_after_empty_query(&mut self, key: &[&str], span: Span) {
        if !key.is_empty() && self.operators.iter().any(|operator| operator.kind == Kind::Nothing) {
            self.graph.choices.push(ChoiceMade {
                span,
                choice: Choice::EmptyInput,
                grounds: Some(Fingerprint::of(key)),
            });
        }
    }

    /// Flink can split sums, counts and extremes in two, and work out a part on each side of an inner join.
    pub(super) fn note_join_below(&mut self, stream: &Stream, aggregate: &Aggregate, calls: &Calls, span: Span) {
        use AggregateFunction::{Count, Max, Min, Sum};
        let [branch] = stream.0.as_slice() else { return };
        let Operator { kind: Kind::Join, state: Some(State { key: Some(join_key), stores, .. }), row, .. } =
            &self.operators[branch.from]
        else {
            return;
        };
        let is_inner = stores.iter().all(|store| !store.features.contains(&Feature::MatchCount));
        let can_split = |call: &AggregateCall| {
            matches!(call.function, Sum | Count | Min | Max)
                && !call.distinct
                && call.operands().all(|operand| branch.resolve(operand).as_column().is_some())
        };
        let is_joined_on = |key: &Scalar| {
            branch
                .resolve(key)
                .as_column()
                .is_some_and(|position| join_key.iter().any(|slot| slot.name.text() == row[position].name.text()))
        };
        let is_worth_it =
            join_key.is_empty() || calls.read().is_empty() || aggregate.keys.iter().any(|(_, key)| is_joined_on(key));
        if is_inner && is_worth_it && calls.read().iter().all(|(_, call)| can_split(call)) {
            let keys = aggregate.keys.iter().map(|(_, key)| key);
            let operands = keys.chain(calls.written.iter().flat_map(|(_, call)| call.operands())).collect_vec();
            let footing = self.footing(stream, operands);
            let grounds = (footing, self.selectivity(&aggregate.input), aggregate.keys.len(), functions(calls));
            self.note_choice_on(span, Choice::AggregateBeforeJoin, grounds);
        }
    }

    pub(super) fn note_unread_operands(&mut self, stream: &Stream, aggregate: &Aggregate, calls: &Calls, span: Span) {
        let is_computed =
            |operand: &Scalar| stream.0.iter().any(|branch| branch.resolve(operand).as_column().is_none());
        let keys = aggregate.keys.iter().map(|(_, key)| key);
        let read = keys.chain(calls.read().into_iter().flat_map(|(_, call)| call.operands())).collect_vec();
        // Flink then reads the input of the projection. That shows only in the keys' order, or if no filter needs a Calc.
        let own_keys = aggregate.keys.iter().filter(|(_, key)| !self.mark_of(stream, key).is_window_bound()).count();
        let may_drop_projection = !read.iter().any(|operand| is_computed(operand))
            && calls.written.iter().flat_map(|(_, call)| call.operands()).any(is_computed)
            && (own_keys > 1 || stream.0.iter().any(|branch| branch.filter.is_empty()));
        if !may_drop_projection {
            return;
        }
        let keys = aggregate.keys.iter().map(|(_, key)| key).collect_vec();
        let operands = calls.written.iter().flat_map(|(_, call)| call.operands());
        let all =
            keys.iter().copied().chain(operands).chain(aggregate.window.iter().map(|grouped| &grouped.window.time));
        let all = all.collect_vec();
        for branch in &stream.0 {
            let from = &self.operators[branch.from];
            let used: BTreeSet<usize> =
                all.iter().flat_map(|value| branch.resolve(value).columns().collect_vec()).collect();
            let key_order = (0..keys.len()).sorted_by_key(|key| branch.resolve(keys[*key]).as_column()).collect_vec();
            let widths = (used.len(), from.row.len(), self.projected_sources.contains(&branch.from));
            self.note_choice_on(span, Choice::UnreadOperand, (from.kind, branch.filter.is_empty(), widths, key_order));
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

fn is_sum(call: &AggregateCall) -> bool {
    matches!(call.function, AggregateFunction::Sum | AggregateFunction::Avg)
}

fn may_give_way_to_key(call: &AggregateCall, aggregate: &Aggregate) -> bool {
    use AggregateFunction::{Avg, FirstValue, LastValue, Max, Min};
    matches!(call.function, Min | Max | Avg | FirstValue | LastValue)
        && aggregate.keys.iter().any(|(_, key)| call.args.first() == Some(key))
        && aggregate.calls.iter().any(|(_, call)| is_sum(call))
}

/// An average, and a sum that can be NULL, become a sum and a count. Such a count may be there already.
fn counts_added_for_sums(calls: &[&AggregateCall]) -> usize {
    let counted = |call: &AggregateCall| call.args.first().filter(|arg| arg.data_type.nullable).cloned();
    let present = calls
        .iter()
        .filter(|call| call.function == AggregateFunction::Count && !call.distinct && call.filter.is_none());
    let present = present.map(|call| counted(call)).collect_vec();
    let needs_count =
        |call: &AggregateCall| is_sum(call) && (call.function == AggregateFunction::Avg || counted(call).is_some());
    calls
        .iter()
        .filter(|call| needs_count(call))
        .map(|call| counted(call))
        .unique()
        .filter(|count| !present.contains(count))
        .count()
}

fn is_subquery(join: &Join) -> bool {
    matches!(join.kind, JoinKind::Semi | JoinKind::Anti)
}

fn subquery_join_below(join: &Join) -> Option<&Join> {
    match &*without_calcs(&join.sides[LEFT]).op {
        Op::Join(lower) if is_subquery(lower) => Some(lower),
        _ => None,
    }
}

fn without_calcs(mut node: &Node) -> &Node {
    while let Op::Project { input, .. } | Op::Filter { input, .. } = &*node.op {
        node = input;
    }
    node
}
