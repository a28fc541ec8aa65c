//! Looks after what the host obeys while a job runs, where a mount made at the start is not enough.
//!
//! A job's supervisor has one [`Guards`]. It puts back the mounts that the host knocks off, and at the end of each
//! call it applies git's harmless settings, disarms what git would run, and says what it found.
//!
//! This crate is internal to `stockade` and has no stable API.

mod created;
mod files;
mod findings;
mod git;
mod guards;
mod home;
mod lapses;
mod looks;
mod obeyed;
mod sketches;
mod steering;
mod writes;

pub use findings::Findings;
pub use guards::{Guards, Wake};
pub use obeyed::{files as obeyed_files, note_on as note_on_obeyed};
pub use steering::{changed_remotes, sessions_settings};
pub use writes::guard_write;
