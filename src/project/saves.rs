//! Tells when a file of the project may have been saved.

use std::path::Path;

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use super::topics::manifest::TOPICS_FOLDER;

/// It goes on until the watcher is dropped.
pub fn watch(folder: &Path, on_save: impl Fn() + Send + 'static) -> anyhow::Result<RecommendedWatcher> {
    let root = folder.canonicalize()?;
    let watched = root.clone();
    // The folder is watched, not its files, so a file that is replaced stays watched.
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let may_be_a_save = match event {
            Ok(event) => touches_input(&watched, &event),
            Err(_) => true,
        };
        if may_be_a_save {
            on_save();
        }
    })?;
    watcher.watch(&root, RecursiveMode::Recursive)?;
    Ok(watcher)
}

fn touches_input(root: &Path, event: &notify::Event) -> bool {
    let is_read = matches!(event.kind, EventKind::Access(_));
    event.need_rescan() || (!is_read && event.paths.iter().any(|path| is_input(root, path)))
}

/// Not the sandbox's data, Git's, an editor's swap file, or a log that this very command is piped into.
fn is_input(root: &Path, path: &Path) -> bool {
    let is_hidden =
        path.strip_prefix(root).unwrap_or(path).iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_json_schema = ending == "json" && path.starts_with(root.join(TOPICS_FOLDER));
    let is_source = is_json_schema
        || ending.contains("sql")
        || ["ddl", "yaml", "yml", "avsc", "proto", "csv", "jsonl", "ndjson"].contains(&&*ending);
    // What is no file may be, or have been, a folder of them.
    !is_hidden && (is_source || !path.is_file())
}
