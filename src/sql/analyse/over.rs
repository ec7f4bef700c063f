//! Calls with an OVER clause.

use super::Analyser;
use super::expr::Place;
use super::literals::is_too_wide_to_compute_with;
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::Finding;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::ast::{self, Bound, Call};
use crate::sql::family::{Families, Family};
use crate::sql::logical::{AggregateCall, Column, Node, Op, Over, OverWindow};
use crate::sql::scalar::Scalar;
use crate::sql::types::Kind;

pub struct OverCall {
    pub column: Column,
    pub call: AggregateCall,
    pub window: OverWindow,
    pub span: Span,
}

impl OverCall {
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        let order = self.window.order.iter_mut().map(|key| &mut key.value);
        self.call.args.iter_mut().chain(&mut self.window.partition).chain(order)
    }
}

impl<'a> Analyser<'a> {
    pub(super) fn over_call(&mut self, call: &'a Call, place: &mut Place<'a, '_>) -> Result<Scalar, Finding> {
        let span = call.name.span;
        let (Some(written), true) = (&call.over, place.allows_over) else {
            return Err(Finding::new(Rule::GroupBy, span, "a call with OVER can stand only in the select list")
                .hint("work it out in a subquery, and use its column here"));
        };
        let mut parts = vec![written];
        // Windows that extend each other in a circle would never end.
        while let Some(base) = parts.last().and_then(|window| window.base.as_ref())
            && parts.len() <= place.named_windows.len() + 1
        {
            let found = place.named_windows.iter().find(|(name, _)| name.text == base.text);
            let missing = || {
                Finding::new(Rule::UnknownTable, base.span, format!("there is no window `{}`", base.text))
                    .hint("define it with WINDOW name AS (…)")
            };
            parts.push(&found.ok_or_else(missing)?.1);
        }

        place.allows_over = false;
        let (bound, mut data_type) = self.aggregate_call(call, place);
        let window = self.over_window(&parts, &bound.function, span, place);
        place.allows_over = true;
        if let (AggregateFunction::Lag, [value, _, default]) = (&bound.function, bound.args.as_slice()) {
            data_type.nullable = value.data_type.nullable || default.data_type.nullable;
            if !are_stored_alike(value.kind(), default.kind()) {
                self.error_with_hint(
                    Rule::FunctionArguments,
                    default.span,
                    "the default of LAG must have the type of its value",
                    format!("write CAST(… AS {})", value.kind()),
                );
            }
        }
        let window = window?;
        // Flink allows for a frame with an offset to be empty.
        data_type.nullable |= window.preceding.is_some() && bound.function != AggregateFunction::Count;
        if let Some(same) = place.overs.iter().find(|other| other.call == bound && other.window == window) {
            return Ok(same.column.at(span));
        }
        let column = self.column("", data_type);
        place.overs.push(OverCall { column: column.clone(), call: bound, window, span });
        Ok(column.at(span))
    }

    fn over_window(
        &mut self,
        parts: &[&'a ast::Window],
        function: &AggregateFunction,
        span: Span,
        place: &mut Place<'a, '_>,
    ) -> Result<OverWindow, Finding> {
        let partition = parts.iter().flat_map(|window| &window.partition_by).map(|key| self.expr(key, place)).collect();
        let order = self.sort_keys(parts.iter().flat_map(|window| &window.order_by), place);
        let refuse = |message: &str, hint: &str| Err(Finding::new(Rule::NotInStreaming, span, message).hint(hint));
        if order.is_empty() && matches!(function, AggregateFunction::Rank | AggregateFunction::DenseRank) {
            return Err(Finding::new(Rule::TimeAttribute, span, "this OVER has no ORDER BY")
                .hint("order it by a time attribute"));
        }
        let Some(frame) = parts.iter().find_map(|window| window.frame.as_ref()) else {
            return Ok(OverWindow {
                partition,
                order,
                by_rows: *function == AggregateFunction::RowNumber,
                preceding: None,
                ends_at_current_row: true,
            });
        };
        let preceding = match (&frame.start, &frame.end) {
            _ if function.is_ranking() || *function == AggregateFunction::Lag => {
                return refuse(&format!("{function} cannot have a frame"), "remove the ROWS or RANGE part");
            }
            (Bound::Preceding(offset), _) => offset.as_ref().map(|offset| self.expr(offset, place)),
            (Bound::CurrentRow | Bound::Following, _) => None,
        };
        let ends_at_current_row = matches!((&frame.start, &frame.end), (Bound::Preceding(_), Bound::CurrentRow));
        let is_count = |rows: &Scalar| rows.as_number().is_some_and(|rows| rows >= 0.0 && rows.fract() == 0.0);
        match preceding.as_ref().map(Scalar::kind) {
            Some(kind) if frame.rows && !kind.is_of(Families::NUMBER) => {
                refuse("ROWS counts rows, not time", "write RANGE with an interval")
            }
            Some(kind) if frame.rows && kind.is_known() && !preceding.as_ref().is_some_and(is_count) => {
                refuse("ROWS takes only a whole number from 0", "write it out, as in ROWS 10 PRECEDING")
            }
            Some(_) if preceding.as_ref().is_some_and(is_too_wide_to_compute_with) => {
                refuse("here, an interval has at most 3 digits", "use a larger unit")
            }
            Some(kind) if !frame.rows && !matches!(kind, Kind::DayInterval | Kind::MonthInterval | Kind::Unknown) => {
                refuse("RANGE needs an interval", "write ROWS with a number")
            }
            _ => Ok(OverWindow { partition, order, by_rows: frame.rows, preceding, ends_at_current_row }),
        }
    }

    /// One operator per window.
    pub(super) fn add_overs(&mut self, mut node: Node, calls: Vec<OverCall>) -> Node {
        let mut groups: indexmap::IndexMap<OverWindow, (Span, Vec<(Column, AggregateCall)>)> =
            indexmap::IndexMap::new();
        for OverCall { column, call, window, span } in calls {
            groups.entry(window).or_insert_with(|| (span, Vec::new())).1.push((column, call));
        }
        let aggregating = groups
            .values()
            .filter(|(_, calls)| calls.iter().any(|(_, call)| call.function != AggregateFunction::RowNumber));
        if let Some((span, _)) = aggregating.into_iter().nth(1) {
            self.error_with_hint(
                Rule::NotInStreaming,
                *span,
                "the aggregates of one SELECT must all have the same OVER window",
                "use one window, or a subquery for each",
            );
        }
        for (window, (span, calls)) in groups {
            node = Node::new(span, Op::Over(Over { input: node, calls, window, ranks: None }));
        }
        node
    }
}

/// Flink does not convert the default of LAG, so both must have one class in Java.
fn are_stored_alike(value: &Kind, default: &Kind) -> bool {
    match (value.family(), default.family()) {
        (Family::Untyped, _) | (_, Family::Untyped) => true,
        (Family::Number, Family::Number) => std::mem::discriminant(value) == std::mem::discriminant(default),
        (Family::Timestamp | Family::TimestampLtz, Family::Timestamp | Family::TimestampLtz) => true,
        (value, default) => value == default,
    }
}
