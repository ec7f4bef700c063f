//! One project in the editor: its last survey, and the applications that were checked since.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use gen_lsp_types::{self as lsp, Code, DiagnosticRelatedInformation, DiagnosticSeverity, PublishDiagnosticsParams};
use itertools::Itertools;

use super::buffers::Buffers;
use super::check::Check;
use super::cursor::Cursor;
use super::survey::{Loaded, Survey};
use super::verdict::Verdict;
use crate::base::diagnostic::{self, Diagnostic, Rule};
use crate::base::source::Location;
use crate::project::Overlay;
use crate::project::manifest::PROJECT_FILE;
use crate::report::page::clean;
use crate::sql;

/// Of the applications that share a file, so many are checked at each keystroke. The survey sees to the others.
const MAX_CHECKED_USERS: usize = 8;
/// Only a survey finds these.
const ACROSS_APPLICATIONS: [Rule; 4] =
    [Rule::DuplicateApplication, Rule::FeedbackLoop, Rule::SharedUpsertTopic, Rule::SharedTransactionalPrefix];

pub struct OpenProject {
    pub buffers: Buffers,
    survey: Arc<Survey>,
    /// Counts the edits, so that a survey can say which it has seen.
    pub edits: u64,
    /// By path, the number of the last edit that no survey has seen.
    unsurveyed: BTreeMap<String, u64>,
    /// The paths whose applications are to be checked, and whose findings the editor waits for.
    due: BTreeSet<String>,
    /// By manifest, for the applications of the open files.
    checks: BTreeMap<String, Check>,
    published: BTreeMap<String, Vec<lsp::Diagnostic>>,
    /// There was an edit or a survey since the last were published.
    may_have_news: bool,
}

impl OpenProject {
    pub fn new(root: PathBuf) -> Self {
        Self {
            buffers: Buffers { root, open: BTreeMap::new() },
            survey: Arc::default(),
            edits: 0,
            unsurveyed: BTreeMap::new(),
            due: BTreeSet::new(),
            checks: BTreeMap::new(),
            published: BTreeMap::new(),
            may_have_news: false,
        }
    }

    pub fn loaded(&self) -> Option<&Loaded> {
        self.survey.loaded.as_ref()
    }

    pub fn note_edit(&mut self, path: &str) {
        self.edits += 1;
        self.unsurveyed.insert(path.to_owned(), self.edits);
        self.due.insert(path.to_owned());
        self.may_have_news = true;
    }

    /// `seen` is the count of edits when it began.
    pub fn take_survey(&mut self, survey: Survey, seen: u64) {
        let outdated = std::mem::replace(&mut self.survey, Arc::new(survey));
        // Freeing thousands of applications would hold up the next keystroke.
        rayon::spawn(move || drop(outdated));
        self.unsurveyed.retain(|_, edit| *edit > seen);
        self.checks.clear();
        self.may_have_news = true;
    }

    /// The manifests that are checked for a file. Those with other open files come first.
    fn checked_users(&self, path: &str) -> Vec<String> {
        let Some(loaded) = self.loaded() else { return Vec::new() };
        let mut users = loaded.users_of(path);
        if users.len() > MAX_CHECKED_USERS {
            let others = self.buffers.open.keys().map(|other| loaded.users_of(other));
            let at_hand: HashSet<String> = others.filter_map(|users| users.into_iter().exactly_one().ok()).collect();
            users.sort_by_key(|manifest| !at_hand.contains(manifest));
            users.truncate(MAX_CHECKED_USERS);
        }
        users
    }

    /// Brings the checks up to date with the buffers.
    fn check(&mut self) {
        let survey = Arc::clone(&self.survey);
        let Some(loaded) = &survey.loaded else { return };
        let users_of =
            |paths: Vec<&String>| paths.into_iter().flat_map(|path| self.checked_users(path)).collect::<BTreeSet<_>>();
        let wanted = users_of(self.buffers.open.keys().chain(self.unsurveyed.keys()).collect());
        let outdated = users_of(self.due.iter().collect());
        let due = &self.due;
        self.checks.retain(|manifest, check| {
            wanted.contains(manifest)
                && !outdated.contains(manifest)
                && !due.iter().any(|path| check.files.contains(path))
        });
        let tree = Overlay::new(&self.buffers.texts(), Arc::clone(&loaded.workspace.tree));
        for manifest in wanted {
            self.checks.entry(manifest).or_insert_with_key(|manifest| Check::of(manifest, loaded, &tree));
        }
    }

    /// The survey's, except where a check is newer.
    pub fn findings(&self) -> Vec<Diagnostic> {
        let newer = self.checks.values().filter(|check| self.unsurveyed.keys().any(|path| check.files.contains(path)));
        let is_outdated = |found: &Diagnostic| {
            let is_checked = |at: &Location| newer.clone().any(|check| check.files.contains(&at.file.path));
            found.location.as_ref().is_some_and(is_checked) && !ACROSS_APPLICATIONS.contains(&found.rule)
        };
        let still_true = self.survey.findings.iter().filter(|found| !is_outdated(found));
        let mut findings = still_true.chain(newer.clone().flat_map(|check| &check.findings)).cloned().collect();
        diagnostic::tidy(&mut findings);
        findings
    }

