//! Window table functions, and the aggregates that take them over.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Builder;
use super::accumulators::{self, Accumulating, Mode, Sums};
use super::calc::{Branch, Input, Needed, Stream, columns_in, wanted};
use super::choices::Choice;
use super::graph::{
    Aspect, Changes, Content, Feature, Kind, Mark, Meaning, Operator, SESSIONS, Slot, State, Store, WINDOW_TOTALS,
    WindowForm, WindowMark,
};
use super::layout::{Calls, Layout};
use super::trend::{self, Trend};
use super::unread_operands::Projection;
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::logical::{Column, GroupWindow, Node, Window, WindowKind};
use crate::sql::scalar::{Scalar, total_size};

/// A window function before it became an operator.
#[derive(Clone)]
pub struct Applied {
    input: Stream,
    /// The logical columns at the start of its output.
    columns: Vec<Column>,
    window: Window,
    span: Span,
}

fn state(layout: &Layout, input: &Input, kind: WindowKind, form: WindowForm, meaning: Meaning) -> State {
    let is_older_syntax = form == WindowForm::GroupBy;
    let is_session = kind == WindowKind::Session;
    let retracts = input.changes.updates();
    let mode = Mode {
        retracts,
        counts_rows: retracts || kind == WindowKind::Hop && !is_older_syntax,
        is_over: false,
        sums: Sums::AsWritten,
    };
    let totals = accumulators::store(WINDOW_TOTALS, &layout.accumulating(input), mode)
        .with(Feature::WindowsByStartAndEnd, is_session || is_older_syntax);
    let mut stores = vec![totals];
    if is_session {
        stores.push(Store::new(SESSIONS, Content::OpenSessions, Vec::new()));
    }
    let settings = vec![(Aspect::InputRows, input.rows), (Aspect::Window, meaning)];
    let calls = layout.accumulating(input).iter().map(Accumulating::as_call).collect();
    State { key: Some(layout.key(input)), stores, settings, calls, window_form: Some(form), ..State::default() }
}

impl Builder {
    pub(super) fn window_function(
        &mut self,
        input: &Node,
        window: &Window,
        bounds: &[Column; 3],
        needed: &Needed,
        span: Span,
    ) -> Stream {
        let used = needed | &columns_in(window.partition.iter().chain([&window.time]));
        let columns = self.columns_of(input).into_iter().filter(|column| used.contains(&column.id)).collect_vec();
        let stream = self.node(input, &columns.iter().map(|column| column.id).collect());
        let time = self.mark_of(&stream, &window.time);
        let time = if self.require_time(time, window.time.span, "a window") { time } else { Mark::Unknown };
        let input = self.consume(&stream, &wanted(&columns, span), span);

        let time_meaning = super::calc::meaning(&super::at_positions(&window.time, &columns), &input.row);
        let shape = WindowMark {
            shape: Meaning::of((window.kind, &window.lengths)),
            kind: window.kind,
            is_by_processing_time: time == Mark::ProcessingTime,
        };
        let marks = [Mark::WindowStart(shape), Mark::WindowEnd(shape), time];
        let bound = |(position, column): (usize, &Column)| Slot {
            mark: marks[position],
            ..Slot::new(column.name.clone(), column.data_type.clone(), Meaning::of((shape, time_meaning, position)))
        };
        let row = input.row.iter().cloned().chain(bounds.iter().enumerate().map(bound)).collect();
        let is_session = window.kind == WindowKind::Session;
        let state = is_session.then(|| State { key: Some(Vec::new()), ..State::default() });
        let id = self.emit(
            Operator { is_keyed: is_session, row, state, ..input.feeding(Kind::WindowFunction, span) },
            (shape, time_meaning),
        );
        let result = self.stream(id, columns.iter().chain(bounds).map(|column| Some(column.id)));
        self.windows.insert(id, Applied { input: stream, columns, window: window.clone(), span });
        result
    }

