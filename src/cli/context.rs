//! The global options, and the project and platform that they name.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clap::{Args, ColorChoice};
use tokio::sync::OnceCell;

use super::console;
use crate::base::http;
use crate::local::sandbox::{self, Sandbox};
use crate::platform::{Client, Connection, Trace};
use crate::project::Selection;
use crate::reconcile::pipeline::{Workspace, lookup};

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Context {
    /// The project's folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    pub folder: PathBuf,
    /// Use a built-in emulator of the platform, which keeps its data in .flinkform/
    #[arg(long, global = true)]
    pub sandbox: bool,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto", global = true)]
    pub color: ColorChoice,
    /// Log every request to the platform
    #[arg(short, long, global = true)]
    verbose: bool,
    /// The Platform Manager's API, such as https://host/api [env: AXUAL_API_URL]
    #[arg(long, value_name = "URL", global = true)]
    api_url: Option<String>,
    /// The tenant's short name [env: AXUAL_REALM]
    #[arg(long, value_name = "NAME", global = true)]
    realm: Option<String>,
    /// Where to log in, if not at the API's host [env: AXUAL_TOKEN_URL]
    #[arg(long, value_name = "URL", global = true, hide_short_help = true)]
    token_url: Option<String>,
    /// The service account [env: AXUAL_CLIENT_ID]
    #[arg(long, value_name = "ID", global = true, hide_short_help = true)]
    client_id: Option<String>,
    /// A file that holds an OIDC token [env: AXUAL_OIDC_TOKEN_FILE]
    #[arg(long, value_name = "FILE", global = true, hide_short_help = true)]
    oidc_token_file: Option<String>,
    /// The user, for a login by password [env: AXUAL_AUTH_USERNAME]
    #[arg(long, value_name = "NAME", global = true, hide_short_help = true)]
    auth_username: Option<String>,
    /// A private CA, in PEM [env: AXUAL_CA_FILE]
    #[arg(long, value_name = "FILE", global = true, hide_short_help = true)]
    ca_file: Option<String>,
    #[arg(skip)]
    opened_sandbox: OnceCell<Sandbox>,
}

impl Context {
    pub fn workspace(&self, revision: Option<&str>) -> anyhow::Result<Workspace> {
        Workspace::open(&self.folder, revision)
    }

    /// As with Git, a path on the command line starts at `-C`.
    pub fn path(&self, given: &Path) -> PathBuf {
        self.folder.join(given)
    }

    pub async fn open_sandbox(&self) -> anyhow::Result<&Sandbox> {
        let open = async || {
            let sandbox = sandbox::serve(&self.folder, sandbox::Mode::InProcess).await?;
            if let Some(warning) = sandbox.warning {
                console::warn(warning);
            }
            Ok(sandbox)
        };
        self.opened_sandbox.get_or_try_init(open).await
    }

    /// How long a job must stay Running to count as up, unless the user says. The client must exist already.
    pub fn usual_settle(&self) -> Duration {
        self.opened_sandbox.get().map_or(Duration::from_secs(30), |sandbox| sandbox.engine_kind.settle())
    }

    pub fn has_platform(&self) -> bool {
        self.sandbox || self.api_url.is_some() || variable("AXUAL_API_URL").is_some()
    }

    pub async fn connection(&self) -> anyhow::Result<Connection> {
        if self.sandbox {
            let settings = sandbox::settings(&self.open_sandbox().await?.origin);
            return Connection::from_settings(
                |name| settings.iter().find(|(key, _)| *key == name).map(|(_, value)| value.clone()),
                console::warn,
            );
        }
        let flag = |name: &str| match name {
            "AXUAL_API_URL" => self.api_url.clone(),
            "AXUAL_REALM" => self.realm.clone(),
            "AXUAL_TOKEN_URL" => self.token_url.clone(),
            "AXUAL_CLIENT_ID" => self.client_id.clone(),
            "AXUAL_OIDC_TOKEN_FILE" => self.oidc_token_file.clone(),
            "AXUAL_AUTH_USERNAME" => self.auth_username.clone(),
            "AXUAL_CA_FILE" => self.ca_file.clone(),
            _ => None,
        };
        Connection::from_settings(|name| flag(name).or_else(|| variable(name)), console::warn)
    }

    pub async fn client(&self, parallelism: u16) -> anyhow::Result<Client> {
        let connection = self.connection().await?;
        let transport = http::client(&connection.api_url, connection.ca_file.as_deref())?;
        let trace: Option<Trace> = if self.verbose { Some(Box::new(console::note)) } else { None };
        Ok(Client::new(connection, Arc::new(transport), parallelism.into(), trace))
    }

    /// The files that save the types of `topics`, where the repository lacks them and a platform has them.
    pub async fn schemas_to_save(
        &self,
        selection: &Selection,
        topics: &[&str],
    ) -> anyhow::Result<Vec<(String, String)>> {
        let workspace = self.workspace(None)?;
        let project = workspace.load_selected(selection)?;
        let mut selected = project.known_topics.iter().filter(|(name, _)| selection.has_environment(name));
        let are_all_known =
            selected.all(|(_, known)| topics.iter().all(|topic| known.catalog.topics().contains_key(*topic)));
        if are_all_known || !self.has_platform() {
            return Ok(Vec::new());
        }
        lookup::missing_schemas(&self.client(4).await?, &*workspace.tree, &project, selection, topics).await
    }

    /// What a saved plan is bound to. The in-process sandbox has a new port in every run.
    pub fn platform_name(&self, client: &Client) -> String {
        if self.sandbox { "the sandbox".to_owned() } else { client.address() }
    }
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Seconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
