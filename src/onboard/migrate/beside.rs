//! A successor: a copy of an application that writes to topics of its own.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, bail};
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use super::{Migration, Migrator};
use crate::base::diagnostic::{Rejected, has_errors};
use crate::base::source::{Location, SourceFile};
use crate::base::text::quoted_list;
use crate::onboard::yaml_edit;
use crate::project::manifest::APP_FILE;
use crate::project::tree::{file_name, join};
use crate::project::{DesiredDeployment, Origin, Selection, Source, unpinned_path};
use crate::sql::naming::table_name;
use crate::sql::replay::{Splice, spliced};
use crate::sql::{Endpoint, Role, quote_name};

/// What says something of the old job's checkpoint or files, and so nothing of the successor's.
const KEYS_LEFT_BEHIND: [&str; 7] =
    ["discardState", "tryResume", "startFrom", "startMargin", "sql", "sqlRevision", "hold"];

static GENERATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[ _-]v(\d{1,4})$").expect("the pattern is constant"));

/// `orders` becomes `orders-v2`, and that `orders-v3`.
fn next_generation(name: &str, separator: char) -> String {
    let present = GENERATION.captures(name).and_then(|found| found[1].parse::<u32>().ok()).unwrap_or(1);
    format!("{}{separator}v{}", GENERATION.replace(name, ""), present + 1)
}

pub fn successor(migrator: &Migrator) -> anyhow::Result<Migration> {
    let (wanted, old) = (migrator.wanted, &migrator.wanted.app);
    let short_name = next_generation(old.short_name(), '_');
    let folder = next_generation(old.folder(), '_');
    let manifest_path = format!("{folder}/{APP_FILE}");
    if migrator.project.app(&short_name).is_some()
        || migrator.workspace.tree.list(&folder).is_ok_and(|files| !files.is_empty())
    {
        bail!("nothing was written, because `{short_name}` or the folder `{folder}` exists already");
    }

    if let Origin::AllAt(pin, _) = &wanted.source().origin {
        bail!(
            "nothing was written, because {} is pinned to `{}`, which can have no successor; add one in an environment without a pin, and promote it",
            wanted.environment,
            pin.label()
        );
    }

    let Renames { renames, new_topics } = renames(wanted)?;
    let mut files = Vec::new();
    let mut copy = |written: &[String], read: &[Arc<SourceFile>]| -> anyhow::Result<Vec<String>> {
        let mut names = Vec::new();
        for (name, file) in written.iter().zip(read) {
            let text = with_renames(file, &renames);
            let is_shared = name.starts_with("../") && text == file.text && wanted.source().origin.pin().is_none();
            if is_shared {
                names.push(name.clone());
                continue;
            }
            let mut own_name = file_name(name).to_owned();
            while files.iter().any(|(path, _): &(String, String)| file_name(path) == own_name) {
                own_name.insert(0, '_');
            }
            files.push((join(&folder, &own_name)?, text));
            names.push(own_name);
        }
        Ok(names)
    };
    let sql_names =
        copy(wanted.manifest().sql.as_ref().unwrap_or(&old.manifest.sql).as_slice(), &wanted.source().files)?;
    let Source { views, origin, .. } = wanted.source();
    let view_names = match origin.pin() {
        Some(_) => copy(&views.iter().map(|file| unpinned_path(file, origin).to_owned()).collect_vec(), views)?,
        None => copy(old.manifest.views(), views)?,
    };
    files.push((manifest_path, manifest(wanted, &short_name, sql_names, view_names)?));
    let on_hold = yaml_edit::set(&old.document.file.text, &["environments", &wanted.environment, "hold"], json!(true))?;
    files.push((old.document.file.path.clone(), on_hold));

    let (_, _, diagnostics) =
        migrator.workspace.once_committed(&files).validate(&Selection::one(&short_name, &wanted.environment))?;
    if has_errors(&diagnostics) {
        return Err(anyhow::Error::from(Rejected(diagnostics)));
    }
    Ok(Migration { files, next_steps: next_steps(wanted, &short_name, &new_topics), ..Migration::default() })
}

struct Renames {
    /// New text for each place that names a sink's topic, a consumer group or a transactional prefix.
    renames: Vec<(Location, String)>,
    new_topics: BTreeSet<String>,
}

