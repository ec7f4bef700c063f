//! Answers the planner's questions about Git's history.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

use super::Workspace;
use crate::project::manifest::{OnIncompatible, PROJECT_FILE, RunState};
use crate::project::{
    self, App, DesiredApp, DesiredDeployment, Fork, KnownTopics, NoHistory, Project, Relation, Selection, Tree,
};
use crate::reconcile::observe::{Live, Observed};
use crate::reconcile::plan::{self, Declared, DeploymentHistory, GitHistory, MainBranch, PreviousJob};
use crate::reconcile::receipt::Mark;
use crate::reconcile::stamp::Version;
use crate::reconcile::topic_note::TopicNote;
use crate::sql::{self, Catalog, JobScript, Verdict};

/// How many commits back anything is looked for.
const SEARCH_DEPTH: usize = 100;
const MAX_COMMITS_WITHOUT_APPLICATION: usize = 10;

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\bst-[0-9a-f]{8}\b").expect("the pattern is constant"));

impl Workspace {
    pub(super) fn git_history(
        &self,
        project: &Project,
        desired: &[DesiredApp],
        observed: &Observed,
        known_topics: &BTreeMap<String, KnownTopics>,
    ) -> GitHistory {
        let mut search = Search {
            workspace: self,
            known_topics,
            whole_projects: HashMap::new(),
            tokens: HashMap::new(),
            forks: None,
            namesakes: None,
        };
        let wanted = super::by_name(desired);
        let mut history = GitHistory {
            commits: self.relations(project, observed),
            is_shallow: self.history.is_shallow(),
            is_past_commit: self.is_behind_checkout(),
            ..GitHistory::default()
        };
        let mut has_dropped_jobs = false;
        for (name, app) in &observed.applications {
            for (environment, live) in app.iter().flat_map(|app| &app.deployments) {
                let answers = match wanted.get(&(name.as_str(), environment.as_str())) {
                    Some(wanted) => search.of_wanted(wanted, live, observed.now),
                    None => {
                        has_dropped_jobs = true;
                        DeploymentHistory {
                            declared: search.was_declared(project, name, live),
                            main_branch: if search.is_declared_again_on_main(name, environment) {
                                MainBranch::TookItBack
                            } else {
                                MainBranch::Agrees
                            },
                            ..DeploymentHistory::default()
                        }
                    }
                };
                history.deployments.entry(name.clone()).or_default().insert(environment.clone(), answers);
            }
        }
        if has_dropped_jobs && let Some(commit) = &self.commit {
            history.is_behind_main = search.forks().iter().any(|fork| fork.base == commit.id);
        }
        history
    }

    fn is_behind_checkout(&self) -> bool {
        let head = self.git.as_ref().and_then(|git| git.resolve("HEAD").ok());
        let relation = self.commit.as_ref().zip(head).map(|(own, head)| self.history.relation(&own.id, &head));
        relation == Some(Relation::Descendant)
    }

    fn relations(&self, project: &Project, observed: &Observed) -> BTreeMap<String, Relation> {
        let mut known: BTreeMap<String, Relation> = BTreeMap::new();
        let mut relation = |other: &String| {
            *known.entry(other.clone()).or_insert_with(|| match &self.commit {
                Some(own) => self.history.relation(&own.id, other),
                None => Relation::Unrelated,
            })
        };
        let mut relations = BTreeMap::new();
        let ours = Mark::of([project.manifest.project.as_str()]);
        for app in observed.applications.values().flatten() {
            for commit in &app.commits {
                relations.insert(commit.clone(), relation(commit));
            }
            // A resize or a stop leaves its commit only in a receipt.
            let receipts = app.deployments.values().filter_map(|live| live.receipt.as_ref());
            for commit in
                receipts.filter(|receipt| receipt.project == ours).filter_map(|receipt| receipt.commit.as_ref())
            {
                if relation(commit) == Relation::Descendant {
                    relations.insert(commit.clone(), Relation::Descendant);
                }
            }
        }
        let definitions = observed.topics.iter().filter_map(|(_, _, found)| found?.as_ref().ok()?.definition.as_ref());
        for (_, note) in
            definitions.flat_map(TopicNote::all_on).filter(|(_, note)| note.project == project.manifest.project)
        {
            if let Some(commit) = note.commit.filter(|commit| relation(commit) == Relation::Descendant) {
                relations.insert(commit, Relation::Descendant);
            }
        }
        relations
    }
}

