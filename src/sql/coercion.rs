//! Which of Flink's types go together, and what comes of it.

use std::sync::Arc;

use super::family::{Families, Family};
use super::operation::Operation;
use super::types::{DataType, Field, Kind};

pub const MAX_PRECISION: u32 = 38;
/// A quotient or an average keeps at least this many digits after the point.
pub const MIN_QUOTIENT_SCALE: u32 = 6;

/// The digits of an exact number.
struct Digits {
    precision: u32,
    /// After the point.
    scale: u32,
    /// Before the point.
    whole: u32,
}

impl Kind {
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    pub fn is_known(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::Array(element) | Self::Multiset(element) => element.kind.is_known(),
            Self::Map(key, value) => key.kind.is_known() && value.kind.is_known(),
            Self::Row(fields) => fields.iter().all(|field| field.data_type.kind.is_known()),
            _ => true,
        }
    }

    /// Precision and scale, for an exact number.
    pub fn digits(&self) -> Option<(u32, u32)> {
        Some(match self {
            Self::TinyInt => (3, 0),
            Self::SmallInt => (5, 0),
            Self::Int => (10, 0),
            Self::BigInt => (19, 0),
            Self::Decimal(precision, scale) => (*precision, *scale),
            _ => return None,
        })
    }

    fn exact_digits(&self) -> Option<Digits> {
        let (precision, scale) = self.digits()?;
        Some(Digits { precision, scale, whole: precision.saturating_sub(scale) })
    }

    pub fn length(&self) -> Option<u32> {
        if let Self::Char(length) | Self::VarChar(length) | Self::Binary(length) | Self::VarBinary(length) = self {
            Some(*length)
        } else {
            None
        }
    }

    /// The place of a number type other than DECIMAL, from the narrowest to the widest.
    fn width(&self) -> Option<usize> {
        [Self::TinyInt, Self::SmallInt, Self::Int, Self::BigInt, Self::Float, Self::Double]
            .iter()
            .position(|number| number == self)
    }

    /// Whether both are the same kind of container, with parts that go together.
    fn has_parts_like(&self, other: &Self, goes: fn(&Self, &Self) -> bool) -> bool {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) | (Self::Multiset(a), Self::Multiset(b)) => goes(&a.kind, &b.kind),
            (Self::Map(a, c), Self::Map(b, d)) => goes(&a.kind, &b.kind) && goes(&c.kind, &d.kind),
            (Self::Row(a), Self::Row(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| goes(&a.data_type.kind, &b.data_type.kind))
            }
            _ => false,
        }
    }

    /// Whether a value can be inserted into a column of type `sink` without a CAST.
    pub fn fits(&self, sink: &Self) -> bool {
        match (self, sink) {
            (Self::Null | Self::Unknown, _) | (_, Self::Unknown) => true,
            (Self::Decimal(..), Self::Decimal(..) | Self::Float | Self::Double) => true,
            (number, Self::Decimal(..)) => number.family() == Family::Number,
            (Self::VarChar(_), Self::Char(_)) | (Self::VarBinary(_), Self::Binary(_)) => false,
            (Self::Timestamp(_), Self::Date | Self::Time(_) | Self::TimestampLtz(_))
            | (Self::TimestampLtz(_), Self::Timestamp(_)) => true,
            _ if self.family() == Family::Number => {
                matches!((self.width(), sink.width()), (Some(own), Some(wanted)) if own <= wanted)
            }
            _ if self.family().is_nested() => self.has_parts_like(sink, Self::fits),
            _ => self.family() == sink.family(),
        }
    }

    pub fn casts_to(&self, target: &Self) -> bool {
        match self.family() {
            Family::Untyped => true,
            _ if target.is_of(Families::STRING) => true,
            Family::Interval => self == target || target.digits().is_some(),
            Family::String => target.is_of(Families::SCALAR),
            Family::Number => target.is_of(Families::NUMBER | Families::BOOLEAN | Families::INTERVAL),
            Family::Boolean => target.is_of(Families::NUMBER | Families::BOOLEAN),
            Family::Bytes => target.is_of(Families::BYTES),
            Family::Date => target.is_of(Families::DATE | Families::ANY_TIMESTAMP),
            Family::Time => target.is_of(Families::TIME | Families::ANY_TIMESTAMP),
            Family::Timestamp | Family::TimestampLtz => target.is_of(Families::DATE_OR_TIME),
            _ => self.has_parts_like(target, Self::casts_to),
        }
    }

    /// For `=` and `<>`. Flink compares a string with a number only by order.
    pub fn equates_with(&self, other: &Self) -> bool {
        let is_read_from_string = |a: &Self, b: &Self| {
            a.is_of(Families::STRING) && b.is_of(Families::BOOLEAN | Families::DATE_OR_TIME | Families::INTERVAL)
        };
        self.family() == other.family()
            || self.family() == Family::Untyped
            || other.family() == Family::Untyped
            || self.is_of(Families::ANY_TIMESTAMP) && other.is_of(Families::ANY_TIMESTAMP)
            || is_read_from_string(self, other)
            || is_read_from_string(other, self)
    }

    pub fn is_comparable_in_list(&self, other: &Self) -> bool {
        self.equates_with(other) || self.orders_with(other)
    }

    pub fn orders_with(&self, other: &Self) -> bool {
        if self.family().is_nested() || other.family().is_nested() {
            return false;
        }
        let string_or_number = Families::STRING | Families::NUMBER;
        self.equates_with(other) || self.is_of(string_or_number) && other.is_of(string_or_number)
    }
}

