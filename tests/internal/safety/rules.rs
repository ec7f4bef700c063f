//! The rules of a plan.

use super::changes::Change;
use super::world::{World, sandbox_config};
use crate::local::sandbox::job::State;
use crate::local::sandbox::records::{Change as Record, GrantStatus, Lookup};
use crate::platform::Operation;
use crate::reconcile::apply::Outcome;
use crate::report::wording::steps;

const MANIFEST: &str = "apps/job/app.yaml";

/// Applies, and checks that it is blocked by `code` before any write.
async fn assert_blocked(world: &mut World, prune: bool, code: &str) {
    let writes = world.platform().writes;
    let applied = world.apply_with(|request| request.overrides.prune = prune).await;
    assert_eq!((applied.blocked_by(), world.platform().writes), (vec![code], writes));
}

fn rewrite(world: &mut World, path: &str, from: &str, to: &str) {
    let text = world.wish.render()[path].replace(from, to);
    world.wish.files.insert(path.to_owned(), text);
}

#[tokio::test(start_paused = true)]
async fn each_change_has_its_steps() {
    for (change, expected) in [
        (Change::Create, "credential, grants, deployment, save, start"),
        (Change::Describe, ""),
        (Change::EditSql, "stop, save, resume"),
        (Change::NewSink, "grants, stop, save, resume"),
        (Change::Resize, "stop, resize, resume"),
        (Change::Stop, "stop"),
        (Change::StartAgain, "resume"),
        (Change::ResumeFailed, "resume"),
        (Change::CleanRestart, "stop, save, reset, save, start"),
        (Change::MoveCluster, "stop, delete, deployment, save, start"),
    ] {
        assert_eq!(
            steps(change.prepare(false).await.plan().await.deployments().next().unwrap()),
            expected,
            "{change:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn without_consent_nothing_is_discarded() {
    for (change, code) in [
        (Change::IncompatibleEdit, "incompatible-edit"),
        (Change::Undeploy, "needs-consent"),
        (Change::MoveCluster, "needs-consent"),
    ] {
        let mut world = change.prepare(false).await;
        world.wish.set("prod", "discardState", "st-00000000");
        assert_blocked(&mut world, false, code).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_covers_one_change_to_one_checkpoint_once() {
    let mut world = Change::CleanRestart.prepare(false).await;
    world.wish.threshold = None;
    assert_blocked(&mut world, false, "incompatible-edit").await;
    world.wish.threshold = Some(1);
    world.apply().await;
    let again = world.apply().await;
    assert_eq!((again.endings.len(), world.prod().resets), (0, 1));
    assert_eq!(again.plan.diagnostics[0].rule.code(), "stale-token");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_verdict_blocks_only_where_protected_and_until_tried() {
    for is_protected in [false, true] {
        let mut world = World::deployed(|wish| wish.is_protected = is_protected).await;
        rewrite(&mut world, "apps/job/job.sql", "n > 1", "n > 1 AND ASCII('a') = 97");
        if is_protected {
            assert_blocked(&mut world, false, "unknown-verdict").await;
            let token = world.token("prod").await.unwrap();
            world.wish.set("prod", "tryResume", &token);
        }
        assert_eq!((world.apply().await.outcomes(), world.prod().resets), (vec![Outcome::Applied], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_without_a_stamp_or_with_a_pasted_one_is_adopted_without_a_restart() {
    for (from, to) in [("-- flinkform:1", "-- was"), ("deployment=", "deployment=0000000000")] {
        let mut world = World::deployed(|_| {}).await;
        world.edit_by_hand("prod", from, to).await;
        world.edit_by_hand("prod", "SELECT n FROM", "select\r\n  n -- note\r\n from").await;
        world.assert_converged(from).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_nights_fix_survives_an_unrelated_merge() {
    for fix in [None, Some(Operation::Stop), Some(Operation::Reset)] {
        let mut world = World::deployed(|wish| wish.is_protected = true).await;
        world.edit_by_hand("prod", "n > 1", if fix.is_none() { "n > 9" } else { "n > 1" }).await;
        for operation in fix.into_iter().flat_map(|last| [Operation::Stop, last]) {
            world.by_hand("prod", operation).await;
        }
        world.wish.files.insert("README.md".to_owned(), "unrelated".to_owned());
        assert_blocked(&mut world, false, "drift").await;
        world.apply_with(|request| request.overrides.overwrite_drift = true).await;
        world.assert_converged("overwritten").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_reports_and_changes_nothing() {
    let mut world = Change::EditSql.prepare(false).await;
    world.wish.set("prod", "hold", "true");
    let applied = world.apply().await;
    assert!(applied.plan.deployments().all(|plan| plan.on_hold && plan.differs()) && applied.endings.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_running_job_is_not_stopped_while_a_grant_is_pending() {
    let mut world = Change::NewSink.prepare(false).await;
    world.platform().config.environments =
        sandbox_config("environments: {dev: {}, prod: {approval: owner, flinkClusters: [one]}}").environments;
    for _ in 0..2 {
        assert_eq!((world.apply().await.outcomes(), world.prod().stops), (vec![Outcome::Waiting], 0));
    }
    world.platform().approve(|_, _| true);
    assert_eq!(world.apply().await.outcomes(), [Outcome::Applied]);
}

#[tokio::test(start_paused = true)]
async fn a_revoked_grant_is_requested_again_only_when_asked() {
    let mut world = Change::EditSql.prepare(false).await;
    let mut application = world.platform().records.find(Lookup::ShortName, "job").unwrap().clone();
    application.grants[0].status = GrantStatus::Revoked;
    world.platform().record(Record::Application(application));
    assert_blocked(&mut world, false, "grant-closed").await;
    assert_eq!(world.apply_with(|request| request.overrides.request_again = true).await.outcomes(), [Outcome::Applied]);
}

#[tokio::test(start_paused = true)]
async fn another_projects_job_is_neither_changed_nor_pruned() {
    let mut world = Change::TakeOver.prepare(false).await;
    assert_blocked(&mut world, false, "other-project").await;
    world.wish.environments.clear();
    assert!(!world.apply_with(|request| request.overrides.prune = true).await.plan.has_work());
}

#[tokio::test(start_paused = true)]
async fn pruning_needs_the_flag_and_a_sound_project() {
    let mut world = Change::Prune.prepare(false).await;
    assert!(world.apply().await.plan.deployments().all(|plan| plan.orphaned));
    for broken in ["", "shortName: ["] {
        world.wish.files.insert(MANIFEST.to_owned(), broken.to_owned());
        assert_blocked(&mut world, true, "prune-refused").await;
    }
    assert_eq!(world.prod().state, State::Running);
    assert_eq!(world.plan().await.deployments().count(), 0, "a broken manifest makes no orphan");
}

#[tokio::test(start_paused = true)]
async fn an_application_is_pruned_only_by_a_run_that_covers_every_environment() {
    let mut world = World::deployed(|_| {}).await;
    let other = "id: other\nname: Other\nshortName: other\nowner: Team\nsql: job.sql\nenvironments: {}";
    world.wish.files.insert(MANIFEST.to_owned(), other.to_owned());
    world
        .apply_with(|request| {
            (request.overrides.prune, request.selection.environments) = (true, ["prod".to_owned()].into())
        })
        .await;
    assert!(world.job("prod").is_none() && world.platform().records.find(Lookup::ShortName, "job").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_rename_is_seen_while_the_old_job_cannot_be_read() {
    let mut world = World::deployed(|_| {}).await;
    rewrite(&mut world, MANIFEST, "id: job\nname: Job\nshortName: job", "id: new\nname: New\nshortName: new");
    world.inject("{fault: server-error, request: /status, times: 1000}");
    assert_blocked(&mut world, false, "likely-rename").await;
}

#[tokio::test(start_paused = true)]
async fn a_newer_commit_in_another_environment_counts() {
    let mut world = World::deployed(|wish| wish.set("dev", "size", "S")).await;
    let only = |environment: &str| [environment.to_owned()].into();
    for threshold in [2, 3] {
        world.wish.threshold = Some(threshold);
        world.apply_with(|request| request.selection.environments = only("dev")).await;
    }
    let older = world.apply_with(|request| {
        (request.revision, request.selection.environments) = (Some("00000001".to_owned()), only("prod"))
    });
    assert_eq!(older.await.blocked_by(), ["older-commit"]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_environment_deletes_that_deployment_alone() {
    let mut world = World::deployed(|wish| wish.set("dev", "size", "S")).await;
    let before = world.prod();
    world.wish.environments.remove("dev");
    world.apply_with(|request| request.overrides.prune = true).await;
    assert_eq!((world.job("dev"), world.prod()), (None, before));
}

#[tokio::test(start_paused = true)]
async fn a_rename_is_blocked_and_a_move_is_nothing() {
    for (from, to, sink) in [
        ("shortName: job", "shortName: new", "out"),
        ("shortName: job", "shortName: new", "elsewhere"),
        ("id: job", "id: new", "out"),
        ("id: job\nname: Job\nshortName: job", "id: new\nname: New\nshortName: new", "out"),
    ] {
        for prune in [false, true] {
            let mut world = World::deployed(|_| {}).await;
            world.wish.sink = sink;
            rewrite(&mut world, MANIFEST, from, to);
            assert_blocked(&mut world, prune, "likely-rename").await;
        }
    }
    let mut world = World::deployed(|_| {}).await;
    let moved = world
        .wish
        .render()
        .into_iter()
        .flat_map(|(path, text)| [(path.clone(), String::new()), (path.replace("job/", "team/job/"), text)]);
    world.wish.files = moved.collect();
    world.assert_converged("moved").await;
}

#[tokio::test(start_paused = true)]
async fn an_older_commit_is_refused_and_a_revert_is_not() {
    let mut world = Change::EditSql.prepare(false).await;
    world.apply().await;
    assert_eq!(
        world.apply_with(|request| request.revision = Some("00000000".to_owned())).await.blocked_by(),
        ["older-commit"]
    );
    world.wish.threshold = Some(1);
    assert_eq!(world.apply().await.outcomes(), [Outcome::Applied]);
}

#[tokio::test(start_paused = true)]
async fn what_is_inferred_against_a_running_script_only_warns() {
    let mut world = World::new();
    rewrite(&mut world, "apps/job/job.sql", "n > 1", "my_function(n)");
    assert_blocked(&mut world, false, "unknown-function").await;
    rewrite(&mut world, "apps/job/job.sql", "INSERT", "-- flinkform: allow unknown-function\nINSERT");
    world.apply().await;
    rewrite(&mut world, "apps/job/job.sql", "flinkform: allow", "was");
    world.assert_converged("running").await;
    assert_eq!(world.plan().await.diagnostics[0].rule.code(), "unknown-function");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_pruned_outside_the_selection() {
    let mut world = World::deployed(|_| {}).await;
    let before = world.prod();
    world.wish.sink = "elsewhere";
    rewrite(&mut world, MANIFEST, "id: job\nname: Job\nshortName: job", "id: new\nname: New\nshortName: new");
    let applied = world
        .apply_with(|request| (request.overrides.prune, request.selection.apps) = (true, ["new".to_owned()].into()))
        .await;
    assert_eq!((applied.outcomes(), world.prod()), (vec![Outcome::Applied], before));
    assert!(applied.plan.deployments().all(|plan| plan.app == "new"));
}

#[tokio::test(start_paused = true)]
async fn undoing_an_edit_by_hand_that_never_came_up_is_no_reason_to_reset() {
    let mut world = World::deployed(|wish| wish.policy = "reset").await;
    let before = world.prod();
    world.inject("{fault: resume-fails, sqlContains: 'FROM source;'}");
    world.edit_by_hand("prod", " WHERE n > 1", "").await;
    assert_eq!(world.prod().state, State::Failed);
    assert_eq!(world.apply().await.outcomes(), [Outcome::Applied]);
    assert_eq!((world.prod().checkpoint, world.prod().resets), (before.checkpoint, 0));
}

#[tokio::test(start_paused = true)]
async fn a_script_that_cannot_be_read_gives_its_error_alone() {
    let mut world = World::deployed(|_| {}).await;
    world.wish.set("prod", "sqlRevision", "nowhere");
    assert_blocked(&mut world, false, "unknown-revision").await;
    let plan = world.plan().await;
    assert_eq!(plan.diagnostics.len(), 1);
    assert!(plan.deployments().all(|plan| !plan.sql_changes && plan.resume.is_none()));
}

#[tokio::test(start_paused = true)]
async fn a_change_that_brings_up_a_stopped_job_says_so() {
    let mut world = World::deployed(|wish| wish.is_protected = true).await;
    world.by_hand("prod", Operation::Stop).await;
    world.wish.set("prod", "size", "L");
    assert!(world.plan().await.deployments().all(|plan| plan.cautions[0].contains("stopped by hand")));
}

#[tokio::test(start_paused = true)]
async fn the_script_from_before_a_reset_is_no_way_back_once_the_new_one_has_run() {
    let mut world = Change::IncompatibleEdit.prepare(false).await;
    world.apply().await;
    tokio::time::sleep(std::time::Duration::from_secs(3600)).await;
    world.by_hand("prod", Operation::Stop).await;
    let before = world.prod();
    world.inject("{fault: resume-fails, times: 1}");
    world.apply().await;
    assert_eq!(world.prod().sql, before.sql);
    world.wish.threshold = Some(1);
    assert_blocked(&mut world, false, "incompatible-edit").await;
}

#[tokio::test(start_paused = true)]
async fn a_pasted_script_is_drift_and_an_adopted_one_is_not() {
    for (pasted, blocks) in [("n > 9", &["drift"][..]), ("n > 1", &[])] {
        let mut world = World::deployed(|wish| wish.is_protected = true).await;
        world.edit_by_hand("prod", "-- flinkform:1", "-- was").await;
        world.edit_by_hand("prod", "n > 1", pasted).await;
        world.wish.threshold = Some(2);
        assert_eq!(world.apply().await.blocked_by(), blocks);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rename_is_seen_from_either_name_and_once_the_new_one_is_registered() {
    let only = |name: &str| [name.to_owned()].into();
    let mut world = World::deployed(|_| {}).await;
    rewrite(&mut world, MANIFEST, "shortName: job", "shortName: new");
    let pruning = world.apply_with(|request| (request.overrides.prune, request.selection.apps) = (true, only("job")));
    assert_eq!(pruning.await.blocked_by(), ["likely-rename"]);

    world.wish.files.clear();
    world.wish.set("dev", "size", "S");
    rewrite(&mut world, MANIFEST, "id: job\nname: Job\nshortName: job", "id: new\nname: New\nshortName: new");
    for _ in 0..2 {
        assert_eq!(
            world.apply_with(|request| request.selection.apps = only("new")).await.blocked_by(),
            ["likely-rename"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_fails_says_that_the_job_is_stopped() {
    let mut world = Change::Prune.prepare(false).await;
    world.inject("{fault: forbidden, request: DELETE}");
    let applied = world
        .apply_with(|request| {
            (request.overrides.prune, request.selection.environments) = (true, ["prod".to_owned()].into())
        })
        .await;
    assert!(applied.endings[0].message.as_ref().unwrap().ends_with("it is stopped, and was not deleted"));
}
