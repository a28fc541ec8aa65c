//! How the state folder's files are opened, locked and written, whatever they hold.

pub(crate) mod dir;
mod error;
pub(crate) mod locked_value;
pub(crate) mod watch;
