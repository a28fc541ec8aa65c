//! A stream that keeps pouring gets a large pipe, and a way to disk that saves copying it twice.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_getpipe_size, fcntl_setpipe_size, pipe_with, splice};

/// This much output without a lull is a flood.
const BEGINS_AT: usize = 4 << 20;
const LULL: Duration = Duration::from_millis(100);
/// The most that an ordinary user may ask for by default.
const PIPE_SIZE: usize = 1 << 20;
/// A few large writes cost less than many small ones, and the job has no reader to wake meanwhile.
const GATHERING: Duration = Duration::from_micros(400);

#[derive(Default)]
pub(super) struct Flood {
    /// The bytes since the last lull, and when the latest came.
    burst: Option<(usize, Instant)>,
    relay: Option<Relay>,
}

/// Splicing into a file keeps the pipe locked, so output first moves to one that the job does not wait for.
struct Relay {
    outlet: OwnedFd,
    inlet: OwnedFd,
    former_pipe_size: usize,
}

impl Flood {
    pub fn count(&mut self, pipe: &OwnedFd, bytes: usize) {
        let before = self.burst.filter(|(_, latest)| latest.elapsed() < LULL).map_or(0, |(sum, _)| sum);
        let sum = before.saturating_add(bytes);
        self.burst = Some((sum, Instant::now()));
        if self.relay.is_none() && (before + 1..=sum).contains(&BEGINS_AT) {
            // Without room for larger pipes, the output is read like any other.
            self.relay = Relay::behind(pipe).ok();
        }
    }

    /// Moves what the pipe holds into the relay. Returns where it now is, and its length.
    pub fn divert(&self, pipe: &OwnedFd) -> Option<(&OwnedFd, usize)> {
        let relay = self.relay.as_ref()?;
        if rustix::io::ioctl_fionread(pipe).ok()? < PIPE_SIZE as u64 / 4 {
            std::thread::sleep(GATHERING);
        }
        let length = splice(pipe, None, &relay.inlet, None, PIPE_SIZE, SpliceFlags::NONBLOCK).ok()?;
        (length > 0).then_some((&relay.outlet, length))
    }

    pub fn ends_at(&self) -> Option<Instant> {
        self.relay.as_ref().and(self.burst).map(|(_, latest)| latest + LULL)
    }

    /// Gives the pipes' memory back after a lull: it is rationed for each user.
    pub fn end_if_over(&mut self, pipe: &OwnedFd) {
        if self.ends_at().is_some_and(|at| at <= Instant::now())
            && let Some(relay) = &self.relay
            // A pipe that is too full to shrink shows that it was the supervisor which paused.
            && fcntl_setpipe_size(pipe, relay.former_pipe_size) != Err(Errno::BUSY)
        {
            self.relay = None;
        }
    }
}

impl Relay {
    fn behind(pipe: &OwnedFd) -> rustix::io::Result<Self> {
        let former_pipe_size = fcntl_getpipe_size(pipe)?;
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        fcntl_setpipe_size(&inlet, PIPE_SIZE)?;
        fcntl_setpipe_size(pipe, PIPE_SIZE)?;
        Ok(Self { outlet, inlet, former_pipe_size })
    }
}
