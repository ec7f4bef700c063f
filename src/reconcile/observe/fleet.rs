//! Sets the inventory against what the repository wants, and reads what only the SQL can ask for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, stream};

use super::grants::Grants;
use super::inventory::{ReadApp, ReadJob};
use super::memo::Memo;
use super::readiness::Lookups;
use super::topics::ObservedTopics;
use super::{Depth, Detail, Inventory, Live, Namesakes, Observed, ObservedApp, Readiness, Reading, Site, Source};
use crate::platform::{Application, ApplicationFields, Client, ErrorKind, GrantStatus, Group, Result};
use crate::project::{DesiredApp, DesiredDeployment, Project};
use crate::reconcile::receipt;
use crate::reconcile::stamp::without_stamp;
use crate::sql::{self, Role};

/// Applications completed at once. Many wait for a read that they share.
const IN_FLIGHT: usize = 64;

/// What is read of the platform besides the applications.
pub struct Surroundings<'a> {
    pub site: Site,
    pub topics: ObservedTopics,
    pub grants: Grants<'a>,
}

pub async fn observe(
    client: &Client,
    project: &Project,
    desired: &[DesiredApp],
    reading: Reading,
    Surroundings { site, topics, grants }: Surroundings<'_>,
    Inventory { now, selection, listed, applications }: Inventory,
) -> Result<Observed> {
    let observer = Observer {
        client,
        project,
        reading,
        now,
        site: &site,
        any_application: listed.first(),
        grants,
        lookups: Lookups::new(client, &topics),
    };
    let desired = if reading.depth == Depth::Jobs { &[] } else { desired };
    let wanted: HashMap<&str, &DesiredApp> = desired.iter().map(|app| (app.app.short_name(), app)).collect();
    let complete = async |(name, read): (String, Result<ReadApp>)| {
        let observed = async { observer.application(read?, wanted.get(name.as_str()).copied()).await }.await;
        (name, observed)
    };
    let applications: BTreeMap<_, _> =
        stream::iter(applications).map(complete).buffer_unordered(IN_FLIGHT).collect().await;

    let mut unread_writers = BTreeMap::new();
    for Application { uid, fields: ApplicationFields { short_name, .. }, .. } in &listed {
        let is_unread = matches!(applications.get(short_name), Some(Err(error)) if error.kind != ErrorKind::Forbidden);
        if !is_unread || project.app(short_name).is_some() {
            continue;
        }
        for environment in site.environments.keys() {
            let sinks = observer.sinks(Some(uid), environment).await?.into_iter();
            unread_writers.extend(sinks.map(|topic| ((environment.clone(), topic), short_name.clone())));
        }
    }

    Ok(Observed {
        now,
        source: Source::Platform,
        groups: groups(client, desired, &applications).await?,
        selection,
        namesakes: Namesakes::among(applications.values().flatten().flat_map(|app| &app.application).chain(&listed)),
        site,
        topics,
        applications,
        unread_writers,
    })
}

async fn groups(
    client: &Client,
    desired: &[DesiredApp],
    applications: &BTreeMap<String, Result<ObservedApp>>,
) -> Result<BTreeMap<String, std::result::Result<Group, Arc<[String]>>>> {
    let found = applications.values().flatten().filter_map(|app| app.application.as_ref());
    let seen: HashMap<&str, &Group> = found
        .flat_map(|found| found.fields.viewers.iter().flatten().chain([&found.fields.owner]))
        .map(|group| (group.name.as_str(), group))
        .collect();
    let manifests = desired.iter().map(|app| &app.app.manifest);
    let named: BTreeSet<&String> = manifests.flat_map(|app| app.viewers.iter().flatten().chain([&app.owner])).collect();
    let all_names = Memo::default();
    let look_up = async |name: &String| {
        let found = match seen.get(name.as_str()) {
            Some(group) => Some((*group).clone()),
            None if name.is_empty() => None,
            None => client.group(name).await?,
        };
        // The names serve only a hint.
        let names = async { Arc::from(client.group_names().await.unwrap_or_default()) };
        Ok((name.clone(), if let Some(group) = found { Ok(group) } else { Err(all_names.get((), names).await) }))
    };
    Ok(try_join_all(named.into_iter().map(look_up)).await?.into_iter().collect())
}

struct Observer<'a> {
    client: &'a Client,
    project: &'a Project,
    reading: Reading,
    now: u64,
    site: &'a Site,
    any_application: Option<&'a Application>,
    grants: Grants<'a>,
    lookups: Lookups<'a>,
}

