//! Runs the steps of one deployment.

use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::job::DeployedJob;
use super::pins::Versions;
use super::prepare::ApplicationInEnvironment;
use super::{Applier, Ending, Event, Outcome, Trouble};
use crate::base::text::random_hex;
use crate::platform::{Health, JobConfig, Phase, Status};
use crate::reconcile::plan::{Checkpoint, Command, DeploymentPlan, DiscardConsent, GrantPlan, Lineage, Step, Target};
use crate::reconcile::receipt::{Mark, Progress, Receipt};
use crate::reconcile::stamp::{Stamp, Version};

pub struct Rollout<'a> {
    pub(super) applier: &'a Applier<'a>,
    pub(super) plan: &'a DeploymentPlan,
    pub(super) place: ApplicationInEnvironment<'a>,
    pub(super) job: Option<DeployedJob<'a>>,
    /// Every save of this run carries it, and so does the receipt.
    pub(super) save: Mark,
    /// As this run last wrote it, or tried to.
    pub(super) receipt: Option<Receipt>,
    /// The last config that was sent, whether or not it arrived.
    pub(super) attempted: Option<JobConfig>,
    /// The job was stopped, saved or started, so a failure has to be undone.
    pub(super) is_disturbed: bool,
    /// This run has discarded the checkpoint, with consent.
    pub(super) has_discarded: bool,
    /// This run has seen the job Running after its last step.
    pub(super) has_come_up: bool,
    down_since: Option<Instant>,
    downtime: Option<Duration>,
    slot: Option<SemaphorePermit<'a>>,
}

impl<'a> Rollout<'a> {
    pub fn new(
        applier: &'a Applier<'a>,
        plan: &'a DeploymentPlan,
        application_uid: &'a str,
        slot: Option<SemaphorePermit<'a>>,
    ) -> Self {
        let client = applier.client;
        let environment = plan.target.as_ref().map_or("", |target| &target.environment_uid);
        Self {
            applier,
            plan,
            place: ApplicationInEnvironment { client, application: application_uid, environment },
            job: plan.live.as_ref().map(|live| applier.job(application_uid, live)),
            save: plan
                .target
                .as_ref()
                .and_then(|target| target.stamp.save)
                .unwrap_or_else(|| fastrand::u32(1..).into()),
            receipt: None,
            attempted: None,
            is_disturbed: false,
            has_discarded: false,
            has_come_up: false,
            down_since: None,
            downtime: None,
            slot,
        }
    }

    /// `steps` are the plan's, or the first of them.
    pub async fn run(mut self, steps: &[Step]) -> Ending {
        let ending = Ending::of(self.plan);
        let mut ending = match self.forward(steps).await {
            Ok(pending) if pending.is_empty() && !self.plan.is_put_off() => ending,
            Ok(pending) => {
                let next = match self.plan.awaited_environment() {
                    Some(_) => Some(self.applier.command.narrowed_to(&self.plan.app, None)),
                    None => self.applier.again(&ending),
                };
                Ending { next, ..ending }.waiting_for(&pending, self.plan).left_as_found(self.plan)
            }
            Err(trouble) => self.recover(trouble, ending).await,
        };
        ending.checkpoint = match self.plan.checkpoint() {
            Checkpoint::None => Checkpoint::None,
            _ if self.has_discarded => Checkpoint::Discarded,
            _ => Checkpoint::Kept,
        };
        ending.downtime = match self.down_since {
            Some(since) if ending.is_down => Some(since.elapsed()),
            _ => self.downtime,
        };
        if ending.outcome == Outcome::Applied && steps.iter().any(|step| !step.is_preparation()) {
            self.slot = None;
            match self.applier.command {
                Command::Operate(_) => self.note_action_by_hand().await,
                Command::Apply(_) | Command::Destroy => self.note_success().await,
            }
        }
        ending
    }

