//! How records flow between a project's jobs, through the topics that they share.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use aho_corasick::AhoCorasick;
use itertools::Itertools;
use rayon::prelude::*;

use super::desired::DesiredApp;
use super::known_topics::KnownTopics;
use super::load::{App, Project};
use super::resolver::resolve;
use super::script::settings;
use super::selection::Selection;
use super::views::render_with;
use crate::sql::Role;
use crate::sql::naming::{TopicPattern, table_name};

/// The flow in one environment.
#[derive(Default)]
pub struct Flow {
    /// By table name, which is all that a generated table reveals.
    pub topics: BTreeMap<String, Topic>,
    /// The keys in `topics` that each application writes.
    written: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Default)]
pub struct Topic {
    pub name: String,
    pub readers: BTreeSet<String>,
    pub writers: BTreeSet<String>,
}

impl Flow {
    /// By environment.
    pub fn of<'a>(desired: impl IntoIterator<Item = &'a DesiredApp>) -> BTreeMap<String, Self> {
        let mut flows: BTreeMap<String, Self> = BTreeMap::new();
        for deployment in desired.into_iter().flat_map(|app| &app.deployments) {
            let flow = flows.entry(deployment.environment.clone()).or_default();
            let app = deployment.app.short_name();
            for need in &deployment.needs {
                let key = table_name(need.topic.as_written());
                let topic = flow.topics.entry(key.clone()).or_default();
                if topic.name.is_empty() || need.known_name.is_some() {
                    need.known_name.as_deref().unwrap_or(&key).clone_into(&mut topic.name);
                }
                if need.role == Role::Produce {
                    topic.writers.insert(app.to_owned());
                    flow.written.entry(app.to_owned()).or_default().insert(key);
                } else {
                    topic.readers.insert(app.to_owned());
                }
            }
        }
        flows
    }

    /// The part of one environment's flow that lies up to `depth` jobs behind `topics`.
    pub fn behind(
        topics: BTreeSet<String>,
        depth: usize,
        project: &Project,
        environment: &str,
        known_topics: &BTreeMap<String, KnownTopics>,
    ) -> Option<Self> {
        let search = Search { project, environment, known_topics };
        Self::of(&search.jobs_that_mention(topics, depth, |_| true)).remove(environment)
    }

    pub fn written_by(&self, app: &str) -> impl Iterator<Item = &Topic> {
        self.written.get(app).into_iter().flatten().filter_map(|key| self.topics.get(key))
    }

    /// The applications that read these topics, or read what such an application writes. The nearest come first.
    pub fn downstream_of<'a>(&'a self, topics: impl IntoIterator<Item = &'a Topic>) -> impl Iterator<Item = &'a str> {
        let mut queue: VecDeque<_> = topics.into_iter().map(|topic| topic.readers.iter()).collect();
        let mut seen_apps = BTreeSet::new();
        let mut seen_topics = BTreeSet::new();
        std::iter::from_fn(move || {
            loop {
                let Some(app) = queue.front_mut()?.next() else {
                    queue.pop_front();
                    continue;
                };
                if !seen_apps.insert(app) {
                    continue;
                }
                for topic in self.written_by(app) {
                    if seen_topics.insert(&topic.name) {
                        queue.push_back(topic.readers.iter());
                    }
                }
                return Some(app.as_str());
            }
        })
    }
}

/// The jobs outside `selected` that share a topic or a client id with one of them, or lie behind one.
pub(super) fn neighbours(
    project: &Project,
    selected: &[DesiredApp],
    known_topics: &BTreeMap<String, KnownTopics>,
) -> Vec<DesiredApp> {
    if selected.len() == project.apps.len() {
        return Vec::new();
    }
    let names: HashSet<&str> = selected.iter().map(|app| app.app.short_name()).collect();
    let mut found = Vec::new();
    for (environment, jobs) in
        selected.iter().flat_map(|app| &app.deployments).into_group_map_by(|job| &job.environment)
    {
        let ids = jobs.iter().flat_map(|job| &job.script.client_ids).map(|id| id.text.as_str());
        let words = jobs.iter().flat_map(|job| job.sinks()).chain(ids).map_into().collect();
        let search = Search { project, environment, known_topics };
        found.extend(search.jobs_that_mention(words, project.apps.len(), |app| !names.contains(app.short_name())));
    }
    found
}

/// A job can only use a topic that it mentions, so the other scripts need no analysis.
struct Search<'a> {
    project: &'a Project,
    environment: &'a str,
    known_topics: &'a BTreeMap<String, KnownTopics>,
}

impl Search<'_> {
    /// Those that mention one of `words`, then those that mention what they write, and so on, `depth` times.
    fn jobs_that_mention(
        &self,
        mut words: BTreeSet<String>,
        depth: usize,
        is_candidate: impl Fn(&App) -> bool + Sync,
    ) -> Vec<DesiredApp> {
        let Some(known) = self.known_topics.get(self.environment) else { return Vec::new() };
        let pattern = known.pattern_or_stand_in(self.environment);
        let candidates = self.project.apps.par_iter().filter(|app| is_candidate(app));
        let mut unvisited: Vec<_> =
            candidates.filter_map(|app| Some((app.short_name(), self.text_of(app, &pattern)?))).collect();
        let mut visited = Vec::new();
        for _ in 0..depth {
            let spellings = words.iter().flat_map(|word| [table_name(word), table_name(&pattern.kafka_name(word))]);
            let Ok(search) = AhoCorasick::new(spellings) else { break };
            // A Kafka name has a prefix, so only its end is sure to be that of a word.
            let mentions = |text: &str| {
                search.find_overlapping_iter(text).any(|found| !text[found.end()..].starts_with(char::is_alphanumeric))
            };
            let found = unvisited.extract_if(.., |(_, text)| mentions(text));
            let apps: BTreeSet<String> = found.map(|(app, _)| app.to_owned()).collect();
            if apps.is_empty() {
                break;
            }
            let selection = Selection { apps, environments: [self.environment.into()].into() };
            let next = resolve(self.project, &selection, self.known_topics);
            words = next.iter().flat_map(|app| &app.deployments).flat_map(|job| job.sinks()).map_into().collect();
            visited.extend(next);
        }
        visited
    }

    fn text_of(&self, app: &App, pattern: &TopicPattern) -> Option<String> {
        let source = app.sources.get(self.environment)?;
        let settings = settings(self.project, app, &source.origin, self.environment)?;
        let script = render_with(source, &settings, self.environment, pattern).text;
        let listed = app.manifest.topics.consume.iter().chain(&app.manifest.topics.produce).join(" ");
        Some(table_name(&(script + &listed)))
    }
}
