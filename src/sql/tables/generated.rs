//! The table that the platform declares for a topic when `generateTables` is on.

use itertools::Itertools;

use super::{Origin, Table, avro};
use crate::source::Span;
use crate::sql::ast::{Column, ColumnKind, Name, TableOption};
use crate::sql::types::{DataType, Kind};
use crate::sql::{Encoding, TopicSchema, quote_name, quote_string};

const KEY: &str = "key";

/// `name` is the table as the script mentions it. Its columns are unknown where the platform's choice is.
pub fn table(name: &Name, topic: &str, schema: &TopicSchema) -> Table {
    let named = |text: &str| Name { text: text.to_owned(), span: name.span };
    let column = |name: &str, data_type: DataType| Column { name: named(name), kind: ColumnKind::Physical(data_type) };
    let raw = |encoding| match encoding {
        Encoding::String => Kind::STRING,
        Encoding::Protobuf => Kind::BYTES,
        Encoding::Avro | Encoding::Other => Kind::Unknown,
    };
    let values = match (schema.key, schema.value) {
        (Encoding::Avro, _) => None,
        (_, Encoding::Avro) => schema
            .avro
            .as_deref()
            .and_then(avro::fields)
            .map(|fields| fields.iter().map(|field| column(&field.name, field.data_type.clone())).collect()),
        (_, encoding) => Some(vec![column("value", raw(encoding).nullable())]),
    };
    let Some(values) = values.filter(|values: &Vec<Column>| values.iter().all(|column| column.name.text != KEY)) else {
        return Table::unknown(name);
    };

    let format = if schema.value == Encoding::Avro { "avro-confluent" } else { "raw" };
    let shared =
        [("topic", topic), ("key.format", "raw"), ("value.format", format), ("value.fields-include", "EXCEPT_KEY")];
    let own: &[_] = if schema.compacted {
        &[("connector", "upsert-kafka")]
    } else {
        &[("connector", "kafka"), ("scan.startup.mode", "earliest-offset"), ("key.fields", KEY)]
    };
    Table {
        columns: std::iter::once(column(KEY, raw(schema.key).nullable_if(!schema.compacted))).chain(values).collect(),
        primary_key: schema.compacted.then(|| named(KEY)).into_iter().collect(),
        options: own
            .iter()
            .chain(&shared)
            .map(|(key, value)| ((*key).to_owned(), TableOption { key: named(key), value: named(value) }))
            .collect(),
        origin: Origin::Generated,
        ..Table::unknown(name)
    }
}

/// The `CREATE TEMPORARY TABLE` statement, unless a column is unknown.
pub fn definition(name: &str, kafka_topic: &str, schema: &TopicSchema) -> Option<String> {
    let table = table(&Name { text: name.to_owned(), span: Span::default() }, kafka_topic, schema);
    let is_known =
        table.origin == Origin::Generated && table.physical().all(|(_, data_type)| data_type.kind.is_known());
    let columns = table.physical().map(|(name, data_type)| format!("{} {data_type}", quote_name(&name.text)));
    let key = table.primary_key.iter().map(|key| format!("PRIMARY KEY ({}) NOT ENFORCED", quote_name(&key.text)));
    let options = table
        .options
        .iter()
        .map(|(key, option)| format!("{} = {}", quote_string(key), quote_string(&option.value.text)))
        .join(",\n  ");
    is_known.then(|| {
        format!(
            "CREATE TEMPORARY TABLE {} (\n  {}\n) WITH (\n  {options}\n);\n",
            quote_name(name),
            columns.chain(key).join(",\n  ")
        )
    })
}
