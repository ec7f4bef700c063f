//! Pulls what was changed by hand back into an application's files.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, bail};
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::factor::Template;
use super::{Import, Overlay, adoption, renders_as, state_of, yaml_edit};
use crate::observe::Live;
use crate::pipeline::Survey;
use crate::plan::{self, Overrides};
use crate::platform::ApplicationFields;
use crate::project::manifest::AdoptedDeployment;
use crate::project::tree::{file_name, join};
use crate::project::{DesiredApp, DesiredDeployment, History, Tree};
use crate::source::{SourceFile, unix_lines};

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$?\$\{([^}]*)\}").expect("the pattern is constant"));

/// What a script edited by hand means for the files of its deployment.
#[derive(Default)]
struct Edit {
    variables: BTreeMap<String, String>,
    /// The new text of each of its files.
    texts: Vec<String>,
}

pub fn update(tree: &dyn Tree, history: &dyn History, survey: &Survey) -> anyhow::Result<Import> {
    let (mut import, mut adopted, mut hashes) = (Import::default(), BTreeMap::new(), BTreeMap::new());
    let inputs = survey.inputs(Overrides::default());
    let (plan, has_uncommitted_edits) = (plan::plan(inputs), inputs.commit.is_none_or(|commit| commit.dirty));
    for desired in &survey.desired {
        let name = desired.app.short_name();
        let observed =
            survey.observed.applications.get(name).context("it was not read")?.as_ref().map_err(Clone::clone)?;
        let Some(application) = &observed.application else { bail!("`{name}` is not on the platform") };
        let changed_fields = plan.applications.iter().filter(|app| app.app == name).flat_map(|app| &app.fields);
        let mut settings = changed_fields
            .filter_map(|change| field(&change.field, &application.fields))
            .map(|(key, value)| (vec![key.to_owned()], value))
            .collect_vec();

        let mut edits = Vec::new();
        for (wanted, live) in desired.deployments.iter().filter_map(|wanted| {
            Some((wanted, observed.deployments.get(&wanted.environment).filter(|live| live.config().has_sql())?))
        }) {
            let (earlier, state) = (settings.len(), state_of(live.status()));
            let own = |key: &str| vec!["environments".to_owned(), wanted.environment.clone(), key.to_owned()];
            settings.extend(
                wanted
                    .size()
                    .filter(|size| !live.config().has_size(size))
                    .and(live.config().size.as_ref())
                    .map(|size| (own("size"), json!(size))),
            );
            settings.extend((state != wanted.manifest().state).then(|| (own("state"), json!(state))));
            settings.extend(
                (live.config().generate_tables != wanted.generate_tables())
                    .then(|| (own("generateTables"), json!(live.config().generate_tables))),
            );
            let place = format!("{name} in {}", wanted.environment);
            let deployed = live.stamp.as_ref().map(|stamp| &stamp.sql);
            let adopted_hash = survey.project.adopted.deployments.get(&live.deployment.uid).map(|adopted| &adopted.sql);
            let was_deployed = |hash: &String| [deployed, adopted_hash].contains(&Some(hash));
            let differs = live.hash != wanted.script.hash;
            let pulls_script = differs && !was_deployed(&live.hash);
            if differs && !pulls_script {
                import.notes.push(format!("the SQL of {place} was not edited by hand, so the edit in its files stays"));
            }
            if pulls_script {
                if wanted.manifest().sql_revision.is_some() {
                    bail!(
                        "{place} takes its SQL from a `sqlRevision`; remove that line and run this again, which gives it a file of its own"
                    );
                }
                if !wanted.is_whole {
                    bail!("the SQL of {place} lacks a file or a variable; see `flinkform validate`");
                }
                if has_uncommitted_edits && deployed.is_some() && !was_deployed(&wanted.script.hash) {
                    bail!(
                        "nothing was written, because the files of {place} have an edit that was never applied; commit or stash it first"
                    );
                }
                let edit = merge(wanted, live);
                settings.extend(
                    edit.variables
                        .iter()
                        .map(|(variable, value)| ([own("vars"), vec![variable.clone()]].concat(), json!(value))),
                );
                edits.push((wanted, edit.texts));
                hashes.insert((name, wanted.environment.as_str()), live.hash.as_str());
            }
            if settings.len() > earlier || pulls_script {
                adopted.insert(live.deployment.uid.clone(), AdoptedDeployment { sql: live.hash.clone(), state });
            }
        }
        settings.extend(place_scripts(survey, desired, &edits, tree, &mut import)?);
        let manifest = settings.iter().try_fold(desired.app.document.0.text.clone(), |yaml, (path, value)| {
            yaml_edit::set(&yaml, &path.iter().map(String::as_str).collect_vec(), value.clone())
        })?;
        import.applications += usize::from(!settings.is_empty() || !edits.is_empty());
        import.files.extend((!settings.is_empty()).then(|| (desired.app.document.0.path.clone(), manifest)));
    }
    import.deployments = adopted.len();
    if !adopted.is_empty() {
        import.files.push(adoption(Some(&survey.project), adopted)?);
    }
    let patterns = survey.surroundings.iter().filter_map(|(name, known)| Some((name.as_str(), known.pattern.clone()?)));
    renders_as(&Overlay::new(&import.files, tree), history, &hashes, patterns)?;
    Ok(import)
}

fn field(changed: &str, held: &ApplicationFields) -> Option<(&'static str, Value)> {
    Some(match changed.split('.').next()? {
        "name" => ("name", json!(held.name)),
        "owner" => ("owner", json!(held.owner.name)),
        "description" => ("description", json!(held.description.trim())),
        "visibility" => ("visibility", json!(if held.public { "public" } else { "private" })),
        "viewers" => ("viewers", held.viewers.iter().flatten().map(|group| group.name.as_str()).collect()),
        "properties" => ("properties", json!(held.properties)),
        _ => return None,
    })
}

