//! The tables that a script can name: those that it declares, and those that the platform generates.

pub mod avro;
mod avro_sink;
mod avro_source;
mod avro_table;
pub mod avro_values;
pub mod connector;
pub mod delivery;
pub mod formats;
pub mod generated;
pub mod kafka;
mod offsets;
pub mod options;
pub mod topic_schema;

use std::collections::BTreeMap;

use self::formats::Format;
use self::kafka::{Connector, StartupMode};
use super::Role;
use super::ast::{Column, ColumnKind, Name, TableOption, Watermark};
use super::scalar::Fingerprint;
use super::types::DataType;
use crate::base::source::Span;

#[derive(Debug, Clone)]
pub struct Table {
    pub name: Name,
    pub columns: Vec<Column>,
    pub watermark: Option<Watermark>,
    pub primary_key: Vec<Name>,
    pub options: BTreeMap<String, TableOption>,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Declared,
    Generated,
    /// Its columns are not known, so nothing about them is checked.
    Unknown,
}

/// A half of a Kafka record. It prints as the first word of its options.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Key,
    Value,
}

impl Part {
    pub const BOTH: [Self; 2] = [Self::Key, Self::Value];
}

/// A name under which a job's Kafka clients act, and which the cluster has to allow.
#[derive(Debug, Clone)]
pub struct ClientId {
    pub kind: IdKind,
    pub text: String,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum IdKind {
    #[strum(serialize = "consumer group")]
    ConsumerGroup,
    #[strum(serialize = "transactional prefix")]
    TransactionalPrefix,
}

impl Table {
    pub fn unknown(name: &Name) -> Self {
        Self {
            name: name.clone(),
            columns: Vec::new(),
            watermark: None,
            primary_key: Vec::new(),
            options: BTreeMap::new(),
            origin: Origin::Unknown,
        }
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(|option| option.value.text.as_str())
    }

    /// Flink ignores the case of a flag or a choice.
    fn option_is(&self, key: &str, value: &str) -> bool {
        self.option(key).is_some_and(|set| set.eq_ignore_ascii_case(value))
    }

    pub fn set_options<'a>(&mut self, options: impl IntoIterator<Item = &'a TableOption>) {
        self.options.extend(options.into_iter().map(|option| (option.key.text.clone(), option.clone())));
    }

    /// Where an option's value is written, or else the table's name.
    pub fn span_of(&self, key: &str) -> Span {
        self.options.get(key).map_or(self.name.span, |option| option.value.span)
    }

    /// `None` if it names none that the platform has.
    pub fn connector(&self) -> Option<Connector> {
        self.option("connector")?.parse().ok()
    }

    pub fn is_upsert(&self) -> bool {
        self.connector() == Some(Connector::UpsertKafka)
    }

    /// Where it starts to read, whether or not it says so.
    pub fn startup_mode(&self) -> StartupMode {
        match self.option("scan.startup.mode") {
            Some(mode) => mode.parse().unwrap_or(StartupMode::EarliestOffset),
            None if self.is_upsert() || self.origin != Origin::Declared => StartupMode::EarliestOffset,
            None => StartupMode::GroupOffsets,
        }
    }

    pub fn value_format(&self) -> Option<Format<'_>> {
        self.option("format").or(self.option("value.format")).map(Format::named)
    }

    pub fn format(&self, part: Part) -> Option<Format<'_>> {
        match part {
            Part::Key => self.option("key.format").map(Format::named),
            Part::Value => self.value_format(),
        }
    }

    /// Whether its records are inserts, updates and deletes, as Debezium's are.
    pub fn has_changelog_format(&self) -> bool {
        self.value_format().is_some_and(Format::is_changelog)
    }

    pub fn takes_updates(&self) -> bool {
        self.is_upsert() || self.has_changelog_format()
    }

    pub fn client_id(&self, role: Role) -> Option<ClientId> {
        let (kind, value) = match role {
            Role::Consume => (IdKind::ConsumerGroup, &self.options.get(offsets::GROUP_ID)?.value),
            Role::Produce => (IdKind::TransactionalPrefix, delivery::transactional_prefix(self)?),
        };
        Some(ClientId { kind, text: value.text.clone(), span: value.span })
    }

    /// Its Kafka topics, or its topic pattern.
    pub fn topics(&self) -> Vec<&str> {
        match self.option("topic").or(self.option("topic-pattern")) {
            Some(list) => list.split(';').map(str::trim).collect(),
            None => vec![&self.name.text],
        }
    }

    pub fn physical(&self) -> impl Iterator<Item = (&Name, &DataType)> {
        self.columns.iter().filter_map(|column| {
            if let ColumnKind::Physical(data_type) = &column.kind { Some((&column.name, data_type)) } else { None }
        })
    }

    /// Stands for the names and types of its stored columns, and for its key.
    pub fn layout(&self) -> Fingerprint {
        let columns: Vec<_> = self.written().map(|(name, data_type)| (&name.text, data_type)).collect();
        Fingerprint::of((columns, self.primary_key.iter().map(|name| &name.text).collect::<Vec<_>>()))
    }

    /// The columns that an INSERT fills.
    pub fn written(&self) -> impl Iterator<Item = (&Name, &DataType)> {
        self.columns.iter().filter_map(|column| match &column.kind {
            ColumnKind::Physical(data_type) | ColumnKind::Metadata { data_type, is_virtual: false, .. } => {
                Some((&column.name, data_type))
            }
            ColumnKind::Metadata { .. } | ColumnKind::Computed { .. } => None,
        })
    }

    /// The names of the columns in a record's key.
    pub fn key_fields(&self) -> Vec<&str> {
        if self.is_upsert() {
            return self.primary_key.iter().map(|name| name.text.as_str()).collect();
        }
        let list = self.option("key.fields").unwrap_or_default();
        list.split(';').map(str::trim).filter(|name| !name.is_empty()).collect()
    }

    fn leaves_key_out_of_value(&self) -> bool {
        self.option_is("value.fields-include", "EXCEPT_KEY")
    }

    /// The columns in a record's value.
    pub fn value_fields(&self) -> impl Iterator<Item = (&Name, &DataType)> {
        let left_out = if self.leaves_key_out_of_value() { self.key_fields() } else { Vec::new() };
        self.physical().filter(move |(name, _)| !left_out.contains(&name.text.as_str()))
    }

    /// The columns in a record's key or value, in the table's order.
    pub fn columns_in(&self, part: Part) -> Vec<(&Name, &DataType)> {
        match part {
            Part::Key => {
                let key_fields = self.key_fields();
                self.physical().filter(|(name, _)| key_fields.contains(&name.text.as_str())).collect()
            }
            Part::Value => self.value_fields().collect(),
        }
    }
}

#[cfg(test)]
mod tests;
