//! Plans the change to a job that exists. This is where checkpoints are protected.
//!
//! Invariant: `Reset` and `Delete` reach a job that has a checkpoint only through [`Edit::discards`].

use super::{Action, DeploymentPlan, Fallback, FieldChange, Inputs, Lineage, Step};
use crate::diagnostic::{Diagnostic, Rule};
use crate::observe::{Live, Readiness, Source, is_elsewhere};
use crate::platform::{JobConfig, Phase, Status};
use crate::project::DesiredDeployment;
use crate::project::manifest::{OnIncompatible, RunState};
use crate::sql::{self, Catalog, Job, Judgement, Verdict};
use crate::stamp::{self, Stamp, Version};

const STANDARD_SIZES: [&str; 5] = ["XS", "S", "M", "L", "XL"];

pub struct Edit<'a> {
    inputs: Inputs<'a>,
    wanted: &'a DesiredDeployment,
    live: &'a Live,
    readiness: &'a Readiness,
    /// The job's stamp, or one as if this project had saved it as it stands.
    stamp: Stamp,
    phase: Phase,
    state: RunState,
    token: String,
    sql_changes: bool,
    resizes: bool,
    moves: bool,
    /// A reset was announced, and the job has not run since.
    is_mid_reset: bool,
    /// Back to the script whose checkpoint the halted job may still have.
    goes_back: bool,
}

impl<'a> Edit<'a> {
    pub fn new(inputs: Inputs<'a>, wanted: &'a DesiredDeployment, live: &'a Live, readiness: &'a Readiness) -> Self {
        let stamp = live.stamp.clone().unwrap_or_else(|| Stamp {
            version: stamp::VERSION,
            project: inputs.project_name().to_owned(),
            sql: live.hash.clone(),
            generated_tables: live.config().generate_tables,
            ..Stamp::default()
        });
        let phase = live.status().phase();
        let was_previous = stamp.previous.as_ref().is_some_and(|previous| previous.sql == wanted.script.hash);
        Self {
            token: live.token(wanted),
            state: wanted.manifest().state,
            sql_changes: live.hash != wanted.script.hash || live.config().generate_tables != wanted.generate_tables(),
            resizes: wanted.size().is_some_and(|size| !live.config().has_size(size)),
            moves: readiness.clusters.as_deref().is_some_and(|clusters| is_elsewhere(wanted, live, clusters)),
            is_mid_reset: stamp.pending_reset && phase != Phase::Up,
            goes_back: was_previous
                && live.hash != wanted.script.hash
                && (phase == Phase::Halted || live.health.is_failing() || *live.status() == Status::Starting),
            inputs,
            wanted,
            live,
            readiness,
            stamp,
            phase,
        }
    }

    pub fn plan(&self, plan: &mut DeploymentPlan, notices: &mut Vec<Diagnostic>) {
        let judgement = (self.has_checkpoint() && self.must_save() && !self.moves).then(|| self.judge());
        let verdict = judgement.as_ref().map(|judgement| judgement.verdict);
        let discards = self.discards(verdict);
        plan.steps = self.steps(discards);
        plan.token = matches!(self.inputs.observed.source, Source::Platform).then(|| self.token.clone());
        plan.sql_changes = self.live.hash != self.wanted.script.hash;
        plan.fields = self.fields();
        plan.drift = self.drift(discards);
        plan.fallbacks = self.fallbacks(&plan.steps);
        plan.blocked = self.obstacle(judgement.as_ref(), discards, plan);
        plan.action = match (self.moves, plan.steps.is_empty() && plan.blocked.is_none()) {
            (true, _) => Action::Replace,
            (false, true) => Action::None,
            (false, false) => Action::Update,
        };
        let asks_consent = plan
            .blocked
            .as_ref()
            .is_some_and(|why| matches!(why.rule, Rule::NeedsConsent | Rule::IncompatibleEdit | Rule::UnknownVerdict));
        if (discards || asks_consent) && self.state != RunState::Undeployed {
            plan.reset_cost = sql::reset_cost(self.wanted_job());
        }
        if !discards {
            plan.cautions = self.cautions(verdict, plan.blocked.is_some());
        }
        plan.resume = judgement.filter(|judgement| self.sql_changes || judgement.verdict != Verdict::Compatible);
        if let Some(target) = &mut plan.target {
            target.stamp.previous = self.last_run();
            target.stamp.reset_by_policy = discards && !self.is_consented();
        }
        notices.extend(self.notices(plan));
    }

    fn has_checkpoint(&self) -> bool {
        self.phase != Phase::Undeployed
    }

