//! TUMBLE, HOP, CUMULATE and SESSION.

use super::expr::{Clause, Place};
use super::scope::Scope;
use super::{Analyser, literals};
use crate::base::diagnostic::Rule;
use crate::sql::ast::{Body, Call, Expr, ExprKind, Name, Query};
use crate::sql::family::{Families, Family};
use crate::sql::logical::{Column, Node, Op, Updates, Window, WindowKind};
use crate::sql::scalar::Scalar;
use crate::sql::types::Kind;

/// The order of a window function's arguments, where they are passed by name.
const PARAMETERS: [&str; 7] = ["DATA", "TIMECOL", "SLIDE", "STEP", "GAP", "SIZE", "OFFSET"];

#[derive(Clone, Copy)]
pub enum WindowSyntax {
    /// `FROM TABLE(TUMBLE(TABLE t, …))`.
    TableFunction,
    /// The older `GROUP BY TUMBLE(…)`.
    GroupBy,
}

impl<'a> Analyser<'a> {
    pub(super) fn table_function(&mut self, call: &'a Call, scope: &Scope) -> (Node, Vec<Column>) {
        let planned = match WindowKind::named(&call.name.text) {
            Some(kind) => self.window_function(kind, call, scope),
            None => {
                self.unknown_function(&call.name);
                None
            }
        };
        planned.unwrap_or_else(|| {
            let node = self.unknown_relation(call.name.span);
            let columns = node.columns();
            (node, columns)
        })
    }

    fn window_function(&mut self, kind: WindowKind, call: &'a Call, outer: &Scope) -> Option<(Node, Vec<Column>)> {
        let mut args: Vec<(usize, &Expr)> = call.args.iter().enumerate().collect();
        args.sort_by_key(|(position, _)| {
            call.arg_names.get(*position).and_then(|name| PARAMETERS.iter().position(|known| *known == name.text))
        });
        if kind == WindowKind::Session && !args.is_sorted_by_key(|(position, _)| *position) {
            let message = "Flink takes the named arguments of SESSION only in their own order";
            self.error_with_hint(Rule::FunctionArguments, call.name.span, message, "write DATA, TIMECOL, then GAP");
        }
        let descriptor =
            args.get(1).and_then(|(_, arg)| arg.as_call("DESCRIPTOR")).and_then(|descriptor| descriptor.args.first());
        let ((input, mut columns), partition, time) = match (args.first().map(|(_, data)| &data.kind), descriptor) {
            (Some(ExprKind::Table(table, partition)), Some(time)) => (self.table(table), partition.as_slice(), time),
            (Some(ExprKind::Subquery(query)), Some(time)) => {
                let node = self.subquery_of_window(query, outer.outer);
                let columns = node.columns();
                ((node, columns), [].as_slice(), time)
            }
            _ => {
                self.wrong_window_arguments(kind, &call.name, WindowSyntax::TableFunction);
                return None;
            }
        };
        let scope = Scope::of(columns.clone());
        let mut place = Place::in_clause(&scope, Clause::WindowFunction);
        let values: Vec<Scalar> = std::iter::once(time)
            .chain(args[2..].iter().map(|(_, arg)| *arg))
            .map(|arg| self.expr(arg, &mut place))
            .collect();
        if let Some(key) = partition.first()
            && kind != WindowKind::Session
        {
            self.error_with_hint(
                Rule::FunctionArguments,
                key.span,
                format!("{} cannot be partitioned", kind.name()),
                "group by the key instead",
            );
        }
        let window = Window {
            partition: self.exprs(partition, &mut place),
            ..self.window(kind, &call.name, &values, WindowSyntax::TableFunction)?
        };
        let mut time = window.time.kind().clone();
        if !time.is_of(Families::ANY_TIMESTAMP) {
            let message = format!("a window needs a time attribute, and this is {time}");
            let hint = "add a computed column such as `ts AS TO_TIMESTAMP_LTZ(millis, 3)`, with a watermark";
            self.error_with_hint(Rule::TimeAttribute, window.time.span, message, hint);
            time = Kind::Unknown;
        }
        let bounds = [("window_start", Kind::Timestamp(3)), ("window_end", Kind::Timestamp(3)), ("window_time", time)]
            .map(|(name, kind)| self.column(name, kind.not_null()));
        columns.extend(bounds.iter().cloned());
        Some((Node::new(call.name.span, Op::Window { input, window, bounds }), columns))
    }

