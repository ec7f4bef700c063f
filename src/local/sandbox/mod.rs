//! An emulator of the Platform Manager's HTTP API. Its jobs are pretended, or run on a real engine.
//!
//! Invariant: it shares no wire types with the client and never uses the resume verdict, or each
//! would only confirm the other.

pub mod api;
mod backing;
pub mod config;
mod directory;
pub mod faults;
pub mod job;
mod journal;
pub mod records;
mod run;
pub mod schemas;
pub mod script;
mod server;
mod startup;
mod topics;

use std::collections::HashMap;

use tokio::time::Instant;

use self::backing::Backing;
use self::config::Config;
use self::faults::Faults;
use self::journal::Journal;
use self::records::{Change, Records};
use self::schemas::SchemaVersions;
pub use self::startup::{Mode, Sandbox, serve, settings};

/// The names of the Flink clusters that the project asks for in an environment.
type ProjectClusters = Box<dyn Fn(&str) -> Vec<String> + Send>;

pub struct Platform {
    pub config: Config,
    pub records: Records,
    pub faults: Faults,
    /// How many API requests it has served, and how many of those were not reads.
    pub requests: u64,
    pub writes: u64,
    listed_versions: SchemaVersions,
    journal: Option<Journal>,
    storage_error: Option<std::io::Error>,
    /// When each access token expires.
    tokens: HashMap<String, Instant>,
    project_clusters: ProjectClusters,
    backing: Option<Backing>,
}

impl Platform {
    /// A platform that keeps its records in memory.
    pub fn new(config: Config, records: Records) -> Self {
        let mut platform = Self {
            faults: Faults::new(config.faults.clone()),
            listed_versions: SchemaVersions::listed_in(&config),
            config,
            records,
            requests: 0,
            writes: 0,
            journal: None,
            storage_error: None,
            tokens: HashMap::new(),
            project_clusters: Box::new(|_| Vec::new()),
            backing: None,
        };
        platform.register_listed();
        platform
    }

    pub fn record(&mut self, change: Change) {
        match self.journal.as_mut().map_or(Ok(()), |journal| journal.append(&change)) {
            Ok(()) => self.records.apply(change),
            Err(error) => self.storage_error = Some(error),
        }
    }
}
