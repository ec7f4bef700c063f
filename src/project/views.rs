//! Renders a script together with the views that it uses.

use std::sync::Arc;

use itertools::Itertools;

use super::render::{Rendered, Scope, render};
use super::source::{Settings, Source};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{Location, MAX_BYTES, SourceFile, Span};
use crate::sql::naming::TopicPattern;
use crate::sql::views::{Folding, Insertion, Part, Views};

pub(super) fn render_with(source: &Source, settings: &Settings, environment: &str, pattern: &TopicPattern) -> Rendered {
    let Settings { variables, saved_schemas, .. } = settings;
    render_with_views(source, &Scope { environment, variables, pattern, saved_schemas })
}

fn render_with_views(source: &Source, scope: &Scope) -> Rendered {
    let script = render(&source.files, scope);
    if source.views.is_empty() || source.files.is_empty() {
        return script;
    }
    let of_views = render(&source.views, scope);
    let views = Views::read(&of_views.text);
    let folding = views.fold_into(&script.text);

    let mut folded = Rendered { errors: script.errors.clone(), ..Rendered::default() };
    folded.errors.extend(folding.findings.iter().map(|finding| script.map.place(finding).into_error()));
    folded.errors.extend(errors_in_views(&of_views, &views, &folding));

    let mut done = 0;
    for Insertion { offset, parts } in &folding.insertions {
        folded.append(&script, Span::new(done, *offset));
        let start = folded.text.len();
        for part in parts {
            match part {
                Part::Words(words) => folded.append_words(words, script.map.locate(Span::new(*offset, *offset))),
                Part::OfScript(span) => folded.append(&script, *span),
                Part::OfViews(span) => folded.append(&of_views, *span),
            }
        }
        if folded.text.len() > MAX_BYTES {
            return too_large(script, &source.files[0]);
        }
        folded.folded_views.push(folded.text[start..].to_owned());
        done = *offset;
    }
    folded.append(&script, Span::new(done, script.text.len()));
    folded.view_names = views.all().map(|(name, _)| name.clone()).collect();
    folded.values = of_views.values.into_iter().chain(script.values).collect();
    folded.schema_topics = &script.schema_topics | &of_views.schema_topics;
    folded
}

fn errors_in_views(of_views: &Rendered, views: &Views, folding: &Folding) -> Vec<Diagnostic> {
    let is_in =
        |error: &Diagnostic, statement: &Location| error.location.as_ref().is_some_and(|at| statement.holds(at));
    let mut of_rendering = of_views.errors.clone();
    let mut of_parsing = views.findings.iter().map(|finding| of_views.map.place(finding).into_error()).collect_vec();
    for (_, span) in views.all().filter(|_| !of_views.errors.is_empty()) {
        let Some(statement) = of_views.map.locate(span) else { continue };
        if of_views.errors.iter().any(|error| is_in(error, &statement)) {
            // What stands in for a missing value need not parse.
            of_parsing.retain(|error| error.rule != Rule::Syntax || !is_in(error, &statement));
        }
        if !folding.used.contains(&span) {
            // Applications share a file of views, and each gives values only to the variables of those that it uses.
            of_rendering.retain(|error| !is_in(error, &statement));
        }
    }
    [of_rendering, of_parsing].concat()
}

fn too_large(mut script: Rendered, file: &Arc<SourceFile>) -> Rendered {
    let message = "with its views, the rendered script is larger than the limit of 1 MiB";
    script.errors.push(Diagnostic::new(Rule::LimitExceeded, message).at(file.at(Span::default())));
    script
}
