//! Which tables and topics a script reads and writes.

use std::collections::{BTreeSet, HashMap};

use super::ast::{
    Body, CreateTable, Expr, ExprKind, Feature, From, Item, JoinCondition, Merge, Name, Query, Relation, RelationKind,
    TableName, TableOption,
};
use super::parse::Syntax;
use crate::base::source::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Consume,
    Produce,
}

impl Role {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Consume => "consume",
            Self::Produce => "produce",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Endpoint {
    /// The full Kafka name in a hand-written table's `topic`.
    KafkaTopic(String),
    /// A table that the script does not declare, so the platform has to generate it.
    UndeclaredTable(String),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub role: Role,
    pub endpoint: Endpoint,
    pub span: Span,
}

pub fn endpoints(syntax: &Syntax) -> BTreeSet<Use> {
    let topics = declared_topics(&syntax.tables);
    let mut uses = BTreeSet::new();
    for (role, table) in references(syntax) {
        let name = &table.name;
        match (topic_option(&table.options), topics.get(name.text.as_str())) {
            (Some(list), _) | (None, Some(&TopicsOfTable::Listed(list))) => {
                uses.extend(list.text.split(';').map(|topic| Use {
                    role,
                    endpoint: Endpoint::KafkaTopic(topic.trim().to_owned()),
                    span: list.span,
                }))
            }
            (None, Some(TopicsOfTable::OfGenerated(base))) => {
                uses.insert(Use { role, endpoint: Endpoint::UndeclaredTable(base.text.clone()), span: base.span });
            }
            (None, None) if !syntax.unreadable_tables.contains(&name.text) => {
                uses.insert(Use { role, endpoint: Endpoint::UndeclaredTable(name.text.clone()), span: name.span });
            }
            (None, Some(TopicsOfTable::Unnamed) | None) => {}
        }
    }
    uses
}

#[derive(Clone, Copy)]
enum TopicsOfTable<'a> {
    Listed(&'a Name),
    /// Inherited through `LIKE` from a table that the script does not declare.
    OfGenerated(&'a Name),
    Unnamed,
}

fn declared_topics(tables: &[CreateTable]) -> HashMap<&str, TopicsOfTable<'_>> {
    let mut topics = HashMap::new();
    for table in tables {
        let found = match (topic_option(&table.options), &table.like) {
            (Some(list), _) => TopicsOfTable::Listed(list),
            (None, Some(like)) if like.merge_of(Feature::Options) != Merge::Excluding => {
                topics.get(like.table.text.as_str()).copied().unwrap_or(TopicsOfTable::OfGenerated(&like.table))
            }
            (None, _) => TopicsOfTable::Unnamed,
        };
        topics.entry(table.name.text.as_str()).or_insert(found);
    }
    topics
}

fn topic_option(options: &[TableOption]) -> Option<&Name> {
    options.iter().rfind(|option| option.key.text == "topic").map(|option| &option.value)
}

/// Every mention of a table in the INSERTs, leaving out the names of WITH clauses.
pub(super) fn references(syntax: &Syntax) -> Vec<(Role, &TableName)> {
    let mut finder = TableFinder::default();
    for insert in &syntax.inserts {
        finder.found.push((Role::Produce, &insert.table));
        finder.query(&insert.query);
    }
    finder.found
}

/// Every mention of a table in `query`, leaving out the names of its WITH clauses.
pub(super) fn read_by(query: &Query) -> Vec<&TableName> {
    let mut finder = TableFinder::default();
    finder.query(query);
    finder.found.into_iter().map(|(_, table)| table).collect()
}

#[derive(Default)]
struct TableFinder<'a> {
    ctes: Vec<&'a str>,
    found: Vec<(Role, &'a TableName)>,
}

impl<'a> TableFinder<'a> {
    fn query(&mut self, query: &'a Query) {
        let outer = self.ctes.len();
        for cte in &query.with {
            self.query(&cte.query);
            self.ctes.push(&cte.alias.name.text);
        }
        self.body(&query.body);
        self.ctes.truncate(outer);
    }

    fn body(&mut self, body: &'a Body) {
        match body {
            Body::Query(query) => self.query(query),
            Body::Values(rows) => self.exprs(rows.iter().flatten()),
            Body::Set { branches, .. } => {
                for branch in branches {
                    self.body(branch);
                }
            }
            Body::Select(select) => {
                if let Some(from) = &select.from {
                    self.from(from);
                }
                for item in &select.items {
                    if let Item::Expr { expr, .. } = item {
                        self.expr(expr);
                    }
                }
                self.exprs(&select.filter);
                self.exprs(&select.having);
            }
        }
    }

    fn from(&mut self, from: &'a From) {
        self.relation(&from.first);
        for join in &from.joins {
            self.relation(&join.right);
            if let JoinCondition::On(condition) = &join.condition {
                self.expr(condition);
            }
        }
    }

    fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        for expr in exprs {
            self.expr(expr);
        }
    }

    fn relation(&mut self, relation: &'a Relation) {
        match &relation.kind {
            RelationKind::Table { table, .. } => self.table(table),
            RelationKind::Subquery { query, .. } => self.query(query),
            RelationKind::Function(call) => self.exprs(&call.args),
            RelationKind::Unnest { arrays, .. } => self.exprs(arrays),
            RelationKind::Joined(from) => self.from(from),
            RelationKind::Match { input, .. } | RelationKind::Pivot(input) => self.relation(input),
        }
    }

    fn expr(&mut self, expr: &'a Expr) {
        match &expr.kind {
            ExprKind::Subquery(query) => self.query(query),
            ExprKind::Table(table, _) => self.table(table),
            ExprKind::Field(value, _) => self.expr(value),
            ExprKind::Call(call) => self.exprs(call.args.iter().chain(&call.filter)),
            ExprKind::Column(_) | ExprKind::Literal(_) | ExprKind::Keyword(_) | ExprKind::Type(_) | ExprKind::Star => {}
        }
    }

    fn table(&mut self, table: &'a TableName) {
        if !table.path.is_empty() || !self.ctes.contains(&table.name.text.as_str()) {
            self.found.push((Role::Consume, table));
        }
    }
}
