//! Flink as a sqlparser dialect.

use sqlparser::ast as sp;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::TokenWithSpan;

use super::notes::Notes;
use super::tokens::{bare_word, is_reserved};
use super::words::Parsed;
use super::{infix, prefix};
use crate::base::source::MAX_NESTING;

/// The dialect for one statement.
#[derive(Debug, Default)]
pub struct FlinkDialect {
    pub notes: Notes,
}

impl FlinkDialect {
    pub fn parser(&self, tokens: Vec<TokenWithSpan>) -> Parser<'_> {
        // One level of brackets costs sqlparser several levels of recursion.
        Parser::new(self).with_recursion_limit(MAX_NESTING * 5).with_tokens_with_locations(tokens)
    }
}

/// Without `AS`, a reserved word starts the next clause.
fn can_be_alias(explicit: bool, parser: &Parser) -> bool {
    explicit || bare_word(parser.get_current_token()).is_none_or(|word| !is_reserved(word))
}

impl Dialect for FlinkDialect {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_' || c == '$'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_' || c == '$'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<sp::Expr>> {
        prefix::parse(self, &self.notes, parser).transpose()
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        if infix::sees_time_difference(parser) { Some(Ok(u8::MAX)) } else { None }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &sp::Expr, _: u8) -> Option<Parsed<sp::Expr>> {
        if infix::sees_time_difference(parser) {
            Some(infix::time_difference(&self.notes, parser, left))
        } else {
            let with_list = infix::comparison_with_list(parser, left).transpose();
            with_list.or_else(|| infix::between_with_symmetry(self, parser, left).transpose())
        }
    }

    fn is_select_item_alias(&self, explicit: bool, _: &Keyword, parser: &mut Parser) -> bool {
        can_be_alias(explicit, parser)
    }

    fn is_table_factor_alias(&self, explicit: bool, _: &Keyword, parser: &mut Parser) -> bool {
        can_be_alias(explicit, parser)
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_match_recognize(&self) -> bool {
        // Its grammar lacks WITHIN, reluctant quantifiers and subqueries as input.
        false
    }

    fn supports_parens_around_table_factor(&self) -> bool {
        true
    }

    fn supports_string_literal_concatenation(&self) -> bool {
        true
    }

    fn supports_table_versioning(&self) -> bool {
        true
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn supports_window_clause_named_window_reference(&self) -> bool {
        true
    }
}