struct Search<'a> {
    workspace: &'a Workspace,
    known_topics: &'a BTreeMap<String, KnownTopics>,
    /// By commit.
    whole_projects: HashMap<String, Option<Rc<Project>>>,
    /// The withdrawn ones, by the path of the manifest.
    tokens: HashMap<String, Vec<Mark>>,
    forks: Option<Vec<Fork>>,
    /// The repository's other projects of this one's name. One that cannot be read whole is `None`.
    namesakes: Option<Vec<Option<Project>>>,
}

impl Search<'_> {
    fn of_wanted(&mut self, wanted: &DesiredDeployment, live: &Live, now: u64) -> DeploymentHistory {
        self.remember_deployed_secrets(wanted, live);
        let questions = plan::history_questions(wanted, live, now);
        let mut answers = DeploymentHistory::default();
        if let Some(version) = questions.previous {
            answers.previous = self.previous(wanted, live, version);
        }
        let Some(commit) = &self.workspace.commit else { return answers };
        if questions.origin_of_script {
            answers.is_never_committed = self.back_from(&commit.id, wanted, &live.hash).is_none();
        }
        if questions.withdrawn_tokens {
            answers.withdrawn_tokens = self.withdrawn_tokens(&commit.id, &wanted.app);
        }
        if questions.revert_on_main {
            answers.main_branch = self.main_branch(wanted, live, answers.previous.as_ref());
        }
        answers
    }

    /// A diff shows the live script, whose secret variables may have left the files since it was deployed.
    fn remember_deployed_secrets(&mut self, wanted: &DesiredDeployment, live: &Live) {
        if live.hash != wanted.script.hash
            && let Some(commit) = live.stamp.as_ref().and_then(|stamp| stamp.source.as_ref().or(stamp.commit.as_ref()))
            && let Ok(tree) = self.workspace.history.tree(commit)
            && !project::remember_secrets_at(&*tree, &wanted.app.document.file.path)
        {
            // Its folder has moved. Loading the whole project makes the secrets of every application known.
            self.whole_project(commit);
        }
    }

    fn previous(&mut self, wanted: &DesiredDeployment, live: &Live, version: &Version) -> Option<PreviousJob> {
        if let Some(commit) = &version.commit
            && let Some(job) = self.at_commit(commit, wanted, &version.sql)
        {
            return Some(job);
        }
        // An adopted job has no commit, and one that was deployed with uncommitted changes has the wrong one.
        self.back_from(live.stamp.as_ref()?.commit.as_ref()?, wanted, &version.sql)
    }

    fn back_from(&mut self, commit: &str, wanted: &DesiredDeployment, hash: &str) -> Option<PreviousJob> {
        // Loading a whole project is slow, and before the application existed there is nothing to find.
        let mut commits_without_it = 0;
        for commit in self.workspace.history.earlier(commit, SEARCH_DEPTH) {
            match self.project_with(&commit, wanted) {
                Some(project) if let Some(job) = self.job_in(&project, wanted, hash) => return Some(job),
                Some(_) => commits_without_it = 0,
                None if commits_without_it == MAX_COMMITS_WITHOUT_APPLICATION => break,
                None => commits_without_it += 1,
            }
        }
        None
    }

    fn at_commit(&mut self, commit: &str, wanted: &DesiredDeployment, hash: &str) -> Option<PreviousJob> {
        let project = self.project_with(commit, wanted)?;
        self.job_in(&project, wanted, hash)
    }

    /// The project at `commit`, if it has the application in any folder.
    fn project_with(&mut self, commit: &str, wanted: &DesiredDeployment) -> Option<Rc<Project>> {
        let history = &*self.workspace.history;
        let name = wanted.app.short_name();
        if let Ok(project) = project::load_one(&*history.tree(commit).ok()?, history, &wanted.app.document.file.path)
            && project.app(name).is_some()
        {
            return Some(Rc::new(project));
        }
        self.whole_project(commit).filter(|project| project.app(name).is_some())
    }

    fn whole_project(&mut self, commit: &str) -> Option<Rc<Project>> {
        let history = &*self.workspace.history;
        let load = || project::load(&*history.tree(commit).ok()?, history).ok().map(Rc::new);
        self.whole_projects.entry(commit.to_owned()).or_insert_with(load).clone()
    }

    /// The same deployment as `project` has it, if its script has this hash there.
    fn job_in(&self, project: &Project, wanted: &DesiredDeployment, hash: &str) -> Option<PreviousJob> {
        let found = self.deployment_in(project, wanted)?;
        let generate_tables = found.generate_tables();
        let pinned_commit = found.source().origin.pin().map(|pin| pin.commit.clone());
        (found.script.hash == hash).then_some(PreviousJob { script: found.script, generate_tables, pinned_commit })
    }

    fn deployment_in(&self, project: &Project, wanted: &DesiredDeployment) -> Option<DesiredDeployment> {
        let selection = Selection::one(wanted.app.short_name(), &wanted.environment);
        project::resolve(project, &selection, self.known_topics).pop()?.deployments.pop()
    }

    /// A token that is there now counts as withdrawn if it was gone for a while, as when a revert brings it back.
    fn withdrawn_tokens(&mut self, commit: &str, app: &App) -> Vec<Mark> {
        let (history, manifest) = (&self.workspace.history, &app.document.file);
        let search = || {
            let mut unbroken = tokens_in(&manifest.text);
            let mut withdrawn = Vec::new();
            for version in history.versions(commit, &manifest.path, SEARCH_DEPTH) {
                let tokens = tokens_in(&version);
                unbroken.retain(|token| tokens.contains(token));
                for token in tokens {
                    if !unbroken.contains(&token) && !withdrawn.contains(&token) {
                        withdrawn.push(token);
                    }
                }
            }
            withdrawn
        };
        self.tokens.entry(manifest.path.clone()).or_insert_with(search).clone()
    }

    fn was_declared(&mut self, project: &Project, app: &str, live: &Live) -> Declared {
        let Some(own) = &self.workspace.commit else { return Declared::Unknown };
        let environment = &live.deployment.environment;
        let may_declare =
            |namesake: &Option<Project>| namesake.as_ref().is_none_or(|other| declares(other, app, environment));
        if self.namesakes(project, &own.id).iter().any(may_declare) {
            return Declared::Elsewhere;
        }
        if live.adoption.is_some() {
            return Declared::Unknown;
        }
        let history = &*self.workspace.history;
        let stamp = live.stamp.as_ref();
        let saved_by = stamp.and_then(|stamp| stamp.commit.as_ref()).filter(|commit| history.tree(commit).is_ok());
        if let (Some(stamp), Some(commit)) = (stamp, saved_by) {
            let former_folder = history.former_folder(commit);
            if stamp.folder == Some(Mark::of([former_folder.as_deref().unwrap_or(&self.workspace.folder)])) {
                return Declared::Yes;
            }
            match self.whole_project(commit) {
                // This project was here then, and the job was saved from another folder.
                Some(_) if stamp.folder.is_some() => return Declared::No,
                Some(project) if declares(&project, app, environment) => return Declared::Yes,
                Some(project) if !stamp.dirty && project.strays.is_empty() => return Declared::No,
                // The project was in another folder then, or its files were not yet committed.
                Some(_) | None => {}
            }
        }
        let earlier = history.earlier(&own.id, SEARCH_DEPTH);
        for commit in &earlier {
            if self.whole_project(commit).is_some_and(|project| declares(&project, app, environment)) {
                return Declared::Yes;
            }
        }
        if history.is_shallow() && saved_by.is_none() {
            Declared::Unknown
        } else if history.is_shallow() || earlier.len() == SEARCH_DEPTH || stamp.is_some_and(|stamp| stamp.dirty) {
            Declared::NotFound
        } else {
            Declared::No
        }
    }

    fn namesakes(&mut self, project: &Project, commit: &str) -> &[Option<Project>] {
        let (history, name) = (&self.workspace.history, &project.manifest.project);
        self.namesakes.get_or_insert_with(|| {
            let mut namesakes = Vec::new();
            for tree in history.other_projects(commit) {
                match project::load(&*tree, &NoHistory) {
                    Ok(other) if other.manifest.project != *name => {}
                    Ok(other) => namesakes.push(other.strays.is_empty().then_some(other)),
                    Err(_) if may_be_called(&*tree, name) => namesakes.push(None),
                    Err(_) => {}
                }
            }
            namesakes
        })
    }

    /// Whether a main branch has put the job back in Git, since this commit left that branch.
    fn is_declared_again_on_main(&mut self, app: &str, environment: &str) -> bool {
        self.forks().into_iter().any(|Fork { base, main }| {
            let mut has_it =
                |commit| self.whole_project(commit).is_some_and(|project| declares(&project, app, environment));
            has_it(&main) && !has_it(&base)
        })
    }

    /// What the main branches have made of this commit's wish for the job, since it left them.
    fn main_branch(&mut self, wanted: &DesiredDeployment, live: &Live, previous: Option<&PreviousJob>) -> MainBranch {
        for Fork { base, main } in self.forks() {
            let mut wish_at = |commit| {
                let project = self.project_with(commit, wanted)?;
                self.deployment_in(&project, wanted).filter(|wish| wish.is_whole)
            };
            match (wish_at(&base), wish_at(&main)) {
                (Some(base), Some(main)) => {
                    let had_the_edit = base.script.hash == wanted.script.hash && main.script.hash != wanted.script.hash;
                    if changes_grounds_for_discard(wanted, &base, &main)
                        || had_the_edit && self.keeps_checkpoint(&main, wanted, live, previous)
                    {
                        return MainBranch::TookItBack;
                    }
                }
                (Some(_), None) => return MainBranch::Unreadable,
                (None, _) if self.whole_project(&main).is_none_or(|project| !project.strays.is_empty()) => {
                    return MainBranch::Unreadable;
                }
                (None, _) => {}
            }
        }
        MainBranch::Agrees
    }

    /// Whether the script of `main` could do without the discard that `wanted` needs.
    fn keeps_checkpoint(
        &self,
        main: &DesiredDeployment,
        wanted: &DesiredDeployment,
        live: &Live,
        previous: Option<&PreviousJob>,
    ) -> bool {
        let (sql, generate_tables) = match previous {
            _ if live.hash != wanted.script.hash => (live.script(), live.config().generate_tables),
            // A cut run has saved the edit, and the checkpoint is still of the script before it.
            Some(previous) => (previous.script.text.as_str(), previous.generate_tables),
            None => return false,
        };
        let catalog = self.known_topics.get(&main.environment).map_or(Catalog::empty(), |known| &known.catalog);
        let new = JobScript { sql: &main.script.text, generate_tables: main.generate_tables(), catalog };
        sql::judge(JobScript { sql, generate_tables, catalog }, new, main.state_ttl, &|_| String::new()).verdict
            != Verdict::Incompatible
    }

    fn forks(&mut self) -> Vec<Fork> {
        let Workspace { history, commit, .. } = self.workspace;
        self.forks
            .get_or_insert_with(|| commit.iter().flat_map(|own| history.forks_from_main(&own.id)).collect())
            .clone()
    }
}

