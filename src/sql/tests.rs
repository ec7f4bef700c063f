//! The analyser against Flink's own verdicts, and the properties of parsing.

use fastrand::Rng;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Deserialize;

use super::regions::{RegionKind, regions};
use super::*;
use crate::base::diagnostic::Class;

#[derive(Deserialize)]
struct Judged {
    id: String,
    category: String,
    sql: String,
    accepted: bool,
}

const FIRST: &str = include_str!("../../tests/corpus/flink-verdicts.jsonl");
const SECOND: &str = include_str!("../../tests/corpus/flink-verdicts-2.jsonl");
const THIRD: &str = include_str!("../../tests/corpus/flink-verdicts-3.jsonl");

fn corpus(lines: &str) -> Vec<Judged> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn checked(sql: &str) -> Script {
    check(sql.to_owned(), Setting::bare(false))
}

/// Each error's code, and the text that it points at.
fn errors(sql: &str) -> Vec<(&'static str, &str)> {
    let errors = checked(sql).findings.into_iter().filter(|finding| finding.rule.class() != Class::Lint);
    errors.map(|finding| (finding.rule.code(), &sql[finding.span.range()])).collect()
}

/// Compares a line per case with `tests/corpus/results`. Totals alone would let a new miss hide behind a new catch.
pub(super) fn assert_corpus_results(name: &str, lines: &[String]) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus/results");
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, lines.join("\n"));
    });
}

fn result_line(case: &Judged, findings: &[Finding]) -> String {
    let answer = if case.accepted { "accepts" } else { "rejects" };
    let mut line = format!("{} | Flink {answer}", case.id);
    for finding in findings {
        let text = case.sql[finding.span.range()].split_whitespace().join(" ");
        line += &format!(" | {} at «{text}»", finding.rule.code());
    }
    line
}

#[test]
fn agrees_with_flink() {
    let cases = corpus(&[FIRST, SECOND, THIRD].concat());
    let findings: Vec<Vec<Finding>> = cases.par_iter().map(|case| checked(&case.sql).findings).collect();
    let mut lines = Vec::new();
    for (case, findings) in cases.iter().zip(&findings) {
        let line = result_line(case, findings);
        if case.accepted {
            assert!(findings.iter().all(|finding| finding.rule.class() != Class::Inferred), "a false error: {line}");
        }
        lines.push(line);
    }
    assert_corpus_results("flink-verdicts", &lines);
}

#[test]
fn beside_a_column_list_a_star_counts_as_one_column() {
    let table = |name| {
        format!(
            "CREATE TEMPORARY TABLE {name} (x INT, y INT) WITH ('connector' = 'kafka', 'topic' = 't', 'value.format' = 'json');"
        )
    };
    for (insert, expected) in [
        ("(x, y) SELECT * FROM a", vec![("column-count", "*")]),
        ("(x, y) SELECT x, y FROM a UNION ALL SELECT * FROM a", vec![("column-count", "*")]),
        ("(y) SELECT * FROM (SELECT x FROM a)", vec![]),
    ] {
        assert_eq!(errors(&format!("{}{}INSERT INTO b {insert}", table("a"), table("b"))), expected, "{insert}");
    }
}

#[test]
fn names_the_cause_that_flink_does() {
    for case in corpus(FIRST).iter().filter(|case| !case.accepted) {
        let expected: &[&str] = match case.category.as_str() {
            "arity" => &["column-count"],
            "changelog" => &["updates-into-append"],
            "data-type" => &["invalid-type", "syntax", "invalid-option"],
            "duplicate" => &["duplicate-name"],
            "expression-type" => &["operand-type", "invalid-literal"],
            "quoting" => &["wrong-quotes", "unknown-column"],
            "time-attribute" => &["time-attribute", "watermark"],
            "type-mismatch" => &["column-type", "operand-type"],
            "unsupported-in-streaming" => &["not-in-streaming"],
            same => &[same],
        };
        let found = errors(&case.sql);
        assert!(found.first().is_some_and(|(code, _)| expected.contains(code)), "{}: {found:?}", case.id);
    }
}

fn table(name: &str, columns: &str) -> String {
    format!(
        "CREATE TEMPORARY TABLE {name} ({columns}) WITH ('connector' = 'kafka', 'topic' = 't', 'value.format' = 'json');\n"
    )
}

#[test]
fn inserts_what_flink_casts_implicitly() {
    let lines = include_str!("../../tests/corpus/implicit-casts.tsv").lines().skip(1).collect_vec();
    lines.par_iter().for_each(|line| {
        let [source, sink, accepted] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let sql = format!(
            "{}{}INSERT INTO b SELECT c FROM a;",
            table("a", &format!("c {source}")),
            table("b", &format!("c {sink}"))
        );
        assert_eq!(errors(&sql).is_empty(), accepted == "true", "{line}");
    });
}

#[test]
fn semicolons_end_statements_only_in_code() {
    let tables = table("`a;b`", "s STRING");
    let sql = format!(
        "{tables}-- ; DROP TABLE t\n/* ; */ BEGIN STATEMENT SET;\nINSERT INTO `a;b` SELECT ';\n';\nINSERT INTO `a;b` SELECT 'it''s;';\nEND;"
    );
    assert_eq!(errors(&sql), []);
}

#[test]
fn lists_the_platforms_four_errors_at_once_and_none_can_be_overruled() {
    let sql = "DROP TABLE x;\nCREATE TEMPORARY TABLE t (a INT) WITH ('connector' = 'jdbc', 'properties.bootstrap.servers' = 'x');\n\
        INSERT INTO t SELECT 1;\nINSERT INTO t /*+ OPTIONS('value.avro-confluent.url' = 'x') */ SELECT 2;";
    let expected = [
        ("forbidden-statement", "DROP"),
        ("unsupported-connector", "'jdbc'"),
        ("reserved-property", "'properties.bootstrap.servers'"),
        ("missing-statement-set", "INSERT"),
        ("reserved-property", "'value.avro-confluent.url'"),
    ];
    assert_eq!(errors(sql), expected);
    assert!(expected.iter().all(|(code, _)| Rule::to_overrule(code).is_err()));
}

