//! The types that operators take and give.

use std::sync::Arc;

use itertools::Itertools;

use super::literals::{is_timestamp_text, is_too_wide_to_compute_with, may_be_temporal};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::Finding;
use crate::sql::ast::Literal;
use crate::sql::coercion::{arithmetic, common};
use crate::sql::family::{Families, Family};
use crate::sql::operation::Operation;
use crate::sql::scalar::Scalar;
use crate::sql::types::{DataType, Field, Kind, UNBOUNDED};

type Typed = Result<DataType, Finding>;

pub fn bare_null(span: Span) -> Finding {
    Finding::new(Rule::OperandType, span, "this NULL has no type").hint("write CAST(NULL AS type)")
}

pub fn require_condition(value: &Scalar) -> Result<(), Finding> {
    if value.kind().is_of(Families::BOOLEAN) {
        Ok(())
    } else {
        Err(mismatch(value.span, format!("a condition is needed here, and this is {}", value.kind()))
            .hint("compare it with something"))
    }
}

fn mismatch(span: Span, message: String) -> Finding {
    Finding::new(Rule::OperandType, span, message)
}

/// `None` for an operation that has a signature like any function, or that cannot have these arguments.
pub fn type_of(operation: Operation, args: &[Scalar], span: Span) -> Option<Typed> {
    use Operation as O;
    let nullable = args.iter().any(|arg| arg.data_type.nullable);
    let is_never_null = matches!(
        operation,
        O::IsNull
            | O::IsNotNull
            | O::IsTrue
            | O::IsNotTrue
            | O::IsFalse
            | O::IsNotFalse
            | O::IsDistinctFrom
            | O::IsNotDistinctFrom
            | O::IsJson
    );
    let condition =
        |checked: Result<(), Finding>| checked.map(|()| Kind::Boolean.nullable_if(nullable && !is_never_null));
    Some(match (operation, args) {
        (O::And | O::Or | O::Not | O::IsTrue | O::IsNotTrue | O::IsFalse | O::IsNotFalse, _) => {
            condition(args.iter().try_for_each(require_condition))
        }
        (O::IsNull | O::IsNotNull, _) => condition(Ok(())),
        (O::Overlaps, _) => condition(args.iter().try_for_each(require_period)),
        // The members of a list are cast to the type on its left.
        (O::In, [a, b]) if a.kind().family() == Family::String => condition(compare(a, b, Kind::is_comparable_in_list)),
        (O::In, [a, b]) if a.kind().family() == Family::TimestampLtz => condition(compare(a, b, Kind::equates_with)),
        (O::Equal | O::NotEqual | O::IsDistinctFrom | O::IsNotDistinctFrom | O::In, [a, b]) => {
            condition(compare(a, b, Kind::equates_with).and_then(|()| require_timestamp_text(a, b)))
        }
        (
            O::Less | O::LessOrEqual | O::Greater | O::GreaterOrEqual | O::Between | O::BetweenSymmetric,
            [a, others @ ..],
        ) => condition(others.iter().try_for_each(|b| compare(a, b, Kind::orders_with))),
        (O::In | O::SomeQuery, [a, others @ ..]) => {
            condition(others.iter().try_for_each(|b| compare(a, b, Kind::is_comparable_in_list)))
        }
        (O::Like, [text, pattern, escape]) => {
            condition(strings(operation, args).and_then(|()| check_escapes(text, pattern, escape)))
        }
        (O::Like | O::SimilarTo | O::IsJson, _) => condition(strings(operation, args)),
        (O::Concatenate, [a, b]) => typed(args)
            .and_then(|()| strings(operation, args))
            .map(|()| concatenated(a.kind(), b.kind()).nullable_if(nullable)),
        (O::Add | O::Subtract | O::Multiply | O::Divide, [a, b]) => {
            typed(args).and_then(|()| calculate(operation, a, b, span)).map(|kind| kind.nullable_if(nullable))
        }
        (O::Negate, [value]) if value.kind().is_of(Families::NUMBER | Families::INTERVAL) => {
            Ok(value.data_type.clone())
        }
        (O::Negate, [value]) => Err(mismatch(span, format!("{} cannot be negated", value.kind()))),
        (O::Interval, [_, unit]) => Ok(unit.kind().clone().nullable_if(nullable)),
        (O::TimeDifference | O::JdbcEscape, _) => Ok(Kind::Unknown.nullable_if(nullable)),
        (O::MatchScope, [value]) => Ok(value.data_type.clone()),
        (O::Case, _) => case(args),
        (O::Subscript, [container, index]) => element(container, index),
        (O::Row, []) => Err(Finding::new(Rule::FunctionArguments, span, "a ROW needs at least one field")),
        (O::Row, _) => typed(args).map(|()| {
            let field = |(position, value): (usize, &Scalar)| Field {
                name: format!("EXPR${position}"),
                data_type: value.data_type.clone(),
            };
            Kind::Row(args.iter().enumerate().map(field).collect()).not_null()
        }),
        (O::Array | O::Map, []) => {
            Err(Finding::new(Rule::FunctionArguments, span, "Flink has no empty ARRAY[] or MAP[]")
                .hint("give it an element, or write CAST(NULL AS type)"))
        }
        (O::Array, _) => merged(args.iter()).map(|element| Kind::Array(Arc::new(element)).not_null()),
        (O::Multiset, _) => {
            Err(Finding::new(Rule::FunctionArguments, span, "Flink cannot plan MULTISET[…]").hint("write ARRAY[…]"))
        }
        (O::Map, _) if args.len() % 2 == 1 => {
            Err(Finding::new(Rule::FunctionArguments, span, "MAP[…] needs a value for every key")
                .hint("write MAP[key, value, key, value]"))
        }
        (O::Map, _) => map(args),
        _ => return None,
    })
}