/// Whether `main` has changed a setting that `ours` has from `base`, and that calls for a discard or allows one.
fn changes_grounds_for_discard(ours: &DesiredDeployment, base: &DesiredDeployment, main: &DesiredDeployment) -> bool {
    fn is_changed<T: PartialEq>(wishes: [&DesiredDeployment; 3], setting: impl Fn(&DesiredDeployment) -> T) -> bool {
        let [ours, base, main] = wishes.map(setting);
        ours == base && main != ours
    }
    let wishes = [ours, base, main];
    ours.manifest().discard_state.is_some() && is_changed(wishes, |wish| wish.manifest().discard_state.clone())
        || is_changed(wishes, |wish| wish.cluster.clone())
        || is_changed(wishes, |wish| wish.manifest().state == RunState::Undeployed)
        || ours.on_incompatible == OnIncompatible::Reset && is_changed(wishes, |wish| wish.on_incompatible)
        || ours.on_incompatible == OnIncompatible::Reset && is_changed(wishes, |wish| wish.state_ttl)
        || main.manifest().try_resume.is_some() && is_changed(wishes, |wish| wish.manifest().try_resume.clone())
        || is_changed(wishes, |wish| wish.manifest().hold)
}

fn may_be_called(project: &dyn Tree, name: &str) -> bool {
    project.read(PROJECT_FILE).map_or(true, |manifest| manifest.text.contains(name))
}

fn declares(project: &Project, app: &str, environment: &str) -> bool {
    project.app(app).is_some_and(|app| app.manifest.environments.contains_key(environment))
}

fn tokens_in(manifest: &str) -> Vec<Mark> {
    let code = manifest.lines().map(|line| line.split('#').next().unwrap_or_default());
    code.flat_map(|line| TOKEN.find_iter(line)).map(|token| plan::mark_of_token(token.as_str())).collect()
}
