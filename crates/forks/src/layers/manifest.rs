//! What a folder held when it was last copied into layers, so that the next copy needs only a `stat` for each file.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use stockade_journal::{Layer, found};
use stockade_replace::Replacement;

use super::attributes::Attributes;

const FORMAT: u32 = 1;
/// Enough for the list of layers, which comes first.
const HEAD_BYTES: u64 = 4096;

/// Losing it only costs time.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// Together they show what the folder did, with any layers that it lay on.
    pub layers: Vec<Layer>,
    pub(super) folders: Folders,
}

/// By their paths from the top.
pub(super) type Folders = HashMap<ByteBuf, Listing>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Listing {
    pub own: Stamp,
    /// In order.
    pub entries: Vec<(ByteBuf, Stamp)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub attributes: Attributes,
    pub inode: u64,
    pub size: u64,
    /// `None` if a later write could have left it as it is.
    pub changed: Option<i64>,
    pub is_opaque: bool,
    /// The copy is only an empty stand-in.
    pub is_unreadable: bool,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let (attributes, changed) = (Attributes::of(stat), Some(stockade_disk::times(stat)[1]));
        Self { attributes, inode: stat.st_ino, size: stat.st_size as u64, changed, ..Self::default() }
    }

    /// For what the policy hides. Only its name is taken over.
    pub fn stand_in(is_folder: bool) -> Self {
        let mut stamp = Self { changed: Some(0), ..Self::default() };
        stamp.attributes.mode = if is_folder {
            FileType::Directory.as_raw_mode() | 0o700
        } else {
            FileType::RegularFile.as_raw_mode()
        };
        stamp
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.attributes.mode)
    }

    /// Whether the copy that was made under this stamp is still right for a file that has that one.
    pub fn vouches_for(&self, now: &Self) -> bool {
        self.changed.is_some() && Self { is_unreadable: false, ..*self } == *now
    }
}

impl Manifest {
    /// For a folder that has never been copied, and lies on these layers.
    pub fn on(layers: Vec<Layer>) -> Self {
        Self { layers, folders: Folders::new() }
    }

    /// `None` if it is missing or damaged.
    pub fn load(file: &Path) -> io::Result<Option<Self>> {
        let parsed = found(fs::read(file))?.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Ok(parsed.filter(|(format, _): &(u32, _)| *format == FORMAT).map(|(_, manifest)| manifest))
    }

    pub fn layers_of(file: &Path) -> io::Result<Vec<Layer>> {
        let mut head = Vec::new();
        found(fs::File::open(file))?.map(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).transpose()?;
        Ok(postcard::take_from_bytes::<(u32, _)>(&head).map(|((_, layers), _)| layers).unwrap_or_default())
    }

    pub fn save(&self, file: &Path) -> io::Result<()> {
        let mut new = Replacement::begin(file.with_added_extension("draft"), 0o600)?;
        new.file.write_all(&postcard::to_stdvec(&(FORMAT, self)).map_err(io::Error::other)?)?;
        new.put_at(file)
    }
}
