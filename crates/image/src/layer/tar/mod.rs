//! Tar archives. The `tar` crate knows a header's fields. Its reader is not used, since it holds an extension header
//! of any size in memory, and misreads one with a newline in a name or a value.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;

pub(crate) use reader::Reader;
pub(crate) use writer::Writer;

use super::attributes::Attributes;

const BLOCK: u64 = 512;
/// Starts the key of an extended attribute in a PAX header.
const XATTR: &str = "SCHILY.xattr.";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    pub attributes: Attributes,
}

impl Entry {
    /// Of its content.
    pub fn size(&self) -> u64 {
        if let Kind::File { size } = self.kind { size } else { 0 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    File {
        size: u64,
    },
    Folder,
    Symlink(PathBuf),
    /// To an earlier entry, or to a file of a layer below.
    HardLink(PathBuf),
    Fifo,
    Device,
}

fn padding(size: u64) -> u64 {
    size.wrapping_neg() % BLOCK
}
