//! Joins SQL files and fills in their variables, remembering where each byte came from.
//!
//! Invariant: a value never leaves the place where its variable stands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::manifest::Variables;
use super::saved_schema::saved_schema;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{Location, MAX_BYTES, SourceFile, Span, unix_lines};
use crate::base::text::nearest;
use crate::sql::naming::{TopicPattern, is_topic_name};
use crate::sql::regions::{RegionKind, regions};
use crate::sql::replay::{Splice, spliced};
use crate::sql::{Catalog, Finding};

pub struct Scope<'a> {
    pub environment: &'a str,
    /// The most specific first.
    pub variables: &'a [&'a Variables],
    pub pattern: &'a TopicPattern,
    /// The repository's own, never the platform's.
    pub saved_schemas: &'a Catalog,
}

/// Maps places in a rendered script back to the user's files.
#[derive(Debug, Clone, Default)]
pub struct SourceMap(Vec<Piece>);

#[derive(Debug, Clone)]
struct Piece {
    rendered_start: usize,
    source: Location,
    origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// Byte for byte from the file.
    Copied,
    /// The value of the variable that stands in the file, or what `startFrom` or a view has put at that place.
    Variable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    File,
    Hint,
}

impl SourceMap {
    pub fn locate(&self, span: Span) -> Option<Location> {
        let piece_at = |offset| self.0[..self.0.partition_point(|piece| piece.rendered_start <= offset)].last();
        let first = piece_at(span.start)?;
        let last = piece_at(span.end.saturating_sub(1).max(span.start))?;
        let within = |piece: &Piece, offset: usize| {
            (piece.source.span.start + offset - piece.rendered_start).min(piece.source.span.end)
        };
        let start = match first.origin {
            Origin::Copied => within(first, span.start),
            Origin::Variable => first.source.span.start,
        };
        let end = match last.origin {
            _ if !Arc::ptr_eq(&first.source.file, &last.source.file) => first.source.span.end,
            Origin::Copied => within(last, span.end),
            Origin::Variable => last.source.span.end,
        };
        Some(first.source.file.at(Span::new(start, end)))
    }

    pub fn has_text_of(&self, file: &Arc<SourceFile>) -> bool {
        self.0.iter().any(|piece| Arc::ptr_eq(&piece.source.file, file))
    }

    /// Places `finding` in the user's file.
    pub fn place(&self, finding: &Finding) -> Diagnostic {
        let diagnostic = Diagnostic::new(finding.rule, finding.message.clone()).maybe_hint(finding.hint.clone());
        match self.locate(finding.span) {
            Some(location) => diagnostic.at(location),
            None => diagnostic,
        }
    }

    /// The pieces of the text in `kept`, for a script in which that text begins at `new_start`.
    fn moved(&self, kept: Span, new_start: usize) -> impl Iterator<Item = Piece> {
        let first = self.0.partition_point(|piece| piece.rendered_start <= kept.start).saturating_sub(1);
        self.0[first..].iter().take_while(move |piece| piece.rendered_start < kept.end).map(move |piece| {
            let mut source = piece.source.clone();
            if piece.origin == Origin::Copied {
                let left_behind = kept.start.saturating_sub(piece.rendered_start);
                source.span.start = (source.span.start + left_behind).min(source.span.end);
            }
            let rendered_start = new_start + piece.rendered_start.saturating_sub(kept.start);
            Piece { rendered_start, source, origin: piece.origin }
        })
    }
}

#[derive(Default)]
pub struct Rendered {
    pub text: String,
    pub map: SourceMap,
    /// Where there are errors, the text is good only for finding more.
    pub errors: Vec<Diagnostic>,
    /// The topics that a `${schema:…}` names, whether or not their schemas are saved.
    pub schema_topics: BTreeSet<String>,
    /// What each name stands for, before it is escaped.
    pub values: BTreeMap<String, String>,
    /// Each stretch of text that views have added, in order.
    pub folded_views: Vec<String>,
    pub view_names: Vec<String>,
}

impl Rendered {
    pub fn append(&mut self, other: &Self, span: Span) {
        self.map.0.extend(other.map.moved(span, self.text.len()));
        self.text.push_str(&other.text[span.range()]);
    }

    /// Adds text that no file has. What is found in it points at `place`.
    pub fn append_words(&mut self, words: &str, place: Option<Location>) {
        self.map.0.extend(place.map(|source| Piece {
            rendered_start: self.text.len(),
            source,
            origin: Origin::Variable,
        }));
        self.text.push_str(words);
    }

