//! The comment on top of every script that flinkform saves. It can be written only while the job is halted.

use std::collections::BTreeMap;
use std::fmt;

use super::receipt::{Mark, commit_id};
use crate::project::manifest::RunState;

pub const VERSION: u32 = 1;
/// In place of a hash, so that a script that was edited by hand is still drift under a new stamp.
pub const NO_SCRIPT: &str = "edited";
const MARK: &str = "-- flinkform:";
/// How many spent tokens, and failed scripts, it remembers.
const MAX_REMEMBERED: usize = 4;
/// How far an earlier environment can be ahead of a promotion.
const MAX_SETTLED: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stamp {
    pub version: u32,
    pub project: String,
    pub deployment: String,
    pub commit: Option<String>,
    /// The files differed from the commit's.
    pub dirty: bool,
    /// The commit that the SQL is pinned to.
    pub source: Option<String>,
    /// The hash of the script.
    pub sql: String,
    pub generated_tables: bool,
    /// Names the line of checkpoints that descend from one Start.
    pub lineage: String,
    /// The script that last ran.
    pub previous: Option<Version>,
    /// Set between the two saves of a reset.
    pub pending_reset: bool,
    /// That reset was allowed by `onIncompatible: reset`, not by a token.
    pub reset_by_policy: bool,
    /// The state that Git asked for, which tells a stop that was meant from one made by hand.
    pub run: RunState,
    /// Seconds since 1970.
    pub saved_at: u64,
    /// The uid of the value schema version behind each generated table, by topic.
    pub schemas: BTreeMap<String, String>,
    /// The same for the `previous` script, as far as the topics are the project's own.
    pub previous_schemas: BTreeMap<String, String>,
    /// The project's folder in its repository, which tells two projects of one name apart.
    pub folder: Option<Mark>,
    /// Names the run that saved it, as its receipt does.
    pub save: Option<Mark>,
    /// The token that allowed the pending reset.
    pub reset_token: Option<Mark>,
    /// The newest first.
    pub spent_tokens: Vec<Mark>,
    /// The scripts that were rolled back, the newest first.
    pub failed_scripts: Vec<Mark>,
    /// The scripts that had settled before this save, the newest first.
    pub settled_scripts: Vec<Mark>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    pub sql: String,
    pub commit: Option<String>,
    /// Its line of checkpoints has ended since.
    pub is_before_reset: bool,
}

impl Stamp {
    /// The stamp of deployment `uid`. One that names another deployment was pasted, and counts as none.
    pub fn find(saved_sql: &str, uid: &str) -> Option<Self> {
        let mut stamps = saved_sql.lines().filter_map(Self::parse);
        stamps.find(|stamp| {
            stamp.version > VERSION || stamp.deployment.len() >= uid.len().min(8) && uid.starts_with(&stamp.deployment)
        })
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.trim_start().strip_prefix(MARK)?.split(' ');
        let mut stamp = Self { version: words.next()?.parse().ok()?, ..Self::default() };
        for (key, value) in words.filter_map(|word| word.trim_end().split_once('=')) {
            match key {
                "project" => stamp.project = value.to_owned(),
                "deployment" => stamp.deployment = value.to_owned(),
                "commit" => stamp.commit = commit_id(value),
                "dirty" => stamp.dirty = value == "true",
                "sql" => stamp.sql = value.to_owned(),
                "tables" => stamp.generated_tables = value == "generated",
                "state" => stamp.lineage = value.to_owned(),
                "previous" => {
                    let (sql, commit) = value.split_once('@').unwrap_or((value, ""));
                    stamp.previous =
                        Some(Version { sql: sql.to_owned(), commit: commit_id(commit), is_before_reset: false });
                }
                "since" => stamp.previous.iter_mut().for_each(|previous| previous.is_before_reset = value == "reset"),
                "pending" => stamp.pending_reset = value == "reset",
                "consent" => stamp.reset_by_policy = value == "policy",
                "run" => stamp.run = RunState::ALL.into_iter().find(|state| state.name() == value).unwrap_or_default(),
                "at" => stamp.saved_at = value.parse().unwrap_or_default(),
                "schemas" => stamp.schemas = versions_by_topic(value),
                "previousSchemas" => stamp.previous_schemas = versions_by_topic(value),
                "folder" => stamp.folder = Mark::parse(value),
                "save" => stamp.save = Mark::parse(value),
                "token" => stamp.reset_token = Mark::parse(value),
                "spent" => stamp.spent_tokens = Mark::parse_list(value),
                "failed" => stamp.failed_scripts = Mark::parse_list(value),
                "source" => stamp.source = commit_id(value),
                "settled" => stamp.settled_scripts = Mark::parse_list(value),
                _ => {}
            }
        }
        Some(stamp)
    }

    /// Differs after every save. `adopted.yaml` stores it, so it covers the first release's keys alone.
    pub fn fingerprint(&self) -> String {
        let first_release = Self {
            folder: None,
            save: None,
            reset_token: None,
            spent_tokens: Vec::new(),
            failed_scripts: Vec::new(),
            source: None,
            settled_scripts: Vec::new(),
            previous_schemas: BTreeMap::new(),
            ..self.clone()
        };
        crate::base::text::digest([first_release.to_string()], 12)
    }

