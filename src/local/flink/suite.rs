//! Finds a project's tests, and runs them.

use anyhow::Context;
use itertools::Itertools;
use rayon::prelude::*;

use super::case::{self, Case, Rows};
use super::compare::{self, Difference};
use super::execution::{Execution, execute};
use super::fixtures::FixtureRow;
use super::formats::Unchecked;
use super::runner::Runner;
use super::{JobOnFiles, fixtures, update};
use crate::base::diagnostic::{Diagnostic, Rule, has_errors};
use crate::base::text::{digest, suggest};
use crate::project::tree::{folder_of, join};
use crate::project::yaml::Document;
use crate::project::{DesiredApp, DesiredDeployment, Project, Selection, Tree};
use crate::sql::{LocalTable, Role};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExpectedRows {
    ToCompare,
    /// They may be missing, or no longer fit their table.
    ToReplace,
}

pub struct Test<'a> {
    pub app: &'a str,
    pub path: String,
    prepared: Result<Prepared<'a>, Vec<Diagnostic>>,
}

struct Prepared<'a> {
    document: Document,
    case: Case,
    job: JobOnFiles<'a>,
    /// For each of the job's tables: what it is given, or is expected to get.
    rows: Vec<Vec<FixtureRow>>,
    /// Its fixtures that are named more than once, by any test.
    shared_files: Vec<String>,
}

#[derive(Clone, Default)]
pub struct TestResult {
    pub app: String,
    pub path: String,
    pub description: String,
    pub errors: Vec<Diagnostic>,
    /// Its job may still be running.
    pub is_overdue: bool,
    pub differences: Vec<Difference>,
    /// The tables whose formats were not tried, and why.
    pub unchecked: Vec<(Unchecked, String)>,
    /// The paths and contents that would make the actual rows the expected ones.
    pub update: Option<Result<Vec<(String, String)>, Diagnostic>>,
}

impl TestResult {
    pub fn has_passed(&self) -> bool {
        self.errors.is_empty() && self.differences.is_empty()
    }

    /// Points to the errors that are `reported` already, and does not repeat them.
    pub fn leave_out(&mut self, reported: &[Diagnostic]) {
        let is_reported = |error: &Diagnostic| reported.iter().any(|other| other.identity() == error.identity());
        if !self.errors.is_empty() && self.errors.iter().all(is_reported) {
            self.errors = vec![Diagnostic::new(Rule::Failed, "it was not run").hint("mend the errors above")];
        }
    }
}

/// `desired` must have every environment; `selection` chooses among the tests.
pub fn find<'a>(
    tree: &dyn Tree,
    project: &Project,
    desired: &'a [DesiredApp],
    selection: &Selection,
    expected_rows: ExpectedRows,
) -> Vec<Test<'a>> {
    let mut tests = Vec::new();
    for app in desired {
        for path in &app.app.tests {
            let prepared = prepare(tree, project, app, path, expected_rows);
            tests.push(Test { app: app.app.short_name(), path: path.clone(), prepared });
        }
    }
    let uses = tests.iter().flat_map(|test| &test.prepared).flat_map(Prepared::files).counts();
    for prepared in tests.iter_mut().flat_map(|test| &mut test.prepared) {
        prepared.shared_files = prepared.files().filter(|file| uses[file] > 1).collect();
    }
    tests.retain(|test| match &test.prepared {
        Ok(prepared) => selection.has_environment(&prepared.job.deployment.environment),
        Err(_) => true,
    });
    tests
}

/// What would fail the tests of these applications before Flink has a say. The scripts' own errors are left out.
pub fn mistakes(tree: &dyn Tree, project: &Project, desired: &[DesiredApp], selection: &Selection) -> Vec<Diagnostic> {
    desired.par_iter().flat_map_iter(|app| mistakes_of_app(tree, project, app, selection)).collect()
}

