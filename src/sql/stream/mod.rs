//! From the logical plan to the operators that Apache Flink 1.20 builds at parallelism 1.
//!
//! On the way come the errors that Flink's planner raises, which are about time and updates, and
//! the lints about state.

mod accumulators;
mod aggregate;
mod aggregate_choices;
mod calc;
mod calls_on_keys;
pub mod choices;
mod costs;
pub mod graph;
pub mod interval;
mod join;
mod layout;
mod lints;
mod over;
mod pattern;
mod rank;
mod sink;
mod sort;
mod source;
mod subquery_choices;
mod trend;
mod unread_operands;
mod updates;
mod window;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::rc::Rc;

use itertools::Itertools;

use self::aggregate_choices::Twin;
use self::calc::{Input, Needed, Stream, columns_in, wanted};
use self::graph::{Changes, Doubt, Graph, Kind, Mark, Meaning, Operator, OperatorId, Slot};
use super::ast::Name;
use super::limits::{Budget, Limit};
use super::logical::{ALL_COLUMNS, Column, Insert, Lifetime, Node, Op, Updates, is_plain_copy};
use super::optimise::{Optimiser, nulls};
use super::scalar::{ColumnId, Fingerprint, Form, Scalar, total_size};
use super::{Finding, StateTtl};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;

pub fn build(inserts: Vec<Insert>, state_ttl: StateTtl) -> (Graph, Vec<Finding>) {
    let mut builder = Builder::new(state_ttl);
    let mut sinks = Vec::new();
    for mut insert in inserts {
        let casts_for_sink = sink::needs_casts(&insert);
        builder.form_of_query = Fingerprint::of((builder.form(&insert.query, &mut HashMap::new()), casts_for_sink));
        let mut optimiser = Optimiser::new(&mut builder.budget);
        sink::project_for_sink(&mut insert, &mut optimiser);
        optimiser.optimise(&mut insert.query);
        builder.findings.extend(nulls::into_required_columns(&insert, &mut builder.budget));
        sinks.push(builder.sink(&insert));
    }
    if let Some(refusal) = builder.budget.into_refusal() {
        // Parts of the plan were skipped, so nothing else that was found can be trusted.
        let beyond = Some((refusal.span, "a script of this size".to_owned()));
        return (Graph { beyond, ..Graph::default() }, vec![refusal]);
    }
    let mut graph = builder.graph;
    let mut drafts = builder.operators.into_iter().map(Some).collect_vec();
    let mut created = HashMap::new();
    for sink in sinks {
        create(sink, &mut drafts, &mut created, &mut graph);
    }
    (graph, builder.findings)
}

/// Flink creates each operator after its inputs, from left to right. What no sink needs is dropped.
fn create(
    id: OperatorId,
    drafts: &mut [Option<Operator>],
    created: &mut HashMap<OperatorId, OperatorId>,
    graph: &mut Graph,
) -> OperatorId {
    if let Some(mut operator) = drafts[id].take() {
        operator.inputs = through_unions(&operator.inputs, drafts);
        for input in &mut operator.inputs {
            *input = create(*input, drafts, created, graph);
        }
        created.insert(id, graph.operators.len());
        graph.operators.push(operator);
    }
    created[&id]
}

fn through_unions(inputs: &[OperatorId], drafts: &[Option<Operator>]) -> Vec<OperatorId> {
    let feeders = |id: &OperatorId| match &drafts[*id] {
        Some(Operator { kind: Kind::Union, inputs, .. }) => through_unions(inputs, drafts),
        _ => vec![*id],
    };
    inputs.iter().flat_map(feeders).collect()
}

struct Builder {
    state_ttl: StateTtl,
    budget: Budget,
    /// Of the INSERT at hand, as it is written.
    form_of_query: Fingerprint,
    operators: Vec<Operator>,
    /// Flink builds equal parts of a job once.
    shared: HashMap<Fingerprint, OperatorId>,
    /// What each window function was applied to, for an aggregate to take over.
    windows: HashMap<OperatorId, window::Applied>,
    /// The sources whose table has a projection below its watermark.
    projected_sources: HashSet<OperatorId>,
    /// The sources that still need their normaliser.
    upsert_sources: HashSet<OperatorId>,
    /// The sources with a watermark and no idle timeout, until that is reported.
    sources_that_may_stall: HashMap<OperatorId, Name>,
    /// For a Calc on updates, the columns that come from the clock or from chance, and where they are written.
    unrepeatable: HashMap<OperatorId, Vec<(usize, Span)>>,
    /// By join, where its output has the columns that it compares.
    join_keys: HashMap<OperatorId, Vec<usize>>,
    /// The joins for a subquery that Flink may apply before the Calc of their left side.
    unsteady_subqueries: HashSet<OperatorId>,
    /// By aggregate.
    twins: HashMap<OperatorId, Twin>,
    /// The aggregates whose input is filtered by their keys alone.
    filtered_by_keys: HashSet<OperatorId>,
    /// By aggregate, the places of `MAX(key)` and its kin.
    results_like_keys: HashMap<OperatorId, Vec<usize>>,
    /// By rank or aggregate, its key until Flink sees that it is by window.
    keys_with_both_bounds: HashMap<OperatorId, BTreeSet<usize>>,
    graph: Graph,
    findings: Vec<Finding>,
}

