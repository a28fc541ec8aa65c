//! What each client's settings must hold, and where they are.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod cursor;
pub(crate) mod gemini;
pub(crate) mod opencode;
mod server;
pub(crate) mod vscode;
mod wishes;

use serde_json::Value;

use crate::Terminal;
use crate::document::{Document, Json};
pub(crate) use server::{SERVER, arguments_of, command_of};
pub(crate) use wishes::{SettingsFolders, Want, WantedSetting, Wishes};

/// Longer than any call: 600 s of waiting, after an approval form or a first snapshot.
const CALL_SECONDS: u64 = 900;
/// More than any result: the largest budget is 64 KiB, and notes come on top.
const RESULT_BYTES: u64 = 100_000;

pub(crate) struct Profile {
    pub title: &'static str,
    /// The table of MCP servers.
    pub servers: &'static str,
    /// A server's table of variables.
    pub environment: &'static str,
    pub json: Json,
    /// The files in a project that win over the user's file of servers.
    pub project_files: &'static [&'static str],
    pub places: fn(&Terminal) -> SettingsFolders,
    /// Takes the file of servers as it is now.
    pub wish: fn(&mut Wishes<'_>, &Document),
    /// What else in such a file would defeat the wishes, in this workspace.
    pub doubts: fn(&Document, Option<&str>) -> Vec<String>,
    /// An editor has none.
    pub wrap: Option<crate::wrapping::Wrap>,
}

fn lists(list: Option<&Value>, name: &str) -> Option<bool> {
    Some(list?.as_array()?.iter().any(|item| item == name))
}
