//! Reads what the platform holds for the selected applications.
//!
//! Invariant: only reads. A failed read spoils the application that it concerns, and no other.

mod fleet;
mod grants;
mod inventory;
mod memo;
mod namesakes;
mod outage;
mod readiness;
mod site;
pub mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use self::fleet::{Surroundings, observe};
pub use self::grants::Grants;
pub use self::inventory::{DroppedJobs, Inventory};
pub use self::namesakes::Namesakes;
pub use self::readiness::{is_elsewhere, schemas};
pub use self::site::Site;
use self::topics::ObservedTopics;
use crate::base::text::digest;
use crate::platform::{
    self, Application, Cluster, Deployment, Grant, GrantStatus, Group, Health, JobConfig, Status, Topic,
};
use crate::project::{DesiredDeployment, Need, Selection};
use crate::reconcile::receipt::{Mark, Receipt};
use crate::reconcile::stamp::Stamp;
use crate::sql::Catalog;

/// How much of the platform a command reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// No grants, topics or groups, so that trouble with those cannot keep a job from being stopped.
    Jobs,
    /// What it takes to bring the jobs in line with Git.
    Changes,
    /// Also the schemas of jobs that Git leaves alone.
    Schemas,
}

/// What a command reads, and who says where to look closer.
#[derive(Clone, Copy)]
pub struct Reading {
    pub depth: Depth,
    pub detail_needed: DetailNeeded,
}

pub struct Observed {
    /// Seconds since 1970.
    pub now: u64,
    pub source: Source,
    pub site: Site,
    /// By short name: the selected applications, and those on the platform that may be ours.
    pub applications: BTreeMap<String, platform::Result<ObservedApp>>,
    /// The project's own, as far as the command is about them.
    pub topics: ObservedTopics,
    /// Among the applications that were read or listed.
    pub namesakes: Namesakes,
    /// By environment and topic, a writer that is not in the repository and could not be read just now.
    pub unread_writers: BTreeMap<(String, String), String>,
    /// What was asked for. Other applications are read only to notice a rename.
    pub selection: Selection,
    /// The groups that the manifests name. An error holds the names that do exist.
    pub groups: BTreeMap<String, Result<Group, Arc<[String]>>>,
}

impl Observed {
    /// For a plan that is about no application.
    pub fn of_topics_alone(site: Site, topics: ObservedTopics, selection: Selection, now: u64) -> Self {
        let (applications, unread_writers, groups) = Default::default();
        let namesakes = Namesakes::among(std::iter::empty());
        Self { now, source: Source::Platform, site, applications, topics, namesakes, unread_writers, selection, groups }
    }
}

pub enum Source {
    Platform,
    /// An earlier revision, taken as deployed. Its consent tokens are spent; any others count.
    Revision {
        tokens: BTreeSet<String>,
    },
}

#[derive(Default)]
pub struct ObservedApp {
    pub application: Option<Application>,
    /// By environment: those that are selected, and wanted or ours.
    pub deployments: BTreeMap<String, Arc<Live>>,
    /// How many more it has.
    pub other_deployments: usize,
    /// A project other than ours whose stamp is on one of its deployments.
    pub other_project: Option<String>,
    /// The commits in this project's stamps, in any environment.
    pub commits: Vec<String>,
    /// By environment, for each wanted deployment.
    pub readiness: BTreeMap<String, Readiness>,
}

/// A deployment on the platform.
#[derive(Debug, Clone)]
pub struct Live {
    pub deployment: Deployment,
    pub health: Health,
    /// Its own, with what `adopted.yaml` says in its place.
    pub stamp: Option<Stamp>,
    /// The entry in `adopted.yaml`, if that speaks for it.
    pub adoption: Option<Mark>,
    /// As it is stored, whether or not it is to be believed. Read only where a decision needs it.
    pub receipt: Option<Receipt>,
    /// The hash of its script.
    pub hash: String,
    pub detail: Detail,
    /// The topics that it may write. Read only for a deployment that the repository has dropped.
    pub sinks: Vec<String>,
}

/// How much is read about a job besides its config and status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Nothing,
    Receipt,
    /// Also all that it takes to save or start it.
    Everything,
}

/// The planner says what it needs, given the wanted job, the live one, the clusters and the time.
pub type DetailNeeded = fn(&DesiredDeployment, &Live, Option<&[Cluster]>, u64) -> Detail;

