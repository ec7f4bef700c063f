//! The verdict against what Flink did.

use itertools::Itertools;
use rayon::prelude::*;

use super::*;
use crate::sql::tests::assert_corpus_results;
use crate::sql::{Catalog, Encoding, TopicSchema, stream};
use crate::tests::manual::pairs::{Pair, pairs};

fn result_line(pair: &Pair, judgement: &Judgement) -> String {
    let (truth, verdict) = (pair.truth().name(), judgement.verdict.name());
    let mut line = format!("{} | recorded {truth} | {verdict}: {}", pair.id, judgement.reason);
    if let Some(suggestion) = &judgement.suggestion {
        line += &format!(" | suggestion: {suggestion}");
    }
    line.replace('\n', " ")
}

#[test]
fn agrees_with_flink() {
    let pairs = pairs();
    let judged: Vec<(&Pair, Judgement)> = pairs.par_iter().map(|pair| (pair, pair.judge())).collect();
    let mut lines = Vec::new();
    for (pair, judgement) in &judged {
        let line = result_line(pair, judgement);
        assert!([pair.truth(), Verdict::Unknown].contains(&judgement.verdict), "a wrong verdict: {line}");
        lines.push(line);
    }
    assert_corpus_results("resume-pairs", &lines);
}

#[derive(serde::Deserialize)]
struct PublishedPair {
    id: String,
    before: String,
    after: String,
    published: String,
}

fn judged(before: &str, after: &str, state_ttl: StateTtl) -> Judgement {
    let job = |sql| JobScript { sql, generate_tables: false, catalog: Catalog::empty() };
    judge(job(before), job(after), state_ttl, &|_| "job.sql".to_owned())
}

#[test]
fn the_second_opinion_is_that_of_the_published_rules() {
    for line in include_str!("../../../tests/corpus/vendor-pairs.jsonl").lines() {
        let pair: PublishedPair = serde_json::from_str(line).unwrap();
        let opinion = judged(&pair.before, &pair.after, StateTtl::NotStated).vendor;
        assert_eq!(serde_json::json!(opinion.outcome), pair.published, "{}: {}", pair.id, opinion.reason);
    }
}

fn count_of(hint: &str, filter: &str) -> String {
    format!(
        "CREATE TEMPORARY TABLE s (k INT, n INT, m INT, t STRING, ts TIMESTAMP(3)) WITH ('connector' = 'kafka', 'topic' = 's', 'value.format' = 'json');
        CREATE TEMPORARY TABLE o (k INT, n BIGINT, PRIMARY KEY (k) NOT ENFORCED) WITH ('connector' = 'upsert-kafka', 'topic' = 'o', 'key.format' = 'json', 'value.format' = 'json');
        INSERT INTO o SELECT {hint} k, COUNT(*) FROM s WHERE {filter} GROUP BY k"
    )
}

#[test]
fn no_word_of_a_filter_is_ignored() {
    for (before, after) in [
        ("t IS JSON OBJECT", "t IS JSON ARRAY"),
        ("t IS JSON", "t IS JSON SCALAR"),
        ("t IS JSON", "t IS NOT JSON"),
        ("n BETWEEN m AND k", "n BETWEEN SYMMETRIC m AND k"),
        ("TRIM(LEADING 'a' FROM t) = 'b'", "TRIM(TRAILING 'a' FROM t) = 'b'"),
        ("t LIKE 'a!%'", "t LIKE 'a!%' ESCAPE '!'"),
        ("t LIKE 'a%'", "t SIMILAR TO 'a%'"),
        ("EXTRACT(HOUR FROM ts) = 1", "EXTRACT(MINUTE FROM ts) = 1"),
        ("FLOOR(ts TO HOUR) = ts", "FLOOR(ts TO DAY) = ts"),
        ("TIMESTAMPADD(HOUR, n, ts) > ts", "TIMESTAMPADD(DAY, n, ts) > ts"),
        ("JSON_EXISTS(t, '$.a' TRUE ON ERROR)", "JSON_EXISTS(t, '$.a' FALSE ON ERROR)"),
        ("JSON_VALUE(t, '$.a' DEFAULT 'x' ON EMPTY) = 'x'", "JSON_VALUE(t, '$.a' DEFAULT 'x' ON ERROR) = 'x'"),
        ("JSON_QUERY(t, '$.a' WITH CONDITIONAL WRAPPER) = t", "JSON_QUERY(t, '$.a' WITHOUT WRAPPER) = t"),
        ("CAST(t AS INT) = 1", "TRY_CAST(t AS INT) = 1"),
    ] {
        let judgement = judged(&count_of("", before), &count_of("", after), StateTtl::NotStated);
        assert_eq!(judgement.verdict, Verdict::Stale, "{before} to {after}: {}", judgement.reason);
    }
}

