//! `--flink` on `diff`, `plan` and `apply`. Those that run Flink are ignored unless asked for, as `.ci/run` does.

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{LARGE_ORDERS, Project, row};

const MERCHANT_REVENUE: &str = "apps/merchant_revenue/job.sql";

/// The model leaves it to Flink whether this is folded away.
fn add_a_condition_on_constants(project: &Project) {
    project.edit(LARGE_ORDERS, "WHERE ", "WHERE ASCII('a') = 97 AND ");
}

#[test]
fn without_flink_an_edit_waits_and_other_changes_go_on() {
    let project = Project::deployed();
    project.record("plan --sandbox --flink --env prod --detailed-exitcode").exits(0);
    add_a_condition_on_constants(&project);
    project.record("plan --sandbox --env prod").exits(1);
    project.edit("apps/merchant_revenue/app.yaml", "size: S", "size: L");
    project.record("apply --sandbox --flink --env prod --auto-approve").exits(1);
    assert_snapshot!(project.transcript());
}

#[test]
#[ignore = "needs Java and Flink"]
fn flink_ends_an_unknown_verdict_and_confirms_a_block() {
    let project = Project::deployed().with_flink();
    add_a_condition_on_constants(&project);
    project.edit(MERCHANT_REVENUE, "GROUP BY merchant_id", "GROUP BY order_id, merchant_id");
    let verdicts = |command: &str| {
        let plan = project.run(&format!("{command} --env prod --format json")).json();
        ["large_orders", "merchant_revenue"].map(|app| {
            let resume = &row(&plan["deployments"], app, "prod")["resume"];
            json!([resume["verdict"], resume["judgedBy"]])
        })
    };
    assert_eq!(verdicts("plan --sandbox"), [json!(["unknown", "model"]), json!(["incompatible", "model"])]);
    for command in ["plan --sandbox --flink", "diff HEAD --flink"] {
        assert_eq!(verdicts(command), [json!(["compatible", "flink"]), json!(["incompatible", "flink"])], "{command}");
    }

    project.run("plan --sandbox --flink --app large_orders --out saved.plan").exits(0).says("rehearsed on Flink");
    project.run("apply --sandbox saved.plan").exits(0).says("2 applied");
    assert_eq!(project.job("large_orders", "prod")["resets"], 0);
    assert_eq!(std::fs::read_dir(project.scratch("tmp")).unwrap().count(), 0);
}
