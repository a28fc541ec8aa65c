//! Unpacks a layer so that, stacked on those below, it shows what applying its tar to their files would give.

mod cursor;
mod tree;

use std::io::BufRead;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_disk::Stack;
use stockade_sandbox::chores::Chore;

use super::Size;
use super::stream::Stream;
use super::tar::Reader;
use crate::error::{Error, Result, quoted};
use crate::oci::Digest;
use tree::Tree;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Unpack {
    pub blob: PathBuf,
    pub diff_id: Digest,
    /// It does not exist yet.
    pub into: PathBuf,
    pub below: Stack,
    pub size_below: Size,
    pub has_real_users: bool,
    pub stop_file: PathBuf,
}

impl Chore for Unpack {
    const NAME: &str = "stockade-image-unpack";
    type Outcome = Result<Size>;

    fn run(self) -> Result<Size> {
        let mut tar = Stream::open(&self.blob, self.diff_id, self.stop_file)?;
        let size = unpack(&mut tar, &self.into, self.below, self.size_below, self.has_real_users)?;
        tar.finish().map(|()| size)
    }
}

pub(crate) fn unpack(
    tar: impl BufRead,
    into: &Path,
    below: Stack,
    size_below: Size,
    has_real_users: bool,
) -> Result<Size> {
    let (mut reader, mut tree) = (Reader::new(tar), Tree::create(into, below, size_below, has_real_users)?);
    while let Some(entry) = reader.next()? {
        tree.add(&entry, |file| reader.copy_content(file)).map_err(|error| match error {
            Error::State(_) => error.within(&quoted(&entry.path)),
            error => error,
        })?;
    }
    tree.finish()
}
