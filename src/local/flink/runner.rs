//! One JVM that plans or runs all of a command's jobs on files.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::failure::Failure;
use super::install::Installation;
use super::jvm::Jvm;
use super::program::Program;
use crate::base::diagnostic::{Diagnostic, Rule};

pub struct Flink {
    pub installation: Installation,
    /// How long it may go without finishing a job.
    pub deadline: Duration,
}

#[derive(Serialize)]
pub struct Request {
    pub tables: Vec<String>,
    pub inserts: Vec<String>,
    /// Flink replaces the last row with the same key in each source of updates.
    pub replaces_rows: bool,
    /// Otherwise it is only planned.
    pub run: bool,
}

/// The jobs' files in its scratch folder last as long as it does.
pub struct Runner<'a> {
    pub(super) flink: &'a Flink,
    /// Started by the first request, so that a command with nothing to ask needs no Java.
    jvm: OnceCell<Jvm>,
    /// After the JVM, which must end before its folder goes.
    scratch: TempDir,
    folders: AtomicUsize,
}

impl Flink {
    pub fn runner(&self) -> std::io::Result<Runner<'_>> {
        Ok(Runner { flink: self, jvm: OnceCell::new(), scratch: tempfile::tempdir()?, folders: AtomicUsize::new(0) })
    }

    pub fn has_formats(&self) -> bool {
        self.installation.kafka.is_some()
    }
}

impl Runner<'_> {
    pub(super) fn has_ended(&self) -> bool {
        self.jvm.get().is_some_and(Jvm::has_ended)
    }

    /// A path that no other job has.
    pub(super) fn new_folder(&self) -> PathBuf {
        self.scratch.path().join(format!("job-{}", self.folders.fetch_add(1, Ordering::Relaxed)))
    }

    async fn jvm(&self) -> anyhow::Result<&Jvm> {
        let start = async || {
            let program = Program::test_runner(&self.flink.installation);
            let scratch: &Path = self.scratch.path();
            Jvm::start(&program, scratch, &scratch.join("stderr")).await
        };
        self.jvm.get_or_try_init(start).await
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        operation: &str,
        request: &impl Serialize,
    ) -> anyhow::Result<Result<T, Failure>> {
        self.jvm().await?.ask(operation, request).await
    }

    /// The outcome of each task, in their order. When none has ended within the deadline, the rest are overdue.
    pub async fn finish<T>(
        &self,
        tasks: Vec<impl Future<Output = anyhow::Result<T>>>,
    ) -> anyhow::Result<Vec<Result<T, Diagnostic>>> {
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        // Compiling the driver does not count towards the deadline.
        self.jvm().await?;
        let deadline = self.flink.deadline;
        let message = format!("Flink did not finish within {}", humantime::format_duration(deadline));
        let overdue = Diagnostic::new(Rule::Flink, message).hint("allow more time with `--timeout`");
        let mut outcomes: Vec<_> = tasks.iter().map(|_| Err(overdue.clone())).collect();

        // As many as the JVM has workers, so that no task waits behind another's job that never ends.
        let at_once = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
        let numbered = tasks.into_iter().enumerate().map(async |(number, task)| (number, task.await));
        let mut unfinished = futures::stream::iter(numbered).buffer_unordered(at_once);
        while let Ok(Some((number, outcome))) = tokio::time::timeout(deadline, unfinished.next()).await {
            outcomes[number] = Ok(outcome?);
        }
        Ok(outcomes)
    }
}
