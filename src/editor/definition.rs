//! Where a table, a column, a view or a variable is defined.

use std::sync::Arc;

use gen_lsp_types as lsp;
use itertools::Itertools;
use regex::Regex;

use super::buffers::Buffers;
use super::cursor::{Cursor, Target};
use crate::base::source::{Location, SourceFile, Span};
use crate::project::tree::{folder_of, join};
use crate::project::{DesiredDeployment, Project, pulled};
use crate::sql::{Subject, TopicField};

pub fn at(cursor: &Cursor, buffers: &Buffers) -> Vec<lsp::Location> {
    let Some((_, target)) = cursor.target() else { return Vec::new() };
    let project = cursor.project;
    let places: Vec<Location> = match target {
        Target::Variable(name) => cursor.jobs.iter().filter_map(|job| of_variable(project, job, &name)).collect(),
        Target::Name(job, Subject::Column(column) | Subject::Parent(column), mentions) => {
            let in_sql = column.lineage.named_at.and_then(|span| mentions.map.locate(span));
            in_sql.or_else(|| of_field(project, job, column.lineage.field.as_ref()?)).into_iter().collect()
        }
        Target::Name(job, Subject::Table(table), mentions) => {
            let in_sql = table.declared_at.and_then(|span| mentions.map.locate(span));
            in_sql.or_else(|| of_topic(project, job, table.topic.as_ref()?)).into_iter().collect()
        }
        Target::Name(_, Subject::Star(_) | Subject::Unresolved(_), _) => Vec::new(),
        Target::Word(word) => {
            let path = join(folder_of(&cursor.file.path), &word).ok().filter(|path| buffers.root.join(path).is_file());
            path.map(|path| Location::top_of(&path)).into_iter().collect()
        }
    };
    let distinct = places.iter().unique_by(|at| (&at.file.path, at.span));
    distinct.filter_map(|at| buffers.location(at)).collect()
}

fn of_variable(project: &Project, job: &DesiredDeployment, name: &str) -> Option<Location> {
    match (name.split_once(':'), job.variables(project).remove(name)) {
        (Some(("topic", topic)), _) => of_topic(project, job, topic.trim()),
        (_, Some(variable)) => variable.place,
        (Some(("schema", topic)), None) => Some(start_of(&schema_file(project, job, topic.trim())?)),
        (_, None) => None,
    }
}

/// Its manifest if the project declares it, and else its saved schema.
fn of_topic(project: &Project, job: &DesiredDeployment, topic: &str) -> Option<Location> {
    match project.topics.0.get(topic) {
        Some(Ok(declared)) => Some(declared.document.value(&["name"])),
        _ => Some(start_of(&schema_file(project, job, topic)?)),
    }
}

/// The first mention of each name of the path, after that of the one before it.
fn of_field(project: &Project, job: &DesiredDeployment, TopicField { topic, path }: &TopicField) -> Option<Location> {
    let file = schema_file(project, job, topic)?;
    let mut found = Span::default();
    for name in path.split('.') {
        let naming = Regex::new(&format!(r#""name"\s*:\s*"({})""#, regex::escape(name))).ok()?;
        let Some(mention) = naming.captures_at(&file.text, found.end).and_then(|all| all.get(1)) else { break };
        found = Span::new(mention.start(), mention.end());
    }
    Some(file.at(found))
}

fn schema_file(project: &Project, job: &DesiredDeployment, topic: &str) -> Option<Arc<SourceFile>> {
    if let Some(Ok(declared)) = project.topics.0.get(topic) {
        return declared.contents.value.schema.clone();
    }
    let text = project.saved_schemas(&job.environment).topics().get(topic)?.avro.as_ref()?;
    Some(SourceFile::new(pulled::schema_path(&job.environment, topic), text))
}

fn start_of(file: &Arc<SourceFile>) -> Location {
    file.at(Span::default())
}
