//! What callers and the engine say to each other.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use stockade_changes::{Changes, Scanned};
use stockade_journal::TrackedCall;
use stockade_sandbox::{Stamp, own_mount_namespace};
use stockade_view::{Query, View};

/// Raise the number with any change to these messages or to the types inside them.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/8");

/// Comes with every request. An engine with another steps down when it is asked to track, and declines a view.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    version: String,
    /// In another mount namespace, the same path may lead to another file.
    mounts: Option<PathBuf>,
}

impl Identity {
    pub fn own() -> Self {
        Self { version: VERSION.into(), mounts: own_mount_namespace() }
    }
}

/// What decides, besides the user, which files a process can look at.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rights {
    groups: Vec<u32>,
    capabilities: u64,
}

impl Rights {
    pub fn own() -> io::Result<Self> {
        let groups = [rustix::process::getegid()].into_iter().chain(rustix::process::getgroups()?);
        let capabilities = rustix::thread::capabilities(None)?.effective.bits();
        Ok(Self { groups: groups.map(|group| group.as_raw()).collect(), capabilities })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ViewRequest {
    pub(crate) identity: Identity,
    pub(crate) rights: Rights,
    /// `None` repeats this connection's last one.
    pub(crate) query: Option<Box<Query>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ViewReply {
    /// The caller must work it out for itself.
    Declined,
    /// It is the view that this connection was sent last.
    Unchanged(Stamp),
    Changed(Box<View>, Stamp),
}

/// How much of what is under way a reader wants to find in the history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Freshness {
    /// What jobs have changed between calls. It is for someone who keeps looking, so that change may yet grow.
    Glance,
    /// The same, as a change that is complete.
    Jobs,
    /// That, and what open calls have changed so far, as changes that may yet grow.
    JobsAndCalls,
}

/// To the tracker. Each follows the identity of its sender.
#[derive(Debug, Serialize, Deserialize)]
pub enum Ask {
    /// With the session's name. What changes from the answer on is this call's.
    Begin(String, Box<TrackedCall>),
    /// The job that the call has launched. It gets no answer.
    Started(u64),
    /// The caller is about to write these paths, and records that itself.
    Claim(Vec<OsString>),
    /// Ends a call or a claim, as hanging up does too.
    End,
    Sweep,
    /// Ends a claim, and names the session and the change that say what was written, if anything was.
    Release(Option<(String, u64)>),
    Store(Freshness),
    /// What is left out, with these paths hidden.
    Survey(Vec<PathBuf>),
    /// Ends a call whose job has no process left.
    EndWithJob,
    /// The asker is about to exit. Unless another process has a use for the engine, that exits too, without an answer.
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// A long look is under way.
    Progress(Scanned),
    Done(Box<Tracked>),
}

/// What changed during a call.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tracked {
    pub change_id: Option<u64>,
    pub changes: Option<Changes>,
    pub not_covered: Vec<String>,
    pub notes: Vec<String>,
    /// What undo leaves out of the workspace, touched or not. A caller gets it once, and again at a new limit.
    pub left_out: Vec<String>,
    /// The disk space that a sweep gave back.
    pub(crate) freed: u64,
}
