//! The tables, columns, functions, options, topics and variables that can be typed at the cursor.

use std::sync::Arc;

use gen_lsp_types::{CompletionItem, CompletionItemKind as Kind, CompletionItemTextEdit, TextEdit};
use itertools::Itertools;

use super::buffers::Buffers;
use super::cursor::Cursor;
use super::expectation::{self, Expectation, Piece, pieces};
use crate::base::secrets;
use crate::base::source::{SourceFile, Span};
use crate::base::text::shorten;
use crate::project::{DesiredDeployment, Mentions};
use crate::report::page::clean;
use crate::sql::naming::table_name;
use crate::sql::types::{self, Field};
use crate::sql::{Subject, name_in_code, quote_name, vocabulary};

/// Stands for the name that is being typed. Where it resolves to nothing, the analyser says what would.
const PLACEHOLDER: &str = "flinkform_cursor";
const MAX_PROBED_TABLES: usize = 20;

struct Choice {
    label: String,
    text: String,
    kind: Kind,
    detail: Option<String>,
}

impl Choice {
    fn plain(label: impl Into<String>, kind: Kind) -> Self {
        let label = label.into();
        Self { text: label.clone(), label, kind, detail: None }
    }

    fn column(column: Field) -> Self {
        let detail = column.data_type.kind.is_known().then(|| column.data_type.to_string());
        Self { detail, ..Self::name(&column.name, Kind::Field, String::new()) }
    }

    fn name(name: &str, kind: Kind, detail: String) -> Self {
        Self { label: name.to_owned(), text: name_in_code(name), kind, detail: Some(detail) }
    }
}

pub fn at(cursor: &Cursor, buffers: &Buffers) -> Vec<CompletionItem> {
    let expectation_at = if cursor.is_in_manifest() { expectation::in_manifest } else { expectation::at };
    let expected = expectation_at(&cursor.file.text, cursor.offset);
    let Some((expectation, replaced)) = expected else { return Vec::new() };
    let range = buffers.range(&cursor.file.at(replaced));
    let is_quoted = cursor.file.text[replaced.range()].starts_with('`');
    let item = |(position, Choice { label, text, kind, detail }): (usize, Choice)| CompletionItem {
        filter_text: is_quoted.then(|| quote_name(&label)),
        label,
        kind: Some(kind),
        detail: detail.as_deref().map(clean),
        sort_text: Some(format!("{position:05}")),
        text_edit: Some(CompletionItemTextEdit::TextEdit(TextEdit { range, new_text: text })),
        ..CompletionItem::default()
    };
    let choices = choices(cursor, expectation, replaced).into_iter();
    choices.unique_by(|choice| choice.label.clone()).enumerate().map(item).collect()
}

fn choices(cursor: &Cursor, expectation: Expectation, replaced: Span) -> Vec<Choice> {
    let job = cursor.jobs_with_file().next();
    let topics = || cursor.project.names_of_known_topics();
    match expectation {
        Expectation::Variable => {
            let of_job = |job: &&DesiredDeployment| job.variables(cursor.project);
            let variables = cursor.jobs.iter().flat_map(of_job).map(|(name, variable)| {
                let detail = (!secrets::is_named_so(&name)).then(|| shorten(&variable.value, 60));
                Choice { detail, ..Choice::plain(name, Kind::Variable) }
            });
            variables.chain(["topic:", "schema:"].map(|prefix| Choice::plain(prefix, Kind::Keyword))).collect()
        }
        Expectation::Topic => topics().map(|topic| Choice::plain(topic, Kind::Module)).collect(),
        Expectation::OptionKey(written) => {
            vocabulary::option_keys(&written).into_iter().map(|key| Choice::plain(key, Kind::Property)).collect()
        }
        Expectation::OptionValue { key } if key == "topic" || key.ends_with(".schema") => {
            let prefix = if key == "topic" { "topic" } else { "schema" };
            topics()
                .map(|topic| Choice { text: format!("${{{prefix}:{topic}}}"), ..Choice::plain(topic, Kind::Module) })
                .collect()
        }
        Expectation::OptionValue { key } => {
            vocabulary::option_values(&key).into_iter().map(|value| Choice::plain(value, Kind::EnumMember)).collect()
        }
        Expectation::Table => job.map(|job| tables(cursor, job, replaced)).unwrap_or_default(),
        Expectation::Sink => {
            let mut tables = job.map(|job| tables(cursor, job, replaced)).unwrap_or_default();
            tables.retain(|table| table.kind == Kind::Class);
            tables
        }
        Expectation::ColumnOfSink(sink) => {
            job.into_iter().flat_map(|job| columns_of(cursor, job, replaced, &[&sink])).map(Choice::column).collect()
        }
        Expectation::Value { qualifier } => {
            let columns = job.map(|job| columns(cursor, job, replaced, qualifier.as_deref())).unwrap_or_default();
            let columns = columns.into_iter().filter(|column| column.name != PLACEHOLDER).map(Choice::column);
            let functions = if qualifier.is_none() { vocabulary::functions() } else { Vec::new() };
            let function = |(name, usage)| Choice { detail: Some(usage), ..Choice::plain(name, Kind::Function) };
            columns.chain(functions.into_iter().map(function)).collect()
        }
    }
}

