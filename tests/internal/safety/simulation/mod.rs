//! Random histories of two projects: commits, runs, changes by hand, faults and kills.
//!
//! `FLINKFORM_HISTORIES=0..100000 cargo test --release random_histories` runs a long batch.

mod people;
mod platform;
mod repository;
mod rules;
mod topics;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use self::platform::{Actor, JobFacts, Link, Moment, Proxy, Truth};
use self::repository::{AppWish, ENVIRONMENTS, ProjectWish, Repository, Script, Shape, commit_id};
use self::rules::{Memory, Verdict};
use super::faults::PASSING;
use super::wire::Cut;
use super::world::{client, sandbox_config};
use crate::local::sandbox::Platform;
use crate::local::sandbox::faults::Faults;
use crate::local::sandbox::records::{Change, Lookup, Records};
use crate::reconcile::apply::{self, Ending, Settings};
use crate::reconcile::plan::Plan;
use crate::reconcile::plan::saved::Request;
use crate::reconcile::stamp::Stamp;

const APPS: [&str; 5] = ["alpha", "bravo", "charlie", "delta", "echo"];
const EPOCH: u64 = 1_700_000_000;
/// SQL with a threshold above this never works.
const FIRST_POISON: u32 = 660;
const POISON: &str = "{fault: start-fails, sqlContains: 'n > 661'}, {fault: crash-loop, sqlContains: 'n > 662'}, {fault: save-refused, sqlContains: 'n > 663'}";

#[test]
fn random_histories() {
    let seeds = std::env::var("FLINKFORM_HISTORIES").unwrap_or_else(|_| "150".to_owned());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    // Each lane has a pool of one thread, so that the planner's work is not handed to another.
    let lanes = rayon::current_num_threads() as u64;
    std::thread::scope(|scope| {
        for lane in 0..lanes {
            let seeds = seeds.clone().filter(move |seed| seed % lanes == lane);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
            scope.spawn(move || pool.install(|| seeds.for_each(play)));
        }
    });
}

fn play(seed: u64) {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { History::new(seed).play().await });
    // They vary in fewer ways.
    if seed.is_multiple_of(2) {
        runtime.block_on(topics::play(seed));
    }
}

pub struct History {
    rng: Rng,
    repository: Repository,
    truth: Arc<Mutex<Truth>>,
    memory: Memory,
    /// Every receipt so far was written, and none undone.
    receipts_are_reliable: bool,
    began: Instant,
    runs: usize,
    log: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    This,
    /// Stands in for the first one: it knows no receipts, and its stamps lack the later keys.
    First,
}

#[derive(Debug, Clone)]
pub struct Run {
    number: usize,
    project: usize,
    commit: usize,
    request: Request,
    release: Release,
    cut: Option<(Cut, Moment)>,
    proxy: Proxy,
    may_update_applications: bool,
    clock_skew: i64,
}

#[derive(Default)]
pub struct Ran {
    plan: Option<Plan>,
    /// Absent after a kill.
    endings: Option<Vec<Ending>>,
    requests: usize,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let properties = rng.choice(["merge", "merge", "replace", "ignore"]).unwrap();
        let clusters = ENVIRONMENTS.map(|name| format!("{name}: {{flinkClusters: [one, two]}}")).join(", ");
        let config = sandbox_config(&format!(
            "environments: {{{clusters}}}\nproperties: {properties}\ntiming: {{start: 20ms, stop: 20ms, tokenLifetime: 9999h}}"
        ));
        let mut wishes = ["sales", rng.choice(["sales", "risk"]).unwrap()].map(|name| ProjectWish {
            name,
            policy: rng.choice(["block", "block", "reset", "reset", "try"]).unwrap(),
            protected: ENVIRONMENTS[rng.usize(..=3)..].to_vec(),
            ..ProjectWish::default()
        });
        // Few jobs get more of the events each, which is where the faults are.
        let apps = rng.choice([1, 1, 1, 1, 1, 2, 2, 2, 3, 5]).unwrap();
        for (position, name) in APPS.into_iter().enumerate().take(apps) {
            let environments = ENVIRONMENTS[rng.choice([0, 1, 1, 2, 2]).unwrap()..].iter();
            let app = AppWish {
                script: Script { shape: Shape::Filter, threshold: 1 },
                description: 0,
                manages_properties: rng.usize(..4) == 0,
                environments: environments.map(|name| (*name, Default::default())).collect(),
            };
            wishes[position % 2].apps.insert(name, app);
        }
        Self {
            log: vec![format!("seed {seed}, properties {properties}, {wishes:?}")],
            rng,
            repository: Repository::new(wishes),
            truth: Arc::new(Mutex::new(Truth::new(Platform::new(config, Records::default())))),
            memory: Memory::default(),
            receipts_are_reliable: properties != "ignore",
            began: Instant::now(),
            runs: 0,
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.rng.usize(..times) == 0
    }

