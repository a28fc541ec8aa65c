//! What undo does not cover, and why.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const MAX_GAPS: usize = 8;

/// Why undo does not cover a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    IgnoredFolder,
    LargeFile,
    TooManyFiles,
    TooManyBytes,
    TooDeep,
    Unreadable,
    NotStored,
    Repository,
    Hidden,
    /// Only in records that an earlier release stored.
    OnlyCopy,
    /// An ignored folder that says that it can be made again.
    Cache,
}

impl Gap {
    /// For an ignored folder, whose names `has` tells.
    pub fn of_ignored(folder: &Path, has: impl Fn(&str) -> bool) -> Self {
        // The tag is how cargo, pytest, mypy, uv and others mark what they can make again.
        if folder.ends_with("__pycache__") || has("CACHEDIR.TAG") { Self::Cache } else { Self::IgnoredFolder }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::IgnoredFolder | Self::Cache => "an ignored folder",
            Self::LargeFile => "over 32 MiB",
            Self::TooManyFiles => "past the limit of 200,000 files",
            Self::TooManyBytes => "past the limit of 2 GiB",
            Self::TooDeep => "over 100 folders deep",
            Self::Unreadable => "unreadable",
            Self::NotStored => "no room on the state disk",
            Self::Repository => "a repository's own files",
            Self::Hidden => "hidden by another session's policy",
            Self::OnlyCopy => "kept, as it may be the only copy of something else that is not covered",
        })
    }
}

/// Each as its path and, in brackets, the cause.
pub fn describe_gaps(gaps: impl IntoIterator<Item = (PathBuf, Gap)>) -> Vec<String> {
    let describe = |(path, gap): (PathBuf, Gap)| {
        format!("{:.200} ({gap})", if path == Path::new("") { ".".into() } else { path.to_string_lossy() })
    };
    let mut gaps = gaps.into_iter();
    let mut lines: Vec<String> = gaps.by_ref().take(MAX_GAPS).map(describe).collect();
    lines.extend(Some(gaps.count()).filter(|&more| more > 0).map(|more| format!("{more} more")));
    lines
}
