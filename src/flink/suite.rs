//! Finds a project's tests, and runs them.

use std::path::Path;

use anyhow::Context;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::case::{self, Case, Rows};
use super::compare::{self, Difference};
use super::values::{self, Row, Spelling};
use super::{Flink, Job, fixtures};
use crate::diagnostic::{Diagnostic, Rule};
use crate::project::tree::{folder_of, join};
use crate::project::{DesiredApp, Project, Selection, Tree};
use crate::sql::types::Kind;
use crate::sql::{LocalTable, Role};
use crate::text::suggest;
use crate::yaml::Document;

pub struct Test<'a> {
    pub app: &'a str,
    pub path: String,
    prepared: Result<Prepared<'a>, Vec<Diagnostic>>,
}

struct Prepared<'a> {
    document: Document,
    case: Case,
    job: Job<'a>,
    /// For each of the job's tables: what it is given, or is expected to get.
    rows: Vec<Vec<Row>>,
}

#[derive(Default)]
pub struct TestResult {
    pub app: String,
    pub path: String,
    pub description: String,
    pub errors: Vec<Diagnostic>,
    pub differences: Vec<Difference>,
    /// The paths and contents that would make the actual rows the expected ones.
    pub update: Vec<(String, String)>,
}

impl TestResult {
    pub fn has_passed(&self) -> bool {
        self.errors.is_empty() && self.differences.is_empty()
    }
}

/// `desired` must have every environment; `selection` chooses among the tests.
pub fn find<'a>(tree: &dyn Tree, project: &Project, desired: &'a [DesiredApp], selection: &Selection) -> Vec<Test<'a>> {
    let folders: std::collections::HashSet<&str> = project.apps.iter().map(|app| app.folder()).collect();
    let tests_of = |app: &'a DesiredApp| {
        let is_own = |path: &String| {
            std::iter::successors(Some(folder_of(path)), |folder| (!folder.is_empty()).then(|| folder_of(folder)))
                .find(|folder| folders.contains(folder))
                == Some(app.app.folder())
        };
        let is_test =
            |path: &String| [case::SUFFIX, ".test.yml"].iter().any(|suffix| path.to_lowercase().ends_with(suffix));
        let paths = tree.list(app.app.folder()).unwrap_or_default().into_iter().filter(is_test).filter(is_own);
        paths
            .map(|path| Test { app: app.app.short_name(), prepared: prepare(tree, project, app, &path), path })
            .collect_vec()
    };
    let is_selected = |test: &Test| {
        test.prepared.as_ref().map_or(true, |prepared| selection.has_environment(&prepared.job.deployment.environment))
    };
    desired.iter().flat_map(tests_of).filter(is_selected).collect()
}

fn prepare<'a>(
    tree: &dyn Tree,
    project: &Project,
    app: &'a DesiredApp,
    path: &str,
) -> Result<Prepared<'a>, Vec<Diagnostic>> {
    let document = Document(tree.read(path).map_err(|error| vec![error.diagnostic(path)])?);
    let case = case::FORMAT.read_strictly(&document)?;
    if case.given.is_empty() && case.expect.is_empty() {
        let empty = Diagnostic::new(Rule::MissingKey, "this test has no rows, so it could never fail");
        return Err(vec![empty.at(document.key(&[])).hint("add `given` and `expect`")]);
    }
    let deployment = app
        .deployments
        .iter()
        .find(|deployment| case.environment.as_ref().is_none_or(|name| *name == deployment.environment));
    let deployment = deployment.ok_or_else(|| {
        let name = case.environment.as_deref().unwrap_or("any environment");
        let hint = suggest(name, app.deployments.iter().map(|deployment| deployment.environment.as_str()));
        vec![
            Diagnostic::new(
                Rule::UnknownEnvironment,
                format!("`{}` is not deployed in `{name}`", app.app.short_name()),
            )
            .at(document.value(&["environment"]))
            .maybe_hint(hint),
        ]
    })?;
    if !deployment.is_whole {
        return Err(app.diagnostics().filter(|found| found.is_error()).cloned().collect());
    }
    let job = Job::new(project, deployment).map_err(|error| vec![error])?;

    let section = |role: Role| if role == Role::Consume { ("given", &case.given) } else { ("expect", &case.expect) };
    let read = |table: &LocalTable| {
        let (key, listed) = section(table.role);
        listed.get(&table.name).map_or(Ok(Vec::new()), |rows| fixtures::read(tree, &document, key, table, rows))
    };
    let (rows, mut errors): (Vec<_>, Vec<_>) = job.local.tables.iter().map(read).partition_result();
    for (role, verb) in [(Role::Consume, "reads"), (Role::Produce, "writes")] {
        let (names, (key, listed)) = (
            job.local.tables.iter().filter(|table| table.role == role).map(|table| table.name.as_str()),
            section(role),
        );
        let strays = listed.keys().filter(|name| !names.clone().contains(&name.as_str()));
        errors.extend(strays.map(|name| {
            Diagnostic::new(Rule::UnknownTable, format!("the job {verb} no table `{name}`"))
                .at(document.key(&[key, name]))
                .maybe_hint(suggest(name, names.clone()))
        }));
    }
    if errors.is_empty() { Ok(Prepared { document, case, job, rows }) } else { Err(errors) }
}