    /// `None` unless the keys hold both bounds of a window.
    pub(super) fn window_aggregate(
        &mut self,
        stream: &Stream,
        keys: &[&(Column, Scalar)],
        calls: &Calls,
        projection: Projection,
        span: Span,
    ) -> Option<Stream> {
        let marks = keys.iter().map(|(_, value)| self.mark_of(stream, value)).collect_vec();
        let shape =
            marks.iter().find_map(|mark| if let Mark::WindowStart(shape) = mark { Some(*shape) } else { None })?;
        let end = marks.iter().position(|mark| *mark == Mark::WindowEnd(shape))?;
        let start = marks.iter().position(|mark| *mark == Mark::WindowStart(shape))?;
        let time = keys.iter().zip(&marks).position(|((_, value), mark)| mark.is_time() && !value.data_type.nullable);
        let properties = [Some(start), Some(end), time].into_iter().flatten().collect_vec();
        let mut own_keys = keys
            .iter()
            .enumerate()
            .filter(|(position, _)| !properties.contains(position))
            .map(|(_, key)| *key)
            .collect_vec();
        let is_in_input_order = own_keys.is_sorted_by_key(|(_, key)| stream.0[0].resolve(key).as_column());
        if projection == Projection::Dropped {
            own_keys.sort_by_key(|(_, key)| stream.0[0].resolve(key).as_column());
        }
        // It takes the place of a window function only together with a Calc between them.
        let has_no_calc = projection == Projection::Dropped && stream.0[0].filter.is_empty();

        let applied = match stream.0.as_slice() {
            [branch] => self.windows.get(&branch.from).map(|applied| (branch, applied.clone())),
            _ => None,
        };
        if let Some((branch, Applied { window, columns, span, .. })) = &applied {
            let is_grouped = |key: &Scalar| {
                own_keys.iter().any(|(_, value)| branch.resolve(value) == super::at_positions(key, columns))
            };
            if !window.partition.iter().all(is_grouped)
                || window.kind == WindowKind::Session && window.partition.len() != own_keys.len()
            {
                return None;
            }
            self.check_step(window, *span);
            if !shape.is_by_processing_time {
                self.check_offset(window, *span);
            }
        }
        let operands =
            || own_keys.iter().map(|(_, key)| key).chain(calls.written.iter().flat_map(|(_, call)| call.operands()));
        let computes =
            stream.0.iter().any(|branch| operands().any(|operand| branch.resolve(operand).as_column().is_none()));
        let form = if computes { WindowForm::TableFunctionAndComputation } else { WindowForm::TableFunction };
        let mut direct = None;
        if let Some((branch, applied)) = applied.filter(|_| !has_no_calc) {
            self.note_filters_around_window(&applied.input, &applied.columns, branch, span);
            let applied = self.with_union_as_one_branch(applied);
            let terms = total_size(branch.values.values().chain(&branch.filter));
            if self.budget.affords(terms.saturating_mul(applied.input.0.len()), span) {
                direct = below(branch, &applied, &own_keys, calls).map(|before| (before, applied.window));
            }
        }
        let read = calls.read().into_iter().cloned().collect_vec();
        let (layout, input, window) = match direct {
            Some((before, window)) => {
                let layout = Layout::new(&own_keys, calls, Some((&window.time, None)));
                let input = self.consume(&before, &layout.wanted, span);
                (layout, input, window)
            }
            None if shape.is_by_processing_time => return None,
            // The rows arrive with their windows attached.
            None => {
                let time = Some((&keys[end].1, None));
                let (layout, input) = if has_no_calc {
                    let mut layout = Layout::new(&own_keys, &Calls { written: &read, ..*calls }, time);
                    let input = self.input_without_projection(&stream.0[0], &mut layout, calls, span);
                    (layout, input)
                } else {
                    let mut layout = Layout::new(&own_keys, calls, time);
                    layout.wanted.push(("".into(), keys[start].1.clone()));
                    if stream.0.iter().any(|branch| self.windows.contains_key(&branch.from)) {
                        self.note_choice(span, Choice::AttachedWindow);
                    }
                    let input = self.consume(stream, &layout.wanted, span);
                    (layout, input)
                };
                (
                    layout,
                    input,
                    Window {
                        kind: WindowKind::Tumble,
                        time: keys[end].1.clone(),
                        lengths: Vec::new(),
                        partition: Vec::new(),
                    },
                )
            }
        };

        if !shape.is_by_processing_time {
            self.warn_of_idle_partitions(&input.from, "window");
        }
        let time_slot = &input.row[layout.time?];
        let meaning = Meaning::of((window.kind, &window.lengths, time_slot.meaning));
        let (mut row, mut ids) = layout.output(&input);
        let keys_of = |bound: usize| (0..own_keys.len()).chain([row.len() + bound]).collect();
        let upsert_keys: Vec<BTreeSet<usize>> = vec![keys_of(0), keys_of(1)];
        let key_with_both_bounds = &upsert_keys[0] | &upsert_keys[1];
        for (position, key) in properties.into_iter().enumerate() {
            row.push(Slot {
                mark: marks[key],
                ..Slot::new(keys[key].0.name.clone(), keys[key].0.data_type.clone(), Meaning::of((meaning, position)))
            });
            ids.push(Some(keys[key].0.id));
        }
        let mut operator = Operator {
            row,
            rows: Meaning::of((input.rows, meaning)),
            changes: Changes::Inserts,
            keys: upsert_keys,
            ..input.feeding(Kind::WindowAggregate, span)
        };
        // A sliding window counts its rows even if they arrive with their windows attached.
        let kind = if shape.kind == WindowKind::Hop { WindowKind::Hop } else { window.kind };
        operator.state = Some(state(&layout, &input, kind, form, meaning));
        let merges = self.check_merging(&layout, window.kind, span);
        if merges && window.kind != WindowKind::Session && time_slot.mark != Mark::ProcessingTime {
            operator.inputs = vec![self.emit(
                Operator { is_keyed: false, ..input.feeding(Kind::LocalWindowAggregate, span) },
                (layout.identity(), meaning),
            )];
        }
        let id = self.emit(operator, (layout.identity(), meaning));
        self.note_unread_calls_above_guessed_filter(stream, calls, span);
        self.keys_with_both_bounds.insert(id, key_with_both_bounds);
        if projection == Projection::Stays && !computes && !is_in_input_order {
            self.note_filter_on_keys(id, &stream.0[0], &own_keys, span);
        }
        Some(self.stream(id, ids))
    }

