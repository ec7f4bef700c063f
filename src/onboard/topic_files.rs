//! The files of a topic that is new to the project.

use anyhow::bail;
use serde_json::{Value, json};

use super::scaffold::{self, Files};
use crate::base::diagnostic::Rejected;
use crate::project::topics::manifest::{TOPIC_SUFFIX, TOPICS_FOLDER};
use crate::project::topics::{ContentType, KeyAndValue};
use crate::project::{DesiredDeployment, Project};
use crate::sql::naming::is_topic_name;
use crate::sql::output::{Output, Written, output};
use crate::sql::{Part, Role};

pub struct NewTopic<'a> {
    pub name: &'a str,
    pub owner: &'a str,
    pub description: Option<&'a str>,
    /// Each type with the text of its schema, if it has one.
    pub contents: KeyAndValue<(ContentType, Option<String>)>,
    pub is_compacted: bool,
    /// The other keys of the manifest, `environments` last.
    pub settings: Value,
}

impl NewTopic<'_> {
    pub fn files(self) -> anyhow::Result<Files> {
        let name = self.name;
        // It becomes a path.
        if !is_topic_name(name) || !(3..=180).contains(&name.len()) {
            bail!("`{name}` cannot be the name of a topic: use 3 to 180 letters, digits, `.`, `_` and `-`");
        }
        let mut manifest = json!({ "name": name, "owner": self.owner });
        if let Some(description) = self.description {
            manifest["description"] = json!(description);
        }
        let mut files = Files::new();
        for part in Part::BOTH {
            let (content_type, schema) = self.contents.of(part);
            manifest[part.to_string()] = match content_type.schema_extension().zip(schema.as_ref()) {
                Some((extension, text)) => {
                    let file = format!("{name}{}.{extension}", if part == Part::Key { ".key" } else { "" });
                    files.push((format!("{TOPICS_FOLDER}/{file}"), format!("{}\n", text.trim_end())));
                    json!({ "type": content_type.to_string(), "schema": file })
                }
                None => json!(content_type.to_string()),
            };
        }
        if self.is_compacted {
            manifest["compacted"] = json!(true);
        }
        for (key, value) in self.settings.as_object().into_iter().flatten() {
            manifest[key] = value.clone();
        }
        let manifest = scaffold::hinted(TOPICS_FOLDER, "topic", &serde_yaml::to_string(&manifest)?);
        files.insert(0, (format!("{TOPICS_FOLDER}/{name}{TOPIC_SUFFIX}"), manifest));
        Ok(files)
    }
}

/// A topic for what `jobs` write to it, in their environments. They are those of one application, in rollout order.
pub fn for_output_of(
    project: &Project,
    jobs: &[DesiredDeployment],
    name: &str,
    owner: Option<&str>,
) -> anyhow::Result<Files> {
    let Some(job) = jobs.first() else { bail!("the application has no environment; add one to its app.yaml") };
    let (app, catalog) = (&job.app.manifest, &project.known_topics[&job.environment].catalog);
    if project.topics.0.contains_key(name) {
        bail!("the project declares the topic `{name}` already");
    }
    if catalog.topics().contains_key(name) {
        bail!("`{name}` exists on the platform; `flinkform import --topic {name}` writes its files");
    }
    if !job.needs.iter().any(|need| need.role == Role::Produce && need.topic.matches(name)) && job.is_whole {
        let sinks = crate::base::text::quoted_list(job.sinks());
        bail!(
            "{} does not write `{name}`{}",
            app.short_name,
            if sinks.is_empty() { sinks } else { format!("; it writes {sinks}") }
        );
    }
    let Output { key, value, is_upsert } = match output(
        &job.script.text,
        job.setting(catalog),
        name,
        &record_name(&app.id, &project.manifest.project, name),
    ) {
        Some(Ok(output)) => output,
        Some(Err(finding)) => return Err(Rejected(vec![job.map.place(&finding).into_error()]).into()),
        None => return Err(Rejected(job.why_not_whole()).into()),
    };
    let content = |written| match written {
        Written::Text => (ContentType::String, None),
        Written::Bytes => (ContentType::Binary, None),
        Written::Json => (ContentType::Json, None),
        Written::Avro(schema) => (ContentType::Avro, Some(format!("{schema:#}"))),
    };
    NewTopic {
        name,
        owner: owner.unwrap_or(&app.owner),
        description: None,
        contents: KeyAndValue { key: content(key), value: content(value) },
        is_compacted: is_upsert,
        settings: usual_settings(jobs.iter().map(|job| job.environment.as_str())),
    }
    .files()
}

/// They are written out, since the partitions cannot change later.
pub fn usual_settings<'a>(environments: impl Iterator<Item = &'a str>) -> Value {
    use crate::reconcile::plan::{DEFAULT_PARTITIONS, DEFAULT_RETENTION};
    let environments: serde_json::Map<String, Value> = environments.map(|name| (name.to_owned(), json!({}))).collect();
    json!({ "partitions": DEFAULT_PARTITIONS, "retention": DEFAULT_RETENTION, "environments": environments })
}

/// A schema's full name is one for the whole tenant, so it gets the namespace of the application's id.
pub fn record_name(app_id: &str, project: &str, topic: &str) -> String {
    let as_name = |word: &str| {
        let word = word.replace('-', "_");
        if word.starts_with(|first: char| first.is_ascii_digit()) { format!("_{word}") } else { word }
    };
    let namespace = app_id.rsplit_once('.').map_or(project, |(namespace, _)| namespace);
    let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    let words = topic.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.map(capitalised).collect();
    itertools::join(namespace.split('.').filter(|part| !part.is_empty()).chain([name.as_str()]).map(as_name), ".")
}
