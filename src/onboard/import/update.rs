//! Pulls what was changed by hand back into an application's files.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail};
use itertools::Itertools;
use serde_json::{Value, json};

use super::Import;
use super::adoption::{self, state_of};
use super::merge::merge;
use super::verify::renders_as;
use crate::base::source::{SourceFile, unix_lines};
use crate::base::text::quoted_list;
use crate::onboard::yaml_edit;
use crate::platform::{ApplicationFields, Status};
use crate::project::manifest::AdoptedDeployment;
use crate::project::tree::{file_name, join};
use crate::project::{App, DesiredApp, DesiredDeployment, History, Origin, Overlay, Tree};
use crate::reconcile::observe::Live;
use crate::reconcile::pipeline::Survey;
use crate::reconcile::plan::{self, AppPlan, Drift, Overrides};

/// A key's path in `app.yaml`, and its new value. `None` removes it.
type Setting = (Vec<String>, Option<Value>);

/// A deployment, and the new text of each of its files.
type Rewrite<'a> = (&'a DesiredDeployment, Vec<String>);

pub fn update(tree: &dyn Tree, history: &dyn History, survey: &Survey) -> anyhow::Result<Import> {
    let plan = plan::plan(survey.inputs(Overrides::default()));
    let committed = survey.commit.as_ref().map(|commit| history.tree(&commit.id)).transpose()?;
    let mut puller = Puller {
        tree,
        committed,
        survey,
        import: Import::default(),
        adopted: BTreeMap::new(),
        hashes: BTreeMap::new(),
    };
    for desired in &survey.desired {
        puller.application(desired, plan.applications.iter().find(|app| app.app == desired.app.short_name()))?;
    }

    let Puller { mut import, adopted, hashes, .. } = puller;
    // Environments that agree have each written the file that they share.
    import.files = import.files.into_iter().unique().collect();
    import.deployments = adopted.len();
    if !adopted.is_empty() {
        import.files.push(adoption::file(Some(&survey.project), adopted)?);
    }
    let patterns = survey.known_topics.iter().filter_map(|(name, known)| Some((name.as_str(), known.pattern.clone()?)));
    renders_as(&Overlay::new(&import.files, tree), history, &hashes, patterns)?;
    Ok(import)
}

struct Puller<'a> {
    tree: &'a dyn Tree,
    committed: Option<Arc<dyn Tree>>,
    survey: &'a Survey,
    import: Import,
    adopted: BTreeMap<String, AdoptedDeployment>,
    /// By application and environment, what each pulled script must render as.
    hashes: BTreeMap<(&'a str, &'a str), &'a str>,
}

impl<'a> Puller<'a> {
    fn application(&mut self, desired: &'a DesiredApp, plan: Option<&AppPlan>) -> anyhow::Result<()> {
        let name = desired.app.short_name();
        let observed =
            self.survey.observed.applications.get(name).context("it was not read")?.as_ref().map_err(Clone::clone)?;
        let Some(application) = &observed.application else { bail!("`{name}` is not on the platform") };
        let fields = plan.iter().flat_map(|plan| &plan.fields);
        let fields = fields.filter_map(|change| field(&change.field, &application.fields)).dedup();
        let mut settings: Vec<Setting> = fields.map(|(key, value)| (vec![key.to_owned()], Some(value))).collect();

        let mut rewrites = Vec::new();
        for wanted in &desired.deployments {
            if let Some(live) = observed.deployments.get(&wanted.environment).filter(|live| live.config().has_sql()) {
                let mut planned = plan.iter().flat_map(|plan| &plan.deployments);
                let drift = planned.find(|plan| plan.environment == wanted.environment).and_then(|plan| plan.drift);
                settings.extend(self.deployment(wanted, live, drift, &mut rewrites)?);
            }
        }
        for rewrite in &rewrites {
            settings.extend(self.write_sql_files(rewrite, &rewrites)?);
        }

        if !settings.is_empty() || !rewrites.is_empty() {
            self.import.applications += 1;
        }
        if !settings.is_empty() {
            self.edit_manifest(&desired.app, &settings)?;
        }
        Ok(())
    }

