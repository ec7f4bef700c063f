//! The writes that create something. None of them is repeated without a look first, since the
//! platform would make a duplicate.

use std::time::Duration;

use super::Trouble;
use super::retry::{FIRST_PAUSE, PATIENCE, write_once};
use crate::platform::{
    self, Application, ApplicationFields, Client, Cluster, Deployment, ErrorKind, Grant, GrantStatus, Topic,
};
use crate::reconcile::plan::GrantPlan;

/// What was created can take this long to show in a search.
const VISIBILITY_LAG: Duration = Duration::from_secs(2);

pub(super) async fn create_once(
    create: impl AsyncFn() -> platform::Result<()>,
    exists: impl AsyncFn() -> platform::Result<bool>,
) -> Result<(), Trouble> {
    if exists().await? {
        Ok(())
    } else {
        write_once(PATIENCE, VISIBILITY_LAG, create, async || Ok(exists().await?)).await
    }
}

pub(super) async fn appearing<T>(
    what: &str,
    find: impl AsyncFn() -> platform::Result<Option<T>>,
) -> Result<T, Trouble> {
    let found = super::retry::poll(PATIENCE, async || Ok(find().await?)).await?;
    found.ok_or_else(|| Trouble::Unfit(format!("the platform accepted the {what}, and does not show it")))
}

pub async fn create_application(client: &Client, fields: &ApplicationFields) -> Result<Application, Trouble> {
    let find = async || client.find_application(&fields.short_name).await;
    create_once(async || client.create_application(fields).await, async || Ok(find().await?.is_some())).await?;
    let created = appearing("application", find).await?;
    if created.is_flink && created.fields.id == fields.id {
        Ok(created)
    } else {
        Err(Trouble::Interference("somebody else took its short name meanwhile".to_owned()))
    }
}

pub async fn update_application(client: &Client, uid: &str, fields: &ApplicationFields) -> Result<(), Trouble> {
    // An update sends every field, so each try starts from what is there now. Sending the same twice does no harm.
    let update = async || match client.application(uid).await? {
        Some(current) => client.update_application(&current, fields).await,
        None => Err(platform::Error::new(ErrorKind::Gone, "somebody else deleted it meanwhile")),
    };
    write_once(PATIENCE, FIRST_PAUSE, update, async || Ok(false)).await
}

/// Whether the platform holds the properties that it was sent. Its support for them is unconfirmed.
pub async fn keeps_properties(client: &Client, uid: &str, fields: &ApplicationFields) -> bool {
    let Some(wanted) = fields.properties.as_ref().filter(|wanted| !wanted.is_empty()) else { return true };
    let Ok(Some(stored)) = client.application(uid).await else { return true };
    stored.fields_beside(fields).properties.as_ref() == Some(wanted)
}

/// `known` are the uids of the deployments that may go with it.
pub async fn delete_application(client: &Client, uid: &str, known: &[&str]) -> Result<(), Trouble> {
    if let Some(other) =
        client.deployments(uid).await?.iter().find(|deployment| !known.contains(&deployment.uid.as_str()))
    {
        return Err(Trouble::Interference(format!("somebody deployed it to {} meanwhile", other.environment)));
    }
    let is_gone = async || Ok(client.application(uid).await?.is_none());
    write_once(PATIENCE, FIRST_PAUSE, async || client.delete_application(uid).await, is_gone).await
}

/// An application in an environment.
#[derive(Clone, Copy)]
pub struct ApplicationInEnvironment<'a> {
    pub client: &'a Client,
    pub application: &'a str,
    pub environment: &'a str,
}

