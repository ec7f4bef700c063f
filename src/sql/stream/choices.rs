//! Where Flink picks one of several plans by their costs. The graph gets the usual one, and a note of the choice.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use itertools::Itertools;

use super::Builder;
use super::calc::{Branch, Needed, Stream};
use super::costs::{costs_work, has_guessed_selectivity};
use super::graph::{Kind, Operator, OperatorId};
use crate::base::source::Span;
use crate::sql::family::Families;
use crate::sql::logical::{Aggregate, Column, Node, Op, Over};
use crate::sql::operation::Operation;
use crate::sql::optimise::conditions::needless_null_tests;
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
    #[strum(to_string = "where Flink applies the filter after an aggregate that it removes")]
    FilterAfterRemovedAggregate,
    #[strum(to_string = "whether Flink aggregates before this join")]
    AggregateBeforeJoin,
    #[strum(to_string = "where Flink applies the filters around a window")]
    FiltersAroundWindow,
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
    #[strum(to_string = "whether Flink moves columns before a subquery or after it")]
    ProjectionBesideSubquery,
    #[strum(to_string = "whether Flink drops NULLs before a subquery or after it")]
    FilterBesideSubquery,
    #[strum(to_string = "whether Flink keeps a DISTINCT in a union that another one follows")]
    DistinctInUnion,
    #[strum(to_string = "the operators that Flink makes of a test such as LIKE, after a rank or a window")]
    GuessedFilter,
    #[strum(to_string = "whether Flink keeps a column that is never NULL and only counted")]
    CountedColumn,
    #[strum(to_string = "the key that Flink picks by chance for a side of the join")]
    RandomUpsertKey,
    #[strum(to_string = "whether a shifted time stays a time attribute beside OVER")]
    ShiftedTimeBesideOver,
}

pub struct ChoiceMade {
    pub span: Span,
    pub choice: Choice,
    pub grounds: Grounds,
}

/// What decides a choice. It goes the same way in two scripts that have this in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grounds {
    /// Stands for a part of the query, with the filters and columns that the graph does not show.
    Part(Fingerprint),
    /// Any operator of the job can tip it.
    AllOperators,
    /// Any edit can, since the graph may lack what Flink builds, or Flink goes by chance.
    WholeScript,
}

impl Builder {
    /// For a choice between plans of nearly equal cost. Any other form of the query can tip it, though no literal does.
    pub(super) fn note_choice(&mut self, span: Span, choice: Choice) {
        self.note_choice_on(span, choice, self.form_of_query);
    }

    pub(super) fn note_choice_for_other_operators(&mut self, span: Span, choice: Choice) {
        self.graph.choices.push(ChoiceMade { span, choice, grounds: Grounds::AllOperators });
    }

    pub(super) fn note_choice_for_any_edit(&mut self, span: Span, choice: Choice) {
        self.graph.choices.push(ChoiceMade { span, choice, grounds: Grounds::WholeScript });
    }

