//! Whole sessions: forking, listing, merging and dropping them. These are the host's to do, and no model's tools.

mod commit;
mod drop;
mod fork;
mod list;
mod merge;

pub use commit::commit_image;
pub(crate) use commit::note_secrets;
pub use drop::drop_sessions;
pub use fork::{fork_session, fork_with_new_name};
pub use list::list_sessions;
pub use merge::{check_merge, merge_fork};
