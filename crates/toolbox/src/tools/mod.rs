//! One file for each tool.

mod exec_command;
mod list_commands;
mod read_output;
mod sandbox_status;
mod stop_command;
mod write_stdin;

pub use exec_command::ExecCommand;
pub use read_output::ReadOutput;
pub use write_stdin::WriteStdin;
