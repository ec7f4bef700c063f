//! The choices between plans that Flink makes for IN and EXISTS.

use super::Builder;
use super::calc::{Branch, Stream};
use super::choices::{Choice, without_calcs};
use super::costs::{costs_work, has_guessed_selectivity};
use super::graph::{Kind, OperatorId};
use crate::base::source::Span;
use crate::sql::ast::JoinKind;
use crate::sql::logical::{Join, LEFT, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::optimise::uniqueness::passed_on;
use crate::sql::scalar::Scalar;

impl Builder {
    /// Flink can apply a subquery before or after a join, a filter or a projection, often at nearly the same cost.
    pub(super) fn note_place_of_subquery(&mut self, join: &Join, left: &Stream, span: Span) {
        if !join.is_subquery() {
            return;
        }
        match &*without_calcs(&join.sides[LEFT]).op {
            Op::Join(lower) if lower.is_subquery() => self.note_choice(span, Choice::SubqueryOrder),
            Op::Join(Join { kind: JoinKind::Inner, as_of: None, .. }) => {
                self.note_choice(span, Choice::SubqueryBeforeJoin);
            }
            Op::Aggregate(_) | Op::Over(_) if moves_a_column(&join.sides[LEFT]) => {
                self.note_choice(span, Choice::ProjectionBesideSubquery);
            }
            _ => {}
        }
        // Flink expects few NULLs, so to drop them before the subquery is hardly worth a Calc.
        let drops_only_nulls = |branch: &Branch| {
            !branch.filter.is_empty() && branch.filter.iter().all(|condition| condition.is(Operation::IsNotNull))
        };
        if left.0.iter().any(drops_only_nulls) {
            self.note_choice(span, Choice::FilterBesideSubquery);
        }
    }

    /// With a filter in the subquery, Flink's estimate of the join's rows depends on whether that Calc is there. This can
    /// outweigh the gain of a Calc that drops few rows, and that of any Calc if Flink has to guess.
    pub(super) fn may_skip_calc_before_subquery(&self, [left, subquery]: &[Stream; 2]) -> bool {
        let is_weak = |test: &Scalar| test.is(Operation::NotEqual) || has_guessed_selectivity(test);
        let is_in_doubt = |branch: &Branch| match self.operators[branch.from].kind {
            Kind::Source => !branch.filter.is_empty() && branch.filter.iter().all(is_weak),
            other => other == Kind::Over,
        };
        let mut tests = subquery.0.iter().flat_map(|branch| &branch.filter).peekable();
        tests.peek().is_some() && left.0.iter().any(is_in_doubt) || tests.any(has_guessed_selectivity)
    }

    /// That estimate counts only if something is computed for each row.
    pub(super) fn note_computation_after_subquery(&mut self, from: OperatorId, values: &[Scalar], span: Span) {
        if self.unsteady_subqueries.contains(&from) && values.iter().any(costs_work) {
            self.note_choice(span, Choice::ProjectionBesideSubquery);
        }
    }

    /// An aggregate does work for each row too.
    pub(super) fn note_aggregate_after_subquery(&mut self, stream: &Stream, span: Span) {
        if stream.0.iter().any(|branch| self.unsteady_subqueries.contains(&branch.from)) {
            self.note_choice(span, Choice::ProjectionBesideSubquery);
        }
    }
}

/// Whether the projections at the top of `node` copy or reorder a column.
fn moves_a_column(mut node: &Node) -> bool {
    while let Op::Project { input, .. } | Op::Filter { input, .. } = &*node.op {
        if let Op::Project { items, .. } = &*node.op
            && !items.iter().filter_map(|(_, value)| passed_on(value)).is_sorted_by(|a, b| a < b)
        {
            return true;
        }
        node = input;
    }
    false
}
