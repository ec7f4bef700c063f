//! Sends requests with a fresh token, within the limit on parallelism.
//!
//! Invariant: only reads are repeated here, and writes that the platform turned away unread.
//! What to do after an uncertain write is for the caller, who can look first.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, StatusCode};
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep};
use url::Url;

use super::connection::Connection;
use super::error::{Error, ErrorKind, Result};
use super::login::{self, Token};
use crate::base::http::{self, Reply, Transport};

const READ_RETRIES: usize = 5;
const THROTTLE_RETRIES: usize = 8;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

pub type Trace = Box<dyn Fn(&str) + Send + Sync>;

pub struct Session {
    pub connection: Connection,
    transport: Arc<dyn Transport>,
    token: Mutex<Option<Token>>,
    slots: Semaphore,
    trace: Option<Trace>,
}

#[derive(Clone)]
pub struct Call {
    method: Method,
    url: Url,
    accept: &'static str,
    body: Option<String>,
    only_reads: bool,
}

impl Call {
    pub fn new(method: Method, url: Url) -> Self {
        Self { only_reads: method == Method::GET, method, url, accept: "application/hal+json", body: None }
    }

    pub fn query(mut self, key: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(key, value);
        self
    }

    pub fn json(self, body: &Value) -> Self {
        Self { body: Some(body.to_string()), ..self }
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// For a POST that changes nothing, and so can be repeated.
    pub fn only_reading(self) -> Self {
        Self { only_reads: true, ..self }
    }

    pub fn label(&self) -> String {
        format!("{} {}{}", self.method, self.url.origin().ascii_serialization(), self.url.path())
    }
}

impl Session {
    pub fn new(
        connection: Connection,
        transport: Arc<dyn Transport>,
        parallelism: usize,
        trace: Option<Trace>,
    ) -> Self {
        Self { connection, transport, token: Mutex::new(None), slots: Semaphore::new(parallelism), trace }
    }

    pub fn url(&self, path: &[&str]) -> Url {
        http::extend(&self.connection.api_url, path.iter().copied())
    }

    pub async fn send(&self, call: &Call) -> Result<Reply> {
        let backoff = || {
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(Duration::from_secs(10))
        };
        let mut after_failure = backoff().with_max_times(READ_RETRIES).build();
        let mut after_throttle = backoff().with_max_times(THROTTLE_RETRIES).build();
        let give_up_at = Instant::now() + 2 * http::TIMEOUT;
        loop {
            let error = match self.authorised(call).await {
                Ok(reply) if reply.status.is_success() => return Ok(reply),
                Ok(reply) if reply.status == StatusCode::TOO_MANY_REQUESTS => {
                    let asked = reply.retry_after().unwrap_or_default();
                    match after_throttle.next() {
                        Some(pause) if asked <= LONGEST_RETRY_AFTER => sleep(pause.max(asked)).await,
                        _ => return Err(Error::from_reply(&call.label(), &reply)),
                    }
                    continue;
                }
                Ok(reply) => Error::from_reply(&call.label(), &reply),
                Err(error) => error,
            };
            let is_repeatable = call.only_reads && error.is_transient() && Instant::now() < give_up_at;
            match after_failure.next() {
                Some(pause) if is_repeatable => sleep(pause).await,
                _ => return Err(error),
            }
        }
    }

    async fn authorised(&self, call: &Call) -> Result<Reply> {
        let _slot = self.slots.acquire().await;
        let token = self.token(None).await?;
        let reply = self.exchange(self.request(call, &token)?, &call.label()).await?;
        if reply.status != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        let token = self.token(Some(&token)).await?;
        self.exchange(self.request(call, &token)?, &call.label()).await
    }

    fn request(&self, call: &Call, token: &HeaderValue) -> Result<Request> {
        let realm = HeaderValue::try_from(&self.connection.realm)
            .map_err(|_| Error::new(ErrorKind::Login, "AXUAL_REALM is not valid"))?;
        let mut request = Request::new(call.method.clone(), call.url.clone());
        let headers = request.headers_mut();
        headers.insert(AUTHORIZATION, token.clone());
        headers.insert("Realm", realm);
        headers.insert(ACCEPT, HeaderValue::from_static(call.accept));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        *request.body_mut() = call.body.clone().map(Into::into);
        Ok(request)
    }

    pub async fn token(&self, refused: Option<&HeaderValue>) -> Result<HeaderValue> {
        let mut current = self.token.lock().await;
        if let Some(token) =
            current.as_ref().filter(|token| Instant::now() < token.renew_at && Some(&token.header) != refused)
        {
            return Ok(token.header.clone());
        }
        let label = format!("POST {}", self.connection.token_url);
        // Whatever became of the login, the request that waits for it was not sent.
        let reply = self.exchange(login::request(&self.connection)?, &label).await;
        let reply = reply
            .map_err(|error| if error.is_transient() { Error { kind: ErrorKind::NotNow, ..error } } else { error });
        match (reply.and_then(|reply| login::token(&self.connection, &reply, current.is_some())), current.as_mut()) {
            (Ok(token), _) => Ok(current.insert(token).header.clone()),
            // The old token has a little time left, which may be enough to bring a job back up.
            (Err(_), Some(old)) if refused.is_none() => {
                old.renew_at = Instant::now() + Duration::from_secs(10);
                Ok(old.header.clone())
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Fails if the token is not fresh and no new one can be had.
    pub async fn renew(&self) -> Result<()> {
        let used = self.token.lock().await.clone().filter(|token| Instant::now() >= token.fresh_until);
        self.token(used.as_ref().map(|token| &token.header)).await.map(drop)
    }

    async fn exchange(&self, request: Request, label: &str) -> Result<Reply> {
        let started = Instant::now();
        let line = self.trace.as_ref().map(|_| format!("{} {}", request.method(), request.url()));
        let outcome = self.transport.send(request).await;
        if let Some((trace, line)) = self.trace.as_ref().zip(line) {
            let result = outcome.as_ref().map_or_else(ToString::to_string, |reply| reply.status.as_str().to_owned());
            trace(&format!("{line} -> {result} ({} ms)", started.elapsed().as_millis()));
        }
        outcome.map_err(|error| Error::unsent(label, &error))
    }
}
