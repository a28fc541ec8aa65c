use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sandbox::Mode;
use crate::sessions::{MergeSide, SessionSummary};

/// The server, as the request's token finds it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ServerInfo {
    /// Stockade's version.
    pub version: String,
    /// The one session that the token opens, with its forks. Absent if it opens all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

/// What a session is held to for as long as it lasts, whoever uses it. A fork starts from its parent's.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SessionTerms {
    /// The widest mode that it gets. One that is wider than the server's is refused.
    pub mode: Option<Mode>,
    /// Which of the server's own permissions it gets, such as `net:example.com`. By default all.
    #[schemars(length(max = 100))]
    pub allow: Option<Vec<String>>,
    /// Permissions that it never gets, besides those that the server denies.
    #[schemars(length(max = 100))]
    pub deny: Vec<String>,
    /// It is dropped, with any work that was not merged, once no request has named it for this long.
    #[schemars(range(min = 1))]
    pub ttl_ms: Option<u64>,
}

/// A session on the server's workspace, or on an image's working folder if the server has none.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewSession {
    /// 1 to 64 letters, digits, `.`, `_` or `-`. By default one is made up.
    pub name: Option<String>,
    /// Its root: one of the images that the server allows.
    pub image: Option<String>,
    /// Take the session that has this name already, if its image and terms are the same.
    pub reuse: bool,
    #[serde(deserialize_with = "super::object")]
    pub terms: SessionTerms,
}

/// A session with a private copy of another's files, as they are now.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewFork {
    /// By default one is made up. A token for one session cannot choose it.
    pub name: Option<String>,
    #[serde(deserialize_with = "super::object")]
    pub terms: SessionTerms,
}

/// A session, as a program needs to know it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct SessionInfo {
    pub name: String,
    /// Where its commands start, and what a relative path is taken from.
    pub workdir: String,
    /// What its commands may change.
    pub mode: Mode,
    /// Whether the files there are its own copy. Otherwise they are the host's, and outlast it.
    pub own_files: bool,
    /// The session that it was forked from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    /// Where a new fork differs from its parent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// The sessions that the token opens, in the order of their names.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct SessionList {
    pub sessions: Vec<SessionSummary>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DropQuery {
    /// Drop a fork even if it has work that was not merged.
    pub force: bool,
}

/// Brings a fork's changes into this session, wholly or not at all.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    /// Its name.
    pub fork: String,
    /// Say what would happen, and change nothing.
    #[serde(default)]
    pub check: bool,
    /// At a conflict, take this side's whole file.
    pub prefer: Option<MergeSide>,
}

/// A person's answer to a request that waits for approval.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// Whether it may run, once.
    pub approve: bool,
    /// What the model is told if it may not.
    #[serde(default)]
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Answered {
    /// What the answer has done, for the person who gave it.
    pub text: String,
}
