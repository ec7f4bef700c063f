//! `run`, `watch --test` and `test --update`: the commands that show rows while a job is being written.

use insta::assert_snapshot;

use crate::harness::{BINARY, LARGE_ORDERS, Output, Project};

fn query(project: &Project, app: &str, sql: &str) -> Output {
    let output = Output::of(project.command(BINARY).args(["run", "--app", app, "--query", sql]));
    project.record_as(&format!("flinkform run --app {app} --query '{sql}'"), output)
}

#[test]
fn mistakes_are_named_before_flink_runs() {
    let mut project = Project::example();
    std::fs::create_dir_all(project.scratch("flink/lib")).unwrap();
    project.set("FLINK_HOME", project.scratch("flink").display());
    project.write("rows.csv", "order_id,amount\no1,many\n");
    project.record("run").exits(1);
    for given in ["orders", "orders=none.csv", "order=rows.csv", "orders=rows.csv"] {
        project.record(&format!("run --app large_orders --given {given}")).exits(1);
    }
    for sql in
        ["SELECT amuont FROM orders", "SELECT FROM", "SELECT 1; SELECT 2", "SELECT ${limit}", "SELECT * FROM order_s"]
    {
        query(&project, "large_orders", sql).exits(1);
    }
    query(&project, "merchant_revenue", "SELECT * FROM payd_orders").exits(1);
    assert_snapshot!(project.transcript());
}

#[test]
#[ignore = "needs Java and Flink"]
fn run_prints_what_each_sink_or_a_query_gets() {
    let project = Project::example().with_flink();
    project.record("run --app payment_router --given payments=data/payments.jsonl").exits(0);
    project.edit(LARGE_ORDERS, "FROM orders", "FROM FROM");
    let totals =
        "SELECT currency, COUNT(*), SUM(amount) AS total FROM orders WHERE amount >= ${min_amount} GROUP BY currency;";
    query(&project, "large_orders", totals).exits(0);
    let windows = "SELECT paid_at, window_time, amount FROM TABLE(TUMBLE(TABLE paid_orders, DESCRIPTOR(paid_at), INTERVAL '1' HOUR))";
    query(&project, "merchant_revenue", windows).exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
#[ignore = "needs Java and Flink"]
fn watch_runs_only_the_tests_that_a_save_affects() {
    let project = Project::example().with_flink();
    let mut watch = project.spawn("watch --test");
    watch.wait_for("4 passed, 0 failed.\nFlink ran 4 of them");
    project.edit("tables/paid_orders.sql", "CREATE", "-- Two jobs have this.\nCREATE");
    watch.wait_for("4 passed, 0 failed.\nFlink ran 2 of them");
    project.edit("apps/paid_orders/orders.csv", "o1,", "o9,");
    watch.wait_for("3 passed, 1 failed.\nFlink ran 1 of them");
    project.edit(LARGE_ORDERS, "customer_id", "customer");
    watch.wait_for("2 passed, 2 failed.\nFlink ran 0 of them");
    assert_eq!(watch.log().matches("has no column").count(), 1, "{}", watch.log());
    watch.signal("INT");
    assert_eq!(watch.exit_code(), Some(0));
}

#[test]
#[ignore = "needs Java and Flink"]
fn update_keeps_comments_and_creates_a_missing_file() {
    let project = Project::example().with_flink();
    let given =
        "given:\n  orders:\n    - {key: 'a # b', amount: 5, currency: EUR}\n    - {key: c, amount: 7, currency: EUR}\n";
    let expect = "expect: # the outcome\n  # The only sink.\n  large_orders:\n    # This one stays.\n    - {key: 'a # b', amount: 5.00} # it's right\n    \
        - key: c # wrong\n      amount: 8\n    - {key: gone, order_id: o, customer_id: c, dropped: 1} # no such row\n# The end.\n";
    project.write("apps/large_orders/own_rows.test.yaml", format!("{given}{expect}"));
    project.write(
        "apps/large_orders/own_file.test.yaml",
        format!("{given}expect:\n  large_orders: expected/rows.csv # new\n"),
    );
    project.record("test own_ --update").exits(0);
    for name in ["own_rows.test.yaml", "own_file.test.yaml", "expected/rows.csv"] {
        project.attach_file(&format!("apps/large_orders/{name}"));
    }
    assert_snapshot!(project.transcript());
}
