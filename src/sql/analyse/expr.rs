//! Binds an expression to the columns in scope.

use indexmap::IndexMap;

use super::functions::Clauses;
use super::over::OverCall;
use super::scope::{self, Scope};
use super::subquery::Subquery;
use super::{Analyser, literals, operators, signatures};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::ast::{self, Call, Expr, ExprKind, Literal, Name};
use crate::sql::limits::{self, Limit};
use crate::sql::logical::{AggregateCall, Column, WindowKind};
use crate::sql::operation::Operation;
use crate::sql::scalar::{Callee, Form, Scalar};
use crate::sql::types::{DataType, Kind};
use crate::sql::{Finding, MAX_FINDINGS};

/// Where no aggregate can stand.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Clause {
    #[strum(to_string = "WHERE")]
    Where,
    #[strum(to_string = "ON")]
    On,
    #[strum(to_string = "GROUP BY")]
    GroupBy,
    #[strum(to_string = "ORDER BY")]
    OrderBy,
    #[strum(to_string = "PARTITION BY")]
    PartitionBy,
    #[strum(to_string = "VALUES")]
    Values,
    #[strum(to_string = "UNNEST")]
    Unnest,
    #[strum(to_string = "FOR SYSTEM_TIME")]
    ForSystemTime,
    #[strum(to_string = "a window function")]
    WindowFunction,
    #[strum(to_string = "a computed column")]
    ComputedColumn,
    #[strum(to_string = "a watermark")]
    Watermark,
    #[strum(to_string = "another aggregate")]
    Aggregate,
}

/// Where an expression stands, and the calls in it that become operators of their own.
pub struct Place<'a, 's> {
    pub scope: &'s Scope<'s>,
    /// The clause, where it cannot hold aggregates.
    pub refuses_aggregates: Option<Clause>,
    pub allows_over: bool,
    pub is_in_pattern: bool,
    pub has_group_by: bool,
    /// Without GROUP BY, an aggregate is NULL when there are no rows.
    pub is_grouped: bool,
    pub named_windows: &'a [(Name, ast::Window)],
    pub aggregates: IndexMap<AggregateCall, Column>,
    pub counted_as_rows: Vec<Scalar>,
    pub overs: Vec<OverCall>,
    pub subqueries: Vec<Subquery>,
}

impl<'s> Place<'_, 's> {
    pub fn in_clause(scope: &'s Scope<'s>, clause: Clause) -> Self {
        Self { refuses_aggregates: Some(clause), ..Self::new(scope) }
    }

    pub fn new(scope: &'s Scope<'s>) -> Self {
        Self {
            scope,
            refuses_aggregates: None,
            allows_over: false,
            is_in_pattern: false,
            has_group_by: false,
            is_grouped: false,
            named_windows: &[],
            aggregates: IndexMap::new(),
            counted_as_rows: Vec::new(),
            overs: Vec::new(),
            subqueries: Vec::new(),
        }
    }
}

impl<'a> Analyser<'a> {
    pub(super) fn or_unknown(&mut self, bound: Result<Scalar, Finding>) -> Scalar {
        bound.unwrap_or_else(|finding| {
            let unknown = Scalar::unknown(finding.span);
            self.report(finding);
            unknown
        })
    }

    pub(super) fn condition(&mut self, expr: &'a Expr, place: &mut Place<'a, '_>) -> Vec<Scalar> {
        let value = self.expr(expr, place);
        self.or_unknown(operators::require_condition(&value).map(|()| value)).conjuncts()
    }

    pub(super) fn exprs(&mut self, exprs: &'a [Expr], place: &mut Place<'a, '_>) -> Vec<Scalar> {
        exprs.iter().map(|expr| self.expr(expr, place)).collect()
    }

    pub(super) fn expr(&mut self, expr: &'a Expr, place: &mut Place<'a, '_>) -> Scalar {
        let span = expr.span;
        if !self.budget.allows(Limit::Recursion, self.recursion, span) {
            return Scalar::unknown(span);
        }
        let spent_before = self.budget.spent();
        self.recursion += 1;
        let bound = self.bind(expr, place);
        self.recursion -= 1;
        let value = self.or_unknown(bound);
        if self.affords_value(&value, self.budget.spent() - spent_before, span) { value } else { Scalar::unknown(span) }
    }

