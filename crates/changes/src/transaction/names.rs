//! Moving files between names, in ways that never destroy what is at either.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, OFlags, RenameFlags};
use rustix::io::Errno;
use stockade_disk as disk;

/// A path's folder, and its name there.
pub(super) fn place(path: &Path) -> rustix::io::Result<(OwnedFd, &Path)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((disk::open(parent, OFlags::PATH | OFlags::DIRECTORY)?, name.as_ref()))
}

/// Fails with `EXIST` if something is at `to`.
pub(super) fn rename(from: &Path, to: &Path) -> rustix::io::Result<()> {
    let ((old_folder, old), (new_folder, new)) = (place(from)?, place(to)?);
    match rustix::fs::renameat_with(&old_folder, old, &new_folder, new, RenameFlags::NOREPLACE) {
        // NFS and some FUSE servers take no flags. A new hard link refuses to replace, too.
        Err(Errno::INVAL) if !is_draft(to) => {
            match rustix::fs::linkat(&old_folder, old, &new_folder, new, AtFlags::empty()) {
                Ok(()) => rustix::fs::unlinkat(&old_folder, old, AtFlags::empty()),
                Err(_) if rustix::fs::statat(&new_folder, new, AtFlags::SYMLINK_NOFOLLOW).is_ok() => {
                    Err(Errno::EXIST)
                }
                Err(_) => rustix::fs::renameat(&old_folder, old, &new_folder, new),
            }
        }
        Err(Errno::INVAL) => rustix::fs::renameat(&old_folder, old, &new_folder, new),
        renamed => renamed,
    }
}

/// Swaps what is at `aside` and at `path`. A file system that cannot do so at once goes by way of `free`.
pub(super) fn exchange(aside: &Path, path: &Path, free: &Path) -> rustix::io::Result<()> {
    let ((one_folder, one), (other_folder, other)) = (place(aside)?, place(path)?);
    match rustix::fs::renameat_with(&one_folder, one, &other_folder, other, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL) => exchange_in_steps(aside, path, free),
        exchanged => exchanged,
    }
}

fn exchange_in_steps(aside: &Path, path: &Path, free: &Path) -> rustix::io::Result<()> {
    rename(aside, free)?;
    rename(path, aside)
        .and_then(|()| rename(free, path))
        .inspect_err(|_| _ = settle_exchange(aside, path, free))
}

/// Ends an exchange in steps that was cut off, at whichever of its two ends is nearer. Returns whether it cannot:
/// something has taken the path, and a file is left at `free`.
pub(super) fn settle_exchange(aside: &Path, path: &Path, free: &Path) -> bool {
    let is_left = || !matches!(disk::stat(free), Ok(None));
    is_left() && rename(free, aside).or_else(|_| rename(free, path)).is_err()
}

/// Only for names of our own.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match place(path).and_then(|(folder, name)| rustix::fs::unlinkat(folder, name, AtFlags::empty())) {
        Ok(()) | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(super) const DRAFT: &str = ".stockade-draft-";

/// Whether this is a name that a transaction uses while it is under way.
pub fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DRAFT.as_bytes()))
}

#[test]
fn an_exchange_in_steps_swaps_two_files_and_a_rename_replaces_none() {
    let folder = tempfile::tempdir().unwrap();
    let [one, other, free] =
        ["one", "other", "free"].map(|name| folder.path().canonicalize().unwrap().join(name));
    [(&one, "1"), (&other, "2")].iter().for_each(|(path, text)| std::fs::write(path, text).unwrap());
    exchange_in_steps(&one, &other, &free).unwrap();
    assert_eq!(rename(&one, &other), Err(Errno::EXIST));
    assert_eq!([one, other].map(|path| std::fs::read_to_string(path).unwrap()), ["2", "1"]);
}
