//! Splits a script into statements, and holds them to the forms that the platform accepts.
//!
//! Statements are parsed one by one, so a mistake in one hides none in another.

use std::collections::HashSet;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::errors;
use super::lexer::{self, Lexed};
use super::lower::Lowering;
use super::normalise::{self, Normaliser, ReadStatement};
use super::platform_rules::refused_options;
use super::statement::{Names, parse_statement};
use super::tokens::{bare_word, created_name, is_reserved, is_word, span_of, starts_with};
use super::words::Parsed;
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::base::text::{nearest, shorten};
use crate::sql::Finding;
use crate::sql::ast::{CreateTable, Insert};

#[derive(Debug, Default)]
pub struct Syntax {
    pub tables: Vec<CreateTable>,
    pub inserts: Vec<Insert>,
    /// Tables and views whose definitions were refused, so that their uses raise nothing more.
    pub unreadable_tables: HashSet<String>,
    /// Counting those that do not parse.
    pub insert_count: usize,
    /// Each statement, with its semicolon.
    pub statements: Vec<Span>,
    pub findings: Vec<Finding>,
    /// Equal for scripts that differ only in layout, comments and the case of keywords.
    pub hash: String,
}

/// `sql` must have LF line ends.
pub fn parse(sql: &str) -> Syntax {
    let lexed = match lexer::lex(sql) {
        Ok(lexed) => lexed,
        Err(finding) => {
            return Syntax { findings: vec![finding], hash: normalise::hash_of_text(sql), ..Syntax::default() };
        }
    };
    let mut script = ScriptParser::new(sql, &lexed);
    let statements = script.read_statements();
    script.check_statement_sets();

    let hash = Normaliser { sql, lexed: &lexed }.hash(&statements);
    let mut syntax = Syntax { hash, insert_count: script.inserts.len(), ..script.syntax };
    syntax.findings.extend(refused_options(&lexed, statements.iter().map(|statement| statement.tokens)));
    syntax.findings.extend(errors::false_space(sql));
    syntax
}

/// [`Syntax::hash`], and what a release with a stricter parser would have made it.
pub fn possible_hashes(sql: &str) -> Vec<String> {
    let mut hashes = vec![normalise::hash_of_text(sql)];
    if let Ok(lexed) = lexer::lex(sql) {
        let statements = ScriptParser::new(sql, &lexed).read_statements();
        hashes.extend(Normaliser { sql, lexed: &lexed }.possible_hashes(&statements));
    }
    hashes
}

struct ScriptParser<'a> {
    sql: &'a str,
    lexed: &'a Lexed,
    syntax: Syntax,
    /// The words that open the statement set which is not closed yet.
    open_set: Option<Span>,
    inserts: Vec<InsertPlace>,
}

/// Where an INSERT stands, whether or not it parses.
struct InsertPlace {
    keyword: Span,
    /// The words that open the statement set which holds it.
    set: Option<Span>,
}

/// The span of the first `count` tokens.
fn opening(tokens: &[TokenWithSpan], count: usize) -> Span {
    span_of(&tokens[0]).to(span_of(&tokens[count - 1]))
}

fn first_insert(tokens: &[TokenWithSpan]) -> Option<Span> {
    tokens.iter().find(|token| is_word(token, "INSERT")).map(span_of)
}

impl<'a> ScriptParser<'a> {
    fn new(sql: &'a str, lexed: &'a Lexed) -> Self {
        Self { sql, lexed, syntax: Syntax::default(), open_set: None, inserts: Vec::new() }
    }