    /// Returns the grants that it has to wait for.
    async fn forward(&mut self, steps: &[Step]) -> Result<Vec<GrantPlan>, Trouble> {
        let (preparation, on_job) = steps.split_at(steps.iter().take_while(|step| step.is_preparation()).count());
        let cluster_id = match &self.plan.target {
            Some(target) if steps.contains(&Step::Deployment) => {
                self.place.cluster_id(target.cluster.as_deref()).await?
            }
            _ => String::new(),
        };
        for step in preparation {
            self.step(*step, &cluster_id).await?;
        }
        if !self.plan.grants.is_empty() {
            let pending = self.pending_grants().await?;
            if !pending.is_empty() {
                return Ok(pending);
            }
        }
        if self.plan.is_put_off() {
            return Ok(Vec::new());
        }
        if !matches!(on_job, [] | [Step::Wait]) {
            self.check_before_disturbing(on_job).await?;
        }
        for step in on_job {
            self.step(*step, &cluster_id).await?;
        }
        if self.plan.brings_up() || self.plan.watches() {
            // A job that only has to be watched makes room for the next.
            self.slot = None;
            self.has_come_up = true;
            self.settle().await?;
        }
        Ok(Vec::new())
    }

    /// What a job needs to come back up is checked while it still runs.
    async fn check_before_disturbing(&mut self, steps: &[Step]) -> Result<(), Trouble> {
        let Some(job) = &mut self.job else { return Ok(()) };
        job.check().await?;
        if !job.health.offers_actions() && job.health.status != Status::Stopping {
            let reason = "the platform offers this account no action on it; it needs to be in the owning group";
            return Err(Trouble::Unfit(reason.to_owned()));
        }
        if steps.contains(&Step::Stop) && self.plan.brings_up() {
            self.applier.client.renew_login().await?;
            if !steps.contains(&Step::Deployment)
                && let Some(cluster_id) = self.plan.live.as_ref().and_then(|live| live.deployment.cluster_id.as_deref())
            {
                self.place.check_eligible(cluster_id).await?;
            }
        }
        if self.plan.bookkeeping.is_some() && !self.applier.is_interrupted() {
            self.note_beginning().await;
            self.job()?.check().await?;
        }
        Ok(())
    }

    /// An environment that approves by itself may still take a moment over it.
    async fn pending_grants(&self) -> Result<Vec<GrantPlan>, Trouble> {
        let as_planned = async || {
            let pending = self.place.pending(&self.plan.grants).await?;
            Ok(pending.iter().all(|grant| grant.awaited || grant.approve).then_some(pending))
        };
        match super::retry::poll(Duration::from_secs(10), as_planned).await? {
            Some(pending) => Ok(pending),
            None => self.place.pending(&self.plan.grants).await,
        }
    }

    async fn step(&mut self, step: Step, cluster_id: &str) -> Result<(), Trouble> {
        // Until something is saved, the quickest way back up is the old job.
        let is_past_return =
            self.attempted.is_some() || self.has_discarded || self.is_disturbed && step == Step::Resume;
        if self.applier.is_interrupted() && !is_past_return {
            return Err(Trouble::Interrupted);
        }
        self.announce(step.name());
        match step {
            Step::Credential => self.place.credential().await,
            Step::Grants => {
                for grant in self.plan.grants.iter().filter(|grant| grant.request) {
                    self.place.request(grant).await?;
                }
                for grant in self.plan.grants.iter().filter(|grant| grant.approve) {
                    self.place.approve(grant).await?;
                }
                Ok(())
            }
            Step::Deployment => self.create(cluster_id).await,
            Step::Stop => self.stop().await,
            Step::Save(lineage) => {
                let pinned = self.applier.pins.for_save().await;
                let config = self.stamped(lineage, &pinned)?;
                self.save(config).await
            }
            Step::Resize => {
                let _pinned = self.applier.pins.for_save().await;
                let config = JobConfig { size: self.target()?.size.clone(), ..self.job()?.config.clone() };
                self.save(config).await
            }
            Step::Reset(consent) => {
                self.note(Progress::Resetting).await;
                self.job()?.reset(consent).await?;
                self.has_discarded = true;
                self.note(Progress::Reset).await;
                Ok(())
            }
            Step::Delete(consent) => self.delete(consent).await,
            Step::Start | Step::Resume => self.bring_up().await,
            Step::Wait => {
                self.is_disturbed = !self.plan.recovery.fallbacks.is_empty();
                let job = self.job()?;
                job.await_running(&job.health.status.clone()).await
            }
        }
    }

    pub(super) fn announce(&self, activity: &str) {
        (self.applier.listener)(Event::Step { name: &self.plan.name(), activity });
    }

