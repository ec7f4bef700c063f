//! What can be typed at a place in SQL, judged by the words around it, since the statement may not parse yet.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::base::source::Span;
use crate::sql::regions::{RegionKind, regions};

static CODE_PIECE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|\S").expect("the pattern is constant"));
static OPEN_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[^$])\$\{\s*(topic:|schema:)?([\w.-]*)$").expect("the pattern is constant"));
static TOPIC_IN_LIST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:consume|produce):\s*(?:\[(?:[\w.-]+,|\s)*|(?:- [\w.-]+\s+)*- )([\w.-]*)$")
        .expect("the pattern is constant")
});

const BEFORE_A_TABLE: [&str; 4] = ["FROM", "JOIN", "TABLE", "LIKE"];

#[derive(Debug, PartialEq, Eq)]
pub enum Expectation {
    Variable,
    Topic,
    /// With the options that the statement has.
    OptionKey(Vec<(String, String)>),
    OptionValue {
        key: String,
    },
    Table,
    Sink,
    /// In the list after an INSERT's table.
    ColumnOfSink(String),
    /// A column or a function, or only a column after the `qualifier` and its point.
    Value {
        qualifier: Option<String>,
    },
}

/// A word, a string, a quoted name or a mark.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// Without its quotes.
    pub text: &'a str,
    pub kind: RegionKind,
    pub span: Span,
}

