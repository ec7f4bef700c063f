//! Avro's schema resolution: what goes wrong when records that were written with one schema are read with another.

use std::collections::HashSet;

use super::path::{Path, Step};
use super::schema::{Enum, Field, FieldDefault, Record, RecordId, Schema, Type, Unit};
use crate::base::source::MAX_NESTING;
use crate::sql::MAX_FINDINGS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// A source reads what the topic's producers wrote.
    SourceReads,
    /// A consumer of the topic reads what a sink wrote.
    ConsumerReads,
    /// The registry takes a sink's schema only if that can read the topic's.
    RegistryChecks,
    /// A reader has one version of the topic's schema, and the records another.
    Versions,
}

impl Comparison {
    /// Whether all is well when the reader has a field with this default, and the writer lacks it.
    fn accepts(self, default: FieldDefault) -> bool {
        match self {
            // The column is always NULL otherwise.
            Self::SourceReads => default == FieldDefault::Value,
            Self::ConsumerReads | Self::Versions => default != FieldDefault::Absent,
            // The sink then writes a field that no consumer reads.
            Self::RegistryChecks => false,
        }
    }

    /// A registry is stricter than a reader: it minds the names of records, and a null in place of the whole.
    fn is_by_registry(self) -> bool {
        matches!(self, Self::RegistryChecks | Self::Versions)
    }
}

pub struct Conflict<'a> {
    pub path: Path<'a>,
    pub cause: Cause<'a>,
}

pub enum Cause<'a> {
    /// The reader has this field, and the record that is written has not.
    NotWritten {
        field: &'a Field,
        written: &'a Record,
    },
    /// A null may be written, and the reader takes none.
    Null,
    Type {
        written: &'a Type,
        read: &'a Type,
    },
    /// The reader cannot take this one of the several types of a union.
    Branch {
        written: &'a Type,
    },
    Name {
        written: &'a Type,
        read: &'a Type,
    },
    /// The first symbol that the reader's enum lacks.
    Symbol(&'a str),
    /// It is read without a failure, and as another value: Avro ignores logical types.
    Meaning {
        written: &'a Type,
        read: &'a Type,
    },
    /// The reader's decimal has fewer digits.
    Precision {
        written: &'a Type,
        read: &'a Type,
    },
}

pub fn conflicts<'a>(writer: &'a Schema, reader: &'a Schema, comparison: Comparison) -> Vec<Conflict<'a>> {
    let mut resolver =
        Resolver { writer, reader, comparison, path: Path::default(), compared: HashSet::new(), conflicts: Vec::new() };
    resolver.any_type(&writer.root, &reader.root);
    resolver.conflicts
}

struct Resolver<'a> {
    writer: &'a Schema,
    reader: &'a Schema,
    comparison: Comparison,
    path: Path<'a>,
    /// Each pair of a written and a read record is compared once, however often it is used.
    compared: HashSet<(RecordId, RecordId)>,
    conflicts: Vec<Conflict<'a>>,
}

impl<'a> Resolver<'a> {
    fn note(&mut self, cause: Cause<'a>) {
        if self.conflicts.len() < MAX_FINDINGS {
            self.conflicts.push(Conflict { path: self.path.clone(), cause });
        }
    }

    fn any_type(&mut self, written: &'a Type, read: &'a Type) {
        if self.path.0.len() > MAX_NESTING || self.conflicts.len() >= MAX_FINDINGS {
            return;
        }
        let has_several_types = matches!(written.without_null(), Type::Union(_));
        for branch in written.branches().iter().filter(|branch| !matches!(branch, Type::Null)) {
            match self.branch_that_reads(branch, read) {
                Some(chosen) => self.same_shape(branch, chosen),
                None if has_several_types => self.note(Cause::Branch { written: branch }),
                None => self.note(Cause::Type { written: branch, read: read.without_null() }),
            }
        }
        // Producers send a tombstone for a null in place of the whole record.
        let null_counts = !self.path.0.is_empty() || self.comparison.is_by_registry();
        if null_counts && written.takes_null() && !read.takes_null() && !matches!(read, Type::Unknown) {
            self.note(Cause::Null);
        }
    }