    fn now(&self) -> u64 {
        EPOCH + self.began.elapsed().as_secs()
    }

    /// By the stamp's own time, with room for two clocks that differ.
    fn was_saved_lately(&self, sql: &str) -> bool {
        let saved_at = sql.split_once(" at=").and_then(|(_, rest)| rest.split([' ', '\n']).next()?.parse::<u64>().ok());
        saved_at.is_some_and(|at| self.now().abs_diff(at) < 45 * 60)
    }

    fn projects_with_apps(&self) -> Vec<usize> {
        let has_had_apps = |project: &usize| !self.repository.wishes(0)[*project].apps.is_empty();
        (0..2).filter(has_had_apps).collect()
    }

    async fn play(mut self) {
        for project in self.projects_with_apps() {
            let run = self.plain_run(project);
            self.apply(run, "").await;
        }
        self.add_foreign_property();
        for _ in 0..6 {
            sleep(Duration::from_millis(self.pick(&[0, 40, 5_000, 5_000, 3_600_000]))).await;
            let project = self.projects_with_apps();
            let project = self.pick(&project);
            for _ in 0..self.rng.usize(..4) {
                self.something_happens(project).await;
            }
            self.some_run(project).await;
        }
        self.converge().await;
    }

    fn has_discard_token(&self, run: &Run) -> bool {
        let apps = self.repository.wishes(run.commit)[run.project].apps.values();
        apps.flat_map(|app| app.environments.values()).any(|keys| keys.contains_key("discardState"))
    }

    fn plain_run(&mut self, project: usize) -> Run {
        self.runs += 1;
        Run {
            number: self.runs,
            project,
            commit: self.repository.main,
            request: Request::default(),
            release: Release::This,
            cut: None,
            proxy: Proxy::Faithful,
            may_update_applications: true,
            clock_skew: 0,
        }
    }