pub fn mistakes_of_app(tree: &dyn Tree, project: &Project, app: &DesiredApp, selection: &Selection) -> Vec<Diagnostic> {
    let of_test = |path: &String| {
        let (document, case, deployment) = match case_and_deployment(tree, app, path) {
            Ok(read) => read,
            Err(mistakes) => return mistakes,
        };
        let is_sound = deployment.is_whole && !has_errors(&deployment.diagnostics);
        match JobOnFiles::new(project, deployment) {
            _ if !selection.has_environment(&deployment.environment) => Vec::new(),
            Ok(job) if is_sound => {
                read_rows(tree, &document, &case, &job, ExpectedRows::ToCompare).err().unwrap_or_default()
            }
            Ok(_) | Err(_) => fixtures::unreadable_files(tree, &document, &case),
        }
    };
    app.app.tests.iter().flat_map(of_test).collect()
}

pub(super) fn read_case(tree: &dyn Tree, path: &str) -> Result<(Document, Case), Vec<Diagnostic>> {
    let document = Document::new(tree.read(path).map_err(|error| vec![error.diagnostic(path)])?);
    let case = case::FORMAT.read_strictly(&document)?;
    Ok((document, case))
}

fn case_and_deployment<'a>(
    tree: &dyn Tree,
    app: &'a DesiredApp,
    path: &str,
) -> Result<(Document, Case, &'a DesiredDeployment), Vec<Diagnostic>> {
    let (document, case) = read_case(tree, path)?;
    if case.given.is_empty() && case.expect.is_empty() {
        let empty = Diagnostic::new(Rule::MissingKey, "this test has no rows, so it could never fail");
        return Err(vec![empty.at(document.key(&[])).hint("add `given` and `expect`")]);
    }
    let deployment = deployment_under_test(app, &case, &document).map_err(|error| vec![error])?;
    Ok((document, case, deployment))
}

fn prepare<'a>(
    tree: &dyn Tree,
    project: &Project,
    app: &'a DesiredApp,
    path: &str,
    expected_rows: ExpectedRows,
) -> Result<Prepared<'a>, Vec<Diagnostic>> {
    let (document, case, deployment) = case_and_deployment(tree, app, path)?;
    let job = JobOnFiles::sound(project, deployment)?;
    let rows = read_rows(tree, &document, &case, &job, expected_rows)?;
    Ok(Prepared { document, case, job, rows, shared_files: Vec::new() })
}

/// The one that the test names, or else the first.
fn deployment_under_test<'a>(
    app: &'a DesiredApp,
    case: &Case,
    document: &Document,
) -> Result<&'a DesiredDeployment, Diagnostic> {
    let is_meant =
        |deployment: &&DesiredDeployment| case.environment.as_ref().is_none_or(|name| *name == deployment.environment);
    if let Some(deployment) = app.deployments.iter().find(is_meant) {
        return Ok(deployment);
    }
    let name = case.environment.as_deref().unwrap_or("any environment");
    let message = format!("`{}` is not deployed in `{name}`", app.app.short_name());
    let hint = suggest(name, app.deployments.iter().map(|deployment| deployment.environment.as_str()));
    Err(Diagnostic::new(Rule::UnknownEnvironment, message).at(document.value(&["environment"])).maybe_hint(hint))
}

