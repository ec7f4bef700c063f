//! The platform's operations on one job, each checked before and seen through after.
//!
//! Invariant: nothing is written unless the job's config and status are what this run left them as.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::retry::{FIRST_PAUSE, PATIENCE, PATIENCE_WHILE_DOWN, pause_after, write_once};
use super::{Applier, Settings, Trouble};
use crate::platform::{self, Client, Deployment, Error, ErrorKind, Health, JobConfig, Operation, Phase, Status};
use crate::reconcile::plan::DiscardConsent;

/// For how long after an order the status may still read as before it.
const STATUS_LAG: Duration = Duration::from_secs(30);
/// For how long a job that is being brought up may read Failed, and still come up.
const FALSE_ALARM: Duration = Duration::from_secs(2);
/// For how long the platform may refuse to bring up a job that already reads as halted.
const ORDER_LAG: Duration = Duration::from_secs(10);
/// For how long a request that got no answer may still be on its way.
const LATEST_ARRIVAL: Duration = Duration::from_secs(30);

/// Long enough to see a job that crashes at once, and short enough for a CI runner's patience.
const HURRIED_SETTLE: Duration = Duration::from_secs(5);

pub struct DeployedJob<'a> {
    client: &'a Client,
    settings: &'a Settings,
    application_uid: String,
    pub uid: String,
    pub config: JobConfig,
    pub health: Health,
    /// Stops of this run whose reply never came. Each may yet arrive.
    unanswered_stops: Cell<u32>,
    last_stop: Cell<Instant>,
    /// The platform has taken a stop, and the status has not shown it yet.
    is_stop_due: bool,
}

impl<'a> DeployedJob<'a> {
    pub fn new(applier: &Applier<'a>, application_uid: &str, deployment: Deployment, health: Health) -> Self {
        Self {
            client: applier.client,
            settings: applier.settings,
            application_uid: application_uid.to_owned(),
            uid: deployment.uid,
            config: deployment.config,
            health,
            unanswered_stops: Cell::new(0),
            last_stop: Cell::new(Instant::now()),
            is_stop_due: false,
        }
    }

    pub fn has_unanswered_stop(&self) -> bool {
        self.unanswered_stops.get() > 0
    }

    pub fn may_be_stopped_late(&self) -> bool {
        self.has_unanswered_stop() && self.last_stop.get().elapsed() < LATEST_ARRIVAL
    }

    fn patience(&self) -> Duration {
        self.settings.timeout.min(if self.health.status.phase() == Phase::Up { PATIENCE } else { PATIENCE_WHILE_DOWN })
    }

    /// Reads until an answer comes. `None` means that the deployment is gone.
    async fn read<T>(&self, read: impl AsyncFn() -> platform::Result<T>) -> Result<Option<T>, Trouble> {
        let started = Instant::now();
        loop {
            let error = match read().await {
                Ok(answer) => return Ok(Some(answer)),
                Err(error) => error,
            };
            if error.kind == ErrorKind::Gone
                && let Ok(false) = self.client.lists_deployment(&self.application_uid, &self.uid).await
            {
                return Ok(None);
            }
            let may_pass = error.is_transient() || matches!(error.kind, ErrorKind::Garbled | ErrorKind::Gone);
            if started.elapsed() >= if may_pass { self.settings.timeout } else { PATIENCE.min(self.settings.timeout) } {
                return Err(Trouble::Unreadable(error.to_string()));
            }
            sleep(pause_after(started.elapsed()).max(FIRST_PAUSE)).await;
        }
    }

    async fn stored(&self) -> Result<Option<JobConfig>, Trouble> {
        let config = async || match self.client.deployment(&self.uid).await? {
            Some(deployment) => Ok(deployment.config),
            None => Err(Error::new(ErrorKind::Gone, "it was not found")),
        };
        self.read(config).await
    }

    /// The status, once it is one that flinkform knows.
    async fn look(&self) -> Result<Health, Trouble> {
        let known = async || match self.client.health(&self.uid).await? {
            Health { status: Status::Unknown(word), .. } => {
                Err(Error::new(ErrorKind::Garbled, format!("its status reads `{word}`")))
            }
            health => Ok(health),
        };
        self.read(known).await?.ok_or_else(deleted_meanwhile)
    }

    /// Looks until `has_arrived`, or fails with what the job did not do in time.
    async fn watch(&mut self, what: &str, mut has_arrived: impl FnMut(&Health) -> bool) -> Result<(), Trouble> {
        let started = Instant::now();
        loop {
            let is_last = started.elapsed() >= self.settings.timeout;
            let health = self.look().await?;
            if has_arrived(&health) {
                self.health = health;
                return Ok(());
            }
            if is_last {
                let timeout = humantime::format_duration(self.settings.timeout);
                return Err(Trouble::JobMisbehaved(format!("it did not {what} within {timeout}")));
            }
            sleep(pause_after(started.elapsed())).await;
        }
    }