    async fn some_run(&mut self, project: usize) {
        let mut run = self.plain_run(project);
        let line = self.repository.line(run.commit).take(4).collect_vec();
        let (app, environment) = self.some_place(project);
        match self.rng.usize(..16) {
            0 => run.commit = self.pick(&line),
            6 => run.commit = self.drop_by_mistake(project),
            1 => run.commit = self.commit_on_branch(project),
            2 => run.request.base = Some(commit_id(self.pick(&line))),
            3 => run.request.selection.apps = [app.to_owned()].into(),
            4 | 5 | 7 => run.request.selection.environments = [environment.to_owned()].into(),
            _ => {}
        }
        run.request.overrides.prune = self.one_in(3);
        run.request.overrides.overwrite_drift = self.one_in(5);
        run.clock_skew = self.pick(&[0, 0, 0, -300, 300]);
        match self.rng.usize(..20) {
            // The first release would take none of the tokens that this one prints.
            0 if !self.has_discard_token(&run) => run.release = Release::First,
            1 => run.may_update_applications = false,
            2 => run.proxy = Proxy::PlainNotFound(self.rng.usize(10..90)),
            3 => run.proxy = Proxy::ReadsFail(self.rng.usize(10..90)),
            4 => run.proxy = Proxy::LateStop(Duration::from_millis(self.rng.u64(50..600))),
            5 => return self.apply_twice_at_once(run).await,
            _ => {}
        }
        if run.proxy == Proxy::Faithful && self.rng.bool() {
            let moment = if self.one_in(3) {
                Moment::Request(self.rng.usize(10..90))
            } else {
                Moment::WriteToJob(self.rng.usize(..6))
            };
            run.cut = Some((self.pick(&[Cut::Before, Cut::After, Cut::After, Cut::Signal]), moment));
        }
        let mut faults = String::new();
        if self.one_in(4) {
            faults = format!(", {{fault: {}, after: {}}}", self.pick(&PASSING), self.rng.usize(..90));
        }
        if self.one_in(6) {
            faults.push_str(", {fault: failed-refuses-save}");
        }
        let ran = self.apply(run.clone(), &faults).await;
        if ran.endings.is_none() && self.one_in(3) {
            self.finish_cut_run(run, &ran).await;
        } else if ran.endings.is_none() && self.rng.bool() {
            self.rescue_by_hand().await;
        } else if let Some(plan) = ran.plan
            && run.commit == self.repository.main
            && ran.endings.is_some()
            && self.rng.bool()
        {
            self.follow_a_hint(project, &plan).await;
        }
    }

    fn inject(&self, faults: &str) {
        self.truth.lock().unwrap().platform.faults =
            Faults::new(sandbox_config(&format!("faults: [{POISON}{faults}]")).faults);
    }

    async fn plan(&self, run: &Run) -> Plan {
        let client = client(Arc::new(Link::new(&self.truth, Actor::Person)));
        let workspace = self.repository.workspace(run.project, run.commit, true);
        workspace.plan(&client, &run.request, self.now()).await.unwrap_or_else(Plan::failed)
    }

    async fn execute(&self, run: &Run) -> Ran {
        let link = Arc::new(Link {
            cut: run.cut,
            proxy: run.proxy,
            may_update_applications: run.may_update_applications,
            ..Link::new(&self.truth, Actor::Run(run.number))
        });
        let client = client(Arc::clone(&link) as _);
        let workspace = self.repository.workspace(run.project, run.commit, run.release == Release::This);
        let settings =
            Settings { settle: Duration::from_millis(400), timeout: Duration::from_secs(200), parallelism: 4 };
        let mut ran = Ran::default();
        let applying = async {
            let now = self.now().saturating_add_signed(run.clock_skew);
            let plan = ran.plan.insert(workspace.plan(&client, &run.request, now).await.unwrap_or_else(Plan::failed));
            ran.endings = Some(apply::apply(plan, &client, &settings, &link.interrupted, &|_| {}).await);
        };
        tokio::select! {
            biased;
            () = link.killed.notified() => {}
            () = Box::pin(applying) => {}
        }
        Ran { requests: link.sent.load(std::sync::atomic::Ordering::Relaxed), ..ran }
    }

    async fn apply(&mut self, run: Run, faults: &str) -> Ran {
        self.inject(faults);
        let (before, changed_at) = {
            let truth = self.truth.lock().unwrap();
            (truth.jobs(), truth.changed_at.clone())
        };
        let began = Instant::now();
        let ran = self.execute(&run).await;
        self.inject("");
        self.describe(&run, faults, &ran);
        Verdict {
            history: self,
            run: &run,
            ran: &ran,
            before: &before,
            changed_at: &changed_at,
            began,
            is_alone: true,
        }
        .check();
        if run.release == Release::First {
            self.leave_as_first_release_would(&before);
        }
        let has_missed_receipts = run.release == Release::First || !run.may_update_applications || !faults.is_empty();
        self.receipts_are_reliable &= !has_missed_receipts && !matches!(run.proxy, Proxy::ReadsFail(_));
        if matches!(run.proxy, Proxy::LateStop(_)) {
            sleep(Duration::from_secs(1)).await;
        }
        self.check_foreign_property();
        ran
    }

