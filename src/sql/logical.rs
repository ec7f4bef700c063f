//! The typed logical plan: what a script means, before Flink decides how to run it.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use super::aggregate_function::AggregateFunction;
use super::ast::{Direction, JoinKind, PatternTerm, RowLimit};
use super::scalar::{ColumnId, Form, Scalar};
use super::tables::Table;
use super::types::DataType;
use crate::base::source::Span;

/// The one column of a table whose columns are not known. Any name resolves to a field of it.
pub const ALL_COLUMNS: &str = "*";

#[derive(Debug, Clone)]
pub struct Column {
    pub id: ColumnId,
    pub name: Rc<str>,
    pub data_type: DataType,
}

impl Column {
    pub fn at(&self, span: Span) -> Scalar {
        Scalar::new(Form::Column(self.id), self.data_type.clone(), span)
    }

    /// As an item of a projection that leaves it as it is.
    pub fn passed_on(self, span: Span) -> (Self, Scalar) {
        let value = self.at(span);
        (self, value)
    }

    pub fn stands_for_all(&self) -> bool {
        &*self.name == ALL_COLUMNS
    }
}

/// Whether a projection's `items` are just `columns`, in their order.
pub fn is_plain_copy(items: &[(Column, Scalar)], columns: &[Column]) -> bool {
    items.iter().map(|(_, value)| value.as_column()).eq(columns.iter().map(|column| Some(column.id)))
}

pub struct Insert {
    pub sink: Rc<Table>,
    pub span: Span,
    pub query: Node,
    /// A value for each column that the sink writes, before any cast.
    pub values: Vec<Scalar>,
}

pub struct Node {
    pub span: Span,
    pub op: Box<Op>,
    /// The number of nodes on the longest path from here to a table.
    pub depth: usize,
}

pub enum Op {
    /// Physical columns, then metadata columns.
    Scan {
        table: Rc<Table>,
        columns: Vec<Column>,
    },
    /// Declares the event time of a table. No rewrite moves past it.
    Watermark {
        input: Node,
        time: ColumnId,
    },
    /// Stands for what can give no row.
    Empty {
        columns: Vec<Column>,
        event_times: HashSet<ColumnId>,
    },
    Project {
        input: Node,
        items: Vec<(Column, Scalar)>,
    },
    Filter {
        input: Node,
        conjuncts: Vec<Scalar>,
    },
    Join(Join),
    Aggregate(Aggregate),
    /// A window table function, which adds the window's start, end and time.
    Window {
        input: Node,
        window: Window,
        bounds: [Column; 3],
    },
    Over(Over),
    Sort {
        input: Node,
        keys: Vec<SortKey>,
        limit: Option<RowLimit>,
    },
    /// Each input is a projection to `columns`.
    Union {
        inputs: Vec<Node>,
        columns: Vec<Column>,
    },
    Unnest {
        input: Node,
        array: Scalar,
        columns: Vec<Column>,
        conjuncts: Vec<Scalar>,
        is_outer: bool,
    },
    Match(Match),
    /// Something whose operators are not modelled.
    Opaque {
        inputs: Vec<Node>,
        columns: Vec<Column>,
        what: &'static str,
        updates: Updates,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Updates {
    Always,
    AsItsInputs,
    Unknown,
}

/// Places in whatever a join has one of for each side.
pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;

/// Whether each side is filled with NULL where it has no match.
pub fn padded_sides(kind: JoinKind) -> [bool; 2] {
    [matches!(kind, JoinKind::Right | JoinKind::Full), matches!(kind, JoinKind::Left | JoinKind::Full)]
}

/// What a `STATE_TTL` hint says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lifetime {
    /// There is no hint.
    OfPlatform,
    Limited,
    Unlimited,
}

pub struct Join {
    pub sides: [Node; 2],
    pub kind: JoinKind,
    pub conjuncts: Vec<Scalar>,
    /// The time of a temporal join.
    pub as_of: Option<Scalar>,
    /// Of each side's state.
    pub lifetimes: [Lifetime; 2],
}

impl Join {
    /// Whether it stands for IN or EXISTS.
    pub fn is_subquery(&self) -> bool {
        matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }
}

pub struct Aggregate {
    pub input: Node,
    pub keys: Vec<(Column, Scalar)>,
    pub calls: Vec<(Column, AggregateCall)>,
    /// The arguments of COUNT that are never NULL. Their calls are `COUNT(*)`.
    pub counted_as_rows: Vec<Scalar>,
    pub window: Option<GroupWindow>,
    /// Of ROLLUP, CUBE or GROUPING SETS, as places among the keys.
    pub grouping_sets: Option<Vec<BTreeSet<usize>>>,
    pub lifetime: Lifetime,
}

/// The older `GROUP BY TUMBLE(…)`.
pub struct GroupWindow {
    pub window: Window,
    /// Its place among the keys.
    pub position: usize,
    /// Start, end, rowtime and proctime.
    pub properties: [Column; 4],
    /// Whether the select list has any of them, if only for a query above to leave it out. The optimiser finds out.
    pub is_any_property_selected: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub args: Vec<Scalar>,
    pub distinct: bool,
    pub filter: Option<Scalar>,
    /// Such as `IGNORE NULLS`.
    pub keywords: Vec<String>,
}

impl AggregateCall {
    pub fn is_ranking(&self) -> bool {
        self.function.is_ranking()
    }

