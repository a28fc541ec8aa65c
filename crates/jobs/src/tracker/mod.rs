//! The process that follows a workspace's files, for all of its sessions.
//!
//! It looks at what has changed whenever a call begins or ends. Nothing depends on it staying alive: the next
//! caller starts another, and a call that it leaves is told that its changes are unknown.

mod account;
mod attribution;
pub(crate) mod protocol;

use std::collections::BTreeSet;
use std::ffi::{CStr, OsString};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::Signal;
use stockade_changes::{Bounds, Snapshot};
use stockade_sandbox::sys::{Channel, Poll, Signals};

use crate::state::History;
use crate::{Record, Session, daemon};
use account::Account;
use protocol::{Ask, Reply, Tracked};

/// The `argv[0]` that makes a program a tracker. The state folder, the workspace and a session follow.
pub(crate) const NAME: &CStr = c"stockade-track";
const IDLE_LIFE: Duration = Duration::from_secs(60);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// Events gather for this long, so that a busy build does not wake us for each.
const EVENT_PAUSE: Duration = Duration::from_millis(10);
/// Copies that may be garbage are swept once they come to this much, and at the end.
const SWEEP_AFTER_BYTES: u64 = 256 << 20;

struct Tracker {
    listener: UnixListener,
    /// Any of the workspace's.
    session: Session,
    history: History,
    snapshot: Snapshot,
    identity: String,
    callers: Vec<Caller>,
    jobs: Vec<LiveJob>,
    last_hidden: Vec<PathBuf>,
    last_used: Instant,
}

struct Caller {
    channel: Channel,
    role: Role,
}

enum Role {
    Idle,
    Call(Box<Account>, Instant),
    /// A file tool, with the paths that it has claimed.
    Writer(BTreeSet<PathBuf>),
}

/// One that has outlived its call.
struct LiveJob {
    account: Account,
    /// Hangs up when the job is over.
    supervisor: UnixStream,
}

enum Source {
    Listener,
    Caller(usize),
    Job(usize),
    Events,
}

impl Caller {
    fn new(channel: Channel) -> Self {
        Self { channel, role: Role::Idle }
    }

    fn account(&self) -> Option<&Account> {
        if let Role::Call(account, _) = &self.role { Some(account) } else { None }
    }
}

pub(crate) fn main(arguments: &[OsString]) -> io::Result<()> {
    let listener = daemon::detach(NAME)?;
    let _never_fatal = Signals::catch(&[Signal::XFSZ])?;
    let session = Session::from_arguments(arguments)?;
    let history = session.history().map_err(io::Error::other)?;
    let _alone = history.become_tracker()?;
    let snapshot = Snapshot::new(
        session.workspace.clone(),
        history.blobs(),
        &history.snapshot_file(),
        Bounds::default(),
    );
    let mut tracker = Tracker {
        listener,
        session,
        history,
        snapshot,
        identity: protocol::identity(),
        callers: Vec::new(),
        jobs: Vec::new(),
        last_hidden: Vec::new(),
        last_used: Instant::now(),
    };
    tracker.serve()
}

impl Tracker {
    fn serve(&mut self) -> io::Result<()> {
        let mut quiet_until = Instant::now();
        loop {
            let is_unused = self.callers.is_empty() && self.jobs.is_empty();
            let idle_at = Some(self.last_used + IDLE_LIFE).filter(|_| is_unused);
            if idle_at.is_some_and(|at| Instant::now() >= at) {
                self.tidy(1);
                return self.save();
            }
            let pause = Some(quiet_until).filter(|&until| until > Instant::now());
            // Backwards, so that removing one moves none that is yet to be served.
            for source in self.wait(pause.or(idle_at), pause.is_none())?.into_iter().rev() {
                match source {
                    Source::Listener => self.callers.extend(daemon::accept(&self.listener).map(Caller::new)),
                    Source::Caller(index) if !self.hear(index) => return self.save(),
                    Source::Caller(_) => {}
                    Source::Job(index) => {
                        self.settle();
                        self.jobs.remove(index);
                    }
                    Source::Events if is_unused && !self.session.workspace.exists() => return Ok(()),
                    Source::Events => {
                        self.snapshot.drain();
                        quiet_until = Instant::now() + EVENT_PAUSE;
                    }
                }
            }
        }
    }

