//! Who reads the results that a reset repeats.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use futures::future::join_all;
use itertools::Itertools;

use crate::base::text::quoted_list;
use crate::platform::{Client, GrantStatus, Topic};
use crate::project::{self, DesiredDeployment, Flow, KnownTopics, Project, Selection};
use crate::reconcile::observe::Observed;
use crate::reconcile::plan::{DeploymentPlan, Draft};
use crate::sql::naming::{TopicPattern, table_name};
use crate::sql::replay::{JobMemory, Need};
use crate::sql::{Catalog, Role};

/// The project's jobs in one environment.
pub struct Readers<'a> {
    pub project: &'a Project,
    pub known_topics: &'a BTreeMap<String, KnownTopics>,
    pub flow: &'a Flow,
    /// Those that are resolved already, by application and environment.
    pub selected: &'a super::ByName<'a>,
    pub memories: HashMap<String, Option<Rc<(JobMemory, TopicPattern)>>>,
}

impl Readers<'_> {
    /// A job without state passes the repeats on, and one that reads upserts ends them.
    pub fn add_double_counting(&mut self, plan: &mut DeploymentPlan) {
        let mut topics: VecDeque<String> = plan.repeats_in.iter().map(|topic| table_name(topic)).collect();
        let mut seen: BTreeSet<String> = topics.iter().cloned().collect();
        let (mut always, mut while_open) = (BTreeSet::new(), BTreeSet::new());
        let flow = self.flow;
        while let Some(topic) = topics.pop_front() {
            let readers = flow.topics.get(&topic).into_iter().flat_map(|topic| &topic.readers);
            for reader in readers.filter(|reader| plan.downstream.contains(reader)) {
                let Some(job) = self.memory_of(reader, &plan.environment) else { continue };
                let (memory, pattern) = &*job;
                let key = |written: &String| table_name(pattern.topic(written).unwrap_or(written));
                for source in memory.sources.iter().filter(|source| source.topics.iter().any(|own| key(own) == topic)) {
                    match source.need {
                        Need::AllEarlierRecords(_) => _ = always.insert(reader),
                        Need::Lookback(_) => _ = while_open.insert(reader),
                        Need::Offset => {
                            let written = memory.sinks.iter().flat_map(|sink| &sink.topics).map(key);
                            topics.extend(written.filter(|topic| seen.insert(topic.clone())));
                        }
                        Need::WholeTable => {}
                    }
                }
            }
        }
        while_open.retain(|reader| !always.contains(reader));
        for (readers, when) in [(always, ""), (while_open, ", where its watermark has not passed them yet")] {
            if !readers.is_empty() {
                plan.reset_cost.push(format!("{} would count the repeats twice{when}", quoted_list(readers)));
            }
        }
    }

    fn memory_of(&mut self, app: &str, environment: &str) -> Option<Rc<(JobMemory, TopicPattern)>> {
        let catalog = self.known_topics.get(environment).map_or(Catalog::empty(), |known| &known.catalog);
        let of_job = |job: &DesiredDeployment| Rc::new((JobMemory::of(job.job_script(catalog)), job.pattern.clone()));
        let work_out = || match self.selected.get(&(app, environment)) {
            Some(job) => Some(of_job(job)),
            None => {
                let resolved = project::resolve(self.project, &Selection::one(app, environment), self.known_topics);
                resolved.first()?.deployments.first().map(of_job)
            }
        };
        self.memories.entry(app.to_owned()).or_insert_with(work_out).clone()
    }
}

/// Names the applications, of any type, that may read what a reset writes. It serves a warning, so a failed read
/// holds nothing back.
pub async fn add_other_applications(draft: &mut Draft, observed: &Observed, client: &Client) {
    let plans = draft.applications.iter_mut().flat_map(|app| &mut app.deployments);
    let resets = plans.filter(|plan| !plan.reset_cost.is_empty());
    join_all(resets.map(|plan| add_to_plan(plan, observed, client))).await;
}

async fn add_to_plan(plan: &mut DeploymentPlan, observed: &Observed, client: &Client) {
    let Some(Ok(app)) = observed.applications.get(&plan.app) else { return };
    let Some(environment) = observed.site.environments.get(&plan.environment) else { return };
    let access = app.readiness.get(&plan.environment).into_iter().flat_map(|readiness| &readiness.access);
    let written: Vec<&Topic> =
        access.filter(|access| access.need.role == Role::Produce).flat_map(|access| &access.topic).collect();
    for Topic { uid, name, .. } in written.into_iter().filter(|topic| topic.exists()) {
        let Ok(grants) = client.grants_on_topic(&environment.uid, uid).await else {
            plan.reset_cost.push(format!("it could not be read who else has a grant on `{name}`"));
            continue;
        };
        for role in [Role::Consume, Role::Produce] {
            let holders = grants.iter().filter(|grant| grant.role == role && grant.status == GrantStatus::Approved);
            let others = holders.map(|grant| &grant.application_name).filter(|holder| **holder != plan.app);
            let others = quoted_list(others.sorted().dedup());
            if !others.is_empty() {
                plan.reset_cost.push(format!("{others} may {} `{name}`", role.verb()));
            }
        }
    }
}
