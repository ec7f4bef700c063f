//! The expressions that Flink writes in its own way.
//!
//! Each becomes a plain call in sqlparser's tree, with keywords and types among its arguments.

use sqlparser::ast::{self as sp, Expr};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::data_type::{interval_unit, parse_data_type};
use super::notes::Notes;
use super::tokens::{is_any_word, is_word, span_of, their_span};
use super::words::{Parsed, Words, not_flink};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::Finding;
use crate::sql::ast::{self, ExprKind, Interval, IntervalUnit, Literal};
use crate::sql::operation::Operation;

/// Functions that are called without brackets, and cannot be called with them.
const CLOCK_FUNCTIONS: [&str; 5] = ["CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP"];
const JSON_CLAUSES: &[&str] = &[
    "NULL ON NULL",
    "ABSENT ON NULL",
    "ON EMPTY",
    "ON ERROR",
    "EMPTY ARRAY",
    "EMPTY OBJECT",
    "WITHOUT ARRAY WRAPPER",
    "WITHOUT WRAPPER",
    "WITH CONDITIONAL ARRAY WRAPPER",
    "WITH UNCONDITIONAL ARRAY WRAPPER",
    "WITH CONDITIONAL WRAPPER",
    "WITH UNCONDITIONAL WRAPPER",
    "WITH ARRAY WRAPPER",
    "WITH WRAPPER",
];
/// What `ON EMPTY` and `ON ERROR` can follow, besides `DEFAULT`.
const JSON_BEHAVIOURS: [&str; 5] = ["NULL", "ERROR", "TRUE", "FALSE", "UNKNOWN"];

/// Parses the expression that starts here, or leaves it to sqlparser.
pub fn parse(dialect: &dyn Dialect, notes: &Notes, parser: &mut Parser) -> Parsed<Option<Expr>> {
    let start = parser.upcoming_span();
    let prefix = Prefix { dialect, notes, start };
    if parser.consume_token(&Token::LBrace) {
        let escaped = prefix.jdbc_escape(parser)?;
        parser.expect_token(&Token::RBrace)?;
        return Ok(Some(escaped));
    }
    if let Token::UnicodeStringLiteral(text) = parser.peek_token().token
        && is_word(parser.peek_nth_token_ref(1), "UESCAPE")
    {
        return prefix.text_with_own_escape(&text, parser).map(Some);
    }
    let Some(word) = parser.upcoming_word() else { return Ok(None) };
    let after = parser.peek_nth_token(1).token;
    let expr = match (word.as_str(), after) {
        ("CASE", _) => prefix.case(parser)?,
        ("INTERVAL", _) => prefix.interval(parser)?,
        ("TABLE", Token::Word(_)) => prefix.table(parser)?,
        ("DATE", Token::SingleQuotedString(text)) => prefix.typed_literal(Literal::Date(text), parser),
        ("TIME", Token::SingleQuotedString(text)) => prefix.typed_literal(Literal::Time(text), parser),
        ("TIMESTAMP", Token::SingleQuotedString(text)) => prefix.typed_literal(Literal::Timestamp(text), parser),
        ("ARRAY", Token::LBracket) => prefix.collection(Operation::Array, parser)?,
        ("MAP", Token::LBracket) => prefix.collection(Operation::Map, parser)?,
        ("MULTISET", Token::LBracket) => prefix.collection(Operation::Multiset, parser)?,
        ("CAST" | "TRY_CAST", Token::LParen) => prefix.call(&word, parser, Prefix::cast_arguments)?,
        ("EXTRACT" | "TIMESTAMPADD" | "TIMESTAMPDIFF", Token::LParen) => {
            prefix.call(&word, parser, Prefix::unit_first_arguments)?
        }
        ("FLOOR" | "CEIL" | "CEILING", Token::LParen) => prefix.call(&word, parser, Prefix::rounding_arguments)?,
        ("POSITION", Token::LParen) => prefix.call(&word, parser, Prefix::position_arguments)?,
        ("SUBSTRING" | "OVERLAY", Token::LParen) => prefix.call(&word, parser, Prefix::worded_arguments)?,
        ("JSON_OBJECT", Token::LParen)
            if parser.peek_nth_token_ref(2).token != Token::RParen
                && parser.peek_nth_token_ref(3).token == Token::Comma =>
        {
            return not_flink("comma after a key; write JSON_OBJECT('key' VALUE value)", start);
        }
        (name, Token::LParen) if CLOCK_FUNCTIONS.contains(&name) => {
            return not_flink(&format!("brackets after {name}"), start);
        }
        ("TRIM", Token::LParen) => prefix.call(&word, parser, Prefix::trim_arguments)?,
        (
            "JSON_VALUE" | "JSON_QUERY" | "JSON_EXISTS" | "JSON_OBJECT" | "JSON_ARRAY" | "JSON_OBJECTAGG"
            | "JSON_ARRAYAGG",
            Token::LParen,
        ) => prefix.call(&word, parser, Prefix::json_arguments)?,
        ("FINAL" | "RUNNING", Token::Word(_))
            if parser.peek_nth_token_ref(2).token == Token::LParen && is_navigation(parser) =>
        {
            parser.advance_token();
            let scope = notes.leaf(start, ExprKind::Keyword(word.clone()));
            call(Operation::MatchScope.spelling(), start, vec![parser.parse_prefix()?, scope])
        }
        ("UNKNOWN", _) => {
            parser.advance_token();
            notes.leaf(start, ExprKind::Literal(Literal::Null))
        }
        (name, _) if CLOCK_FUNCTIONS.contains(&name) => {
            parser.advance_token();
            call(name, start, Vec::new())
        }
        (_, Token::SingleQuotedString(_)) if word.starts_with('_') => {
            // A character set, as in `_UTF16'text'`.
            parser.advance_token();
            parser.parse_prefix()?
        }
        _ => return Ok(None),
    };
    Ok(Some(expr))
}

