//! Hints, and `'key' = 'value'` pairs wherever they stand.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{bare_word, closing_paren, span_of};
use crate::base::source::Span;
use crate::sql::ast::{Hint, Name, TableOption};

/// The hints in the tokens of a `/*+ … */`.
pub fn hints(mut tokens: &[TokenWithSpan]) -> Vec<Hint> {
    let mut hints = Vec::new();
    while let [first, rest @ ..] = tokens {
        let length = closing_paren(rest, 0).map_or(0, |close| close + 1);
        if let Some(name) = bare_word(first) {
            let options = option_pairs(&rest[..length]);
            let tables = if options.is_empty() { rest[..length].iter().filter_map(text).collect() } else { Vec::new() };
            hints.push(Hint { name: name.to_ascii_uppercase(), options, tables });
        }
        tokens = &rest[length..];
    }
    hints
}

/// The first hint that follows another one directly.
pub fn missing_comma(tokens: &[TokenWithSpan]) -> Option<Span> {
    let pair = tokens.windows(2).find(|pair| pair[0].token == Token::RParen && bare_word(&pair[1]).is_some())?;
    Some(span_of(&pair[1]))
}

pub fn option_pairs(tokens: &[TokenWithSpan]) -> Vec<TableOption> {
    let pairs = tokens.windows(3).filter(|window| window[1].token == Token::Eq);
    pairs.filter_map(|pair| Some(TableOption { key: text(&pair[0])?, value: text(&pair[2])? })).collect()
}

fn text(token: &TokenWithSpan) -> Option<Name> {
    match &token.token {
        Token::SingleQuotedString(text) => Some(Name { text: text.clone(), span: span_of(token) }),
        Token::Word(word) => Some(Name { text: word.value.clone(), span: span_of(token) }),
        _ => None,
    }
}
