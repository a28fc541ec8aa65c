//! What callers, keepers and supervisors say to each other.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use stockade_gate::{Proxies, TrustedFiles};
use stockade_output::{Screen, Size, Stream};
use stockade_policy::{ErrorCode, Plan, Refusal};
use stockade_sandbox::{Command, Confinement, Inherited, Layout, SessionNamespaces, SetupError, Stamp};

/// Raise the number with any change to the launch messages or to the types inside them.
pub(crate) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/15");
/// How long one of our own processes may take to answer.
pub(crate) const ANSWER_TIME: Duration = Duration::from_secs(20);

/// Named after the namespaces, so that a gate which is on its way out is never taken for theirs. The
/// number is that of its protocol, since a gate of an earlier version lasts as long as its jobs.
pub(crate) fn gate_socket_name(namespaces: &SessionNamespaces) -> String {
    format!("gate.2.{}.sock", namespaces.identity())
}

/// A caller's first message. A keeper that cannot read it, or has another version, steps down.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    /// What the caller's children would inherit and could not undo. A keeper with another steps down too.
    pub lineage: String,
    pub sandbox: SandboxSpec,
    pub needs_gate: bool,
    /// Otherwise the sandbox serves this call alone.
    pub may_share: bool,
}

/// Sandboxes with the same one can stand in for each other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub stamp: Stamp,
    /// Names the process table. Jobs of one session with the same name see each other's processes.
    pub table: String,
    /// Otherwise its `/dev/shm` is its own.
    pub shares_shm: bool,
    /// `None` asks for no confinement.
    pub layout: Option<Layout>,
}

impl SandboxSpec {
    pub(crate) fn uses_namespaces(&self) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.uses_namespaces)
    }
}

/// From a supervisor to its keeper.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// It can take another caller.
    Idle,
    /// It will take none. This is the shell that it would have started ahead.
    Leaving(Option<Box<Command>>),
}

/// The answer to [`Hello`]: a sandbox stands ready. A fork's folders come with it.
pub(crate) type Ready = Result<Option<Confinement>, NotLaunched>;

#[derive(Debug, Serialize, Deserialize)]
pub struct NotLaunched {
    pub refusal: Refusal,
    /// Set if the machine forbids namespaces: why, and the fix.
    pub without_namespaces: Option<String>,
    /// The kernel refuses the layout's home. One that is drawn now does without.
    pub is_outdated: bool,
}

impl From<Refusal> for NotLaunched {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, without_namespaces: None, is_outdated: false }
    }
}

impl From<SetupError> for NotLaunched {
    fn from(error: SetupError) -> Self {
        let refusal = Refusal::new(ErrorCode::SandboxUnavailable, error.to_string());
        Self {
            refusal,
            without_namespaces: error.lacks_namespaces().then(|| error.explanation()),
            is_outdated: error.lacks_overlay(),
        }
    }
}

/// What a caller wants of the sandbox that stands ready. Hanging up wants nothing.
#[derive(Debug, Serialize, Deserialize)]
pub enum Wish {
    Launch(Box<Launch>),
    /// The caller has written to the fork's folders. Answered by the guards' notes on that.
    ReviewWrite,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub plan: Plan,
    pub inherited: Inherited,
    /// Send all output to the caller, at the pace that it reads.
    pub follow: bool,
    /// Give the command one pipe for both streams, which keeps their order.
    pub merge_streams: bool,
    /// A delegated cgroup that the host has named.
    pub cgroup: Option<PathBuf>,
    pub proxies: Proxies,
    pub trusted: TrustedFiles,
}

/// The answer to [`Launch`]. The command does not start before it has been sent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Admission {
    New(u64),
    /// The key belongs to this earlier job.
    Existing(u64),
    Refused(Refusal),
}

/// To a supervisor. Jobs outlive upgrades, so variants are only ever added, at the end.
#[derive(Debug, Serialize, Deserialize)]
pub enum Control {
    Stop,
    Signal(i32),
    Input {
        bytes: ByteBuf,
        eof: bool,
    },
    /// Send one [`Update::Output`] once both streams together exceed this many bytes.
    WakeOnOutput(u64),
    /// The follower's reader went away: let the command meet a broken pipe too.
    CloseStream(Stream),
    LendNamespaces,
    /// Send one [`Update::Prompt`] once the job waits on its terminal.
    WakeOnPrompt,
    /// Send [`Update::Port`] when this port has a listener, until that is the job's own.
    WakeOnPort(u16),
    /// Answered by [`Update::Terminal`].
    Inspect,
    /// A person takes the terminal over. Answered by [`Update::Input`].
    Attach(Size),
    /// From the person at the terminal, who also sends its size.
    Keys(ByteBuf),
    Resize(Size),
    /// Answered by [`Update::Record`] with the denials so far, and then [`Update::Reviewed`].
    Review,
}

/// From a supervisor, under the same rule as [`Control`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Update {
    /// The record as it is stored, sent on connecting and on each change.
    Record(String),
    Output,
    Chunk(Stream, ByteBuf),
    Input(Delivery),
    /// The session's namespaces come with it, if the job is confined.
    Namespaces,
    /// With both streams' total length at that moment.
    Prompt(u64),
    Port {
        is_own: bool,
    },
    Terminal(Option<TerminalState>),
    /// The command that this caller attends was suspended, and waits for `SIGCONT`.
    Suspended,
    Reviewed,
    /// All of a short output, for the caller that launched the job. The final record follows.
    WholeOutput([ByteBuf; 2]),
    /// The other job's listener, of which [`Self::Port`] told, has gone.
    PortClosed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalState {
    pub screen: Screen,
    pub is_waiting: bool,
}

/// What became of input sent to a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    /// It is in the job's pipe, or queued for it.
    Accepted,
    /// The job has ended, or its input is closed.
    Closed,
    /// The job has left too much earlier input unread.
    Full,
    /// The supervisor did not answer, so it may or may not have arrived.
    Unconfirmed,
    /// The terminal would have clipped a line of it.
    LineTooLong,
    /// A person is at the terminal.
    Occupied,
    /// It was typed into a terminal, which will show each line this many times.
    Typed { echoes: u8 },
}
