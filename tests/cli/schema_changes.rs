//! `pull-schemas --check`, after another team has changed a topic.

use insta::assert_snapshot;

use crate::harness::Project;

const ORDER: &str = "avro/order.avsc";

#[test]
fn it_names_each_changed_field_with_its_users_and_writes_nothing() {
    let project = Project::instant();
    project.commit();
    project.record("pull-schemas --sandbox --check").exits(0);
    project.edit(
        ORDER,
        "\"fields\": [",
        r#""fields": [{"name": "note", "type": ["null", "string"], "default": null},"#,
    );
    project.record("pull-schemas --sandbox --check").exits(2);
    project.edit(ORDER, "\"amount\"", "\"total\"");
    project.record("pull-schemas --sandbox --check").exits(1);
    project.record("pull-schemas --sandbox --check --format json --app large_orders --env prod").exits(1);
    project.git("checkout avro");
    project.edit("sandbox.yaml", "  payments:", "  settlements:");
    project.record("pull-schemas --sandbox --check --env dev").exits(1);
    assert_eq!(project.git("status --short"), "M sandbox.yaml");
    assert_snapshot!(project.transcript());
}
