//! A YAML file that can say where its keys and values stand.

use std::sync::{Arc, OnceLock};

use super::locate::{Outline, Part};
use crate::base::source::{Location, SourceFile};

#[derive(Debug)]
pub struct Document {
    pub file: Arc<SourceFile>,
    /// Made when the first place is asked for, so a file without mistakes never pays for it.
    outline: OnceLock<Outline>,
}

impl Document {
    pub fn new(file: Arc<SourceFile>) -> Self {
        Self { file, outline: OnceLock::new() }
    }

    pub fn key(&self, path: &[&str]) -> Location {
        self.repeated_key(path, 0)
    }

    /// The key that follows `earlier` others of its name.
    pub(super) fn repeated_key(&self, path: &[&str], earlier: usize) -> Location {
        self.locate(path, Part::Key { earlier })
    }

    pub fn value(&self, path: &[&str]) -> Location {
        self.locate(path, Part::Value)
    }

    pub fn has(&self, path: &[&str]) -> bool {
        self.outline().has(path)
    }

    fn locate(&self, path: &[&str], part: Part) -> Location {
        self.file.at(self.outline().locate(&self.file.text, path, part))
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::of(&self.file.text))
    }
}
