//! The files that stand in for a job's topics, in Flink's JSON format or, for updates, Debezium's.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::fixtures::FixtureRow;
use super::values::{self, Row, Spelling};
use crate::sql::LocalTable;
use crate::sql::types::Kind;

/// What a job did to a sink.
pub struct Change {
    pub is_removal: bool,
    /// As Flink wrote it, with all the digits of its floats.
    pub exact: Value,
    pub row: Row,
}

pub fn for_flink(table: &LocalTable, columns: &Row) -> Value {
    values::for_flink(&Value::Object(columns.clone()), &Kind::Row(table.fields.as_slice().into()))
}

/// The content of a source's file. `staged` has what the job is to get for each of the `given` rows.
pub fn source_lines(table: &LocalTable, given: &[FixtureRow], staged: Vec<Value>, flink_replaces_rows: bool) -> String {
    let tracks_keys = !table.key.is_empty() && !flink_replaces_rows;
    let mut last_by_key = HashMap::new();
    let mut lines = String::new();
    for (row, value) in given.iter().zip(staged) {
        let replaced = match (tracks_keys, row.is_deleted()) {
            (false, _) => None,
            (true, true) => last_by_key.remove(&key_of(table, &row.columns)),
            (true, false) => last_by_key.insert(key_of(table, &row.columns), value.clone()),
        };
        let record = match (table.takes_updates, row.is_deleted(), replaced) {
            (false, ..) => value,
            (true, false, None) => json!({ "op": "c", "after": value }),
            (true, false, Some(before)) => json!({ "op": "u", "before": before, "after": value }),
            (true, true, before) => json!({ "op": "d", "before": before.unwrap_or(value) }),
        };
        lines += &format!("{record}\n");
    }
    lines
}

fn key_of(table: &LocalTable, row: &Row) -> String {
    json!(table.key.iter().map(|column| row.get(column)).collect_vec()).to_string()
}

/// In the order in which they were made.
pub fn written(table: &LocalTable, folder: &Path) -> anyhow::Result<Vec<Change>> {
    let files = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("part-"));
    let mut changes = Vec::new();
    for file in files {
        for line in std::fs::read_to_string(file.path())?.lines() {
            let record = values::textual(line)?;
            let is_removal = table.takes_updates && record["op"] == "d";
            let exact = match (table.takes_updates, is_removal) {
                (false, _) => record,
                (true, true) => record["before"].clone(),
                (true, false) => record["after"].clone(),
            };
            let row = values::row(&exact, &table.fields, Spelling::Flink).map_err(anyhow::Error::msg)?;
            changes.push(Change { is_removal, exact, row });
        }
    }
    Ok(changes)
}

/// A sink's rows after its updates and deletes, in the order in which they first came.
pub fn final_rows(table: &LocalTable, changes: Vec<Change>) -> Vec<Row> {
    let mut rows: IndexMap<String, Vec<Row>> = IndexMap::new();
    for Change { is_removal, row, .. } in changes {
        let identity = if table.key.is_empty() { json!(row).to_string() } else { key_of(table, &row) };
        let held = rows.entry(identity).or_default();
        if is_removal || !table.key.is_empty() {
            held.pop();
        }
        if !is_removal {
            held.push(row);
        }
    }
    rows.into_values().flatten().collect()
}
