//! The FROM clause: tables, joins and UNNEST.

use std::collections::HashMap;
use std::rc::Rc;

use super::correlation::{OuterRow, limit_is_correlated};
use super::expr::{Clause, Place};
use super::hints::lifetime;
use super::scope::{Relation, Scope};
use super::{Analyser, operators, subquery};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::sql::Role;
use crate::sql::ast::{self, ColumnKind, Expr, JoinCondition, JoinKind, Name, RelationKind, Select, TableName};
use crate::sql::limits::Limit;
use crate::sql::logical::{ALL_COLUMNS, Column, Join, Node, Op, Updates};
use crate::sql::operation::Operation;
use crate::sql::scalar::Scalar;
use crate::sql::tables::kafka::Metadata;
use crate::sql::tables::{Origin, Table};
use crate::sql::types::{DataType, Kind};

/// The places of the relations on the left and on the right of a join.
type Sides = [std::ops::Range<usize>; 2];

impl<'a> Analyser<'a> {
    pub(super) fn from(&mut self, from: &'a ast::From, select: &'a Select, scope: &mut Scope) -> Node {
        let start = scope.relation_count();
        let mut node = self.add_relation(&from.first, select, scope);
        if let Some(time) = self.version_time(&from.first, scope) {
            self.error_with_hint(
                Rule::NotInStreaming,
                time.span,
                "FOR SYSTEM_TIME belongs on the right side of a join",
                "swap the two tables",
            );
        }
        // A comma binds less tightly than JOIN, so what stands before it is no part of a later join's left side.
        let mut after_comma = start;
        for (position, join) in from.joins.iter().enumerate() {
            if !self.budget.allows(Limit::PlanDepth, node.depth, join.right.span) {
                break;
            }
            let middle = scope.relation_count();
            if matches!(join.condition, JoinCondition::None) {
                after_comma = middle;
            }
            if let RelationKind::Unnest { arrays, with_ordinality } = &join.right.kind {
                node = self.unnest(node, join, arrays, *with_ordinality, scope);
                continue;
            }
            let as_of = self.version_time(&join.right, scope);
            let left_row = OuterRow { last_column: self.columns };
            let right = self.add_relation(&join.right, select, scope);
            let is_lateral = matches!(join.right.kind, RelationKind::Subquery { lateral: true, .. });
            // After SELECT DISTINCT, Flink makes a Top-N of it.
            if is_lateral && !is_aggregate(&node) && left_row.is_read_below_a_limit(&right) {
                self.report(limit_is_correlated(join.right.span));
            }
            if as_of.is_some() || is_lateral && !left_row.columns_in(&right).is_empty() {
                self.require_left_to_lead(join);
            }
            self.require_unique_join_columns(join, [after_comma..middle, middle..scope.relation_count()], scope);
            let (conjuncts, subqueries) =
                self.join_condition(join, [start..middle, middle..scope.relation_count()], scope);
            if !subqueries.is_empty() {
                // Attaching them copies the columns so far.
                self.budget.spend(scope.columns().count());
            }
            if matches!(join.kind, JoinKind::Right | JoinKind::Full) {
                scope.pad(start..middle);
            }
            if matches!(join.kind, JoinKind::Left | JoinKind::Full) {
                scope.pad(middle..scope.relation_count());
            }
            let left_name = if position == 0 { name_of(&from.first) } else { None };
            let lifetimes = [lifetime(select, left_name), lifetime(select, name_of(&join.right))];
            node = Node::new(
                join.right.span,
                Op::Join(Join {
                    sides: [subquery::attach(node, subqueries), right],
                    kind: join.kind,
                    conjuncts,
                    as_of,
                    lifetimes,
                }),
            );
        }
        node
    }

    /// The time after `FOR SYSTEM_TIME AS OF`. A constant one asks the catalog for the table's definition at that
    /// time, and a temporary table has only one.
    fn version_time(&mut self, relation: &'a ast::Relation, scope: &Scope) -> Option<Scalar> {
        let RelationKind::Table { as_of: Some(written), .. } = &relation.kind else { return None };
        let time = self.expr(written, &mut Place::in_clause(scope, Clause::ForSystemTime));
        if time.is_constant() && matches!(time.kind(), Kind::Timestamp(_)) { None } else { Some(time) }
    }

