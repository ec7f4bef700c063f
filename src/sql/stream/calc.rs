//! Filters and projections are no operators until something consumes them. Then they merge into
//! one, which vanishes if it would change nothing.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::Builder;
use super::aggregate_choices::Twin;
use super::choices::Choice;
use super::graph::{Changes, Kind, Mark, Meaning, Operator, OperatorId, Slot, SlotName};
use super::trend;
use crate::base::source::Span;
use crate::sql::analyse::literals::milliseconds;
use crate::sql::family::Families;
use crate::sql::logical::{ALL_COLUMNS, Column};
use crate::sql::operation::Operation;
use crate::sql::optimise::conditions::{conditions, needless_null_tests};
use crate::sql::optimise::simplify::{simplify, simplify_condition, truth};
use crate::sql::optimise::uniqueness::keys_of_copies;
use crate::sql::optimise::{MAX_DEPTH, MAX_SIZE};
use crate::sql::scalar::{Callee, ColumnId, Fingerprint, Form, Memo, Scalar, total_size};

pub type Needed = HashSet<ColumnId>;
/// A named value, in terms of the logical plan's columns.
pub type Wanted = (Rc<str>, Scalar);

/// A branch for each input of a UNION ALL.
#[derive(Clone)]
pub struct Stream(pub Vec<Branch>);

/// What is still to be done to an operator's output. Its columns are positions in that output.
#[derive(Clone)]
pub struct Branch {
    pub from: OperatorId,
    pub filter: Vec<Scalar>,
    pub values: HashMap<ColumnId, Scalar>,
    /// What an input of a union calls its columns, while no projection above renames them. Only Calcs with equal
    /// names are shared.
    pub own_names: Option<Vec<Rc<str>>>,
}

/// The operators that feed one input, and what they deliver.
pub struct Input {
    pub from: Vec<OperatorId>,
    pub row: Vec<Slot>,
    pub rows: Meaning,
    pub changes: Changes,
    pub keys: Vec<BTreeSet<usize>>,
}

impl Stream {
    pub fn is_fixed(&self, value: &Scalar) -> bool {
        self.0.iter().all(|branch| branch.resolve(value).is_constant())
    }
}

impl Branch {
    pub fn new(from: OperatorId, values: HashMap<ColumnId, Scalar>) -> Self {
        Self { from, filter: Vec::new(), values, own_names: None }
    }

    pub fn resolve(&self, value: &Scalar) -> Scalar {
        let resolved = value.replace(&mut |part| {
            part.as_column().map(|id| self.values.get(&id).cloned().unwrap_or_else(|| Scalar::unknown(part.span)))
        });
        if resolved.size > MAX_SIZE || resolved.depth > MAX_DEPTH { Scalar::unknown(value.span) } else { resolved }
    }
}

impl Input {
    /// A keyed operator on this input, which passes its rows on as they are.
    pub fn feeding(&self, kind: Kind, span: Span) -> Operator {
        Operator {
            kind,
            span,
            inputs: self.from.clone(),
            is_keyed: true,
            row: self.row.clone(),
            rows: self.rows,
            changes: self.changes,
            keys: Vec::new(),
            state: None,
        }
    }

    pub fn slots(&self, positions: &[usize]) -> Vec<Slot> {
        positions.iter().map(|position| self.row[*position].clone()).collect()
    }

    /// The upsert keys that survive a shuffle by `columns`.
    pub fn keys_after_shuffle(&self, columns: &[usize]) -> Vec<BTreeSet<usize>> {
        self.keys.iter().filter(|key| columns.iter().all(|column| key.contains(column))).cloned().collect()
    }
}

/// Values that an operator wants, each once.
#[derive(Default)]
pub struct Operands(indexmap::IndexMap<Scalar, Rc<str>>);

impl Operands {
    pub fn add(&mut self, name: &Rc<str>, value: &Scalar) -> usize {
        let entry = self.0.entry(value.clone());
        let position = entry.index();
        entry.or_insert_with(|| Rc::clone(name));
        position
    }

    pub fn add_unnamed(&mut self, value: &Scalar) -> usize {
        self.add(&"".into(), value)
    }

    pub fn wanted(&self) -> Vec<Wanted> {
        self.0.iter().map(|(value, name)| (Rc::clone(name), value.clone())).collect()
    }
}

pub fn wanted(columns: &[Column], span: Span) -> Vec<Wanted> {
    columns.iter().map(|column| (Rc::clone(&column.name), column.at(span))).collect()
}