impl Live {
    /// With no marker.
    pub fn new(deployment: Deployment, health: Health, hash: String) -> Self {
        let (stamp, adoption, receipt, sinks) = Default::default();
        Self { deployment, health, stamp, adoption, receipt, hash, detail: Detail::Nothing, sinks }
    }

    pub fn config(&self) -> &JobConfig {
        &self.deployment.config
    }

    pub fn status(&self) -> &Status {
        &self.health.status
    }

    /// Its SQL without the stamp.
    pub fn script(&self) -> &str {
        crate::reconcile::stamp::without_stamp(&self.config().sql)
    }

    pub fn mark(&self) -> Mark {
        Mark::of([self.deployment.uid.as_str()])
    }

    pub fn script_mark(&self) -> Mark {
        Mark::of_script(&self.hash, self.config().generate_tables)
    }

    /// Whether its stamp, or `adopted.yaml`, names the script that it has.
    pub fn is_vouched_for(&self) -> bool {
        let names_it =
            |stamp: &Stamp| stamp.sql == self.hash && stamp.generated_tables == self.config().generate_tables;
        self.stamp.as_ref().is_some_and(names_it)
    }

    pub fn own_valid_stamp(&self) -> Option<&Stamp> {
        if self.adoption.is_none() && self.is_vouched_for() { self.stamp.as_ref() } else { None }
    }

    /// Names the save that it has, as receipts do. A script that no stamp vouches for stands for itself.
    pub fn save(&self) -> Mark {
        match self.own_valid_stamp() {
            Some(stamp) => stamp.save.unwrap_or_else(|| Mark::of([stamp.fingerprint().as_str()])),
            None => self.script_mark(),
        }
    }

    /// Names the line of checkpoints that the job is on.
    pub fn lineage(&self) -> String {
        match &self.stamp {
            Some(stamp) if !stamp.lineage.is_empty() => stamp.lineage.clone(),
            _ => digest([&self.deployment.uid, &self.hash], 8),
        }
    }

    pub fn belongs_to(&self, project: &str) -> bool {
        self.stamp.as_ref().is_some_and(|stamp| stamp.project == project)
    }
}

/// What a job needs before it can start. The optional parts are read only where it may have to.
#[derive(Debug, Clone, Default)]
pub struct Readiness {
    pub lacks_credential: bool,
    pub access: Vec<Access>,
    pub unused_grants: Vec<Grant>,
    /// For a new application, these are another application's, so only their names count.
    pub clusters: Option<Arc<[Cluster]>>,
    /// The job's topics as a save will find them: as they are now, or as the project declares them.
    pub catalog: Option<Catalog>,
    /// The same as the last save found them, if they differ.
    pub stamped_catalog: Option<Catalog>,
    /// Those of them that the project declares and owns.
    pub own_topics: BTreeSet<String>,
    /// Since 1970, for a job that is down and whose log says when it went down.
    pub down_since: Option<Duration>,
}

impl Readiness {
    /// What a rollback would generate tables from. For that save, it gives the project's own topics their old schemas.
    pub fn catalog_of_rollback(&self) -> Option<Catalog> {
        let mut topics = self.catalog.as_ref()?.topics().clone();
        for (name, stamped) in self.stamped_catalog.as_ref()?.topics() {
            if let Some(present) = topics.get_mut(name).filter(|_| self.own_topics.contains(name)) {
                Arc::make_mut(present).avro.clone_from(&stamped.avro);
            }
        }
        Some(Catalog::new(topics))
    }

    /// By topic, the versions that a save would generate tables from.
    pub fn schema_versions(&self, generate_tables: bool) -> BTreeMap<String, String> {
        if !generate_tables {
            return BTreeMap::new();
        }
        let topics = self.catalog.iter().flat_map(Catalog::topics);
        topics.filter_map(|(topic, schema)| Some((topic.clone(), schema.version.clone()?))).collect()
    }
}

#[derive(Debug, Clone)]
pub struct Access {
    pub need: Need,
    pub topic: Result<Topic, TopicProblem>,
    pub grant: Option<GrantStatus>,
    /// Whether the platform offers this account to approve that grant.
    pub can_be_approved: bool,
}

#[derive(Debug, Clone)]
pub enum TopicProblem {
    Unknown {
        nearest: Option<String>,
    },
    NotConfigured(String),
    /// Several topics give the same table name.
    Ambiguous(Vec<String>),
}
