//! The rows that a sink got, against those that the test expects.

use itertools::Itertools;
use serde_json::Value;

use super::values::{Row, as_yaml};
use crate::sql::LocalTable;

/// Pairing rows up takes the square of their number.
const MAX_PAIRED: usize = 500;

#[derive(Clone)]
pub struct Difference {
    pub table: String,
    pub columns: Vec<String>,
    /// Each with a cell per column.
    pub rows: Vec<(Mismatch, Vec<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Mismatch {
    Missing,
    Extra,
    Differs,
}

/// `None` if they are the same, in any order.
pub fn difference(table: &LocalTable, expected: &[Row], actual: &[Row]) -> Option<Difference> {
    let missing = without(expected, actual);
    let mut extra = without(actual, expected);
    if missing.is_empty() && extra.is_empty() {
        return None;
    }
    let columns = table.fields.iter().map(|field| field.name.clone()).collect_vec();
    let cell = |row: &Row, column: &String| row.get(column).map_or("null".to_owned(), as_yaml);
    let cells = |row: &Row| columns.iter().map(|column| cell(row, column)).collect_vec();
    let contrast =
        |(wanted, got): (String, String)| if wanted == got { got } else { format!("{got} (expected {wanted})") };

    let mut rows = Vec::new();
    for wanted in missing {
        match counterpart(table, wanted, &extra) {
            Some(position) => {
                let got = extra.remove(position);
                rows.push((Mismatch::Differs, cells(wanted).into_iter().zip(cells(got)).map(contrast).collect()));
            }
            None => rows.push((Mismatch::Missing, cells(wanted))),
        }
    }
    rows.extend(extra.into_iter().map(|row| (Mismatch::Extra, cells(row))));
    Some(Difference { table: table.name.clone(), columns, rows })
}

/// The position of the row that is most like `wanted`, among those with its key or, without one, half of its values.
pub fn counterpart(table: &LocalTable, wanted: &Row, extra: &[&Row]) -> Option<usize> {
    let agrees = |got: &Row, column: &String| wanted.get(column) == got.get(column);
    let likeness = |got: &Row| table.fields.iter().filter(|field| agrees(got, &field.name)).count();
    let is_same_record = |got: &Row| {
        if table.key.is_empty() {
            likeness(got) * 2 >= table.fields.len()
        } else {
            table.key.iter().all(|column| agrees(got, column))
        }
    };
    let candidates = extra.iter().take(MAX_PAIRED).positions(|got| is_same_record(got));
    candidates.max_by_key(|position| likeness(extra[*position]))
}

/// Each of `those` cancels one equal row of `these`.
fn without<'a>(these: &'a [Row], those: &[Row]) -> Vec<&'a Row> {
    let text = |row: &Row| Value::Object(row.clone()).to_string();
    let mut unused = those.iter().map(text).counts();
    let mut left = Vec::new();
    for row in these {
        match unused.get_mut(&text(row)) {
            Some(count) if *count > 0 => *count -= 1,
            _ => left.push(row),
        }
    }
    left
}
