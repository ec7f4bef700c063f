//! Folds views into the INSERTs that use them, as WITH clauses, since the platform accepts no view.
//!
//! Invariant: a script that uses no view is left as it is. The words that are added never change, or an upgrade would
//! restart jobs.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::ast::{CreateView, Insert, Name, Query};
use super::overrule::directives;
use super::parse::{ViewFile, parse, parse_views};
use super::regions::{RegionKind, regions};
use super::{Finding, stack, usage};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;

/// The views of one text. Their spans are in that text.
#[derive(Default)]
pub struct Views {
    /// A view reads only those before it.
    views: Vec<View>,
    positions: HashMap<String, usize>,
    /// The statement of each view that does not parse, by its name.
    unreadable: HashMap<String, Span>,
    pub findings: Vec<Finding>,
}

struct View {
    name: String,
    statement: Span,
    /// Of the views and the tables that it reads.
    names_read: Vec<String>,
    heading: Span,
    /// With the hints that follow its last token.
    query: Span,
    opens_with_table_keyword: bool,
    /// Its `flinkform: allow` comments, besides those inside the query.
    directives: Vec<Span>,
    /// The positions of the views that it reads.
    reads: BTreeSet<usize>,
}

/// What to add to a script. Its spans are in the script.
#[derive(Default)]
pub struct Folding {
    /// In the order of the script.
    pub insertions: Vec<Insertion>,
    /// The statements of the views in use, in the text of the views.
    pub used: BTreeSet<Span>,
    pub findings: Vec<Finding>,
}

