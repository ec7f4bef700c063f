//! Reads a project's manifests and the SQL files that they name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::desired_topics::{Pins, TopicWish, TopicsOfEnvironment};
use super::discover::{Found, find_files};
use super::history::History;
use super::known_topics::KnownTopics;
use super::manifest::{
    ADOPTED_FILE, ADOPTED_FORMAT, APP_FORMAT, APP_FORMAT_WITH_OWNER, Adopted, AppManifest, PROJECT_FILE,
    PROJECT_FORMAT, ProjectManifest,
};
use super::policy::Policy;
use super::source::{Origin, Present, Source};
use super::source_reader::{SourceReader, Subject};
use super::topics::DeclaredTopics;
use super::tree::{FileError, Tree, folder_of};
use super::views::render_with;
use super::yaml::Document;
use super::{pulled, secrets};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::Location;
use crate::sql::naming::{TopicPattern, table_name};
use crate::sql::{self, Catalog, Endpoint, Role};

pub struct Project {
    pub manifest: ProjectManifest,
    pub document: Document,
    pub adopted: Adopted,
    pub allowed: Vec<Rule>,
    /// For what concerns no one environment.
    pub policy: Policy,
    /// By environment.
    pub policies: BTreeMap<String, Arc<Policy>>,
    /// What the repository itself knows about each environment. Scripts are checked against this.
    pub known_topics: BTreeMap<String, KnownTopics>,
    /// By environment.
    saved_schemas: BTreeMap<String, Catalog>,
    pub topics: DeclaredTopics,
    /// By environment.
    pub topic_wishes: BTreeMap<String, TopicsOfEnvironment>,
    /// Sorted by short name.
    pub apps: Vec<Arc<App>>,
    /// About the manifests that are out of reach, or too broken to say which application they are, and about topics.
    pub strays: Vec<Diagnostic>,
}

pub struct App {
    pub manifest: AppManifest,
    pub document: Document,
    /// For each of its environments that the project has.
    pub sources: IndexMap<String, Source>,
    /// The paths of its test files.
    pub tests: Vec<String>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Project {
    pub fn app(&self, short_name: &str) -> Option<&Arc<App>> {
        self.apps.binary_search_by(|app| app.short_name().cmp(short_name)).ok().map(|at| &self.apps[at])
    }

    pub fn has_app_of(&self, group: &str) -> bool {
        self.apps.iter().any(|app| app.manifest.owner == group)
    }

    /// In any environment, once for each that has it.
    pub fn names_of_known_topics(&self) -> impl Iterator<Item = &str> {
        self.known_topics.values().flat_map(|known| known.catalog.topics().keys()).map(String::as_str)
    }

    pub fn topic_wish(&self, name: &str, environment: &str) -> Option<&TopicWish> {
        self.topic_wishes.get(environment)?.0.get(name)
    }

    /// Where the value at `path` in the manifest of `app` is written: there, or under the project's `defaults`.
    pub fn place_of(&self, app: &App, path: &[&str]) -> Location {
        let default = [&["defaults"], path].concat();
        if !app.document.has(&path[..1]) && self.document.has(&default) {
            self.document.value(&default)
        } else {
            app.document.value(path)
        }
    }

    /// Reads one application anew. `earlier` is what it was, and spares reading its pinned revisions again.
    pub fn reload(
        &self,
        tree: &dyn Tree,
        history: &dyn History,
        manifest: &str,
        earlier: Option<&App>,
    ) -> Result<App, Vec<Diagnostic>> {
        let tests = earlier.map(|app| (folder_of(manifest).to_owned(), app.tests.clone())).into_iter().collect();
        let sources = SourceReader::new(tree, history);
        Loader { tree, project: &self.manifest, project_document: &self.document, sources, tests: &tests }
            .app(manifest, earlier)
    }

    /// What `pull-schemas` saved and the topics' files declare, whatever is pinned. Scripts are made from this.
    pub fn saved_schemas(&self, environment: &str) -> &Catalog {
        self.saved_schemas.get(environment).unwrap_or(Catalog::empty())
    }
}

impl App {
    pub fn short_name(&self) -> &str {
        &self.manifest.short_name
    }