fn map(args: &[Scalar]) -> Typed {
    let key = merged(args.iter().step_by(2))?;
    let values = || args.iter().skip(1).step_by(2);
    // Flink lets NULL alone pass as a value, and makes up a type for it.
    let value =
        if values().all(|value| *value.kind() == Kind::Null) { Kind::Unknown.nullable() } else { merged(values())? };
    Ok(Kind::Map(Arc::new(key), Arc::new(value)).not_null())
}

/// A side of OVERLAPS.
fn require_period(period: &Scalar) -> Result<(), Finding> {
    let is_period = match period.kind() {
        Kind::Row(fields) => matches!(&**fields, [start, end]
            if start.data_type.kind.is_of(Families::DATE_OR_TIME)
                && end.data_type.kind.is_of(Families::DATE_OR_TIME | Families::INTERVAL)),
        other => !other.is_known(),
    };
    if is_period {
        return Ok(());
    }
    Err(mismatch(period.span, format!("OVERLAPS takes periods, and this is {}", period.kind()))
        .hint("write (start, end) or (start, interval)"))
}

/// Flink reads a constant pattern while it plans. Unless the text is constant too, it stops at the first wildcard that
/// needs a regular expression.
fn check_escapes(text: &Scalar, pattern: &Scalar, escape: &Scalar) -> Result<(), Finding> {
    let (Some(Literal::String(written)), Some(Literal::String(mark))) = (pattern.as_literal(), escape.as_literal())
    else {
        return Ok(());
    };
    // It has quoted the mark for Java by then, which makes two characters of a backslash.
    let stays_one_character = |mark: &char| matches!(mark, ' '..='~') && !matches!(mark, '\\' | '"');
    let Some(mark) = mark.chars().exactly_one().ok().filter(stays_one_character) else {
        return Err(Finding::new(Rule::InvalidLiteral, escape.span, format!("Flink 1.20 cannot escape with '{mark}'"))
            .hint("use one plain character, as in LIKE '100!%' ESCAPE '!'"));
    };
    let reads_to_the_end = text.is_constant();
    let mut characters = written.chars();
    while let Some(character) = characters.next() {
        let mut needs_regular_expression = character == '_';
        if character == mark {
            let escaped = characters.next();
            if !escaped.is_some_and(|next| ['%', '_', mark].contains(&next)) {
                let message = format!("in this pattern, `{mark}` can stand only before `%`, `_` or itself");
                return Err(Finding::new(Rule::InvalidLiteral, pattern.span, message).hint("write it twice"));
            }
            needs_regular_expression = escaped == Some('%');
        }
        if needs_regular_expression && !reads_to_the_end {
            break;
        }
    }
    Ok(())
}