#[test]
fn the_verdict_on_a_ttl_hint_follows_the_platforms_ttl() {
    use Verdict::{Compatible, Incompatible, Unknown};
    for (ttl, expected) in
        [("7d", [Incompatible, Incompatible, Compatible]), ("0", [Unknown, Compatible, Incompatible])]
    {
        let hinted = count_of(&format!("/*+ STATE_TTL('s' = '{ttl}') */"), "n > 0");
        let verdicts = [StateTtl::NotStated, StateTtl::Never, StateTtl::OF_SOME_PRODUCTS]
            .map(|platform| judged(&count_of("", "n > 0"), &hinted, platform).verdict);
        assert_eq!(verdicts, expected, "{ttl}");
    }
}

#[test]
fn a_source_that_inherits_a_topic_in_another_format_may_crash() {
    let script = |topic: &str, format: &str| {
        format!(
            "CREATE TEMPORARY TABLE s (n INT) WITH ('connector' = 'kafka', 'topic' = '{topic}', 'value.format' = '{format}', 'scan.startup.mode' = 'earliest-offset');
            CREATE TEMPORARY TABLE t (n INT) WITH ('connector' = 'kafka', 'topic' = 't', 'value.format' = 'json');
            INSERT INTO t SELECT n FROM s"
        )
    };
    let (old, new) = (script("a", "csv"), script("b", "json"));
    let job = |sql| JobScript { sql, generate_tables: false, catalog: Catalog::empty() };
    let Judgement { verdict, reason, .. } = judge(job(&old), job(&new), StateTtl::NotStated, &|_| "job.sql".to_owned());
    assert_eq!(verdict, Verdict::Unknown);
    assert_eq!(
        reason,
        "the source at job.sql goes on reading `a`, and may crash on records that are in another format"
    );
}

#[test]
fn filters_that_only_look_alike_leave_stale_totals() {
    let edits = [
        ("m > '10' AND m > '9'", "m > '9'"),
        ("m BETWEEN '9' AND '10' OR m > '90'", "m > '90'"),
        (
            "ts > TIMESTAMP '2020-01-01 9:00:00' AND ts > TIMESTAMP '2020-01-01 10:00:00'",
            "ts > TIMESTAMP '2020-01-01 9:00:00'",
        ),
        ("RAND() > 0.5 AND RAND() > 0.6", "RAND() > 0.6"),
        ("CAST(m AS DECIMAL(38, 18)) > 1.000000000000000001", "CAST(m AS DECIMAL(38, 18)) > 1.000000000000000002"),
        ("(m IS NULL OR m IN (1, 5)) AND m > 0", "m IS NULL OR m IN (1, 5)"),
    ];
    for (before, after) in edits {
        let judgement = judged(&count_of("", before), &count_of("", after), StateTtl::NotStated);
        assert_eq!(judgement.verdict, Verdict::Stale, "{before}: {}", judgement.reason);
    }
}

