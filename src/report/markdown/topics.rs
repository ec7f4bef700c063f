//! The changes to topics: a row for each topic, and what there is to say besides.

use std::fmt::Write;

use indexmap::IndexMap;
use itertools::Itertools;

use super::budget::Budget;
use super::escape::{cell, code};
use super::remarks::as_sentence;
use super::table::REVIEW_BYTES;
use crate::reconcile::plan::{Plan, Review, TopicPlan};
use crate::report::{topics, wording};

/// The table, and the changes that it shows.
pub fn table(plan: &Plan, budget: &mut Budget) -> (String, Vec<Review>) {
    let notable = plan.topics.iter().filter(|topic| topic.is_notable()).collect_vec();
    let has_change = |name: &&String| notable.iter().any(|topic| topic.environment == **name);
    let environments = plan.environments.iter().filter(has_change).collect_vec();
    let (mut rows, mut shown) = (String::new(), Vec::new());
    for of_one_topic in notable.chunk_by(|one, other| one.topic == other.topic) {
        let mut row = format!("| {} |", cell(&of_one_topic[0].topic));
        for environment in &environments {
            let here = of_one_topic.iter().find(|topic| topic.environment == **environment);
            _ = write!(row, " {} |", here.map(|topic| change(topic)).unwrap_or_default());
        }
        if budget.try_spend(row.len() + 1 + REVIEW_BYTES * of_one_topic.len()) {
            _ = writeln!(rows, "{row}");
            shown.extend(of_one_topic.iter().map(|topic| topic.review()));
        } else {
            budget.dropped += 1;
        }
    }
    if rows.is_empty() {
        return (rows, shown);
    }
    let titles: String = environments.iter().map(|name| format!(" {} |", cell(name))).collect();
    (format!("| Topic |{titles}\n|---|{}\n{rows}\n", "---|".repeat(environments.len())), shown)
}

fn change(plan: &TopicPlan) -> String {
    let action = if plan.blocked.is_some() { "⛔ blocked" } else { plan.action.name() };
    let fields = plan.fields.iter().map(|change| cell(&wording::field(change).1)).join(", ");
    let mut parts = vec![if fields.is_empty() { action.to_owned() } else { format!("{action}: {fields}") }];
    if plan.is_accepted && !plan.risks.is_empty() {
        parts.push("🔥 **risk accepted**".to_owned());
    }
    if let Some(app) = plan.awaited_app() {
        parts.push(format!("⏳ waits for {}", cell(app)));
    }
    parts.join(" · ")
}

/// Items of a list, for the topics that `is_picked` picks.
pub fn remarks(plan: &Plan, is_picked: impl Fn(&TopicPlan) -> bool) -> Vec<String> {
    items(plan, |topic| {
        if !is_picked(topic) {
            return Vec::new();
        }
        let mut sentences = topic.risks.clone();
        sentences.extend(topics::readers(topic).map(|readers| format!("it is read by {readers}")));
        sentences.extend(topic.cautions.iter().cloned());
        if let Some(reason) = topic.blocked.as_ref().filter(|reason| !plan.lists(reason)) {
            let place = reason.location.as_ref().map(|at| format!(" at {at}")).unwrap_or_default();
            sentences.insert(0, format!("`{}`{place}: {}", reason.rule.code(), reason.message));
            sentences.push(reason.advice().to_owned());
        }
        sentences
    })
}

pub fn schema_changes(plan: &Plan) -> Vec<String> {
    items(plan, |topic| topic.schema_changes.clone()).into_iter().map(|item| item + "\n").collect()
}

/// What holds for a topic in several environments is said once.
fn items(plan: &Plan, sentences_of: impl Fn(&TopicPlan) -> Vec<String>) -> Vec<String> {
    let mut environments_by_sentence: IndexMap<(&str, String), Vec<&str>> = IndexMap::new();
    for topic in plan.topics.iter().filter(|topic| topic.is_notable()) {
        for sentence in sentences_of(topic) {
            environments_by_sentence.entry((&topic.topic, sentence)).or_default().push(&topic.environment);
        }
    }
    let mut by_place: IndexMap<(&str, Vec<&str>), Vec<String>> = IndexMap::new();
    for ((topic, sentence), environments) in environments_by_sentence {
        by_place.entry((topic, environments)).or_default().push(as_sentence(&sentence));
    }
    let item = |((topic, environments), sentences): ((&str, Vec<&str>), Vec<String>)| {
        let separator = if sentences.len() > 1 { "\n  - " } else { " " };
        let environments = environments.into_iter().map(code).join(", ");
        format!("- The topic {} in {environments}:{separator}{}\n", code(topic), sentences.join(separator))
    };
    by_place.into_iter().map(item).collect()
}
