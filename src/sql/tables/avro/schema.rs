//! An Avro schema, reduced to what decides whether one can be read with another.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;

#[derive(Debug)]
pub struct Schema {
    pub root: Type,
    /// A record is held apart from its uses, because it may contain itself.
    pub records: Vec<Record>,
}

/// A position in [`Schema::records`].
pub type RecordId = usize;

#[derive(Debug, Clone)]
pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Bytes,
    Date,
    Time(Unit),
    Timestamp(Unit),
    LocalTimestamp(Unit),
    /// In `bytes`. One in a `fixed` is a [`Self::Fixed`].
    Decimal(Decimal),
    Fixed(Arc<Fixed>),
    Enum(Arc<Enum>),
    Array(Arc<Type>),
    Map(Arc<Type>),
    Union(Arc<[Type]>),
    Record(RecordId),
    /// Not understood. It resolves with everything, so it never causes a finding.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    Millis,
    Micros,
    Nanos,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decimal {
    pub precision: u32,
    pub scale: u32,
}

#[derive(Debug, Clone)]
pub struct TypeName {
    /// With its namespace.
    pub full: String,
    /// Full names too.
    pub aliases: IndexSet<String>,
}

#[derive(Debug)]
pub struct Fixed {
    pub name: TypeName,
    pub size: u32,
    pub decimal: Option<Decimal>,
}

#[derive(Debug)]
pub struct Enum {
    pub name: TypeName,
    pub symbols: IndexSet<String>,
    /// What a reader takes for a symbol that it lacks.
    pub default: Option<String>,
}

#[derive(Debug)]
pub struct Record {
    pub name: TypeName,
    pub fields: Vec<Field>,
    positions: HashMap<String, usize>,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub of: Type,
    pub default: FieldDefault,
    pub doc: Option<String>,
}

/// What a reader takes for a field that was not written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldDefault {
    Absent,
    Null,
    Value,
}

impl Schema {
    /// The type in a message, in Avro's words.
    pub fn describe(&self, of: &Type) -> String {
        match of {
            Type::Null => "null".to_owned(),
            Type::Boolean => "a boolean".to_owned(),
            Type::Int => "an int".to_owned(),
            Type::Long => "a long".to_owned(),
            Type::Float => "a float".to_owned(),
            Type::Double => "a double".to_owned(),
            Type::String => "a string".to_owned(),
            Type::Bytes => "bytes".to_owned(),
            Type::Date => "a date".to_owned(),
            Type::Time(unit) => format!("a time-{unit}"),
            Type::Timestamp(unit) => format!("a timestamp-{unit}"),
            Type::LocalTimestamp(unit) => format!("a local-timestamp-{unit}"),
            Type::Decimal(Decimal { precision, scale }) => format!("a decimal({precision}, {scale})"),
            Type::Fixed(fixed) => format!("the fixed `{}` of size {}", fixed.name.full, fixed.size),
            Type::Enum(symbols) => format!("the enum `{}`", symbols.name.full),
            Type::Array(_) => "an array".to_owned(),
            Type::Map(_) => "a map".to_owned(),
            Type::Union(_) => "a union".to_owned(),
            Type::Record(id) => format!("the record `{}`", self.records[*id].name.full),
            Type::Unknown => "of an unknown type".to_owned(),
        }
    }
}

impl Type {
    /// Those of a union, or else the type itself.
    pub fn branches(&self) -> &[Self] {
        if let Self::Union(branches) = self { branches } else { std::slice::from_ref(self) }
    }

    pub fn takes_null(&self) -> bool {
        self.branches().iter().any(|branch| matches!(branch, Self::Null))
    }

    /// What an optional value is when it is there. A union of several types stays as it is.
    pub fn without_null(&self) -> &Self {
        match self.branches() {
            [only] | [Self::Null, only] | [only, Self::Null] => only,
            _ => self,
        }
    }

    pub fn decimal(&self) -> Option<Decimal> {
        match self {
            Self::Decimal(decimal) => Some(*decimal),
            Self::Fixed(fixed) => fixed.decimal,
            _ => None,
        }
    }

    /// The unit of a time or a timestamp.
    pub fn unit(&self) -> Option<Unit> {
        match self {
            Self::Time(unit) | Self::Timestamp(unit) | Self::LocalTimestamp(unit) => Some(*unit),
            _ => None,
        }
    }
}

impl TypeName {
    pub fn simple(&self) -> &str {
        self.full.rsplit('.').next().unwrap_or(&self.full)
    }

    /// Avro compares names without their namespaces.
    pub fn reads(&self, written: &Self) -> bool {
        self.simple() == written.simple() || self.aliases.contains(&written.full)
    }
}

impl Record {
    pub fn new(name: TypeName, fields: Vec<Field>) -> Self {
        let positions = fields.iter().enumerate().map(|(position, field)| (field.name.clone(), position)).collect();
        Self { name, fields, positions }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.get(*self.positions.get(name)?)
    }

    pub fn has_a_field_twice(&self) -> bool {
        self.positions.len() < self.fields.len()
    }
}

/// Whether Java's Avro takes it for a field, a symbol or a type. Unlike the specification, it allows any letter.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_alphanumeric() || character == '_')
}