impl Piece<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.kind == RegionKind::Code && self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_name(&self) -> bool {
        self.kind == RegionKind::Name || self.kind == RegionKind::Code && self.text.starts_with(is_in_word)
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// What is expected at `offset`, and the stretch that it would replace.
pub fn at(sql: &str, offset: usize) -> Option<(Expectation, Span)> {
    let rest_while =
        |is_inside: fn(char) -> bool| sql[offset..].find(|next| !is_inside(next)).map_or(sql.len(), |at| offset + at);
    let end_of_key = || rest_while(|next| is_in_word(next) || ".-".contains(next));
    let before = pieces(sql, Span::new(0, offset));
    let (open, earlier) = match before.split_last() {
        Some((last, earlier)) if last.span.end == offset && is_unfinished(last, sql) => (Some(last), earlier),
        _ => (None, before.as_slice()),
    };
    if open.is_some_and(|piece| piece.kind == RegionKind::Comment) {
        return None;
    }
    let line_start = sql[..offset].rfind('\n').map_or(0, |at| at + 1);
    if let Some(found) = OPEN_VARIABLE.captures(&sql[line_start..offset]) {
        let expectation = if found.get(1).is_some() { Expectation::Topic } else { Expectation::Variable };
        return Some((expectation, Span::new(offset - found[2].len(), end_of_key())));
    }

    let earlier = earlier.iter().filter(|piece| piece.kind != RegionKind::Comment).collect_vec();
    let statement = earlier.rsplit(|piece| piece.is(";")).next().unwrap_or_default();
    if let Some(string) = open.filter(|piece| piece.kind == RegionKind::String) {
        let replaced = Span::new(string.span.start + 1, end_of_key());
        return Some((in_options(statement, sql, replaced.end)?, replaced));
    }
    let end = rest_while(is_in_word);
    let replaced = match open {
        Some(name) if name.kind == RegionKind::Name => {
            Span::new(name.span.start, end + usize::from(sql[end..].starts_with('`')))
        }
        Some(word) => Span::new(word.span.start, end),
        None => Span::new(offset, end),
    };
    let expectation = match statement {
        [.., into] if into.is("INTO") => Expectation::Sink,
        [_, into, sink, bracket, listed @ ..] if into.is("INTO") && bracket.is("(") && is_list_of_names(listed) => {
            Expectation::ColumnOfSink(sink.text.to_owned())
        }
        [.., qualifier, point] if point.is(".") => Expectation::Value { qualifier: Some(qualifier.text.to_owned()) },
        // As in `EXTRACT(HOUR FROM`, `IS DISTINCT FROM` and `name LIKE`.
        [.., bracket, _, from] if from.is("FROM") && bracket.is("(") => Expectation::Value { qualifier: None },
        [.., distinct, from] if from.is("FROM") && distinct.is("DISTINCT") => Expectation::Value { qualifier: None },
        [first, .., like] if like.is("LIKE") && !first.is("CREATE") => Expectation::Value { qualifier: None },
        [.., last] if BEFORE_A_TABLE.iter().any(|word| last.is(word)) => Expectation::Table,
        _ => Expectation::Value { qualifier: None },
    };
    Some((expectation, replaced))
}

/// The schemas of the YAML language server know the keys, and nothing of the project's topics.
pub fn in_manifest(yaml: &str, offset: usize) -> Option<(Expectation, Span)> {
    let typed = TOPIC_IN_LIST.captures(&yaml[..offset])?[1].len();
    Some((Expectation::Topic, Span::new(offset - typed, offset)))
}

fn is_list_of_names(pieces: &[&Piece]) -> bool {
    pieces.chunks(2).all(|pair| matches!(pair, [name, comma] if name.is_name() && comma.is(",")))
}

/// Whether the text that ends with `piece` ends inside it.
fn is_unfinished(piece: &Piece, sql: &str) -> bool {
    let written = &sql[piece.span.range()];
    match piece.kind {
        RegionKind::Code => piece.is_name(),
        RegionKind::Comment => !(written.starts_with("/*") && written.ends_with("*/")),
        _ => regions(written).any(|region| !region.closed),
    }
}

/// For a string that follows `statement`, and whose text ends at `end`.
fn in_options(statement: &[&Piece], sql: &str, end: usize) -> Option<Expectation> {
    let opens_options = |pair: &[&Piece]| (pair[0].is("WITH") || pair[0].is("OPTIONS")) && pair[1].is("(");
    let options = &statement[statement.windows(2).rposition(opens_options)? + 1..];
    match options {
        _ if options.iter().any(|piece| piece.is(")")) => None,
        [.., key, equals] if equals.is("=") => Some(Expectation::OptionValue { key: key.text.to_owned() }),
        _ => {
            let after = pieces(sql, Span::new(end + usize::from(sql[end..].starts_with('\'')), sql.len()));
            let all = options.iter().copied().chain(after.iter().take_while(|piece| !piece.is(")")));
            let pairs = all.tuple_windows().filter(|(_, equals, _)| equals.is("="));
            Some(Expectation::OptionKey(
                pairs.map(|(key, _, value)| (key.text.to_owned(), value.text.to_owned())).collect(),
            ))
        }
    }
}

/// Those of a hint are among them.
pub fn pieces(sql: &str, within: Span) -> Vec<Piece<'_>> {
    let mut all = Vec::new();
    for region in regions(&sql[within.range()]) {
        let span = Span::new(within.start + region.span.start, within.start + region.span.end);
        let written = &sql[span.range()];
        match region.kind {
            RegionKind::Code => all.extend(CODE_PIECE.find_iter(written).map(|found| Piece {
                text: found.as_str(),
                kind: RegionKind::Code,
                span: Span::new(span.start + found.start(), span.start + found.end()),
            })),
            // Each opens with another three characters, so a text of nothing else would nest without end.
            RegionKind::Hint if !written[1..].contains("/*+") => {
                let end = if region.closed { span.end - "*/".len() } else { span.end };
                all.extend(pieces(sql, Span::new(span.start + "/*+".len(), end)));
            }
            RegionKind::Hint => {}
            kind => all.push(Piece { text: written.trim_matches(['\'', '`']), kind, span }),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_before_the_cursor_say_what_can_follow() {
        let value = |qualifier: Option<&str>| Some(Expectation::Value { qualifier: qualifier.map(str::to_owned) });
        let key = |key: &str| Some(Expectation::OptionValue { key: key.to_owned() });
        let written = |key: &str, value: &str| Some(Expectation::OptionKey(vec![(key.to_owned(), value.to_owned())]));
        for (marked, expected, replaced) in [
            ("SELECT am|ount FROM t", value(None), "amount"),
            ("SELECT é.| FROM t é", value(Some("é")), ""),
            ("SELECT `o`.`ke|y`, 1", value(Some("o")), "`key`"),
            ("SELECT 1 from /* c */ or|", Some(Expectation::Table), "or"),
            ("INSERT INTO t (a, |) SELECT", Some(Expectation::ColumnOfSink("t".to_owned())), ""),
            ("INSERT INTO t (SELECT a, |)", value(None), ""),
            ("SELECT EXTRACT(HOUR FROM |", value(None), ""),
            ("SELECT 1 WHERE a > ${mi|", Some(Expectation::Variable), "mi"),
            ("WITH ('topic' = '${topic:large-|orders}')", Some(Expectation::Topic), "large-orders"),
            ("WITH ('connector' = 'ka|')", key("connector"), "ka"),
            ("WITH ('scan.|', 'format' = 'json')", written("format", "json"), "scan."),
            ("FROM t /*+ OPTIONS('a' = 'b', '|", written("a", "b"), ""),
            ("WITH ('a' = 'b'); SELECT 'te|xt'", None, ""),
            ("-- SELECT ${|", None, ""),
        ] {
            let sql = marked.replace('|', "");
            let (found, span) = at(&sql, marked.find('|').unwrap()).unzip();
            assert_eq!((found, &sql[span.unwrap_or_default().range()]), (expected, replaced), "{marked}");
        }
    }
}