    /// What Flink moves from above a window function to below it, it does not move on into a union.
    fn with_union_as_one_branch(&mut self, applied: Applied) -> Applied {
        if applied.input.0.len() == 1 {
            return applied;
        }
        let (union, _) = self.after_union(&applied.input, &wanted(&applied.columns, applied.span), applied.span);
        Applied { input: self.stream(union.0[0].from, applied.columns.iter().map(|column| Some(column.id))), ..applied }
    }

    /// Whether the totals of two parts of a window can be put together, which most kinds of window need.
    fn check_merging(&mut self, layout: &Layout, kind: WindowKind, span: Span) -> bool {
        let merges = !layout
            .has_call(|function| matches!(function, AggregateFunction::FirstValue | AggregateFunction::LastValue));
        if !merges && kind != WindowKind::Tumble {
            let message = format!("FIRST_VALUE and LAST_VALUE do not work in a {} window", kind.name());
            self.report(Rule::NotInStreaming, span, message, "use a window Top-N with ROW_NUMBER");
        }
        merges
    }

    fn check_step(&mut self, window: &Window, span: Span) {
        if let (WindowKind::Hop | WindowKind::Cumulate, [step @ (1..), size, ..]) =
            (window.kind, window.lengths.as_slice())
            && size % step != 0
        {
            let hint = format!(
                "{} takes the shorter interval first, and the size must be a multiple of it",
                window.kind.name()
            );
            self.report(Rule::FunctionArguments, span, "this window's size is no multiple of its step", hint);
        }
    }

    /// Flink buffers rows up to the next multiple of the window's step, and forgets the offset in that.
    fn check_offset(&mut self, window: &Window, span: Span) {
        let (step, offset) = match (window.kind, window.lengths.as_slice()) {
            (WindowKind::Tumble, [step, offset]) | (WindowKind::Hop | WindowKind::Cumulate, [step, _, offset]) => {
                (*step, *offset)
            }
            _ => return,
        };
        if offset.checked_rem(step).is_some_and(|rest| rest != 0) {
            let message =
                "with an offset, Apache Flink 1.20.1 can close a window before it has counted all of its rows";
            let hint = "drop the offset, and window a shifted time: add a column such as `shifted AS ts + INTERVAL '1' HOUR`, and put the WATERMARK on that";
            self.report(Rule::WindowOffset, span, message, hint);
        }
    }

