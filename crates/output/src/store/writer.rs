//! Stores output within a cap, keeping each stream's head and newest tail.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::pipe::{SpliceFlags, splice};

use super::{ORDER_ENTRY, ORDER_FILE};
use crate::Stream;

/// Two heads and two tails are never evicted, which leaves half the cap to rotate through.
const SEGMENTS_PER_CAP: u64 = 8;
/// Past this many changes of stream, their order is no longer recorded.
const MAX_TURNS: u64 = 1 << 16;
/// Output up to this size also stays in memory, which spares its readers the disk.
const MAX_KEPT: u64 = 8 << 10;

#[derive(Debug)]
pub struct LogWriter {
    folder: OwnedFd,
    cap: u64,
    stored: u64,
    produced: [u64; 2],
    open: [Option<(Segment, File)>; 2],
    /// Oldest first.
    closed: VecDeque<Segment>,
    lost: Option<(u64, io::Error)>,
    latest: Option<Stream>,
    turns: u64,
    order: Option<File>,
    /// The start of each stream.
    kept: [Vec<u8>; 2],
}

#[derive(Debug, Clone, Copy)]
struct Segment {
    stream: Stream,
    offset: u64,
    length: u64,
}

impl LogWriter {
    pub fn new(folder: OwnedFd, cap: u64) -> Self {
        Self {
            folder,
            cap,
            stored: 0,
            produced: [0; 2],
            open: [None, None],
            closed: VecDeque::new(),
            lost: None,
            latest: None,
            turns: 0,
            order: None,
            kept: Default::default(),
        }
    }

    /// How many bytes each stream has had, stored or not.
    pub fn produced(&self) -> [u64; 2] {
        self.produced
    }

    /// How many bytes were rotated out, or never stored.
    pub fn missing(&self) -> u64 {
        self.produced.iter().sum::<u64>().saturating_sub(self.stored)
    }

    /// How many more bytes fit before anything is rotated out.
    pub fn room(&self) -> u64 {
        self.cap.saturating_sub(self.produced.iter().sum())
    }

    /// How many bytes could not be stored, and the first reason.
    pub fn lost(&self) -> Option<&(u64, io::Error)> {
        self.lost.as_ref()
    }

    /// All of the output, if it is short and exactly what is stored.
    pub fn whole(&self) -> Option<[&[u8]; 2]> {
        let kept = self.kept.each_ref().map(Vec::as_slice);
        let is_whole = kept.map(|bytes| bytes.len() as u64) == self.produced;
        (is_whole && self.stored == self.produced.iter().sum::<u64>()).then_some(kept)
    }

    /// Never fails, since a full disk must not stop the job: see [`Self::lost`].
    pub fn write(&mut self, stream: Stream, mut bytes: &[u8]) {
        if self.produced.iter().sum::<u64>() + bytes.len() as u64 <= MAX_KEPT {
            self.kept[stream as usize].extend(bytes);
        }
        while !bytes.is_empty() {
            let appended = self.append(stream, bytes.len(), |mut file, length| file.write(&bytes[..length]));
            let taken = appended.unwrap_or_else(|error| {
                // The next bytes start a new segment, which leaves these as a hole.
                self.close(stream);
                self.lost.get_or_insert((0, error)).0 += bytes.len() as u64;
                bytes.len()
            });
            self.produced[stream as usize] += taken as u64;
            bytes = &bytes[taken..];
        }
    }

    /// Moves up to `length` bytes that a pipe holds, without reading them. Returns how many. What an
    /// error leaves in the pipe is not yet counted as lost.
    pub fn write_from(&mut self, stream: Stream, pipe: &OwnedFd, length: usize) -> usize {
        let put = |file: &File, length| Ok(splice(pipe, None, file, None, length, SpliceFlags::empty())?);
        let mut moved = 0;
        while moved < length
            && let Ok(taken @ 1..) = self.append(stream, length - moved, put)
        {
            self.produced[stream as usize] += taken as u64;
            moved += taken;
        }
        moved
    }

