//! Writes the `expect` of a test anew, and keeps each comment with the row or the table that it was at.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::case::{Case, Rows};
use super::compare::counterpart;
use super::update::Sink;
use super::values::{Row, as_yaml};
use crate::project::yaml::Document;

/// What a comment can be about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Anchor<'a> {
    Section,
    Table(&'a str),
    /// With its position in the old list.
    Row(&'a str, usize),
}

#[derive(Default)]
struct Comments<'a> {
    above: Vec<&'a str>,
    beside: Option<&'a str>,
}

/// The text of the test, with the actual rows of `sinks` as the expected ones.
pub fn rewritten(document: &Document, case: &Case, sinks: &[Sink]) -> String {
    let lines = document.file.text.lines().collect_vec();
    let (start, end) = section_in(&lines);
    let anchors = anchors(document, case, start);
    let mut writer = Writer { text: String::new(), comments: comments(&lines[..end], start, &anchors) };
    writer.text.extend(lines[..start].iter().flat_map(|line| [*line, "\n"]));
    writer.line(Anchor::Section, "", "expect:");

    // The tables keep their order, and new ones come last.
    let position = |sink: &&Sink| case.expect.get_index_of(&sink.table.name).unwrap_or(usize::MAX);
    for sink in sinks.iter().sorted_by_key(position) {
        let name = sink.table.name.as_str();
        let key = as_yaml(&name.into());
        match case.expect.get(name) {
            Some(Rows::File(file)) if !file.is_empty() => {
                writer.line(Anchor::Table(name), "  ", &format!("{key}: {}", as_yaml(&file.as_str().into())));
                continue;
            }
            _ if sink.actual.is_empty() => writer.line(Anchor::Table(name), "  ", &format!("{key}: []")),
            _ => writer.line(Anchor::Table(name), "  ", &format!("{key}:")),
        }
        for (number, fate) in fates(sink).into_iter().enumerate() {
            let anchor = Anchor::Row(name, number);
            let as_typed = anchors.get(&anchor).and_then(|line| one_line_row(lines.get(*line)?));
            match (fate, as_typed) {
                (Fate::Stays(_), Some(as_typed)) => writer.line(anchor, "    ", as_typed),
                (Fate::Stays(row) | Fate::Becomes(row), _) => {
                    writer.line(anchor, "    ", &format!("- {}", as_yaml(&Value::Object(row.clone()))))
                }
                (Fate::Goes, _) => writer.comments_alone(anchor, "    "),
            }
        }
    }
    writer.text.extend(lines[end..].iter().flat_map(|line| [*line, "\n"]));
    writer.text
}

enum Fate<'a> {
    Stays(&'a Row),
    Becomes(&'a Row),
    Goes,
}

/// One for each old row, and then one for each row that is added. A row that differs keeps its place.
fn fates<'a>(sink: &'a Sink) -> Vec<Fate<'a>> {
    let text = |row: &Row| Value::Object(row.clone()).to_string();
    let mut unclaimed = sink.actual.iter().map(text).counts();
    let mut claim = |row: &Row| match unclaimed.get_mut(&text(row)) {
        Some(count) if *count > 0 => {
            *count -= 1;
            true
        }
        _ => false,
    };
    let stays = sink.expected.iter().map(&mut claim).collect_vec();
    let mut new_rows = sink.actual.iter().filter(|row| claim(row)).collect_vec();
    let mut fates = Vec::new();
    for (row, stays) in sink.expected.iter().zip(stays) {
        let successor = if stays { None } else { counterpart(sink.table, row, &new_rows) };
        fates.push(match successor {
            Some(position) => Fate::Becomes(new_rows.remove(position)),
            None if stays => Fate::Stays(row),
            None => Fate::Goes,
        });
    }
    fates.extend(new_rows.into_iter().map(Fate::Becomes));
    fates
}

struct Writer<'a> {
    text: String,
    comments: BTreeMap<Anchor<'a>, Comments<'a>>,
}

