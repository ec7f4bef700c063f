//! Credentials and grants.

use serde_json::{Value, json};

use super::{Answer, Request, Response, entity, not_found, ok, refused, text};
use crate::base::text::random_hex;
use crate::local::sandbox::Platform;
use crate::local::sandbox::records::{Application, Change, Credential, Grant, GrantSearch, GrantStatus, Kind, Lookup};

pub const SASL: &str = "SCRAM_SHA_512";

/// Where a reply puts a grant's application, topic and environment.
#[derive(Clone, Copy)]
enum GrantLayout {
    /// Beside its own fields, as in the summaries of version 17.
    Inline,
    Embedded,
}

impl Platform {
    pub(super) fn credentials_route(&mut self, method: &str, path: &[&str], request: &Request) -> Answer {
        match (method, path) {
            (
                "GET",
                ["application_credentials", "search", "findByApplicationId" | "findByApplicationIdAndEnvironmentId"],
            ) => self.search_credentials(request),
            ("POST", ["application_authentications"]) => self.create_credential(&request.json()?),
            ("DELETE", ["application_authentications"]) => self.delete_credential(&request.json()?),
            _ => Err(not_found()),
        }
    }

    fn search_credentials(&self, request: &Request) -> Answer {
        let wanted_environment = request.query("environmentId");
        let Ok(application) = self.application(&request.required("applicationId")?) else { return ok(&json!([])) };
        let mut rows = Vec::new();
        for credential in &application.credentials {
            let environment = Kind::Environment.uid(&credential.environment);
            if wanted_environment.as_ref().is_none_or(|wanted| *wanted == environment) {
                rows.push(json!({
                    "id": credential.uid,
                    "username": credential.uid,
                    "types": [{ "type": credential.kind }],
                    "application": { "id": application.uid },
                    "environment": { "id": environment },
                }));
            }
        }
        ok(&rows.into())
    }

    /// A copy of the application that a request about a credential names, and the environment's name.
    fn credential_holder(&self, body: &Value) -> Result<(Application, String), Response> {
        if body["target"] != "KAFKA" {
            return Err(not_found());
        }
        let application = self.application(text(body, "applicationId"))?.clone();
        Ok((application, self.referenced(Kind::Environment, text(body, "environmentId"))?))
    }

    fn create_credential(&mut self, body: &Value) -> Answer {
        let (mut application, environment) = self.credential_holder(body)?;
        let uid = random_hex(32);
        let password = format!("kafka-password-{}", random_hex(12));
        let reply = json!([{ "authData": { "username": uid, "password": password, "provider": "sandbox" } }]);
        application.credentials.push(Credential { uid, environment, kind: SASL.to_owned() });
        self.record(Change::Application(application));
        Ok(Response::json(201, &reply))
    }

    fn delete_credential(&mut self, body: &Value) -> Answer {
        let (mut application, environment) = self.credential_holder(body)?;
        if application.grants.iter().any(|grant| grant.environment == environment && grant.status.is_open()) {
            return Err(refused("The credential is in use by grants"));
        }
        application.credentials.retain(|credential| credential.uid != text(&body["configs"], "username"));
        self.record(Change::Application(application));
        Ok(Response::empty(204))
    }

    pub(super) fn grants_route(&mut self, method: &str, path: &[&str], request: &Request) -> Answer {
        match (method, path) {
            ("POST", []) => self.request_grant(&request.json()?),
            ("GET", ["search", "findSummariesByAttributes"]) if self.version() >= 17 => {
                self.search_grants(request, GrantLayout::Inline)
            }
            ("GET", ["search", "findByAttributes"]) => self.search_grants(request, GrantLayout::Embedded),
            (_, [uid, rest @ ..]) if matches!(rest, [] | ["deny"]) => self.grant_route(method, uid, rest, request),
            _ => Err(not_found()),
        }
    }

