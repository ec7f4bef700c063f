//! Makes the secrets in manifests known, so that they are masked wherever they turn up.

use super::Tree;
use super::manifest::{APP_FORMAT, AppManifest, PROJECT_FILE, PROJECT_FORMAT, ProjectManifest, Variables};
use super::yaml::Document;
use crate::base::secrets;

pub(super) fn remember_in_project(manifest: &ProjectManifest) {
    remember(&manifest.vars);
    for environment in manifest.environments.values() {
        remember(&environment.vars);
    }
}

pub(super) fn remember_in_app(manifest: &AppManifest) {
    remember(&manifest.vars);
    for deployment in manifest.environments.values() {
        remember(&deployment.vars);
    }
    if let Some(properties) = &manifest.properties {
        remember(properties);
    }
}

/// For an earlier revision, of which nothing else is needed. Says whether it has an application at `app_path`.
pub fn remember_secrets_at(tree: &dyn Tree, app_path: &str) -> bool {
    let mut ignored_errors = Vec::new();
    if let Ok(file) = tree.read(PROJECT_FILE)
        && let Some(manifest) = PROJECT_FORMAT.read(&Document::new(file), &mut ignored_errors)
    {
        remember_in_project(&manifest);
    }
    let Ok(file) = tree.read(app_path) else { return false };
    if let Some(manifest) = APP_FORMAT.read(&Document::new(file), &mut ignored_errors) {
        remember_in_app(&manifest);
    }
    true
}

fn remember(values: &Variables) {
    for (name, value) in values {
        if secrets::is_named_so(name) {
            secrets::remember(&value.0);
        }
    }
}
