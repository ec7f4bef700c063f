//! Plans one deployment that the repository wants.

use std::sync::Arc;

use super::lifecycle::Case;
use super::lifecycle::decision::Decision;
use super::lifecycle::trials::trials;
use super::replay::{FreshStart, Predecessor, Topics};
use super::{
    Action, Bookkeeping, DeploymentPlan, DiscardConsent, FieldChange, Inputs, Lineage, Step, Target, TopicUse,
    prerequisites,
};
use crate::base::diagnostic::Diagnostic;
use crate::base::text::digest;
use crate::project::manifest::RunState;
use crate::project::{DesiredDeployment, Need};
use crate::reconcile::observe::{Live, ObservedApp, Readiness, Source};
use crate::reconcile::receipt::{self, Mark, Receipt};
use crate::reconcile::stamp::{self, Stamp};
use crate::sql::Catalog;

pub fn plan(
    inputs: Inputs,
    wanted: &DesiredDeployment,
    observed: &ObservedApp,
    notices: &mut Vec<Diagnostic>,
) -> DeploymentPlan {
    let shared = observed.deployments.get(&wanted.environment);
    let live = shared.map(Arc::as_ref);
    let nothing_read = Readiness::default();
    let readiness = observed.readiness.get(&wanted.environment).unwrap_or(&nothing_read);
    let mut plan = DeploymentPlan {
        app: wanted.app.short_name().to_owned(),
        environment: wanted.environment.clone(),
        live: shared.cloned(),
        target: Some(target(inputs, wanted, live, readiness)),
        bookkeeping: bookkeeping(inputs, wanted, live),
        declared_topics: declared_topics(inputs, wanted),
        ..DeploymentPlan::default()
    };
    if let Some(notice) = wanted.awaited_promotion() {
        notices.push(notice);
        return DeploymentPlan { bookkeeping: None, awaits_promotion: true, ..plan };
    }
    // An error says what the script lacks. A diff, a verdict or grants for the rest would only mislead.
    if !wanted.is_whole && live.is_none_or(|live| live.hash != wanted.script.hash) {
        let action = if live.is_some() { Action::Update } else { Action::Create };
        return DeploymentPlan { action, ..plan };
    }
    let decision = match live {
        Some(live) => Case::new(inputs, wanted, live, readiness).plan(&mut plan, notices),
        None => Decision::Create,
    };
    if decision == Decision::Create {
        create(wanted, live, readiness, &mut plan);
        plan.trials = trials(inputs.project, wanted, |_| None);
        if wanted.start.is_some() && plan.steps.contains(&Step::Start) {
            let script = wanted.job_script(readiness.catalog.as_ref().unwrap_or(Catalog::empty()));
            let first_start = FreshStart::new(inputs, wanted, Topics::of(inputs, wanted, readiness), script);
            plan.replay = Some(first_start.replay());
            first_start.add_assumptions(&mut plan);
            first_start.guard(&Predecessor::None, &mut plan);
        }
    }
    prerequisites::add(inputs, wanted, observed, readiness, &mut plan, notices);

    if plan.action == Action::None && !plan.steps.is_empty() {
        plan.action = Action::Update;
    }
    if wanted.manifest().hold {
        plan.on_hold = true;
        plan.do_nothing();
    }
    if plan.blocked.is_some() {
        plan.steps.clear();
    }
    plan
}

pub fn declared_topics(inputs: Inputs, wanted: &DesiredDeployment) -> Vec<TopicUse> {
    let topics = &inputs.observed.topics;
    let used =
        |need: &Need| Some(TopicUse { topic: topics.name_for(need, &wanted.environment)?.clone(), role: need.role });
    wanted.needs.iter().filter_map(used).collect()
}