    pub fn splice(&mut self, splices: &[Splice]) {
        let mut pieces = Vec::new();
        let (mut done, mut length) = (0, 0);
        for Splice { replaced, text } in splices {
            pieces.extend(self.map.moved(Span::new(done, replaced.start), length));
            length += replaced.start - done;
            let source = self.map.locate(*replaced);
            pieces.extend(source.map(|source| Piece { rendered_start: length, source, origin: Origin::Variable }));
            length += text.len();
            done = replaced.end;
        }
        pieces.extend(self.map.moved(Span::new(done, self.text.len()), length));
        self.text = spliced(&self.text, splices);
        self.map = SourceMap(pieces);
    }
}

pub fn render(files: &[Arc<SourceFile>], scope: &Scope) -> Rendered {
    let mut renderer = Renderer { scope, beside_bare_value: false, out: Rendered::default() };
    for file in files {
        if !renderer.out.text.is_empty() {
            renderer.out.text.push('\n');
        }
        renderer.stretch(file, Span::new(0, file.text.len()), Within::File);
        if !renderer.out.text.ends_with('\n') {
            renderer.out.text.push('\n');
        }
        if renderer.out.text.len() > MAX_BYTES + 1 {
            let diagnostic =
                Diagnostic::new(Rule::LimitExceeded, "the rendered script is larger than the limit of 1 MiB");
            renderer.out.errors.push(diagnostic.at(file.at(Span::default())));
            renderer.out.text.clear();
            break;
        }
    }
    renderer.out
}

struct Renderer<'a> {
    scope: &'a Scope<'a>,
    out: Rendered,
    /// The next piece is a value outside quotes, or follows one.
    beside_bare_value: bool,
}

impl Renderer<'_> {
    fn stretch(&mut self, file: &Arc<SourceFile>, stretch: Span, within: Within) {
        for region in regions(&file.text[stretch.range()]) {
            let span = Span::new(stretch.start + region.span.start, stretch.start + region.span.end);
            if region.kind == RegionKind::Hint && region.closed {
                let inside = Span::new(span.start + "/*+".len(), span.end - "*/".len());
                let before = self.out.text.len();
                self.copy(file, Span::new(span.start, inside.start));
                self.stretch(file, inside, Within::Hint);
                if self.out.text[before..].contains("*/") {
                    self.out.errors.push(
                        Diagnostic::new(Rule::UnsafeVariable, "a variable's value would close this hint")
                            .at(file.at(span)),
                    );
                }
                self.copy(file, Span::new(inside.end, span.end));
            } else {
                self.region(file, span, region.kind);
            }
            if !region.closed && within == Within::File {
                // Reported here, because it would otherwise run on into the next file.
                let diagnostic = Diagnostic::new(Rule::Syntax, format!("this {} is never closed", region.kind.noun()));
                self.out.errors.push(diagnostic.at(file.at(Span::new(span.start, span.start + 1))).hint("close it"));
            }
        }
    }

    fn region(&mut self, file: &Arc<SourceFile>, region: Span, kind: RegionKind) {
        let mut done = region.start;
        while let Some(found) = file.text[done..region.end].find("${")
            && self.out.text.len() <= MAX_BYTES
        {
            let start = done + found;
            let escaped = file.text[done..start].ends_with('$');
            if escaped || kind == RegionKind::Comment {
                self.copy(file, Span::new(done, start - usize::from(escaped)));
                done = start + "${".len();
                self.copy(file, Span::new(start, done));
                continue;
            }
            self.copy(file, Span::new(done, start));
            done = self.variable(file, Span::new(start, region.end), kind);
        }
        self.copy(file, Span::new(done, region.end));
    }

    /// Fills in the variable that `rest` starts with, and returns where it ends.
    fn variable(&mut self, file: &Arc<SourceFile>, rest: Span, place: RegionKind) -> usize {
        let after_opening = &file.text[rest.start + "${".len()..rest.end];
        let (length, value) = match after_opening.find(['}', '\n', '$']) {
            Some(end) if after_opening[end..].starts_with('}') => {
                let name = &after_opening[..end];
                let value = self.value(name.trim(), place);
                if let Ok(value) = &value {
                    self.out.values.insert(name.trim().to_owned(), value.clone());
                }
                let value = value.and_then(|value| escape(name, value, place));
                ("${}".len() + name.len(), value)
            }
            _ => ("${".len(), Err(Diagnostic::new(Rule::UndefinedVariable, "this `${` is never closed"))),
        };
        let end = rest.start + length;
        let source = file.at(Span::new(rest.start, end));
        self.beside_bare_value = place == RegionKind::Code;
        match value {
            Ok(value) => self.push(&value, source, Origin::Variable),
            Err(error) => {
                self.out.errors.push(error.at(source.clone()));
                self.push("NULL", source, Origin::Variable);
            }
        }
        end
    }

    fn value(&mut self, name: &str, place: RegionKind) -> Result<String, Diagnostic> {
        let Scope { environment, variables, pattern, .. } = self.scope;
        if let Some(topic) = name.strip_prefix("topic:") {
            return Ok(pattern.kafka_name(topic_name(topic, "${topic:orders}")?));
        }
        // A variable may have any name, so one that is called `schema:…` keeps its value.
        if let Some(value) = variables.iter().find_map(|level| level.get(name)) {
            return Ok(unix_lines(&value.0));
        }
        if let Some(topic) = name.strip_prefix("schema:") {
            return self.schema(topic_name(topic, "${schema:orders}")?, place);
        }
        let meant = nearest(name, variables.iter().flat_map(|level| level.keys()).map(String::as_str));
        let diagnostic = Diagnostic::new(Rule::UndefinedVariable, format!("`{name}` has no value in {environment}"));
        Err(diagnostic.maybe_hint(meant.map(|name| format!("did you mean `{name}`?"))))
    }

    fn schema(&mut self, topic: &str, place: RegionKind) -> Result<String, Diagnostic> {
        self.out.schema_topics.insert(topic.to_owned());
        if place != RegionKind::String {
            let message = format!("the schema of `{topic}` is JSON, which can only stand in a string literal");
            let hint = format!("put it in single quotes: 'value.avro-confluent.schema' = '${{schema:{topic}}}'");
            return Err(Diagnostic::new(Rule::UnsafeVariable, message).hint(hint));
        }
        saved_schema(self.scope.saved_schemas, self.scope.environment, topic)
    }

    fn copy(&mut self, file: &Arc<SourceFile>, span: Span) {
        self.push(&file.text[span.range()], file.at(span), Origin::Copied);
    }

    fn push(&mut self, text: &str, source: Location, origin: Origin) {
        let is_copy = origin == Origin::Copied;
        if is_copy && text.is_empty() {
            return;
        }
        let Rendered { text: rendered, map, .. } = &mut self.out;
        // At offset 0 another file begins.
        let follows_on = |last: &Piece| {
            last.origin == Origin::Copied && last.source.span.end == source.span.start && source.span.start > 0
        };
        match map.0.last_mut() {
            Some(last) if is_copy && follows_on(last) => last.source.span.end = source.span.end,
            _ => {
                if self.beside_bare_value && fuses(rendered, text) {
                    rendered.push(' ');
                }
                map.0.push(Piece { rendered_start: rendered.len(), source, origin });
            }
        }
        rendered.push_str(text);
        if is_copy {
            self.beside_bare_value = false;
        }
    }
}

