//! Stamps, tokens and saved plans hold hashes for good, so each must stay what the first release made it.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use crate::base::diagnostic::{Diagnostic, Rule};
use crate::platform::{Deployment, Health, JobConfig, Status, Topic};
use crate::reconcile::observe::Live;
use crate::reconcile::plan::{
    Action, AppPlan, DeploymentPlan, DiscardConsent, FieldChange, GrantPlan, Lineage, Step, Target,
};
use crate::reconcile::stamp::Stamp;
use crate::sql::regions::{RegionKind, regions};
use crate::sql::{self, Role, Setting};

/// By `FILE/ID/FIELD`.
fn corpus_scripts() -> HashMap<String, String> {
    let mut scripts = HashMap::new();
    for file in ["flink-verdicts", "flink-verdicts-2", "resume-pairs", "resume-pairs-2"] {
        let path = format!("{}/tests/corpus/{file}.jsonl", env!("CARGO_MANIFEST_DIR"));
        for line in std::fs::read_to_string(path).unwrap().lines() {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            for field in ["sql", "before", "after"] {
                if let Some(script) = case[field].as_str() {
                    scripts.insert(format!("{file}/{}/{field}", case["id"].as_str().unwrap()), script.to_owned());
                }
            }
        }
    }
    scripts
}

fn with_code_in(case: fn(&str) -> String, script: &str) -> String {
    let text = |region: sql::regions::Region| match region.kind {
        RegionKind::Code => case(&script[region.span.range()]),
        _ => script[region.span.range()].to_owned(),
    };
    regions(script).map(text).collect()
}

/// Every part that a fingerprint covers varies with `number`.
fn deployment_plan(number: usize, script: &str) -> DeploymentPlan {
    use Step::*;
    let consent = DiscardConsent::for_tests();
    let saves = [Lineage::Kept, Lineage::AboutToEnd, Lineage::New].map(Save);
    let steps = [
        &[Credential, Grants, Deployment, Stop][..],
        &saves,
        &[Resize, Reset(consent), Delete(consent), Start, Resume, Wait],
    ]
    .concat();
    let grant = |position: usize| GrantPlan {
        topic: Topic { uid: format!("topic{position}"), name: String::new(), owner: None },
        role: [Role::Consume, Role::Produce][position],
        status: None,
        request: true,
        approve: false,
        awaited: false,
    };
    DeploymentPlan {
        app: "app".to_owned(),
        environment: "prod".to_owned(),
        steps: (0..number % 4).map(|position| steps[(number + position) % steps.len()]).collect(),
        live: (!number.is_multiple_of(11)).then(|| Arc::new(live(number, script))),
        grants: (0..number % 3).map(grant).collect(),
        target: (!number.is_multiple_of(13)).then(|| target(number)),
        orphaned: number.is_multiple_of(2),
        ..DeploymentPlan::default()
    }
}

fn live(number: usize, script: &str) -> Live {
    let statuses =
        [Status::Undeployed, Status::Running, Status::Stopped, Status::Unknown("x".to_owned()), Status::Failed];
    let config = JobConfig {
        sql: script.to_owned(),
        generate_tables: number.is_multiple_of(3),
        size: (!number.is_multiple_of(7)).then(|| "M".to_owned()),
    };
    let cluster_id = number.is_multiple_of(2).then(|| "cluster".to_owned());
    let deployment = Deployment { uid: format!("uid{number}"), environment: "prod".to_owned(), cluster_id, config };
    Live::new(deployment, Health::of(statuses[number % 5].clone()), String::new())
}

fn target(number: usize) -> Target {
    let setting = Setting::bare(false);
    let schemas = (0..number % 3).map(|position| (format!("topic{position}"), format!("version{position}"))).collect();
    Target {
        environment_uid: String::new(),
        script: Arc::new(sql::check(String::new(), setting)),
        generate_tables: false,
        size: None,
        cluster: None,
        state: Default::default(),
        stamp: Stamp { schemas, ..Stamp::default() },
        digest: "digest".to_owned(),
    }
}

fn application_plan(number: usize, script: &str) -> AppPlan {
    let change = |position: usize| FieldChange {
        field: "description".to_owned(),
        from: (position == 0).then(|| script.to_owned()),
        to: number.is_multiple_of(2).then(|| "new".to_owned()),
    };
    AppPlan {
        app: "app".to_owned(),
        uid: (!number.is_multiple_of(4)).then(|| format!("uid{number}")),
        action: [Action::None, Action::Create, Action::Update, Action::Replace, Action::Delete][number % 5],
        fields: (0..number % 3).map(change).collect(),
        blocked: number.is_multiple_of(7).then(|| Diagnostic::new(Rule::Busy, "")),
        ..AppPlan::default()
    }
}

#[test]
fn hashes_and_fingerprints_are_those_of_the_first_release() {
    let scripts = corpus_scripts();
    let goldens = include_str!("../stored/v1/hashes.txt").lines().filter(|line| !line.starts_with('#')).collect_vec();
    assert!(goldens.len() > 2000);
    goldens.into_par_iter().enumerate().for_each(|(number, golden)| {
        let name = golden.split(' ').next().unwrap();
        let script = &scripts[name];
        let made_now = [
            name,
            &sql::hash(script),
            &sql::hash(&with_code_in(str::to_ascii_uppercase, script)),
            &sql::hash(&with_code_in(str::to_ascii_lowercase, script)),
            &deployment_plan(number, script).fingerprint()[..12],
            &application_plan(number, script).fingerprint()[..12],
        ]
        .join(" ");
        assert_eq!(made_now, golden);
    });
}

#[test]
fn a_stored_hash_is_recognised_whether_or_not_its_statements_parsed() {
    let table = "CREATE TEMPORARY TABLE t (n STRING) WITH ('connector' = 'kafka');";
    let script = format!("{table} INSERT INTO t SELECT concat(key) FROM s;");
    let readings = sql::possible_hashes(&script);
    assert_eq!(readings.iter().unique().count(), 5);
    assert!(readings.contains(&sql::hash(&script)));
    assert!(!sql::possible_hashes(&script.replace("key", "KEY")).iter().any(|hash| readings.contains(hash)));
}