/// A deployment without SQL was left by a run that was cut short, and is finished.
fn create(wanted: &DesiredDeployment, unfinished: Option<&Live>, readiness: &Readiness, plan: &mut DeploymentPlan) {
    let clusters = readiness.clusters.as_deref().unwrap_or_default();
    plan.steps = match unfinished {
        None => vec![Step::Deployment],
        Some(live)
            if crate::reconcile::observe::is_elsewhere(wanted, live, clusters)
                && live.status() == &crate::platform::Status::Undeployed =>
        {
            vec![Step::Delete(DiscardConsent::nothing_to_lose()), Step::Deployment]
        }
        Some(_) => Vec::new(),
    };
    // Somebody may have erased the SQL of a stopped job, whose checkpoint then still counts.
    let has_checkpoint = unfinished.is_some_and(|live| live.status().phase() == crate::platform::Phase::Halted);
    plan.steps.push(Step::Save(Lineage::New));
    let state = wanted.manifest().state;
    if state == RunState::Running {
        plan.steps.push(if has_checkpoint { Step::Resume } else { Step::Start });
    }
    plan.action = Action::Create;
    plan.sql_changes = true;

    let fields = [
        ("size", wanted.size()),
        ("flinkCluster", wanted.cluster.as_deref()),
        ("generateTables", wanted.generate_tables().then_some("true")),
        ("state", (state != RunState::Running).then_some(state.name())),
    ];
    let set = |(field, value): (&str, Option<&str>)| {
        Some(FieldChange { field: field.to_owned(), from: None, to: Some(value?.to_owned()) })
    };
    plan.fields = fields.into_iter().filter_map(set).collect();
}

fn bookkeeping(inputs: Inputs, wanted: &DesiredDeployment, live: Option<&Live>) -> Option<Bookkeeping> {
    let properties = wanted.app.manifest.properties.as_ref();
    let key_is_the_users = properties.is_some_and(|all| all.contains_key(&receipt::key(&wanted.environment)));
    if !inputs.project.manifest.receipts || key_is_the_users || !matches!(inputs.observed.source, Source::Platform) {
        return None;
    }
    let receipt = Receipt {
        project: Mark::of([inputs.project_name()]),
        folder: inputs.folder_mark(),
        script: Mark::of_script(&wanted.script.hash, wanted.generate_tables()),
        lineage: live.map(|live| receipt::lineage_mark(&live.lineage())).unwrap_or_default(),
        commit: inputs.commit.map(|commit| commit.id.clone()),
        run: wanted.manifest().state,
        planned_at: inputs.observed.now,
        adoption: live.and_then(|live| live.adoption),
        ..Receipt::default()
    };
    Some(Bookkeeping {
        receipt,
        project: inputs.project_name().to_owned(),
        is_in_sync: false,
        is_script_unproven: true,
        script_edited_by_hand: None,
    })
}

fn target(inputs: Inputs, wanted: &DesiredDeployment, live: Option<&Live>, readiness: &Readiness) -> Target {
    let manifest = wanted.manifest();
    let generate_tables = wanted.generate_tables();
    let stamp = Stamp {
        version: stamp::VERSION,
        project: inputs.project_name().to_owned(),
        commit: inputs.commit.map(|commit| commit.id.clone()),
        dirty: inputs.commit.is_some_and(|commit| commit.dirty),
        source: wanted.source().origin.pin().map(|pin| pin.commit.clone()),
        sql: wanted.script.hash.clone(),
        generated_tables: generate_tables,
        lineage: live.map(Live::lineage).unwrap_or_default(),
        run: manifest.state,
        saved_at: inputs.observed.now,
        schemas: readiness.schema_versions(generate_tables),
        folder: Some(inputs.folder_mark()),
        ..Stamp::default()
    };
    let topics = &wanted.app.manifest.topics;
    let settings = serde_json::json!([
        generate_tables,
        wanted.size().map(str::to_uppercase),
        wanted.cluster,
        manifest.state,
        manifest.discard_state,
        manifest.try_resume,
        wanted.on_incompatible,
        topics.consume,
        topics.produce,
    ]);
    Target {
        environment_uid: inputs
            .observed
            .site
            .environments
            .get(&wanted.environment)
            .map(|found| found.uid.clone())
            .unwrap_or_default(),
        script: Arc::clone(&wanted.script),
        generate_tables,
        size: wanted.size().map(str::to_owned),
        cluster: wanted.cluster.clone(),
        state: manifest.state,
        stamp,
        digest: digest([&wanted.script.hash, &settings.to_string()], 32),
    }
}