    pub fn gives_back_a_lone_operand(&self) -> bool {
        matches!(self.function, AggregateFunction::Sum | AggregateFunction::Min | AggregateFunction::Max)
            && self.filter.is_none()
    }

    pub fn operands(&self) -> impl Iterator<Item = &Scalar> {
        self.args.iter().chain(&self.filter)
    }
}

#[derive(Debug, Clone)]
pub struct Window {
    pub kind: WindowKind,
    pub time: Scalar,
    /// Its intervals in milliseconds, as they are written.
    pub lengths: Vec<i64>,
    pub partition: Vec<Scalar>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WindowKind {
    Tumble,
    Hop,
    Cumulate,
    Session,
}

pub struct Over {
    pub input: Node,
    pub calls: Vec<(Column, AggregateCall)>,
    pub window: OverWindow,
    /// The first and last row number that a filter lets through, which makes it a Top-N. The last is NULL if there is none.
    pub ranks: Option<(i64, Scalar)>,
}

impl Over {
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        let arguments = self.calls.iter_mut().flat_map(|(_, call)| call.args.iter_mut().chain(&mut call.filter));
        arguments.chain(&mut self.window.partition).chain(self.window.order.iter_mut().map(|key| &mut key.value))
    }
}

impl OverWindow {
    /// Those of PARTITION BY, then those of ORDER BY.
    pub fn keys(&self) -> impl Iterator<Item = &Scalar> {
        self.partition.iter().chain(self.order.iter().map(|key| &key.value))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct OverWindow {
    pub partition: Vec<Scalar>,
    pub order: Vec<SortKey>,
    pub by_rows: bool,
    /// `None` is unbounded.
    pub preceding: Option<Scalar>,
    /// And starts before it. No other frame works in a streaming job.
    pub ends_at_current_row: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub value: Scalar,
    pub direction: Direction,
}

pub struct Match {
    pub input: Node,
    pub partition: Vec<(Column, Scalar)>,
    pub order: Vec<SortKey>,
    pub measures: Vec<(Column, Scalar)>,
    pub pattern: Vec<PatternTerm>,
    /// The definitions, the time limit and the skip strategy.
    pub rules: Vec<Scalar>,
}

impl Node {
    pub fn new(span: Span, op: Op) -> Self {
        Self { span, depth: 1 + op.inputs().iter().map(|input| input.depth).max().unwrap_or(0), op: Box::new(op) }
    }

    pub fn filter(self, conjuncts: Vec<Scalar>) -> Self {
        match conjuncts.first() {
            Some(first) => Self::new(first.span, Op::Filter { input: self, conjuncts }),
            None => self,
        }
    }

    /// Puts a projection of this node in its place.
    pub fn project(&mut self, items: Vec<(Column, Scalar)>) {
        *self = Self::new(self.span, Op::Project { input: self.take(), items });
    }

    /// Leaves an empty node in its place.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.span, Op::Empty { columns: Vec::new(), event_times: HashSet::new() }))
    }

    /// Whether `value` is a table's time attribute, as it was passed on. An operator on the way may have ended that.
    pub fn passes_on_time_attribute(&self, value: &Scalar) -> bool {
        let Some(id) = value.as_column() else { return matches!(value.as_function(), Some(("PROCTIME", _))) };
        match &*self.op {
            Op::Watermark { time, .. } if *time == id => true,
            Op::Project { input, items } | Op::Aggregate(Aggregate { input, keys: items, .. }) => {
                items.iter().any(|(column, value)| column.id == id && input.passes_on_time_attribute(value))
            }
            other => other.inputs().iter().any(|input| input.passes_on_time_attribute(value)),
        }
    }

    pub fn columns(&self) -> Vec<Column> {
        let mut all = Vec::new();
        self.add_columns_to(&mut all);
        all
    }

    fn add_columns_to(&self, all: &mut Vec<Column>) {
        match &*self.op {
            Op::Scan { columns, .. }
            | Op::Empty { columns, .. }
            | Op::Union { columns, .. }
            | Op::Opaque { columns, .. } => all.extend_from_slice(columns),
            Op::Project { items, .. } => all.extend(columns_of(items)),
            Op::Filter { input, .. } | Op::Sort { input, .. } | Op::Watermark { input, .. } => {
                input.add_columns_to(all)
            }
            Op::Join(Join { sides: [left, _], kind: JoinKind::Semi | JoinKind::Anti, .. }) => left.add_columns_to(all),
            Op::Join(Join { sides, kind, .. }) => {
                for (side, is_padded) in sides.iter().zip(padded_sides(*kind)) {
                    let start = all.len();
                    side.add_columns_to(all);
                    if is_padded {
                        all[start..].iter_mut().for_each(|column| column.data_type.nullable = true);
                    }
                }
            }
            Op::Aggregate(Aggregate { keys, calls, window, .. }) => {
                all.extend(columns_of(keys).chain(columns_of(calls)));
                all.extend(window.iter().flat_map(|window| window.properties.clone()));
            }
            Op::Window { input, bounds, .. } => {
                input.add_columns_to(all);
                all.extend_from_slice(bounds);
            }
            Op::Over(Over { input, calls, .. }) => {
                input.add_columns_to(all);
                all.extend(columns_of(calls));
            }
            Op::Unnest { input, columns, .. } => {
                input.add_columns_to(all);
                all.extend_from_slice(columns);
            }
            Op::Match(Match { partition, measures, .. }) => {
                all.extend(columns_of(partition).chain(columns_of(measures)))
            }
        }
    }
}

fn columns_of<T>(items: &[(Column, T)]) -> impl Iterator<Item = Column> {
    items.iter().map(|(column, _)| column.clone())
}

impl Op {
    pub fn inputs(&self) -> &[Node] {
        match self {
            Self::Scan { .. } | Self::Empty { .. } => &[],
            Self::Project { input, .. }
            | Self::Watermark { input, .. }
            | Self::Filter { input, .. }
            | Self::Window { input, .. }
            | Self::Sort { input, .. }
            | Self::Unnest { input, .. }
            | Self::Aggregate(Aggregate { input, .. })
            | Self::Over(Over { input, .. })
            | Self::Match(Match { input, .. }) => std::slice::from_ref(input),
            Self::Join(Join { sides, .. }) => sides,
            Self::Union { inputs, .. } | Self::Opaque { inputs, .. } => inputs,
        }
    }

