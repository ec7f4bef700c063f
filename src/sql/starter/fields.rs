//! A topic's Avro fields, as someone who writes SQL needs to know them.

use itertools::Itertools;

use crate::base::text::quoted_list;
use crate::sql::Catalog;
use crate::sql::tables::avro::readable::readable;
use crate::sql::tables::avro::schema::{self, Schema, Type, Unit};
use crate::sql::types::{DataType, Field, Kind};

#[derive(Clone)]
pub struct DescribedField {
    /// As in `address.zip`.
    pub path: String,
    /// In a hand-written table. `None` if Flink has none for it.
    pub data_type: Option<DataType>,
    pub doc: Option<String>,
    /// What the Avro type says and Flink's does not.
    pub note: Option<String>,
}

/// Each ROW is followed by its own fields. Empty unless the topic's values are Avro records.
pub fn described_fields(catalog: &Catalog, topic: &str) -> Vec<DescribedField> {
    let mut described = Vec::new();
    if let Some(avro) = catalog.avro(topic) {
        let columns = readable(&avro.schema).map(|readable| readable.columns).unwrap_or_default();
        add_fields(&avro.schema, &avro.schema.root, &columns, "", &mut described);
    }
    described
}

pub fn described_field(catalog: &Catalog, topic: &str, path: &str) -> Option<DescribedField> {
    described_fields(catalog, topic).into_iter().find(|field| field.path == path)
}

/// It follows the columns, so it ends whatever the schema is.
fn add_fields(schema: &Schema, record: &Type, columns: &[Field], prefix: &str, described: &mut Vec<DescribedField>) {
    let Type::Record(id) = record.without_null() else { return };
    let mut columns = columns.iter().peekable();
    for field in &schema.records[*id].fields {
        let data_type = columns.next_if(|column| column.name == field.name).map(|column| &column.data_type);
        let path = format!("{prefix}{}", field.name);
        let note = match data_type {
            Some(_) => note_on(&field.of),
            None => Some(format!("Flink has no type for {}", spelt_out(schema, field))),
        };
        described.push(DescribedField {
            path: path.clone(),
            data_type: data_type.cloned(),
            doc: field.doc.clone(),
            note,
        });
        if let Some(Kind::Row(fields)) = data_type.map(|data_type| &data_type.kind) {
            add_fields(schema, &field.of, fields, &format!("{path}."), described);
        }
    }
}

fn spelt_out(schema: &Schema, field: &schema::Field) -> String {
    field.of.branches().iter().map(|branch| schema.describe(branch)).join(" or ")
}

pub(super) fn note_on(of: &Type) -> Option<String> {
    let counted = |unit| match unit {
        Unit::Millis => "milliseconds",
        Unit::Micros => "microseconds",
        Unit::Nanos => "nanoseconds",
    };
    match of.without_null() {
        Type::Enum(choices) => Some(format!("one of {}", quoted_list(&choices.symbols))),
        Type::Timestamp(unit @ (Unit::Micros | Unit::Nanos)) => Some(format!("{} since 1970", counted(*unit))),
        Type::LocalTimestamp(unit) => Some(format!("{} since 1970, in local time", counted(*unit))),
        Type::Time(unit) => Some(format!("{} since midnight", counted(*unit))),
        _ => None,
    }
}
