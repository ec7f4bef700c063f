//! The value of an expression on constants, for the functions that filters commonly use.

use itertools::Itertools;
use regex::RegexBuilder;

use crate::sql::ast::Literal;
use crate::sql::operation::Operation;
use crate::sql::scalar::{Callee, Scalar};
use crate::sql::types::Kind;

/// Of an expression in terms, and of a text in bytes.
const MAX_SIZE: usize = 64;

/// `None` unless it is certain what Flink would get.
pub fn evaluate(value: &Scalar) -> Option<Literal> {
    if let Some(literal) = value.as_literal() {
        return Some(literal.clone());
    }
    if value.size > MAX_SIZE {
        return None;
    }
    let operands: Vec<Literal> = value.args().iter().map(evaluate).collect::<Option<_>>()?;
    let is_null = |operand: &Literal| *operand == Literal::Null;
    match (value.callee()?, operands.as_slice()) {
        (Callee::Operation(Operation::Cast), [operand]) => cast(operand, value),
        (Callee::Operation(Operation::Coalesce), _) => operands.iter().find_or_last(|each| !is_null(each)).cloned(),
        (callee, [Literal::String(text), others @ ..]) if text.is_ascii() && text.len() <= MAX_SIZE => {
            of_text(callee, text, others)
        }
        // Smaller types overflow.
        (callee, _) if !matches!(value.kind(), Kind::TinyInt | Kind::SmallInt) => {
            let numbers: Vec<i32> = operands.iter().map(whole_number).collect::<Option<_>>()?;
            of_numbers(callee, &numbers).map(|number| Literal::Number(number.to_string()))
        }
        _ => None,
    }
}

fn whole_number(literal: &Literal) -> Option<i32> {
    if let Literal::Number(digits) = literal { digits.parse().ok() } else { None }
}

fn cast(operand: &Literal, call: &Scalar) -> Option<Literal> {
    let source = &call.args()[0];
    match (operand, call.kind()) {
        (Literal::Null, _) => Some(Literal::Null),
        // It pads.
        (_, Kind::Char(_)) => None,
        _ if source.is_widened_by(call) => Some(operand.clone()),
        (_, Kind::Int | Kind::BigInt | Kind::Double) => whole_number(operand).map(|_| operand.clone()),
        (_, &Kind::STRING) if source.kind().is_integer() => Some(Literal::String(whole_number(operand)?.to_string())),
        _ => None,
    }
}

fn of_numbers(callee: &Callee, numbers: &[i32]) -> Option<i32> {
    match (callee, numbers) {
        (Callee::Operation(Operation::Add), [a, b]) => a.checked_add(*b),
        (Callee::Operation(Operation::Subtract), [a, b]) => a.checked_sub(*b),
        (Callee::Operation(Operation::Multiply), [a, b]) => a.checked_mul(*b),
        (Callee::Function(name), [number]) if &**name == "ABS" => number.checked_abs(),
        _ => None,
    }
}

/// `text` is ASCII, and the first operand.
fn of_text(callee: &Callee, text: &str, others: &[Literal]) -> Option<Literal> {
    let name = match callee {
        Callee::Operation(operation) => operation.spelling(),
        Callee::Function(name) => name,
        _ => return None,
    };
    Some(match (name, others) {
        ("UPPER", []) => Literal::String(text.to_ascii_uppercase()),
        ("LOWER", []) => Literal::String(text.to_ascii_lowercase()),
        ("TRIM", []) => Literal::String(text.trim_matches(' ').to_owned()),
        ("CHAR_LENGTH", []) => Literal::Number(text.len().to_string()),
        ("CONCAT" | "||", [Literal::String(rest)]) => Literal::String(format!("{text}{rest}")),
        ("NULLIF", [Literal::String(other)]) if other == text => Literal::Null,
        ("NULLIF", [Literal::String(_)]) => Literal::String(text.to_owned()),
        ("SUBSTRING", [start, length]) => {
            let skipped = usize::try_from(whole_number(start)?).ok()?.checked_sub(1)?;
            let length = usize::try_from(whole_number(length)?).ok()?;
            Literal::String(text.chars().skip(skipped).take(length).collect())
        }
        ("LIKE", [Literal::String(pattern)]) if pattern.len() <= MAX_SIZE && !pattern.contains('\\') => {
            let pattern = regex::escape(pattern).replace('%', ".*").replace('_', ".");
            let whole_text = RegexBuilder::new(&format!("^{pattern}$")).dot_matches_new_line(true).build().ok()?;
            Literal::Boolean(whole_text.is_match(text))
        }
        _ => return None,
    })
}
