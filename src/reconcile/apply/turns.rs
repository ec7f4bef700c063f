//! Changes the topics of each environment in its turn: after their jobs in the earlier environments, and before
//! their jobs in this one. Applications that use no changing topic take no part.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use tokio::sync::watch;

use super::topic::TopicRollout;
use super::{Applier, Ending, Event, Outcome, SkipReason, Trouble};
use crate::platform::ErrorKind;
use crate::reconcile::plan::{DeploymentPlan, Plan, Reach, TopicPlan, TopicUse};
use crate::sql::Role;

/// The position of an application that has no environment left.
const DONE: usize = usize::MAX;

pub struct Turns<'a> {
    plan: &'a Plan,
    /// By name and environment.
    changing: HashMap<(&'a str, &'a str), &'a TopicPlan>,
    progress: watch::Sender<Progress<'a>>,
}

#[derive(Default)]
struct Progress<'a> {
    /// The position of the environment that each application has come to, if any.
    arrivals: HashMap<&'a str, Option<usize>>,
    /// By topic: why it is not to change from this position on.
    obstacles: HashMap<&'a str, (usize, SkipReason)>,
    /// The topics whose turn is over, by name and environment, and whether they were changed.
    ended: HashMap<(&'a str, &'a str), Outcome>,
}

impl<'a> Progress<'a> {
    fn obstruct(&mut self, topic: &'a str, position: usize, reason: SkipReason) {
        if self.obstacles.get(topic).is_none_or(|(earliest, _)| position < *earliest) {
            self.obstacles.insert(topic, (position, reason));
        }
    }
}

