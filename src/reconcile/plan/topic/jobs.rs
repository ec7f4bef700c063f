//! What a change to a topic means for the project's own jobs. The plan knows them also where it sees no grants.

use std::collections::HashMap;

use itertools::Itertools;

use super::model::{Reach, TopicPlan};
use super::order::TopicUse;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text::quoted_list;
use crate::reconcile::plan::{DeploymentPlan, Draft, Inputs};
use crate::sql::Role;

/// By topic and environment.
pub struct JobsOfTopics<'a>(HashMap<(&'a str, &'a str), Vec<Job<'a>>>);

struct Job<'a> {
    plan: &'a DeploymentPlan,
    role: Role,
    /// The first in its SQL, against the declared schemas.
    error: Option<&'a Diagnostic>,
}

impl Job<'_> {
    fn keeps_generated_tables(&self) -> bool {
        !self.plan.sql_changes && self.plan.live.as_ref().is_some_and(|live| live.config().generate_tables)
    }
}

impl<'a> JobsOfTopics<'a> {
    pub fn new(inputs: Inputs<'a>, draft: &'a Draft) -> Self {
        let mut errors = HashMap::new();
        for wanted in inputs.desired.iter().flat_map(|app| &app.deployments) {
            let error = wanted.diagnostics.iter().find(|found| found.is_error());
            errors.extend(error.map(|error| ((wanted.app.short_name(), wanted.environment.as_str()), error)));
        }
        let mut jobs: HashMap<_, Vec<Job>> = HashMap::new();
        for plan in draft.deployments() {
            let error = errors.get(&(plan.app.as_str(), plan.environment.as_str())).copied();
            for TopicUse { topic, role } in &plan.declared_topics {
                jobs.entry((topic.as_str(), plan.environment.as_str())).or_default().push(Job {
                    plan,
                    role: *role,
                    error,
                });
            }
        }
        Self(jobs)
    }

    fn of<'s>(&'s self, topic: &'s TopicPlan) -> &'s [Job<'s>] {
        let by_place: &HashMap<(&str, &str), Vec<Job>> = &self.0;
        by_place.get(&(topic.topic.as_str(), topic.environment.as_str())).map_or(&[], Vec::as_slice)
    }

    /// An error in SQL that already runs blocks no job, and so has to block the change that may cause it.
    pub fn broken_by(&self, topic: &TopicPlan) -> Option<Diagnostic> {
        let mut running_on =
            self.of(topic).iter().filter(|job| job.plan.blocked.is_none() && topic.reach == Reach::Tables);
        let (job, error) = running_on.find_map(|job| Some((job, job.error?)))?;
        let message = format!("with this change, the SQL of {} has an error: {}", job.plan.app, error.message);
        let reason = Diagnostic::new(Rule::RiskyTopicChange, message).hint("edit that SQL along with the topic");
        Some(Diagnostic { location: error.location.clone(), ..reason })
    }

    /// A renamed field leaves an INSERT that goes by position as it is, so its job is not saved again.
    pub fn writers_left_behind(&self, topic: &TopicPlan) -> Option<String> {
        let writers = self.of(topic).iter().filter(|job| job.role == Role::Produce && job.keeps_generated_tables());
        let writers = quoted_list(writers.map(|job| &job.plan.app));
        (topic.replaces_fields && !writers.is_empty()).then(|| {
            format!("{writers} goes on writing the old fields, and none of the new, until its SQL changes; name the new ones with AS")
        })
    }

    pub fn name_in(&self, topic: &mut TopicPlan) {
        let jobs = self.of(topic);
        let readers = jobs.iter().filter(|job| job.role == Role::Consume && job.plan.live.is_some());
        let readers = readers.map(|job| job.plan.app.clone()).collect_vec();
        let unchanged =
            quoted_list(jobs.iter().filter(|job| job.keeps_generated_tables()).map(|job| &job.plan.app).dedup());
        if !topic.risks.is_empty() {
            topic.readers = readers.into_iter().chain(topic.readers.drain(..)).sorted().dedup().collect();
        }
        if topic.reach == Reach::Tables && topic.acts() && !unchanged.is_empty() {
            topic
                .cautions
                .push(format!("the generated tables of {unchanged} follow only at the next change of their SQL"));
        }
    }
}
