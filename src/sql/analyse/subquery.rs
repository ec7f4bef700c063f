//! Subqueries inside expressions.
//!
//! Flink makes a semi or anti join of each IN and EXISTS in a filter, if it can do so for all of them. Any other
//! subquery becomes an aggregate that is joined on, and so gives updates.

use std::collections::HashSet;

use itertools::Itertools;

use super::correlation::{OuterRow, SUBQUERY, limit_is_correlated};
use super::expr::Place;
use super::{Analyser, operators};
use crate::base::diagnostic::Rule;
use crate::base::text::count;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::ast::{Call, JoinKind, Query, RowLimit};
use crate::sql::logical::{Aggregate, AggregateCall, Column, Join, Lifetime, Node, Op, Updates};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Scalar};
use crate::sql::types::Kind;

pub struct Subquery {
    /// Stands for its result in the expression.
    pub column: Column,
    node: Node,
    usage: Usage,
    outer_row: OuterRow,
}

enum Usage {
    Value,
    Exists,
    /// With an equality for each of its columns.
    In(Vec<Scalar>),
    /// With `SOME` or `ALL`.
    Compared,
}

impl<'a> Analyser<'a> {
    /// `test` is the IN, SOME or EXISTS around it.
    pub(super) fn subquery(&mut self, query: &'a Query, test: Option<&'a Call>, place: &mut Place<'a, '_>) -> Scalar {
        let span = query.body.span();
        let probes = match test.map(|call| call.args.as_slice()) {
            Some([probe, .., _]) => self.exprs(
                probe.as_call(Operation::Row.spelling()).map_or(std::slice::from_ref(probe), |row| &row.args),
                place,
            ),
            _ => Vec::new(),
        };
        let outer_row = OuterRow { last_column: self.columns };
        let mut node = self.query(query, Some(place.scope));
        let columns = node.columns();
        let test = test.and_then(|call| Operation::named(&call.name.text));
        let wanted = probes.len().max(1);
        if test != Some(Operation::Exists) && columns.len() != wanted && !columns.iter().any(Column::stands_for_all) {
            self.error_with_hint(
                Rule::ColumnCount,
                span,
                format!("this subquery gives {}, not {wanted}", count(columns.len(), "column")),
                "select only what is compared",
            );
        }
        // Each level looks through all that it holds.
        self.budget.spend(self.columns - outer_row.last_column);
        if outer_row.is_read_across_a_level(&node) {
            let message =
                "a subquery inside this one reads the outer row, which Flink allows only if this one does too";
            self.error_with_hint(Rule::NotInStreaming, span, message, "join the two subqueries into one");
        } else if test.is_none() && outer_row.is_read_below_a_limit(&node) {
            self.report(limit_is_correlated(span));
        }
        let mut equalities = Vec::new();
        for (probe, column) in probes.into_iter().zip(&columns) {
            let checked = operators::compare(&probe, &column.at(probe.span), Kind::is_comparable_in_list);
            equalities.push(
                self.or_unknown(checked.map(|()| Scalar::condition(Operation::Equal, vec![probe, column.at(span)]))),
            );
        }
        let (usage, kind) = match test {
            None => (Usage::Value, columns.first().map_or(Kind::Unknown, |column| column.data_type.kind.clone())),
            Some(Operation::Exists) if let Some(answer) = whether_it_has_rows(&node) => return Scalar::boolean(answer),
            Some(Operation::Exists) => {
                node = without_select_list(node);
                (Usage::Exists, Kind::Boolean)
            }
            Some(Operation::InQuery) => (Usage::In(equalities), Kind::Boolean),
            Some(_) => (Usage::Compared, Kind::Boolean),
        };
        let column = self.column("", kind.nullable_if(!matches!(usage, Usage::Exists)));
        place.subqueries.push(Subquery { column: column.clone(), node, usage, outer_row });
        column.at(span)
    }