fn is_navigation(parser: &Parser) -> bool {
    is_any_word(parser.peek_nth_token_ref(1), &["FIRST", "LAST", "COUNT", "SUM", "MIN", "MAX", "AVG"])
}

#[derive(Clone, Copy)]
struct Prefix<'a> {
    dialect: &'a dyn Dialect,
    notes: &'a Notes,
    start: Span,
}

impl Prefix<'_> {
    fn call(
        self,
        name: &str,
        parser: &mut Parser,
        arguments: fn(Self, &mut Parser) -> Parsed<Vec<Expr>>,
    ) -> Parsed<Expr> {
        parser.advance_token();
        let args = parser.in_parens(|parser| arguments(self, parser))?;
        let mut expr = call(name, self.start, args);
        if let Expr::Function(function) = &mut expr
            && name.ends_with("AGG")
        {
            filter_and_window(parser, function)?;
        }
        Ok(expr)
    }

    /// As in `DATE '2024-01-31'`.
    fn typed_literal(self, literal: Literal, parser: &mut Parser) -> Expr {
        parser.advance_token();
        parser.advance_token();
        self.notes.leaf(parser.span_since(self.start), ExprKind::Literal(literal))
    }

    /// As in `U&'caf#00e9' UESCAPE '#'`.
    fn text_with_own_escape(self, written: &str, parser: &mut Parser) -> Parsed<Expr> {
        parser.advance_token();
        parser.advance_token();
        let mark = parser.string("an escape character")?;
        match unescaped(written, &mark.text) {
            Some(text) => Ok(self.notes.leaf(parser.span_since(self.start), ExprKind::Literal(Literal::String(text)))),
            None => not_flink("such escape; write one character before four hexadecimal digits", mark.span),
        }
    }

    /// What stands in `{fn UCASE(name)}` or `{d '2024-01-31'}`.
    fn jdbc_escape(self, parser: &mut Parser) -> Parsed<Expr> {
        let literal = match parser.eat_one_of(&["FN", "D", "T", "TS"]) {
            Some("D") => Literal::Date,
            Some("T") => Literal::Time,
            Some("TS") => Literal::Timestamp,
            Some(_) => {
                let name = self.jdbc_word(parser);
                let argument = |parser: &mut Parser| match parser.upcoming_word() {
                    Some(word) if word.starts_with("SQL_") => Ok(self.jdbc_word(parser)),
                    _ => parser.parse_expr(),
                };
                let args = parser.in_parens(|parser| parser.parse_comma_separated0(argument, Token::RParen))?;
                return Ok(call(Operation::JdbcEscape.spelling(), self.start, [vec![name], args].concat()));
            }
            None => return not_flink("`{`; a variable is written `${name}`", self.start),
        };
        let text = parser.string("a date or a time")?;
        Ok(self.notes.leaf(text.span, ExprKind::Literal(literal(text.text))))
    }

    fn jdbc_word(self, parser: &mut Parser) -> Expr {
        let span = parser.upcoming_span();
        let word = parser.upcoming_word().unwrap_or_default();
        parser.advance_token();
        self.notes.leaf(span, ExprKind::Keyword(word))
    }

    fn case(self, parser: &mut Parser) -> Parsed<Expr> {
        parser.advance_token();
        let has_operand = !parser.sees("WHEN");
        let mut args = if has_operand { vec![parser.parse_expr()?] } else { Vec::new() };
        parser.require("WHEN")?;
        loop {
            let at = parser.upcoming_span();
            args.push(if has_operand {
                call(Operation::When.spelling(), at, parser.list(Parser::parse_expr)?)
            } else {
                parser.parse_expr()?
            });
            parser.require("THEN")?;
            args.push(parser.parse_expr()?);
            if !parser.eat("WHEN") {
                break;
            }
        }
        if parser.eat("ELSE") {
            args.push(parser.parse_expr()?);
        } else {
            args.push(self.notes.leaf(parser.upcoming_span(), ExprKind::Literal(Literal::Null)));
        }
        parser.require("END")?;
        let operation = if has_operand { Operation::SimpleCase } else { Operation::Case };
        Ok(call(operation.spelling(), self.start, args))
    }

    fn interval(self, parser: &mut Parser) -> Parsed<Expr> {
        parser.advance_token();
        let negative = parser.consume_token(&Token::Minus);
        if !negative {
            let _ = parser.consume_token(&Token::Plus);
        }
        if !matches!(parser.peek_token_ref().token, Token::SingleQuotedString(_)) {
            let amount = parser.parse_prefix()?;
            let at = parser.upcoming_span();
            let value = if negative { "-1" } else { "1" }.to_owned();
            let one = Interval { value, unit: interval_unit(parser)?.0, precision: None, to_unit: None };
            let one = self.notes.leaf(at, ExprKind::Literal(Literal::Interval(one)));
            return Ok(call(Operation::Interval.spelling(), self.start, vec![amount, one]));
        }
        let value = format!("{}{}", if negative { "-" } else { "" }, parser.string("a string")?.text);
        let (unit, precision) = interval_unit(parser)?;
        let ends_floor = parser.sees("TO") && unit == IntervalUnit::Second;
        let to_unit = if !ends_floor && parser.eat("TO") { Some(interval_unit(parser)?.0) } else { None };
        let literal = Literal::Interval(Interval { value, unit, precision, to_unit });
        Ok(self.notes.leaf(parser.span_since(self.start), ExprKind::Literal(literal)))
    }

    fn table(self, parser: &mut Parser) -> Parsed<Expr> {
        parser.advance_token();
        let table = self.notes.parse_table_name(parser)?;
        let mut keys = Vec::new();
        if parser.eat("PARTITION BY") {
            keys = match parser.peek_token_ref().token {
                Token::LParen => self.notes.parse_names(parser)?,
                _ => vec![self.notes.parse_name(parser)?],
            };
        }
        let keys = keys.into_iter().map(|key| ast::Expr { span: key.span, kind: ExprKind::Column(vec![key]) });
        Ok(self.notes.leaf(parser.span_since(self.start), ExprKind::Table(Box::new(table), keys.collect())))
    }

    fn collection(self, constructor: Operation, parser: &mut Parser) -> Parsed<Expr> {
        parser.advance_token();
        parser.advance_token();
        let elements = parser.parse_comma_separated0(Parser::parse_expr, Token::RBracket)?;
        parser.expect_token(&Token::RBracket)?;
        Ok(call(constructor.spelling(), self.start, elements))
    }

    fn cast_arguments(self, parser: &mut Parser) -> Parsed<Vec<Expr>> {
        let value = parser.parse_expr()?;
        parser.require("AS")?;
        let target = self.data_type(parser)?;
        if is_word(parser.get_current_token(), "NULL") {
            let span = span_of(parser.get_current_token());
            let finding = Finding::new(Rule::Syntax, span, "a cast cannot say NULL or NOT NULL");
            self.notes.report(finding.hint("leave it out; COALESCE with a literal gives a value that is never NULL"));
        }
        Ok(vec![value, target])
    }

    fn unit_first_arguments(self, parser: &mut Parser) -> Parsed<Vec<Expr>> {
        let unit = self.time_unit(parser)?;
        if !parser.eat("FROM") && !parser.consume_token(&Token::Comma) {
            return parser.fail("FROM or a comma");
        }
        Ok(std::iter::once(unit).chain(parser.list(Parser::parse_expr)?).collect())
    }

    fn rounding_arguments(self, parser: &mut Parser) -> Parsed<Vec<Expr>> {
        let mut args = vec![parser.parse_expr()?];
        if parser.eat("TO") {
            args.push(self.time_unit(parser)?);
        }
        Ok(args)
    }

    fn position_arguments(self, parser: &mut Parser) -> Parsed<Vec<Expr>> {
        let needle = parser.parse_subexpr(self.dialect.prec_value(Precedence::Between))?;
        parser.require("IN")?;
        Ok(std::iter::once(needle).chain(self.worded_arguments(parser)?).collect())
    }

    /// Arguments with `PLACING`, `FROM` and `FOR` in the place of commas.
    fn worded_arguments(self, parser: &mut Parser) -> Parsed<Vec<Expr>> {
        let mut args = vec![parser.parse_expr()?];
        while parser.eat_one_of(&["PLACING", "FROM", "FOR"]).is_some() || parser.consume_token(&Token::Comma) {
            args.push(parser.parse_expr()?);
        }
        Ok(args)
    }

    fn trim_arguments(self, parser: &mut Parser) -> Parsed<Vec<Expr>> {
        let mut args = Vec::from_iter(self.keyword(parser, &["BOTH", "LEADING", "TRAILING"]));
        if !parser.sees("FROM") {
            args.push(parser.parse_expr()?);
        }
        if parser.eat("FROM") {
            args.push(parser.parse_expr()?);
        }
        Ok(args)
    }

    fn json_arguments(self, parser: &mut Parser) -> Parsed<Vec<Expr>> {
        let mut args = Vec::new();
        let mut value_may_follow = true;
        while parser.peek_token_ref().token != Token::RParen {
            let behaviour_follows = parser.peek_nth_token_ref(1);
            let is_behaviour = !value_may_follow && is_word(behaviour_follows, "ON");
            if let Some(clause) = self.keyword(parser, JSON_CLAUSES) {
                args.push(clause);
            } else if is_behaviour && let Some(behaviour) = self.keyword(parser, &JSON_BEHAVIOURS) {
                args.push(behaviour);
            } else if parser.eat("RETURNING") {
                args.push(self.data_type(parser)?);
            } else if !value_may_follow {
                value_may_follow = parser.eat_one_of(&["VALUE", "DEFAULT"]).is_some()
                    || parser.consume_token(&Token::Comma)
                    || parser.consume_token(&Token::Colon);
                if !value_may_follow {
                    return parser.fail("a comma or `)`");
                }
            } else {
                let after = parser.peek_nth_token_ref(1);
                if matches!(after.token, Token::Word(_) | Token::SingleQuotedString(_)) && !is_word(after, "VALUE") {
                    parser.eat("KEY");
                    args.extend(self.keyword(parser, &["DISTINCT"]));
                }
                args.push(self.json_value(parser)?);
                value_may_follow = false;
            }
        }
        Ok(args)
    }

    fn json_value(self, parser: &mut Parser) -> Parsed<Expr> {
        // In `'key': value`, sqlparser would take the colon for an operator.
        match parser.peek_nth_token_ref(1).token {
            Token::Colon => parser.parse_prefix(),
            _ => parser.parse_expr(),
        }
    }

    fn keyword(self, parser: &mut Parser, choices: &[&str]) -> Option<Expr> {
        let start = parser.upcoming_span();
        let found = parser.eat_one_of(choices)?;
        Some(self.notes.leaf(parser.span_since(start), ExprKind::Keyword(found.to_owned())))
    }

    fn time_unit(self, parser: &mut Parser) -> Parsed<Expr> {
        let span = parser.upcoming_span();
        let Some(unit) = parser.upcoming_word() else { return parser.fail("a time unit such as HOUR") };
        parser.advance_token();
        Ok(self.notes.leaf(span, ExprKind::Keyword(unit)))
    }

    fn data_type(self, parser: &mut Parser) -> Parsed<Expr> {
        let start = parser.upcoming_span();
        let data_type = parse_data_type(self.notes, parser)?;
        Ok(self.notes.leaf(parser.span_since(start), ExprKind::Type(data_type)))
    }
}

