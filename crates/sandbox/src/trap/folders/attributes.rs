//! Gives a new folder the owner, mode and extended attributes of the one that it replaces.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::buffer::spare_capacity;
use rustix::fs::{Gid, Mode, Uid, XattrFlags};
use rustix::io::Errno;

use super::walk::{Folder, mode};

/// The kernel's limit, for a value and for the list of names.
const MAX_BYTES: usize = 64 << 10;

/// Fails if a new folder could not be given to this one's owner.
pub(super) fn check_owner(folder: &Folder) -> io::Result<()> {
    copy_owner(folder, folder.as_fd())
}

/// The new one is left open to its owner, as the old one is for now.
pub(super) fn copy(old: &Folder, new: BorrowedFd<'_>) -> io::Result<()> {
    copy_owner(old, new)?;
    // It can have inherited access control lists and a label from its parent.
    let (wanted, inherited) = (extended(old.as_fd())?, extended(new)?);
    for name in inherited.keys().filter(|name| !wanted.contains_key(*name)) {
        rustix::fs::fremovexattr(new, &**name)?;
    }
    for (name, value) in wanted.iter().filter(|(name, value)| inherited.get(*name) != Some(value)) {
        rustix::fs::fsetxattr(new, &**name, value, XattrFlags::empty())?;
    }
    Ok(rustix::fs::fchmod(new, mode(&old.before) | Mode::RWXU)?)
}

fn copy_owner(old: &Folder, new: BorrowedFd<'_>) -> io::Result<()> {
    let (owner, group) = (Uid::from_raw(old.before.stx_uid), Gid::from_raw(old.before.stx_gid));
    Ok(rustix::fs::fchown(new, Some(owner), Some(group))?)
}

/// The overlay shows none of its own.
fn extended(folder: BorrowedFd<'_>) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut names = Vec::with_capacity(MAX_BYTES);
    match rustix::fs::flistxattr(folder, spare_capacity(&mut names)) {
        Ok(_) | Err(Errno::OPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }
    let with_value = |name: &[u8]| {
        let mut value = Vec::with_capacity(MAX_BYTES);
        rustix::fs::fgetxattr(folder, name, spare_capacity(&mut value))?;
        Ok((name.into(), value))
    };
    names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(with_value).collect()
}
