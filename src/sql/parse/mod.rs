//! Parses a script with sqlparser and a Flink dialect, and applies the platform's rules to it.
//!
//! `lexer` makes the tokens, and `script` splits them into statements. sqlparser parses each with `dialect`,
//! which hands Flink's own expressions to `prefix` and `infix`. `lower` reduces the result to [`super::ast`].

mod brackets;
mod data_type;
mod dialect;
mod errors;
mod hints;
mod infix;
mod landmarks;
mod lexer;
mod lift;
mod lower;
mod normalise;
mod notes;
mod platform_rules;
mod prefix;
mod script;
mod statement;
mod tokens;
mod view_file;
mod words;

pub use self::landmarks::{ConditionPlace, Landmarks};
pub use self::script::{Syntax, parse, possible_hashes};
pub use self::tokens::is_reserved;
pub use self::view_file::{ViewFile, parse_views};
