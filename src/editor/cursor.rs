//! A place in an open file, and what stands there.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::base::source::{Location, SourceFile, Span};
use crate::project::{DesiredDeployment, Mentions, Project};
use crate::sql::Subject;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$?\$\{([^}$\n]*)\}").expect("the pattern is constant"));

pub struct Cursor<'a> {
    pub file: Arc<SourceFile>,
    pub offset: usize,
    pub project: &'a Project,
    /// The deployments of the applications that the file is of.
    pub jobs: Vec<&'a DesiredDeployment>,
}

pub enum Target<'a> {
    /// What is between `${` and `}`, or a key under `vars`.
    Variable(String),
    /// In the script of this job, with all its other mentions.
    Name(&'a DesiredDeployment, Subject, Box<Mentions>),
    /// In a manifest.
    Word(String),
}

impl<'a> Cursor<'a> {
    pub fn is_in_manifest(&self) -> bool {
        [".yaml", ".yml"].iter().any(|ending| self.file.path.to_lowercase().ends_with(ending))
    }

    /// Those whose script has the file as it is now, and not as it was at a pin.
    pub fn jobs_with_file(&self) -> impl Iterator<Item = &'a DesiredDeployment> {
        let has_file =
            |job: &&DesiredDeployment| job.source().views_and_files().any(|file| file.path == self.file.path);
        self.jobs.iter().copied().filter(has_file)
    }

    pub fn target(&self) -> Option<(Location, Target<'a>)> {
        if self.is_in_manifest() {
            return self.in_manifest();
        }
        let here = self.file.at(Span::new(self.offset, self.offset));
        let mut variables = VARIABLE.captures_iter(&self.file.text).filter(|found| !found[0].starts_with("$$"));
        if let Some(found) = variables.find(|found| found.get_match().range().contains(&self.offset)) {
            let span = Span::new(found.get_match().start(), found.get_match().end());
            return Some((self.file.at(span), Target::Variable(found[1].trim().to_owned())));
        }
        self.jobs_with_file().find_map(|job| {
            let mentions = job.mentions_in(self.project, job.source());
            let around = mentions.all.iter().filter(|(at, _)| at.holds(&here) && at.span.start < at.span.end);
            // Between two names, it is on the one that follows.
            let (at, subject) =
                around.min_by_key(|(at, _)| (at.span.end == self.offset, at.span.range().len()))?.clone();
            Some((at, Target::Name(job, subject, Box::new(mentions))))
        })
    }

    fn in_manifest(&self) -> Option<(Location, Target<'a>)> {
        let is_break = |character: char| character.is_whitespace() || "[]{},:'\"#".contains(character);
        let text = &self.file.text;
        let start = self.offset - text[..self.offset].rsplit(is_break).next()?.len();
        let end = self.offset + text[self.offset..].split(is_break).next()?.len();
        let (at, word) = (self.file.at(Span::new(start, end)), text[start..end].to_owned());
        let is_variable =
            text[end..].starts_with(':') && self.jobs.iter().any(|job| job.variables(self.project).contains_key(&word));
        Some((at, if is_variable { Target::Variable(word) } else { Target::Word(word) }))
    }
}
