//! INSERT: the query's columns against the sink's.

use std::collections::HashMap;

use super::{Analyser, unnest_fault};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::base::text::{count, quoted_list, suggest};
use crate::sql::ast::{self, Name};
use crate::sql::logical::{Column, Insert, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::scalar::{Form, Scalar};
use crate::sql::tables::avro_values::{self, Definitions};
use crate::sql::tables::{Origin, Part, Table, delivery};
use crate::sql::types::DataType;
use crate::sql::{Finding, Role};

type Target<'t> = (&'t Name, &'t DataType);

impl<'a> Analyser<'a> {
    pub(super) fn insert(&mut self, insert: &'a ast::Insert) {
        let errors = self.errors;
        let span = insert.table.name.span;
        let sink = self.use_table(&insert.table, Role::Produce);
        self.record_table(&sink, |recorder, facts| recorder.table(facts, &insert.table.name, []));
        self.claim_transactional_prefix(&sink, span);
        let query = self.query(&insert.query, None);
        let sink_width = sink.written().count();
        if !self.budget.affords(sink_width, span) {
            return;
        }
        if let Some(cte) = insert.query.with.first()
            && !insert.columns.is_empty()
        {
            self.error_with_hint(
                Rule::NotInStreaming,
                cte.alias.name.span,
                "Flink cannot combine a column list with WITH",
                "select every column in the sink's order, or move the WITH into a subquery",
            );
        }
        if !insert.columns.is_empty()
            && let Some(star) = miscounted_star(&insert.query.body, insert.columns.len())
        {
            let message = "beside a column list, Flink counts a `*` as one column";
            self.error_with_hint(Rule::ColumnCount, star, message, "write out the columns, or drop the list");
        }
        let columns = query.columns();
        let mut values: Vec<Scalar> =
            columns.iter().enumerate().map(|(position, column)| column.at(span_of_column(&query, position))).collect();
        if sink.origin != Origin::Unknown
            && let Some(targets) = self.targets(&sink, &insert.columns)
            && !columns.iter().any(Column::stands_for_all)
        {
            self.match_columns(&sink, &targets, &columns, &values, span);
            let mut pairs = values.iter().zip(&targets);
            if let Some(fault) = pairs.find_map(|(value, (_, wanted))| unnest_fault::check(&query, value, &wanted.kind))
            {
                self.report(fault);
            }
            let mut given: HashMap<&str, Scalar> =
                targets.iter().map(|(name, _)| name.text.as_str()).zip(values).collect();
            let null = |data_type: &DataType| Scalar::null(data_type.clone(), span);
            values = sink
                .written()
                .map(|(name, data_type)| given.remove(name.text.as_str()).unwrap_or_else(|| null(data_type)))
                .collect();
            self.check_avro_values(&sink, insert, &query, &values);
        } else if insert.columns.is_empty() {
            self.check_avro_values(&sink, insert, &query, &vec![Scalar::unknown(span); sink_width]);
        }
        if self.errors == errors {
            self.out.inserts.push(Insert { sink, span, query, values });
        }
    }

    /// Each INSERT has a producer of its own, even where two write to one table.
    fn claim_transactional_prefix(&mut self, sink: &Table, span: Span) {
        let Some(prefix) = delivery::transactional_prefix(sink) else { return };
        let table = &sink.name.text;
        let (message, hint) = match self.transactional_prefixes.get(&prefix.text) {
            None => {
                self.transactional_prefixes.insert(prefix.text.clone(), table.clone());
                return;
            }
            Some(first) if first == table => (
                format!("two INSERTs write to `{table}` with one transactional prefix, so each aborts the other"),
                "join them with UNION ALL, or give this one /*+ OPTIONS('sink.transactional-id-prefix' = '…') */",
            ),
            Some(first) => (
                format!("`{table}` has the transactional prefix of `{first}`, so each aborts the other"),
                "give it a 'sink.transactional-id-prefix' of its own",
            ),
        };
        self.error_with_hint(Rule::SharedTransactionalPrefix, span, message, hint);
    }

    /// `values` has one for each column that the sink writes.
    fn check_avro_values(&mut self, sink: &Table, insert: &ast::Insert, query: &Node, values: &[Scalar]) {
        let Some(schemas) = self.sink_schemas.get(&sink.name.text) else { return };
        for (part, schema) in schemas.iter().filter(|(_, schema)| avro_values::has_unwritable_type(schema)) {
            let mut definitions = Definitions::of(query);
            add_literals_of_values(&mut definitions, &insert.query.body, query);
            let prefix = if *part == Part::Key { sink.option("key.fields-prefix").unwrap_or_default() } else { "" };
            let by_field: Vec<(&str, &Scalar)> = sink
                .written()
                .zip(values)
                .filter_map(|((name, _), value)| Some((name.text.strip_prefix(prefix)?, value)))
                .collect();
            self.out.findings.extend(avro_values::check(sink, schema, &by_field, &definitions));
        }
    }

    /// The sink's columns in the order in which the query fills them.
    fn targets<'t>(&mut self, sink: &'t Table, listed: &[Name]) -> Option<Vec<Target<'t>>> {
        if listed.is_empty() {
            return Some(sink.written().collect());
        }
        let (errors, mut targets) = (self.errors, Vec::new());
        let mut left: indexmap::IndexMap<&str, Option<Target>> =
            sink.written().map(|target| (target.0.text.as_str(), Some(target))).collect();
        for name in listed {
            match left.get_mut(name.text.as_str()).map(Option::take) {
                Some(Some(target)) => targets.push(target),
                Some(None) => self.error_with_hint(
                    Rule::DuplicateName,
                    name.span,
                    format!("`{}` is listed twice", name.text),
                    "remove one",
                ),
                None if sink.columns.iter().any(|column| column.name.text == name.text) => {
                    self.error_with_hint(
                        Rule::Metadata,
                        name.span,
                        format!("`{}` is computed or VIRTUAL, so it cannot be written", name.text),
                        "leave it out",
                    );
                }
                None => {
                    let finding = Finding::new(
                        Rule::UnknownColumn,
                        name.span,
                        format!("`{}` has no column `{}`", sink.name.text, name.text),
                    );
                    self.report(finding.maybe_hint(suggest(&name.text, left.keys().copied())));
                }
            }
        }
        if self.errors == errors
            && let Some((name, _)) = left.values().flatten().find(|(_, data_type)| !data_type.nullable)
        {
            self.error_with_hint(
                Rule::ColumnCount,
                listed[0].span,
                format!("`{}` cannot be NULL, and gets no value", name.text),
                "add it to the column list",
            );
        }
        (self.errors == errors).then_some(targets)
    }

    fn match_columns(&mut self, sink: &Table, targets: &[Target], columns: &[Column], values: &[Scalar], span: Span) {
        let table = &sink.name.text;
        if columns.len() != targets.len() {
            let message =
                format!("the query gives {}, and `{table}` takes {}", count(columns.len(), "column"), targets.len());
            return self.error_with_hint(
                Rule::ColumnCount,
                span,
                message,
                format!("it takes {}, in this order", quoted_list(targets.iter().map(|(name, _)| &name.text))),
            );
        }
        let positions: HashMap<&str, usize> =
            targets.iter().enumerate().map(|(position, (name, _))| (name.text.as_str(), position)).collect();
        for (position, ((name, data_type), value)) in targets.iter().zip(values).enumerate() {
            let (own, wanted) = (value.kind(), &data_type.kind);
            let namesake = positions
                .get(&*columns[position].name)
                .copied()
                .filter(|other| *other != position && *columns[*other].name != targets[*other].0.text);
            if !own.fits(wanted) {
                let hint = if namesake.is_some() {
                    "columns go by position, not by name; check their order".to_owned()
                } else {
                    format!("write CAST(… AS {wanted}), or change the column")
                };
                self.error_with_hint(
                    Rule::ColumnType,
                    value.span,
                    format!("`{table}.{}` is {wanted}, and gets {own}", name.text),
                    hint,
                );
            } else if let Some(other) = namesake.filter(|other| {
                *other > position
                    && positions.contains_key(&*columns[*other].name)
                    && targets[*other].1.kind.fits(wanted)
            }) {
                let message = format!(
                    "`{}` goes into `{}`, and `{}` into `{}`",
                    columns[position].name, name.text, columns[other].name, targets[other].0.text
                );
                self.error(Rule::SwappedColumns, value.span, message);
            }
        }
    }
}

