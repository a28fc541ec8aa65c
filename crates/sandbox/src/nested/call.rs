//! A trapped call, copied out of its caller so that it cannot change any more.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use super::caller::Caller;
use crate::sys::{Trap, Trapped};

pub(super) const TRAPPED: &[libc::c_long] = &[
    libc::SYS_mount,
    libc::SYS_renameat2,
    libc::SYS_unlinkat,
    RENAMEAT,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
];

/// The `libc` crate does not name it for every architecture. On RISC-V the number is unused.
const RENAMEAT: libc::c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// With any of these, `mount` makes no new file system.
const CHANGES_A_MOUNT: u64 = libc::MS_BIND
    | libc::MS_MOVE
    | libc::MS_PRIVATE
    | libc::MS_REMOUNT
    | libc::MS_SHARED
    | libc::MS_SLAVE
    | libc::MS_UNBINDABLE;

/// The kind of namespace from which this call must be made, if it matters.
pub(super) fn namespace_to_keep(trapped: &Trapped) -> Option<&'static str> {
    if trapped.call != libc::SYS_mount {
        return Some("mnt");
    }
    // The kernel drops this old marker, whose bits would read as flags.
    let flags = trapped.arguments[3];
    let flags = if flags & libc::MS_MGC_MSK == libc::MS_MGC_VAL { flags & !libc::MS_MGC_MSK } else { flags };
    (flags & CHANGES_A_MOUNT == 0).then_some("cgroup")
}

pub(super) enum Call {
    Unlink {
        name: Name,
        flags: u64,
    },
    Rename {
        from: Name,
        to: Name,
        flags: u64,
    },
    /// `texts` are the source, the type and the options.
    Mount {
        texts: [Option<CString>; 3],
        target: Name,
        flags: u64,
    },
}

impl Call {
    pub fn read(caller: Caller, trapped: &Trapped) -> io::Result<Self> {
        const HERE: u64 = libc::AT_FDCWD as u64;
        let name = |folder: u64, path| Name::read(caller, folder as i32, path);
        let unlink = |name, flags| Self::Unlink { name, flags };
        let rename = |from, to, flags| Self::Rename { from, to, flags };
        let [first, second, third, fourth, fifth, _] = trapped.arguments;
        Ok(match trapped.call {
            libc::SYS_unlinkat => unlink(name(first, second)?, third),
            libc::SYS_renameat2 => rename(name(first, second)?, name(third, fourth)?, fifth),
            RENAMEAT => rename(name(first, second)?, name(third, fourth)?, 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => rename(name(HERE, first)?, name(HERE, second)?, 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rmdir => unlink(name(HERE, first)?, libc::AT_REMOVEDIR as u64),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => unlink(name(HERE, first)?, 0),
            libc::SYS_mount => {
                let text = |address| (address != 0).then(|| caller.text(address)).transpose();
                Self::Mount {
                    texts: [text(first)?, text(third)?, text(fifth)?],
                    target: name(HERE, second)?,
                    flags: fourth,
                }
            }
            _ => return Err(Errno::NOSYS.into()),
        })
    }

    pub fn make(&self, trap: &Trap) -> io::Result<()> {
        match self {
            Self::Unlink { name, flags } => trap.unlink(name.unless_mounted_on()?, *flags),
            Self::Rename { from, to, flags } => {
                trap.rename(from.unless_mounted_on()?, to.unless_mounted_on()?, *flags)
            }
            Self::Mount { texts, target, flags } => {
                rustix::process::fchdir(&target.folder)?;
                trap.mount(texts.each_ref().map(Option::as_deref), &target.path, *flags)
            }
        }
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        match self {
            Self::Unlink { name, .. } => vec![name.folder.as_fd()],
            Self::Rename { from, to, .. } => vec![from.folder.as_fd(), to.folder.as_fd()],
            Self::Mount { target, .. } => vec![target.folder.as_fd()],
        }
    }
}

/// A path, and the folder where it starts if it is relative.
pub(super) struct Name {
    folder: OwnedFd,
    path: CString,
}

impl Name {
    fn read(caller: Caller, folder: i32, address: u64) -> io::Result<Self> {
        let path = caller.text(address)?;
        // `/proc/self` would be the proxy.
        if let Some((descriptor, rest)) = through_descriptor(path.to_bytes()) {
            return Ok(Self {
                folder: caller.folder(descriptor)?,
                path: CString::new([b".", rest].concat())?,
            });
        }
        let is_absolute = path.to_bytes().starts_with(b"/");
        Ok(Self { folder: caller.folder(if is_absolute { libc::AT_FDCWD } else { folder })?, path })
    }

    /// The kernel would protect only the sandbox's mount points from the proxy, and not the caller's own.
    fn unless_mounted_on(&self) -> io::Result<(BorrowedFd<'_>, &CStr)> {
        let found =
            rustix::fs::statx(&self.folder, &*self.path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
        if found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
            return Err(Errno::BUSY.into());
        }
        Ok((self.folder.as_fd(), &self.path))
    }
}

/// Splits `/proc/self/fd/5/name` into 5 and `/name`.
fn through_descriptor(path: &[u8]) -> Option<(i32, &[u8])> {
    let rest = path.strip_prefix(b"/proc/self/fd/")?;
    let (number, rest) = rest.split_at(rest.iter().position(|&byte| byte == b'/').unwrap_or(rest.len()));
    let descriptor = str::from_utf8(number).ok()?.parse().ok().filter(|&descriptor| descriptor >= 0)?;
    Some((descriptor, rest))
}
