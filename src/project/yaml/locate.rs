//! Finds where a key or a value stands in a YAML file.

use std::collections::HashMap;

use saphyr_parser::{Event, ScalarStyle};

use super::events::{self, Position};
use crate::base::source::Span;

#[derive(Debug, Clone, Copy)]
pub enum Part {
    /// The key, passing over `earlier` ones of the same name.
    Key {
        earlier: usize,
    },
    Value,
}

/// The nodes of a file's first document, and where each starts. The root comes first.
#[derive(Debug, Default)]
pub struct Outline {
    nodes: Vec<Node>,
}

/// An index into [`Outline::nodes`]. An alias is the node of its anchor, so it costs nothing and leads there.
type NodeId = usize;

#[derive(Debug)]
struct Node {
    start: Position,
    shape: Shape,
    /// The items of a list, or the keys and values of a mapping in turn.
    children: Vec<NodeId>,
}

#[derive(Debug, PartialEq, Eq)]
enum Shape {
    Scalar(String),
    List,
    Mapping,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let lines: Vec<&str> = text.lines().collect();
        let start = || Builder { lines: &lines, nodes: Vec::new(), open: Vec::new(), anchors: HashMap::new() };
        Self { nodes: events::read(text, start, Builder::receive).nodes }
    }

    /// The span of the node at `path`, or of its nearest ancestor in the text.
    pub fn locate(&self, text: &str, path: &[&str], part: Part) -> Span {
        let Some(root) = self.nodes.first() else { return Span::default() };
        let ancestors = (1..path.len()).rev().map(|end| (&path[..end], Part::Key { earlier: 0 }));
        for (path, part) in std::iter::once((path, part)).chain(ancestors) {
            if let Some(node) = self.find(root, path, part) {
                return span_at(text, node.start, part);
            }
        }
        Span::default()
    }

    pub fn has(&self, path: &[&str]) -> bool {
        self.nodes.first().is_some_and(|root| self.find(root, path, Part::Value).is_some())
    }

    /// A path that goes on past a scalar ends there.
    fn find<'a>(&'a self, node: &'a Node, path: &[&str], part: Part) -> Option<&'a Node> {
        let [segment, rest @ ..] = path else { return Some(node) };
        match node.shape {
            Shape::Scalar(_) => Some(node),
            Shape::List => {
                let index = segment.parse().unwrap_or(0);
                let found = self.find(&self.nodes[*node.children.get(index)?], rest, part);
                // What an item lacks is reported at the start of the list, unless it is the last item.
                if found.is_none() && index + 1 < node.children.len() { Some(node) } else { found }
            }
            Shape::Mapping => {
                let entries = node.children.chunks_exact(2).map(|pair| (&self.nodes[pair[0]], &self.nodes[pair[1]]));
                let mut named = entries.filter(|(key, _)| matches!(&key.shape, Shape::Scalar(name) if name == segment));
                match part {
                    Part::Key { earlier } if rest.is_empty() => named.nth(earlier).map(|(key, _)| key),
                    _ => named.find_map(|(_, value)| self.find(value, rest, part)),
                }
            }
        }
    }
}

/// From `start` to the end of the key or value, within its line.
pub fn span_at(text: &str, start: Position, part: Part) -> Span {
    let line_start: usize = text.split_inclusive('\n').take(start.line).map(str::len).sum();
    let (before, rest) = start.split(text[line_start..].lines().next().unwrap_or_default());
    let rest = without_comment(rest);
    let is_key = matches!(part, Part::Key { .. });
    let in_brackets = before.contains(['[', '{']);
    let ends_it = |c: char| (is_key && c == ':') || (in_brackets && matches!(c, ',' | ']' | '}'));
    let length = rest[..rest.find(ends_it).unwrap_or(rest.len())].trim_end().len();
    let offset = line_start + before.len();
    Span::new(offset, offset + length)
}

fn without_comment(line: &str) -> &str {
    line.split_once(" #").map_or(line, |(code, _)| code)
}

struct Builder<'a> {
    lines: &'a [&'a str],
    nodes: Vec<Node>,
    /// The lists and mappings that have not ended, the innermost last.
    open: Vec<NodeId>,
    anchors: HashMap<usize, NodeId>,
}

