//! Carries out a plan.
//!
//! Invariant: apply runs the plan's steps and decides nothing anew. Its only other writes are
//! receipts and notes, and the rollback to a fallback that the plan has printed.

mod job;
mod ledger;
mod log;
mod outcome;
mod pins;
mod prepare;
mod receipts;
mod recovery;
mod retry;
mod rollout;
mod topic;
mod turns;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::stream::{FuturesOrdered, StreamExt};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use self::job::DeployedJob;
use self::ledger::Ledger;
pub use self::outcome::{Ending, Outcome, SkipReason};
use self::pins::Pins;
use self::rollout::Rollout;
use self::turns::Turns;
use crate::platform::{self, Client};
use crate::reconcile::observe::Live;
use crate::reconcile::plan::{Action, AppPlan, Checkpoint, Command, DeploymentPlan, Plan, Resource, Step};

#[derive(Debug, Clone)]
pub struct Settings {
    /// How long a job must stay Running.
    pub settle: Duration,
    /// For each wait.
    pub timeout: Duration,
    /// How many jobs are changed at once.
    pub parallelism: usize,
}

pub enum Event<'a> {
    Step {
        name: &'a str,
        activity: &'a str,
    },
    /// A job that should be running was stopped, or is back.
    Down {
        name: &'a str,
        is_down: bool,
    },
    Ended(&'a Ending),
    Warning(&'a str),
}

#[derive(Debug, thiserror::Error)]
enum Trouble {
    /// The platform did not take a request.
    #[error(transparent)]
    Platform(#[from] platform::Error),
    /// Nothing is known about the job, so nothing is done to it.
    #[error("it could not be read: {0}")]
    Unreadable(String),
    /// Something that the change needs is not as the plan found it.
    #[error("{0}")]
    Unfit(String),
    /// A stop of this run, whose reply never came, has reached the job after it was brought up.
    #[error("a stop of this run came late")]
    LateStop,
    /// The job did not do what it was told.
    #[error("{0}")]
    JobMisbehaved(String),
    /// Somebody else is at work on it, so this run keeps its hands off.
    #[error("{0}")]
    Interference(String),
    #[error("{}", SkipReason::Signal)]
    Interrupted,
}

/// Once `interrupted` is set, nothing new is begun, and jobs that are down are brought back up.
pub async fn apply(
    plan: &Plan,
    client: &Client,
    settings: &Settings,
    interrupted: &AtomicBool,
    listener: &dyn Fn(Event),
) -> Vec<Ending> {
    let applier = Applier {
        command: &plan.command,
        client,
        settings,
        interrupted,
        listener,
        slots: Semaphore::new(settings.parallelism),
        ledger: Ledger::new(client, listener),
        pins: Pins::as_planned(plan),
        uploads: Mutex::default(),
        started: Instant::now(),
    };
    let turns = Turns::new(plan);
    let application = async |app| {
        let endings = applier.application(app, &turns).await;
        turns.leave(&app.app);
        endings
    };
    let applications: FuturesOrdered<_> = plan.applications.iter().map(application).collect();
    let (of_topics, of_applications) = tokio::join!(biased; turns.run(&applier), applications.concat());
    [of_topics, of_applications].concat()
}

struct Applier<'a> {
    command: &'a Command,
    client: &'a Client,
    settings: &'a Settings,
    interrupted: &'a AtomicBool,
    listener: &'a dyn Fn(Event),
    slots: Semaphore,
    ledger: Ledger<'a>,
    pins: Pins,
    /// Held while a schema version is uploaded.
    uploads: Mutex<()>,
    started: Instant,
}

impl<'a> Applier<'a> {
    fn job(&self, application_uid: &str, live: &Live) -> DeployedJob<'a> {
        DeployedJob::new(self, application_uid, live.deployment.clone(), live.health.clone())
    }

    /// The command to try this change again.
    fn again(&self, ending: &Ending) -> Option<String> {
        Some(match ending.app() {
            Some(app) => self.command.narrowed_to(app, ending.environment.as_deref()),
            // A topic goes with its jobs, and through the environments in order.
            None => self.command.repeated(),
        })
    }

    fn skipped(&self, ending: Ending, reason: SkipReason) -> Ending {
        Ending { next: self.again(&ending), ..ending }.skipped(reason)
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }

    async fn application<'p>(&self, app: &'p AppPlan, turns: &Turns<'p>) -> Vec<Ending> {
        let mut endings = Vec::new();
        let mut uid = app.uid.clone();
        let mut failures: Vec<Resource> = Vec::new();
        let mut untouched: Vec<&DeploymentPlan> = app.deployments.iter().collect();
        // Deleting the application takes its deployments along. If they went first, a run cut short
        // in between would leave an application that no stamp marks as ours.
        let goes_whole = app.action == Action::Delete && app.blocked.is_none();
        for resource in app.resources() {
            let ending = match resource {
                Resource::Application => Box::pin(self.register(app, &mut uid)).await,
                Resource::Deployment(plan) => {
                    if plan.discard_for_edit.is_some() || plan.after.is_some() {
                        // An earlier run may have been cut short while an earlier environment settled on this edit.
                        let earlier =
                            untouched.iter().take_while(|other| other.environment != plan.environment).count();
                        for (failed, ending) in
                            Box::pin(self.keep_books(app, untouched.drain(..earlier).collect())).await
                        {
                            failures.push(Resource::Deployment(failed));
                            self.end(ending, &mut endings);
                        }
                    }
                    let steps = match plan.steps.as_slice() {
                        [before_deletion @ .., Step::Delete(_)] if goes_whole => before_deletion,
                        all => all,
                    };
                    let halted_by = self.reason_to_skip(plan, &failures).or_else(|| unmet_after(plan, &endings));
                    let halted_by = halted_by.or_else(|| untried_discard(plan, app, &endings));
                    let halted_by = turns.arrive(plan, halted_by).await;
                    let ending = Box::pin(self.deployment(plan, steps, uid.as_deref(), halted_by)).await;
                    let was_left_alone =
                        matches!(ending.outcome, Outcome::Waiting | Outcome::Blocked | Outcome::Skipped);
                    if !was_left_alone && !steps.iter().all(|step| step.is_preparation()) {
                        untouched.retain(|other| other.environment != plan.environment);
                    }
                    ending
                }
            };
            let has_failed = matches!(ending.outcome, Outcome::Failed | Outcome::RolledBack | Outcome::Unreadable);
            if has_failed && let Resource::Deployment(plan) = resource {
                turns.note_failure(plan);
            }
            if has_failed || matches!(ending.skipped_for, Some(SkipReason::TopicNotChanged { .. })) {
                failures.push(resource);
            }
            if goes_whole { endings.push(ending) } else { self.end(ending, &mut endings) }
        }
        if goes_whole {
            return Box::pin(self.remove(app, endings)).await;
        }
        for (_, ending) in Box::pin(self.keep_books(app, untouched)).await {
            self.end(ending, &mut endings);
        }
        endings
    }

    fn reason_to_skip(&self, plan: &DeploymentPlan, failures: &[Resource]) -> Option<SkipReason> {
        if matches!(self.command, Command::Operate(_)) {
            return None;
        }
        failures.iter().find_map(|failure| match failure {
            Resource::Application if !plan.only_ends_an_outage() => Some(SkipReason::ApplicationNotSaved),
            Resource::Deployment(earlier) if plan.is_skipped_after(earlier) => {
                Some(SkipReason::FailedEarlier { environment: earlier.environment.clone() })
            }
            Resource::Application | Resource::Deployment(_) => None,
        })
    }

    fn end(&self, ending: Ending, endings: &mut Vec<Ending>) {
        (self.listener)(Event::Ended(&ending));
        endings.push(ending);
    }

    async fn register(&self, app: &AppPlan, uid: &mut Option<String>) -> Ending {
        let ending = Ending::of_application(app);
        let (Some(fields), None) = (&app.wanted, &app.blocked) else {
            return ending.because(
                Outcome::Blocked,
                app.blocked.as_ref().map(|reason| reason.message.clone()).unwrap_or_default(),
            );
        };
        let _slot = self.slot().await;
        if self.is_interrupted() {
            return self.skipped(ending, SkipReason::Signal);
        }
        (self.listener)(Event::Step { name: &app.app, activity: if uid.is_some() { "update" } else { "register" } });
        let saved = match uid.clone() {
            Some(uid) => prepare::update_application(self.client, &uid, fields).await.map(|()| uid),
            None => prepare::create_application(self.client, fields).await.map(|created| created.uid),
        };
        match saved {
            Ok(saved) if prepare::keeps_properties(self.client, uid.insert(saved.clone()), fields).await => ending,
            Ok(_) => ending
                .because(Outcome::Applied, "warning: the platform did not keep its `properties`; set them in the UI"),
            Err(trouble) => {
                Ending { next: self.again(&ending), ..ending }.because(Outcome::Failed, trouble.to_string())
            }
        }
    }

    async fn deployment(
        &self,
        plan: &DeploymentPlan,
        steps: &[Step],
        application_uid: Option<&str>,
        halted_by: Option<SkipReason>,
    ) -> Ending {
        let ending = Ending::of(plan);
        if let Some(reason) = &plan.blocked {
            return ending.blocked(reason).left_as_found(plan);
        }
        if let Some(reason) = halted_by {
            // Not for this environment alone, which would put the change there untried.
            let next = Some(self.command.narrowed_to(&plan.app, None));
            return Ending { next, ..ending.skipped(reason) }.left_as_found(plan);
        }
        let slot = self.slot().await;
        match application_uid {
            Some(uid) if !self.is_interrupted() => Rollout::new(self, plan, uid, slot).run(steps).await,
            _ => self.skipped(ending, SkipReason::Signal).left_as_found(plan),
        }
    }

    /// Deletes an application whose jobs have been stopped, as `stops` tell.
    async fn remove(&self, app: &AppPlan, stops: Vec<Ending>) -> Vec<Ending> {
        let known: Vec<&str> =
            app.deployments.iter().filter_map(|plan| Some(plan.live.as_ref()?.deployment.uid.as_str())).collect();
        let ending = Ending::of_application(app);
        let _slot = self.slot().await;
        let may_go = stops.iter().all(|stop| stop.outcome == Outcome::Applied) && !self.is_interrupted();
        let ending = match &app.uid {
            Some(uid) if may_go => match prepare::delete_application(self.client, uid, &known).await {
                Ok(()) => ending,
                Err(trouble) => {
                    Ending { next: self.again(&ending), ..ending }.because(Outcome::Failed, trouble.to_string())
                }
            },
            _ => self.skipped(ending, SkipReason::JobsNotStopped),
        };
        let mut endings = Vec::new();
        for stop in stops {
            let stop = match (ending.outcome, stop.outcome, stop.checkpoint) {
                (Outcome::Applied, _, Checkpoint::Kept) => Ending { checkpoint: Checkpoint::Discarded, ..stop },
                (Outcome::Applied, ..)
                | (_, Outcome::Failed | Outcome::Unreadable | Outcome::Skipped | Outcome::Interrupted, _) => stop,
                _ => stop.because(Outcome::Failed, Ending::NOT_DELETED),
            };
            self.end(stop, &mut endings);
        }
        self.end(ending, &mut endings);
        endings
    }
}

