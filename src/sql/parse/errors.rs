//! Turns a failed parse into a finding at the right place.

use std::sync::LazyLock;

use regex::Regex;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::FlinkDialect;
use super::lower::LONGEST_CHAIN;
use super::notes::reserved_word;
use super::tokens::{bare_word, closing_paren, is_any_word, is_reserved, is_word, span_of};
use super::words::{Parsed, Words};
use crate::base::diagnostic::Rule;
use crate::base::source::{MAX_NESTING, Span};
use crate::base::text::shorten;
use crate::sql::Finding;
use crate::sql::regions::{RegionKind, regions};

static POSITION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)^(.*) at Line: 1, Column: (\d+)").expect("the pattern is constant"));

/// Reserved words that start a clause, and so are rarely meant as a name.
const CLAUSE_WORDS: [&str; 16] = [
    "SELECT", "FROM", "WHERE", "GROUP", "HAVING", "JOIN", "ON", "AS", "WITH", "INSERT", "CREATE", "UNION", "AND", "OR",
    "END", "FOR",
];

/// The first token that Flink's lexer or parser refuses wherever it stands.
pub fn foreign_token(sql: &str, tokens: &[TokenWithSpan]) -> Option<Finding> {
    let mut depth = 0_usize;
    for token in tokens {
        let span = span_of(token);
        let text = &sql[span.range()];
        let syntax =
            |hint: &str| Some(Finding::new(Rule::Syntax, span, format!("Flink SQL has no `{text}`")).hint(hint));
        match &token.token {
            Token::LParen | Token::LBracket if depth == MAX_NESTING => return Some(too_deep(span)),
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            Token::DoubleQuotedString(_) => {
                return Some(Finding::new(Rule::WrongQuotes, span, "Flink SQL has no double quotes"));
            }
            Token::Char('‘' | '’' | '“' | '”' | '´') => {
                return Some(Finding::new(Rule::WrongQuotes, span, format!("`{text}` is a typographic quote")));
            }
            Token::Char(c) => return syntax(&format!("remove this character (U+{:04X})", u32::from(*c))),
            Token::Neq if text == "!=" => return syntax("write `<>`"),
            Token::DoubleEq => return syntax("write `=`"),
            Token::DoubleColon => return syntax("write CAST(value AS type)"),
            Token::Sharp => return syntax("start a comment with `--`"),
            Token::Arrow | Token::LongArrow => {
                return syntax("read a field with `.`, or JSON with JSON_VALUE(text, '$.field')");
            }
            _ => {}
        }
    }
    None
}

fn too_deep(span: Span) -> Finding {
    Finding::new(Rule::LimitExceeded, span, format!("this statement nests deeper than the limit of {MAX_NESTING}"))
        .hint("move inner queries into a WITH clause, or split the expression")
}

/// `tokens` are those of the statement, and `parsed` those that sqlparser was given.
pub fn explain(error: ParserError, tokens: &[TokenWithSpan], parsed: &[TokenWithSpan]) -> Finding {
    let text = match innermost_error(parsed).unwrap_or(error) {
        ParserError::ParserError(text) | ParserError::TokenizerError(text) => text,
        ParserError::RecursionLimitExceeded => {
            let mut finding = too_deep(tokens.first().map(span_of).unwrap_or_default());
            finding.message += &format!(", or chains more than {LONGEST_CHAIN} operators");
            return finding;
        }
    };
    let (message, at) = locate(&text, tokens);
    let Some(at) = at else {
        let last = tokens.last().map(span_of).unwrap_or_default();
        return Finding::new(Rule::Syntax, last, reword(message, "the end of the statement"));
    };
    let message = reword(message, &format!("`{}`", shorten(&tokens[at].to_string(), 40)));
    with_likely_cause(message, tokens, at)
}

/// sqlparser's message without its position, and the index of the token at that position.
fn locate<'a>(text: &'a str, tokens: &[TokenWithSpan]) -> (&'a str, Option<usize>) {
    if let Some((_, [message, column])) = POSITION.captures(text).map(|found| found.extract())
        && let Ok(column) = column.parse::<usize>()
    {
        return (message, tokens.iter().position(|token| span_of(token).end >= column));
    }
    (text, None)
}

