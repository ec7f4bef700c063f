//! Topics, which the API calls streams.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::schemas::schema_entity;
use super::{Answer, Request, Response, entity, not_found, ok, refused, text, uid_in};
use crate::local::sandbox::Platform;
use crate::local::sandbox::config::DataFormat;
use crate::local::sandbox::records::{Change, Kind};
use crate::local::sandbox::topics::{Content, Topic};
use crate::sql::naming::is_topic_name;

impl Platform {
    pub(super) fn streams_route(&mut self, method: &str, path: &[&str], request: &Request) -> Answer {
        match (method, path) {
            ("GET", ["search", "findByName"]) => {
                let names = self.search(Kind::Topic, &request.required("name")?);
                self.page(request, "streams", names, |platform, name| view(&platform.topic(&name)))
            }
            ("GET", ["search", "findByAttributes"]) => self.search_streams(request),
            ("POST", []) => self.create_stream(&request.json()?),
            (_, [uid]) => {
                let topic = self.topic(&self.name_of(Kind::Topic, uid).ok_or_else(not_found)?);
                match method {
                    "GET" => ok(&view(&topic)),
                    "PATCH" => self.update_stream(&topic, &request.json()?),
                    "DELETE" => self.delete_stream(topic),
                    _ => Err(not_found()),
                }
            }
            _ => Err(not_found()),
        }
    }

    fn search_streams(&mut self, request: &Request) -> Answer {
        let part = request.query("name").unwrap_or_default().to_lowercase();
        let owner = request.query("groupId").map(|uid| self.name_of(Kind::Group, &uid).unwrap_or_default());
        let described = self.config.topics.iter().flat_map(BTreeMap::keys).chain(self.records.topics.keys());
        let names = described
            .filter(|name| name.to_lowercase().contains(&part))
            .filter(|name| owner.is_none() || self.topic(name).owner == owner);
        let names = names.cloned().sorted().dedup().collect();
        self.page(request, "streams", names, |platform, name: String| view(&platform.topic(&name)))
    }

    fn create_stream(&mut self, body: &Value) -> Answer {
        let topic = self.topic_in(body, None)?;
        if !self.is_only_assumed(&topic.name) {
            return Err(refused(format!("A stream named {} already exists", topic.name)));
        }
        self.require_membership(topic.owner.as_deref())?;
        let reply = Response::json(201, &view(&topic));
        self.record(Change::Topic(topic));
        Ok(reply)
    }

    fn update_stream(&mut self, present: &Topic, body: &Value) -> Answer {
        self.require_right_to_change(present)?;
        let topic = self.topic_in(body, Some(present))?;
        if topic.name != present.name {
            return Err(refused("The name of a stream cannot be changed"));
        }
        if (&topic.key, &topic.value) != (&present.key, &present.value) && !self.topic_configs(&topic.name).is_empty() {
            return Err(refused("The schema cannot be changed because the stream has active stream configuration"));
        }
        let reply = ok(&view(&topic));
        self.record(Change::Topic(topic));
        reply
    }

    fn delete_stream(&mut self, topic: Topic) -> Answer {
        self.require_right_to_change(&topic)?;
        if self.listed_topic(&topic.name).is_some() || !self.topic_configs(&topic.name).is_empty() {
            return Err(refused("The stream has active stream configuration"));
        }
        self.record(Change::TopicDeleted(topic.name));
        Ok(Response::empty(204))
    }

    pub(super) fn require_right_to_change(&self, topic: &Topic) -> Result<(), Response> {
        if self.is_only_assumed(&topic.name) {
            return Err(Response::problem(403, "Access is denied"));
        }
        self.require_membership(topic.owner.as_deref())
    }

    /// Properties are merged into those of `present`, and its tags stay unless others are sent.
    fn topic_in(&self, body: &Value, present: Option<&Topic>) -> Result<Topic, Response> {
        let name = text(body, "name");
        if !is_topic_name(name) || !(3..=180).contains(&name.len()) {
            return Err(refused("Invalid value for name"));
        }
        let viewers = body["viewers"].as_array().into_iter().flatten();
        let tags = match body.get("tags") {
            Some(tags) => serde_json::from_value(tags.clone()).map_err(|_| refused("Invalid value for tags"))?,
            None => present.map(|topic| topic.tags.clone()).unwrap_or_default(),
        };
        Ok(Topic {
            name: name.to_owned(),
            owner: Some(self.referenced(Kind::Group, text(body, "owners"))?),
            description: text(body, "description").to_owned(),
            key: self.content_in(body, "key", present.map(|topic| &topic.key))?,
            value: self.content_in(body, "value", present.map(|topic| &topic.value))?,
            cleanup: serde_json::from_value(body["retentionPolicy"].clone())
                .map_err(|_| refused("Invalid value for retentionPolicy"))?,
            viewers: viewers
                .map(|group| self.referenced(Kind::Group, group.as_str().unwrap_or_default()))
                .try_collect()?,
            properties: merged(present.map(|topic| topic.properties.clone()).unwrap_or_default(), body)?,
            tags,
        })
    }

    fn content_in(&self, body: &Value, part: &str, present: Option<&Content>) -> Result<Content, Response> {
        let format = DataFormat::spelled(text(body, &format!("{part}Type")));
        let format = format.ok_or_else(|| refused(format!("Invalid value for {part}Type")))?;
        let reference = text(body, &format!("{part}Schema"));
        let without_schema = Content { format, schema: None };
        match self.versions_of(uid_in(reference)).first() {
            Some(version) if version.format == format => Ok(Content { format, schema: Some(version.schema.clone()) }),
            // `sandbox.yaml` may leave a schema out.
            None if reference.is_empty() && (!format.has_schema() || present == Some(&without_schema)) => {
                Ok(without_schema)
            }
            Some(_) | None => Err(refused(format!("Invalid value for {part}Schema"))),
        }
    }
}

/// `properties` with those of `body`, where a null drops a key.
pub(super) fn merged(
    mut properties: BTreeMap<String, String>,
    body: &Value,
) -> Result<BTreeMap<String, String>, Response> {
    for (key, value) in body["properties"].as_object().into_iter().flatten() {
        match value {
            Value::Null => properties.remove(key),
            Value::String(text) => properties.insert(key.clone(), text.clone()),
            _ => return Err(refused(format!("The property {key} must be a string"))),
        };
    }
    Ok(properties)
}

fn view(topic: &Topic) -> Value {
    let group = |name: &String| entity(Kind::Group, name);
    json!({
        "uid": Kind::Topic.uid(&topic.name),
        "name": topic.name,
        "description": topic.description,
        "keyType": topic.key.format.spelling(),
        "valueType": topic.value.format.spelling(),
        "retentionPolicy": topic.cleanup,
        "properties": topic.properties,
        "tags": topic.tags,
        "_embedded": {
            "owners": topic.owner.as_ref().map(group),
            "viewers": topic.viewers.iter().map(group).collect::<Value>(),
            "keySchema": topic.key.schema.as_deref().map(schema_entity),
            "valueSchema": topic.value.schema.as_deref().map(schema_entity),
        },
    })
}
