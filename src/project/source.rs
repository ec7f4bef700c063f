//! Where a deployment's script comes from: its SQL files, and the settings that go into them.

use std::sync::Arc;

use super::manifest::{AppManifest, ProjectManifest, Variables};
use super::revisions::{PastApp, Pin};
use crate::base::source::SourceFile;
use crate::sql::Catalog;

#[derive(Clone, Default)]
pub struct Source {
    /// Empty unless all could be read.
    pub files: Vec<Arc<SourceFile>>,
    /// The files under `views`, whether or not the script uses them.
    pub views: Vec<Arc<SourceFile>>,
    pub origin: Origin,
}

#[derive(Clone, Default)]
pub enum Origin {
    #[default]
    Present,
    /// `sqlRevision`: the contents of the files alone.
    FilesAt(Pin),
    /// `revision`: all that decides the script.
    AllAt(Pin, PastApp),
    /// The environment's `revision` does not have the application yet.
    NotPromoted(Pin),
}

/// What decides a script, besides its files and `startFrom`.
pub struct Settings<'a> {
    /// The most specific first.
    pub variables: [&'a Variables; 4],
    pub saved_schemas: &'a Catalog,
    pub generate_tables: bool,
}

/// The manifests and the saved schemas as they are now.
#[derive(Clone, Copy)]
pub struct Present<'a> {
    pub project: &'a ProjectManifest,
    pub app: &'a AppManifest,
    pub saved_schemas: &'a Catalog,
}

impl Source {
    pub fn views_and_files(&self) -> impl Iterator<Item = &Arc<SourceFile>> {
        self.views.iter().chain(&self.files)
    }

    pub fn has_files_of(&self, other: &Self) -> bool {
        self.files == other.files && self.views == other.views
    }
}

impl Origin {
    pub fn pin(&self) -> Option<&Pin> {
        match self {
            Self::Present => None,
            Self::FilesAt(pin) | Self::AllAt(pin, _) | Self::NotPromoted(pin) => Some(pin),
        }
    }

    /// Where a revision has no settings for the environment, there is nothing to pin, and the present ones count.
    pub fn settings<'a>(&'a self, present: Present<'a>, environment: &str) -> Option<Settings<'a>> {
        let mut own = present.app.environments.get(environment)?;
        let mut shared = present.project.environments.get(environment)?;
        let Present { mut project, mut app, mut saved_schemas } = present;
        if let Self::AllAt(_, past) = self {
            (project, app) = (&past.project.manifest, &past.manifest);
            own = app.environments.get(environment).unwrap_or(own);
            shared = project.environments.get(environment).unwrap_or(shared);
            saved_schemas = past.project.saved_schemas.get(environment).unwrap_or(saved_schemas);
        }
        Some(Settings {
            variables: [&own.vars, &app.vars, &shared.vars, &project.vars],
            saved_schemas,
            generate_tables: own.generate_tables.unwrap_or(app.generate_tables),
        })
    }
}

/// A pinned file's path has `@REVISION` after it.
pub fn unpinned_path<'a>(file: &'a SourceFile, origin: &Origin) -> &'a str {
    let without_label = |pin: &Pin| file.path.strip_suffix(pin.label())?.strip_suffix('@');
    origin.pin().and_then(without_label).unwrap_or(&file.path)
}
