//! What a session is known by and held to. Only one that the API has used, or that has a fork or a token, has terms.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use stockade_policy::{ErrorCode, Narrowing, Refusal};

use crate::disk::dir::{Dir, found};
use crate::error::unusable;
use crate::layout::{NARROWED, SESSIONS, TERMS, WORKSPACES};
use crate::session::{Session, workspace_hash};

const FORMAT: u32 = 1;

/// They never change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// A later session of the same name has another.
    pub id: u64,
    /// The ids of the session that it was forked from, and of that one's forebears.
    pub forebears: Vec<u64>,
    pub narrowing: Narrowing,
    /// It is dropped once it has had no [`Lease`] for this long.
    pub ttl_ms: Option<u64>,
}

/// Keeps a session from expiring. The file's time says when the last one ended.
#[derive(Debug)]
pub struct Lease(File);

/// How a session with a time to live stands.
#[derive(Debug)]
pub enum Expiry {
    /// It cannot expire sooner than this.
    NotBefore(Duration),
    /// No lease can be taken until this is dropped.
    Expired(File),
}

impl Terms {
    pub fn new(narrowing: Narrowing, ttl_ms: Option<u64>) -> io::Result<Self> {
        Ok(Self { id: getrandom::u64().map_err(io::Error::other)?, forebears: Vec::new(), narrowing, ttl_ms })
    }

    /// For a fork of the session that has these.
    pub fn of_fork(&self, further: &Narrowing, ttl_ms: Option<u64>) -> io::Result<Self> {
        let forebears = [&[self.id], &self.forebears[..]].concat();
        Ok(Self { forebears, ..Self::new(self.narrowing.and(further), ttl_ms)? })
    }

    /// Whether it is that session, or was forked from it in any number of steps.
    pub fn is_within(&self, id: u64) -> bool {
        self.id == id || self.forebears.contains(&id)
    }

    /// It creates nothing.
    pub fn of(state: &Path, workspace: &Path, name: &str) -> Result<Option<Self>, Refusal> {
        let folder = state.join(WORKSPACES).join(workspace_hash(workspace)).join(SESSIONS).join(name);
        let path = folder.join(TERMS);
        match std::fs::read(&path) {
            // Whatever keeps the session from being opened is reported when it is.
            Err(_) if path.symlink_metadata().is_err() => Ok(None),
            read => Self::parse(&read.map_err(unusable)?, &folder),
        }
    }

    pub fn read(session: &Dir) -> Result<Option<Self>, Refusal> {
        session.read(TERMS).map_err(unusable)?.map_or(Ok(None), |json| Self::parse(&json, session.path()))
    }

    /// A power cut can leave the file empty or all zeros, but not where anything was narrowed.
    fn parse(json: &[u8], folder: &Path) -> Result<Option<Self>, Refusal> {
        match serde_json::from_slice(json) {
            Ok((FORMAT, terms)) => Ok(Some(terms)),
            _ if json.iter().all(|&byte| byte == 0) && !folder.join(NARROWED).exists() => Ok(None),
            _ => Err(Refusal::new(
                ErrorCode::CorruptRecord,
                format!(
                    "The session's terms in {} are corrupt, or from a newer Stockade, so what it may do is not known. \
                     Drop it, from another session.",
                    folder.display()
                ),
            )),
        }
    }

    pub fn write(&self, session: &Dir, must_last: bool) -> io::Result<()> {
        let is_narrowed = self.narrowing != Narrowing::default();
        session.write_atomically(TERMS, &serde_json::to_vec(&(FORMAT, self))?, must_last || is_narrowed)?;
        if is_narrowed {
            session.file(NARROWED, OFlags::WRONLY | OFlags::CREATE).inspect_err(|_| session.remove(TERMS))?;
        }
        Ok(())
    }

    /// Gives the session these unless it has some, and returns the ones that it has.
    pub fn settle(self, session: &Dir, must_last: bool) -> Result<Self, Refusal> {
        let _writing = session.lock().map_err(unusable)?;
        match Self::read(session)? {
            Some(terms) => Ok(terms),
            None => self.write(session, must_last).map(|()| self).map_err(unusable),
        }
    }

    /// The session's, which gets plain ones if it has none.
    pub fn ensure(session: &Dir) -> Result<Self, Refusal> {
        let plain = || Self::new(Narrowing::default(), None).map_err(unusable)?.settle(session, true);
        Self::read(session)?.map_or_else(plain, Ok)
    }

    /// For whatever is about to rely on the session's id.
    pub fn sync(session: &Dir) -> io::Result<()> {
        session.file(TERMS, OFlags::RDONLY)?.sync_data().and_then(|()| session.sync())
    }
}

impl Lease {
    /// Waits if the session is being dropped for having expired.
    pub fn take(session: &Session) -> io::Result<Self> {
        let file = session.dir.file(TERMS, OFlags::RDONLY)?;
        file.lock_shared()?;
        // In case this process is killed.
        file.set_modified(SystemTime::now()).map(|()| Self(file))
    }

    /// False if the session went while this was waited for.
    pub fn is_for_a_live_session(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.nlink() > 0)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // The session then counts as unused since this began.
        let _ = self.0.set_modified(SystemTime::now());
    }
}

impl Expiry {
    /// `None` if the session lasts until it is dropped.
    pub fn of(session: &Dir) -> io::Result<Option<Self>> {
        let ttl =
            Terms::read(session).ok().flatten().and_then(|terms| terms.ttl_ms).map(Duration::from_millis);
        let Some((ttl, file)) = ttl.zip(found(session.file(TERMS, OFlags::RDONLY))?) else { return Ok(None) };
        if file.try_lock().is_err() {
            return Ok(Some(Self::NotBefore(ttl)));
        }
        let unused = file.metadata()?.modified()?.elapsed().unwrap_or_default();
        Ok(Some(if unused < ttl { Self::NotBefore(ttl - unused) } else { Self::Expired(file) }))
    }
}
