//! Words diagnostics, plans and results for people and for programs.
//!
//! Invariant: text from users and servers passes through [`page::clean`] or its format's escaping,
//! so it can carry no secret, terminal control, markup or CI command.

pub mod description;
pub mod diagnostics;
mod diff;
mod edits;
pub mod endings;
pub mod forge;
pub mod graph;
mod grouping;
pub mod json;
pub mod markdown;
pub mod page;
pub mod plan;
pub mod preview;
pub mod records;
pub mod scanning;
pub mod schema_changes;
pub mod status;
pub mod suite;
mod topics;
pub mod wording;
