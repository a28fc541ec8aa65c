//! Asks the workspace's tracker what a call has changed, starting it if there is none.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Instant;

use stockade_changes::Scanned;
use stockade_sandbox::sys::Channel;

use super::launcher::PATIENCE;
use crate::state::History;
use crate::tracker::protocol::{Ask, Call, Reply, Tracked, identity};
use crate::{Session, daemon, tracker};

/// A tracker can exit just as it is called.
const ATTEMPTS: usize = 5;

/// Hears how a long look is going, and returns whether to go on waiting for it.
pub type OnScan<'a> = &'a dyn Fn(Scanned) -> bool;

/// An open call or claim. Dropping it ends that too, and a call's changes are still stored.
#[derive(Debug)]
pub struct Tracking {
    channel: Channel,
    identity: String,
    is_ending: bool,
}

impl Session {
    /// What changes from here on is this call's. Giving up in `on_scan` is the error `Interrupted`.
    pub fn track(&self, program: &Path, call: &Call, on_scan: OnScan<'_>) -> io::Result<Tracking> {
        let history = self.history().map_err(io::Error::other)?;
        let begin = || {
            let mut tracking =
                Tracking::connect(&history)?.map_or_else(|| self.start_tracker(program, &history), Ok)?;
            match tracking
                .ask(Ask::Begin(self.name.as_str().into(), call.clone().into()), on_scan)?
                .notes
                .pop()
            {
                Some(problem) => Err(io::Error::other(problem)),
                None => Ok(tracking),
            }
        };
        let has_left = |error: &io::Error| {
            matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe)
        };
        (1..ATTEMPTS)
            .fold(begin(), |begun, _| if begun.as_ref().is_err_and(has_left) { begin() } else { begun })
    }

    fn start_tracker(&self, program: &Path, history: &History) -> io::Result<Tracking> {
        // A file tool that has found no tracker must finish before one starts.
        let _writes = history.lock_writes()?;
        if let Some(tracking) = Tracking::connect(history)? {
            return Ok(tracking);
        }
        let listener = history.listen()?;
        let tracking = Tracking::connect(history)?.ok_or(io::ErrorKind::NotConnected)?;
        daemon::spawn(program, tracker::NAME, &self.as_arguments(), listener)?.finish().map(|()| tracking)
    }
}

impl Tracking {
    pub(crate) fn connect(history: &History) -> io::Result<Option<Self>> {
        Ok(history.connect()?.map(|stream| Self {
            channel: Channel::new(stream),
            identity: identity(),
            is_ending: false,
        }))
    }

    /// Has a tracker, if one runs, store what it has seen so far and then pass over these paths.
    pub(crate) fn claim(history: &History, paths: Vec<OsString>) -> Option<Self> {
        let mut tracking = Self::connect(history).ok()??;
        tracking.ask(Ask::Claim(paths), &|_| true).ok().map(|_| tracking)
    }

    pub fn started(&mut self, job_id: u64) {
        let _ = self.channel.send(&(&self.identity, Ask::Started(job_id)));
    }

    /// Lets the tracker look while the caller does something else. [`Self::end`] then takes its answer.
    pub fn start_ending(&mut self) {
        self.is_ending = self.is_ending || self.channel.send(&(&self.identity, Ask::End)).is_ok();
    }

    pub fn end(mut self, on_scan: OnScan<'_>) -> io::Result<Tracked> {
        if self.is_ending { self.answer(on_scan) } else { self.ask(Ask::End, on_scan) }
    }

    pub(crate) fn ask(&mut self, ask: Ask, on_scan: OnScan<'_>) -> io::Result<Tracked> {
        self.channel.send(&(&self.identity, ask))?;
        self.answer(on_scan)
    }

    fn answer(&mut self, on_scan: OnScan<'_>) -> io::Result<Tracked> {
        loop {
            match self.channel.receive(Some(Instant::now() + PATIENCE))? {
                Reply::Done(tracked) => return Ok(*tracked),
                Reply::Progress(scanned) if on_scan(scanned) => {}
                Reply::Progress(_) => return Err(io::ErrorKind::Interrupted.into()),
            }
        }
    }
}