fn concatenated(a: &Kind, b: &Kind) -> Kind {
    let length = match (a.length(), b.length()) {
        (Some(a), Some(b)) => a.saturating_add(b).min(UNBOUNDED),
        _ => UNBOUNDED,
    };
    if matches!((a, b), (Kind::Char(_), Kind::Char(_))) { Kind::Char(length) } else { Kind::VarChar(length) }
}

fn typed(args: &[Scalar]) -> Result<(), Finding> {
    match args.iter().find(|arg| *arg.kind() == Kind::Null) {
        Some(null) => Err(bare_null(null.span)),
        None => Ok(()),
    }
}

fn strings(operator: Operation, args: &[Scalar]) -> Result<(), Finding> {
    let Some(wrong) = args.iter().find(|arg| !arg.kind().is_of(Families::STRING)) else { return Ok(()) };
    Err(mismatch(wrong.span, format!("`{operator}` takes strings, and this is {}", wrong.kind()))
        .hint("write CAST(… AS STRING)"))
}

pub fn compare(a: &Scalar, b: &Scalar, comparable: fn(&Kind, &Kind) -> bool) -> Result<(), Finding> {
    for (time, other) in [(a, b), (b, a)] {
        if let Some(Literal::String(text)) = other.as_literal()
            && time.kind().family().is_date_or_time()
            && !may_be_temporal(text)
        {
            return Err(Finding::new(Rule::InvalidLiteral, other.span, format!("'{text}' is no {}", time.kind())));
        }
    }
    let is_quoted_number = [(a, b), (b, a)].iter().any(|(number, text)| {
        number.kind().is_of(Families::NUMBER) && matches!(text.as_literal(), Some(Literal::String(_)))
    });
    let finding = || {
        mismatch(a.span.to(b.span), format!("{} cannot be compared with {}", a.kind(), b.kind()))
            .maybe_hint(is_quoted_number.then(|| "write the number without quotes".to_owned()))
    };
    if comparable(a.kind(), b.kind()) { Ok(()) } else { Err(finding()) }
}

/// For `=` and `<>`, Flink reads the text while it plans.
fn require_timestamp_text(a: &Scalar, b: &Scalar) -> Result<(), Finding> {
    for (time, other) in [(a, b), (b, a)] {
        if let (Family::Timestamp | Family::TimestampLtz, Some(Literal::String(text))) =
            (time.kind().family(), other.as_literal())
            && !is_timestamp_text(text)
        {
            let finding = Finding::new(Rule::InvalidLiteral, other.span, format!("'{text}' is no {}", time.kind()));
            return Err(finding.hint("write it as in '2024-01-31 23:59:00'"));
        }
    }
    Ok(())
}

fn calculate(operator: Operation, a: &Scalar, b: &Scalar, span: Span) -> Result<Kind, Finding> {
    let [dividend, divisor] = [a, b].map(|operand| operand.without_casts().as_number());
    if operator == Operation::Divide && dividend.is_some() && divisor == Some(0.0) {
        return Err(mismatch(span, "this divides by zero".to_owned()).hint("correct the divisor"));
    }
    if let Some(interval) = [a, b].into_iter().find(|value| is_too_wide_to_compute_with(value)) {
        return Err(Finding::new(
            Rule::InvalidLiteral,
            interval.span,
            "here, an interval has at most 3 digits, in its value and in its precision",
        )
        .hint("use a larger unit, or multiply, as in 3600 * INTERVAL '1' SECOND"));
    }
    arithmetic(operator, a.kind(), b.kind()).ok_or_else(|| {
        let hint = match (a.kind().family(), b.kind().family()) {
            (Family::String, Family::String) if operator == Operation::Add => Some("join strings with `||`"),
            (Family::Date | Family::Timestamp | Family::TimestampLtz, Family::Number) => {
                Some("add an interval, as in INTERVAL '1' HOUR")
            }
            (
                Family::Date | Family::Timestamp | Family::TimestampLtz,
                Family::Date | Family::Timestamp | Family::TimestampLtz,
            ) => Some("write TIMESTAMPDIFF(SECOND, from, to)"),
            (Family::Interval, Family::Interval) => Some("apply them to the time one after the other"),
            (Family::Interval, Family::Number) | (Family::Number, Family::Interval) => {
                Some("an interval can only be multiplied, and by a whole number")
            }
            _ => None,
        };
        mismatch(span, format!("`{operator}` does not apply to {} and {}", a.kind(), b.kind()))
            .maybe_hint(hint.map(str::to_owned))
    })
}