    /// For a choice that goes the same way wherever its `grounds` are the same.
    pub(super) fn note_choice_on(&mut self, span: Span, choice: Choice, grounds: impl Hash) {
        self.graph.choices.push(ChoiceMade {
            span,
            choice,
            grounds: Grounds::Part(Fingerprint::of((choice, grounds))),
        });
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
            let row = from.row.iter().map(|slot| &slot.data_type).collect_vec();
            let tested: BTreeSet<_> = branch.filter.iter().flat_map(Scalar::columns).collect();
            let shapes = values.clone().into_iter().map(shape).collect_vec();
            Fingerprint::of((from.kind, self.projected_sources.contains(&branch.from), row, tested, shapes))
        };
        Fingerprint::of(stream.0.iter().map(of_branch).collect_vec())
    }

    /// For a choice that `node` decides, together with which of its columns are `needed`.
    pub(super) fn note_choice_about(&mut self, span: Span, choice: Choice, node: &Node, needed: &Needed) {
        let mut columns = HashMap::new();
        let form = self.form(node, &mut columns);
        let needed = needed.iter().filter_map(|id| columns.get(id)).sorted().collect_vec();
        self.note_choice_on(span, choice, (form, needed));
    }

    /// Leaves out literals, aliases, types, and a table's columns that nothing mentions. `columns` gets what stands for
    /// each column.
    pub(super) fn form(&mut self, node: &Node, columns: &mut HashMap<ColumnId, Fingerprint>) -> Fingerprint {
        let inputs = node.op.inputs().iter().map(|input| self.form(input, columns)).collect_vec();
        let values = node.op.values();
        if !self.budget.affords(1 + total_size(values.iter().copied()), node.span) {
            return Fingerprint::of(());
        }
        let terms = values
            .into_iter()
            .flat_map(Scalar::walk)
            .map(|term| (term.callee(), term.args().len(), term.as_column().and_then(|id| columns.get(&id))));
        let terms = Fingerprint::of(terms.collect_vec());
        let (join_kind, calls) = match &*node.op {
            Op::Join(join) => (Some(join.kind), Vec::new()),
            Op::Aggregate(Aggregate { calls, .. }) | Op::Over(Over { calls, .. }) => {
                (None, calls.iter().map(|(_, call)| (&call.function, call.distinct)).collect())
            }
            _ => (None, Vec::new()),
        };
        let form = Fingerprint::of((std::mem::discriminant(&*node.op), inputs, terms, join_kind, calls));
        for (position, Column { id, name, data_type }) in self.columns_of(node).into_iter().enumerate() {
            columns.entry(id).or_insert_with(|| match &*node.op {
                Op::Scan { table, .. } => Fingerprint::of((&table.name.text, name, data_type.nullable)),
                _ => Fingerprint::of((form, position)),
            });
        }
        form
    }

    /// Stands for the share of rows that Flink expects `node` to give, which no projection changes.
    pub(super) fn selectivity(&mut self, node: &Node) -> Fingerprint {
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

    /// `items` are computed before the operator.
    pub(super) fn note_constants_beside_over(&mut self, items: &[(Column, Scalar)], span: Span) {
        let constants = items.iter().filter(|(_, value)| value.is_constant());
        let constants = constants.map(|(_, value)| (value.callee(), &value.data_type)).collect_vec();
        if !constants.is_empty() {
            self.note_choice_on(span, Choice::ConstantBesideOver, constants);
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

    /// Flink merges the two Calcs unless it then expects more rows, as when that drops a test, or more work.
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
            let is_filtered = !branch.filter.is_empty();
            let computes = branch.values.values().any(costs_work) || self.operators[branch.from].kind == Kind::Over;
            let may_cost_more_merged = if after.filter.iter().any(has_guessed_selectivity) {
                is_filtered || computes
            } else {
                is_filtered && computes
            };
            if may_cost_more_merged || branch.values.values().any(Scalar::is_constant) {
                self.note_choice(span, Choice::FiltersAroundWindow);
            }
        }
    }

    /// Flink expects such a filter to pass fewer rows if a Calc stands before it, which pays if it computes `values`.
    /// Behind that Calc, it no longer sees a rank.
    pub(super) fn note_guessed_filter(&mut self, from: OperatorId, filter: &[Scalar], values: &[Scalar], span: Span) {
        let kind = self.operators[from].kind;
        if matches!(kind, Kind::Rank | Kind::Deduplicate | Kind::WindowAggregate)
            && (filter.iter().any(has_guessed_selectivity) || !needless_null_tests(filter).is_empty())
            && values.iter().any(costs_work)
        {
            self.note_choice_on(span, Choice::GuessedFilter, kind);
        }
    }

    /// Which columns and keys Flink gives it depends on when it finds that there are no rows.
    pub(super) fn note_state_of_empty_query(&mut self, operator: &Operator) {
        let is_sink = matches!(operator.kind, Kind::Enforcer | Kind::TimestampInserter | Kind::Writer);
        if !is_sink && operator.inputs.iter().any(|input| self.operators[*input].kind == Kind::Nothing) {
            self.note_choice_for_any_edit(operator.span, Choice::EmptyInput);
        }
    }
}

pub(super) fn without_calcs(mut node: &Node) -> &Node {
    while let Op::Project { input, .. } | Op::Filter { input, .. } = &*node.op {
        node = input;
    }
    node
}
