//! Carries an edit that was made to a rendered script back into its files and variables.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::factor::Template;
use crate::base::source::{SourceFile, unix_lines};
use crate::project::DesiredDeployment;
use crate::reconcile::observe::Live;
use crate::sql::Catalog;
use crate::sql::replay::{removal_of_start, spliced};

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$?\$\{([^}]*)\}").expect("the pattern is constant"));

/// What a script edited by hand means for the files of its deployment.
#[derive(Default)]
pub struct Edit {
    pub variables: BTreeMap<String, String>,
    /// The new text of each of its files.
    pub texts: Vec<String>,
}

/// What stands in the files for one line of the rendered script.
#[derive(Clone, Copy, Default)]
struct WrittenLine<'a> {
    file: usize,
    /// `None` for the blank line that rendering puts between two files.
    text: Option<&'a str>,
}

/// Keeps each line of the files that the live script still has, variables and all.
pub fn merge(wanted: &DesiredDeployment, live: &Live, saved_schemas: &Catalog) -> Edit {
    let files = &wanted.source().files;
    let mut written = written_lines(files);
    let script = unix_lines(live.script());
    let script = wanted.without_views(&script).unwrap_or(script);
    let own_text = wanted.without_views(&wanted.script.text).unwrap_or_else(|| wanted.script.text.clone());
    let rendered = own_text.lines().map(str::trim_end).collect_vec();
    let live_lines = script.lines().map(str::trim_end).collect_vec();
    let mut without_start = spliced(&script, &removal_of_start(&script));
    if wanted.start.is_some() {
        // The line with the time comes first. Nothing else that `startFrom` adds takes a line.
        written.insert(0, WrittenLine::default());
        without_start.insert_str(0, &"\n".repeat(live_lines.len().saturating_sub(without_start.lines().count())));
    } else {
        without_start.clone_from(&script);
    }
    let template = Template::new(&without_start, Some(&wanted.pattern))
        .with_saved_schemas(saved_schemas, &wanted.environment)
        .text();
    let template_lines = template.lines().collect_vec();
    let mut edit = Edit { texts: vec![String::new(); files.len()], ..Edit::default() };
    // A variable with several lines puts the two out of step.
    if written.len() != rendered.len() {
        edit.texts[0] = template;
        return edit;
    }

    for operation in capture_diff_slices(Algorithm::Myers, &rendered, &live_lines) {
        let (tag, old, new) = operation.as_tag_tuple();
        let is_line_for_line = old.len() == new.len();
        for (offset, at) in new.enumerate() {
            // Added lines go to the file of the last line that they replace or follow.
            let old_at = (old.start + offset).min(old.end.saturating_sub(1));
            let own = written.get(old_at).copied().unwrap_or_default();
            let line = if tag == DiffTag::Equal {
                own.text
            } else if is_line_for_line
                && let Some(text) = own.text
                && let Some(values) = values_in(text, rendered[old_at], live_lines[at])
                && values.iter().all(|(variable, _)| occurrences(wanted, variable) == 1)
            {
                edit.variables.extend(values);
                own.text
            } else {
                template_lines.get(at).copied()
            };
            if let Some(line) = line {
                edit.texts[own.file].extend([line, "\n"]);
            }
        }
    }
    edit
}

fn written_lines(files: &[Arc<SourceFile>]) -> Vec<WrittenLine<'_>> {
    let mut lines = Vec::new();
    for (file, source) in files.iter().enumerate() {
        if file > 0 {
            lines.push(WrittenLine { file, text: None });
        }
        lines.extend(source.text.lines().map(|text| WrittenLine { file, text: Some(text) }));
    }
    lines
}

fn occurrences(wanted: &DesiredDeployment, variable: &str) -> usize {
    let uses = wanted.source().views_and_files().flat_map(|file| VARIABLE.captures_iter(&file.text));
    uses.filter(|found| found[1].trim() == variable).count()
}

/// The variables that would have to change for the line `written` to give `live` instead of `rendered`.
fn values_in(written: &str, rendered: &str, live: &str) -> Option<Vec<(String, String)>> {
    let variables = VARIABLE.captures_iter(written).map(|found| found[1].trim().to_owned()).collect_vec();
    let shape =
        Regex::new(&format!("^{}$", VARIABLE.split(written.trim_end()).map(regex::escape).join(r"([\w.:/ -]*?)")))
            .ok()?;
    let before = shape.captures(rendered)?;
    let after = shape.captures(live)?;
    let changed = variables
        .into_iter()
        .zip(1..)
        .filter(|(_, group)| before[*group] != after[*group])
        .map(|(name, group)| (name, after[group].to_owned()))
        .collect_vec();
    let is_one_value = |(name, value): &(String, String)| {
        !name.starts_with("topic:")
            && !written.contains("$${")
            && (!value.contains(' ') || written.contains(&format!("'${{{name}}}'")))
    };
    if changed.iter().all(is_one_value) { Some(changed) } else { None }
}
