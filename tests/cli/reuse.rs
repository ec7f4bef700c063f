//! Views, the project's `vars` and `defaults`, and tables that an import shares.

use insta::assert_snapshot;

use crate::harness::{LARGE_ORDERS, Project};

const MANIFEST: &str = "apps/large_orders/app.yaml";
const VIEWS: &str = "views/orders.sql";

/// `large_orders` has its filter in a view.
fn with_views(project: Project) -> Project {
    project.write(
        VIEWS,
        "CREATE TEMPORARY VIEW local_orders AS\nSELECT * FROM orders WHERE currency = '${currency}'; -- in one currency\n\n\
         create view unused as select ${nothing} from nowhere;\n\n\
         CREATE TEMPORARY VIEW IF NOT EXISTS dear (`key`, id, customer, price) COMMENT 'large' AS\n\
         SELECT `key`, order_id, customer_id, amount FROM local_orders WHERE amount >= ${min_amount};\n",
    );
    project.edit(MANIFEST, "sql: job.sql", "sql: job.sql\nviews: [../../views/orders.sql]");
    project.write(LARGE_ORDERS, "INSERT INTO large_orders\nSELECT * FROM dear;\n");
    project
}

#[test]
fn only_the_views_in_use_are_folded_in_and_mistakes_point_into_their_file() {
    let project = with_views(Project::example());
    project.forget_transcript();
    for job in [
        "INSERT INTO large_orders SELECT * FROM dear;",
        "INSERT INTO large_orders (order_id, amount) SELECT order_id, amount FROM local_orders -- no semicolon",
        "INSERT INTO large_orders WITH dear AS (SELECT * FROM local_orders) SELECT `key`, order_id, currency, amount FROM dear",
        "INSERT INTO large_orders SELECT `key`, order_id, customer_id, amount FROM orders;",
    ] {
        project.write(LARGE_ORDERS, job);
        project.run("validate --deny-warnings --app large_orders").exits(0);
        project.record("render --app large_orders --env prod").exits(0);
    }
    let sound = project.read(VIEWS);
    for (from, to, job) in [
        ("amount >=", "amuont >=", "SELECT * FROM dear"),
        ("FROM orders WHERE", "FROM dear WHERE", "SELECT * FROM dear"),
        ("create view unused", "create view dear", "SELECT * FROM dear"),
        ("create view unused as", "insert into t", "SELECT 1"),
        ("FROM orders WHERE", "FROM orders WHERE AND", "SELECT * FROM dear"),
        ("", "", "SELECT * FROM unused"),
        ("", "", "SELECT * FROM dear /*+ OPTIONS('a' = 'b') */"),
        ("", "", "(order_id, amount) SELECT id FROM dear"),
        ("", "", "(order_id, amount) WITH own AS (SELECT * FROM dear) SELECT id, id FROM own"),
        ("", "", "SELECT *\u{a0}FROM dear"),
        ("", "", "WITH local_orders AS (SELECT 1) SELECT * FROM dear"),
        ("", "", "SELECT * FROM dear; CREATE TEMPORARY VIEW mine AS SELECT 1"),
    ] {
        project.write(VIEWS, sound.replacen(from, to, 1));
        project.write(LARGE_ORDERS, format!("INSERT INTO large_orders {job}"));
        project.record("validate --app large_orders --env dev").exits(1);
    }
    project.write(LARGE_ORDERS, "INSERT INTO large_orders SELECT * FROM daer");
    project.record("validate --deny-warnings --app large_orders").exits(1);
    assert_snapshot!(project.transcript());
}

