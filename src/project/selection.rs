//! The part of a project that a command is about.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// An empty set selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub apps: BTreeSet<String>,
    pub environments: BTreeSet<String>,
}

impl Selection {
    pub fn one(app: &str, environment: &str) -> Self {
        Self { apps: [app.to_owned()].into(), environments: [environment.to_owned()].into() }
    }

    pub fn has_app(&self, short_name: &str) -> bool {
        self.apps.is_empty() || self.apps.contains(short_name)
    }

    pub fn has_environment(&self, name: &str) -> bool {
        self.environments.is_empty() || self.environments.contains(name)
    }
}
