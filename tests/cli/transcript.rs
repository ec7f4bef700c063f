//! What a test did and what the binary answered, as text for a snapshot in `snapshots/`.
//!
//! `INSTA_UPDATE=always cargo test --test cli` writes the snapshots anew; review them with `git diff`.
//! Values that differ from run to run are masked here, and nowhere else.

use std::path::Path;
use std::sync::{LazyLock, Mutex};

use itertools::Itertools;
use regex::Regex;

use crate::harness::Output;

const MASKS: [(&str, &str); 9] = [
    (r"127\.0\.0\.1:\d{2,}", "127.0.0.1:[port]"),
    (r"\b\d+\.\ds\b", "[time]"),
    (r#"("downtimeSeconds": | at=)[\d.]+"#, "$1[time]"),
    (r"\btp-[0-9a-f]{8}\b", "tp-[token]"),
    (r"\bst-[0-9a-f]{8}\b", "st-[token]"),
    (r#"("uid": "|deployment=|deployments/)[0-9a-f]{32}\b"#, "$1[uid]"),
    // The names of a save and of a line of checkpoints, in a stamp and in both formats of `sandbox show`.
    (r#"(state=|save=|"checkpoint": "|Running +)[0-9a-f]{8}\b"#, "$1[random]"),
    (r"os error \d+", "os error [number]"),
    (r"\x1b", "␛"),
];

static COMPILED_MASKS: LazyLock<[(Regex, &str); MASKS.len()]> =
    LazyLock::new(|| MASKS.map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask)));

/// Such as `   0.1s large_orders in dev: stop`. It captures the application.
static PROGRESS_LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ *\d+\.\ds (\w+|topic \S+)( in \w+)?: ").unwrap());

#[derive(Default)]
pub struct Transcript(Mutex<String>);

impl Transcript {
    pub fn note(&self, text: &str) {
        self.push(&format!("# {text}\n"));
    }

    pub fn command(&self, line: &str, output: &Output) {
        let code = output.code.expect("a signal ended the command");
        self.push(&format!("$ {line}\nexit code: {code}\n"));
        for (name, text) in [("stdout", &output.stdout), ("stderr", &with_progress_in_order(&output.stderr))] {
            if !text.is_empty() {
                self.section(name, text);
            }
        }
        self.push("\n");
    }

    pub fn attachment(&self, name: &str, text: &str) {
        self.section(name, text);
        self.push("\n");
    }

    pub fn clear(&self) {
        self.0.lock().unwrap().clear();
    }

    /// `commits` are in the order in which they were made.
    pub fn masked(&self, temporary_folder: &Path, commits: &[&str]) -> String {
        let mut text = self.0.lock().unwrap().clone();
        for folder in [&temporary_folder.canonicalize().unwrap(), temporary_folder] {
            text = text.replace(folder.to_str().unwrap(), "[temp]");
        }
        for (number, id) in (1..).zip(commits) {
            // The short name is as wide as a short id, so tables stay aligned.
            text = text.replace(id, &format!("[commit-{number}]")).replace(&id[..8], &format!("commit-{number}"));
        }
        for (pattern, mask) in COMPILED_MASKS.iter() {
            text = pattern.replace_all(&text, *mask).into_owned();
        }
        text.replace(env!("CARGO_PKG_VERSION"), "[version]")
    }

    fn section(&self, name: &str, text: &str) {
        let ending = if text.ends_with('\n') { "" } else { "\n(no newline at the end)\n" };
        self.push(&format!("----- {name} -----\n{text}{ending}"));
    }

    fn push(&self, text: &str) {
        self.0.lock().unwrap().push_str(text);
    }
}

/// Applications are changed side by side, so only the order within each is certain.
fn with_progress_in_order(stderr: &str) -> String {
    let application = |line: &str| PROGRESS_LINE.captures(line).map(|found| found[1].to_owned());
    let mut ordered = String::new();
    for (is_progress, lines) in &stderr.split_inclusive('\n').chunk_by(|line| PROGRESS_LINE.is_match(line)) {
        if is_progress {
            ordered.extend(lines.sorted_by_key(|line| application(line)).map(str::trim_start));
        } else {
            ordered.extend(lines);
        }
    }
    ordered
}
