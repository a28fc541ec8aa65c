//! Asks the workspace's tracker what a call has changed, starting it if there is none.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use stockade_changes::{Origin, Scanned};
use stockade_jobs::Job;
use stockade_journal::{ChangeLog, History, Session, TrackedCall, Uncovered};
use stockade_sandbox::daemon;
use stockade_sandbox::sys::Channel;

use crate::process;
use crate::protocol::{Ask, Freshness, Identity, Reply, Tracked};

/// How long the tracker may stay silent.
const MAX_SILENCE: Duration = Duration::from_secs(20);
/// A tracker can exit just as it is called.
const ATTEMPTS: usize = 5;

/// Hears how a long look is going, and returns whether to go on waiting for it.
pub type OnScan<'a> = &'a dyn Fn(Scanned) -> bool;

/// An open call or claim. Dropping it ends that too, and a call's changes are still stored.
#[derive(Debug)]
pub struct Tracking {
    channel: Channel,
    identity: Identity,
    is_ending: bool,
    /// Where the connection goes once the call has ended.
    keep_in: Option<KeptConnection>,
}

/// Holds a connection to the tracker between calls. Its clones share that.
#[derive(Debug, Clone, Default)]
pub struct KeptConnection(Arc<Mutex<Option<Channel>>>);

impl KeptConnection {
    fn slot(&self) -> MutexGuard<'_, Option<Channel>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A session's way to its workspace's tracker.
#[derive(Debug, Clone, Copy)]
pub struct TrackerClient<'a> {
    session: &'a Session,
    program: &'a Path,
    kept: Option<&'a KeptConnection>,
}

impl<'a> TrackerClient<'a> {
    /// `program`'s `main` starts with [`crate::run_keeper_if_asked`].
    pub fn new(session: &'a Session, program: &'a Path) -> Self {
        Self { session, program, kept: None }
    }

    #[must_use]
    pub fn reusing(self, kept: &'a KeptConnection) -> Self {
        Self { kept: Some(kept), ..self }
    }

    /// What changes from here on is this call's. Giving up in `on_scan` is the error `Interrupted`.
    pub fn track(&self, call: &TrackedCall, on_scan: OnScan<'_>) -> io::Result<Tracking> {
        let begin = || Ask::Begin(self.session.name().into(), call.clone().into());
        let (tracking, mut tracked) = self.ask_tracker(begin, on_scan)?;
        tracked.notes.pop().map_or(Ok(tracking), |problem| Err(io::Error::other(problem)))
    }

    /// Starts the engine if none runs, for a call that is not tracked.
    pub fn start_engine(&self) -> io::Result<()> {
        self.connect_or_start().map(drop)
    }

    /// Has the engine exit now rather than in a minute, unless another process has a use for it.
    pub fn dismiss_engine(&self) -> io::Result<()> {
        let history = History::open(self.session).map_err(io::Error::other)?;
        match Tracking::connect(&history)?.map(|mut tracking| tracking.ask(Ask::Leave, &|_| true)) {
            Some(Err(error)) if !has_left(&error) => Err(error),
            _ => Ok(()),
        }
    }

    /// What undo leaves out of the workspace. It takes the snapshot, if there is none yet.
    pub fn survey(&self, hidden: &[PathBuf]) -> io::Result<Vec<String>> {
        Ok(self.ask_tracker(|| Ask::Survey(hidden.into()), &|_| true)?.1.left_out)
    }

