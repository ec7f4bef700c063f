//! Never an older commit over a newer one.

use super::lifecycle::consent::Ground;
use super::{Action, Checkpoint, DeploymentPlan, Draft, Inputs, MainBranch, Step};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::project::Relation;

pub fn guard(inputs: Inputs, plan: &mut Draft) {
    let commits = &inputs.history.commits;
    let short = |commit: &str| commit.chars().take(8).collect::<String>();
    let with =
        |wanted: Relation| commits.iter().filter(move |(_, relation)| **relation == wanted).map(|(commit, _)| commit);
    if let Some(first) = with(Relation::Unrelated).next() {
        let others = with(Relation::Unrelated).count() - 1;
        let others = if others == 0 { String::new() } else { format!(" (and {others} more)") };
        let message =
            format!("the platform runs commit {}{others}, which is not in the history of this one", short(first));
        plan.diagnostics.push(Diagnostic::new(Rule::UnknownCommit, message).hint(how_to_get_commit(inputs)));
    }
    if inputs.overrides.allow_older {
        return;
    }

    let newer = with(Relation::Descendant).next().map(|commit| {
        Diagnostic::new(
            Rule::OlderCommit,
            format!("commit {} is already applied, and is newer than this one", short(commit)),
        )
    });
    for topic in plan.topics.iter_mut().filter(|topic| topic.action != Action::None) {
        if let Some(reason) = &newer {
            topic.blocked = None;
            topic.block(reason.clone());
        }
    }
    for app in &mut plan.applications {
        let changes = app.action != Action::None || app.deployments.iter().any(|plan| plan.action != Action::None);
        if changes && let Some(reason) = &newer {
            // No token helps with that, so it comes before any other reason.
            for deployment in app.deployments.iter_mut().filter(|plan| plan.action != Action::None) {
                deployment.blocked = None;
            }
            app.block(reason);
        }
        for deployment in &mut app.deployments {
            if let Some(reason) = doubt_about_discarding(inputs, deployment) {
                deployment.block(reason);
                app.action = if app.action == Action::Delete { Action::None } else { app.action };
            }
        }
    }
}

fn how_to_get_commit(inputs: Inputs) -> &'static str {
    if inputs.history.is_shallow {
        "fetch the whole history (`git fetch --unshallow`, or `fetch-depth: 0`)"
    } else {
        "it is of another branch, such as a hot fix; fetch and merge that, so as not to undo it"
    }
}

/// What cannot be undone needs more proof that this commit is the present wish.
fn doubt_about_discarding(inputs: Inputs, plan: &DeploymentPlan) -> Option<Diagnostic> {
    let deletes = plan.action == Action::Delete;
    if !deletes && plan.checkpoint() != Checkpoint::Discarded {
        return None;
    }
    let (name, history) = (plan.name(), inputs.history);
    let (spared, anyway) = if deletes { ("is not pruned", "prune") } else { ("keeps its checkpoint", "discard") };
    let doubt = |message: String, advice: &str| {
        let hint = format!("{advice}, or {anyway} it anyway with `--allow-older`");
        Some(Diagnostic::new(Rule::OlderCommit, message).hint(hint))
    };
    if deletes && history.is_behind_main {
        return doubt(
            format!("{name} {spared}, because the main branch has moved past this commit"),
            "apply the newest commit",
        );
    }
    let objection = match history.of(&plan.app, &plan.environment).main_branch {
        MainBranch::Agrees => None,
        MainBranch::TookItBack => Some("has taken this change back"),
        MainBranch::Unreadable => Some("has moved on, and this clone finds no such job there"),
    };
    if let Some(objection) = objection {
        return doubt(format!("{name} {spared}, because the main branch {objection}"), "apply the newest commit");
    }
    let stamp = plan.live.as_ref()?.stamp.as_ref()?;
    let saved_by = stamp.commit.as_ref().filter(|commit| history.commits.get(*commit) == Some(&Relation::Unrelated))?;
    // A shallow clone knows no other commit, so for an edit that alone is no reason.
    let replaced_commit = stamp.previous.as_ref().and_then(|previous| previous.commit.as_ref());
    let has_replaced_ours = inputs.commit.is_some_and(|ours| replaced_commit == Some(&ours.id));
    let is_by_policy =
        plan.steps.iter().any(|step| matches!(step, Step::Reset(consent) if consent.ground() == Ground::Policy));
    let is_protected = inputs.project.manifest.environments.get(&plan.environment).is_some_and(|found| found.protected);
    if deletes || has_replaced_ours || is_by_policy && is_protected && !history.is_shallow {
        let message =
            format!("{name} was deployed by commit {saved_by:.8}, which is not in this history and may be newer");
        return doubt(message, how_to_get_commit(inputs));
    }
    None
}
