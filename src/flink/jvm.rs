//! One JVM that serves all of a command's jobs, and ends with the command.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, bail};
use regex::Regex;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::text::shorten;

const RUNNER: &str = include_str!("Runner.java");
const NEEDS_JAVA: &str =
    "install a JDK, version 11 or 17 (such as the package openjdk-17-jdk-headless), or set JAVA_HOME";

static POSITION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"line (\d+), column (\d+)").expect("the pattern is constant"));

pub struct Flink {
    /// The folder with its jars.
    pub jars: PathBuf,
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

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// Counting tables, then INSERTs. Past the last, the job as a whole failed.
    pub statement: usize,
    /// The outermost first.
    causes: Vec<String>,
}

#[derive(Deserialize)]
struct Reply {
    id: usize,
    #[serde(flatten)]
    failure: Failure,
}

impl Failure {
    pub fn is_overdue(&self) -> bool {
        self.statement == usize::MAX
    }

    pub fn root_cause(&self) -> String {
        let cause = self.causes.last().map_or("", |cause| cause.split("\nWas expecting").next().unwrap_or(cause));
        shorten(
            &itertools::join(
                cause.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("at ")).take(6),
                "\n",
            ),
            600,
        )
    }

    /// The byte of `statement` that Flink points at.
    pub fn offset_in(&self, statement: &str) -> Option<usize> {
        let found = self.causes.iter().find_map(|cause| POSITION.captures(cause))?;
        let [line, column] = [1, 2].map(|group| found[group].parse::<usize>().unwrap_or(1).saturating_sub(1));
        let start: usize = statement.split_inclusive('\n').take(line).map(str::len).sum();
        Some(start + statement[start..].char_indices().nth(column)?.0)
    }
}

/// The JVM, which removes the scratch folder and ends when this is dropped.
pub struct Running(#[expect(dead_code, reason = "held to be dropped")] Child);

impl Flink {
    /// A reply for each request. The jobs' files in `scratch` last as long as the [`Running`].
    pub(super) async fn serve(
        &self,
        scratch: &Path,
        requests: Vec<Request>,
    ) -> anyhow::Result<(Vec<Result<(), Failure>>, Option<Running>)> {
        if requests.is_empty() {
            return Ok((Vec::new(), None));
        }
        let mut jvm = self.start(scratch)?;
        let (mut input, output) = jvm.stdin.take().zip(jvm.stdout.take()).context("the JVM has no pipes")?;
        let mut lines = String::new();
        for (id, request) in requests.iter().enumerate() {
            let mut line = serde_json::to_value(request)?;
            line["id"] = id.into();
            lines.push_str(&format!("{line}\n"));
        }

        let overdue = format!("Flink did not finish within {}", humantime::format_duration(self.deadline));
        let mut replies = vec![Err(Failure { statement: usize::MAX, causes: vec![overdue] }); requests.len()];
        let read = async {
            let mut output = BufReader::new(output).lines();
            let mut left = replies.len();
            while left > 0
                && let Ok(line) = tokio::time::timeout(self.deadline, output.next_line()).await
            {
                let Some(line) = line? else { bail!(crash(scratch)) };
                // The JVM itself may print a notice.
                let Ok(Reply { id, failure }) = serde_json::from_str(&line) else { continue };
                *replies.get_mut(id).context("the JVM answered a request that was not made")? =
                    if failure.causes.is_empty() { Ok(()) } else { Err(failure) };
                left -= 1;
            }
            Ok(())
        };
        // If the JVM stops reading, the reader finds out why.
        let write = async {
            _ = input.write_all(lines.as_bytes()).await;
            std::future::pending::<()>().await;
        };
        tokio::select! { outcome = read => outcome?, () = write => {} }
        jvm.stdin = Some(input);
        Ok((replies, Some(Running(jvm))))
    }

    fn start(&self, scratch: &Path) -> anyhow::Result<Child> {
        let source = scratch.join("Runner.java");
        std::fs::write(&source, RUNNER)?;
        let jars = std::fs::read_dir(&self.jars)?
            .filter_map(|entry| Some(entry.ok()?.path()))
            .filter(|path| path.extension().is_some_and(|ending| ending == "jar"));
        let java = std::env::var_os("JAVA_HOME")
            .filter(|home| !home.is_empty())
            .map_or_else(|| "java".into(), |home| Path::new(&home).join("bin/java"));
        let opened = ["lang", "util", "util.concurrent", "util.concurrent.atomic", "net", "io", "nio", "time"]
            .map(|package| format!("--add-opens=java.base/java.{package}=ALL-UNNAMED"));
        let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
        let mut command = Command::new(&java);
        command
            .args([
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-XX:-UsePerfData",
                "-Xss16m",
                "-Dfile.encoding=UTF-8",
            ])
            .args(opened);
        command
            .arg(format!("-Djava.io.tmpdir={}", scratch.display()))
            .arg("-cp")
            .arg(std::env::join_paths(itertools::sorted(jars))?);
        command.arg(source).arg(scratch).arg(workers.to_string()).current_dir(scratch);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(scratch.join("stderr"))?)
            .kill_on_drop(true);
        command.spawn().with_context(|| format!("cannot run `{}`; {NEEDS_JAVA}", java.display()))
    }
}

fn crash(scratch: &Path) -> String {
    let said = std::fs::read_to_string(scratch.join("stderr")).unwrap_or_default();
    let advice = if said.contains("org.apache.flink") && said.contains("does not exist") {
        "FLINK_HOME must be Apache Flink 1.20"
    } else {
        NEEDS_JAVA
    };
    format!(
        "Java ended before Flink had answered ({}); {advice}",
        shorten(said.lines().next().unwrap_or("it said nothing"), 300)
    )
}
