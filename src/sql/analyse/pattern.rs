//! MATCH_RECOGNIZE.

use std::collections::{HashMap, HashSet};

use super::Analyser;
use super::expr::{Clause, Place};
use super::scope::{Relation, Scope};
use crate::base::diagnostic::Rule;
use crate::base::text::suggest;
use crate::sql::ast::{self, Name};
use crate::sql::logical::{Column, Match, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::scalar::{Callee, ColumnId, Scalar};
use crate::sql::types::Kind;

impl<'a> Analyser<'a> {
    pub(super) fn match_recognize(
        &mut self,
        relation: &'a ast::Relation,
        clause: &'a ast::Match,
        outer: &Scope,
    ) -> Node {
        let (input, columns) = self.relation(relation, outer);
        self.check_pattern(clause);
        // Each variable has the input's columns, and a bare name is the input's own.
        let mut variables = Scope::default();
        let mut origins: HashMap<ColumnId, (&str, &Column)> = HashMap::new();
        let names = clause
            .pattern
            .iter()
            .map(|term| &term.variable)
            .chain(clause.definitions.iter().map(|(name, _)| name))
            .chain(super::from::name_of(relation));
        for name in itertools::Itertools::unique_by(names, |name| &name.text) {
            if !self.budget.affords(0, name.span) {
                break;
            }
            let copies: Vec<Column> = columns
                .iter()
                .map(|column| self.column(column.name.clone(), column.data_type.kind.clone().nullable()))
                .collect();
            origins.extend(copies.iter().zip(&columns).map(|(copy, column)| (copy.id, (name.text.as_str(), column))));
            _ = variables.add(Relation { alias: Some(name.clone()), columns: copies });
        }
        let mut scope = Scope::of(columns.clone());
        scope.outer = Some(&variables);

        let mut place = Place::in_clause(&scope, Clause::PartitionBy);
        let mut partition = Vec::new();
        for key in &clause.partition_by {
            let value = self.expr(key, &mut place);
            let name = if let ast::ExprKind::Column(path) = &key.kind {
                path.last().map_or("", |name| &name.text)
            } else {
                ""
            };
            partition.push((self.column(name, value.data_type.clone()), value));
        }
        let order = self.sort_keys(&clause.order_by, &mut place);
        if order.is_empty() {
            self.error_with_hint(
                Rule::TimeAttribute,
                clause.span,
                "this MATCH_RECOGNIZE has no ORDER BY",
                "order it by a time attribute",
            );
        }

        place.refuses_aggregates = None;
        place.is_in_pattern = true;
        let measures: Vec<(&Name, Scalar)> =
            clause.measures.iter().map(|(expr, name)| (name, self.expr(expr, &mut place))).collect();
        let mut rules = Vec::new();
        for (name, condition) in &clause.definitions {
            let variable = Callee::PatternVariable(name.text.as_str().into());
            rules.push(Scalar::condition(variable, self.condition(condition, &mut place)));
        }
        rules.extend(clause.within.iter().map(|limit| self.expr(limit, &mut place)));
        rules.push(Scalar::condition(Callee::Keyword(clause.skip.0.as_str().into()), Vec::new()));
        if let Some(limit) = rules.iter().find(|rule| *rule.kind() == Kind::MonthInterval) {
            self.error_with_hint(
                Rule::NotInStreaming,
                limit.span,
                "WITHIN cannot be measured in months or years",
                "count in DAY",
            );
        }
        for call in place.aggregates.keys() {
            let used: HashSet<&str> =
                call.operands().flat_map(Scalar::columns).filter_map(|id| Some(origins.get(&id)?.0)).collect();
            if let Some(arg) = call.args.first()
                && (call.distinct || used.len() > 1)
            {
                self.error_with_hint(
                    Rule::NotInStreaming,
                    arg.span,
                    "in a pattern, an aggregate covers one variable, without DISTINCT",
                    "split it up",
                );
            }
        }
        for part in measures.iter().flat_map(|(_, value)| value.walk()) {
            let Some((function @ ("PREV" | "NEXT" | "CLASSIFIER"), _)) = part.as_function() else { continue };
            self.error_with_hint(
                Rule::NotInStreaming,
                part.span,
                format!("Flink has no {function} in MEASURES"),
                "use FIRST or LAST with an offset",
            );
            break;
        }

        for part in measures.iter().flat_map(|(_, value)| value.walk()) {
            if let Some(("MATCH_ROWTIME", [time])) = part.as_function()
                && time.as_column().is_none()
                && time.kind().is_known()
            {
                self.error(Rule::FunctionArguments, time.span, "MATCH_ROWTIME takes only the column of the ORDER BY");
            }
        }
        for part in rules.iter().flat_map(Scalar::walk).filter(|part| part.is(Operation::MatchScope)).take(1) {
            self.error_with_hint(
                Rule::NotInStreaming,
                part.span,
                "DEFINE takes neither RUNNING nor FINAL",
                "leave it out",
            );
        }
        let is_field_of_row = |part: &&Scalar| matches!((part.callee(), part.args()), (Some(Callee::Field(_)), [row]) if row.as_column().is_some() && row.kind().is_known());
        if let Some(field) =
            measures.iter().map(|(_, value)| value).chain(&rules).flat_map(Scalar::walk).find(is_field_of_row)
        {
            let hint = "make it a column first, as a computed column or in a WITH clause";
            self.error_with_hint(Rule::NotInStreaming, field.span, "a pattern cannot read a field of a ROW", hint);
        }

        let aggregates: HashMap<ColumnId, _> =
            place.aggregates.iter().map(|(call, column)| (column.id, call)).collect();
        let of_variable = |part: &Scalar| {
            origins.get(&part.as_column()?).map(|(variable, column)| {
                Scalar::call(
                    Callee::PatternVariable((*variable).into()),
                    vec![column.at(part.span)],
                    part.data_type.clone(),
                    part.span,
                )
            })
        };
        let on_input = |value: &Scalar| {
            let of_aggregate = |part: &Scalar| {
                aggregates.get(&part.as_column()?).map(|call| {
                    Scalar::call(
                        Callee::named(&call.function.to_string()),
                        call.args.clone(),
                        part.data_type.clone(),
                        part.span,
                    )
                })
            };
            value.replace(&mut { of_aggregate }).replace(&mut { of_variable })
        };
        let measure = |(name, value): (&Name, Scalar)| {
            let kind = match (value.as_function(), order.first()) {
                (Some(("MATCH_ROWTIME", [_])), Some(time)) => time.value.kind(),
                _ => value.kind(),
            };
            (self.column(name.text.as_str(), kind.clone().nullable_if(value.data_type.nullable)), on_input(&value))
        };
        let measures = measures.into_iter().map(measure).collect();
        Node::new(
            clause.span,
            Op::Match(Match {
                input,
                partition,
                order,
                measures,
                pattern: clause.pattern.clone(),
                rules: rules.iter().map(on_input).collect(),
            }),
        )
    }

    fn check_pattern(&mut self, clause: &ast::Match) {
        let mut seen = HashSet::new();
        let repeated = clause.pattern.iter().find(|term| !seen.insert(term.variable.text.as_str()));
        let is_greedy_loop =
            |term: &&ast::PatternTerm| !term.reluctant && term.max != Some(term.min) && term.max != Some(1);
        let refusals = [
            (clause.all_rows.then_some(clause.span), "Flink has no ALL ROWS PER MATCH", "write ONE ROW PER MATCH"),
            (
                clause.beyond_sequence,
                "a pattern is a plain sequence, with no alternatives, groups or anchors",
                "put the alternatives into DEFINE",
            ),
            (
                repeated.map(|term| term.variable.span),
                "a variable can stand only once in a pattern",
                "give the second one another name",
            ),
            (
                clause.pattern.last().filter(is_greedy_loop).map(|term| term.variable.span),
                "a pattern cannot end with a greedy quantifier",
                "end it with a variable for the row that breaks the run, or add `?`",
            ),
            (
                clause
                    .pattern
                    .windows(2)
                    .find(|pair| is_greedy_loop(&&pair[0]) && pair[1].min == 0)
                    .map(|pair| pair[1].variable.span),
                "an optional variable cannot follow a greedy one",
                "make the first reluctant with `?`",
            ),
            (
                clause.pattern.iter().all(|term| term.min == 0).then_some(clause.span),
                "this pattern can match no rows at all",
                "require at least one row",
            ),
            (
                clause
                    .pattern
                    .iter()
                    .find(|term| term.reluctant && (term.min, term.max) == (0, Some(1)))
                    .map(|term| term.variable.span),
                "Flink has no `??` in a pattern",
                "write `?`",
            ),
        ];
        if let Some((span, message, hint)) =
            refusals.into_iter().find_map(|(span, message, hint)| Some((span?, message, hint)))
        {
            return self.error_with_hint(Rule::NotInStreaming, span, message, hint);
        }
        let variables = || clause.pattern.iter().map(|term| term.variable.text.as_str());
        for name in clause
            .definitions
            .iter()
            .map(|(name, _)| name)
            .chain(&clause.skip.1)
            .filter(|name| !variables().any(|known| known == name.text))
        {
            self.error_with_hint(
                Rule::UnknownTable,
                name.span,
                format!("the pattern has no variable `{}`", name.text),
                suggest(&name.text, variables()).unwrap_or_default(),
            );
        }
    }
}
