//! Moves the job's output from its pipes to disk.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::pipe::PipeFlags;
use stockade_output::{LogWriter, Masker, Stream};
use stockade_policy::{Limits, OnOutputLimit};

use super::flood::Flood;

const CHUNK: usize = 256 << 10;
const LAST_WORDS: usize = 2 << 10;
const DEFAULT_PIPE_SIZE: usize = 64 << 10;

pub(super) struct OutputPipes {
    pipes: [Option<OwnedFd>; 2],
    floods: [Flood; 2],
    buffer: Vec<u8>,
    maskers: [Masker; 2],
    pub log: LogWriter,
    stop_at_cap: bool,
    /// Output was dropped because `on_output_limit` is `kill`.
    pub overflowed: bool,
    /// The end of the latest output, for the error that a limit made a program print.
    pub last_words: Vec<u8>,
}

/// Our end, and the command's.
pub(super) fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (read, write) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&read, true)?;
    Ok((read, write))
}

impl OutputPipes {
    pub fn new(folder: OwnedFd, limits: &Limits, masker: &Masker) -> Self {
        Self {
            pipes: [None, None],
            floods: Default::default(),
            maskers: [masker.clone(), masker.clone()],
            buffer: Vec::with_capacity(CHUNK),
            log: LogWriter::new(folder, limits.stored_output),
            stop_at_cap: limits.on_output_limit == OnOutputLimit::Kill,
            overflowed: false,
            last_words: Vec::new(),
        }
    }

    /// Returns the command's end.
    pub fn open(&mut self, stream: Stream) -> io::Result<OwnedFd> {
        let (ours, theirs) = pipe()?;
        self.adopt(stream, ours);
        Ok(theirs)
    }

    /// Reads a stream from a pipe or a terminal's master, which does not block.
    pub fn adopt(&mut self, stream: Stream, ours: OwnedFd) {
        self.pipes[stream as usize] = Some(ours);
    }

    pub fn pipe(&self, stream: Stream) -> Option<&OwnedFd> {
        self.pipes[stream as usize].as_ref()
    }

    pub fn close(&mut self, stream: Stream) {
        self.pipes[stream as usize] = None;
        self.floods[stream as usize] = Flood::default();
    }

    pub fn total(&self) -> u64 {
        self.log.produced().iter().sum()
    }

    /// Stores one chunk and passes it on. Returns how many bytes were read.
    pub fn pump(&mut self, stream: Stream, pass_on: &mut dyn FnMut(Stream, &[u8])) -> usize {
        let Some(pipe) = &self.pipes[stream as usize] else { return 0 };
        self.buffer.clear();
        let read = match rustix::io::read(pipe, spare_capacity(&mut self.buffer)) {
            Err(Errno::AGAIN | Errno::INTR) => return 0,
            Ok(0) | Err(_) => {
                self.close(stream);
                return 0;
            }
            Ok(read) => read,
        };
        if read == DEFAULT_PIPE_SIZE {
            // Only a job that fills its pipe gets a larger one: pipe memory is rationed per user.
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, CHUNK);
        }
        let buffer = std::mem::take(&mut self.buffer);
        let masked = self.maskers[stream as usize].feed(&buffer);
        self.store(stream, &masked, pass_on);
        self.buffer = buffer;
        read
    }

    /// Stores one chunk that nobody is shown as it comes.
    pub fn pump_unseen(&mut self, stream: Stream) {
        let must_be_read = self.stop_at_cap || self.maskers[stream as usize].has_secrets();
        let moved = self.bypass(stream).unwrap_or_else(|| self.pump(stream, &mut |_, _| {}));
        if let Some(pipe) = self.pipes[stream as usize].as_ref().filter(|_| !must_be_read) {
            self.floods[stream as usize].count(pipe, moved);
        }
    }

    fn bypass(&mut self, stream: Stream) -> Option<usize> {
        let index = stream as usize;
        let (relay, length) = self.floods[index].divert(self.pipes[index].as_ref()?)?;
        let spliced = self.log.write_from(stream, relay, length.saturating_sub(LAST_WORDS));
        // The last words go the ordinary way, and so does all that the disk has refused.
        let mut rest = Vec::with_capacity(length - spliced);
        // One read takes one packet, if the job has put its pipe into that mode.
        while spliced + rest.len() < length
            && matches!(rustix::io::read(relay, spare_capacity(&mut rest)), Ok(1..))
        {}
        self.store(stream, &rest, &mut |_, _| {});
        Some(length)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.floods.iter().filter_map(Flood::ends_at).min()
    }

    pub fn end_past_floods(&mut self) {
        for (flood, pipe) in self.floods.iter_mut().zip(&self.pipes) {
            pipe.iter().for_each(|pipe| flood.end_if_over(pipe));
        }
    }

    fn store(&mut self, stream: Stream, mut bytes: &[u8], pass_on: &mut dyn FnMut(Stream, &[u8])) {
        if self.stop_at_cap && bytes.len() as u64 > self.log.room() {
            bytes = &bytes[..self.log.room() as usize];
            self.overflowed = true;
        }
        if !bytes.is_empty() {
            self.log.write(stream, bytes);
            self.last_words.extend(&bytes[bytes.len().saturating_sub(LAST_WORDS)..]);
            self.last_words.drain(..self.last_words.len().saturating_sub(LAST_WORDS));
            pass_on(stream, bytes);
        }
    }

    pub fn can_release(&self) -> bool {
        self.maskers.iter().any(Masker::can_release)
    }

    /// Passes on what masking has held back: a little of it, or at the job's end all.
    pub fn release(&mut self, is_over: bool, pass_on: &mut dyn FnMut(Stream, &[u8])) {
        for stream in Stream::BOTH {
            let masker = &mut self.maskers[stream as usize];
            let held = if is_over { masker.finish() } else { masker.release() };
            self.store(stream, &held, pass_on);
        }
    }

    /// Takes what the pipes hold now, and does not chase a writer that keeps going.
    pub fn drain(&mut self, pass_on: &mut dyn FnMut(Stream, &[u8])) {
        for stream in Stream::BOTH {
            // A terminal holds more than it admits to, and less than a chunk.
            let admitted = self.pipe(stream).and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
            let mut held = admitted.unwrap_or(0).max(CHUNK as u64);
            while held > 0 {
                match self.pump(stream, pass_on) {
                    0 => break,
                    read => held = held.saturating_sub(read as u64),
                }
            }
        }
    }
}
