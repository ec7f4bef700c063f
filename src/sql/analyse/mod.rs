//! Resolves names and types as Flink's validator does, and yields the logical plan.
//!
//! Invariant: what is not understood has the unknown type, which fits everywhere. So does what was
//! already reported, so that one mistake gives one error.

mod correlation;
mod declare;
mod expr;
mod from;
mod functions;
mod grouping;
mod hints;
mod insert;
mod json;
pub mod literals;
pub mod mentions;
mod operators;
mod over;
mod pattern;
mod query;
mod scope;
mod select;
pub mod signatures;
mod subquery;
mod time_units;
mod unnest_fault;
mod windows;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

use self::mentions::{Mention, Recorder, TableFacts};
use self::query::Cte;
use super::ast::{Name, TableName};
use super::limits::{self, Budget, Limit};
use super::logical::{Column, Insert};
use super::parse::Syntax;
use super::tables::avro::schema::Schema;
use super::tables::kafka::Connector;
use super::tables::topic_schema::KnownTopic;
use super::tables::{ClientId, Origin, Part, Table, connector, generated, topic_schema};
use super::types::DataType;
use super::{Catalog, Finding, Role, StateTtl};
use crate::base::diagnostic::{Class, Rule};
use crate::base::source::Span;
use crate::base::text::nearest;
use crate::sql::naming::TopicPattern;

/// What a script is analysed against.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub generate_tables: bool,
    pub catalog: &'a Catalog,
    /// Tells which topic a hand-written table is for.
    pub pattern: Option<&'a TopicPattern>,
    pub state_ttl: StateTtl,
}

impl Setting<'_> {
    /// Nothing is known of the topics or the platform.
    pub fn bare(generate_tables: bool) -> Self {
        Self { generate_tables, catalog: Catalog::empty(), pattern: None, state_ttl: StateTtl::NotStated }
    }
}

#[derive(Default)]
pub struct Analysis {
    /// Those in which no error was found.
    pub inserts: Vec<Insert>,
    /// Each table that is read or written, as first mentioned.
    pub used: IndexMap<(Role, String), Rc<Table>>,
    /// The generated tables whose columns are not known.
    pub unchecked: BTreeMap<String, generated::Unknown>,
    pub client_ids: Vec<ClientId>,
    pub findings: Vec<Finding>,
}

pub fn analyse(syntax: &Syntax, setting: Setting) -> Analysis {
    analyse_with(syntax, setting, None).0
}

pub fn mentions(syntax: &Syntax, setting: Setting) -> Vec<Mention> {
    analyse_with(syntax, setting, Some(Recorder::default())).1.unwrap_or_default().mentions
}

fn analyse_with(syntax: &Syntax, setting: Setting, recorder: Option<Recorder>) -> (Analysis, Option<Recorder>) {
    let mut analyser = Analyser {
        syntax,
        setting,
        tables: IndexMap::new(),
        computed: HashMap::new(),
        sink_schemas: HashMap::new(),
        transactional_prefixes: HashMap::new(),
        ctes: Vec::new(),
        mentioned: HashSet::new(),
        columns: 0,
        budget: Budget::new(Limit::AnalysedTerms),
        recursion: 0,
        errors: 0,
        out: Analysis::default(),
        recorder,
    };
    let mut tables = syntax.tables.iter().peekable();
    for insert in &syntax.inserts {
        while let Some(table) = tables.next_if(|table| table.span.start < insert.table.name.span.start) {
            analyser.declare(table);
        }
        analyser.insert(insert);
    }
    for table in tables {
        analyser.declare(table);
    }
    analyser.budget.affords(0, syntax.statements.last().copied().unwrap_or_default());
    if let Some(refusal) = analyser.budget.into_refusal() {
        analyser.out.findings.push(refusal);
    } else if syntax.inserts.len() == syntax.insert_count && syntax.insert_count > 0 && analyser.errors == 0 {
        let unused = syntax.tables.iter().filter(|table| !analyser.mentioned.contains(&table.name.text));
        let unused = unused.map(|table| {
            Finding::new(Rule::UnusedTable, table.name.span, format!("`{}` is never read or written", table.name.text))
        });
        analyser.out.findings.extend(unused);
    }
    (analyser.out, analyser.recorder)
}

