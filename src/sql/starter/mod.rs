//! What a job starts from: a topic's fields, a hand-written table for it, and a first query with rows to test it.

mod copy;
mod fields;
mod samples;
mod table;

pub use self::copy::{CopyJob, copy};
pub use self::fields::{DescribedField, described_field, described_fields};
pub use self::table::{Reading, TopicTable};