fn tables(cursor: &Cursor, job: &DesiredDeployment, replaced: Span) -> Vec<Choice> {
    let table = |name: &str, detail: &str| Choice::name(name, Kind::Class, detail.to_owned());
    let query = |name: &str, detail: &str| Choice::name(name, Kind::Struct, detail.to_owned());
    let mut tables = Vec::new();
    for (name, word, bracket) in statement_around(&cursor.file.text, replaced).iter().tuple_windows() {
        if name.is_name() && word.is("AS") && bracket.is("(") {
            tables.push(query(name.text, "WITH clause"));
        }
    }
    for (_, subject) in mentions_with(cursor, job, replaced, PLACEHOLDER, None).all {
        if let Subject::Table(facts) = subject
            && facts.declared_at.is_some()
        {
            tables.push(table(&facts.name, facts.topic.as_deref().unwrap_or("table")));
        }
    }
    let views = &job.view_names;
    tables.retain(|choice| !views.contains(&choice.label));
    tables.extend(views.iter().map(|view| query(view, "view")));
    if job.generate_tables() {
        let topics = cursor.project.known_topics[&job.environment].catalog.topics().keys();
        tables.extend(topics.map(|topic| table(&table_name(topic), topic)));
    }
    tables
}

fn columns(cursor: &Cursor, job: &DesiredDeployment, replaced: Span, qualifier: Option<&str>) -> Vec<Field> {
    let statement = statement_around(&cursor.file.text, replaced);
    let count = |mark| statement.iter().filter(|piece| piece.is(mark)).count();
    let closed = PLACEHOLDER.to_owned() + &")".repeat(count("(").saturating_sub(count(")")));
    for (at, subject) in mentions_with(cursor, job, replaced, &closed, None).all {
        if let Subject::Unresolved(candidates) = subject
            && (at.file.path.as_str(), at.span.start) == (&cursor.file.path, replaced.start)
            && !candidates.is_empty()
        {
            return candidates;
        }
    }

    if statement.iter().take(3).any(|piece| piece.is("TABLE")) && statement[0].is("CREATE") {
        return declared_so_far(&statement);
    }
    // The statement does not parse, so each table that it names is asked by itself.
    let known = tables(cursor, job, replaced);
    let named = tables_read(&statement, qualifier).filter(|name| known.iter().any(|table| table.label == *name));
    columns_of(cursor, job, replaced, &named.unique().take(MAX_PROBED_TABLES).collect_vec())
}

/// In a CREATE TABLE, each name that opens an element. Its type is not worked out.
fn declared_so_far(statement: &[Piece]) -> Vec<Field> {
    let mut columns = Vec::new();
    let mut depth = 0;
    for (mark, name) in statement.iter().tuple_windows() {
        depth += i32::from(mark.is("(") || mark.is("<")) - i32::from(mark.is(")") || mark.is(">"));
        let is_keyword = ["WATERMARK", "PRIMARY", "CONSTRAINT"].iter().any(|word| name.is(word));
        if depth == 1 && (mark.is("(") || mark.is(",")) && name.is_name() && !is_keyword {
            columns.push(Field { name: name.text.to_owned(), data_type: types::Kind::Unknown.nullable() });
        }
    }
    columns
}

fn columns_of(cursor: &Cursor, job: &DesiredDeployment, replaced: Span, tables: &[&str]) -> Vec<Field> {
    let probes = tables.iter().map(|name| format!("; INSERT INTO {PLACEHOLDER} SELECT * FROM {}", quote_name(name)));
    let probe = SourceFile::new(PLACEHOLDER, &probes.collect::<String>());
    let mut columns = Vec::new();
    for (at, subject) in mentions_with(cursor, job, replaced, PLACEHOLDER, Some(probe)).all {
        if let Subject::Star(all) = subject
            && at.file.path == PLACEHOLDER
        {
            columns.extend(all.into_iter().map(|column| Field { name: column.name, data_type: column.data_type }));
        }
    }
    columns
}

/// The names that may be tables that the statement reads. With a `qualifier`, those that it may stand for.
fn tables_read<'a>(statement: &'a [Piece], qualifier: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    let is_read = move |position: &usize| {
        let is_written = statement[..*position].last().is_some_and(|before| before.is("INTO") || before.is("VIEW"));
        let mut itself_and_alias = statement[*position..].iter().filter(|piece| !piece.is("AS")).take(2);
        !is_written && qualifier.is_none_or(|qualifier| itself_and_alias.any(|piece| piece.text == qualifier))
    };
    statement.iter().positions(Piece::is_name).filter(is_read).map(|position| statement[position].text)
}

/// Without what is being typed, which may have a quote open.
fn statement_around(sql: &str, replaced: Span) -> Vec<Piece<'_>> {
    let before = pieces(sql, Span::new(0, replaced.start));
    let after = pieces(sql, Span::new(replaced.end, sql.len())).into_iter().take_while(|piece| !piece.is(";"));
    before.rsplit(|piece| piece.is(";")).next().unwrap_or_default().iter().copied().chain(after).collect()
}

/// Those of the job's script, if `replaced` were `text`, and `probe` were its last file.
fn mentions_with(
    cursor: &Cursor,
    job: &DesiredDeployment,
    replaced: Span,
    text: &str,
    probe: Option<Arc<SourceFile>>,
) -> Mentions {
    let mut edited = cursor.file.text.clone();
    edited.replace_range(replaced.range(), text);
    let edited = SourceFile::new(&cursor.file.path, &edited);
    let mut source = job.source().clone();
    for file in source.files.iter_mut().chain(&mut source.views).filter(|file| file.path == edited.path) {
        *file = Arc::clone(&edited);
    }
    source.files.extend(probe);
    job.mentions_in(cursor.project, &source)
}