    fn wait(&self, deadline: Option<Instant>, wants_events: bool) -> io::Result<Vec<Source>> {
        let events = self.snapshot.events().filter(|_| wants_events);
        let mut poll = Poll::default();
        events.iter().for_each(|events| _ = poll.readable(events, Source::Events));
        poll.readable(&self.listener, Source::Listener);
        for (index, Caller { channel, .. }) in self.callers.iter().enumerate() {
            let flags = if channel.has_backlog() { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
            poll.on(channel, flags, Source::Caller(index));
        }
        for (index, job) in self.jobs.iter().enumerate() {
            poll.on(&job.supervisor, PollFlags::RDHUP, Source::Job(index));
        }
        poll.wait(deadline)
    }

    /// Returns false on meeting a caller of another version, which will start its own tracker.
    fn hear(&mut self, index: usize) -> bool {
        self.last_used = Instant::now();
        let _ = self.callers[index].channel.flush();
        loop {
            match self.callers[index].channel.try_receive::<(String, Ask)>() {
                Ok(None) => return true,
                Ok(Some((identity, ask))) if identity == self.identity => {
                    let is_first_look = !self.snapshot.is_taken();
                    if let Some(tracked) = self.answer(index, ask) {
                        let _ = self.callers[index].channel.post(&Reply::Done(tracked.into()));
                    }
                    if is_first_look {
                        let _ = self.save();
                    }
                }
                Err(error) if error.kind() != io::ErrorKind::InvalidData => {
                    self.end(index);
                    self.callers.remove(index);
                    self.tidy(SWEEP_AFTER_BYTES);
                    return true;
                }
                Ok(Some(_)) | Err(_) => return false,
            }
        }
    }

    fn answer(&mut self, index: usize, ask: Ask) -> Option<Tracked> {
        let mut tracked = Tracked::default();
        match ask {
            Ask::Begin(name, call) => {
                self.last_hidden.clone_from(&call.hidden);
                self.settle();
                match self.session.sibling(&name) {
                    Ok(_) if self.snapshot.is_behind() => tracked
                        .notes
                        .push("there were too few descriptors or too little memory for a snapshot".into()),
                    Ok(session) => {
                        self.callers[index].role =
                            Role::Call(Account::new(session, *call).into(), Instant::now())
                    }
                    Err(refusal) => tracked.notes.push(refusal.message),
                }
            }
            Ask::Started(id) => {
                if let Role::Call(account, _) = &mut self.callers[index].role {
                    account.call.job_id = Some(id);
                }
                return None;
            }
            // Without a snapshot there is no call to mislead, and no policy to take one by.
            Ask::Claim(paths) => {
                if self.snapshot.is_taken() {
                    self.settle();
                }
                self.callers[index].role = Role::Writer(paths.into_iter().map(PathBuf::from).collect());
            }
            Ask::End => tracked = self.end(index),
            Ask::Sweep => tracked.freed = self.sweep(),
        }
        Some(tracked)
    }

    fn end(&mut self, index: usize) -> Tracked {
        if !matches!(self.callers[index].role, Role::Idle) && self.snapshot.is_taken() {
            self.settle();
        }
        let Role::Call(mut account, _) = std::mem::replace(&mut self.callers[index].role, Role::Idle) else {
            return Tracked::default();
        };
        let tracked = account.close(false, self.snapshot.blind_spots());
        let is_known = |job: &LiveJob| {
            (&job.account.session.name, job.account.call.job_id)
                == (&account.session.name, account.call.job_id)
        };
        // A supervisor outlives its job by a moment.
        let connect = |id| {
            let folder = account.session.job_folder(id).ok()??;
            folder.record().ok()?.filter(Record::is_live).and_then(|_| folder.connect().ok()?)
        };
        if !self.jobs.iter().any(is_known)
            && let Some(supervisor) = account.call.job_id.and_then(connect)
        {
            self.jobs.push(LiveJob { account: *account, supervisor });
        }
        tracked
    }

    fn settle(&mut self) {
        let hidden = self.hidden();
        let mut next_report = Instant::now() + PROGRESS_INTERVAL;
        let findings = self.snapshot.look(&hidden, &mut |scanned| {
            if Instant::now() >= next_report {
                // Those who queue behind this look must know that we are alive, too.
                self.callers.extend(daemon::accept(&self.listener).map(Caller::new));
                for caller in self.callers.iter_mut().filter(|caller| !caller.channel.has_backlog()) {
                    let _ = caller.channel.post(&Reply::Progress(scanned));
                }
                next_report = Instant::now() + PROGRESS_INTERVAL;
            }
        });
        self.attribute(findings);
    }

    fn save(&mut self) -> io::Result<()> {
        if self.snapshot.is_unsaved { self.snapshot.save(&self.history.snapshot_file()) } else { Ok(()) }
    }

    fn tidy(&mut self, least_garbage: u64) {
        if self.snapshot.released >= least_garbage || self.history.wants_sweep() {
            self.sweep();
        }
    }

    fn sweep(&mut self) -> u64 {
        if self.save().is_err() {
            self.snapshot.is_unsaved = true;
            return 0;
        }
        let open = self.callers.iter().filter_map(Caller::account).flat_map(Account::blobs);
        let freed = self.history.sweep(open.chain(self.snapshot.blobs()));
        self.snapshot.released *= u64::from(freed.is_none());
        freed.unwrap_or(0)
    }
}
