//! The operators that Flink builds, and the state that each holds.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::rc::Rc;

use super::choices::ChoiceMade;
use super::trend::Trend;
use crate::base::source::Span;
use crate::sql::ast::PatternTerm;
use crate::sql::logical::WindowKind;
use crate::sql::scalar::{Fingerprint, Form, Scalar};
use crate::sql::types::{DataType, Field};

pub type OperatorId = usize;

/// Flink's name for the state that tells which windows belong to a session.
pub const SESSIONS: &str = "session-window-mapping";

/// Flink's name for the state of a window aggregate.
pub const WINDOW_TOTALS: &str = "window-aggs";

/// Stands for how something is computed from the sources. Equal layouts let state be restored; equal meanings make
/// it right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Meaning(Fingerprint);

impl Meaning {
    pub fn of(recipe: impl Hash) -> Self {
        Self(Fingerprint::of(recipe))
    }

    pub fn of_slots<'a>(slots: impl IntoIterator<Item = &'a Slot>) -> Self {
        Self::of(slots.into_iter().map(|slot| slot.meaning).collect::<Vec<_>>())
    }

    pub fn unknown() -> Self {
        Self::of("unknown")
    }

    /// For parts whose order does not count, such as conditions, or the branches of a union.
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0))
    }
}

#[derive(Default)]
pub struct Graph {
    /// In the order in which Flink creates them.
    pub operators: Vec<Operator>,
    /// Something whose operators are not modelled.
    pub beyond: Option<(Span, String)>,
    /// Choices that rest on what is not known. Two scripts with the same doubts get the same choices.
    pub doubts: Vec<Doubt>,
    pub choices: Vec<ChoiceMade>,
}

pub struct Doubt {
    pub span: Span,
    pub what: String,
    pub about: Fingerprint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Source,
    /// Stands for a query that can give no row.
    Nothing,
    /// Only while the graph is built. To Flink it is no operator.
    Union,
    Calc,
    Normalize,
    DropUpdateBefore,
    Expand,
    Aggregate,
    WindowFunction,
    LocalWindowAggregate,
    WindowAggregate,
    Over,
    Join,
    IntervalJoin,
    TemporalJoin,
    WindowJoin,
    Rank,
    Deduplicate,
    Sort,
    Unnest,
    Match,
    Enforcer,
    Materializer,
    TimestampInserter,
    Writer,
    Committer,
    Opaque,
}

#[derive(Debug, Clone)]
pub struct Operator {
    pub kind: Kind,
    pub span: Span,
    pub inputs: Vec<OperatorId>,
    /// Whether its input is shuffled, which breaks the chain.
    pub is_keyed: bool,
    pub row: Vec<Slot>,
    /// The meaning of which rows come out.
    pub rows: Meaning,
    pub changes: Changes,
    /// Sets of columns by which a row can be updated.
    pub keys: Vec<BTreeSet<usize>>,
    pub state: Option<State>,
}

#[derive(Debug, Clone)]
pub struct Slot {
    pub name: SlotName,
    pub data_type: DataType,
    pub mark: Mark,
    pub trend: Trend,
    pub meaning: Meaning,
}

#[derive(Debug, Clone, Hash)]
pub enum SlotName {
    /// A column's name or a call, as in SQL. It is empty for any other expression.
    Written(Rc<str>),
    /// Words for a field that Flink adds.
    Described(Rc<str>),
}

impl SlotName {
    pub fn text(&self) -> &str {
        let (Self::Written(text) | Self::Described(text)) = self;
        text
    }
}

impl<T: Into<Rc<str>>> From<T> for SlotName {
    fn from(name: T) -> Self {
        Self::Written(name.into())
    }
}

