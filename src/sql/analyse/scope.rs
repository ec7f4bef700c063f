//! The names that an expression can see.

use std::collections::HashMap;
use std::rc::Rc;

use crate::base::diagnostic::Rule;
use crate::base::source::Span;
use crate::base::text::{nearest, quoted_list, suggest};
use crate::sql::Finding;
use crate::sql::ast::Name;
use crate::sql::family::Family;
use crate::sql::logical::Column;
use crate::sql::scalar::{Callee, Scalar};
use crate::sql::types::Kind;

#[derive(Default)]
pub struct Scope<'a> {
    pub outer: Option<&'a Scope<'a>>,
    relations: Vec<Relation>,
    by_alias: HashMap<String, usize>,
    /// The relation and position of each column with a name.
    by_name: HashMap<Rc<str>, Vec<(usize, usize)>>,
    /// The columns of USING and NATURAL joins, which `*` gives once and first.
    pub merged: Vec<(Rc<str>, Scalar)>,
    /// Whether their bare names stand for them. That holds only if the last join has USING.
    pub merged_have_names: bool,
    /// How many relations, from the first, an outer join has already made nullable.
    padded: usize,
}

pub struct Relation {
    pub alias: Option<Name>,
    pub columns: Vec<Column>,
}

impl<'a> Scope<'a> {
    pub fn within(outer: Option<&'a Scope<'a>>) -> Self {
        Self { outer, ..Self::default() }
    }

    pub fn of(columns: Vec<Column>) -> Self {
        let mut scope = Self::default();
        _ = scope.add(Relation { alias: None, columns });
        scope
    }

    pub fn add(&mut self, relation: Relation) -> Result<(), Finding> {
        let index = self.relations.len();
        for (position, column) in relation.columns.iter().enumerate() {
            self.by_name.entry(Rc::clone(&column.name)).or_default().push((index, position));
        }
        let alias = relation.alias.clone();
        self.relations.push(relation);
        let Some(alias) = alias else { return Ok(()) };
        if *self.by_alias.entry(alias.text.clone()).or_insert(index) == index {
            return Ok(());
        }
        let message = format!("two tables in this FROM are called `{}`", alias.text);
        Err(Finding::new(Rule::DuplicateName, alias.span, message).hint("give each an alias of its own"))
    }

    pub fn relations(&self) -> &[Relation] {
        &self.relations
    }

    pub fn is_merged(&self, name: &str) -> bool {
        self.merged_have_names && self.merged.iter().any(|(merged, _)| **merged == *name)
    }

    pub fn relation_count(&self) -> usize {
        self.relations.len()
    }

    /// An outer join may fill these relations' columns with NULL.
    pub fn pad(&mut self, relations: std::ops::Range<usize>) {
        let unpadded = relations.start.max(self.padded).min(relations.end)..relations.end;
        for column in self.relations[unpadded].iter_mut().flat_map(|relation| &mut relation.columns) {
            column.data_type.nullable = true;
        }
        if relations.start == 0 {
            self.padded = self.padded.max(relations.end);
        }
    }

    pub fn columns_of(&self, relations: std::ops::Range<usize>) -> impl Iterator<Item = &Column> {
        self.relations[relations].iter().flat_map(|relation| &relation.columns)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.columns_of(0..self.relations.len())
    }

