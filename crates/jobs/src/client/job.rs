//! A handle on a job, which any process can hold.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use serde_bytes::ByteBuf;
use stockade_journal::{JobFolder, Record, Session, job_folder, unusable};
use stockade_output::{Log, Order, Replay, Size, Stream, Transcript};
use stockade_policy::{ErrorCode, Refusal};
use stockade_sandbox::sys::{Channel, Poll};

use crate::protocol::{ANSWER_TIME, Control, Update};
use crate::{Delivery, TerminalState};

/// Why [`Job::wait`] returned.
#[derive(Debug, PartialEq, Eq)]
pub enum Wake {
    /// The record may have changed.
    Record,
    /// The output has grown, as [`Job::wake_on_output`] asked to hear.
    Output,
    /// Output for the caller that passes its streams through, or has attached.
    Chunk(Stream, Vec<u8>),
    /// The job waits on its terminal, with this many bytes of output behind it.
    Prompt(u64),
    /// Whether one of the job's own processes listens.
    Port {
        is_own: bool,
    },
    /// The listener that was another job's has gone.
    PortClosed,
    Suspended,
    Deadline,
    Interrupted,
}

#[derive(Debug)]
pub struct Job {
    id: u64,
    /// An error here means that the job's outcome cannot be known.
    stored: Result<(JobFolder, Record), Refusal>,
    supervisor: Option<Channel>,
    /// Arrived while something else was being waited for.
    early: VecDeque<Wake>,
    delivery: Option<Delivery>,
    terminal: Option<Option<TerminalState>>,
    is_reviewed: bool,
    is_new: bool,
    whole_output: Option<[ByteBuf; 2]>,
}

fn load(session: &Session, id: u64) -> Result<(JobFolder, Record), Refusal> {
    let folder = job_folder(session, id).map_err(unusable)?.ok_or_else(|| not_found(id))?;
    let mut record = folder.record()?.ok_or_else(|| not_found(id))?;
    folder.note_damaged_output(&mut record);
    Ok((folder, record))
}

fn not_found(id: u64) -> Refusal {
    let message = format!(
        "Job {id} was not found: this session never had it, it finished and was pruned, or a power cut lost it. \
         list_commands (`stockade ps`) shows the session's jobs."
    );
    Refusal::new(ErrorCode::NotFound, message)
}

impl Job {
    fn new(id: u64, stored: Result<(JobFolder, Record), Refusal>) -> Self {
        Self {
            id,
            stored,
            supervisor: None,
            early: VecDeque::new(),
            delivery: None,
            terminal: None,
            is_reviewed: false,
            is_new: false,
            whole_output: None,
        }
    }

    pub(super) fn launched(session: &Session, id: u64, mut supervisor: Channel) -> Self {
        // The first record comes once `exec` has succeeded or failed.
        let first = supervisor.receive(Some(Instant::now() + ANSWER_TIME)).ok();
        let told =
            if let Some(Update::Record(json)) = &first { Record::parse(json.as_bytes()).ok() } else { None };
        let told = told.and_then(|record| Some((job_folder(session, id).ok()??, record)));
        let is_told = told.is_some();
        let stored = told.map_or_else(|| load(session, id), Ok);
        let mut job = Self { supervisor: Some(supervisor), is_new: true, ..Self::new(id, stored) };
        // The message about a program that cannot be started comes before that record.
        if let Some(update) = first.filter(|update| !is_told && !matches!(update, Update::Record(_))) {
            let wake = job.apply(update);
            job.early.extend(Some(wake).filter(|wake| *wake != Wake::Record));
            job.wait_aside(|job, _| job.has_outcome());
        }
        job
    }

    pub fn open(session: &Session, id: u64) -> Result<Self, Refusal> {
        Ok(Self::new(id, Ok(load(session, id)?)))
    }

