//! What each name in a script stands for. It is only recorded for whoever asks.

use std::collections::HashMap;

use super::scope::Scope;
use crate::base::source::Span;
use crate::sql::ast::{self, ColumnKind, Item, Name};
use crate::sql::logical::Column;
use crate::sql::scalar::{Callee, ColumnId, Scalar};
use crate::sql::tables::{Origin, Table};
use crate::sql::types::{DataType, Field, Kind};

#[derive(Debug, Clone)]
pub struct Mention {
    pub span: Span,
    pub subject: Subject,
}

#[derive(Debug, Clone)]
pub enum Subject {
    Column(ColumnFacts),
    /// A ROW of which only a field is used, as `address` in `address.zip`.
    Parent(ColumnFacts),
    /// What a `*` gives.
    Star(Vec<ColumnFacts>),
    Table(TableFacts),
    /// A name that stands for nothing, with those that could stand there.
    Unresolved(Vec<Field>),
}

#[derive(Debug, Clone)]
pub struct ColumnFacts {
    pub name: String,
    pub data_type: DataType,
    pub lineage: Lineage,
}

/// Where a value comes from, as far as it is passed on unchanged.
#[derive(Debug, Clone, Default)]
pub struct Lineage {
    /// Where it got its name.
    pub named_at: Option<Span>,
    pub time: Option<TimeAttribute>,
    pub field: Option<TopicField>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum TimeAttribute {
    #[strum(to_string = "event time")]
    Event,
    #[strum(to_string = "processing time")]
    Processing,
}

#[derive(Debug, Clone)]
pub struct TopicField {
    pub topic: String,
    /// As in `address.zip`.
    pub path: String,
}

/// Of a table, or of a query in a WITH clause.
#[derive(Debug, Clone)]
pub struct TableFacts {
    pub name: String,
    /// `None` for a generated table.
    pub declared_at: Option<Span>,
    pub topic: Option<String>,
    pub columns: Vec<ColumnFacts>,
}

#[derive(Default)]
pub struct Recorder {
    lineages: HashMap<ColumnId, Lineage>,
    pub mentions: Vec<Mention>,
}

impl TableFacts {
    /// `computed` has the values of its computed columns.
    pub fn of(table: &Table, topic: Option<&str>, computed: Option<&HashMap<String, Scalar>>) -> Self {
        let is_generated = |name: &Name| table.origin != Origin::Declared || name.span == table.name.span;
        let facts = |ast::Column { name, kind }: &ast::Column| {
            let mut lineage = Lineage { named_at: (!is_generated(name)).then_some(name.span), ..Lineage::default() };
            let data_type = match kind {
                ColumnKind::Physical(data_type) => {
                    lineage.field = topic.map(|topic| TopicField { topic: topic.to_owned(), path: name.text.clone() });
                    data_type.clone()
                }
                ColumnKind::Metadata { data_type, .. } => data_type.clone(),
                ColumnKind::Computed { expr, .. } => {
                    lineage.time = expr.as_call("PROCTIME").map(|_| TimeAttribute::Processing);
                    let value = computed.and_then(|values| values.get(&name.text));
                    value.map_or(Kind::Unknown.nullable(), |value| value.data_type.clone())
                }
            };
            if table.watermark.as_ref().is_some_and(|watermark| watermark.column.text == name.text) {
                lineage.time = Some(TimeAttribute::Event);
            }
            ColumnFacts { name: name.text.clone(), data_type, lineage }
        };
        Self {
            name: table.name.text.clone(),
            declared_at: (table.origin == Origin::Declared).then_some(table.name.span),
            topic: topic.map(str::to_owned),
            columns: table.columns.iter().map(facts).collect(),
        }
    }
}

impl Recorder {
    fn add(&mut self, span: Span, subject: Subject) {
        self.mentions.push(Mention { span, subject });
    }

    pub fn declaration(&mut self, table: TableFacts, name: &Name) {
        for column in &table.columns {
            if let Some(span) = column.lineage.named_at.filter(|span| span.start > name.span.start) {
                self.add(span, Subject::Column(column.clone()));
            }
        }
        self.table(table, name, []);
    }