#[test]
fn generated_sql_of_ordinary_size_is_analysed() {
    let terms =
        |count: usize, term: fn(usize) -> String, glue: &str| (0..count).map(term).collect::<Vec<_>>().join(glue);
    let (small, wide) = (table("a", "n INT") + &table("b", "n INT"), terms(2_000, |n| format!("c{n} INT"), ", "));
    for sql in [
        format!("{small}INSERT INTO b SELECT n FROM a WHERE {}", terms(5_000, |n| format!("n = {n}"), " OR ")),
        format!("{small}INSERT INTO b {}", terms(500, |n| format!("SELECT n + {n} FROM a"), " UNION ALL ")),
        format!(
            "{}{}INSERT INTO b SELECT {} FROM a",
            table("a", &wide),
            table("b", &wide),
            terms(2_000, |n| format!("c{n} + 1"), ", ")
        ),
        // Each line would double the work of an analyser that expanded them all.
        format!(
            "{small}INSERT INTO b WITH w0 AS (SELECT n FROM a), {} SELECT n FROM w60",
            terms(60, |n| format!("w{} AS (SELECT n + n AS n FROM w{n})", n + 1), ", ")
        ),
    ] {
        assert_eq!(errors(&sql), []);
    }
    assert_eq!(errors(&format!("INSERT INTO b SELECT {}1{}", "(".repeat(101), ")".repeat(101)))[0].0, "limit-exceeded");
}

/// Words, quoted text and single marks.
fn pieces(sql: &str) -> Vec<&str> {
    let split = |region: regions::Region| match &sql[region.span.range()] {
        code if region.kind == RegionKind::Code => code.split_inclusive([' ', '\n', ',', '(', ')', '.']).collect(),
        other => vec![other],
    };
    regions(sql).flat_map(split).collect()
}

/// `FLINKFORM_MUTANTS=1000000 cargo test --release mutated` runs a long batch.
#[test]
fn mutated_sql_never_panics() {
    let (scripts, mut rng) = (corpus(SECOND), Rng::with_seed(1));
    for _ in 0..std::env::var("FLINKFORM_MUTANTS").map_or(3_000, |count| count.parse().unwrap()) {
        let [own, other] = [0; 2].map(|_| scripts[rng.usize(..scripts.len())].sql.as_str());
        let (mut mutant, spare) = (pieces(own), pieces(other));
        for _ in 0..rng.usize(1..4) {
            // The INSERT comes last, and is where most of the code is.
            let [at, from] =
                [&mutant, &spare].map(|pieces| pieces.len() - 1 - rng.usize(..pieces.len()).min(rng.usize(..120)));
            match rng.usize(..4) {
                0 => mutant[at] = "",
                1 => mutant[at] = spare[from],
                2 => mutant.insert(
                    at,
                    rng.choice([
                        "(",
                        ")",
                        "'",
                        "`",
                        "é",
                        "/*+",
                        "NULL ",
                        "99999999999999999999 ",
                        "* ",
                        "() ",
                        "-1 ",
                        ";",
                    ])
                    .unwrap(),
                ),
                _ => drop(mutant.splice(at..at, spare[from..].iter().copied().take(8))),
            }
        }
        let mutant = mutant.concat();
        let job = |sql| JobScript { sql, generate_tables: true, catalog: Catalog::empty() };
        let outcome = std::panic::catch_unwind(|| {
            (checked(&mutant), judge(job(own), job(&mutant), StateTtl::NotStated, &|_| String::new()))
        });
        let (script, _) = outcome.unwrap_or_else(|_| panic!("{mutant}"));
        assert!(script.findings.iter().all(|finding| mutant.get(finding.span.range()).is_some()), "{mutant}");
    }
}

#[test]
fn layout_never_changes_the_hash_and_a_literal_always_does() {
    let mut rng = Rng::with_seed(2);
    for case in corpus(FIRST).iter().filter(|case| case.accepted) {
        let reformat = |region: regions::Region| match (region.kind, &case.sql[region.span.range()]) {
            (RegionKind::Code, code) => code
                .replace("SELECT ", "select ")
                .replace(' ', rng.choice(["  ", "\r\n", "\t", " /* x */ ", " -- y\n"]).unwrap()),
            (_, other) => other.to_owned(),
        };
        assert_eq!(hash(&regions(&case.sql).map(reformat).collect::<String>()), hash(&case.sql), "{}", case.id);
        for string in regions(&case.sql).filter(|region| region.kind == RegionKind::String) {
            let changed = format!("{} {}", &case.sql[..=string.span.start], &case.sql[string.span.start + 1..]);
            assert_ne!(hash(&changed), hash(&case.sql), "{}", case.id);
        }
    }
}

#[test]
fn the_case_of_a_name_counts_in_the_hash() {
    assert_ne!(hash("INSERT INTO t SELECT key FROM s"), hash("INSERT INTO t SELECT KEY FROM s"));
}

#[test]
fn rare_spellings_parse() {
    let tables = table("a", "r ARRAY<ROW<_f INT>>, s STRING") + &table("b", "n INT");
    for query in ["r[1]._f FROM a", "{fn CONVERT(s, SQL_INTEGER)} FROM a WHERE {d '2024-01-31'} < {fn CURDATE()}"] {
        assert_eq!(errors(&format!("{tables}INSERT INTO b SELECT {query}")), []);
    }
}