/// The type that all of `values` fit.
pub fn merged<'a>(mut values: impl Iterator<Item = &'a Scalar>) -> Typed {
    let Some(first) = values.next() else { return Ok(Kind::Unknown.nullable()) };
    let all = values.try_fold(first.data_type.clone(), |so_far, next| {
        common(&so_far, &next.data_type).ok_or_else(|| {
            mismatch(
                next.span,
                format!("this is {}, which does not go with the {} before it", next.kind(), so_far.kind),
            )
        })
    })?;
    if all.kind == Kind::Null { Err(bare_null(first.span)) } else { Ok(all) }
}

pub fn case(args: &[Scalar]) -> Typed {
    args.iter().tuples().try_for_each(|(condition, _)| require_condition(condition))?;

    let nullable = args.iter().tuples().any(|(test, value)| value.data_type.nullable && !test.is_null_guard_of(value))
        || args.last().is_some_and(|otherwise| otherwise.data_type.nullable);
    merged(args.iter().skip(1).step_by(2).chain(args.last())).map(|all| all.kind.nullable_if(nullable))
}

fn element(container: &Scalar, index: &Scalar) -> Typed {
    match container.kind() {
        Kind::Array(_) if index.as_number().is_some_and(|position| position < 1.0) => {
            Err(mismatch(index.span, "an array's first element is number 1".to_owned()).hint("count from 1"))
        }
        Kind::Array(element) if index.kind().is_of(Families::UP_TO_INT) => Ok(element.kind.clone().nullable()),
        Kind::Map(key, value)
            if index.kind().family() == key.kind.family() || !index.kind().is_known() || !key.kind.is_known() =>
        {
            Ok(value.kind.clone().nullable())
        }
        Kind::Row(fields) if index.kind().is_known() => {
            let field = match index.as_literal() {
                Some(Literal::String(name)) => fields.iter().find(|field| field.name == *name),
                Some(Literal::Number(digits)) => {
                    digits.parse::<usize>().ok().and_then(|at| fields.get(at.checked_sub(1)?))
                }
                _ => None,
            };
            let missing = || mismatch(index.span, "this is neither the name nor the number of a field".to_owned());
            field.map(|field| field.data_type.kind.clone().nullable()).ok_or_else(missing)
        }
        Kind::Multiset(_) => {
            Err(mismatch(index.span, "a MULTISET takes no […]".to_owned()).hint("read its elements with UNNEST"))
        }
        Kind::Array(_) | Kind::Map(..) => {
            Err(mismatch(index.span, format!("{} cannot be indexed by {}", container.kind(), index.kind())))
        }
        Kind::Unknown | Kind::Row(_) => Ok(Kind::Unknown.nullable()),
        other => {
            Err(mismatch(container.span, format!("{other} has no elements")).hint("only an ARRAY or a MAP takes […]"))
        }
    }
}

pub fn cast(value: &Scalar, target: &DataType) -> Typed {
    if value.kind().casts_to(&target.kind) {
        return Ok(target.kind.clone().nullable_if(value.data_type.nullable));
    }
    let hint = match (value.kind().family(), target.kind.family()) {
        (Family::Number, Family::Timestamp | Family::TimestampLtz) => "write TO_TIMESTAMP_LTZ(milliseconds, 3)",
        (Family::Timestamp | Family::TimestampLtz, Family::Number) => "write UNIX_TIMESTAMP(CAST(time AS STRING))",
        _ => "convert it with a function",
    };
    Err(mismatch(value.span, format!("{} cannot be cast to {}", value.kind(), target.kind)).hint(hint))
}
