//! The topics of an earlier revision, standing in for those on the platform.

use std::collections::BTreeMap;

use super::offline::group;
use crate::platform::{CheckedSchema, Cleanup, SchemaName, SchemaVersion, StoredContent, TopicConfig, TopicDefinition};
use crate::project::topics::{Content, ContentType, KeyAndValue};
use crate::project::{DesiredTopic, Project, TopicWish};
use crate::reconcile::observe::topics::{ObservedTopic, ObservedTopics, SchemaStanding, TopicPlace};
use crate::reconcile::plan::{DEFAULT_PARTITIONS, DEFAULT_RETENTION};
use crate::sql::evolution;

pub fn as_applied(then: Option<&Project>, wishes: Vec<(TopicPlace, TopicWish)>) -> ObservedTopics {
    let observe = |(place, wish): (TopicPlace, TopicWish)| {
        let observed = wish.desired().map(|desired| Ok(topic(then, desired)));
        (place, (wish, observed))
    };
    ObservedTopics::new(wishes.into_iter().map(observe).collect())
}

fn topic(then: Option<&Project>, desired: &DesiredTopic) -> ObservedTopic {
    let everywhere = then.into_iter().flat_map(|then| then.topic_wishes.values());
    let applied: Vec<&DesiredTopic> = everywhere.filter_map(|wishes| wishes.0.get(desired.name())?.desired()).collect();
    let here = applied.iter().copied().find(|applied| applied.environment == desired.environment);
    let pinned = here.map(|here| here.contents.map(version)).unwrap_or_default();
    let standing = |wanted: &Content, pinned: &Option<SchemaVersion>| {
        let text = wanted.schema_text()?;
        if pinned.as_ref().is_some_and(|pinned| wanted.content_type.essence_of(&pinned.body) == wanted.essence()) {
            return Some(SchemaStanding::Pinned);
        }
        Some(SchemaStanding::New(CheckedSchema { full_name: full_name(wanted), text: text.to_owned() }, None))
    };
    ObservedTopic {
        owner: Some(group(&desired.declared.manifest.owner)),
        definition: here.or(applied.first().copied()).map(definition),
        configured_in: applied.iter().map(|applied| applied.environment.clone()).collect(),
        config: here.map(|here| TopicConfig {
            uid: String::new(),
            environment_uid: String::new(),
            environment: here.environment.clone(),
            retention: here.retention().or(Some(DEFAULT_RETENTION)),
            partitions: here.partitions().or(Some(DEFAULT_PARTITIONS)),
        }),
        desired_schemas: KeyAndValue {
            key: standing(&desired.contents.key, &pinned.key),
            value: standing(&desired.contents.value, &pinned.value),
        },
        pinned,
        readers: Some(Vec::new()),
    }
}

fn definition(applied: &DesiredTopic) -> TopicDefinition {
    let manifest = &applied.declared.manifest;
    let stored = |content: &Content| StoredContent {
        content_type: Ok(content.content_type),
        schema: content.schema.as_ref().map(|_| SchemaName { uid: String::new(), full_name: full_name(content) }),
    };
    TopicDefinition {
        uid: manifest.name.clone(),
        name: manifest.name.clone(),
        owner: Some(group(&manifest.owner)),
        description: manifest.description.clone().unwrap_or_default(),
        contents: applied.contents.map(stored),
        cleanup: Cleanup::of(manifest.compacted),
        viewers: Vec::new(),
        properties: BTreeMap::new(),
    }
}

fn version(content: &Content) -> Option<SchemaVersion> {
    Some(SchemaVersion { uid: String::new(), label: String::new(), body: content.schema_text()?.to_owned() })
}

/// Only the platform can name a schema that is not Avro.
fn full_name(content: &Content) -> String {
    let avro = content.schema_text().filter(|_| content.content_type == ContentType::Avro);
    avro.and_then(evolution::full_name).unwrap_or_else(|| content.content_type.to_string())
}
