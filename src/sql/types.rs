//! Flink's data types.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

/// The length of `STRING` and `BYTES`.
pub const UNBOUNDED: u32 = i32::MAX as u32;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DataType {
    pub kind: Kind,
    pub nullable: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal(u32, u32),
    Char(u32),
    VarChar(u32),
    Binary(u32),
    VarBinary(u32),
    Date,
    Time(u32),
    Timestamp(u32),
    TimestampLtz(u32),
    DayInterval,
    MonthInterval,
    Array(Arc<DataType>),
    Multiset(Arc<DataType>),
    Map(Arc<DataType>, Arc<DataType>),
    Row(Arc<[Field]>),
    /// The type of a bare `NULL`.
    Null,
    /// Not worked out. It fits everywhere, so it never causes an error.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub data_type: DataType,
}

impl Kind {
    pub const STRING: Self = Self::VarChar(UNBOUNDED);
    pub const BYTES: Self = Self::VarBinary(UNBOUNDED);

    pub fn nullable(self) -> DataType {
        self.nullable_if(true)
    }

    pub fn not_null(self) -> DataType {
        self.nullable_if(false)
    }

    pub fn nullable_if(self, nullable: bool) -> DataType {
        DataType { kind: self, nullable }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind, if self.nullable { "" } else { " NOT NULL" })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::TinyInt => f.write_str("TINYINT"),
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Int => f.write_str("INT"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal(precision, scale) => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::VarChar(UNBOUNDED) => f.write_str("STRING"),
            Self::VarChar(length) => write!(f, "VARCHAR({length})"),
            Self::Binary(length) => write!(f, "BINARY({length})"),
            Self::VarBinary(UNBOUNDED) => f.write_str("BYTES"),
            Self::VarBinary(length) => write!(f, "VARBINARY({length})"),
            Self::Date => f.write_str("DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp(precision) => write!(f, "TIMESTAMP({precision})"),
            Self::TimestampLtz(precision) => write!(f, "TIMESTAMP_LTZ({precision})"),
            Self::DayInterval => f.write_str("INTERVAL DAY TO SECOND"),
            Self::MonthInterval => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Multiset(element) => write!(f, "MULTISET<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                let fields =
                    fields.iter().map(|field| format!("{} {}", super::quote_name(&field.name), field.data_type));
                write!(f, "ROW<{}>", fields.format(", "))
            }
            Self::Null => f.write_str("NULL"),
            Self::Unknown => f.write_str("?"),
        }
    }
}
