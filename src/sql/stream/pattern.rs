//! MATCH_RECOGNIZE, which stores its input rows whole.

use itertools::Itertools;

use super::calc::{Stream, mark, meaning};
use super::graph::{Aspect, Changes, Content, Kind, Mark, Meaning, Operator, Slot, State, Store};
use super::{Builder, at_positions, positions_of};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::family::Family;
use crate::sql::logical::{Column, Match};
use crate::sql::scalar::{Callee, Scalar};

impl Builder {
    pub(super) fn pattern(&mut self, pattern: &Match, span: Span) -> Stream {
        let (input, columns) = self.whole(&pattern.input, span);
        let meaning_of = |value: &Scalar| meaning(&at_positions(value, &columns), &input.row);
        let first = pattern.order.first();
        let time = first.map_or(Mark::Unknown, |key| mark(&at_positions(&key.value, &columns), &input.row));
        if let Some(key) = first
            && self.require_time(time, key.value.span, "the ORDER BY of a pattern")
            && key.direction.descending
        {
            self.report(
                Rule::NotInStreaming,
                key.value.span,
                "a pattern reads its rows in ascending time",
                "remove DESC",
            );
        }
        self.require_inserts(input.changes, span, "MATCH_RECOGNIZE");
        if time == Mark::RowTime {
            self.warn_of_idle_partitions(&input.from, Kind::Match.noun());
        }
        // Flink sorts the key's columns by their place in the table, and reads them back in the order of PARTITION BY.
        let key = positions_of(pattern.partition.iter().map(|(_, value)| value), &columns);
        if !key
            .iter()
            .map(|position| &input.row[*position].data_type.kind)
            .eq(key.iter().sorted().map(|position| &input.row[*position].data_type.kind))
        {
            let message = "Flink mixes up the keys of a pattern that are not in the table's order";
            self.report(
                Rule::NotInStreaming,
                pattern.partition[0].1.span,
                message,
                "list them in PARTITION BY as the table has them",
            );
        }
        let can_wait = pattern.pattern.len() > 1 || pattern.pattern.iter().any(|term| term.min > 1);
        if can_wait
            && !pattern.partition.is_empty()
            && !pattern.rules.iter().any(|rule| rule.kind().family() == Family::Interval)
        {
            let message = "this pattern keeps each partial match until it ends, and no TTL reaches that";
            self.report(
                Rule::UnboundedState,
                span,
                message,
                "add a limit such as WITHIN INTERVAL '1' HOUR after PATTERN (…)",
            );
        }
        for time in
            pattern.measures.iter().flat_map(|(_, value)| value.walk()).filter_map(|part| match part.as_function() {
                Some(("MATCH_ROWTIME", [time])) => Some(time),
                _ => None,
            })
        {
            let time = match (time.callee(), time.args()) {
                (Some(Callee::PatternVariable(_)), [column]) => column,
                _ => time,
            };
            self.require_time(mark(&at_positions(time, &columns), &input.row), time.span, "MATCH_ROWTIME");
        }

        let shape =
            pattern.pattern.iter().map(|term| (&term.variable.text, term.min, term.max, term.reluctant)).collect_vec();
        let settings = vec![
            (Aspect::InputRows, input.rows),
            (
                Aspect::Order,
                Meaning::of(pattern.order.iter().map(|key| (meaning_of(&key.value), key.direction)).collect_vec()),
            ),
            (Aspect::Pattern, Meaning::of(shape)),
            (Aspect::PatternRules, Meaning::of(pattern.rules.iter().map(meaning_of).sorted().collect_vec())),
        ];
        let rows = Meaning::of(&settings);
        let slot = |(column, value): &(Column, Scalar)| {
            let mark = match value.as_function() {
                Some(("MATCH_ROWTIME", _)) => Mark::RowTime,
                Some(("MATCH_PROCTIME", _)) => Mark::ProcessingTime,
                _ => Mark::Plain,
            };
            Slot { mark, ..Slot::new(column.name.clone(), column.data_type.clone(), meaning_of(value)) }
        };
        let outputs = || pattern.partition.iter().chain(&pattern.measures);
        let row = outputs().map(slot).collect_vec();
        let stores = vec![Store::new("sharedBuffer-events", Content::PartialMatches, input.row.clone())];
        let state = State {
            key: Some(row[..pattern.partition.len()].to_vec()),
            stores,
            settings,
            pattern: pattern.pattern.clone(),
            ..State::default()
        };
        let identity = (rows, row.iter().map(|slot| slot.meaning).collect_vec());
        let mut operator =
            Operator { row, rows, changes: Changes::Inserts, state: Some(state), ..input.feeding(Kind::Match, span) };
        if time != Mark::ProcessingTime {
            operator.inputs = vec![self.emit(input.feeding(Kind::TimestampInserter, span), &identity)];
            operator.is_keyed = false;
        }
        let id = self.emit(operator, identity);
        self.stream(id, outputs().map(|(column, _)| Some(column.id)))
    }
}
