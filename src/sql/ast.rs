//! The part of SQL that Flink has, with a span on everything that an error may point at.
//!
//! sqlparser's tree covers every dialect; `parse::lower` reduces it to this one.

use super::types::DataType;
use crate::base::source::Span;

#[derive(Debug, Clone)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Debug)]
pub struct CreateTable {
    pub name: Name,
    pub span: Span,
    pub if_not_exists: bool,
    pub columns: Vec<Column>,
    pub watermarks: Vec<Watermark>,
    pub primary_keys: Vec<PrimaryKey>,
    pub partitioned_by: Vec<Name>,
    pub options: Vec<TableOption>,
    pub like: Option<Like>,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: Name,
    pub kind: ColumnKind,
}

#[derive(Debug, Clone)]
pub enum ColumnKind {
    Physical(DataType),
    Metadata { data_type: DataType, key: String, is_virtual: bool },
    Computed { expr: Expr, source: Span },
}

#[derive(Debug, Clone)]
pub struct Watermark {
    pub column: Name,
    pub expr: Expr,
    pub source: Span,
}

#[derive(Debug, Clone)]
pub struct PrimaryKey {
    pub span: Span,
    pub columns: Vec<Name>,
    pub enforced: bool,
}

#[derive(Debug, Clone)]
pub struct TableOption {
    pub key: Name,
    pub value: Name,
}

#[derive(Debug)]
pub struct Like {
    pub table: Name,
    pub rules: Vec<(Merge, Feature)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    Including,
    Excluding,
    Overwriting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    All,
    Constraints,
    Distribution,
    Generated,
    Metadata,
    Options,
    Partitions,
    Watermarks,
}

#[derive(Debug, Clone)]
pub struct Hint {
    /// In upper case.
    pub name: String,
    pub options: Vec<TableOption>,
    /// Its arguments, where they are no pairs.
    pub tables: Vec<Name>,
}

#[derive(Debug, Clone)]
pub struct TableName {
    /// The catalog and the database, where given.
    pub path: Vec<Name>,
    pub name: Name,
    /// From an `OPTIONS` hint.
    pub options: Vec<TableOption>,
}

#[derive(Debug)]
pub struct Insert {
    pub table: TableName,
    pub columns: Vec<Name>,
    pub query: Query,
    /// From the query's first token to its last.
    pub query_span: Span,
}

#[derive(Debug)]
pub struct CreateView {
    pub name: Name,
    /// Its name, and the names of its columns if it lists them.
    pub heading: Span,
    pub query: Query,
    /// From the query's first token to its last.
    pub query_span: Span,
}

#[derive(Debug, Clone)]
pub struct Query {
    pub with: Vec<Cte>,
    pub body: Body,
    pub order_by: Vec<SortKey>,
    pub limit: Option<RowLimit>,
}

/// `LIMIT` or `FETCH`, and `OFFSET`.
#[derive(Debug, Clone, Copy, Hash)]
pub struct RowLimit {
    pub rows: Option<u64>,
    pub skipped: u64,
}

#[derive(Debug, Clone)]
pub struct Cte {
    pub alias: Alias,
    pub query: Query,
}

#[derive(Debug, Clone)]
pub enum Body {
    Select(Box<Select>),
    Query(Box<Query>),
    Values(Vec<Vec<Expr>>),
    Set { operator: SetOperator, all: bool, branches: Vec<Body> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Debug, Clone, Default)]
pub struct Select {
    /// The `SELECT` keyword.
    pub span: Span,
    pub hints: Vec<Hint>,
    pub distinct: bool,
    pub items: Vec<Item>,
    pub from: Option<From>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub windows: Vec<(Name, Window)>,
}

#[derive(Debug, Clone)]
pub enum Item {
    Expr { expr: Expr, alias: Option<Name> },
    Star { qualifier: Vec<Name>, span: Span },
}

#[derive(Debug, Clone)]
pub struct From {
    pub first: Relation,
    pub joins: Vec<Join>,
}

#[derive(Debug, Clone)]
pub struct Join {
    pub kind: JoinKind,
    pub right: Relation,
    pub condition: JoinCondition,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// From `IN` and `EXISTS`; never written as a join.
    Semi,
    Anti,
}

#[derive(Debug, Clone)]
pub enum JoinCondition {
    On(Expr),
    Using(Vec<Name>),
    Natural,
    None,
}

#[derive(Debug, Clone)]
pub struct Relation {
    pub span: Span,
    pub kind: RelationKind,
    pub alias: Option<Alias>,
}

#[derive(Debug, Clone)]
pub enum RelationKind {
    Table {
        table: TableName,
        as_of: Option<Expr>,
    },
    Subquery {
        query: Box<Query>,
        lateral: bool,
    },
    Function(Box<Call>),
    Unnest {
        arrays: Vec<Expr>,
        with_ordinality: bool,
    },
    Joined(Box<From>),
    /// `PIVOT` or `UNPIVOT`, of which only the input is kept.
    Pivot(Box<Relation>),
    Match {
        input: Box<Relation>,
        clause: Box<Match>,
    },
}

#[derive(Debug, Clone)]
pub struct Alias {
    pub name: Name,
    pub columns: Vec<Name>,
}

