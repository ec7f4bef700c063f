//! Whether the jobs of an application would resume from what `HEAD` deploys, said on the line that was edited.

use std::sync::Arc;

use itertools::Itertools;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::base::diagnostic::has_errors;
use crate::base::source::{Location, SourceFile, Span};
use crate::project::manifest::RunState;
use crate::project::{self, DesiredApp, DesiredDeployment, Project};
use crate::reconcile::pipeline::Baseline;
use crate::sql::regions::{RegionKind, regions};
use crate::sql::{self, Judgement};

pub struct Verdict {
    pub verdict: sql::Verdict,
    pub place: Location,
    pub message: String,
}

/// One for the environments that share it. A job with an error gets none, since the error says more.
pub fn against(head: &Baseline, project: &Project, now: &DesiredApp) -> Vec<Verdict> {
    let Some((head_project, app)) =
        head.project.as_ref().and_then(|then| Some((then, then.app(now.app.short_name())?)))
    else {
        return Vec::new();
    };
    let earlier = project::resolve_app(head_project, app, &head.known_topics);
    let mut judged: Vec<(Judgement, Location, Vec<&str>)> = Vec::new();
    for new in &now.deployments {
        let Some(old) = earlier.deployments.iter().find(|old| old.environment == new.environment) else { continue };
        let is_edited = old.script.hash != new.script.hash || old.generate_tables() != new.generate_tables();
        let has_state = old.manifest().state != RunState::Undeployed;
        if !is_edited
            || !has_state
            || !old.is_whole
            || !new.is_whole
            || has_errors(new.diagnostics.iter().chain(&new.app.diagnostics))
        {
            continue;
        }
        let [old_catalog, catalog] =
            [&head.known_topics, &project.known_topics].map(|all| &all[&new.environment].catalog);
        let place = |span| new.map.locate(span).map(|at| at.to_string()).unwrap_or_default();
        let judgement = sql::judge(old.job_script(old_catalog), new.job_script(catalog), new.state_ttl, &place);
        let manifests =
            [(&old.app.document.file, &new.app.document.file), (&head_project.document.file, &project.document.file)];
        let edit = edit_behind(old, new, judgement.span.and_then(|span| new.map.locate(span)), manifests);
        let is_same = |other: &Judgement, at: &Location| other.reason == judgement.reason && at.holds(&edit);
        match judged.iter_mut().find(|(other, at, _)| is_same(other, at)) {
            Some((_, _, environments)) => environments.push(&new.environment),
            None => judged.push((judgement, edit, vec![&new.environment])),
        }
    }
    let worded = |(judgement, place, environments): (Judgement, Location, Vec<&str>)| Verdict {
        verdict: judgement.verdict,
        place,
        message: message(&judgement, now.app.short_name(), &environments.join(", ")),
    };
    judged.into_iter().map(worded).collect()
}

fn message(Judgement { verdict, reason, suggestion, .. }: &Judgement, app: &str, environments: &str) -> String {
    let outcome = match verdict {
        sql::Verdict::Compatible => "would resume",
        sql::Verdict::Stale => "would resume with state from the old logic",
        sql::Verdict::Unknown => "may not resume",
        sql::Verdict::Incompatible => "would not resume",
    };
    let suggestion = suggestion.as_ref().map(|way| format!("\nto keep the state: {way}")).unwrap_or_default();
    format!("{}: against HEAD, {app} in {environments} {outcome}: {reason}{suggestion}", verdict.name())
}

/// The edit that is nearest to what the verdict is about. Where no SQL file has one, a variable has changed.
fn edit_behind(
    old: &DesiredDeployment,
    new: &DesiredDeployment,
    subject: Option<Location>,
    manifests: [(&Arc<SourceFile>, &Arc<SourceFile>); 2],
) -> Location {
    let mut edits = Vec::new();
    for file in new.source().views_and_files().filter(|file| new.map.has_text_of(file)) {
        let before = old.source().views_and_files().find(|before| before.path == file.path);
        edits.extend(edits_in(&sql_lines(before.map_or("", |before| &before.text)), &sql_lines(&file.text), file));
    }
    if edits.is_empty() {
        let lines = |file: &SourceFile| file.text.lines().map(|line| line.trim().to_owned()).collect_vec();
        edits.extend(manifests.into_iter().flat_map(|(before, file)| edits_in(&lines(before), &lines(file), file)));
    }
    let distance = |edit: &Location| match &subject {
        Some(subject) if edit.holds(subject) => 0,
        Some(subject) if subject.file.path == edit.file.path => edit.span.start.abs_diff(subject.span.start),
        _ => usize::MAX,
    };
    edits.into_iter().min_by_key(distance).unwrap_or_else(|| new.location())
}

/// Each without its comments and layout, which no verdict depends on.
fn sql_lines(sql: &str) -> Vec<String> {
    let mut code = String::with_capacity(sql.len());
    for region in regions(sql) {
        let text = &sql[region.span.range()];
        if region.kind == RegionKind::Comment { code.extend(text.matches('\n')) } else { code.push_str(text) }
    }
    code.lines().map(|line| line.split_whitespace().collect()).collect()
}

/// The lines of `file` in each stretch that differs. For lines that are gone, the one before them.
fn edits_in(old: &[String], new: &[String], file: &Arc<SourceFile>) -> Vec<Location> {
    let [old, new] = [old, new].map(|lines| (1..).zip(lines).filter(|(_, line)| !line.is_empty()).collect_vec());
    let [old_texts, new_texts] = [&old, &new].map(|lines| lines.iter().map(|(_, line)| *line).collect_vec());
    let mut edits = Vec::new();
    for operation in capture_diff_slices(Algorithm::Myers, &old_texts, &new_texts) {
        let (tag, _, changed) = operation.as_tag_tuple();
        let last = changed.end.saturating_sub(1);
        if tag != DiffTag::Equal
            && let Some(((first, _), (last, _))) = new.get(changed.start.min(last)).zip(new.get(last))
        {
            let lines = file.at_line(*first).span.to(file.at_line(*last).span);
            let indent = file.text[lines.range()].len() - file.text[lines.range()].trim_start().len();
            edits.push(file.at(Span::new(lines.start + indent, lines.end)));
        }
    }
    edits
}
