//! What one stream held at one moment.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{Dir, Mode, OFlags};
use rustix::io::Errno;

use crate::Stream;

const SECTOR: usize = 512;

/// Its segments are held open, so rotation cannot change it.
#[derive(Debug)]
pub struct Log {
    stream: Stream,
    segments: Vec<(Range<u64>, Segment)>,
    end: u64,
    complete: bool,
}

#[derive(Debug)]
enum Segment {
    File(File),
    Memory(Vec<u8>),
}

impl Log {
    /// The logs of a job that has ended, given all of its output.
    pub fn whole(output: [&[u8]; 2]) -> [Self; 2] {
        Stream::BOTH.map(|stream| {
            let bytes = output[stream as usize].to_vec();
            let end = bytes.len() as u64;
            Self { stream, segments: vec![(0..end, Segment::Memory(bytes))], end, complete: true }
        })
    }

    /// Opens a job's logs. Once it has ended, `produced` is how long each stream is known to be.
    pub fn open_both(folder: impl AsFd, produced: Option<[u64; 2]>) -> io::Result<[Self; 2]> {
        let mut logs = Stream::BOTH.map(|stream| {
            let end = produced.map_or(0, |produced| produced[stream as usize]);
            Self { stream, segments: Vec::new(), end, complete: produced.is_some() }
        });
        for entry in Dir::read_from(&folder)? {
            let entry = entry?;
            let Some((stream, offset)) = entry.file_name().to_str().ok().and_then(parse_name) else {
                continue;
            };
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = match rustix::fs::openat(&folder, entry.file_name(), flags, Mode::empty()) {
                Err(Errno::NOENT) => continue,
                opened => File::from(opened?),
            };
            let end = offset.saturating_add(file.metadata()?.len());
            let log = &mut logs[stream as usize];
            log.end = log.end.max(end);
            log.segments.push((offset..end, Segment::File(file)));
        }
        logs.iter_mut().for_each(|log| log.segments.sort_by_key(|(range, _)| range.start));
        Ok(logs)
    }

    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// The cursor after the last byte.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Whether the stream can no longer grow.
    pub(crate) fn is_complete(&self) -> bool {
        self.complete
    }

    /// The unbroken stretches that are stored from `cursor` on.
    pub(crate) fn runs(&self, cursor: u64) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (range, _) in self.segments.iter().filter(|(range, _)| range.end > cursor.max(range.start)) {
            match runs.last_mut() {
                Some(run) if run.end == range.start => run.end = range.end,
                _ => runs.push(range.start.max(cursor)..range.end),
            }
        }
        runs
    }

    /// How many bytes from `cursor` on were rotated out or lost.
    pub fn missing(&self, cursor: u64) -> u64 {
        self.end.saturating_sub(cursor) - self.runs(cursor).iter().map(|run| run.end - run.start).sum::<u64>()
    }

    /// Whether a sector of it reads as zeros, which is what a power cut can leave of an unsynced file.
    pub fn has_blank_sector(&self) -> io::Result<bool> {
        for (range, _) in &self.segments {
            for start in range.clone().step_by(128 * SECTOR) {
                let bytes = self.read(start..range.end.min(start.saturating_add(128 * SECTOR as u64)))?;
                if bytes.chunks(SECTOR).any(|sector| sector.iter().all(|&byte| byte == 0)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Reads a range that lies within one of the [`Self::runs`].
    pub(crate) fn read(&self, wanted: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (wanted.end - wanted.start) as usize];
        for (range, segment) in &self.segments {
            let (start, end) = (range.start.max(wanted.start), range.end.min(wanted.end));
            if start < end {
                let part = (start - wanted.start) as usize..(end - wanted.start) as usize;
                let offset = start - range.start;
                match segment {
                    Segment::File(file) => file.read_exact_at(&mut bytes[part], offset)?,
                    Segment::Memory(all) => {
                        bytes[part.clone()].copy_from_slice(&all[offset as usize..][..part.len()])
                    }
                }
            }
        }
        Ok(bytes)
    }
}

fn parse_name(name: &str) -> Option<(Stream, u64)> {
    let (stream, offset) = name.split_once('.')?;
    Some((Stream::BOTH.into_iter().find(|known| known.to_string() == stream)?, offset.parse().ok()?))
}
