//! Quick fixes: take the name that a finding suggests, or overrule the finding with a comment.

use std::sync::LazyLock;

use gen_lsp_types::{CodeAction, CodeActionKind, Range, TextEdit, WorkspaceEdit};
use regex::Regex;

use super::open_project::OpenProject;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{Location, Span};
use crate::sql::name_in_code;
use crate::sql::regions::{RegionKind, regions};

static SUGGESTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"did you mean [`']?([^`'?]+)[`']?\?").expect("the pattern is constant"));
/// An option, a file or a topic, and the words in those.
static SPELLINGS: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [r"[\w.\-]+", r"\w+"].map(|pattern| Regex::new(pattern).expect("the pattern is constant")));

struct Fix {
    title: String,
    replaced: Location,
    text: String,
}

/// For the findings on the lines of `range`.
pub fn within(project: &OpenProject, path: &str, range: Range) -> Vec<CodeAction> {
    let buffers = &project.buffers;
    let (Some(file), Some(uri)) = (buffers.file(path), buffers.uri(path)) else { return Vec::new() };
    let mut actions = Vec::new();
    for found in project.findings() {
        // A finding from before the last keystroke has its place in another text.
        let Some(at) = found.location.as_ref().filter(|at| at.file == file) else { continue };
        let lines = buffers.range(at);
        if lines.end.line < range.start.line || range.end.line < lines.start.line {
            continue;
        }
        let fixes = [(suggested_name(&found, at), true), (overruling(&found, at, buffers.line_end(path)), false)];
        for (fix, is_preferred) in fixes {
            let Some(Fix { title, replaced, text }) = fix else { continue };
            let edit = TextEdit { range: buffers.range(&replaced), new_text: text };
            actions.push(CodeAction {
                title,
                kind: Some(CodeActionKind::QuickFix),
                diagnostics: Some(vec![project.of_finding(&found)]),
                is_preferred: Some(is_preferred),
                edit: Some(WorkspaceEdit {
                    changes: Some([(uri.clone(), vec![edit])].into()),
                    ..WorkspaceEdit::default()
                }),
                ..CodeAction::default()
            });
        }
    }
    actions
}

/// A finding may cover more than the misspelt name, as in `o.amuont` or `${min_amuont}`.
fn suggested_name(found: &Diagnostic, at: &Location) -> Option<Fix> {
    let meant = SUGGESTION.captures(found.advice()).or_else(|| SUGGESTION.captures(&found.message))?.get(1)?.as_str();
    let written = &at.file.text[at.span.range()];
    let spellings =
        SPELLINGS.iter().flat_map(|spelling| spelling.find_iter(written)).filter(|word| word.as_str() != meant);
    let typed =
        spellings.min_by_key(|word| strsim::osa_distance(&word.as_str().to_lowercase(), &meant.to_lowercase()))?;
    let is_bare_name = matches!(found.rule, Rule::UnknownColumn | Rule::UnknownTable)
        && is_sql(at)
        && !written[..typed.start()].ends_with(['`', '\'']);
    Some(Fix {
        title: format!("Change to `{meant}`"),
        replaced: at.file.at(Span::new(at.span.start + typed.start(), at.span.start + typed.end())),
        text: if is_bare_name { name_in_code(meant) } else { meant.to_owned() },
    })
}

/// The comment gets a line of its own above the finding, and so is in its statement or just before it.
fn overruling(found: &Diagnostic, at: &Location, line_end: &str) -> Option<Fix> {
    if !found.rule.can_be_overruled() || found.is_denied() || !is_sql(at) {
        return None;
    }
    let text = &at.file.text;
    let start_of_line = |offset: usize| text[..offset].rfind('\n').map_or(0, |end| end + 1);
    let mut start = start_of_line(at.span.start);
    let quoted: Vec<Span> = regions(&text[..at.span.end])
        .filter(|region| region.kind != RegionKind::Code)
        .map(|region| region.span)
        .collect();
    for region in quoted.iter().rev() {
        if region.start < start && start < region.end {
            start = start_of_line(region.start);
        }
    }
    let indent = &text[start..text.len() - text[start..].trim_start_matches([' ', '\t']).len()];
    let code = found.rule.code();
    Some(Fix {
        title: format!("Allow `{code}` in this statement"),
        replaced: at.file.at(Span::new(start, start)),
        text: format!("{indent}-- flinkform: allow {code}{line_end}"),
    })
}

fn is_sql(at: &Location) -> bool {
    let path = at.file.path.to_lowercase();
    ![".yaml", ".yml", ".avsc", ".csv", ".jsonl"].iter().any(|ending| path.ends_with(ending))
}
