//! The Platform Manager's routes.

mod access;
mod applications;
mod auth;
mod control;
mod deployments;
mod planning;
mod reference;
mod schemas;
mod stream_configs;
mod streams;
mod topic_records;

use serde_json::{Value, json};
use url::Url;

pub use self::auth::{CLIENT_ID, REALM, SECRET};
pub use self::deployments::{GENERATE_TABLES, SQL};
use self::planning::Planning;
pub use self::planning::plan;
pub use self::reference::INSTANCE;
pub use self::topic_records::{TopicAction, TopicRequest};
use super::Platform;
use super::config::FaultKind;
use super::faults::{Occasion, Strike};
use super::records::Kind;

pub struct Request {
    pub method: String,
    pub url: Url,
    authorization: String,
    realm: String,
    body: Vec<u8>,
    pub planning: Planning,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub header: Option<(&'static str, String)>,
    pub body: String,
}

pub enum Reaction {
    Reply(Response),
    /// The connection breaks.
    Drop,
    Hang,
}

type Answer = Result<Response, Response>;

impl Response {
    fn json(status: u16, body: &Value) -> Self {
        Self { status, header: None, body: body.to_string() }
    }

    fn empty(status: u16) -> Self {
        Self { status, header: None, body: String::new() }
    }

    pub fn problem(status: u16, detail: impl Into<String>) -> Self {
        Self::json(status, &json!({ "status": status, "detail": detail.into() }))
    }
}

fn ok(body: &Value) -> Answer {
    Ok(Response::json(200, body))
}

fn refused(detail: impl Into<String>) -> Response {
    Response::problem(400, detail)
}

fn failed(error: impl std::fmt::Display) -> Response {
    Response::problem(500, format!("{error:#}"))
}

fn not_found() -> Response {
    Response::empty(404)
}

/// The uid at the end of a reference, whether it is a URL or bare.
fn uid_in(reference: &str) -> &str {
    reference.rsplit('/').next().unwrap_or_default()
}

fn text<'a>(body: &'a Value, key: &str) -> &'a str {
    body[key].as_str().unwrap_or_default()
}

impl Request {
    pub fn new(method: &str, url: Url, headers: &axum::http::HeaderMap, body: Vec<u8>) -> Self {
        let header =
            |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
        Self {
            method: method.to_owned(),
            url,
            authorization: header("authorization"),
            realm: header("realm"),
            body,
            planning: Planning::NotAsked,
        }
    }

    fn query(&self, key: &str) -> Option<String> {
        self.url.query_pairs().find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
    }

    fn required(&self, key: &str) -> Result<String, Response> {
        self.query(key).ok_or_else(|| refused(format!("Required parameter '{key}' is not present")))
    }

    pub fn json(&self) -> Result<Value, Response> {
        serde_json::from_slice(&self.body)
            .ok()
            .filter(Value::is_object)
            .ok_or_else(|| refused("Could not read payload"))
    }

    fn link(&self, path: &str) -> Value {
        json!({ "href": format!("{}/api/{path}", self.url.origin().ascii_serialization()) })
    }

    fn segments(&self) -> Vec<&str> {
        self.url.path().split('/').filter(|segment| !segment.is_empty()).collect()
    }
}

impl Platform {
    pub fn react(&mut self, request: &Request) -> Reaction {
        let is_api = request.url.path().starts_with("/api/") || request.url.path().starts_with("/auth/");
        let strike = if is_api { self.strike(&FaultKind::IN_TRANSIT, request) } else { None };
        match strike {
            Some(strike) => self.react_with_fault(&strike, request),
            None => Reaction::Reply(self.answer(request)),
        }
    }

    fn react_with_fault(&mut self, strike: &Strike, request: &Request) -> Reaction {
        Reaction::Reply(match strike.kind {
            FaultKind::ServerError => Response::problem(503, strike.message_or("The service is unavailable")),
            FaultKind::Throttled => Response { header: Some(("retry-after", "1".to_owned())), ..Response::empty(429) },
            FaultKind::Conflict => {
                Response::json(409, &json!({ "message": strike.message_or("Could not commit changes!") }))
            }
            FaultKind::OptimisticLock => Response::problem(403, "ObjectOptimisticLockingFailureException"),
            FaultKind::Forbidden => Response::problem(403, strike.message_or("Access is denied")),
            FaultKind::Html => {
                Response { body: "<html><body>Sign in</body></html>".to_owned(), ..Response::empty(200) }
            }
            FaultKind::Timeout => return Reaction::Hang,
            FaultKind::LostReply => {
                self.answer(request);
                return Reaction::Drop;
            }
            FaultKind::ErrorAfterWrite => {
                self.answer(request);
                Response::problem(500, strike.message_or("The runtime did not answer"))
            }
            FaultKind::TokenExpiry => {
                self.tokens.clear();
                self.answer(request)
            }
            _ => self.answer(request),
        })
    }

