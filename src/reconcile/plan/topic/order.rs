//! A topic's new schema and the jobs that are written for it reach an environment together, or neither does.

use std::collections::HashMap;

use super::model::{Reach, TopicPlan};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::reconcile::plan::{Checkpoint, DeploymentPlan, Draft};
use crate::sql::Role;

/// How a job uses a declared topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicUse {
    pub topic: String,
    pub role: Role,
}

impl DeploymentPlan {
    pub fn uses(&self, topic: &TopicPlan) -> bool {
        self.environment == topic.environment && self.declared_topics.iter().any(|used| used.topic == topic.topic)
    }

    /// Whether its steps count on the change to a topic that it uses. Stopping or resuming a job never does.
    pub fn depends_on(&self, topic: &TopicPlan) -> bool {
        let starts_afresh = self.checkpoint() == Checkpoint::Discarded && self.brings_up();
        let saves_tables = !self.steps.is_empty() && (self.sql_changes || starts_afresh);
        match topic.reach {
            Reach::Settings => false,
            Reach::Tables => saves_tables,
            Reach::Existence => saves_tables || self.grants_to_request().any(|grant| grant.topic.name == topic.topic),
        }
    }

    /// For a job that writes `topic`.
    fn holds_back(&self, topic: &TopicPlan) -> bool {
        // A grant can only be asked for on a topic that exists.
        let waits_for_grant = self.awaited().next().is_some() && topic.reach != Reach::Existence;
        let is_held_up = self.on_hold || self.is_put_off() || waits_for_grant;
        // Where its files or the job could not be read, it is not known whether its SQL changes.
        let may_change_sql = match (&self.target, &self.live) {
            (Some(target), Some(live)) => target.script_mark() != live.script_mark(),
            _ => true,
        };
        let is_blocked = self.blocked.is_some() && may_change_sql;
        topic.reach != Reach::Settings && (is_blocked || self.sql_changes && is_held_up)
    }

    fn wait_for(&mut self, topic: &TopicPlan) {
        self.awaited_topic.get_or_insert_with(|| topic.topic.clone());
        if topic.reach == Reach::Existence {
            self.grants.retain(|grant| grant.topic.name != topic.topic);
        }
    }
}

impl Draft {
    /// Makes topics wait for their writers, and jobs for their topics. Says whether that held anything more back.
    pub(in crate::reconcile::plan) fn keep_topics_with_jobs(&mut self) -> bool {
        let places = self.topics.iter().map(|topic| (topic.topic.clone(), topic.environment.clone()));
        let positions: HashMap<(String, String), usize> = places.zip(0..).collect();
        let mut has_held_back = false;
        for job in self.applications.iter_mut().flat_map(|app| &mut app.deployments) {
            for TopicUse { topic, role } in job.declared_topics.clone() {
                let Some(position) = positions.get(&(topic, job.environment.clone())) else { continue };
                let topic = &mut self.topics[*position];
                if role == Role::Produce && topic.acts() && job.holds_back(topic) {
                    topic.awaited_app = Some(job.app.clone());
                    topic.awaits_end_of_hold = job.on_hold;
                    has_held_back = true;
                }
                if job.depends_on(topic) && topic.blocked.is_some() {
                    let message =
                        format!("{} needs the change to the topic `{}`, which is blocked", job.name(), topic.topic);
                    job.block(Diagnostic::new(Rule::TopicNotReady, message));
                    has_held_back = true;
                } else if job.depends_on(topic) && topic.is_waiting() {
                    has_held_back |= job.awaited_topic.is_none();
                    job.wait_for(topic);
                }
            }
        }
        has_held_back
    }

    /// Leaves out the changes to the topics that `is_wanted` does not pick. One that a job depends on goes to `needed`.
    pub fn leave_out_topics(
        &mut self,
        is_wanted: impl Fn(&TopicPlan) -> bool,
        needed: impl Fn(&mut TopicPlan),
    ) -> usize {
        let mut left_out = 0;
        for topic in self.topics.iter_mut().filter(|topic| topic.is_notable() && !is_wanted(topic)) {
            let mut jobs = self.applications.iter().flat_map(|app| &app.deployments);
            if jobs.any(|job| job.uses(topic) && job.depends_on(topic)) {
                needed(topic);
            } else {
                topic.leave_out();
                left_out += 1;
            }
        }
        left_out
    }
}
