//! The results of `flinkform test`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::diagnostics;
use super::page::{BOLD, DIM, GREEN, PLAIN, Page, RED, YELLOW};
use crate::base::text::{count, quoted_list, shorten};
use crate::local::flink::compare::Mismatch;
use crate::local::flink::formats::Unchecked;
use crate::local::flink::suite::TestResult;

const MAX_ROWS: usize = 50;

pub fn page(results: &[TestResult]) -> Page {
    let mut page = Page::default();
    for result in results {
        let (style, word) = if result.has_passed() { (GREEN, "pass") } else { (RED, "FAIL") };
        let description =
            if result.description.is_empty() { String::new() } else { format!("  {}", result.description.trim()) };
        page.put(style.bold(), word).put(PLAIN, format!(" {}", result.path)).line(DIM, description);
        if !result.has_passed() {
            page.append(&details(result)).gap();
        }
    }
    let failed = results.iter().filter(|result| !result.has_passed()).count();
    page.gap()
        .line(BOLD, format!("{}: {} passed, {failed} failed.", count(results.len(), "test"), results.len() - failed));
    page
}

/// A line for each reason why some formats were not tried.
pub fn unchecked<'a>(unchecked: impl IntoIterator<Item = &'a (Unchecked, String)>) -> Vec<String> {
    let mut tables: BTreeMap<&Unchecked, BTreeSet<&String>> = BTreeMap::new();
    for (why, table) in unchecked {
        tables.entry(why).or_default().insert(table);
    }
    tables
        .into_iter()
        .map(|(why, tables)| format!("The formats of {} went unchecked: {why}.", quoted_list(tables)))
        .collect()
}

fn details(result: &TestResult) -> Page {
    let mut page = diagnostics::page(&result.errors);
    for difference in &result.differences {
        let heading =
            std::iter::once(&difference.table).chain(&difference.columns).map(|name| (BOLD, name.clone())).collect();
        let rows = difference.rows.iter().take(MAX_ROWS).map(|(what, cells)| {
            let style = if *what == Mismatch::Differs { YELLOW } else { RED };
            std::iter::once((style, format!("  {what}")))
                .chain(cells.iter().map(|cell| (PLAIN, shorten(cell, 120))))
                .collect()
        });
        page.table(&std::iter::once(heading).chain(rows).collect_vec());
        if difference.rows.len() > MAX_ROWS {
            page.line(DIM, format!("  … and {} more", difference.rows.len() - MAX_ROWS));
        }
    }
    page
}

pub fn junit(results: &[TestResult]) -> String {
    let errors = results.iter().filter(|result| !result.errors.is_empty()).count();
    let failures = results.iter().filter(|result| !result.has_passed()).count() - errors;
    let totals = format!("name=\"flinkform\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\"", results.len());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals}>\n{}  </testsuite>\n</testsuites>\n",
        results.iter().map(junit_case).join("")
    )
}

fn junit_case(result: &TestResult) -> String {
    let mut body = String::new();
    if !result.has_passed() {
        let (element, message) = match result.errors.first() {
            Some(error) => ("error", error.message.as_str()),
            None => ("failure", "the rows differ"),
        };
        let details = anstream::adapter::strip_str(details(result).as_str()).to_string();
        body = format!("<{element} message=\"{}\">{}</{element}>", xml_text(message), xml_text(&details));
    }
    let app = xml_text(&result.app);
    let path = xml_text(&result.path);
    format!("    <testcase classname=\"{app}\" name=\"{path}\" file=\"{path}\">{body}</testcase>\n")
}

fn xml_text(text: &str) -> String {
    super::page::clean(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "")
}
