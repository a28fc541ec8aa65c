//! Finds the folders that stand in the way of a rename.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags, RenameFlags, ResolveFlags, StatFs, Statx};
use rustix::io::Errno;

use super::copy_up::is_wholly_upper;
use super::walk::{identity, is_folder, is_mount, look, names, open_folder};
use crate::trap::arguments::{PathArgument, RenameArguments};
use crate::trap::caller::Caller;

/// A first look, which takes two system calls for a file and three for a folder.
pub(super) fn may_move_overlays_folder(caller: Caller, arguments: RenameArguments) -> bool {
    let is_overlays_folder = |argument: PathArgument| {
        let (folder, path) = argument.read(caller)?;
        let start = match folder {
            None => format!("/proc/{}/root", caller.0),
            Some(libc::AT_FDCWD) => format!("/proc/{}/cwd/", caller.0),
            Some(descriptor) => format!("/proc/{}/fd/{descriptor}/", caller.0),
        };
        let path = CString::new([start.as_bytes(), path.to_bytes()].concat())?;
        io::Result::Ok(match look((CWD, &path)) {
            Ok(found) => is_folder(&found) && is_overlay(&rustix::fs::statfs(&*path)?),
            // The caller's own path is shorter.
            Err(error) => error == Errno::NAMETOOLONG,
        })
    };
    let exchanged = arguments.flags.contains(RenameFlags::EXCHANGE).then_some(arguments.to);
    [arguments.from].into_iter().chain(exchanged).any(|moved| is_overlays_folder(moved).unwrap_or(false))
}

fn is_overlay(file_system: &StatFs) -> bool {
    file_system.f_type == libc::OVERLAYFS_SUPER_MAGIC as rustix::fs::FsWord
}

pub(super) struct Rename {
    from: Place,
    to: Place,
    flags: RenameFlags,
}

impl Rename {
    pub fn read(caller: Caller, RenameArguments { from, to, flags }: RenameArguments) -> io::Result<Self> {
        Ok(Self { from: Place::find(caller, from)?, to: Place::find(caller, to)?, flags })
    }

    /// Those that it moves and that may have a part in a lower layer. It fails if the rename would in any case.
    pub fn lower_folders(&self) -> io::Result<Vec<&Place>> {
        let (from, to) = (&self.from, &self.to);
        let parents = [from.look_at_parent()?, to.look_at_parent()?];
        if parents[0].stx_mnt_id != parents[1].stx_mnt_id || !is_overlay(&rustix::fs::fstatfs(&from.parent)?)
        {
            return Err(Errno::XDEV.into());
        }
        for place in [from, to] {
            rustix::fs::accessat(&place.parent, c".", Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS)?;
        }
        let moves: &[_] = match (to.look()?, self.flags) {
            (Some(_), RenameFlags::EXCHANGE) => &[(from, to), (to, from)],
            (None, RenameFlags::NOREPLACE) => &[(from, to)],
            (None, flags) if flags.is_empty() => &[(from, to)],
            (Some(_), flags) if flags.is_empty() && to.is_empty_folder() => &[(from, to)],
            _ => return Err(Errno::EXIST.into()),
        };
        let has_one_parent = identity(&parents[0]) == identity(&parents[1]);
        if has_one_parent && from.name == to.name {
            return Ok(Vec::new());
        }
        let mut folders = Vec::new();
        for &(moved, target) in moves {
            if !is_folder(&moved.look()?.ok_or(Errno::NOENT)?) {
                continue;
            }
            if !has_one_parent {
                // Its `..` changes.
                rustix::fs::accessat(&moved.parent, &*moved.name, Access::WRITE_OK, AtFlags::EACCESS)?;
                if moved.contains(target.parent.as_fd())? {
                    return Err(Errno::INVAL.into());
                }
            }
            folders.push(moved);
        }
        folders.retain(|folder| matches!(is_wholly_upper((folder.parent.as_fd(), &folder.name)), Ok(false)));
        Ok(folders)
    }
}

/// A name in a folder.
pub(super) struct Place {
    pub parent: OwnedFd,
    pub name: CString,
}

impl Place {
    fn find(caller: Caller, argument: PathArgument) -> io::Result<Self> {
        let (folder, path) = argument.read(caller)?;
        let path = path.to_bytes();
        let path = &path[..path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1)];
        let (above, name) =
            path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1));
        if matches!(name, b"" | b"." | b"..") {
            return Err(Errno::BUSY.into());
        }
        let (start, scope) = match folder {
            Some(descriptor) => (caller.folder(descriptor)?, ResolveFlags::empty()),
            None => (caller.root()?, ResolveFlags::IN_ROOT),
        };
        // With the right to trace, a link in `/proc` could lead where the job cannot go.
        let parent = rustix::fs::openat2(
            start,
            if above.is_empty() { b"." } else { above },
            OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
            scope | ResolveFlags::NO_MAGICLINKS,
        )?;
        Ok(Self { parent, name: CString::new(name)? })
    }

    /// Fails for a mount point, which no rename can move or replace.
    fn look(&self) -> io::Result<Option<Statx>> {
        match look((self.parent.as_fd(), &self.name)) {
            Ok(found) if is_mount(&found) => Err(Errno::BUSY.into()),
            Err(Errno::NOENT) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    fn look_at_parent(&self) -> io::Result<Statx> {
        Ok(look((self.parent.as_fd(), c""))?)
    }

    /// One that cannot be read may well be.
    fn is_empty_folder(&self) -> bool {
        match open_folder((self.parent.as_fd(), &self.name)) {
            Ok(folder) => names(folder.as_fd()).is_ok_and(|names| names.is_empty()),
            Err(error) => error == Errno::ACCESS,
        }
    }

    /// Whether `folder`, on the same mount, is this or lies below it.
    fn contains(&self, folder: BorrowedFd<'_>) -> io::Result<bool> {
        let locate =
            |start, name| rustix::fs::openat(start, name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        // An overlay may give a folder another number once it is no longer in use.
        let own = locate(self.parent.try_clone()?, &*self.name)?;
        let wanted = identity(&look((own.as_fd(), c""))?);
        let (mut folder, mut below) = (folder.try_clone_to_owned()?, None);
        loop {
            let found = look((folder.as_fd(), c""))?;
            if identity(&found) == wanted || is_mount(&found) || below == Some(identity(&found)) {
                return Ok(identity(&found) == wanted);
            }
            (folder, below) = (locate(folder, c"..")?, Some(identity(&found)));
        }
    }
}