impl<'a> Turns<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let acting = plan.topics.iter().filter(|topic| topic.acts());
        let names: HashSet<&str> = acting.clone().map(|topic| topic.topic.as_str()).collect();
        let takes_part =
            |job: &&DeploymentPlan| job.declared_topics.iter().any(|used| names.contains(used.topic.as_str()));
        let arrivals = plan.deployments().filter(takes_part).map(|job| (job.app.as_str(), None)).collect();
        Self {
            plan,
            changing: acting.map(|topic| ((topic.topic.as_str(), topic.environment.as_str()), topic)).collect(),
            progress: watch::Sender::new(Progress { arrivals, ..Progress::default() }),
        }
    }

    fn position_of(&self, environment: &str) -> usize {
        self.plan.environments.iter().position(|name| name == environment).unwrap_or(0)
    }

    fn note_arrival(&self, app: &str, position: usize) {
        self.progress.send_if_modified(|progress| {
            progress.arrivals.get_mut(app).map(|arrival| *arrival = (*arrival).max(Some(position))).is_some()
        });
    }

    /// Waits until the topics that the job depends on have had their turn. `halted_by` is why it will not go on, if it
    /// will not, and so is the result.
    pub async fn arrive(&self, job: &'a DeploymentPlan, halted_by: Option<SkipReason>) -> Option<SkipReason> {
        let position = self.position_of(&job.environment);
        if let Some(reason) = halted_by.as_ref().filter(|_| job.sql_changes) {
            let written = job.declared_topics.iter().filter(|used| used.role == Role::Produce);
            self.obstruct(written, position, reason);
        }
        self.note_arrival(&job.app, position);
        if halted_by.is_some() {
            return halted_by;
        }
        for TopicUse { topic, .. } in &job.declared_topics {
            let place = (topic.as_str(), job.environment.as_str());
            if self.changing.get(&place).is_some_and(|topic| job.depends_on(topic)) {
                let mut progress = self.progress.subscribe();
                let ended = progress.wait_for(|progress| progress.ended.contains_key(&place)).await.ok()?;
                match ended.ended[&place] {
                    Outcome::Applied => {}
                    Outcome::Waiting => return Some(SkipReason::TopicWaits { topic: topic.clone() }),
                    _ => return Some(SkipReason::TopicNotChanged { topic: topic.clone() }),
                }
            }
        }
        None
    }

    /// The later environments then keep the schemas that they have.
    pub fn note_failure(&self, job: &'a DeploymentPlan) {
        let reason = SkipReason::JobFailedEarlier { job: job.name() };
        self.obstruct(job.declared_topics.iter(), self.position_of(&job.environment) + 1, &reason);
    }

    fn obstruct(&self, topics: impl Iterator<Item = &'a TopicUse>, position: usize, reason: &SkipReason) {
        for used in topics {
            self.progress.send_modify(|progress| progress.obstruct(&used.topic, position, reason.clone()));
        }
    }

    pub fn leave(&self, app: &str) {
        self.note_arrival(app, DONE);
    }

    pub async fn run(&self, applier: &Applier<'_>) -> Vec<Ending> {
        let mut endings = Vec::new();
        let mut failed_in: HashMap<&str, &String> = HashMap::new();
        for (position, environment) in self.plan.environments.iter().enumerate() {
            let topics: Vec<&TopicPlan> = self
                .plan
                .topics
                .iter()
                .filter(|topic| topic.environment == *environment && topic.is_notable())
                .collect();
            if topics.iter().any(|topic| topic.acts()) {
                let have_arrived =
                    |progress: &Progress| progress.arrivals.values().all(|arrival| *arrival >= Some(position));
                _ = self.progress.subscribe().wait_for(have_arrived).await;
            }
            let obstacle = |topic: &TopicPlan| match failed_in.get(topic.topic.as_str()) {
                Some(earlier) => Some(SkipReason::FailedEarlier { environment: (*earlier).clone() }),
                None if topic.reach == Reach::Settings => None,
                None => self
                    .progress
                    .borrow()
                    .obstacles
                    .get(topic.topic.as_str())
                    .filter(|(from, _)| *from <= position)
                    .map(|(_, reason)| reason.clone()),
            };
            let of_turn = join_all(topics.iter().map(|topic| self.change(applier, topic, obstacle(topic)))).await;
            for (topic, ending) in topics.into_iter().zip(of_turn) {
                if ending.outcome == Outcome::Failed {
                    failed_in.insert(&topic.topic, environment);
                }
                endings.push(ending);
            }
        }
        endings
    }

    async fn change(&self, applier: &Applier<'_>, plan: &'a TopicPlan, obstacle: Option<SkipReason>) -> Ending {
        let ending = Ending::of_topic(plan);
        let again = Ending { next: applier.again(&ending), ..ending.clone() };
        let ending = match (&plan.blocked, &plan.awaited_app, obstacle, &plan.target) {
            (Some(reason), ..) => ending.blocked(reason),
            (None, Some(app), ..) if plan.awaits_end_of_hold => {
                let next = Some(format!("remove `hold` under `{}` in the app.yaml of {app}", plan.environment));
                Ending { next, ..ending }
                    .because(Outcome::Waiting, format!("for the change to {app}, which is on hold"))
            }
            (None, Some(app), ..) => {
                again.because(Outcome::Waiting, format!("for the change to {app}, which it goes with"))
            }
            (None, None, Some(reason), _) => again.skipped(reason),
            (None, None, None, target) => {
                let _slot = applier.slot().await;
                match target.as_ref().filter(|_| !applier.is_interrupted()) {
                    Some(target) => match Box::pin(TopicRollout { applier, plan, target }.run()).await {
                        Ok(()) => ending,
                        Err(Trouble::Platform(error)) if error.kind == ErrorKind::Forbidden => {
                            let group = &target.owner.name;
                            let next = format!(
                                "put this account in `{group}`; to create a topic, it also needs STREAM_AUTHOR"
                            );
                            Ending { next: Some(next), ..ending }.because(Outcome::Failed, error.to_string())
                        }
                        Err(trouble) => again.because(Outcome::Failed, trouble.to_string()),
                    },
                    None => again.skipped(SkipReason::Signal),
                }
            }
        };
        (applier.listener)(Event::Ended(&ending));
        self.progress
            .send_modify(|progress| _ = progress.ended.insert((&plan.topic, &plan.environment), ending.outcome));
        ending
    }
}
