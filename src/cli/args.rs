//! Options that several commands share.

use std::time::Duration;

use clap::{Args, ValueEnum};

use super::context::Context;
use crate::local::flink::Flink;
use crate::local::flink::install::{self, WhenMissing};
use crate::project::{DesiredApp, DesiredDeployment, Selection};
use crate::reconcile::apply::Settings;
use crate::reconcile::pipeline::Workspace;
use crate::reconcile::plan::Overrides;
use crate::reconcile::plan::saved::Request;
use crate::sql::Judge;

#[derive(Args, Clone)]
pub struct SelectionArgs {
    /// Only this application; may be repeated
    #[arg(long = "app", value_name = "SHORT_NAME")]
    apps: Vec<String>,
    /// Only this environment; may be repeated
    #[arg(long = "env", value_name = "NAME")]
    environments: Vec<String>,
}

impl SelectionArgs {
    pub fn selection(&self) -> Selection {
        Selection {
            apps: self.apps.iter().cloned().collect(),
            environments: self.environments.iter().cloned().collect(),
        }
    }
}

#[derive(Args, Clone, Copy)]
pub struct Parallelism {
    /// How many requests, and how many changes to jobs, are under way at once
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub parallelism: u16,
}

#[derive(Args, Clone)]
pub struct RequestArgs {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Read the project from this commit, not from the working tree
    #[arg(long = "ref", value_name = "REV")]
    revision: Option<String>,
    /// Only what has changed since the merge base with this revision
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Delete what this project deployed and the repository no longer has
    #[arg(long)]
    prune: bool,
    /// In a protected environment, undo changes that were made by hand
    #[arg(long)]
    overwrite_drift: bool,
    /// Take deployments from another project
    #[arg(long)]
    take_over: bool,
    /// Request grants that were rejected or revoked
    #[arg(long)]
    request_again: bool,
    /// Go ahead although the platform holds a newer commit
    #[arg(long)]
    allow_older: bool,
    #[command(flatten)]
    pub rehearsal: RehearsalArgs,
}

impl RequestArgs {
    pub fn request(&self) -> Request {
        let Self { prune, overwrite_drift, take_over, request_again, allow_older, .. } = *self;
        let overrides = Overrides { prune, overwrite_drift, take_over, request_again, allow_older };
        Request {
            selection: self.selection.selection(),
            overrides,
            revision: self.revision.clone(),
            base: self.base.clone(),
            judge: self.rehearsal.judge(),
        }
    }
}

#[derive(Args, Clone, Copy)]
pub struct RehearsalArgs {
    /// Rehearse each edit on a local Apache Flink, whose answer overrules the model's
    #[arg(long)]
    flink: bool,
    /// Fetch Apache Flink 1.20 if there is an edit to rehearse and it is not installed
    #[arg(long)]
    install_flink: bool,
}

impl RehearsalArgs {
    pub fn judge(self) -> Judge {
        if self.flink { Judge::Flink } else { Judge::Model }
    }

    pub fn workspace(self, context: &Context, revision: Option<&str>) -> anyhow::Result<Workspace> {
        let when_flink_is_missing = InstallArgs { install_flink: self.install_flink }.when_missing();
        Ok(Workspace { when_flink_is_missing, ..context.workspace(revision)? })
    }
}

#[derive(Args, Clone, Copy)]
pub struct PaceArgs {
    /// How long a job must stay Running to count as up [default: 30s; with --sandbox 1s, or 5s on its engine]
    #[arg(long, value_name = "DURATION", env = "FLINKFORM_SETTLE", value_parser = duration)]
    settle: Option<Duration>,
    /// How long to wait for a job to stop, or to come up
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = timeout)]
    timeout: Duration,
    #[command(flatten)]
    pub limit: Parallelism,
}

impl PaceArgs {
    pub fn settings(&self, context: &Context) -> Settings {
        let settle = self.settle.unwrap_or(context.usual_settle());
        Settings { settle, timeout: self.timeout, parallelism: self.limit.parallelism.into() }
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = humantime::parse_duration(text).map_err(|_| "write a duration with its unit, as in 0s, 90s or 10m")?;
    if parsed <= Duration::from_secs(24 * 3600) { Ok(parsed) } else { Err("the longest is 24h") }
}

/// With no time to wait, a job would be stopped and never seen to come back.
pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    duration(text).and_then(|parsed| if parsed.is_zero() { Err("it must be longer than 0s") } else { Ok(parsed) })
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum PlanFormat {
    Text,
    Json,
    Markdown,
}

#[derive(Args, Clone, Copy)]
pub struct OutputArgs {
    /// What to print
    #[arg(long, default_value = "text")]
    pub format: PlanFormat,
    /// Also post it on the pull request that this CI run is for
    #[arg(long)]
    pub comment: bool,
}

#[derive(Args, Clone, Copy)]
pub struct FlinkArgs {
    #[command(flatten)]
    install: InstallArgs,
    /// How long Flink may take over one job
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = timeout)]
    timeout: Duration,
}

impl FlinkArgs {
    pub async fn locate(&self) -> anyhow::Result<Flink> {
        self.install.locate(self.timeout).await
    }
}

#[derive(Args, Clone, Copy)]
pub struct InstallArgs {
    /// Fetch what the user's cache lacks of Apache Flink 1.20 (unless FLINK_HOME is set), Kafka and Avro
    #[arg(long)]
    install_flink: bool,
}

impl InstallArgs {
    /// `deadline` is how long Flink may take over one job.
    pub async fn locate(self, deadline: Duration) -> anyhow::Result<Flink> {
        let when_missing = self.when_missing();
        let mut installation = install::locate(when_missing).await?;
        if when_missing == WhenMissing::Fetch {
            // Tests run without these, so a machine that cannot reach Maven Central can still run them.
            match install::fetch_kafka_jars().await {
                Ok(jars) => installation.kafka = Some(jars),
                Err(error) => super::console::warn(&format!("{error:#}")),
            }
        }
        Ok(Flink { installation, deadline })
    }

    pub fn when_missing(self) -> WhenMissing {
        if self.install_flink { WhenMissing::Fetch } else { WhenMissing::Report }
    }
}

pub fn project_name(text: &str) -> Result<String, &'static str> {
    let is_valid = crate::sql::naming::is_topic_name(text) && text.len() <= 100;
    if is_valid { Ok(text.to_owned()) } else { Err("use letters, digits, `.`, `_` and `-`") }
}

/// For a command that is about one deployment.
pub fn only_deployment(desired: &[DesiredApp]) -> anyhow::Result<&DesiredDeployment> {
    let deployments: Vec<&DesiredDeployment> = desired.iter().flat_map(|app| &app.deployments).collect();
    let choices =
        deployments.iter().map(|wanted| format!("--app {} --env {}", wanted.app.short_name(), wanted.environment));
    match deployments.as_slice() {
        [only] => Ok(only),
        [] => anyhow::bail!("these options select no deployment"),
        _ => anyhow::bail!("select one deployment; there are {}", crate::base::text::quoted_list(choices)),
    }
}
