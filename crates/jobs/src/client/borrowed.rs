//! A fork's folders and an image's root are mounted only in their session's namespaces, so a file tool gets them from a supervisor.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use stockade_disk::Mounted;
use stockade_sandbox::Layout;
use stockade_sandbox::sys::Channel;

use crate::protocol::{ANSWER_TIME, Wish};

/// For as long as this lasts, the supervisor keeps the session's namespaces, and so no second overlay is mounted.
#[derive(Debug)]
pub struct BorrowedFiles {
    supervisor: Mutex<Channel>,
    pub folders: Arc<Mounted>,
}

impl BorrowedFiles {
    pub(super) fn new(mut supervisor: Channel, layout: Option<&Layout>) -> io::Result<Self> {
        let paths: Vec<_> =
            layout.into_iter().flat_map(Layout::mounted_overlays).map(|(path, _)| path).collect();
        let folders = supervisor.take_descriptors();
        // A folder that is missing here would be the host's.
        if folders.len() != paths.len() {
            return Err(io::Error::other("it did not pass the session's folders on"));
        }
        Ok(Self {
            folders: Mounted::new(paths.into_iter().zip(folders).collect()).into(),
            supervisor: supervisor.into(),
        })
    }

    /// Has the guards disarm what has been written, and returns their notes. It can be asked once.
    pub fn review_write(&self) -> io::Result<Vec<String>> {
        let mut supervisor = self.supervisor.lock().unwrap_or_else(PoisonError::into_inner);
        supervisor.send(&Wish::ReviewWrite)?;
        supervisor.receive(Some(Instant::now() + ANSWER_TIME))
    }
}
