//! The part of the engine that follows a workspace's files, for all of its sessions.
//!
//! It looks at what has changed whenever a call begins or ends. Nothing depends on it staying alive: the next
//! caller starts another, and the calls and jobs that it leaves are told that their changes are unknown.

mod account;
mod answers;
mod attribution;
mod live_jobs;

use std::collections::HashSet;
use std::io;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::PollFlags;
use stockade_changes::{Bounds, Head, Snapshot};
use stockade_journal::{ChangeLog, History, Session, Uncovered};
use stockade_policy::ErrorCode;
use stockade_sandbox::sys::{self, Channel, Poll, Signals};

use account::Account;
use attribution::Claim;
use live_jobs::LiveJobs;

use crate::activity::Activity;
use crate::client::writer::Writer;
use crate::protocol::{Ask, Identity, Reply};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// Events gather for this long, so that a busy build does not wake us for each.
const EVENT_PAUSE: Duration = Duration::from_millis(10);
/// A call that lasts this long is noted on disk, in case we and its caller are both killed.
const LONG_CALL: Duration = Duration::from_millis(200);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);
/// Copies that may be garbage are swept once they come to this much, and at the end.
const SWEEP_AFTER_BYTES: u64 = 256 << 20;

struct Tracker {
    listener: UnixListener,
    signals: Signals,
    /// Any of the workspace's.
    session: Session,
    history: History,
    snapshot: Snapshot,
    identity: Identity,
    callers: Vec<Caller>,
    jobs: LiveJobs,
    /// Where git's HEAD was at the latest look.
    head: Option<Head>,
    packed_head: Option<(Head, SystemTime)>,
    /// Who has been told what is left out, and under which limits.
    told: HashSet<String>,
    last_hidden: Vec<PathBuf>,
    activity: Activity,
}

struct Caller {
    channel: Channel,
    role: Role,
    /// It has had its answer, and keeps the connection for a later call.
    is_resting: bool,
}

enum Role {
    Idle,
    Call(Box<OpenCall>),
    Writer(Claim),
}

struct OpenCall {
    account: Account,
    since: Instant,
    /// Its job is listed among those that are followed.
    is_noted: bool,
}

enum Source {
    Signal,
    Listener,
    Caller(usize),
    Jobs,
    Events,
}

impl Caller {
    fn new(channel: Channel) -> Self {
        Self { channel, role: Role::Idle, is_resting: false }
    }

    fn wants_progress(&self) -> bool {
        let has_asked = || rustix::io::ioctl_fionread(&self.channel).is_ok_and(|unread| unread > 0);
        !self.channel.has_backlog() && (!self.is_resting || has_asked())
    }

    fn account(&self) -> Option<&Account> {
        if let Role::Call(call) = &self.role { Some(&call.account) } else { None }
    }

    fn account_mut(&mut self) -> Option<&mut Account> {
        if let Role::Call(call) = &mut self.role { Some(&mut call.account) } else { None }
    }
}

/// Returns when the engine is to exit.
pub(crate) fn serve(
    listener: UnixListener,
    signals: Signals,
    session: Session,
    history: History,
    activity: Activity,
) -> io::Result<()> {
    session.or_log("watch the history's folder", history.signal_removals());
    let snapshot = Snapshot::new(
        session.workspace.clone(),
        session.overlays.clone(),
        history.blobs(),
        &history.snapshot_file(),
        Bounds::default(),
    );
    let mut tracker = Tracker {
        listener,
        signals,
        session,
        history,
        snapshot,
        identity: Identity::own(),
        callers: Vec::new(),
        jobs: LiveJobs::new()?,
        head: None,
        packed_head: None,
        told: HashSet::new(),
        last_hidden: Vec::new(),
        activity,
    };
    tracker.take_over()?;
    tracker.serve()
}

impl Tracker {
    /// Admits what the tracker before this one has missed, and goes on following the jobs that still live.
    fn take_over(&mut self) -> io::Result<()> {
        for job in self.history.followed().all()? {
            let session = match self.session.sibling(&job.session) {
                Err(dropped) if dropped.code == ErrorCode::NotFound => {
                    self.history.followed().forget(&job.session, job.job_id);
                    continue;
                }
                opened => opened.map_err(io::Error::other)?,
            };
            ChangeLog::of(&session)
                .note_uncovered(Uncovered { between_calls: true, ..Uncovered::new(&job.origin(), None) });
            if !job
                .call
                .as_ref()
                .is_some_and(|call| self.jobs.adopt(&session, &job.session, job.job_id, call))
            {
                self.history.followed().forget(&job.session, job.job_id);
            }
        }
        if !self.jobs.is_empty() {
            self.settle();
        }
        Ok(())
    }

