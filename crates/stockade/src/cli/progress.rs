//! Tells a person why a call has not begun yet.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use stockade_toolbox::{CallControl, PullListener};

use super::print::warn;

/// Prints a line for each second of a pull.
pub fn pull_progress() -> PullListener {
    let (began, shown) = (OnceLock::new(), AtomicU64::new(0));
    PullListener(Arc::new(move |line| {
        let second = began.get_or_init(Instant::now).elapsed().as_secs();
        if shown.swap(second, Ordering::Relaxed) < second {
            warn(line);
        }
    }))
}

/// Prints a line for each second of a snapshot.
pub fn snapshot_progress() -> io::Result<CallControl> {
    let shown = AtomicU64::new(0);
    Ok(CallControl::new()?.on_progress(move |progress| {
        let second = progress.waited.as_secs();
        if progress.job_id == 0 && shown.swap(second, Ordering::Relaxed) < second {
            warn(progress.output);
        }
    }))
}
