//! Runs a grammar over the tokens of one statement.

use std::collections::HashSet;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::brackets::Brackets;
use super::dialect::FlinkDialect;
use super::errors;
use super::lexer::Lexed;
use super::lift::lift;
use super::lower::Lowering;
use super::words::{Parsed, Words};
use crate::sql::Finding;

/// The offsets of the words of a statement that are names.
pub type Names = HashSet<usize>;

/// Adds to `findings` why it does not parse, or else what is wrong with it all the same.
pub fn parse_statement<T>(
    sql: &str,
    lexed: &Lexed,
    tokens: &[TokenWithSpan],
    findings: &mut Vec<Finding>,
    grammar: impl FnOnce(&mut Lowering, &mut Parser) -> Parsed<T>,
) -> Option<(T, Names)> {
    if let Some(finding) = errors::foreign_token(sql, tokens) {
        findings.push(finding);
        return None;
    }
    let dialect = FlinkDialect::default();
    let (kept, lifted) = lift(tokens);
    let mut parser = dialect.parser(kept);
    let mut lowering = Lowering::new(&dialect, &lexed.hints, lifted, Brackets::of(tokens));
    let parsed = grammar(&mut lowering, &mut parser).and_then(|statement| match parser.peek_token_ref().token {
        Token::EOF => Ok(statement),
        _ => parser.fail("`;`"),
    });
    match parsed {
        Ok(statement) => {
            findings.extend(dialect.notes.findings.take());
            Some((statement, dialect.notes.names.take()))
        }
        Err(error) => {
            findings.push(errors::explain(error, tokens, &parser.into_tokens()));
            None
        }
    }
}
