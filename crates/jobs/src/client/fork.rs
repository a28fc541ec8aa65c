//! A fork's folders are mounted only in its session's namespaces, so a file tool gets them from a supervisor.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use stockade_disk::{Mounted, Overlays};
use stockade_sandbox::sys::Channel;

use crate::protocol::{ANSWER_TIME, Wish};

/// For as long as this lasts, the supervisor keeps the session's namespaces, and so no second overlay is mounted.
#[derive(Debug)]
pub struct BorrowedFork {
    supervisor: Mutex<Channel>,
    pub folders: Arc<Mounted>,
}

impl BorrowedFork {
    pub(super) fn new(mut supervisor: Channel, fork: &Overlays) -> io::Result<Self> {
        let (paths, folders) =
            (fork.replacing().map(|(path, _)| path.clone()), supervisor.take_descriptors());
        // A folder that is missing here would be the host's.
        if folders.len() != fork.replacing().count() {
            return Err(io::Error::other("it did not pass the fork's folders on"));
        }
        Ok(Self { folders: Mounted::new(paths.zip(folders).collect()).into(), supervisor: supervisor.into() })
    }

    /// Has the guards disarm what has been written, and returns their notes. It can be asked once.
    pub fn review_write(&self) -> io::Result<Vec<String>> {
        let mut supervisor = self.supervisor.lock().unwrap_or_else(PoisonError::into_inner);
        supervisor.send(&Wish::ReviewWrite)?;
        supervisor.receive(Some(Instant::now() + ANSWER_TIME))
    }
}
