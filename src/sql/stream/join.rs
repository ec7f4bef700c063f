//! Regular, interval, temporal and window joins.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::Builder;
use super::calc::{Branch, Input, Needed, Operands, Stream, columns_in, meaning};
use super::choices::Choice;
use super::graph::{Aspect, Changes, Content, Feature, Kind, Mark, Meaning, Operator, Slot, State, Store};
use super::interval::{TimeBounds, without_offset};
use super::trend::{self, Trend};
use crate::sql::operation::Operation;
use crate::sql::optimise::join_filters::side_of;
use crate::sql::optimise::operands::cast_to_one_type;
use crate::sql::optimise::uniqueness::MAX_KEYS;

use crate::base::diagnostic::Rule;
use crate::base::source::Span;

use crate::sql::ast::JoinKind;
use crate::sql::family::Families;
use crate::sql::logical::{Column, Join, LEFT, Lifetime, RIGHT, padded_sides};
use crate::sql::scalar::{ColumnId, Scalar};

/// One side as the join stores it.
struct StoredSide {
    input: Input,
    /// The positions of the join's key.
    key: Vec<usize>,
    /// The logical column at each position.
    ids: Vec<Option<ColumnId>>,
}

/// A join's condition, taken apart.
#[derive(Default)]
struct Condition {
    /// Left, then right.
    equalities: Vec<[Scalar; 2]>,
    /// The conjuncts that are no such equality.
    others: Vec<Scalar>,
    bounds: TimeBounds,
    is_by_window: bool,
    is_by_processing_time: bool,
    /// A time attribute may be involved that is not known.
    is_unsure: bool,
}

impl Builder {
    pub(super) fn join(&mut self, join: &Join, needed: &Needed, span: Span) -> Stream {
        let used = needed | &columns_in(join.conjuncts.iter().chain(&join.as_of));
        let [left_columns, right_columns] = join.sides.each_ref().map(|side| self.columns_of(side));
        let of_right: HashSet<ColumnId> = right_columns.iter().map(|column| column.id).collect();
        let (for_right, for_left): (Needed, Needed) = used.into_iter().partition(|id| of_right.contains(id));
        let left = self.node(&join.sides[LEFT], &for_left);
        let right = self.node(&join.sides[RIGHT], if join.as_of.is_some() { &of_right } else { &for_right });
        let streams = [left, right];
        self.note_place_of_subquery(join, &streams[LEFT], span);
        let version = join.as_of.as_ref().map(|time| self.version(time, &streams, &right_columns, span));
        let condition = self.condition(join, &streams, &of_right);
        let kind = match &version {
            Some(_) => Kind::TemporalJoin,
            None if condition.is_by_window => Kind::WindowJoin,
            None if condition.bounds.has_both_ends() => Kind::IntervalJoin,
            None => Kind::Join,
        };

        // A column that only an expression in the key reads is not stored.
        let plain_keys = condition.equalities.iter().flatten().filter_map(Scalar::as_column);
        let stored: Needed = needed
            .iter()
            .copied()
            .chain(columns_in(condition.others.iter().chain(&join.as_of)))
            .chain(plain_keys)
            .chain(version.iter().flatten().copied())
            .collect();
        let columns = [left_columns, right_columns]
            .map(|columns| columns.into_iter().filter(|column| stored.contains(&column.id)).collect_vec());
        let sides = [LEFT, RIGHT].map(|side| self.side(&streams[side], &columns[side], &condition, side, kind, span));
        for side in [LEFT, RIGHT] {
            // Only the rows of a subquery can do without a column.
            let needs_a_column = side == LEFT || !join.is_subquery();
            if sides[side].input.row.is_empty() && needs_a_column {
                self.note_choice(span, Choice::UnreadJoinSide);
            } else if streams[side].0.iter().any(|branch| self.twins.contains_key(&branch.from)) {
                self.note_choice_about(span, Choice::JoinedKeyOrder, &join.sides[side], &stored);
            }
        }
        if let Some(version) = &version {
            self.check_temporal(version, &condition, span);
            if condition.equalities.iter().any(|[left, _]| streams[LEFT].is_fixed(left)) {
                // A filter above on the other side's key may then be found never to hold.
                self.beyond(span, "a temporal join on a key that a filter has fixed");
            }
        } else if kind != Kind::Join {
            for side in &sides {
                self.require_inserts(side.input.changes, span, &format!("the {}", kind.noun()));
            }
        } else if !condition.is_unsure {
            let lifetime =
                join.lifetimes.into_iter().find(|lifetime| !self.expires(*lifetime)).unwrap_or(Lifetime::Limited);
            let edit = match join.kind {
                JoinKind::Semi | JoinKind::Anti => "no hint reaches a subquery; write it as a join, which can take one",
                _ => {
                    "bound it by time, make it a temporal join, or let rows expire: /*+ STATE_TTL('a' = '7d', 'b' = '7d') */\nthe hint names both sides, so put an earlier join in a subquery with an alias"
                }
            };
            self.warn_of_growing_state(lifetime, span, "this join keeps every row of both sides", edit);
        }
        for StoredSide { input, key, .. } in &sides {
            if kind == Kind::Join {
                let is_compared = |position| input.keys.is_empty() || key.contains(&position);
                self.warn_of_unrepeatable_values(input, is_compared, "the join keeps the old row");
                if !is_unique_by(&input.keys, key) {
                    self.warn_of_random_upsert_key(input, span);
                }
            } else if !condition.is_by_processing_time {
                self.warn_of_idle_partitions(&input.from, kind.noun());
            }
        }
        if kind == Kind::WindowJoin && condition.is_by_processing_time {
            self.report(Rule::NotInStreaming, span, "Flink has no window join by processing time", "use an event time");
        }
        let has_fixed_key = |side: usize| condition.equalities.iter().any(|pair| streams[side].is_fixed(&pair[side]));
        // Flink may compute such a condition before the join, and store its result.
        let tests_one_side = matches!(join.conjuncts.as_slice(), [only] if side_of(only, &of_right).is_some());
        if kind != Kind::TemporalJoin && (has_fixed_key(LEFT) || has_fixed_key(RIGHT) || tests_one_side) {
            self.note_choice(span, Choice::JoinWithoutKey);
        }
        if condition.is_unsure {
            self.beyond(span, "a join on columns whose time attributes are not known");
        }
        let joined = self.emit_join(join, kind, &condition, &sides, span);
        if join.is_subquery() && self.may_skip_calc_before_subquery(&streams) {
            self.unsteady_subqueries.insert(joined.0[0].from);
        }
        joined
    }

