//! The project's environments as the platform has them. Scripts cannot be rendered without these.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use crate::base::diagnostic::{Diagnostic, Rule};
use crate::platform::{self, Client, Environment};
use crate::project::{Project, Selection};
use crate::sql::naming::TopicPattern;

#[derive(Debug, Clone, Default)]
pub struct Site {
    /// The Platform Manager's.
    pub version: String,
    pub environments: BTreeMap<String, Environment>,
    /// Errors in `flinkform.yaml`, which block everything.
    pub diagnostics: Vec<Diagnostic>,
}

impl Site {
    pub async fn read(client: &Client, project: &Project, selection: &Selection) -> platform::Result<Self> {
        let version = client.check_version().await?;
        let selected = project.manifest.environments.keys().filter(|name| selection.has_environment(name));
        let found = try_join_all(selected.map(async |name| Ok((name, client.environment(name).await?)))).await?;

        let mut site = Self { version, ..Self::default() };
        for (name, environment) in found {
            let problem = match environment {
                None => Diagnostic::new(Rule::UnknownEnvironment, format!("the platform has no environment `{name}`")),
                Some(Environment { flink_enabled: Some(false), .. }) => {
                    Diagnostic::new(Rule::NoCluster, format!("Flink is not enabled in `{name}`"))
                        .hint("ask a tenant administrator to enable it")
                }
                Some(environment) => {
                    site.environments.insert(name.clone(), environment);
                    continue;
                }
            };
            site.diagnostics.push(problem.at(project.document.key(&["environments", name])));
        }
        Ok(site)
    }

    pub fn can_keep_records_for_ever(&self) -> bool {
        !self.version.starts_with("16.")
    }

    pub fn pattern(&self, environment: &str) -> Option<TopicPattern> {
        TopicPattern::new(self.environments.get(environment)?.topic_pattern.as_ref()?, environment)
    }
}
