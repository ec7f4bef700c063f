//! Schemas and their versions. A version is only ever added.

use reqwest::Method;
use serde_json::json;

use super::hal::optional;
use super::{Client, Group, Result, wire};
use crate::project::topics::ContentType;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaVersion {
    pub uid: String,
    /// Such as `1.2.0`. Whoever uploads it chooses that.
    pub label: String,
    pub body: String,
}

#[derive(Debug, Clone)]
pub struct Schema {
    pub uid: String,
    pub owner: Option<Group>,
    pub versions: Vec<SchemaVersion>,
}

/// A schema as the platform would store it.
#[derive(Debug, Clone)]
pub struct CheckedSchema {
    pub full_name: String,
    pub text: String,
}

/// The numbers in a version's label. The order of a list is not known, so versions are compared by these.
pub fn rank_of_label(label: &str) -> Vec<u64> {
    label.split(|character: char| !character.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}

impl Schema {
    /// The version whose body is one of `spellings`.
    pub fn version_of(&self, content_type: ContentType, spellings: [&str; 2]) -> Option<&SchemaVersion> {
        let wanted = spellings.map(|text| content_type.essence_of(text));
        self.versions.iter().find(|version| wanted.contains(&content_type.essence_of(&version.body)))
    }

    /// One minor version above the highest.
    pub fn next_label(schema: Option<&Self>) -> String {
        let labels = schema.iter().flat_map(|schema| &schema.versions).map(|version| rank_of_label(&version.label));
        match labels.max().as_deref() {
            None | Some([]) => "1.0.0".to_owned(),
            Some([major]) => format!("{major}.1.0"),
            Some([major, minor, ..]) => format!("{major}.{}.0", minor.saturating_add(1)),
        }
    }
}

impl Client {
    /// It writes nothing. A schema that the platform cannot parse is refused.
    pub async fn check_schema(&self, content_type: ContentType, text: &str) -> Result<CheckedSchema> {
        let body = json!({ "schema": text, "type": wire::type_name(content_type) });
        let call = self.call(Method::POST, &["schemas", "check-parse"]).accept("application/json").json(&body);
        let wire::CheckedSchema { schema, full_name } = self.session.get(call.only_reading()).await?;
        Ok(CheckedSchema { full_name, text: schema })
    }

    pub async fn schema_named(&self, full_name: &str) -> Result<Option<Schema>> {
        let search =
            self.read(&["schemas", "search", "findByName"]).accept("application/json").query("name", full_name);
        let found = optional(self.session.list::<wire::Schema>(search).await)?;
        let Some(schema) = found.into_iter().flatten().find(|schema| schema.name == full_name) else { return Ok(None) };
        let mut owner = schema.owners;
        let mut versions = Vec::new();
        for mut row in self.version_rows(&schema.uid).await? {
            owner = owner.or(row.schema.take().and_then(|schema| schema.owners));
            versions.push(self.with_body(row).await?);
        }
        Ok(Some(Schema { uid: schema.uid, owner: owner.map(Into::into), versions }))
    }

    pub(super) async fn version_rows(&self, schema_uid: &str) -> Result<Vec<wire::SchemaVersion>> {
        let search = self.read(&["schema_versions", "search", "findAllBySchema"]).accept("application/json");
        self.session.list(search.query("schema", &self.reference("schemas", schema_uid))).await
    }

    /// Some replies give a version by its uid alone.
    pub(super) async fn with_body(&self, row: wire::SchemaVersion) -> Result<SchemaVersion> {
        let row = match row.schema_body {
            Some(_) => row,
            None => self.session.get(self.read(&["schema_versions", &row.uid]).accept("application/json")).await?,
        };
        Ok(SchemaVersion { uid: row.uid, label: row.version, body: row.schema_body.unwrap_or_default() })
    }

    pub async fn schema_body(&self, version_uid: &str) -> Result<Option<String>> {
        let call = self.read(&["schema_versions", version_uid]).accept("application/json");
        Ok(optional(self.session.get::<wire::SchemaVersion>(call).await)?.and_then(|version| version.schema_body))
    }

    /// It joins the schema of its full name, or starts one.
    pub async fn upload_schema(
        &self,
        content_type: ContentType,
        schema: &CheckedSchema,
        label: &str,
        owner: Option<&Group>,
    ) -> Result<()> {
        let body = json!({
            "schema": schema.text,
            "version": label,
            "description": "",
            "type": wire::type_name(content_type),
            "owners": owner.map(|group| self.reference("groups", &group.uid)),
        });
        self.write(self.call(Method::POST, &["schemas", "upload"]).accept("application/json").json(&body)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_label_is_above_every_one_that_is_taken() {
        for (taken, expected) in [
            (&[][..], "1.0.0"),
            (&["1.9.0", "1.10.3", "1.2.0"], "1.11.0"),
            (&["v2", "1.4"], "2.1.0"),
            (&["first"], "1.0.0"),
        ] {
            let version =
                |label: &&str| SchemaVersion { uid: String::new(), label: (*label).to_owned(), body: String::new() };
            let schema = Schema { uid: String::new(), owner: None, versions: taken.iter().map(version).collect() };
            assert_eq!(Schema::next_label(Some(&schema)), expected);
        }
    }
}
