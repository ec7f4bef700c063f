//! What can be found in one application alone, quickly enough for each keystroke.

use std::collections::HashSet;
use std::sync::Arc;

use super::survey::Loaded;
use super::verdict::{self, Verdict};
use crate::base::diagnostic::Diagnostic;
use crate::local::flink::suite;
use crate::project::{self, DesiredApp, Selection, Tree};

pub struct Check {
    /// `None` while its manifest is too broken.
    pub desired: Option<DesiredApp>,
    pub findings: Vec<Diagnostic>,
    /// The paths of the files that it has looked at.
    pub files: HashSet<String>,
    pub verdicts: Vec<Verdict>,
}

impl Check {
    /// `tree` has the unsaved files.
    pub fn of(manifest: &str, loaded: &Loaded, tree: &dyn Tree) -> Self {
        let Loaded { workspace, project, head, apps, .. } = loaded;
        let mut files = HashSet::from([manifest.to_owned()]);
        let app = match project.reload(tree, &*workspace.history, manifest, apps.get(manifest).map(Arc::as_ref)) {
            Ok(app) => Arc::new(app),
            Err(findings) => return Self { desired: None, findings, files, verdicts: Vec::new() },
        };
        files.extend(app.sources.values().flat_map(|source| source.views_and_files()).map(|file| file.path.clone()));
        files.extend(app.tests.iter().cloned());

        let desired = project::resolve_app(project, &app, &project.known_topics);
        let mut findings: Vec<Diagnostic> = desired.diagnostics().cloned().collect();
        findings.extend(
            project::unchecked_columns(project, &desired.deployments)
                .into_iter()
                .filter(|found| found.location.is_some()),
        );
        findings.extend(suite::mistakes_of_app(tree, project, &desired, &Selection::default()));
        let verdicts =
            head.as_ref().map(|head| verdict::against(&head.baseline, project, &desired)).unwrap_or_default();
        Self { desired: Some(desired), findings, files, verdicts }
    }
}
