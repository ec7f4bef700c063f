//! The grammar of `CREATE TEMPORARY TABLE`, `CREATE TEMPORARY VIEW` and `INSERT INTO`.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::Lowering;
use crate::base::source::Span;
use crate::sql::ast::{
    Column, ColumnKind, CreateTable, CreateView, Expr, Feature, Insert, Like, Merge, Name, PrimaryKey, Query,
    TableOption, Watermark,
};
use crate::sql::parse::data_type::parse_data_type;
use crate::sql::parse::tokens::is_any_word;
use crate::sql::parse::words::{Parsed, Words};

impl Lowering<'_> {
    pub fn insert(&mut self, parser: &mut Parser) -> Parsed<Insert> {
        parser.require("INSERT")?;
        if !parser.eat("OVERWRITE") {
            parser.require("INTO")?;
        }
        let table = self.notes.parse_table_name(parser)?;
        let table = self.with_options(table);
        let after_paren = parser.peek_nth_token_ref(1);
        let opens_query = after_paren.token == Token::LParen || is_any_word(after_paren, &["SELECT", "WITH", "VALUES"]);
        let has_columns = parser.peek_token_ref().token == Token::LParen && !opens_query;
        let columns = if has_columns { self.notes.parse_names(parser)? } else { Vec::new() };
        let (query, query_span) = self.outermost_query(parser)?;
        Ok(Insert { table, columns, query, query_span })
    }

    pub fn create_view(&mut self, parser: &mut Parser) -> Parsed<CreateView> {
        parser.require("CREATE")?;
        parser.eat("TEMPORARY");
        parser.require("VIEW")?;
        parser.eat("IF NOT EXISTS");
        let name = self.notes.parse_table_name(parser)?.name;
        if parser.peek_token_ref().token == Token::LParen {
            self.notes.parse_names(parser)?;
        }
        let heading = parser.span_since(name.span);
        comment(parser)?;
        parser.require("AS")?;
        let (query, query_span) = self.outermost_query(parser)?;
        Ok(CreateView { name, heading, query, query_span })
    }

    fn outermost_query(&mut self, parser: &mut Parser) -> Parsed<(Query, Span)> {
        let start = parser.upcoming_span();
        let query = if parser.eat("TABLE") {
            let source = self.notes.parse_table_name(parser)?;
            Query::all_of(self.with_options(source), start)
        } else {
            self.query(*parser.parse_query()?)?
        };
        Ok((query, parser.span_since(start)))
    }

    pub fn create_table(&mut self, parser: &mut Parser) -> Parsed<CreateTable> {
        let start = parser.upcoming_span();
        parser.require("CREATE")?;
        parser.eat("TEMPORARY");
        parser.require("TABLE")?;
        let if_not_exists = parser.eat("IF NOT EXISTS");
        let mut table = CreateTable {
            name: self.notes.parse_table_name(parser)?.name,
            span: start,
            if_not_exists,
            columns: Vec::new(),
            watermarks: Vec::new(),
            primary_keys: Vec::new(),
            partitioned_by: Vec::new(),
            options: Vec::new(),
            like: None,
        };
        if parser.consume_token(&Token::LParen) {
            parser.list(|parser| self.table_element(parser, &mut table))?;
            if !parser.consume_token(&Token::RParen) {
                return parser.fail("a comma or `)`");
            }
        }
        comment(parser)?;
        self.distribution(parser)?;
        if parser.eat("PARTITIONED BY") {
            table.partitioned_by = self.notes.parse_names(parser)?;
        }
        if parser.eat("WITH") {
            table.options = parser.in_parens(|parser| match parser.peek_token_ref().token {
                Token::RParen => Ok(Vec::new()),
                _ => parser.list(table_option),
            })?;
        }
        if parser.eat("LIKE") {
            table.like = Some(self.like(parser)?);
        }
        table.span = parser.span_since(start);
        Ok(table)
    }

    fn table_element(&mut self, parser: &mut Parser, table: &mut CreateTable) -> Parsed<()> {
        if parser.eat("WATERMARK FOR") {
            let column = self.notes.parse_name(parser)?;
            parser.require("AS")?;
            let (expr, source) = self.expression_with_source(parser)?;
            table.watermarks.push(Watermark { column, expr, source });
        } else if parser.sees("CONSTRAINT") || parser.sees("PRIMARY KEY") {
            table.primary_keys.push(self.primary_key(parser, None)?);
        } else {
            let name = self.notes.parse_name(parser)?;
            let kind = self.column_kind(parser, &name)?;
            if matches!(kind, ColumnKind::Physical(_)) && (parser.sees("CONSTRAINT") || parser.sees("PRIMARY KEY")) {
                table.primary_keys.push(self.primary_key(parser, Some(&name))?);
            }
            comment(parser)?;
            table.columns.push(Column { name, kind });
        }
        Ok(())
    }

    fn column_kind(&mut self, parser: &mut Parser, name: &Name) -> Parsed<ColumnKind> {
        if parser.eat("AS") {
            let (expr, source) = self.expression_with_source(parser)?;
            return Ok(ColumnKind::Computed { expr, source });
        }
        let data_type = parse_data_type(self.notes, parser)?;
        if !parser.eat("METADATA") {
            return Ok(ColumnKind::Physical(data_type));
        }
        let key =
            if parser.eat("FROM") { parser.string("a metadata key in single quotes")?.text } else { name.text.clone() };
        Ok(ColumnKind::Metadata { data_type, key, is_virtual: parser.eat("VIRTUAL") })
    }

    fn expression_with_source(&mut self, parser: &mut Parser) -> Parsed<(Expr, Span)> {
        let start = parser.upcoming_span();
        let expr = parser.parse_expr()?;
        Ok((self.expr(expr)?, parser.span_since(start)))
    }

    fn primary_key(&self, parser: &mut Parser, column: Option<&Name>) -> Parsed<PrimaryKey> {
        if parser.eat("CONSTRAINT") {
            self.notes.parse_name(parser)?;
        }
        let start = parser.upcoming_span();
        parser.require("PRIMARY KEY")?;
        let span = parser.span_since(start);
        let columns = match column {
            Some(column) => vec![column.clone()],
            None => self.notes.parse_names(parser)?,
        };
        let enforced = parser.choose(&[("ENFORCED", true), ("NOT ENFORCED", false)]).unwrap_or(true);
        Ok(PrimaryKey { span, columns, enforced })
    }

    fn distribution(&self, parser: &mut Parser) -> Parsed<()> {
        if parser.eat("DISTRIBUTED") {
            if parser.eat("BY") {
                parser.eat_one_of(&["HASH", "RANGE"]);
                self.notes.parse_names(parser)?;
            }
            if parser.eat("INTO") {
                parser.parse_literal_uint()?;
                parser.require("BUCKETS")?;
            }
        }
        Ok(())
    }

    fn like(&self, parser: &mut Parser) -> Parsed<Like> {
        const MERGES: [(&str, Merge); 3] =
            [("INCLUDING", Merge::Including), ("EXCLUDING", Merge::Excluding), ("OVERWRITING", Merge::Overwriting)];
        const FEATURES: [(&str, Feature); 8] = [
            ("ALL", Feature::All),
            ("CONSTRAINTS", Feature::Constraints),
            ("DISTRIBUTION", Feature::Distribution),
            ("GENERATED", Feature::Generated),
            ("METADATA", Feature::Metadata),
            ("OPTIONS", Feature::Options),
            ("PARTITIONS", Feature::Partitions),
            ("WATERMARKS", Feature::Watermarks),
        ];
        let table = self.notes.parse_table_name(parser)?.name;
        let mut rules = Vec::new();
        if parser.consume_token(&Token::LParen) {
            while !parser.consume_token(&Token::RParen) {
                let Some(merge) = parser.choose(&MERGES) else {
                    return parser.fail("INCLUDING, EXCLUDING, OVERWRITING or `)`");
                };
                let Some(feature) = parser.choose(&FEATURES) else {
                    return parser.fail("ALL, CONSTRAINTS, GENERATED, METADATA, OPTIONS, PARTITIONS or WATERMARKS");
                };
                rules.push((merge, feature));
            }
        }
        Ok(Like { table, rules })
    }
}

fn table_option(parser: &mut Parser) -> Parsed<TableOption> {
    let key = parser.string("an option's name in single quotes")?;
    parser.expect_token(&Token::Eq)?;
    Ok(TableOption { key, value: parser.string("an option's value in single quotes")? })
}

fn comment(parser: &mut Parser) -> Parsed<()> {
    if parser.eat("COMMENT") {
        parser.string("a comment in single quotes")?;
    }
    Ok(())
}
