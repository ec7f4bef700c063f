//! `--base`: which deployments Git has changed since the merge base.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::baseline::Baseline;
use super::{Workspace, topics};
use crate::base::diagnostic::{Diagnostic, has_errors};
use crate::project::{self, DesiredApp, DesiredDeployment, Project, Selection};
use crate::reconcile::observe::topics::TopicPlace;
use crate::reconcile::plan::{Action, DeploymentPlan, Draft, TopicPlan};

/// An application, and one of its environments or else its own fields.
type Subject = (String, Option<String>);

pub struct Changes {
    subjects: BTreeSet<Subject>,
    pub topics: BTreeSet<TopicPlace>,
    /// The applications that use one of those, whether or not they have changed themselves.
    users_of_topics: BTreeSet<String>,
    /// The topics that the base declares.
    pub once_declared: Vec<TopicPlace>,
    pub doubts: Vec<Diagnostic>,
}

impl Workspace {
    pub(super) fn changes_since(
        &self,
        base: &str,
        project: &Project,
        selection: &Selection,
    ) -> anyhow::Result<Changes> {
        let baseline = Baseline::of(&self.at(&self.merge_base(base)?)?, project)?;
        let apps: BTreeSet<String> =
            touched(&baseline, project).filter(|name| selection.has_app(name)).map(str::to_owned).collect();
        let (earlier, desired) = if apps.is_empty() {
            (Vec::new(), Vec::new())
        } else {
            let selection = Selection { apps, ..selection.clone() };
            (baseline.desired(&selection), project::resolve(project, &selection, &project.known_topics))
        };
        let mut topics = topics::changed(baseline.project.as_ref(), project, selection);
        if !selection.apps.is_empty() {
            let of_selection = project::resolve(project, selection, &project.known_topics);
            topics = &topics & &topics::selected(project, selection, &of_selection, &project.known_topics);
        }
        let uses_changed_topic = |job: &DesiredDeployment| {
            let mut here = topics.iter().filter(|(_, environment)| *environment == job.environment);
            here.any(|(name, _)| job.needs.iter().any(|need| need.topic.matches(name)))
        };
        let users = desired.iter().filter(|app| app.deployments.iter().any(uses_changed_topic));
        let users_of_topics = users.map(|app| app.app.short_name().to_owned()).collect();
        let once_declared = baseline.project.iter().flat_map(|then| topics::declared_places(&then.topics)).collect();

        let (then, now) = (fingerprints(&earlier), fingerprints(&desired));
        let changed = now.keys().chain(then.keys()).filter(|subject| now.get(subject) != then.get(subject)).cloned();
        let broken = desired
            .iter()
            .filter(|app| has_errors(app.diagnostics()))
            .map(|app| (app.app.short_name().to_owned(), None));
        Ok(Changes {
            subjects: changed.chain(broken).collect(),
            topics,
            users_of_topics,
            once_declared,
            doubts: baseline.doubts,
        })
    }
}

/// The applications that are made of other text than before, or do not load. Only these need analysis.
fn touched<'a>(baseline: &'a Baseline, now: &'a Project) -> impl Iterator<Item = &'a str> {
    let comparable = baseline
        .project
        .as_ref()
        .filter(|then| then.document.file == now.document.file && baseline.known_topics == now.known_topics);
    let is_untouched = move |name: &str| {
        comparable.and_then(|then| then.app(name)).zip(now.app(name)).is_some_and(|(then, now)| {
            let has_same_files = then.sources.len() == now.sources.len()
                && then.sources.values().zip(now.sources.values()).all(|(then, now)| then.has_files_of(now));
            then.document.file == now.document.file
                && has_same_files
                && then.tests == now.tests
                && !has_errors(&now.diagnostics)
        })
    };
    let apps = baseline.project.iter().chain([now]).flat_map(|project| &project.apps);
    apps.map(|app| app.short_name()).unique().filter(move |name| !is_untouched(name))
}

fn fingerprints(desired: &[DesiredApp]) -> BTreeMap<Subject, String> {
    let mut fingerprints = BTreeMap::new();
    for DesiredApp { app, deployments } in desired {
        let (name, own) = (app.short_name().to_owned(), &app.manifest);
        let fields = (&own.id, &own.name, &own.owner, &own.viewers, own.is_public(), &own.description, &own.properties);
        fingerprints.insert((name.clone(), None), format!("{fields:?}"));
        for wanted in deployments {
            let manifest = wanted.manifest();
            let job = (
                &wanted.script.hash,
                wanted.generate_tables(),
                wanted.size(),
                &wanted.cluster,
                &own.topics,
                &wanted.project,
            );
            let policy = (
                manifest.state,
                manifest.hold,
                wanted.start,
                &manifest.discard_state,
                &manifest.try_resume,
                wanted.protected,
                wanted.on_incompatible,
                wanted.policy.on_stale,
                &wanted.after,
            );
            fingerprints.insert((name.clone(), Some(wanted.environment.clone())), format!("{job:?}{policy:?}"));
        }
    }
    fingerprints
}

impl Changes {
    pub fn apps(&self) -> BTreeSet<String> {
        self.subjects.iter().map(|(app, _)| app).chain(&self.users_of_topics).cloned().collect()
    }

    /// Takes out of `plan` what Git has not changed, and counts it. A job that a cut run left down stays in.
    pub fn narrow(&self, plan: &mut Draft) {
        for app in &mut plan.applications {
            let name = app.app.clone();
            let is_changed =
                |environment: Option<&String>| self.subjects.contains(&(name.clone(), environment.cloned()));
            let left_out = app.leave_out(|deployment| {
                let finishes_cut_run = deployment.was_cut_short && deployment.is_found_down();
                !is_changed(Some(&deployment.environment)) && !finishes_cut_run
            });
            plan.left_out += left_out.iter().filter(|deployment| deployment.is_notable()).count();
            let is_missing = |deployment: &DeploymentPlan| deployment.should_run() && deployment.live.is_none();
            for down in left_out.iter().filter(|deployment| deployment.is_found_down() || is_missing(deployment)) {
                plan.diagnostics.push(down.left_down_by("`--base`"));
            }
            let is_needed = app.action == Action::Create && !app.deployments.is_empty();
            if app.action != Action::None && !is_changed(None) && !is_needed {
                app.leave_itself_out();
                plan.left_out += 1;
            }
        }
        let is_changed = |topic: &TopicPlan| self.topics.contains(&(topic.topic.clone(), topic.environment.clone()));
        plan.left_out += plan.leave_out_topics(is_changed, |_| {});
    }
}
