//! What a token says, and where it stands.
//!
//! Every token is placed on line 1 with its byte offset as the column, so the spans in
//! sqlparser's tree and errors convert to ours without a table.

use std::collections::HashSet;
use std::sync::LazyLock;

use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan};

use crate::base::source::Span;

static RESERVED: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("reserved-words.txt").split_whitespace().collect());

/// Whether Flink refuses `word` as a name unless it is in backticks.
pub fn is_reserved(word: &str) -> bool {
    RESERVED.contains(word.to_ascii_uppercase().as_str())
}

pub fn placed(token: Token, span: Span) -> TokenWithSpan {
    TokenWithSpan::new(token, their_span(span))
}

pub fn their_span(span: Span) -> tokenizer::Span {
    let at = |offset: usize| Location::new(1, offset as u64 + 1);
    tokenizer::Span::new(at(span.start), at(span.end))
}

pub fn our_span(span: tokenizer::Span) -> Span {
    let offset = |at: Location| at.column.saturating_sub(1) as usize;
    Span::new(offset(span.start), offset(span.end))
}

pub fn span_of(token: &TokenWithSpan) -> Span {
    our_span(token.span)
}

/// The text of an unquoted word.
pub fn bare_word(token: &TokenWithSpan) -> Option<&str> {
    match &token.token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    }
}

pub fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    bare_word(token).is_some_and(|found| found.eq_ignore_ascii_case(word))
}

pub fn is_any_word(token: &TokenWithSpan, words: &[&str]) -> bool {
    words.iter().any(|word| is_word(token, word))
}

/// Whether `tokens` begin with the space-separated `words`.
pub fn starts_with(tokens: &[TokenWithSpan], words: &str) -> bool {
    let mut tokens = tokens.iter();
    words.split(' ').all(|word| tokens.next().is_some_and(|token| is_word(token, word)))
}

/// The index of the `)` that closes the `(` at `open`.
pub fn closing_paren(tokens: &[TokenWithSpan], open: usize) -> Option<usize> {
    if tokens.get(open)?.token != Token::LParen {
        return None;
    }
    let mut depth = 0_usize;
    for (at, token) in tokens.iter().enumerate().skip(open) {
        match token.token {
            Token::LParen => depth += 1,
            Token::RParen if depth == 1 => return Some(at),
            Token::RParen => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The name of the table or the view that a statement creates, whether or not it parses.
pub fn created_name(tokens: &[TokenWithSpan]) -> Option<&str> {
    let mut after = tokens.iter().skip_while(|token| !is_any_word(token, &["TABLE", "VIEW"])).skip(1);
    match &after.find(|token| !is_any_word(token, &["IF", "NOT", "EXISTS"]))?.token {
        Token::Word(name) => Some(&name.value),
        _ => None,
    }
}