    fn edit_manifest(&mut self, app: &App, settings: &[Setting]) -> anyhow::Result<()> {
        let file = &app.document.file;
        let mut manifest = file.text.clone();
        for (path, value) in settings {
            let key = path.join(".");
            let path = path.iter().map(String::as_str).collect_vec();
            let change = match value {
                Some(value) => {
                    manifest = yaml_edit::set(&manifest, &path, value.clone())?;
                    format!("set {key} to {value}")
                }
                None => {
                    manifest = yaml_edit::remove(&manifest, &path)?;
                    format!("removed {key}")
                }
            };
            self.import.changes.push(format!("{}: {change}", app.short_name()));
        }
        self.import.files.push((file.path.clone(), manifest));
        Ok(())
    }

    fn deployment(
        &mut self,
        wanted: &'a DesiredDeployment,
        live: &'a Live,
        drift: Option<Drift>,
        rewrites: &mut Vec<Rewrite<'a>>,
    ) -> anyhow::Result<Vec<Setting>> {
        let config = live.config();
        let manifest = wanted.manifest();
        // Nobody chose for a job to fail.
        let state = if *live.status() == Status::Failed { manifest.state } else { state_of(live.status()) };
        let mut settings = Vec::new();
        if let Some(live_size) = &config.size
            && wanted.size().is_some_and(|size| !config.has_size(size))
        {
            settings.push((environment_key(wanted, &["size"]), Some(json!(live_size))));
        }
        if state != manifest.state {
            settings.push((environment_key(wanted, &["state"]), Some(json!(state))));
        }
        if config.generate_tables != wanted.generate_tables() && !matches!(wanted.source().origin, Origin::AllAt(..)) {
            settings.push((environment_key(wanted, &["generateTables"]), Some(json!(config.generate_tables))));
        }

        let pulls_script = self.is_edited_by_hand(wanted, live, drift)?;
        if pulls_script {
            let edit = merge(wanted, live, self.survey.project.saved_schemas(&wanted.environment));
            let variables = edit
                .variables
                .iter()
                .map(|(name, value)| (environment_key(wanted, &["vars", name]), Some(json!(value))));
            settings.extend(variables);
            rewrites.push((wanted, edit.texts));
            self.hashes.insert((wanted.app.short_name(), &wanted.environment), &live.hash);
        }
        if pulls_script || !settings.is_empty() {
            self.adopted.insert(live.deployment.uid.clone(), adoption::entry(&live.deployment, &live.hash, state));
        }
        Ok(settings)
    }

    /// Fails where pulling the edit would lose another.
    fn is_edited_by_hand(
        &mut self,
        wanted: &DesiredDeployment,
        live: &Live,
        drift: Option<Drift>,
    ) -> anyhow::Result<bool> {
        let place = format!("{} in {}", wanted.app.short_name(), wanted.environment);
        // An older script that was pasted with its stamp vouches for itself, and says nothing of what was deployed.
        let has_pasted_stamp = drift == Some(Drift::Edited) && live.is_vouched_for();
        let stamped = if has_pasted_stamp { None } else { live.stamp.as_ref().map(|stamp| &stamp.sql) };
        let was_deployed = |hash: &String| stamped == Some(hash);
        if live.hash == wanted.script.hash {
            return Ok(false);
        }
        if was_deployed(&live.hash) {
            self.import
                .notes
                .push(format!("the SQL of {place} was not edited by hand, so the edit in its files stays"));
            return Ok(false);
        }
        if let Origin::AllAt(pin, _) | Origin::NotPromoted(pin) = &wanted.source().origin {
            bail!(
                "nothing was written, because {place} is pinned to `{}`; make the edit that `flinkform plan` shows on a branch from there, and pin that commit with `flinkform promote --ref`",
                pin.label()
            );
        }
        if !wanted.is_whole {
            bail!("the SQL of {place} lacks a file or a variable; see `flinkform validate`");
        }
        if wanted.without_views(&unix_lines(live.script())).is_none() {
            let views = quoted_list(
                wanted.source().views.iter().filter(|file| wanted.map.has_text_of(file)).map(|file| &file.path),
            );
            bail!(
                "nothing was written, because {place} differs in a view, which other jobs may share; make the edit that `flinkform plan` shows in {views}"
            );
        }
        if stamped.is_some() && !was_deployed(&wanted.script.hash) {
            let problem = format!("the files of {place} have an edit that was never applied");
            if self.survey.commit.as_ref().is_none_or(|commit| commit.dirty) {
                bail!("nothing was written, because {problem}; commit or stash it first");
            }
            self.import.notes.push(format!("{problem}, and the live SQL takes its place; `git diff` shows it"));
        }
        Ok(true)
    }

