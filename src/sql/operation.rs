//! SQL's operators and special forms, and the few functions that Flink's optimiser treats like them.

use std::cmp::Ordering;

/// Its spelling is what stands as the name of a call in [`super::ast`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Operation {
    #[strum(serialize = "=")]
    Equal,
    #[strum(serialize = "<>")]
    NotEqual,
    #[strum(serialize = "<")]
    Less,
    #[strum(serialize = "<=")]
    LessOrEqual,
    #[strum(serialize = ">")]
    Greater,
    #[strum(serialize = ">=")]
    GreaterOrEqual,
    Between,
    /// Its bounds may come in either order.
    #[strum(serialize = "BETWEEN SYMMETRIC")]
    BetweenSymmetric,
    In,
    Like,
    #[strum(serialize = "SIMILAR TO")]
    SimilarTo,
    Overlaps,

    And,
    Or,
    Not,
    #[strum(serialize = "IS NULL")]
    IsNull,
    #[strum(serialize = "IS NOT NULL")]
    IsNotNull,
    #[strum(serialize = "IS TRUE")]
    IsTrue,
    #[strum(serialize = "IS NOT TRUE")]
    IsNotTrue,
    #[strum(serialize = "IS FALSE")]
    IsFalse,
    #[strum(serialize = "IS NOT FALSE")]
    IsNotFalse,
    #[strum(serialize = "IS DISTINCT FROM")]
    IsDistinctFrom,
    #[strum(serialize = "IS NOT DISTINCT FROM")]
    IsNotDistinctFrom,
    #[strum(serialize = "IS JSON")]
    IsJson,

    #[strum(serialize = "+")]
    Add,
    #[strum(serialize = "-")]
    Subtract,
    #[strum(serialize = "*")]
    Multiply,
    #[strum(serialize = "/")]
    Divide,
    Negate,
    #[strum(serialize = "||")]
    Concatenate,

    /// Pairs of a condition and a result, then the `ELSE`.
    Case,
    /// `CASE operand WHEN …`: the operand, pairs of a [`Self::When`] and a result, then the `ELSE`.
    #[strum(serialize = "CASE OF")]
    SimpleCase,
    /// The values that one branch of a [`Self::SimpleCase`] compares the operand with.
    When,
    Cast,
    #[strum(serialize = "TRY_CAST")]
    TryCast,
    /// `INTERVAL amount unit`, where the amount is no literal.
    Interval,
    /// `(a - b) SECOND`.
    #[strum(serialize = "TIME DIFFERENCE")]
    TimeDifference,
    /// `RUNNING` or `FINAL` before a function in a pattern.
    #[strum(serialize = "MATCH SCOPE")]
    MatchScope,
    /// `{fn name(…)}`.
    #[strum(serialize = "JDBC ESCAPE")]
    JdbcEscape,

    /// `container[index]`.
    #[strum(serialize = "[]")]
    Subscript,
    Row,
    #[strum(serialize = "ARRAY[]")]
    Array,
    #[strum(serialize = "MAP[]")]
    Map,
    #[strum(serialize = "MULTISET[]")]
    Multiset,

    #[strum(serialize = "IN QUERY")]
    InQuery,
    /// A comparison with `SOME`, `ANY` or `ALL` of a query or a list.
    #[strum(serialize = "SOME QUERY")]
    SomeQuery,
    Exists,
    Rollup,
    Cube,
    #[strum(serialize = "GROUPING SETS")]
    GroupingSets,

    Coalesce,
    If,
    Mod,
    Floor,
    Ceil,
    Extract,
    TimestampAdd,
}

impl Operation {
    pub fn named(spelling: &str) -> Option<Self> {
        spelling.parse().ok()
    }

    pub fn spelling(self) -> &'static str {
        self.into()
    }

    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Equal | Self::NotEqual | Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual
        )
    }

    /// Whether it confines its left side to a range: every comparison but `<>`.
    pub fn sets_a_bound(self) -> bool {
        self.is_comparison() && self != Self::NotEqual
    }

    /// Whether this comparison is true of two sides that are in `order`.
    pub fn holds(self, order: Ordering) -> bool {
        match order {
            Ordering::Less => matches!(self, Self::Less | Self::LessOrEqual | Self::NotEqual),
            Ordering::Equal => matches!(self, Self::Equal | Self::LessOrEqual | Self::GreaterOrEqual),
            Ordering::Greater => matches!(self, Self::Greater | Self::GreaterOrEqual | Self::NotEqual),
        }
    }

    /// The comparison that says the same with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            other => other,
        }
    }

    /// The test that Flink puts in the place of `NOT` and this one.
    pub fn opposite(self) -> Option<Self> {
        Some(match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::GreaterOrEqual => Self::Less,
            Self::Greater => Self::LessOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::IsNull => Self::IsNotNull,
            Self::IsNotNull => Self::IsNull,
            _ => return None,
        })
    }
}
