//! Reads a file of `CREATE TEMPORARY VIEW` statements.

use std::collections::HashMap;

use sqlparser::tokenizer::Token;

use super::errors::false_space;
use super::lexer::lex;
use super::statement::parse_statement;
use super::tokens::{created_name, is_word, span_of};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::Finding;
use crate::sql::ast::CreateView;

#[derive(Default)]
pub struct ViewFile {
    pub views: Vec<CreateView>,
    /// The statement of each view that does not parse, by its name.
    pub unreadable: HashMap<String, Span>,
    pub statements: Vec<Span>,
    pub findings: Vec<Finding>,
}

/// `sql` must have LF line ends.
pub fn parse_views(sql: &str) -> ViewFile {
    let mut file = ViewFile { findings: false_space(sql).into_iter().collect(), ..ViewFile::default() };
    let lexed = match lex(sql) {
        Ok(lexed) => lexed,
        Err(finding) => return ViewFile { findings: vec![finding], ..file },
    };
    for tokens in lexed.tokens.split(|token| token.token == Token::SemiColon) {
        let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { continue };
        let statement = span_of(first).to(span_of(last));
        file.statements.push(statement);
        if is_word(first, "CREATE") && tokens.iter().take(5).any(|token| is_word(token, "VIEW")) {
            let parsed = parse_statement(sql, &lexed, tokens, &mut file.findings, |lowering, parser| {
                lowering.create_view(parser)
            });
            match parsed {
                Some((view, _)) => file.views.push(view),
                None => file.unreadable.extend(created_name(tokens).map(|name| (name.to_owned(), statement))),
            }
        } else {
            let message = "a file under `views` holds only CREATE TEMPORARY VIEW statements";
            let finding = Finding::new(Rule::ForbiddenStatement, span_of(first), message);
            file.findings.push(finding.hint("move this statement to a file under `sql`"));
        }
    }
    file
}