fn unescaped(written: &str, mark: &str) -> Option<String> {
    if mark.chars().count() != 1 {
        return None;
    }
    let (mut units, mut rest) = (Vec::new(), written);
    while let Some((plain, escaped)) = rest.split_once(mark) {
        units.extend(plain.encode_utf16());
        if let Some(after) = escaped.strip_prefix(mark) {
            units.extend(mark.encode_utf16());
            rest = after;
        } else {
            let (digits, after) = escaped.split_at_checked(4)?;
            units.push(u16::from_str_radix(digits, 16).ok()?);
            rest = after;
        }
    }
    units.extend(rest.encode_utf16());
    Some(String::from_utf16_lossy(&units))
}

/// The `FILTER (WHERE …)` and `OVER …` that can follow an aggregate.
fn filter_and_window(parser: &mut Parser, aggregate: &mut sp::Function) -> Parsed<()> {
    if parser.eat("FILTER") {
        let condition = parser.in_parens(|parser| {
            parser.require("WHERE")?;
            parser.parse_expr()
        })?;
        aggregate.filter = Some(Box::new(condition));
    }
    if parser.eat("OVER") {
        aggregate.over = Some(if parser.consume_token(&Token::LParen) {
            sp::WindowType::WindowSpec(parser.parse_window_spec()?)
        } else {
            sp::WindowType::NamedWindow(parser.parse_identifier()?)
        });
    }
    Ok(())
}

pub fn call(name: &str, span: Span, args: Vec<Expr>) -> Expr {
    let args = args.into_iter().map(|arg| sp::FunctionArg::Unnamed(sp::FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(sp::Function {
        name: vec![sp::Ident::with_span(their_span(span), name)].into(),
        uses_odbc_syntax: false,
        parameters: sp::FunctionArguments::None,
        args: sp::FunctionArguments::List(sp::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}