pub async fn run(flink: &Flink, tests: Vec<Test<'_>>) -> anyhow::Result<Vec<TestResult>> {
    let scratch = tempfile::tempdir()?;
    let folder = |number: usize| scratch.path().join(format!("test-{number}"));
    let runnable = tests.iter().enumerate().filter_map(|(number, test)| Some((number, test.prepared.as_ref().ok()?)));
    let requests = runnable
        .map(|(number, test)| test.stage(&folder(number)).map(|()| test.job.request(&folder(number), true)))
        .try_collect()?;
    let (replies, _jvm) = flink.serve(scratch.path(), requests).await?;

    let mut replies = replies.into_iter();
    let judge = |(number, test): (usize, Test)| {
        let result = TestResult { app: test.app.to_owned(), path: test.path, ..TestResult::default() };
        let test = match test.prepared {
            Ok(prepared) => prepared,
            Err(errors) => return Ok(TestResult { errors, ..result }),
        };
        let result = TestResult { description: test.case.description.clone(), ..result };
        match replies.next() {
            Some(Err(failure)) => Ok(TestResult { errors: vec![test.job.explain(&failure)], ..result }),
            _ => test.judge(&folder(number), result),
        }
    };
    tests.into_iter().enumerate().map(judge).collect()
}

impl Prepared<'_> {
    fn tables(&self, role: Role) -> impl Iterator<Item = (usize, &LocalTable)> {
        self.job.local.tables.iter().enumerate().filter(move |(_, table)| table.role == role)
    }

    fn stage(&self, folder: &Path) -> std::io::Result<()> {
        std::fs::create_dir(folder)?;
        for (number, table) in self.tables(Role::Consume) {
            let kind = Kind::Row(table.fields.as_slice().into());
            let line = |row: &Row| {
                let value = values::for_flink(&Value::Object(row.clone()), &kind);
                let record = match (table.takes_updates, row.get(fixtures::DELETED) == Some(&Value::Bool(true))) {
                    (false, _) => value,
                    (true, false) => json!({ "op": "c", "after": value }),
                    (true, true) => json!({ "op": "d", "before": value }),
                };
                format!("{record}\n")
            };
            std::fs::write(folder.join(number.to_string()), self.rows[number].iter().map(line).collect::<String>())?;
        }
        Ok(())
    }

    fn judge(&self, folder: &Path, mut result: TestResult) -> anyhow::Result<TestResult> {
        let mut section = "expect:\n".to_owned();
        for (number, table) in self.tables(Role::Produce) {
            let actual = written(table, &folder.join(number.to_string()))
                .with_context(|| format!("cannot read what Flink wrote to `{}`", table.name))?;
            result.differences.extend(compare::difference(table, &self.rows[number], &actual));
            let name = values::as_yaml(&table.name.as_str().into());
            section += &match self.case.expect.get(&table.name) {
                Some(Rows::File(file)) if !file.is_empty() => {
                    result
                        .update
                        .push((join(folder_of(&self.document.0.path), file)?, fixtures::write(file, table, &actual)?));
                    format!("  {name}: {}\n", values::as_yaml(&file.as_str().into()))
                }
                _ if actual.is_empty() => format!("  {name}: []\n"),
                _ => format!(
                    "  {name}:\n{}",
                    actual.into_iter().map(|row| format!("    - {}\n", values::as_yaml(&Value::Object(row)))).join("")
                ),
            };
        }
        result.update.push((result.path.clone(), with_section(&self.document.0.text, &section)));
        Ok(result)
    }
}

/// A sink's rows, after its updates and deletes.
fn written(table: &LocalTable, folder: &Path) -> anyhow::Result<Vec<Row>> {
    let mut rows: IndexMap<String, Vec<Row>> = IndexMap::new();
    let files = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("part-"));
    for file in files {
        for line in std::fs::read_to_string(file.path())?.lines() {
            let record = values::textual(line)?;
            let is_removal = table.takes_updates && record["op"] == "d";
            let value =
                if table.takes_updates { &record[if is_removal { "before" } else { "after" }] } else { &record };
            let row = values::row(value, &table.fields, Spelling::Flink).map_err(anyhow::Error::msg)?;
            let identity = if table.key.is_empty() {
                json!(row)
            } else {
                table.key.iter().map(|key| row.get(key).cloned()).collect()
            };
            let held = rows.entry(identity.to_string()).or_default();
            if is_removal || !table.key.is_empty() {
                held.pop();
            }
            held.extend((!is_removal).then_some(row));
        }
    }
    rows.sort_keys();
    Ok(rows.into_values().flatten().collect())
}

/// `yaml` with its top-level `expect` replaced by `section`.
fn with_section(yaml: &str, section: &str) -> String {
    let lines = yaml.lines().collect_vec();
    let start =
        lines.iter().position(|line| line.trim_start_matches(['"', '\'']).starts_with("expect")).unwrap_or(lines.len());
    let is_inside = |line: &&&str| line.is_empty() || line.starts_with([' ', '\t', '#', '}']);
    let block = lines.iter().skip(start + 1).take_while(is_inside).collect_vec();
    let end = (start + 1 + block.iter().rposition(|line| line.starts_with([' ', '}'])).map_or(0, |last| last + 1))
        .min(lines.len());
    let text = |lines: &[&str]| lines.iter().map(|line| format!("{line}\n")).join("");
    format!("{}{section}{}", text(&lines[..start]), text(&lines[end..]))
}
