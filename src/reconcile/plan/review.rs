//! `--only-reviewed`: applies a change only if a merged pull request showed its target.

use std::collections::HashMap;

use super::{Action, AppPlan, DeploymentPlan, Draft, TopicPlan};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text::digest;

/// That a reviewer saw this target for this subject. Comments store both digests.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Review {
    pub subject: String,
    pub target: String,
}

impl DeploymentPlan {
    /// A review approves the target, whichever steps lead there.
    pub fn review(&self) -> Review {
        Review { subject: digest([&self.app, &self.environment], 8), target: self.target_key() }
    }
}

impl AppPlan {
    pub fn review(&self) -> Review {
        Review { subject: digest([&self.app], 8), target: self.target_key() }
    }
}

impl Draft {
    /// The reviews that the plan's writes need.
    pub fn needed_reviews(&self) -> Vec<Review> {
        let apps = self.applications.iter().filter(|app| app.acts()).map(AppPlan::review);
        let deployments = self.deployments().filter(|plan| !plan.steps.is_empty()).map(DeploymentPlan::review);
        let topics = self.topics.iter().filter(|plan| !plan.steps.is_empty()).map(TopicPlan::review);
        apps.chain(deployments).chain(topics).collect()
    }

    /// `latest` has the target that was last shown for each subject. An earlier one does not count,
    /// or a push could bring it back unseen.
    pub fn keep_to_reviewed(&mut self, latest: &HashMap<String, String>, hint: Option<&str>) {
        let unreviewed = |review: Review, name: String| {
            let diagnostic =
                Diagnostic::new(Rule::NotReviewed, format!("no merged pull request showed this change to {name}"));
            (latest.get(&review.subject) != Some(&review.target))
                .then(|| diagnostic.maybe_hint(hint.map(str::to_owned)))
        };
        for topic in self.topics.iter_mut().filter(|plan| !plan.steps.is_empty()) {
            if let Some(reason) = unreviewed(topic.review(), format!("the {}", topic.name())) {
                topic.block(reason);
            }
        }
        for app in &mut self.applications {
            for deployment in app.deployments.iter_mut().filter(|plan| !plan.steps.is_empty()) {
                if let Some(reason) = unreviewed(deployment.review(), deployment.name()) {
                    deployment.block(reason);
                }
            }
            let own = if app.acts() { unreviewed(app.review(), app.app.clone()) } else { None };
            match (app.action, own) {
                (Action::Update, own) => app.blocked = app.blocked.take().or(own),
                (_, Some(reason)) => app.block(&reason),
                (Action::Delete, None) if app.deployments.iter().any(|plan| plan.blocked.is_some()) => {
                    app.action = Action::None
                }
                (_, None) => super::application::withhold_if_pointless(app),
            }
        }
    }
}
