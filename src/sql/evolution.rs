//! What differs between two versions of a topic's Avro schema, and whom that breaks.

use std::collections::HashSet;
use std::fmt;

use itertools::Itertools;

use super::MAX_FINDINGS;
use super::tables::avro::path::{Path, Step};
use super::tables::avro::resolve::{Cause, Comparison, Conflict, conflicts};
use super::tables::avro::schema::{Decimal, FieldDefault, RecordId, Schema, Type};
use super::tables::avro::{Parsed, parse};
use crate::base::source::MAX_NESTING;

/// A field that is not the same in both versions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangedField {
    /// As in `address.lines[].text`. Empty for the schema as a whole.
    pub path: String,
    /// Its type in words. `None` in the version that lacks it.
    pub old: Option<String>,
    pub new: Option<String>,
}

/// Records of one version that a reader with the other cannot read, or reads as other values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Breach {
    pub path: String,
    pub direction: Direction,
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Direction {
    #[strum(to_string = "a reader with the old schema cannot read new records")]
    OldReadsNew,
    #[strum(to_string = "a reader with the new schema cannot read old records")]
    NewReadsOld,
}

#[derive(Debug, Default)]
pub struct Evolution {
    pub fields: Vec<ChangedField>,
    pub breaches: Vec<Breach>,
}

/// Why the platform, or Flink, would refuse this schema.
pub fn flaw_of(json: &serde_json::Value) -> Option<String> {
    parse(json).flaw.map(|flaw| flaw.to_string())
}

/// Avro takes a decimal with a wrong `precision` or `scale` for plain bytes, and says nothing. `field` holds `json`.
pub fn ignored_decimal(json: &serde_json::Value, field: &str) -> Option<String> {
    let (precision, scale) = (json["precision"].as_u64(), json.get("scale").map_or(Some(0), serde_json::Value::as_u64));
    if json["logicalType"] == "decimal"
        && precision.zip(scale).is_none_or(|(precision, scale)| precision == 0 || scale > precision)
    {
        return Some(format!(
            "the decimal in `{field}` needs whole numbers for its precision, and for a scale no larger"
        ));
    }
    let field = json["name"].as_str().unwrap_or(field);
    let inner = ["type", "fields", "items", "values"].into_iter().filter_map(|key| json.get(key));
    inner.chain(json.as_array().into_iter().flatten()).find_map(|inner| ignored_decimal(inner, field))
}

/// With its namespace. `None` unless it is a record, an enum or a fixed.
pub fn full_name(schema: &str) -> Option<String> {
    let Parsed { schema, .. } = parse(&serde_json::from_str(schema).ok()?);
    match &schema.root {
        Type::Record(id) => Some(schema.records[*id].name.full.clone()),
        Type::Enum(symbols) => Some(symbols.name.full.clone()),
        Type::Fixed(fixed) => Some(fixed.name.full.clone()),
        _ => None,
    }
}

impl Evolution {
    /// `None` if one of them cannot be read, so that nothing is known.
    pub fn between(old: &str, new: &str) -> Option<Self> {
        let read = |text: &str| {
            let Parsed { schema, .. } = parse(&serde_json::from_str(text).ok()?);
            if matches!(schema.root, Type::Unknown) { None } else { Some(schema) }
        };
        let (old, new) = (read(old)?, read(new)?);
        let mut comparer = Comparer {
            old: &old,
            new: &new,
            path: Path::default(),
            compared: HashSet::new(),
            fields: Vec::new(),
            lost_meanings: Vec::new(),
        };
        comparer.any_type(&old.root, &new.root);

        let mut breaches = comparer.lost_meanings;
        for (direction, writer, reader) in [(Direction::OldReadsNew, &new, &old), (Direction::NewReadsOld, &old, &new)]
        {
            for Conflict { path, cause } in conflicts(writer, reader, Comparison::Versions) {
                breaches.push(Breach { path: path.to_string(), direction, cause: in_words(&cause, writer, reader) });
            }
        }
        Some(Self { fields: comparer.fields, breaches })
    }
}

impl fmt::Display for ChangedField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = Breach::subject(&self.path);
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => write!(f, "{subject} changes from {old} to {new}"),
            (None, Some(new)) => write!(f, "{subject} is added, as {new}"),
            (_, None) => write!(f, "{subject} is removed"),
        }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.direction, Self::subject(&self.path), self.cause)
    }
}

impl Breach {
    pub fn subject(path: &str) -> String {
        if path.is_empty() { "the schema".to_owned() } else { format!("`{path}`") }
    }
}