impl Builder {
    fn new(state_ttl: StateTtl) -> Self {
        Self {
            state_ttl,
            budget: Budget::new(Limit::PlannedTerms),
            form_of_query: Fingerprint::of(()),
            operators: Vec::new(),
            shared: HashMap::new(),
            windows: HashMap::new(),
            projected_sources: HashSet::new(),
            upsert_sources: HashSet::new(),
            sources_that_may_stall: HashMap::new(),
            unrepeatable: HashMap::new(),
            join_keys: HashMap::new(),
            unsteady_subqueries: HashSet::new(),
            twins: HashMap::new(),
            filtered_by_keys: HashSet::new(),
            results_like_keys: HashMap::new(),
            keys_with_both_bounds: HashMap::new(),
            graph: Graph::default(),
            findings: Vec::new(),
        }
    }

    /// `identity` is whatever tells it from another operator of its kind on the same input.
    fn emit(&mut self, operator: Operator, identity: impl Hash) -> OperatorId {
        let identity = Fingerprint::of((operator.kind, &operator.inputs, identity));
        if let Some(&twin) = self.shared.get(&identity) {
            return twin;
        }
        let id = self.emit_unshared(operator);
        self.shared.insert(identity, id);
        id
    }

    fn emit_unshared(&mut self, mut operator: Operator) -> OperatorId {
        if let Some(of_kind) = trend::of_all_columns(&operator) {
            trend::set_all(&mut operator.row, of_kind);
        }
        let stored = operator.state.iter().flat_map(|state| &state.stores).flat_map(|store| &store.fields);
        if stored.into_iter().any(|field| field.name.text() == ALL_COLUMNS) {
            self.beyond(operator.span, "state that holds rows of a table whose schema is not known");
        }
        self.note_state_of_empty_query(&operator);
        self.budget.spend(operator.row.len());
        self.operators.push(operator);
        self.operators.len() - 1
    }

    fn expires(&self, lifetime: Lifetime) -> bool {
        match lifetime {
            Lifetime::Limited => true,
            Lifetime::Unlimited => false,
            Lifetime::OfPlatform => matches!(self.state_ttl, StateTtl::After(_)),
        }
    }

    fn beyond(&mut self, span: Span, what: &str) {
        self.graph.beyond.get_or_insert_with(|| (span, what.to_owned()));
    }

    fn doubt(&mut self, span: Span, what: &str, about: impl Hash) {
        self.graph.doubts.push(Doubt { span, what: what.to_owned(), about: Fingerprint::of(about) });
    }

    fn report(&mut self, rule: Rule, span: Span, message: impl Into<String>, hint: impl Into<String>) {
        self.findings.push(Finding::new(rule, span, message).hint(hint));
    }

    /// Whether `mark` is, or may be, that of a time attribute.
    fn require_time(&mut self, mark: Mark, span: Span, what: &str) -> bool {
        let is_time = mark.may_be_time();
        if !is_time {
            let hint = "use a column with a WATERMARK, or one made by PROCTIME(); an expression, a regular join or a plain GROUP BY turns it into an ordinary timestamp";
            self.report(Rule::TimeAttribute, span, format!("{what} needs a time attribute, and this is none"), hint);
        }
        is_time
    }