    fn takes_over(&self) -> bool {
        self.stamp.project != self.inputs.project_name()
    }

    fn must_save(&self) -> bool {
        self.sql_changes || self.takes_over() || self.is_mid_reset
    }

    fn accepts(&self, token: Option<&String>) -> bool {
        token.is_some_and(|token| match &self.inputs.observed.source {
            Source::Platform => token.eq_ignore_ascii_case(&self.token),
            Source::Revision { tokens } => !tokens.contains(token),
        })
    }

    fn is_consented(&self) -> bool {
        self.accepts(self.wanted.manifest().discard_state.as_ref())
    }

    fn is_tried(&self) -> bool {
        self.accepts(self.wanted.manifest().try_resume.as_ref())
    }

    /// Whether the user asked for this checkpoint to go.
    fn discards(&self, verdict: Option<Verdict>) -> bool {
        let was_decided = self.is_mid_reset && self.stamp.reset_by_policy && !self.sql_changes;
        let by_policy = self.wanted.on_incompatible == OnIncompatible::Reset
            && (verdict == Some(Verdict::Incompatible) || was_decided)
            && !self.is_tried()
            && !self.moves;
        self.has_checkpoint() && (self.is_consented() || by_policy)
    }

    fn steps(&self, discards: bool) -> Vec<Step> {
        let runs = self.state == RunState::Running;
        let start = runs.then_some(Step::Start);
        let mut steps = Vec::new();
        if self.moves {
            // Saving first lets the platform refuse the SQL while the checkpoint still exists.
            steps.extend((self.sql_changes && self.has_checkpoint()).then_some(Step::Save(Lineage::AboutToEnd)));
            steps.extend([Step::Delete, Step::Deployment, Step::Save(Lineage::New)].into_iter().chain(start));
        } else if discards {
            steps.extend(
                [Step::Save(Lineage::AboutToEnd), Step::Reset, Step::Save(Lineage::New)].into_iter().chain(start),
            );
        } else if !self.has_checkpoint() && (runs || self.must_save() || self.records_state()) {
            steps.extend([Step::Save(Lineage::New)].into_iter().chain(start));
        } else {
            let saves = self.must_save() || self.records_state();
            steps.extend(if saves { Some(Step::Save(Lineage::Kept)) } else { self.resizes.then_some(Step::Resize) });
            steps.extend((runs && (self.phase == Phase::Halted || !steps.is_empty())).then_some(Step::Resume));
        }

        let is_in_motion = self.phase == Phase::Up || *self.live.status() == Status::Stopping;
        if is_in_motion && !steps.is_empty() || self.phase == Phase::Up && !runs {
            steps.insert(0, Step::Stop);
        } else if runs && (*self.live.status() == Status::Starting || self.live.health.is_failing() && self.is_recent())
        {
            steps.push(Step::Wait);
        }
        steps
    }

    /// In a protected environment the stamp says when Git wants a job halted, so that starting it
    /// again is not taken for undoing a stop made by hand.
    fn records_state(&self) -> bool {
        let is_adopted_at_rest = self.live.stamp.is_none() && self.phase != Phase::Up;
        let stays_up = self.phase == Phase::Up && self.state == RunState::Running;
        let regenerates_tables = self.live.config().generate_tables && self.readiness.stamped_catalog.is_some();
        self.wanted.protected && self.stamp.run != self.state && !is_adopted_at_rest && !stays_up && !regenerates_tables
    }

    fn is_recent(&self) -> bool {
        self.stamp.is_recent(self.inputs.observed.now)
    }

    fn catalog(&self) -> &Catalog {
        self.readiness.catalog.as_ref().unwrap_or(Catalog::empty())
    }

