//! Why a path cannot be merged.

use std::fmt;

/// "Here" is the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeConflict {
    Lines,
    NotText,
    Links,
    BothAdded,
    Modes,
    DeletedHere,
    DeletedInFork,
    RenamedHere,
    RenamedInFork,
    Kinds,
}

impl fmt::Display for MergeConflict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Lines => "both have changed the same lines, or lines next to each other",
            Self::NotText => "both have changed it, and it is no text file of up to 32 MiB",
            Self::Links => "both have changed where the link leads",
            Self::BothAdded => "both have added it, and not alike",
            Self::Modes => "both have set its mode, and not alike",
            Self::DeletedHere => "the fork has changed it, and it is deleted here",
            Self::DeletedInFork => "the fork has deleted it, and it is changed here",
            Self::RenamedHere => "the fork has deleted it, and here it is renamed",
            Self::RenamedInFork => "the fork has renamed it, and here it is deleted or has another name",
            Self::Kinds => "it is a file, a folder or a link in one, and something else in the other",
        })
    }
}