pub struct Insertion {
    pub offset: usize,
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub enum Part {
    Words(&'static str),
    OfScript(Span),
    /// A stretch of the text of the views.
    OfViews(Span),
}

impl Views {
    /// `sql` must have LF line ends.
    pub fn read(sql: &str) -> Self {
        stack::with_room_for(sql, || {
            let ViewFile { views, unreadable, statements, findings } = parse_views(sql);
            let mut read = Self { unreadable, findings, ..Self::default() };
            for (position, CreateView { name, .. }) in views.iter().enumerate() {
                if *read.positions.entry(name.text.clone()).or_insert(position) != position {
                    let twice =
                        Finding::new(Rule::DuplicateName, name.span, format!("two views are called `{}`", name.text));
                    read.findings.push(twice.hint("rename one, or list only one of their files"));
                }
            }
            let mut comments: HashMap<Span, Vec<Span>> = HashMap::new();
            for directive in directives(sql, &statements) {
                comments.entry(directive.scope).or_default().push(directive.comment);
            }
            for view in views {
                let statement = statements[statements.partition_point(|statement| statement.end < view.query_span.end)];
                read.add(sql, view, statement, comments.remove(&statement).unwrap_or_default());
            }
            read
        })
    }

    /// The name and the statement of each, whether or not it parses.
    pub fn all(&self) -> impl Iterator<Item = (&String, Span)> {
        let unreadable = self.unreadable.iter().sorted().map(|(name, statement)| (name, *statement));
        self.views.iter().map(|view| (&view.name, view.statement)).chain(unreadable)
    }

    fn add(&mut self, sql: &str, view: CreateView, statement: Span, mut directives: Vec<Span>) {
        self.findings.extend(self.hints_on_views(&view.query));
        let mut reads = BTreeSet::new();
        for (position, mention) in self.read_by(&view.query) {
            // Under its own name it reads a table, as a WITH clause does.
            if position < self.views.len() {
                reads.insert(position);
            } else if position > self.views.len() {
                let message =
                    format!("the view `{}` is created after this one", &sql[mention.range()].trim_matches('`'));
                let too_early = Finding::new(Rule::UnknownTable, mention, message);
                self.findings.push(too_early.hint("move it up, or list its file earlier under `views`"));
            }
        }
        let query = Span::new(view.query_span.start, end_of_statement(sql, view.query_span));
        directives.retain(|comment| !query.range().contains(&comment.start));
        self.views.push(View {
            names_read: names_read_by(&view.query),
            name: view.name.text,
            statement,
            heading: view.heading,
            query,
            opens_with_table_keyword: opens_with(sql, query, "TABLE"),
            directives,
            reads,
        });
    }

    fn hints_on_views(&self, query: &Query) -> Vec<Finding> {
        let hinted =
            usage::read_by(query).into_iter().filter(|table| !table.options.is_empty()).map(|table| &table.name);
        let refusal = |name: &Name| {
            Finding::new(Rule::InvalidOption, name.span, format!("`{}` is a view, which takes no OPTIONS", name.text))
                .hint("put the hint on the table inside the view")
        };
        hinted
            .filter(|name| self.positions.get(&name.text).is_some_and(|position| *position < self.views.len()))
            .map(refusal)
            .collect()
    }

    /// The position of each view that `query` names, and where it does.
    fn read_by(&self, query: &Query) -> Vec<(usize, Span)> {
        let names = usage::read_by(query).into_iter().filter(|table| table.path.is_empty()).map(|table| &table.name);
        names.filter_map(|name| Some((*self.positions.get(&name.text)?, name.span))).collect()
    }

    /// An INSERT that does not parse gets none.
    pub fn fold_into(&self, script: &str) -> Folding {
        stack::with_room_for(script, || {
            let syntax = parse(script);
            let mut folding = Folding::default();
            for name in syntax.tables.iter().map(|table| &table.name) {
                if self.positions.contains_key(&name.text) {
                    let clash = Finding::new(Rule::DuplicateName, name.span, format!("`{}` is also a view", name.text));
                    folding.findings.push(clash.hint("rename the table or the view"));
                }
            }
            for insert in &syntax.inserts {
                folding.findings.extend(self.hints_on_views(&insert.query));
                let used = self.used_by(&insert.query);
                let names = names_read_by(&insert.query);
                let all_names = names.iter().chain(used.iter().flat_map(|view| &view.names_read));
                folding.used.extend(all_names.filter_map(|name| self.unreadable.get(name)));
                if !used.is_empty() {
                    folding.add(script, insert, &used);
                }
            }
            folding
        })
    }

    /// With the views that those read, in their order.
    fn used_by(&self, query: &Query) -> Vec<&View> {
        let mut used = BTreeSet::new();
        let mut pending: Vec<usize> = self.read_by(query).into_iter().map(|(position, _)| position).collect();
        while let Some(position) = pending.pop() {
            if used.insert(position) {
                pending.extend(&self.views[position].reads);
            }
        }
        used.into_iter().map(|position| &self.views[position]).collect()
    }
}

impl Folding {
    fn add(&mut self, script: &str, insert: &Insert, used: &[&View]) {
        let (query, start) = (&insert.query, insert.query_span.start);
        self.used.extend(used.iter().map(|view| view.statement));
        let names: BTreeSet<&str> = used.iter().map(|view| view.name.as_str()).collect();
        for name in query.with.iter().map(|own| &own.alias.name).filter(|name| names.contains(name.text.as_str())) {
            let message = format!("this INSERT also needs the view `{}`", name.text);
            self.findings.push(Finding::new(Rule::DuplicateName, name.span, message).hint("rename this WITH clause"));
        }

        if opens_with(script, insert.query_span, "TABLE") {
            let keyword = Span::new(start, start + "TABLE".len());
            let by_keyword = Finding::new(Rule::Syntax, keyword, "a view cannot be read with TABLE here");
            self.findings.push(by_keyword.hint("write SELECT * FROM instead"));
        }
        let of_views = if query.with.is_empty() {
            Insertion {
                offset: start,
                parts: [vec![Part::Words("WITH ")], clauses(used), vec![Part::Words("\n")]].concat(),
            }
        } else {
            Insertion {
                offset: start + "WITH".len(),
                parts: [vec![Part::Words(" ")], clauses(used), vec![Part::Words(",")]].concat(),
            }
        };
        if insert.columns.is_empty() {
            return self.insertions.push(of_views);
        }

        // Flink cannot combine a column list with WITH, unless that is in a subquery. Nor can it count a `*` there.
        if let Some(key) = query.order_by.first() {
            let message = "an INSERT with a column list cannot both use a view and have ORDER BY";
            let lost_order = Finding::new(Rule::NotInStreaming, key.expr.span, message);
            self.findings.push(lost_order.hint("drop the list, and select every column in the sink's order"));
        }
        let listed = insert.columns.iter().map(|column| Part::OfScript(column.span));
        let listed = Itertools::intersperse(listed, Part::Words(", ")).collect_vec();
        let opening = [vec![Part::Words("SELECT ")], listed.clone(), vec![Part::Words(" FROM (\n")]].concat();
        let closing = [vec![Part::Words("\n) AS `the query` (")], listed, vec![Part::Words(")")]].concat();
        self.insertions.extend([
            Insertion { offset: start, parts: opening },
            of_views,
            Insertion { offset: end_of_statement(script, insert.query_span), parts: closing },
        ]);
    }
}

fn names_read_by(query: &Query) -> Vec<String> {
    usage::read_by(query).into_iter().map(|table| table.name.text.clone()).collect()
}

fn clauses(views: &[&View]) -> Vec<Part> {
    let mut parts = Vec::new();
    for view in views {
        if !parts.is_empty() {
            parts.push(Part::Words(",\n"));
        }
        parts.extend([Part::OfViews(view.heading), Part::Words(" AS (\n")]);
        for comment in &view.directives {
            parts.extend([Part::OfViews(*comment), Part::Words("\n")]);
        }
        if view.opens_with_table_keyword {
            let table = Span::new(view.query.start + "TABLE".len(), view.query.end);
            parts.extend([Part::Words("SELECT * FROM"), Part::OfViews(table)]);
        } else {
            parts.push(Part::OfViews(view.query));
        }
        parts.push(Part::Words("\n)"));
    }
    parts
}

fn opens_with(sql: &str, query: Span, keyword: &str) -> bool {
    sql[query.range()].get(..keyword.len()).is_some_and(|word| word.eq_ignore_ascii_case(keyword))
}

/// The end of the last hint after `tokens`, or else of the tokens.
fn end_of_statement(sql: &str, tokens: Span) -> usize {
    let after = &sql[tokens.end..];
    let is_between_tokens = |kind, span: Span| kind != RegionKind::Code || after[span.range()].trim().is_empty();
    let trailing = regions(after).take_while(|region| is_between_tokens(region.kind, region.span));
    tokens.end + trailing.filter(|region| region.kind == RegionKind::Hint).last().map_or(0, |hint| hint.span.end)
}
