//! Avro as Flink's `avro-confluent` format meets it. `tests/corpus/avro-matrix.tsv` has what the real one does.
//!
//! Invariant: a schema may name a type twice at each level, or hold itself, so nothing here expands one without a bound.

pub mod columns;
pub mod derive;
pub mod json;
pub mod option_fit;
mod parse;
pub mod path;
pub mod readable;
pub mod refusal;
pub mod resolve;
pub mod schema;

use std::sync::Arc;

pub use self::parse::{Flaw, Parsed, parse};
use self::refusal::{Refusal, refusal};
use self::schema::Schema;
use crate::sql::types::Field;

/// A topic's schema, with all that is worked out from it alone.
#[derive(Debug)]
pub struct TopicAvro {
    pub schema: Arc<Schema>,
    pub flaw: Option<Flaw>,
    pub refusal: Option<Refusal>,
    /// `None` unless it is a record.
    pub columns: Option<Arc<[Field]>>,
    /// As `${schema:TOPIC}` spells it, so that a table's copy is known without being parsed.
    pub one_line: String,
}

impl TopicAvro {
    /// `None` unless it is JSON.
    pub fn parse(text: &str) -> Option<Self> {
        let json = serde_json::from_str(text).ok()?;
        let Parsed { schema, flaw } = parse(&json);
        Some(Self {
            refusal: refusal(&schema, flaw.as_ref()),
            columns: columns::of_record(&schema),
            schema: Arc::new(schema),
            flaw,
            one_line: json.to_string(),
        })
    }
}

/// The fields of a record schema. `None` for any other text.
pub fn fields(schema: &str) -> Option<Arc<[Field]>> {
    columns::of_record(&parse(&serde_json::from_str(schema).ok()?).schema)
}
