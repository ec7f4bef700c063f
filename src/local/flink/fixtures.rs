//! A test's rows, from its YAML or from JSON lines and CSV files.

use std::sync::Arc;

use serde_json::Value;

use super::case::{Case, Rows};
use super::printed::{Dropped, Respeller, cut_fraction};
use super::records::lines::{self, is_csv};
use super::records::time::{self, Unit};
use super::records::{self, AvroSchema, DELETED, Datum, KEY, TIMESTAMP};
use super::values::{self, Row, Spelling};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::SourceFile;
use crate::base::text::nearest;
use crate::project::Tree;
use crate::project::tree::{FileError, folder_of, join};
use crate::project::yaml::Document;
use crate::sql::types::{Field, Kind};
use crate::sql::{Encoding, FormatName, LocalTable, Part, Role};

pub struct FixtureRow {
    /// As it was typed, with any fields that only the topic has.
    pub typed: Row,
    /// The table's columns, each in its one spelling.
    pub columns: Row,
    pub place: Place,
}

pub enum Place {
    /// In the test's own list, counted from 0.
    Listed(usize),
    Line(Arc<SourceFile>, usize),
}

impl FixtureRow {
    pub fn is_deleted(&self) -> bool {
        self.columns.get(DELETED) == Some(&Value::Bool(true))
    }
}

impl Place {
    pub fn invalid(&self, document: &Document, table: &LocalTable, problem: &str) -> Diagnostic {
        let location = match self {
            Self::Listed(number) => document.value(&[section(table.role), &table.name, &number.to_string()]),
            Self::Line(file, line) => file.at_line(*line),
        };
        invalid_row(table, problem).at(location)
    }
}

fn invalid_row(table: &LocalTable, problem: &str) -> Diagnostic {
    Diagnostic::new(Rule::InvalidValue, format!("a row of `{}` is not valid: {problem}", table.name))
        .hint("correct the row")
}

/// The key in a test's file.
pub fn section(role: Role) -> &'static str {
    if role == Role::Consume { "given" } else { "expect" }
}

/// The saved schema of a table's values, if it reads or writes them as Avro.
pub fn avro_schema(table: &LocalTable) -> Option<Result<AvroSchema, String>> {
    let saved = &table.topic.as_ref()?.schema;
    let is_avro =
        table.formats.iter().any(|format| (format.part, format.name) == (Part::Value, FormatName::AvroConfluent));
    if is_avro && saved.value == Encoding::Avro { saved.avro.as_deref().map(AvroSchema::parse) } else { None }
}

/// For a test whose tables are not known.
pub fn unreadable_files(tree: &dyn Tree, document: &Document, case: &Case) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (role, tables) in [(Role::Consume, &case.given), (Role::Produce, &case.expect)] {
        for (table, rows) in tables {
            if let Rows::File(name) = rows
                && !name.is_empty()
            {
                errors.extend(read_file(tree, document, [section(role), table], name).err());
            }
        }
    }
    errors
}

fn read_file(tree: &dyn Tree, document: &Document, key: [&str; 2], name: &str) -> Result<Arc<SourceFile>, Diagnostic> {
    let file = join(folder_of(&document.file.path), name).and_then(|path| tree.read(&path));
    file.map_err(|error| error.diagnostic(name).at(document.value(&key)))
}

pub fn read(
    tree: &dyn Tree,
    document: &Document,
    table: &LocalTable,
    rows: &Rows,
) -> Result<Vec<FixtureRow>, Diagnostic> {
    match rows {
        Rows::Inline(rows) => {
            let schema = avro_schema(table).and_then(Result::ok);
            let read = |(number, row): (usize, &Value)| {
                read_row(row.clone(), Place::Listed(number), table, schema.as_ref())
                    .map_err(|problem| Place::Listed(number).invalid(document, table, &problem))
            };
            rows.iter().enumerate().map(read).collect()
        }
        Rows::File(name) if name.is_empty() => Ok(Vec::new()),
        Rows::File(name) => read_lines(&read_file(tree, document, [section(table.role), &table.name], name)?, table),
    }
}

/// From a file of JSON lines or CSV.
pub fn read_lines(file: &Arc<SourceFile>, table: &LocalTable) -> Result<Vec<FixtureRow>, Diagnostic> {
    let schema = avro_schema(table).and_then(Result::ok);
    let read = |(line, row): (usize, Result<Datum, String>)| {
        row.and_then(|row| read_row(row.textual(), Place::Line(Arc::clone(file), line), table, schema.as_ref()))
            .map_err(|problem| invalid_row(table, &problem).at(file.at_line(line)))
    };
    lines::rows(file).into_iter().map(read).collect()
}

fn read_row(row: Value, place: Place, table: &LocalTable, schema: Option<&AvroSchema>) -> Result<FixtureRow, String> {
    let Value::Object(mut typed) = row else { return Err("a row is a mapping of columns to values".to_owned()) };
    let columns = match table.role {
        Role::Consume => given(&mut typed, table, schema)?,
        Role::Produce => expected(&typed, table, schema)?,
    };
    Ok(FixtureRow { columns, typed, place })
}