    /// A mistake in the manifest that may have hidden one of its settings.
    pub fn misreading(&self) -> Option<&Diagnostic> {
        let rules =
            [Rule::InvalidYaml, Rule::InvalidValue, Rule::UnknownKey, Rule::DuplicateKey, Rule::UnknownEnvironment];
        self.diagnostics.iter().find(|found| rules.contains(&found.rule))
    }

    pub fn folder(&self) -> &str {
        folder_of(&self.document.file.path)
    }

    /// Whether a topic's schema can have a part in the text of one of its scripts.
    fn may_be_made_from_schemas(&self) -> bool {
        self.manifest.environments.values().any(|own| own.start_from.is_some())
            || self.sources.values().flat_map(Source::views_and_files).any(|file| file.text.contains("schema:"))
    }
}

/// Fails with every error found if the project's own files have one, since that blocks everything.
pub fn load(tree: &dyn Tree, history: &dyn History) -> Result<Project, Vec<Diagnostic>> {
    load_manifests(tree, history, None)
}

/// The project as if `manifest` were its only `app.yaml`.
pub fn load_one(tree: &dyn Tree, history: &dyn History, manifest: &str) -> Result<Project, Vec<Diagnostic>> {
    load_manifests(tree, history, Some(manifest))
}

/// The topics alone. `None` if the project's own file cannot be read.
pub fn load_topics(tree: &dyn Tree) -> Option<DeclaredTopics> {
    let document = Document::new(tree.read(PROJECT_FILE).ok()?);
    let manifest = PROJECT_FORMAT.read(&document, &mut Vec::new())?;
    let paths = find_files(tree, &manifest, &document, &mut Vec::new(), &mut Vec::new()).topics;
    Some(DeclaredTopics::read(tree, &paths, &manifest, &mut Vec::new()))
}

fn load_manifests(tree: &dyn Tree, history: &dyn History, only: Option<&str>) -> Result<Project, Vec<Diagnostic>> {
    let document = Document::new(tree.read(PROJECT_FILE).map_err(|error| vec![no_project(&error)])?);
    let mut fatal = Vec::new();
    let Some(manifest) = PROJECT_FORMAT.read(&document, &mut fatal) else { return Err(fatal) };
    secrets::remember_in_project(&manifest);
    let allowed = allowed_rules(&manifest, &document, &mut fatal);
    let (policy, policies) = policies(&manifest, &document, &mut fatal);
    check_order(&manifest, &document, &mut fatal);
    let adopted = match tree.read(ADOPTED_FILE) {
        Ok(file) => ADOPTED_FORMAT.read(&Document::new(file), &mut fatal),
        Err(FileError::Missing) => None,
        Err(error) => return Err(vec![error.diagnostic(ADOPTED_FILE)]),
    };

    let mut known_topics = known_topics(tree, &manifest, &mut fatal);

    let mut strays = Vec::new();
    let Found { manifests: paths, tests, topics: topic_paths } = match only {
        Some(path) => Found { manifests: vec![path.to_owned()], tests: HashMap::new(), topics: Vec::new() },
        None => find_files(tree, &manifest, &document, &mut fatal, &mut strays),
    };
    let sources = SourceReader::new(tree, history);
    let loader = Loader { tree, project: &manifest, project_document: &document, sources, tests: &tests };
    let (mut apps, broken): (Vec<App>, Vec<Vec<Diagnostic>>) =
        paths.par_iter().map(|path| loader.app(path, None)).collect::<Vec<_>>().into_iter().partition_result();
    strays.extend(broken.into_iter().flatten());
    flag_duplicates(&mut apps);
    apps.sort_by(|a, b| a.short_name().cmp(b.short_name()));

    // Finding the topics takes a list of all files, which is what loading one application is meant to spare.
    let topics = match only {
        None => DeclaredTopics::read(tree, &topic_paths, &manifest, &mut strays),
        Some(_) if apps.iter().any(App::may_be_made_from_schemas) => load_topics(tree).unwrap_or_default(),
        Some(_) => DeclaredTopics::default(),
    };
    let (mut saved_schemas, mut topic_wishes) = (BTreeMap::new(), BTreeMap::new());
    for (environment, known) in &mut known_topics {
        saved_schemas.insert(environment.clone(), topics.laid_over(&known.catalog, environment));
        let pins = Pins {
            of_environment: manifest.environments[environment].revision.as_deref(),
            of_writers: if topics.0.is_empty() {
                BTreeMap::new()
            } else {
                pins_of_writers(&manifest, &apps, environment, known)
            },
        };
        let wishes = TopicsOfEnvironment::new(&topics, environment, &pins, &loader.sources.revisions);
        known.catalog = wishes.laid_over(std::mem::take(&mut known.catalog));
        topic_wishes.insert(environment.clone(), wishes);
    }

    if !fatal.is_empty() {
        return Err(fatal.into_iter().chain(strays).chain(apps.into_iter().flat_map(|app| app.diagnostics)).collect());
    }
    let apps = apps.into_iter().map(Arc::new).collect();
    let adopted = adopted.unwrap_or_default();
    Ok(Project {
        manifest,
        document,
        adopted,
        allowed,
        policy,
        policies,
        known_topics,
        saved_schemas,
        topics,
        topic_wishes,
        apps,
        strays,
    })
}

/// By the table name of each topic that it writes, the revision of a job that has a pin of its own.
fn pins_of_writers<'a>(
    project: &ProjectManifest,
    apps: &'a [App],
    environment: &str,
    known: &KnownTopics,
) -> BTreeMap<String, &'a str> {
    let pattern = &known.pattern_or_stand_in(environment);
    let mut pins = BTreeMap::new();
    for app in apps {
        let present = Present { project, app: &app.manifest, saved_schemas: &known.catalog };
        if let Some(own) = app.manifest.environments.get(environment)
            && let Some(revision) = own.revision.as_deref().or(own.sql_revision.as_deref())
            && let Some(source @ Source { origin: origin @ (Origin::AllAt(..) | Origin::FilesAt(_)), .. }) =
                app.sources.get(environment)
            && let Some(settings) = origin.settings(present, environment)
        {
            let script = render_with(source, &settings, environment, pattern).text;
            for usage in sql::uses(&script).into_iter().filter(|usage| usage.role == Role::Produce) {
                let topic = match &usage.endpoint {
                    Endpoint::KafkaTopic(kafka_name) => pattern.topic(kafka_name).unwrap_or(kafka_name),
                    Endpoint::UndeclaredTable(table) => table,
                };
                pins.entry(table_name(topic)).or_insert(revision);
            }
        }
    }
    pins
}