    fn emit_join(
        &mut self,
        join: &Join,
        kind: Kind,
        condition: &Condition,
        sides: &[StoredSide; 2],
        span: Span,
    ) -> Stream {
        let [left, right] = sides;
        let mut row = joined_row(join, kind, sides);
        let mut ids = [left.ids.as_slice(), &right.ids].concat();
        let values =
            ids.iter().zip(&row).enumerate().filter_map(|(position, (id, slot))| Some(((*id)?, slot.at(position))));
        let joined = Branch::new(0, values.collect());
        let whole_condition = Meaning::of((
            condition.others.iter().map(|other| meaning(&joined.resolve(other), &row)).sorted().collect_vec(),
            join.conjuncts.iter().filter(|conjunct| conjunct.is(Operation::IsNotDistinctFrom)).count(),
            sides.each_ref().map(|side| Meaning::of_slots(&side.input.slots(&side.key))),
        ));
        if join.is_subquery() {
            row.truncate(left.input.row.len());
            ids.truncate(row.len());
        }

        if !keeps_trends(join, condition, sides) {
            trend::set_all(&mut row, Trend::Untracked);
        }

        let mut state = state(join, kind, sides);
        if kind == Kind::Join {
            for (store, lifetime) in state.stores.iter_mut().zip(join.lifetimes) {
                store.features.extend(self.expires(lifetime).then_some(Feature::Ttl));
            }
        }
        if kind == Kind::IntervalJoin {
            state.settings.push((Aspect::Kind, Meaning::of(join.kind)));
            state.settings.push((Aspect::TimeBounds, Meaning::of(&condition.bounds)));
        }
        if matches!(kind, Kind::Join | Kind::IntervalJoin) && join.kind != JoinKind::Inner {
            // An outer side remembers its matches, and those were found by the old condition.
            state.settings.push((Aspect::Condition, whole_condition));
        }
        let changes = match (kind, join.kind) {
            (Kind::TemporalJoin, _) => left.input.changes,
            (Kind::Join, JoinKind::Inner | JoinKind::Semi) => left.input.changes.and(right.input.changes),
            (Kind::Join, _) if condition.is_unsure => Changes::Unknown,
            (Kind::Join, JoinKind::Anti) => Changes::Updates(span, "NOT IN or NOT EXISTS"),
            (Kind::Join, _) => Changes::Updates(span, "the outer join"),
            _ => Changes::Inserts,
        };
        let mut right_inputs = right.input.from.clone();
        if kind == Kind::TemporalJoin {
            self.drop_old_halves_of_updates(&mut right_inputs);
        }
        let operator = Operator {
            inputs: [left.input.from.clone(), right_inputs].concat(),
            row,
            rows: Meaning::of((left.input.rows, right.input.rows, whole_condition, join.kind)),
            changes,
            keys: upsert_keys(join, sides),
            state: Some(state),
            ..left.input.feeding(kind, span)
        };
        let id = self.emit(operator, (whole_condition, join.kind, join.lifetimes));
        let right_key = right.key.iter().map(|position| left.input.row.len() + position);
        self.join_keys.insert(id, left.key.iter().copied().chain(right_key).collect());
        self.stream(id, ids)
    }

