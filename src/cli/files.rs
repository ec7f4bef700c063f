//! Writes into the project's folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

/// Where `path` is in `folder`. A link could lead out of the project, so none is written through.
fn inside(folder: &Path, path: &str) -> anyhow::Result<PathBuf> {
    if let Some(link) = Path::new(path)
        .ancestors()
        .filter(|part| !part.as_os_str().is_empty())
        .find(|part| folder.join(part).is_symlink())
    {
        bail!("`{}` is a link, which flinkform does not write through", link.display());
    }
    Ok(folder.join(path))
}

pub fn write(folder: &Path, files: &[(String, String)]) -> anyhow::Result<()> {
    let targets: Vec<PathBuf> = files.iter().map(|(path, _)| inside(folder, path)).collect::<anyhow::Result<_>>()?;
    for (target, (path, text)) in targets.iter().zip(files) {
        write_with_folders(target, text).with_context(|| format!("cannot write `{path}`"))?;
    }
    Ok(())
}

pub fn write_with_folders(file: &Path, text: &str) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(file, text)
}

pub fn remove(folder: &Path, path: &str) -> anyhow::Result<()> {
    std::fs::remove_file(inside(folder, path)?).with_context(|| format!("cannot remove `{path}`"))
}
