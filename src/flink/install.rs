//! Finds Apache Flink, or fetches the Apache project's own build of it from PyPI.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use url::Url;

const VERSION: &str = "1.20.1";
const PACKAGE: &str = "apache-flink-libraries";
const SHA256: &str = "be28293619b1d7b04c970b947133ae8d0ca86681f23694be063b3659ea69bb79";
const BYTES: u64 = 231_087_513;

/// The folder with Flink's jars.
pub async fn locate(may_install: bool) -> anyhow::Result<PathBuf> {
    if let Some(home) = path_variable("FLINK_HOME") {
        let jars = home.join("lib");
        return std::fs::canonicalize(&jars)
            .with_context(|| format!("FLINK_HOME is set, and `{}` cannot be opened", jars.display()));
    }
    let cache = path_variable("XDG_CACHE_HOME")
        .or_else(|| path_variable("LOCALAPPDATA"))
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let jars = std::path::absolute(cache.context("there is no cache folder; set XDG_CACHE_HOME")?)?
        .join(format!("flinkform/flink-{VERSION}"));
    match (jars.is_dir(), may_install) {
        (true, _) => {}
        (false, true) => install(&jars).await.context("cannot install Flink")?,
        (false, false) => bail!(
            "Apache Flink is not installed: run `flinkform test --install-flink` (230 MB), or set FLINK_HOME to a Flink 1.20"
        ),
    }
    Ok(jars)
}

fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn pip_setting(name: &str) -> Option<String> {
    let variable = std::env::var(format!("PIP_{}", name.to_uppercase().replace('-', "_"))).ok();
    let configured = || {
        // Run elsewhere than in the project, whose files must not become Python's modules.
        let ask = |program: &str| {
            std::process::Command::new(program).args(["config", "list"]).current_dir(std::env::temp_dir()).output().ok()
        };
        let listed = String::from_utf8(ask("pip3").or_else(|| ask("pip"))?.stdout).ok()?;
        let value = |section: &str| listed.lines().find_map(|line| line.strip_prefix(&format!("{section}.{name}=")));
        value("install").or_else(|| value("global")).map(|value| value.trim_matches('\'').to_owned())
    };
    variable.filter(|value| !value.is_empty()).or_else(configured)
}

async fn install(jars: &Path) -> anyhow::Result<()> {
    let index = Url::parse(pip_setting("index-url").as_deref().unwrap_or("https://pypi.org/simple"))
        .context("pip's index is not a URL")?;
    let listing = crate::http::extend(&index, [PACKAGE, ""]);
    let client = crate::http::builder(&index, pip_setting("cert").as_deref().map(Path::new))?
        .read_timeout(Duration::from_secs(180))
        .build()?;
    let page =
        client.get(listing.clone()).header("accept", "text/html").send().await?.error_for_status()?.text().await?;
    let ending = format!("libraries-{VERSION}.tar.gz");
    let link = page
        .split("href=\"")
        .filter_map(|rest| rest.split(['"', '#']).next())
        .find(|link| link.split('?').next().is_some_and(|path| path.ends_with(&ending)));
    let link = link.with_context(|| format!("the package index has no {PACKAGE} {VERSION}"))?.replace("&amp;", "&");

    let cache = jars.parent().unwrap_or(jars);
    std::fs::create_dir_all(cache)?;
    let archive = download(client.get(listing.join(&link)?), tempfile::tempfile_in(cache)?).await?;
    let unpacked = tempfile::tempdir_in(cache)?;
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(name) = path.file_name().filter(|_| {
            path.parent().is_some_and(|folder| folder.ends_with("deps/lib")) && entry.header().entry_type().is_file()
        }) {
            entry.unpack(unpacked.path().join(name))?;
        }
    }
    // Another run may have got there first.
    std::fs::rename(unpacked.path(), jars).or_else(|error| if jars.is_dir() { Ok(()) } else { Err(error.into()) })
}

async fn download(request: reqwest::RequestBuilder, mut file: std::fs::File) -> anyhow::Result<std::fs::File> {
    let mut response = request.send().await?.error_for_status()?;
    let bar = ProgressBar::new(BYTES)
        .with_style(ProgressStyle::with_template("Fetching Apache Flink {wide_bar} {bytes}/{total_bytes}")?);
    let mut hasher = Sha256::new();
    while let Some(chunk) = response.chunk().await?.filter(|_| bar.position() <= BYTES) {
        hasher.update(&chunk);
        file.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    bar.finish_and_clear();
    if hex::encode(hasher.finalize()) != SHA256 {
        bail!("what the package index sent does not match the checksum of {PACKAGE} {VERSION}");
    }
    file.rewind()?;
    Ok(file)
}