    fn wanted_job(&self) -> Job<'_> {
        Job { sql: &self.wanted.script.text, generate_tables: self.wanted.generate_tables(), catalog: self.catalog() }
    }

    /// The job that wrote the checkpoint, where it is known.
    fn checkpointed_job(&self) -> Option<Job<'_>> {
        let catalog = self.readiness.stamped_catalog.as_ref().unwrap_or(self.catalog());
        let is_own_script =
            !self.is_mid_reset || self.stamp.previous.as_ref().is_none_or(|previous| previous.sql == self.live.hash);
        if is_own_script {
            return Some(Job { sql: self.live.script(), generate_tables: self.live.config().generate_tables, catalog });
        }
        self.live.previous.as_ref().map(|previous| Job {
            sql: &previous.script.text,
            generate_tables: previous.generate_tables,
            catalog,
        })
    }

    fn judge(&self) -> Judgement {
        let place = |span| self.wanted.map.locate(span).map(|at| at.to_string()).unwrap_or_default();
        let judgement = match self.checkpointed_job() {
            None if self.goes_back => {
                Judgement::new(Verdict::Compatible, "this is the script that wrote the checkpoint")
            }
            None => Judgement::new(
                Verdict::Unknown,
                "a reset was begun and not finished, and the script that wrote the checkpoint is not in this clone",
            ),
            Some(old) => sql::judge(old, self.wanted_job(), &place),
        };
        match judgement.verdict {
            Verdict::Incompatible | Verdict::Unknown if self.goes_back => Judgement::new(
                Verdict::Unknown,
                "this goes back to the script that ran before, whose checkpoint the job may still have",
            ),
            _ => judgement,
        }
    }

    fn fields(&self) -> Vec<FieldChange> {
        let config = self.live.config();
        let clusters = self.readiness.clusters.iter().flat_map(|clusters| clusters.iter());
        let cluster = clusters
            .filter(|cluster| Some(&cluster.id) == self.live.deployment.cluster_id.as_ref())
            .map(|cluster| cluster.name.as_str())
            .next();
        let changes_state = match (self.state, self.phase) {
            (RunState::Running, phase) => matches!(phase, Phase::Halted | Phase::Undeployed),
            (RunState::Stopped, phase) => phase == Phase::Up,
            (RunState::Undeployed, phase) => phase != Phase::Undeployed,
        };
        let flag = |set: bool| Some(if set { "true" } else { "false" });
        let status = self.live.status().to_string().to_lowercase();
        [
            (self.takes_over(), "project", Some(self.stamp.project.as_str()), Some(self.inputs.project_name())),
            (changes_state, "state", Some(&status), Some(self.state.name())),
            (self.resizes, "size", config.size.as_deref(), self.wanted.size()),
            (
                self.moves,
                "flinkCluster",
                cluster.or(self.live.deployment.cluster_id.as_deref()),
                self.wanted.cluster.as_deref(),
            ),
            (
                config.generate_tables != self.wanted.generate_tables(),
                "generateTables",
                flag(config.generate_tables),
                flag(self.wanted.generate_tables()),
            ),
        ]
        .into_iter()
        .filter(|(changes, ..)| *changes)
        .map(|(_, field, from, to)| FieldChange {
            field: field.to_owned(),
            from: from.map(str::to_owned),
            to: to.map(str::to_owned),
        })
        .collect()
    }

    fn is_edited_by_hand(&self) -> bool {
        let adopted = self.inputs.project.adopted.deployments.get(&self.live.deployment.uid);
        let is_known = self.stamp.sql == self.live.hash || adopted.is_some_and(|adopted| adopted.sql == self.live.hash);
        self.sql_changes && !(is_known && self.stamp.generated_tables == self.live.config().generate_tables)
    }

    /// Down, although Git wants it up, has always wanted that, and has no change under way.
    fn is_halted_unasked(&self, discards: bool) -> bool {
        let has_change = self.must_save() || self.resizes || self.moves || discards;
        let is_down = matches!(self.live.status(), Status::Stopping | Status::Stopped | Status::Undeployed);
        is_down && self.state == RunState::Running && self.stamp.run == RunState::Running && !has_change
    }

    fn drift(&self, discards: bool) -> Option<String> {
        let drift = if self.is_edited_by_hand() {
            "its SQL was edited by hand"
        } else if self.is_halted_unasked(discards) {
            if self.has_checkpoint() { "it was stopped outside this plan" } else { "it was reset, or never started" }
        } else if self.phase == Phase::Up && self.state != RunState::Running && self.stamp.run == self.state {
            "it was started by hand"
        } else {
            return None;
        };
        Some(drift.to_owned())
    }

    /// Why the steps may not run.
    fn obstacle(&self, judgement: Option<&Judgement>, discards: bool, plan: &DeploymentPlan) -> Option<Diagnostic> {
        let name = plan.name();
        let block = |rule, message: String| Diagnostic::new(rule, message).at(self.wanted.location());
        let needs_consent = self.has_checkpoint() && !discards && (self.moves || self.state == RunState::Undeployed);
        if self.stamp.version > stamp::VERSION {
            return Some(block(Rule::NewerStamp, format!("{name} has a stamp of version {}", self.stamp.version)));
        }
        if self.takes_over() && !self.inputs.overrides.take_over {
            return Some(block(Rule::OtherProject, format!("{name} belongs to the project `{}`", self.stamp.project)));
        }
        if self.phase == Phase::Unknown && (!plan.steps.is_empty() || self.state != RunState::Running) {
            return Some(block(Rule::Busy, format!("{name} is busy: its status is `{}`", self.live.status())));
        }
        if let Some(drift) = self.protected_drift(discards, &name) {
            return Some(drift.at(self.wanted.location()));
        }
        if needs_consent {
            let cause = if self.moves { "moving it to another cluster" } else { "`state: undeployed`" };
            let message = format!("{name} would lose its checkpoint, which {cause} discards");
            return Some(block(Rule::NeedsConsent, message).hint(self.consent_hint("discardState", "to accept that")));
        }

        let judgement = judgement.filter(|_| {
            !discards && !self.goes_back && !self.is_tried() && self.wanted.on_incompatible != OnIncompatible::Try
        })?;
        let at = judgement.span.and_then(|span| self.wanted.map.locate(span)).unwrap_or_else(|| self.wanted.location());
        let afresh = self.consent_hint("discardState", "to start afresh");
        match judgement.verdict {
            Verdict::Incompatible => Some(
                Diagnostic::new(Rule::IncompatibleEdit, format!("{name} would not resume: {}", judgement.reason))
                    .at(at)
                    .hint(afresh),
            ),
            Verdict::Unknown if self.wanted.protected => {
                let hint = format!("{}\n{afresh}", self.consent_hint("tryResume", "to try it, with rollback"));
                Some(
                    Diagnostic::new(Rule::UnknownVerdict, format!("{name} may not resume: {}", judgement.reason))
                        .at(at)
                        .hint(hint),
                )
            }
            Verdict::Compatible | Verdict::Stale | Verdict::Unknown => None,
        }
    }

    /// An unrelated merge must not undo the night's fix.
    fn protected_drift(&self, discards: bool, name: &str) -> Option<Diagnostic> {
        if !self.wanted.protected || self.inputs.overrides.overwrite_drift {
            return None;
        }
        let selection = format!("--app {} --env {}", self.wanted.app.short_name(), self.wanted.environment);
        if self.is_edited_by_hand() {
            let hint = format!(
                "keep the edit with `flinkform import {selection} --update`, or undo it with `flinkform apply {selection} --overwrite-drift`"
            );
            return Some(Diagnostic::new(Rule::Drift, format!("the SQL of {name} was edited by hand")).hint(hint));
        }
        let is_ours_to_finish =
            self.is_recent() && self.inputs.commit.is_some_and(|commit| self.stamp.commit.as_ref() == Some(&commit.id));
        (self.is_halted_unasked(discards) && !is_ours_to_finish).then(|| {
            let hint = format!("bring it up with `flinkform apply {selection} --overwrite-drift`, or keep it down with `state: stopped`");
            Diagnostic::new(Rule::Drift, format!("{name} is {}, perhaps by somebody's choice", self.live.status())).hint(hint)
        })
    }

    fn consent_hint(&self, key: &str, purpose: &str) -> String {
        let (file, environment) = (&self.wanted.app.document.0.path, &self.wanted.environment);
        match self.inputs.observed.source {
            Source::Platform => format!("{purpose}, add `{key}: {}` under `{environment}` in {file}", self.token),
            Source::Revision { .. } => format!("{purpose}, add the `{key}` line that `flinkform plan` prints"),
        }
    }

    fn cautions(&self, verdict: Option<Verdict>, is_blocked: bool) -> Vec<String> {
        let mut cautions = Vec::new();
        if verdict == Some(Verdict::Incompatible) && !is_blocked {
            cautions.push(
                "the resume is tried anyway; a platform that ignores unmatched state comes up Running without it"
                    .to_owned(),
            );
        }
        if let Some(old) = self
            .checkpointed_job()
            .filter(|old| verdict.is_some() && old.generate_tables && self.readiness.stamped_catalog.is_some())
        {
            let regenerated = sql::judge(old, Job { catalog: self.catalog(), ..old }, &|_| "the old script".to_owned());
            if matches!(regenerated.verdict, Verdict::Incompatible | Verdict::Unknown) {
                cautions.push(format!(
                    "no rollback is possible: any save takes up the topics' new schemas, and then {}",
                    regenerated.reason
                ));
            }
        }
        cautions
    }

    /// A job that is not up may never have run its script, so the stamp's word stands.
    fn last_run(&self) -> Option<Version> {
        let own = Version { sql: self.live.hash.clone(), commit: self.stamp.commit.clone() };
        let is_running_well = *self.live.status() == Status::Running && !self.live.health.is_failing();
        if is_running_well || self.goes_back { Some(own) } else { self.stamp.previous.clone().or(Some(own)) }
    }

    fn fallbacks(&self, steps: &[Step]) -> Vec<Fallback> {
        let config = self.live.config();
        let restamp = |sql: &str, commit: Option<&String>, generated_tables| Stamp {
            deployment: self.live.deployment.uid.clone(),
            commit: commit.cloned(),
            sql: sql.to_owned(),
            generated_tables,
            lineage: self.live.lineage(),
            pending_reset: false,
            reset_by_policy: false,
            run: RunState::Running,
            ..self.stamp.clone()
        };
        // Where the job as found is all that was tried, trying it again is no way back.
        let changes_it = !matches!(steps, [] | [Step::Wait | Step::Resume] | [Step::Stop, Step::Resume])
            && (self.has_checkpoint() || self.sql_changes);
        let is_unproven =
            self.is_mid_reset && self.stamp.previous.as_ref().is_some_and(|previous| previous.sql != self.live.hash);
        let as_found = (changes_it && !is_unproven).then(|| Fallback {
            config: config.clone(),
            stamp: restamp(&self.stamp.sql, self.stamp.commit.as_ref(), config.generate_tables),
        });
        let may_be_unproven = self.phase != Phase::Up || self.is_recent();
        let previous = self
            .live
            .previous
            .as_ref()
            .filter(|previous| may_be_unproven && previous.script.hash != self.wanted.script.hash)
            .map(|previous| {
                let commit = self.stamp.previous.as_ref().and_then(|version| version.commit.as_ref());
                let stamp = Stamp {
                    previous: None,
                    dirty: false,
                    ..restamp(&previous.script.hash, commit, previous.generate_tables)
                };
                let config = JobConfig {
                    sql: stamp.on_top_of(&previous.script.text),
                    generate_tables: previous.generate_tables,
                    size: config.size.clone(),
                };
                Fallback { config, stamp }
            });
        as_found.into_iter().chain(previous).collect()
    }

    fn notices(&self, plan: &DeploymentPlan) -> Vec<Diagnostic> {
        let manifest = self.wanted.manifest();
        let is_live = matches!(self.inputs.observed.source, Source::Platform);
        let tokens = [("discardState", &manifest.discard_state), ("tryResume", &manifest.try_resume)];
        let stale = tokens
            .into_iter()
            .filter(|(_, token)| is_live && token.is_some() && !self.accepts(token.as_ref()))
            .map(|(key, _)| {
                Diagnostic::new(
                    Rule::StaleToken,
                    format!("`{key}` no longer matches {}, so it does nothing", plan.name()),
                )
                .at(self.wanted.location_of_key(key))
                .hint(format!("remove the line; to renew it for the job as it is now, write `{key}: {}`", self.token))
            });
        let is_unwell = plan.steps.is_empty() && (self.live.health.is_failing() || self.phase == Phase::Unknown);
        let unwell = is_unwell.then(|| {
            let status = self
                .live
                .health
                .job_status
                .clone()
                .filter(|_| self.phase == Phase::Up)
                .unwrap_or_else(|| self.live.status().to_string());
            Diagnostic::new(Rule::Unhealthy, format!("{} reads `{status}`", plan.name())).at(self.wanted.location())
        });
        stale.chain(unwell).chain(self.unconfirmed(plan)).collect()
    }

    fn unconfirmed(&self, plan: &DeploymentPlan) -> Vec<Diagnostic> {
        let is_standard = |size: &&str| STANDARD_SIZES.iter().any(|known| known.eq_ignore_ascii_case(size));
        let size = self.wanted.size().filter(|size| self.resizes && !is_standard(size)).map(|size| {
            let message = format!(
                "`{size}` is no standard size, and the platform checks it only once {} is stopped",
                plan.name()
            );
            Diagnostic::new(Rule::Unconfirmed, message)
                .hint(format!("the standard sizes are {}", STANDARD_SIZES.join(", ")))
        });
        let topics = self.catalog().topics().iter().filter(|_| self.must_save() && self.wanted.generate_tables());
        let schemas = topics.filter(|(_, schema)| schema.has_newer_version).map(|(topic, _)| {
            let message = format!(
                "`{topic}` has a newer schema than {} pins, and the platform may generate its table from either",
                self.wanted.environment
            );
            Diagnostic::new(Rule::Unconfirmed, message)
                .hint("the checks and the verdict go by the pinned one; pin the newest to be sure")
        });
        size.into_iter().chain(schemas).map(|notice| notice.at(self.wanted.location())).collect()
    }
}