    /// Flink checks their time before a join, an aggregate or an offset has ended that attribute.
    fn check_current_watermarks<'v>(
        &mut self,
        values: impl IntoIterator<Item = &'v Scalar>,
        input: &Node,
        stream: &Stream,
    ) {
        for call in values.into_iter().flat_map(Scalar::walk) {
            if let Some(("CURRENT_WATERMARK", [time])) = call.as_function()
                && let time = interval::without_offset(time)
                && self.mark_of(stream, time) == Mark::Plain
                && !input.passes_on_time_attribute(time)
            {
                self.require_time(Mark::Plain, call.span, "CURRENT_WATERMARK");
            }
        }
    }

    fn require_inserts(&mut self, changes: Changes, span: Span, what: &str) {
        if let Changes::Updates(_, cause) = changes {
            self.report(
                Rule::NotInStreaming,
                span,
                format!("{what} cannot take the updates that {cause} gives"),
                "feed it only inserts, such as a kafka table or a window aggregate",
            );
        }
    }

    fn node(&mut self, node: &Node, needed: &Needed) -> Stream {
        let span = node.span;
        if !self.budget.affords(1 + needed.len(), span) {
            return self.opaque(&[], &[], "query", Updates::Unknown, span);
        }
        match &*node.op {
            Op::Scan { table, columns } => self.source(table, columns, span),
            Op::Watermark { input, time } => self.watermark(input, *time, needed),
            Op::Empty { columns, event_times } => self.nothing(columns, event_times, span),
            Op::Project { input, items } => {
                let items = items.iter().filter(|(column, _)| needed.contains(&column.id)).collect_vec();
                let keeps_the_order = items.iter().map(|(_, value)| value.as_column()).is_sorted_by(|a, b| a < b)
                    && items.iter().all(|(_, value)| value.as_column().is_some());
                let mut stream = self.node(input, &columns_in(items.iter().map(|(_, value)| value)));
                self.check_current_watermarks(items.iter().map(|(_, value)| value), input, &stream);
                let terms = total_size(items.iter().map(|(_, value)| value));
                for branch in &mut stream.0 {
                    if !self.budget.affords(terms, span) {
                        break;
                    }
                    branch.values = items.iter().map(|(column, value)| (column.id, branch.resolve(value))).collect();
                    branch.own_names.take_if(|names| !keeps_the_order || names.len() != items.len());
                }
                stream
            }
            Op::Filter { input, conjuncts } => {
                let mut stream = self.node(input, &(needed | &columns_in(conjuncts)));
                self.check_current_watermarks(conjuncts, input, &stream);
                self.note_filter_after_removal(input, &stream, conjuncts, span);
                let terms = total_size(conjuncts);
                for branch in &mut stream.0 {
                    if !self.budget.affords(terms, span) {
                        break;
                    }
                    let resolved = conjuncts.iter().map(|conjunct| branch.resolve(conjunct)).collect_vec();
                    branch.filter.extend(resolved);
                }
                stream
            }
            Op::Union { inputs, .. } => {
                let mut branches = Vec::new();
                for input in inputs {
                    let own_names = self.own_names_in_union(input);
                    let stream = self.node(input, needed);
                    for mut branch in stream.0 {
                        // A branch of an inner union keeps the names that it has there.
                        branch.own_names = own_names.clone().map(|names| branch.own_names.take().unwrap_or(names));
                        branches.push(branch);
                    }
                }
                Stream(branches)
            }
            Op::Join(join) => self.join(join, needed, span),
            Op::Aggregate(aggregate) => self.aggregate(aggregate, needed, span),
            Op::Window { input, window, bounds } => self.window_function(input, window, bounds, needed, span),
            Op::Over(over) => self.over(over, needed, span),
            Op::Sort { input, keys, limit } => self.sort(input, keys, limit.as_ref(), needed, span),
            Op::Unnest { input, array, columns, conjuncts, is_outer } => {
                self.unnest(input, array, columns, conjuncts, *is_outer, span)
            }
            Op::Match(pattern) => self.pattern(pattern, span),
            Op::Opaque { inputs, columns, what, updates } => self.opaque(inputs, columns, what, *updates, span),
        }
    }

    /// `None` if the input of a union needs a cast.
    fn own_names_in_union(&mut self, input: &Node) -> Option<Vec<Rc<str>>> {
        let Op::Project { input: query, items } = &*input.op else { return None };
        let columns = self.columns_of(query);
        is_plain_copy(items, &columns).then(|| columns.into_iter().map(|column| column.name).collect())
    }

    /// Counts as work, since each link of a chain lists the columns of all before it.
    fn columns_of(&mut self, node: &Node) -> Vec<Column> {
        let columns = node.columns();
        self.budget.spend(columns.len());
        columns
    }

    fn unpruned(&mut self, node: &Node) -> (Stream, Vec<Column>) {
        let columns = self.columns_of(node);
        (self.node(node, &columns.iter().map(|column| column.id).collect()), columns)
    }

    /// `node` with all its columns, for an operator that prunes nothing.
    fn whole(&mut self, node: &Node, span: Span) -> (Input, Vec<Column>) {
        let (stream, columns) = self.unpruned(node);
        (self.consume(&stream, &wanted(&columns, span), span), columns)
    }

    fn unnest(
        &mut self,
        input: &Node,
        array: &Scalar,
        elements: &[Column],
        conjuncts: &[Scalar],
        is_outer: bool,
        span: Span,
    ) -> Stream {
        let (input, columns) = self.whole(input, span);
        let ids = columns.iter().chain(elements).map(|column| Some(column.id)).collect_vec();
        let source = calc::meaning(&at_positions(array, &columns), &input.row);
        let element = |(position, column): (usize, &Column)| {
            Slot::new(
                column.name.clone(),
                column.data_type.kind.clone().nullable_if(column.data_type.nullable || is_outer),
                Meaning::of((source, position)),
            )
        };
        let mut row = input.row.iter().cloned().chain(elements.iter().enumerate().map(element)).collect_vec();
        trend::set_all(&mut row, trend::of_anything_from(&input.row));
        let all = [columns, elements.to_vec()].concat();
        let conditions =
            conjuncts.iter().map(|conjunct| calc::meaning(&at_positions(conjunct, &all), &row)).sorted().collect_vec();
        let identity = Meaning::of((source, conditions, is_outer));
        let operator =
            Operator { is_keyed: false, row, rows: input.rows.plus(identity), ..input.feeding(Kind::Unnest, span) };
        // Flink gives each UNNEST a variable of its own, so no two are equal.
        let id = self.emit_unshared(operator);
        self.stream(id, ids)
    }

    fn nothing(&mut self, columns: &[Column], event_times: &HashSet<ColumnId>, span: Span) -> Stream {
        let time = columns.iter().map(|column| column.id).find(|id| event_times.contains(id));
        let slot = |column: &Column| Slot {
            mark: if time == Some(column.id) { Mark::RowTime } else { Mark::Unknown },
            ..Slot::new(column.name.clone(), column.data_type.clone(), Meaning::unknown())
        };
        let id = self.emit_unshared(Operator::without_input(Kind::Nothing, span, columns.iter().map(slot).collect()));
        self.stream(id, columns.iter().map(|column| Some(column.id)))
    }

    fn opaque(
        &mut self,
        inputs: &[Node],
        columns: &[Column],
        what: &'static str,
        updates: Updates,
        span: Span,
    ) -> Stream {
        self.beyond(span, &format!("this {what}"));
        if updates == Updates::Always {
            let edit = "no hint reaches it; write it as a join or an aggregate, which can take one";
            self.warn_of_growing_state(
                Lifetime::OfPlatform,
                span,
                &format!("this {what} keeps state for all of its input"),
                edit,
            );
        }
        let inputs = inputs.iter().map(|input| self.whole(input, span).0).collect_vec();
        let of_inputs = inputs.iter().fold(Changes::Inserts, |changes, input| changes.and(input.changes));
        let changes = match updates {
            Updates::Always => Changes::Updates(span, what),
            Updates::AsItsInputs => of_inputs,
            Updates::Unknown => Changes::Unknown,
        };
        let mark = if inputs.is_empty() && updates == Updates::AsItsInputs { Mark::Plain } else { Mark::Unknown };
        let row = columns
            .iter()
            .map(|column| Slot { mark, ..Slot::new(column.name.clone(), column.data_type.clone(), Meaning::unknown()) })
            .collect();
        let inputs = inputs.into_iter().flat_map(|input| input.from).collect();
        let id = self.emit_unshared(Operator {
            inputs,
            is_keyed: true,
            changes,
            ..Operator::without_input(Kind::Opaque, span, row)
        });
        self.stream(id, columns.iter().map(|column| Some(column.id)))
    }
}

/// `value` in terms of a row that has `columns`.
fn at_positions(value: &Scalar, columns: &[Column]) -> Scalar {
    value.replace(&mut |part| {
        let id = part.as_column()?;
        Some(match columns.iter().position(|column| column.id == id) {
            Some(position) => Scalar::new(Form::Column(position), part.data_type.clone(), part.span),
            None => Scalar::unknown(part.span),
        })
    })
}

/// Where those of `values` that are columns stand among `columns`.
fn positions_of<'v>(values: impl IntoIterator<Item = &'v Scalar>, columns: &[Column]) -> Vec<usize> {
    values.into_iter().filter_map(|value| at_positions(value, columns).as_column()).collect()
}
