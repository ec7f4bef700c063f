//! The checks of the topics that the project declares.

use itertools::Itertools;

use super::{Examination, Level, SAMPLE};
use crate::platform::{Client, TopicDefinition};
use crate::project::Project;
use crate::project::topics::{ContentType, DeclaredTopic};
use crate::sql::{Part, evolution};

impl Examination {
    pub(super) async fn topics(&mut self, client: &Client, project: &Project) {
        for declared in project.topics.valid().take(SAMPLE) {
            self.topic(client, &format!("topic {}", declared.name()), declared).await;
        }
    }

    /// `None` after a failure, which is noted.
    async fn topic(&mut self, client: &Client, check: &str, declared: &DeclaredTopic) -> Option<()> {
        for content in Part::BOTH.map(|part| declared.contents.of(part)) {
            let Some(text) = content.schema_text() else { continue };
            let checked = self.or_note_failure(check, client.check_schema(content.content_type, text).await)?;
            if content.content_type == ContentType::Avro
                && evolution::full_name(text).as_ref() != Some(&checked.full_name)
            {
                self.note_difference("an Avro schema is not named by its namespace and name");
            }
            self.or_note_failure(check, client.schema_named(&checked.full_name).await)?;
        }
        let owner = &declared.manifest.owner;
        let (level, message) = match self.or_note_failure(check, client.topic_definition(declared.name()).await)? {
            None => (Level::Ok, format!("it is yet to be created, by an account in `{owner}` that is STREAM_AUTHOR")),
            Some(topic) if !topic.is_owned_by(owner) => {
                (Level::Failed, format!("it does not belong to `{owner}`; correct `owner`"))
            }
            Some(topic) => match self.configs(client, check, &topic).await?.as_slice() {
                [] => (
                    Level::Warning,
                    format!(
                        "this account sees no config of it; if it has one, put the account in `{owner}` or among its viewers"
                    ),
                ),
                environments => (Level::Ok, format!("it is configured in {}", environments.join(", "))),
            },
        };
        self.note(check, level, message);
        Some(())
    }

    /// The environments that have one.
    async fn configs(&mut self, client: &Client, check: &str, topic: &TopicDefinition) -> Option<Vec<String>> {
        let configs = self.or_note_failure(check, client.topic_configs(&topic.uid).await)?;
        for config in &configs {
            if config.partitions.is_none() || config.retention.is_none() {
                self.note_difference("a topic's config has no `partitions` or no `retentionTime`");
            }
            let pinned = self.or_note_failure(check, client.pinned_versions(topic, config).await)?;
            for part in Part::BOTH {
                let needs_schema =
                    topic.contents.of(part).content_type.as_ref().is_ok_and(|known| known.schema_extension().is_some());
                match pinned.of(part) {
                    None if needs_schema => self.note_difference("a topic's config shows no pinned schema version"),
                    Some(version) if version.label.is_empty() => {
                        self.note_difference("a schema version has no `version`")
                    }
                    Some(_) | None => {}
                }
            }
        }
        Some(configs.into_iter().map(|config| config.environment).sorted().collect())
    }
}
