//! A hand-written table for a topic.

use std::sync::Arc;

use anyhow::{Context, bail};
use itertools::Itertools;
use serde_json::Value;

use super::fields::note_on;
use crate::base::text::suggest;
use crate::sql::naming::table_name;
use crate::sql::tables::avro::derive::derive;
use crate::sql::tables::avro::json::as_json;
use crate::sql::tables::avro::readable::{Readable, Reader, readable};
use crate::sql::tables::avro::schema::{Schema, Type, Unit};
use crate::sql::tables::kafka::Connector;
use crate::sql::types::{Field, Kind};
use crate::sql::{Catalog, Encoding, Role, TopicSchema, name_in_code, quote_name, quote_string};

/// Stands for the time that Kafka gives each record, as in a test's rows.
const KAFKA_TIMESTAMP: &str = "_timestamp";
const DELAY: &str = "INTERVAL '5' SECOND";

pub struct TopicTable {
    pub name: String,
    topic: String,
    connector: Connector,
    role: Role,
    pub key: Field,
    pub values: Arc<[Field]>,
    avro: Option<TableAvro>,
    /// The elements of its definition that give it an event time.
    event_time: Vec<String>,
}

struct TableAvro {
    schema: Arc<Schema>,
    reader: Reader,
    left_out: Vec<String>,
}

/// How to take the records of a compacted topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    AsUpserts,
    AsEvents,
}

impl TopicTable {
    pub fn new(catalog: &Catalog, topic: &str, role: Role, reading: Reading) -> anyhow::Result<Self> {
        let types = catalog.topics().get(topic).with_context(|| format!("the types of `{topic}` are not known"))?;
        let raw =
            |encoding| if matches!(encoding, Encoding::String | Encoding::Other) { Kind::STRING } else { Kind::BYTES };
        let (values, avro) = match catalog.avro(topic).and_then(|avro| Some((&avro.schema, readable(&avro.schema)?))) {
            Some((schema, Readable { columns, reader, left_out })) => {
                (columns, Some(TableAvro { schema: Arc::clone(schema), reader, left_out }))
            }
            None => ([Field { name: "value".to_owned(), data_type: raw(types.value).nullable() }].into(), None),
        };
        let is_upsert = types.compacted && reading == Reading::AsUpserts;
        Ok(Self {
            name: table_name(topic),
            topic: topic.to_owned(),
            connector: if is_upsert { Connector::UpsertKafka } else { Connector::Kafka },
            role,
            key: Field { name: free_name("key", &values), data_type: raw(types.key).nullable_if(!is_upsert) },
            values,
            avro,
            event_time: Vec::new(),
        })
    }

    /// Where the platform does not say whether a part is text, it takes bytes if `source` gives those.
    pub fn taking_bytes_of(mut self, source: &Self, types: &TopicSchema) -> Self {
        if types.key == Encoding::Other {
            self.key.data_type.kind = source.key.data_type.kind.clone();
        }
        if types.value == Encoding::Other && source.avro.is_none() {
            self.values = Arc::clone(&source.values);
        }
        self
    }

    pub fn is_upsert(&self) -> bool {
        self.connector == Connector::UpsertKafka
    }

    pub fn columns(&self) -> impl Iterator<Item = &Field> {
        std::iter::once(&self.key).chain(&*self.values)
    }

    /// A schema for a topic that takes its values. `None` unless they are Avro.
    pub fn schema_for_copy(&self, record_name: &str) -> Option<Value> {
        self.avro.as_ref()?;
        let columns = self.values.iter().map(|field| (field.name.as_str(), &field.data_type)).collect_vec();
        as_json(&derive(&columns).schema, record_name)
    }

