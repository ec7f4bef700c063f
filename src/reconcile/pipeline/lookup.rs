//! Finds the types of topics that the project may not use yet: in the repository, or else on the platform.

use std::collections::BTreeMap;

use crate::base::diagnostic::Rejected;
use crate::platform::Client;
use crate::project::{Project, Selection, TopicName, Tree, pulled};
use crate::reconcile::observe::{self, Site};
use crate::sql::Encoding;

/// The files that save what the platform has of those `topics` that the repository does not know.
pub async fn missing_schemas(
    client: &Client,
    tree: &dyn Tree,
    project: &Project,
    selection: &Selection,
    topics: &[&str],
) -> anyhow::Result<Vec<(String, String)>> {
    let site = Site::read(client, project, selection).await?;
    let mut files = Vec::new();
    for (name, environment) in &site.environments {
        let known = project.saved_schemas(name).topics();
        let unknown: Vec<_> = topics
            .iter()
            .filter(|topic| !known.contains_key(**topic))
            .map(|topic| TopicName::Exact((*topic).into()))
            .collect();
        let (mut found, _) = observe::schemas(client, environment, unknown.iter()).await?;
        // Such are the topics that a sandbox makes up for any name, and no table can be written for one.
        found.retain(|_, types| types.value != Encoding::Avro || types.avro.is_some());
        if found.is_empty() {
            continue;
        }
        let saved = pulled::read(tree, name).map_err(Rejected)?.catalog.topics().clone();
        let untouched: Vec<_> = saved.keys().map(|topic| pulled::schema_path(name, topic)).collect();
        let all: BTreeMap<_, _> = saved.into_iter().chain(found).collect();
        let of_all = pulled::files(name, site.pattern(name).as_ref(), &all)?;
        files.extend(of_all.into_iter().filter(|(path, _)| !untouched.contains(path)));
    }
    Ok(files)
}

/// Why `topic` is not known, and what to do.
pub fn unknown_topic(project: &Project, topic: &str, was_platform_asked: bool) -> anyhow::Error {
    let meant = crate::base::text::nearest(topic, project.names_of_known_topics());
    let advice = match (meant, was_platform_asked) {
        (Some(meant), _) => format!("did you mean `{meant}`?"),
        (None, true) => "nor has the platform one whose schema this account can read".to_owned(),
        (None, false) => "to ask the platform, set AXUAL_API_URL and log in".to_owned(),
    };
    anyhow::anyhow!("the repository knows no topic `{topic}`; {advice}")
}