struct Analyser<'a> {
    syntax: &'a Syntax,
    setting: Setting<'a>,
    tables: IndexMap<String, Rc<Table>>,
    /// By table.
    computed: HashMap<String, Rc<declare::Computed>>,
    /// The Avro schemas with which each sink writes, by table.
    sink_schemas: HashMap<String, Vec<(Part, Arc<Schema>)>>,
    /// The sink of the first INSERT that has each.
    transactional_prefixes: HashMap<String, String>,
    /// The WITH clauses in scope, the innermost last.
    ctes: Vec<HashMap<&'a str, Cte<'a>>>,
    mentioned: HashSet<String>,
    /// How many columns were made.
    columns: usize,
    budget: Budget,
    /// How many queries and expressions the one at hand is inside of.
    recursion: usize,
    errors: usize,
    out: Analysis,
    recorder: Option<Recorder>,
}

impl Analyser<'_> {
    fn report(&mut self, finding: Finding) {
        // Past a limit, parts of the script are skipped, and their absence is no mistake of its own.
        if self.budget.is_exhausted() {
            return;
        }
        if finding.rule.class() != Class::Lint {
            self.errors += 1;
        }
        self.out.findings.push(finding);
    }

    fn error(&mut self, rule: Rule, span: Span, message: impl Into<String>) {
        self.report(Finding::new(rule, span, message));
    }

    fn error_with_hint(&mut self, rule: Rule, span: Span, message: impl Into<String>, hint: impl Into<String>) {
        self.report(Finding::new(rule, span, message).hint(hint));
    }

    /// Looking for near names is slow, and a script with this many errors shows only the first.
    fn wants_hints(&self) -> bool {
        self.errors < super::MAX_FINDINGS && !self.budget.is_exhausted()
    }

    fn column(&mut self, name: impl Into<Rc<str>>, data_type: DataType) -> Column {
        let name = name.into();
        if !self.budget.is_exhausted() {
            let for_type = limits::terms_for_type(limits::type_parts(&data_type.kind));
            self.budget.spend(1 + limits::terms_for_text(name.len()) + for_type);
        }
        self.columns += 1;
        Column { id: self.columns, name, data_type }
    }

    /// A declared or generated table. An unknown one is reported, and has unknown columns.
    fn find_table(&mut self, name: &Name) -> Rc<Table> {
        self.mentioned.insert(name.text.clone());
        if let Some(table) = self.tables.get(&name.text) {
            return Rc::clone(table);
        }
        if self.syntax.unreadable_tables.contains(&name.text) {
            self.errors += 1;
        } else if self.setting.generate_tables && self.syntax.tables.iter().all(|later| later.name.text != name.text) {
            match generated::table(name, self.setting.catalog) {
                Ok(table) => return Rc::new(table),
                Err(why) => _ = self.out.unchecked.insert(name.text.clone(), why),
            }
        } else {
            let hint = if self.wants_hints() { self.table_hint(&name.text) } else { None };
            self.report(
                Finding::new(Rule::UnknownTable, name.span, format!("there is no table `{}`", name.text))
                    .maybe_hint(hint),
            );
        }
        Rc::new(Table::unknown(name))
    }

    /// Tells the recorder of a table, if there is one.
    fn record_table(&mut self, table: &Table, record: impl FnOnce(&mut Recorder, TableFacts)) {
        let Some(recorder) = self.recorder.as_mut().filter(|_| !self.budget.is_exhausted()) else { return };
        let Setting { catalog, pattern, .. } = self.setting;
        // A table that is LIKE a generated one has the topic's plain name.
        let topic = table.option("topic").and_then(|name| {
            pattern.and_then(|pattern| pattern.topic(name)).or(catalog.topics().contains_key(name).then_some(name))
        });
        let computed = self.computed.get(&table.name.text).map(|computed| &computed.values);
        record(recorder, TableFacts::of(table, topic, computed));
    }

    fn table_hint(&self, name: &str) -> Option<String> {
        if self.syntax.tables.iter().any(|later| later.name.text == name) {
            return Some("declare it above the statement that uses it".to_owned());
        }
        let of_topic =
            self.tables.iter().find(|(_, table)| table.topics().contains(&name)).map(|(name, _)| name.as_str());
        let known =
            self.tables.keys().map(String::as_str).chain(self.ctes.iter().flat_map(|clause| clause.keys().copied()));
        of_topic.or_else(|| nearest(name, known)).map(|name| format!("did you mean `{name}`?"))
    }

    /// The table as this mention has it, with its hint's options.
    fn use_table(&mut self, mention: &TableName, role: Role) -> Rc<Table> {
        if let Some(database) = mention.path.last().filter(|database| !database.text.starts_with("default")) {
            self.error_with_hint(
                Rule::UnknownTable,
                database.span,
                format!("there is no database `{}`", database.text),
                "name the table alone; a name with a dot in it needs backticks",
            );
        }
        let mut table = self.find_table(&mention.name);
        if !mention.options.is_empty() && self.budget.affords(declare::terms_in(&table), mention.name.span) {
            Rc::make_mut(&mut table).set_options(&mention.options);
        }
        let is_first = !self.out.used.contains_key(&(role, table.name.text.clone()));
        self.out.used.entry((role, table.name.text.clone())).or_insert_with(|| Rc::clone(&table));
        if is_first || !mention.options.is_empty() {
            self.check_avro(&table, role);
            self.out.client_ids.extend(table.client_id(role));
        }
        if table.origin == Origin::Generated && table.is_upsert() && table.option("scan.startup.mode").is_some() {
            let message = format!("`{}` is an upsert table, which is always read whole", table.name.text);
            let hint = "remove its startup options; if `startFrom` has added them, run `flinkform pull-schemas`";
            self.error_with_hint(Rule::InvalidOption, mention.name.span, message, hint);
        }
        if table.origin == Origin::Declared && (is_first || !mention.options.is_empty()) {
            // These leave the plan sound, so the statement is still checked further.
            self.out.findings.extend(connector::check(&table, role));
            if role == Role::Consume
                && table.connector() == Some(Connector::Kafka)
                && table.option("scan.startup.mode").is_none()
            {
                self.error(
                    Rule::NoStartupMode,
                    table.name.span,
                    format!("`{}` does not say where to start reading", table.name.text),
                );
            }
        }
        table
    }

    /// Its findings leave the plan sound, so the statement is still checked further.
    fn check_avro(&mut self, table: &Table, role: Role) {
        let Setting { catalog, pattern, .. } = self.setting;
        let schemas = match table.origin {
            Origin::Declared => {
                let known = |kafka_name| {
                    let (name, types) = catalog.topics().get_key_value(pattern?.topic(kafka_name)?)?;
                    Some(KnownTopic { name, types, avro: catalog.avro(name) })
                };
                let topics: Vec<KnownTopic> = table.topics().into_iter().filter_map(known).collect();
                let checked = topic_schema::check(table, role, &topics);
                self.out.findings.extend(checked.findings);
                checked.schemas
            }
            Origin::Generated => {
                let topic = catalog.topic_of_table(&table.name.text);
                let Some(avro) = topic.and_then(|(topic, _)| catalog.avro(topic)) else { return };
                self.out.findings.extend(generated::refusal(table, avro));
                vec![(Part::Value, Arc::clone(&avro.schema))]
            }
            Origin::Unknown => return,
        };
        if role == Role::Produce {
            self.sink_schemas.insert(table.name.text.clone(), schemas);
        }
    }
}
