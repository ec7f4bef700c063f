//! Runs tests again and again in one JVM, each only when something that it depends on has changed.

use std::collections::HashMap;

use super::Flink;
use super::runner::Runner;
use super::suite::{self, Test, TestResult};
use crate::project::Tree;

pub struct WarmSuite<'a> {
    flink: &'a Flink,
    runner: Option<Runner<'a>>,
    /// By the test's path, its fingerprint and the result that it had with it.
    known: HashMap<String, (String, TestResult)>,
}

pub struct Round {
    /// Of all the tests, in their order.
    pub results: Vec<TestResult>,
    /// How many of them Flink ran this time.
    pub rerun: usize,
}

impl<'a> WarmSuite<'a> {
    pub fn new(flink: &'a Flink) -> Self {
        Self { flink, runner: None, known: HashMap::new() }
    }

    pub async fn run(&mut self, tree: &dyn Tree, tests: Vec<Test<'_>>) -> anyhow::Result<Round> {
        let fingerprints: Vec<_> = tests.iter().map(|test| (test.path.clone(), test.fingerprint())).collect();
        let mut results = HashMap::new();
        for (path, fingerprint) in &fingerprints {
            let known = self.known.get(path).filter(|(then, _)| Some(then) == fingerprint.as_ref());
            results.extend(known.map(|(_, result)| (path.clone(), result.clone())));
        }
        let is_due = |path: &String| !results.contains_key(path);
        let rerun = fingerprints.iter().filter(|(path, fingerprint)| is_due(path) && fingerprint.is_some()).count();
        let due = tests.into_iter().filter(|test| is_due(&test.path)).collect();

        // A JVM that has died, or is stuck in a job, is not put back.
        let runner = self.runner.take().filter(|runner| !runner.has_ended()).map_or_else(|| self.flink.runner(), Ok)?;
        let fresh = suite::run(&runner, tree, due).await?;
        if !fresh.iter().any(|result| result.is_overdue) {
            self.runner = Some(runner);
        }
        results.extend(fresh.into_iter().map(|result| (result.path.clone(), result)));

        let mut round = Round { results: Vec::new(), rerun };
        for (path, fingerprint) in fingerprints {
            let Some(result) = results.remove(&path) else { continue };
            if let Some(fingerprint) = fingerprint.filter(|_| !result.is_overdue) {
                self.known.insert(path, (fingerprint, result.clone()));
            }
            round.results.push(result);
        }
        Ok(round)
    }
}
