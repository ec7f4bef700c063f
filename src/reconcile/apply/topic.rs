//! Runs the steps of one topic in one environment. Each looks first, so a run that was cut leaves no duplicate.

use super::prepare::{appearing, create_once};
use super::retry::{FIRST_PAUSE, PATIENCE, write_once};
use super::{Applier, Event, Trouble};
use crate::platform::{
    self, CheckedSchema, Cleanup, Client, CompatibilityCheck, ConfigSettings, Schema, SchemaName, StoredContent,
    TopicConfig, TopicDefinition,
};
use crate::project::topics::KeyAndValue;
use crate::reconcile::observe::topics::SchemaStanding;
use crate::reconcile::plan::{TopicPlan, TopicStep, TopicTarget};
use crate::reconcile::topic_note::TopicNote;
use crate::sql::Part;

/// A version on the platform, with its schema.
#[derive(Clone)]
struct StoredVersion {
    schema: SchemaName,
    uid: String,
}

pub struct TopicRollout<'a> {
    pub applier: &'a Applier<'a>,
    pub plan: &'a TopicPlan,
    pub target: &'a TopicTarget,
}

impl TopicRollout<'_> {
    pub async fn run(&self) -> Result<(), Trouble> {
        // The platform may let anyone add a version to a schema, and only the topic's group write a note.
        if let Some(note) = self.target.note.as_ref().filter(|_| self.target.rights_are_in_doubt) {
            self.leave_note(&TopicNote { spent_tokens: Default::default(), ..note.clone() }).await?;
        }
        let mut versions = KeyAndValue::default();
        for part in Part::BOTH {
            *versions.of_mut(part) = self.version(part).await?;
        }
        let topic = self.topic(&versions).await?;
        if self.plan.steps.contains(&TopicStep::Config) {
            self.config(&topic, &versions).await?;
        }
        if let Some(note) = &self.target.note
            && let Err(trouble) = self.leave_note(note).await
        {
            (self.applier.listener)(Event::Warning(&format!(
                "the {} is changed, and no note of that was left in its properties ({trouble}); remove any `accept` for it",
                self.plan.name()
            )));
        }
        Ok(())
    }

    fn client(&self) -> &Client {
        self.applier.client
    }

    fn announce(&self, step: TopicStep) {
        if self.plan.steps.contains(&step) {
            (self.applier.listener)(Event::Step { name: &self.plan.name(), activity: step.name() });
        }
    }

    /// `None` for a part whose pinned version stays, or that has no schema.
    async fn version(&self, part: Part) -> Result<Option<StoredVersion>, Trouble> {
        let checked = match self.target.observed.desired_schemas.of(part) {
            Some(SchemaStanding::New(checked, _) | SchemaStanding::Stored(checked, _)) => checked,
            Some(SchemaStanding::Pinned | SchemaStanding::Refused(_)) | None => return Ok(None),
        };
        self.announce(TopicStep::SchemaVersion(part));
        let content = self.target.desired.contents.of(part);
        let find = async || {
            let Some(schema) = self.client().schema_named(&checked.full_name).await? else { return Ok(None) };
            let spellings = [content.schema_text().unwrap_or_default(), &checked.text];
            let name = SchemaName { uid: schema.uid.clone(), full_name: checked.full_name.clone() };
            let version = schema.version_of(content.content_type, spellings);
            Ok(version.map(|version| StoredVersion { schema: name, uid: version.uid.clone() }))
        };
        if self.plan.steps.contains(&TopicStep::SchemaVersion(part)) {
            // Two topics may bring versions of one schema, which must not get the same label.
            let _only_upload = self.applier.uploads.lock().await;
            create_once(async || self.upload(part, checked).await, async || Ok(find().await?.is_some())).await?;
            return appearing("schema version", find).await.map(Some);
        }
        let gone = || Trouble::Interference(format!("somebody deleted its {part} schema's version meanwhile"));
        find().await?.ok_or_else(gone).map(Some)
    }

    async fn upload(&self, part: Part, checked: &CheckedSchema) -> platform::Result<()> {
        let schema = self.client().schema_named(&checked.full_name).await?;
        let owner = schema.as_ref().map_or(Some(&self.target.owner), |schema| schema.owner.as_ref());
        let content_type = self.target.desired.contents.of(part).content_type;
        self.client().upload_schema(content_type, checked, &Schema::next_label(schema.as_ref()), owner).await
    }

    async fn topic(&self, versions: &KeyAndValue<Option<StoredVersion>>) -> Result<TopicDefinition, Trouble> {
        self.announce(TopicStep::Topic);
        let wanted = self.as_new(versions);
        if self.target.observed.definition.is_none() {
            let find = async || self.client().topic_definition(&self.plan.topic).await;
            create_once(async || self.client().create_topic(&wanted).await, async || Ok(find().await?.is_some()))
                .await?;
            if appearing("topic", find).await?.contents != wanted.contents {
                return Err(Trouble::Interference("somebody else created it meanwhile, with other types".to_owned()));
            }
        }
        let TopicTarget { cleanup, description, .. } = self.target;
        self.edit(|topic| {
            topic.cleanup = cleanup.unwrap_or(topic.cleanup);
            if let Some(description) = description {
                topic.description.clone_from(description);
            }
        })
        .await
    }

    fn as_new(&self, versions: &KeyAndValue<Option<StoredVersion>>) -> TopicDefinition {
        let desired = &self.target.desired;
        let stored = |part| StoredContent {
            content_type: Ok(desired.contents.of(part).content_type),
            schema: versions.of(part).as_ref().map(|version| version.schema.clone()),
        };
        TopicDefinition {
            uid: String::new(),
            name: self.plan.topic.clone(),
            owner: Some(self.target.owner.clone()),
            description: self.target.description.clone().unwrap_or_default(),
            contents: KeyAndValue { key: stored(Part::Key), value: stored(Part::Value) },
            cleanup: Cleanup::of(desired.declared.manifest.compacted),
            viewers: Vec::new(),
            properties: Default::default(),
        }
    }

    /// The topic as it is now, if it is still ours.
    async fn read(&self) -> Result<TopicDefinition, Trouble> {
        match self.client().topic_definition(&self.plan.topic).await? {
            Some(topic) if topic.is_owned_by(&self.target.owner.name) => Ok(topic),
            Some(_) => Err(Trouble::Interference("another group has it now".to_owned())),
            None => Err(Trouble::Interference("somebody deleted it meanwhile".to_owned())),
        }
    }

    /// An update sends every field, so it starts from what is there now. It is not sent if `change` changes nothing.
    async fn edit(&self, change: impl Fn(&mut TopicDefinition)) -> Result<TopicDefinition, Trouble> {
        let present = self.read().await?;
        let mut edited = present.clone();
        change(&mut edited);
        if edited != present {
            write_once(PATIENCE, FIRST_PAUSE, async || self.client().update_topic(&edited).await, async || Ok(false))
                .await?;
        }
        Ok(edited)
    }

    async fn config(
        &self,
        topic: &TopicDefinition,
        versions: &KeyAndValue<Option<StoredVersion>>,
    ) -> Result<(), Trouble> {
        self.announce(TopicStep::Config);
        let observed = &self.target.observed;
        let uid = |part| match versions.of(part) {
            Some(new) => Some(new.uid.clone()),
            None => observed.pinned.of(part).as_ref().map(|pinned| pinned.uid.clone()),
        };
        let versions = KeyAndValue { key: uid(Part::Key), value: uid(Part::Value) };
        let wanted = ConfigSettings { versions, ..self.target.settings.clone() };
        let present = async || present_config(self.client(), topic, &self.target.environment_uid).await;

        let mut pins = self.applier.pins.for_change().await;
        match &observed.config {
            None => {
                let create =
                    async || self.client().create_config(&topic.uid, &self.target.environment_uid, &wanted).await;
                create_once(create, async || Ok(present().await?.is_some())).await?;
                if !appearing("topic's config", present).await?.1.meets(&wanted) {
                    return Err(Trouble::Interference("somebody else configured it meanwhile".to_owned()));
                }
            }
            Some(config) => {
                let as_planned = ConfigSettings::of(config, &observed.pinned);
                match present().await? {
                    Some((_, now)) if now == wanted => {}
                    Some((config, now)) if now == as_planned => self.update_config(topic, &config, &wanted).await?,
                    Some(_) | None => return Err(Trouble::Interference("somebody changed it meanwhile".to_owned())),
                }
            }
        }
        pins.set(self.plan, wanted.versions.value);
        Ok(())
    }

    async fn update_config(
        &self,
        topic: &TopicDefinition,
        config: &TopicConfig,
        wanted: &ConfigSettings,
    ) -> Result<(), Trouble> {
        let check = if self.plan.is_accepted { CompatibilityCheck::Waived } else { CompatibilityCheck::Enforced };
        match (update_config(self.client(), topic, config, wanted, check).await, &self.plan.token) {
            (Err(Trouble::Platform(error)), Some(token)) if error.says_schema_is_incompatible() => {
                let (environment, path) = (&self.plan.environment, &self.target.desired.declared.document.file.path);
                Err(Trouble::Unfit(format!(
                    "the platform finds the schema incompatible ({error}); to pin it anyway, add `accept: {token}` under `{environment}` in {path}"
                )))
            }
            (outcome, _) => outcome,
        }
    }

    async fn leave_note(&self, note: &TopicNote) -> Result<(), Trouble> {
        let key = TopicNote::key(&self.plan.environment);
        let add_note = |topic: &mut TopicDefinition| {
            let mut note = note.clone();
            note.spent_tokens.extend(
                topic
                    .properties
                    .get(&key)
                    .and_then(|text| TopicNote::parse(text))
                    .into_iter()
                    .flat_map(|earlier| earlier.spent_tokens),
            );
            topic.properties.insert(key.clone(), note.to_string());
        };
        self.edit(add_note).await.map(drop)
    }
}

pub(super) async fn present_config(
    client: &Client,
    topic: &TopicDefinition,
    environment_uid: &str,
) -> platform::Result<Option<(TopicConfig, ConfigSettings)>> {
    let Some(config) = client.topic_config(&topic.uid, environment_uid).await? else { return Ok(None) };
    let settings = ConfigSettings::of(&config, &client.pinned_versions(topic, &config).await?);
    Ok(Some((config, settings)))
}

pub(super) async fn update_config(
    client: &Client,
    topic: &TopicDefinition,
    config: &TopicConfig,
    wanted: &ConfigSettings,
    check: CompatibilityCheck,
) -> Result<(), Trouble> {
    let has_happened = async || {
        Ok(present_config(client, topic, &config.environment_uid).await?.is_some_and(|(_, now)| now == *wanted))
    };
    write_once(
        PATIENCE,
        FIRST_PAUSE,
        async || client.update_config(&topic.uid, config, wanted, check).await,
        has_happened,
    )
    .await
}