    /// `paid` is what its operands have cost already.
    fn affords_value(&mut self, value: &Scalar, paid: usize, span: Span) -> bool {
        if self.budget.is_exhausted() {
            return self.budget.affords(0, span);
        }
        let type_parts = limits::type_parts(value.kind());
        let mut terms = value.size.saturating_sub(paid).max(1) + limits::terms_for_type(type_parts);
        if value.as_literal().is_some() {
            terms += limits::terms_for_text(span.range().len());
        }
        // A column may have any type that its topic's schema gives it.
        let is_new_type = value.callee().is_some_and(|callee| !matches!(callee, Callee::Field(_)));
        (!is_new_type || self.budget.allows(Limit::TypeParts, type_parts, span)) && self.budget.affords(terms, span)
    }

    fn bind(&mut self, expr: &'a Expr, place: &mut Place<'a, '_>) -> Result<Scalar, Finding> {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Column(path) => {
                let resolved = place.scope.resolve(path, self.wants_hints());
                match (&mut self.recorder, &resolved) {
                    (Some(recorder), Ok(value)) => recorder.path(path, value),
                    (Some(recorder), Err(_)) if self.errors < MAX_FINDINGS => recorder.unresolved(path, place.scope),
                    _ => {}
                }
                resolved.or_else(|missing| call_without_brackets(path, span).ok_or(missing))
            }
            ExprKind::Literal(literal) => match literals::kind(literal) {
                Ok(kind) => {
                    Ok(Scalar::new(Form::Literal(literal.clone()), kind.nullable_if(*literal == Literal::Null), span))
                }
                Err((message, hint)) => Err(Finding::new(Rule::InvalidLiteral, span, message).hint(hint)),
            },
            ExprKind::Field(parent, name) => scope::field(self.expr(parent, place), name),
            ExprKind::Call(call) => self.call(call, span, place),
            ExprKind::Subquery(query) => Ok(self.subquery(query, None, place)),
            ExprKind::Star => {
                Err(Finding::new(Rule::FunctionArguments, span, "only COUNT takes `*`").hint("name a column"))
            }
            ExprKind::Keyword(_) | ExprKind::Type(_) | ExprKind::Table(..) => Ok(Scalar::unknown(span)),
        }
    }

    fn call(&mut self, call: &'a Call, span: Span, place: &mut Place<'a, '_>) -> Result<Scalar, Finding> {
        let name = call.name.text.as_str();
        if signatures::AGGREGATE.contains_key(name) {
            return if call.over.is_some() { self.over_call(call, place) } else { self.aggregate(call, place) };
        }
        let operation = Operation::named(name);
        match (operation, call.args.as_slice()) {
            (
                Some(Operation::InQuery | Operation::SomeQuery | Operation::Exists),
                [.., Expr { kind: ExprKind::Subquery(query), .. }],
            ) => {
                return Ok(self.subquery(query, Some(call), place));
            }
            _ if matches!(name, "FIRST" | "LAST" | "PREV" | "NEXT") && !place.is_in_pattern => {
                let finding = Finding::new(
                    Rule::UnknownFunction,
                    call.name.span,
                    format!("{name} exists only inside MATCH_RECOGNIZE"),
                );
                return Err(finding.hint("use FIRST_VALUE, LAST_VALUE or LAG"));
            }
            _ if matches!(name, "MATCH_ROWTIME" | "MATCH_PROCTIME" | "CLASSIFIER") && !place.is_in_pattern => {
                let message = format!("{name} exists only inside MATCH_RECOGNIZE");
                return Err(Finding::new(Rule::UnknownFunction, call.name.span, message));
            }
            _ if matches!(name, "GROUPING" | "GROUPING_ID" | "GROUP_ID") && !place.has_group_by => {
                let message = format!("{name} belongs in the select list or the HAVING of a query with GROUP BY");
                return Err(Finding::new(Rule::GroupBy, call.name.span, message));
            }
            (Some(Operation::SimpleCase), [operand, rest @ ..]) => return self.simple_case(operand, rest, span, place),
            _ => {}
        }

        let (args, clauses) = self.arguments(call, place);
        self.typed_call(call, operation, args, clauses, span)
    }

    fn typed_call(
        &mut self,
        call: &Call,
        operation: Option<Operation>,
        args: Vec<Scalar>,
        clauses: Clauses,
        span: Span,
    ) -> Result<Scalar, Finding> {
        let name = call.name.text.as_str();
        let data_type = match (operation, args.as_slice(), clauses.returning) {
            (Some(Operation::Cast), [value], Some(target)) => operators::cast(value, target)?,
            (Some(Operation::TryCast), [value], Some(target)) => operators::cast(value, target)?.kind.nullable(),
            (Some(operation), ..) if let Some(typed) = operators::type_of(operation, &args, span) => typed?,
            _ if let Some(signature) = signatures::SCALAR.get(name) => {
                if call.over.is_some() || call.distinct || call.filter.is_some() {
                    let message = format!("{name} is no aggregate, so it cannot have DISTINCT, FILTER or OVER");
                    return Err(Finding::new(Rule::FunctionArguments, call.name.span, message));
                }
                self.call_type(&call.name, signature, &args, &clauses)
            }
            _ if WindowKind::named(name).is_some() => {
                return Err(Finding::new(
                    Rule::GroupBy,
                    call.name.span,
                    format!("{name} belongs in GROUP BY, or in FROM TABLE(…)"),
                )
                .hint(format!("for the window's start, write {name}_START(…)")));
            }
            _ => {
                self.unknown_function(&call.name);
                Kind::Unknown.nullable()
            }
        };
        let (callee, args, mut keywords) = canonical(name, args, clauses.keywords);
        keywords.extend(call.arg_names.iter().map(|parameter| parameter.text.as_str()));
        let keywords = keywords
            .iter()
            .map(|word| Scalar::call(Callee::Keyword((*word).into()), Vec::new(), Kind::Null.not_null(), span));
        Ok(Scalar::call(callee, args.into_iter().chain(keywords).collect(), data_type, span))
    }

    fn arguments(&mut self, call: &'a Call, place: &mut Place<'a, '_>) -> (Vec<Scalar>, Clauses<'a>) {
        let (mut args, mut clauses) = (Vec::new(), Clauses::default());
        for arg in &call.args {
            match &arg.kind {
                ExprKind::Keyword(word) => clauses.keywords.push(word),
                ExprKind::Type(data_type) => clauses.returning = Some(data_type),
                ExprKind::Star if AggregateFunction::from(call.name.text.as_str()) == AggregateFunction::Count => {}
                _ => args.push(self.expr(arg, place)),
            }
        }
        (args, clauses)
    }

    /// `CASE x WHEN a, b THEN …` is `CASE WHEN x = a OR x = b THEN …`.
    fn simple_case(
        &mut self,
        operand: &'a Expr,
        rest: &'a [Expr],
        span: Span,
        place: &mut Place<'a, '_>,
    ) -> Result<Scalar, Finding> {
        let operand = self.expr(operand, place);
        let mut args = Vec::new();
        for part in rest {
            let Some(when) = part.as_call(Operation::When.spelling()) else {
                args.push(self.expr(part, place));
                continue;
            };
            let choices = self.exprs(&when.args, place);
            let is_list = choices.len() > 1;
            for choice in &choices {
                operators::compare(
                    &operand,
                    choice,
                    if is_list { Kind::is_comparable_in_list } else { Kind::equates_with },
                )?;
            }
            let test = if is_list { Operation::In } else { Operation::Equal };
            args.push(Scalar::condition(test, std::iter::once(operand.clone()).chain(choices).collect()));
        }
        let data_type = operators::case(&args)?;
        Ok(Scalar::call(Operation::Case, args, data_type, span))
    }

    /// The call with its arguments bound, and its type.
    pub(super) fn aggregate_call(&mut self, call: &'a Call, place: &mut Place<'a, '_>) -> (AggregateCall, DataType) {
        let (mut args, clauses) = self.arguments(call, place);
        let filter = call.filter.as_ref().map(|filter| {
            Scalar::call(Operation::IsTrue, self.condition(filter, place), Kind::Boolean.not_null(), filter.span)
        });
        let function = AggregateFunction::from(call.name.text.as_str());
        let data_type = signatures::AGGREGATE
            .get(call.name.text.as_str())
            .map_or(Kind::Unknown.nullable(), |signature| self.call_type(&call.name, signature, &args, &clauses));
        if function.is_only_for_batch() {
            self.error(Rule::NotInStreaming, call.name.span, format!("Flink has no {function} in a streaming job"));
        }
        if let (AggregateFunction::Listagg, [_, separator]) = (&function, args.as_slice())
            && separator.as_literal().is_none()
            && !separator.is_unknown()
        {
            self.error_with_hint(
                Rule::FunctionArguments,
                separator.span,
                "the separator of LISTAGG must be a literal",
                "write it as in LISTAGG(name, ', ')",
            );
        }
        let distinct = call.distinct && !matches!(function, AggregateFunction::Min | AggregateFunction::Max);
        if function == AggregateFunction::Count && call.args.is_empty() {
            self.error_with_hint(Rule::FunctionArguments, call.name.span, "COUNT needs an argument", "write COUNT(*)");
        }
        if function == AggregateFunction::Count && !distinct && call.over.is_none() {
            place.counted_as_rows.extend(args.extract_if(.., |arg| !arg.data_type.nullable));
        }
        if let (Some(condition), Some(_)) = (&call.filter, &call.over) {
            let hint = "put CASE WHEN … THEN … END inside the aggregate";
            self.error_with_hint(Rule::NotInStreaming, condition.span, "Flink cannot combine FILTER with OVER", hint);
        }
        let keywords = clauses.keywords.iter().map(ToString::to_string).collect();
        (AggregateCall { function, args, distinct, filter, keywords }, data_type)
    }

    fn aggregate(&mut self, call: &'a Call, place: &mut Place<'a, '_>) -> Result<Scalar, Finding> {
        let Name { text: name, span } = &call.name;
        if AggregateFunction::from(name.as_str()).needs_over() {
            return Err(Finding::new(Rule::FunctionArguments, *span, format!("{name} needs an OVER clause"))
                .hint("add OVER (PARTITION BY … ORDER BY …)"));
        }
        if let Some(clause) = place.refuses_aggregates {
            let hint = if clause == Clause::Where {
                "filter on an aggregate with HAVING"
            } else {
                "work it out in a subquery first"
            };
            return Err(
                Finding::new(Rule::GroupBy, *span, format!("the aggregate {name} cannot stand in {clause}")).hint(hint)
            );
        }
        let allows_over = place.allows_over;
        place.refuses_aggregates = Some(Clause::Aggregate);
        place.allows_over = false;
        let (bound, mut data_type) = self.aggregate_call(call, place);
        place.refuses_aggregates = None;
        place.allows_over = allows_over;
        let is_never_null = signatures::AGGREGATE
            .get(name.as_str())
            .is_some_and(|signature| signature.nulls == signatures::Nulls::Never);
        data_type.nullable |= !is_never_null && (!place.is_grouped || bound.filter.is_some());
        Ok(place.aggregates.entry(bound).or_insert_with(|| self.column("", data_type)).at(*span))
    }
}

