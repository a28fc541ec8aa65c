//! The job's standard input, fed without ever blocking the supervisor.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::pipe::PipeFlags;
use stockade_policy::{Input, MAX_INPUT_BYTES};

use crate::Delivery;

#[derive(Default)]
pub(super) struct InputPipe {
    pipe: Option<OwnedFd>,
    queue: VecDeque<u8>,
    /// Close the pipe once the queue is empty.
    ending: bool,
}

/// Our end, and the command's.
pub(super) fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (read, write) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&write, true)?;
    Ok((write, read))
}

impl InputPipe {
    /// `ours` is from [`pipe`].
    pub fn new(ours: OwnedFd, input: &Input) -> Self {
        let mut pipe = Self { pipe: Some(ours), ..Self::default() };
        if let Input::Text(text) = input {
            pipe.send(text.as_bytes(), true);
        }
        pipe
    }

    pub fn send(&mut self, bytes: &[u8], eof: bool) -> Delivery {
        if self.pipe.is_none() || self.ending {
            return Delivery::Closed;
        }
        if self.queue.len() + bytes.len() > MAX_INPUT_BYTES {
            return Delivery::Full;
        }
        self.queue.extend(bytes);
        self.ending = eof;
        if self.flush() { Delivery::Accepted } else { Delivery::Closed }
    }

    /// The pipe, while there is something to write to it.
    pub fn pending(&self) -> Option<&OwnedFd> {
        self.pipe.as_ref().filter(|_| !self.queue.is_empty())
    }

    /// Writes what fits. Returns false if the job has closed its input.
    pub fn flush(&mut self) -> bool {
        while let Some(pipe) = self.pending() {
            match rustix::io::write(pipe, self.queue.as_slices().0) {
                Ok(written) => drop(self.queue.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => return true,
                Err(_) => {
                    *self = Self::default();
                    return false;
                }
            }
        }
        if self.ending {
            *self = Self::default();
        }
        true
    }
}