/// A file that another deployment would change with is copied for this environment. Returns the `sql` settings that follow.
fn place_scripts(
    survey: &Survey,
    desired: &DesiredApp,
    edits: &[(&DesiredDeployment, Vec<String>)],
    tree: &dyn Tree,
    import: &mut Import,
) -> anyhow::Result<Vec<(Vec<String>, Value)>> {
    let (app, mut settings) = (&desired.app, Vec::new());
    for (wanted, texts) in edits {
        let mut names = wanted.manifest().sql.as_ref().unwrap_or(&app.manifest.sql).as_slice().to_vec();
        let mut is_moved = false;
        for (position, (file, text)) in app.sources[&wanted.environment]
            .iter()
            .zip(texts)
            .enumerate()
            .filter(|(_, (file, text))| file.text.trim_end() != text.trim_end())
        {
            let agrees = |user: &Arc<crate::project::App>, environment: &String| {
                Arc::ptr_eq(user, app)
                    && edits.iter().any(|(other, texts)| other.environment == *environment && texts.contains(text))
            };
            let uses = |files: &[Arc<SourceFile>]| files.iter().any(|other| other.path == file.path);
            let mut path = file.path.clone();
            if !survey
                .project
                .apps
                .iter()
                .all(|user| user.sources.iter().all(|(environment, files)| !uses(files) || agrees(user, environment)))
            {
                let stem = format!("{}.{}", file_name(&file.path).trim_end_matches(".sql"), wanted.environment);
                let mut candidates =
                    std::iter::once(format!("{stem}.sql")).chain((2..).map(|number| format!("{stem}.{number}.sql")));
                names[position] = candidates
                    .find(|name| join(app.folder(), name).is_ok_and(|path| tree.bytes(&path).is_err()))
                    .unwrap_or(stem);
                (path, is_moved) = (join(app.folder(), &names[position])?, true);
                import.notes.push(format!(
                    "{} in {} now has `{path}` to itself; merge it into `{}` once the others should have the fix",
                    app.short_name(),
                    wanted.environment,
                    file.path
                ));
            }
            import.files.push((path, text.clone()));
        }
        let sql = if let [only] = names.as_slice() { json!(only) } else { json!(names) };
        settings.extend(
            is_moved.then(|| (vec!["environments".to_owned(), wanted.environment.clone(), "sql".to_owned()], sql)),
        );
    }
    Ok(settings)
}

/// Keeps each line of the files that the live script still has, variables and all.
fn merge(wanted: &DesiredDeployment, live: &Live) -> Edit {
    let files = &wanted.app.sources[&wanted.environment];
    let written = files
        .iter()
        .enumerate()
        .flat_map(|(number, file)| {
            (number > 0)
                .then_some((number, None))
                .into_iter()
                .chain(file.text.lines().map(move |line| (number, Some(line))))
        })
        .collect_vec();
    let (rendered, script) = (wanted.script.text.lines().map(str::trim_end).collect_vec(), unix_lines(live.script()));
    let template = Template::new(&script, Some(&wanted.pattern)).text();
    let (live_lines, template_lines) =
        (script.lines().map(str::trim_end).collect_vec(), template.lines().collect_vec());
    let mut edit = Edit { texts: vec![String::new(); files.len()], ..Edit::default() };
    // A variable with several lines puts the two out of step.
    if written.len() != rendered.len() {
        edit.texts[0] = template;
        return edit;
    }

    let occurrences = |variable: &str| {
        files
            .iter()
            .flat_map(|file| VARIABLE.captures_iter(&file.text))
            .filter(|found| found[1].trim() == variable)
            .count()
    };
    for (tag, old, new) in
        capture_diff_slices(Algorithm::Myers, &rendered, &live_lines).iter().map(|op| op.as_tag_tuple())
    {
        for (offset, at) in new.clone().enumerate() {
            let (file, own) =
                written.get((old.start + offset).min(old.end.saturating_sub(1))).copied().unwrap_or_default();
            let values = own
                .filter(|_| old.len() == new.len())
                .and_then(|own| values_in(own, rendered[old.start + offset], live_lines[at]));
            let line = match values.filter(|values| values.iter().all(|(variable, _)| occurrences(variable) == 1)) {
                _ if tag == DiffTag::Equal => own,
                Some(values) => {
                    edit.variables.extend(values);
                    own
                }
                None => Some(template_lines[at]),
            };
            edit.texts[file].extend(line.into_iter().flat_map(|line| [line, "\n"]));
        }
    }
    edit
}

/// The variables that would have to change for the line `written` to give `live` instead of `rendered`.
fn values_in(written: &str, rendered: &str, live: &str) -> Option<Vec<(String, String)>> {
    let variables = VARIABLE.captures_iter(written).map(|found| found[1].trim().to_owned()).collect_vec();
    let shape =
        Regex::new(&format!("^{}$", VARIABLE.split(written.trim_end()).map(regex::escape).join(r"([\w.:/ -]*?)")))
            .ok()?;
    let (before, after) = (shape.captures(rendered)?, shape.captures(live)?);
    let changed = variables
        .into_iter()
        .zip(1..)
        .filter(|(_, group)| before[*group] != after[*group])
        .map(|(name, group)| (name, after[group].to_owned()))
        .collect_vec();
    let is_one_value = |(name, value): &(String, String)| {
        !name.starts_with("topic:")
            && !written.contains("$${")
            && (!value.contains(' ') || written.contains(&format!("'${{{name}}}'")))
    };
    changed.iter().all(is_one_value).then_some(changed)
}
