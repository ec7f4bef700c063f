//! The binary, as users run it.

#![cfg(unix)]

mod action;
mod apply;
mod comment;
mod declared_topics;
mod engine;
mod fleet;
mod flink;
mod formats;
mod git;
mod harness;
mod import;
mod input;
mod lifecycle;
mod limits;
mod lsp;
mod lsp_client;
mod manual;
mod migrate;
mod mock_forge;
mod operate;
mod policy;
mod preview;
mod promote;
mod rehearsal;
mod replay;
mod reports;
mod reuse;
mod saved_schemas;
mod schema_changes;
mod secrets;
mod starter;
mod stored;
mod topics;
mod transcript;
mod troubles;
mod whole_truth;
mod writes;
