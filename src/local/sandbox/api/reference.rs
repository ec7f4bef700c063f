//! What clients only read: the version, the tenant, groups and environments.

use serde_json::{Value, json};

use super::{Answer, REALM, Request, entity, not_found, ok, refused};
use crate::base::text::digest;
use crate::local::sandbox::Platform;
use crate::local::sandbox::records::Kind;

pub const INSTANCE: &str = "dta";

impl Platform {
    pub(super) fn version(&self) -> u32 {
        self.config.platform_version.unwrap_or(17)
    }

    pub(super) fn reference_route(&mut self, path: &[&str], request: &Request) -> Answer {
        match path {
            ["info"] => ok(&json!({ "version": format!("{}.0.0", self.version()) })),
            ["tenant"] => ok(&self.tenant()),
            ["instances", uid] if *uid == digest([INSTANCE], 32) => ok(&self.instance()),
            ["groups"] => self.page(request, "groups", self.names(Kind::Group), |_, name| entity(Kind::Group, &name)),
            ["groups", "search", "findByName"] => self.search_by_name(request, "groups", Kind::Group, "name"),
            ["groups", uid] => ok(&entity(Kind::Group, &self.name_of(Kind::Group, uid).ok_or_else(not_found)?)),
            ["environments", "search", "findByShortName"] => {
                self.search_by_name(request, "environments", Kind::Environment, "shortName")
            }
            ["environments", "search", "findByName"] => {
                self.search_by_name(request, "environments", Kind::Environment, "name")
            }
            ["environments", uid] => self.environment_details(uid),
            _ => Err(not_found()),
        }
    }

    fn instance(&self) -> Value {
        let pattern = self.config.topic_pattern();
        let cluster = json!({ "uid": digest(["kafka"], 32), "name": "kafka", "topicPattern": pattern });
        let mut instance = json!({
            "shortName": INSTANCE,
            "selfApproval": self.config.has_self_approval(),
            "instanceClusters": [{ "cluster": cluster }],
        });
        if self.version() < 17 {
            instance["flinkEnabled"] = json!(self.config.has_flink());
        }
        instance
    }

    fn tenant(&self) -> Value {
        let mut settings = json!({ "schemaRolesEnforced": self.config.schema_roles_enforced.to_string() });
        if self.version() >= 17 {
            settings["flinkRuntimeEnabled"] = json!(self.config.has_flink().to_string());
        }
        json!({ "uid": digest([REALM], 32), "name": "Sandbox", "shortName": REALM, "settings": settings })
    }

    fn environment_details(&self, uid: &str) -> Answer {
        let name = self.name_of(Kind::Environment, uid).ok_or_else(|| refused("No such environment"))?;
        let mut body = entity(Kind::Environment, &name);
        body["autoApproved"] = json!(self.approves_at_once(&name));
        body["authorizationIssuer"] = json!(if self.approves_at_once(&name) { "Auto" } else { "Stream owner" });
        body["_embedded"] = json!({ "instance": { "uid": digest([INSTANCE], 32), "name": INSTANCE } });
        ok(&body)
    }

    fn search_by_name(&mut self, request: &Request, collection: &str, kind: Kind, parameter: &str) -> Answer {
        let names = self.search(kind, &request.required(parameter)?);
        self.page(request, collection, names, |_, name| entity(kind, &name))
    }
}