impl Observer<'_> {
    async fn application(
        &self,
        ReadApp { mut app, jobs }: ReadApp,
        desired: Option<&DesiredApp>,
    ) -> Result<ObservedApp> {
        let wanted = desired.map_or(&[][..], |app| &app.deployments);
        let application = app.application.as_ref();
        let uid = application.filter(|found| found.is_flink).map(|found| found.uid.as_str());
        let mut found = BTreeMap::new();
        for job in jobs {
            let environment = job.deployment.environment.clone();
            let wanted = wanted.iter().find(|wanted| wanted.environment == environment);
            let sinks = if wanted.is_some() { Vec::new() } else { self.sinks(uid, &environment).await? };
            found.insert(environment, Live { sinks, ..with_hash(job, wanted) });
        }

        let read = wanted.iter().map(|wanted| self.readiness(wanted, application, found.get(&wanted.environment)));
        let read = try_join_all(read).await?;
        // Only its receipt shows that another project has adopted it since.
        let is_adopted_and_acted_on = |live: &Live| self.reading.depth != Depth::Changes && live.adoption.is_some();
        let may_change_a_job = wanted.iter().zip(&read).any(|(wanted, (detail, _))| {
            *detail > Detail::Nothing && !wanted.manifest().hold && found.contains_key(&wanted.environment)
        });
        let needs_receipts =
            self.project.manifest.receipts && (may_change_a_job || found.values().any(is_adopted_and_acted_on));
        let whole = match application {
            Some(listed) if needs_receipts && !listed.is_read_whole() => self.client.application(&listed.uid).await?,
            _ if needs_receipts => application.cloned(),
            _ => None,
        };

        let mut details = HashMap::new();
        for (wanted, (detail, readiness)) in wanted.iter().zip(read) {
            details.insert(&wanted.environment, detail);
            app.readiness.insert(wanted.environment.clone(), readiness);
        }
        for (environment, live) in found {
            let detail = details.get(&environment).copied().unwrap_or(Detail::Nothing);
            let receipt = match &whole {
                Some(whole) if detail > Detail::Nothing || is_adopted_and_acted_on(&live) => {
                    receipt::of_environment(whole, &environment)
                }
                _ => live.receipt,
            };
            app.deployments.insert(environment, Arc::new(Live { detail, receipt, ..live }));
        }
        Ok(app)
    }

    async fn readiness(
        &self,
        wanted: &DesiredDeployment,
        application: Option<&Application>,
        live: Option<&Live>,
    ) -> Result<(Detail, Readiness)> {
        let Some(environment) = self.site.environments.get(&wanted.environment) else {
            return Ok((Detail::Nothing, Readiness::default()));
        };
        let uid = application.filter(|found| found.is_flink).map(|found| found.uid.as_str());
        let grants = self.grants.of(uid, &environment.uid).await?;
        let readiness = self
            .lookups
            .access_and_clusters(wanted, environment, application, self.any_application, live, grants)
            .await?;
        let detail = match live {
            Some(live) if self.reading.depth != Depth::Schemas => {
                (self.reading.detail_needed)(wanted, live, readiness.clusters.as_deref(), self.now)
            }
            _ => Detail::Everything,
        };
        if detail == Detail::Everything {
            return Ok((detail, self.lookups.complete(readiness, wanted, environment, application, live).await?));
        }
        Ok((detail, readiness))
    }

    async fn sinks(&self, application_uid: Option<&str>, environment: &str) -> Result<Vec<String>> {
        let Some(environment) = self.site.environments.get(environment) else { return Ok(Vec::new()) };
        let grants = self.grants.of(application_uid, &environment.uid).await?.into_iter();
        Ok(grants
            .filter(|grant| grant.role == Role::Produce && grant.status == GrantStatus::Approved)
            .map(|grant| grant.topic.name)
            .collect())
    }
}

fn with_hash(
    ReadJob { deployment, health, mut stamp, adoption, receipt }: ReadJob,
    wanted: Option<&DesiredDeployment>,
) -> Live {
    let script = without_stamp(&deployment.config.sql);
    let hash = match wanted {
        Some(wanted) if wanted.script.text == script => wanted.script.hash.clone(),
        _ => sql::hash(script),
    };
    if let Some(stamp) = &mut stamp
        && stamp.sql != hash
        && sql::possible_hashes(script).contains(&stamp.sql)
    {
        stamp.sql.clone_from(&hash);
    }
    Live { stamp, adoption, receipt, ..Live::new(deployment, health, hash) }
}
