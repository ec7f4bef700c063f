//! Reduces sqlparser's expressions to calls, columns and literals.

use sqlparser::ast::{self as sp, BinaryOperator, Spanned, UnaryOperator};
use sqlparser::parser::ParserError;

use super::{LONGEST_CHAIN, Lowering};
use crate::base::diagnostic::Rule;
use crate::base::source::{MAX_NESTING, Span};
use crate::sql::Finding;
use crate::sql::ast::{Bound, Call, Expr, ExprKind, Frame, Literal, Name, Window};
use crate::sql::operation::Operation;
use crate::sql::parse::tokens::our_span;
use crate::sql::parse::words::{Parsed, not_flink};

impl Lowering<'_> {
    pub fn exprs(&mut self, exprs: impl IntoIterator<Item = sp::Expr>) -> Parsed<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn expr(&mut self, expr: sp::Expr) -> Parsed<Expr> {
        self.depth += 1;
        let lowered =
            if self.depth > LONGEST_CHAIN { Err(ParserError::RecursionLimitExceeded) } else { self.lower(expr) };
        self.depth -= 1;
        lowered.map(|expr| widened(expr, |span| self.brackets.balanced(span)))
    }

    fn bracketed(&self, expr: Expr) -> Expr {
        widened(expr, |span| self.brackets.around(span))
    }

    fn lower(&mut self, expr: sp::Expr) -> Parsed<Expr> {
        use sp::Expr as E;
        match expr {
            E::Identifier(name) => Ok(self.column(vec![name])),
            E::CompoundIdentifier(path) => Ok(self.column(path)),
            E::CompoundFieldAccess { root, access_chain } => self.access(*root, access_chain),
            E::Value(value) => self.literal(value),
            E::Nested(inner) => self.expr(*inner).map(|inner| match inner.kind {
                // `startFrom` copies a column's text into the script, and what it renders must never change.
                ExprKind::Column(_) => inner,
                _ => self.bracketed(inner),
            }),
            E::Function(function) => self.function(function),
            E::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), left, right } => {
                self.junction(&op, *left, *right)
            }
            E::BinaryOp { left, op, right } => match binary_operation(&op) {
                Some(operation) => self.operator(operation, [*left, *right]),
                None => not_flink(&format!("operator `{op}`"), self.expr(*right)?.span),
            },
            E::UnaryOp { op: UnaryOperator::Not, expr } => self.operator(Operation::Not, [*expr]),
            E::UnaryOp { op: UnaryOperator::Minus, expr } => self.operator(Operation::Negate, [*expr]).map(fold_sign),
            E::UnaryOp { op: UnaryOperator::Plus, expr } => self.expr(*expr),
            E::IsNull(value) | E::IsUnknown(value) => self.operator(Operation::IsNull, [*value]),
            E::IsNotNull(value) | E::IsNotUnknown(value) => self.operator(Operation::IsNotNull, [*value]),
            E::IsTrue(value) => self.operator(Operation::IsTrue, [*value]),
            E::IsNotTrue(value) => self.operator(Operation::IsNotTrue, [*value]),
            E::IsFalse(value) => self.operator(Operation::IsFalse, [*value]),
            E::IsNotFalse(value) => self.operator(Operation::IsNotFalse, [*value]),
            E::IsDistinctFrom(left, right) => self.distinctness(Operation::IsDistinctFrom, *left, *right),
            E::IsNotDistinctFrom(left, right) => self.distinctness(Operation::IsNotDistinctFrom, *left, *right),
            E::IsJson { expr, kind, unique_keys: None, negated } => {
                let value = self.expr(*expr)?;
                let kind = keyword(kind.map_or("VALUE".to_owned(), |kind| kind.to_string()), value.span);
                Ok(negate_if(negated)(operator(Operation::IsJson, vec![value, kind])))
            }
            E::Between { expr, negated, low, high } => {
                self.operator(Operation::Between, [*expr, *low, *high]).map(negate_if(negated))
            }
            E::Like { negated, any: false, expr, pattern, escape_char } => self
                .operator(Operation::Like, [*expr, *pattern].into_iter().chain(escape_char.map(|escape| *escape)))
                .map(negate_if(negated)),
            E::SimilarTo { negated, expr, pattern, escape_char } => self
                .operator(Operation::SimilarTo, [*expr, *pattern].into_iter().chain(escape_char.map(|escape| *escape)))
                .map(negate_if(negated)),
            E::In { expr, target: sp::InTarget::List(list), negated, global: false } => {
                self.operator(Operation::In, std::iter::once(*expr).chain(list)).map(negate_if(negated))
            }
            E::In { expr, target: sp::InTarget::Subquery(query), negated, global: false } => {
                self.operator(Operation::InQuery, [*expr, E::Subquery(query)]).map(negate_if(negated))
            }
            E::AnyOp { left, compare_op, right, is_some: _ } => self.quantified(*left, &compare_op, "SOME", *right),
            E::AllOp { left, compare_op, right } => self.quantified(*left, &compare_op, "ALL", *right),
            E::Exists { subquery, negated } => {
                self.operator(Operation::Exists, [E::Subquery(subquery)]).map(negate_if(negated))
            }
            E::Subquery(query) => {
                let query = Box::new(self.query(*query)?);
                Ok(self.bracketed(Expr { span: query.body.span(), kind: ExprKind::Subquery(query) }))
            }
            E::Tuple(values) => self.operator(Operation::Row, values).map(|row| self.bracketed(row)),
            E::GroupingSets(sets) => self.operator(Operation::GroupingSets, sets.into_iter().map(E::Tuple)),
            E::Cube(sets) => self.operator(Operation::Cube, sets.into_iter().map(E::Tuple)),
            E::Rollup(sets) => self.operator(Operation::Rollup, sets.into_iter().map(E::Tuple)),
            E::ILike { pattern, .. } => not_flink("ILIKE; compare LOWER(…) with LIKE", self.expr(*pattern)?.span),
            E::RLike { pattern, .. } => not_flink("RLIKE; use REGEXP(text, pattern)", self.expr(*pattern)?.span),
            E::AtTimeZone { timestamp, .. } => not_flink("AT TIME ZONE; use CONVERT_TZ", self.expr(*timestamp)?.span),
            other => not_flink("such expression", our_span(other.span())),
        }
    }

    fn quantified(
        &mut self,
        left: sp::Expr,
        comparison: &BinaryOperator,
        quantifier: &str,
        right: sp::Expr,
    ) -> Parsed<Expr> {
        let mut args = vec![self.expr(left)?];
        match right {
            sp::Expr::Tuple(list) => args.extend(self.exprs(list)?),
            query => args.push(self.expr(query)?),
        }
        let is_query = matches!(args.as_slice(), [_, Expr { kind: ExprKind::Subquery(_), .. }]);
        let test = if is_query { Operation::InQuery } else { Operation::In };
        Ok(match (comparison, quantifier) {
            (BinaryOperator::Eq, "SOME") => operator(test, args),
            (BinaryOperator::NotEq, "ALL") => operator(Operation::Not, vec![operator(test, args)]),
            _ => {
                args.insert(1, keyword(format!("{comparison} {quantifier}"), args[0].span));
                operator(Operation::SomeQuery, args)
            }
        })
    }

    fn column(&self, path: Vec<sp::Ident>) -> Expr {
        let path: Vec<Name> = match <[sp::Ident; 1]>::try_from(path) {
            Ok([only]) => vec![self.notes.lone_name(only)],
            Err(path) => path.into_iter().map(|ident| self.notes.name(ident)).collect(),
        };
        Expr { span: cover(path.iter().map(|name| name.span)), kind: ExprKind::Column(path) }
    }

    fn access(&mut self, root: sp::Expr, chain: Vec<sp::AccessExpr>) -> Parsed<Expr> {
        if chain.len() > MAX_NESTING {
            return Err(ParserError::RecursionLimitExceeded);
        }
        let mut value = self.expr(root)?;
        for access in chain {
            value = match access {
                sp::AccessExpr::Subscript(sp::Subscript::Index { index }) => {
                    operator(Operation::Subscript, vec![value, self.expr(index)?])
                }
                sp::AccessExpr::Dot(sp::Expr::Identifier(field)) => {
                    let field = self.notes.name(field);
                    let span = value.span.to(field.span);
                    match value.kind {
                        ExprKind::Column(path) => Expr { span, kind: ExprKind::Column([path, vec![field]].concat()) },
                        _ => Expr { span, kind: ExprKind::Field(Box::new(value), field) },
                    }
                }
                _ => return not_flink("such field access", value.span),
            };
        }
        Ok(value)
    }

    fn literal(&self, value: sp::ValueWithSpan) -> Parsed<Expr> {
        let span = our_span(value.span);
        let literal = match value.value {
            sp::Value::Null => Literal::Null,
            sp::Value::Boolean(value) => Literal::Boolean(value),
            sp::Value::Number(digits, false) => Literal::Number(digits),
            sp::Value::HexStringLiteral(digits) => Literal::Bytes(digits),
            sp::Value::Placeholder(_) => {
                let Some(kind) = self.notes.take_leaf(span) else { return not_flink("parameters", span) };
                return Ok(self.leaf(span, kind));
            }
            other => match other.into_string() {
                Some(text) => Literal::String(text),
                None => return not_flink("such literal", span),
            },
        };
        Ok(Expr { span, kind: ExprKind::Literal(literal) })
    }

    fn leaf(&self, span: Span, kind: ExprKind) -> Expr {
        match kind {
            ExprKind::Table(table, keys) => {
                Expr { span, kind: ExprKind::Table(Box::new(self.with_options(*table)), keys) }
            }
            kind => Expr { span, kind },
        }
    }

    fn junction(&mut self, op: &BinaryOperator, mut left: sp::Expr, right: sp::Expr) -> Parsed<Expr> {
        let mut terms = vec![right];
        loop {
            match left {
                sp::Expr::BinaryOp { left: further, op: inner, right } if inner == *op => {
                    terms.push(*right);
                    left = *further;
                }
                first => {
                    terms.push(first);
                    break;
                }
            }
        }
        self.operator(if *op == BinaryOperator::And { Operation::And } else { Operation::Or }, terms.into_iter().rev())
    }

    /// sqlparser may let the right side swallow a following `AND` or `OR`.
    fn distinctness(&mut self, operation: Operation, left: sp::Expr, right: sp::Expr) -> Parsed<Expr> {
        match right {
            sp::Expr::BinaryOp { left: first, op: op @ (BinaryOperator::And | BinaryOperator::Or), right: rest } => {
                let terms = vec![self.distinctness(operation, left, *first)?, self.expr(*rest)?];
                Ok(operator(if op == BinaryOperator::And { Operation::And } else { Operation::Or }, terms))
            }
            right => self.operator(operation, [left, right]),
        }
    }

    fn operator(&mut self, operation: Operation, operands: impl IntoIterator<Item = sp::Expr>) -> Parsed<Expr> {
        Ok(operator(operation, self.exprs(operands)?))
    }

    fn function(&mut self, function: sp::Function) -> Parsed<Expr> {
        let sp::Function { name, uses_odbc_syntax: _, parameters, args, within_group, filter, null_treatment, over } =
            function;
        let (args, distinct, clauses) = match args {
            sp::FunctionArguments::None => (Vec::new(), false, Vec::new()),
            sp::FunctionArguments::Subquery(query) => (
                vec![sp::FunctionArg::Unnamed(sp::FunctionArgExpr::Expr(sp::Expr::Subquery(query)))],
                false,
                Vec::new(),
            ),
            sp::FunctionArguments::List(list) => {
                (list.args, list.duplicate_treatment == Some(sp::DuplicateTreatment::Distinct), list.clauses)
            }
        };
        let mut call = self.plain_call(name, args)?;
        let span = call.name.span;
        if !within_group.is_empty() || parameters != sp::FunctionArguments::None {
            return not_flink("WITHIN GROUP, and no second list of arguments", span);
        }
        let mut null_treatments = Vec::from_iter(null_treatment);
        for clause in clauses {
            match clause {
                sp::FunctionArgumentClause::IgnoreOrRespectNulls(treatment) if call.name.text == "ARRAY_AGG" => {
                    null_treatments.push(treatment)
                }
                sp::FunctionArgumentClause::OrderBy(_) if call.name.text == "ARRAY_AGG" => {
                    let finding = Finding::new(Rule::DoubtfulQuery, span, "Flink ignores an ORDER BY inside ARRAY_AGG");
                    self.notes.report(
                        finding.hint("leave it out; ARRAY_SORT can order the result, but only by its own values"),
                    );
                }
                other => return not_flink(&format!("`{other}` inside a call"), span),
            }
        }
        if !null_treatments.is_empty() && !matches!(call.name.text.as_str(), "ARRAY_AGG" | "LAG" | "LEAD") {
            return not_flink("IGNORE NULLS or RESPECT NULLS for this function", span);
        }
        if null_treatments.contains(&sp::NullTreatment::IgnoreNulls) {
            call.args.push(keyword("IGNORE NULLS".to_owned(), span));
        }
        let filter = filter.map(|filter| self.expr(*filter)).transpose()?;
        let over = over.map(|window| self.window(window)).transpose()?;
        let call = Call { distinct, filter, over, ..call };
        let span = cover(call.args.iter().map(|arg| arg.span).chain([self.brackets.with_arguments(span)]));
        Ok(Expr { span, kind: ExprKind::Call(Box::new(call)) })
    }

    pub fn plain_call(&mut self, name: sp::ObjectName, args: Vec<sp::FunctionArg>) -> Parsed<Call> {
        let parts = name.0.iter().filter_map(|part| part.as_ident());
        let span = cover(parts.clone().map(|part| our_span(part.span)));
        let text = itertools::join(parts.map(|part| part.value.to_ascii_uppercase()), ".");
        let mut call = new_call(Name { text, span }, Vec::new());
        for arg in args {
            let value = match arg {
                sp::FunctionArg::Unnamed(value) => value,
                sp::FunctionArg::Named { name, arg, .. } => {
                    call.arg_names.push(Name { text: name.value.to_ascii_uppercase(), span: our_span(name.span) });
                    arg
                }
                sp::FunctionArg::ExprNamed { .. } => return not_flink("such argument", span),
            };
            call.args.push(match value {
                sp::FunctionArgExpr::Expr(value) => self.expr(value)?,
                sp::FunctionArgExpr::Wildcard => Expr { span, kind: ExprKind::Star },
                _ => return not_flink("`table.*` as an argument", span),
            });
        }
        Ok(call)
    }

    pub fn window(&mut self, window: sp::WindowType) -> Parsed<Window> {
        let spec = match window {
            sp::WindowType::NamedWindow(name) => {
                return Ok(Window { base: Some(self.notes.name(name)), ..Window::default() });
            }
            sp::WindowType::WindowSpec(spec) => spec,
        };
        let frame = match spec.window_frame {
            Some(frame) if frame.units == sp::WindowFrameUnits::Groups => return not_flink("GROUPS", Span::default()),
            Some(frame) => Some(Frame {
                rows: frame.units == sp::WindowFrameUnits::Rows,
                start: self.bound(frame.start_bound)?,
                end: self.bound(frame.end_bound.unwrap_or(sp::WindowFrameBound::CurrentRow))?,
            }),
            None => None,
        };
        Ok(Window {
            base: spec.window_name.map(|name| self.notes.name(name)),
            partition_by: self.exprs(spec.partition_by)?,
            order_by: self.sort_keys(spec.order_by)?,
            frame,
        })
    }

    fn bound(&mut self, bound: sp::WindowFrameBound) -> Parsed<Bound> {
        Ok(match bound {
            sp::WindowFrameBound::CurrentRow => Bound::CurrentRow,
            sp::WindowFrameBound::Preceding(offset) => {
                Bound::Preceding(offset.map(|offset| self.expr(*offset)).transpose()?)
            }
            sp::WindowFrameBound::Following(_) => Bound::Following,
        })
    }
}

