//! `${schema:TOPIC}`, together with the other features.

use insta::assert_snapshot;

use crate::harness::{Project, row};
use crate::import::unstamped_fleet;

const APPLY: &str = "apply --sandbox --auto-approve";
const REVENUE_JOB: &str = "apps/merchant_revenue/job.sql";
const REVENUE_IN_PROD: &str = "topic-schemas/prod/merchant-revenue.avsc";
const RENDER_REVENUE_IN_PROD: &str = "render --app merchant_revenue --env prod";

/// Makes the example a project that can do without saved schemas.
pub fn leave_out_the_schema_options(project: &Project) {
    for (file, topic) in [("tables/paid_orders.sql", "paid-orders"), (REVENUE_JOB, "merchant-revenue")] {
        project.edit(file, &format!(",\n  'value.avro-confluent.schema' = '${{schema:{topic}}}'"), "");
    }
}

fn document_a_field(project: &Project, schema_file: &str) {
    project.edit(schema_file, r#""name": "orders","#, r#""name": "orders", "doc": "It's a count","#);
}

#[test]
fn pull_schemas_needs_no_saved_schema_and_saves_one_that_only_a_placeholder_names() {
    let project = Project::instant();
    let script = project.record(RENDER_REVENUE_IN_PROD).exits(0).stdout;
    project.remove("topic-schemas");
    project.record("validate").exits(1);
    // The platform has the schema, and it is not asked.
    project.record(APPLY).exits(1);
    assert!(project.job("paid_orders", "dev").is_null());
    project.record("pull-schemas --sandbox").exits(0);
    assert_eq!(project.run(RENDER_REVENUE_IN_PROD).exits(0).stdout, script);

    project.append("sandbox.yaml", "  archive: {owner: Sales, schema: avro/merchant_revenue.avsc}\n");
    project.edit(REVENUE_JOB, "${schema:merchant-revenue}", "${schema:archive}");
    project.record("pull-schemas --sandbox --app merchant_revenue").exits(0);
    assert_eq!(project.run(RENDER_REVENUE_IN_PROD).exits(0).stdout, script);
    // A topic that only a placeholder names gets no grant.
    project.record("plan --sandbox --app merchant_revenue").exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
fn each_error_says_what_to_do() {
    let entry = "merchant-revenue:\n    key: string\n    value: ";
    let mut transcripts = String::new();
    for (file, from, to) in [
        (REVENUE_JOB, "schema:merchant-revenue", "schema:merchant_revenue"),
        (REVENUE_JOB, "'${schema:merchant-revenue}'", "${schema:merchant-revenue}"),
        ("topic-schemas/prod.yaml", &format!("{entry}avro"), &format!("{entry}string")),
    ] {
        let project = Project::instant();
        project.edit(file, from, to);
        project.record("validate --env prod").exits(1);
        transcripts += &project.transcript();
    }

    let project = Project::instant();
    project.remove(REVENUE_IN_PROD);
    project.record("validate").exits(1);
    project.record("validate tables/paid_orders.sql").exits(1);
    assert_snapshot!(transcripts + &project.transcript());
}

#[test]
fn base_sees_a_changed_schema_and_the_plan_shows_only_that_field() {
    let project = Project::deployed();
    project.write(REVENUE_IN_PROD, format!("\u{feff}{}", project.read(REVENUE_IN_PROD).replace('\n', "\r\n\t")));
    project.record("plan --sandbox --base HEAD --detailed-exitcode").exits(0);
    project.record("diff HEAD --detailed-exitcode").exits(0);

    document_a_field(&project, REVENUE_IN_PROD);
    for command in ["plan --sandbox --base HEAD", "diff HEAD", "plan --sandbox --format markdown"] {
        project.record(command).exits(0);
    }

    let script = project.run(RENDER_REVENUE_IN_PROD).exits(0).stdout;
    let whole_line = script.lines().find(|line| line.contains("a count")).unwrap();
    let plan = project.run("plan --sandbox --format json").json();
    let exact_diff = row(&plan["deployments"], "merchant_revenue", "prod")["sqlDiff"].clone();
    assert!(exact_diff.as_str().unwrap().contains(&format!("\n+{whole_line}\n")), "{exact_diff}");
    assert_snapshot!(project.transcript());
}

#[test]
fn adding_the_option_keeps_the_checkpoint() {
    let project = Project::instant();
    project.commit();
    leave_out_the_schema_options(&project);
    project.deploy();
    project.git("checkout -q -- .");
    let plan = project.run("plan --sandbox --format json").exits(0).json();
    project.run(APPLY).exits(0);
    for app in ["paid_orders", "merchant_revenue"] {
        assert_eq!(row(&plan["deployments"], app, "prod")["resume"]["verdict"], "compatible");
        let job = project.job(app, "prod");
        assert!(job["resumes"] == 1 && job["resets"] == 0, "{job}");
        assert!(job["sql"].as_str().unwrap().contains(r#""name":"PaidOrder""#), "{job}");
    }
}

#[test]
fn pinned_sql_gets_the_present_schema_as_it_gets_the_present_variables() {
    let project = Project::instant();
    project.commit();
    project.git("tag v1");
    project.edit("apps/merchant_revenue/app.yaml", "prod: {}", "prod: {sqlRevision: v1}");
    project.edit(REVENUE_JOB, "'5' MINUTE", "'10' MINUTE");
    document_a_field(&project, REVENUE_IN_PROD);
    project.record(RENDER_REVENUE_IN_PROD).exits(0);
    project.record(&format!("{RENDER_REVENUE_IN_PROD} --ref v1")).exits(0);
    assert_snapshot!(project.transcript());
}

#[test]
fn watch_plans_again_when_a_schema_is_saved() {
    let project = Project::deployed();
    let watch = project.spawn("watch --plan --sandbox");
    watch.wait_for("Watching for changes");
    document_a_field(&project, REVENUE_IN_PROD);
    watch.wait_for("It's a count");
}

#[test]
fn import_writes_the_placeholder_where_the_project_has_saved_that_schema() {
    let (platform, _server) = unstamped_fleet(|project| document_a_field(project, REVENUE_IN_PROD));
    let mut project = Project::empty();
    project.variables = platform.variables.clone();
    project.record("import").exits(0);
    project.record("plan --detailed-exitcode").exits(0);
    assert!(project.read("tables/paid_orders.sql").contains(r#""name":"PaidOrder""#));

    project.record("pull-schemas").exits(0);
    project.record("import --force").exits(0);
    project.record("plan --detailed-exitcode").exits(0);
    assert!(project.read("tables/paid_orders.sql").contains("= '${schema:paid-orders}'"));
    assert!(project.read("apps/merchant_revenue/job.dev.sql").contains("= '${schema:merchant-revenue}'"));
    // In prod the job has another schema than its topic.
    assert!(project.read(REVENUE_JOB).contains("It''s a count"));
    assert_snapshot!(project.transcript());
}

#[test]
fn update_keeps_the_placeholder_on_a_line_that_was_edited_by_hand() {
    let project = Project::deployed();
    let script = project.read(REVENUE_JOB);
    let [option, more] =
        ["'value.avro-confluent.schema'", "'sink.partitioner' = 'fixed', 'value.avro-confluent.schema'"];
    let start_of_schema = r#" = '{\"type\":\"record\",\"name\":\"MerchantRevenue\""#;
    project.edit_on_platform(&format!("{option}{start_of_schema}"), &format!("{more}{start_of_schema}"));
    project.record("import --sandbox --app merchant_revenue --update").exits(0);
    project.record("plan --sandbox --detailed-exitcode").exits(0);
    assert_eq!(project.read(REVENUE_JOB), script.replace(option, more));
    assert_snapshot!(project.transcript());
}
