//! Users' files as text, and places in them.

use std::ops::Range;
use std::sync::Arc;

/// The most that one file, or one rendered script, may hold.
pub const MAX_BYTES: usize = 1024 * 1024;
/// How deep SQL, YAML and Avro may nest.
pub const MAX_NESTING: usize = 100;

/// A range of bytes in a text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    /// The smallest span that covers both.
    pub fn to(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// A file's text, without a byte order mark and with LF line ends.
#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// From the project's root, with `/` between folders.
    pub path: String,
    pub text: String,
}

impl SourceFile {
    pub fn new(path: impl Into<String>, text: &str) -> Arc<Self> {
        let text = unix_lines(text.trim_start_matches('\u{feff}'));
        Arc::new(Self { path: path.into(), text })
    }

    pub fn at(self: &Arc<Self>, span: Span) -> Location {
        let start = self.text.floor_char_boundary(span.start);
        let end = self.text.ceil_char_boundary(span.end).max(start);
        Location { file: Arc::clone(self), span: Span::new(start, end) }
    }

    /// The whole of a line, counted from 1.
    pub fn at_line(self: &Arc<Self>, line: usize) -> Location {
        let start = self.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        self.at(Span::new(start, start + self.text[start..].lines().next().map_or(0, str::len)))
    }
}

pub fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[derive(Debug, Clone)]
pub struct Location {
    pub file: Arc<SourceFile>,
    pub span: Span,
}

impl Location {
    /// For a file whose text is not at hand.
    pub fn top_of(path: &str) -> Self {
        SourceFile::new(path, "").at(Span::default())
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.before().bytes().filter(|byte| *byte == b'\n').count() + 1
    }

    /// Counted in characters, from 1.
    pub fn column(&self) -> usize {
        self.before().chars().rev().take_while(|c| *c != '\n').count() + 1
    }

    /// Whether `other` begins in it, or at its end.
    pub fn holds(&self, other: &Self) -> bool {
        self.file.path == other.file.path && (self.span.start..=self.span.end).contains(&other.span.start)
    }

    /// The place just after it.
    pub fn end(&self) -> Self {
        self.file.at(Span::new(self.span.end, self.span.end))
    }

    fn before(&self) -> &str {
        &self.file.text[..self.span.start]
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file.path, self.line())
    }
}
