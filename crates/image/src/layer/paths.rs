//! Paths within an image, none of which leads out of it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use stockade_disk::{Stack, kind};

use crate::error::{Error, Result, quoted};
use crate::limits::{MAX_LINKS_FOLLOWED, MAX_NAME_BYTES, MAX_PATH_BYTES, MAX_PATH_DEPTH};

/// From the root, with no `.` and no `..`. The root is its own parent, as it is for a process.
pub(crate) fn cleaned(path: &Path) -> Result<PathBuf> {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir => drop(clean.pop()),
            _ => {}
        }
    }
    check(&clean).map(|()| clean)
}

pub(super) fn check(path: &Path) -> Result<()> {
    let too_large = |what: String| Err(Error::TooLarge(format!("the path {} {what}", quoted(path))));
    let bytes = path.as_os_str().as_bytes();
    if bytes.contains(&0) {
        Err(Error::Corrupt(format!("the path {} has a NUL", quoted(path))))
    } else if bytes.len() > MAX_PATH_BYTES {
        too_large(format!("is over {MAX_PATH_BYTES} bytes"))
    } else if path.iter().count() > MAX_PATH_DEPTH {
        too_large(format!("is more than {MAX_PATH_DEPTH} deep"))
    } else if path.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        too_large(format!("has a name of over {MAX_NAME_BYTES} bytes"))
    } else {
        Ok(())
    }
}

/// Where the folder `path` really is, once links are followed as they would be inside. It need not exist.
///
/// `known` gives the layers of the root, and of those folders on the way that the caller knows to be no links.
pub(super) fn resolve(path: &Path, known: impl Fn(&Path) -> Option<Stack>) -> Result<PathBuf> {
    let reversed = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
    let (mut pending, mut real, mut links) = (reversed(path), PathBuf::new(), 0);
    let mut folders = Vec::from_iter(known(&real));
    while let Some(name) = pending.pop() {
        match name.as_bytes() {
            b"." => continue,
            b"/" => real.clear(),
            b".." => drop(real.pop()),
            _ => {
                real.push(&name);
                check(&real)?;
                if let Some(folder) = known(&real) {
                    folders.push(folder);
                    continue;
                }
                match folders.last().map_or(Ok(None), |folder| folder.item(&name))? {
                    Some(link) if kind(&link.stat).is_symlink() => {
                        links += 1;
                        pending.extend(reversed(&std::fs::read_link(link.path)?));
                        real.pop();
                    }
                    item => folders.push(item.map(|item| item.folder).unwrap_or_default()),
                }
                if links > MAX_LINKS_FOLLOWED {
                    return Err(Error::Corrupt(format!("the links in {} go round in a loop", quoted(path))));
                }
            }
        }
        folders.truncate(real.iter().count() + 1);
    }
    Ok(real)
}