    fn side(
        &mut self,
        stream: &Stream,
        columns: &[Column],
        condition: &Condition,
        side: usize,
        kind: Kind,
        span: Span,
    ) -> StoredSide {
        let mut operands = Operands::default();
        for column in columns {
            operands.add(&column.name, &column.at(span));
        }
        let key = condition.equalities.iter().map(|pair| operands.add_unnamed(&pair[side])).collect();
        let wanted = operands.wanted();
        let mut input = if kind == Kind::Join {
            self.consume_without_time(stream, &wanted, span)
        } else {
            self.consume(stream, &wanted, span)
        };
        let ids =
            wanted.iter().enumerate().map(|(position, _)| columns.get(position).map(|column| column.id)).collect();
        // Flink does not know a window aggregate's key here.
        let Input { keys, row, .. } = &mut input;
        keys.retain(|key| key.iter().all(|position| !row[*position].mark.is_window_bound()));
        StoredSide { input, key, ids }
    }

    fn condition(&mut self, join: &Join, streams: &[Stream; 2], of_right: &HashSet<ColumnId>) -> Condition {
        let mut condition = Condition::default();
        let mut window_bounds = Vec::new();
        for conjunct in &join.conjuncts {
            let Some((operator, pair)) = left_against_right(conjunct, of_right) else {
                condition.others.push(conjunct.clone());
                continue;
            };
            let marks = [LEFT, RIGHT].map(|side| {
                if pair[side].kind().is_of(Families::ANY_TIMESTAMP) {
                    self.mark_of(&streams[side], without_offset(pair[side]))
                } else {
                    Mark::Plain
                }
            });
            let is_comparison = operator.sets_a_bound();
            condition.is_unsure |= is_comparison
                && operator != Operation::Equal
                && marks.contains(&Mark::Unknown)
                && !marks.contains(&Mark::Plain);
            match marks {
                [left, right] if left.is_time() && left == right && is_comparison && join.as_of.is_none() => {
                    if pair[LEFT].kind().family() != pair[RIGHT].kind().family() && left == Mark::RowTime {
                        self.report(
                            Rule::TimeAttribute,
                            conjunct.span,
                            "one side's time is TIMESTAMP and the other's TIMESTAMP_LTZ",
                            "declare both alike",
                        );
                    }
                    condition.is_by_processing_time = left == Mark::ProcessingTime;
                    condition.bounds.narrow(pair[LEFT], operator, pair[RIGHT]);
                }
                [left @ (Mark::WindowStart(_) | Mark::WindowEnd(_)), right]
                    if operator == Operation::Equal
                        && std::mem::discriminant(&left) == std::mem::discriminant(&right)
                        && pair.iter().all(|side| side.as_column().is_some()) =>
                {
                    window_bounds.push((left, right, pair.map(Scalar::clone)));
                }
                _ if matches!(operator, Operation::Equal | Operation::IsNotDistinctFrom) => {
                    condition.equalities.push(cast_to_one_type(pair));
                    continue;
                }
                _ => {}
            }
            condition.others.push(conjunct.clone());
        }
        if condition.bounds.is_empty() {
            self.beyond(join.conjuncts[0].span, "an interval that is empty");
        }
        let has = |is: fn(&Mark) -> bool| window_bounds.iter().any(|(left, right, _)| is(left) && left == right);
        condition.is_by_window =
            has(|mark| matches!(mark, Mark::WindowStart(_))) && has(|mark| matches!(mark, Mark::WindowEnd(_)));
        if condition.is_by_window {
            condition.is_by_processing_time =
                window_bounds.iter().filter_map(|(mark, ..)| mark.window()).any(|window| window.is_by_processing_time);
        } else {
            condition.equalities.extend(window_bounds.into_iter().map(|(.., pair)| pair));
        }
        condition
    }