pub fn columns_in<'a>(values: impl IntoIterator<Item = &'a Scalar>) -> Needed {
    values.into_iter().flat_map(Scalar::columns).collect()
}

pub fn meaning(value: &Scalar, row: &[Slot]) -> Meaning {
    meaning_with_memo(value, row, &mut Memo::default())
}

fn meaning_with_memo(value: &Scalar, row: &[Slot], memo: &mut Memo<Meaning>) -> Meaning {
    if let Some(known) = memo.get(value) {
        return known;
    }
    match &value.form {
        Form::Column(position) => row.get(*position).map_or_else(Meaning::unknown, |slot| slot.meaning),
        _ if let Some(length) = milliseconds(value) => Meaning::of(length),
        // `1` and `1.0` mean the same.
        Form::Literal(_) if let Some(number) = value.as_distinct_number() => Meaning::of(number.to_bits()),
        Form::Literal(literal) => Meaning::of(literal),
        Form::Call(callee, args) => {
            let mut operands = Vec::with_capacity(args.len());
            for arg in args {
                operands.push(meaning_with_memo(arg, row, memo));
            }
            memo.keep(value, meaning_of_call(value, callee, operands))
        }
    }
}

/// Spellings that always give the same result have one meaning.
fn meaning_of_call(call: &Scalar, callee: &Callee, mut operands: Vec<Meaning>) -> Meaning {
    use Operation as O;
    let mut callee = callee.clone();
    match (&callee, call.args()) {
        (Callee::EventTime, _) => return operands[0],
        (Callee::Operation(O::Cast), [arg]) if arg.is_widened_by(call) => return operands[0],
        (Callee::Operation(O::And | O::Or | O::Equal | O::NotEqual | O::Add | O::Multiply), _) => {
            operands.sort_unstable()
        }
        (Callee::Operation(comparison @ (O::Greater | O::GreaterOrEqual)), _) => {
            callee = comparison.mirrored().into();
            operands.reverse();
        }
        (Callee::Operation(O::Cast | O::TryCast), _) => operands.push(Meaning::of(call.kind())),
        _ => {}
    }
    Meaning::of((callee, operands))
}

pub fn mark(value: &Scalar, row: &[Slot]) -> Mark {
    if let Some(position) = value.as_column() {
        return row.get(position).map_or(Mark::Unknown, |slot| slot.mark);
    }
    match (value.callee(), value.args()) {
        (Some(Callee::EventTime), _) => Mark::RowTime,
        (Some(Callee::Function(name)), _) if &**name == "PROCTIME" => Mark::ProcessingTime,
        (Some(Callee::Function(name)), [property]) if name.ends_with("_ROWTIME") || name.ends_with("_PROCTIME") => {
            mark(property, row)
        }
        (Some(Callee::Unknown), _) => Mark::Unknown,
        (Some(Callee::Field(_)), [parent]) if mark(parent, row) == Mark::Unknown => Mark::Unknown,
        _ => Mark::Plain,
    }
}

impl Builder {
    /// `operator`'s output, whose columns are these of the logical plan.
    pub(super) fn stream(&self, operator: OperatorId, ids: impl IntoIterator<Item = Option<ColumnId>>) -> Stream {
        let slots = self.operators[operator].row.iter().enumerate();
        let values = ids.into_iter().zip(slots).filter_map(|(id, (position, slot))| Some((id?, slot.at(position))));
        Stream(vec![Branch::new(operator, values.collect())])
    }

    pub(super) fn mark_of(&self, stream: &Stream, value: &Scalar) -> Mark {
        let marks = stream.0.iter().map(|branch| mark(&branch.resolve(value), &self.operators[branch.from].row));
        marks.dedup().exactly_one().unwrap_or(Mark::Unknown)
    }

    pub(super) fn consume(&mut self, stream: &Stream, wanted: &[Wanted], span: Span) -> Input {
        let terms = total_size(wanted.iter().map(|(_, value)| value));
        let mut branches = Vec::new();
        for branch in &stream.0 {
            let names = match &branch.own_names {
                Some(own) if own.len() == wanted.len() => own.clone(),
                _ => wanted.iter().map(|(name, _)| Rc::clone(name)).collect(),
            };
            let resolved = names.into_iter().zip(wanted.iter().map(|(_, value)| branch.resolve(value))).collect();
            branches.push(self.finish(branch, resolved, span));
            if !self.budget.affords(terms, span) {
                break;
            }
        }
        let mut from = branches.iter().copied().filter(|id| self.operators[*id].kind != Kind::Nothing).collect_vec();
        if from.is_empty() {
            from.extend(branches.first());
        }
        self.input(from)
    }