/// Says sqlparser's `Expected: …, found …` in the manner of the other findings.
fn reword(message: &str, found: &str) -> String {
    match message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found")) {
        Some((symbol @ (")" | "(" | "=" | "," | ">"), _)) => format!("expected `{symbol}`, found {found}"),
        Some((expected, _)) => format!("expected {expected}, found {found}"),
        None => message.to_owned(),
    }
}

/// The finding for a parse that stopped at `tokens[at]`, with a hint where the mistake is a common one.
fn with_likely_cause(message: String, tokens: &[TokenWithSpan], at: usize) -> Finding {
    let token = &tokens[at];
    let previous = tokens[..at].last();
    let follows = |word| previous.is_some_and(|previous| is_word(previous, word));
    let hint = if follows("QUALIFY") {
        Some("Flink 1.20 has no QUALIFY; number the rows in a subquery and filter it with WHERE")
    } else if follows("EMIT") || is_word(token, "EMIT") {
        Some("Flink has no EMIT clause; remove it")
    } else if message.contains("single quotes") {
        Some("put it in single quotes")
    } else if is_word(token, "FOR") || follows("FOR") && bare_word(token).is_some() {
        Some("the alias comes last: table FOR SYSTEM_TIME AS OF time AS alias")
    } else if let Some(word) = bare_word(token)
        && is_reserved(word)
        && !is_any_word(token, &CLAUSE_WORDS)
        && ends_name(tokens.get(at + 1))
    {
        return reserved_word(word, span_of(token));
    } else if token.token == Token::RParen && previous.is_some_and(|previous| previous.token == Token::Comma) {
        Some("remove the comma before it")
    } else if token.token == Token::Minus {
        Some("a name with `-` in it needs backticks")
    } else {
        None
    };
    Finding::new(Rule::Syntax, span_of(token), message).maybe_hint(hint.map(str::to_owned))
}

fn ends_name(next: Option<&TokenWithSpan>) -> bool {
    next.is_none_or(|next| {
        matches!(next.token, Token::Comma | Token::RParen | Token::Period) || is_any_word(next, &CLAUSE_WORDS)
    })
}

/// When a subquery fails, sqlparser backtracks and blames its opening bracket. So try them alone.
fn innermost_error(tokens: &[TokenWithSpan]) -> Option<ParserError> {
    let mut subqueries = Vec::new();
    for start in 1..tokens.len() {
        if tokens[start - 1].token == Token::LParen && is_any_word(&tokens[start], &["SELECT", "WITH"]) {
            subqueries.push(start..=closing_paren(tokens, start - 1).unwrap_or(tokens.len() - 1));
        }
    }
    subqueries.sort_by_key(|subquery| (*subquery.end(), std::cmp::Reverse(*subquery.start())));
    subqueries.into_iter().find_map(|subquery| parse_subquery(&tokens[subquery]).err())
}

/// `tokens` start after the opening bracket, and take in the closing one.
fn parse_subquery(tokens: &[TokenWithSpan]) -> Parsed<()> {
    let dialect = FlinkDialect::default();
    let mut parser = dialect.parser(tokens.to_vec());
    parser.parse_query()?;
    if parser.consume_token(&Token::RParen) { Ok(()) } else { parser.fail(")") }
}

/// Text pasted from a web page brings spaces that sqlparser takes for such, and that Flink refuses.
pub fn false_space(sql: &str) -> Option<Finding> {
    let is_false_space = |character: char| character.is_whitespace() && !character.is_ascii();
    let in_code =
        |code: Span| sql[code.range()].match_indices(is_false_space).next().map(|(at, space)| (code.start + at, space));
    let mut code = regions(sql).filter(|region| region.kind == RegionKind::Code).map(|region| region.span);
    let (at, space) = if sql.is_ascii() { None } else { code.find_map(in_code) }?;
    let message = format!("this is a non-breaking or other special space ({})", space.escape_unicode());
    Some(
        Finding::new(Rule::Syntax, Span::new(at, at + space.len()), message)
            .hint("type an ordinary space in its place"),
    )
}