#[test]
fn a_view_is_part_of_the_job_for_base_pins_and_imports() {
    let project = with_views(Project::deployed());
    project.commit();
    project.record("apply --sandbox --auto-approve --base HEAD~1 --env dev").exits(0);
    project.edit(VIEWS, "${nothing}", "1");
    project.record("plan --sandbox --base HEAD --env dev --detailed-exitcode").exits(0);
    project.edit(VIEWS, ">=", ">");
    project.record("plan --sandbox --base HEAD --env dev").exits(0);
    for pin in ["revision", "sqlRevision"] {
        project.edit(MANIFEST, "dev: {}", &format!("dev: {{{pin}: {}}}", project.head()));
        project.edit(MANIFEST, "orders.sql", "renamed.sql");
        project.write("views/renamed.sql", project.read(VIEWS));
        project.run("plan --sandbox --env dev --detailed-exitcode").exits(0);
        project.git("checkout apps");
    }
    project.git("checkout .");
    project.remove("views/renamed.sql");

    project.edit_on_platform("amount >= 1\\n)", "amount >= 2\\n)");
    project.record("import --sandbox --update --app large_orders --env dev").exits(1);
    project.edit_on_platform("amount >= 2\\n)", "amount >= 1\\n)");
    project.edit_on_platform("SELECT * FROM dear;", "SELECT * FROM dear WHERE price < 9000;");
    project.record("import --sandbox --update --app large_orders --env dev").exits(0);
    project.attach_file("apps/large_orders/job.dev.sql");
    project.run("plan --sandbox --env dev --detailed-exitcode").exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
#[ignore = "needs Java and Flink"]
fn moving_a_subquery_into_a_view_keeps_the_state_on_flink() {
    let project = Project::example().with_flink();
    let job = "apps/merchant_revenue/job.sql";
    let table = project.read(job).split_once("INSERT").unwrap().0.to_owned();
    let totals = "SELECT merchant_id, window_start, COUNT(*) AS n, SUM(amount) AS total\n\
        FROM TABLE(TUMBLE(TABLE paid_orders, DESCRIPTOR(paid_at), INTERVAL '5' MINUTE)) GROUP BY merchant_id, window_start, window_end";
    let script = |from: &str| {
        format!(
            "{table}INSERT INTO merchant_revenue (merchant_id, window_start, orders, revenue) SELECT merchant_id, window_start, n, total FROM {from} WHERE n > 0"
        )
    };
    project.write(job, script(&format!("({totals})")));
    project.commit();
    project.write("apps/merchant_revenue/views.sql", format!("CREATE TEMPORARY VIEW totals AS {totals};"));
    project.append("apps/merchant_revenue/app.yaml", "views: views.sql\n");
    project.write(job, script("totals"));
    for (flag, judge) in [("", "model"), (" --flink", "flink")] {
        let plan =
            project.run(&format!("diff HEAD --app merchant_revenue --env dev --format json{flag}")).exits(0).json();
        let resume = &plan["deployments"][0]["resume"];
        assert_eq!((&resume["verdict"], &resume["judgedBy"]), (&"compatible".into(), &judge.into()), "{resume:#}");
    }
}

#[test]
fn moving_settings_to_the_project_changes_nothing_and_an_import_keeps_to_them() {
    let project = Project::deployed();
    project.append("flinkform.yaml", "vars: {currency: EUR, min_amount: 5}\ndefaults: {owner: Payments, size: S}\n");
    for line in ["owner: Payments\n", "size: S\n", "vars: {currency: EUR}\n"] {
        project.edit(MANIFEST, line, "");
    }
    project.run("plan --sandbox --detailed-exitcode").exits(0);
    project.edit("flinkform.yaml", "size: S}", "size: S, visibility: public, viewers: [Risk]}");
    project.record("plan --sandbox --app paid_orders").exits(0);

    project.remove("apps");
    project.remove("tables");
    project.record("import --sandbox").exits(0);
    project.attach_file("apps/merchant_revenue/app.yaml");
    project.attach_file("tables/paid_orders.sql");
    project.run("plan --sandbox --detailed-exitcode").exits(0);

    project.edit("flinkform.yaml", "owner: Payments, ", "");
    project.record("validate --app paid_orders").exits(1);
    assert_snapshot!(project.transcript());
}
