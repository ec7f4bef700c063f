//! The INSERT that copies one table to another, with rows that show what it does.

use itertools::Itertools;
use serde_json::{Map, Value};

use super::samples::{literal, sample};
use super::table::{TopicTable, without_variables};
use crate::sql::name_in_code;
use crate::sql::types::{Field, Kind};

const SAMPLE_ROWS: usize = 2;

pub struct CopyJob {
    pub insert: String,
    pub given: Vec<Value>,
    pub expected: Vec<Value>,
    /// The sink's columns that the source has nothing for.
    pub unfilled: Vec<String>,
}

enum Filling<'a> {
    Column(&'a Field),
    Null,
    Constant(Value),
}

pub fn copy(source: &TopicTable, sink: &TopicTable) -> CopyJob {
    let fillings = sink.columns().map(|column| (column, filling(source, sink, column))).collect_vec();
    let sample_row = |number| -> Map<String, Value> {
        let value = |Field { name, data_type }: &Field| {
            (name.clone(), sample(name, &data_type.kind, source.avro_type([name.as_str()]), number))
        };
        source.columns().map(value).collect()
    };
    let given = (1..=SAMPLE_ROWS).map(sample_row).collect_vec();
    let result_of = |row: &Map<String, Value>| -> Value {
        let value = |(column, filling): &(&Field, Filling)| match filling {
            Filling::Column(from) => Some((column.name.clone(), row[&from.name].clone())),
            Filling::Constant(value) => Some((column.name.clone(), value.clone())),
            Filling::Null => None,
        };
        fillings.iter().filter_map(value).collect()
    };
    let mut expected = given.iter().map(result_of).collect_vec();
    if sink.is_upsert() {
        // The last row with a key is the one that stays.
        expected = expected.into_iter().rev().unique_by(|row| row[&sink.key.name].to_string()).collect();
        expected.reverse();
    }
    let unfilled = fillings.iter().filter(|(_, filling)| !matches!(filling, Filling::Column(_)));
    CopyJob {
        insert: insert(source, sink, &fillings),
        given: given.into_iter().map(Value::Object).collect(),
        expected,
        unfilled: unfilled.map(|(column, _)| column.name.clone()).collect(),
    }
}

fn filling<'a>(source: &'a TopicTable, sink: &TopicTable, column: &Field) -> Filling<'a> {
    let namesake =
        if *column == sink.key { Some(&source.key) } else { source.values.iter().find(|own| own.name == column.name) };
    match namesake {
        Some(from) if goes_into(&from.data_type.kind, &column.data_type.kind) => Filling::Column(from),
        _ if column.data_type.nullable => Filling::Null,
        _ => Filling::Constant(sample(&column.name, &column.data_type.kind, sink.avro_type([column.name.as_str()]), 1)),
    }
}

/// With no cast, and no value changed or refused.
fn goes_into(from: &Kind, to: &Kind) -> bool {
    match (from, to) {
        (Kind::VarBinary(length), Kind::VarBinary(room)) => length <= room,
        (Kind::Array(from), Kind::Array(to)) | (Kind::Map(_, from), Kind::Map(_, to)) => {
            from.nullable <= to.nullable && goes_into(&from.kind, &to.kind)
        }
        (Kind::Row(from), Kind::Row(to)) => {
            let fits = |(from, to): (&Field, &Field)| {
                let (from_type, to_type) = (&from.data_type, &to.data_type);
                from.name == to.name
                    && from_type.nullable <= to_type.nullable
                    && goes_into(&from_type.kind, &to_type.kind)
            };
            from.len() == to.len() && from.iter().zip(&**to).all(fits)
        }
        _ => from == to,
    }
}

fn insert(source: &TopicTable, sink: &TopicTable, fillings: &[(&Field, Filling)]) -> String {
    let mut text = format!("INSERT INTO {}\nSELECT\n", name_in_code(&sink.name));
    let mut required = Vec::new();
    for (position, (column, filling)) in fillings.iter().enumerate() {
        let name = name_in_code(&column.name);
        let comma = if position + 1 < fillings.len() { "," } else { "" };
        text += &match filling {
            Filling::Column(from) => {
                let from_name = name_in_code(&from.name);
                if from.data_type.nullable && !column.data_type.nullable {
                    required.push(format!("{from_name} IS NOT NULL"));
                }
                if from_name == name {
                    format!("  {name}{comma}\n")
                } else {
                    format!("  {from_name} AS {name}{comma}\n")
                }
            }
            Filling::Null => format!("  CAST(NULL AS {}) AS {name}{comma} -- to fill in\n", column.data_type.kind),
            Filling::Constant(value) => {
                format!("  {} AS {name}{comma} -- to fill in\n", literal(value, &column.data_type.kind))
            }
        };
    }
    text += &format!("FROM {}", name_in_code(&source.name));
    if !required.is_empty() {
        text += &format!("\nWHERE {}", required.join("\n  AND "));
    }
    without_variables(&text) + ";\n"
}
