//! The groups, environments, clusters and topics that exist: those that `sandbox.yaml` lists or a client
//! has created, or else whatever is asked for.

use super::Platform;
use super::config::{self, Approval};
use super::records::{Change, Kind};
use crate::base::text::digest;

impl Platform {
    fn listed(&self, kind: Kind) -> Option<Vec<&String>> {
        match kind {
            Kind::Group => Some(self.config.groups.as_ref()?.iter().collect()),
            Kind::Environment => Some(self.config.environments.as_ref()?.keys().collect()),
            Kind::Topic => Some(self.config.topics.as_ref()?.keys().collect()),
        }
    }

    /// `None` if `sandbox.yaml` has no list of this kind.
    pub(super) fn lists(&self, kind: Kind, name: &str) -> Option<bool> {
        match kind {
            Kind::Group => Some(self.config.groups.as_ref()?.iter().any(|group| group == name)),
            Kind::Environment => Some(self.config.environments.as_ref()?.contains_key(name)),
            Kind::Topic => {
                Some(self.config.topics.as_ref()?.contains_key(name) || self.records.topics.contains_key(name))
            }
        }
    }

    /// Gives a uid to everything in `sandbox.yaml`.
    pub(super) fn register_listed(&mut self) {
        let mut changes = Vec::new();
        for kind in Kind::ALL {
            let names = self.listed(kind).unwrap_or_default();
            changes.extend(names.into_iter().map(|name| Change::Named(kind, name.clone())));
        }
        let versions = self.config.topics.iter().flatten().filter_map(|(_, topic)| topic.schema_version.clone());
        changes.extend(versions.map(|version| Change::Schema(version.uid, version.body)));
        for change in changes {
            self.record(change);
        }
    }

    pub(super) fn names(&self, kind: Kind) -> Vec<String> {
        self.records.named(kind).values().filter(|name| self.lists(kind, name).unwrap_or(true)).cloned().collect()
    }

    pub(super) fn name_of(&self, kind: Kind, uid: &str) -> Option<String> {
        self.records.named(kind).get(uid).filter(|name| self.lists(kind, name).unwrap_or(true)).cloned()
    }

    /// A search by name, which ignores case.
    pub(super) fn search(&mut self, kind: Kind, name: &str) -> Vec<String> {
        match self.lists(kind, name) {
            Some(true) => vec![name.to_owned()],
            Some(false) => self.names(kind).into_iter().filter(|known| known.eq_ignore_ascii_case(name)).collect(),
            None => self.search_unlisted(kind, name),
        }
    }

    /// Whatever is asked for comes to exist.
    fn search_unlisted(&mut self, kind: Kind, name: &str) -> Vec<String> {
        let exists = |name: &str| self.records.named(kind).contains_key(&kind.uid(name));
        if !exists(name) {
            // A table's name does not say whether its topic has dashes, so a client tries both.
            if kind == Kind::Topic && (exists(&name.replace('_', "-")) || exists(&name.replace('-', "_"))) {
                return Vec::new();
            }
            self.record(Change::Named(kind, name.to_owned()));
        }
        vec![name.to_owned()]
    }

    fn environment(&self, name: &str) -> Option<&config::Environment> {
        self.config.environments.as_ref()?.get(name)
    }

    pub(super) fn approves_at_once(&self, environment: &str) -> bool {
        self.environment(environment).is_none_or(|found| found.approval == Approval::Auto)
    }

    pub(super) fn listed_clusters(&self, environment: &str) -> Option<&Vec<String>> {
        self.environment(environment)?.flink_clusters.as_ref()
    }

    pub(super) fn clusters(&self, environment: &str) -> Vec<String> {
        if let Some(listed) = self.listed_clusters(environment) {
            return listed.clone();
        }
        let in_project = (self.project_clusters)(environment);
        if in_project.is_empty() { vec![format!("flink-{environment}")] } else { in_project }
    }
}

pub fn cluster_id(name: &str) -> String {
    digest(["cluster", name], 32)
}
