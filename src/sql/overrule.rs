//! `-- flinkform: allow CODE` comments, which overrule a rule in one statement.

use std::sync::LazyLock;

use regex::Regex;

use super::Finding;
use super::regions::{RegionKind, regions};
use crate::base::diagnostic::Rule;
use crate::base::source::Span;

static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(?:--|//|/\*)\s*flinkform:\s*allow[\s(=]+([\w-]+(?:\s*,\s*[\w-]+)*)")
        .expect("the pattern is constant")
});

/// Each overruled rule with the stretch that it covers.
pub fn overruled(sql: &str, statements: &[Span], findings: &mut Vec<Finding>) -> Vec<(Rule, Span)> {
    let mut overruled = Vec::new();
    for Directive { comment, codes, scope } in directives(sql, statements) {
        for code in codes.split(',') {
            match Rule::to_overrule(code.trim()) {
                Ok(rule) => overruled.push((rule, scope)),
                Err(error) => findings.push(Finding::new(error.rule, comment, error.message).maybe_hint(error.hint)),
            }
        }
    }
    overruled
}

pub struct Directive<'a> {
    pub comment: Span,
    codes: &'a str,
    /// The statement that holds the comment, ends on its line, or else follows it.
    pub scope: Span,
}

pub fn directives<'a>(sql: &'a str, statements: &'a [Span]) -> impl Iterator<Item = Directive<'a>> {
    let comments = regions(sql).filter(|region| region.kind == RegionKind::Comment).map(|region| region.span);
    comments.filter_map(move |comment| {
        let codes = DIRECTIVE.captures(&sql[comment.range()])?.get(1)?.as_str();
        let next = statements.partition_point(|statement| statement.end <= comment.start);
        let same_line = statements[..next].last().filter(|statement| !sql[statement.end..comment.start].contains('\n'));
        let scope = same_line.or(statements.get(next)).copied().unwrap_or(Span::new(0, sql.len()));
        Some(Directive { comment, codes, scope })
    })
}
