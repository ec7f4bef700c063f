//! The plan between two revisions, with the earlier one standing in for the platform.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::baseline::Baseline;
use super::{Workspace, by_name, check_apps, check_environments, edits, impact, offline_topics, topics};
use crate::base::diagnostic;
use crate::platform::{
    Application, ApplicationFields, Cluster, Deployment, GrantStatus, Group, Health, JobConfig, Status, Topic,
};
use crate::project::manifest::RunState;
use crate::project::{self, App, DesiredApp, DesiredDeployment, Need, Project, Selection};
use crate::reconcile::observe::{Access, Live, Namesakes, Observed, ObservedApp, Readiness, Site, Source};
use crate::reconcile::plan::saved::Request;
use crate::reconcile::plan::{GitHistory, Inputs, Plan};
use crate::reconcile::stamp::{self, Stamp};
use crate::sql::Catalog;
use crate::sql::naming::table_name;

impl Workspace {
    pub async fn diff_from(&self, earlier: &Self, request: &Request) -> anyhow::Result<Plan> {
        let selection = &request.selection;
        let project = self.load()?;
        check_environments(&project, selection)?;
        let baseline = Baseline::of(earlier, &project)?;
        check_apps(&project, selection, |name| baseline.project.as_ref().is_some_and(|then| then.app(name).is_some()))?;
        let mut desired = project::resolve(&project, selection, &project.known_topics);
        project::lint_flows(&project, &mut desired, &project.known_topics);
        let mut earlier = baseline.desired(selection);
        for app in &mut earlier {
            app.deployments.retain(|then| then.awaited_promotion().is_none());
        }
        let observed = as_deployed(&baseline, &earlier, &project, selection, &desired);
        let inputs = Inputs {
            project: &project,
            commit: self.commit.as_ref(),
            desired: &desired,
            observed: &observed,
            history: &GitHistory::default(),
            folder: &self.folder,
            overrides: request.overrides,
            rehearsals: None,
        };
        let mut plan = self.draft_judged_by(request.judge, inputs, |_| {}).await;
        impact::add(&mut plan, &project, selection, &desired, &project.known_topics);
        let before = by_name(&earlier);
        edits::add(&mut plan, &project, &by_name(&desired), |wanted, _| {
            let then = before.get(&(wanted.app.short_name(), wanted.environment.as_str()))?;
            // Only the whole script shows what `startFrom` adds.
            then.made_from(baseline.project.as_ref()?, then.source()).filter(|_| then.start == wanted.start)
        });
        let once_declared = baseline.project.iter().flat_map(|then| topics::declared_places(&then.topics));
        topics::add_dropped(&mut plan, &project, selection, once_declared.collect());
        plan.diagnostics.extend(baseline.doubts);
        diagnostic::tidy(&mut plan.diagnostics);
        plan.offline = true;
        Ok(plan.finish())
    }
}

fn as_deployed(
    baseline: &Baseline,
    earlier: &[DesiredApp],
    project: &Project,
    selection: &Selection,
    desired: &[DesiredApp],
) -> Observed {
    let mut applications: BTreeMap<String, ObservedApp> = BTreeMap::new();
    let before = by_name(earlier);
    for DesiredApp { app, deployments } in earlier {
        let observed = ObservedApp {
            application: Some(application(app)),
            deployments: deployments.iter().map(|then| (then.environment.clone(), Arc::new(live(then)))).collect(),
            other_deployments: app.manifest.environments.len().saturating_sub(deployments.len()),
            ..ObservedApp::default()
        };
        applications.insert(app.short_name().to_owned(), observed);
    }
    let wishes = topics::wishes_at(project, topics::selected(project, selection, desired, &project.known_topics));
    let topics = offline_topics::as_applied(baseline.project.as_ref(), wishes);
    for wanted in desired.iter().flat_map(|app| &app.deployments) {
        let (name, environment) = (wanted.app.short_name(), wanted.environment.as_str());
        let catalogs = [&baseline.known_topics, &project.known_topics]
            .map(|all| all.get(environment).map_or(Catalog::empty(), |known| &known.catalog));
        let readiness = readiness(before.get(&(name, environment)).copied(), wanted, catalogs);
        let readiness = Readiness { own_topics: topics.owned_among(&wanted.needs, environment), ..readiness };
        applications.entry(name.to_owned()).or_default().readiness.insert(environment.to_owned(), readiness);
    }

    let manifests = desired.iter().map(|app| &app.app.manifest);
    let groups = manifests
        .flat_map(|app| app.viewers.iter().flatten().chain([&app.owner]))
        .map(|name| (name.clone(), Ok(group(name))));
    let tokens = before
        .values()
        .flat_map(|then| [&then.manifest().discard_state, &then.manifest().try_resume])
        .flatten()
        .cloned();
    let mut tokens: BTreeSet<String> = tokens.collect();
    for topic in baseline.project.iter().flat_map(|then| then.topics.valid()) {
        let given = topic.manifest.environments.keys().flat_map(|environment| topic.tokens(environment));
        tokens.extend(given.map(|(token, _)| token));
    }
    Observed {
        now: u64::MAX,
        source: Source::Revision { tokens },
        topics,
        site: Site::default(),
        namesakes: Namesakes::among(applications.values().flat_map(|app| &app.application)),
        applications: applications.into_iter().map(|(name, app)| (name, Ok(app))).collect(),
        unread_writers: BTreeMap::new(),
        selection: selection.clone(),
        groups: groups.collect(),
    }
}

