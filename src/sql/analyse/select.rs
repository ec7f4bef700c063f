//! One SELECT, clause by clause.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::expr::{Clause, Place};
use super::from::name_of;
use super::grouping::{Grouping, window_property};
use super::hints::lifetime;
use super::scope::{self, Relation, Scope};
use super::{Analyser, operators};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::base::text::suggest;
use crate::sql::Finding;
use crate::sql::ast::{self, ExprKind, Item, Name, Select};
use crate::sql::limits::{self, Limit};
use crate::sql::logical::{ALL_COLUMNS, Aggregate, AggregateCall, Column, Lifetime, Node, Op, SortKey, Updates};
use crate::sql::scalar::Scalar;
use crate::sql::types::Kind;

/// A value in the select list, with its name.
type Selected = (Rc<str>, Scalar);

impl<'a> Analyser<'a> {
    /// `order` may name the select list's columns, or the input's.
    pub(super) fn select(
        &mut self,
        select: &'a Select,
        order: &'a [ast::SortKey],
        outer: Option<&Scope>,
    ) -> (Node, Vec<SortKey>) {
        let span = select.span;
        let mut scope = Scope::within(outer);
        let mut node = self.filtered_input(select, &mut scope);

        let grouping = self.grouping(&select.group_by, &scope);
        let is_grouped = !grouping.keys.is_empty()
            && grouping.sets.as_ref().is_none_or(|sets| sets.iter().all(|set| !set.is_empty()))
            || grouping.window.is_some();
        let mut place = Place {
            allows_over: true,
            has_group_by: !select.group_by.is_empty(),
            is_grouped,
            named_windows: &select.windows,
            ..Place::new(&scope)
        };
        let mut values = self.items(&select.items, &mut place);
        let selected = values.len();
        let lineages = self.recorder.as_ref().map(|recorder| recorder.lineages_of(&select.items, by_name(&values)));
        let mut sort_positions = Vec::new();
        for key in order {
            sort_positions.push(self.sort_position(key, &mut values, &mut place));
        }
        place.allows_over = false;
        let mut having = match &select.having {
            Some(having) => self.condition(having, &mut place),
            None => Vec::new(),
        };
        let Place { aggregates, counted_as_rows, mut overs, subqueries, .. } = place;

        let only_table =
            select.from.as_ref().filter(|from| from.joins.is_empty()).and_then(|from| name_of(&from.first));
        let lifetime = lifetime(select, only_table);
        if !select.group_by.is_empty() || !aggregates.is_empty() || select.having.is_some() {
            let ungrouped: HashSet<_> = scope.columns().map(|column| column.id).collect();
            let in_overs = overs.iter_mut().flat_map(|over| over.operands_mut());
            for value in values.iter_mut().map(|(_, value)| value).chain(&mut having).chain(in_overs) {
                *value = self.regroup(value, &grouping, &ungrouped, &scope);
            }
            let at = select.group_by.first().map_or(span, |key| key.span);
            node = Node::new(
                at,
                Op::Aggregate(Aggregate {
                    lifetime,
                    counted_as_rows,
                    ..aggregate_of(node, grouping, aggregates, &values)
                }),
            );
        } else if let Some(stray) =
            values.iter().flat_map(|(_, value)| value.walk()).find(|part| window_property(part).is_some())
        {
            self.stray_property(stray);
        }
        node = self.filter_with_subqueries(node, having, subqueries);

        let mut items = Vec::new();
        for (name, value) in values {
            items.push((self.column(name, value.data_type.clone()), value));
        }
        if let Some((recorder, lineages)) = self.recorder.as_mut().zip(lineages) {
            recorder.pass_on(items.iter().map(|(column, _)| column), lineages);
        }
        node = self.add_overs(node, overs);
        let mut keys = Vec::new();
        for (key, position) in order.iter().zip(sort_positions) {
            let (column, value) = &items[position];
            keys.push(SortKey { value: column.at(value.span), direction: key.direction });
        }
        if select.distinct {
            items.truncate(selected);
            return (Node::new(span, Op::Aggregate(Aggregate { lifetime, ..Aggregate::distinct(node, items) })), keys);
        }
        // What is only sorted by has no name.
        for (column, _) in &mut items[selected..] {
            column.name = "".into();
        }
        (Node::new(span, Op::Project { input: node, items }), keys)
    }