fn no_project(error: &FileError) -> Diagnostic {
    let diagnostic = error.diagnostic(PROJECT_FILE);
    match error {
        FileError::Missing => {
            diagnostic.hint("run flinkform in the project's folder, or name that folder with `-C DIR`")
        }
        _ => diagnostic,
    }
}

fn known_topics(
    tree: &dyn Tree,
    manifest: &ProjectManifest,
    errors: &mut Vec<Diagnostic>,
) -> BTreeMap<String, KnownTopics> {
    let mut by_environment = BTreeMap::new();
    for (name, environment) in &manifest.environments {
        let pulled = match pulled::read(tree, name) {
            Ok(pulled) => pulled,
            Err(mistakes) => {
                errors.extend(mistakes);
                KnownTopics::default()
            }
        };
        let configured = environment.topic_pattern.as_ref().and_then(|pattern| TopicPattern::new(pattern, name));
        by_environment.insert(name.clone(), KnownTopics { pattern: configured.or(pulled.pattern), ..pulled });
    }
    by_environment
}

fn allowed_rules(manifest: &ProjectManifest, document: &Document, errors: &mut Vec<Diagnostic>) -> Vec<Rule> {
    let mut allowed = Vec::new();
    for (index, code) in manifest.allow.iter().enumerate() {
        match Rule::to_overrule(code) {
            Ok(rule) => allowed.push(rule),
            Err(error) => errors.push(error.at(document.value(&["allow", &index.to_string()]))),
        }
    }
    allowed
}

