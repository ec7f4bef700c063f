//! The sentences that the terminal and the pull request share.

use itertools::Itertools;

use crate::base::text::{count, length_of_time};
use crate::reconcile::plan::{
    Action, AppPlan, Checkpoint, DeploymentPlan, Fallback, FallbackScript, FallbackStart, FieldChange, Plan, Step,
};
use crate::sql::replay::Memory;
use crate::sql::{Judge, Judgement};

pub fn symbol(action: Action) -> &'static str {
    match action {
        Action::None => "·",
        Action::Create => "+",
        Action::Update => "~",
        Action::Replace => "-/+",
        Action::Delete => "-",
    }
}

pub fn app_headline(app: &AppPlan) -> &'static str {
    if app.blocked.is_some() {
        return "is blocked";
    }
    match app.action {
        Action::Create => "will be registered",
        Action::Delete => "will be deleted",
        Action::None | Action::Update | Action::Replace => "will be updated, with no restart",
    }
}

/// What happens to the job, following its name.
pub fn headline(plan: &DeploymentPlan) -> &'static str {
    let discards = plan.checkpoint() == Checkpoint::Discarded;
    if plan.blocked.is_some() {
        return "is blocked";
    }
    if plan.on_hold {
        return "differs from Git, and is on hold";
    }
    if plan.orphaned {
        return "is no longer in the repository, and stays until `--prune`";
    }
    if plan.awaited().next().is_some() {
        return if discards {
            "will wait for a grant; once that is approved, its checkpoint is discarded"
        } else {
            "will wait for a grant, and is left as it is until then"
        };
    }
    if plan.awaited_time().is_some() {
        return if discards {
            "will wait for its start time; once that is safely past, its checkpoint is discarded"
        } else {
            "will wait for its start time, and is left as it is until then"
        };
    }
    if plan.awaited_environment().is_some() {
        return if discards {
            "will wait for an earlier environment; once the SQL has settled there, its checkpoint is discarded"
        } else {
            "will wait for an earlier environment, and is left as it is until then"
        };
    }
    if plan.awaited_topic().is_some() {
        return if discards {
            "will wait for a topic; once that is changed, its checkpoint is discarded"
        } else {
            "will wait for a topic, and is left as it is until then"
        };
    }
    match plan.action {
        Action::Create if plan.brings_up() => "will be deployed and started",
        Action::Create => "will be deployed, and not started",
        Action::Delete if discards => "will be deleted, and its checkpoint discarded",
        Action::Delete => "will be deleted",
        Action::Replace if discards => "will move to another cluster, and its checkpoint is discarded",
        Action::Replace => "will move to another cluster",
        Action::Update | Action::None => update_headline(plan),
    }
}

fn update_headline(plan: &DeploymentPlan) -> &'static str {
    let has = |step| plan.steps.contains(&step);
    let discards = plan.checkpoint() == Checkpoint::Discarded;
    if discards && plan.brings_up() {
        "will start afresh, and its checkpoint is discarded"
    } else if discards {
        "will be reset, and its checkpoint discarded"
    } else if plan.restarts() {
        "will restart from its checkpoint"
    } else if has(Step::Resume) {
        "will resume from its checkpoint"
    } else if has(Step::Start) {
        "will be started"
    } else if has(Step::Stop) {
        "will be stopped, and keeps its checkpoint"
    } else if has(Step::Wait) && plan.live.as_ref().is_some_and(|live| live.health.is_failing()) {
        "keeps restarting, and will be watched"
    } else if has(Step::Wait) {
        "is coming up, and will be watched"
    } else if plan.steps.iter().all(|step| step.is_preparation()) {
        "will get its grants, with no restart"
    } else {
        "will be saved; the change takes effect when it next starts"
    }
}

pub fn field(change: &FieldChange) -> (Action, String) {
    let FieldChange { field, from, to } = change;
    let show =
        |value: &String| if value.is_empty() || value.contains('\n') { format!("{value:?}") } else { value.clone() };
    match (from, to) {
        (Some(from), Some(to)) => (Action::Update, format!("{field}: {} -> {}", show(from), show(to))),
        (Some(from), None) => (Action::Delete, format!("{field}: {}", show(from))),
        (None, to) => (Action::Create, format!("{field}: {}", to.as_ref().map(show).unwrap_or_default())),
    }
}

pub fn steps(plan: &DeploymentPlan) -> String {
    plan.steps.iter().map(|step| step.name()).join(", ")
}