fn binary_operation(op: &BinaryOperator) -> Option<Operation> {
    Some(match op {
        BinaryOperator::Plus => Operation::Add,
        BinaryOperator::Minus => Operation::Subtract,
        BinaryOperator::Multiply => Operation::Multiply,
        BinaryOperator::Divide => Operation::Divide,
        BinaryOperator::Modulo => Operation::Mod,
        BinaryOperator::StringConcat => Operation::Concatenate,
        BinaryOperator::Eq => Operation::Equal,
        BinaryOperator::NotEq => Operation::NotEqual,
        BinaryOperator::Lt => Operation::Less,
        BinaryOperator::LtEq => Operation::LessOrEqual,
        BinaryOperator::Gt => Operation::Greater,
        BinaryOperator::GtEq => Operation::GreaterOrEqual,
        BinaryOperator::Overlaps => Operation::Overlaps,
        _ => return None,
    })
}

fn operator(operation: Operation, args: Vec<Expr>) -> Expr {
    let span = cover(args.iter().map(|arg| arg.span));
    Expr { span, kind: ExprKind::Call(Box::new(new_call(Name { text: operation.to_string(), span }, args))) }
}

/// An operator has no name of its own to point at, so that span grows along.
fn widened(mut expr: Expr, widen: impl FnOnce(Span) -> Span) -> Expr {
    let span = widen(expr.span);
    if let ExprKind::Call(call) = &mut expr.kind
        && call.name.span == expr.span
    {
        call.name.span = span;
    }
    Expr { span, ..expr }
}

fn keyword(words: String, span: Span) -> Expr {
    Expr { span, kind: ExprKind::Keyword(words) }
}

fn new_call(name: Name, args: Vec<Expr>) -> Call {
    Call { name, args, arg_names: Vec::new(), distinct: false, filter: None, over: None }
}

fn negate_if(negated: bool) -> impl Fn(Expr) -> Expr {
    move |expr| if negated { operator(Operation::Not, vec![expr]) } else { expr }
}

/// `-1` is one literal in Flink.
fn fold_sign(negation: Expr) -> Expr {
    match negation.as_call(Operation::Negate.spelling()).map(|call| &call.args[0].kind) {
        Some(ExprKind::Literal(Literal::Number(digits))) if !digits.starts_with('-') => {
            Expr { span: negation.span, kind: ExprKind::Literal(Literal::Number(format!("-{digits}"))) }
        }
        _ => negation,
    }
}

/// Leaves out the empty spans of things that have no place, such as `()`.
fn cover(spans: impl Iterator<Item = Span>) -> Span {
    spans.filter(|span| span.end > 0).reduce(Span::to).unwrap_or_default()
}
