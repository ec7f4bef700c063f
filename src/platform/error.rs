//! Why a request failed, in the terms that callers decide by.

use reqwest::StatusCode;
use serde_json::Value;

use super::Status;
use crate::base::http::{Reply, SendError};
use crate::base::text::shorten;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The entity does not exist, or this version lacks the route.
    Gone,
    /// Invalid, or not allowed in the job's present status. Nothing changed.
    Refused,
    Forbidden,
    Login,
    /// Nothing changed, and a later try may work: a write conflict, a rate limit, no connection.
    NotNow,
    /// A server error or a lost reply. A write may have taken effect.
    Uncertain,
    /// The reply is not what the API sends.
    Garbled,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::NotNow | ErrorKind::Uncertain)
    }

    /// The status that the platform names in "Invalid action STOP for deployment in state STOPPED".
    pub fn status_that_refused_action(&self) -> Option<Status> {
        let (_, rest) = self.message.split_once("Invalid action")?;
        let word = rest.split_once(" in state ").map_or("", |(_, state)| state);
        Some(Status::parse(word.split(|character: char| !character.is_alphabetic()).next().unwrap_or_default()))
    }

    pub fn says_schema_is_incompatible(&self) -> bool {
        self.kind == ErrorKind::Refused
            && self.message.contains(&format!("answered {}", StatusCode::UNPROCESSABLE_ENTITY))
    }

    pub fn says_job_is_not_at_rest(&self) -> bool {
        self.message.contains("not terminal")
    }

    /// Whether a save was refused for the job's status. What the platform says about the SQL may quote any word.
    pub fn says_job_is_running(&self) -> bool {
        const WORDINGS: [&str; 4] = ["Invalid action", "not terminal", "while it is running", "deployment is running"];
        let summary = self.message.split(['[', '{']).next().unwrap_or_default();
        self.kind == ErrorKind::Refused && WORDINGS.iter().any(|wording| summary.contains(wording))
    }

    pub(super) fn unsent(request: &str, error: &SendError) -> Self {
        let (kind, advice) = match error {
            SendError::Connect(cause) if cause.contains("certificate") => {
                (ErrorKind::Login, "; if the platform has a private CA, name its PEM file in AXUAL_CA_FILE")
            }
            SendError::Connect(_) => (ErrorKind::NotNow, "; check the URL, and that the platform is up"),
            SendError::Lost(_) => (ErrorKind::Uncertain, ""),
            SendError::TooLarge => (ErrorKind::Garbled, ""),
        };
        Self::new(kind, format!("{request}: {error}{advice}"))
    }

    pub(super) fn from_reply(request: &str, reply: &Reply) -> Self {
        let text = explanation(reply);
        let says = |fragments: &[&str]| fragments.iter().any(|fragment| reply.text().contains(fragment));
        let kind = match reply.status.as_u16() {
            500.. | 408 => ErrorKind::Uncertain,
            429 => ErrorKind::NotNow,
            // From a proxy, so even a 404 says nothing about what exists.
            _ if is_html(reply) => ErrorKind::Garbled,
            400 if says(&["converted to null", "No such application access exists"]) => ErrorKind::Gone,
            404 if is_from_platform(reply) => ErrorKind::Gone,
            404 => ErrorKind::NotNow,
            401 => ErrorKind::Login,
            403 if says(&["OptimisticLocking"]) => ErrorKind::NotNow,
            403 => ErrorKind::Forbidden,
            409 if says(&["already exists", "Duplicate", "duplicate"]) => ErrorKind::Refused,
            409 => ErrorKind::NotNow,
            400.. => ErrorKind::Refused,
            _ => ErrorKind::Garbled,
        };
        let status = reply.status;
        Self::new(kind, format!("{request} answered {status}{}{text}", if text.is_empty() { "" } else { ": " }))
    }
}

/// The platform says "not found" with no body, or with JSON. A proxy that has lost its way says it in plain text.
fn is_from_platform(reply: &Reply) -> bool {
    reply.body.trim_ascii().is_empty()
        || serde_json::from_slice::<Value>(&reply.body).is_ok_and(|body| body.is_object())
}

pub fn is_html(reply: &Reply) -> bool {
    reply.body.trim_ascii_start().starts_with(b"<")
}

pub fn explanation(reply: &Reply) -> String {
    if is_html(reply) {
        return "an HTML page, not the API; check the URL and any proxy in between".to_owned();
    }
    if reply.status.is_redirection() {
        return "a redirect, which flinkform does not follow; give the API's own URL".to_owned();
    }
    let raw = reply.text();
    let body: Value = serde_json::from_str(&raw).unwrap_or_default();
    let summary = ["detail", "message", "error_description", "error"].iter().find_map(|key| body[key].as_str());
    // The platform lists the problems in a script under members whose names are not known.
    let is_list =
        |member: &&Value| reply.status == StatusCode::BAD_REQUEST && (member.is_array() || member.is_object());
    let lists = body.as_object().into_iter().flat_map(|members| members.values()).filter(is_list).map(Value::to_string);
    let text = match summary {
        Some(summary) => itertools::join(std::iter::once(summary.to_owned()).chain(lists), " "),
        None => raw.trim().to_owned(),
    };
    // Redacted first: a secret cut in half would no longer be recognised.
    shorten(&crate::base::secrets::redact(&text), 4_000)
}