    async fn apply_twice_at_once(&mut self, first: Run) {
        let second = self.plain_run(first.project);
        let delay = Duration::from_millis(self.rng.u64(..150));
        let (before, changed_at) = {
            let truth = self.truth.lock().unwrap();
            (truth.jobs(), truth.changed_at.clone())
        };
        let began = Instant::now();
        self.receipts_are_reliable = false;
        let delayed = async {
            sleep(delay).await;
            self.execute(&second).await
        };
        let (ran_first, ran_second) = tokio::join!(self.execute(&first), delayed);
        self.describe(&first, " at once", &ran_first);
        self.describe(&second, " at once", &ran_second);
        for (run, ran) in [(&first, &ran_first), (&second, &ran_second)] {
            Verdict { history: self, run, ran, before: &before, changed_at: &changed_at, began, is_alone: false }
                .check();
        }
    }

    /// Whatever a kill has cut short, the same command finishes. With receipts, so does that of the next commit.
    async fn finish_cut_run(&mut self, cut: Run, ran: &Ran) {
        let Some(plan) = ran.plan.as_ref().filter(|plan| !plan.has_errors()) else { return };
        let mut again = Run { number: self.plain_run(cut.project).number, cut: None, ..cut };
        if self.receipts_are_reliable && again.commit == self.repository.main && self.rng.bool() {
            self.edit_descriptions(again.project);
            again.commit = self.repository.main;
        }
        // Without a receipt, a job that was resized and not resumed looks like one that was stopped by hand.
        let changes_only_size =
            |plan: &crate::reconcile::plan::DeploymentPlan| !plan.sql_changes && !plan.steps.is_empty();
        let may_block = !self.receipts_are_reliable && plan.deployments().any(changes_only_size);
        let is_sound = plan.deployments().filter_map(|plan| Script::of(&plan.target.as_ref()?.script.text));
        let is_sound = is_sound.into_iter().all(|script| script.threshold <= FIRST_POISON);
        let wish = &self.repository.wishes(again.commit)[again.project];
        let tries = wish.policy == "try"
            || wish.apps.values().flat_map(|app| app.environments.values()).any(|keys| keys.contains_key("tryResume"));
        let was_all_well =
            plan.deployments().all(|plan| plan.live.as_ref().is_none_or(|live| live.health.is_running_well()));
        let finished = self.apply(again, "").await;
        if is_sound && !may_block && !tries && was_all_well {
            let has_finished = finished.plan.is_some_and(|plan| plan.blocks().next().is_none());
            assert!(has_finished, "a cut run is finished by the same command\n{}", self.log.join("\n"));
        }
    }

    fn describe(&mut self, run: &Run, faults: &str, ran: &Ran) {
        let mut lines =
            vec![format!("at {}s {run:?}{faults}: {} requests", self.began.elapsed().as_secs(), ran.requests)];
        for plan in ran.plan.iter().flat_map(|plan| plan.deployments()).filter(|plan| plan.is_notable()) {
            let steps = plan.steps.iter().map(|step| step.name()).join(",");
            lines.push(format!(
                "    planned {}: {steps} {:?}",
                plan.name(),
                plan.blocked.as_ref().map(|why| &why.message)
            ));
        }
        for ending in ran.endings.iter().flatten() {
            lines.push(format!("    ended {}: {:?} {:?}", ending.name(), ending.outcome, ending.message));
        }
        for (place, job) in self.truth.lock().unwrap().jobs() {
            let stamp = job.sql.lines().next().filter(|line| line.starts_with("--")).unwrap_or_default();
            lines.push(format!(
                "    {place:?} {:?} {:?} {:?}\n      {stamp}\n      {:?}",
                job.state, job.script, job.checkpoint, job.receipt
            ));
        }
        self.log.extend(lines);
    }