    /// The right side's key and time columns, which a temporal join always keeps. Empty where they are not known.
    fn version(&mut self, time: &Scalar, streams: &[Stream; 2], columns: &[Column], span: Span) -> Vec<ColumnId> {
        match self.mark_of(&streams[LEFT], time) {
            Mark::ProcessingTime => {
                self.report(
                    Rule::NotInStreaming,
                    time.span,
                    "Flink has no temporal join by processing time with a Kafka table",
                    "join as of the left side's event time",
                );
                return Vec::new();
            }
            mark if !self.require_time(mark, time.span, "FOR SYSTEM_TIME AS OF") => return Vec::new(),
            _ => {}
        }
        let marks = columns.iter().map(|column| self.mark_of(&streams[RIGHT], &column.at(span))).collect_vec();
        let [branch] = streams[RIGHT].0.as_slice() else { return Vec::new() };
        if marks.contains(&Mark::Unknown) {
            return Vec::new();
        }
        let column_at = |position: &usize| {
            columns
                .iter()
                .find(|column| branch.values.get(&column.id).and_then(Scalar::as_column) == Some(*position))
                .map(|column| column.id)
        };
        let key = self.operators[branch.from]
            .keys
            .first()
            .and_then(|key| key.iter().map(column_at).collect::<Option<Vec<_>>>());
        match (key, columns.iter().zip(marks).find(|(_, mark)| *mark == Mark::RowTime)) {
            (None, _) => self.report(
                Rule::PrimaryKey,
                span,
                "the right side of a temporal join needs a primary key",
                "make it an upsert-kafka table with PRIMARY KEY (…) NOT ENFORCED",
            ),
            (_, None) => self.report(
                Rule::TimeAttribute,
                span,
                "the right side of a temporal join needs an event time",
                "give it a WATERMARK",
            ),
            (_, Some((own, _))) if time.kind().is_known() && own.data_type.kind.family() != time.kind().family() => {
                self.report(
                    Rule::TimeAttribute,
                    time.span,
                    "one side's time is TIMESTAMP and the other's TIMESTAMP_LTZ",
                    "declare both alike",
                );
            }
            (Some(key), Some((own, _))) => return std::iter::once(own.id).chain(key).collect(),
        }
        Vec::new()
    }

    /// `version` is the right side's time, then its key.
    fn check_temporal(&mut self, version: &[ColumnId], condition: &Condition, span: Span) {
        let joined: HashSet<ColumnId> = condition.equalities.iter().flat_map(|[_, right]| right.columns()).collect();
        if !version.iter().skip(1).all(|id| joined.contains(id)) {
            self.report(
                Rule::PrimaryKey,
                span,
                "a temporal join has to match the whole primary key of its right side",
                "compare each key column with `=` in ON",
            );
        }
    }
}