    pub async fn check_config(&self) -> Result<(), Trouble> {
        match self.stored().await? {
            Some(stored) if self.config.is_stored_as(&stored) => Ok(()),
            Some(_) => Err(Trouble::Interference("somebody else saved it meanwhile".to_owned())),
            None => Err(deleted_meanwhile()),
        }
    }

    /// Notices another run, or a person in the UI.
    pub async fn check(&mut self) -> Result<(), Trouble> {
        let ((), health) = tokio::try_join!(self.check_config(), self.look())?;
        if health.status.phase() != self.health.status.phase() {
            return Err(Trouble::Interference(format!(
                "it was {} and is now {}, which this run did not do",
                self.health.status, health.status
            )));
        }
        self.health = Health { restarts_climb: self.health.restarts_climb, ..health };
        Ok(())
    }

    /// Takes in whatever a failure left: a save that may have landed, and any status.
    pub async fn catch_up(&mut self, attempted: Option<&JobConfig>) -> Result<(), Trouble> {
        if let Some(attempted) = attempted
            && let Some(stored) = self.stored().await?
            && attempted.is_stored_as(&stored)
        {
            self.config = attempted.clone();
        }
        let ((), health) = tokio::try_join!(self.check_config(), self.look())?;
        self.is_stop_due &= health.status.phase() == Phase::Up;
        if !self.is_stop_due {
            self.health = Health { restarts_climb: self.health.restarts_climb, ..health };
        }
        Ok(())
    }

    async fn order(&self, operation: Operation) -> Result<(), Trouble> {
        let before = self.health.status.phase();
        let has_moved = async || {
            self.check_config().await?;
            Ok(self.look().await?.status.phase() != before)
        };
        let started = Instant::now();
        let (unanswered, is_answered) = (Cell::new(0_u32), Cell::new(false));
        let brings_up = matches!(operation, Operation::Start | Operation::Resume);
        let send = async || {
            let Err(error) = self.client.operate(&self.uid, operation).await else {
                is_answered.set(true);
                return Ok(());
            };
            let refused_in = error.status_that_refused_action();
            match error.kind {
                ErrorKind::Uncertain => unanswered.set(unanswered.get() + 1),
                // The lost order worked, and the status is slow to show it.
                ErrorKind::Refused if refused_in.is_some() && unanswered.get() > 0 => return Ok(()),
                ErrorKind::Refused if refused_in.is_some() && brings_up && started.elapsed() < ORDER_LAG => {
                    return Err(Error { kind: ErrorKind::NotNow, ..error });
                }
                _ => {}
            }
            Err(error)
        };
        let outcome = write_once(self.patience(), FIRST_PAUSE, send, has_moved).await;
        if operation == Operation::Stop {
            self.last_stop.set(Instant::now());
            // A job that has stopped without an answer shows that one of them has arrived.
            let arrived = u32::from(outcome.is_ok() && !is_answered.get());
            self.unanswered_stops.set(self.unanswered_stops.get() + unanswered.get().saturating_sub(arrived));
        }
        outcome
    }

    pub async fn stop(&mut self) -> Result<(), Trouble> {
        if self.health.status.phase() == Phase::Up {
            match self.order(Operation::Stop).await {
                // Whoever or whatever halted it, it is where this step was to take it.
                Err(Trouble::Platform(error)) if error.kind == ErrorKind::Refused => {
                    let says_halted =
                        error.status_that_refused_action().is_some_and(|status| status.phase() == Phase::Halted);
                    if !says_halted && self.look().await?.status.phase() != Phase::Halted {
                        return Err(Trouble::Interference(format!("it could not be stopped: {error}")));
                    }
                }
                outcome => outcome?,
            }
            self.health = Health { status: Status::Stopping, restarts_climb: false, ..self.health.clone() };
            self.is_stop_due = true;
        }
        if self.health.status.is_at_rest() {
            return Ok(());
        }
        self.watch("stop", |health| matches!(health.status, Status::Stopped | Status::Failed)).await?;
        self.is_stop_due = false;
        Ok(())
    }

    /// Sends only the size where nothing else differs, which leaves the generated tables alone.
    pub async fn save(&mut self, config: &JobConfig) -> Result<(), Trouble> {
        self.check().await?;
        let keeps_script = config.sql == self.config.sql && config.generate_tables == self.config.generate_tables;
        let send = async || match &config.size {
            Some(size) if keeps_script => self.client.resize(&self.uid, size).await,
            _ => self.client.save(&self.uid, config).await,
        };
        let is_saved = async || match self.stored().await? {
            Some(stored) if config.is_stored_as(&stored) => Ok(true),
            _ => self.check_config().await.map(|()| false),
        };
        write_once(self.patience(), FIRST_PAUSE, send, is_saved).await?;
        self.config = config.clone();
        Ok(())
    }

