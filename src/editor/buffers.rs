//! The files that the editor has open in one project, and how its places translate to ours.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types::{self as lsp, Position, Range, Uri};
use itertools::Itertools;
use url::Url;

use crate::base::source::{Location, SourceFile};
use crate::project::manifest::PROJECT_FILE;

const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Buffers {
    /// The project's folder, as the editor spells it.
    pub root: PathBuf,
    /// By path in the project.
    pub open: BTreeMap<String, Buffer>,
}

pub struct Buffer {
    /// As the editor spells it.
    pub uri: Uri,
    pub version: i32,
    pub text: String,
}

/// The folder of the nearest project above a file, and the file's path in it.
pub fn project_of(uri: &Uri) -> Option<(PathBuf, String)> {
    let file = Url::parse(&uri.0).ok()?.to_file_path().ok()?;
    let root = file.ancestors().skip(1).find(|folder| folder.join(PROJECT_FILE).is_file())?;
    Some((root.to_owned(), path_in(root, &file)?))
}

fn path_in(root: &Path, file: &Path) -> Option<String> {
    Some(file.strip_prefix(root).ok()?.iter().map(|part| part.to_string_lossy()).join("/"))
}

impl Buffers {
    /// Each path with its text.
    pub fn texts(&self) -> Vec<(String, String)> {
        self.open.iter().map(|(path, buffer)| (path.clone(), buffer.text.clone())).collect()
    }

    pub fn file(&self, path: &str) -> Option<Arc<SourceFile>> {
        Some(SourceFile::new(path, &self.open.get(path)?.text))
    }

    /// `None` for a file that is only in Git's history.
    pub fn uri(&self, path: &str) -> Option<Uri> {
        match self.open.get(path) {
            Some(buffer) => Some(buffer.uri.clone()),
            None if path.contains('@') && !self.root.join(path).exists() => None,
            None => Some(Uri(Url::from_file_path(self.root.join(path)).ok()?.into())),
        }
    }

    pub fn line_end(&self, path: &str) -> &'static str {
        if self.open.get(path).is_some_and(|buffer| buffer.text.contains("\r\n")) { "\r\n" } else { "\n" }
    }

    pub fn location(&self, at: &Location) -> Option<lsp::Location> {
        Some(lsp::Location { uri: self.uri(&at.file.path)?, range: self.range(at) })
    }

    pub fn range(&self, at: &Location) -> Range {
        Range { start: self.position(&at.file, at.span.start), end: self.position(&at.file, at.span.end) }
    }

    /// The editor counts in UTF-16. Lines and columns are the same whatever the line ends are.
    fn position(&self, file: &SourceFile, offset: usize) -> Position {
        let before = &file.text[..offset];
        let line = before.matches('\n').count();
        let in_line = before.rsplit('\n').next().unwrap_or_default().encode_utf16().count();
        Position { line: line as u32, character: (in_line + self.hidden_before(&file.path, line)) as u32 }
    }

    /// A position past the end of its line, or of the file, is that end.
    pub fn offset(&self, file: &SourceFile, position: Position) -> usize {
        let line = position.line as usize;
        let line_start: usize = file.text.split_inclusive('\n').take(line).map(str::len).sum();
        let mut units_left = (position.character as usize).saturating_sub(self.hidden_before(&file.path, line));
        let mut offset = line_start;
        for character in file.text[line_start..].chars().take_while(|character| *character != '\n') {
            let Some(left) = units_left.checked_sub(character.len_utf16()) else { break };
            (units_left, offset) = (left, offset + character.len_utf8());
        }
        offset
    }

    /// Most editors keep a byte order mark out of the text, and some do not.
    fn hidden_before(&self, path: &str, line: usize) -> usize {
        usize::from(line == 0 && self.open.get(path).is_some_and(|buffer| buffer.text.starts_with(BYTE_ORDER_MARK)))
    }
}