impl ApplicationInEnvironment<'_> {
    pub async fn credential(self) -> Result<(), Trouble> {
        let exists = async || self.client.has_credential(self.application, self.environment).await;
        create_once(async || self.client.create_credential(self.application, self.environment).await, exists).await?;
        appearing("credential", async || Ok(exists().await?.then_some(()))).await
    }

    async fn grant_status(self, wanted: &GrantPlan) -> platform::Result<Option<GrantStatus>> {
        let grants = self.client.grants(self.environment, Some(self.application)).await?;
        Ok(status_among(&grants, wanted))
    }

    pub async fn request(self, grant: &GrantPlan) -> Result<(), Trouble> {
        // Any other status than the plan saw is somebody's decision, and a request would undo it.
        let is_decided =
            async || Ok(self.grant_status(grant).await?.is_some_and(|status| Some(status) != grant.status));
        let topic_uid = &self.uid_of(&grant.topic).await?;
        create_once(
            async || self.client.request_grant(self.application, self.environment, topic_uid, grant.role).await,
            is_decided,
        )
        .await?;
        appearing("grant", async || Ok(is_decided().await?.then_some(()))).await
    }

    /// A topic that this run has created had no uid when the plan was made.
    async fn uid_of(self, topic: &Topic) -> Result<String, Trouble> {
        if topic.exists() {
            return Ok(topic.uid.clone());
        }
        Ok(appearing("topic", async || self.client.topic_definition(&topic.name).await).await?.uid)
    }

    /// Where the account may not, the grant stays pending.
    pub async fn approve(self, wanted: &GrantPlan) -> Result<(), Trouble> {
        let pending = async || {
            let grants = self.client.grants(self.environment, Some(self.application)).await?;
            platform::Result::Ok(
                find_among(&grants, wanted).filter(|grant| grant.status == GrantStatus::Pending).cloned(),
            )
        };
        let Some(grant) = pending().await? else { return Ok(()) };
        let approve = async || self.client.approve_if_offered(&grant.uid).await;
        match write_once(PATIENCE, FIRST_PAUSE, approve, async || Ok(pending().await?.is_none())).await {
            // Somebody else has decided on it meanwhile, or the account may not after all.
            Err(Trouble::Platform(error)) if matches!(error.kind, ErrorKind::Refused | ErrorKind::Forbidden) => Ok(()),
            outcome => outcome,
        }
    }

    /// The grants that still wait for approval.
    pub async fn pending(self, wanted: &[GrantPlan]) -> Result<Vec<GrantPlan>, Trouble> {
        let grants = self.client.grants(self.environment, Some(self.application)).await?;
        let mut pending = Vec::new();
        for grant in wanted {
            match status_among(&grants, grant) {
                Some(GrantStatus::Approved) => {}
                Some(GrantStatus::Pending) => pending.push(grant.clone()),
                _ => {
                    return Err(Trouble::Interference(format!(
                        "its grant on `{}` was closed meanwhile",
                        grant.topic.name
                    )));
                }
            }
        }
        Ok(pending)
    }

    pub async fn cluster_id(self, wanted: Option<&str>) -> Result<String, Trouble> {
        let clusters = self.client.clusters(self.application, self.environment).await?;
        Cluster::choose(&clusters, wanted).map(|cluster| cluster.id.clone()).map_err(Trouble::Unfit)
    }

    /// A list that cannot be read is no reason to hold a change back.
    pub async fn check_eligible(self, cluster_id: &str) -> Result<(), Trouble> {
        let clusters = self.client.clusters(self.application, self.environment).await.unwrap_or_default();
        let Some(own) = clusters.iter().find(|cluster| cluster.id == cluster_id) else { return Ok(()) };
        Cluster::choose(&clusters, Some(&own.name)).map(drop).map_err(Trouble::Unfit)
    }

    pub async fn deployment(self, cluster_id: &str) -> Result<Deployment, Trouble> {
        let find = async || self.client.find_deployment(self.application, self.environment).await;
        let create = async || self.client.create_deployment(self.application, self.environment, cluster_id).await;
        create_once(create, async || Ok(find().await?.is_some())).await?;
        let created = appearing("deployment", find).await?;
        if created.config.has_sql() {
            Err(Trouble::Interference("somebody else deployed it meanwhile".to_owned()))
        } else {
            Ok(created)
        }
    }
}

fn status_among(grants: &[Grant], wanted: &GrantPlan) -> Option<GrantStatus> {
    find_among(grants, wanted).map(|grant| grant.status)
}

fn find_among<'a>(grants: &'a [Grant], wanted: &GrantPlan) -> Option<&'a Grant> {
    Grant::find(grants, wanted.role, |topic| topic.uid == wanted.topic.uid || topic.name == wanted.topic.name)
}
