//! Runs one command behind the kernel's walls, and ends everything that it started.
//!
//! A [`Sandbox`] is built before its command is known: a process called the reaper raises the walls, and
//! waits to be told what to start. Sandboxes in one [`ProcessTable`] see each other's processes. All of Stockade's `unsafe` code is in [`sys`].
//!
//! This crate is internal to `stockade` and has no stable API.

mod agent;
mod builtin;
mod command;
pub mod daemon;
mod error;
mod handle;
mod inherited;
pub mod inspect;
mod layout;
pub mod limits;
mod mailbox;
pub mod parsers;
mod reaper;
mod session;
#[allow(unsafe_code)]
pub mod sys;
mod table;
mod trap;
mod users;
mod walls;

pub use agent::AgentAccess;
pub use builtin::{Builtin, BuiltinReply, UploadPiece};
pub use command::{Command, ExecError, Started};
pub use error::SetupError;
pub use handle::{Event, Exit, Pty, Sandbox};
pub use inherited::{Inherited, own_mount_namespace};
pub use layout::{Access, Git, Home, ImageRoot, Layout, Masks, Otherwise, PathList, Repository, Stamp};
pub use mailbox::{AUTHORITIES, Mailbox, Paths};
pub use session::SessionNamespaces;
pub use table::ProcessTable;
pub use users::{GivenBack, LAST_ID, Strays, Users, chores};
pub use walls::{
    APT_SETTINGS, BASIC_DEVICES, CommandsRights, Confinement, Inside, MOUNT_POINT_MARK, SETTINGS,
    Surroundings, check_forks_work, enter_overlays, has_landlock_behind_mounts, landlock_covers_sockets,
};