    fn serve(&mut self) -> io::Result<()> {
        let mut quiet_until = Instant::now();
        loop {
            let is_unused =
                self.jobs.is_empty() && self.callers.iter().all(|caller| matches!(caller.role, Role::Idle));
            let idle_at = Some(self.activity.idle_at()).filter(|_| is_unused);
            if idle_at.is_some_and(|at| Instant::now() >= at) {
                self.tidy(1);
                return self.save();
            }
            let pause = Some(quiet_until).filter(|&until| until > Instant::now());
            let retry = self.jobs.has_unheard().then(|| Instant::now() + RECONNECT_AFTER);
            let deadline = [pause, idle_at, retry, self.note_long_calls()].into_iter().flatten().min();
            let sources = self.wait(deadline, pause.is_none())?;
            if sources.iter().any(|source| matches!(source, Source::Signal)) {
                while self.signals.take().is_some() {}
                // The state folder is being deleted, and storing anything would only make it anew.
                if self.history.is_being_deleted() {
                    return Ok(());
                }
            }
            let has_ended = sources.iter().any(|source| matches!(source, Source::Jobs));
            let ended = if has_ended { self.jobs.ended()? } else { Vec::new() };
            if !ended.is_empty() || retry.is_some() {
                self.settle();
                self.jobs.remove(&ended, &self.session, &self.history);
            }
            // Backwards, so that removing one moves none that is yet to be served.
            for source in sources.into_iter().rev() {
                match source {
                    Source::Listener => self.callers.extend(sys::accept(&self.listener).map(Caller::new)),
                    Source::Caller(index) if !self.hear(index) => return self.save(),
                    Source::Caller(_) | Source::Jobs | Source::Signal => {}
                    Source::Events
                        if is_unused
                            && !self.session.overlays.are_in_image()
                            && !self.session.workspace.exists() =>
                    {
                        return Ok(());
                    }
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
        poll.readable(&self.listener, Source::Listener).readable(&self.signals, Source::Signal);
        for (index, Caller { channel, .. }) in self.callers.iter().enumerate() {
            let flags = if channel.has_backlog() { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
            poll.on(channel, flags, Source::Caller(index));
        }
        poll.readable(&self.jobs, Source::Jobs);
        poll.wait(deadline)
    }

    /// Returns when the next open call becomes a long one.
    fn note_long_calls(&mut self) -> Option<Instant> {
        let mut next = None;
        for index in 0..self.callers.len() {
            let Role::Call(call) = &mut self.callers[index].role else { continue };
            let due = call.since + LONG_CALL;
            match call.account.job() {
                (_, Some(_)) if !call.is_noted && Instant::now() < due => {
                    next = next.into_iter().chain([due]).min()
                }
                (session, Some(id)) if !call.is_noted && !self.jobs.has(session, id) => {
                    call.is_noted = true;
                    self.callers[index].account().inspect(|account| self.note_followed(account));
                }
                _ => {}
            }
        }
        next
    }

    fn note_followed(&self, account: &Account) {
        if let (session, Some(id)) = account.job()
            && let Err(error) = self.history.followed().note(session, id, &account.call)
        {
            self.session.log(format_args!("job {id} of {session} could not be noted as followed: {error}"));
        }
    }

    /// Whether nothing is under way, and all callers are the same process as this one.
    fn serves_only(&self, index: usize) -> bool {
        let process = |caller: &Caller| sys::peer_process(&caller.channel).ok();
        let is_its = |caller: &Caller| {
            matches!(caller.role, Role::Idle) && process(caller) == process(&self.callers[index])
        };
        self.jobs.is_empty() && self.callers.iter().all(is_its)
    }

    /// Returns false if the engine is to exit, as for a caller of another version, which will start its own.
    fn hear(&mut self, index: usize) -> bool {
        self.activity.note();
        // A caller that has gone shows when it is next read from.
        let _ = self.callers[index].channel.flush();
        loop {
            match self.callers[index].channel.try_receive::<(Identity, Ask)>() {
                Ok(None) => return true,
                Ok(Some((_, Ask::Leave))) if self.serves_only(index) => {
                    self.tidy(1);
                    return false;
                }
                Ok(Some((identity, ask))) if identity == self.identity => {
                    self.callers[index].is_resting = false;
                    let is_first_look = !self.snapshot.is_taken();
                    if let Some(tracked) = self.answer(index, ask) {
                        let _ = self.callers[index].channel.post(&Reply::Done(tracked.into()));
                    }
                    if matches!(self.callers[index].role, Role::Idle) {
                        self.callers[index].is_resting = true;
                        self.tidy(SWEEP_AFTER_BYTES);
                    }
                    if is_first_look && let Err(error) = self.save() {
                        self.session.log(format_args!("the snapshot could not be saved: {error}"));
                    }
                }
                Err(error) if error.kind() != io::ErrorKind::InvalidData => {
                    let was_writing = matches!(self.callers[index].role, Role::Writer(_));
                    self.end(index, false);
                    if was_writing && self.session.fork.is_none() {
                        self.take_write_back();
                    }
                    self.callers.remove(index);
                    self.tidy(SWEEP_AFTER_BYTES);
                    return true;
                }
                Ok(Some(_)) | Err(_) => return false,
            }
        }
    }

    /// In a thread, since that has to ask this one. Should it fail, the next call does it.
    fn take_write_back(&self) {
        if let Ok(session) = self.session.try_clone() {
            let _ = std::thread::Builder::new().spawn(move || Writer::take_back_unasked(&session));
        }
    }

    /// Looks, and completes the change that is no call's, if there is one.
    fn settle(&mut self) {
        self.look();
        self.close_between_calls();
    }

    /// Without a snapshot there is no call to mislead, and no policy to take one by.
    fn settle_if_taken(&mut self) {
        if self.snapshot.is_taken() {
            self.settle();
        }
    }

    fn close_between_calls(&mut self) {
        if let Some(account) = self.jobs.newest().filter(|account| !account.is_blank()) {
            account.close(&self.session, self.head.as_ref(), Vec::new());
        }
    }

    fn look(&mut self) {
        let hidden = self.hidden();
        let mut next_report = Instant::now() + PROGRESS_INTERVAL;
        let mut findings = self.snapshot.look(&hidden, &mut |scanned| {
            if Instant::now() >= next_report {
                // Those who queue behind this look must know that we are alive, too.
                self.callers.extend(sys::accept(&self.listener).map(Caller::new));
                for caller in self.callers.iter_mut().filter(|caller| caller.wants_progress()) {
                    let _ = caller.channel.post(&Reply::Progress(scanned));
                }
                next_report = Instant::now() + PROGRESS_INTERVAL;
            }
        });
        let head = std::mem::replace(
            &mut self.head,
            Head::read(&self.session.overlays, &self.session.workspace, &mut self.packed_head),
        );
        self.set_claimed_aside(&mut findings);
        self.attribute(findings, head.as_ref());
    }

    fn save(&mut self) -> io::Result<()> {
        if self.snapshot.is_unsaved() { self.snapshot.save(&self.history.snapshot_file()) } else { Ok(()) }
    }

    fn tidy(&mut self, least_garbage: u64) {
        if self.snapshot.released() >= least_garbage || self.history.wants_sweep() {
            self.sweep();
        }
    }

    fn sweep(&mut self) -> u64 {
        if let Err(error) = self.save() {
            self.session
                .log(format_args!("no copies were swept, since the snapshot could not be saved: {error}"));
            return 0;
        }
        let unstored = self.callers.iter().filter_map(|caller| match &caller.role {
            Role::Call(call) => Some(&call.account.entries),
            Role::Writer(claim) => Some(&claim.found),
            Role::Idle => None,
        });
        let open = unstored
            .chain(self.jobs.accounts().map(|account| &account.entries))
            .flat_map(|entries| entries.blobs());
        let freed = self.history.sweep(open.chain(self.snapshot.blobs()));
        freed.inspect(|_| self.snapshot.forget_released());
        freed.unwrap_or(0)
    }
}
