//! Serves the emulator over HTTP.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use itertools::Itertools;
use tokio::net::TcpListener;
use url::Url;

use super::api::{self, Reaction};
use super::config::Config;
use super::journal::{Journal, Opened};
use super::{Platform, ProjectClusters};
use crate::diagnostic::Rejected;
use crate::project::tree::Folder;
use crate::project::{self, NoHistory};

/// A script of the largest size, however much JSON escaping adds.
const MAX_BODY_BYTES: usize = 8 * crate::source::MAX_BYTES;

#[derive(Clone, Copy)]
pub enum Mode {
    /// For this process alone, unless `flinkform sandbox` already serves the project.
    InProcess,
    Shared(SocketAddr),
}

/// Serves the sandbox of the project in `folder` for as long as the runtime lives. Returns its origin.
pub async fn serve(folder: &Path, mode: Mode) -> anyhow::Result<Url> {
    let address = match mode {
        Mode::InProcess => (Ipv4Addr::LOCALHOST, 0).into(),
        Mode::Shared(address) if address.ip() == Ipv4Addr::LOCALHOST => address,
        Mode::Shared(address) => {
            bail!("the sandbox has no real login, so it listens on 127.0.0.1 only, not on {}", address.ip())
        }
    };
    let origin = |port: u16| Url::parse(&format!("http://127.0.0.1:{port}"));
    let tree = Folder::open(folder).with_context(|| format!("cannot open `{}`", folder.display()))?;
    let config = Config::read(&tree).map_err(Rejected)?;
    let (mut journal, records) = match (Journal::open(folder)?, mode) {
        (Opened::Ours(journal, records), _) => (journal, *records),
        (Opened::ServedAt(port), Mode::InProcess) => return Ok(origin(port)?),
        (Opened::ServedAt(port), Mode::Shared(_)) => bail!("this project's sandbox is already served on port {port}"),
    };
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let port = listener.local_addr()?.port();
    if matches!(mode, Mode::Shared(_)) {
        journal.announce(port)?;
    }

    let known = records.schemas.keys().cloned().collect_vec();
    let platform = Platform::new(config, records);
    for (uid, body) in platform.records.schemas.iter().filter(|(uid, _)| known.binary_search(uid).is_err()) {
        journal.append(&super::records::Change::Schema(uid.clone(), body.clone()))?;
    }
    let platform = Platform { journal: Some(journal), project_clusters: project_clusters(tree), ..platform };
    let server = Server { platform: Mutex::new(platform), origin: origin(port)? };
    let router =
        axum::Router::new().fallback(handle).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(Arc::new(server));
    tokio::spawn(async { axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await });
    Ok(origin(port)?)
}

/// The variables that point a client at the sandbox.
pub fn settings(origin: &Url) -> [(&'static str, String); 4] {
    [
        ("AXUAL_API_URL", format!("{origin}api")),
        ("AXUAL_REALM", api::REALM.to_owned()),
        ("AXUAL_CLIENT_ID", api::CLIENT_ID.to_owned()),
        ("AXUAL_CLIENT_SECRET", api::SECRET.to_owned()),
    ]
}

fn project_clusters(tree: Folder) -> ProjectClusters {
    let named = LazyLock::new(move || {
        let Ok(project) = project::load(&tree, &NoHistory) else { return Default::default() };
        let of_environments =
            project.manifest.environments.iter().map(|(name, environment)| (name, &environment.flink_cluster));
        let of_apps = project
            .apps
            .iter()
            .flat_map(|app| &app.manifest.environments)
            .map(|(name, deployment)| (name, &deployment.flink_cluster));
        of_environments
            .chain(of_apps)
            .filter_map(|(name, cluster)| Some((name.clone(), cluster.clone()?)))
            .unique()
            .into_group_map()
    });
    Box::new(move |environment| named.get(environment).cloned().unwrap_or_default())
}

struct Server {
    platform: Mutex<Platform>,
    origin: Url,
}

async fn handle(
    State(server): State<Arc<Server>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut url = server.origin.clone();
    url.set_path(uri.path());
    url.set_query(uri.query());
    let request = api::Request::new(method.as_str(), url, &headers, body.into());
    let arrived = Instant::now();
    let (reaction, latency) = {
        let mut platform = server.platform.lock().unwrap_or_else(PoisonError::into_inner);
        (platform.react(&request), platform.config.timing.latency.0)
    };
    if !latency.is_zero() {
        // Tokio's timer rounds up, which would add a tenth to a latency of 20 ms.
        _ = tokio::task::spawn_blocking(move || std::thread::sleep(latency.saturating_sub(arrived.elapsed()))).await;
    }
    match reaction {
        Reaction::Reply(api::Response { status, header, body }) => {
            let kind = if body.starts_with(['{', '[']) { "application/hal+json" } else { "text/plain" };
            let headers = axum::response::AppendHeaders(header);
            (StatusCode::from_u16(status).unwrap_or_default(), [("content-type", kind)], headers, body).into_response()
        }
        Reaction::Drop => Body::from_stream(futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("dropped"))]))
            .into_response(),
        Reaction::Hang => {
            tokio::time::sleep(Duration::from_secs(3600)).await;
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
    }
}