impl Builder<'_> {
    fn receive(&mut self, event: Event, at: Position) {
        match event {
            Event::Scalar(text, ScalarStyle::Plain, 0, None) if text.is_empty() => {
                self.add(Shape::Scalar(String::new()), self.start_of_nothing(at), 0);
            }
            Event::Scalar(text, _, anchor, _) => {
                self.add(Shape::Scalar(text.into_owned()), at, anchor);
            }
            Event::SequenceStart(anchor, _) => {
                let list = self.add(Shape::List, self.start_of_list(at), anchor);
                self.open.push(list);
            }
            Event::MappingStart(anchor, _) => {
                let mapping = self.add(Shape::Mapping, at, anchor);
                self.open.push(mapping);
            }
            Event::SequenceEnd | Event::MappingEnd => {
                self.open.pop();
            }
            Event::Alias(anchor) => {
                if let Some(&node) = self.anchors.get(&anchor) {
                    self.attach(node);
                }
            }
            // What a file without content lacks is reported at its end.
            Event::StreamEnd if self.nodes.is_empty() => {
                self.add(Shape::Scalar(String::new()), at, 0);
            }
            Event::Nothing | Event::StreamStart | Event::StreamEnd | Event::DocumentStart(_) | Event::DocumentEnd => {}
        }
    }

    /// The parser numbers anchors from 1, and gives 0 for none.
    fn add(&mut self, shape: Shape, start: Position, anchor: usize) -> NodeId {
        let node = self.nodes.len();
        self.nodes.push(Node { start, shape, children: Vec::new() });
        self.attach(node);
        if anchor != 0 {
            self.anchors.insert(anchor, node);
        }
        node
    }

    fn attach(&mut self, node: NodeId) {
        if let Some(&parent) = self.open.last() {
            self.nodes[parent].children.push(node);
        }
    }

    fn parent(&self) -> Option<&Node> {
        self.open.last().map(|&parent| &self.nodes[parent])
    }

    fn line(&self, at: Position) -> &str {
        self.lines.get(at.line).copied().unwrap_or_default()
    }

    /// A value that is left out stands just after its `:` or `-`, and in braces at the `,` or `}` that follows.
    fn start_of_nothing(&self, at: Position) -> Position {
        let Some(parent) = self.parent() else { return at };
        let (before, rest) = at.split(self.line(at));
        if rest.starts_with(':') {
            let after_colon = Position { column: at.column + 1, ..at };
            self.end_of_entry_in_braces(after_colon).unwrap_or(after_colon)
        } else if parent.shape == Shape::List {
            Position { column: without_comment(before).trim_end().chars().count(), ..at }
        } else {
            at
        }
    }

    /// The `,` or `}` that comes next, past blanks and comments.
    fn end_of_entry_in_braces(&self, mut at: Position) -> Option<Position> {
        loop {
            let (_, rest) = at.split(self.lines.get(at.line)?);
            match rest.trim_start().chars().next() {
                Some(',' | '}') => return Some(Position { column: at.column + indent_of(rest), ..at }),
                None | Some('#') => at = Position { line: at.line + 1, column: 0 },
                Some(_) => return None,
            }
        }
    }

    /// Where the dashes stand right below their key, the parser starts the list after the first dash.
    fn start_of_list(&self, at: Position) -> Position {
        let line = self.line(at);
        let is_below_key =
            self.parent().is_some_and(|parent| parent.shape == Shape::Mapping && parent.start.line < at.line);
        let starts_with_dash = line.split_whitespace().next() == Some("-");
        if is_below_key && starts_with_dash { Position { column: indent_of(line), ..at } } else { at }
    }
}

fn indent_of(text: &str) -> usize {
    text.chars().take_while(|c| c.is_whitespace()).count()
}

#[cfg(test)]
mod tests {
    use crate::base::source::{Location, SourceFile};
    use crate::project::yaml::Document;

    fn shown(location: &Location) -> String {
        format!("{}:{} {}", location.line(), location.column(), &location.file.text[location.span.range()])
    }

    fn document(yaml: &str) -> Document {
        Document::new(SourceFile::new("app.yaml", yaml))
    }

    #[test]
    fn finds_a_value_however_the_file_is_laid_out() {
        for (yaml, path, expected) in [
            ("a:\n  b: one # note\n", "a.b", "2:6 one"),
            ("é😀: {ü: 1, b: [x, ÿ]}\n", "é😀.b.1", "1:19 ÿ"),
            ("a:\n- x\n- y\n", "a", "2:1 - x"),
            ("a:   # note\nb: 1\n", "a", "1:3 "),
            ("a:\n  -   # note\n  - x\n", "a.0", "2:4 "),
            ("a: {\n  b:\n}\n", "a.b", "3:1 }"),
            ("a: &base\n  b: 1\nc: *base\n", "c.b", "2:6 1"),
            ("a: &base {b: 1}\nc:\n  <<: *base\n", "c.b", "2:1 c"),
            ("a: text\n", "a.0", "1:4 text"),
            ("---\na: 1\n---\na: 2\n", "a", "2:4 1"),
            ("# Nothing yet.\n", "a", "2:1 "),
        ] {
            let path: Vec<&str> = path.split('.').collect();
            assert_eq!(shown(&document(yaml).value(&path)), expected, "{yaml}");
        }
    }

    #[test]
    fn finds_what_follows_a_layout_that_only_a_forgiving_parser_takes() {
        for loose in ["\"x\ny\"", "'x\n''y'", "[x,\ny]", "{\n\tx: 1\n}", "[ # note\n'x',\n]", "'x'# note", "[-, x]"] {
            let yaml = format!("a: {loose}\nb: here\n");
            serde_yaml::from_str::<serde_yaml::Value>(&yaml).unwrap();
            assert_eq!(shown(&document(&yaml).value(&["b"])), format!("{}:4 here", yaml.lines().count()), "{yaml}");
        }
        assert_eq!(shown(&document("a: [x,\ny, z]\n").value(&["a", "2"])), "2:4 z]");
    }

    #[test]
    fn tells_repeated_keys_apart() {
        let document = document("a: 1\nb: 2\n'a': 3\n");
        assert_eq!(shown(&document.key(&["a"])), "1:1 a");
        assert_eq!(shown(&document.repeated_key(&["a"], 1)), "3:1 'a'");
    }
}
