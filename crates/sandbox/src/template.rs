//! The mounts that all sandboxes of one layout have in common, built once and copied for each job.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::process::WaitOptions;

use crate::error::{SetupError, Step};
use crate::{Layout, SessionNamespaces, sys, walls};

/// A mount namespace in which nothing ever runs. Every tmpfs in it is read-only, so jobs share nothing
/// through it but the layout's own folders.
#[derive(Debug)]
pub struct Template {
    namespace: OwnedFd,
    pub(crate) has_overlays: bool,
}

impl Template {
    /// `None` if the layout has mounts inside a job's own folders, or cannot be built: each job then tries itself.
    pub fn build(session: &SessionNamespaces, layout: &Layout) -> Option<Self> {
        if layout.rules.keys().any(|path| walls::is_in_own_folder(path)) {
            return None;
        }
        let build = || {
            session.enter()?;
            let own = File::open("/proc/self").step("find this process")?;
            let has_overlays = walls::prepare_shared(layout, session.caches.as_fd())?;
            let namespace = rustix::fs::openat(own, "ns/mnt", rustix::fs::OFlags::CLOEXEC, 0.into());
            Ok::<_, SetupError>((has_overlays, namespace.step("keep the mounts")?))
        };
        let (pid, mut helper) = sys::fork(c"stockade-setup", &session.descriptors(), |mut parent| {
            if let Ok((has_overlays, namespace)) = build() {
                let _ = parent.send_with(&has_overlays, &[namespace.as_fd()]);
            }
        })
        .ok()?;
        let has_overlays = helper.receive(None);
        let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
        Some(Self { has_overlays: has_overlays.ok()?, namespace: helper.take_descriptors().pop()? })
    }
}

impl AsFd for Template {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.namespace.as_fd()
    }
}