/// PI may go without brackets, and is no reserved word.
fn call_without_brackets(path: &[Name], span: Span) -> Option<Scalar> {
    let [name] = path else { return None };
    let is_pi = name.text.eq_ignore_ascii_case("PI");
    is_pi.then(|| Scalar::call(Callee::named("PI"), Vec::new(), Kind::Double.not_null(), span))
}

/// One spelling for calls that Flink takes as the same, so that either matches a key in GROUP BY.
fn canonical<'a>(
    name: &'a str,
    mut args: Vec<Scalar>,
    mut keywords: Vec<&'a str>,
) -> (Callee, Vec<Scalar>, Vec<&'a str>) {
    let callee = Callee::named(name);
    if callee == Operation::Case.into()
        && let [test, value, otherwise] = args.as_slice()
        && test.is_null_guard_of(value)
    {
        return (Operation::Coalesce.into(), vec![value.clone(), otherwise.clone()], keywords);
    }
    match name {
        "YEAR" | "QUARTER" | "MONTH" | "WEEK" | "HOUR" | "MINUTE" | "SECOND" => {
            (Operation::Extract.into(), args, vec![name])
        }
        "DAYOFMONTH" => (Operation::Extract.into(), args, vec!["DAY"]),
        "CEILING" => (Operation::Ceil.into(), args, keywords),
        "TRIM" => {
            keywords.retain(|word| *word != "BOTH");
            if args.len() == 2 && args[0].as_literal() == Some(&Literal::String(" ".to_owned())) {
                args.remove(0);
            }
            (callee, args, keywords)
        }
        _ => (callee, args, keywords),
    }
}
