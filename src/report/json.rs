//! The JSON that programs read. A field, once released, stays.

use serde_json::{Value, json};

use super::diff::{Layout, sql_diff};
use super::page::Page;
use crate::base::diagnostic::Diagnostic;
use crate::base::secrets::redact;
use crate::reconcile::apply::Ending;
use crate::reconcile::plan::{AppPlan, DeploymentPlan, Plan, Replay, TopicPlan};
use crate::sql::Retention;

pub const FORMAT_VERSION: u32 = 1;
/// The one member that is masked already.
const SQL_DIFF: &str = "sqlDiff";

pub fn page(mut value: Value) -> Page {
    redact_strings(&mut value);
    Page::escaped(inert(&format!("{value:#}\n")))
}

/// Read back, it has the same strings; printed, they are no commands to a CI runner or a terminal.
pub(super) fn inert(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for character in json.replace("##", "#\\u0023").chars() {
        if super::page::visible(character) == character {
            inert.push(character);
        } else {
            inert.push_str(&format!("\\u{:04x}", u32::from(character)));
        }
    }
    inert
}

fn redact_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(redact_strings),
        Value::Object(members) => {
            for (key, member) in members {
                if key != SQL_DIFF {
                    redact_strings(member);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

pub fn diagnostics(all: &[Diagnostic]) -> Value {
    json!({ "formatVersion": FORMAT_VERSION, "diagnostics": all.iter().map(diagnostic).collect::<Value>() })
}

fn diagnostic(diagnostic: &Diagnostic) -> Value {
    let at = diagnostic.location.as_ref();
    let advice = diagnostic.advice();
    json!({
        "severity": diagnostic.severity,
        "code": diagnostic.rule.code(),
        "message": diagnostic.message,
        "file": at.map(|at| &at.file.path),
        "line": at.map(|at| at.line()),
        "column": at.map(|at| at.column()),
        "hint": if advice.is_empty() { None } else { Some(advice) },
    })
}

pub fn plan(plan: &Plan) -> Value {
    json!({
        "formatVersion": FORMAT_VERSION,
        "project": plan.project,
        "commit": plan.commit.as_ref().map(|commit| &commit.id),
        "dirty": plan.commit.as_ref().is_some_and(|commit| commit.dirty),
        "offline": plan.offline,
        "applications": plan.applications.iter().map(application).collect::<Value>(),
        "deployments": plan.deployments().map(|own| deployment(own, plan.offline)).collect::<Value>(),
        "topics": plan.topics.iter().map(topic).collect::<Value>(),
        "leftOut": plan.left_out,
        "diagnostics": plan.all_diagnostics().iter().map(diagnostic).collect::<Value>(),
    })
}

fn application(plan: &AppPlan) -> Value {
    json!({
        "app": plan.app,
        "action": plan.action,
        "fields": plan.fields,
        "blocked": plan.blocked.as_ref().map(|reason| &reason.message),
    })
}

fn topic(plan: &TopicPlan) -> Value {
    let blocked = plan.blocked.as_ref();
    json!({
        "topic": plan.topic,
        "environment": plan.environment,
        "action": plan.action,
        "token": plan.token,
        "steps": plan.steps.iter().map(|step| step.name()).collect::<Value>(),
        "blocked": blocked.map(|reason| &reason.message),
        "blockedBy": blocked.map(|reason| reason.rule.code()),
        "waitingForApp": plan.awaited_app(),
        "orphaned": plan.orphaned,
        "fields": plan.fields,
        "schemaChanges": plan.schema_changes,
        "risks": plan.risks,
        "readers": plan.readers,
        "cautions": plan.cautions,
    })
}

fn deployment(plan: &DeploymentPlan, offline: bool) -> Value {
    let blocked = plan.blocked.as_ref();
    // Offline, the status is only what the earlier revision asked for.
    let status = if offline { None } else { plan.status() };
    json!({
        "app": plan.app,
        "environment": plan.environment,
        "action": plan.action,
        "status": status.map(ToString::to_string),
        "token": plan.token,
        "steps": plan.steps.iter().map(|step| step.name()).collect::<Value>(),
        "fallbacks": super::wording::fallbacks(plan),
        "state": plan.checkpoint(),
        "restarts": plan.restarts(),
        "resume": plan.resume,
        "blocked": blocked.map(|reason| &reason.message),
        "blockedBy": blocked.map(|reason| reason.rule.code()),
        "waitingFor": plan.awaited().map(|grant| grant.topic.name.as_str()).collect::<Value>(),
        "waitingUntil": plan.awaited_time().map(|time| time.to_string()),
        "waitingForEnvironment": plan.awaited_environment().map(|after| &after.environment),
        "waitingForTopic": plan.awaited_topic(),
        "drift": plan.drift.is_some(),
        "held": plan.on_hold,
        "orphaned": plan.orphaned,
        "fields": plan.fields,
        "resetCost": plan.reset_cost,
        "replay": plan.replay.as_ref().map(replay),
        "assumptions": plan.assumptions,
        "cautions": plan.cautions,
        "nextApply": plan.next_apply,
        "downstream": plan.downstream,
        SQL_DIFF: sql_diff(plan, Layout::Exact),
    })
}

fn replay(replay: &Replay) -> Value {
    json!({
        "memory": replay.memory.name(),
        "lookbackSeconds": replay.memory.lookback().map(|lookback| lookback.as_millis().div_ceil(1000) as u64),
        "retentionSeconds": replay.retention.and_then(Retention::length).map(|length| length.as_secs()),
        "complete": replay.is_complete,
    })
}

/// The plan, and what became of it.
pub fn result(applied: &Plan, endings: &[Ending]) -> Value {
    let mut result = plan(applied);
    result["results"] = endings.iter().map(ending).collect();
    result
}

fn ending(ending: &Ending) -> Value {
    json!({
        "app": ending.app(),
        "topic": ending.topic(),
        "environment": ending.environment,
        "action": ending.action,
        "outcome": ending.outcome,
        "state": ending.checkpoint,
        "down": ending.is_down,
        "downtimeSeconds": ending.downtime.map(|downtime| (downtime.as_secs_f64() * 1000.0).round() / 1000.0),
        "message": ending.message,
        "next": ending.next,
    })
}
