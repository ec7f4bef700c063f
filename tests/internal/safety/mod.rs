//! The proof of the promise: no checkpoint lost, no job left down.
//!
//! These tests run the real pipeline, client and applier against the sandbox, in memory and on a
//! paused clock.

mod changes;
mod cuts;
mod evidence;
mod faults;
mod quirks;
mod rules;
mod simulation;
mod start_from;
mod topics;
mod wire;
pub mod world;