    /// The older `GROUP BY TUMBLE(…)`. Flink checks its time before a join or an aggregate below it has ended that attribute.
    pub(super) fn group_window(
        &mut self,
        grouped: &GroupWindow,
        was_time_attribute: bool,
        layout: &Layout,
        input: &Input,
        needed: &Needed,
        span: Span,
    ) -> Stream {
        let window = &grouped.window;
        let time = &input.row[layout.time.unwrap_or_default()];
        let mark = if was_time_attribute && !time.mark.may_be_time() {
            let message = "this time has passed a regular join or an aggregate, so rows can arrive after their window has closed, and are dropped";
            self.report(
                Rule::DoubtfulQuery,
                window.time.span,
                message,
                "use an interval or temporal join, or apply the window first",
            );
            self.doubt(span, "a window on a former time attribute", ());
            Mark::Unknown
        } else if self.require_time(time.mark, window.time.span, "a window") {
            time.mark
        } else {
            Mark::Unknown
        };
        // A window that does not slide by a divisor of its size is kept whole.
        if !matches!((window.kind, window.lengths.as_slice()), (WindowKind::Hop, [slide, size]) if size.checked_rem(*slide) != Some(0) || size == slide)
        {
            self.check_merging(layout, window.kind, span);
        }
        if mark == Mark::RowTime {
            self.warn_of_idle_partitions(&input.from, "window");
        }
        let meaning = Meaning::of((window.kind, &window.lengths, time.meaning));
        let (mut row, mut ids) = layout.output(input);
        let keys_of = |bound: usize| (0..layout.keys.len()).chain([row.len() + bound]).collect();
        let mut keys = Vec::new();
        if grouped.is_any_property_selected || grouped.properties.iter().any(|column| needed.contains(&column.id)) {
            keys = vec![keys_of(0), keys_of(1)];
            for (position, (column, mark)) in
                grouped.properties.iter().zip([Mark::Plain, Mark::Plain, mark, Mark::ProcessingTime]).enumerate()
            {
                row.push(Slot { mark, ..Slot::new("", column.data_type.clone(), Meaning::of((meaning, position))) });
                ids.push(Some(column.id));
            }
        }
        trend::set_all(&mut row, if trend::are_steady(&input.row) { Trend::Steady } else { Trend::Untracked });
        let state = Some(state(layout, input, window.kind, WindowForm::GroupBy, meaning));
        let operator = Operator {
            row,
            rows: Meaning::of((input.rows, meaning)),
            changes: Changes::Inserts,
            keys,
            state,
            ..input.feeding(Kind::WindowAggregate, span)
        };
        let id = self.emit(operator, (layout.identity(), meaning, ids.len()));
        self.stream(id, ids)
    }
}

/// The window function's input, with what `branch` does after it done before it. `None` if that reads the bounds.
fn below(branch: &Branch, applied: &Applied, keys: &[&(Column, Scalar)], calls: &Calls) -> Option<Stream> {
    let logical = |value: &Scalar| {
        let reads_no_bound = value.columns().all(|position| position < applied.columns.len());
        reads_no_bound.then(|| value.replace(&mut |part| Some(applied.columns[part.as_column()?].at(part.span))))
    };
    let filter: Vec<Scalar> = branch.filter.iter().map(logical).collect::<Option<_>>()?;
    let operands = columns_in(
        keys.iter().map(|(_, value)| value).chain(calls.written.iter().flat_map(|(_, call)| call.operands())),
    );
    let values: Vec<(usize, Scalar)> =
        operands.into_iter().map(|id| Some((id, logical(branch.values.get(&id)?)?))).collect::<Option<_>>()?;
    let mut stream = applied.input.clone();
    for before in &mut stream.0 {
        before.filter.extend(filter.iter().map(|condition| before.resolve(condition)).collect_vec());
        before.values.extend(values.iter().map(|(id, value)| (*id, before.resolve(value))).collect_vec());
    }
    Some(stream)
}
