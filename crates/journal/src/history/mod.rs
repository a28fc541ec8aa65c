//! What sessions with the same files share for undo: the copies of those files, and the locks around them.

pub(crate) mod followed;

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use stockade_blobs::{Blobs, Hash};
use stockade_changes::{Entry, Node, Snapshot, Transaction};
use stockade_policy::Refusal;

use crate::changes::records;
use crate::disk::dir::Dir;
use crate::error::unusable;
use crate::fork::is_fork;
use crate::layout::SESSIONS;
use crate::session::Session;
use followed::FollowedJobs;

const HISTORY: &str = "history";
const JOURNAL: &str = "journal";
const WRITER: &str = "writer";
const SNAPSHOT: &str = "snapshot";
const SOCKET: &str = "tracker.sock";
const TRACKER_LOCK: &str = "tracker.lock";
const WRITE_LOCK: &str = "write.lock";
const SWEEP: &str = "sweep";
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct History(Dir);

impl History {
    pub fn open(session: &Session) -> Result<Self, Refusal> {
        session.files_dir().open_or_create(HISTORY).map(Self).map_err(unusable)
    }

    pub fn has_journal(session: &Session) -> bool {
        session.files_dir().stat(&format!("{HISTORY}/{JOURNAL}")).is_some()
    }

    /// In a workspace's folder, or a fork's.
    pub(crate) fn existing(owner: &Dir) -> Option<Self> {
        owner.open(HISTORY).ok().map(Self)
    }

    pub fn followed(&self) -> FollowedJobs<'_> {
        FollowedJobs { history: &self.0 }
    }

    /// The contents that this workspace's changes refer to.
    pub fn blobs(&self) -> Blobs {
        Blobs::at(self.0.path().join("blobs"))
    }

    /// For one write's journal, when changes are not tracked.
    pub fn passing_blobs(&self) -> Blobs {
        Blobs::at(self.0.path().join("passing"))
    }

    pub fn snapshot_file(&self) -> PathBuf {
        self.0.path().join(SNAPSHOT)
    }

    pub fn journal_file(&self) -> PathBuf {
        self.0.path().join(JOURNAL)
    }

    /// The session and the change that the journal is for.
    pub fn note_writer(&self, session: &str, id: u64) -> io::Result<()> {
        self.0.write_atomically(WRITER, &serde_json::to_vec(&(1, (session, id)))?, false)
    }

    pub fn writer_file(&self) -> PathBuf {
        self.0.path().join(WRITER)
    }

    /// Makes the journal's removal survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }

    pub fn forget_writer(&self) -> io::Result<()> {
        self.0.unlink(WRITER)
    }

    pub fn last_writer(&self) -> Option<(String, u64)> {
        serde_json::from_slice::<(u32, _)>(&self.0.read(WRITER).ok()??).ok()?.1
    }

    pub fn connect(&self) -> io::Result<Option<UnixStream>> {
        self.0.connect(SOCKET)
    }

    pub fn listen(&self) -> io::Result<UnixListener> {
        self.0.remove(SOCKET);
        self.0.listen(SOCKET)
    }

    /// Has the kernel send `SIGIO` whenever a file leaves the folder.
    pub fn signal_removals(&self) -> io::Result<()> {
        stockade_sandbox::sys::signal_removals(self.0.as_fd())
    }

    /// Nothing else removes the lock.
    pub fn is_being_deleted(&self) -> bool {
        self.0.lacks(TRACKER_LOCK)
    }

    /// Waits for the one before to finish.
    pub fn become_tracker(&self) -> io::Result<File> {
        let lock = self.lock(TRACKER_LOCK, LOCK_PATIENCE)?;
        // A full disk must not keep the engine from starting.
        let _ = self.0.note_own_pid("tracker.pid");
        Ok(lock)
    }

    /// Keeps writers apart from each other, from a sweep, and from a tracker's start.
    pub fn lock_writes(&self) -> io::Result<File> {
        self.lock(WRITE_LOCK, LOCK_PATIENCE)
    }

    /// A lock cannot be waited for with a time limit.
    fn lock(&self, name: &str, patience: Duration) -> io::Result<File> {
        let (file, deadline) =
            (self.0.file(name, OFlags::RDONLY | OFlags::CREATE)?, Instant::now() + patience);
        loop {
            match file.try_lock() {
                Err(std::fs::TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                Err(std::fs::TryLockError::WouldBlock) => {
                    return Err(io::Error::new(
                        io::ErrorKind::TimedOut,
                        "another write to the workspace has taken over 30 s",
                    ));
                }
                locked => return Ok(locked.map(|()| file)?),
            }
        }
    }

    pub fn wants_sweep(&self) -> bool {
        self.0.stat(SWEEP).is_some()
    }

    /// Sweeps now if no tracker runs, and otherwise leaves that to it. Returns the bytes freed.
    pub fn sweep_soon(&self, forgets_snapshot: bool) -> u64 {
        // Without it, the copies go at the next sweep.
        let _ = self.0.file(SWEEP, OFlags::WRONLY | OFlags::CREATE);
        let Ok(_no_tracker) = self.lock(TRACKER_LOCK, Duration::ZERO) else { return 0 };
        if forgets_snapshot {
            self.0.remove(SNAPSHOT);
        }
        self.sweep(std::iter::empty()).unwrap_or(0)
    }

    /// For the holder of the tracker's lock. Does nothing during a write, or if a record cannot be read for now.
    pub fn sweep(&self, also_needed: impl Iterator<Item = Hash>) -> Option<u64> {
        let _writes = self.lock(WRITE_LOCK, Duration::ZERO).ok()?;
        self.0.remove(SWEEP);
        let mut needed: HashSet<Hash> =
            also_needed.chain(Snapshot::blobs_of(&self.snapshot_file()).ok()?).collect();
        needed.extend(
            Transaction::interrupted(&self.journal_file()).ok()?.iter().flat_map(Transaction::contents),
        );
        let owner = self.0.open("..").ok()?;
        let shared = owner.folders_in(SESSIONS).ok()?.filter(|each| !each.as_ref().is_ok_and(is_fork));
        for session in shared.chain(is_fork(&owner).then_some(Ok(owner))) {
            let session = session.ok()?;
            for id in records::ids(&session).ok()? {
                match records::read(&session, id) {
                    Ok(change) => needed.extend(
                        change
                            .entries
                            .iter()
                            .flat_map(Entry::nodes)
                            .filter_map(Node::blob)
                            .map(|(hash, _)| hash),
                    ),
                    Err(error)
                        if matches!(
                            error.kind(),
                            io::ErrorKind::NotFound
                                | io::ErrorKind::InvalidData
                                | io::ErrorKind::UnexpectedEof
                        ) => {}
                    Err(_) => return None,
                }
            }
        }
        Some(self.blobs().retain(|hash| needed.contains(&hash)))
    }
}
