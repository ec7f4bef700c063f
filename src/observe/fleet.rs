//! Reads applications and their deployments, in as few requests as the API allows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::memo::Memo;
use super::readiness::Lookups;
use super::{Live, Observed, ObservedApp, Site, Source};
use crate::platform::{
    Application, ApplicationFields, Client, Deployment, ErrorKind, Grant, GrantStatus, Group, Health, Result,
};
use crate::project::{DesiredApp, Project, Selection};
use crate::sql::{self, Role};
use crate::stamp::{self, Stamp, without_stamp};

/// Applications read at once. The client's own limit on requests is the one that binds.
const IN_FLIGHT: usize = 256;
const SECOND_LOOK: std::time::Duration = std::time::Duration::from_secs(3);

pub async fn observe(
    client: &Client,
    project: &Project,
    desired: &[DesiredApp],
    selection: &Selection,
    site: Site,
    now: u64,
) -> Result<Observed> {
    let whole_fleet = selection.apps.is_empty();
    let list = async || if whole_fleet { client.applications().await } else { Ok(Vec::new()) };
    let (mut listed, fleet_grants) = tokio::try_join!(list(), fleet_grants(client, &site, whole_fleet))?;
    let observer =
        Observer { client, project, selection, site: &site, now, fleet_grants, lookups: Lookups::new(client) };

    let wanted: HashMap<&str, &DesiredApp> = desired.iter().map(|app| (app.app.short_name(), app)).collect();
    let names: BTreeSet<&str> = wanted.keys().copied().chain(selection.apps.iter().map(String::as_str)).collect();
    let mut applications = observer.applications(names, &wanted, &listed).await;

    // What the repository no longer has may be ours to prune, or the old name of a new application.
    if !whole_fleet && desired.iter().any(|app| is_new(&applications, app)) {
        listed = client.applications().await?;
    }
    let declared: BTreeSet<&str> = project.apps.iter().map(|app| app.short_name()).collect();
    let strangers = listed.iter().map(|found| found.fields.short_name.as_str());
    let strangers = strangers.filter(|name| !declared.contains(name) && !applications.contains_key(*name)).collect();
    applications.extend(observer.applications(strangers, &wanted, &listed).await);

    let mut unread_writers = BTreeMap::new();
    for Application { uid, fields: ApplicationFields { short_name, .. }, .. } in &listed {
        let is_unread = matches!(applications.get(short_name), Some(Err(error)) if error.kind != ErrorKind::Forbidden);
        for environment in site.environments.keys().filter(|_| is_unread && !declared.contains(short_name.as_str())) {
            let sinks = observer.sinks(uid, environment).await?.into_iter();
            unread_writers.extend(sinks.map(|topic| ((environment.clone(), topic), short_name.clone())));
        }
    }

    Ok(Observed {
        now,
        source: Source::Platform,
        groups: groups(client, desired, &applications).await?,
        covers_all_environments: project.manifest.environments.keys().all(|name| selection.has_environment(name)),
        site,
        applications,
        listed,
        unread_writers,
        commits: BTreeMap::new(),
    })
}

fn is_new(applications: &BTreeMap<String, Result<ObservedApp>>, app: &DesiredApp) -> bool {
    matches!(applications.get(app.app.short_name()), Some(Ok(ObservedApp { application: None, .. })))
}

/// By the uids of environment and application. For a few applications, asking each is cheaper.
type FleetGrants = Option<HashMap<(String, String), Vec<Grant>>>;

async fn fleet_grants(client: &Client, site: &Site, whole_fleet: bool) -> Result<FleetGrants> {
    if !whole_fleet {
        return Ok(None);
    }
    let of_environment = async |uid: &String| {
        let grants = client.grants(uid, None).await?;
        Ok(grants.into_iter().map(|grant| ((uid.clone(), grant.application_uid.clone()), grant)).collect_vec())
    };
    let grants = try_join_all(site.environments.values().map(|environment| of_environment(&environment.uid))).await?;
    Ok(Some(grants.into_iter().flatten().into_group_map()))
}

async fn groups(
    client: &Client,
    desired: &[DesiredApp],
    applications: &BTreeMap<String, Result<ObservedApp>>,
) -> Result<BTreeMap<String, std::result::Result<Group, Arc<[String]>>>> {
    let held = applications.values().flatten().filter_map(|app| app.application.as_ref());
    let seen: HashMap<&str, &Group> = held
        .flat_map(|held| held.fields.viewers.iter().flatten().chain([&held.fields.owner]))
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
    selection: &'a Selection,
    site: &'a Site,
    now: u64,
    fleet_grants: FleetGrants,
    lookups: Lookups<'a>,
}