    /// Brings the stored history up to now. With no tracker it is, unless one has died while it followed a job.
    pub fn refresh_history(&self, freshness: Freshness) -> io::Result<()> {
        let history = History::open(self.session).map_err(io::Error::other)?;
        match Tracking::connect(&history)?.map(|mut tracking| tracking.ask(Ask::Store(freshness), &|_| true))
        {
            Some(Err(error)) if !has_left(&error) => Err(error),
            Some(Err(_)) | None if !history.followed().all()?.is_empty() => {
                self.ask_tracker(|| Ask::Store(freshness), &|_| true).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn ask_tracker(&self, ask: impl Fn() -> Ask, on_scan: OnScan<'_>) -> io::Result<(Tracking, Tracked)> {
        let attempt = || {
            let kept = self.kept.and_then(|kept| kept.slot().take());
            let mut tracking = kept.map(Tracking::new).map_or_else(|| self.connect_or_start(), Ok)?;
            tracking.keep_in = self.kept.cloned();
            tracking.ask(ask(), on_scan).map(|tracked| (tracking, tracked))
        };
        (1..ATTEMPTS)
            .fold(attempt(), |asked, _| if asked.as_ref().is_err_and(has_left) { attempt() } else { asked })
    }

    fn connect_or_start(&self) -> io::Result<Tracking> {
        let history = History::open(self.session).map_err(io::Error::other)?;
        Tracking::connect(&history)?.map_or_else(|| self.start_tracker(&history), Ok)
    }

    fn start_tracker(&self, history: &History) -> io::Result<Tracking> {
        // A file tool that has found no tracker must finish before one starts.
        let _writes = history.lock_writes()?;
        if let Some(tracking) = Tracking::connect(history)? {
            return Ok(tracking);
        }
        let listener = history.listen()?;
        let tracking = Tracking::connect(history)?.ok_or(io::ErrorKind::NotConnected)?;
        daemon::spawn(self.program, process::NAME, &self.session.as_arguments(), listener)?
            .finish()
            .map(|()| tracking)
    }
}

/// For a call whose tracking has failed. If its job lives on, the next tracker is to follow it.
pub fn note_untracked(session: &Session, origin: &Origin, call: Option<&TrackedCall>) {
    ChangeLog::of(session).note_uncovered(Uncovered::new(origin, None));
    let Some((id, history)) = origin.job_id.zip(History::open(session).ok()) else { return };
    if !Job::open(session, id).is_ok_and(|job| job.is_live()) {
        history.followed().forget(session.name(), id);
    } else if let Some(call) = call {
        let call = TrackedCall { origin: origin.clone(), ..call.clone() };
        session.or_log(
            format_args!("note job {id} as followed"),
            history.followed().note(session.name(), id, &call),
        );
    }
}

/// Has the history's tracker sweep it, if one runs. Returns the bytes freed.
pub fn sweep_by_tracker(history: &History) -> Option<u64> {
    let mut tracker = Tracking::connect(history).ok()??;
    Some(tracker.ask(Ask::Sweep, &|_| true).map_or(0, |tracked| tracked.freed))
}

fn has_left(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
    )
}

impl Tracking {
    fn new(channel: Channel) -> Self {
        Self { channel, identity: Identity::own(), is_ending: false, keep_in: None }
    }

    pub(crate) fn connect(history: &History) -> io::Result<Option<Self>> {
        Ok(history.connect()?.map(Channel::new).map(Self::new))
    }

    /// Has a tracker, if one runs, store what it has seen so far and then pass over these paths.
    pub(crate) fn claim(history: &History, paths: Vec<OsString>) -> io::Result<Option<Self>> {
        let Some(mut tracking) = Self::connect(history)? else { return Ok(None) };
        match tracking.ask(Ask::Claim(paths), &|_| true) {
            Err(error) if has_left(&error) => Ok(None),
            answer => answer.map(|_| Some(tracking)),
        }
    }

    /// A tracker that has gone shows when the call ends.
    pub fn started(&mut self, job_id: u64) {
        let _ = self.channel.send(&(&self.identity, Ask::Started(job_id)));
    }

    /// For a job that is over. Lets the tracker look while the caller does something else. [`Self::end`] then takes its answer.
    pub fn start_ending(&mut self) {
        self.is_ending = self.is_ending || self.channel.send(&(&self.identity, Ask::EndWithJob)).is_ok();
    }

    pub fn end(mut self, on_scan: OnScan<'_>) -> io::Result<Tracked> {
        let tracked = if self.is_ending { self.answer(on_scan) } else { self.ask(Ask::End, on_scan) }?;
        if let Some(kept) = self.keep_in {
            *kept.slot() = Some(self.channel);
        }
        Ok(tracked)
    }

    pub(crate) fn ask(&mut self, ask: Ask, on_scan: OnScan<'_>) -> io::Result<Tracked> {
        self.channel.send(&(&self.identity, ask))?;
        self.answer(on_scan)
    }

    fn answer(&mut self, on_scan: OnScan<'_>) -> io::Result<Tracked> {
        loop {
            match self.channel.receive(Some(Instant::now() + MAX_SILENCE))? {
                Reply::Done(tracked) => return Ok(*tracked),
                Reply::Progress(scanned) if on_scan(scanned) => {}
                Reply::Progress(_) => return Err(io::ErrorKind::Interrupted.into()),
            }
        }
    }
}