fn renames(wanted: &DesiredDeployment) -> anyhow::Result<Renames> {
    let locate = |span| wanted.map.locate(span).context("a sink has no place in the files");
    let mut renames = Vec::new();
    let mut new_topics = BTreeSet::new();
    for usage in wanted.script.uses.iter().filter(|usage| usage.role == Role::Produce) {
        let (topic, text) = match &usage.endpoint {
            Endpoint::KafkaTopic(name) => {
                let topic = next_generation(wanted.pattern.topic(name).unwrap_or(name), '-');
                (topic.clone(), format!("'${{topic:{topic}}}'"))
            }
            Endpoint::UndeclaredTable(table) => {
                let known = wanted
                    .needs
                    .iter()
                    .filter_map(|need| need.known_name.as_ref())
                    .find(|name| table_name(name) == *table);
                let topic = next_generation(known.unwrap_or(table), '-');
                (topic.clone(), quote_name(&table_name(&topic)))
            }
        };
        new_topics.insert(topic);
        renames.push((locate(usage.span)?, text));
    }
    let old_id = &wanted.app.manifest.id;
    for id in &wanted.script.client_ids {
        let place = locate(id.span)?;
        let written = &place.file.text[place.span.range()];
        let text = match written.strip_suffix('\'') {
            _ if written.contains(old_id) => written.replace(old_id, &next_generation(old_id, '_')),
            Some(unclosed) => format!("{}'", next_generation(unclosed, '-')),
            None => continue,
        };
        renames.push((place, text));
    }
    Ok(Renames { renames, new_topics })
}

fn with_renames(file: &Arc<SourceFile>, renames: &[(Location, String)]) -> String {
    let in_file = renames.iter().filter(|(place, _)| place.file.path == file.path);
    let splices = in_file.map(|(place, text)| Splice { replaced: place.span, text: text.clone() });
    let in_order = splices.sorted_by_key(|splice| splice.replaced).dedup_by(|a, b| b.replaced.start < a.replaced.end);
    spliced(&file.text, &in_order.collect_vec())
}

fn manifest(
    wanted: &DesiredDeployment,
    short_name: &str,
    sql_names: Vec<String>,
    view_names: Vec<String>,
) -> anyhow::Result<String> {
    let (old, environment) = (&wanted.app.manifest, wanted.environment.as_str());
    let mut manifest = wanted.app.document.file.text.clone();
    let mut own_settings =
        serde_yaml::from_str::<Value>(&manifest)?["environments"][environment].as_object().cloned().unwrap_or_default();
    own_settings.retain(|key, _| !KEYS_LEFT_BEHIND.contains(&key.as_str()));
    let sql = if let [only] = sql_names.as_slice() { json!(only) } else { json!(sql_names) };
    for (key, value) in [
        ("id", json!(next_generation(&old.id, '_'))),
        ("name", json!(next_generation(&old.name, ' '))),
        ("shortName", json!(short_name)),
        ("sql", sql),
        ("environments", json!({ environment: own_settings })),
    ] {
        manifest = yaml_edit::set(&manifest, &[key], value)?;
    }
    if view_names != old.views() {
        manifest = yaml_edit::set(&manifest, &["views"], json!(view_names))?;
    }
    if !old.topics.produce.is_empty() {
        let topics = old.topics.produce.iter().map(|topic| next_generation(topic, '-'));
        manifest = yaml_edit::set(&manifest, &["topics", "produce"], topics.collect())?;
    }
    Ok(manifest)
}

fn next_steps(wanted: &DesiredDeployment, successor: &str, new_topics: &BTreeSet<String>) -> Vec<String> {
    let (old, environment, topics) = (wanted.app.short_name(), &wanted.environment, quoted_list(new_topics));
    let retired = if wanted.app.manifest.environments.len() == 1 {
        format!("the folder `{}`", wanted.app.folder())
    } else {
        format!("`{environment}` from the manifest of `{old}`")
    };
    vec![
        format!(
            "Declare {topics} with `flinkform init topic NAME --app {successor}`, or create it in {environment} and run `flinkform pull-schemas`."
        ),
        format!("Commit and apply. `{old}` is on hold in {environment}, so it runs on as it is."),
        format!("Let `{successor}` catch up, and compare the two outputs."),
        format!("Switch each consumer to {topics}."),
        format!("Remove {retired}, and run `flinkform apply --app {old} --env {environment} --prune`."),
    ]
}
