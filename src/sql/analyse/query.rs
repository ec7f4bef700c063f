//! Queries: WITH, set operations, VALUES and ORDER BY.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use super::expr::{Clause, Place};
use super::scope::Scope;
use super::{Analyser, operators};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::base::text::count;
use crate::sql::ast::{self, Body, Expr, JoinKind, Name, Query, RowLimit, SetOperator};
use crate::sql::coercion::common;
use crate::sql::limits::Limit;
use crate::sql::logical::{ALL_COLUMNS, Aggregate, Column, Join, Lifetime, Node, Op, SortKey, Updates};
use crate::sql::operation::Operation;
use crate::sql::scalar::Scalar;
use crate::sql::types::Kind;

/// A WITH query is planned again for each use. Past this many columns it no longer is, since
/// queries that each use the last one twice would double the work with every line.
const MAX_REPLANNED_COLUMNS: usize = 200_000;

pub struct Cte<'a> {
    written: &'a ast::Cte,
    /// For its first use.
    unused: Option<Node>,
    columns: Vec<Column>,
    /// Only the earlier ones of its clause are in scope inside it.
    position: usize,
    /// Those from this position on are out of scope for now.
    hidden_from: Rc<Cell<usize>>,
}

impl<'a> Analyser<'a> {
    pub(super) fn query(&mut self, query: &'a Query, outer: Option<&Scope>) -> Node {
        let span = query.body.span();
        if !self.budget.affords(1, span) || !self.budget.allows(Limit::Recursion, self.recursion, span) {
            return self.unknown_relation(span);
        }
        self.recursion += 1;
        self.declare_ctes(query, outer);
        let (node, keys) = self.body_and_sort_keys(query, outer);
        self.ctes.pop();
        self.recursion -= 1;
        if !self.budget.allows(Limit::PlanDepth, node.depth, span) {
            return self.unknown_relation(span);
        }
        self.sort_and_limit(query, node, keys)
    }

    /// Adds a clause to `self.ctes`, even for a query without WITH.
    fn declare_ctes(&mut self, query: &'a Query, outer: Option<&Scope>) {
        self.ctes.push(HashMap::new());
        let hidden_from = Rc::new(Cell::new(usize::MAX));
        for (position, written) in query.with.iter().enumerate() {
            let node = self.query(&written.query, outer);
            let columns = self.renamed(node.columns(), &written.alias);
            let cte = Cte { written, unused: Some(node), columns, position, hidden_from: hidden_from.clone() };
            if let Some(clause) = self.ctes.last_mut() {
                clause.insert(&written.alias.name.text, cte);
            }
        }
    }

    fn body_and_sort_keys(&mut self, query: &'a Query, outer: Option<&Scope>) -> (Node, Vec<SortKey>) {
        if let Body::Select(select) = &query.body {
            return self.select(select, &query.order_by, outer);
        }
        let node = self.body(&query.body, outer);
        let scope = if query.order_by.is_empty() { Scope::default() } else { Scope::of(node.columns()) };
        let keys = self.sort_keys(&query.order_by, &mut Place::in_clause(&scope, Clause::OrderBy));
        (node, keys)
    }

    pub(super) fn sort_keys(
        &mut self,
        written: impl IntoIterator<Item = &'a ast::SortKey>,
        place: &mut Place<'a, '_>,
    ) -> Vec<SortKey> {
        let mut keys = Vec::new();
        for key in written {
            keys.push(SortKey { value: self.expr(&key.expr, place), direction: key.direction });
        }
        keys
    }

    fn sort_and_limit(&mut self, query: &Query, node: Node, keys: Vec<SortKey>) -> Node {
        if keys.is_empty() && query.limit.is_none() {
            return node;
        }
        let shown = node.columns().into_iter().filter(|column| !column.name.is_empty()).collect::<Vec<_>>();
        // Without a limit, Flink drops the order of a subquery.
        if query.limit.is_none() && !self.ctes.is_empty() {
            return self.project(node, &shown);
        }
        let span = query.order_by.first().map_or(node.span, |key| key.expr.span);
        if matches!(query.limit, Some(RowLimit { rows: None, .. })) {
            self.error_with_hint(Rule::NotInStreaming, span, "in a streaming job, OFFSET needs a LIMIT", "add one");
        }
        self.project(Node::new(span, Op::Sort { input: node, keys, limit: query.limit }), &shown)
    }

