use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilePath {
    /// As a command of the session would name it.
    pub path: PathBuf,
    /// In an image: the user to act as, in place of root.
    pub user: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Removal {
    /// A link is removed itself.
    pub path: PathBuf,
    /// Also remove a folder, with all that it holds.
    #[serde(default)]
    pub recursive: bool,
    /// In an image: the user to act as, in place of root.
    pub user: Option<String>,
}

/// Gives a file or a folder another path.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    pub from: PathBuf,
    /// The new path itself, and not a folder to move into. A file there is replaced, and missing folders are made.
    pub to: PathBuf,
    /// In an image: the user to act as, in place of root.
    pub user: Option<String>,
}

/// What a path leads to, with links followed. A link that leads nowhere is of the kind `other`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Its last name. Bytes that are not UTF-8 show as U+FFFD.
    pub name: String,
    pub kind: EntryKind,
    /// Whether the name itself is a symbolic link.
    pub is_link: bool,
    /// In bytes.
    pub size: u64,
    /// The permission bits, such as 420 for `rw-r--r--`.
    pub mode: u32,
    pub modified_unix_ms: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File,
    Folder,
    Other,
}

/// A folder's entries, in the order of their names.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Listing {
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RealPath {
    /// Absolute, and with links followed. Names that do not exist stay as they were.
    pub path: String,
}
