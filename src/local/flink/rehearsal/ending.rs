//! How a rehearsal ends, by Flink's own failure.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::shorten;
use crate::sql::{Rehearsal, Resumption};

static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let java_package = r"\b(?:java|org)\.(?:[a-z0-9]+\.)+";
    let object_address = r"@[0-9a-f]+\b";
    let checkpoint_path = r"Failed to rollback to .*?\. ";
    let long_tail = r"(?:, because the operator is not| This indicates that| NFA has states).*";
    Regex::new(&[java_package, object_address, checkpoint_path, long_tail].join("|")).expect("the pattern is constant")
});

#[derive(Debug)]
pub enum Ending {
    /// It restores the checkpoint, reads the rest of the rows, and completes checkpoints of its own.
    Resumes(Resumption),
    /// Saved state has no operator.
    UnmappedState(#[cfg_attr(not(test), expect(dead_code, reason = "the corpus records it"))] Crash),
    /// The operator is there, and cannot take its saved state.
    IncompatibleState(#[cfg_attr(not(test), expect(dead_code, reason = "the corpus records it"))] Crash),
    /// It fails in another way, and does not when it starts afresh.
    CrashesAfterRestoring(Crash),
    /// Before its checkpoint, or in the same way as the new one after it.
    OldScriptFails(Crash),
    /// Even when it starts afresh.
    NewScriptFails(Crash),
}

impl From<Ending> for Rehearsal {
    fn from(ending: Ending) -> Self {
        let fails = |cause: &str| Self::Fails { cause: cause.to_owned() };
        match ending {
            Ending::Resumes(resumption) => Self::Resumes(resumption),
            Ending::UnmappedState(_) => fails("Flink finds no operator for some of the saved state"),
            Ending::IncompatibleState(_) => fails("Flink finds saved state that no longer fits its operator"),
            Ending::CrashesAfterRestoring(crash) => fails(&format!("it crashes on its old state: {}", crash.summary())),
            Ending::OldScriptFails(crash) => {
                Self::NoAnswer { why: format!("the deployed script fails: {}", crash.summary()) }
            }
            Ending::NewScriptFails(crash) => {
                Self::NoAnswer { why: format!("the new script fails: {}", crash.summary()) }
            }
        }
    }
}

/// Why Flink did not plan a job, or why the job failed.
#[derive(Debug)]
pub struct Crash {
    /// The outermost first.
    pub causes: Vec<String>,
}

impl Crash {
    pub fn is_unmapped_state(&self) -> bool {
        self.causes.iter().any(|cause| cause.contains("Cannot map checkpoint/savepoint state for operator"))
    }

    /// Flink deletes the checkpoints of a job that ends by itself.
    pub fn is_missing_checkpoint(&self) -> bool {
        self.causes.iter().any(|cause| cause.contains("Cannot find checkpoint or savepoint"))
    }

    pub fn of_ending_by_itself() -> Self {
        Self { causes: vec!["it ends by itself, and leaves no checkpoint".to_owned()] }
    }

    pub fn is_incompatible_state(&self) -> bool {
        // The second is an operator that has lost its key, and so can have only one instance.
        let refusals = ["StateMigrationException", "Max parallelism mismatch"];
        self.causes.iter().any(|cause| refusals.iter().any(|refusal| cause.contains(refusal)))
    }

    /// The root cause, without what differs from run to run.
    pub fn summary(&self) -> String {
        let root_cause = self.causes.last().and_then(|cause| cause.lines().next());
        shorten(&NOISE.replace_all(root_cause.unwrap_or("Flink gave no cause"), ""), 300)
    }
}

#[test]
fn a_summary_has_no_path_and_no_address() {
    let summary = |root_cause: &str| Crash { causes: vec!["outer".to_owned(), root_cause.to_owned()] }.summary();
    let unmapped = "java.lang.IllegalStateException: Failed to rollback to checkpoint/savepoint file:/tmp/a/chk-4. Cannot map \
        checkpoint/savepoint state for operator 0a to the new program, because the operator is not available. If you want";
    assert_eq!(
        summary(unmapped),
        "IllegalStateException: Cannot map checkpoint/savepoint state for operator 0a to the new program"
    );
    let refused =
        "org.apache.flink.util.StateMigrationException: new (org.apache.flink.table.RowDataSerializer@1f2e)\n at";
    assert_eq!(summary(refused), "StateMigrationException: new (RowDataSerializer)");
}
