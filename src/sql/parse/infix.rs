//! What Flink writes after an operand, and sqlparser lacks.

use sqlparser::ast::{self as sp, Expr};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::data_type::interval_unit;
use super::notes::Notes;
use super::prefix::call;
use super::tokens::is_any_word;
use super::words::{Parsed, Words};
use crate::sql::ast::ExprKind;
use crate::sql::operation::Operation;

/// Whether a unit follows a closing bracket, as in `(a - b) SECOND`.
pub fn sees_time_difference(parser: &Parser) -> bool {
    parser.get_current_token().token == Token::RParen
        && ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"].iter().any(|unit| parser.sees(unit))
}

pub fn time_difference(notes: &Notes, parser: &mut Parser, bracketed: &Expr) -> Parsed<Expr> {
    let span = parser.upcoming_span();
    let Expr::Nested(inner) = bracketed else { return parser.fail("an alias") };
    let Expr::BinaryOp { left, op: sp::BinaryOperator::Minus, right } = &**inner else {
        return parser.fail("an alias");
    };
    let mut units = interval_unit(parser)?.0.to_string();
    if parser.eat("TO") {
        units += &format!(" TO {}", interval_unit(parser)?.0);
    }
    let args = vec![(**left).clone(), (**right).clone(), notes.leaf(span, ExprKind::Keyword(units))];
    Ok(call(Operation::TimeDifference.spelling(), span, args))
}

/// `None` unless `BETWEEN SYMMETRIC` or `BETWEEN ASYMMETRIC` comes next.
pub fn between_with_symmetry(dialect: &dyn Dialect, parser: &mut Parser, operand: &Expr) -> Parsed<Option<Expr>> {
    let span = parser.upcoming_span();
    let is_negated = parser.sees("NOT");
    let Some(operation) = parser.choose(&[
        ("BETWEEN SYMMETRIC", Operation::BetweenSymmetric),
        ("NOT BETWEEN SYMMETRIC", Operation::BetweenSymmetric),
        ("BETWEEN ASYMMETRIC", Operation::Between),
        ("NOT BETWEEN ASYMMETRIC", Operation::Between),
    ]) else {
        return Ok(None);
    };
    let precedence = dialect.prec_value(Precedence::Between);
    let low = parser.parse_subexpr(precedence)?;
    parser.require("AND")?;
    let test = call(operation.spelling(), span, vec![operand.clone(), low, parser.parse_subexpr(precedence)?]);
    Ok(Some(if is_negated { call(Operation::Not.spelling(), span, vec![test]) } else { test }))
}

/// `None` unless a comparison with a list comes next, as in `= ANY (1, 2)`. The list becomes a tuple.
pub fn comparison_with_list(parser: &mut Parser, operand: &Expr) -> Parsed<Option<Expr>> {
    let compare_op = match parser.peek_token_ref().token {
        Token::Eq => sp::BinaryOperator::Eq,
        Token::Neq => sp::BinaryOperator::NotEq,
        Token::Lt => sp::BinaryOperator::Lt,
        Token::LtEq => sp::BinaryOperator::LtEq,
        Token::Gt => sp::BinaryOperator::Gt,
        Token::GtEq => sp::BinaryOperator::GtEq,
        _ => return Ok(None),
    };
    if !is_any_word(parser.peek_nth_token_ref(1), &["ANY", "SOME", "ALL"])
        || parser.peek_nth_token_ref(2).token != Token::LParen
    {
        return Ok(None);
    }
    let first_inside = (3..).map(|ahead| parser.peek_nth_token_ref(ahead)).find(|token| token.token != Token::LParen);
    if first_inside.is_some_and(|token| is_any_word(token, &["SELECT", "WITH", "VALUES", "TABLE"])) {
        return Ok(None);
    }
    parser.advance_token();
    let is_all = parser.eat_one_of(&["ANY", "SOME", "ALL"]) == Some("ALL");
    let left = Box::new(operand.clone());
    let right = Box::new(Expr::Tuple(parser.in_parens(|parser| parser.list(Parser::parse_expr))?));
    Ok(Some(if is_all {
        Expr::AllOp { left, compare_op, right }
    } else {
        Expr::AnyOp { left, compare_op, right, is_some: true }
    }))
}
