//! A test's rows, from its YAML or from JSON lines and CSV files.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::case::Rows;
use super::values::{self, Row, Spelling};
use crate::diagnostic::{Diagnostic, Rule};
use crate::project::Tree;
use crate::project::tree::{folder_of, join};
use crate::source::SourceFile;
use crate::sql::types::{Field, Kind};
use crate::sql::{LocalTable, Role};
use crate::yaml::Document;

pub const DELETED: &str = "_deleted";

/// `section` is `given` or `expect`.
pub fn read(
    tree: &dyn Tree,
    document: &Document,
    section: &str,
    table: &LocalTable,
    rows: &Rows,
) -> Result<Vec<Row>, Diagnostic> {
    let invalid = |problem: String| {
        Diagnostic::new(Rule::InvalidValue, format!("a row of `{}` is not valid: {problem}", table.name))
            .hint("correct the row")
    };
    let deleted = (table.role == Role::Consume && table.takes_updates)
        .then(|| Field { name: DELETED.to_owned(), data_type: Kind::Boolean.nullable() });
    let fields = table.fields.iter().cloned().chain(deleted).collect_vec();
    let spelling = if table.role == Role::Consume { Spelling::Given } else { Spelling::Expected };
    let typed = |value: &Value| {
        let row = values::row(value, &fields, spelling)?;
        let is_required = |field: &&Field| {
            !field.data_type.nullable && (table.key.contains(&field.name) || !row.contains_key(DELETED))
        };
        match fields
            .iter()
            .filter(is_required)
            .find(|field| table.role == Role::Consume && !row.contains_key(&field.name))
        {
            Some(missing) => Err(format!("`{}` cannot be null", missing.name)),
            None => Ok(row),
        }
    };
    match rows {
        Rows::Inline(rows) => {
            let place = |number: usize| document.value(&[section, &table.name, &number.to_string()]);
            rows.iter()
                .enumerate()
                .map(|(number, row)| typed(row).map_err(|problem| invalid(problem).at(place(number))))
                .collect()
        }
        Rows::File(name) if name.is_empty() => Ok(Vec::new()),
        Rows::File(name) => {
            let file = join(folder_of(&document.0.path), name).and_then(|path| tree.read(&path));
            let file = file.map_err(|error| error.diagnostic(name).at(document.value(&[section, &table.name])))?;
            let lines = if is_csv(name) { csv_rows(&file) } else { json_rows(&file) };
            lines
                .into_iter()
                .map(|(line, row)| {
                    row.and_then(|row| typed(&row)).map_err(|problem| invalid(problem).at(file.at_line(line)))
                })
                .collect()
        }
    }
}

fn is_csv(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".csv")
}

type Lines = Vec<(usize, Result<Value, String>)>;

fn json_rows(file: &Arc<SourceFile>) -> Lines {
    let filled = (1..).zip(file.text.lines()).filter(|(_, line)| !line.trim().is_empty());
    filled
        .map(|(number, line)| {
            (number, values::textual(line).map_err(|error| format!("each line must be one JSON object ({error})")))
        })
        .collect()
}

/// An empty cell is null.
fn csv_rows(file: &Arc<SourceFile>) -> Lines {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(file.text.as_bytes());
    let mut records =
        reader.records().filter_map(Result::ok).filter(|record| record.iter().any(|cell| !cell.trim().is_empty()));
    let Some(header) = records.next() else { return Vec::new() };
    let line = |record: &csv::StringRecord| record.position().map_or(1, |position| position.line() as usize);
    let names = header.iter().map(str::trim).collect_vec();
    if let Some(name) = names.iter().filter(|name| !name.is_empty()).duplicates().next() {
        return vec![(line(&header), Err(format!("the header has `{name}` twice")))];
    }
    if names.len() == 1 && names[0].contains([';', '\t', '|']) {
        return vec![(line(&header), Err("the columns must be separated by commas".to_owned()))];
    }
    if header.iter().skip(1).all(|name| name.starts_with(' ')) && names.len() > 1 {
        return vec![(line(&header), Err("a space after a comma would be part of the value; remove them".to_owned()))];
    }
    let row = |record: &csv::StringRecord| {
        if record.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "it has {} cells, and the header on line {} has {}",
                record.len(),
                line(&header),
                names.len()
            ));
        }
        Ok(names
            .iter()
            .zip(record)
            .filter(|(_, cell)| !cell.is_empty())
            .map(|(name, cell)| ((*name).to_owned(), Value::from(cell)))
            .collect())
    };
    records.map(|record| (line(&record), row(&record))).collect()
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