    /// For an operator that is not driven by time, which gets a time attribute as a plain timestamp.
    pub(super) fn consume_without_time(&mut self, stream: &Stream, wanted: &[Wanted], span: Span) -> Input {
        let is_time =
            |value: &Scalar| value.kind().is_of(Families::ANY_TIMESTAMP) && self.mark_of(stream, value).is_time();
        let times = wanted.iter().map(|(_, value)| is_time(value)).collect_vec();
        if !times.contains(&true) {
            return self.consume(stream, wanted, span);
        }
        let (stream, mut wanted) = self.after_union(stream, wanted, span);
        for ((_, value), _) in wanted.iter_mut().zip(times).filter(|(_, is_time)| *is_time) {
            *value = value.clone().cast(value.data_type.clone());
        }
        self.consume(&stream, &wanted, span)
    }

    /// One branch that gives `wanted`, and the same values in its terms. For what Flink does not move into a union.
    pub(super) fn after_union(&mut self, stream: &Stream, wanted: &[Wanted], span: Span) -> (Stream, Vec<Wanted>) {
        if stream.0.len() == 1 {
            return (stream.clone(), wanted.to_vec());
        }
        let input = self.consume(stream, wanted, span);
        let union = self.emit(Operator { is_keyed: false, ..input.feeding(Kind::Union, span) }, ());
        let merged = wanted
            .iter()
            .zip(&input.row)
            .enumerate()
            .map(|(position, ((name, _), slot))| (Rc::clone(name), slot.at(position)));
        (self.stream(union, (0..wanted.len()).map(Some)), merged.collect())
    }

    /// `values` are in terms of the output of the branch's operator.
    pub(super) fn finish(&mut self, branch: &Branch, values: Vec<Wanted>, span: Span) -> OperatorId {
        let terms = total_size(values.iter().map(|(_, value)| value).chain(&branch.filter));
        if !self.budget.affords(terms, span) {
            let stand_ins = values.into_iter().map(|(name, _)| (name, Scalar::unknown(span))).collect_vec();
            return self.calc(branch.from, &[], &stand_ins, span);
        }
        let (from, filter, values) = self.normalize(branch, values);
        self.calc(from, &filter, &values, span)
    }

    pub(super) fn input(&self, from: Vec<OperatorId>) -> Input {
        let Operator { row, rows, changes, keys, .. } = &self.operators[from[0]];
        let mut input =
            Input { from: from.clone(), row: row.clone(), rows: *rows, changes: *changes, keys: keys.clone() };
        for other in from[1..].iter().map(|id| &self.operators[*id]) {
            input.rows = input.rows.plus(other.rows);
            input.changes = input.changes.and(other.changes);
            input.keys.clear();
            trend::set_after_union(&mut input.row, &other.row);
            for (slot, more) in input.row.iter_mut().zip(&other.row) {
                slot.meaning = slot.meaning.plus(more.meaning);
                slot.data_type.nullable |= more.data_type.nullable;
                slot.mark = if slot.mark == more.mark { slot.mark } else { Mark::Unknown };
            }
        }
        input
    }