/// `conjunct` as an operation between a value of the left side and one of the right.
fn left_against_right<'a>(conjunct: &'a Scalar, of_right: &HashSet<ColumnId>) -> Option<(Operation, [&'a Scalar; 2])> {
    let (operation, [a, b]) = conjunct.as_operation()? else { return None };
    match (side_of(a, of_right)?, side_of(b, of_right)?) {
        (LEFT, RIGHT) => Some((operation, [a, b])),
        (RIGHT, LEFT) => Some((operation.mirrored(), [b, a])),
        _ => None,
    }
}

fn keeps_trends(join: &Join, condition: &Condition, sides: &[StoredSide; 2]) -> bool {
    join.kind != JoinKind::Anti
        && sides.iter().all(|side| trend::survives(&side.input.row, &side.key))
        && (condition.others.is_empty() && join.as_of.is_none()
            || sides.iter().all(|side| trend::are_steady(&side.input.row)))
}

fn joined_row(join: &Join, kind: Kind, sides: &[StoredSide; 2]) -> Vec<Slot> {
    let mut row = Vec::new();
    for side in [LEFT, RIGHT] {
        let keeps_marks = kind != Kind::Join && (kind != Kind::TemporalJoin || side == LEFT);
        for slot in &sides[side].input.row {
            let mut slot = if keeps_marks { slot.clone() } else { slot.unmarked() };
            slot.data_type.nullable |= padded_sides(join.kind)[side];
            slot.meaning = Meaning::of((side, slot.meaning));
            row.push(slot);
        }
    }
    row
}

fn state(join: &Join, kind: Kind, sides: &[StoredSide; 2]) -> State {
    let [left, right] = sides;
    let settings = vec![
        (Aspect::LeftRows, left.input.rows),
        (Aspect::RightRows, right.input.rows),
        (Aspect::Key, Meaning::of_slots(&right.input.slots(&right.key))),
    ];
    let stores = vec![store(join, kind, LEFT, left), store(join, kind, RIGHT, right)];
    State { key: Some(left.input.slots(&left.key)), stores, settings, ..State::default() }
}

fn store(join: &Join, kind: Kind, side: usize, StoredSide { input, key, .. }: &StoredSide) -> Store {
    let names = match kind {
        Kind::IntervalJoin => ["IntervalJoinLeftCache", "IntervalJoinRightCache"],
        Kind::TemporalJoin => ["left", "right"],
        _ => ["left-records", "right-records"],
    };
    let mut store = Store::new(names[side], [Content::LeftRows, Content::RightRows][side], input.row.clone());
    if kind != Kind::Join {
        return store.with(Feature::Window, kind == Kind::WindowJoin);
    }
    if is_unique_by(&input.keys, key) {
        store.features.push(Feature::SingleRowPerKey);
    } else if let Some(own_key) = input.keys.iter().min_by_key(|key| key.len()) {
        store.fields.extend(own_key.iter().map(|position| input.row[*position].clone()));
        store.features.push(Feature::UpsertKey);
    }
    let counts_matches = [
        !matches!(join.kind, JoinKind::Inner | JoinKind::Right),
        matches!(join.kind, JoinKind::Right | JoinKind::Full),
    ];
    store.with(Feature::MatchCount, counts_matches[side])
}

fn is_unique_by(upsert_keys: &[BTreeSet<usize>], columns: &[usize]) -> bool {
    upsert_keys.iter().any(|key| key.iter().all(|column| columns.contains(column)))
}

fn upsert_keys(join: &Join, sides: &[StoredSide; 2]) -> Vec<BTreeSet<usize>> {
    let [left, right] = sides.each_ref().map(|side| side.input.keys_after_shuffle(&side.key));
    if join.is_subquery() {
        return left;
    }
    let is_padded = padded_sides(join.kind);
    let left_width = sides[LEFT].input.row.len();
    let shifted_right: Vec<BTreeSet<usize>> =
        right.iter().map(|key| key.iter().map(|column| column + left_width).collect()).collect();
    // A side's key stays a key if each of its rows has at most one match.
    let mut keys = Vec::new();
    if is_unique_by(&right, &sides[RIGHT].key) && !is_padded[LEFT] {
        keys.extend_from_slice(&left);
    }
    if is_unique_by(&left, &sides[LEFT].key) && !is_padded[RIGHT] {
        keys.extend_from_slice(&shifted_right);
    }
    keys.extend(itertools::iproduct!(&left, &shifted_right).map(|(left, right)| left | right));
    keys.truncate(MAX_KEYS);
    keys
}
