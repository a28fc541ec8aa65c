//! One file for each tool. Its arguments and its result are in `stockade_api`.

mod apply_patch;
mod edit_file;
mod exec_command;
mod list_changes;
mod list_commands;
mod read_file;
mod read_output;
mod sandbox_status;
mod search_files;
mod stop_command;
mod undo_changes;
mod write_file;
mod write_stdin;

pub use apply_patch::apply_patch;
pub use edit_file::edit_file;
pub use exec_command::exec_command;
pub(crate) use exec_command::request_of;
pub use list_changes::list_changes;
pub use list_commands::{list_commands, list_jobs_up_to, summary_of};
pub use read_file::read_file;
pub use read_output::read_output;
pub use sandbox_status::sandbox_status;
pub use search_files::search_files;
pub(crate) use stop_command::stop;
pub(crate) use stop_command::stop_each;
pub use stop_command::{stop_all, stop_command, stop_for_person};
pub use undo_changes::{undo_as_shown, undo_changes, undo_for_person};
pub use write_file::write_file;
pub(crate) use write_stdin::explain_delivery;
pub use write_stdin::{write_stdin, write_stdin_from};