    /// `subqueries` are those in `conjuncts`, and perhaps those of the select list.
    pub(super) fn filter_with_subqueries(
        &mut self,
        input: Node,
        mut conjuncts: Vec<Scalar>,
        mut subqueries: Vec<Subquery>,
    ) -> Node {
        if subqueries.is_empty() {
            return input.filter(conjuncts);
        }
        let columns_in =
            |conjuncts: &[Scalar]| conjuncts.iter().flat_map(Scalar::columns).collect::<HashSet<ColumnId>>();
        let as_written = columns_in(&conjuncts);
        conjuncts = conjuncts.iter().flat_map(|conjunct| with_not_inside(conjunct).conjuncts()).collect();
        let in_filter = columns_in(&conjuncts);
        subqueries
            .retain(|subquery| in_filter.contains(&subquery.column.id) || !as_written.contains(&subquery.column.id));
        for subquery in subqueries.iter_mut().filter(|subquery| matches!(subquery.usage, Usage::Value)) {
            if !self.budget.affords(conjuncts.len(), subquery.node.span) {
                return input;
            }
            turn_count_into_exists(subquery, &mut conjuncts);
        }
        let own_columns: HashSet<ColumnId> = input.columns().iter().map(|column| column.id).collect();
        let is_test_in_filter =
            |subquery: &Subquery| !matches!(subquery.usage, Usage::Value) && in_filter.contains(&subquery.column.id);
        let is_correlated_itself = has_correlation(&input);
        let can_be_join = |subquery: &Subquery| {
            !matches!(subquery.usage, Usage::Compared)
                && !is_correlated_itself
                && conjuncts.iter().any(|conjunct| as_test(conjunct).1 == Some(subquery.column.id))
                && subquery.outer_row.columns_in(&subquery.node).is_subset(&own_columns)
                && subquery.outer_row.can_be_joined_with(&subquery.node)
        };
        if !subqueries.iter().filter(|subquery| is_test_in_filter(subquery)).all(can_be_join) {
            return attach(input, subqueries).filter(conjuncts);
        }

        let (tests, others): (Vec<_>, Vec<_>) = subqueries.into_iter().partition(is_test_in_filter);
        let mut node = attach(input, others);
        for subquery in tests {
            let Some(position) = conjuncts.iter().position(|conjunct| as_test(conjunct).1 == Some(subquery.column.id))
            else {
                continue;
            };
            let (kind, _) = as_test(&conjuncts.remove(position));
            node = self.join_with(node, kind, subquery);
        }
        node.filter(conjuncts)
    }

    fn join_with(
        &mut self,
        left: Node,
        kind: JoinKind,
        Subquery { node: mut right, usage, outer_row, .. }: Subquery,
    ) -> Node {
        let span = right.span;
        let mut conjuncts = match usage {
            Usage::In(equalities) => {
                // NOT IN also has to match on NULL.
                let null_aware = |equality: Scalar| match kind {
                    JoinKind::Anti if equality.data_type.nullable => {
                        Scalar::condition(Operation::IsNotFalse, vec![equality])
                    }
                    _ => equality,
                };
                equalities.into_iter().map(null_aware).collect()
            }
            Usage::Exists | Usage::Value | Usage::Compared => Vec::new(),
        };
        conjuncts.extend(outer_row.take_conditions(&mut right));
        if conjuncts.is_empty() {
            let (any_row, found) = self.whether_any_row(right);
            right = any_row;
            conjuncts.push(found);
        }
        let lifetimes = [Lifetime::OfPlatform; 2];
        Node::new(span, Op::Join(Join { sides: [left, right], kind, conjuncts, as_of: None, lifetimes }))
    }

    /// A node with one row, and its column that says whether `input` has any.
    fn whether_any_row(&mut self, input: Node) -> (Node, Scalar) {
        let span = input.span;
        let least = self.column("", Kind::Boolean.nullable());
        let found = self.column("", Kind::Boolean.not_null());
        let call = AggregateCall {
            function: AggregateFunction::Min,
            args: vec![Scalar::boolean(true)],
            distinct: false,
            filter: None,
            keywords: Vec::new(),
        };
        let test = Scalar::call(Operation::IsNotNull, vec![least.at(span)], found.data_type.clone(), span);
        let mut node = Node::new(
            span,
            Op::Aggregate(Aggregate { calls: vec![(least, call)], ..Aggregate::distinct(input, Vec::new()) }),
        );
        node.project(vec![(found.clone(), test)]);
        (node, found.at(span))
    }
}

/// What Flink has made of a condition by the time that it looks for subqueries.
fn with_not_inside(condition: &Scalar) -> Scalar {
    let not = |term: &Scalar| with_not_inside(&Scalar::condition(Operation::Not, vec![term.clone()]));
    match condition.as_operation() {
        Some((Operation::IsTrue, [tested])) if tested.as_column().is_some() => tested.clone(),
        Some((Operation::IsNotNull, [tested])) if !tested.data_type.nullable => Scalar::boolean(true),
        Some((Operation::Equal, [tested, flag])) if *flag == Scalar::boolean(true) => tested.clone(),
        Some((Operation::Not, [negated])) => match negated.as_operation() {
            Some((Operation::Not, [twice])) => with_not_inside(twice),
            Some((Operation::Or, terms)) => Scalar::condition(Operation::And, terms.iter().map(not).collect()),
            _ => condition.clone(),
        },
        _ => condition.clone(),
    }
}

