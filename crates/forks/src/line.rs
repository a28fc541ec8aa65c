//! Where a fork and each of its forebears started. That outlasts them, since a merge may have to go back so far.

use std::io;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use stockade_journal::fork::LayeredFolders;
use stockade_journal::{Dir, Layer, Session};

use crate::stored;

const LINE: &str = "line.json";

/// Whose files: a fork's by its id, or with `None` the host's.
pub(crate) type Owner = Option<u64>;

/// Someone's files at one time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Point {
    pub of: Owner,
    pub unix_ns: u64,
    /// The layers of each of the fork's folders, in their order.
    pub layers: Vec<Vec<Layer>>,
}

impl Point {
    pub fn now(of: Owner, layers: Vec<Vec<Layer>>) -> Self {
        Self { of, unix_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64, layers }
    }

    pub fn of_folders(of: Owner, folders: &LayeredFolders) -> Self {
        Self::now(of, folders.iter().map(|(_, layers)| layers.clone()).collect())
    }
}

/// The fork's own starting point comes first, and the last is of the host's files. Any other session has none.
pub(crate) fn read(session: &Dir) -> io::Result<Vec<Point>> {
    stored::read(session, LINE)
}

/// How many forks lie between the host's files and this session's, itself included.
pub fn depth(session: &Session) -> usize {
    read(&session.dir).map_or(0, |line| line.len())
}

pub(crate) fn write(session: &Dir, line: &[Point]) -> io::Result<()> {
    stored::write(session, LINE, line)
}
