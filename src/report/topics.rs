//! The sentences about topics that the terminal and the pull request share.

use itertools::Itertools;

use crate::reconcile::plan::{Action, Plan, TopicPlan};

/// What happens to the topic, following its name.
pub fn headline(plan: &TopicPlan) -> &'static str {
    match plan.action {
        _ if plan.blocked.is_some() => "is blocked",
        _ if plan.is_waiting() => "will wait for a job that writes it, and is left as it is until then",
        Action::Create => "will be created",
        Action::Update | Action::None | Action::Replace | Action::Delete => "will be changed",
    }
}

/// `None` unless the change has a risk. An account may not be shown private applications, so no list is sure to be whole.
pub fn readers(plan: &TopicPlan) -> Option<String> {
    match plan.readers.as_slice() {
        _ if plan.risks.is_empty() => None,
        [] => Some("no application that this plan can see".to_owned()),
        readers => Some(format!("at least {}", readers.iter().map(|name| format!("`{name}`")).join(", "))),
    }
}

pub fn counts(plan: &Plan) -> [(usize, &'static str); 4] {
    let counted = |holds: fn(&TopicPlan) -> bool| plan.topics.iter().filter(|topic| holds(topic)).count();
    [
        (counted(|topic| topic.acts() && topic.action == Action::Create), "to create"),
        (counted(|topic| topic.acts() && topic.action == Action::Update), "to change"),
        (counted(TopicPlan::is_waiting), "waiting for a job"),
        (counted(|topic| topic.blocked.is_some()), "blocked"),
    ]
}
