//! The files of a new application that copies one topic to another.

use anyhow::bail;
use itertools::Itertools;
use serde_json::Value;

use super::scaffold::{self, Files, NewApp};
use super::topic_files::{NewTopic, record_name, usual_settings};
use crate::base::diagnostic::{Diagnostic, Rejected, has_errors};
use crate::base::text::{nearest, quoted_list};
use crate::local::flink::as_yaml;
use crate::project::topics::{ContentType, KeyAndValue};
use crate::project::{Project, Selection, TEST_SUFFIX};
use crate::reconcile::pipeline::Workspace;
use crate::sql::naming::table_name;
use crate::sql::starter::{CopyJob, Reading, TopicTable, copy};
use crate::sql::types::Kind;
use crate::sql::{Role, TopicSchema};

pub struct Started {
    pub files: Files,
    pub remarks: Vec<String>,
    /// What Flink cannot do with these topics, whatever the table.
    pub warnings: Vec<Diagnostic>,
}

/// `project` is that of `workspace`, and knows `from`. A `to` that it does not know is declared.
pub fn application(
    workspace: &Workspace,
    project: &Project,
    app: NewApp,
    from: &str,
    to: &str,
) -> anyhow::Result<Started> {
    if table_name(from) == table_name(to) {
        bail!("a job that writes the topic that it reads would never end; name another with `--to`");
    }
    let mut with_new_topic = None;
    let (mut files, mut remarks) = (Files::new(), Vec::new());
    if environments_with(project, &[to]).is_empty() {
        files = new_topic(project, &app, from, to)?;
        remarks.push(format!("`{to}` is a new topic, with the fields of `{from}`."));
        match nearest(to, project.names_of_known_topics().filter(|topic| *topic != from)) {
            Some(meant) if table_name(meant) == table_name(to) => {
                bail!(
                    "there is no topic `{to}`, and a new one would have the table of `{meant}`; did you mean that one?"
                )
            }
            Some(meant) => remarks.push(format!("If you meant `{meant}`, delete these files and name that.")),
            None => {}
        }
        with_new_topic = Some(workspace.once_committed(&files).load()?);
    }
    let project = with_new_topic.as_ref().unwrap_or(project);
    let environments = environments_with(project, &[from, to]);
    let Some(first) = environments.first() else { bail!("no environment has both `{from}` and `{to}`") };
    let left_out = quoted_list(app.environments.iter().filter(|name| !environments.contains(name)));
    if !left_out.is_empty() {
        remarks
            .push(format!("It is not deployed in {left_out}, where the two topics are not known to be as in {first}."));
    }

    let catalog = project.saved_schemas(first);
    let sink = TopicTable::new(catalog, to, Role::Produce, Reading::AsUpserts)?;
    let reading = if sink.is_upsert() { Reading::AsUpserts } else { Reading::AsEvents };
    let source = TopicTable::new(catalog, from, Role::Consume, reading)?;
    let sink = sink.taking_bytes_of(&source, &catalog.topics()[to]);
    let job = copy(&source, &sink);
    if !job.unfilled.is_empty() {
        remarks.push(format!("`{from}` has nothing for {}: fill that in, in job.sql.", quoted_list(&job.unfilled)));
    }
    let (app, folder) = (NewApp { environments: &environments, ..app }, app.folder()?);
    files.extend([
        app.manifest("")?,
        (format!("{folder}/job.sql"), [source.statement(), sink.statement(), job.insert.clone()].join("\n")),
        (format!("{folder}/job{TEST_SUFFIX}"), scaffold::hinted(&folder, "test", &test(&job, &source, &sink))),
    ]);

    let selection = Selection { apps: [app.short_name.to_owned()].into(), ..Selection::default() };
    let (_, _, mut found) = workspace.once_committed(&files).validate(&selection)?;
    found.retain(|found| found.location.as_ref().is_some_and(|at| files.iter().any(|(path, _)| *path == at.file.path)));
    if has_errors(&found) {
        return Err(Rejected(found).into());
    }
    Ok(Started { files, remarks, warnings: found })
}

/// In rollout order, those in which the topics have the types that they have in the first with all of them.
fn environments_with<'a>(project: &'a Project, topics: &[&str]) -> Vec<&'a str> {
    let types_in = |environment: &'a String| {
        let types = |topic: &&str| {
            let TopicSchema { key, value, compacted, avro, .. } =
                &**project.saved_schemas(environment).topics().get(*topic)?;
            Some((*key, *value, *compacted, avro.as_deref().and_then(|text| text.parse::<Value>().ok())))
        };
        Some((environment.as_str(), topics.iter().map(types).collect::<Option<Vec<_>>>()?))
    };
    let known = project.manifest.environments.keys().filter_map(types_in).collect_vec();
    known.iter().filter(|(_, types)| *types == known[0].1).map(|(environment, _)| *environment).collect()
}

fn new_topic(project: &Project, app: &NewApp, from: &str, to: &str) -> anyhow::Result<Files> {
    let environments = environments_with(project, &[from]);
    let Some(first) = environments.first() else { bail!("no environment has `{from}`") };
    let source = TopicTable::new(project.saved_schemas(first), from, Role::Consume, Reading::AsUpserts)?;
    let raw = |kind: &Kind| (if *kind == Kind::STRING { ContentType::String } else { ContentType::Binary }, None);
    let value = match source.schema_for_copy(&record_name(&app.id(), &project.manifest.project, to)) {
        Some(schema) => (ContentType::Avro, Some(format!("{schema:#}"))),
        None => raw(&source.values[0].data_type.kind),
    };
    NewTopic {
        name: to,
        owner: app.owner,
        description: None,
        contents: KeyAndValue { key: raw(&source.key.data_type.kind), value },
        is_compacted: source.is_upsert(),
        settings: usual_settings(environments.into_iter()),
    }
    .files()
}

fn test(job: &CopyJob, source: &TopicTable, sink: &TopicTable) -> String {
    let section = |table: &TopicTable, rows: &[Value]| {
        let rows = rows.iter().map(|row| format!("    - {}\n", as_yaml(row))).join("");
        format!("  {}:\n{rows}", as_yaml(&table.name.as_str().into()))
    };
    let (given, expected) = (section(source, &job.given), section(sink, &job.expected));
    format!("description: Each record is passed on\ngiven:\n{given}expect:\n{expected}")
}
