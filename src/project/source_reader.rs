//! Reads the SQL files of a deployment, from the working tree or from the revision that it is pinned to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::history::History;
use super::manifest::{AppManifest, DeploymentManifest};
use super::revisions::{PastApp, Pin, Revisions};
use super::source::{Origin, Source};
use super::tree::{FileError, Tree, file_name, folder_of, join};
use super::yaml::Document;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{Location, SourceFile};
use crate::base::text::nearest;

type FileCache = HashMap<(Option<String>, String), Result<Arc<SourceFile>, FileError>>;

pub struct SourceReader<'a> {
    tree: &'a dyn Tree,
    pub(super) revisions: Revisions<'a>,
    /// By revision and path, since many applications share table definitions.
    files: Mutex<FileCache>,
}

/// One application in one environment, as the present files have it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub manifest: &'a AppManifest,
    pub document: &'a Document,
    pub environment: &'a str,
}

/// Where files are read.
#[derive(Clone, Copy)]
struct Shelf<'a> {
    tree: &'a dyn Tree,
    pin: Option<&'a Pin>,
}

/// A key of `app.yaml` that names files.
#[derive(Clone, Copy)]
enum FileList {
    Sql,
    Views,
}

impl Subject<'_> {
    fn deployment(&self) -> Option<&DeploymentManifest> {
        self.manifest.environments.get(self.environment)
    }

    fn place_of(&self, key: &str) -> Location {
        self.document.value(&["environments", self.environment, key])
    }

    /// The schema's check has reported a blank name, or it is a blank item of the list.
    fn names_and_places(&self, list: FileList) -> Vec<(&str, impl Fn() -> Location)> {
        let (key, names): (&[&str], _) = match (list, self.deployment().and_then(|own| own.sql.as_ref())) {
            (FileList::Sql, Some(own)) => (&["environments", self.environment, "sql"], own.as_slice()),
            (FileList::Sql, None) => (&["sql"], self.manifest.sql.as_slice()),
            (FileList::Views, _) => (&["views"], self.manifest.views()),
        };
        let key = key.to_vec();
        let place = |index: usize| {
            let key = key.clone();
            move || self.document.value(&[key.as_slice(), &[&index.to_string()]].concat())
        };
        let names = names.iter().enumerate();
        names.filter(|(_, name)| !name.is_empty()).map(|(index, name)| (name.as_str(), place(index))).collect()
    }

    fn names_at<'a>(&'a self, past: &'a PastApp, list: FileList) -> &'a [String] {
        let own = past.manifest.environments.get(self.environment).or(self.deployment());
        match list {
            FileList::Sql => own.and_then(|own| own.sql.as_ref()).unwrap_or(&past.manifest.sql).as_slice(),
            FileList::Views => past.manifest.views(),
        }
    }
}

impl<'a> SourceReader<'a> {
    pub fn new(tree: &'a dyn Tree, history: &'a dyn History) -> Self {
        Self { tree, revisions: Revisions::new(history), files: Mutex::default() }
    }

    /// An application's own pin wins over that of its environment, which comes with its place.
    pub(super) fn as_pinned(
        &self,
        subject: Subject,
        of_environment: Option<(&str, &dyn Fn() -> Location)>,
    ) -> Result<Source, Vec<Diagnostic>> {
        let Some(own) = subject.deployment() else { return Ok(Source::default()) };
        match (&own.revision, &own.sql_revision, of_environment) {
            (Some(_), Some(_), _) => {
                let both = Diagnostic::new(Rule::InvalidValue, "`revision` and `sqlRevision` exclude each other");
                Err(vec![
                    both.at(subject.place_of("sqlRevision")).hint("remove this one; `revision` pins the files too"),
                ])
            }
            (Some(revision), None, _) => {
                let source = self.all_at(subject, revision).and_then(|source| match &source.origin {
                    Origin::NotPromoted(pin) => Err(no_such_application(subject, pin)),
                    Origin::Present | Origin::FilesAt(_) | Origin::AllAt(..) => Ok(source),
                });
                source.map_err(|error| vec![error.at(subject.place_of("revision"))])
            }
            (None, Some(revision), _) => self.files_at(subject, revision),
            (None, None, Some((revision, place))) => {
                self.all_at(subject, revision).map_err(|error| vec![error.at(place())])
            }
            (None, None, None) => self.present(subject),
        }
    }

    /// What `subject` would have if it were pinned as another environment is.
    pub fn like(&self, subject: Subject, other: &Origin) -> Result<Source, Vec<Diagnostic>> {
        match other {
            Origin::Present => self.present(subject),
            Origin::FilesAt(pin) => self.files_at(subject, &pin.revision),
            Origin::AllAt(pin, _) | Origin::NotPromoted(pin) => {
                self.all_at(subject, &pin.revision).map_err(|error| vec![error])
            }
        }
    }

    /// Pins that the revision itself has do not count.
    pub fn all_at(&self, subject: Subject, revision: &str) -> Result<Source, Diagnostic> {
        let (pin, tree) = self.revisions.open(revision)?;
        let Some(past) = self.revisions.app(&pin, &subject.manifest.short_name, &subject.document.file.path)? else {
            return Ok(Source { origin: Origin::NotPromoted(pin), ..Source::default() });
        };
        let shelf = Shelf { tree: &*tree, pin: Some(&pin) };
        let files = self.listed_then(subject, shelf, &past, FileList::Sql)?;
        let views = self.listed_then(subject, shelf, &past, FileList::Views)?;
        Ok(Source { files, views, origin: Origin::AllAt(pin, past) })
    }

