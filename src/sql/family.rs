//! The families that Flink's types fall into. Operators and functions ask for a family, not for a type.

use bitflags::bitflags;

use super::types::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Boolean,
    Number,
    String,
    Bytes,
    Date,
    Time,
    Timestamp,
    TimestampLtz,
    Interval,
    Array,
    Multiset,
    Map,
    Row,
    /// A bare `NULL`, or a type that is not worked out.
    Untyped,
}

bitflags! {
    /// The types that are allowed in some place.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Families: u16 {
        const BOOLEAN = 1;
        const NUMBER = 1 << 1;
        /// The whole numbers only.
        const INTEGER = 1 << 2;
        /// The whole numbers that fit an INT.
        const UP_TO_INT = 1 << 3;
        const STRING = 1 << 4;
        const BYTES = 1 << 5;
        const DATE = 1 << 6;
        const TIME = 1 << 7;
        const TIMESTAMP = 1 << 8;
        const TIMESTAMP_LTZ = 1 << 9;
        const INTERVAL = 1 << 10;
        const ARRAY = 1 << 11;
        const MULTISET = 1 << 12;
        const MAP = 1 << 13;
        const ROW = 1 << 14;
        const ANYTHING = 1 << 15;

        const ANY_TIMESTAMP = Self::TIMESTAMP.bits() | Self::TIMESTAMP_LTZ.bits();
        const DATE_OR_TIME = Self::DATE.bits() | Self::TIME.bits() | Self::ANY_TIMESTAMP.bits();
        /// Whatever holds no other values, apart from intervals.
        const SCALAR = Self::BOOLEAN.bits()
            | Self::NUMBER.bits()
            | Self::STRING.bits()
            | Self::BYTES.bits()
            | Self::DATE_OR_TIME.bits();
        const COLLECTION = Self::ARRAY.bits() | Self::MULTISET.bits() | Self::MAP.bits();
    }
}

impl Family {
    pub fn is_date_or_time(self) -> bool {
        Families::DATE_OR_TIME.intersects(self.into())
    }

    pub fn is_collection(self) -> bool {
        Families::COLLECTION.intersects(self.into())
    }

    /// Whether its values hold other values.
    pub fn is_nested(self) -> bool {
        self.is_collection() || self == Self::Row
    }
}

impl From<Family> for Families {
    fn from(family: Family) -> Self {
        match family {
            Family::Boolean => Self::BOOLEAN,
            Family::Number => Self::NUMBER,
            Family::String => Self::STRING,
            Family::Bytes => Self::BYTES,
            Family::Date => Self::DATE,
            Family::Time => Self::TIME,
            Family::Timestamp => Self::TIMESTAMP,
            Family::TimestampLtz => Self::TIMESTAMP_LTZ,
            Family::Interval => Self::INTERVAL,
            Family::Array => Self::ARRAY,
            Family::Multiset => Self::MULTISET,
            Family::Map => Self::MAP,
            Family::Row => Self::ROW,
            Family::Untyped => Self::empty(),
        }
    }
}

impl Kind {
    pub fn family(&self) -> Family {
        match self {
            Self::Boolean => Family::Boolean,
            Self::TinyInt
            | Self::SmallInt
            | Self::Int
            | Self::BigInt
            | Self::Float
            | Self::Double
            | Self::Decimal(..) => Family::Number,
            Self::Char(_) | Self::VarChar(_) => Family::String,
            Self::Binary(_) | Self::VarBinary(_) => Family::Bytes,
            Self::Date => Family::Date,
            Self::Time(_) => Family::Time,
            Self::Timestamp(_) => Family::Timestamp,
            Self::TimestampLtz(_) => Family::TimestampLtz,
            Self::DayInterval | Self::MonthInterval => Family::Interval,
            Self::Array(_) => Family::Array,
            Self::Multiset(_) => Family::Multiset,
            Self::Map(..) => Family::Map,
            Self::Row(_) => Family::Row,
            Self::Null | Self::Unknown => Family::Untyped,
        }
    }

    /// An untyped value passes for any family, so that it never causes an error.
    pub fn is_of(&self, allowed: Families) -> bool {
        let mut own = Families::ANYTHING | self.family().into();
        match self {
            Self::Null | Self::Unknown => return true,
            Self::TinyInt | Self::SmallInt | Self::Int => own |= Families::INTEGER | Families::UP_TO_INT,
            Self::BigInt => own |= Families::INTEGER,
            _ => {}
        }
        allowed.intersects(own)
    }
}