/// The plan has counted on an earlier environment, whose change has not been applied after all.
fn unmet_after(plan: &DeploymentPlan, endings: &[Ending]) -> Option<SkipReason> {
    let environment = &plan.after.as_ref().filter(|after| after.is_part_of_run)?.environment;
    let earlier = endings.iter().find(|ending| ending.environment.as_ref() == Some(environment))?;
    let is_unmet = !matches!(earlier.outcome, Outcome::Applied | Outcome::Interrupted) && !earlier.was_called_off();
    is_unmet.then(|| SkipReason::NotSettledEarlier { environment: environment.clone() })
}

/// The plan has counted on an earlier environment to try the edit first, and that has come to wait for a grant.
fn untried_discard(plan: &DeploymentPlan, app: &AppPlan, endings: &[Ending]) -> Option<SkipReason> {
    plan.discard_for_edit?;
    let has_waited = |earlier: &&DeploymentPlan| {
        endings.iter().any(|ending| {
            ending.outcome == Outcome::Waiting && ending.environment.as_ref() == Some(&earlier.environment)
        })
    };
    let earlier = app.deployments.iter().filter(|earlier| earlier.tries_edit_of(&plan.environment)).find(has_waited)?;
    Some(SkipReason::NotSettledEarlier { environment: earlier.environment.clone() })
}