    pub async fn reset(&mut self, _: DiscardConsent) -> Result<(), Trouble> {
        self.check().await?;
        self.order(Operation::Reset).await?;
        self.watch("reset", |health| health.status == Status::Undeployed).await
    }

    pub async fn delete(&mut self, _: DiscardConsent) -> Result<(), Trouble> {
        self.check().await?;
        let is_gone = async || Ok(self.stored().await?.is_none());
        // The platform goes on refusing for a while after the job reads Stopped.
        let send = async || {
            self.client.delete_deployment(&self.uid).await.map_err(|error| {
                if error.says_job_is_not_at_rest() { Error { kind: ErrorKind::NotNow, ..error } } else { error }
            })
        };
        write_once(self.patience(), FIRST_PAUSE, send, is_gone).await
    }

    /// Resumes a job that has a checkpoint and starts one that has none, without waiting.
    /// Returns the status that it had.
    pub async fn bring_up(&mut self) -> Result<Status, Trouble> {
        self.check().await?;
        let operation = if self.health.status == Status::Undeployed { Operation::Start } else { Operation::Resume };
        // The link can come a moment after the status. Without it the order is still worth a try.
        let started = Instant::now();
        while !self.health.links.contains_key(operation.name())
            && started.elapsed() < self.settings.timeout.min(Duration::from_secs(60))
        {
            sleep(pause_after(started.elapsed())).await;
            self.health.links = self.look().await?.links;
        }
        self.order(operation).await?;
        Ok(std::mem::replace(&mut self.health.status, Status::Starting))
    }

    /// Waits for Running, and fails at the first sign that it will not come.
    pub async fn await_running(&mut self, before: &Status) -> Result<(), Trouble> {
        if self.health.restarts_climb {
            return Err(keeps_restarting());
        }
        let started = Instant::now();
        let mut has_moved = before.phase() == Phase::Up;
        let mut failed_since: Option<Instant> = None;
        let is_decided = |health: &Health| {
            has_moved |= health.status != *before;
            if health.status == Status::Failed {
                failed_since.get_or_insert_with(Instant::now);
            } else {
                failed_since = None;
            }
            let may_lag = !has_moved && (*before != Status::Failed || started.elapsed() < STATUS_LAG);
            // Nothing can be done for a Failed job in a hurry, so it gets a second chance.
            let may_recover = failed_since.is_some_and(|since| since.elapsed() < FALSE_ALARM);
            !may_lag && !may_recover && health.status != Status::Starting
        };
        let restarts_before = self.health.restarts;
        self.watch("come up", is_decided).await?;
        self.check_healthy(restarts_before)
    }

    /// Watches the job stay Running, only briefly once the run `is_interrupted`.
    pub async fn settle(&mut self, is_interrupted: impl Fn() -> bool) -> Result<(), Trouble> {
        let started = Instant::now();
        let restarts = self.health.restarts.unwrap_or(0);
        let pause = (self.settings.settle / 10).clamp(Duration::from_millis(50), Duration::from_secs(1));
        while started.elapsed() < self.settings.settle && !(is_interrupted() && started.elapsed() >= HURRIED_SETTLE) {
            sleep(pause.min(self.settings.settle.saturating_sub(started.elapsed()))).await;
            self.health = self.look().await?;
            self.check_healthy(Some(restarts))?;
        }
        Ok(())
    }

    fn check_healthy(&mut self, restarts_before: Option<u64>) -> Result<(), Trouble> {
        if let (Some(before), Some(now)) = (restarts_before, self.health.restarts) {
            self.health.restarts_climb = now > before;
        }
        match &self.health.status {
            Status::Running if !self.health.is_failing() => Ok(()),
            Status::Running | Status::Starting => Err(keeps_restarting()),
            status @ (Status::Failing | Status::Failed) => {
                Err(Trouble::JobMisbehaved(format!("the job came up as {status}")))
            }
            Status::Stopping | Status::Stopped if self.unanswered_stops.get() > 0 => {
                self.unanswered_stops.set(self.unanswered_stops.get() - 1);
                Err(Trouble::LateStop)
            }
            status => Err(Trouble::Interference(format!("it is {status}, which this run did not do"))),
        }
    }

    /// The root cause in the job's log, if there is one and it can be had quickly.
    pub async fn cause(&self) -> Option<String> {
        let log = tokio::time::timeout(Duration::from_secs(2), self.client.log(&self.health)).await.ok()?.ok()??;
        super::log::root_cause(&log)
    }
}

fn deleted_meanwhile() -> Trouble {
    Trouble::Interference("somebody else deleted it meanwhile".to_owned())
}

fn keeps_restarting() -> Trouble {
    Trouble::JobMisbehaved("the job keeps restarting".to_owned())
}