fn in_words(cause: &Cause, writer: &Schema, reader: &Schema) -> String {
    match cause {
        Cause::NotWritten { .. } => "is not in them, and has no default".to_owned(),
        Cause::Null => "may be null in them".to_owned(),
        Cause::Branch { written } => format!("may be {} in them", writer.describe(written)),
        Cause::Symbol(symbol) => format!("may be `{symbol}` in them"),
        Cause::Type { written, read }
        | Cause::Name { written, read }
        | Cause::Meaning { written, read }
        | Cause::Precision { written, read } => {
            format!("is {} in them, not {}", writer.describe(written), reader.describe(read))
        }
    }
}

struct Comparer<'a> {
    old: &'a Schema,
    new: &'a Schema,
    path: Path<'a>,
    /// Each pair of records is compared once, however often it is used.
    compared: HashSet<(RecordId, RecordId)>,
    fields: Vec<ChangedField>,
    /// Avro reads a logical type as the type under it, so its resolution finds none of these.
    lost_meanings: Vec<Breach>,
}

impl<'a> Comparer<'a> {
    fn note(&mut self, old: Option<String>, new: Option<String>) {
        if self.fields.len() < MAX_FINDINGS {
            self.fields.push(ChangedField { path: self.path.to_string(), old, new });
        }
    }

    fn any_type(&mut self, old: &'a Type, new: &'a Type) {
        if self.path.0.len() > MAX_NESTING {
            return;
        }
        let (before, after) = (outline(self.old, old), outline(self.new, new));
        if before != after {
            self.note(Some(before), Some(after));
        }
        if let (
            logical @ (Type::Decimal(_) | Type::Date | Type::Time(_) | Type::Timestamp(_) | Type::LocalTimestamp(_)),
            plain @ (Type::Bytes | Type::Int | Type::Long),
        ) = (old.without_null(), new.without_null())
        {
            let cause = format!("is {} in them, not {}", self.old.describe(logical), self.new.describe(plain));
            self.lost_meanings.push(Breach { path: self.path.to_string(), direction: Direction::NewReadsOld, cause });
        }
        for old in old.branches() {
            let counterparts =
                new.branches().iter().filter(|new| std::mem::discriminant(*new) == std::mem::discriminant(old));
            let namesake = counterparts.clone().find(|new| self.old.describe(old) == self.new.describe(new));
            match (old, namesake.or(counterparts.exactly_one().ok())) {
                (Type::Record(old), Some(Type::Record(new))) => self.record(*old, *new),
                (Type::Array(old), Some(Type::Array(new))) | (Type::Map(old), Some(Type::Map(new))) => {
                    self.path.0.push(Step::Element);
                    self.any_type(old, new);
                    self.path.0.pop();
                }
                _ => {}
            }
        }
    }

    fn record(&mut self, old: RecordId, new: RecordId) {
        if !self.compared.insert((old, new)) {
            return;
        }
        let (old, new) = (&self.old.records[old], &self.new.records[new]);
        for field in &old.fields {
            self.path.0.push(Step::Field(&field.name));
            match new.field(&field.name) {
                Some(kept) => self.any_type(&field.of, &kept.of),
                None => self.note(Some(outline(self.old, &field.of)), None),
            }
            self.path.0.pop();
        }
        for field in new.fields.iter().filter(|field| old.field(&field.name).is_none()) {
            self.path.0.push(Step::Field(&field.name));
            let default = if field.default == FieldDefault::Absent { " with no default" } else { "" };
            self.note(None, Some(outline(self.new, &field.of) + default));
            self.path.0.pop();
        }
    }
}

/// A type in words, without what a record, an array or a map holds.
fn outline(schema: &Schema, of: &Type) -> String {
    let describe = |branch: &Type| match branch {
        Type::Enum(known) => format!("{} of {}", schema.describe(branch), known.symbols.iter().join(", ")),
        Type::Decimal(Decimal { precision, scale }) => format!("a `decimal({precision}, {scale})`"),
        _ => schema.describe(branch),
    };
    of.branches().iter().sorted_by_key(|branch| matches!(branch, Type::Null)).map(describe).join(" or ")
}

#[cfg(test)]
mod tests {
    use apache_avro::schema_compatibility::{Compatibility, SchemaCompatibility};

    use super::*;