impl<'a> Writer<'a> {
    fn line(&mut self, anchor: Anchor<'a>, indent: &str, code: &str) {
        let Comments { above, beside } = self.comments.remove(&anchor).unwrap_or_default();
        self.text.extend(above.iter().map(|comment| format!("{indent}{comment}\n")));
        self.text += &format!("{indent}{}\n", [code].into_iter().chain(beside).join(" "));
    }

    fn comments_alone(&mut self, anchor: Anchor<'a>, indent: &str) {
        let Comments { above, beside } = self.comments.remove(&anchor).unwrap_or_default();
        self.text.extend(above.into_iter().chain(beside).map(|comment| format!("{indent}{comment}\n")));
    }
}

/// The first line of the top-level `expect`, and the first that is no longer of it.
fn section_in(lines: &[&str]) -> (usize, usize) {
    let start =
        lines.iter().position(|line| line.trim_start_matches(['"', '\'']).starts_with("expect")).unwrap_or(lines.len());
    let is_inside = |line: &&&str| line.is_empty() || line.starts_with([' ', '\t', '#', '}']);
    let block = lines.iter().skip(start + 1).take_while(is_inside).collect_vec();
    // Comments and blank lines after the last row stay where they are.
    let is_code = |line: &&&str| !split_comment(line).0.trim().is_empty();
    let length = block.iter().rposition(is_code).map_or(0, |last| last + 1);
    (start, (start + 1 + length).min(lines.len()))
}

/// The line on which each begins, counted from 0.
fn anchors<'a>(document: &Document, case: &'a Case, start: usize) -> BTreeMap<Anchor<'a>, usize> {
    let mut anchors = BTreeMap::from([(Anchor::Section, start)]);
    for (table, rows) in &case.expect {
        anchors.insert(Anchor::Table(table), document.key(&["expect", table]).line() - 1);
        if let Rows::Inline(rows) = rows {
            for number in 0..rows.len() {
                anchors.insert(
                    Anchor::Row(table, number),
                    document.value(&["expect", table, &number.to_string()]).line() - 1,
                );
            }
        }
    }
    anchors
}

/// One on a line of its own is about what follows, and any other about what it stands in.
fn comments<'a>(
    lines: &[&'a str],
    start: usize,
    anchors: &BTreeMap<Anchor<'a>, usize>,
) -> BTreeMap<Anchor<'a>, Comments<'a>> {
    let by_line: BTreeMap<usize, Anchor> = anchors.iter().map(|(anchor, line)| (*line, *anchor)).collect();
    let mut comments: BTreeMap<Anchor, Comments> = BTreeMap::new();
    for (number, line) in lines.iter().enumerate().skip(start) {
        let (code, Some(comment)) = split_comment(line) else { continue };
        let next = by_line.range(number..).next().filter(|_| code.trim().is_empty());
        let Some((_, anchor)) = next.or(by_line.range(..=number).next_back()) else { continue };
        let own = comments.entry(*anchor).or_default();
        own.above.extend(own.beside.take());
        if code.trim().is_empty() {
            own.above.push(comment);
        } else {
            own.beside = Some(comment);
        }
    }
    comments
}

/// The code of a line that holds exactly one item of a list.
fn one_line_row(line: &str) -> Option<&str> {
    let code = split_comment(line).0.trim();
    serde_yaml::from_str::<[Row; 1]>(code).ok().map(|_| code).filter(|code| code.starts_with("- {"))
}

fn split_comment(line: &str) -> (&str, Option<&str>) {
    let mut open_quote = None;
    let mut previous = ' ';
    for (at, character) in line.char_indices() {
        match (open_quote, character) {
            (None, '#') if previous.is_whitespace() => return (&line[..at], Some(line[at..].trim_end())),
            // Further on in a word, a quote is a letter. Two in a row close and open again.
            (None, '"' | '\'') if " \t[{,'".contains(previous) => open_quote = Some(character),
            (Some('"'), '"') if previous == '\\' => {}
            (Some(quote), _) if quote == character => open_quote = None,
            _ => {}
        }
        previous = if (previous, character) == ('\\', '\\') { 'x' } else { character };
    }
    (line, None)
}
