//! Questions about a deployment that an editor or a preview asks, and a plan never does.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::desired::DesiredDeployment;
use super::load::Project;
use super::script::settings;
use super::source::{Origin, Source};
use super::views::render_with;
use crate::base::diagnostic::Diagnostic;
use crate::base::source::{Location, SourceFile};
use crate::sql::{self, Subject};

pub struct Variable {
    pub value: String,
    /// `None` where the value is that of a pinned revision.
    pub place: Option<Location>,
}

impl DesiredDeployment {
    /// The same deployment, with `more` files after its own. Its diagnostics stay those of its own.
    pub fn with_files(&self, project: &Project, more: Vec<Arc<SourceFile>>) -> Result<Self, Vec<Diagnostic>> {
        let mut source = self.source().clone();
        source.files.extend(more);
        let settings = settings(project, &self.app, &source.origin, &self.environment).ok_or_else(Vec::new)?;
        let rendered = render_with(&source, &settings, &self.environment, &self.pattern);
        if !rendered.errors.is_empty() {
            return Err(rendered.errors);
        }
        let script = sql::check(rendered.text, self.setting(&project.known_topics[&self.environment].catalog));
        Ok(Self { script: Arc::new(script), map: rendered.map, ..self.clone() })
    }

    /// What the names would stand for if `source` were its own, with a map for the spans in the answer.
    pub fn mentions_in(&self, project: &Project, source: &Source) -> Mentions {
        let Some(settings) = settings(project, &self.app, &source.origin, &self.environment) else {
            return Mentions::default();
        };
        let rendered = render_with(source, &settings, &self.environment, &self.pattern);
        let found = sql::mentions(&rendered.text, self.setting(&project.known_topics[&self.environment].catalog));
        let placed =
            found.into_iter().filter_map(|mention| Some((rendered.map.locate(mention.span)?, mention.subject)));
        Mentions { all: placed.collect(), map: rendered.map }
    }

    /// By name, each with the value that counts here.
    pub fn variables(&self, project: &Project) -> BTreeMap<String, Variable> {
        let (origin, environment) = (&self.source().origin, self.environment.as_str());
        let Some(settings) = settings(project, &self.app, origin, environment) else { return BTreeMap::new() };
        let in_environment: &[&str] = &["environments", environment, "vars"];
        // In the order of the levels.
        let places = [
            (&self.app.document, in_environment),
            (&self.app.document, &["vars"]),
            (&project.document, in_environment),
            (&project.document, &["vars"]),
        ];
        let mut variables = BTreeMap::new();
        for (level, (document, path)) in settings.variables.into_iter().zip(places) {
            for (name, value) in level {
                let place = || document.key(&[path, &[name]].concat());
                let place = if matches!(origin, Origin::AllAt(..)) { None } else { Some(place()) };
                variables.entry(name.clone()).or_insert(Variable { value: value.0.clone(), place });
            }
        }
        variables
    }
}

#[derive(Default)]
pub struct Mentions {
    pub all: Vec<(Location, Subject)>,
    pub map: super::render::SourceMap,
}
