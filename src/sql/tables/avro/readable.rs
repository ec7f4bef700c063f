//! As much of a topic's schema as Apache Flink 1.20 can read, with the columns that go with it.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::columns::simple_kind;
use super::derive::NotNull;
use super::schema::{Decimal, FieldDefault, RecordId, Schema, Type, TypeName, Unit};
use crate::sql::types::{DataType, Field, Kind};

/// A named type that is used twice at each level would otherwise grow without bound.
const MAX_TYPES: usize = 10_000;

pub struct Readable {
    pub columns: Arc<[Field]>,
    pub reader: Reader,
    /// The paths of the fields that Flink has no type for.
    pub left_out: Vec<String>,
}

/// The schema with which a table of these columns reads the topic.
pub enum Reader {
    /// The topic's own will do. `is_derivable` if Flink's, which it derives from the columns, does too.
    OfTopic {
        is_derivable: bool,
    },
    Adapted {
        schema: Value,
        is_derivable: bool,
    },
}

/// `None` unless the schema is a record with a field that Flink can read.
pub fn readable(schema: &Schema) -> Option<Readable> {
    let mut adapter = Adapter {
        schema,
        path: Vec::new(),
        open_records: Vec::new(),
        names: HashSet::new(),
        types: 0,
        left_out: Vec::new(),
        is_adapted: false,
    };
    let (Kind::Row(columns), json) = adapter.kind(schema.root.without_null(), NotNull::Kept)? else { return None };
    // Flink derives no enum and no fixed, and gives each record a name of its own.
    let is_derivable = adapter.names.len() == 1;
    let reader = if adapter.is_adapted || !adapter.left_out.is_empty() {
        Reader::Adapted { schema: json, is_derivable }
    } else {
        Reader::OfTopic { is_derivable }
    };
    Some(Readable { columns, reader, left_out: adapter.left_out })
}

struct Adapter<'a> {
    schema: &'a Schema,
    path: Vec<&'a str>,
    open_records: Vec<RecordId>,
    /// Of the named types that are written out.
    names: HashSet<String>,
    types: usize,
    left_out: Vec<String>,
    is_adapted: bool,
}

impl<'a> Adapter<'a> {
    fn data_type(&mut self, of: &'a Type, not_null: NotNull) -> Option<(DataType, Value)> {
        self.types += 1;
        if self.types > MAX_TYPES {
            return None;
        }
        let is_nullable = of.takes_null() || not_null == NotNull::Dropped;
        self.is_adapted |= is_nullable != of.takes_null();
        let in_fields = if is_nullable { NotNull::Dropped } else { NotNull::Kept };
        let (kind, json) = self.kind(of.without_null(), in_fields)?;
        Some((kind.nullable_if(is_nullable), if is_nullable { json!(["null", json]) } else { json }))
    }

    fn kind(&mut self, of: &'a Type, in_fields: NotNull) -> Option<(Kind, Value)> {
        let logical = |base: &str, name: String| json!({ "type": base, "logicalType": name });
        let kind = simple_kind(of);
        Some(match of {
            Type::Null | Type::Union(_) | Type::Unknown => return None,
            Type::Boolean => (kind, json!("boolean")),
            Type::Int => (kind, json!("int")),
            Type::Long => (kind, json!("long")),
            Type::Float => (kind, json!("float")),
            Type::Double => (kind, json!("double")),
            Type::String => (kind, json!("string")),
            Type::Bytes => (kind, json!("bytes")),
            Type::Date => (kind, logical("int", "date".to_owned())),
            Type::Timestamp(unit @ (Unit::Millis | Unit::Nanos)) => {
                (kind, logical("long", format!("timestamp-{unit}")))
            }
            Type::LocalTimestamp(unit) => (Kind::BigInt, logical("long", format!("local-timestamp-{unit}"))),
            Type::Time(Unit::Millis) => self.plain(Kind::Int, json!("int")),
            Type::Time(_) | Type::Timestamp(Unit::Micros) => self.plain(Kind::BigInt, json!("long")),
            Type::Decimal(decimal) if kind.is_known() => (kind, with_decimal(json!({ "type": "bytes" }), *decimal)),
            Type::Decimal(_) => self.plain(Kind::BYTES, json!("bytes")),
            Type::Fixed(fixed) => {
                let json = json!({ "type": "fixed", "name": self.name(&fixed.name), "size": fixed.size });
                match fixed.decimal {
                    Some(decimal) if kind.is_known() => (kind, with_decimal(json, decimal)),
                    Some(_) => self.plain(Kind::VarBinary(fixed.size), json),
                    None => (kind, json),
                }
            }
            Type::Enum(choices) => {
                let mut json = json!({ "type": "enum", "name": self.name(&choices.name), "symbols": choices.symbols });
                if let Some(default) = &choices.default {
                    json["default"] = json!(default);
                }
                (kind, json)
            }
            Type::Array(element) => {
                let (element, items) = self.data_type(element, NotNull::Kept)?;
                (Kind::Array(Arc::new(element)), json!({ "type": "array", "items": items }))
            }
            Type::Map(value) => {
                let (value, values) = self.data_type(value, NotNull::Kept)?;
                let kind = Kind::Map(Arc::new(Kind::STRING.not_null()), Arc::new(value));
                (kind, json!({ "type": "map", "values": values }))
            }
            Type::Record(id) => self.record(*id, in_fields)?,
        })
    }

    /// What is under a logical type that Flink cannot read.
    fn plain(&mut self, kind: Kind, json: Value) -> (Kind, Value) {
        self.is_adapted = true;
        (kind, json)
    }

    fn record(&mut self, id: RecordId, not_null: NotNull) -> Option<(Kind, Value)> {
        if self.open_records.contains(&id) {
            return None;
        }
        self.open_records.push(id);
        let record = &self.schema.records[id];
        let name = self.name(&record.name);
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for field in &record.fields {
            self.path.push(&field.name);
            match self.data_type(&field.of, not_null) {
                Some((data_type, of)) => {
                    let mut json = json!({ "name": field.name, "type": of });
                    // Records from before the field was added lack it.
                    if data_type.nullable && field.default != FieldDefault::Absent {
                        json["default"] = Value::Null;
                    }
                    fields.push(json);
                    columns.push(Field { name: field.name.clone(), data_type });
                }
                None => self.left_out.push(self.path.join(".")),
            }
            self.path.pop();
        }
        self.open_records.pop();
        let json = json!({ "type": "record", "name": name, "fields": fields });
        if columns.is_empty() { None } else { Some((Kind::Row(columns.into()), json)) }
    }

    /// Each use is written out, since they may differ. A later one gets another namespace, which a reader ignores.
    fn name(&mut self, name: &TypeName) -> String {
        let is_first_use = !self.names.contains(&name.full);
        let full = if is_first_use { name.full.clone() } else { format!("use{}.{}", self.names.len(), name.simple()) };
        self.names.insert(full.clone());
        full
    }
}

fn with_decimal(mut json: Value, Decimal { precision, scale }: Decimal) -> Value {
    json["logicalType"] = json!("decimal");
    json["precision"] = json!(precision);
    json["scale"] = json!(scale);
    json
}
