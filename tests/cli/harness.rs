//! A project in a folder of its own, and a sealed environment to run the binary in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::Value;

use crate::transcript::Transcript;

pub const BINARY: &str = env!("CARGO_BIN_EXE_flinkform");
pub const LARGE_ORDERS: &str = "apps/large_orders/job.sql";
pub const JOURNAL: &str = ".flinkform/sandbox.jsonl";
pub const INSTANT_TIMING: &str = "timing: {start: 0s, stop: 0s}\n";

/// Its edits, its Git commands and what `record` runs go into its transcript.
pub struct Project {
    pub folder: PathBuf,
    pub variables: BTreeMap<String, String>,
    root: tempfile::TempDir,
    transcript: Transcript,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A process that is killed when the test ends.
pub struct Background(pub Child, PathBuf);

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The error says how things stand, in case they never change. The limit is far off, and only ends a test that hangs.
#[track_caller]
pub fn wait_until(condition: impl Fn() -> Result<(), String>) {
    let started = Instant::now();
    while let Err(state) = condition() {
        assert!(started.elapsed() < Duration::from_secs(180), "{state}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

pub type SandboxFiles = OnceLock<[(&'static str, String); 2]>;

impl Project {
    /// In a subfolder, so that the repository's root is not the project's.
    pub fn empty() -> Self {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("repository/flink");
        std::fs::create_dir_all(&folder).unwrap();
        let variables = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", root.path().display().to_string()),
            ("FLINKFORM_SETTLE", "0s".to_owned()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value)).into();
        Self { folder, variables, root, transcript: Transcript::default() }
    }

    pub fn example() -> Self {
        let project = Self::empty();
        project.copy_from("examples/payments");
        project
    }

    /// Lays a folder of this repository over the project's.
    pub fn copy_from(&self, folder: &str) {
        let folder = source(folder);
        let entries =
            walkdir::WalkDir::new(&folder).into_iter().filter_entry(|entry| entry.file_name() != ".flinkform");
        for file in entries.flatten().filter(|entry| entry.file_type().is_file()) {
            let path = file.path().strip_prefix(&folder).unwrap();
            self.store(path.to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
    }

    /// The example, with a sandbox whose jobs start and stop at once.
    pub fn instant() -> Self {
        let project = Self::example();
        project.store("sandbox.yaml", format!("{INSTANT_TIMING}{}", project.read("sandbox.yaml")));
        project
    }

    /// The instant example, committed and applied in its sandbox.
    pub fn deployed() -> Self {
        static SANDBOX: SandboxFiles = OnceLock::new();
        Self::instant().deployed_once(&SANDBOX, "the example")
    }

    /// One apply serves all tests of a project. Git's dates are fixed, so each has the commit that the jobs name.
    pub fn deployed_once(self, sandbox: &SandboxFiles, name: &str) -> Self {
        self.commit();
        let deploy = || {
            self.deploy();
            [JOURNAL, ".flinkform/.gitignore"].map(|path| (path, self.read(path)))
        };
        for (path, content) in sandbox.get_or_init(deploy) {
            self.store(path, content);
        }
        self.transcript.clear();
        self.note(&format!("{name} is committed and deployed"));
        self
    }

    /// An apply that only sets the scene.
    pub fn deploy(&self) {
        self.run("apply --sandbox --auto-approve").exits(0);
        self.note("the project is deployed");
    }

    /// Uses the Flink that `flinkform test --install-flink` has put in the user's cache.
    pub fn with_flink(mut self) -> Self {
        let inherited = ["HOME", "XDG_CACHE_HOME", "FLINK_HOME", "JAVA_HOME"];
        self.variables.extend(std::env::vars().filter(|(name, _)| inherited.contains(&name.as_str())));
        std::fs::create_dir(self.scratch("tmp")).unwrap();
        self.set("TMPDIR", self.scratch("tmp").display());
        self
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.to_owned(), value.to_string());
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        self.note(&format!("write {path}"));
        self.store(path, content);
    }

    pub fn remove(&self, path: &str) {
        self.note(&format!("remove {path}"));
        let path = self.folder.join(path);
        if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }.unwrap();
    }

    fn store(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.folder.join(path).parent().unwrap()).unwrap();
        std::fs::write(self.folder.join(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.folder.join(path)).unwrap()
    }

    pub fn edit(&self, path: &str, from: &str, to: &str) {
        assert!(self.read(path).contains(from), "{path} lacks {from}:\n{}", self.read(path));
        self.note(&format!("edit {path}: {from:?} -> {to:?}"));
        self.store(path, self.read(path).replacen(from, to, 1));
    }

    /// As a person in the UI would, in every job that has this text.
    pub fn edit_on_platform(&self, from: &str, to: &str) {
        self.note(&format!("edit on the platform: {from:?} -> {to:?}"));
        self.store(JOURNAL, self.read(JOURNAL).replace(from, to));
    }

    pub fn append(&self, path: &str, text: &str) {
        self.note(&format!("append to {path}: {text:?}"));
        self.store(path, self.read(path) + text);
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    /// Leaves no trace in the transcript.
    pub fn run(&self, args: &str) -> Output {
        Output::of(self.command(BINARY).args(args.split(' ')))
    }

    pub fn record(&self, args: &str) -> Output {
        self.record_as(&format!("flinkform {args}"), self.run(args))
    }

    pub fn record_as(&self, command_line: &str, output: Output) -> Output {
        self.transcript.command(command_line, &output);
        output
    }

    pub fn note(&self, text: &str) {
        self.transcript.note(text);
    }

    pub fn attach(&self, name: &str, text: &str) {
        self.transcript.attachment(name, text);
    }

    pub fn attach_file(&self, path: &str) {
        self.attach(path, &self.read(path));
    }

    pub fn forget_transcript(&self) {
        self.transcript.clear();
    }

    pub fn transcript(&self) -> String {
        let has_repository = self.folder.join("../.git").exists();
        let heads = if has_repository { self.git_unnoted("reflog --format=%H") } else { String::new() };
        self.transcript.masked(self.root.path(), &heads.lines().rev().unique().collect_vec())
    }

    pub fn spawn(&self, args: &str) -> Background {
        let (log, path) = tempfile::NamedTempFile::new_in(self.root.path()).unwrap().keep().unwrap();
        Background(
            self.command(BINARY).args(args.split(' ')).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap(),
            path,
        )
    }

    pub fn git(&self, args: &str) -> String {
        self.note(&format!("git {args}"));
        self.git_unnoted(args)
    }

    pub fn head(&self) -> String {
        self.git_unnoted("rev-parse HEAD")
    }

    pub fn commit(&self) -> String {
        self.note("commit");
        if !self.folder.join("../.git").exists() {
            self.git_unnoted("init -q ..");
        }
        self.git_unnoted("add -A");
        self.git_unnoted("commit -q --allow-empty -m change");
        self.head()
    }

    fn git_unnoted(&self, args: &str) -> String {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"];
        let dates = ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2026-01-01T00:00:00Z"));
        let output = Output::of(self.command("git").envs(dates).args(identity).args(args.split(' ')));
        output.exits(0).stdout.trim().to_owned()
    }

    /// Serves the sandbox alone, and points this project's variables at it.
    pub fn serve(&mut self) -> Background {
        self.serve_with("sandbox")
    }

    pub fn serve_engine(&mut self) -> Background {
        self.serve_with("sandbox --engine flink")
    }

    fn serve_with(&mut self, args: &str) -> Background {
        let server = self.spawn(args);
        server.wait_for("Ctrl-C ends it");
        for line in server.log().lines().filter(|line| line.starts_with("export AXUAL_")) {
            let (name, value) = line.strip_prefix("export ").unwrap().split_once('=').unwrap();
            self.set(name, value);
        }
        server
    }

    /// As the sandbox has it.
    pub fn job(&self, app: &str, environment: &str) -> Value {
        row(&self.run("sandbox show --format json").json()["jobs"], app, environment)
    }
}

pub fn row(rows: &Value, app: &str, environment: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row["app"] == app && row["environment"] == environment)
        .cloned()
        .unwrap_or_default()
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.all());
        self
    }

    /// For the tests of Flink and Kafka, whose wording is not ours to pin.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "`{text}` is not in:\n{}", self.all());
        self
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}", self.all()))
    }
}

impl Background {
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.1).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(|| match self.log() {
            log if log.contains(text) => Ok(()),
            log => Err(format!("`{text}` never came:\n{log}")),
        });
    }

    pub fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
