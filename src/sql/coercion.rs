//! Which of Flink's types go together, and what comes of it.

use std::sync::Arc;

use super::types::{DataType, Field, Kind};

const MAX_PRECISION: u32 = 38;

impl Kind {
    /// The letter that signatures know the type by.
    pub fn family(&self) -> char {
        match self {
            Self::Boolean => 'B',
            Self::TinyInt
            | Self::SmallInt
            | Self::Int
            | Self::BigInt
            | Self::Float
            | Self::Double
            | Self::Decimal(..) => 'N',
            Self::Char(_) | Self::VarChar(_) => 'S',
            Self::Binary(_) | Self::VarBinary(_) => 'Y',
            Self::Date => 'D',
            Self::Time(_) => 'T',
            Self::Timestamp(_) => 'M',
            Self::TimestampLtz(_) => 'L',
            Self::DayInterval | Self::MonthInterval => 'V',
            Self::Array(_) => 'A',
            Self::Multiset(_) => 'U',
            Self::Map(..) => 'P',
            Self::Row(_) => 'R',
            Self::Null | Self::Unknown => '?',
        }
    }

    /// Besides the letters of [`Kind::family`]: `Z` is an integer, `I` one that fits an INT, and `X` anything.
    pub fn is_of(&self, families: &str) -> bool {
        let is = |family: char| match family {
            'X' => true,
            'Z' => self.is_integer(),
            'I' => self.is_integer() && *self != Self::BigInt,
            family => self.family() == family,
        };
        self.family() == '?' || families.chars().any(is)
    }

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

    pub fn length(&self) -> Option<u32> {
        if let Self::Char(length) | Self::VarChar(length) | Self::Binary(length) | Self::VarBinary(length) = self {
            Some(*length)
        } else {
            None
        }
    }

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
            (number, Self::Decimal(..)) => number.family() == 'N',
            (Self::VarChar(_), Self::Char(_)) | (Self::VarBinary(_), Self::Binary(_)) => false,
            (Self::Timestamp(_), Self::Date | Self::Time(_) | Self::TimestampLtz(_))
            | (Self::TimestampLtz(_), Self::Timestamp(_)) => true,
            _ if self.family() == 'N' => self.width().zip(sink.width()).is_some_and(|(own, wanted)| own <= wanted),
            _ if "AUPR".contains(self.family()) => self.has_parts_like(sink, Self::fits),
            _ => self.family() == sink.family(),
        }
    }

    pub fn casts_to(&self, target: &Self) -> bool {
        match self.family() {
            '?' | 'V' => true,
            _ if target.is_of("S") => true,
            'S' => target.is_of("NBYDTMLV"),
            'N' => target.is_of("NBV"),
            'B' => target.is_of("NB"),
            'Y' => target.is_of("Y"),
            'D' => target.is_of("DML"),
            'T' => target.is_of("TML"),
            'M' | 'L' => target.is_of("DTML"),
            _ => self.has_parts_like(target, Self::casts_to),
        }
    }

    /// For `=` and `<>`. Flink compares a string with a number only by order.
    pub fn equates_with(&self, other: &Self) -> bool {
        let is_read_from_string = |a: &Self, b: &Self| a.is_of("S") && b.is_of("BDTMLY");
        self.family() == other.family()
            || self.family() == '?'
            || other.family() == '?'
            || self.is_of("ML") && other.is_of("ML")
            || is_read_from_string(self, other)
            || is_read_from_string(other, self)
    }

    pub fn is_comparable_in_list(&self, other: &Self) -> bool {
        self.equates_with(other) || self.orders_with(other)
    }

    pub fn orders_with(&self, other: &Self) -> bool {
        let is_simple = |kind: &Self| !"APU".contains(kind.family());
        is_simple(self) && is_simple(other) && (self.equates_with(other) || self.is_of("SN") && other.is_of("SN"))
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
        (x, y) if let Some(((p1, s1), (p2, s2))) = x.digits().zip(y.digits()) => {
            decimal(p1.saturating_sub(s1).max(p2.saturating_sub(s2)) + s1.max(s2), s1.max(s2))
        }
        (x, y) if x.is_of("S") && y.is_of("S") => Kind::VarChar(x.length().max(y.length())?),
        (x, y) if x.is_of("Y") && y.is_of("Y") => Kind::VarBinary(x.length().max(y.length())?),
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
pub fn arithmetic(operator: &str, a: &Kind, b: &Kind) -> Option<Kind> {
    let is_additive = matches!(operator, "+" | "-");
    Some(match (a.family(), b.family()) {
        ('?', _) | (_, '?') => Kind::Unknown,
        ('N', 'N') => match (a.width().zip(b.width()), a.digits().zip(b.digits())) {
            _ if (a, b) == (&Kind::Float, &Kind::Double) => Kind::Float,
            (Some((x, y)), _) => if x >= y { a } else { b }.clone(),
            (_, None) => Kind::Double,
            (_, Some(((p1, s1), (p2, s2)))) => match operator {
                "*" => decimal(p1 + p2 + 1, s1 + s2),
                "/" => decimal(p1.saturating_sub(s1) + s2 + 6.max(s1 + p2 + 1), 6.max(s1 + p2 + 1)),
                _ => decimal(p1.saturating_sub(s1).max(p2.saturating_sub(s2)) + s1.max(s2) + 1, s1.max(s2)),
            },
        },
        ('D' | 'T' | 'M' | 'L' | 'V', 'V') if is_additive => a.clone(),
        ('V', 'D' | 'T' | 'M' | 'L') if operator == "+" => b.clone(),
        ('V', 'N') if !is_additive => a.clone(),
        ('N', 'V') if operator == "*" => b.clone(),
        _ => return None,
    })
}

/// Gives up digits after the point where there are too many in all.
fn decimal(precision: u32, scale: u32) -> Kind {
    if precision <= MAX_PRECISION {
        return Kind::Decimal(precision, scale);
    }
    Kind::Decimal(MAX_PRECISION, MAX_PRECISION.saturating_sub(precision - scale).max(scale.min(6)))
}