    fn record(fields: &str) -> String {
        format!(r#"{{"type": "record", "name": "shop.Order", "fields": [{fields}]}}"#)
    }

    fn with_field(of: &str) -> String {
        record(&format!(r#"{{"name": "f", "type": {of}}}"#))
    }

    fn crate_can_read(written: &str, read: &str) -> bool {
        let [writer, reader] = [written, read].map(|text| apache_avro::Schema::parse_str(text).unwrap());
        matches!(SchemaCompatibility::can_read(&writer, &reader), Ok(Compatibility::Full))
    }

    fn directions(old: &str, new: &str) -> Vec<Direction> {
        Evolution::between(old, new).unwrap().breaches.iter().map(|breach| breach.direction).dedup().collect()
    }

    #[test]
    fn every_changed_field_is_named_at_any_depth() {
        let address = |fields: &str| {
            format!(
                r#"{{"name": "stops", "type": {{"type": "array", "items": {{"type": "record", "name": "Stop", "fields": [{fields}]}}}}}}"#
            )
        };
        let old =
            record(&format!(r#"{{"name": "id", "type": "int"}}, {}"#, address(r#"{"name": "zip", "type": "int"}"#)));
        let new = record(&format!(
            r#"{{"name": "id", "type": ["null", "long"]}}, {}, {{"name": "note", "type": "string", "default": ""}}"#,
            address(r#"{"name": "postcode", "type": "int"}"#)
        ));
        let Evolution { fields, breaches } = Evolution::between(&old, &new).unwrap();
        assert_eq!(
            fields.iter().map(ToString::to_string).chain(breaches.iter().map(ToString::to_string)).collect_vec(),
            [
                "`id` changes from an int to a long or null",
                "`stops[].zip` is removed",
                "`stops[].postcode` is added, as an int with no default",
                "`note` is added, as a string",
                "a reader with the old schema cannot read new records: `id` is a long in them, not an int",
                "a reader with the old schema cannot read new records: `id` may be null in them",
                "a reader with the old schema cannot read new records: `stops[].zip` is not in them, and has no default",
                "a reader with the new schema cannot read old records: `stops[].postcode` is not in them, and has no default",
            ]
        );
    }

    #[test]
    fn it_agrees_with_the_avro_crate_on_every_pair_of_plain_types() {
        let types = [
            r#""int""#,
            r#""long""#,
            r#""float""#,
            r#""double""#,
            r#""boolean""#,
            r#""string""#,
            r#"["null", "int"]"#,
            r#"["null", "long"]"#,
            r#"["int", "string"]"#,
            r#"{"type": "array", "items": "int"}"#,
            r#"{"type": "array", "items": "long"}"#,
            r#"{"type": "map", "values": "string"}"#,
            r#"{"type": "fixed", "name": "Id", "size": 4}"#,
            r#"{"type": "fixed", "name": "Id", "size": 8}"#,
            r#"{"type": "enum", "name": "Kind", "symbols": ["A"]}"#,
            r#"{"type": "enum", "name": "Kind", "symbols": ["A", "B"]}"#,
            r#"{"type": "enum", "name": "Kind", "symbols": ["A", "C"], "default": "A"}"#,
            r#"{"type": "record", "name": "Inner", "fields": []}"#,
            r#"{"type": "record", "name": "Other", "fields": []}"#,
            r#"{"type": "record", "name": "Inner", "fields": [{"name": "n", "type": "int"}]}"#,
            r#"{"type": "record", "name": "Inner", "fields": [{"name": "n", "type": "int", "default": 0}]}"#,
            r#"{"type": "record", "name": "Inner", "fields": [{"name": "m", "aliases": ["n"], "type": "int"}]}"#,
        ];
        for (old, new) in itertools::iproduct!(types.map(with_field), types.map(with_field)) {
            let is_readable = crate_can_read(&old, &new);
            assert_eq!(!directions(&old, &new).contains(&Direction::NewReadsOld), is_readable, "{old} to {new}");
        }
    }

    #[test]
    fn a_decimal_does_not_become_bytes_unnoticed() {
        let decimal = |precision| {
            with_field(&format!(r#"["null", {{"type": "bytes", "logicalType": "decimal", "precision": {precision}}}]"#))
        };
        assert_eq!(directions(&decimal("4"), &with_field(r#"["null", "bytes"]"#)), [Direction::NewReadsOld]);
        for (precision, is_ignored) in
            [("4", false), ("\"4\"", true), ("4.0", true), ("0", true), ("4, \"scale\": 5", true)]
        {
            assert_eq!(ignored_decimal(&decimal(precision).parse().unwrap(), "").is_some(), is_ignored, "{precision}");
        }
    }

    /// The crate's own check gets both wrong, which is why it is not the judge. Once it no longer does, it can be.
    #[test]
    fn a_change_of_unit_breaks_and_a_type_that_is_defined_elsewhere_does_not() {
        let time = |unit: &str| with_field(&format!(r#"{{"type": "long", "logicalType": "timestamp-{unit}"}}"#));
        assert_eq!(directions(&time("millis"), &time("micros")), [Direction::OldReadsNew, Direction::NewReadsOld]);

        let place = r#"{"type": "record", "name": "Place", "fields": []}"#;
        let moved = record(&format!(
            r#"{{"name": "first", "type": ["null", {place}], "default": null}}, {{"name": "f", "type": "Place"}}"#
        ));
        assert_eq!(directions(&with_field(place), &moved), []);
        assert!(crate_can_read(&time("millis"), &time("micros")) && !crate_can_read(&with_field(place), &moved));
    }
}