/// What a column is, beyond its type. Only a plain projection keeps it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mark {
    Plain,
    RowTime,
    ProcessingTime,
    WindowStart(WindowMark),
    WindowEnd(WindowMark),
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct WindowMark {
    /// Stands for its kind and its lengths.
    pub shape: Meaning,
    pub kind: WindowKind,
    pub is_by_processing_time: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Changes {
    Inserts,
    /// With what causes them.
    Updates(Span, &'static str),
    Unknown,
}

#[derive(Debug, Clone, Default)]
pub struct State {
    /// `None` for state that is not keyed.
    pub key: Option<Vec<Slot>>,
    pub stores: Vec<Store>,
    pub settings: Vec<(Aspect, Meaning)>,
    /// A source's or a sink's.
    pub topics: Vec<String>,
    /// A source's.
    pub records: Option<RecordLayout>,
    pub pattern: Vec<PatternTerm>,
    /// An aggregate's, in their order.
    pub calls: Vec<Call>,
    pub window_form: Option<WindowForm>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Call {
    pub meaning: Meaning,
    pub argument_types: Vec<DataType>,
    pub is_distinct: bool,
}

/// How a window aggregate is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowForm {
    /// The older `GROUP BY TUMBLE(…)`, for which Flink has another operator.
    GroupBy,
    TableFunction,
    /// A key or an argument is computed from the rows of the table function.
    TableFunctionAndComputation,
}

/// What a table takes the records of its topics for.
#[derive(Debug, Clone)]
pub struct RecordLayout {
    pub key_format: Option<String>,
    pub value_format: Option<String>,
    pub fields: Vec<Field>,
}

#[derive(Debug, Clone)]
pub struct Store {
    /// Flink's name for it. State under a name that the operator does not ask for is ignored.
    pub name: &'static str,
    pub content: Content,
    pub fields: Vec<Slot>,
    pub features: Vec<Feature>,
}

/// What users would call a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub enum Content {
    #[strum(to_string = "totals")]
    Totals,
    #[strum(to_string = "stored rows")]
    StoredRows,
    #[strum(to_string = "stored left rows")]
    LeftRows,
    #[strum(to_string = "stored right rows")]
    RightRows,
    #[strum(to_string = "buffered rows")]
    BufferedRows,
    #[strum(to_string = "sort keys")]
    SortKeys,
    #[strum(to_string = "keys seen")]
    KeysSeen,
    #[strum(to_string = "open sessions")]
    OpenSessions,
    #[strum(to_string = "partial matches")]
    PartialMatches,
}

/// What shapes the stored bytes, besides their fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub enum Feature {
    #[strum(to_string = "a TTL")]
    Ttl,
    #[strum(to_string = "a window")]
    Window,
    #[strum(to_string = "a single row per key")]
    SingleRowPerKey,
    #[strum(to_string = "an upsert key")]
    UpsertKey,
    #[strum(to_string = "a match count")]
    MatchCount,
    #[strum(to_string = "a mere flag per key")]
    FlagPerKey,
    #[strum(to_string = "a descending first sort key")]
    FirstKeyDescends,
    #[strum(to_string = "a descending second sort key")]
    SecondKeyDescends,
    #[strum(to_string = "a descending later sort key")]
    LaterKeyDescends,
    #[strum(to_string = "NULL as the highest value")]
    HighNulls,
    #[strum(to_string = "windows that are kept by start and end")]
    WindowsByStartAndEnd,
}

/// What the content of a state depends on, though Flink does not check it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub enum Aspect {
    #[strum(to_string = "the rows that go into it")]
    InputRows,
    #[strum(to_string = "the left rows that go into it")]
    LeftRows,
    #[strum(to_string = "the right rows that go into it")]
    RightRows,
    #[strum(to_string = "its key")]
    Key,
    #[strum(to_string = "its kind")]
    Kind,
    #[strum(to_string = "its time bounds")]
    TimeBounds,
    #[strum(to_string = "its condition")]
    Condition,
    #[strum(to_string = "its order")]
    Order,
    #[strum(to_string = "its pattern")]
    Pattern,
    #[strum(to_string = "its DEFINE, WITHIN or AFTER MATCH")]
    PatternRules,
    #[strum(to_string = "its frame")]
    Frame,
    #[strum(to_string = "its limit")]
    Limit,
    #[strum(to_string = "its window")]
    Window,
    #[strum(to_string = "its filter")]
    Filter,
}

