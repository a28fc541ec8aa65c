//! The files that a sandbox makes only to mount them over others. They stay, so that a guard can be put back.

use std::fs::OpenOptions;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::mount::{PLAIN, READ_ONLY, Tree};
use super::system_folders::MAILBOX;

pub(super) fn unreadable() -> io::Result<Tree> {
    let make = |path: &Path| OpenOptions::new().write(true).create_new(true).mode(0o000).open(path).map(drop);
    cover(&Path::new(MAILBOX).join("unreadable"), make)
}

pub(super) fn link(target: &Path) -> io::Result<Tree> {
    cover(&named("link", target), |path| symlink(target, path))
}

/// Where a sandbox keeps its changes to the [`crate::Access::Sketch`] at `path`.
pub(super) fn sketch(path: &Path) -> PathBuf {
    named("sketch", path)
}

fn cover(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<Tree> {
    let copy = || Tree::copy_of(path, PLAIN | READ_ONLY);
    copy().or_else(|_| make(path).and_then(|()| copy()))
}

fn named(kind: &str, path: &Path) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    Path::new(MAILBOX).join(format!("{kind}-{:x}", hasher.finish()))
}