    /// The job that a key has run before. Its record may have been pruned.
    pub fn repeated(session: &Session, id: u64) -> Self {
        Self::new(id, load(session, id))
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether this handle's launch started the job, as opposed to finding it by its key.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// The latest record seen, or why there is none.
    pub fn record(&self) -> Result<&Record, &Refusal> {
        self.stored.as_ref().map(|(_, record)| record)
    }

    pub fn is_live(&self) -> bool {
        self.record().is_ok_and(Record::is_live)
    }

    /// Whether the command itself has ended. What it left running may not have.
    pub fn has_outcome(&self) -> bool {
        !self.record().is_ok_and(|record| record.outcome.is_none())
    }

    pub fn logs(&self) -> io::Result<[Log; 2]> {
        let (folder, record) = self.stored.as_ref().map_err(|refusal| io::Error::other(refusal.clone()))?;
        match self.whole_output.as_ref().filter(|_| !record.is_live()) {
            Some([stdout, stderr]) => Ok(Log::whole([stdout, stderr])),
            None => folder.logs(record),
        }
    }

    pub fn transcript(&self) -> io::Result<Transcript> {
        let (folder, record) = self.stored.as_ref().map_err(|refusal| io::Error::other(refusal.clone()))?;
        Ok(Transcript::new(self.logs()?, Order::read(&folder.dir)?, record.terminal))
    }

    /// Lets `advance` move the cursors up to which output has been returned to a model.
    pub fn with_returned<T>(&self, advance: impl FnOnce(&mut [u64; 2]) -> T) -> T {
        match &self.stored {
            Ok((folder, _)) => folder.with_returned(advance),
            Err(_) => advance(&mut [0; 2]),
        }
    }

    /// Keeps the id of a change that no model has heard of, and returns the one that was kept.
    pub fn swap_unreported(&self, change_id: Option<u64>) -> Option<u64> {
        self.stored.as_ref().ok()?.0.swap_unreported(change_id)
    }

    /// Asks for the job to end. It has ended once it is no longer live.
    pub fn request_stop(&mut self) {
        self.send(&Control::Stop);
    }

    pub fn signal(&mut self, signal: i32) {
        self.send(&Control::Signal(signal));
    }

    pub fn close_stream(&mut self, stream: Stream) {
        self.send(&Control::CloseStream(stream));
    }

    /// Asks for one [`Wake::Output`] once both streams together are longer than `seen`.
    pub fn wake_on_output(&mut self, seen: u64) {
        self.send(&Control::WakeOnOutput(seen));
    }

    pub fn wake_on_prompt(&mut self) {
        self.send(&Control::WakeOnPrompt);
    }

    pub fn wake_on_port(&mut self, port: u16) {
        self.send(&Control::WakeOnPort(port));
    }

    pub fn send_input(&mut self, bytes: &[u8], eof: bool) -> Delivery {
        self.deliver(&Control::Input { bytes: ByteBuf::from(bytes), eof })
    }

    /// Takes the terminal over for a person. Its screen then arrives as [`Wake::Chunk`].
    pub fn attach(&mut self, size: Size) -> Delivery {
        self.deliver(&Control::Attach(size))
    }

    pub fn press(&mut self, keys: &[u8]) {
        self.send(&Control::Keys(ByteBuf::from(keys)));
    }

    pub fn resize(&mut self, size: Size) {
        self.send(&Control::Resize(size));
    }

    /// Brings the denials in a live job's record up to date.
    pub fn review(&mut self) {
        self.is_reviewed = false;
        if self.is_live() && self.send(&Control::Review) {
            self.wait_aside(|job, _| job.is_reviewed);
        }
    }

    /// The job's terminal as it is now, or as it was when the job ended.
    pub fn terminal(&mut self) -> Option<TerminalState> {
        self.record().ok()?.terminal?;
        if self.is_live() && self.send(&Control::Inspect) {
            self.wait_aside(|job, _| job.terminal.is_some());
        }
        let live = self.terminal.take().flatten();
        live.or_else(|| {
            Some(TerminalState { screen: self.stored.as_ref().ok()?.0.last_screen()?, is_waiting: false })
        })
    }

    /// Gives `replay` a view of the output as it is now.
    pub fn refresh(&self, replay: &mut Replay) -> io::Result<()> {
        let logs = self.logs()?;
        if let Ok((folder, _)) = &self.stored {
            replay.refresh(&folder.dir, logs);
        }
        Ok(())
    }

    fn deliver(&mut self, control: &Control) -> Delivery {
        if !self.is_live() || !self.send(control) {
            return Delivery::Closed;
        }
        self.wait_aside(|job, _| job.delivery.is_some());
        self.delivery.take().unwrap_or(if self.is_live() { Delivery::Unconfirmed } else { Delivery::Closed })
    }

    /// Waits for the next thing to happen. A job that is not live returns at once.
    pub fn wait(&mut self, deadline: Option<Instant>, interrupt: Option<BorrowedFd<'_>>) -> Wake {
        self.early.pop_front().unwrap_or_else(|| self.receive(deadline, interrupt))
    }

    /// Waits for an answer from the supervisor, and keeps everything else for [`Self::wait`].
    fn wait_aside(&mut self, is_answered: impl Fn(&Self, &Wake) -> bool) {
        let deadline = Instant::now() + ANSWER_TIME;
        loop {
            let wake = self.receive(Some(deadline), None);
            let is_over = is_answered(self, &wake) || wake == Wake::Deadline || self.supervisor.is_none();
            if !matches!(wake, Wake::Record | Wake::Deadline) {
                self.early.push_back(wake);
            }
            if is_over {
                return;
            }
        }
    }

    /// Whether [`Self::wait`] has output in hand that came before the latest record.
    pub fn has_early_output(&self) -> bool {
        !self.early.is_empty()
    }

    fn receive(&mut self, deadline: Option<Instant>, interrupt: Option<BorrowedFd<'_>>) -> Wake {
        loop {
            let Some(supervisor) = self.connect() else { return Wake::Record };
            // A supervisor that has gone may have left its last record for us to read.
            let _ = supervisor.flush();
            match supervisor.try_receive() {
                Ok(Some(update)) => return self.apply(update),
                Ok(None) => {}
                Err(_) => {
                    // Connecting again tells a supervisor that has gone from one that dropped us.
                    self.supervisor = None;
                    self.connect();
                    return Wake::Record;
                }
            }
            let mut poll = Poll::default();
            if let Some(interrupt) = &interrupt {
                poll.readable(interrupt, Some(Wake::Interrupted));
            }
            if supervisor.has_backlog() {
                poll.writable(supervisor, None);
            }
            match poll.readable(supervisor, None).wait(deadline).unwrap_or_default().into_iter().next() {
                None => return Wake::Deadline,
                Some(Some(wake)) => return wake,
                Some(None) => {}
            }
        }
    }

    fn apply(&mut self, update: Update) -> Wake {
        match update {
            Update::Record(json) => {
                if let (Ok((_, record)), Ok(latest)) = (&mut self.stored, Record::parse(json.as_bytes())) {
                    *record = latest;
                }
            }
            Update::Output => return Wake::Output,
            Update::Chunk(stream, bytes) => return Wake::Chunk(stream, bytes.into_vec()),
            Update::Input(delivery) => self.delivery = Some(delivery),
            Update::Prompt(total) => return Wake::Prompt(total),
            Update::Port { is_own } => return Wake::Port { is_own },
            Update::PortClosed => return Wake::PortClosed,
            Update::Suspended => return Wake::Suspended,
            Update::Terminal(state) => self.terminal = Some(state),
            Update::Reviewed => self.is_reviewed = true,
            Update::WholeOutput(output) => self.whole_output = Some(output),
            Update::Namespaces => {}
        }
        Wake::Record
    }

    fn send(&mut self, control: &Control) -> bool {
        self.connect().is_some_and(|supervisor| supervisor.post(control).is_ok())
    }

    fn connect(&mut self) -> Option<&mut Channel> {
        if self.supervisor.is_none()
            && let Ok((folder, record)) = &mut self.stored
            && record.is_live()
        {
            match folder.connect() {
                Ok(Some(stream)) => self.supervisor = Some(Channel::new(stream)),
                Ok(None) => match after_supervisor(folder) {
                    Ok(last) => *record = last,
                    Err(refusal) => self.stored = Err(refusal),
                },
                Err(error) => self.stored = Err(unusable(error)),
            }
        }
        self.supervisor.as_mut()
    }
}

/// The record of a job whose socket no longer answers.
fn after_supervisor(folder: &JobFolder) -> Result<Record, Refusal> {
    // If the supervisor was killed, init holds the lock while it ends the job's processes. A lock
    // cannot be waited for with a time limit, and this is no ordinary path.
    let deadline = Instant::now() + Duration::from_secs(2);
    loop {
        let record = folder.record()?.ok_or_else(|| not_found(folder.id))?;
        if !record.is_live() {
            return Ok(record);
        }
        if Instant::now() >= deadline {
            let message = format!(
                "Job {} has processes, but its supervisor (pid {}) cannot be reached. \
                 Send that process SIGTERM to end the job.",
                folder.id, record.supervisor_pid
            );
            return Err(Refusal::new(ErrorCode::Internal, message));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