pub(super) fn group(name: &str) -> Group {
    Group { uid: name.to_owned(), name: name.to_owned() }
}

fn application(app: &App) -> Application {
    let manifest = &app.manifest;
    let fields = ApplicationFields {
        id: manifest.id.clone(),
        name: manifest.name.clone(),
        short_name: manifest.short_name.clone(),
        description: manifest.description.clone(),
        public: manifest.is_public(),
        owner: group(&manifest.owner),
        viewers: Some(
            manifest.viewers.iter().flatten().collect::<BTreeSet<_>>().into_iter().map(|name| group(name)).collect(),
        ),
        properties: Some(
            manifest.properties.iter().flatten().map(|(key, value)| (key.clone(), value.0.clone())).collect(),
        ),
    };
    Application { uid: manifest.short_name.clone(), is_flink: true, fields, own_properties: BTreeMap::new() }
}

fn live(then: &DesiredDeployment) -> Live {
    let (run, generated_tables) = (then.manifest().state, then.generate_tables());
    let status = match run {
        RunState::Running => Status::Running,
        RunState::Stopped => Status::Stopped,
        RunState::Undeployed => Status::Undeployed,
    };
    let config = JobConfig {
        sql: then.script.text.clone(),
        generate_tables: generated_tables,
        size: then.size().map(str::to_owned),
    };
    let (project, hash) = (then.project.to_string(), then.script.hash.clone());
    let deployment = Deployment {
        uid: String::new(),
        environment: then.environment.clone(),
        cluster_id: then.cluster.clone(),
        config,
    };
    let stamp =
        Stamp { version: stamp::VERSION, project, sql: hash.clone(), generated_tables, run, ..Stamp::default() };
    Live {
        stamp: Some(stamp),
        sinks: then.sinks().map(str::to_owned).collect(),
        ..Live::new(deployment, Health::of(status), hash)
    }
}

fn readiness(
    then: Option<&DesiredDeployment>,
    wanted: &DesiredDeployment,
    [old_catalog, catalog]: [&Catalog; 2],
) -> Readiness {
    let key = |need: &Need| (need.role, table_name(need.topic.as_written()));
    let granted: BTreeSet<_> = then.iter().flat_map(|then| &then.needs).map(key).collect();
    let access = wanted.needs.iter().map(|need| {
        let name = need.topic.as_written().to_owned();
        let grant = granted.contains(&key(need)).then_some(GrantStatus::Approved);
        Access {
            need: need.clone(),
            topic: Ok(Topic { uid: name.clone(), name, owner: None }),
            grant,
            can_be_approved: false,
        }
    });
    let cluster = |name: &String| Cluster { id: name.clone(), name: name.clone(), ineligible: None };
    let names = |wanted: &String| {
        then.iter().flat_map(|then| &then.cluster).chain([wanted]).map(cluster).collect::<Arc<[Cluster]>>()
    };
    // Pulling the schemas for the first time, or deleting those files, changes no schema.
    let has_changed = old_catalog.fingerprint() != catalog.fingerprint()
        && !old_catalog.topics().is_empty()
        && !catalog.topics().is_empty();
    Readiness {
        lacks_credential: then.is_none(),
        access: access.collect(),
        unused_grants: Vec::new(),
        clusters: wanted.cluster.as_ref().map(names),
        catalog: Some(catalog.clone()),
        stamped_catalog: has_changed.then(|| old_catalog.clone()),
        own_topics: BTreeSet::new(),
        down_since: None,
    }
}