/// The project's, and that of each environment.
fn policies(
    manifest: &ProjectManifest,
    document: &Document,
    errors: &mut Vec<Diagnostic>,
) -> (Policy, BTreeMap<String, Arc<Policy>>) {
    let of_project = Policy::default().with(&manifest.policy, document, &["policy"], errors);
    let mut of_environments = BTreeMap::new();
    for (name, environment) in &manifest.environments {
        let policy = of_project.with(&environment.policy, document, &["environments", name, "policy"], errors);
        of_environments.insert(name.clone(), Arc::new(policy));
    }
    (of_project, of_environments)
}

fn check_order(manifest: &ProjectManifest, document: &Document, errors: &mut Vec<Diagnostic>) {
    for (position, (name, environment)) in manifest.environments.iter().enumerate() {
        let Some(after) = &environment.after else { continue };
        let error = match manifest.environments.get_index_of(after) {
            Some(earlier) if earlier < position => continue,
            Some(_) => Diagnostic::new(Rule::InvalidValue, format!("`{after}` does not come before `{name}`"))
                .hint("name an earlier environment; they are listed in rollout order"),
            None => manifest.unknown_environment(after),
        };
        errors.push(error.at(document.value(&["environments", name, "after"])));
    }
}

struct Loader<'a> {
    tree: &'a dyn Tree,
    project: &'a ProjectManifest,
    project_document: &'a Document,
    sources: SourceReader<'a>,
    /// By the application's folder.
    tests: &'a HashMap<String, Vec<String>>,
}

impl Loader<'_> {
    fn app(&self, path: &str, earlier: Option<&App>) -> Result<App, Vec<Diagnostic>> {
        let unreadable = |error: FileError| vec![error.diagnostic(path).at(Location::top_of(path))];
        let document = Document::new(self.tree.read(path).map_err(unreadable)?);
        let mut diagnostics = Vec::new();
        let format = if self.project.defaults.owner.is_some() { &APP_FORMAT } else { &APP_FORMAT_WITH_OWNER };
        let manifest = format.read(&document, &mut diagnostics).filter(|manifest| !manifest.short_name.is_empty());
        let Some(mut manifest) = manifest else { return Err(diagnostics) };
        manifest.inherit(&self.project.defaults);

        let mut sources = IndexMap::new();
        for environment in manifest.environments.keys() {
            let Some(shared) = self.project.environments.get(environment) else {
                let unknown = self.project.unknown_environment(environment);
                diagnostics.push(unknown.at(document.key(&["environments", environment])));
                continue;
            };
            let own = &manifest.environments[environment];
            let revision = own.revision.as_ref().or(own.sql_revision.as_ref()).or(shared.revision.as_ref());
            if let Some(source) = earlier.and_then(|app| app.sources.get(environment))
                && source.origin.pin().is_some_and(|pin| Some(&pin.revision) == revision)
            {
                sources.insert(environment.clone(), source.clone());
                continue;
            }
            let place_of_pin = || self.project_document.value(&["environments", environment, "revision"]);
            let pin = shared.revision.as_deref().map(|revision| (revision, &place_of_pin as _));
            let subject = Subject { manifest: &manifest, document: &document, environment };
            let source = self.sources.as_pinned(subject, pin).unwrap_or_else(|errors| {
                diagnostics.extend(errors);
                Source::default()
            });
            sources.insert(environment.clone(), source);
        }
        secrets::remember_in_app(&manifest);
        let tests = self.tests.get(folder_of(path)).cloned().unwrap_or_default();
        Ok(App { manifest, document, sources, tests, diagnostics })
    }
}

fn flag_duplicates(apps: &mut [App]) {
    type Field = fn(&AppManifest) -> &str;
    let fields: [(&str, Field); 3] =
        [("id", |app| &app.id), ("name", |app| &app.name), ("shortName", |app| &app.short_name)];
    for (key, field) in fields {
        let mut first_with = HashMap::new();
        for index in 0..apps.len() {
            let value = field(&apps[index].manifest);
            let first = *first_with.entry(value.to_lowercase()).or_insert(index);
            if first != index && !value.is_empty() {
                let diagnostic =
                    Diagnostic::new(Rule::DuplicateApplication, format!("two applications have the {key} `{value}`"))
                        .at(apps[index].document.value(&[key]))
                        .related(apps[first].document.value(&[key]));
                apps[first].diagnostics.push(diagnostic.clone());
                apps[index].diagnostics.push(diagnostic);
            }
        }
    }
}