    /// `rest` is the path after the grant's uid.
    fn grant_route(&mut self, method: &str, uid: &str, rest: &[&str], request: &Request) -> Answer {
        let gone = || refused("No such application access exists");
        let mut application = self.records.find(Lookup::Grant, uid).ok_or_else(gone)?.clone();
        let at = application.grants.iter().position(|grant| grant.uid == uid).ok_or_else(gone)?;
        application.grants[at].status = match (method, rest, application.grants[at].status) {
            ("GET", [], _) => {
                return ok(&self.grant_view(&application, &application.grants[at], GrantLayout::Embedded, request));
            }
            ("PUT", [], GrantStatus::Pending) => {
                self.require_membership(self.topic(&application.grants[at].topic).owner.as_deref())?;
                GrantStatus::Approved
            }
            ("DELETE", [], GrantStatus::Pending) => GrantStatus::Cancelled,
            ("POST", ["deny"], GrantStatus::Pending) => GrantStatus::Rejected,
            ("POST", ["deny"], GrantStatus::Approved) => GrantStatus::Revoked,
            _ => return Err(refused("Application access is in invalid state")),
        };
        self.record(Change::Application(application));
        Ok(Response::empty(204))
    }

    fn request_grant(&mut self, body: &Value) -> Answer {
        let mut application = self.application(text(body, "applicationId"))?.clone();
        let environment = self.referenced(Kind::Environment, text(body, "environmentId"))?;
        let topic = self.referenced(Kind::Topic, text(body, "streamId"))?;
        let produces = match text(body, "accessType") {
            "PRODUCER" => true,
            "CONSUMER" => false,
            _ => return Err(refused("Invalid value for accessType")),
        };
        if !application.has_credential(&environment, SASL) {
            return Err(refused("Please provide authentication information"));
        }
        if !self.is_configured(&topic, &environment) {
            return Err(refused("The topic is not configured in this environment"));
        }
        let earlier = application
            .grants
            .iter()
            .position(|grant| grant.environment == environment && grant.topic == topic && grant.produces == produces);
        let uid = match earlier.map(|at| application.grants.remove(at)) {
            Some(grant) if grant.status.is_open() => return Err(refused("The application access already exists")),
            Some(closed) => closed.uid,
            None => random_hex(32),
        };
        let status = if self.approves_at_once(&environment) { GrantStatus::Approved } else { GrantStatus::Pending };
        let reply =
            json!({ "uid": uid, "status": status, "environment": { "id": Kind::Environment.uid(&environment) } });
        application.grants.push(Grant { uid, environment, topic, produces, status });
        self.record(Change::Application(application));
        Ok(Response::json(201, &reply))
    }

    fn search_grants(&mut self, request: &Request, layout: GrantLayout) -> Answer {
        let name = |kind, key| request.query(key).map(|uid| self.name_of(kind, &uid).unwrap_or_default());
        let statuses = request.url.query_pairs().filter(|(key, _)| key == "statuses");
        let search = GrantSearch {
            application: request.query("applicationId"),
            environment: name(Kind::Environment, "environmentId"),
            topic: name(Kind::Topic, "streamId"),
            produces: request.query("accessType").map(|access| access == "PRODUCER"),
            statuses: statuses.map(|(_, status)| status.into()).collect(),
        };
        let places = self.records.search_grants(search);
        let collection = match layout {
            GrantLayout::Inline => "applicationAccessGrantResponses",
            GrantLayout::Embedded => "application_access_grants",
        };
        self.page(request, collection, places.iter().collect(), |platform, (uid, at)| {
            let application = &platform.records.applications[uid];
            platform.grant_view(application, &application.grants[*at], layout, request)
        })
    }

    fn grant_view(&self, application: &Application, grant: &Grant, layout: GrantLayout, request: &Request) -> Value {
        let related = json!({
            "application": { "uid": application.uid, "name": application.name, "shortName": application.short_name },
            "stream": entity(Kind::Topic, &grant.topic),
            "environment": entity(Kind::Environment, &grant.environment),
        });
        let mut view = match layout {
            GrantLayout::Inline => related,
            GrantLayout::Embedded => json!({ "_embedded": related }),
        };
        view["uid"] = json!(grant.uid);
        view["status"] = json!(grant.status);
        view["accessType"] = json!(if grant.produces { "Producer" } else { "Consumer" });
        if grant.status == GrantStatus::Pending
            && self.config.has_self_approval()
            && self.require_right_to_change(&self.topic(&grant.topic)).is_ok()
        {
            view["_links"] = json!({ "approve": request.link(&format!("application_access_grants/{}", grant.uid)) });
        }
        view
    }
}
