//! Reads what the platform holds of the topics that the project declares.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use super::Site;
use super::memo::Memo;
use crate::platform::{
    CheckedSchema, Client, ErrorKind, GrantStatus, Group, Result, Schema, SchemaVersion, Topic, TopicConfig,
    TopicDefinition,
};
use crate::project::topics::{Content, KeyAndValue};
use crate::project::{DesiredTopic, Need, TopicWish};
use crate::sql::naming::table_name;
use crate::sql::{Part, Role, TopicSchema, Topics};

/// A topic's name, and an environment's.
pub type TopicPlace = (String, String);

#[derive(Default)]
pub struct ObservedTopics {
    /// What the command is about, each with what the platform holds if it is desired.
    entries: BTreeMap<TopicPlace, (TopicWish, Option<Result<ObservedTopic>>)>,
    /// The topics' names, by that of their generated table.
    by_table: HashMap<String, Vec<String>>,
}

/// A desired topic in one environment.
#[derive(Debug, Clone)]
pub struct ObservedTopic {
    /// `None` if the platform has no group of the name that its file gives.
    pub owner: Option<Group>,
    pub definition: Option<TopicDefinition>,
    /// Every environment that has a config, the project's or not.
    pub configured_in: Vec<String>,
    pub config: Option<TopicConfig>,
    pub pinned: KeyAndValue<Option<SchemaVersion>>,
    /// Where the desired schema stands, for each part that has one.
    pub desired_schemas: KeyAndValue<Option<SchemaStanding>>,
    /// The applications that may read what a change would touch, with their environments. `None` if not known.
    pub readers: Option<Vec<(String, String)>>,
}

#[derive(Debug, Clone)]
pub enum SchemaStanding {
    Pinned,
    /// The platform has it as this version of the schema.
    Stored(CheckedSchema, SchemaVersion),
    /// With the owner of the schema that it would join.
    New(CheckedSchema, Option<Group>),
    /// In the platform's words.
    Refused(String),
}

impl ObservedTopics {
    pub fn new(entries: BTreeMap<TopicPlace, (TopicWish, Option<Result<ObservedTopic>>)>) -> Self {
        let names = entries.keys().map(|(name, _)| name.clone()).dedup();
        Self { by_table: names.into_group_map_by(|name| table_name(name)), entries }
    }

    pub async fn read(client: &Client, site: &Site, wishes: Vec<(TopicPlace, TopicWish)>) -> Self {
        let reader = Reader { client, site, groups: Memo::default(), topics: Memo::default() };
        let read = async |(place, wish): (TopicPlace, TopicWish)| {
            let observed =
                if let TopicWish::Desired(desired) = &wish { Some(reader.topic(desired).await) } else { None };
            (place, (wish, observed))
        };
        Self::new(join_all(wishes.into_iter().map(read)).await.into_iter().collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&TopicPlace, &TopicWish, Option<&Result<ObservedTopic>>)> {
        self.entries.iter().map(|(place, (wish, observed))| (place, wish, observed.as_ref()))
    }

    /// The name of the topic that a job means, if it is among these.
    pub fn name_for(&self, need: &Need, environment: &str) -> Option<&String> {
        let namesakes = self.by_table.get(&table_name(need.topic.as_written()))?;
        let is_here = |name: &&String| self.entries.contains_key(&((*name).clone(), environment.to_owned()));
        namesakes.iter().filter(|name| need.topic.matches(name)).filter(is_here).exactly_one().ok()
    }

    fn find(&self, name: &str, environment: &str) -> Option<(&DesiredTopic, &ObservedTopic)> {
        match self.entries.get(&(name.to_owned(), environment.to_owned()))? {
            (TopicWish::Desired(desired), Some(Ok(observed))) => Some((desired, observed)),
            _ => None,
        }
    }

    /// It may not exist yet.
    pub(super) fn topic_for(&self, need: &Need, environment: &str) -> Option<Topic> {
        let (desired, observed) = self.find(self.name_for(need, environment)?, environment)?;
        let (name, owner) = (desired.name().to_owned(), Some(desired.declared.manifest.owner.clone()));
        Some(observed.definition.as_ref().map_or(Topic { uid: String::new(), name, owner }, TopicDefinition::topic))
    }

    /// Those among `needs` that belong, or will belong, to the group that their files name.
    pub fn owned_among(&self, needs: &[Need], environment: &str) -> BTreeSet<String> {
        let is_owned = |name: &&String| {
            self.find(name, environment).is_some_and(|(desired, observed)| {
                observed.definition.as_ref().is_none_or(|found| found.is_owned_by(&desired.declared.manifest.owner))
            })
        };
        needs.iter().filter_map(|need| self.name_for(need, environment)).filter(is_owned).cloned().collect()
    }

    /// `present` with each declared one of `topics` as it is going to be.
    pub(super) fn laid_over<'t>(
        &self,
        mut present: Topics,
        topics: impl Iterator<Item = &'t Topic>,
        environment: &str,
    ) -> Topics {
        for Topic { name, .. } in topics {
            let Some((desired, observed)) = self.find(name, environment) else { continue };
            let mut schema = desired.schema();
            if let Some(now) = present.get(name) {
                let is_pinned = matches!(observed.desired_schemas.value, Some(SchemaStanding::Pinned));
                schema = TopicSchema {
                    version: now.version.clone(),
                    avro: if is_pinned { now.avro.clone() } else { schema.avro },
                    // A longer retention does not bring back what is gone.
                    retention: schema.retention.into_iter().chain(now.retention).min(),
                    partitions: now.partitions,
                    ..schema
                };
            }
            present.insert(name.clone(), Arc::new(schema));
        }
        present
    }
}