impl Observer<'_> {
    async fn applications(
        &self,
        names: BTreeSet<&str>,
        wanted: &HashMap<&str, &DesiredApp>,
        listed: &[Application],
    ) -> BTreeMap<String, Result<ObservedApp>> {
        let by_name: HashMap<&str, &Application> =
            listed.iter().map(|found| (found.fields.short_name.as_str(), found)).collect();
        let read = async |name: &str| {
            let observed =
                self.application(name, wanted.get(name).copied(), by_name.get(name).copied(), listed.first());
            (name.to_owned(), Box::pin(observed).await)
        };
        stream::iter(names).map(read).buffer_unordered(IN_FLIGHT).collect().await
    }

    async fn application(
        &self,
        name: &str,
        desired: Option<&DesiredApp>,
        listed: Option<&Application>,
        any_application: Option<&Application>,
    ) -> Result<ObservedApp> {
        // A list can lack a row that moved between its pages, so absence is confirmed by name.
        let mut application =
            if listed.is_some() { listed.cloned() } else { self.client.find_application(name).await? };
        let manages_details =
            desired.is_some_and(|app| app.app.manifest.viewers.is_some() || app.app.manifest.properties.is_some());
        if let Some(found) = application.as_ref().filter(|found| manages_details && found.fields.viewers.is_none()) {
            application = self.client.application(&found.uid).await?;
        }
        let mut observed = ObservedApp::default();
        let uid = application.as_ref().filter(|found| found.is_flink).map(|found| found.uid.as_str());
        if let Some(uid) = uid {
            self.deployments(uid, desired, &mut observed).await?;
        }

        let ready = desired.iter().flat_map(|app| &app.deployments).filter_map(|wanted| {
            let environment = self.site.environments.get(&wanted.environment)?;
            let (live, application) = (observed.deployments.get(&wanted.environment), application.as_ref());
            Some(async move {
                let grants = self.grants(uid, &environment.uid).await?;
                let readiness =
                    self.lookups.readiness(wanted, environment, application, any_application, live, grants).await?;
                Ok((wanted.environment.clone(), readiness))
            })
        });
        observed.readiness = try_join_all(ready).await?.into_iter().collect();
        Ok(ObservedApp { application, ..observed })
    }

    async fn deployments(
        &self,
        application_uid: &str,
        desired: Option<&DesiredApp>,
        observed: &mut ObservedApp,
    ) -> Result<()> {
        let project = &self.project.manifest.project;
        let mut reads = Vec::new();
        for deployment in self.client.deployments(application_uid).await? {
            let stamp = Stamp::find(&deployment.config.sql, &deployment.uid).or_else(|| self.stand_in(&deployment));
            let owner = stamp.as_ref().map(|stamp| &stamp.project);
            observed.other_project = owner.filter(|owner| *owner != project).cloned().or(observed.other_project.take());
            observed
                .commits
                .extend(stamp.as_ref().filter(|_| owner == Some(project)).and_then(|stamp| stamp.commit.clone()));
            let wanted = desired
                .and_then(|app| app.deployments.iter().find(|wanted| wanted.environment == deployment.environment));
            if wanted.is_none() && !(owner == Some(project) && self.selection.has_environment(&deployment.environment))
            {
                observed.other_deployments += 1;
                continue;
            }
            reads.push(async move {
                let script = without_stamp(&deployment.config.sql);
                let hash = match wanted {
                    Some(wanted) if wanted.script.text == script => wanted.script.hash.clone(),
                    _ => sql::hash(script),
                };
                let health = self.health(&deployment.uid, stamp.as_ref()).await?;
                let sinks = if wanted.is_none() {
                    self.sinks(application_uid, &deployment.environment).await?
                } else {
                    Vec::new()
                };
                Ok((deployment.environment.clone(), Live { deployment, health, stamp, hash, previous: None, sinks }))
            });
        }
        observed.deployments = try_join_all(reads).await?.into_iter().collect();
        Ok(())
    }

    /// A run that was killed may not have seen its job settle. If that job has restarted, a second look shows whether it still does.
    async fn health(&self, uid: &str, stamp: Option<&Stamp>) -> Result<Health> {
        let first = self.client.health(uid).await?;
        if first.is_failing()
            || first.restarts.unwrap_or(0) == 0
            || !stamp.is_some_and(|stamp| stamp.is_recent(self.now))
        {
            return Ok(first);
        }
        tokio::time::sleep(SECOND_LOOK).await;
        let second = self.client.health(uid).await?;
        Ok(if second.restarts > first.restarts {
            Health { job_status: Some("RESTARTING".to_owned()), ..second }
        } else {
            second
        })
    }

    fn stand_in(&self, deployment: &Deployment) -> Option<Stamp> {
        self.project.adopted.deployments.get(&deployment.uid).map(|adopted| Stamp {
            version: stamp::VERSION,
            project: self.project.manifest.project.clone(),
            sql: adopted.sql.clone(),
            generated_tables: deployment.config.generate_tables,
            run: adopted.state,
            ..Stamp::default()
        })
    }

    async fn grants(&self, application_uid: Option<&str>, environment_uid: &str) -> Result<Vec<Grant>> {
        match (application_uid, &self.fleet_grants) {
            (None, _) => Ok(Vec::new()),
            (Some(uid), Some(fleet)) => {
                Ok(fleet.get(&(environment_uid.to_owned(), uid.to_owned())).cloned().unwrap_or_default())
            }
            (Some(uid), None) => self.client.grants(environment_uid, Some(uid)).await,
        }
    }

    async fn sinks(&self, application_uid: &str, environment: &str) -> Result<Vec<String>> {
        let Some(environment) = self.site.environments.get(environment) else { return Ok(Vec::new()) };
        let grants = self.grants(Some(application_uid), &environment.uid).await?.into_iter();
        Ok(grants
            .filter(|grant| grant.role == Role::Produce && grant.status == GrantStatus::Approved)
            .map(|grant| grant.topic.name)
            .collect())
    }
}
