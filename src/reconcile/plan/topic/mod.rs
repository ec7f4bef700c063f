//! Plans the topics that the project declares.
//!
//! Invariant: no step deletes, and nothing is planned for a topic of another group.

mod consent;
mod differences;
mod jobs;
mod model;
mod order;

use self::differences::{COMPACTED, Comparison, DESCRIPTION};
pub use self::differences::{DEFAULT_PARTITIONS, DEFAULT_RETENTION};
use self::jobs::JobsOfTopics;
pub use self::model::{Reach, TopicPlan, TopicStep, TopicTarget};
pub use self::order::TopicUse;
use super::{Action, Draft, Inputs};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::platform::{Cleanup, ConfigSettings};
use crate::project::topics::KeyAndValue;
use crate::project::{DesiredTopic, TopicWish};
use crate::reconcile::observe::topics::{ObservedTopic, SchemaStanding};
use crate::reconcile::topic_note::TopicNote;
use crate::sql::{Part, Retention};

/// The jobs must be planned already.
pub fn add(inputs: Inputs, draft: &mut Draft) {
    let mut plans = Vec::new();
    let jobs = JobsOfTopics::new(inputs, draft);
    let mut notices = Vec::new();
    for ((topic, environment), wish, observed) in inputs.observed.topics.iter() {
        let mut plan = TopicPlan { topic: topic.clone(), environment: environment.clone(), ..TopicPlan::default() };
        let unknown = match (wish, observed) {
            (TopicWish::NotPromoted(notice), _) => {
                notices.push(notice.clone());
                continue;
            }
            (TopicWish::Broken(mistake), _) => Some(mistake.clone()),
            (TopicWish::Desired(_), Some(Err(error))) => {
                Some(Diagnostic::new(Rule::Unreadable, format!("the topic `{topic}` could not be read: {error}")))
            }
            (TopicWish::Desired(desired), Some(Ok(observed))) => {
                plan_desired(inputs, desired, observed, &jobs, &mut plan);
                None
            }
            (TopicWish::Desired(_), None) => None,
        };
        if let Some(reason) = unknown {
            plan.reach = Reach::Tables;
            plan.block(reason);
        }
        plans.push(plan);
    }

    let position = |plan: &TopicPlan| inputs.project.manifest.environments.get_index_of(&plan.environment);
    plans.sort_by(|one, other| (&one.topic, position(one)).cmp(&(&other.topic, position(other))));
    for of_one_topic in plans.chunk_by_mut(|one, other| one.topic == other.topic) {
        consent::share_blocks_of_compaction(of_one_topic);
        if !draft.offline {
            notices.extend(consent::stale_tokens(of_one_topic));
        }
    }
    for plan in &mut plans {
        jobs.name_in(plan);
    }
    draft.diagnostics.extend(notices);
    draft.topics = plans;
}

fn plan_desired(
    inputs: Inputs,
    desired: &DesiredTopic,
    observed: &ObservedTopic,
    jobs: &JobsOfTopics,
    plan: &mut TopicPlan,
) {
    let mut comparison = Comparison { desired, observed, plan, obstacles: Vec::new() };
    comparison.compare();
    let obstacles = comparison.obstacles;
    plan.action = match (&observed.config, plan.fields.is_empty()) {
        (None, _) => Action::Create,
        (Some(_), false) => Action::Update,
        (Some(_), true) => Action::None,
    };
    let refusals = [foreign_owner(inputs, desired, observed, plan), unsupported_retention(inputs, desired, plan)];
    plan.risks.extend(jobs.writers_left_behind(plan));
    match refusals.into_iter().flatten().chain(obstacles).chain(jobs.broken_by(plan)).next() {
        Some(reason) => {
            // No token gets it through, so what it would risk is beside the point.
            plan.risks.clear();
            plan.block(reason);
        }
        None => consent::require(inputs, desired, observed, plan),
    }
    if !plan.risks.is_empty() {
        name_readers(observed, plan);
    }
    plan.target = target(inputs, desired, observed, plan);
}

fn name_readers(observed: &ObservedTopic, plan: &mut TopicPlan) {
    let name = |(app, environment): &(String, String)| {
        if *environment == plan.environment { app.clone() } else { format!("{app} in {environment}") }
    };
    match &observed.readers {
        Some(readers) => plan.readers = readers.iter().map(name).collect(),
        None => plan.cautions.push("it could not be read which other applications may read it".to_owned()),
    }
}