    /// For a join whose right side is worked out for each row on the left.
    fn require_left_to_lead(&mut self, join: &ast::Join) {
        if matches!(join.kind, JoinKind::Right | JoinKind::Full) {
            let message = "this side depends on the left one, so the join cannot be RIGHT or FULL";
            self.error_with_hint(Rule::NotInStreaming, join.right.span, message, "write JOIN or LEFT JOIN");
        }
    }

    fn require_unique_join_columns(&mut self, join: &ast::Join, sides: Sides, scope: &Scope) {
        for name in shared_names(join, sides.clone(), scope) {
            if sides.iter().any(|side| scope.named(&name.text, side.clone()).nth(1).is_some()) {
                let message = format!("one side of this join has more than one column `{}`", name.text);
                self.error_with_hint(Rule::AmbiguousColumn, name.span, message, "write the condition with ON");
            }
        }
    }

    fn join_condition(
        &mut self,
        join: &'a ast::Join,
        [left, right]: Sides,
        scope: &mut Scope,
    ) -> (Vec<Scalar>, Vec<subquery::Subquery>) {
        scope.merged_have_names = matches!(join.condition, JoinCondition::Using(_));
        if let JoinCondition::On(condition) = &join.condition {
            let mut place = Place::in_clause(scope, Clause::On);
            return (self.condition(condition, &mut place), place.subqueries);
        }
        let names = shared_names(join, [left.clone(), right.clone()], scope);
        let mut conjuncts = Vec::new();
        for name in names {
            let [a, b] = [left.clone(), right.clone()].map(|side| {
                let unknown = || scope.named(ALL_COLUMNS, side.clone()).next().map(|_| Scalar::unknown(name.span));
                scope.named(&name.text, side.clone()).next().map(|column| column.at(name.span)).or_else(unknown)
            });
            let (Some(a), Some(b)) = (a, b) else {
                self.error_with_hint(
                    Rule::UnknownColumn,
                    name.span,
                    format!("`{}` is not on both sides of this join", name.text),
                    "write the condition with ON",
                );
                continue;
            };
            let checked = operators::compare(&a, &b, Kind::equates_with)
                .map(|()| Scalar::condition(Operation::Equal, vec![a.clone(), b.clone()]));
            conjuncts.push(self.or_unknown(checked));
            let merged = match join.kind {
                JoinKind::Right | JoinKind::Full => {
                    Scalar::call(Operation::Coalesce, vec![a.clone(), b], a.kind().clone().nullable(), name.span)
                }
                _ => a,
            };
            scope.merged.retain(|(earlier, _)| **earlier != name.text);
            scope.merged.push((name.text.as_str().into(), merged));
        }
        (conjuncts, Vec::new())
    }

    fn add_relation(&mut self, relation: &'a ast::Relation, select: &'a Select, scope: &mut Scope) -> Node {
        if let RelationKind::Joined(from) = &relation.kind {
            return self.from(from, select, scope);
        }
        let (node, columns) = self.relation(relation, scope);
        self.bring_into_scope(relation, columns, scope);
        node
    }

    fn bring_into_scope(&mut self, relation: &ast::Relation, mut columns: Vec<Column>, scope: &mut Scope) {
        if let Some(alias) = &relation.alias {
            columns = self.renamed(columns, alias);
        }
        if let Err(finding) = scope.add(Relation { alias: name_of(relation).cloned(), columns }) {
            self.report(finding);
        }
    }

