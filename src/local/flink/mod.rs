//! Runs a job's SQL on a local Apache Flink. No other module needs Java.

pub mod case;
pub mod compare;
pub mod engine;
mod execution;
mod expect_section;
mod failure;
mod files;
mod fixtures;
pub mod formats;
pub mod install;
mod jvm;
pub mod preview;
mod printed;
mod program;
pub mod records;
pub mod rehearsal;
mod runner;
pub mod suite;
mod update;
mod values;
pub mod warm;

use std::path::Path;

use itertools::Itertools;
use serde::de::IgnoredAny;

pub use self::failure::Failure;
pub use self::runner::Flink;
use self::runner::Request;
pub use self::values::{Row, as_yaml};
use crate::base::diagnostic::{Diagnostic, Rule, has_errors};
use crate::base::source::Span;
use crate::project::{DesiredDeployment, Project};
use crate::sql::{self, LocalJob};

/// A deployment's job, ready to be pointed at files.
struct JobOnFiles<'a> {
    deployment: &'a DesiredDeployment,
    local: LocalJob,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    PlanOnly,
    Run,
}

impl<'a> JobOnFiles<'a> {
    fn new(project: &Project, deployment: &'a DesiredDeployment) -> Result<Self, Diagnostic> {
        Self::made_by(sql::local_job, project, deployment)
    }

    fn made_by(
        make: fn(&str, sql::Setting) -> Result<LocalJob, sql::Finding>,
        project: &Project,
        deployment: &'a DesiredDeployment,
    ) -> Result<Self, Diagnostic> {
        let catalog = &project.known_topics[&deployment.environment].catalog;
        let setting = deployment.setting(catalog);
        let local = make(&deployment.script.text, setting).map_err(|finding| deployment.map.place(&finding))?;
        Ok(Self { deployment, local })
    }

    /// Each with its number.
    fn tables(&self, role: sql::Role) -> impl Iterator<Item = (usize, &sql::LocalTable)> {
        self.local.tables.iter().enumerate().filter(move |(_, table)| table.role == role)
    }

    /// Each table's rows are in `folder`, under its number.
    fn request(&self, folder: &Path, purpose: Purpose) -> Request {
        let statement = |(number, table): (usize, &sql::LocalTable)| {
            table.statement(&folder.join(number.to_string()).to_string_lossy())
        };
        Request {
            tables: self.local.tables.iter().enumerate().map(statement).collect(),
            inserts: self.local.inserts.iter().map(|(_, text)| text.clone()).collect(),
            replaces_rows: self.flink_replaces_rows(),
            run: purpose == Purpose::Run,
        }
    }

    /// Flink can do that only if every source of updates has a key.
    fn flink_replaces_rows(&self) -> bool {
        let mut sources = self.local.tables.iter().filter(|table| table.role == sql::Role::Consume);
        sources.all(|table| !table.takes_updates || !table.key.is_empty())
    }

    /// Fails with the errors that Flink would not see, since it gets neither the tables' options nor other statements.
    fn sound(project: &Project, deployment: &'a DesiredDeployment) -> Result<Self, Vec<Diagnostic>> {
        if !deployment.is_whole {
            return Err(deployment.why_not_whole());
        }
        if has_errors(&deployment.diagnostics) {
            return Err(deployment.diagnostics.iter().filter(|found| found.is_error()).cloned().collect());
        }
        Self::new(project, deployment).map_err(|error| vec![error])
    }

    /// Flink's root cause, at the user's line.
    fn explain(&self, failure: &Failure) -> Diagnostic {
        let diagnostic = Diagnostic::new(Rule::Flink, failure.root_cause());
        let tables = &self.local.tables;
        let table = failure.statement.and_then(|number| tables.get(number));
        let insert = failure.statement.and_then(|number| self.local.inserts.get(number.checked_sub(tables.len())?));
        let span = match (table, insert) {
            (Some(table), _) => table.span,
            (None, Some((span, text))) => {
                failure.offset_in(text).map_or(*span, |offset| Span::new(span.start + offset, span.start + offset + 1))
            }
            (None, None) => match self.local.inserts.as_slice() {
                [(only, _)] => *only,
                _ => return diagnostic.hint("Flink does not say in which INSERT of the statement set"),
            },
        };
        Diagnostic { location: self.deployment.map.locate(span), ..diagnostic }
    }
}

/// Has Flink's own planner judge each distinct script.
pub async fn second_opinion<'a>(
    flink: &Flink,
    project: &Project,
    deployments: impl Iterator<Item = &'a DesiredDeployment>,
) -> anyhow::Result<Vec<Diagnostic>> {
    let distinct = deployments
        .filter(|deployment| deployment.is_whole)
        .unique_by(|deployment| std::sync::Arc::as_ptr(&deployment.script));
    let (jobs, unjudged): (Vec<JobOnFiles>, Vec<Diagnostic>) =
        distinct.map(|deployment| JobOnFiles::new(project, deployment)).partition_result();
    let runner = flink.runner()?;
    let plan = async |job: &JobOnFiles| {
        let reply = runner.ask::<IgnoredAny>("job", &job.request(&runner.new_folder(), Purpose::PlanOnly)).await?;
        Ok(reply.err().map(|failure| job.explain(&failure)))
    };
    let replies = runner.finish(jobs.iter().map(plan).collect()).await?;
    let mut diagnostics = Vec::new();
    for reply in replies {
        match reply {
            Ok(refusal) => diagnostics.extend(refusal),
            Err(overdue) => diagnostics.push(overdue),
        }
    }
    diagnostics.extend(unjudged.into_iter().map(not_asked));
    Ok(diagnostics)
}

fn not_asked(cause: Diagnostic) -> Diagnostic {
    let message = format!("Flink was not asked, because {}", cause.message);
    let hint = Some(cause.advice().to_owned());
    Diagnostic { rule: Rule::Flink, message, hint, ..cause }.into_warning()
}
