//! What a name or a variable stands for, in Markdown.

use gen_lsp_types::{Contents, Hover, MarkupContent, MarkupKind};
use itertools::Itertools;

use super::buffers::Buffers;
use super::cursor::{Cursor, Target};
use crate::base::secrets::{self, MASK};
use crate::base::text::shorten;
use crate::project::DesiredDeployment;
use crate::report::markdown::escape::{code, fence, sentence};
use crate::sql::starter::described_field;
use crate::sql::{Catalog, ColumnFacts, Subject, TableFacts, TopicField, name_in_code};

const MAX_COLUMNS: usize = 60;
const MAX_DOC_CHARACTERS: usize = 1000;

pub fn at(cursor: &Cursor, buffers: &Buffers) -> Option<Hover> {
    let (place, target) = cursor.target()?;
    let value = match target {
        Target::Variable(name) => variable(cursor, &name)?,
        Target::Name(job, subject, _) => name(&subject, &cursor.project.known_topics[&job.environment].catalog)?,
        Target::Word(_) => return None,
    };
    let contents = Contents::MarkupContent(MarkupContent { kind: MarkupKind::Markdown, value });
    Some(Hover { contents, range: Some(buffers.range(&place)) })
}

fn name(subject: &Subject, catalog: &Catalog) -> Option<String> {
    match subject {
        Subject::Column(facts) | Subject::Parent(facts) => Some(column(facts, catalog)),
        Subject::Star(columns) => Some(fence("sql", &column_list(columns))),
        Subject::Table(TableFacts { name, topic, columns, .. }) => {
            let definition = format!("{} (\n{}\n)", name_in_code(name), textwrap::indent(&column_list(columns), "  "));
            let topic = topic.as_ref().map(|topic| format!("\nOn the topic {}.\n", code(topic)));
            Some(fence("sql", &definition) + &topic.unwrap_or_default())
        }
        Subject::Unresolved(_) => None,
    }
}

fn column(facts: &ColumnFacts, catalog: &Catalog) -> String {
    let ColumnFacts { data_type, lineage, .. } = facts;
    let mut remarks = vec![if data_type.nullable { "It can be NULL." } else { "It is never NULL." }.to_owned()];
    remarks.extend(lineage.time.map(|time| format!("It is a time attribute: {time}.")));
    let mut doc = None;
    if let Some(TopicField { topic, path }) = &lineage.field
        && let Some(field) = described_field(catalog, topic, path)
    {
        let note = field.note.map(|note| format!(": {}", sentence(&note))).unwrap_or_default();
        remarks.push(format!("From {} in {}{note}.", code(path), code(topic)));
        doc = field.doc.map(|doc| fence("text", &textwrap::fill(&shorten(doc.trim(), MAX_DOC_CHARACTERS), 80)));
    }
    [fence("sql", &declaration(facts)), remarks.join(" ") + "\n"].into_iter().chain(doc).join("\n")
}

fn declaration(ColumnFacts { name, data_type, .. }: &ColumnFacts) -> String {
    format!("{} {data_type}", name_in_code(name))
}

fn column_list(columns: &[ColumnFacts]) -> String {
    let line = |column: &ColumnFacts| match column.lineage.time {
        Some(time) => format!("{} -- {time}", declaration(column)),
        None => declaration(column),
    };
    let rest = (columns.len() > MAX_COLUMNS).then(|| format!("-- and {} more", columns.len() - MAX_COLUMNS));
    columns.iter().take(MAX_COLUMNS).map(line).chain(rest).join("\n")
}

fn variable(cursor: &Cursor, name: &str) -> Option<String> {
    let has_several_apps = !cursor.jobs.iter().map(|job| job.app.short_name()).all_equal();
    let line = |job: &&DesiredDeployment| {
        let app = if has_several_apps { format!("{} in ", code(job.app.short_name())) } else { String::new() };
        format!("- {app}{}: {}\n", code(&job.environment), value_in(job, cursor, name))
    };
    let lines = cursor.jobs.iter().map(line).join("");
    if lines.is_empty() { None } else { Some(format!("{}\n\n{lines}", code(&format!("${{{name}}}")))) }
}

fn value_in(job: &DesiredDeployment, cursor: &Cursor, name: &str) -> String {
    let known = &cursor.project.known_topics[&job.environment];
    let saved = cursor.project.saved_schemas(&job.environment).topics();
    match (name.split_once(':'), job.variables(cursor.project).remove(name)) {
        (Some(("topic", topic)), _) if known.pattern.is_some() => code(&job.pattern.kafka_name(topic.trim())),
        (Some(("topic", _)), _) => "its Kafka name comes from the platform".to_owned(),
        (_, Some(_)) if secrets::is_named_so(name) => code(MASK),
        (_, Some(variable)) if variable.place.is_none() => {
            format!("{}, as pinned", code(&shorten(&variable.value, 200)))
        }
        (_, Some(variable)) => code(&shorten(&variable.value, 200)),
        (Some(("schema", topic)), None) if saved.contains_key(topic.trim()) => {
            "the schema in the repository".to_owned()
        }
        (_, None) => "no value".to_owned(),
    }
}
