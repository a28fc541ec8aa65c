//! Why work on an image has failed.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stockade_api::{ErrorCode, Refusal, printable, shortened};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Each text is a clause with no full stop, and may quote an image or a registry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}. Get the image again from where it was made, or build it again")]
    Corrupt(String),
    #[error("{0}, which is the limit. Use a smaller image")]
    TooLarge(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// For want of a login, or to keep a secret.
    #[error("{0}")]
    NotPermitted(String),
    #[error("{0}")]
    Registry(String),
    /// A file outside the state folder.
    #[error("{0}")]
    File(String),
    #[error("the state folder cannot be used: {0}. Repair that, or set STOCKADE_STATE_DIR to another folder")]
    State(String),
    #[error(
        "the state folder's disk is full, or has too little room for it. Free some space, as `stockade gc` and `stockade image rm` do, or set \
         STOCKADE_STATE_DIR to another folder"
    )]
    DiskFull,
    #[error("{0}")]
    Chore(String),
    #[error("another Stockade is busy with the images. Try again")]
    Busy,
    #[error("it was canceled")]
    Canceled,
}

impl Error {
    pub fn file(path: &Path, error: impl Into<io::Error>) -> Self {
        match error.into() {
            error if error.kind() == io::ErrorKind::NotFound => {
                Self::NotFound(format!("there is no {}", path.display()))
            }
            error => Self::File(format!("{}: {error}", path.display())),
        }
    }

    /// Says in which part of the image the fault lies.
    pub fn within(self, part: &str) -> Self {
        match self {
            Self::Corrupt(cause) => Self::Corrupt(format!("{part}: {cause}")),
            Self::TooLarge(cause) => Self::TooLarge(format!("{part}: {cause}")),
            Self::Unsupported(cause) => Self::Unsupported(format!("{part}: {cause}")),
            Self::State(cause) => Self::State(format!("{part}: {cause}")),
            other => other,
        }
    }

    /// `outcome` is such as "debian was not pulled".
    pub fn refusal(self, outcome: impl std::fmt::Display) -> Refusal {
        let code = match self {
            Self::Corrupt(_) => ErrorCode::InvalidImage,
            Self::TooLarge(_) => ErrorCode::TooLarge,
            Self::Unsupported(_) => ErrorCode::Unsupported,
            Self::Invalid(_) => ErrorCode::InvalidArgument,
            Self::NotFound(_) => ErrorCode::NotFound,
            Self::NotPermitted(_) => ErrorCode::NotPermitted,
            Self::Registry(_) => ErrorCode::RegistryUnavailable,
            Self::File(_) => ErrorCode::FileSystem,
            Self::State(_) | Self::DiskFull => ErrorCode::StateUnavailable,
            Self::Chore(_) => ErrorCode::SandboxUnavailable,
            Self::Busy => ErrorCode::Conflict,
            Self::Canceled => ErrorCode::Internal,
        };
        Refusal::new(code, printable(&format!("{outcome}: {}.", self.to_string().trim_end_matches('.'))))
    }
}

/// A bare I/O error is the state folder's. Those of a source are named where they arise.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(own) => own,
            Err(error) => match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
                _ => Self::State(error.to_string()),
            },
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

/// Carries an error through `Read` and `Write`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// The start of a text from outside.
pub(crate) fn quoted(text: impl AsRef<Path>) -> String {
    let bytes = text.as_ref().as_os_str().as_bytes();
    shortened(&String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]), 200)
}
