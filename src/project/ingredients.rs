//! What a deployment's script would be from another source, and what it is made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::desired::DesiredDeployment;
use super::load::Project;
use super::script::{add_start, settings};
use super::source::{Source, unpinned_path};
use super::views::render_with;
use crate::base::source::SourceFile;
use crate::sql;

/// A script as its authors know it.
#[derive(Debug)]
pub struct Ingredients {
    /// Each with its path, whatever revision it is from.
    pub files: Vec<(String, Arc<SourceFile>)>,
    /// Of the variables, topics and schemas that the files name.
    pub values: BTreeMap<String, String>,
    pub hash: String,
    pub generate_tables: bool,
}

impl DesiredDeployment {
    /// With its own `startFrom` and Kafka names. `None` if that gives no whole script.
    pub fn made_from(&self, project: &Project, source: &Source) -> Option<Ingredients> {
        let settings = settings(project, &self.app, &source.origin, &self.environment)?;
        let mut rendered = render_with(source, &settings, &self.environment, &self.pattern);
        if source.files.is_empty() || !rendered.errors.is_empty() {
            return None;
        }
        if let Some(start) = self.start {
            add_start(&mut rendered, start, &settings).ok()?;
        }
        let with_path = |file: &Arc<SourceFile>| (unpinned_path(file, &source.origin).to_owned(), Arc::clone(file));
        let views_in_use = source.views.iter().filter(|file| rendered.map.has_text_of(file));
        Some(Ingredients {
            files: views_in_use.chain(&source.files).map(with_path).collect(),
            values: rendered.values,
            hash: sql::hash(&rendered.text),
            generate_tables: settings.generate_tables,
        })
    }

    /// The hash that its script would have with the SQL files and the pin of another environment.
    pub fn hash_with_source_of(&self, project: &Project, other: &str) -> Option<String> {
        let (own, theirs) = (self.source(), self.app.sources.get(other)?);
        if own.has_files_of(theirs) && own.origin.pin() == theirs.origin.pin() && !own.files.is_empty() {
            return Some(self.script.hash.clone());
        }
        Some(self.made_from(project, theirs)?.hash)
    }
}
