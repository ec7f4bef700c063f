//! Waiting and repeating, safely.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, sleep};

use super::Trouble;
use crate::platform::{self, ErrorKind};

/// How long a write is tried while the platform keeps failing.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// The same, where giving up leaves a job down.
pub const PATIENCE_WHILE_DOWN: Duration = Duration::from_secs(120);
/// Before the first repeat of a write.
pub const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// Makes a write take effect once.
///
/// `has_happened` is asked before every repeat, since a write whose reply was lost may have worked.
pub async fn write_once(
    patience: Duration,
    first_pause: Duration,
    write: impl AsyncFn() -> platform::Result<()>,
    has_happened: impl AsyncFn() -> Result<bool, Trouble>,
) -> Result<(), Trouble> {
    let give_up_at = Instant::now() + patience;
    let mut pauses = ExponentialBuilder::new()
        .with_min_delay(first_pause)
        .with_max_delay(Duration::from_secs(10))
        .without_max_times()
        .build();
    let mut tries = 0;
    let mut may_have_happened = false;
    loop {
        let Err(error) = write().await else { return Ok(()) };
        tries += 1;
        may_have_happened |= error.kind == ErrorKind::Uncertain;
        if !error.is_transient() && !may_have_happened {
            return Err(Trouble::Platform(error));
        }
        sleep(pauses.next().unwrap_or(first_pause)).await;
        if has_happened().await? {
            return Ok(());
        }
        // A single timeout outlasts the patience, and still deserves another try.
        if !error.is_transient() || tries >= 3 && Instant::now() >= give_up_at {
            return Err(Trouble::Platform(error));
        }
    }
}

/// Looks until `look` finds something, riding out a platform that is briefly away.
/// `None` means that the time ran out.
pub async fn poll<T>(
    timeout: Duration,
    mut look: impl AsyncFnMut() -> Result<Option<T>, Trouble>,
) -> Result<Option<T>, Trouble> {
    let started = Instant::now();
    loop {
        let is_last = started.elapsed() >= timeout;
        match look().await {
            Ok(None) if !is_last => {}
            Err(Trouble::Platform(error)) if !is_last && (error.is_transient() || error.kind == ErrorKind::Garbled) => {
            }
            outcome => return outcome,
        }
        sleep(pause_after(started.elapsed())).await;
    }
}

/// Looking late adds to the downtime: by a twentieth at most, and by less than half a second.
pub fn pause_after(waited: Duration) -> Duration {
    (waited / 20).clamp(Duration::from_millis(25), Duration::from_millis(400))
}
