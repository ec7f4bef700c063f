//! Better hints for a script's errors, from what the project knows and the analyser does not.

use super::desired::DesiredDeployment;
use super::load::Project;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text;
use crate::sql::Catalog;

/// The analyser sees only the views that are in use.
pub fn suggest_views(views: &[String], diagnostics: &mut [Diagnostic]) {
    for found in diagnostics.iter_mut().filter(|found| found.rule == Rule::UnknownTable) {
        let typed = found.location.as_ref().map_or("", |at| at.file.text[at.span.range()].trim_matches('`'));
        if let Some(meant) = text::nearest(typed, views.iter().map(String::as_str)).filter(|meant| *meant != typed) {
            found.hint = Some(format!("did you mean `{meant}`?"));
        }
    }
}

/// SQL that is written for a declared schema fails against the one that a pin, or a selection, leaves in place.
pub fn explain_schemas_that_lag(project: &Project, in_place: &Catalog, deployment: &mut DesiredDeployment) {
    let is_about_columns =
        |found: &Diagnostic| matches!(found.rule, Rule::UnknownColumn | Rule::ColumnCount | Rule::SchemaMismatch);
    if !deployment.diagnostics.iter().any(is_about_columns) {
        return;
    }
    let lags = |topic: &&str| {
        let Some(Ok(declared)) = project.topics.0.get(*topic) else { return false };
        let (content, now) = (&declared.contents.value, in_place.topics()[*topic].avro.as_deref());
        now.is_some_and(|now| content.content_type.essence_of(now) != content.essence())
    };
    let Some(topic) = deployment.needs.iter().filter_map(|need| need.topic.in_catalog(in_place)).find(lags) else {
        return;
    };
    let hint = format!(
        "`{topic}` does not have its declared schema in {} yet. That comes with the job that writes it: promote that job, or select it too",
        deployment.environment
    );
    for found in deployment.diagnostics.iter_mut().filter(|found| is_about_columns(found)) {
        found.hint = Some(hint.clone());
    }
}
