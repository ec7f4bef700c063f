//! `flinkform run`: what a job, or a query on its tables, makes of some rows.

use std::sync::Arc;

use itertools::Itertools;

use super::case::Case;
use super::execution::execute;
use super::fixtures::{self, FixtureRow};
use super::formats::Unchecked;
use super::values::Row;
use super::{Flink, JobOnFiles, suite};
use crate::base::diagnostic::{Diagnostic, Rejected, Rule};
use crate::base::source::SourceFile;
use crate::base::text::suggest;
use crate::project::yaml::Document;
use crate::project::{DesiredApp, DesiredDeployment, Project, Tree};
use crate::sql::{self, LocalTable, QUERY_RESULT, Role, quote_name};

pub enum Input {
    /// By table.
    Files(Vec<(String, Arc<SourceFile>)>),
    /// The `given` of a test.
    OfTest(Document, Box<Case>),
}

pub struct Preview {
    pub sinks: Vec<SinkRows>,
    pub errors: Vec<Diagnostic>,
    pub unchecked: Vec<(Unchecked, String)>,
    /// The tables that it reads, and that got no rows.
    pub empty_sources: Vec<String>,
}

pub struct SinkRows {
    pub table: String,
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

impl Input {
    /// That of the application's first test, if it has one.
    pub fn of_first_test(tree: &dyn Tree, app: &DesiredApp) -> Result<Option<Self>, Rejected> {
        let Some(path) = app.app.tests.first() else { return Ok(None) };
        let (document, case) = suite::read_case(tree, path).map_err(Rejected)?;
        Ok(Some(Self::OfTest(document, Box::new(case))))
    }

    fn rows(&self, tree: &dyn Tree, table: &LocalTable) -> Result<Vec<FixtureRow>, Diagnostic> {
        match self {
            _ if table.role == Role::Produce => Ok(Vec::new()),
            Self::OfTest(document, case) => {
                case.given.get(&table.name).map_or(Ok(Vec::new()), |rows| fixtures::read(tree, document, table, rows))
            }
            Self::Files(files) => {
                let own = files.iter().filter(|(name, _)| *name == table.name);
                own.map(|(_, file)| fixtures::read_lines(file, table)).flatten_ok().collect()
            }
        }
    }
}

pub async fn run(
    flink: &Flink,
    tree: &dyn Tree,
    project: &Project,
    deployment: &DesiredDeployment,
    input: &Input,
    query: Option<&str>,
) -> anyhow::Result<Preview> {
    let with_query = query.map(|query| with_query(project, deployment, query)).transpose()?;
    let job = match &with_query {
        Some(deployment) => JobOnFiles::made_by(sql::local_query, project, deployment).map_err(|error| vec![error]),
        None => JobOnFiles::sound(project, deployment),
    };
    let job = job.map_err(Rejected)?;
    if let Input::Files(files) = input {
        refuse_unread_tables(files, &job, JobOnFiles::new(project, deployment).ok().as_ref())?;
    }
    let (rows, errors): (Vec<_>, Vec<_>) =
        job.local.tables.iter().map(|table| input.rows(tree, table)).partition_result();
    if !errors.is_empty() {
        return Err(Rejected(errors).into());
    }

    let no_test = Document::new(SourceFile::new("", ""));
    let document = if let Input::OfTest(document, _) = input { document } else { &no_test };
    let runner = flink.runner()?;
    let finished = runner.finish(vec![execute(&runner, &job, document, &rows)]).await?;
    let execution = finished
        .into_iter()
        .exactly_one()
        .unwrap_or(Ok(Default::default()))
        .map_err(|overdue| Rejected(vec![overdue]))?;
    let sink = |(number, rows): (usize, Vec<Row>)| {
        let table = &job.local.tables[number];
        SinkRows {
            table: table.name.clone(),
            columns: table.fields.iter().map(|field| field.name.clone()).collect(),
            rows,
        }
    };
    let empty_sources = job.tables(Role::Consume).filter(|(number, _)| rows[*number].is_empty());
    Ok(Preview {
        sinks: execution.sinks.into_iter().map(sink).collect(),
        errors: execution.errors,
        unchecked: execution.unchecked,
        empty_sources: empty_sources.map(|(_, table)| table.name.clone()).collect(),
    })
}

/// The query is rendered as a file of the job's, so it has the job's variables and views.
fn with_query(project: &Project, deployment: &DesiredDeployment, query: &str) -> Result<DesiredDeployment, Rejected> {
    if !deployment.is_whole {
        return Err(Rejected(deployment.why_not_whole()));
    }
    let opening = SourceFile::new("--query", &format!("; INSERT INTO {}", quote_name(QUERY_RESULT)));
    deployment.with_files(project, vec![opening, SourceFile::new("--query", query)]).map_err(Rejected)
}

/// A query need not read all the tables of the job.
fn refuse_unread_tables(
    files: &[(String, Arc<SourceFile>)],
    job: &JobOnFiles,
    without_query: Option<&JobOnFiles>,
) -> Result<(), Rejected> {
    let sources = [job].into_iter().chain(without_query).flat_map(|job| job.tables(Role::Consume));
    let names = sources.map(|(_, table)| table.name.as_str()).unique().collect_vec();
    let Some((name, _)) = files.iter().find(|(name, _)| !names.contains(&name.as_str())) else { return Ok(()) };
    let unread = Diagnostic::new(Rule::UnknownTable, format!("`--given` names `{name}`, and no such table is read"));
    Err(Rejected(vec![unread.maybe_hint(suggest(name, names))]))
}
