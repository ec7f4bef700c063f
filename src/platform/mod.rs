//! The client of Axual's Platform Manager, versions 16 and 17.
//!
//! Invariant: the API's JSON stays inside this module, and "could not read" is never "absent".

mod access;
mod applications;
mod connection;
mod deployments;
mod error;
mod hal;
mod login;
mod model;
mod monitoring;
mod reference;
mod schemas;
mod session;
mod topic_definitions;
mod topics;
mod wire;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use reqwest::Method;

pub use self::connection::Connection;
pub use self::error::{Error, ErrorKind, Result};
pub use self::model::*;
pub use self::schemas::{CheckedSchema, Schema, SchemaVersion, rank_of_label};
pub use self::session::Trace;
use self::session::{Call, Session};
pub use self::topic_definitions::{
    Cleanup, CompatibilityCheck, ConfigSettings, SchemaName, StoredContent, TopicDefinition,
};
use crate::base::http::Transport;

pub struct Client {
    session: Session,
    parallelism: usize,
    /// Version 16 lacks the search for grants that 17 prefers.
    lacks_grant_summaries: AtomicBool,
}

impl Client {
    /// At most `parallelism` requests are under way at once.
    pub fn new(
        connection: Connection,
        transport: Arc<dyn Transport>,
        parallelism: usize,
        trace: Option<Trace>,
    ) -> Self {
        Self {
            session: Session::new(connection, transport, parallelism, trace),
            parallelism,
            lacks_grant_summaries: AtomicBool::new(false),
        }
    }

    pub fn parallelism(&self) -> usize {
        self.parallelism
    }

    /// The tenant and where it is.
    pub fn address(&self) -> String {
        let Connection { realm, api_url, .. } = &self.session.connection;
        format!("{realm} at {}", api_url.as_str().trim_end_matches('/'))
    }

    pub async fn log_in(&self) -> Result<()> {
        self.session.token(None).await.map(drop)
    }

    /// Makes sure of a token with time ahead, since a login may not work again later.
    pub async fn renew_login(&self) -> Result<()> {
        match self.session.renew().await {
            Err(error) if error.is_transient() => Ok(()),
            outcome => outcome,
        }
    }

    fn call(&self, method: Method, path: &[&str]) -> Call {
        Call::new(method, self.session.url(path))
    }

    fn read(&self, path: &[&str]) -> Call {
        self.call(Method::GET, path)
    }

    /// How the API refers to an entity in queries and bodies.
    fn reference(&self, collection: &str, uid: &str) -> String {
        self.session.url(&[collection, uid]).into()
    }

    async fn write(&self, call: Call) -> Result<()> {
        let reply = self.session.send(&call).await?;
        if error::is_html(&reply) {
            return Err(Error::new(
                ErrorKind::Uncertain,
                format!("{} answered with {}", call.label(), error::explanation(&reply)),
            ));
        }
        Ok(())
    }
}
