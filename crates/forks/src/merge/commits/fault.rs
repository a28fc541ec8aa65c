//! Why commits cannot be carried over.

use std::io;

use gix_hash::ObjectId;
use rustix::io::Errno;

/// Each ends a sentence such as "The commits in .git stay behind:".
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the repository cannot be read ({0})")]
    Io(#[from] io::Error),
    #[error("{0:.200} is not a regular file")]
    NotAFile(String),
    #[error("{0:.200} is damaged")]
    Damaged(String),
    #[error("the object {0} is in neither the fork's own files nor the target's repository")]
    Missing(ObjectId),
    #[error("the object {0} is damaged")]
    Corrupt(ObjectId),
    #[error("the tree {0} has a name that git refuses to check out")]
    BadName(ObjectId),
    #[error("the limit of {0} is passed")]
    Limit(&'static str),
    #[error("the repository lies outside the files that were forked")]
    Elsewhere,
    #[error("a repository in the reftable format is not supported")]
    Reftable,
    #[error("the target's repository uses another hash")]
    OtherHash,
    #[error("the target has no repository there")]
    NoTarget,
    #[error("the target's {0} is not a folder")]
    NotAFolder(&'static str),
    #[error("only the workspace's own repository is merged, and this is one inside it")]
    Inner,
}

impl Fault {
    /// A fault of the machine's, which may pass, stays an error.
    pub fn cause(self) -> io::Result<String> {
        match self {
            Self::Io(error) if is_passing(&error) => Err(error),
            fault => Ok(stockade_api::printable(&fault.to_string()).to_string()),
        }
    }

    /// For reading what can be done without.
    pub fn skip<T>(result: Result<T, Self>) -> Result<Option<T>, Self> {
        match result {
            Err(Self::Io(error)) if is_passing(&error) => Err(error.into()),
            result => Ok(result.ok()),
        }
    }
}

fn is_passing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory
        || Errno::from_io_error(error).is_some_and(stockade_disk::is_shortage)
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Io(error) => error,
            fault => Self::other(fault),
        }
    }
}