    /// The plan of the WITH query called `name`, if one is in scope, and its columns.
    pub(super) fn use_cte(&mut self, name: &Name) -> Option<(Node, Vec<Column>)> {
        let is_visible = |cte: &Cte| cte.position < cte.hidden_from.get();
        let depth = self.ctes.iter().rposition(|clause| clause.get(name.text.as_str()).is_some_and(is_visible))?;
        let cte = self.ctes[depth].get_mut(name.text.as_str())?;
        let (written, columns) = (cte.written, cte.columns.clone());
        if let Some(recorder) = &mut self.recorder {
            recorder.with_query(name, written.alias.name.span, &columns);
        }
        if let Some(node) = cte.unused.take() {
            return Some((node, columns));
        }
        if self.columns > MAX_REPLANNED_COLUMNS || self.errors > 0 {
            let columns: Vec<Column> =
                columns.into_iter().map(|column| self.column(column.name, column.data_type)).collect();
            let stand_in = Op::Opaque {
                inputs: Vec::new(),
                columns: columns.clone(),
                what: "very large WITH",
                updates: Updates::Unknown,
            };
            return Some((Node::new(name.span, stand_in), columns));
        }
        let hidden_from = cte.hidden_from.clone();
        let visible = hidden_from.replace(cte.position);
        let inner_clauses = self.ctes.split_off(depth + 1);
        let node = self.query(&written.query, None);
        hidden_from.set(visible);
        self.ctes.extend(inner_clauses);
        let columns = self.renamed(node.columns(), &written.alias);
        Some((node, columns))
    }

    /// `columns` under the names that `alias` lists, if it lists any.
    pub(super) fn renamed(&mut self, columns: Vec<Column>, alias: &ast::Alias) -> Vec<Column> {
        if alias.columns.is_empty() {
            return columns;
        }
        if let Some(name) = itertools::Itertools::duplicates_by(alias.columns.iter(), |name| &name.text).next() {
            self.error(Rule::DuplicateName, name.span, format!("`{}` is listed twice", name.text));
        }
        if columns.len() == alias.columns.len() {
            return columns
                .into_iter()
                .zip(&alias.columns)
                .map(|(column, name)| Column { name: name.text.as_str().into(), ..column })
                .collect();
        }
        if !columns.iter().any(Column::stands_for_all) {
            let message = format!(
                "`{}` has {}, and {} listed",
                alias.name.text,
                count(columns.len(), "column"),
                count(alias.columns.len(), "name")
            );
            self.error_with_hint(Rule::ColumnCount, alias.name.span, message, "list one name per column");
        }
        alias.columns.iter().map(|name| self.column(name.text.as_str(), Kind::Unknown.nullable())).collect()
    }

    fn project(&mut self, input: Node, columns: &[Column]) -> Node {
        let span = input.span;
        let items = columns
            .iter()
            .map(|column| (self.column(column.name.clone(), column.data_type.clone()), column.at(span)))
            .collect();
        Node::new(span, Op::Project { input, items })
    }

    pub(super) fn body(&mut self, body: &'a Body, outer: Option<&Scope>) -> Node {
        match body {
            Body::Select(select) => self.select(select, &[], outer).0,
            Body::Query(query) => self.query(query, outer),
            Body::Values(rows) => self.values(rows, body.span(), outer),
            Body::Set { operator, all, branches } => {
                let inputs: Vec<Node> = branches.iter().map(|branch| self.body(branch, outer)).collect();
                self.set_operation(*operator, *all, inputs, body.span())
            }
        }
    }