/// The join that `conjunct` would become, and the column that it tests.
fn as_test(conjunct: &Scalar) -> (JoinKind, Option<ColumnId>) {
    match conjunct.as_operation() {
        Some((Operation::Not, [negated])) => (JoinKind::Anti, negated.as_column()),
        _ => (JoinKind::Semi, conjunct.as_column()),
    }
}

/// `(SELECT COUNT(*) …) > 0` is an EXISTS.
fn turn_count_into_exists(subquery: &mut Subquery, conjuncts: &mut [Scalar]) {
    let Op::Project { input, items } = &mut *subquery.node.op else { return };
    let Op::Aggregate(Aggregate { input: counted, keys, calls, window: None, .. }) = &mut *input.op else { return };
    let ([(_, selected)], [(count, call)]) = (items.as_slice(), calls.as_slice()) else { return };
    let counts_rows = keys.is_empty()
        && selected.as_column() == Some(count.id)
        && call.function == AggregateFunction::Count
        && call.operands().next().is_none();
    let is_subquery = |value: &Scalar| value.as_column() == Some(subquery.column.id);
    let asks_for_any = |part: &Scalar| {
        let (comparison, least) = match part.as_operation() {
            Some((comparison, [a, b])) if is_subquery(a) => (comparison, b.as_number()),
            Some((comparison, [a, b])) if is_subquery(b) => (comparison.mirrored(), a.as_number()),
            _ => return false,
        };
        least.is_some_and(|least| match comparison {
            Operation::Greater => (0.0..1.0).contains(&least),
            Operation::GreaterOrEqual => 0.0 < least && least <= 1.0,
            _ => false,
        })
    };
    if !counts_rows || !conjuncts.iter().flat_map(Scalar::walk).any(asks_for_any) {
        return;
    }
    let exists = Column { data_type: Kind::Boolean.nullable(), ..subquery.column.clone() };
    for conjunct in conjuncts {
        *conjunct = conjunct.replace(&mut |part| asks_for_any(part).then(|| exists.at(part.span)));
    }
    *subquery = Subquery { node: counted.take(), usage: Usage::Exists, column: exists, outer_row: subquery.outer_row };
}

/// `None` if that depends on the data.
fn whether_it_has_rows(node: &Node) -> Option<bool> {
    match &*node.op {
        Op::Project { input, .. } => whether_it_has_rows(input),
        Op::Aggregate(Aggregate { keys, window: None, .. }) if keys.is_empty() => Some(true),
        // Rows that the script itself spells out.
        Op::Opaque { inputs, updates: Updates::AsItsInputs, .. } if inputs.is_empty() => Some(true),
        Op::Sort { limit: Some(RowLimit { rows: Some(0), .. }), .. } => Some(false),
        _ => None,
    }
}

fn without_select_list(mut node: Node) -> Node {
    while matches!(*node.op, Op::Project { .. } | Op::Over(_)) && !is_table(&node) {
        node = node.op.inputs_mut()[0].take();
    }
    node
}

/// A table's computed columns are no select list.
fn is_table(node: &Node) -> bool {
    node.op.inputs().first().is_some_and(|input| matches!(*input.op, Op::Scan { .. }))
}

/// To Flink, a temporal join and an UNNEST are subqueries on each row too.
fn has_correlation(node: &Node) -> bool {
    matches!(*node.op, Op::Join(Join { as_of: Some(_), .. }) | Op::Unnest { .. })
        || node.op.inputs().iter().any(has_correlation)
}

fn reads_a_table(node: &Node) -> bool {
    matches!(*node.op, Op::Scan { .. }) || node.op.inputs().iter().any(reads_a_table)
}

/// Adds the columns that stand for subqueries which are no plain join.
pub fn attach(input: Node, subqueries: Vec<Subquery>) -> Node {
    let Some(first) = subqueries.first() else { return input };
    let is_joined =
        |subquery: &Subquery| matches!(subquery.usage, Usage::Value | Usage::In(_)) || reads_a_table(&subquery.node);
    let updates = if subqueries.iter().any(is_joined) { Updates::Always } else { Updates::Unknown };
    let (span, mut columns, mut inputs) = (first.node.span, input.columns(), vec![input]);
    for Subquery { column, node, .. } in subqueries.into_iter().sorted_by_key(|subquery| subquery.column.id) {
        columns.push(column);
        inputs.push(node);
    }
    Node::new(span, Op::Opaque { inputs, columns, what: SUBQUERY, updates })
}