    /// FROM and WHERE.
    fn filtered_input(&mut self, select: &'a Select, scope: &mut Scope) -> Node {
        let span = select.span;
        let mut node = match &select.from {
            Some(from) => self.from(from, select, scope),
            None => Node::new(
                span,
                Op::Opaque {
                    inputs: Vec::new(),
                    columns: Vec::new(),
                    what: "SELECT without FROM",
                    updates: Updates::AsItsInputs,
                },
            ),
        };
        self.check_hints(select, scope);
        if let Some((name, _)) =
            itertools::Itertools::duplicates_by(select.windows.iter(), |(name, _)| &name.text).next()
        {
            self.error(Rule::DuplicateName, name.span, format!("the window `{}` is defined twice", name.text));
        }
        if let Some(filter) = &select.filter {
            let merged = std::mem::take(&mut scope.merged);
            let mut place = Place::in_clause(scope, Clause::Where);
            let conjuncts = self.condition(filter, &mut place);
            node = self.filter_with_subqueries(node, conjuncts, place.subqueries);
            scope.merged = merged;
        }
        node
    }

    fn items(&mut self, items: &'a [Item], place: &mut Place<'a, '_>) -> Vec<Selected> {
        let mut values: Vec<Selected> = Vec::new();
        let mut names = TakenNames::default();
        for item in items {
            let span = match item {
                Item::Expr { expr, .. } => expr.span,
                Item::Star { span, .. } => *span,
            };
            match item {
                Item::Expr { expr, alias } => {
                    let mut value = self.expr(expr, place);
                    if *value.kind() == Kind::Null {
                        value = self.or_unknown(Err(operators::bare_null(value.span)));
                    }
                    if alias.is_some() {
                        self.refuse_renamed_join_column(expr, place.scope);
                    }
                    let name: Rc<str> = match alias.as_ref().or(own_name(expr)) {
                        Some(name) => name.text.as_str().into(),
                        None => format!("EXPR${}", values.len()).into(),
                    };
                    names.taken.insert(Rc::clone(&name));
                    values.push((name, value));
                }
                Item::Star { qualifier, .. } => {
                    let all = self.star(qualifier, span, place.scope);
                    if let Some(recorder) = &mut self.recorder {
                        recorder.star(span, by_name(&all));
                    }
                    for (name, value) in all {
                        if !self.budget.affords(limits::terms_for_text(name.len()), span) {
                            break;
                        }
                        values.push((names.take_like(name), value));
                    }
                }
            }
            if !self.budget.allows(Limit::SelectedColumns, values.len(), span) {
                return vec![(ALL_COLUMNS.into(), Scalar::unknown(span))];
            }
        }
        values
    }

    /// Flink merges the two columns of USING wherever they are selected, except directly before an alias.
    fn refuse_renamed_join_column(&mut self, expr: &ast::Expr, scope: &Scope) {
        if let ExprKind::Column(path) = &expr.kind
            && let [name] = path.as_slice()
            && scope.is_merged(&name.text)
        {
            let message = format!("with an alias, `{}` is ambiguous in spite of USING", name.text);
            self.error_with_hint(Rule::AmbiguousColumn, name.span, message, "put its table's name before it");
        }
    }

    /// Flink writes `*` out as names, and then cannot tell two columns of one name apart.
    fn refuse_twins_under_star(&mut self, qualifier: &[Name], span: Span, scope: &Scope) {
        let is_covered = |relation: &&Relation| match (qualifier.last(), &relation.alias) {
            (None, _) => true,
            (Some(wanted), alias) => alias.as_ref().is_some_and(|alias| alias.text == wanted.text),
        };
        for relation in scope.relations().iter().filter(is_covered) {
            let named = relation.columns.iter().filter(|column| !column.name.is_empty() && !column.stands_for_all());
            if let Some(twin) = itertools::Itertools::duplicates_by(named, |column| &column.name).next() {
                let message = format!("this `*` covers two columns called `{}`", twin.name);
                return self.error_with_hint(Rule::AmbiguousColumn, span, message, "give one an alias in the subquery");
            }
        }
    }