/// On Flink, this edit fails to restore.
#[test]
fn a_sum_of_updates_that_are_never_null_may_change_with_a_filter() {
    let script = |filter: &str| {
        format!(
            "CREATE TEMPORARY TABLE s (k BIGINT, n DOUBLE, tag STRING, unread INT) WITH ('connector' = 'kafka', 'topic' = 's', 'value.format' = 'json');
            CREATE TEMPORARY TABLE t (k BIGINT, n INT, tag STRING, PRIMARY KEY (k) NOT ENFORCED)
              WITH ('connector' = 'upsert-kafka', 'topic' = 't', 'key.format' = 'json', 'value.format' = 'json');
            INSERT INTO t SELECT k, SUM(CASE WHEN n > 10 THEN 1 ELSE 0 END), MIN(tag)
            FROM (SELECT * FROM s WHERE k NOT IN (SELECT k FROM s WHERE tag = '3'){filter}) GROUP BY k"
        )
    };
    let (old, new) = (script(" AND k BETWEEN 2 AND 90"), script(""));
    let job = JobScript::declaring_its_tables;
    let Judgement { reason, .. } = judge(job(&old), job(&new), StateTtl::NotStated, &|_| "job.sql".to_owned());
    assert!(reason.contains("does not cover how Flink sums updates"), "{reason}");
}

/// On Flink, the first script resumes from its own checkpoint about every other time.
#[test]
fn a_join_side_with_two_keys_of_other_types_resumes_by_chance() {
    let script = |tag_type: &str, least: u32| {
        format!(
            "CREATE TEMPORARY TABLE a (k BIGINT, tag {tag_type}, n INT) WITH ('connector' = 'kafka', 'topic' = 'a', 'value.format' = 'json');
            CREATE TEMPORARY TABLE b (tag STRING) WITH ('connector' = 'kafka', 'topic' = 'b', 'value.format' = 'json');
            CREATE TEMPORARY TABLE t (k BIGINT, tag STRING, n INT) WITH ('connector' = 'kafka', 'topic' = 't', 'value.format' = 'debezium-json');
            INSERT INTO t SELECT k, totals.tag, n + {least}
            FROM (SELECT k, tag, SUM(n) AS n FROM a GROUP BY k, tag) AS totals JOIN b ON totals.tag = b.tag"
        )
    };
    for (tag_type, warnings, verdict) in [("VARCHAR(20)", 1, Verdict::Unknown), ("STRING", 0, Verdict::Compatible)] {
        let (before, after) = (script(tag_type, 1), script(tag_type, 2));
        assert_eq!(judged(&before, &after, StateTtl::NotStated).verdict, verdict, "{tag_type}");
        let (_, findings) =
            stream::build(JobScript::declaring_its_tables(&before).analyse().1.inserts, StateTtl::NotStated);
        assert_eq!(
            findings.iter().filter(|finding| finding.message.contains("by chance")).count(),
            warnings,
            "{tag_type}"
        );
    }
}

fn catalog(fields: &[(&str, &str)]) -> Catalog {
    let fields =
        fields.iter().map(|(name, kind)| serde_json::json!({ "name": name, "type": ["null", kind] })).collect_vec();
    let avro = serde_json::json!({ "type": "record", "name": "Record", "fields": fields }).to_string();
    let schema = std::sync::Arc::new(TopicSchema::new(Encoding::String, Encoding::Avro, Some(avro)));
    Catalog::new([("a".to_owned(), schema.clone()), ("b".to_owned(), schema)].into())
}

#[test]
fn a_new_schema_version_is_part_of_the_edit() {
    let (old, new) = (catalog(&[("n", "int")]), catalog(&[("n", "int"), ("added", "int")]));
    let job =
        |catalog| JobScript { sql: "INSERT INTO b (`key`, n) SELECT `key`, n FROM a", generate_tables: true, catalog };
    assert_eq!(judge(job(&old), job(&new), StateTtl::NotStated, &|_| String::new()).verdict, Verdict::Incompatible);
}

#[test]
fn without_schemas_only_an_edit_that_keeps_the_shape_is_judged() {
    let job = |sql| JobScript { sql, generate_tables: true, catalog: Catalog::empty() };
    let verdict = |edited| {
        judge(job("INSERT INTO b SELECT x, y FROM a WHERE x > 1"), job(edited), StateTtl::NotStated, &|_| String::new())
            .verdict
    };
    assert_eq!(verdict("INSERT INTO b SELECT x, y FROM a WHERE x > 2"), Verdict::Compatible);
    assert_eq!(verdict("INSERT INTO b SELECT x, y FROM a"), Verdict::Unknown);
}