    /// `columns` are those that this mention of the table brings into scope.
    pub fn table<'c>(&mut self, table: TableFacts, name: &Name, columns: impl IntoIterator<Item = &'c Column>) {
        let by_name: HashMap<&str, &Lineage> =
            table.columns.iter().map(|column| (column.name.as_str(), &column.lineage)).collect();
        for column in columns {
            self.lineages.extend(by_name.get(&*column.name).map(|lineage| (column.id, Lineage::clone(lineage))));
        }
        self.add(name.span, Subject::Table(table));
    }

    pub fn with_query(&mut self, name: &Name, declared_at: Span, columns: &[Column]) {
        let columns = columns.iter().map(|column| self.facts(&column.name, &column.at(name.span))).collect();
        let facts = TableFacts { name: name.text.clone(), declared_at: Some(declared_at), topic: None, columns };
        self.add(name.span, Subject::Table(facts));
    }

    /// `value` is what the whole of `path` stands for.
    pub fn path(&mut self, path: &[Name], value: &Scalar) {
        let Some((last, parents)) = path.split_last() else { return };
        self.add(last.span, Subject::Column(self.facts(&last.text, value)));
        let rows = std::iter::successors(parent_of(value), |(_, row)| parent_of(row));
        for (name, (_, row)) in parents.iter().rev().zip(rows) {
            self.add(name.span, Subject::Parent(self.facts(&name.text, row)));
        }
    }

    pub fn unresolved(&mut self, path: &[Name], scope: &Scope) {
        let Some((last, parents)) = path.split_last() else { return };
        let as_field = |column: &Column| Field { name: column.name.to_string(), data_type: column.data_type.clone() };
        let scopes = || std::iter::successors(Some(scope), |scope| scope.outer);
        let candidates = match parents.last() {
            None => scopes().flat_map(Scope::columns).map(as_field).collect(),
            Some(parent) => {
                match (scopes().find_map(|scope| scope.relation(&parent.text)), scope.resolve(parents, false)) {
                    (Some(relation), _) => relation.columns.iter().map(as_field).collect(),
                    (None, Ok(row)) => {
                        if let Kind::Row(fields) = row.kind() {
                            fields.to_vec()
                        } else {
                            Vec::new()
                        }
                    }
                    (None, Err(_)) => Vec::new(),
                }
            }
        };
        self.add(last.span, Subject::Unresolved(candidates));
    }

    pub fn star<'v>(&mut self, span: Span, values: impl Iterator<Item = (&'v str, &'v Scalar)>) {
        self.add(span, Subject::Star(values.map(|(name, value)| self.facts(name, value)).collect()));
    }

    /// Of each value in a select list. It must be asked before grouping has put others in their place.
    pub fn lineages_of<'v>(&self, items: &[Item], values: impl Iterator<Item = (&'v str, &'v Scalar)>) -> Vec<Lineage> {
        let aliases =
            items.iter().filter_map(|item| if let Item::Expr { alias, .. } = item { alias.as_ref() } else { None });
        let aliases: HashMap<&str, Span> = aliases.map(|alias| (alias.text.as_str(), alias.span)).collect();
        let of_item = |(name, value): (&str, &Scalar)| {
            let lineage = self.lineage(value);
            Lineage { named_at: aliases.get(name).copied().or(lineage.named_at), ..lineage }
        };
        values.map(of_item).collect()
    }

    pub fn pass_on<'c>(&mut self, columns: impl Iterator<Item = &'c Column>, lineages: Vec<Lineage>) {
        self.lineages.extend(columns.map(|column| column.id).zip(lineages));
    }

    fn facts(&self, name: &str, value: &Scalar) -> ColumnFacts {
        ColumnFacts { name: name.to_owned(), data_type: value.data_type.clone(), lineage: self.lineage(value) }
    }

    fn lineage(&self, value: &Scalar) -> Lineage {
        let Some((name, row)) = parent_of(value) else {
            return value.as_column().and_then(|id| self.lineages.get(&id)).cloned().unwrap_or_default();
        };
        let Lineage { named_at, field, .. } = self.lineage(row);
        let field = field.map(|TopicField { topic, path }| TopicField { topic, path: format!("{path}.{name}") });
        Lineage { named_at, time: None, field }
    }
}

/// The name of the field that `value` is, and the row that has it.
fn parent_of(value: &Scalar) -> Option<(&str, &Scalar)> {
    let Callee::Field(name) = value.callee()? else { return None };
    Some((name, value.args().first()?))
}