    /// Avro takes the branch with the same type and name, else one with the same type, else one that it can widen to.
    fn branch_that_reads(&self, written: &Type, read: &'a Type) -> Option<&'a Type> {
        let wire = Wire::of(written);
        let alike = || read.branches().iter().filter(|branch| Wire::of(branch) == wire);
        alike()
            .find(|branch| self.names_agree(written, branch))
            .or_else(|| alike().next())
            .or_else(|| read.branches().iter().find(|branch| wire.widens_to(Wire::of(branch))))
    }

    fn names_agree(&self, written: &Type, read: &Type) -> bool {
        match (written, read) {
            (Type::Record(written), Type::Record(read)) => {
                self.reader.records[*read].name.reads(&self.writer.records[*written].name)
            }
            (Type::Enum(written), Type::Enum(read)) => read.name.reads(&written.name),
            (Type::Fixed(written), Type::Fixed(read)) => read.name.reads(&written.name),
            _ => true,
        }
    }

    /// Neither is a union, and the bytes of one can be read as the other.
    fn same_shape(&mut self, written: &'a Type, read: &'a Type) {
        let names_count = self.comparison.is_by_registry() || !matches!(written, Type::Record(_));
        if names_count && !self.names_agree(written, read) {
            self.note(Cause::Name { written, read });
        }
        match (written, read) {
            (Type::Record(written), Type::Record(read)) => self.record(*written, *read),
            (Type::Array(written), Type::Array(read)) | (Type::Map(written), Type::Map(read)) => {
                self.path.0.push(Step::Element);
                self.any_type(written, read);
                self.path.0.pop();
            }
            (Type::Enum(written), Type::Enum(read)) => self.symbols(written, read),
            (Type::Fixed(one), Type::Fixed(other)) if one.size != other.size => {
                self.note(Cause::Type { written, read });
            }
            _ => self.meaning(written, read),
        }
    }

    fn record(&mut self, written: RecordId, read: RecordId) {
        if !self.compared.insert((written, read)) {
            return;
        }
        let written = &self.writer.records[written];
        for field in &self.reader.records[read].fields {
            self.path.0.push(Step::Field(&field.name));
            match std::iter::once(&field.name).chain(&field.aliases).find_map(|name| written.field(name)) {
                Some(source) => self.any_type(&source.of, &field.of),
                None if self.comparison.accepts(field.default) => {}
                None => self.note(Cause::NotWritten { field, written }),
            }
            self.path.0.pop();
        }
    }

    fn symbols(&mut self, written: &'a Enum, read: &Enum) {
        if read.default.is_none()
            && let Some(symbol) = written.symbols.iter().find(|symbol| !read.symbols.contains(*symbol))
        {
            self.note(Cause::Symbol(symbol));
        }
    }

    /// A plain number or plain bytes mean whatever the other side says.
    fn meaning(&mut self, written: &'a Type, read: &'a Type) {
        if let (Some(one), Some(other)) = (Meaning::of(written), Meaning::of(read))
            && one != other
        {
            self.note(Cause::Meaning { written, read });
        } else if let (Some(one), Some(other)) = (written.decimal(), read.decimal())
            && one.precision > other.precision
        {
            self.note(Cause::Precision { written, read });
        }
    }
}

/// A type without its logical type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wire {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Bytes,
    Fixed,
    Enum,
    Array,
    Map,
    Record,
    Unknown,
}

impl Wire {
    fn of(of: &Type) -> Self {
        match of {
            Type::Null => Self::Null,
            Type::Boolean => Self::Boolean,
            Type::Int | Type::Date | Type::Time(Unit::Millis) => Self::Int,
            Type::Long | Type::Time(_) | Type::Timestamp(_) | Type::LocalTimestamp(_) => Self::Long,
            Type::Float => Self::Float,
            Type::Double => Self::Double,
            Type::String => Self::String,
            Type::Bytes | Type::Decimal(_) => Self::Bytes,
            Type::Fixed(_) => Self::Fixed,
            Type::Enum(_) => Self::Enum,
            Type::Array(_) => Self::Array,
            Type::Map(_) => Self::Map,
            Type::Record(_) => Self::Record,
            // Avro has no union directly inside a union.
            Type::Union(_) | Type::Unknown => Self::Unknown,
        }
    }

    fn widens_to(self, read: Self) -> bool {
        matches!(
            (self, read),
            (Self::Unknown, _)
                | (_, Self::Unknown)
                | (Self::Int, Self::Long | Self::Float | Self::Double)
                | (Self::Long, Self::Float | Self::Double)
                | (Self::Float, Self::Double)
                | (Self::String, Self::Bytes)
                | (Self::Bytes, Self::String)
        )
    }
}

/// What a number or some bytes stand for.
#[derive(PartialEq, Eq)]
enum Meaning {
    Text,
    Days,
    TimeOfDay(Unit),
    SinceEpoch(Unit),
    Decimal { scale: u32 },
}

impl Meaning {
    fn of(of: &Type) -> Option<Self> {
        match of {
            Type::String => Some(Self::Text),
            Type::Date => Some(Self::Days),
            Type::Time(unit) => Some(Self::TimeOfDay(*unit)),
            Type::Timestamp(unit) | Type::LocalTimestamp(unit) => Some(Self::SinceEpoch(*unit)),
            _ => Some(Self::Decimal { scale: of.decimal()?.scale }),
        }
    }
}
