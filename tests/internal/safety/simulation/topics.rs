//! Random histories of a declared topic and the job that writes it.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;

use crate::reconcile::apply::Outcome;
use crate::tests::safety::faults::PASSING;
use crate::tests::safety::topics::{
    ENVIRONMENTS, TOPIC_FILE, Totals, pinned_fields, retention_days, set_retention_by_hand, watchman,
};
use crate::tests::safety::wire::Cut;
use crate::tests::safety::world::{Run, World};

const POISON: &str = "{fault: resume-fails, sqlContains: 'n > 661'}, {fault: save-refused, sqlContains: 'n > 663'}";

struct History {
    rng: Rng,
    world: World,
    totals: Totals,
    log: Vec<String>,
}

pub async fn play(seed: u64) {
    let totals = Totals::first();
    let log = vec![format!("seed {seed}, with a topic")];
    let mut history = History { rng: Rng::with_seed(seed), world: totals.deployed().await, totals, log };
    for _ in 0..5 {
        for _ in 0..history.rng.usize(1..3) {
            history.something_happens().await;
        }
        history.some_run().await;
        sleep(Duration::from_secs(history.rng.choice([0, 5, 3600]).unwrap())).await;
    }
    history.converge().await;
}

impl History {
    async fn something_happens(&mut self) {
        let Self { rng, totals, world, log } = self;
        let mut is_declared = true;
        match rng.usize(..9) {
            0 | 1 => totals.optional_fields += 1,
            2 => totals.optional_fields = totals.optional_fields.saturating_sub(1),
            3 => totals.required_field = rng.choice(["n", "total"]).unwrap(),
            4 => totals.retention_days = rng.u64(1..15),
            5 => totals.threshold = rng.choice([2, 3, 661, 663]).unwrap(),
            6 => set_retention_by_hand(world, rng.choice(ENVIRONMENTS).unwrap(), rng.u64(1..15)),
            7 => totals.accept = world.plan().await.topics.iter().filter_map(|topic| topic.token.clone()).collect(),
            _ => is_declared = false,
        }
        // Whoever drops the topic's file leaves the job as it is.
        if is_declared {
            totals.commit(world);
        } else {
            world.wish.files.remove(TOPIC_FILE);
        }
        log.push(format!("{totals:?}, declared: {is_declared}"));
    }

    /// What only a token may take away, in each environment.
    fn protected_facts(&self) -> [(Option<u64>, String); 2] {
        let platform = self.world.platform();
        ENVIRONMENTS.map(|name| (retention_days(&platform, name), pinned_fields(&platform, name).remove(0)))
    }

    async fn some_run(&mut self) {
        let is_declared = self.world.wish.files.contains_key(TOPIC_FILE);
        // Without the file nothing checks the job's columns, and the pretended platform takes any.
        let mut run = Run { meddler: is_declared.then(watchman), ..Run::default() };
        run.request.overrides.prune = self.rng.bool();
        if self.rng.usize(..4) == 0 {
            run.request.selection.environments = [self.rng.choice(ENVIRONMENTS).unwrap().to_owned()].into();
        }
        if self.rng.bool() {
            run.cut = Some((self.rng.choice([Cut::Before, Cut::After, Cut::Signal]).unwrap(), self.rng.usize(15..110)));
        }
        let mut faults = POISON.to_owned();
        if self.rng.usize(..3) == 0 {
            faults += &format!(", {{fault: {}, after: {}}}", self.rng.choice(PASSING).unwrap(), self.rng.usize(..90));
        }
        self.log.push(format!("run {:?} {:?} {faults}", run.request.selection, run.cut));

        let plan = self.world.plan().await;
        let is_accepted = ENVIRONMENTS.map(|name| {
            let mut tokens =
                plan.topics.iter().filter(|topic| topic.environment == name).flat_map(|topic| &topic.token);
            tokens.any(|token| self.totals.accept.contains(token))
        });
        let (before, jobs) = (self.protected_facts(), ENVIRONMENTS.map(|name| self.world.job(name).unwrap()));
        self.world.inject(&faults);
        let applied = self.world.run(run).await;
        self.world.inject(POISON);
        let endings = applied.iter().flat_map(|applied| &applied.endings);
        self.log
            .extend(endings.map(|ending| format!("    {}: {:?} {:?}", ending.name(), ending.outcome, ending.message)));

        for (position, after) in self.protected_facts().into_iter().enumerate() {
            let is_intact = after.0 >= before[position].0 && after.1 == before[position].1;
            self.require(is_intact || is_accepted[position], "records and readers are put at risk only with a token");
            let job = self.world.job(ENVIRONMENTS[position]).unwrap();
            self.require(job.checkpoint == jobs[position].checkpoint, "a change to a topic costs no checkpoint");
            self.require(job.is_well || !jobs[position].is_well || applied.is_none(), "a change leaves a job running");
        }
    }

    async fn converge(mut self) {
        self.totals.threshold = 4;
        self.totals.commit(&mut self.world);
        self.totals.accept = self.world.plan().await.topics.iter().filter_map(|topic| topic.token.clone()).collect();
        self.totals.commit(&mut self.world);
        let applied = self.world.run(Run { meddler: Some(watchman()), ..Run::default() }).await.unwrap();
        self.log.push(crate::report::plan::page(&applied.plan).as_str().to_owned());
        self.require(applied.endings.iter().all(|ending| ending.outcome == Outcome::Applied), "it converges");
        self.world.assert_converged(&self.log.join("\n")).await;
    }

    #[track_caller]
    fn require(&self, holds: bool, rule: &str) {
        assert!(holds, "{rule}\n{}", self.log.join("\n"));
    }
}
