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
use super::tar::{Entry, Reader};
use crate::error::{Error, Result, quoted};
use crate::oci::Digest;
use tree::Tree;

/// A layer that passes these is measured before more of it is written.
const USUAL_ENTRIES: u64 = 100_000;
const USUAL_BYTES: u64 = 256 << 20;
/// Of its content to its blob, if that allows more.
const USUAL_RATIO: u64 = 50;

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
        let mut tar = self.stream()?;
        let mut tree = Tree::create(&self.into, self.below.clone(), self.size_below, self.has_real_users)?;
        let usual_bytes = USUAL_BYTES.max(self.blob.metadata()?.len().saturating_mul(USUAL_RATIO));
        let (mut so_far, mut is_measured) = (Size::default(), false);
        add_all(&mut tree, &mut tar, |entry| {
            let written = so_far;
            so_far.count(entry.size(), self.size_below)?;
            if !is_measured && (so_far.entries > USUAL_ENTRIES || so_far.bytes > usual_bytes) {
                is_measured = true;
                self.check_fits(written)?;
            }
            Ok(())
        })?;
        let size = tree.finish()?;
        tar.finish().map(|()| size)
    }
}

impl Unpack {
    fn stream(&self) -> Result<Stream> {
        Stream::open(&self.blob, self.diff_id, self.stop_file.clone())
    }

    /// Reads the whole tar and writes nothing, so a layer that is far too large does not fill the disk first.
    fn check_fits(&self, written: Size) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.into)?;
        let (mut reader, mut whole) = (Reader::new(self.stream()?), Size::default());
        while let Some(entry) = reader.next()? {
            whole.count(entry.size(), self.size_below)?;
            if whole.bytes.saturating_sub(written.bytes) > disk.f_bavail.saturating_mul(disk.f_frsize) {
                return Err(Error::DiskFull);
            }
        }
        Ok(())
    }
}

/// For a plain tar that is at hand.
pub(crate) fn unpack(tar: &[u8], into: &Path, below: Stack) -> Result<Size> {
    let mut tree = Tree::create(into, below, Size::default(), false)?;
    add_all(&mut tree, tar, |_| Ok(())).and_then(|()| tree.finish())
}

fn add_all(tree: &mut Tree, tar: impl BufRead, mut check: impl FnMut(&Entry) -> Result<()>) -> Result<()> {
    let mut reader = Reader::new(tar);
    while let Some(entry) = reader.next()? {
        check(&entry)?;
        tree.add(&entry, |file| reader.copy_content(file)).map_err(|error| match error {
            Error::State(_) => error.within(&quoted(&entry.path)),
            error => error,
        })?;
    }
    Ok(())
}
