//! `test --update`: makes the actual rows the expected ones.
//!
//! Invariant: what it proposes reads back as those rows, and changes nothing else.

use itertools::Itertools;

use super::case::{self, Case, Rows};
use super::values::Row;
use super::{compare, expect_section, fixtures};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::project::tree::{folder_of, join};
use crate::project::yaml::Document;
use crate::project::{Overlay, Tree};
use crate::sql::LocalTable;

pub struct Sink<'a> {
    pub table: &'a LocalTable,
    pub expected: Vec<Row>,
    pub actual: Vec<Row>,
    pub differs: bool,
}

/// The paths to write, with their contents. `shared` are fixtures that have another use too.
pub fn files(
    tree: &dyn Tree,
    document: &Document,
    case: &Case,
    sinks: &[Sink],
    shared: &[String],
) -> Result<Vec<(String, String)>, Diagnostic> {
    let refusal = |why: String, hint: &str| {
        Diagnostic::new(Rule::Failed, format!("it was not updated, because {why}"))
            .at(document.key(&["expect"]))
            .hint(hint)
    };
    let mut files = Vec::new();
    for Sink { table, actual, .. } in sinks.iter().filter(|sink| sink.differs) {
        if let Some(Rows::File(name)) = case.expect.get(&table.name)
            && !name.is_empty()
        {
            let path = join(folder_of(&document.file.path), name).map_err(|error| error.diagnostic(name))?;
            if shared.contains(&path) {
                return Err(refusal(format!("`{name}` has another use too"), "give this table a file of its own"));
            }
            files.push((path, fixtures::write(name, table, actual).unwrap_or_default()));
        }
    }
    files.push((document.file.path.clone(), expect_section::rewritten(document, case, sinks)));

    if !reads_back(&Overlay::new(&files, tree), &document.file.path, case, sinks) {
        let hint = "write the file as plain block YAML without anchors; an empty text or a row of nulls needs JSON lines, not CSV";
        return Err(refusal("the rows would not read back as they are".to_owned(), hint));
    }
    let with_its_line_ends = |(path, text): (String, String)| {
        let has_crlf = tree.bytes(&path).is_ok_and(|bytes| bytes.windows(2).any(|pair| pair == b"\r\n"));
        (path, if has_crlf { text.replace('\n', "\r\n") } else { text })
    };
    Ok(files.into_iter().map(with_its_line_ends).collect())
}

fn reads_back(tree: &dyn Tree, path: &str, before: &Case, sinks: &[Sink]) -> bool {
    let Ok(file) = tree.read(path) else { return false };
    let document = Document::new(file);
    let Ok(after) = case::FORMAT.read_strictly(&document) else { return false };
    let holds = |Sink { table, actual, .. }: &Sink| {
        let rows = after.expect.get(&table.name).and_then(|rows| fixtures::read(tree, &document, table, rows).ok());
        let rows = rows.map(|rows| rows.into_iter().map(|row| row.columns).collect_vec());
        rows.is_some_and(|rows| compare::difference(table, &rows, actual).is_none())
    };
    after.given == before.given && after.environment == before.environment && sinks.iter().all(holds)
}
