//! Lets files be checked before they are written.

use std::collections::BTreeMap;
use std::ops::Deref;

use itertools::Itertools;

use super::tree::{FileError, Tree, below};
use crate::base::source::MAX_BYTES;

/// The project as it will be once `files` are written.
pub struct Overlay<Below> {
    files: BTreeMap<String, String>,
    below: Below,
}

impl<Below> Overlay<Below> {
    pub fn new(files: &[(String, String)], below: Below) -> Self {
        Self { files: files.iter().cloned().collect(), below }
    }
}

impl<Below: Deref<Target: Tree> + Send + Sync> Tree for Overlay<Below> {
    fn bytes(&self, path: &str) -> Result<Vec<u8>, FileError> {
        match self.files.get(path) {
            Some(text) if text.len() > MAX_BYTES => Err(FileError::TooLarge),
            Some(text) => Ok(text.as_bytes().to_vec()),
            None => self.below.bytes(path),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, FileError> {
        let added = self.files.keys().filter(|path| path.starts_with(&below(folder, ""))).cloned();
        Ok(self.below.list(folder).unwrap_or_default().into_iter().chain(added).sorted().dedup().collect())
    }
}
