//! The results of `flinkform test`.

use itertools::Itertools;

use super::diagnostics;
use super::page::{BOLD, DIM, GREEN, PLAIN, Page, RED, YELLOW};
use crate::flink::suite::Verdict;
use crate::text::{count, shorten};

const MAX_ROWS: usize = 50;

pub fn page(verdicts: &[Verdict]) -> Page {
    let mut page = Page::default();
    for verdict in verdicts {
        let (style, word) = if verdict.has_passed() { (GREEN, "pass") } else { (RED, "FAIL") };
        let description =
            if verdict.description.is_empty() { String::new() } else { format!("  {}", verdict.description.trim()) };
        page.put(style.bold(), word).put(PLAIN, format!(" {}", verdict.path)).line(DIM, description);
        if !verdict.has_passed() {
            page.append(&details(verdict)).gap();
        }
    }
    let failed = verdicts.iter().filter(|verdict| !verdict.has_passed()).count();
    page.gap()
        .line(BOLD, format!("{}: {} passed, {failed} failed.", count(verdicts.len(), "test"), verdicts.len() - failed));
    page
}

fn details(verdict: &Verdict) -> Page {
    let mut page = diagnostics::page(&verdict.errors);
    for difference in &verdict.differences {
        let heading =
            std::iter::once(&difference.table).chain(&difference.columns).map(|name| (BOLD, name.clone())).collect();
        let rows = difference.rows.iter().take(MAX_ROWS).map(|(what, cells)| {
            let style = if *what == "differs" { YELLOW } else { RED };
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

pub fn junit(verdicts: &[Verdict]) -> String {
    let escape = |text: &str| {
        super::page::clean(text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;")
            .replace(['\u{fffe}', '\u{ffff}'], "")
    };
    let case = |verdict: &Verdict| {
        let details = anstream::adapter::strip_str(details(verdict).as_str()).to_string();
        let (element, message) =
            verdict.errors.first().map_or(("failure", "the rows differ"), |error| ("error", &error.message));
        let body = if verdict.has_passed() {
            String::new()
        } else {
            format!("<{element} message=\"{}\">{}</{element}>", escape(message), escape(&details))
        };
        format!(
            "    <testcase classname=\"{}\" name=\"{1}\" file=\"{1}\">{body}</testcase>\n",
            escape(&verdict.app),
            escape(&verdict.path)
        )
    };
    let errors = verdicts.iter().filter(|verdict| !verdict.errors.is_empty()).count();
    let failures = verdicts.iter().filter(|verdict| !verdict.has_passed()).count() - errors;
    let totals = format!("name=\"flinkform\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\"", verdicts.len());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals}>\n{}  </testsuite>\n</testsuites>\n",
        verdicts.iter().map(case).join("")
    )
}