impl Store {
    pub fn new(name: &'static str, content: Content, fields: Vec<Slot>) -> Self {
        Self { name, content, fields, features: Vec::new() }
    }

    pub fn with(mut self, feature: Feature, is_present: bool) -> Self {
        if is_present {
            self.features.push(feature);
        }
        self
    }
}

impl Slot {
    pub fn new(name: impl Into<SlotName>, data_type: DataType, meaning: Meaning) -> Self {
        Self { name: name.into(), data_type, mark: Mark::Plain, trend: Trend::Steady, meaning }
    }

    pub fn at(&self, position: usize) -> Scalar {
        Scalar::new(Form::Column(position), self.data_type.clone(), Span::default())
    }

    /// As an operator that is not driven by time passes it on.
    pub fn unmarked(&self) -> Self {
        Self { mark: if self.mark == Mark::Unknown { Mark::Unknown } else { Mark::Plain }, ..self.clone() }
    }
}

impl Mark {
    pub fn window(self) -> Option<WindowMark> {
        if let Self::WindowStart(window) | Self::WindowEnd(window) = self { Some(window) } else { None }
    }

    pub fn is_window_bound(self) -> bool {
        self.window().is_some()
    }

    pub fn may_be_time(self) -> bool {
        self.is_time() || self == Self::Unknown
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::RowTime | Self::ProcessingTime)
    }
}

impl Changes {
    pub fn updates(self) -> bool {
        matches!(self, Self::Updates(..))
    }

    pub fn and(self, other: Self) -> Self {
        if self.updates() || other == Self::Inserts { self } else { other }
    }
}

impl Operator {
    pub fn without_input(kind: Kind, span: Span, row: Vec<Slot>) -> Self {
        let (inputs, keys, changes) = (Vec::new(), Vec::new(), Changes::Inserts);
        Self { kind, span, inputs, is_keyed: false, row, rows: Meaning::unknown(), changes, keys, state: None }
    }

    pub fn is_chained(&self, graph: &Graph) -> bool {
        matches!(self.inputs.as_slice(), [only] if !self.is_keyed && graph.operators[*only].kind != Kind::Nothing)
    }
}

impl Graph {
    /// Stands for all but which rows pass each filter.
    pub fn structure(&self) -> Fingerprint {
        let of_operator = |operator: &Operator| {
            // What is read of a source shows in the operator after it.
            let own_row = if operator.kind == Kind::Source { &[] } else { operator.row.as_slice() };
            let row = own_row.iter().map(|slot| (slot.meaning, &slot.data_type)).collect::<Vec<_>>();
            let filters = operator.inputs.iter().all(|input| self.operators[*input].rows != operator.rows);
            Fingerprint::of((operator.kind, &operator.inputs, row, operator.kind == Kind::Calc && filters))
        };
        Fingerprint::of(self.operators.iter().map(of_operator).collect::<Vec<_>>())
    }
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Nothing => "condition that never holds",
            Self::Calc => "filter or projection",
            Self::Normalize => "upsert source's normaliser",
            Self::DropUpdateBefore => "step that drops the old halves of updates",
            Self::Expand => "grouping sets step",
            Self::Aggregate => "aggregate",
            Self::WindowFunction => "window function",
            Self::LocalWindowAggregate => "window's pre-aggregation",
            Self::WindowAggregate => "window aggregate",
            Self::Over => "OVER aggregate",
            Self::Join => "join",
            Self::IntervalJoin => "interval join",
            Self::TemporalJoin => "temporal join",
            Self::WindowJoin => "window join",
            Self::Rank => "Top-N",
            Self::Deduplicate => "deduplication",
            Self::Sort => "sort",
            Self::Unnest => "UNNEST",
            Self::Match => "pattern",
            Self::Enforcer => "sink's NOT NULL check",
            Self::Materializer => "sink's upsert materialiser",
            Self::TimestampInserter => "step that sets record timestamps",
            Self::Writer | Self::Committer => "sink",
            Self::Union | Self::Opaque => "operator",
        }
    }
}