    fn strike(&mut self, kinds: &[FaultKind], request: &Request) -> Option<Strike> {
        if self.faults.is_empty() {
            return None;
        }
        let occasion = self.occasion(request);
        self.faults.strike(kinds, &occasion)
    }

    fn occasion(&self, request: &Request) -> Occasion {
        let line = format!("{} {}", request.method, &request.url[url::Position::BeforePath..]);
        let about = match request.segments().as_slice() {
            [_api, _collection, uid, ..] => self.deployment(uid).ok(),
            _ => None,
        };
        let Some((application, deployment)) = about else { return Occasion { request: line, ..Occasion::default() } };
        let body = request.json().unwrap_or_default();
        let saved_sql = deployment.configs.get(SQL).map(String::as_str);
        Occasion {
            request: line,
            app: application.short_name.clone(),
            environment: deployment.environment.clone(),
            sql: body["configs"][SQL].as_str().or(saved_sql).unwrap_or_default().to_owned(),
        }
    }

    pub fn answer(&mut self, request: &Request) -> Response {
        let answer = match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", ["auth", "realms", realm, "protocol", "openid-connect", "token"]) => self.log_in(realm, request),
            (method, ["sandbox", path @ ..]) => self.control(method, path, request),
            (method, ["api", path @ ..]) => self.api_route(method, path, request),
            _ => Err(not_found()),
        };
        match self.storage_error.take() {
            Some(error) => Response::problem(500, format!("the sandbox {error}")),
            None => answer.unwrap_or_else(|refusal| refusal),
        }
    }

    fn api_route(&mut self, method: &str, path: &[&str], request: &Request) -> Answer {
        self.authenticate(request)?;
        self.requests += 1;
        if method != "GET" && path != ["schemas", "check-parse"] {
            self.writes += 1;
        }
        match path {
            ["applications", path @ ..] => self.applications_route(method, path, request),
            ["application_deployments", path @ ..] => self.deployments_route(method, path, request),
            ["application_access_grants", path @ ..] => self.grants_route(method, path, request),
            ["application_authentications" | "application_credentials", ..] => {
                self.credentials_route(method, path, request)
            }
            ["streams", path @ ..] => self.streams_route(method, path, request),
            ["stream_configs", path @ ..] => self.stream_configs_route(method, path, request),
            ["schemas" | "schema_versions", ..] => self.schemas_route(method, path, request),
            _ if method == "GET" => self.reference_route(path, request),
            _ => Err(not_found()),
        }
    }

    /// One page of `rows`. Only the rows on it are rendered.
    fn page<T>(
        &mut self,
        request: &Request,
        name: &str,
        mut rows: Vec<T>,
        render: impl Fn(&Self, T) -> Value,
    ) -> Answer {
        let number = |key: &str| request.query(key).and_then(|value| value.parse::<usize>().ok());
        let page = number("page").unwrap_or(0);
        let size = number("size").unwrap_or(20).clamp(1, 1000);
        let total = rows.len();
        if page > 0 && total > 0 && self.strike(&[FaultKind::ShiftingPages], request).is_some() {
            rows.rotate_left(1);
        }
        let rows: Vec<Value> =
            rows.into_iter().skip(page.saturating_mul(size)).take(size).map(|row| render(self, row)).collect();
        let mut body = json!({
            "page": { "size": size, "totalElements": total, "totalPages": total.div_ceil(size), "number": page },
        });
        if !rows.is_empty() {
            body["_embedded"] = json!({ name: rows });
        }
        ok(&body)
    }

    /// What has no owner is anybody's.
    fn require_membership(&self, group: Option<&str>) -> Result<(), Response> {
        match self.config.member_of.as_ref().zip(group) {
            Some((own, group)) if !own.iter().any(|name| name == group) => {
                Err(Response::problem(403, "Access is denied"))
            }
            Some(_) | None => Ok(()),
        }
    }

    /// The name behind a reference in a request.
    fn referenced(&self, kind: Kind, reference: &str) -> Result<String, Response> {
        self.name_of(kind, uid_in(reference)).ok_or_else(|| refused(format!("No such {}: {reference}", kind.word())))
    }
}

fn entity(kind: Kind, name: &str) -> Value {
    match kind {
        Kind::Environment => json!({ "uid": kind.uid(name), "name": name, "shortName": name }),
        Kind::Group | Kind::Topic => json!({ "uid": kind.uid(name), "name": name }),
    }
}
