//! The schema that Flink derives from a table's columns. It does so even where the table brings its own.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;

use super::path::{Path, Step};
use super::schema::{Decimal, Field, FieldDefault, Record, Schema, Type, TypeName, Unit, is_name};
use crate::base::source::MAX_NESTING;
use crate::base::text::shorten;
use crate::sql::MAX_FINDINGS;
use crate::sql::types::{DataType, Kind};

const RECORD_NAME: &str = "org.apache.flink.avro.generated.record";
/// A nested record's name repeats those of all the fields above it, so a longer one is cut short.
const MAX_NAME_CHARACTERS: usize = 1_000;

pub struct Derived<'a> {
    pub schema: Schema,
    pub obstacles: Vec<(Path<'a>, Obstacle<'a>)>,
}

pub enum Obstacle<'a> {
    IllegalName,
    /// Another ROW gets the same record name, as `a.b` and `a_b` do.
    RecordNameTaken,
    /// Apache Flink 1.20 has no Avro type for this timestamp; later releases have.
    Timestamp(&'a Kind),
}

/// Whether a CREATE TABLE keeps a NOT NULL at some place. It drops those of the fields in a nullable ROW.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NotNull {
    Kept,
    Dropped,
}

impl NotNull {
    pub fn is_nullable(self, declared: &DataType) -> bool {
        declared.nullable || self == Self::Dropped
    }

    pub fn in_fields_of(self, row: &DataType) -> Self {
        if self.is_nullable(row) { Self::Dropped } else { Self::Kept }
    }
}

pub fn derive<'a>(columns: &[(&'a str, &'a DataType)]) -> Derived<'a> {
    let mut deriver = Deriver::default();
    let root = deriver.record(RECORD_NAME, columns.iter().copied(), NotNull::Kept);
    Derived { schema: Schema { root, records: deriver.records }, obstacles: deriver.obstacles }
}

#[derive(Default)]
struct Deriver<'a> {
    records: Vec<Record>,
    record_names: HashSet<String>,
    path: Path<'a>,
    obstacles: Vec<(Path<'a>, Obstacle<'a>)>,
}

impl<'a> Deriver<'a> {
    fn note(&mut self, obstacle: Obstacle<'a>) {
        if self.obstacles.len() < MAX_FINDINGS {
            self.obstacles.push((self.path.clone(), obstacle));
        }
    }

    fn record(
        &mut self,
        record_name: &str,
        declared: impl Iterator<Item = (&'a str, &'a DataType)>,
        not_null: NotNull,
    ) -> Type {
        if !self.record_names.insert(record_name.to_owned()) && record_name.len() < MAX_NAME_CHARACTERS {
            self.note(Obstacle::RecordNameTaken);
        }
        let mut fields = Vec::new();
        for (name, data_type) in declared {
            self.path.0.push(Step::Field(name));
            if !is_name(name) {
                self.note(Obstacle::IllegalName);
            }
            let of = self.data_type(data_type, (record_name, name), not_null);
            let default = if of.takes_null() { FieldDefault::Null } else { FieldDefault::Absent };
            fields.push(Field { name: name.to_owned(), aliases: Vec::new(), of, default, doc: None });
            self.path.0.pop();
        }
        self.records.push(Record::new(TypeName { full: record_name.to_owned(), aliases: IndexSet::new() }, fields));
        Type::Record(self.records.len() - 1)
    }

    /// `owner` is the record and the field that it is in, after which a ROW is named.
    fn data_type(&mut self, declared: &'a DataType, owner: (&str, &str), not_null: NotNull) -> Type {
        let of = match &declared.kind {
            _ if self.path.0.len() > MAX_NESTING => Type::Unknown,
            Kind::Boolean => Type::Boolean,
            Kind::TinyInt | Kind::SmallInt | Kind::Int => Type::Int,
            Kind::BigInt => Type::Long,
            Kind::Float => Type::Float,
            Kind::Double => Type::Double,
            Kind::Decimal(precision, scale) => Type::Decimal(Decimal { precision: *precision, scale: *scale }),
            Kind::Char(_) | Kind::VarChar(_) => Type::String,
            Kind::Binary(_) | Kind::VarBinary(_) => Type::Bytes,
            Kind::Date => Type::Date,
            // A CREATE TABLE drops its precision.
            Kind::Time(_) => Type::Time(Unit::Millis),
            Kind::Timestamp(..=3) => Type::Timestamp(Unit::Millis),
            Kind::Timestamp(_) | Kind::TimestampLtz(_) => {
                self.note(Obstacle::Timestamp(&declared.kind));
                Type::Long
            }
            Kind::Array(element) => Type::Array(self.element(element, owner)),
            Kind::Map(_, value) => Type::Map(self.element(value, owner)),
            Kind::Multiset(_) => Type::Map(Arc::new(optional(Type::Int))),
            Kind::Row(fields) => {
                let name = shorten(&format!("{}_{}", owner.0, owner.1), MAX_NAME_CHARACTERS);
                let fields = fields.iter().map(|field| (field.name.as_str(), &field.data_type));
                self.record(&name, fields, not_null.in_fields_of(declared))
            }
            Kind::DayInterval | Kind::MonthInterval | Kind::Null | Kind::Unknown => Type::Unknown,
        };
        if not_null.is_nullable(declared) { optional(of) } else { of }
    }

    fn element(&mut self, declared: &'a DataType, owner: (&str, &str)) -> Arc<Type> {
        self.path.0.push(Step::Element);
        let of = self.data_type(declared, owner, NotNull::Kept);
        self.path.0.pop();
        Arc::new(of)
    }
}

fn optional(of: Type) -> Type {
    Type::Union(Arc::new([Type::Null, of]))
}