/// The type of a CASE or a UNION column with these two branches.
pub fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    let of = |a: &Arc<DataType>, b: &Arc<DataType>| common(a, b).map(Arc::new);
    let kind = match (&a.kind, &b.kind) {
        (Kind::Unknown, _) | (_, Kind::Unknown) => Kind::Unknown,
        (Kind::Null, other) | (other, Kind::Null) => other.clone(),
        (x, y) if x == y => x.clone(),
        (Kind::Decimal(..), Kind::Float | Kind::Double) | (Kind::Float | Kind::Double, Kind::Decimal(..)) => {
            Kind::Double
        }
        (x, y) if x.width().is_some() && y.width().is_some() => std::cmp::max_by_key(x, y, |kind| kind.width()).clone(),
        (x, y) if let (Some(x), Some(y)) = (x.exact_digits(), y.exact_digits()) => {
            decimal(x.whole.max(y.whole), x.scale.max(y.scale))
        }
        (x, y) if x.is_of(Families::STRING) && y.is_of(Families::STRING) => Kind::VarChar(x.length().max(y.length())?),
        (x, y) if x.is_of(Families::BYTES) && y.is_of(Families::BYTES) => Kind::VarBinary(x.length().max(y.length())?),
        (Kind::Time(p), Kind::Time(q)) => Kind::Time(*p.max(q)),
        (Kind::Timestamp(p), Kind::Timestamp(q) | Kind::TimestampLtz(q)) => Kind::Timestamp(*p.max(q)),
        (Kind::TimestampLtz(p), Kind::Timestamp(q) | Kind::TimestampLtz(q)) => Kind::TimestampLtz(*p.max(q)),
        (Kind::Array(x), Kind::Array(y)) => Kind::Array(of(x, y)?),
        (Kind::Multiset(x), Kind::Multiset(y)) => Kind::Multiset(of(x, y)?),
        (Kind::Map(k1, v1), Kind::Map(k2, v2)) => Kind::Map(of(k1, k2)?, of(v1, v2)?),
        (Kind::Row(x), Kind::Row(y)) if x.len() == y.len() => {
            let field = |(x, y): (&Field, &Field)| {
                Some(Field { name: x.name.clone(), data_type: common(&x.data_type, &y.data_type)? })
            };
            Kind::Row(x.iter().zip(y.iter()).map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    };
    Some(kind.nullable_if(a.nullable || b.nullable))
}

/// The type of `a operator b`, for `+`, `-`, `*` and `/`.
pub fn arithmetic(operator: Operation, a: &Kind, b: &Kind) -> Option<Kind> {
    let is_additive = matches!(operator, Operation::Add | Operation::Subtract);
    Some(match (a.family(), b.family()) {
        (Family::Untyped, _) | (_, Family::Untyped) => Kind::Unknown,
        (Family::Number, Family::Number) => numeric_result(operator, a, b),
        (Family::Interval, Family::Interval) if is_additive && a == b => a.clone(),
        (time, Family::Interval) if time.is_date_or_time() && is_additive => a.clone(),
        (Family::Interval, time) if time.is_date_or_time() && operator == Operation::Add => b.clone(),
        (Family::Interval, Family::Number) if operator == Operation::Multiply && b.is_integer() => a.clone(),
        (Family::Number, Family::Interval) if operator == Operation::Multiply && a.is_integer() => b.clone(),
        _ => return None,
    })
}

fn numeric_result(operator: Operation, a: &Kind, b: &Kind) -> Kind {
    if *a == Kind::Float && *b == Kind::Double {
        return Kind::Float;
    }
    if let (Some(width_of_a), Some(width_of_b)) = (a.width(), b.width()) {
        return if width_of_a >= width_of_b { a.clone() } else { b.clone() };
    }
    let (Some(a), Some(b)) = (a.exact_digits(), b.exact_digits()) else { return Kind::Double };
    match operator {
        Operation::Multiply => capped_decimal(a.precision + b.precision + 1, a.scale + b.scale),
        Operation::Divide => decimal(a.whole + b.scale, MIN_QUOTIENT_SCALE.max(a.scale + b.precision + 1)),
        _ => decimal(a.whole.max(b.whole) + 1, a.scale.max(b.scale)),
    }
}

fn decimal(whole_digits: u32, scale: u32) -> Kind {
    capped_decimal(whole_digits + scale, scale)
}

/// Gives up digits after the point where there are too many in all.
fn capped_decimal(precision: u32, scale: u32) -> Kind {
    if precision <= MAX_PRECISION {
        return Kind::Decimal(precision, scale);
    }
    let room_after_point = MAX_PRECISION.saturating_sub(precision - scale);
    Kind::Decimal(MAX_PRECISION, room_after_point.max(scale.min(MIN_QUOTIENT_SCALE)))
}