    fn subquery_of_window(&mut self, query: &'a Query, outer: Option<&Scope>) -> Node {
        let node = self.query(query, outer);
        let Body::Set { branches, .. } = &query.body else { return node };
        let message = "Flink gives the window function only the first branch of this query, and drops the rest unseen";
        let hint = "name the query in a WITH clause, and pass it as TABLE name";
        self.error_with_hint(Rule::DoubtfulQuery, query.body.span(), message, hint);
        if let ([first, _], true) = (branches.as_slice(), query.with.is_empty()) {
            return self.body(first, outer);
        }
        let (span, columns) = (node.span, node.columns());
        Node::new(
            span,
            Op::Opaque {
                inputs: vec![node],
                columns,
                what: "set operation as a window's input",
                updates: Updates::Unknown,
            },
        )
    }

    /// `args` are the time and the intervals.
    pub(super) fn window(
        &mut self,
        kind: WindowKind,
        name: &Name,
        args: &[Scalar],
        syntax: WindowSyntax,
    ) -> Option<Window> {
        let required = if matches!(kind, WindowKind::Hop | WindowKind::Cumulate) { 2 } else { 1 };
        // An offset may follow, but not for a session.
        let most = if kind == WindowKind::Session { required } else { required + 1 };
        let are_right = |intervals: &[Scalar]| {
            (required..=most).contains(&intervals.len())
                && intervals.iter().all(|interval| interval.kind().is_of(Families::INTERVAL | Families::TIME))
        };
        let Some((time, intervals)) = args.split_first().filter(|(_, intervals)| are_right(intervals)) else {
            self.wrong_window_arguments(kind, name, syntax);
            return None;
        };
        for (position, interval) in intervals.iter().enumerate() {
            if !interval.is_constant() && !interval.is_unknown() || interval.kind().family() == Family::Time {
                let hint = "write an interval such as INTERVAL '5' MINUTE";
                self.error_with_hint(
                    Rule::FunctionArguments,
                    interval.span,
                    "a window takes only constant intervals",
                    hint,
                );
            } else if *interval.kind() == Kind::MonthInterval {
                self.error_with_hint(
                    Rule::NotInStreaming,
                    interval.span,
                    "a window cannot be measured in months or years",
                    "count in DAY, or group by DATE_FORMAT(time, 'yyyy-MM')",
                );
            } else if position < required && literals::milliseconds(interval).is_some_and(|length| length <= 0) {
                self.error_with_hint(
                    Rule::FunctionArguments,
                    interval.span,
                    "a window's length must be above zero",
                    "correct the interval",
                );
            }
        }
        let lengths = intervals.iter().map(|interval| literals::milliseconds(interval).unwrap_or(0)).collect();
        Some(Window { kind, time: time.clone(), lengths, partition: Vec::new() })
    }

    fn wrong_window_arguments(&mut self, kind: WindowKind, name: &Name, syntax: WindowSyntax) {
        let intervals = match kind {
            WindowKind::Tumble => "size",
            WindowKind::Hop => "slide, size",
            WindowKind::Cumulate => "step, size",
            WindowKind::Session => "gap",
        };
        let time = match syntax {
            WindowSyntax::TableFunction => "TABLE t, DESCRIPTOR(time)",
            WindowSyntax::GroupBy => "time",
        };
        let hint =
            format!("it is called as {}({time}, {intervals}), with intervals such as INTERVAL '5' MINUTE", name.text);
        self.error_with_hint(
            Rule::FunctionArguments,
            name.span,
            format!("these are not the arguments of {}", name.text),
            hint,
        );
    }
}
