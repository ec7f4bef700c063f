//! What `flinkform describe` says of a topic.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::page::{BOLD, DIM, PLAIN, Page, heading};
use crate::base::text::{count, shorten};
use crate::sql::starter::{DescribedField, TopicTable};
use crate::sql::types::{DataType, Field, Kind};
use crate::sql::{Encoding, Role, TopicSchema};

pub struct Description<'a> {
    pub topic: &'a str,
    pub environment: &'a str,
    pub types: &'a TopicSchema,
    pub table: &'a TopicTable,
    pub fields: Vec<DescribedField>,
    /// The project's own jobs, by short name. So too the writers.
    pub readers: BTreeSet<String>,
    pub writers: BTreeSet<String>,
    /// Of any team's applications, by name. `None` where the platform was not asked.
    pub grants: Option<BTreeSet<(Role, String)>>,
}

impl Description<'_> {
    pub fn page(&self) -> Page {
        let TopicSchema { key, value, compacted, retention, partitions, .. } = self.types;
        let mut facts = vec![format!("{key} keys"), format!("{value} values")];
        facts.extend(partitions.map(|partitions| count(partitions as usize, "partition")));
        facts.extend(retention.map(|retention| format!("retention {retention}")));
        facts.extend(compacted.then(|| "compacted".to_owned()));
        let mut page = Page::default();
        page.put(BOLD, self.topic).line(PLAIN, format!(" in {}: {}", self.environment, facts.join(", "))).gap();

        let mut rows = vec![heading(&["COLUMN", "TYPE", "DOC"])];
        for DescribedField { path, data_type, doc, note } in self.columns() {
            let data_type = data_type.as_ref().map_or("-".to_owned(), without_fields);
            let doc = doc.as_deref().map(|doc| shorten(doc.trim(), 200));
            let remarks = doc.into_iter().chain(note.map(|note| format!("({note})"))).join(" ");
            rows.push(vec![(PLAIN, path), (PLAIN, data_type), (DIM, remarks)]);
        }
        page.table(&rows).gap();

        for (role, label, jobs) in [(Role::Produce, "Written", &self.writers), (Role::Consume, "Read", &self.readers)] {
            let jobs = if jobs.is_empty() { "no job".to_owned() } else { jobs.iter().join(", ") };
            page.put(BOLD, format!("{label} by ")).put(PLAIN, format!("{jobs} in this project"));
            match self.granted(role) {
                Some(names) if names.is_empty() => page.line(PLAIN, "; no grant on the platform"),
                Some(names) => page.line(PLAIN, format!("; granted to {}", names.join(", "))),
                None => page.end_line(),
            };
        }
        page
    }

    pub fn json(&self) -> Value {
        let TopicSchema { key, value, compacted, retention, partitions, .. } = self.types;
        let column = |DescribedField { path, data_type, doc, note }| {
            let nullable = data_type.as_ref().map(|data_type| data_type.nullable);
            let kind = data_type.map(|data_type| data_type.kind.to_string());
            json!({ "name": path, "type": kind, "nullable": nullable, "doc": doc, "note": note })
        };
        json!({
            "formatVersion": super::json::FORMAT_VERSION,
            "topic": self.topic,
            "environment": self.environment,
            "key": key,
            "value": value,
            "compacted": compacted,
            "partitions": partitions,
            "retention": retention,
            "columns": self.columns().into_iter().map(column).collect_vec(),
            "readers": self.readers,
            "writers": self.writers,
            "grantedReaders": self.granted(Role::Consume),
            "grantedWriters": self.granted(Role::Produce),
        })
    }

    fn columns(&self) -> Vec<DescribedField> {
        let whole = |Field { name, data_type }: &Field, part: &str, encoding: Encoding| DescribedField {
            path: name.clone(),
            data_type: Some(data_type.clone()),
            doc: None,
            note: Some(match encoding {
                Encoding::Avro | Encoding::Protobuf => format!("the record's {part}, as undecoded {encoding}"),
                Encoding::String | Encoding::Other => format!("the record's {part}"),
            }),
        };
        let mut columns = vec![whole(&self.table.key, "key", self.types.key)];
        if self.fields.is_empty() {
            columns.extend(self.table.values.iter().map(|column| whole(column, "value", self.types.value)));
        }
        columns.into_iter().chain(self.fields.iter().cloned()).collect()
    }

    fn granted(&self, role: Role) -> Option<Vec<&str>> {
        Some(self.grants.as_ref()?.iter().filter(|(own, _)| *own == role).map(|(_, name)| name.as_str()).collect())
    }
}

/// The fields of a ROW have lines of their own.
fn without_fields(data_type: &DataType) -> String {
    match data_type.kind {
        Kind::Row(_) if data_type.nullable => "ROW".to_owned(),
        Kind::Row(_) => "ROW NOT NULL".to_owned(),
        _ => data_type.to_string(),
    }
}