fn foreign_owner(
    inputs: Inputs,
    desired: &DesiredTopic,
    observed: &ObservedTopic,
    plan: &TopicPlan,
) -> Option<Diagnostic> {
    let (name, owner) = (desired.name(), &desired.declared.manifest.owner);
    let place = || desired.declared.document.value(&["owner"]);
    let foreign = |message: String| Some(Diagnostic::new(Rule::ForeignTopic, message).at(place()));
    if let Some(definition) = observed.definition.as_ref().filter(|found| !found.is_owned_by(owner)) {
        let holder = definition.owner.as_ref().map_or("no group".to_owned(), |group| format!("`{}`", group.name));
        return foreign(format!("the topic `{name}` belongs to {holder}, not to `{owner}`, so it is never written"));
    }
    if observed.owner.is_none() {
        return Some(Diagnostic::new(Rule::UnknownGroup, format!("the platform has no group `{owner}`")).at(place()));
    }
    for part in Part::BOTH {
        if let Some(SchemaStanding::New(schema, Some(holder))) = observed.desired_schemas.of(part)
            && holder.name != *owner
        {
            let message =
                format!("the schema `{}` belongs to `{}`, so no version is added to it", schema.full_name, holder.name);
            let hint = "have its owner upload this version, or give a new topic's schema another name";
            return Some(
                Diagnostic::new(Rule::ForeignTopic, message)
                    .at(desired.declared.document.value(&[&part.to_string()]))
                    .hint(hint),
            );
        }
    }
    let mut notes = observed.definition.iter().flat_map(TopicNote::all_on);
    let (_, other) = notes
        .find(|(environment, note)| *environment == desired.environment && note.project != inputs.project_name())?;
    if plan.action == Action::None || inputs.overrides.take_over {
        return None;
    }
    let hint = "remove it from one of the two projects; `--take-over` moves it to this one";
    foreign(format!("the topic `{name}` was last changed by the project `{}`", other.project))
        .map(|reason| reason.hint(hint))
}

fn unsupported_retention(inputs: Inputs, desired: &DesiredTopic, plan: &TopicPlan) -> Option<Diagnostic> {
    let asks_for_ever = desired.retention() == Some(Retention::Forever) && plan.steps.contains(&TopicStep::Config);
    if !asks_for_ever || inputs.observed.site.can_keep_records_for_ever() {
        return None;
    }
    let refusal = Diagnostic::new(Rule::ImpossibleTopicChange, "version 16 of the platform has no retention `forever`");
    Some(refusal.at(desired.declared.location_of(&desired.environment, "retention")).hint("write up to `1860d`"))
}

fn target(inputs: Inputs, desired: &DesiredTopic, observed: &ObservedTopic, plan: &TopicPlan) -> Option<TopicTarget> {
    let manifest = &desired.declared.manifest;
    let changes = |field: &str| plan.fields.iter().any(|change| change.field == field);
    let (partitions, retention) = match &observed.config {
        Some(config) => (config.partitions, desired.retention().or(config.retention)),
        None => (desired.partitions().or(Some(DEFAULT_PARTITIONS)), desired.retention().or(Some(DEFAULT_RETENTION))),
    };
    let note = TopicNote {
        project: inputs.project_name().to_owned(),
        commit: inputs.commit.map(|commit| commit.id.clone()),
        spent_tokens: plan.token.clone().filter(|_| plan.is_accepted).into_iter().collect(),
    };
    let environment = inputs.observed.site.environments.get(&desired.environment);
    Some(TopicTarget {
        desired: desired.clone(),
        observed: observed.clone(),
        owner: observed.owner.clone()?,
        environment_uid: environment.map(|found| found.uid.clone()).unwrap_or_default(),
        settings: ConfigSettings { partitions, retention, versions: KeyAndValue::default() },
        cleanup: changes(COMPACTED).then(|| Cleanup::of(manifest.compacted)),
        description: manifest
            .description
            .as_deref()
            .filter(|_| changes(DESCRIPTION))
            .map(|text| text.trim().to_owned()),
        rights_are_in_doubt: observed.definition.is_some() && !inputs.project.has_app_of(&manifest.owner),
        note: inputs.project.manifest.receipts.then_some(note),
    })
}
