//! The warnings for a project's generated tables whose columns are not known.

use super::desired::DesiredDeployment;
use super::load::Project;
use super::unchecked::{by_cause, unchecked_because};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text::{nearest, quoted_list};
use crate::sql::naming::table_name;
use crate::sql::{Endpoint, UnknownColumns};

/// A name that is nearly that of a view or of a known topic gets a warning of its own, at its place.
pub fn unchecked_columns<'a>(
    project: &Project,
    jobs: impl IntoIterator<Item = &'a DesiredDeployment>,
) -> Vec<Diagnostic> {
    if project.allowed.contains(&Rule::UncheckedColumns) {
        return Vec::new();
    }
    let (mut warnings, mut others) = (Vec::new(), Vec::new());
    // In a script that lacks a part, such as a view, a name may only seem to be that of a generated table.
    for job in jobs.into_iter().filter(|job| job.is_whole) {
        for (table, cause) in &job.script.unchecked {
            match likely_typo(project, job, table).filter(|_| *cause == UnknownColumns::NoSchema) {
                Some(warning) => warnings.push(warning),
                None => others.push((table, cause)),
            }
        }
    }
    warnings.extend(by_cause(others));
    warnings
}

fn likely_typo(project: &Project, job: &DesiredDeployment, table: &String) -> Option<Diagnostic> {
    let of_topics = project.known_topics.get(&job.environment)?.catalog.topics().keys().map(|topic| table_name(topic));
    let known: Vec<String> = job.view_names.iter().cloned().chain(of_topics).collect();
    let meant = nearest(table, known.iter().map(String::as_str))?;
    let usage = job.script.uses.iter().find(|usage| usage.endpoint == Endpoint::UndeclaredTable(table.clone()))?;
    let warning = unchecked_because(&UnknownColumns::NoSchema, &quoted_list([table])).at(job.map.locate(usage.span)?);
    Some(warning.hint(format!("did you mean `{meant}`? If not, run `flinkform pull-schemas`")))
}