fn topic_name<'a>(written: &'a str, example: &str) -> Result<&'a str, Diagnostic> {
    let topic = written.trim();
    if is_topic_name(topic) {
        return Ok(topic);
    }
    let diagnostic = Diagnostic::new(Rule::UndefinedVariable, format!("`{topic}` is not a topic's name"));
    Err(diagnostic.hint(format!("write it as in `{example}`")))
}

/// Whether two pieces of code would become a comment mark or an escaped quote by touching.
fn fuses(before: &str, after: &str) -> bool {
    let (Some(last), Some(first)) = (before.chars().next_back(), after.chars().next()) else { return false };
    matches!((last, first), ('-', '-') | ('/', '/' | '*') | ('*', '/') | ('\'', '\'') | ('`', '`'))
}

fn escape(name: &str, value: String, place: RegionKind) -> Result<String, Diagnostic> {
    match place {
        RegionKind::String => Ok(value.replace('\'', "''")),
        RegionKind::Name => Ok(value.replace('`', "``")),
        RegionKind::DoubleQuoted => Ok(value.replace('"', "\"\"")),
        RegionKind::Code | RegionKind::Comment | RegionKind::Hint => match hazard(&value) {
            Some(hazard) => Err(Diagnostic::new(Rule::UnsafeVariable, format!("the value of `{name}` would {hazard}"))),
            None => Ok(value),
        },
    }
}

fn hazard(code: &str) -> Option<&'static str> {
    let mut depth = 0_usize;
    for region in regions(code) {
        match region.kind {
            RegionKind::Comment | RegionKind::Hint => return Some("open a comment"),
            _ if !region.closed => return Some("leave a quote open"),
            RegionKind::String | RegionKind::Name | RegionKind::DoubleQuoted => {}
            RegionKind::Code => {
                for c in code[region.span.range()].chars() {
                    match c {
                        ';' => return Some("end the statement"),
                        '(' => depth += 1,
                        ')' if depth == 0 => return Some("close a bracket that it did not open"),
                        ')' => depth -= 1,
                        _ => {}
                    }
                }
            }
        }
    }
    if depth > 0 { Some("leave a bracket open") } else { None }
}