    /// The topic's schema, and the type in it of the field at `path`.
    pub(super) fn avro_type<'p>(&self, path: impl IntoIterator<Item = &'p str>) -> Option<(&Schema, &Type)> {
        let schema = &*self.avro.as_ref()?.schema;
        let mut of = &schema.root;
        for name in path {
            let Type::Record(id) = of.without_null() else { return None };
            of = &schema.records[*id].field(name)?.of;
        }
        Some((schema, of.without_null()))
    }

    /// `path` is a column, a field as in `header.sent_at`, or `_timestamp`.
    pub fn with_event_time(mut self, path: &str) -> anyhow::Result<Self> {
        let watermark = |column: &str| format!("WATERMARK FOR {column} AS {column} - {DELAY}");
        let own_column = name_in_code(&free_name("event_time", &self.values));
        let computed = |value: String| vec![format!("{own_column} AS {value}"), watermark(&own_column)];
        if path == KAFKA_TIMESTAMP && self.values.iter().all(|column| column.name != path) {
            let metadata = format!("{own_column} TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL");
            self.event_time = vec![metadata, watermark(&own_column)];
            return Ok(self);
        }
        let value = path.split('.').map(name_in_code).join(".");
        let unit = self.avro_type(path.split('.')).map(|(_, of)| (of.unit(), matches!(of, Type::Time(_))));
        self.event_time = match (self.kind_at(path)?, unit) {
            (Kind::Timestamp(_), _) if path.contains('.') => computed(value),
            (Kind::Timestamp(_), _) => vec![watermark(&value)],
            (Kind::BigInt, Some((unit, false))) => computed(match unit {
                Some(Unit::Micros) => format!("TO_TIMESTAMP_LTZ({value} / 1000, 3)"),
                Some(Unit::Nanos) => format!("TO_TIMESTAMP_LTZ({value} / 1000000, 3)"),
                Some(Unit::Millis) | None => format!("TO_TIMESTAMP_LTZ({value}, 3)"),
            }),
            (kind, _) => bail!(
                "`{path}` is {kind}, and an event time is a timestamp or a BIGINT of milliseconds; `--event-time {KAFKA_TIMESTAMP}` takes Kafka's time"
            ),
        };
        Ok(self)
    }

    fn kind_at(&self, path: &str) -> anyhow::Result<Kind> {
        let mut kind = Kind::Row(Arc::clone(&self.values));
        for name in path.split('.') {
            let fields = if let Kind::Row(fields) = &kind { &**fields } else { &[] };
            let Some(field) = fields.iter().find(|field| field.name == name) else {
                let meant = suggest(name, fields.iter().map(|field| field.name.as_str()).chain([KAFKA_TIMESTAMP]));
                bail!("`{}` has no column `{path}`; {}", self.topic, meant.unwrap_or_default());
            };
            kind = field.data_type.kind.clone();
        }
        Ok(kind)
    }

    /// As it stands in a file, with `${topic:…}`.
    pub fn statement(&self) -> String {
        let mut elements = Vec::new();
        for Field { name, data_type } in self.columns() {
            let note = self.avro_type([name.as_str()]).and_then(|(_, of)| note_on(of));
            elements.push((format!("{} {data_type}", name_in_code(name)), note));
        }
        elements.extend(self.event_time.iter().map(|element| (element.clone(), None)));
        if self.is_upsert() {
            elements.push((format!("PRIMARY KEY ({}) NOT ENFORCED", name_in_code(&self.key.name)), None));
        }

        let mut text = String::new();
        for path in self.avro.iter().flat_map(|avro| &avro.left_out) {
            text += &comment(&format!("{} is left out, since Flink has no type for it.", quote_name(path)));
            text.push('\n');
        }
        text += &format!("CREATE TEMPORARY TABLE {} (\n", name_in_code(&self.name));
        for (position, (element, note)) in elements.iter().enumerate() {
            let comma = if position + 1 < elements.len() { "," } else { "" };
            let note = note.as_ref().map(|note| format!(" {}", comment(note))).unwrap_or_default();
            text += &format!("  {}{comma}{note}\n", without_variables(element));
        }
        let options = self.options().into_iter().map(|(key, value)| format!("'{key}' = {}", quote_string(&value)));
        text + &format!(") WITH (\n  {}\n);\n", options.format(",\n  "))
    }

    fn options(&self) -> Vec<(&'static str, String)> {
        let mut options =
            vec![("connector", self.connector.to_string()), ("topic", format!("${{topic:{}}}", self.topic))];
        if self.role == Role::Consume && !self.is_upsert() {
            options.push(("scan.startup.mode", "earliest-offset".to_owned()));
        }
        if !self.event_time.is_empty() {
            options.push(("scan.watermark.idle-timeout", "1 min".to_owned()));
        }
        options.push(("key.format", "raw".to_owned()));
        if !self.is_upsert() {
            options.push(("key.fields", self.key.name.clone()));
        }
        options.push(("value.fields-include", "EXCEPT_KEY".to_owned()));
        options.push(("value.format", if self.avro.is_some() { "avro-confluent" } else { "raw" }.to_owned()));
        let schema = match (self.avro.as_ref().map(|avro| &avro.reader), self.role) {
            (None, _) => None,
            // Such a source goes on working when the topic gains a field.
            (
                Some(Reader::OfTopic { is_derivable: true } | Reader::Adapted { is_derivable: true, .. }),
                Role::Consume,
            ) => None,
            (Some(Reader::OfTopic { .. }), _) => Some(format!("${{schema:{}}}", self.topic)),
            (Some(Reader::Adapted { schema, .. }), _) => Some(without_variables(&schema.to_string())),
        };
        options.extend(schema.map(|schema| ("value.avro-confluent.schema", schema)));
        options
    }
}

fn free_name(wanted: &str, columns: &[Field]) -> String {
    let mut name = wanted.to_owned();
    while columns.iter().any(|column| column.name == name) {
        name.insert_str(0, "record_");
    }
    name
}

/// Names come from other teams' schemas.
pub(super) fn without_variables(text: &str) -> String {
    text.replace("${", "$${")
}

fn comment(text: &str) -> String {
    format!("-- {}", text.replace(['\n', '\r'], " "))
}