    pub(super) fn relation(&mut self, relation: &'a ast::Relation, scope: &Scope) -> (Node, Vec<Column>) {
        let span = relation.span;
        let node = match &relation.kind {
            RelationKind::Table { table, .. } => return self.table(table),
            RelationKind::Subquery { query, lateral: false } => self.query(query, scope.outer),
            RelationKind::Subquery { query, lateral: true } => {
                let inner = self.query(query, Some(scope));
                Node::new(
                    span,
                    Op::Opaque {
                        columns: inner.columns(),
                        inputs: vec![inner],
                        what: "LATERAL subquery",
                        updates: Updates::Unknown,
                    },
                )
            }
            RelationKind::Function(call) => return self.table_function(call, scope),
            RelationKind::Unnest { arrays, with_ordinality } => {
                let (_, columns) = self.elements(arrays, *with_ordinality, span, scope);
                Node::new(
                    span,
                    Op::Opaque {
                        inputs: Vec::new(),
                        columns,
                        what: "UNNEST of a constant",
                        updates: Updates::AsItsInputs,
                    },
                )
            }
            RelationKind::Match { input, clause } => self.match_recognize(input, clause, scope),
            RelationKind::Pivot(input) => {
                self.relation(input, scope);
                self.unknown_relation(span)
            }
            RelationKind::Joined(_) => self.unknown_relation(span),
        };
        let columns = node.columns();
        (node, columns)
    }

    pub(super) fn unknown_relation(&mut self, span: Span) -> Node {
        Node::new(
            span,
            Op::Opaque {
                inputs: Vec::new(),
                columns: vec![self.column(ALL_COLUMNS, Kind::Unknown.nullable())],
                what: "table expression",
                updates: Updates::Unknown,
            },
        )
    }

    pub(super) fn table(&mut self, mention: &TableName) -> (Node, Vec<Column>) {
        if !self.budget.affords(0, mention.name.span) {
            return (self.unknown_relation(mention.name.span), Vec::new());
        }
        if mention.path.is_empty()
            && let Some(planned) = self.use_cte(&mention.name)
        {
            return planned;
        }
        let table = self.use_table(mention, Role::Consume);
        let node = self.scan(&table, mention.name.span);
        let columns = node.columns();
        self.record_table(&table, |recorder, facts| recorder.table(facts, &mention.name, &columns));
        (node, columns)
    }

    /// The stored columns, and above them the table as it is declared.
    fn scan(&mut self, table: &Rc<Table>, span: Span) -> Node {
        if table.origin == Origin::Unknown {
            return Node::new(
                span,
                Op::Scan { table: Rc::clone(table), columns: vec![self.column(ALL_COLUMNS, Kind::Unknown.nullable())] },
            );
        }
        let mut stored: Vec<Column> =
            table.physical().map(|(name, data_type)| self.column(name.text.as_str(), data_type.clone())).collect();
        let mut values: HashMap<Rc<str>, Scalar> =
            stored.iter().map(|column| (Rc::clone(&column.name), column.at(span))).collect();
        for column in &table.columns {
            let ColumnKind::Metadata { data_type, key, .. } = &column.kind else { continue };
            let delivered = Metadata::named(key).map(Metadata::data_type);
            let read = self.column(column.name.text.as_str(), delivered.unwrap_or(Kind::Unknown.nullable()));
            values.insert(
                Rc::clone(&read.name),
                if read.data_type == *data_type { read.at(span) } else { read.at(span).cast(data_type.clone()) },
            );
            stored.push(read);
        }
        let computed = self.computed.get(&table.name.text).cloned().unwrap_or_default();
        let mut items = Vec::new();
        for name in table.columns.iter().map(|column| column.name.text.as_str()) {
            let stand_in = |part: &Scalar| values.get(computed.inputs.get(&part.as_column()?)?).cloned();
            let value = match computed.values.get(name) {
                Some(value) if self.budget.affords(value.size, span) => value.replace(&mut { stand_in }),
                _ => values.get(name).cloned().unwrap_or_else(|| Scalar::unknown(span)),
            };
            items.push((self.column(name, value.data_type.clone()), value));
        }
        let is_as_stored =
            items.iter().map(|(_, value)| value.as_column()).eq(stored.iter().map(|column| Some(column.id)));
        let mut node = Node::new(span, Op::Scan { table: Rc::clone(table), columns: stored });
        if !is_as_stored {
            node.project(items);
        }
        let time = table
            .watermark
            .as_ref()
            .and_then(|watermark| node.columns().into_iter().find(|column| *column.name == watermark.column.text));
        match time {
            Some(time) => Node::new(span, Op::Watermark { input: node, time: time.id }),
            None => node,
        }
    }

