//! A folder that is made of layers, read as the kernel's overlay would show it.
//!
//! The topmost layer that has a name decides. A **whiteout** says that the name is gone. Folders of one name are
//! merged, down to the first that is **opaque**. A mount in a user namespace knows no other marks.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, Stat, XattrFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::calls::{kind, list, open};

/// The start of the extended attributes that the kernel keeps for itself.
pub const MARKS: &str = "user.overlay.";
const OPAQUE: &str = "user.overlay.opaque";

/// The topmost layer comes first. One that does not exist is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack(pub Vec<PathBuf>);

/// What a stack shows under a name.
#[derive(Debug, Clone)]
pub struct Item {
    /// In the layer that decides.
    pub path: PathBuf,
    pub stat: Stat,
    /// Has no layer unless this is a folder.
    pub folder: Stack,
}

impl Stack {
    /// Where a session mounts it, beside its upper layer. On the host that folder is empty.
    pub fn mount_point(&self) -> PathBuf {
        self.0.first().map(|upper| upper.with_extension("merged")).unwrap_or_default()
    }

    /// All but its topmost layer.
    pub fn lower(&self) -> Self {
        Self(self.0.iter().skip(1).cloned().collect())
    }

    pub fn item(&self, name: impl AsRef<Path>) -> io::Result<Option<Item>> {
        let mut found: Option<Item> = None;
        for path in self.0.iter().map(|layer| layer.join(&name)) {
            let Some(stat) = lstat(&path)? else { continue };
            let is_folder = kind(&stat).is_dir();
            match &mut found {
                None if is_whiteout(&stat) => break,
                None => {
                    let folder = Self(Vec::from_iter(is_folder.then(|| path.clone())));
                    found = Some(Item { path, stat, folder });
                }
                Some(Item { folder, .. }) => match folder.0.last() {
                    Some(above) if is_folder && !is_opaque(above)? => folder.0.push(path),
                    _ => break,
                },
            }
            if !is_folder {
                break;
            }
        }
        Ok(found)
    }

    /// Follows no link on the way. The empty path is the folder itself.
    pub fn find(&self, within: &Path) -> io::Result<Option<Item>> {
        let mut names = within.iter();
        let first = names.next().map_or_else(|| self.top(), |name| self.item(name))?;
        names.try_fold(first, |above, name| above.map_or(Ok(None), |above| above.folder.item(name)))
    }

    fn top(&self) -> io::Result<Option<Item>> {
        let item = |path: &PathBuf, stat| Item { path: path.clone(), stat, folder: self.clone() };
        self.0.iter().find_map(|path| Some(lstat(path).transpose()?.map(|stat| item(path, stat)))).transpose()
    }

    /// The layers of the folder at `within`. There are none unless that is one.
    pub fn folder(&self, within: &Path) -> io::Result<Self> {
        Ok(self.find(within)?.map(|item| item.folder).unwrap_or_default())
    }

    /// Every name that any layer has, whiteouts included, with its type in the topmost one.
    pub fn names(&self) -> io::Result<BTreeMap<PathBuf, FileType>> {
        let mut names = BTreeMap::new();
        for layer in self.0.iter().rev() {
            match open(layer, OFlags::DIRECTORY) {
                Err(Errno::NOENT) => {}
                opened => names.extend(list(opened?)?),
            }
        }
        Ok(names)
    }

    /// What it shows, in order.
    pub fn list(&self) -> io::Result<Vec<(PathBuf, FileType)>> {
        let shown = |(name, listed)| match listed {
            FileType::CharacterDevice | FileType::Unknown => {
                self.item(&name).map(|item| item.map(|item| (name, kind(&item.stat)))).transpose()
            }
            _ => Some(Ok((name, listed))),
        };
        self.names()?.into_iter().filter_map(shown).collect()
    }
}

/// `None` if there is nothing.
pub fn lstat(path: &Path) -> io::Result<Option<Stat>> {
    match rustix::fs::lstat(path) {
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        found => Ok(Some(found?)),
    }
}

pub fn is_whiteout(stat: &Stat) -> bool {
    kind(stat).is_char_device() && stat.st_rdev == 0
}

pub fn make_whiteout(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

pub fn is_opaque(folder: &Path) -> io::Result<bool> {
    let mut value = [0];
    match rustix::fs::lgetxattr(folder, OPAQUE, &mut value) {
        Err(Errno::NODATA | Errno::OPNOTSUPP | Errno::RANGE | Errno::NOENT) => Ok(false),
        read => Ok(read.map(|_| value == *b"y")?),
    }
}

pub fn make_opaque(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::lsetxattr(folder, OPAQUE, b"y", XattrFlags::empty())?)
}

#[test]
fn whiteouts_opaque_folders_and_files_each_hide_what_is_below() {
    let top = tempfile::tempdir().unwrap();
    let top = top.path().canonicalize().unwrap();
    let files = "0/merged/a 0/opaque/a 0/was_file/a 1/merged/b 1/was_file 1/now_file 2/gone/a 2/merged/c \
        2/merged/d 2/opaque/b 2/was_file/b 2/now_file/a";
    for path in files.split(' ').map(|file| top.join(file)) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    ["1/gone", "0/merged/d"].iter().for_each(|name| make_whiteout(&top.join(name)).unwrap());
    make_opaque(&top.join("0/opaque")).unwrap();
    let stack = Stack(["missing", "0", "1", "2"].map(|layer| top.join(layer)).into());

    let names = |folder: &str| {
        let listed = stack.folder(folder.as_ref()).unwrap().list().unwrap();
        listed.iter().map(|(name, _)| name.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        ["", "merged", "opaque", "was_file", "now_file", "gone"].map(names),
        ["merged now_file opaque was_file", "a b c", "a", "a", "", ""]
    );
    assert_eq!(stack.find("merged/b".as_ref()).unwrap().unwrap().path, top.join("1/merged/b"));
}
