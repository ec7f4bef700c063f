//! What `pull-schemas --check` has found.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::page::{BOLD, GREEN, PLAIN, Page, RED, YELLOW};
use crate::base::text::{count, quoted_list};
use crate::reconcile::pipeline::schema_changes::{AffectedJob, Difference, Effect, TopicChange};
use crate::sql::Role;
use crate::sql::evolution::Breach;

pub fn page(changes: &[TopicChange]) -> Page {
    // What is the same in several environments is said once.
    let mut environments: IndexMap<(&str, String), Vec<&str>> = IndexMap::new();
    for change in changes.iter().sorted_by_key(|change| &change.topic) {
        environments.entry((&change.topic, details(change).as_str().to_owned())).or_default().push(&change.environment);
    }
    let mut page = Page::default();
    for ((topic, details), environments) in environments {
        page.gap().line(YELLOW.bold(), format!("~ topic {topic} in {}", environments.join(", ")));
        page.append(&Page::escaped(details));
    }
    let topics = count(changes.iter().map(|change| &change.topic).unique().count(), "topic");
    let broken = changes.iter().flat_map(|change| &change.jobs).filter(|job| job.breaks()).map(|job| &job.app).unique();
    let summary = match quoted_list(broken) {
        _ if changes.is_empty() => "No saved schema has changed.".to_owned(),
        broken if broken.is_empty() => format!("{topics} changed, and no job breaks. Next: flinkform pull-schemas."),
        broken => format!("{topics} changed, which breaks {broken}. Next: flinkform pull-schemas, and mend the SQL."),
    };
    page.gap().line(BOLD, summary);
    page
}

fn details(change: &TopicChange) -> Page {
    let mut page = Page::default();
    for Difference { message, uses, .. } in &change.differences {
        page.line(PLAIN, format!("    ~ {message}"));
        for of_one_app in uses.chunk_by(|(one, _), (other, _)| one == other) {
            let places = of_one_app.iter().map(|(_, place)| place).join(", ");
            page.line(PLAIN, format!("        used by {} at {places}", of_one_app[0].0));
        }
    }
    for job in &change.jobs {
        let (style, outcome) = if job.breaks() { (RED, "breaks") } else { (GREEN, "goes on") };
        page.put(BOLD, format!("    {} ", job.app)).line(style, outcome);
        for effect in &job.effects {
            page.line(PLAIN, format!("        {}", in_words(effect)));
        }
    }
    page
}

fn in_words(effect: &Effect) -> String {
    match effect {
        Effect::LosesTopic => "it cannot run without the topic".to_owned(),
        Effect::Clashes(Role::Consume, Breach { path, cause, .. }) => {
            format!("as it runs now, it cannot read records of the new version: {} {cause}", Breach::subject(path))
        }
        Effect::Clashes(Role::Produce, Breach { path, cause, .. }) => {
            format!(
                "readers with the new version cannot read the records that it writes: {} {cause}",
                Breach::subject(path)
            )
        }
        Effect::GetsDefault(path) => {
            format!(
                "as it runs now, it does not fail, and takes the default for `{path}` in each record of the new version"
            )
        }
        Effect::OutdatedTable => "until its SQL next changes, its generated table is that of the old topic".to_owned(),
        Effect::Finding(found) => {
            let place = found.location.as_ref().map(|at| format!(" at {at}")).unwrap_or_default();
            let kind = if found.is_error() { "an error" } else { "a warning" };
            format!("its SQL now has {kind}{place}: {}", found.message)
        }
        Effect::ScriptChanges => "its script holds the saved schema, so saving the new one restarts it".to_owned(),
    }
}

pub fn json(changes: &[TopicChange]) -> Value {
    let difference = |Difference { field, message, uses }: &Difference| {
        let uses = uses.iter().map(|(app, at)| json!({ "app": app, "file": at.file.path, "line": at.line() }));
        json!({ "field": field, "message": message, "usedBy": uses.collect::<Value>() })
    };
    let job = |job: &AffectedJob| json!({ "app": job.app, "breaks": job.breaks(), "effects": job.effects.iter().map(in_words).collect::<Value>() });
    let change = |change: &TopicChange| {
        json!({
            "topic": change.topic,
            "environment": change.environment,
            "differences": change.differences.iter().map(difference).collect::<Value>(),
            "jobs": change.jobs.iter().map(job).collect::<Value>(),
        })
    };
    json!({ "formatVersion": super::json::FORMAT_VERSION, "topics": changes.iter().map(change).collect::<Value>() })
}
