//! Writes the files of topics that exist.

use anyhow::{Context, bail};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::fleet::Stage;
use super::{ExistingFiles, Import, manifests, refuse_to_overwrite};
use crate::base::diagnostic::Rejected;
use crate::onboard::scaffold::{self, Files};
use crate::onboard::topic_files::NewTopic;
use crate::platform::{Client, SchemaVersion, TopicConfig, TopicDefinition, rank_of_label};
use crate::project::manifest::PROJECT_FILE;
use crate::project::topics::{ContentType, KeyAndValue};
use crate::project::{self, NoHistory, Overlay, Project, Selection, Tree};
use crate::sql::Part;

const MAX_DESCRIPTION_CHARACTERS: usize = 200;

pub struct TopicImport<'a> {
    pub client: &'a Client,
    pub tree: &'a dyn Tree,
    pub existing: Option<&'a Project>,
    pub selection: &'a Selection,
    pub existing_files: ExistingFiles,
}

type Pinned = KeyAndValue<Option<SchemaVersion>>;

impl TopicImport<'_> {
    /// `project_name` is for a project that does not exist yet.
    pub async fn run(&self, topics: &[String], project_name: &str) -> anyhow::Result<Import> {
        let mut import = Import::default();
        let mut environments = Vec::new();
        for name in topics.iter().unique() {
            let (topic, configs, pinned) = self.read(name, &mut import.notes).await?;
            if let Some((project, group)) = self.existing.zip(topic.owner.as_ref())
                && !project.apps.is_empty()
                && !project.has_app_of(&group.name)
            {
                import.notes.push(format!(
                    "`{name}` belongs to `{}`, which owns no application here. Apply will undo their changes to it, and `pull-schemas --check` no longer watches it; if it is not yours, delete its files",
                    group.name
                ));
            }
            import.files.extend(files(&topic, &configs, &pinned)?);
            environments.extend(configs.into_iter().map(|config| config.environment));
        }
        if self.existing.is_none() {
            let in_order = environments.iter().unique().sorted_by_key(|name| (Stage::of(name), *name));
            let manifest = manifests::project(project_name, in_order.map(|name| (name, None)))?;
            import.files.push((PROJECT_FILE.to_owned(), scaffold::hinted("", "flinkform", &manifest)));
        }
        if self.existing_files == ExistingFiles::Keep {
            refuse_to_overwrite(&import.files, self.tree)?;
        }
        import.files.extend(scaffold::missing_schemas(self.tree));

        let written = project::load(&Overlay::new(&import.files, self.tree), &NoHistory).map_err(Rejected)?;
        if let Some(Err(mistake)) =
            topics.iter().filter_map(|name| written.topics.0.get(name)).find(|topic| topic.is_err())
        {
            return Err(Rejected(vec![mistake.clone()]).into());
        }
        Ok(import)
    }

    /// A file has one schema, so the environments that pin an earlier version are left out.
    async fn read(
        &self,
        name: &str,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<(TopicDefinition, Vec<TopicConfig>, Pinned)> {
        let topic =
            self.client.topic_definition(name).await?.with_context(|| format!("the platform has no topic `{name}`"))?;
        let mut configs = self.client.topic_configs(&topic.uid).await?;
        let position = |config: &TopicConfig| match self.existing {
            Some(project) => project.manifest.environments.get_index_of(&config.environment),
            None => Some(Stage::of(&config.environment) as usize),
        };
        configs.retain(|config| position(config).is_some() && self.selection.has_environment(&config.environment));
        configs.sort_by_key(position);

        let mut pins = Vec::new();
        for config in &configs {
            pins.push(self.client.pinned_versions(&topic, config).await?);
        }
        let ranks = |pinned: &&Pinned| {
            [&pinned.value, &pinned.key].map(|own| own.as_ref().map(|own| rank_of_label(&own.label)))
        };
        let Some(newest) = pins.iter().max_by_key(ranks).cloned() else {
            bail!("this account sees no config of `{name}` in the environments of the project");
        };
        let mut kept = Vec::new();
        for (config, pinned) in configs.into_iter().zip(pins) {
            if pinned == newest {
                kept.push(config);
            } else {
                notes.push(format!(
                    "`{name}` has an earlier schema in {0}, which is left out; add `{0}` to its file to give it the newest",
                    config.environment
                ));
            }
        }
        Ok((topic, kept, newest))
    }
}

fn files(topic: &TopicDefinition, configs: &[TopicConfig], pinned: &Pinned) -> anyhow::Result<Files> {
    let name = &topic.name;
    let content = |part: Part| match (&topic.contents.of(part).content_type, pinned.of(part)) {
        (Err(unknown), _) => bail!("the {part}s of `{name}` have the type `{unknown}`, which flinkform does not know"),
        (Ok(known), None) if known.schema_extension().is_some() => {
            bail!("the {part}s of `{name}` are `{known}`, and no schema is pinned for them")
        }
        (Ok(known), version) => Ok((*known, version.as_ref().map(|version| laid_out(*known, &version.body)))),
    };
    let description = topic.description.trim();
    NewTopic {
        name,
        owner: &topic.owner.as_ref().with_context(|| format!("`{name}` has no owner, so no project can have it"))?.name,
        description: (1..=MAX_DESCRIPTION_CHARACTERS).contains(&description.chars().count()).then_some(description),
        contents: KeyAndValue { key: content(Part::Key)?, value: content(Part::Value)? },
        is_compacted: topic.cleanup.is_compacted(),
        settings: settings(configs),
    }
    .files()
}

fn laid_out(content_type: ContentType, body: &str) -> String {
    match serde_json::from_str::<Value>(body) {
        Ok(json) if content_type != ContentType::Protobuf => format!("{json:#}"),
        Ok(_) | Err(_) => body.to_owned(),
    }
}

/// What all environments agree on is written once.
fn settings(configs: &[TopicConfig]) -> Value {
    let mut shared = json!({});
    let mut environments: Map<String, Value> =
        configs.iter().map(|config| (config.environment.clone(), json!({}))).collect();
    let partitions = configs.iter().map(|config| json!(config.partitions)).collect_vec();
    let retentions = configs.iter().map(|config| json!(config.retention)).collect_vec();
    for (key, values) in [("partitions", partitions), ("retention", retentions)] {
        let is_shared = values.iter().all_equal();
        for (own, value) in environments.values_mut().zip(values).filter(|(_, value)| !value.is_null()) {
            let keys = if is_shared { &mut shared } else { own };
            keys[key] = value;
        }
    }
    shared["environments"] = environments.into();
    shared
}