    fn star(&mut self, qualifier: &[Name], span: Span, scope: &Scope) -> Vec<Selected> {
        self.refuse_twins_under_star(qualifier, span, scope);
        let value = |column: &Column| (Rc::clone(&column.name), column.at(span));
        let Some(last) = qualifier.last() else {
            let others = scope.columns().filter(|column| scope.merged.iter().all(|(name, _)| *name != column.name));
            return scope.merged.iter().cloned().chain(others.map(value)).collect();
        };
        if let Some(relation) = scope.relation(&last.text) {
            return relation.columns.iter().map(value).collect();
        }
        let unknown = || {
            Finding::new(Rule::UnknownTable, last.span, format!("nothing in this FROM is called `{}`", last.text))
                .maybe_hint(suggest(&last.text, scope.aliases()))
        };
        let row = self.or_unknown(scope.resolve(qualifier, false).map_err(|_| unknown()));
        let Kind::Row(fields) = row.kind() else {
            return vec![(ALL_COLUMNS.into(), Scalar::unknown(span))];
        };
        fields
            .iter()
            .map(|field| {
                (
                    field.name.as_str().into(),
                    self.or_unknown(scope::field(row.clone(), &Name { text: field.name.clone(), span })),
                )
            })
            .collect()
    }

    /// The key's place in `values`, where it is added if it is not selected.
    fn sort_position(&mut self, key: &'a ast::SortKey, values: &mut Vec<Selected>, place: &mut Place<'a, '_>) -> usize {
        let selected = match &key.expr.kind {
            ExprKind::Column(path) if path.len() == 1 => values.iter().position(|(name, _)| **name == path[0].text),
            ExprKind::Literal(ast::Literal::Number(ordinal)) => {
                let at = ordinal.parse::<usize>().ok().and_then(|ordinal| ordinal.checked_sub(1));
                let at = at.filter(|at| *at < values.len());
                if at.is_none()
                    && ordinal.parse::<i64>().is_ok()
                    && values.iter().all(|(name, _)| &**name != ALL_COLUMNS)
                {
                    self.error(Rule::UnknownColumn, key.expr.span, format!("the select list has no column {ordinal}"));
                }
                at
            }
            _ => None,
        };
        if let Some(position) = selected {
            return position;
        }
        // An expression may use the select list's aliases too, which are not in scope here.
        let errors = self.errors;
        let findings = self.out.findings.len();
        let value = self.expr(&key.expr, place);
        if !matches!(key.expr.kind, ExprKind::Column(_)) {
            self.errors = errors;
            self.out.findings.truncate(findings);
        }
        if let Some(position) = values.iter().position(|(_, selected)| *selected == value) {
            return position;
        }
        values.push(("".into(), value));
        values.len() - 1
    }
}

/// A key or a call that is selected as it is gets the name that it has in `values`.
fn aggregate_of(
    input: Node,
    grouping: Grouping,
    calls: indexmap::IndexMap<AggregateCall, Column>,
    values: &[Selected],
) -> Aggregate {
    let names: HashMap<_, _> =
        values.iter().rev().filter_map(|(name, value)| Some((value.as_column()?, name))).collect();
    let named =
        |column: Column| Column { name: names.get(&column.id).map_or(column.name, |name| Rc::clone(name)), ..column };
    Aggregate {
        input,
        keys: grouping.keys.into_iter().map(|(value, column)| (named(column), value)).collect(),
        calls: calls.into_iter().map(|(call, column)| (named(column), call)).collect(),
        window: grouping.window.map(|(window, _)| window),
        counted_as_rows: Vec::new(),
        grouping_sets: grouping.sets,
        lifetime: Lifetime::OfPlatform,
    }
}

fn by_name(values: &[Selected]) -> impl Iterator<Item = (&str, &Scalar)> {
    values.iter().map(|(name, value)| (&**name, value))
}

fn own_name(expr: &ast::Expr) -> Option<&Name> {
    match &expr.kind {
        ExprKind::Column(path) => path.last(),
        ExprKind::Field(_, name) => Some(name),
        _ => None,
    }
}

/// The names in one select list.
#[derive(Default)]
struct TakenNames {
    taken: HashSet<Rc<str>>,
    /// For each repeated name, the first number that is not yet tried.
    next_number: HashMap<Rc<str>, usize>,
}

impl TakenNames {
    /// Where `*` repeats a name, Flink appends the first number that makes it new.
    fn take_like(&mut self, name: Rc<str>) -> Rc<str> {
        if &*name == ALL_COLUMNS || self.taken.insert(Rc::clone(&name)) {
            return name;
        }
        let number = self.next_number.entry(Rc::clone(&name)).or_default();
        loop {
            let numbered: Rc<str> = format!("{name}{number}").into();
            *number += 1;
            if self.taken.insert(Rc::clone(&numbered)) {
                return numbered;
            }
        }
    }
}
