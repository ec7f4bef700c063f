//! What people have done to the job outside Git.

use super::Edit;
use crate::diagnostic::{Diagnostic, Rule};
use crate::platform::{Phase, Status};
use crate::project::manifest::RunState;

impl Edit<'_> {
    pub(super) fn drift(&self, discards: bool) -> Option<String> {
        let drift = if self.is_edited_by_hand() {
            "its SQL was edited by hand"
        } else if self.is_halted_unasked(discards) {
            if self.has_checkpoint() { "it was stopped outside this plan" } else { "it was reset, or never started" }
        } else if self.phase == Phase::Up && self.state != RunState::Running && self.stamp.run == self.state {
            "it was started by hand"
        } else {
            return None;
        };
        Some(drift.to_owned())
    }

    /// An unrelated merge must not undo the night's fix.
    pub(super) fn protected_drift(&self, discards: bool, name: &str) -> Option<Diagnostic> {
        if !self.wanted.protected || self.inputs.overrides.overwrite_drift {
            return None;
        }
        let selection = format!("--app {} --env {}", self.wanted.app.short_name(), self.wanted.environment);
        if self.is_edited_by_hand() {
            let hint = format!(
                "keep the edit with `flinkform import {selection} --update`, or undo it with `flinkform apply {selection} --overwrite-drift`"
            );
            return Some(Diagnostic::new(Rule::Drift, format!("the SQL of {name} was edited by hand")).hint(hint));
        }
        let is_ours_to_finish =
            self.is_recent() && self.inputs.commit.is_some_and(|commit| self.stamp.commit.as_ref() == Some(&commit.id));
        (self.is_halted_unasked(discards) && !is_ours_to_finish).then(|| {
            let hint = format!("bring it up with `flinkform apply {selection} --overwrite-drift`, or keep it down with `state: stopped`");
            Diagnostic::new(Rule::Drift, format!("{name} is {}, perhaps by somebody's choice", self.live.status())).hint(hint)
        })
    }

    fn is_edited_by_hand(&self) -> bool {
        let adopted = self.inputs.project.adopted.deployments.get(&self.live.deployment.uid);
        let is_known = self.stamp.sql == self.live.hash || adopted.is_some_and(|adopted| adopted.sql == self.live.hash);
        self.sql_changes && !(is_known && self.stamp.generated_tables == self.live.config().generate_tables)
    }

    /// Down, although Git wants it up, has always wanted that, and has no change under way.
    fn is_halted_unasked(&self, discards: bool) -> bool {
        let has_change = self.must_save() || self.resizes || self.moves || discards;
        let is_down = matches!(self.live.status(), Status::Stopping | Status::Stopped | Status::Undeployed);
        is_down && self.state == RunState::Running && self.stamp.run == RunState::Running && !has_change
    }
}
