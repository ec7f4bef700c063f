//! Which of the declared topics a command is about, and which the repository has dropped.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::Workspace;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::platform::{self, Client};
use crate::project::topics::DeclaredTopics;
use crate::project::{self, DesiredApp, Flow, KnownTopics, Project, Selection, TopicWish};
use crate::reconcile::observe::Observed;
use crate::reconcile::observe::topics::TopicPlace;
use crate::reconcile::plan::{Draft, TopicPlan};
use crate::reconcile::topic_note::TopicNote;
use crate::sql::Role;
use crate::sql::naming::table_name;

/// With `--app`, those that its jobs use. One that they only read goes with its writer, if the project has one.
pub fn selected(
    project: &Project,
    selection: &Selection,
    desired: &[DesiredApp],
    known_topics: &BTreeMap<String, KnownTopics>,
) -> BTreeSet<TopicPlace> {
    let mut places = BTreeSet::new();
    for (environment, wishes) in &project.topic_wishes {
        if !selection.has_environment(environment) || wishes.0.is_empty() {
            continue;
        }
        let mut names = wishes.0.keys().collect_vec();
        if !selection.apps.is_empty() {
            let jobs = desired.iter().flat_map(|app| &app.deployments).filter(|job| job.environment == *environment);
            let roles: HashMap<String, Vec<Role>> = jobs
                .flat_map(|job| &job.needs)
                .map(|need| (table_name(need.topic.as_written()), need.role))
                .into_group_map();
            names.retain(|name| roles.contains_key(&table_name(name)));
            let only_read: BTreeSet<String> = names
                .iter()
                .map(|name| table_name(name))
                .filter(|table| !roles[table].contains(&Role::Produce))
                .collect();
            if !only_read.is_empty()
                && let Some(flow) = Flow::behind(only_read.clone(), 1, project, environment, known_topics)
            {
                let has_writer = |table: &String| flow.topics.get(table).is_some_and(|topic| !topic.writers.is_empty());
                names.retain(|name| !(only_read.contains(&table_name(name)) && has_writer(&table_name(name))));
            }
        }
        places.extend(names.into_iter().map(|name| (name.clone(), environment.clone())));
    }
    places
}

pub fn wishes_at(project: &Project, places: BTreeSet<TopicPlace>) -> Vec<(TopicPlace, TopicWish)> {
    let with_wish = |place: TopicPlace| {
        let wish = project.topic_wish(&place.0, &place.1)?.clone();
        Some((place, wish))
    };
    places.into_iter().filter_map(with_wish).collect()
}

/// Those of the selected environments that `now` wants otherwise than `then` did, or has mistakes in.
pub fn changed(then: Option<&Project>, now: &Project, selection: &Selection) -> BTreeSet<TopicPlace> {
    let mut places = BTreeSet::new();
    for (environment, wishes) in now.topic_wishes.iter().filter(|(name, _)| selection.has_environment(name)) {
        for (name, wish) in &wishes.0 {
            let is_same = match (then.and_then(|then| then.topic_wish(name, environment)), wish) {
                (Some(TopicWish::Desired(then)), TopicWish::Desired(now)) => then.digest() == now.digest(),
                (Some(TopicWish::NotPromoted(_)), TopicWish::NotPromoted(_)) => true,
                _ => false,
            };
            if !is_same {
                places.insert((name.clone(), environment.clone()));
            }
        }
    }
    places
}

pub fn declared_places(topics: &DeclaredTopics) -> Vec<TopicPlace> {
    let mut places = Vec::new();
    for topic in topics.valid() {
        places.extend(
            topic.manifest.environments.keys().map(|environment| (topic.name().to_owned(), environment.clone())),
        );
    }
    places
}

/// Reports those among `once_declared` that the project has no wish for.
pub fn add_dropped(draft: &mut Draft, project: &Project, selection: &Selection, once_declared: Vec<TopicPlace>) {
    let is_dropped = |(name, environment): &TopicPlace| {
        selection.apps.is_empty()
            && selection.has_environment(environment)
            && project.topic_wish(name, environment).is_none()
    };
    let dropped: BTreeSet<TopicPlace> = once_declared.into_iter().filter(is_dropped).collect();
    for (topic, places) in &dropped.iter().chunk_by(|(topic, _)| topic) {
        let environments = places.map(|(_, environment)| environment).collect_vec();
        let message = format!(
            "the repository no longer declares the topic `{topic}` in {}; it stays there, with its records",
            environments.iter().join(", ")
        );
        let properties = environments.iter().map(|environment| format!("`{}`", TopicNote::key(environment))).join(", ");
        let hint =
            format!("declare it again, or in the UI delete the topic or remove {properties} from its properties");
        draft.diagnostics.push(Diagnostic::new(Rule::DroppedTopic, message).hint(hint));
    }
    let orphan = |(topic, environment)| TopicPlan { topic, environment, orphaned: true, ..TopicPlan::default() };
    draft.topics.extend(dropped.into_iter().map(orphan));
}

/// Where the project has left its notes, on the topics of the groups that own its declared ones.
pub async fn noted_places(
    client: &Client,
    project: &Project,
    observed: &Observed,
) -> platform::Result<Vec<TopicPlace>> {
    let owners = observed.topics.iter().filter_map(|(_, _, found)| found?.as_ref().ok()?.owner.as_ref());
    let mut places = Vec::new();
    for owner in owners.map(|group| &group.uid).unique() {
        for topic in client.topics_of_group(owner).await? {
            let ours = TopicNote::all_on(&topic).filter(|(_, note)| note.project == project.manifest.project);
            places.extend(ours.map(|(environment, _)| (topic.name.clone(), environment.to_owned())));
        }
    }
    Ok(places)
}

impl Workspace {
    /// What was declared before the last change to the project. This costs no request, so it also tells of the last
    /// topic that a project drops.
    pub(super) fn places_before_last_change(&self) -> Vec<TopicPlace> {
        let before = match &self.commit {
            Some(commit) if commit.dirty => Some(commit.id.clone()),
            Some(commit) => self.history.earlier(&commit.id, 2).into_iter().nth(1),
            None => None,
        };
        let topics = before.and_then(|commit| project::load_topics(&*self.history.tree(&commit).ok()?));
        topics.as_ref().map(declared_places).unwrap_or_default()
    }
}
