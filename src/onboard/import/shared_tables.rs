//! Finds the tables that several applications declare alike, so that each is written once.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;

use crate::project::tree::file_name;
use crate::project::{Project, Tree};
use crate::sql::regions::{RegionKind, regions};

const FOLDER: &str = "tables";

static TABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^CREATE TEMPORARY TABLE (?:IF NOT EXISTS )?`?([A-Za-z0-9_-]{1,100})")
        .expect("the pattern is constant")
});

#[derive(Default)]
pub struct SharedTables {
    /// The path of each, by the likeness of its statement.
    paths: HashMap<String, String>,
    /// Those that the project does not have yet.
    pub new_files: Vec<(String, String)>,
}

/// A script is these in order, so that its statements keep theirs.
pub enum Stretch<'a> {
    Own(String),
    /// The path of a table's file.
    Shared(&'a str),
}

impl SharedTables {
    /// Each script comes with the short name of its application.
    pub fn among<'a>(
        scripts: impl Iterator<Item = (&'a str, &'a str)>,
        tree: &dyn Tree,
        existing: Option<&Project>,
    ) -> Self {
        let mut imported = BTreeSet::new();
        let mut users: IndexMap<String, (&str, BTreeSet<&str>)> = IndexMap::new();
        for (app, script) in scripts {
            imported.insert(app);
            for statement in statements(script) {
                users.entry(likeness(statement)).or_insert((statement, BTreeSet::new())).1.insert(app);
            }
        }
        let replaceable = files_only_of(&imported, existing);
        let mut shared = Self::default();
        let mut taken = BTreeSet::new();
        for path in tree.list(FOLDER).unwrap_or_default() {
            let likeness = tree.read(&path).map(|file| likeness(&file.text)).ok().filter(|own| users.contains_key(own));
            if likeness.is_some() || !replaceable.contains(path.as_str()) {
                taken.insert(file_name(&path).to_lowercase());
            }
            shared.paths.extend(likeness.map(|likeness| (likeness, path)));
        }
        for (likeness, (statement, apps)) in users {
            if apps.len() > 1
                && !shared.paths.contains_key(&likeness)
                && let Some(table) = table_of(statement)
            {
                let numbered = (2..).map(|number| format!("{table}.{number}.sql"));
                let mut names = std::iter::once(format!("{table}.sql")).chain(numbered);
                let name = names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default();
                shared.new_files.push((format!("{FOLDER}/{name}"), format!("{}\n", statement.trim())));
                shared.paths.insert(likeness, format!("{FOLDER}/{name}"));
            }
        }
        shared
    }

    pub fn split(&self, script: &str) -> Vec<Stretch<'_>> {
        let mut stretches = Vec::new();
        for statement in statements(script) {
            let path = table_of(statement).and_then(|_| self.paths.get(&likeness(statement)));
            match (path, stretches.last_mut()) {
                (Some(path), _) => stretches.push(Stretch::Shared(path)),
                (None, Some(Stretch::Own(text))) => text.push_str(statement),
                (None, Some(Stretch::Shared(_))) if statement.trim().is_empty() => {}
                (None, Some(Stretch::Shared(_))) => stretches.push(Stretch::Own(statement.trim_start().to_owned())),
                (None, None) => stretches.push(Stretch::Own(statement.to_owned())),
            }
        }
        stretches
    }
}

/// The files that these applications use, and no others. They go with the applications' own when those are overwritten.
fn files_only_of<'a>(apps: &BTreeSet<&str>, project: Option<&'a Project>) -> BTreeSet<&'a str> {
    let (mut theirs, mut of_others) = (BTreeSet::new(), BTreeSet::new());
    for app in project.iter().flat_map(|project| &project.apps) {
        let paths = app.sources.values().flat_map(|source| source.views_and_files()).map(|file| file.path.as_str());
        if apps.contains(app.short_name()) { theirs.extend(paths) } else { of_others.extend(paths) }
    }
    &theirs - &of_others
}

/// Each with its semicolon, and the comments before it.
fn statements(script: &str) -> Vec<&str> {
    let code = regions(script).filter(|region| region.kind == RegionKind::Code).map(|region| region.span);
    let ends = code.flat_map(|span| script[span.range()].match_indices(';').map(move |(at, _)| span.start + at + 1));
    let bounds = std::iter::once(0).chain(ends).chain([script.len()]);
    bounds.tuple_windows().map(|(start, end)| &script[start..end]).collect()
}

/// Equal for statements that differ only in indentation and line breaks.
fn likeness(statement: &str) -> String {
    let mut words = Vec::new();
    for region in regions(statement) {
        let text = &statement[region.span.range()];
        match region.kind {
            RegionKind::Code => words.extend(text.split_whitespace()),
            _ => words.push(text),
        }
    }
    words.join("\n")
}

/// The name of the table that `statement` creates, as far as it can be a file's.
fn table_of(statement: &str) -> Option<String> {
    let solid = regions(statement).filter(|region| region.kind != RegionKind::Comment);
    let opening = solid.flat_map(|region| statement[region.span.range()].split_whitespace()).take(7).join(" ");
    Some(TABLE.captures(&opening)?[1].to_owned())
}
