//! Reads what a job needs before it can start: credential, topics, grants, cluster and schemas.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;

use super::memo::Memo;
use super::outage::first_sign_after_last_checkpoint;
use super::topics::ObservedTopics;
use super::{Access, Live, Readiness, TopicProblem};
use crate::base::text::nearest;
use crate::platform::{
    Application, Client, Cluster, Environment, ErrorKind, Grant, GrantStatus, Phase, Result, Topic, TopicConfig,
};
use crate::project::{DesiredDeployment, Need, TopicName};
use crate::sql::replay::may_start_at_timestamp;
use crate::sql::{Catalog, TopicSchema, Topics};

const LOG_PATIENCE: Duration = Duration::from_secs(5);

/// Reads that applications share.
pub struct Lookups<'a> {
    client: &'a Client,
    declared: &'a ObservedTopics,
    topics: Memo<String, Result<Option<Topic>>>,
    topic_names: Memo<String, Result<Arc<[String]>>>,
    configs: Memo<(String, String), Result<Option<TopicConfig>>>,
    schemas: Memo<String, Result<Arc<TopicSchema>>>,
    clusters: Memo<String, Result<Arc<[Cluster]>>>,
}

impl<'a> Lookups<'a> {
    pub fn new(client: &'a Client, declared: &'a ObservedTopics) -> Self {
        Self {
            client,
            declared,
            topics: Memo::default(),
            topic_names: Memo::default(),
            configs: Memo::default(),
            schemas: Memo::default(),
            clusters: Memo::default(),
        }
    }

    /// What every wanted job needs read: its access, and where it may run.
    pub async fn access_and_clusters(
        &self,
        wanted: &DesiredDeployment,
        environment: &Environment,
        application: Option<&Application>,
        any_application: Option<&Application>,
        live: Option<&Live>,
        grants: Vec<Grant>,
    ) -> Result<Readiness> {
        let access =
            try_join_all(wanted.needs.iter().map(|need| self.access(need, wanted, environment, &grants))).await?;
        let is_needed = |grant: &Grant| {
            wanted.needs.iter().any(|need| need.role == grant.role && need.topic.matches(&grant.topic.name))
        };
        let unused_grants =
            grants.iter().filter(|grant| grant.status == GrantStatus::Approved && !is_needed(grant)).cloned().collect();
        let clusters = self.clusters(wanted, environment, application, any_application, live).await?;
        let own_topics = self.declared.owned_among(&wanted.needs, &wanted.environment);
        Ok(Readiness { access, unused_grants, clusters, own_topics, ..Readiness::default() })
    }

    /// Adds what it takes to save or start the job.
    pub async fn complete(
        &self,
        mut readiness: Readiness,
        wanted: &DesiredDeployment,
        environment: &Environment,
        application: Option<&Application>,
        live: Option<&Live>,
    ) -> Result<Readiness> {
        readiness.lacks_credential = match (application, live.map(|live| live.status().phase())) {
            (_, Some(Phase::Up)) => false,
            (Some(application), _) => !self.client.has_credential(&application.uid, &environment.uid).await?,
            (None, _) => true,
        };
        let granted = readiness.unused_grants.iter().map(|grant| &grant.topic);
        let topics = readiness.access.iter().flat_map(|access| &access.topic).chain(granted);
        let existing = topics.clone().filter(|topic| topic.exists());
        let schemas = try_join_all(existing.map(|topic| self.schema(topic, environment))).await?;
        let present: Topics = schemas.into_iter().flatten().collect();
        let catalog = self.declared.laid_over(present.clone(), topics, &wanted.environment);
        let stamped = self.as_stamped(present, live).await?;
        readiness.stamped_catalog = (stamped != catalog).then(|| Catalog::new(stamped));
        readiness.catalog = Some(Catalog::new(catalog));
        let is_down = |live: &&Live| live.status().phase() != Phase::Undeployed && !live.health.is_running_well();
        if let Some(live) = live.filter(is_down)
            && may_start_at_timestamp(&wanted.script.text)
        {
            // Not knowing can only block a start time.
            let log = tokio::time::timeout(LOG_PATIENCE, self.client.log(&live.health)).await;
            if let Ok(Ok(Some(log))) = log {
                readiness.down_since = first_sign_after_last_checkpoint(&log);
            }
        }
        Ok(readiness)
    }

    async fn access(
        &self,
        need: &Need,
        wanted: &DesiredDeployment,
        environment: &Environment,
        grants: &[Grant],
    ) -> Result<Access> {
        let grant = Grant::find(grants, need.role, |topic| need.topic.matches(&topic.name));
        let topic = match (self.declared.topic_for(need, &wanted.environment), grant) {
            (_, Some(grant)) if grant.status == GrantStatus::Approved => Ok(grant.topic.clone()),
            (Some(declared), _) => Ok(declared),
            // A grant does not always name the topic's owner, who is the one to wait for.
            (None, Some(grant)) => Ok(self.topic(&grant.topic.name).await?.unwrap_or_else(|| grant.topic.clone())),
            (None, None) => self.resolve(&need.topic, environment).await?,
        };
        let can_be_approved = grant.is_some_and(|grant| grant.can_be_approved);
        Ok(Access { need: need.clone(), topic, grant: grant.map(|grant| grant.status), can_be_approved })
    }