/// Flink compares a column list with each select list before it has written out any `*`.
fn miscounted_star(body: &ast::Body, listed: usize) -> Option<Span> {
    match body {
        ast::Body::Select(select) if select.items.len() != listed => select.items.iter().find_map(|item| match item {
            ast::Item::Star { span, .. } => Some(*span),
            ast::Item::Expr { .. } => None,
        }),
        ast::Body::Select(_) | ast::Body::Values(_) => None,
        ast::Body::Query(query) => miscounted_star(&query.body, listed),
        ast::Body::Set { branches, .. } => branches.iter().find_map(|branch| miscounted_star(branch, listed)),
    }
}

/// The logical plan does not keep the rows of a VALUES.
fn add_literals_of_values(definitions: &mut Definitions, body: &ast::Body, query: &Node) {
    let ast::Body::Values(rows) = body else { return };
    let columns = query.columns();
    for row in rows {
        let cells = match row.as_slice() {
            [only] => only.as_call(Operation::Row.spelling()).map_or(row, |call| &call.args),
            _ => row,
        };
        for (column, cell) in columns.iter().zip(cells) {
            let value = match &cell.kind {
                ast::ExprKind::Literal(literal) => {
                    Scalar::new(Form::Literal(literal.clone()), column.data_type.clone(), cell.span)
                }
                _ => Scalar::unknown(cell.span),
            };
            definitions.add(column.id, value);
        }
    }
}

/// Where a query's column is written.
pub fn span_of_column(node: &Node, position: usize) -> Span {
    match &*node.op {
        Op::Project { input, items } => match (&*input.op, items.get(position)) {
            (Op::Sort { input, .. }, _) => span_of_column(input, position),
            (_, Some((_, value))) if value.span != input.span => value.span,
            _ => span_of_column(input, position),
        },
        Op::Aggregate(distinct) => distinct.keys.get(position).map_or(node.span, |(_, value)| value.span),
        Op::Union { inputs, .. } => inputs.first().map_or(node.span, |first| span_of_column(first, position)),
        _ => node.span,
    }
}
