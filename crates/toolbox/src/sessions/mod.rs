//! Whole sessions: forking, listing, merging and dropping them. These are the host's to do, and no model's tools.

mod commit;
mod create;
mod drop;
mod expiry;
mod fork;
mod list;
mod merge;
mod transfer;

pub use commit::commit_image;
pub(crate) use commit::note_secrets;
pub use create::{create_session, describe_session};
pub use drop::drop_sessions;
pub use expiry::{Expired, drop_expired, forget_old_requests};
pub use fork::{fork_on_terms, fork_session, fork_with_new_name};
pub use list::{list_sessions, list_some_sessions};
pub use merge::{check_merge, merge_fork};
pub use transfer::{Arrival, hidden_paths, portable_denials, write_into_fork};