/// The rows of each of the job's tables.
fn read_rows(
    tree: &dyn Tree,
    document: &Document,
    case: &Case,
    job: &JobOnFiles,
    expected_rows: ExpectedRows,
) -> Result<Vec<Vec<FixtureRow>>, Vec<Diagnostic>> {
    let listed = |role: Role| if role == Role::Consume { &case.given } else { &case.expect };
    let is_to_be_replaced =
        |table: &LocalTable| table.role == Role::Produce && expected_rows == ExpectedRows::ToReplace;
    let read = |table: &LocalTable| match listed(table.role).get(&table.name) {
        Some(rows) if is_to_be_replaced(table) => fixtures::read_outdated(tree, document, table, rows),
        Some(rows) => fixtures::read(tree, document, table, rows),
        None => Ok(Vec::new()),
    };
    let (rows, mut errors): (Vec<_>, Vec<_>) = job.local.tables.iter().map(read).partition_result();
    for (role, verb) in [(Role::Consume, "reads"), (Role::Produce, "writes")] {
        let names = job.local.tables.iter().filter(|table| table.role == role).map(|table| table.name.as_str());
        let strays = listed(role).keys().filter(|name| !names.clone().contains(&name.as_str()));
        errors.extend(strays.map(|name| {
            Diagnostic::new(Rule::UnknownTable, format!("the job {verb} no table `{name}`"))
                .at(document.key(&[fixtures::section(role), name]))
                .maybe_hint(suggest(name, names.clone()))
        }));
    }
    if errors.is_empty() { Ok(rows) } else { Err(errors) }
}

impl Test<'_> {
    /// It changes with all that the result depends on. `None` for a test that cannot run.
    pub fn fingerprint(&self) -> Option<String> {
        let Prepared { document, job, rows, .. } = self.prepared.as_ref().ok()?;
        let topics =
            job.local.tables.iter().map(|table| format!("{:?}", table.topic.as_ref().map(|topic| &topic.schema)));
        let rows = rows.iter().map(|rows| format!("{:?}", rows.iter().map(|row| &row.typed).collect_vec()));
        let texts = [job.deployment.script.text.clone(), document.file.text.clone()];
        Some(digest(texts.into_iter().chain(topics).chain(rows), 32))
    }
}

pub async fn run(runner: &Runner<'_>, tree: &dyn Tree, tests: Vec<Test<'_>>) -> anyhow::Result<Vec<TestResult>> {
    let runs = tests.iter().flat_map(|test| &test.prepared).map(|test| test.run(runner, tree));
    let mut outcomes = runner.finish(runs.collect()).await?.into_iter();

    let mut results = Vec::new();
    for test in tests {
        let result = match test.prepared {
            Err(errors) => TestResult { errors, ..TestResult::default() },
            Ok(prepared) => {
                let result = match outcomes.next().context("a test was not run")? {
                    Ok(result) => result,
                    Err(overdue) => TestResult { errors: vec![overdue], is_overdue: true, ..TestResult::default() },
                };
                TestResult { description: prepared.case.description, ..result }
            }
        };
        results.push(TestResult { app: test.app.to_owned(), path: test.path, ..result });
    }
    Ok(results)
}

impl Prepared<'_> {
    async fn run(&self, runner: &Runner<'_>, tree: &dyn Tree) -> anyhow::Result<TestResult> {
        let Execution { errors, unchecked, sinks } = execute(runner, &self.job, &self.document, &self.rows).await?;
        let mut result = TestResult { errors, unchecked, ..TestResult::default() };
        let mut compared = Vec::new();
        for (number, mut actual) in sinks {
            let table = &self.job.local.tables[number];
            actual.sort_by_cached_key(|row| serde_json::json!(row).to_string());
            let expected = self.rows[number].iter().map(|row| row.columns.clone()).collect_vec();
            let difference = compare::difference(table, &expected, &actual);
            let lacks_file =
                self.case.expect.get(&table.name).is_some_and(|rows| fixtures::is_missing(tree, &self.document, rows));
            compared.push(update::Sink { table, expected, actual, differs: difference.is_some() || lacks_file });
            result.differences.extend(difference);
        }
        if compared.iter().any(|sink| sink.differs) {
            result.update = Some(update::files(tree, &self.document, &self.case, &compared, &self.shared_files));
        }
        Ok(result)
    }

    /// The fixtures that it names, each as often as it does.
    fn files(&self) -> impl Iterator<Item = String> {
        let named = self.case.given.values().chain(self.case.expect.values());
        named.filter_map(|rows| {
            if let Rows::File(name) = rows { join(folder_of(&self.document.file.path), name).ok() } else { None }
        })
    }
}