    fn read_statements(&mut self) -> Vec<ReadStatement<'a>> {
        let mut statements = Vec::new();
        for tokens in self.lexed.tokens.split(|token| token.token == Token::SemiColon) {
            if !tokens.is_empty() {
                statements.push(ReadStatement { tokens, names: self.statement(tokens) });
            }
        }
        statements
    }

    /// Returns the statement's names, if it parsed.
    fn statement(&mut self, tokens: &[TokenWithSpan]) -> Option<Names> {
        if tokens.is_empty() {
            return None;
        }
        self.syntax.statements.push(opening(tokens, tokens.len()));
        if starts_with(tokens, "BEGIN STATEMENT SET") {
            self.begin_set(tokens)
        } else if starts_with(tokens, "EXECUTE STATEMENT SET BEGIN") {
            self.open_set = Some(opening(tokens, 4));
            self.forbid(opening(tokens, 3), Some("write `BEGIN STATEMENT SET;` instead"));
            self.statement(&tokens[4..])
        } else if starts_with(tokens, "END") && tokens.len() == 1 {
            self.end_set(opening(tokens, 1));
            None
        } else if starts_with(tokens, "INSERT") {
            self.insert(tokens)
        } else if starts_with(tokens, "CREATE TEMPORARY TABLE") || starts_with(tokens, "CREATE TABLE") {
            self.create_table(tokens)
        } else {
            self.refuse_statement(tokens);
            None
        }
    }

    fn begin_set(&mut self, tokens: &[TokenWithSpan]) -> Option<Names> {
        let (words, rest) = tokens.split_at(3);
        let span = opening(words, words.len());
        self.open_set = Some(span);
        if !rest.is_empty() {
            self.report(
                Finding::new(Rule::Syntax, span, "expected `;` after BEGIN STATEMENT SET").hint("add the semicolon"),
            );
        }
        self.statement(rest)
    }

    fn end_set(&mut self, end: Span) {
        if self.open_set.take().is_none() {
            let finding = Finding::new(Rule::Syntax, end, "this END closes no statement set");
            self.report(finding.hint("remove it, or add `BEGIN STATEMENT SET;` before the first INSERT"));
        }
    }

    fn insert(&mut self, tokens: &[TokenWithSpan]) -> Option<Names> {
        if starts_with(tokens, "INSERT OVERWRITE") {
            self.forbid(opening(tokens, 2), Some("a topic cannot be overwritten; write INSERT INTO"));
        }
        self.note_insert(opening(tokens, 1));
        let (insert, names) = self.parse_with(tokens, |lowering, parser| lowering.insert(parser))?;
        self.syntax.inserts.push(insert);
        Some(names)
    }

    fn note_insert(&mut self, keyword: Span) {
        self.inserts.push(InsertPlace { keyword, set: self.open_set });
    }

    fn create_table(&mut self, tokens: &[TokenWithSpan]) -> Option<Names> {
        if starts_with(tokens, "CREATE TABLE") {
            self.forbid(opening(tokens, 2), Some("write CREATE TEMPORARY TABLE"));
        } else if self.open_set.is_some() {
            let finding = Finding::new(Rule::Syntax, opening(tokens, 3), "a statement set holds only INSERTs");
            self.report(finding.hint("move the table above `BEGIN STATEMENT SET;`"));
        }
        if let Some((table, names)) = self.parse_with(tokens, |lowering, parser| lowering.create_table(parser)) {
            self.syntax.tables.push(table);
            return Some(names);
        }
        // A missing semicolon may have joined the next statements to this one.
        for (at, token) in tokens.iter().enumerate() {
            if is_word(token, "CREATE") {
                self.note_unreadable(&tokens[at..]);
            }
        }
        if let Some(keyword) = first_insert(tokens) {
            self.inserts.push(InsertPlace { keyword, set: None });
        }
        None
    }

    /// Reports a statement that is neither a table, an INSERT nor a bound of a statement set.
    fn refuse_statement(&mut self, tokens: &[TokenWithSpan]) {
        let first = opening(tokens, 1);
        let word = bare_word(&tokens[0]).map(str::to_ascii_uppercase);
        // `VIEW` can follow as much as `CREATE OR REPLACE TEMPORARY`.
        let names_view = tokens.iter().take(5).any(|token| is_word(token, "VIEW"));
        match (word.as_deref(), first_insert(tokens)) {
            (Some("WITH"), Some(insert)) => {
                self.note_insert(insert);
                let finding = Finding::new(Rule::Syntax, insert, "in Flink, WITH comes after INSERT INTO");
                self.report(finding.hint("write INSERT INTO sink WITH name AS (…) SELECT …"));
            }
            (None, insert) if let Some(finding) = errors::foreign_token(self.sql, &tokens[..1]) => {
                if let Some(insert) = insert {
                    self.note_insert(insert);
                }
                self.note_unreadable(tokens);
                self.report(finding);
            }
            (Some("CREATE"), _) if names_view => {
                self.note_unreadable(tokens);
                self.forbid(
                    first,
                    Some(
                        "move it to a file of its own and list that under `views` in app.yaml, or write a WITH clause",
                    ),
                );
            }
            (Some("SELECT" | "WITH"), _) => {
                self.forbid(first, Some("a query needs a sink: put INSERT INTO … before it"))
            }
            (Some("SET" | "RESET"), _) => {
                self.forbid(first, Some("the platform fixes Flink's settings; a hint such as STATE_TTL may do"))
            }
            (word, _) => {
                let hint = word
                    .filter(|word| !is_reserved(word))
                    .and_then(|word| nearest(word, ["CREATE", "INSERT", "BEGIN"]));
                self.note_unreadable(tokens);
                self.forbid(first, hint.map(|word| format!("did you mean {word}?")).as_deref());
            }
        }
    }

    fn parse_with<T>(
        &mut self,
        tokens: &[TokenWithSpan],
        grammar: impl FnOnce(&mut Lowering, &mut Parser) -> Parsed<T>,
    ) -> Option<(T, Names)> {
        parse_statement(self.sql, self.lexed, tokens, &mut self.syntax.findings, grammar)
    }

    fn note_unreadable(&mut self, tokens: &[TokenWithSpan]) {
        self.syntax.unreadable_tables.extend(created_name(tokens).map(str::to_owned));
    }

    fn check_statement_sets(&mut self) {
        if let Some(span) = self.open_set {
            let finding = Finding::new(Rule::MissingStatementSet, span, "this statement set is never closed");
            self.report(finding.hint("put `END;` after the last INSERT"));
        }
        let [first, rest @ ..] = self.inserts.as_slice() else { return };
        if let Some(stray) = rest.iter().find(|insert| insert.set.is_none() || insert.set != first.set) {
            let message =
                format!("the script has {} INSERTs that are not all in one statement set", self.inserts.len());
            self.report(Finding::new(Rule::MissingStatementSet, stray.keyword, message));
        }
    }

    fn forbid(&mut self, span: Span, hint: Option<&str>) {
        let words = itertools::join(self.sql[span.range()].split_whitespace(), " ");
        let message = format!("the platform does not accept this `{}` statement", shorten(&words, 40));
        self.report(Finding::new(Rule::ForbiddenStatement, span, message).maybe_hint(hint.map(str::to_owned)));
    }

    fn report(&mut self, finding: Finding) {
        self.syntax.findings.push(finding);
    }
}