    /// The operator that delivers `values`, which are in terms of `from`'s output.
    pub(super) fn calc(&mut self, from: OperatorId, filter: &[Scalar], values: &[Wanted], span: Span) -> OperatorId {
        let input = &self.operators[from];
        let is_time = |value: &Scalar| mark(value, &input.row).is_time();
        let simplified = values.iter().map(|(_, value)| simplify(value, &is_time)).collect_vec();
        // It is too late for Flink to drop a query that can give no row.
        let kept = &conditions(filter).unwrap_or_else(|| filter.to_vec());
        let has_filter = !kept.is_empty();
        let is_empty = input.kind == Kind::Nothing;
        let is_identity = simplified.iter().map(Scalar::as_column).eq((0..input.row.len()).map(Some));
        let may_be_identity = input.row.iter().any(|slot| slot.name.text() == ALL_COLUMNS)
            && simplified
                .iter()
                .all(|value| value.as_column().is_some() || matches!(value.callee(), Some(Callee::Field(_))));

        let span = kept.iter().chain(&simplified).map(|value| value.span).find(|span| span.end > 0).unwrap_or(span);
        let mut row =
            values.iter().zip(&simplified).map(|((name, _), value)| slot_for(name, value, &input.row)).collect_vec();
        trend::set_after_calc(&mut row, &simplified, kept, &input.row);
        let needless = needless_null_tests(kept);
        let telling = kept.iter().filter(|condition| !needless.contains(*condition));
        let operator = Operator {
            kind: Kind::Calc,
            span,
            inputs: vec![from],
            is_keyed: false,
            row,
            rows: telling.fold(input.rows, |rows, condition| rows.plus(meaning(condition, &input.row))),
            changes: input.changes,
            keys: carried_keys(input, &simplified),
            state: None,
        };

        if let Some(undecided) = kept.iter().find(|condition| condition.is_constant()) {
            let about = meaning(undecided, &self.operators[from].row);
            self.doubt(undecided.span, "a condition on constants alone", about);
        }
        if may_be_identity && !has_filter {
            self.doubt(span, "whether the query takes all columns of a table whose schema is not known", &simplified);
        }
        if simplified.iter().chain(kept).flat_map(Scalar::walk).any(Scalar::is_unknown) {
            self.beyond(span, "an expression");
        }

        if filter.iter().any(|condition| truth(&simplify_condition(condition)).is_some()) {
            let conditions = filter.iter().map(|condition| meaning(condition, &self.operators[from].row)).collect_vec();
            self.note_choice_on(span, Choice::LateFolding, conditions);
        }
        if is_empty {
            return self.emit_unshared(Operator {
                kind: Kind::Nothing,
                inputs: Vec::new(),
                changes: Changes::Inserts,
                ..operator
            });
        }
        if is_identity && !has_filter {
            return from;
        }
        if let Some(Twin { id, places }) = self.twins.get(&from)
            && !has_filter
            && simplified.iter().map(Scalar::as_column).eq(places.iter().copied().map(Some))
        {
            return *id;
        }
        self.note_guessed_filter(from, kept, &simplified, span);
        self.note_computation_after_subquery(from, &simplified, span);
        self.note_filter_on_results_like_keys(from, kept, span);
        let names = operator.row.iter().map(|slot| slot.name.clone()).collect_vec();
        let is_on_updates = operator.changes.updates();
        let id = self.emit(operator, (kept.iter().map(Fingerprint::of).sorted().collect_vec(), &simplified, names));
        if is_on_updates {
            self.warn_of_unrepeatable_filter(kept);
            let volatile =
                simplified.iter().enumerate().filter(|(_, value)| value.is_volatile() && !value.is_unknown());
            self.unrepeatable.insert(id, volatile.map(|(position, value)| (position, value.span)).collect());
        }
        id
    }
}

/// A column that gets no `name` keeps its own.
pub fn slot_for(name: &Rc<str>, value: &Scalar, row: &[Slot]) -> Slot {
    let name = match value.as_column().and_then(|position| row.get(position)) {
        Some(own) if name.is_empty() => own.name.clone(),
        _ => SlotName::Written(Rc::clone(name)),
    };
    Slot { mark: mark(value, row), ..Slot::new(name, value.data_type.clone(), meaning(value, row)) }
}

/// The upsert keys whose columns are all among `values`, at their new positions.
fn carried_keys(Operator { keys, row, .. }: &Operator, values: &[Scalar]) -> Vec<BTreeSet<usize>> {
    if keys.is_empty() {
        return Vec::new();
    }
    // Nothing after this could tell that a cast bound is one, and a join does not know a window's key.
    let hides_bound =
        |value: &Scalar| value.as_column().is_none() && mark(value.without_casts(), row).is_window_bound();
    let kept = values.iter().enumerate().filter(|(_, value)| !hides_bound(value));
    let carriers = kept.filter_map(|(position, value)| Some((carries(value)?, position))).into_group_map();
    keys_of_copies(keys, &carriers)
}

/// The column that `value` passes on. Flink takes it that no implicit cast makes two rows alike.
pub fn carries(value: &Scalar) -> Option<usize> {
    let mut passed = value;
    while let Some((Operation::Cast, [arg])) = passed.as_operation()
        && arg.kind().fits(passed.kind())
        // Flink sees through one cast that changes the type, and drops any that only allows NULL.
        && (passed == value || arg.kind() == passed.kind())
    {
        passed = arg;
    }
    match passed.as_function() {
        Some((name, [property])) if name.ends_with("_START") || name.ends_with("_END") => property.as_column(),
        _ => passed.as_column(),
    }
}
