//! The state folder. `docs/architecture.md` lists its files and their formats.
//!
//! A [`Session`] is only the open folders. Each module that keeps something in them takes one as an argument.
//!
//! This crate is internal to `stockade` and has no stable API.

mod approvals;
pub mod audit;
mod changes;
mod clock;
pub mod contexts;
mod diagnostics;
mod disk;
mod error;
pub mod fork;
mod history;
pub mod home;
pub mod image;
mod jobs;
pub mod keyed_requests;
mod layout;
pub mod lent_secrets;
pub mod remotes;
mod session;
mod space;
pub mod survey;
mod terms;
pub mod tokens;

pub use approvals::pending::LockedQuestions;
pub use approvals::question::{Answer, Approval, ConfigLayers, Grounds, Question, Wanted};
pub use approvals::saved_grants::GrantScope;
pub use approvals::{saved_grants, saved_rules, trust};
pub use audit::{AuditEvent, GrantChange};
pub use changes::log::ChangeLog;
pub use changes::uncovered::Uncovered;
pub use diagnostics::Diagnostics;
pub use disk::dir::{Dir, found};
pub use disk::watch::FolderWatch;
pub use error::unusable;
pub use fork::{Fork, Layer};
pub use history::History;
pub use history::followed::{FollowedJobs, TrackedCall};
pub use image::{BaseImage, SessionImage};
pub use jobs::admission::{Admitted, admit, job_of_key};
pub use jobs::folder::JobFolder;
pub use jobs::listing::{JobListing, job_folder, job_folders, list_jobs};
pub use jobs::new_job::NewJob;
pub use jobs::prepared::PreparedJob;
pub use jobs::record::{
    Backend, Limit, Outcome, Record, RecordError, SandboxInfo, Status, backend_of, masker,
};
pub use layout::{IMAGES, KEEPER_SOCKET, SESSIONS, TOP_ENTRIES, VIEWS_SOCKET, WORKSPACES};
pub use session::{DEFAULT_SESSION, DEFAULT_WORKING_FOLDER, NO_WORKSPACE, Session, SessionName, command_for};
pub use space::gc::{GcExtent, GcReport, collect_garbage, while_idle};
pub use space::prune::{Reclaimed, count_change, count_usage};
pub use space::room::{free_room, keep_room};
pub use terms::{Expiry, Lease, Terms};