#[derive(Debug, Clone)]
pub struct Match {
    pub span: Span,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub measures: Vec<(Expr, Name)>,
    pub all_rows: bool,
    /// `AFTER MATCH …` as text, and the variable that it names.
    pub skip: (String, Option<Name>),
    pub pattern: Vec<PatternTerm>,
    /// Where the pattern has alternation, groups or anchors.
    pub beyond_sequence: Option<Span>,
    pub within: Option<Expr>,
    pub definitions: Vec<(Name, Expr)>,
}

#[derive(Debug, Clone)]
pub struct PatternTerm {
    pub variable: Name,
    pub min: u64,
    pub max: Option<u64>,
    pub reluctant: bool,
}

#[derive(Debug, Clone)]
pub struct SortKey {
    pub expr: Expr,
    pub direction: Direction,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Direction {
    pub descending: bool,
    /// Flink takes NULL for the lowest value, unless `NULLS FIRST` or `NULLS LAST` says otherwise.
    pub nulls_are_high: bool,
}

#[derive(Debug, Clone)]
pub struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(Debug, Clone)]
pub enum ExprKind {
    /// `a`, `t.a` or `t.a.field`.
    Column(Vec<Name>),
    Literal(Literal),
    /// A function or an operator.
    Call(Box<Call>),
    Field(Box<Expr>, Name),
    Subquery(Box<Query>),
    /// A keyword among a function's arguments, such as `HOUR` or `FROM`.
    Keyword(String),
    /// The target of a cast, or of `RETURNING`.
    Type(DataType),
    /// `TABLE t [PARTITION BY …]`, the input of a window function.
    Table(Box<TableName>, Vec<Expr>),
    Star,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Literal {
    Null,
    Boolean(bool),
    Number(String),
    String(String),
    Bytes(String),
    Date(String),
    Time(String),
    Timestamp(String),
    Interval(Interval),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Interval {
    pub value: String,
    pub unit: IntervalUnit,
    pub precision: Option<u64>,
    pub to_unit: Option<IntervalUnit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "UPPERCASE")]
pub enum IntervalUnit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
}

impl IntervalUnit {
    pub fn counts_months(self) -> bool {
        matches!(self, Self::Year | Self::Quarter | Self::Month)
    }

    /// An estimate for the units that count months.
    pub fn milliseconds(self) -> f64 {
        const DAY: f64 = 86_400_000.0;
        match self {
            Self::Year => 365.0 * DAY,
            Self::Quarter => 91.0 * DAY,
            Self::Month => 30.0 * DAY,
            Self::Week => 7.0 * DAY,
            Self::Day => DAY,
            Self::Hour => 3_600_000.0,
            Self::Minute => 60_000.0,
            Self::Second => 1_000.0,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    /// A function's name in upper case, or an operator such as `+`, `AND`, `IS NULL` or `[]`.
    pub name: Name,
    pub args: Vec<Expr>,
    /// One per argument, where they are passed by name.
    pub arg_names: Vec<Name>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub over: Option<Window>,
}

#[derive(Debug, Clone, Default)]
pub struct Window {
    /// The named window that this one is, or extends.
    pub base: Option<Name>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Debug, Clone)]
pub struct Frame {
    pub rows: bool,
    pub start: Bound,
    pub end: Bound,
}

/// An offset of `None` is `UNBOUNDED`.
#[derive(Debug, Clone)]
pub enum Bound {
    Preceding(Option<Expr>),
    CurrentRow,
    Following,
}

impl Expr {
    pub fn as_call(&self, name: &str) -> Option<&Call> {
        match &self.kind {
            ExprKind::Call(call) if call.name.text == name => Some(call),
            _ => None,
        }
    }
}

impl Query {
    /// `TABLE t`, which is `SELECT * FROM t`.
    pub fn all_of(table: TableName, span: Span) -> Self {
        let first = Relation { span: table.name.span, kind: RelationKind::Table { table, as_of: None }, alias: None };
        let select = Select {
            span,
            items: vec![Item::Star { qualifier: Vec::new(), span }],
            from: Some(From { first, joins: Vec::new() }),
            ..Select::default()
        };
        Self { with: Vec::new(), body: Body::Select(Box::new(select)), order_by: Vec::new(), limit: None }
    }
}

impl Body {
    /// A place to point at for the query as a whole.
    pub fn span(&self) -> Span {
        match self {
            Self::Select(select) => select.span,
            Self::Query(query) => query.body.span(),
            Self::Values(rows) => rows.iter().flatten().next().map(|value| value.span).unwrap_or_default(),
            Self::Set { branches, .. } => branches.first().map(Self::span).unwrap_or_default(),
        }
    }
}

impl Like {
    /// How `feature` is taken over: as the last rule for it says, else as `ALL` or the default does.
    pub fn merge_of(&self, feature: Feature) -> Merge {
        let rule_for = |wanted| self.rules.iter().rfind(|(_, feature)| *feature == wanted).map(|(merge, _)| *merge);
        let default = if feature == Feature::Options { Merge::Overwriting } else { Merge::Including };
        rule_for(feature).or(rule_for(Feature::All)).unwrap_or(default)
    }
}
