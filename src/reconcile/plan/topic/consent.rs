//! `accept: TOKEN`: the consent to one change that may lose records or break readers.

use std::collections::BTreeSet;

use super::differences::COMPACTED;
use super::model::{TopicPlan, TopicStep};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text::digest;
use crate::project::DesiredTopic;
use crate::reconcile::observe::Source;
use crate::reconcile::observe::topics::ObservedTopic;
use crate::reconcile::plan::Inputs;
use crate::reconcile::topic_note::TopicNote;
use crate::sql::Part;

/// Gives the plan its token, and blocks it if a risk is not accepted.
pub fn require(inputs: Inputs, desired: &DesiredTopic, observed: &ObservedTopic, plan: &mut TopicPlan) {
    // The platform may refuse a version in which flinkform sees no risk, so every change of a config has a token.
    let changes_config = observed.config.is_some() && plan.steps.contains(&TopicStep::Config);
    if !changes_config && plan.risks.is_empty() {
        return;
    }
    let given = desired.declared.tokens(&desired.environment);
    let mut given = given.iter().map(|(token, _)| token);
    match &inputs.observed.source {
        Source::Platform => {
            let token = token(desired, observed, changes_config);
            plan.is_accepted = given.any(|given| *given == token);
            plan.token = Some(token);
        }
        Source::Revision { tokens } => plan.is_accepted = given.any(|given| !tokens.contains(given)),
    }
    if plan.risks.is_empty() || plan.is_accepted {
        return;
    }

    let path = &desired.declared.document.file.path;
    let place =
        if changes_config { format!("under `{}` in {path}", desired.environment) } else { format!("to {path}") };
    let hint = match &plan.token {
        Some(token) => format!("to go ahead, add `accept: {token}` {place}"),
        None => format!("to go ahead, add `accept` {place}, with the token that `flinkform plan` prints"),
    };
    plan.block(Diagnostic::new(Rule::RiskyTopicChange, "the change may lose records or break readers").hint(hint));
}

/// It leaves out the present compaction, so that it still holds when a run is cut after that write.
/// A change of compaction alone is one write for all environments, and has one token.
fn token(desired: &DesiredTopic, observed: &ObservedTopic, changes_config: bool) -> String {
    let mut change = vec![desired.name().to_owned(), desired.declared.manifest.compacted.to_string()];
    if let Some(config) = observed.config.as_ref().filter(|_| changes_config) {
        change.push(desired.environment.clone());
        change.extend(
            [config.retention, desired.retention()]
                .map(|retention| retention.map(|known| known.to_string()).unwrap_or_default()),
        );
        for part in Part::BOTH {
            change.push(observed.pinned.of(part).as_ref().map(|version| version.uid.clone()).unwrap_or_default());
            change.push(desired.contents.of(part).essence());
        }
    }
    // Where somebody has undone the change by hand, the token that is still in the file must not make it again.
    let notes = observed.definition.iter().flat_map(TopicNote::all_on);
    let spent: BTreeSet<String> = notes.flat_map(|(_, note)| note.spent_tokens).collect();
    loop {
        let token = format!("tp-{}", digest(&change, 8));
        if !spent.contains(&token) {
            return token;
        }
        change.push(token);
    }
}

/// `plans` are those of one topic. Its compaction changes in all of them or in none.
pub fn share_blocks_of_compaction(plans: &mut [TopicPlan]) {
    let changes_compaction =
        |plan: &TopicPlan| plan.fields.iter().any(|change| change.field == COMPACTED && change.from.is_some());
    let Some(blocked) = plans.iter().find(|plan| plan.blocked.is_some() && changes_compaction(plan)) else { return };
    let message =
        format!("its compaction changes in every environment at once, and it is blocked in {}", blocked.environment);
    let reason = Diagnostic::new(Rule::RiskyTopicChange, message).hint("get it through there too");
    for plan in plans.iter_mut().filter(|plan| changes_compaction(plan)) {
        plan.block(reason.clone());
    }
}

/// `plans` are those of one topic. A token at the top of its file may be for an environment that is not among them.
pub fn stale_tokens(plans: &[TopicPlan]) -> Vec<Diagnostic> {
    let mut notices = Vec::new();
    let is_wanted = |token: &String| plans.iter().any(|plan| plan.token.as_ref() == Some(token));
    for desired in plans.iter().filter_map(|plan| Some(&plan.target.as_ref()?.desired)) {
        let environments = &desired.declared.manifest.environments;
        let own = usize::from(environments.get(&desired.environment).is_some_and(|own| own.accept.is_some()));
        let judged = if plans.iter().filter(|plan| plan.target.is_some()).count() == environments.len() {
            usize::MAX
        } else {
            own
        };
        for (token, place) in desired.declared.tokens(&desired.environment).into_iter().take(judged) {
            if !is_wanted(&token) {
                let message = format!(
                    "`accept: {token}` matches no change to the topic `{}`, so it does nothing",
                    desired.name()
                );
                notices.push(Diagnostic::new(Rule::StaleToken, message).at(place).hint("remove it"));
            }
        }
    }
    notices
}
