//! A trapped call, copied out of its caller so that it cannot change any more.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, RenameFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use crate::sys::{Trap, Trapped};
use crate::trap::arguments::{PathArgument, RenameArguments};
use crate::trap::caller::Caller;

/// What is trapped besides the renames.
pub(in crate::trap) const CALLS: &[libc::c_long] = &[
    libc::SYS_mount,
    libc::SYS_unlinkat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
];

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
        flags: RenameFlags,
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
        if let Some(RenameArguments { from, to, flags }) = RenameArguments::of(trapped) {
            return Ok(Self::Rename { from: Name::read(caller, from)?, to: Name::read(caller, to)?, flags });
        }
        let name = |folder, address| Name::read(caller, PathArgument::new(folder, address));
        let unlink = |name, flags| Self::Unlink { name, flags };
        let [first, second, third, fourth, fifth, _] = trapped.arguments;
        Ok(match trapped.call {
            libc::SYS_unlinkat => unlink(name(first, second)?, third),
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
    fn read(caller: Caller, argument: PathArgument) -> io::Result<Self> {
        let (folder, path) = argument.read(caller)?;
        Ok(Self { folder: caller.folder(folder.unwrap_or(libc::AT_FDCWD))?, path })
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