/// For rows that are about to be replaced. One that no longer fits the table stays as typed, and so equals no other.
pub fn read_outdated(
    tree: &dyn Tree,
    document: &Document,
    table: &LocalTable,
    rows: &Rows,
) -> Result<Vec<FixtureRow>, Diagnostic> {
    let typed: Vec<Value> = match rows {
        Rows::Inline(rows) => rows.clone(),
        Rows::File(name) if name.is_empty() || is_missing(tree, document, rows) => Vec::new(),
        Rows::File(name) => {
            let file = read_file(tree, document, [section(table.role), &table.name], name)?;
            let typed = |(line, row): (usize, Result<Datum, String>)| {
                row.map(|row| row.textual()).map_err(|problem| invalid_row(table, &problem).at(file.at_line(line)))
            };
            lines::rows(&file).into_iter().map(typed).collect::<Result<_, _>>()?
        }
    };
    let schema = avro_schema(table).and_then(Result::ok);
    let read = |(number, row): (usize, Value)| {
        let as_typed = row.as_object().cloned().unwrap_or_default();
        let outdated = |_| FixtureRow { columns: as_typed.clone(), typed: as_typed, place: Place::Listed(number) };
        read_row(row, Place::Listed(number), table, schema.as_ref()).unwrap_or_else(outdated)
    };
    Ok(typed.into_iter().enumerate().map(read).collect())
}

/// Whether `rows` names a file that does not exist.
pub fn is_missing(tree: &dyn Tree, document: &Document, rows: &Rows) -> bool {
    let Rows::File(name) = rows else { return false };
    let file = join(folder_of(&document.file.path), name).and_then(|path| tree.bytes(&path));
    !name.is_empty() && matches!(file, Err(FileError::Missing))
}

/// A field that the table lacks is refused here, since nothing would check it.
fn expected(typed: &Row, table: &LocalTable, schema: Option<&AvroSchema>) -> Result<Row, String> {
    let respelt = Respeller { schema, dropped: Dropped::Nothing }.row(typed, &table.fields)?;
    values::row(&Value::Object(respelt), &table.fields, Spelling::Expected)
}

fn given(typed: &mut Row, table: &LocalTable, schema: Option<&AvroSchema>) -> Result<Row, String> {
    let mut fields = table.fields.clone();
    if table.takes_updates {
        fields.push(Field { name: DELETED.to_owned(), data_type: Kind::Boolean.nullable() });
    }
    let is_column = |name: &str| fields.iter().any(|field| field.name == name);
    if !is_column(TIMESTAMP)
        && let Some(time) = typed.shift_remove(TIMESTAMP)
    {
        feed_timestamp(typed, &time, table).map_err(|problem| format!("in `{TIMESTAMP}`, {problem}"))?;
    }
    if !is_column(KEY) {
        feed_key(typed, table);
    }
    let mut respelt = Respeller { schema, dropped: Dropped::FieldsAndDigitsOfTimes }.row(typed, &fields)?;
    if !is_column(KEY) {
        respelt.shift_remove(KEY);
    }
    if let Some(schema) = schema
        && let Some(stray) = respelt.keys().find(|name| !is_column(name))
        && let Some(meant) = nearest(stray, schema.fields(schema.root()).iter().map(|field| field.name.as_str()))
    {
        return Err(format!("there is no column or field `{stray}`; did you mean `{meant}`?"));
    }

    let row = values::row(&Value::Object(respelt), &fields, Spelling::Given)?;
    let is_required =
        |field: &&Field| !field.data_type.nullable && (table.key.contains(&field.name) || !row.contains_key(DELETED));
    match fields.iter().filter(is_required).find(|field| !row.contains_key(&field.name)) {
        Some(missing) => Err(format!("`{}` cannot be null", missing.name)),
        None => Ok(row),
    }
}

/// `_timestamp` stands for each column that reads Kafka's timestamp, unless the row gives that column itself.
fn feed_timestamp(typed: &mut Row, time: &Value, table: &LocalTable) -> Result<(), String> {
    if time.is_null() {
        return Ok(());
    }
    let millis = records::kafka_timestamp(&time.into())?;
    let time = time::write_timestamp(millis, Unit::Millis).ok_or("it is past the year 9999")?;
    for column in &table.timestamp_columns {
        match column.data_type.kind {
            _ if typed.contains_key(&column.name) => {}
            Kind::Timestamp(digits) | Kind::TimestampLtz(digits) => {
                typed.insert(column.name.clone(), cut_fraction(time.clone(), digits).into());
            }
            _ => return Err(format!("it cannot fill `{}`, which is no timestamp; give that column", column.name)),
        }
    }
    Ok(())
}

/// `key` stands for the one column of a raw key, whatever its name.
fn feed_key(typed: &mut Row, table: &LocalTable) {
    let raw_key = table.formats.iter().find(|format| (format.part, format.name) == (Part::Key, FormatName::Raw));
    if let Some(format) = raw_key
        && let [column] = format.columns.as_slice()
        && let Some(key) = typed.get(KEY).cloned()
    {
        let is_in_value_too =
            table.formats.iter().any(|format| format.part == Part::Value && format.columns.contains(column));
        // The value would overwrite it, and a tombstone has no value.
        if !is_in_value_too || typed.contains_key(DELETED) {
            typed.entry(&column.name).or_insert(key);
        }
    }
}

/// `rows` as the content of the file `name`.
pub fn write(name: &str, table: &LocalTable, rows: &[Row]) -> anyhow::Result<String> {
    if !is_csv(name) {
        return Ok(rows.iter().map(|row| format!("{}\n", Value::Object(row.clone()))).collect());
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(table.fields.iter().map(|field| &field.name))?;
    for row in rows {
        let cell = |field: &Field| {
            row.get(&field.name)
                .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                .unwrap_or_default()
        };
        writer.write_record(table.fields.iter().map(cell))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