    pub fn relation(&self, alias: &str) -> Option<&Relation> {
        self.by_alias.get(alias).map(|index| &self.relations[*index])
    }

    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.relations.iter().filter_map(|relation| Some(relation.alias.as_ref()?.text.as_str()))
    }

    /// The columns called `name` in these relations.
    pub fn named(&self, name: &str, relations: std::ops::Range<usize>) -> impl Iterator<Item = &Column> {
        let all = self.by_name.get(name).map(Vec::as_slice).unwrap_or_default();
        let found = all[all.partition_point(|(index, _)| *index < relations.start)..]
            .iter()
            .take_while(move |(index, _)| *index < relations.end);
        found.map(|(index, position)| &self.relations[*index].columns[*position])
    }

    pub fn resolve(&self, path: &[Name], wants_hints: bool) -> Result<Scalar, Finding> {
        let span = path.iter().map(|name| name.span).reduce(Span::to).unwrap_or_default();
        let scopes = || std::iter::successors(Some(self), |scope| scope.outer);
        // `catalog.database.table.column` names the table by its last part.
        let qualified = (1..path.len().min(4))
            .find_map(|at| scopes().find_map(|scope| Some((scope, *scope.by_alias.get(&path[at - 1].text)?, at))));
        let qualified = qualified.filter(|(.., at)| *at == 1 || path[0].text.starts_with("default_"));
        let (value, fields) = match qualified {
            Some((scope, index, at)) => {
                let missing = || scope.no_column(&path[at], Some(&path[at - 1].text), index..index + 1, wants_hints);
                (scope.find(&path[at], index..index + 1, span)?.ok_or_else(missing)?, &path[at + 1..])
            }
            None => {
                let found = scopes()
                    .map(|scope| scope.find(&path[0], 0..scope.relations.len(), span))
                    .find_map(Result::transpose);
                (found.unwrap_or_else(|| Err(self.no_name(path, wants_hints)))?, &path[1..])
            }
        };
        fields.iter().try_fold(value, field)
    }

    fn find(&self, name: &Name, relations: std::ops::Range<usize>, span: Span) -> Result<Option<Scalar>, Finding> {
        if self.merged_have_names
            && relations.len() > 1
            && let Some((_, value)) = self.merged.iter().find(|(merged, _)| **merged == name.text)
        {
            return Ok(Some(value.clone()));
        }
        let mut found: Vec<Scalar> =
            self.named(&name.text, relations.clone()).take(2).map(|column| column.at(span)).collect();
        if found.is_empty() {
            // Flink finds a ROW's fields without their parent's name.
            for column in self.columns_of(relations.clone()) {
                find_nested_fields(&column.at(span), name, &mut found);
            }
        }
        if found.len() > 1 {
            let owners = self.relations[relations]
                .iter()
                .filter(|relation| relation.columns.iter().any(|column| *column.name == name.text));
            let choices: Vec<String> = owners
                .filter_map(|relation| Some(format!("{}.{}", relation.alias.as_ref()?.text, name.text)))
                .collect();
            let hint = (choices.len() > 1).then(|| format!("write one of {}", quoted_list(choices)));
            return Err(Finding::new(
                Rule::AmbiguousColumn,
                name.span,
                format!("more than one column is called `{}`", name.text),
            )
            .maybe_hint(hint));
        }
        let of_unknown_table = || {
            let mut candidates = self.named(crate::sql::logical::ALL_COLUMNS, relations);
            let only = candidates.next()?;
            Some(if candidates.next().is_some() { Ok(Scalar::unknown(span)) } else { field(only.at(span), name) })
        };
        found.pop().map(Ok).or_else(of_unknown_table).transpose()
    }

    fn no_name(&self, path: &[Name], wants_hints: bool) -> Finding {
        match path {
            [table, _, ..]
                if nearest(
                    &table.text,
                    self.columns()
                        .filter(|column| column.data_type.kind.family() == Family::Row)
                        .map(|column| &*column.name),
                )
                .is_none() =>
            {
                Finding::new(Rule::UnknownTable, table.span, format!("nothing in this FROM is called `{}`", table.text))
                    .maybe_hint(suggest(&table.text, self.aliases()))
            }
            _ => self.no_column(&path[0], None, 0..self.relations.len(), wants_hints),
        }
    }

    fn no_column(
        &self,
        name: &Name,
        table: Option<&str>,
        relations: std::ops::Range<usize>,
        wants_hints: bool,
    ) -> Finding {
        let only = if self.relations.len() == 1 { self.aliases().next() } else { None };
        let message = match table.or(only) {
            Some(table) => format!("`{table}` has no column `{}`", name.text),
            None => format!("there is no column `{}`", name.text),
        };
        let hint = match name.text.as_str() {
            "window_start" | "window_end" | "window_time" => Some("it comes from a window function, as in FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE))".to_owned()),
            typed if wants_hints => suggest(typed, self.columns_of(relations).map(|column| &*column.name)),
            _ => None,
};
        Finding::new(Rule::UnknownColumn, name.span, message).maybe_hint(hint)
    }
}

fn find_nested_fields(parent: &Scalar, name: &Name, found: &mut Vec<Scalar>) {
    let Kind::Row(fields) = parent.kind() else { return };
    for member in
        fields.iter().filter(|member| member.name == name.text || matches!(member.data_type.kind, Kind::Row(_)))
    {
        let Ok(value) = field(parent.clone(), &Name { text: member.name.clone(), span: name.span }) else { continue };
        if member.name == name.text { found.push(value) } else { find_nested_fields(&value, name, found) }
    }
}

pub fn field(parent: Scalar, name: &Name) -> Result<Scalar, Finding> {
    let missing = |message: String| Finding::new(Rule::UnknownColumn, name.span, message);
    let data_type = match parent.kind() {
        Kind::Unknown => Kind::Unknown.nullable(),
        Kind::Row(fields) => match fields.iter().find(|field| field.name == name.text) {
            Some(field) => {
                field.data_type.kind.clone().nullable_if(field.data_type.nullable || parent.data_type.nullable)
            }
            None => {
                // Flink looks inside the rows that it holds, too.
                let mut nested = Vec::new();
                find_nested_fields(&parent, name, &mut nested);
                if nested.len() == 1 {
                    return Ok(nested.remove(0));
                }
                return Err(missing(format!("this row has no field `{}`", name.text))
                    .maybe_hint(suggest(&name.text, fields.iter().map(|field| field.name.as_str()))));
            }
        },
        Kind::Map(..) => {
            return Err(missing(format!("a MAP has no field `{}`", name.text))
                .hint(format!("read a key with ['{}']", name.text)));
        }
        other => return Err(missing(format!("{other} has no field `{}`", name.text)).hint("only a ROW has fields")),
    };
    let span = parent.span.to(name.span);
    Ok(Scalar::call(Callee::Field(name.text.as_str().into()), vec![parent], data_type, span))
}
