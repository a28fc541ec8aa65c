//! Which of a job's two streams wrote when.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;

use rustix::fs::{Mode, OFlags};

use super::ORDER_FILE;
use crate::Stream;

/// Both streams' lengths at the end of each turn but the last.
#[derive(Debug, Default)]
pub struct Order(Vec<[u64; 2]>);

/// There is none until both streams have written.
pub(super) fn open(folder: impl AsFd) -> Option<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::openat(folder, ORDER_FILE, flags, Mode::empty()).ok().map(File::from)
}

impl Order {
    /// Read it after the logs are opened: an entry is written before the bytes that follow it.
    pub fn read(folder: impl AsFd) -> io::Result<Self> {
        let mut bytes = Vec::new();
        open(folder).map(|mut file| file.read_to_end(&mut bytes)).transpose()?;
        let entries = bytes.as_chunks::<8>().0.as_chunks::<2>().0;
        Ok(Self(entries.iter().map(|entry| entry.map(u64::from_le_bytes)).collect()))
    }

    /// Sorts bytes as they were written. Past the last recorded turn, standard output comes first.
    pub(crate) fn rank(&self, stream: Stream, cursor: u64) -> (usize, usize, u64) {
        let index = stream as usize;
        (self.0.partition_point(|ends| ends[index] <= cursor), index, cursor)
    }

    /// How long both streams were when this byte was written. `ends` is how long they are now.
    pub(crate) fn lengths_at(&self, stream: Stream, cursor: u64, ends: [u64; 2]) -> [u64; 2] {
        let (turn, index, _) = self.rank(stream, cursor);
        let mut lengths = match turn.checked_sub(1) {
            _ if turn == self.0.len() && stream == Stream::Stderr => ends,
            earlier => earlier.map_or([0; 2], |earlier| self.0[earlier]),
        };
        lengths[index] = cursor;
        lengths
    }
}
