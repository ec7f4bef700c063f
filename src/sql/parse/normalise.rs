//! The hash by which scripts are compared.
//!
//! Frozen for stamp version 1: stamps on the platform hold these hashes, so a change here would
//! show every deployment as edited by hand.

use std::borrow::Cow;
use std::collections::HashSet;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::lexer::{Lexed, is_reserved, span_of};
use crate::text::digest;

const DIGITS: usize = 16;

/// A script as it compares: without layout, comments, or the case of keywords.
#[derive(Default)]
pub struct Normalised(String);

impl Normalised {
    /// `names` holds the offsets of the words that the parser took as names. Without a parse,
    /// every word that is not reserved may be one.
    pub fn add_statement(
        &mut self,
        sql: &str,
        lexed: &Lexed,
        tokens: &[TokenWithSpan],
        names: Option<&HashSet<usize>>,
    ) {
        for token in tokens {
            let span = span_of(token);
            self.add_token(sql, token, |word| {
                names.map_or_else(|| !is_reserved(word), |names| names.contains(&span.start))
            });
            let hint = lexed.hints.get(&span.end).map(Vec::as_slice).unwrap_or_default();
            for (at, token) in hint.iter().enumerate() {
                self.add('h', "");
                let names_the_hint = hint.get(at + 1).is_some_and(|next| next.token == Token::LParen);
                self.add_token(sql, token, |_| !names_the_hint);
            }
        }
        self.add(';', "");
    }

    fn add_token(&mut self, sql: &str, token: &TokenWithSpan, is_name: impl Fn(&str) -> bool) {
        let (kind, text) = match &token.token {
            Token::Word(word) if word.quote_style.is_some() || is_name(&word.value) => ('n', Cow::from(&word.value)),
            Token::Word(word) => ('k', word.value.to_ascii_uppercase().into()),
            _ => ('t', sql[span_of(token).range()].into()),
        };
        self.add(kind, &text);
    }

    fn add(&mut self, kind: char, text: &str) {
        self.0.push(kind);
        self.0.push_str(&text.replace('\0', "\0\u{1}"));
        self.0.push_str("\0\0");
    }

    pub fn hash(&self) -> String {
        digest([&self.0], DIGITS)
    }
}

/// For a script that cannot even be split into tokens.
pub fn hash_of_text(sql: &str) -> String {
    digest([sql.trim()], DIGITS)
}
