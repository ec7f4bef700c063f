//! Plausible values for a column, by its name and type, spelt as in a test.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::sql::quote_string;
use crate::sql::tables::avro::schema::{Schema, Type, Unit};
use crate::sql::types::Kind;

/// 2026-03-01 10:00:00 UTC.
const MOMENT_IN_SECONDS: i64 = 1_772_359_200;

/// By a word in the column's name.
const TEXTS: [(&str, [&str; 2]); 9] = [
    ("email", ["first@example.com", "second@example.com"]),
    ("currency", ["EUR", "USD"]),
    ("country", ["NL", "BE"]),
    ("city", ["Utrecht", "Ghent"]),
    ("language", ["nl", "en"]),
    ("status", ["open", "closed"]),
    ("url", ["https://example.com/1", "https://example.com/2"]),
    ("ip", ["192.0.2.1", "192.0.2.2"]),
    ("uuid", ["00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"]),
];

/// For the row with this `number`, counted from 1. `avro` is the field's type in its topic.
pub fn sample(name: &str, kind: &Kind, avro: Option<(&Schema, &Type)>, number: usize) -> Value {
    let of = avro.map(|(_, of)| of.without_null());
    let inner = || match avro.map(|(schema, of)| (schema, of.without_null())) {
        Some((schema, Type::Array(inner) | Type::Map(inner))) => Some((schema, &**inner)),
        _ => None,
    };
    let per_second = |unit| match unit {
        Unit::Millis => 1_000,
        Unit::Micros => 1_000_000,
        Unit::Nanos => 1_000_000_000,
    };
    let seconds = number as i64;
    match (kind, of) {
        (_, Some(Type::Enum(choices))) => json!(choices.symbols.iter().cycle().nth(number - 1)),
        (Kind::BigInt, Some(Type::Timestamp(unit) | Type::LocalTimestamp(unit))) => {
            json!((MOMENT_IN_SECONDS + seconds) * per_second(*unit))
        }
        (_, Some(Type::Time(unit))) => json!((10 * 3600 + seconds) * per_second(*unit)),
        (Kind::Boolean, _) => json!(number % 2 == 1),
        (Kind::Float | Kind::Double, _) => json!(format!("{number}2.5")),
        (Kind::Decimal(precision, scale), _) => {
            let whole: String = format!("{number}2").chars().take(precision.saturating_sub(*scale) as usize).collect();
            json!(format!("{}{}", if whole.is_empty() { "0" } else { &whole }, if *scale > 0 { ".5" } else { "" }))
        }
        (Kind::Char(_) | Kind::VarChar(_), _) => json!(text(name, number)),
        (_, Some(Type::Fixed(fixed))) => json!(number.to_string().repeat(fixed.size.min(1024) as usize)),
        (Kind::Binary(_) | Kind::VarBinary(_), _) => json!(format!("b{number}")),
        (Kind::Date, _) => json!(format!("2026-03-0{number}")),
        (Kind::Timestamp(_) | Kind::TimestampLtz(_), _) => json!(format!("2026-03-01 10:00:0{number}")),
        (Kind::Array(element), _) => json!([sample(name, &element.kind, inner(), number)]),
        (Kind::Map(_, value), _) => json!({ "a": sample(name, &value.kind, inner(), number) }),
        (Kind::Row(fields), _) => {
            let of_field = |name: &str| {
                let (schema, Type::Record(id)) = (avro?.0, of?) else { return None };
                Some((schema, &schema.records[*id].field(name)?.of))
            };
            let member = |name: &String, kind| (name.clone(), sample(name, kind, of_field(name), number));
            fields.iter().map(|field| member(&field.name, &field.data_type.kind)).collect()
        }
        _ => json!(number),
    }
}

fn text(name: &str, number: usize) -> String {
    let name = name.to_lowercase();
    match TEXTS.iter().find(|(word, _)| name.split('_').contains(word)) {
        Some((_, texts)) => texts[(number - 1) % texts.len()].to_owned(),
        None => format!("{}-{number}", name.strip_suffix("_id").unwrap_or(&name)),
    }
}

/// A [`sample`] as SQL.
pub fn literal(value: &Value, kind: &Kind) -> String {
    // One CAST for all of it, since Flink fails on a ROW with a CAST of its own inside an ARRAY.
    format!("CAST({} AS {kind})", untyped(value, kind))
}

fn untyped(value: &Value, kind: &Kind) -> String {
    match (value, kind) {
        (Value::Array(items), Kind::Array(element)) => {
            format!("ARRAY[{}]", items.iter().map(|item| untyped(item, &element.kind)).format(", "))
        }
        (Value::Object(members), Kind::Map(_, of)) => {
            let entries =
                members.iter().map(|(key, member)| format!("{}, {}", quote_string(key), untyped(member, &of.kind)));
            format!("MAP[{}]", entries.format(", "))
        }
        (Value::Object(members), Kind::Row(fields)) => {
            format!(
                "ROW({})",
                fields.iter().map(|field| untyped(&members[&field.name], &field.data_type.kind)).format(", ")
            )
        }
        (Value::String(text), _) => quote_string(text),
        (other, _) => other.to_string(),
    }
}