    fn present(&self, subject: Subject) -> Result<Source, Vec<Diagnostic>> {
        let (shelf, mut errors) = (Shelf { tree: self.tree, pin: None }, Vec::new());
        let [files, views] =
            [FileList::Sql, FileList::Views].map(|list| self.listed(subject, shelf, list, &mut errors));
        if errors.is_empty() { Ok(Source { files, views, origin: Origin::Present }) } else { Err(errors) }
    }

    fn files_at(&self, subject: Subject, revision: &str) -> Result<Source, Vec<Diagnostic>> {
        let (pin, tree) =
            self.revisions.open(revision).map_err(|error| vec![error.at(subject.place_of("sqlRevision"))])?;
        let shelf = Shelf { tree: &*tree, pin: Some(&pin) };
        let mut source = Source { origin: Origin::FilesAt(pin.clone()), ..Source::default() };
        let mut errors = Vec::new();
        source.files = self.listed(subject, shelf, FileList::Sql, &mut errors);
        // The SQL was written for the views that the application had then, whatever it lists now.
        source.views = match self.revisions.app(&pin, &subject.manifest.short_name, &subject.document.file.path) {
            Ok(Some(past)) => self
                .listed_then(subject, shelf, &past, FileList::Views)
                .map_err(|error| vec![error.at(subject.place_of("sqlRevision"))])?,
            Ok(None) | Err(_) => self.listed(subject, shelf, FileList::Views, &mut errors),
        };
        if errors.is_empty() { Ok(source) } else { Err(errors) }
    }

    /// The files that the manifest named at the pinned revision.
    fn listed_then(
        &self,
        subject: Subject,
        shelf: Shelf,
        past: &PastApp,
        list: FileList,
    ) -> Result<Vec<Arc<SourceFile>>, Diagnostic> {
        let read = |name: &String| {
            self.file(shelf, &past.folder, name).map_err(|error| shelf.unreadable(&error, &past.folder, name))
        };
        subject.names_at(past, list).iter().filter(|name| !name.is_empty()).map(read).collect()
    }

    /// The files that the present manifest names.
    fn listed(
        &self,
        subject: Subject,
        shelf: Shelf,
        list: FileList,
        errors: &mut Vec<Diagnostic>,
    ) -> Vec<Arc<SourceFile>> {
        let folder = folder_of(&subject.document.file.path);
        let mut files = Vec::new();
        for (name, place) in subject.names_and_places(list) {
            let file = match (self.file(shelf, folder, name), self.before_move(subject, shelf, list, name)) {
                (Err(FileError::Missing), Some((past_folder, past_name))) => self.file(shelf, &past_folder, &past_name),
                // What its present folder held then was another application's.
                (_, Some((past_folder, past_name))) if past_folder != folder && !name.starts_with("..") => {
                    self.file(shelf, &past_folder, &past_name)
                }
                (file, _) => file,
            };
            match file {
                Ok(file) => files.push(file),
                Err(error) => errors.push(shelf.unreadable(&error, folder, name).at(place())),
            }
        }
        files
    }

    /// The application's folder at the pinned revision, and how it named the file of this name from there.
    fn before_move(&self, subject: Subject, shelf: Shelf, list: FileList, name: &str) -> Option<(String, String)> {
        let past = self.revisions.app(shelf.pin?, &subject.manifest.short_name, &subject.document.file.path).ok()??;
        let mut namesakes = subject.names_at(&past, list).iter().filter(|then| file_name(then) == file_name(name));
        let only_namesake = namesakes.next().filter(|_| namesakes.next().is_none());
        Some((past.folder.clone(), only_namesake.map_or(name, String::as_str).to_owned()))
    }

    fn file(&self, shelf: Shelf, folder: &str, name: &str) -> Result<Arc<SourceFile>, FileError> {
        let key = (shelf.pin.map(|pin| pin.revision.clone()), join(folder, name)?);
        let cache = || self.files.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = cache().get(&key) {
            return file.clone();
        }
        let file = shelf.tree.read(&key.1).map(|file| match shelf.pin {
            Some(pin) => SourceFile::new(format!("{}@{}", file.path, pin.label()), &file.text),
            None => file,
        });
        cache().entry(key).or_insert(file).clone()
    }
}

impl Shelf<'_> {
    fn unreadable(self, error: &FileError, folder: &str, name: &str) -> Diagnostic {
        let diagnostic = match self.pin {
            Some(pin) => {
                error.diagnostic(&format!("{}` at `{}", join(folder, name).as_deref().unwrap_or(name), pin.label()))
            }
            None => error.diagnostic(name),
        };
        if !matches!(error, FileError::Missing) {
            return diagnostic;
        }
        let siblings = self.tree.list(folder).unwrap_or_default();
        let meant = nearest(name, siblings.iter().map(|path| file_name(path)));
        diagnostic.maybe_hint(meant.map(|name| format!("did you mean `{name}`?")))
    }
}

fn no_such_application(subject: Subject, pin: &Pin) -> Diagnostic {
    let message = format!("`{}` has no application `{}`", pin.label(), subject.manifest.short_name);
    Diagnostic::new(Rule::UnknownRevision, message).hint("pin a revision that has it; `flinkform promote` writes one")
}
