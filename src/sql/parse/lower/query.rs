//! Queries and the relations that they read.

use sqlparser::ast::{self as sp, Spanned};
use sqlparser::parser::ParserError;

use super::Lowering;
use crate::base::diagnostic::Rule;
use crate::base::source::{MAX_NESTING, Span};
use crate::sql::Finding;
use crate::sql::ast::{
    Alias, Body, Cte, Direction, ExprKind, From, Hint, Item, Join, JoinCondition, JoinKind, Name, Query, Relation,
    RelationKind, RowLimit, Select, SetOperator, SortKey, TableName,
};
use crate::sql::parse::hints::{hints, missing_comma};
use crate::sql::parse::tokens::{our_span, their_span};
use crate::sql::parse::words::{Parsed, not_flink};

impl Lowering<'_> {
    pub fn query(&mut self, query: sp::Query) -> Parsed<Query> {
        let sp::Query {
            with: clause,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let mut with = Vec::new();
        if let Some(clause) = clause {
            let span = our_span(clause.with_token.0.span);
            if clause.recursive {
                return not_flink("WITH RECURSIVE", span);
            }
            for cte in clause.cte_tables {
                let sp::Cte { alias, query, from: None, materialized: None, closing_paren_token: _ } = cte else {
                    return not_flink("such WITH clause", span);
                };
                with.push(Cte { alias: self.alias(alias), query: self.query(*query)? });
            }
        }
        let body = self.body(*body)?;
        if !locks.is_empty()
            || for_clause.is_some()
            || settings.is_some()
            || format_clause.is_some()
            || !pipe_operators.is_empty()
        {
            return not_flink("FOR, SETTINGS or FORMAT clause on a query", body.span());
        }
        let order_by = match order_by {
            Some(sp::OrderBy { kind: sp::OrderByKind::Expressions(keys), interpolate: None }) => {
                self.sort_keys(keys)?
            }
            Some(_) => return not_flink("such ORDER BY", body.span()),
            None => Vec::new(),
        };
        let limit = row_limit(limit_clause, fetch, body.span())?;
        Ok(Query { with, body, order_by, limit })
    }

    fn body(&mut self, body: sp::SetExpr) -> Parsed<Body> {
        match body {
            sp::SetExpr::Select(select) => Ok(Body::Select(Box::new(self.select(*select)?))),
            sp::SetExpr::Query(query) => Ok(Body::Query(Box::new(self.query(*query)?))),
            sp::SetExpr::Values(values) => {
                Ok(Body::Values(values.rows.into_iter().map(|row| self.exprs(row.content)).collect::<Parsed<_>>()?))
            }
            sp::SetExpr::SetOperation { .. } => self.set_operation(body),
            other => not_flink("such query", our_span(other.span())),
        }
    }

    /// Flattens a chain of one operator, which generated SQL makes hundreds long.
    fn set_operation(&mut self, mut chain: sp::SetExpr) -> Parsed<Body> {
        let mut steps = Vec::new();
        while let sp::SetExpr::SetOperation { left, op, set_quantifier, right } = chain {
            let operator = match op {
                sp::SetOperator::Union => SetOperator::Union,
                sp::SetOperator::Intersect => SetOperator::Intersect,
                sp::SetOperator::Except => SetOperator::Except,
                sp::SetOperator::Minus => return not_flink("MINUS; write EXCEPT", our_span(right.span())),
            };
            steps.push((operator, set_quantifier == sp::SetQuantifier::All, right));
            chain = *left;
        }
        let mut body = self.body(chain)?;
        let mut depth = 0;
        for (next_operator, next_all, right) in steps.into_iter().rev() {
            let right = self.body(*right)?;
            match &mut body {
                Body::Set { operator, all, branches } if *operator == next_operator && *all == next_all => {
                    branches.push(right)
                }
                _ if depth == MAX_NESTING => return Err(ParserError::RecursionLimitExceeded),
                _ => {
                    depth += 1;
                    body = Body::Set { operator: next_operator, all: next_all, branches: vec![body, right] };
                }
            }
        }
        Ok(body)
    }

    fn select(&mut self, select: sp::Select) -> Parsed<Select> {
        let span = our_span(select.select_token.0.span);
        // Each field is named, so that a clause which sqlparser learns cannot be dropped unseen.
        let sp::Select {
            select_token: _,
            optimizer_hints: _,
            distinct: distinct @ (None | Some(sp::Distinct::All | sp::Distinct::Distinct)),
            select_modifiers: None,
            top: None,
            top_before_distinct: _,
            projection,
            exclude: None,
            into: None,
            from,
            lateral_views,
            prewhere: None,
            selection,
            connect_by,
            group_by: sp::GroupByExpr::Expressions(group_by, modifiers),
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify: None,
            window_before_qualify: _,
            value_table_mode: None,
            flavor: sp::SelectFlavor::Standard,
        } = select
        else {
            return not_flink("DISTINCT ON, TOP, INTO, QUALIFY or GROUP BY ALL", span);
        };
        if lateral_views.len()
            + connect_by.len()
            + modifiers.len()
            + cluster_by.len()
            + distribute_by.len()
            + sort_by.len()
            > 0
        {
            return not_flink("LATERAL VIEW, CONNECT BY, CLUSTER BY, DISTRIBUTE BY or SORT BY", span);
        }
        let mut windows = Vec::new();
        for sp::NamedWindowDefinition(name, window) in named_window {
            let window = match window {
                sp::NamedWindowExpr::NamedWindow(base) => sp::WindowType::NamedWindow(base),
                sp::NamedWindowExpr::WindowSpec(spec) => sp::WindowType::WindowSpec(spec),
            };
            windows.push((self.notes.name(name), self.window(window)?));
        }
        Ok(Select {
            span,
            hints: self.hints_after(span),
            distinct: distinct == Some(sp::Distinct::Distinct),
            items: projection.into_iter().map(|item| self.item(item)).collect::<Parsed<_>>()?,
            from: self.from(from)?,
            filter: selection.map(|filter| self.expr(filter)).transpose()?,
            group_by: self.exprs(group_by)?,
            having: having.map(|having| self.expr(having)).transpose()?,
            windows,
        })
    }

    fn item(&mut self, item: sp::SelectItem) -> Parsed<Item> {
        Ok(match item {
            sp::SelectItem::UnnamedExpr(expr) => Item::Expr { expr: self.expr(expr)?, alias: None },
            sp::SelectItem::ExprWithAlias { expr, mut alias } => {
                let expr = self.expr(expr)?;
                if alias.span == sqlparser::tokenizer::Span::empty() {
                    alias.span = their_span(expr.span);
                }
                Item::Expr { expr, alias: Some(self.notes.name(alias)) }
            }
            sp::SelectItem::Wildcard(star) => {
                Item::Star { qualifier: Vec::new(), span: our_span(star.wildcard_token.0.span) }
            }
            sp::SelectItem::QualifiedWildcard(sp::SelectItemQualifiedWildcardKind::ObjectName(path), star) => {
                Item::Star { qualifier: self.path(path), span: our_span(star.wildcard_token.0.span) }
            }
            other => return not_flink("such select item", our_span(other.span())),
        })
    }

    fn from(&mut self, tables: Vec<sp::TableWithJoins>) -> Parsed<Option<From>> {
        let mut from: Option<From> = None;
        for table in tables {
            let relation = self.relation(table.relation)?;
            let joins = table.joins.into_iter().map(|join| self.join(join)).collect::<Parsed<Vec<_>>>()?;
            match &mut from {
                None => from = Some(From { first: relation, joins }),
                Some(from) => {
                    from.joins.push(Join { kind: JoinKind::Inner, right: relation, condition: JoinCondition::None });
                    from.joins.extend(joins);
                }
            }
        }
        Ok(from)
    }

    fn join(&mut self, join: sp::Join) -> Parsed<Join> {
        use sp::JoinOperator as Op;
        let right = self.relation(join.relation)?;
        let (kind, constraint) = match join.join_operator {
            _ if join.global => return not_flink("GLOBAL JOIN", right.span),
            Op::Join(constraint) | Op::Inner(constraint) => (JoinKind::Inner, constraint),
            Op::Left(constraint) | Op::LeftOuter(constraint) => (JoinKind::Left, constraint),
            Op::Right(constraint) | Op::RightOuter(constraint) => (JoinKind::Right, constraint),
            Op::FullOuter(constraint) => (JoinKind::Full, constraint),
            Op::CrossJoin(sp::JoinConstraint::None) => {
                return Ok(Join { kind: JoinKind::Inner, right, condition: JoinCondition::None });
            }
            _ => return not_flink("such join", right.span),
        };
        let condition = match constraint {
            sp::JoinConstraint::On(condition) => JoinCondition::On(self.expr(condition)?),
            sp::JoinConstraint::Using(names) => {
                JoinCondition::Using(names.into_iter().flat_map(|name| self.path(name)).collect())
            }
            sp::JoinConstraint::Natural => JoinCondition::Natural,
            sp::JoinConstraint::UsingAlias(..) => return not_flink("alias for USING", right.span),
            sp::JoinConstraint::None => {
                let finding = Finding::new(Rule::Syntax, right.span, "this join has no condition");
                self.notes.report(finding.hint("add ON or USING, or write CROSS JOIN"));
                JoinCondition::None
            }
        };
        Ok(Join { kind, right, condition })
    }

    fn relation(&mut self, factor: sp::TableFactor) -> Parsed<Relation> {
        use sp::TableFactor as Factor;
        let (span, kind, alias) = match factor {
            Factor::Table {
                name,
                alias,
                args: None,
                version,
                with_hints,
                with_ordinality: false,
                partitions,
                json_path: None,
                sample: None,
                index_directives,
                inheritance: None,
            } if with_hints.len() + partitions.len() + index_directives.len() == 0 => {
                let mut path = self.path(name);
                let Some(name) = path.pop() else { return not_flink("such table name", Span::default()) };
                let as_of = match version {
                    Some(sp::TableVersion::ForSystemTimeAsOf(time)) => Some(self.expr(time)?),
                    Some(_) => return not_flink("such table version", name.span),
                    None => None,
                };
                let table = self.with_options(TableName { path, name, options: Vec::new() });
                (table.name.span, RelationKind::Table { table, as_of }, alias)
            }
            Factor::Table { name, alias, args: Some(args), with_ordinality, sample: None, .. } => {
                let (span, kind) = self.table_function(name, args.args, with_ordinality)?;
                (span, kind, alias)
            }
            Factor::Function { name, args, with_ordinality, alias, lateral } => {
                let (span, kind) = self.table_function(name, args, with_ordinality)?;
                if lateral && matches!(kind, RelationKind::Unnest { .. }) {
                    return not_flink("LATERAL before UNNEST; leave it out", span);
                }
                (span, kind, alias)
            }
            Factor::TableFunction { expr, alias } => {
                let function = self.expr(expr)?;
                let ExprKind::Call(call) = function.kind else {
                    return not_flink("such table function", function.span);
                };
                (call.name.span, RelationKind::Function(call), alias)
            }
            Factor::Derived { lateral, subquery, alias, sample: None } => {
                let query = Box::new(self.query(*subquery)?);
                (query.body.span(), RelationKind::Subquery { query, lateral }, alias)
            }
            Factor::NestedJoin { table_with_joins, alias } => {
                let Some(from) = self.from(vec![*table_with_joins])? else {
                    return not_flink("empty join", Span::default());
                };
                (from.first.span, RelationKind::Joined(Box::new(from)), alias)
            }
            Factor::Pivot { table, alias, .. } | Factor::Unpivot { table, alias, .. } => {
                let input = Box::new(self.relation(*table)?);
                (input.span, RelationKind::Pivot(input), alias)
            }
            other => return not_flink("such table reference", our_span(other.span())),
        };
        let alias = alias.map(|alias| self.alias(alias));
        self.with_match_clause(Relation { span, kind, alias })
    }

    /// Puts back the `MATCH_RECOGNIZE` that was lifted from between the relation and its alias, if any.
    fn with_match_clause(&mut self, relation: Relation) -> Parsed<Relation> {
        let Relation { span, kind, alias } = relation;
        let Some(tokens) = alias.as_ref().and_then(|alias| self.lifted.remove(&alias.name.span.start)) else {
            return Ok(Relation { span, kind, alias });
        };
        let clause = Box::new(self.match_clause(tokens)?);
        // A made-up alias stands where the keyword does.
        self.notes.names.borrow_mut().remove(&clause.span.start);
        let input = Box::new(Relation { span, kind, alias: None });
        let alias = alias.filter(|alias| !alias.name.text.is_empty());
        Ok(Relation { span: clause.span, kind: RelationKind::Match { input, clause }, alias })
    }

    /// `UNNEST(…)`, or the `TABLE(…)` of a `LATERAL TABLE(…)`.
    fn table_function(
        &mut self,
        name: sp::ObjectName,
        args: Vec<sp::FunctionArg>,
        with_ordinality: bool,
    ) -> Parsed<(Span, RelationKind)> {
        let mut call = self.plain_call(name, args)?;
        let span = call.name.span;
        match (call.name.text.as_str(), call.args.len()) {
            ("UNNEST", _) => Ok((span, RelationKind::Unnest { arrays: call.args, with_ordinality })),
            ("TABLE", 1) => match call.args.remove(0).kind {
                ExprKind::Call(call) => Ok((call.name.span, RelationKind::Function(call))),
                _ => not_flink("such table function", span),
            },
            _ => not_flink("table function outside TABLE(…)", span),
        }
    }

    pub fn sort_keys(&mut self, keys: Vec<sp::OrderByExpr>) -> Parsed<Vec<SortKey>> {
        let mut lowered = Vec::with_capacity(keys.len());
        for key in keys {
            let expr = self.expr(key.expr)?;
            let descending = match (key.options.sort, key.with_fill) {
                (None | Some(sp::OrderBySort::Asc), None) => false,
                (Some(sp::OrderBySort::Desc), None) => true,
                _ => return not_flink("such sort key", expr.span),
            };
            let nulls_are_high = key.options.nulls_first == Some(descending);
            lowered.push(SortKey { expr, direction: Direction { descending, nulls_are_high } });
        }
        Ok(lowered)
    }

    fn alias(&self, alias: sp::TableAlias) -> Alias {
        let columns = alias.columns.into_iter().map(|column| self.notes.name(column.name)).collect();
        Alias { name: self.notes.name(alias.name), columns }
    }

    fn path(&self, name: sp::ObjectName) -> Vec<Name> {
        name.0.iter().filter_map(|part| part.as_ident()).map(|ident| self.notes.name(ident.clone())).collect()
    }

    fn hints_after(&self, span: Span) -> Vec<Hint> {
        let Some(tokens) = self.hints.get(&span.end) else { return Vec::new() };
        if let Some(span) = missing_comma(tokens) {
            self.notes
                .report(Finding::new(Rule::Syntax, span, "expected a comma before this hint").hint("add the comma"));
        }
        hints(tokens)
    }

    pub fn with_options(&self, table: TableName) -> TableName {
        let hints = self.hints_after(table.name.span).into_iter().filter(|hint| hint.name == "OPTIONS");
        TableName { options: hints.flat_map(|hint| hint.options).collect(), ..table }
    }
}

/// `query` is the place to point at.
fn row_limit(clause: Option<sp::LimitClause>, fetch: Option<sp::Fetch>, query: Span) -> Parsed<Option<RowLimit>> {
    let (limit, offset) = match clause {
        None => (None, None),
        Some(sp::LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
            (limit, offset.map(|offset| offset.value))
        }
        Some(_) => return not_flink("such LIMIT; write LIMIT count OFFSET start", query),
    };
    let fetched = match fetch {
        Some(sp::Fetch { with_ties: false, percent: false, quantity: Some(rows) }) if limit.is_none() => Some(rows),
        Some(_) => return not_flink("such FETCH; write LIMIT count", query),
        None => None,
    };
    let count = |rows: sp::Expr| match rows.to_string().parse::<u64>() {
        Ok(count) => Ok(count),
        Err(_) => not_flink("LIMIT or OFFSET other than a whole number from 0", our_span(rows.span())),
    };
    Ok(match (limit.or(fetched).map(count).transpose()?, offset.map(count).transpose()?) {
        (None, None) => None,
        (rows, skipped) => Some(RowLimit { rows, skipped: skipped.unwrap_or(0) }),
    })
}