/// What apply goes back to if the job does not come up, in the order that it tries.
pub fn fallbacks(plan: &DeploymentPlan) -> Vec<String> {
    if plan.steps.is_empty() {
        return Vec::new();
    }
    let start = match (plan.recovery.afresh, plan.checkpoint()) {
        (Some(_), Checkpoint::None) => ", started afresh",
        (Some(_), Checkpoint::Kept | Checkpoint::Discarded) => ", started afresh once the checkpoint is gone",
        (None, _) => "",
    };
    let describe = |fallback: &Fallback| {
        let time = fallback.from_start_time.as_ref().map(|(start, _)| start_of_fallback(*start)).unwrap_or_default();
        let time = if fallback.as_it_was.config.generate_tables && !plan.recovery.own_topics.is_empty() {
            format!("{time}, saved with the schemas that it had of the project's topics")
        } else {
            time
        };
        match &fallback.script {
            FallbackScript::AsFound => format!("back to the SQL and size that it has now{start}{time}"),
            FallbackScript::Previous { commit: Some(commit) } => {
                format!("back to the SQL of commit {commit:.8}{start}{time}")
            }
            FallbackScript::Previous { commit: None } => format!("back to the SQL that it had before{start}{time}"),
        }
    };
    plan.recovery.fallbacks.iter().map(describe).collect()
}

fn start_of_fallback(FallbackStart { time, memory }: FallbackStart) -> String {
    match memory {
        Memory::None => format!(", from {time}"),
        Memory::Bounded { lookback } => format!(", from {time} with its own lookback of {}", length_of_time(lookback)),
        Memory::Unbounded { .. } => format!(", from {time} and without the history before it"),
    }
}

pub fn downstream(plan: &DeploymentPlan) -> String {
    const SHOWN: usize = 10;
    let rest = if plan.downstream.len() > SHOWN { ", and others" } else { "" };
    format!("{}{rest}", plan.downstream.iter().take(SHOWN).join(", "))
}

pub fn is_notable(app: &AppPlan) -> bool {
    let is_only_sign_of_block = app.blocked.is_some() && !app.deployments.iter().any(DeploymentPlan::is_notable);
    app.action != Action::None || is_only_sign_of_block
}

/// The closing count.
pub fn summary(plan: &Plan) -> String {
    let mut sentences = vec![main_count(plan)];
    let remarks = deployment_counts(plan);
    if !remarks.is_empty() {
        sentences.push(format!("{remarks}."));
    }
    let discards = plan.deployments().filter(|plan| plan.checkpoint() == Checkpoint::Discarded).count();
    if discards > 0 {
        sentences.push(format!("{} will be discarded.", count(discards, "checkpoint")));
    }
    let applications = application_counts(plan);
    if !applications.is_empty() {
        sentences.push(format!("Applications: {applications}."));
    }
    let topics = list_without_zeros(&super::topics::counts(plan));
    if !topics.is_empty() {
        sentences.push(format!("Topics: {topics}."));
    }
    if plan.left_out > 0 {
        let differences = count(plan.left_out, "difference");
        sentences.push(format!("{differences} from Git that this change does not touch left out."));
    }
    sentences.join(" ")
}

fn main_count(plan: &Plan) -> String {
    if !plan.has_work() && plan.blocks().next().is_none() {
        return if plan.has_errors() { "No plan could be made." } else { "No changes." }.to_owned();
    }
    let acting =
        |action: Action| plan.deployments().filter(|plan| plan.action == action && !plan.steps.is_empty()).count();
    let created = acting(Action::Create);
    let changed = acting(Action::Update) + acting(Action::Replace);
    let deleted = acting(Action::Delete);
    format!("Plan: {created} to create, {changed} to change, {deleted} to delete.")
}

fn deployment_counts(plan: &Plan) -> String {
    let counted = |holds: fn(&DeploymentPlan) -> bool| plan.deployments().filter(|plan| holds(plan)).count();
    let is_blocked_alone =
        |app: &&AppPlan| app.blocked.is_some() && app.deployments.iter().all(|plan| plan.blocked.is_none());
    let blocked = counted(|plan| plan.blocked.is_some()) + plan.applications.iter().filter(is_blocked_alone).count();
    list_without_zeros(&[
        (counted(DeploymentPlan::restarts), "to restart"),
        (counted(|plan| plan.awaited().next().is_some()), "waiting for a grant"),
        (counted(|plan| plan.awaited_time().is_some()), "waiting for a start time"),
        (counted(|plan| plan.awaited_environment().is_some()), "waiting for an earlier environment"),
        (counted(|plan| plan.only_awaited_topic().is_some()), "waiting for a topic"),
        (blocked, "blocked"),
        (counted(|plan| plan.on_hold && plan.differs()), "on hold"),
        (counted(|plan| plan.orphaned), "left to prune"),
    ])
}

fn application_counts(plan: &Plan) -> String {
    let acting = |action: Action| plan.applications.iter().filter(|app| app.acts() && app.action == action).count();
    list_without_zeros(&[
        (acting(Action::Create), "to register"),
        (acting(Action::Update), "to update"),
        (acting(Action::Delete), "to delete"),
    ])
}

fn list_without_zeros(counts: &[(usize, &str)]) -> String {
    counts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}")).join(", ")
}

pub const OFFLINE: &str = "No live plan was made: this compares two revisions, so it cannot see drift, pending grants or what the platform lacks.";

pub fn verdict(judgement: &Judgement) -> String {
    match judgement.judged_by {
        Judge::Model => judgement.verdict.name().to_owned(),
        Judge::Flink => format!("{} (rehearsed on Flink)", judgement.verdict.name()),
    }
}