    pub(super) fn job(&mut self) -> Result<&mut DeployedJob<'a>, Trouble> {
        self.job.as_mut().ok_or_else(|| Trouble::Unfit("it has no deployment".to_owned()))
    }

    pub(super) fn target(&self) -> Result<&'a Target, Trouble> {
        self.plan.target.as_ref().ok_or_else(|| Trouble::Unfit("it is not in the repository".to_owned()))
    }

    fn stamped(&mut self, lineage: Lineage, pinned: &Versions) -> Result<JobConfig, Trouble> {
        let target = self.target()?;
        let mut stamp = Stamp {
            deployment: self.job()?.uid.clone(),
            save: Some(self.save),
            saved_at: target.stamp.saved_at + self.applier.started.elapsed().as_secs(),
            pending_reset: lineage == Lineage::AboutToEnd,
            ..target.stamp.clone()
        };
        if target.generate_tables {
            stamp.schemas.extend(pinned.of_job(self.plan));
        }
        if lineage == Lineage::New {
            stamp.lineage = random_hex(8);
            stamp.previous = stamp.previous.map(|previous| Version { is_before_reset: true, ..previous });
            stamp.end_reset();
        }
        let size = target.size.clone().or_else(|| self.plan.live.as_ref()?.config().size.clone());
        Ok(JobConfig { sql: stamp.on_top_of(&target.script.text), generate_tables: target.generate_tables, size })
    }

    pub(super) async fn create(&mut self, cluster_id: &str) -> Result<(), Trouble> {
        let deployment = self.place.deployment(cluster_id).await?;
        self.job =
            Some(DeployedJob::new(self.applier, self.place.application, deployment, Health::of(Status::Undeployed)));
        self.note_beginning().await;
        Ok(())
    }

    pub(super) async fn delete(&mut self, consent: DiscardConsent) -> Result<(), Trouble> {
        self.job()?.delete(consent).await?;
        self.job = None;
        self.has_discarded = true;
        Ok(())
    }

    pub(super) async fn stop(&mut self) -> Result<(), Trouble> {
        self.is_disturbed = true;
        if self.job()?.health.status.phase() == Phase::Up && self.plan.brings_up() {
            self.note_down();
        }
        self.job()?.stop().await
    }

    pub(super) async fn save(&mut self, config: JobConfig) -> Result<(), Trouble> {
        self.is_disturbed = true;
        self.attempted = Some(config.clone());
        let may_run = self.plan.should_run();
        match self.job()?.save(&config).await {
            // The platform may still count a Failed job as running, and offers no Stop for it.
            // It does for a job that is starting.
            Err(Trouble::Platform(error))
                if may_run && error.says_job_is_running() && self.job()?.health.status == Status::Failed =>
            {
                self.announce("resume and stop, since the Failed job refuses the save");
                let job = self.job()?;
                job.bring_up().await?;
                job.stop().await?;
                job.save(&config).await
            }
            outcome => outcome,
        }
    }

    pub(super) async fn bring_up(&mut self) -> Result<(), Trouble> {
        self.is_disturbed = true;
        loop {
            let job = self.job()?;
            let before = job.bring_up().await?;
            match job.await_running(&before).await {
                Err(Trouble::LateStop) => job.stop().await?,
                outcome => break outcome?,
            }
        }
        self.note_up();
        Ok(())
    }

    pub(super) async fn settle(&mut self) -> Result<(), Trouble> {
        let applier = self.applier;
        if !applier.settings.settle.is_zero() {
            self.announce("settle");
        }
        loop {
            match self.job()?.settle(|| applier.is_interrupted()).await {
                Err(Trouble::LateStop) => {
                    self.announce("resume, since a stop of this run came late");
                    self.note_down();
                    self.job()?.stop().await?;
                    self.bring_up().await?;
                }
                outcome => return outcome,
            }
        }
    }

    fn note_down(&mut self) {
        if self.down_since.is_none() {
            self.down_since = Some(Instant::now());
            (self.applier.listener)(Event::Down { name: &self.plan.name(), is_down: true });
        }
    }

    pub(super) fn note_up(&mut self) {
        if let Some(since) = self.down_since.take() {
            *self.downtime.get_or_insert_default() += since.elapsed();
            (self.applier.listener)(Event::Down { name: &self.plan.name(), is_down: false });
        }
    }
}