    /// Its reset is over, so the consent to it is spent.
    pub fn end_reset(&mut self) {
        self.pending_reset = false;
        self.reset_by_policy = false;
        if let Some(token) = self.reset_token.take() {
            self.spent_tokens.insert(0, token);
        }
    }

    pub fn on_top_of(&self, script: &str) -> String {
        format!("{self}\n{}", without_stamp(script))
    }
}

fn versions_by_topic(list: &str) -> BTreeMap<String, String> {
    let pairs = list.split(',').filter_map(|pair| pair.split_once(':'));
    pairs.map(|(topic, version)| (topic.to_owned(), version.to_owned())).collect()
}

pub fn without_stamp(mut saved_sql: &str) -> &str {
    while let Some((first, rest)) = saved_sql.split_once('\n')
        && Stamp::parse(first).is_some()
    {
        saved_sql = rest;
    }
    saved_sql
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flag = |set: bool, value: &str| set.then(|| value.to_owned());
        let previous = self.previous.as_ref().map(|Version { sql, commit, .. }| match commit {
            Some(commit) => format!("{sql}@{commit}"),
            None => sql.clone(),
        });
        let versions = |by_topic: &BTreeMap<String, String>| {
            let pairs = by_topic.iter().map(|(topic, version)| format!("{topic}:{version}"));
            flag(!by_topic.is_empty(), &itertools::join(pairs, ","))
        };
        let text = |mark: Option<Mark>| mark.map(|mark| mark.to_string());
        let list = |marks: &[Mark], limit| flag(!marks.is_empty(), &itertools::join(marks.iter().take(limit), ","));
        let fields = [
            ("project", Some(self.project.clone())),
            ("deployment", Some(self.deployment.clone())),
            ("commit", self.commit.clone()),
            ("dirty", flag(self.dirty, "true")),
            ("sql", Some(self.sql.clone())),
            ("tables", flag(self.generated_tables, "generated")),
            ("state", Some(self.lineage.clone())),
            ("previous", previous),
            ("since", flag(self.previous.as_ref().is_some_and(|previous| previous.is_before_reset), "reset")),
            ("pending", flag(self.pending_reset, "reset")),
            ("consent", flag(self.reset_by_policy, "policy")),
            ("run", flag(self.run != RunState::Running, self.run.name())),
            ("at", Some(self.saved_at.to_string())),
            ("schemas", versions(&self.schemas)),
            ("previousSchemas", versions(&self.previous_schemas)),
            ("folder", text(self.folder)),
            ("save", text(self.save)),
            ("token", text(self.reset_token)),
            ("spent", list(&self.spent_tokens, MAX_REMEMBERED)),
            ("failed", list(&self.failed_scripts, MAX_REMEMBERED)),
            ("source", self.source.clone()),
            ("settled", list(&self.settled_scripts, MAX_SETTLED)),
        ];
        write!(f, "{MARK}{}", self.version)?;
        // Some values come from the platform, and none may end the comment.
        let mut present = fields.into_iter().filter_map(|(key, value)| Some((key, value?)));
        present.try_for_each(|(key, value)| write!(f, " {key}={}", value.replace(char::is_whitespace, "")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 wrote it. Such lines stay on platforms for good.
    const STORED: &str = "-- flinkform:1 project=payments deployment=7be0c2a1ffff commit=9f2c41d0 dirty=true sql=5be1 \
        tables=generated state=3f9a1c07 previous=41aa@c07d19e2 since=reset pending=reset consent=policy run=stopped at=1700000000 schemas=a-b:11,c:22";

    #[test]
    fn a_stored_stamp_reads_whole() {
        let stamp = Stamp::find(&format!("-- a note\n{STORED} later=key\r\nSELECT 1"), "7be0c2a1ffff").unwrap();
        assert_eq!(stamp.to_string(), STORED);
    }

    #[test]
    fn later_keys_read_whole_and_leave_the_fingerprint_as_it_was() {
        let later = format!(
            "{STORED} folder=0000000a save=0000000b token=0000000c spent=0000000d,0000000e failed=0000000f source=0badc0de settled=00000010"
        );
        let stamp = Stamp::find(&later, "7be0c2a1ffff").unwrap();
        assert_eq!(stamp.to_string(), later);
        assert_eq!(stamp.fingerprint(), crate::base::text::digest([STORED], 12));
    }

    #[test]
    fn a_pasted_stamp_counts_as_none() {
        assert_eq!(Stamp::find(STORED, "00000000ffff"), None);
    }

    #[test]
    fn stamping_replaces_the_old_stamp_and_keeps_other_comments() {
        let script = "-- flinkform: allow syntax\nSELECT 1\n";
        let stamp = Stamp::find(STORED, "7be0c2a1ffff").unwrap();
        assert_eq!(stamp.on_top_of(&stamp.on_top_of(script)), format!("{STORED}\n{script}"));
    }
}