    /// What it computes or tests itself.
    pub fn values(&self) -> Vec<&Scalar> {
        match self {
            Self::Scan { .. }
            | Self::Empty { .. }
            | Self::Watermark { .. }
            | Self::Union { .. }
            | Self::Opaque { .. }
            | Self::Match(_)
            | Self::Window { .. } => Vec::new(),
            Self::Project { items, .. } => items.iter().map(|(_, value)| value).collect(),
            Self::Filter { conjuncts, .. } | Self::Join(Join { conjuncts, .. }) => conjuncts.iter().collect(),
            Self::Aggregate(Aggregate { keys, calls, .. }) => {
                keys.iter().map(|(_, key)| key).chain(calls.iter().flat_map(|(_, call)| call.operands())).collect()
            }
            Self::Over(Over { calls, window, .. }) => {
                calls.iter().flat_map(|(_, call)| call.operands()).chain(window.keys()).collect()
            }
            Self::Sort { keys, .. } => keys.iter().map(|key| &key.value).collect(),
            Self::Unnest { array, conjuncts, .. } => std::iter::once(array).chain(conjuncts).collect(),
        }
    }

    pub fn inputs_mut(&mut self) -> &mut [Node] {
        match self {
            Self::Scan { .. } | Self::Empty { .. } => &mut [],
            Self::Project { input, .. }
            | Self::Watermark { input, .. }
            | Self::Filter { input, .. }
            | Self::Window { input, .. }
            | Self::Sort { input, .. }
            | Self::Unnest { input, .. }
            | Self::Aggregate(Aggregate { input, .. })
            | Self::Over(Over { input, .. })
            | Self::Match(Match { input, .. }) => std::slice::from_mut(input),
            Self::Join(Join { sides, .. }) => sides,
            Self::Union { inputs, .. } | Self::Opaque { inputs, .. } => inputs,
        }
    }
}

impl Aggregate {
    /// Keeps one of each combination of `keys`.
    pub fn distinct(input: Node, keys: Vec<(Column, Scalar)>) -> Self {
        Self {
            input,
            keys,
            calls: Vec::new(),
            counted_as_rows: Vec::new(),
            window: None,
            grouping_sets: None,
            lifetime: Lifetime::OfPlatform,
        }
    }
}

impl WindowKind {
    pub fn named(function: &str) -> Option<Self> {
        [Self::Tumble, Self::Hop, Self::Cumulate, Self::Session].into_iter().find(|kind| kind.name() == function)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tumble => "TUMBLE",
            Self::Hop => "HOP",
            Self::Cumulate => "CUMULATE",
            Self::Session => "SESSION",
        }
    }
}
