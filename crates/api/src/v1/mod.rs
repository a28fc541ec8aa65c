//! What programs send to the sandbox API and get back, besides the tools' own types. Its OpenAPI document is made
//! from these, so their comments are written for its readers.

mod changes;
mod files;
mod jobs;
mod problem;
mod sessions;

pub use changes::{ChangeQuery, DiffQuery, Undo};
pub use files::{Entry, EntryKind, FilePath, Listing, Move, RealPath, Removal};
pub use jobs::{Event, Follow, InputQuery, InputResult, StartJob, TerminalSize, Until, WaitForJob};
pub use problem::{Problem, ProblemBody};
pub use sessions::{
    Answered, Decision, DropQuery, Merge, NewFork, NewSession, ServerInfo, SessionInfo, SessionList,
    SessionTerms,
};

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// For a field that is a struct, which serde would also read from a list.
fn object<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Array(_) => Err(D::Error::custom("expected an object, and not a list")),
        other => T::deserialize(other).map_err(D::Error::custom),
    }
}