    fn was_reset(&self, job: &JobFacts) -> bool {
        let truth = self.truth.lock().unwrap();
        job.checkpoint.as_ref().is_some_and(|line| truth.started_under_pending_reset.contains(line))
    }

    /// It rewrites what it saves without the later keys, and removes receipts where a manifest has `properties`.
    fn leave_as_first_release_would(&mut self, before: &std::collections::BTreeMap<platform::Place, JobFacts>) {
        let removes_receipts = self.rng.bool();
        let mut truth = self.truth.lock().unwrap();
        let mut apps = HashSet::new();
        for (place, job) in truth.jobs() {
            if let Some(stamp) = Stamp::find(&job.sql, &job.uid)
                && before.get(&place).is_none_or(|before| before.sql != job.sql)
            {
                let (spent_tokens, failed_scripts) = Default::default();
                let old = Stamp { folder: None, save: None, reset_token: None, spent_tokens, failed_scripts, ..stamp };
                truth.edit(&place, |deployment| {
                    drop(deployment.configs.insert("flink_sql".to_owned(), old.on_top_of(&job.sql)))
                });
            }
            apps.insert(place.0);
        }
        if !removes_receipts {
            apps.clear();
        }
        for app in &apps {
            let mut application = truth.platform.records.find(Lookup::ShortName, app).unwrap().clone();
            application.properties.retain(|key, _| !key.starts_with("flinkform."));
            truth.platform.record(Change::Application(application));
        }
        self.memory.rolled_back.clear();
    }

    /// Another tool's key, on the first application, unless its manifest has all of them.
    fn add_foreign_property(&mut self) {
        let mut truth = self.truth.lock().unwrap();
        let mut application = truth.platform.records.find(Lookup::ShortName, APPS[0]).unwrap().clone();
        if !self.repository.wishes(0)[0].apps[APPS[0]].manages_properties {
            application.properties.insert("cost-centre".to_owned(), "7".to_owned());
            self.memory.has_foreign_property = Some(application.uid.clone());
        }
        truth.platform.record(Change::Application(application));
    }

    fn check_foreign_property(&self) {
        let truth = self.truth.lock().unwrap();
        let application =
            self.memory.has_foreign_property.as_ref().and_then(|uid| truth.platform.records.applications.get(uid));
        let is_kept = application.is_none_or(|application| application.properties.contains_key("cost-centre"));
        assert!(is_kept, "a receipt keeps every other key\n{}", self.log.join("\n"));
    }

    /// Once the platform behaves and the SQL is sound, doing what the plans say sets everything right.
    async fn converge(mut self) {
        sleep(Duration::from_secs(60)).await;
        self.repository.commit(|wishes| {
            for app in wishes.iter_mut().flat_map(|project| project.apps.values_mut()) {
                app.script.threshold = 4;
                for keys in app.environments.values_mut() {
                    keys.retain(|key, _| !["hold", "state", "sqlRevision", "tryResume"].contains(key));
                }
            }
        });
        for project in self.projects_with_apps() {
            let mut run = self.plain_run(project);
            run.request.overrides.overwrite_drift = true;
            run.request.overrides.prune = true;
            run.request.overrides.allow_older = true;
            for plan in self.plan(&run).await.deployments() {
                if let Some(token) = &plan.token
                    && plan.sql_changes
                {
                    self.give_token(project, &(plan.app.clone(), plan.environment.clone()), "discardState", token);
                }
            }
            run.commit = self.repository.main;
            self.apply(run.clone(), "").await;
            let wish = self.repository.wishes(run.commit)[project].clone();
            let jobs = self.truth.lock().unwrap().jobs();
            for (name, app) in &wish.apps {
                for environment in app.environments.keys() {
                    let job = jobs.get(&((*name).to_owned(), (*environment).to_owned()));
                    let is_right = job.is_some_and(|job| job.is_well && job.script == Some(app.script));
                    assert!(is_right, "{name} in {environment} does not converge\n{}", self.log.join("\n"));
                }
            }
        }
    }
}
