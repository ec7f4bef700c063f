//! Manages Axual's Flink SQL applications from Git. `ARCHITECTURE.md` maps the modules.
//!
//! The command line is the product, so [`run`] is all that is public.

mod base;
mod cli;
mod editor;
mod local;
mod onboard;
mod platform;
mod project;
mod reconcile;
mod report;
mod sql;

/// The tests that span several wings, and need more than the command line shows.
#[cfg(test)]
#[path = "../tests/internal/mod.rs"]
mod tests;

pub use self::cli::run;
