//! Checks a hand-written table against the types and the Avro schema of its topics.

use std::sync::Arc;

use super::avro::TopicAvro;
use super::avro::schema::Schema;
use super::avro_table::{AvroPart, SchemaSource, TableSchema};
use super::formats::Format;
use super::{Part, Table, avro_sink, avro_source};
use crate::base::diagnostic::Rule;
use crate::sql::family::Families;
use crate::sql::{Encoding, Finding, Role, TopicSchema};

/// A topic of the table at hand.
pub struct KnownTopic<'a> {
    pub name: &'a str,
    pub types: &'a TopicSchema,
    /// The schema of its values.
    pub avro: Option<&'a TopicAvro>,
}

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// The schemas with which it reads or writes, as far as they are known.
    pub schemas: Vec<(Part, Arc<Schema>)>,
}

pub fn check(table: &Table, role: Role, topics: &[KnownTopic]) -> Checked {
    let mut checked = Checked::default();
    for part in Part::BOTH {
        checked.findings.extend(topics.iter().filter_map(|topic| wrong_format(table, part, topic)));
        let Some(avro) = AvroPart::of(table, part) else { continue };
        let saved = topics.iter().find_map(|topic| topic.avro).filter(|_| part == Part::Value);
        let Some(own) = avro.schema(saved, &mut checked.findings) else { continue };
        if avro.format == Format::AvroConfluent {
            for topic in topics {
                checked.findings.extend(against_topic(&avro, &own, role, topic));
            }
            checked.schemas.push((part, own.schema));
        }
    }
    checked
}

fn against_topic(avro: &AvroPart, own: &TableSchema, role: Role, topic: &KnownTopic) -> Vec<Finding> {
    match (avro.part, role, topic.avro) {
        // A key's schema is not saved, but it is hardly the one that Flink derives.
        (Part::Key, Role::Produce, _) if topic.types.key == Encoding::Avro && own.source == SchemaSource::Columns => {
            avro_sink::derived_key(avro, topic.name).into_iter().collect()
        }
        (Part::Key, ..) | (Part::Value, _, None) => Vec::new(),
        (Part::Value, _, Some(saved)) if Arc::ptr_eq(&saved.schema, &own.schema) => Vec::new(),
        (Part::Value, Role::Consume, Some(saved)) => avro_source::check(avro, own, topic.name, &saved.schema),
        (Part::Value, Role::Produce, Some(saved)) => avro_sink::check(avro, own, topic.name, &saved.schema),
    }
}

fn wrong_format(table: &Table, part: Part, topic: &KnownTopic) -> Option<Finding> {
    let (format, name) = (table.format(part)?, topic.name);
    let found = |rule, message: String| Finding::new(rule, table.span_of(&format!("{part}.format")), message);
    let (encoding, rule) = match part {
        // A record need not have a key, and then any format will do.
        Part::Key => (topic.types.key, Rule::DoubtfulOption),
        Part::Value => (topic.types.value, Rule::SchemaMismatch),
    };
    match (format, encoding) {
        (Format::AvroConfluent | Format::DebeziumAvroConfluent, Encoding::Avro) => None,
        (Format::AvroConfluent, _) => {
            Some(found(rule, format!("the {part}s of `{name}` are not Avro")).hint("use a format that fits them"))
        }
        (_, Encoding::String | Encoding::Protobuf | Encoding::Other) => None,
        (_, Encoding::Avro) if part == Part::Value && topic.avro.is_none() => None,
        (Format::Raw, Encoding::Avro) => {
            if table.columns_in(part).iter().all(|(_, data_type)| data_type.kind.is_of(Families::BYTES)) {
                return None;
            }
            let message =
                format!("the {part}s of `{name}` are Avro from the registry, which `raw` holds only as bytes");
            let hint =
                format!("write '{part}.format' = 'avro-confluent', or declare the column as BYTES to pass it on");
            Some(found(Rule::DoubtfulOption, message).hint(hint))
        }
        (_, Encoding::Avro) => {
            let message = format!("the {part}s of `{name}` are Avro from the registry, which `{format}` cannot handle");
            Some(found(rule, message).hint(format!("write '{part}.format' = 'avro-confluent'")))
        }
    }
}
