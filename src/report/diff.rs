//! The change to a deployment's SQL, line by line.

use std::time::Duration;

use similar::TextDiff;

use crate::plan::DeploymentPlan;
use crate::secrets::redact;
use crate::source::unix_lines;

/// After this, the diff is still right but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// A unified diff without file names. Secrets are masked first, so a hunk cannot cut one from its key.
pub fn sql_diff(plan: &DeploymentPlan) -> Option<String> {
    let new = &plan.target.as_ref().filter(|_| plan.sql_changes)?.script.text;
    let old = plan.live.as_ref().map_or("", |live| live.script());
    let [old, new] = [old, new]
        .map(|sql| redact(&unix_lines(sql)).trim_end().lines().flat_map(|line| [line, "\n"]).collect::<String>());
    if old == new {
        return Some("@@ only a masked value changes @@\n".to_owned());
    }
    Some(TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new).unified_diff().context_radius(3).to_string())
}
