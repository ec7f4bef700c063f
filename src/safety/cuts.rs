//! Cuts an apply at every request, and runs it again.

use std::time::Duration;

use tokio::time::sleep;

use super::changes::Change;
use super::wire::Cut;
use super::world::{Run, World};
use crate::apply::Outcome;
use crate::sandbox::job::State;

/// Every request of the change's apply, with each way to be cut there.
async fn cuts(change: Change, is_protected: bool, faults: &str, ways: &[Cut]) -> Vec<(Cut, usize)> {
    let mut world = change.prepare(is_protected).await;
    world.inject(faults);
    let requests = world.run(change.run()).await.unwrap().requests;
    itertools::iproduct!(ways.iter().copied(), 0..requests).collect()
}

async fn cut_world(
    change: Change,
    is_protected: bool,
    faults: &str,
    cut: (Cut, usize),
) -> (World, Option<super::world::Job>) {
    let mut world = change.prepare(is_protected).await;
    let before = world.job("prod");
    world.inject(faults);
    world.run(Run { cut: Some(cut), ..change.run() }).await;
    (world, before)
}

async fn every_change_converges(is_protected: bool, cut: Cut) {
    for change in Change::ALL {
        for cut in cuts(change, is_protected, "", &[cut]).await {
            let context = format!("{change:?} cut {cut:?}");
            let (mut world, before) = cut_world(change, is_protected, "", cut).await;
            // Half of the re-runs come at once, while the job is still Stopping or Starting.
            sleep(Duration::from_secs(60 * (cut.1 as u64 % 2))).await;
            let again = world.run(change.run()).await.unwrap();
            // After a resize alone, nothing on the platform tells a cut from a stop made by hand.
            if is_protected && change == Change::Resize && again.blocked_by() == ["drift"] {
                world.apply_with(|request| request.overrides.overwrite_drift = true).await;
            }
            change.assert_done(&mut world, before.as_ref(), &context).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn killed_before_any_request() {
    every_change_converges(false, Cut::Before).await;
}

#[tokio::test(start_paused = true)]
async fn killed_after_any_request() {
    every_change_converges(false, Cut::After).await;
}

#[tokio::test(start_paused = true)]
async fn killed_before_any_request_in_a_protected_environment() {
    every_change_converges(true, Cut::Before).await;
}

#[tokio::test(start_paused = true)]
async fn killed_after_any_request_in_a_protected_environment() {
    every_change_converges(true, Cut::After).await;
}

#[tokio::test(start_paused = true)]
async fn a_signal_at_any_request_leaves_no_job_down() {
    for change in [Change::EditSql, Change::Resize, Change::IncompatibleEdit, Change::MoveCluster] {
        for cut in cuts(change, true, "", &[Cut::Signal]).await {
            let context = format!("{change:?} cut {cut:?}");
            let (mut world, before) = cut_world(change, true, "", cut).await;
            assert_eq!(world.prod().state, State::Running, "{context}");
            world.run(change.run()).await;
            change.assert_done(&mut world, before.as_ref(), &context).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rerun_whose_resume_fails_goes_back_to_the_old_job() {
    for fault in ["resume-fails", "crash-loop", "save-refused"] {
        let faults = format!("{{fault: {fault}, sqlContains: 'n > 2'}}");
        for cut in cuts(Change::EditSql, true, &faults, &[Cut::Before, Cut::After]).await {
            let context = format!("{fault} cut {cut:?}");
            let (mut world, before) = cut_world(Change::EditSql, true, &faults, cut).await;
            // A crash loop shows only once the job has restarted.
            sleep(Duration::from_secs(60 * (cut.1 as u64 % 2) + u64::from(fault == "crash-loop"))).await;
            let outcomes = world.apply().await.outcomes();
            let job = world.prod();
            assert!(job.is_well && job.sql.contains("n > 1"), "{context}: {outcomes:?} {job:?}");
            assert_eq!(
                (outcomes, job.checkpoint),
                (vec![Outcome::RolledBack], before.unwrap().checkpoint),
                "{context}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_revert_after_a_cut_keeps_the_checkpoint_if_it_still_exists() {
    for change in [Change::EditSql, Change::IncompatibleEdit, Change::ResetByPolicy] {
        for cut in cuts(change, true, "", &[Cut::Before, Cut::After]).await {
            let context = format!("{change:?} cut {cut:?}");
            let (mut world, before) = cut_world(change, true, "", cut).await;
            if world.prod().checkpoint != before.as_ref().unwrap().checkpoint {
                continue;
            }
            world.wish.threshold = Some(1);
            world.wish.environments.insert("prod", Default::default());
            // A job that is stopped with nothing else to change may have been stopped by hand.
            if world.apply().await.blocked_by() == ["drift"] {
                world.apply_with(|request| request.overrides.overwrite_drift = true).await;
            }
            Change::EditSql.assert_done(&mut world, before.as_ref(), &context).await;
        }
    }
}
