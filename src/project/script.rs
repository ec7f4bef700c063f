//! Makes a deployment's script from a source.

use super::load::{App, Project};
use super::render::Rendered;
use super::source::{Origin, Present, Settings};
use crate::base::diagnostic::Diagnostic;
use crate::sql::JobScript;
use crate::sql::replay::{self, Start};

pub(super) fn settings<'a>(
    project: &'a Project,
    app: &'a App,
    origin: &'a Origin,
    environment: &str,
) -> Option<Settings<'a>> {
    let saved_schemas = match origin {
        // The declared topics that it writes follow its pin.
        Origin::FilesAt(_) => &project.known_topics.get(environment)?.catalog,
        Origin::Present | Origin::AllAt(..) | Origin::NotPromoted(_) => project.saved_schemas(environment),
    };
    let present = Present { project: &project.manifest, app: &app.manifest, saved_schemas };
    origin.settings(present, environment)
}

/// It goes by the saved schemas, never the platform's, so that a commit always renders the same script.
pub(super) fn add_start(rendered: &mut Rendered, start: Start, settings: &Settings) -> Result<(), Diagnostic> {
    rendered.splice(&replay::removal_of_start(&rendered.text));
    let job =
        JobScript { sql: &rendered.text, generate_tables: settings.generate_tables, catalog: settings.saved_schemas };
    let splices = replay::splices_for_start(job, start).map_err(|refusal| rendered.map.place(&refusal))?;
    rendered.splice(&splices);
    Ok(())
}
