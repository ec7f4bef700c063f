//! A script with its Kafka tables swapped for bounded files, for a local Flink.
//!
//! Invariant: no option of the user's reaches the job, so the script can name no file.

use std::collections::HashSet;

use itertools::Itertools;

use super::analyse::{Analysis, Setting, analyse};
use super::ast::{ColumnKind, Insert};
use super::local_formats::{LocalFormat, SavedTopic, local_formats, saved_topic};
use super::naming::table_name;
use super::regions::{RegionKind, regions};
use super::tables::formats::Format;
use super::tables::kafka::Metadata;
use super::tables::{Origin, Table, generated};
use super::types::Field;
use super::{Finding, Role, parse, quote_name, quote_string};
use crate::base::diagnostic::{Rule, Severity};
use crate::base::source::Span;
use crate::base::text::nearest;

pub struct LocalJob {
    pub tables: Vec<LocalTable>,
    /// Each is as long as the script's own, unless its sink is a source too.
    pub inserts: Vec<(Span, String)>,
}

pub struct LocalTable {
    pub name: String,
    pub role: Role,
    pub span: Span,
    /// What a row holds: physical and metadata columns.
    pub fields: Vec<Field>,
    /// Empty for a table of plain inserts.
    pub key: Vec<String>,
    pub takes_updates: bool,
    pub is_generated: bool,
    pub topic: Option<SavedTopic>,
    pub formats: Vec<LocalFormat>,
    /// The metadata columns that hold Kafka's timestamp.
    pub timestamp_columns: Vec<Field>,
    /// Up to its options.
    pub(super) definition: String,
}

impl LocalTable {
    pub fn statement(&self, path: &str) -> String {
        let format = if self.takes_updates { Format::DebeziumJson } else { Format::Json };
        let options = format!("'format' = '{format}', '{format}.encode.decimal-as-plain-number' = 'true'");
        format!("{} WITH ('connector' = 'filesystem', 'path' = {}, {options})", self.definition, quote_string(path))
    }
}

pub fn local_job(sql: &str, setting: Setting) -> Result<LocalJob, Finding> {
    super::stack::with_room_for(sql, || swap_tables(sql, setting))
}

fn swap_tables(sql: &str, setting: Setting) -> Result<LocalJob, Finding> {
    let syntax = parse::parse(sql);
    if syntax.inserts.len() < syntax.insert_count.max(1) || !syntax.unreadable_tables.is_empty() {
        let no_insert = || Finding::new(Rule::MissingInsert, Span::default(), "the script has no INSERT");
        return Err(syntax.findings.into_iter().next().unwrap_or_else(no_insert));
    }
    let analysis = analyse(&syntax, setting);
    require_known_columns(&analysis, setting)?;

    let sources: HashSet<&String> =
        analysis.used.keys().filter(|(role, _)| *role == Role::Consume).map(|(_, name)| name).collect();
    let mut tables = Vec::new();
    for ((role, name), table) in &analysis.used {
        let is_sink_and_source = *role == Role::Produce && sources.contains(name);
        let local_name = if is_sink_and_source { name_as_sink(name) } else { name.clone() };
        tables.push(local_table(sql, table, *role, &local_name, saved_topic(table, setting)));
    }
    let inserts = syntax.inserts.iter().map(|insert| local_insert(sql, insert, &syntax.statements, &sources));
    Ok(LocalJob { tables, inserts: inserts.collect() })
}

pub(super) fn require_known_columns(analysis: &Analysis, setting: Setting) -> Result<(), Finding> {
    let unknown = analysis.used.values().find(|table| table.origin == Origin::Unknown && table.columns.is_empty());
    let Some(unknown) = unknown else { return Ok(()) };
    if let Some(cause) = analysis.findings.iter().find(|finding| finding.rule.severity() == Severity::Error) {
        return Err(cause.clone());
    }
    let message = format!("the columns of `{}` are not known", unknown.name.text);
    let known = setting.catalog.topics().keys().map(|topic| table_name(topic)).collect_vec();
    let meant =
        nearest(&unknown.name.text, known.iter().map(String::as_str)).filter(|meant| *meant != unknown.name.text);
    let why = generated::table(&unknown.name, setting.catalog).err().map(|why| why.to_string());
    let hint = meant.map(|meant| format!("did you mean `{meant}`? If not, run `flinkform pull-schemas`")).or(why);
    Err(Finding::new(Rule::UnknownTable, unknown.name.span, message).maybe_hint(hint))
}

