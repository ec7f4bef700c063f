//! What `flinkform run` prints.

use itertools::Itertools;
use serde_json::{Value, json};

use super::page::{BOLD, DIM, PLAIN, Page};
use crate::base::text::count;
use crate::local::flink::preview::{Preview, SinkRows};
use crate::local::flink::{Row, as_yaml};

pub fn page(preview: &Preview) -> Page {
    let mut page = Page::default();
    for SinkRows { table, columns, rows } in &preview.sinks {
        page.gap().put(BOLD, table).line(PLAIN, format!(": {}", count(rows.len(), "row")));
        if !rows.is_empty() {
            let heading = columns.iter().map(|column| (BOLD, column.clone())).collect();
            let cells = |row: &Row| columns.iter().map(|column| cell(row.get(column))).collect();
            page.table(&std::iter::once(heading).chain(rows.iter().map(cells)).collect_vec());
        }
    }
    page
}

/// Text stands bare unless that would hide something.
fn cell(value: Option<&Value>) -> (anstyle::Style, String) {
    match value {
        None => (DIM, "null".to_owned()),
        Some(Value::String(text))
            if !["", "null"].contains(&text.as_str()) && text.trim() == text && !text.contains(char::is_control) =>
        {
            (PLAIN, text.clone())
        }
        Some(value) => (PLAIN, as_yaml(value)),
    }
}

pub fn json(preview: &Preview) -> Value {
    let sink =
        |SinkRows { table, columns, rows }: &SinkRows| json!({ "table": table, "columns": columns, "rows": rows });
    json!({
        "formatVersion": super::json::FORMAT_VERSION,
        "sinks": preview.sinks.iter().map(sink).collect_vec(),
        "diagnostics": super::json::diagnostics(&preview.errors),
    })
}
