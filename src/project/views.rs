//! Renders a script together with the views that it uses.

use std::sync::Arc;

use super::render::{Rendered, Scope, render};
use super::source::Source;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{Location, MAX_BYTES, SourceFile, Span};
use crate::sql::views::{Insertion, Part, Views};

pub fn render_with_views(source: &Source, scope: &Scope) -> Rendered {
    let script = render(&source.files, scope);
    if source.views.is_empty() || source.files.is_empty() {
        return script;
    }
    let of_views = render(&source.views, scope);
    let views = Views::read(&of_views.text);
    let folding = views.fold_into(&script.text);

    let mut folded = Rendered { errors: script.errors.clone(), ..Rendered::default() };
    folded.errors.extend(folding.findings.iter().map(|finding| script.map.place(finding).into_error()));
    let unused = views.all().iter().map(|view| view.statement).filter(|statement| !folding.used.contains(statement));
    let unused: Vec<Location> = unused.filter_map(|statement| of_views.map.locate(statement)).collect();
    // Applications share a file of views, and each gives values only to the variables of those that it uses.
    folded.errors.extend(of_views.errors.iter().filter(|error| !is_in_any(error, &unused)).cloned());
    if folded.errors.is_empty() {
        folded.errors.extend(views.findings.iter().map(|finding| of_views.map.place(finding).into_error()));
    }

    let mut done = 0;
    for Insertion { offset, parts } in &folding.insertions {
        folded.append(&script, Span::new(done, *offset));
        let start = folded.text.len();
        for part in parts {
            match part {
                Part::Words(words) => folded.append_words(words, script.map.locate(Span::new(*offset, *offset))),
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
    folded.values = of_views.values.into_iter().chain(script.values).collect();
    folded.schema_topics = &script.schema_topics | &of_views.schema_topics;
    folded
}

fn is_in_any(error: &Diagnostic, statements: &[Location]) -> bool {
    error.location.as_ref().is_some_and(|at| statements.iter().any(|statement| statement.holds(at)))
}

fn too_large(mut script: Rendered, file: &Arc<SourceFile>) -> Rendered {
    let message = "with its views, the rendered script is larger than the limit of 1 MiB";
    script.errors.push(Diagnostic::new(Rule::LimitExceeded, message).at(file.at(Span::default())));
    script
}