    fn unnest(
        &mut self,
        input: Node,
        join: &'a ast::Join,
        arrays: &'a [Expr],
        with_ordinality: bool,
        scope: &mut Scope,
    ) -> Node {
        let (span, start) = (join.right.span, scope.relation_count());
        let (array, mut columns) = self.elements(arrays, with_ordinality, span, scope);
        if let ([only], Some(alias)) =
            (columns.as_mut_slice(), join.right.alias.as_ref().filter(|alias| alias.columns.is_empty()))
            && only.name.starts_with("EXPR$")
        {
            only.name = alias.name.text.as_str().into();
        }
        if array.columns().next().is_some() {
            self.require_left_to_lead(join);
        }
        self.bring_into_scope(&join.right, columns.clone(), scope);
        let (conjuncts, _) = self.join_condition(join, [0..start, start..start + 1], scope);
        let is_outer = join.kind != JoinKind::Inner;
        if is_outer {
            scope.pad(start..start + 1);
            if let Some(condition) =
                conjuncts.iter().find(|conjunct| conjunct.columns().any(|id| columns.iter().all(|own| own.id != id)))
            {
                let message = "the condition of an outer join with UNNEST can read only its elements";
                self.error_with_hint(
                    Rule::NotInStreaming,
                    condition.span,
                    message,
                    "write ON TRUE, and filter with WHERE",
                );
            }
        }
        Node::new(span, Op::Unnest { input, array, columns, conjuncts: Vec::new(), is_outer }).filter(conjuncts)
    }

    fn elements(
        &mut self,
        arrays: &'a [Expr],
        with_ordinality: bool,
        span: Span,
        scope: &Scope,
    ) -> (Scalar, Vec<Column>) {
        let values = self.exprs(arrays, &mut Place::in_clause(scope, Clause::Unnest));
        if with_ordinality {
            self.error_with_hint(
                Rule::NotInStreaming,
                span,
                "Flink 1.20 has no UNNEST … WITH ORDINALITY",
                "remove it; ARRAY_POSITION gives an element's place",
            );
        }
        let array = match values.as_slice() {
            [only] if !with_ordinality => only.clone(),
            _ => Scalar::unknown(span),
        };
        let parts: Vec<(&str, DataType)> = match array.kind() {
            Kind::Array(element) | Kind::Multiset(element) => match &element.kind {
                Kind::Row(fields) => {
                    fields.iter().map(|field| (field.name.as_str(), field.data_type.clone())).collect()
                }
                Kind::Unknown => vec![(ALL_COLUMNS, Kind::Unknown.nullable())],
                _ => vec![("EXPR$0", DataType::clone(element))],
            },
            Kind::Map(key, value) => vec![("KEY", DataType::clone(key)), ("VALUE", DataType::clone(value))],
            other => {
                if other.is_known() {
                    self.error_with_hint(
                        Rule::FunctionArguments,
                        array.span,
                        format!("UNNEST wants an array or a map, and gets {other}"),
                        "SPLIT(text, ',') makes an array of a string",
                    );
                }
                vec![(ALL_COLUMNS, Kind::Unknown.nullable())]
            }
        };
        let columns = parts.into_iter().map(|(name, data_type)| self.column(name, data_type)).collect();
        (array, columns)
    }
}

/// The columns that USING lists, or that a NATURAL join finds on both sides.
fn shared_names(join: &ast::Join, [left, right]: Sides, scope: &Scope) -> Vec<Name> {
    match &join.condition {
        JoinCondition::None | JoinCondition::On(_) => Vec::new(),
        JoinCondition::Using(names) => names.clone(),
        JoinCondition::Natural => {
            let shared = scope
                .columns_of(right)
                .filter(|column| !column.stands_for_all() && scope.named(&column.name, left.clone()).next().is_some());
            shared.map(|column| Name { text: column.name.to_string(), span: join.right.span }).collect()
        }
    }
}

fn is_aggregate(node: &Node) -> bool {
    match &*node.op {
        Op::Project { input, .. } => is_aggregate(input),
        other => matches!(other, Op::Aggregate(_)),
    }
}

/// What qualifies the relation's columns.
pub fn name_of(relation: &ast::Relation) -> Option<&Name> {
    let own = if let RelationKind::Table { table, .. } = &relation.kind { Some(&table.name) } else { None };
    relation.alias.as_ref().map(|alias| &alias.name).or(own)
}
