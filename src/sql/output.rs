//! What a script writes to one topic, as the types and schemas of a topic that would take it.

use serde_json::Value;

use super::analyse::{Setting, analyse};
use super::ast::Name;
use super::family::Family;
use super::logical::Insert;
use super::naming::table_name;
use super::stream::graph::Kind as OperatorKind;
use super::tables::avro::derive::{Derived, Obstacle, derive};
use super::tables::avro::json::as_json;
use super::tables::formats::Format;
use super::tables::{Origin, Part, Table};
use super::types::DataType;
use super::{Finding, parse, stream};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;

pub struct Output {
    pub key: Written,
    pub value: Written,
    /// Whether a record replaces the last one with its key.
    pub is_upsert: bool,
}

pub enum Written {
    Text,
    Bytes,
    Json,
    Avro(Value),
}

/// `None` if no INSERT without an error writes `topic`. The schema of its values gets the full name `record_name`.
pub fn output(sql: &str, setting: Setting, topic: &str, record_name: &str) -> Option<Result<Output, Finding>> {
    super::stack::with_room_for(sql, || {
        let syntax = parse::parse(sql);
        let insert =
            analyse(&syntax, setting).inserts.into_iter().find(|insert| is_for(&insert.sink, topic, setting))?;
        if insert.sink.origin == Origin::Declared {
            return Some(of_declared_table(&insert.sink, record_name));
        }
        let written = syntax.inserts.iter().find(|written| written.table.name.span == insert.span)?;
        Some(of_query(insert, &written.columns, record_name))
    })
}

fn is_for(sink: &Table, topic: &str, setting: Setting) -> bool {
    match sink.origin {
        Origin::Declared => setting.pattern.is_some_and(|pattern| sink.topics() == [pattern.kafka_name(topic)]),
        Origin::Generated | Origin::Unknown => sink.name.text == table_name(topic),
    }
}

fn of_declared_table(sink: &Table, record_name: &str) -> Result<Output, Finding> {
    let written = |part: Part, record_name: &str| {
        let columns: Vec<_> = sink.columns_in(part).into_iter().map(|(name, of)| (name.text.as_str(), of)).collect();
        match (sink.format(part), columns.as_slice()) {
            (Some(Format::AvroConfluent), _) => schema(&columns, record_name, sink.name.span).map(Written::Avro),
            (
                Some(Format::Json | Format::DebeziumJson | Format::CanalJson | Format::MaxwellJson | Format::OggJson),
                _,
            ) => Ok(Written::Json),
            (Some(Format::Raw), [(_, only)]) if only.kind.family() == Family::String => Ok(Written::Text),
            (None | Some(Format::Csv), _) => Ok(Written::Text),
            (Some(_), _) => Ok(Written::Bytes),
        }
    };
    Ok(Output {
        key: written(Part::Key, &format!("{record_name}Key"))?,
        value: written(Part::Value, record_name)?,
        is_upsert: sink.is_upsert(),
    })
}

/// The table that the platform generates has `key`, and then the fields of the schema.
fn of_query(insert: Insert, listed: &[Name], record_name: &str) -> Result<Output, Finding> {
    let (span, columns) = (insert.span, insert.query.columns());
    let mut fields: Vec<(&str, &DataType)> = columns.iter().map(|column| (&*column.name, &column.data_type)).collect();
    for ((name, _), listed) in fields.iter_mut().zip(listed) {
        *name = &listed.text;
    }
    if let Some((name, _)) = fields.iter().find(|(_, of)| !of.kind.is_known()) {
        let unknown = Finding::new(Rule::UncheckedColumns, span, format!("the type of `{name}` is not known"));
        return Err(unknown.hint("run `flinkform pull-schemas` for the topics that the job reads, or CAST the column"));
    }
    let key = fields.iter().position(|(name, _)| listed.is_empty() || *name == "key");
    if let Some((name, of)) = key.map(|position| fields.remove(position))
        && of.kind.family() != Family::String
    {
        let no_key =
            Finding::new(Rule::ColumnType, span, format!("`{name}` goes into the record's key, and is {}", of.kind));
        return Err(no_key.hint("select a STRING first, as in CAST(id AS STRING) AS `key`"));
    }
    let value = Written::Avro(schema(&fields, record_name, span)?);

    let (graph, _) = stream::build(vec![insert], super::StateTtl::NotStated);
    let is_upsert = graph.operators.iter().any(|own| own.kind == OperatorKind::Writer && own.changes.updates());
    Ok(Output { key: Written::Text, value, is_upsert })
}

fn schema(columns: &[(&str, &DataType)], record_name: &str, span: Span) -> Result<Value, Finding> {
    let Derived { schema, obstacles } = derive(columns);
    let Some((path, obstacle)) = obstacles.first() else {
        let no_type = || Finding::new(Rule::ColumnType, span, "a column has a type that Avro lacks").hint("CAST it");
        return as_json(&schema, record_name).ok_or_else(no_type);
    };
    let (problem, hint) = match obstacle {
        Obstacle::IllegalName => ("is no name in Avro".to_owned(), "give it one of letters, digits and `_`, with AS"),
        Obstacle::RecordNameTaken => ("gets the record name of another ROW".to_owned(), "rename one of them"),
        Obstacle::Timestamp(kind) => {
            (format!("is {kind}, which Flink 1.20 cannot write as Avro"), "write CAST(… AS TIMESTAMP(3))")
        }
    };
    Err(Finding::new(Rule::ColumnType, span, format!("`{path}` {problem}")).hint(hint))
}
