//! `MATCH_RECOGNIZE`, whose Flink form goes beyond sqlparser's.
//!
//! The clause is lifted out of the tokens and parsed apart. The alias that follows it, real or
//! made up, marks the relation that it belongs to.

use std::collections::HashMap;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::lexer::{bare_word, closing_paren, is_reserved, is_word, span_of};
use super::lower::Lowering;
use super::words::{Parsed, Words};
use crate::sql::ast::{Match, PatternTerm};

/// Lifted clauses, by the offset of their alias.
pub type Lifted = HashMap<usize, Vec<TokenWithSpan>>;

pub fn lift(tokens: &[TokenWithSpan]) -> (Vec<TokenWithSpan>, Lifted) {
    let (mut kept, mut lifted) = (Vec::with_capacity(tokens.len()), Lifted::new());
    let mut rest = tokens;
    while let [token, ..] = rest {
        let clause_end = if is_word(token, "MATCH_RECOGNIZE") { closing_paren(rest, 1) } else { None };
        let (clause, after) = rest.split_at(clause_end.map_or(1, |close| close + 1));
        rest = after;
        if clause_end.is_some() {
            let alias = match after {
                [keyword, alias, ..] if is_word(keyword, "AS") => alias,
                [alias @ TokenWithSpan { token: Token::Word(_), .. }, ..]
                    if !bare_word(alias).is_some_and(is_reserved) =>
                {
                    alias
                }
                _ => {
                    kept.push(TokenWithSpan::new(Token::make_word("", Some('`')), token.span));
                    token
                }
            };
            lifted.insert(span_of(alias).start, clause.to_vec());
        } else if !is_word(token, "SYMMETRIC") && !is_word(token, "ASYMMETRIC") {
            // sqlparser lacks these two after BETWEEN, and they change no type.
            kept.push(token.clone());
        }
    }
    (kept, lifted)
}

impl Lowering<'_> {
    pub fn match_clause(&mut self, tokens: Vec<TokenWithSpan>) -> Parsed<Match> {
        let parser = &mut self.dialect.parser(tokens);
        let span = parser.upcoming_span();
        parser.advance_token();
        parser.expect_token(&Token::LParen)?;
        let mut clause = Match {
            span,
            partition_by: Vec::new(),
            order_by: Vec::new(),
            measures: Vec::new(),
            all_rows: false,
            skip: ("TO NEXT ROW".to_owned(), None),
            pattern: Vec::new(),
            beyond_sequence: None,
            within: None,
            definitions: Vec::new(),
        };
        if parser.eat("PARTITION BY") {
            clause.partition_by = self.exprs(parser.list(Parser::parse_expr)?)?;
        }
        if parser.eat("ORDER BY") {
            clause.order_by = self.sort_keys(parser.list(Parser::parse_order_by_expr)?)?;
        }
        if parser.eat("MEASURES") {
            clause.measures = parser.list(|parser| {
                let measure = self.expr(parser.parse_expr()?)?;
                parser.require("AS")?;
                Ok((measure, self.dialect.parse_name(parser)?))
            })?;
        }
        clause.all_rows = !parser.eat("ONE ROW PER MATCH") && parser.eat("ALL ROWS PER MATCH");
        if parser.eat("AFTER MATCH SKIP") {
            let Some(skip) = parser.eat_one_of(&["PAST LAST ROW", "TO NEXT ROW", "TO FIRST", "TO LAST", "TO"]) else {
                return parser.fail("PAST LAST ROW, TO NEXT ROW, TO FIRST or TO LAST");
            };
            let variable = if skip.ends_with("ROW") { None } else { Some(self.dialect.parse_name(parser)?) };
            clause.skip = (skip.to_owned(), variable);
        }
        parser.require("PATTERN")?;
        self.pattern(parser, &mut clause)?;
        if parser.eat("WITHIN") {
            clause.within = Some(self.expr(parser.parse_prefix()?)?);
        }
        parser.require("DEFINE")?;
        clause.definitions = parser.list(|parser| {
            let variable = self.dialect.parse_name(parser)?;
            parser.require("AS")?;
            Ok((variable, self.expr(parser.parse_expr()?)?))
        })?;
        parser.expect_token(&Token::RParen)?;
        Ok(clause)
    }

    fn pattern(&self, parser: &mut Parser, clause: &mut Match) -> Parsed<()> {
        parser.expect_token(&Token::LParen)?;
        let mut depth = 1;
        while depth > 0 {
            let span = parser.upcoming_span();
            if matches!(parser.peek_token_ref().token, Token::Word(_)) && !parser.sees("PERMUTE") {
                let variable = self.dialect.parse_name(parser)?;
                let (min, max) = quantifier(parser)?;
                clause.pattern.push(PatternTerm { variable, min, max, reluctant: question_mark(parser) });
                continue;
            }
            match parser.next_token().token {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                Token::EOF => return parser.fail("`)`"),
                _ => drop(clause.beyond_sequence.get_or_insert(span)),
            }
        }
        Ok(())
    }
}

fn quantifier(parser: &mut Parser) -> Parsed<(u64, Option<u64>)> {
    if parser.consume_token(&Token::Mul) {
        Ok((0, None))
    } else if parser.consume_token(&Token::Plus) {
        Ok((1, None))
    } else if question_mark(parser) {
        Ok((0, Some(1)))
    } else if parser.peek_nth_token_ref(1).token != Token::Minus && parser.consume_token(&Token::LBrace) {
        let min = parser.maybe_parse(|parser| parser.parse_literal_uint())?;
        let max = if parser.consume_token(&Token::Comma) {
            parser.maybe_parse(|parser| parser.parse_literal_uint())?
        } else {
            min
        };
        parser.expect_token(&Token::RBrace)?;
        Ok((min.unwrap_or(0), max))
    } else {
        Ok((1, Some(1)))
    }
}

fn question_mark(parser: &mut Parser) -> bool {
    parser.consume_token(&Token::Placeholder("?".to_owned())) || parser.consume_token(&Token::Question)
}