    fn values(&mut self, rows: &'a [Vec<Expr>], span: Span, outer: Option<&Scope>) -> Node {
        let scope = Scope::within(outer);
        let mut place = Place::in_clause(&scope, Clause::Values);
        let cells = |row: &'a Vec<Expr>| {
            if let [only] = row.as_slice() {
                only.as_call(Operation::Row.spelling()).map_or(row, |call| &call.args)
            } else {
                row
            }
        };
        let rows: Vec<Vec<Scalar>> = rows.iter().map(|row| self.exprs(cells(row), &mut place)).collect();
        let width = rows.first().map_or(0, Vec::len);
        if let Some(uneven) = rows.iter().find(|row| row.len() != width) {
            self.error_with_hint(
                Rule::ColumnCount,
                uneven.first().map_or(span, |value| value.span),
                "the rows of this VALUES differ in length",
                "give each row the same columns",
            );
        }
        // Only an INSERT's own VALUES get their types from the sink.
        if let Some(null) =
            rows.iter().flatten().find(|value| *value.kind() == Kind::Null).filter(|_| self.ctes.len() > 1)
        {
            self.report(operators::bare_null(null.span));
        }
        let mut columns = Vec::new();
        for position in 0..width {
            let data_type = match operators::merged(rows.iter().filter_map(|row| row.get(position))) {
                Ok(data_type) => data_type,
                Err(finding) => {
                    self.report(finding);
                    Kind::Unknown.nullable()
                }
            };
            columns.push(self.column(format!("EXPR${position}"), data_type));
        }
        Node::new(span, Op::Opaque { inputs: Vec::new(), columns, what: "VALUES", updates: Updates::AsItsInputs })
    }

    fn set_operation(&mut self, operator: SetOperator, all: bool, mut inputs: Vec<Node>, span: Span) -> Node {
        let Some(columns) = self.common_columns(&inputs) else {
            let updates = if operator == SetOperator::Union && all { Updates::AsItsInputs } else { Updates::Always };
            let columns = vec![self.column(ALL_COLUMNS, Kind::Unknown.nullable())];
            return Node::new(span, Op::Opaque { inputs, columns, what: "set operation on unknown columns", updates });
        };
        let combined = match (operator, all, inputs.len()) {
            (SetOperator::Union, ..) => {
                let inputs = inputs.into_iter().map(|input| union_branch(input, &columns)).collect();
                Node::new(span, Op::Union { inputs, columns })
            }
            (_, false, 2) => {
                let sides = [inputs.remove(0), inputs.remove(0)];
                let same = |(a, b): (Column, Column)| {
                    Scalar::condition(Operation::IsNotDistinctFrom, vec![a.at(span), b.at(span)])
                };
                let conjuncts = sides[0].columns().into_iter().zip(sides[1].columns()).map(same).collect();
                let kind = if operator == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
                Node::new(
                    span,
                    Op::Join(Join { sides, kind, conjuncts, as_of: None, lifetimes: [Lifetime::OfPlatform; 2] }),
                )
            }
            _ => {
                return Node::new(
                    span,
                    Op::Opaque { inputs, columns, what: "INTERSECT or EXCEPT", updates: Updates::Always },
                );
            }
        };
        if all {
            return combined;
        }
        let keys = combined
            .columns()
            .into_iter()
            .map(|column| (self.column(column.name.clone(), column.data_type.clone()), column.at(span)))
            .collect();
        Node::new(span, Op::Aggregate(Aggregate::distinct(combined, keys)))
    }

    /// `None` if the branches' columns are unknown, or differ in number.
    fn common_columns(&mut self, inputs: &[Node]) -> Option<Vec<Column>> {
        let mut branches = inputs.iter().map(|input| (input, input.columns()));
        let mut merged = branches.next()?.1;
        for (input, columns) in branches {
            if columns.iter().chain(&merged).any(Column::stands_for_all) {
                return None;
            }
            if columns.len() != merged.len() {
                let message =
                    format!("this branch has {}, and the first has {}", count(columns.len(), "column"), merged.len());
                self.error_with_hint(Rule::ColumnCount, input.span, message, "give every branch the same columns");
                return None;
            }
            for (position, (so_far, next)) in merged.iter_mut().zip(columns).enumerate() {
                so_far.data_type = common(&so_far.data_type, &next.data_type).unwrap_or_else(|| {
                    let message = format!(
                        "column {} is {} in this branch, and {} before it",
                        position + 1,
                        next.data_type.kind,
                        so_far.data_type.kind
                    );
                    self.error(Rule::OperandType, super::insert::span_of_column(input, position), message);
                    Kind::Unknown.nullable()
                });
            }
        }
        Some(merged.into_iter().map(|column| self.column(column.name, column.data_type)).collect())
    }
}

/// `input`, projected and cast to the union's `columns`.
fn union_branch(input: Node, columns: &[Column]) -> Node {
    let mut items = Vec::new();
    for (own, wanted) in input.columns().into_iter().zip(columns) {
        let mut value = own.at(input.span);
        if own.data_type != wanted.data_type && wanted.data_type.kind.is_known() {
            value = value.cast(wanted.data_type.clone());
        }
        items.push((wanted.clone(), value));
    }
    Node::new(input.span, Op::Project { input, items })
}