type Stored = Option<(TopicDefinition, Vec<TopicConfig>)>;

struct Reader<'a> {
    client: &'a Client,
    site: &'a Site,
    groups: Memo<String, Result<Option<Group>>>,
    topics: Memo<String, Result<Stored>>,
}

impl Reader<'_> {
    async fn topic(&self, desired: &DesiredTopic) -> Result<ObservedTopic> {
        let manifest = &desired.declared.manifest;
        let (definition, configs) = self.topics.get(manifest.name.clone(), self.stored(&manifest.name)).await?.unzip();
        let configs = configs.unwrap_or_default();
        let owner = match definition.as_ref().filter(|found| found.is_owned_by(&manifest.owner)) {
            Some(found) => found.owner.clone(),
            None => self.groups.get(manifest.owner.clone(), self.client.group(&manifest.owner)).await?,
        };
        let environment_uid = self.site.environments.get(&desired.environment).map(|found| &found.uid);
        let config = configs.iter().find(|config| Some(&config.environment_uid) == environment_uid).cloned();
        let pinned = match definition.as_ref().zip(config.as_ref()) {
            Some((definition, config)) => self.client.pinned_versions(definition, config).await?,
            None => KeyAndValue::default(),
        };
        let standing = |part| self.standing(desired.contents.of(part), pinned.of(part).as_ref());
        let (key, value) = tokio::try_join!(standing(Part::Key), standing(Part::Value))?;

        let keeps_schemas = [&key, &value].into_iter().flatten().all(|found| matches!(found, SchemaStanding::Pinned));
        let shortens_retention = desired.retention().zip(config.as_ref().and_then(|config| config.retention));
        let shortens_retention = shortens_retention.is_some_and(|(wanted, present)| wanted < present);
        let readers = match &definition {
            Some(found) if found.cleanup.is_compacted() != manifest.compacted => self.readers(found, &configs).await,
            Some(found) if !keeps_schemas || shortens_retention => self.readers(found, config.as_slice()).await,
            Some(_) | None => Some(Vec::new()),
        };
        Ok(ObservedTopic {
            owner,
            definition,
            configured_in: configs.into_iter().map(|config| config.environment).collect(),
            config,
            pinned,
            desired_schemas: KeyAndValue { key, value },
            readers,
        })
    }

    async fn stored(&self, name: &str) -> Result<Stored> {
        let Some(definition) = self.client.topic_definition(name).await? else { return Ok(None) };
        let configs = self.client.topic_configs(&definition.uid).await?;
        Ok(Some((definition, configs)))
    }

    async fn standing(&self, content: &Content, pinned: Option<&SchemaVersion>) -> Result<Option<SchemaStanding>> {
        let (content_type, Some(text)) = (content.content_type, content.schema_text()) else { return Ok(None) };
        let is_pinned = |text: &str| {
            pinned.is_some_and(|pinned| content_type.essence_of(&pinned.body) == content_type.essence_of(text))
        };
        if is_pinned(text) {
            return Ok(Some(SchemaStanding::Pinned));
        }
        // The platform may store a schema in another spelling than it was given.
        let checked = match self.client.check_schema(content_type, text).await {
            Ok(checked) if is_pinned(&checked.text) => return Ok(Some(SchemaStanding::Pinned)),
            Ok(checked) => checked,
            Err(error) if error.kind == ErrorKind::Refused => return Ok(Some(SchemaStanding::Refused(error.message))),
            Err(error) => return Err(error),
        };
        let schema: Option<Schema> = self.client.schema_named(&checked.full_name).await?;
        let stored = schema.as_ref().and_then(|schema| schema.version_of(content_type, [text, &checked.text]));
        Ok(Some(match stored.cloned() {
            Some(version) => SchemaStanding::Stored(checked, version),
            None => SchemaStanding::New(checked, schema.and_then(|schema| schema.owner)),
        }))
    }

    async fn readers(&self, topic: &TopicDefinition, configs: &[TopicConfig]) -> Option<Vec<(String, String)>> {
        let of_environment = async |config: &TopicConfig| {
            let grants = self.client.grants_on_topic(&config.environment_uid, &topic.uid).await?;
            let reading =
                grants.into_iter().filter(|grant| grant.role == Role::Consume && grant.status == GrantStatus::Approved);
            Result::Ok(reading.map(|grant| (grant.application_name, config.environment.clone())).collect_vec())
        };
        Some(try_join_all(configs.iter().map(of_environment)).await.ok()?.concat())
    }
}
