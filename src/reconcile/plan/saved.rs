//! A plan in a file.
//!
//! The file holds no script, so it can hold no secret. It holds fingerprints: apply works the plan
//! out again, and goes on only if every change that was saved still has the same one.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use super::{Action, DeploymentPlan, Draft, Overrides, TopicPlan};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::project::Selection;
use crate::sql::Judge;

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 64 * 1024 * 1024;

/// What a plan was asked for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub selection: Selection,
    pub overrides: Overrides,
    /// Read this commit, not the working tree.
    pub revision: Option<String>,
    pub base: Option<String>,
    #[serde(default, skip_serializing_if = "Judge::is_model")]
    pub judge: Judge,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedPlan {
    saved_plan_version: u64,
    pub request: Request,
    /// The platform that the plan is for.
    platform: String,
    /// By `app`, `app in environment` or `topic name in environment`, for everything that was to change.
    fingerprints: BTreeMap<String, String>,
}

impl SavedPlan {
    pub fn new(plan: &Draft, request: Request, platform: &str) -> Self {
        let apps = plan
            .applications
            .iter()
            .filter(|app| app.action != Action::None)
            .map(|app| (app.app.clone(), app.fingerprint()));
        let deployments =
            plan.deployments().filter(|plan| plan.action != Action::None).map(|plan| (plan.name(), plan.fingerprint()));
        let topics =
            plan.topics.iter().filter(|plan| plan.action != Action::None).map(|plan| (plan.name(), plan.fingerprint()));
        Self {
            saved_plan_version: VERSION,
            request,
            platform: platform.to_owned(),
            fingerprints: apps.chain(deployments).chain(topics).collect(),
        }
    }

    pub fn read(file: impl Read) -> anyhow::Result<Self> {
        const NOT_A_PLAN: &str = "this is not a plan that `flinkform plan --out` wrote";
        let json: serde_json::Value =
            serde_json::from_reader(BufReader::new(file.take(MAX_BYTES))).context(NOT_A_PLAN)?;
        match json["savedPlanVersion"].as_u64().context(NOT_A_PLAN)? {
            VERSION => serde_json::from_value(json).context(NOT_A_PLAN),
            other => bail!("the plan has format version {other}, and this release reads {VERSION}; upgrade flinkform"),
        }
    }

    /// Narrows `fresh` to the changes that were saved, or refuses if any of them has moved on.
    pub fn confine(&self, fresh: &mut Draft, platform: &str) -> anyhow::Result<()> {
        if self.platform != platform {
            bail!("the plan was made for {}, not for {platform}; nothing was changed", self.platform);
        }
        let now = Self::new(fresh, self.request.clone(), platform).fingerprints;
        let stale: Vec<&String> = self
            .fingerprints
            .iter()
            .filter(|(name, saved)| now.get(*name) != Some(saved))
            .map(|(name, _)| name)
            .collect();
        if !stale.is_empty() {
            let down = fresh.deployments().filter(|plan| plan.is_found_down() && stale.contains(&&plan.name()));
            let bring_up = |plan: &DeploymentPlan| {
                let command = fresh.command.narrowed_to(&plan.app, Some(&plan.environment));
                format!("\nNOT RUNNING: {}; next: {command}", plan.name())
            };
            let outages: String = down.map(bring_up).collect();
            let names = crate::base::text::quoted_list(stale);
            bail!(
                "the plan is stale: the platform or the repository has changed for {names}; nothing was written, so plan again{outages}"
            );
        }
        for app in &mut fresh.applications {
            let left_out =
                app.leave_out(|plan| plan.action != Action::None && !self.fingerprints.contains_key(&plan.name()));
            let down = left_out.iter().filter(|plan| plan.is_found_down());
            fresh.diagnostics.extend(down.map(|plan| plan.left_down_by("the saved plan")));
            if !self.fingerprints.contains_key(&app.app) {
                app.leave_itself_out();
            }
        }
        let unsaved = Diagnostic::new(Rule::Failed, "the saved plan does not have this change").hint("plan again");
        let is_saved =
            |topic: &TopicPlan| topic.action == Action::None || self.fingerprints.contains_key(&topic.name());
        fresh.leave_out_topics(is_saved, |needed| needed.block(unsaved.clone()));
        Ok(())
    }
}
