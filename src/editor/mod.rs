//! The language server.
//!
//! Invariant: only the end of its input, or the client's `exit`, ends it. It writes no file and asks no platform.

mod buffers;
mod check;
mod completion;
mod cursor;
mod definition;
mod expectation;
mod fixes;
mod hover;
mod open_project;
mod server;
mod survey;
mod verdict;
mod wire;

pub use self::server::{Ending, serve};