    /// Writes the files of `wanted`. One that others would change with, or that a `sqlRevision` holds, is copied.
    fn write_sql_files(&mut self, (wanted, texts): &Rewrite, all: &[Rewrite]) -> anyhow::Result<Vec<Setting>> {
        let app = &wanted.app;
        let environment = &wanted.environment;
        let is_pinned = wanted.manifest().sql_revision.is_some();
        let written = wanted.manifest().sql.as_ref().unwrap_or(&app.manifest.sql).as_slice();
        let mut names = written.to_vec();
        for ((name, file), text) in names.iter_mut().zip(&wanted.source().files).zip(texts) {
            if !is_pinned && file.text.trim_end() == text.trim_end() {
                continue;
            }
            let mut path = join(app.folder(), name)?;
            if is_pinned || !self.all_agree(file, text, app, all) {
                *name = self.free_name(app, file_name(&path).trim_end_matches(".sql"), environment);
                let shared = std::mem::replace(&mut path, join(app.folder(), name)?);
                self.import.notes.push(format!(
                    "{} in {environment} now has `{path}` to itself; merge it into `{shared}` once the others should have the fix",
                    app.short_name(),
                ));
            } else if self.committed.as_ref().is_some_and(|tree| !tree.read(&path).is_ok_and(|then| then == *file)) {
                bail!(
                    "nothing was written, because `{path}` has changes that are not committed; commit or stash it first"
                );
            }
            self.import.files.push((path, text.clone()));
        }
        let mut settings = Vec::new();
        if names != written {
            let sql = if let [only] = names.as_slice() { json!(only) } else { json!(names) };
            settings.push((environment_key(wanted, &["sql"]), Some(sql)));
        }
        if is_pinned {
            settings.push((environment_key(wanted, &["sqlRevision"]), None));
        }
        Ok(settings)
    }

    /// Whether every deployment that uses `file` is one of `app`'s, and is to get `text` too.
    fn all_agree(&self, file: &SourceFile, text: &String, app: &Arc<App>, rewrites: &[Rewrite]) -> bool {
        let agrees = |environment: &String| {
            rewrites.iter().any(|(other, texts)| other.environment == *environment && texts.contains(text))
        };
        self.survey.project.apps.iter().all(|user| {
            let mut uses =
                user.sources.iter().filter(|(_, source)| source.files.iter().any(|used| used.path == file.path));
            uses.all(|(environment, _)| Arc::ptr_eq(user, app) && agrees(environment))
        })
    }

    fn free_name(&self, app: &App, stem: &str, environment: &str) -> String {
        let is_taken = |name: &String| {
            join(app.folder(), name).is_ok_and(|path| {
                self.tree.bytes(&path).is_ok() || self.import.files.iter().any(|(written, _)| *written == path)
            })
        };
        let plain = format!("{stem}.{environment}.sql");
        let numbered = (2..).map(|number| format!("{stem}.{environment}.{number}.sql"));
        std::iter::once(plain.clone()).chain(numbered).find(|name| !is_taken(name)).unwrap_or(plain)
    }
}

/// The path of a key under the environment of `wanted`.
fn environment_key(wanted: &DesiredDeployment, keys: &[&str]) -> Vec<String> {
    ["environments", &wanted.environment].iter().chain(keys).map(|key| (*key).to_owned()).collect()
}

fn field(changed: &str, live: &ApplicationFields) -> Option<(&'static str, Value)> {
    Some(match changed.split('.').next()? {
        "name" => ("name", json!(live.name)),
        "owner" => ("owner", json!(live.owner.name)),
        "description" => ("description", json!(live.description.trim())),
        "visibility" => ("visibility", json!(if live.public { "public" } else { "private" })),
        "viewers" => ("viewers", live.viewers.iter().flatten().map(|group| group.name.as_str()).collect()),
        "properties" => ("properties", json!(live.properties)),
        _ => return None,
    })
}
