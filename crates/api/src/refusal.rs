use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a request was refused. Nothing ran and nothing changed, unless the code is [`ErrorCode::Unconfirmed`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of cause, for programs.
    pub code: ErrorCode,
    /// The cause and what to do next, for people and models.
    pub message: String,
}

impl Refusal {
    /// A refusal with this code and message.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// A refusal of a malformed request.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }
}

/// The kinds of [`Refusal`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// An argument is missing, unknown, of the wrong type or out of range.
    InvalidArgument,
    /// No tool has that name.
    UnknownTool,
    /// The request is over a size limit.
    TooLarge,
    /// The working folder is missing or lies outside the workspace.
    InvalidWorkdir,
    /// There is no such job, approval or file.
    NotFound,
    /// The key was used before with another request.
    KeyConflict,
    /// The request asks for more than the host allows.
    NotPermitted,
    /// A person was asked, and said no.
    Denied,
    /// A configuration file, the workspace or the session name is unusable.
    InvalidConfig,
    /// The sandbox could not be set up.
    SandboxUnavailable,
    /// The state folder is unsafe, unwritable or full.
    StateUnavailable,
    /// A stored record cannot be read.
    CorruptRecord,
    /// One of Stockade's own processes failed.
    Internal,
    /// A file is no longer what the request was based on.
    Conflict,
    /// The text to replace is not in the file.
    NoMatch,
    /// The text to replace is there more than once.
    AmbiguousMatch,
    /// A patch is not in a format that can be read.
    InvalidPatch,
    /// A patch does not fit the files.
    PatchMismatch,
    /// The file system refused or failed.
    FileSystem,
    /// The file store cannot be reached, or has failed.
    StoreUnavailable,
    /// Temporal cannot be reached, or no worker listens there.
    TemporalUnavailable,
    /// The file store's quota is used up.
    QuotaExceeded,
    /// The file store's driver cannot do that.
    Unsupported,
    /// As many jobs are alive as the server allows.
    TooManyJobs,
    /// It may have taken effect, in part or in whole. The result's status is `unknown`, and not `refused`.
    Unconfirmed,
    /// An image is corrupt: a part of it does not have its digest, or cannot be read.
    InvalidImage,
    /// An image's registry cannot be reached, or has failed.
    RegistryUnavailable,
    /// The request to a server has no token, or one that is wrong or has been revoked.
    Unauthorized,
    /// There is no such session: it was never made, has been dropped, or has expired.
    NoSession,
    /// A server has too many connections, or the token has made too many requests. Try again in a second.
    TooManyRequests,
    /// A person has to approve the request first.
    ApprovalRequired,
}
