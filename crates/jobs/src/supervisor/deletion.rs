//! Ends a job whose folder is deleted, since nobody could find or stop it any more.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use stockade_sandbox::sys;

use super::lifecycle::Reason;
use super::running::Running;

/// A command that is over sooner pays nothing for the watch.
pub(super) const WATCH_AFTER: Duration = Duration::from_millis(100);

impl Running<'_, '_> {
    pub fn watch_folder_if_due(&mut self) {
        if self.watch_folder_at.take_if(|at| *at <= Instant::now()).is_some() {
            let watched = sys::signal_removals(self.job.folder.dir.as_fd());
            self.setting.session.or_log("watch a job's folder", watched);
            self.end_if_deleted();
        }
    }

    pub fn end_if_deleted(&mut self) {
        if self.job.is_deleted() {
            self.is_deleted = true;
            self.lifecycle.end(Reason::Stopped, self.sandbox);
        }
    }
}
