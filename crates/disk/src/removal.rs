//! Measuring, opening up and removing whole trees of our own.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// Returns the bytes freed. Commands leave folders that even their owner cannot write or enter.
pub fn remove_tree(root: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    walk(root, |path, found| {
        bytes += share_of(found);
        let is_closed = found.is_dir() && found.mode() & 0o700 != 0o700;
        if is_closed { fs::set_permissions(path, Permissions::from_mode(0o700)) } else { Ok(()) }
    })?;
    match root.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(root),
        Ok(_) => fs::remove_file(root),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
    .map(|()| bytes)
}

/// Lets the owner read all of it.
pub fn make_readable(root: &Path) {
    let _ = walk(root, |path, found| {
        let needed = if found.is_dir() { 0o500 } else { 0o400 };
        if found.mode() & needed != needed && (found.is_dir() || found.is_file()) {
            // One that stays as it is fails whoever reads it.
            let _ = fs::set_permissions(path, Permissions::from_mode(found.mode() & 0o7777 | needed));
        }
        Ok(())
    });
}

/// The disk space of all that can be read there.
pub fn space_of(root: &Path) -> u64 {
    let mut bytes = 0;
    let _ = walk(root, |_, found| {
        bytes += share_of(found);
        Ok(())
    });
    bytes
}

/// A file with several names counts a part for each.
fn share_of(found: &Metadata) -> u64 {
    found.blocks() * 512 / if found.is_dir() { 1 } else { found.nlink().max(1) }
}

fn walk(root: &Path, mut visit: impl FnMut(&Path, &Metadata) -> io::Result<()>) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        visit(&path, &found)?;
        if found.is_dir() {
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    Ok(())
}