/// A table that is both read and written is two files, and so needs a second name.
fn name_as_sink(name: &str) -> String {
    format!("{name} as a sink")
}

pub(super) fn local_insert(
    sql: &str,
    insert: &Insert,
    statements: &[Span],
    sources: &HashSet<&String>,
) -> (Span, String) {
    let sink = &insert.table.name;
    let statement = statements.iter().find(|statement| statement.range().contains(&sink.span.start));
    let span = statement.copied().unwrap_or(sink.span);
    let mut text = without_options(&sql[span.range()]);
    if sources.contains(&sink.text) {
        let name_in_text = sink.span.start - span.start..sink.span.end - span.start;
        text.replace_range(name_in_text, &quote_name(&name_as_sink(&sink.text)));
    }
    (span, text)
}

/// Blanks each `OPTIONS` hint, so that all else stays where it is.
fn without_options(statement: &str) -> String {
    let mut blanked = String::with_capacity(statement.len());
    for region in regions(statement) {
        let text = &statement[region.span.range()];
        if region.kind == RegionKind::Hint && text.to_ascii_uppercase().contains("OPTIONS") {
            blanked.extend(text.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
        } else {
            blanked.push_str(text);
        }
    }
    blanked
}

pub(super) fn local_table(
    sql: &str,
    table: &Table,
    role: Role,
    local_name: &str,
    topic: Option<SavedTopic>,
) -> LocalTable {
    let mut fields = Vec::new();
    let mut elements = Vec::new();
    for column in &table.columns {
        let name = quote_name(&column.name.text);
        match (&column.kind, role) {
            (ColumnKind::Computed { .. } | ColumnKind::Metadata { is_virtual: true, .. }, Role::Produce) => {}
            (ColumnKind::Computed { source, .. }, Role::Consume) => {
                elements.push(format!("{name} AS {}", &sql[source.range()]))
            }
            (ColumnKind::Physical(data_type) | ColumnKind::Metadata { data_type, .. }, _) => {
                // A union of several Avro types has no Flink type, and a test can leave it null.
                let local_type = if data_type.kind.is_known() { data_type.to_string() } else { "STRING".to_owned() };
                elements.push(format!("{name} {local_type}"));
                fields.push(Field { name: column.name.text.clone(), data_type: data_type.clone() });
            }
        }
    }
    if role == Role::Consume
        && let Some(watermark) = &table.watermark
    {
        let column = quote_name(&watermark.column.text);
        elements.push(format!("WATERMARK FOR {column} AS {}", &sql[watermark.source.range()]));
    }
    let key = table.primary_key.iter().map(|name| name.text.clone()).collect_vec();
    if !key.is_empty() {
        elements.push(format!("PRIMARY KEY ({}) NOT ENFORCED", key.iter().map(|name| quote_name(name)).join(", ")));
    }
    LocalTable {
        name: table.name.text.clone(),
        role,
        span: table.name.span,
        fields,
        key,
        takes_updates: table.takes_updates(),
        is_generated: table.origin == Origin::Generated,
        formats: local_formats(table, topic.as_ref()),
        topic,
        timestamp_columns: timestamp_columns(table),
        definition: format!("CREATE TEMPORARY TABLE {} (\n{}\n)", quote_name(local_name), elements.join(",\n")),
    }
}

fn timestamp_columns(table: &Table) -> Vec<Field> {
    let mut fields = Vec::new();
    for column in &table.columns {
        if let ColumnKind::Metadata { data_type, key, .. } = &column.kind
            && Metadata::named(key) == Some(Metadata::Timestamp)
        {
            fields.push(Field { name: column.name.text.clone(), data_type: data_type.clone() });
        }
    }
    fields
}
