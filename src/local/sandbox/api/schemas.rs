//! Schemas and their versions.

use serde_json::{Value, json};

use super::{Answer, Request, Response, entity, not_found, ok, refused, text, uid_in};
use crate::local::sandbox::Platform;
use crate::local::sandbox::config::DataFormat;
use crate::local::sandbox::records::{Change, Kind};
use crate::local::sandbox::schemas::{SchemaVersion, full_name, schema_uid};

impl Platform {
    pub(super) fn schemas_route(&mut self, method: &str, path: &[&str], request: &Request) -> Answer {
        match (method, path) {
            ("POST", ["schemas", "check-parse"]) => {
                let version = parsed(&request.json()?)?;
                let taken =
                    self.versions_of(&schema_uid(&version.schema)).into_iter().map(|known| known.label.as_str());
                ok(&json!({ "schema": version.body, "fullName": version.schema, "version": taken.collect::<Value>() }))
            }
            ("POST", ["schemas", "upload"]) => self.upload(&request.json()?),
            ("GET", ["schemas", "search", "findByName"]) => {
                let versions = self.versions_of(&schema_uid(&request.required("name")?));
                let found = versions.first().map(|version| schema_entity(&version.schema));
                self.page(request, "schemas", found.into_iter().collect(), |_, schema| schema)
            }
            ("GET", ["schema_versions", "search", "findAllBySchema"]) => {
                let rows = self.versions_of(uid_in(&request.required("schema")?)).into_iter().map(version_row);
                self.page(request, "schema_versions", rows.collect(), |_, row| row)
            }
            ("GET", ["schema_versions", uid]) => match self.schema_version(uid) {
                Some(version) => ok(&json!({
                    "id": uid,
                    "version": version.label,
                    "schemaBody": version.body,
                    "schema": schema_details(version),
                })),
                None => ok(&json!({ "id": uid, "schemaBody": self.schema_body(uid).ok_or_else(not_found)? })),
            },
            ("DELETE", ["schema_versions", uid]) => self.delete_version(uid),
            _ => Err(not_found()),
        }
    }

    fn upload(&mut self, body: &Value) -> Answer {
        let mut version = parsed(body)?;
        if version.label.is_empty() {
            return Err(refused("version must not be blank"));
        }
        let known = self.versions_of(&schema_uid(&version.schema));
        if let Some(twin) = known.iter().find(|known| known.has_body(&version.body) || known.label == version.label) {
            return Err(refused(format!("The schema {} already has this as version {}", twin.schema, twin.label)));
        }
        version.owner = match (known.first(), body["owners"].as_str()) {
            (Some(first), _) if first.format != version.format => return Err(refused("The schema has another type")),
            (Some(first), _) => first.owner.clone(),
            (None, Some(group)) => Some(self.referenced(Kind::Group, group)?),
            (None, None) => None,
        };
        self.require_right_to(&version)?;
        let reply = json!({
            "schemaUid": schema_uid(&version.schema),
            "schemaVersionUid": version.uid,
            "version": version.label,
            "fullName": version.schema,
            "owners": schema_details(&version)["owners"],
        });
        self.record(Change::SchemaVersion(version));
        Ok(Response::json(201, &reply))
    }

    fn delete_version(&mut self, uid: &str) -> Answer {
        let version =
            self.records.schema_versions.get(uid).ok_or_else(|| refused("The version was converted to null"))?;
        self.require_right_to(version)?;
        if self.is_pinned(version) {
            return Err(refused("The version is in use by a stream configuration"));
        }
        self.record(Change::SchemaVersionDeleted(uid.to_owned()));
        Ok(Response::empty(204))
    }

    fn require_right_to(&self, version: &SchemaVersion) -> Result<(), Response> {
        if self.config.schema_roles_enforced { self.require_membership(version.owner.as_deref()) } else { Ok(()) }
    }
}

/// The version in a request, with its body as the platform stores it.
fn parsed(request: &Value) -> Result<SchemaVersion, Response> {
    let format = DataFormat::spelled(request["type"].as_str().unwrap_or("AVRO")).filter(|format| format.has_schema());
    let format = format.ok_or_else(|| refused("Invalid value for type"))?;
    let given = text(request, "schema");
    let body = match format {
        DataFormat::Protobuf => given.trim_end().to_owned(),
        _ => serde_json::from_str::<Value>(given).map_err(|error| refused(error.to_string()))?.to_string(),
    };
    if format == DataFormat::Avro {
        apache_avro::Schema::parse_str(&body).map_err(|error| refused(error.to_string()))?;
    }
    let name = full_name(format, &body).ok_or_else(|| refused("The schema has no name"))?;
    Ok(SchemaVersion::new(name, format, text(request, "version"), body))
}

pub(super) fn schema_entity(full_name: &str) -> Value {
    json!({ "uid": schema_uid(full_name), "name": full_name })
}

fn schema_details(version: &SchemaVersion) -> Value {
    let mut details = schema_entity(&version.schema);
    details["type"] = json!(version.format.spelling());
    details["owners"] = json!(version.owner.as_ref().map(|owner| entity(Kind::Group, owner)));
    details
}

pub(super) fn version_row(version: &SchemaVersion) -> Value {
    json!({
        "uid": version.uid,
        "version": version.label,
        "schemaBody": version.body,
        "_embedded": { "schema": schema_details(version) },
    })
}
