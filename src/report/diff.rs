//! The change to a deployment's SQL, line by line.

use std::time::Duration;

use itertools::Itertools;
use regex::Regex;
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
    let old = masked_like(&new, old);
    if old == new {
        return Some("@@ only a masked value changes @@\n".to_owned());
    }
    Some(TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new).unified_diff().context_radius(3).to_string())
}

/// A secret variable is known by its present value only, so its former one is found by the text before it.
fn masked_like(new: &str, old: String) -> String {
    let before_masks = new.lines().flat_map(|line| line.match_indices("***").map(|(at, _)| &line[..at]));
    let lead_ins =
        before_masks.map(|before| before.split_whitespace().tail(2).join(" ")).filter(|words| !words.is_empty());
    lead_ins.unique().fold(old, |old, lead_in| {
        let value = if lead_in.contains('\'') { r"(?:[^']|'')+" } else { r"[^\s,;)]+" };
        let pattern = format!(r"({}\s*){value}", lead_in.split(' ').map(regex::escape).join(r"\s+"));
        Regex::new(&pattern).map_or_else(|_| old.clone(), |pattern| pattern.replace_all(&old, "$1***").into_owned())
    })
}
