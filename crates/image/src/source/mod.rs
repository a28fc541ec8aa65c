//! Where images come from. Nothing that a source gives is believed before its digest is checked.

mod describe;
mod docker_archive;
mod files;
mod intake;
mod layout;
pub(crate) mod login;
#[cfg(feature = "registry")]
mod registry;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::oci::Descriptor;
use crate::progress::Progress;
use crate::reference::{Format, Place, Reference};
use crate::store::{Draft, Origin};
pub(crate) use describe::{Description, describe};
use docker_archive::DockerArchive;
use files::Files;
pub(crate) use intake::Intake;
use layout::Layout;
pub(crate) use layout::{INDEX_FILE, blob_name};

pub(crate) trait Source: Sync {
    /// The manifest or the index that the reference leads to.
    fn top(&self) -> Result<Vec<u8>>;

    /// Gives all of a blob to `intake`, which checks it.
    fn copy(&self, blob: &Descriptor, intake: &mut Intake) -> Result<()>;
}

pub(crate) fn open<'a>(
    reference: &'a Reference,
    environment: &'a [(OsString, OsString)],
    draft: &Draft,
    progress: &'a Progress,
) -> Result<Box<dyn Source + 'a>> {
    match &reference.0 {
        #[cfg(feature = "registry")]
        Place::Named(name) => Ok(Box::new(registry::Registry::new(name, environment, progress)?)),
        #[cfg(not(feature = "registry"))]
        Place::Named(_) => {
            let _ = environment;
            Err(crate::error::Error::Unsupported(
                "it is not stored, and this program was built without Stockade's feature `registry`".into(),
            ))
        }
        Place::File { format, path, tag } => {
            let tag = tag.as_deref();
            let archive = || Files::in_archive(path, draft, progress);
            Ok(match format {
                Format::Layout => Box::new(Layout { files: Files::Folder(path.clone()), tag, progress }),
                Format::OciArchive => Box::new(Layout { files: archive()?, tag, progress }),
                Format::DockerArchive => Box::new(DockerArchive::open(archive()?, tag)?),
            })
        }
    }
}

/// Tells whether a file has changed without reading it: its inode, its size and its two times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, u64, [i64; 2]);

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let stat = rustix::fs::stat(path).ok()?;
        Some(Self(stat.st_ino, stat.st_size as u64, stockade_disk::times(&stat)))
    }
}

impl Reference {
    /// The file that changes whenever the image does.
    fn deciding_file(&self) -> Option<PathBuf> {
        match &self.0 {
            Place::Named(_) => None,
            Place::File { format: Format::Layout, path, .. } => Some(path.join(INDEX_FILE)),
            Place::File { path, .. } => Some(path.clone()),
        }
    }

    /// Take it before the source is read.
    pub(crate) fn origin(&self) -> Origin {
        let is_settled = |Stamp(.., [_, changed]): &Stamp| stockade_disk::is_settled(*changed);
        self.deciding_file()
            .map_or(Origin::Registry, |file| Origin::File(Stamp::of(&file).filter(is_settled)))
    }

    /// A file that is gone has not changed: what was stored from it still serves.
    pub(crate) fn has_changed_since(&self, origin: Origin) -> bool {
        let now = self.deciding_file().and_then(|file| Stamp::of(&file));
        now.is_some() && origin != Origin::File(now)
    }
}