    /// For each file whose findings have changed, or that was edited and has been looked at since.
    pub fn news(&mut self) -> Vec<PublishDiagnosticsParams> {
        if !std::mem::take(&mut self.may_have_news) {
            return Vec::new();
        }
        self.check();
        let mut by_path: BTreeMap<String, Vec<lsp::Diagnostic>> = BTreeMap::new();
        let findings = self.findings().into_iter().map(|found| (found.location.clone(), self.of_finding(&found)));
        let verdicts = self.checks.values().flat_map(|check| &check.verdicts);
        for (place, found) in findings.chain(verdicts.map(|verdict| (Some(verdict.place.clone()), of_verdict(verdict))))
        {
            let (path, found) = self.placed(found, place.as_ref());
            by_path.entry(path).or_default().push(found);
        }

        let is_looked_at = |path: &String| {
            !self.unsurveyed.contains_key(path) || self.checks.values().any(|check| check.files.contains(path))
        };
        let (answered, waiting): (BTreeSet<String>, _) =
            std::mem::take(&mut self.due).into_iter().partition(is_looked_at);
        let paths: BTreeSet<String> = by_path.keys().chain(self.published.keys()).chain(&answered).cloned().collect();
        let mut news = Vec::new();
        for path in paths.into_iter().filter(|path| !waiting.contains(path)) {
            let diagnostics = by_path.remove(&path).unwrap_or_default();
            let is_news = answered.contains(&path) || self.published.get(&path) != Some(&diagnostics);
            if let Some(uri) = self.buffers.uri(&path).filter(|_| is_news) {
                let version = self.buffers.open.get(&path).map(|buffer| buffer.version);
                news.push(PublishDiagnosticsParams { uri, version, diagnostics: diagnostics.clone() });
            }
            if diagnostics.is_empty() {
                self.published.remove(&path)
            } else {
                self.published.insert(path, diagnostics)
            };
        }
        self.due = waiting;
        news
    }

    /// What has no place in a file that can be opened goes to the top of the project's own.
    fn placed(&self, found: lsp::Diagnostic, place: Option<&Location>) -> (String, lsp::Diagnostic) {
        match (place, found.message.clone()) {
            (Some(at), _) if self.buffers.uri(&at.file.path).is_some() => {
                (at.file.path.clone(), lsp::Diagnostic { range: self.buffers.range(at), ..found })
            }
            (Some(at), lsp::Message::String(message)) => (
                PROJECT_FILE.to_owned(),
                lsp::Diagnostic { message: clean(&format!("{at}: {message}")).into(), ..found },
            ),
            _ => (PROJECT_FILE.to_owned(), found),
        }
    }

    pub fn of_finding(&self, found: &Diagnostic) -> lsp::Diagnostic {
        let related = found.related.as_ref().and_then(|at| self.buffers.location(at));
        let related =
            related.map(|location| vec![DiagnosticRelatedInformation { location, message: "the other place".into() }]);
        let severity = if found.is_error() { DiagnosticSeverity::Error } else { DiagnosticSeverity::Warning };
        let message = format!("{}\nhint: {}", found.message, found.advice());
        let range = found.location.as_ref().map(|at| self.buffers.range(at)).unwrap_or_default();
        lsp::Diagnostic { range, related_information: related, ..new_diagnostic(severity, found.rule.code(), &message) }
    }

    /// `None` in a file that is not open.
    pub fn cursor(&self, path: &str, position: lsp::Position) -> Option<Cursor<'_>> {
        let file = self.buffers.file(path)?;
        let apps =
            self.checked_users(path).into_iter().filter_map(|manifest| self.checks.get(&manifest)?.desired.as_ref());
        Some(Cursor {
            offset: self.buffers.offset(&file, position),
            file,
            project: &self.loaded()?.project,
            jobs: apps.flat_map(|app| &app.deployments).collect(),
        })
    }
}

fn of_verdict(Verdict { verdict, message, .. }: &Verdict) -> lsp::Diagnostic {
    let is_safe = *verdict == sql::Verdict::Compatible;
    new_diagnostic(
        if is_safe { DiagnosticSeverity::Information } else { DiagnosticSeverity::Warning },
        "resume",
        message,
    )
}

fn new_diagnostic(severity: DiagnosticSeverity, code: &str, message: &str) -> lsp::Diagnostic {
    lsp::Diagnostic {
        severity: Some(severity),
        code: Some(Code::String(code.to_owned())),
        source: Some("flinkform".to_owned()),
        message: clean(message).into(),
        ..lsp::Diagnostic::default()
    }
}
