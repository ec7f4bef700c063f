//! Holds the code to the map in `ARCHITECTURE.md`.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use super::circles::paths;

/// Each may use only those after it.
const WINGS: [&str; 10] =
    ["cli", "editor", "onboard", "report", "reconcile", "local", "platform", "project", "sql", "base"];
const WITHIN_RECONCILE: [&str; 7] = ["pipeline", "apply", "plan", "observe", "topic_note", "stamp", "receipt"];
const WITHIN_LOCAL: [&str; 2] = ["sandbox", "flink"];

/// The product's files under `folder`, each without its tests.
fn sources(folder: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/");
        let is_inside = name.starts_with(&format!("{folder}/")) || name == format!("{folder}.rs");
        if is_inside && name.ends_with(".rs") && !name.ends_with("tests.rs") {
            let text = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
            sources.push((name, text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()));
        }
    }
    assert!(!sources.is_empty(), "there is no `{folder}`");
    sources
}

/// The paths that the file `name` mentions, in full: `sql::judge` for the crate's, and `std::fs` for the library's.
fn used_paths(name: &str, text: &str) -> BTreeSet<String> {
    let module: Vec<&str> = name.trim_end_matches(".rs").split('/').filter(|segment| *segment != "mod").collect();
    let (rooted, others): (Vec<_>, Vec<_>) =
        paths(text).into_iter().partition(|path| matches!(path[0], "crate" | "super" | "self" | "std"));
    let mut full_paths = BTreeSet::new();
    for path in rooted {
        let mut full = if path[0] == "std" { Vec::new() } else { module.clone() };
        for segment in path {
            match segment {
                "crate" => full.clear(),
                "super" => full.truncate(full.len() - 1),
                "self" => {}
                name => full.push(name),
            }
        }
        // After `use crate::sql;`, the file can say `sql::judge`.
        for continuation in others.iter().filter(|other| other.first() == full.last()) {
            full_paths.insert([&full, &continuation[1..]].concat().join("::"));
        }
        full_paths.insert(full.join("::"));
    }
    full_paths
}

/// Whether `path` is `module`, is inside it, or is a `*` that brings it in.
fn reaches(path: &str, module: &str) -> bool {
    let brings_it_in = path.strip_suffix('*').is_some_and(|parent| module.starts_with(parent));
    path == module || path.starts_with(&format!("{module}::")) || brings_it_in
}

#[track_caller]
fn assert_never_uses(folder: &str, modules: &[String]) {
    for (name, text) in sources(folder) {
        for used in used_paths(&name, &text) {
            assert!(!modules.iter().any(|module| reaches(&used, module)), "{name} must not use `{used}`");
        }
    }
}

#[track_caller]
fn assert_layered(parent: &str, layers: &[&str]) {
    let modules: Vec<String> = layers.iter().map(|layer| format!("{parent}{layer}")).collect();
    for (position, module) in modules.iter().enumerate() {
        assert_never_uses(&module.replace("::", "/"), &modules[..position]);
    }
}

#[test]
fn the_wings_are_all_that_there_is() {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    let names: BTreeSet<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(names, WINGS.into_iter().chain(["lib.rs", "main.rs"]).map(str::to_owned).collect());
}

#[test]
fn a_module_uses_only_those_below_it() {
    assert_layered("", &WINGS);
    assert_layered("reconcile::", &WITHIN_RECONCILE);
    assert_layered("local::", &WITHIN_LOCAL);
}

#[test]
fn the_sandbox_and_the_client_cannot_confirm_each_other() {
    assert_never_uses("local", &["platform".to_owned(), "sql::judge".to_owned()]);
    assert_never_uses("reconcile", &["local::sandbox".to_owned()]);
}

#[test]
fn the_planner_and_the_analyser_touch_no_network_disk_clock_or_chance() {
    let impure_modules =
        ["std::fs", "std::net", "std::process", "std::env", "std::thread", "base::atomic", "base::http"];
    for folder in ["reconcile/plan", "sql"] {
        assert_never_uses(folder, &impure_modules.map(str::to_owned));
    }
    let impure = Regex::new(
        r"\b(stdin|stdout|stderr|e?println|tokio|reqwest|git2|fastrand|random_hex|SystemTime|Instant|Client|Tree|History|async)\b",
    );
    let impure = impure.unwrap();
    for (name, text) in sources("reconcile/plan").into_iter().chain(sources("sql")) {
        for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
            assert!(!impure.is_match(line), "{name} is not pure: {line}");
        }
    }
}

/// A thread that has one of the large stacks must not wait for a thread that is waiting for one.
#[test]
fn the_analyser_hands_no_work_to_other_threads() {
    for (name, text) in sources("sql") {
        assert!(!paths(&text).iter().any(|path| path[0] == "rayon"), "{name} must not use rayon");
    }
}

#[test]
fn a_use_is_seen_however_it_is_written() {
    for (text, module) in [
        ("use crate::sql::{JobScript, judge};", "sql::judge"),
        ("use crate::{base::{http::get, text}, sql};", "base::http"),
        ("use crate::sql::{self, JobScript}; fn f() { sql::judge() }", "sql::judge"),
        ("use crate::sql::*;", "sql::judge"),
        ("use super::apply;", "reconcile::apply"),
        ("use super::super::cli::run;", "cli"),
        ("use std::{fmt, fs as files};", "std::fs"),
    ] {
        assert!(used_paths("reconcile/plan/mod.rs", text).iter().any(|used| reaches(used, module)), "{text}");
    }
}
