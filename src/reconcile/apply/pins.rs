//! The schema versions that the project's own topics pin during a run.
//!
//! A save generates its tables from those. So an old script can be saved again only while its old versions are
//! pinned, and no other save may happen meanwhile.

use std::collections::{BTreeMap, HashMap};

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::Trouble;
use super::topic::{present_config, update_config};
use crate::platform::{Client, CompatibilityCheck};
use crate::project::topics::ContentType;
use crate::reconcile::observe::topics::TopicPlace;
use crate::reconcile::plan::{DeploymentPlan, Plan, TopicPlan};

/// The uid of each topic's Avro value schema version.
#[derive(Default)]
pub struct Versions(HashMap<TopicPlace, String>);

pub struct Pins(RwLock<Versions>);

/// Old versions that are pinned for the length of one save.
pub struct Loan<'a> {
    client: &'a Client,
    environment_uid: &'a str,
    /// Each topic with the version that it is to get back.
    lent: Vec<(String, String)>,
    _no_other_save: RwLockWriteGuard<'a, Versions>,
}

impl Versions {
    pub fn set(&mut self, plan: &TopicPlan, version: Option<String>) {
        let is_avro =
            plan.target.as_ref().is_some_and(|target| target.desired.contents.value.content_type == ContentType::Avro);
        if let Some(version) = version.filter(|_| is_avro) {
            self.0.insert((plan.topic.clone(), plan.environment.clone()), version);
        }
    }

    /// By topic.
    pub fn of_job<'a>(&'a self, job: &'a DeploymentPlan) -> impl Iterator<Item = (String, String)> {
        job.declared_topics.iter().filter_map(|used| {
            Some((used.topic.clone(), self.0.get(&(used.topic.clone(), job.environment.clone()))?.clone()))
        })
    }
}

impl Pins {
    pub fn as_planned(plan: &Plan) -> Self {
        let mut versions = Versions::default();
        for topic in &plan.topics {
            let pinned = topic.target.as_ref().and_then(|target| target.observed.pinned.value.as_ref());
            versions.set(topic, pinned.map(|version| version.uid.clone()));
        }
        Self(RwLock::new(versions))
    }

    /// They stay as they are until this is dropped.
    pub async fn for_save(&self) -> RwLockReadGuard<'_, Versions> {
        self.0.read().await
    }

    pub async fn for_change(&self) -> RwLockWriteGuard<'_, Versions> {
        self.0.write().await
    }

    /// Pins those of the job's own topics to `stamped` that have moved on since. `None` if none has.
    /// One that cannot be pinned is passed over, since the save may work all the same.
    pub async fn lend<'a>(
        &'a self,
        client: &'a Client,
        job: &'a DeploymentPlan,
        stamped: &BTreeMap<String, String>,
    ) -> Option<Loan<'a>> {
        if job.recovery.own_topics.is_empty() {
            return None;
        }
        let environment_uid = &job.target.as_ref()?.environment_uid;
        let versions = self.for_change().await;
        let mut lent = Vec::new();
        for (topic, present) in versions.of_job(job).collect::<BTreeMap<_, _>>() {
            if let Some(old) =
                stamped.get(&topic).filter(|old| **old != present && job.recovery.own_topics.contains(&topic))
            {
                _ = pin(client, &topic, environment_uid, old).await;
                lent.push((topic, present));
            }
        }
        (!lent.is_empty()).then_some(Loan { client, environment_uid, lent, _no_other_save: versions })
    }
}

impl Loan<'_> {
    /// Returns the topics that keep their old version, each with the cause.
    pub async fn give_back(self) -> Vec<(String, Trouble)> {
        let mut failures = Vec::new();
        for (topic, version) in &self.lent {
            if let Err(trouble) = pin(self.client, topic, self.environment_uid, version).await {
                failures.push((topic.clone(), trouble));
            }
        }
        failures
    }
}

/// The topic has had both versions, so there is nothing left for the platform to check.
async fn pin(client: &Client, topic: &str, environment_uid: &str, version: &str) -> Result<(), Trouble> {
    let gone = || Trouble::Interference("somebody deleted it meanwhile".to_owned());
    let topic = client.topic_definition(topic).await?.ok_or_else(gone)?;
    let (config, mut settings) = present_config(client, &topic, environment_uid).await?.ok_or_else(gone)?;
    if settings.versions.value.replace(version.to_owned()).is_some_and(|present| present == version) {
        return Ok(());
    }
    update_config(client, &topic, &config, &settings, CompatibilityCheck::Waived).await
}
