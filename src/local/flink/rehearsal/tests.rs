//! What Flink does that is no fault of the edit.

use super::*;
use crate::local::flink::install::{self, WhenMissing};

async fn rehearser() -> Rehearser {
    Rehearser::start(&install::locate(WhenMissing::Report).await.unwrap()).await.unwrap()
}

fn script(sink_columns: &str, query: &str) -> String {
    let table = |name: &str, columns: &str| {
        format!(
            "CREATE TEMPORARY TABLE {name} ({columns}) WITH ('connector' = 'kafka', 'topic' = '{name}', 'value.format' = 'json');\n"
        )
    };
    let source_columns = "id BIGINT, tag STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts";
    let tables = [table("a", source_columns), table("b", source_columns), table("sink", sink_columns)];
    format!("{}INSERT INTO sink {query}", tables.concat())
}

/// No checkpoint holds the watermark, so it is NULL for the first row after any restore.
#[tokio::test]
#[ignore = "needs Java and Flink"]
async fn a_crash_that_the_old_script_meets_unedited_is_not_blamed_on_the_edit() {
    let rehearser = rehearser().await;
    // The first minute lies before the checkpoint, and a fresh run has a watermark after it.
    let reading = |sink_columns| {
        script(sink_columns, "SELECT CURRENT_WATERMARK(ts) FROM a WHERE ts > TIMESTAMP '2024-01-01 23:54:00'")
    };
    let strict = reading("mark TIMESTAMP(3) NOT NULL");
    let job = rehearser.plan(&strict, StateTtl::NotStated).await.unwrap().unwrap();
    let edited = rehearser.plan(&strict.replace("23:54:00", "23:54:30"), StateTtl::NotStated).await.unwrap().unwrap();
    let clues = Clues::default();
    let stopped = job.run_and_stop(&clues, ROWS).await.unwrap().unwrap();
    let ending = stopped.resume_with(&edited).await.unwrap();
    assert!(matches!(&ending, Ending::OldScriptFails(crash) if crash.summary().contains("NOT NULL")), "{ending:?}");

    // This one reads no row after the checkpoint, so the crash is the edit's.
    let bounded = strict.replace("WHERE", "WHERE ts < TIMESTAMP '2024-01-01 23:55:00' AND");
    let job = rehearser.plan(&bounded, StateTtl::NotStated).await.unwrap().unwrap();
    let stopped = job.run_and_stop(&clues, ROWS).await.unwrap().unwrap();
    let ending = stopped.resume_with(&edited).await.unwrap();
    assert!(matches!(ending, Ending::CrashesAfterRestoring(_)), "{ending:?}");
}

/// Flink 1.20 never ends its estimate of how many rows pass this filter.
#[tokio::test]
#[ignore = "needs Java and Flink"]
async fn a_planner_that_never_ends_gives_no_answer() {
    let windows = |table: &str| {
        format!("(SELECT * FROM TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(ts), INTERVAL '1' MINUTE))) AS {table}")
    };
    let query = format!(
        "SELECT b.id FROM {} JOIN {} ON a.tag = b.tag AND a.window_start = b.window_start AND a.window_end = b.window_end
        WHERE a.id IN (1, 2, 8) OR b.tag <> '3'",
        windows("a"),
        windows("b")
    );
    let sql = script("id BIGINT", &query);
    let rehearser = rehearser().await;
    tokio::time::pause();
    let edit = Edit { before: sql.clone(), after: sql, state_ttl: StateTtl::NotStated };
    let rehearsals = rehearser.rehearse_all(&[edit]).await.unwrap();
    let expected = "Flink cannot plan the deployed script: its planner did not finish within 90 s";
    assert!(matches!(&rehearsals[..], [Rehearsal::NoAnswer { why }] if why == expected), "{rehearsals:?}");
}