    pub fn sync(&self) -> io::Result<()> {
        for segment in &self.closed {
            let name = segment_name(segment.stream, segment.offset);
            rustix::fs::fdatasync(rustix::fs::openat(&self.folder, name, OFlags::CLOEXEC, Mode::empty())?)?;
        }
        self.open.iter().flatten().map(|(_, file)| file).chain(&self.order).try_for_each(File::sync_data)
    }

    fn record_turn(&mut self) -> io::Result<()> {
        if self.turns >= MAX_TURNS.min(self.cap / SEGMENTS_PER_CAP / ORDER_ENTRY) {
            return Ok(());
        }
        let file = match self.order.take() {
            Some(file) => file,
            None => create(&self.folder, ORDER_FILE)?,
        };
        let entry = self.produced.map(u64::to_le_bytes);
        self.order.insert(file).write_all_at(entry.as_flattened(), self.turns * ORDER_ENTRY)?;
        self.turns += 1;
        Ok(())
    }

    /// `put` writes up to the length that it is given, which is what fits in the open segment.
    fn append(
        &mut self,
        stream: Stream,
        offered: usize,
        put: impl FnOnce(&File, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.latest.replace(stream).is_some_and(|latest| latest != stream) {
            let _ = self.record_turn();
        }
        let segment_size = self.cap.div_ceil(SEGMENTS_PER_CAP);
        let index = stream as usize;
        let used = self.open[index].as_ref().map_or(0, |(segment, _)| segment.length);
        let length = (segment_size - used).min(offered as u64);
        self.evict_for(length)?;

        let (segment, file) = match &mut self.open[index] {
            Some(open) => open,
            slot => {
                let offset = self.produced[index];
                let file = create(&self.folder, &segment_name(stream, offset))?;
                slot.insert((Segment { stream, offset, length: 0 }, file))
            }
        };
        let written = put(file, length as usize)?;
        segment.length += written as u64;
        self.stored += written as u64;
        if segment.length == segment_size {
            self.close(stream);
        }
        Ok(written)
    }

    fn close(&mut self, stream: Stream) {
        match self.open[stream as usize].take() {
            Some((segment, _)) if segment.length > 0 => self.closed.push_back(segment),
            Some((empty, _)) => drop(self.remove(empty)),
            None => {}
        }
    }

    fn evict_for(&mut self, incoming: u64) -> io::Result<()> {
        while self.stored + incoming > self.cap {
            let is_newest =
                |segment: &Segment| segment.offset + segment.length == self.produced[segment.stream as usize];
            let oldest = self.closed.iter().position(|segment| segment.offset > 0 && !is_newest(segment));
            let Some(segment) = oldest.and_then(|oldest| self.closed.remove(oldest)) else { break };
            self.stored -= segment.length;
            self.remove(segment)?;
        }
        Ok(())
    }

    fn remove(&self, segment: Segment) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(
            &self.folder,
            segment_name(segment.stream, segment.offset),
            AtFlags::empty(),
        )?)
    }
}

fn segment_name(stream: Stream, offset: u64) -> String {
    format!("{stream}.{offset}")
}

fn create(folder: &OwnedFd, name: &str) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::from(0o600))?.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::testing::{seeded, stored};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn rotation_keeps_the_cap_and_both_ends(lengths in [1..6000usize, 1..6000usize], cap in 64..4000u64) {
            let output = lengths.map(|length| (0..length).map(|n| (n % 251) as u8).collect::<Vec<_>>());
            let (folder, logs) = stored([&output[0], &output[1]], cap);

            let on_disk: u64 = folder.path().read_dir().unwrap().map(|f| f.unwrap().metadata().unwrap().len()).sum();
            prop_assert!(on_disk <= cap + super::ORDER_ENTRY);
            for (log, bytes) in logs.iter().zip(&output) {
                let runs = log.runs(0);
                prop_assert_eq!((runs[0].start, runs.last().unwrap().end), (0, bytes.len() as u64));
                for run in runs {
                    prop_assert_eq!(&log.read(run.clone()).unwrap()[..], &bytes[run.start as usize..run.end as usize]);
                }
            }
        }
    }
}