    async fn resolve(
        &self,
        name: &TopicName,
        environment: &Environment,
    ) -> Result<std::result::Result<Topic, TopicProblem>> {
        let mut spellings = match name {
            TopicName::Exact(name) => vec![name.clone()],
            TopicName::OfTable(table) => [table.replace('_', "-"), table.clone()].into_iter().unique().collect(),
        };
        let (mut configured, mut elsewhere) = self.candidates(&spellings, environment).await?;
        if configured.is_empty() {
            let read_names = async { self.client.topic_names(&environment.uid).await.map(Arc::from) };
            let names = self.topic_names.get(environment.uid.clone(), read_names).await?;
            spellings = names.iter().filter(|topic| name.matches(topic)).cloned().collect();
            configured = self.candidates(&spellings, environment).await?.0;
            if configured.is_empty() {
                let nearest = nearest(name.as_written(), names.iter().map(String::as_str)).map(str::to_owned);
                return Ok(Err(elsewhere
                    .pop()
                    .map_or(TopicProblem::Unknown { nearest }, |topic| TopicProblem::NotConfigured(topic.name))));
            }
        }
        Ok(configured
            .into_iter()
            .exactly_one()
            .map_err(|topics| TopicProblem::Ambiguous(topics.map(|topic| topic.name).collect())))
    }

    /// The topics with these names: those configured in the environment, and the others.
    async fn candidates(&self, names: &[String], environment: &Environment) -> Result<(Vec<Topic>, Vec<Topic>)> {
        let (mut configured, mut elsewhere) = (Vec::new(), Vec::new());
        for name in names {
            if let Some(topic) = self.topic(name).await? {
                let is_configured = self.config(&topic, environment).await?.is_some();
                if is_configured { &mut configured } else { &mut elsewhere }.push(topic);
            }
        }
        Ok((configured, elsewhere))
    }

    async fn topic(&self, name: &str) -> Result<Option<Topic>> {
        self.topics.get(name.to_owned(), self.client.find_topic(name)).await
    }

    async fn config(&self, topic: &Topic, environment: &Environment) -> Result<Option<TopicConfig>> {
        self.configs
            .get((topic.uid.clone(), environment.uid.clone()), self.client.topic_config(&topic.uid, &environment.uid))
            .await
    }

    async fn schema(&self, topic: &Topic, environment: &Environment) -> Result<Option<(String, Arc<TopicSchema>)>> {
        let Some(config) = self.config(topic, environment).await? else { return Ok(None) };
        let read = async { self.client.topic_schema(&topic.uid, &config).await.map(Arc::new) };
        match self.schemas.get(config.uid.clone(), read).await {
            // The columns then go unchecked, which is no reason to hold a change back.
            Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Gone) => Ok(None),
            schema => Ok(Some((topic.name.clone(), schema?))),
        }
    }

    /// With the schema versions of the job's last save.
    async fn as_stamped(&self, mut topics: Topics, live: Option<&Live>) -> Result<Topics> {
        for (name, version) in live.and_then(|live| live.stamp.as_ref()).iter().flat_map(|stamp| &stamp.schemas) {
            if let Some(schema) = topics.get_mut(name).filter(|schema| schema.version.as_ref() != Some(version)) {
                let avro = self.client.schema_body(version).await?;
                *schema = Arc::new(TopicSchema { version: Some(version.clone()), avro, ..TopicSchema::clone(schema) });
            }
        }
        Ok(topics)
    }

    async fn clusters(
        &self,
        wanted: &DesiredDeployment,
        environment: &Environment,
        application: Option<&Application>,
        any_application: Option<&Application>,
        live: Option<&Live>,
    ) -> Result<Option<Arc<[Cluster]>>> {
        let read = async |application: &Application| {
            self.client.clusters(&application.uid, &environment.uid).await.map(Arc::from)
        };
        // Names and ids are the same for every application. Eligibility is not.
        let shared = async |application| self.clusters.get(environment.uid.clone(), read(application)).await;
        match (application, live, any_application) {
            (Some(_), Some(_), _) if wanted.cluster.is_none() => Ok(None),
            (Some(application), Some(live), _) => match shared(application).await {
                Ok(clusters) if !is_elsewhere(wanted, live, &clusters) => Ok(Some(clusters)),
                _ => read(application).await.map(Some),
            },
            (Some(application), None, _) => read(application).await.map(Some),
            (None, _, Some(other)) if wanted.cluster.is_some() => {
                Ok(self.client.clusters(&other.uid, &environment.uid).await.ok().map(Arc::from))
            }
            (None, ..) => Ok(None),
        }
    }
}

/// The schemas of `topics`, and the names of those that have none to read.
pub async fn schemas(
    client: &Client,
    environment: &Environment,
    topics: impl Iterator<Item = &TopicName>,
) -> Result<(Topics, Vec<String>)> {
    let undeclared = ObservedTopics::default();
    let lookups = Lookups::new(client, &undeclared);
    let read = async |name: &TopicName| {
        let schema = match lookups.resolve(name, environment).await? {
            Ok(topic) => lookups.schema(&topic, environment).await?,
            Err(_) => None,
        };
        Ok(schema.ok_or_else(|| name.as_written().to_owned()))
    };
    Ok(try_join_all(topics.unique().map(read)).await?.into_iter().partition_result())
}

/// Whether the manifest names another cluster than the one that the job is on.
pub fn is_elsewhere(wanted: &DesiredDeployment, live: &Live, clusters: &[Cluster]) -> bool {
    let Some((name, id)) = wanted.cluster.as_ref().zip(live.deployment.cluster_id.as_ref()) else { return false };
    !clusters.iter().any(|cluster| cluster.name == *name && cluster.id == *id)
}
