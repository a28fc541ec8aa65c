//! Moves one folder's entries to a new folder beside it, the **draft**, and puts that in its place.
//!
//! Nothing here removes a file or renames over one. If the process is killed halfway, the entries that have moved are
//! in `.stockade-rename-NAME`, and the next attempt to rename the folder brings them back.

use std::ffi::{CStr, CString};
use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, RenameFlags};
use rustix::io::Errno;

use super::attributes;
use super::walk::{Entry, Folder, Purpose, names, open_folder};
use crate::sys::Trap;

const DRAFT: &str = ".stockade-rename-";
/// Keeps a draft from being empty.
const FILLER: &CStr = c".stockade-filler";
const MAX_NAME: usize = 255;
/// How often to go back for entries that a running process has added.
const ROUNDS: usize = 100;

/// Asks the overlay, which looks for a lower part before it finds that the target is not empty.
pub(super) fn can_move(trap: &Trap, folder: Entry<'_>) -> io::Result<bool> {
    let draft = Draft::create(trap, folder)?;
    rustix::fs::mkdirat(&draft.descriptor, FILLER, Mode::empty())?;
    let Err(error) = trap.rename(folder, draft.entry(), RenameFlags::empty()) else {
        // Someone has removed the filler.
        return trap.rename(draft.entry(), folder, RenameFlags::NOREPLACE).map(|()| true);
    };
    match Errno::from_io_error(&error) {
        Some(Errno::XDEV) => Ok(false),
        Some(Errno::NOTEMPTY | Errno::EXIST) => Ok(true),
        _ => Err(error),
    }
}

/// Its subfolders must be wholly in the upper layer by now. After an error, its entries are back in it.
pub(super) fn replace(trap: &Trap, parent: BorrowedFd<'_>, folder: &mut Folder) -> io::Result<()> {
    let draft = Draft::create(trap, (parent, &folder.name))?;
    attributes::copy(folder, draft.descriptor.as_fd())?;
    let new = draft.descriptor.try_clone()?;
    let swap = || {
        move_entries(trap, folder.as_fd(), new.as_fd())?;
        trap.rename(draft.entry(), (parent, &folder.name), RenameFlags::empty())
    };
    let is_not_empty = |swapped: &io::Result<()>| {
        swapped.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
    };
    let swapped = std::iter::repeat_with(swap).take(ROUNDS).find(|swapped| !is_not_empty(swapped));
    if let Err(error) = swapped.unwrap_or(Err(Errno::NOTEMPTY.into())) {
        return move_entries(trap, new.as_fd(), folder.as_fd()).and(Err(error));
    }
    drop(draft);
    folder.descriptor = new;
    Ok(())
}

/// It goes on past an entry that will not move, so that a way back brings all that it can.
fn move_entries(trap: &Trap, from: BorrowedFd<'_>, to: BorrowedFd<'_>) -> io::Result<()> {
    names(from)?.iter().map(|(name, _)| move_entry(trap, (from, name), to)).fold(Ok(()), Result::and)
}

fn move_entry(trap: &Trap, entry: Entry<'_>, to: BorrowedFd<'_>) -> io::Result<()> {
    let rename = || match trap.rename(entry, (to, entry.1), RenameFlags::NOREPLACE) {
        // A running process has missed the first and made another. Both are kept.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            trap.rename(entry, (to, &second_name(entry.1)?), RenameFlags::NOREPLACE)
        }
        moved => moved,
    };
    match rename() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        // Only a folder that can be written to can change its parent.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let _unlocked = Folder::open(entry, Purpose::Change).map_err(|_| error)?;
            rename()
        }
        moved => moved,
    }
}

fn second_name(name: &CStr) -> io::Result<CString> {
    let ending = format!(".stockade-{:08x}", RandomState::new().hash_one(name) as u32);
    let kept = &name.to_bytes()[..name.count_bytes().min(MAX_NAME - ending.len())];
    Ok(CString::new([kept, ending.as_bytes()].concat())?)
}

/// Dropping it removes it, if it is still there and holds nothing of the folder's.
struct Draft<'a> {
    trap: &'a Trap,
    parent: BorrowedFd<'a>,
    name: CString,
    descriptor: OwnedFd,
}

impl<'a> Draft<'a> {
    fn create(trap: &'a Trap, (parent, folder): Entry<'a>) -> io::Result<Self> {
        let name = draft_name(folder)?;
        let open = || {
            io::Result::Ok(Self {
                trap,
                parent,
                descriptor: open_folder((parent, &name))?,
                name: name.clone(),
            })
        };
        match rustix::fs::mkdirat(parent, &*name, Mode::RWXU) {
            // Only one rebuild runs at a time, so this is of one that was killed.
            Err(Errno::EXIST) => {
                let abandoned = open()?;
                abandoned.remove_filler();
                let folder = Folder::open((parent, folder), Purpose::Change)?;
                move_entries(trap, abandoned.descriptor.as_fd(), folder.as_fd())?;
                drop(abandoned);
                rustix::fs::mkdirat(parent, &*name, Mode::RWXU)?
            }
            made => made?,
        }
        open().inspect_err(|_| _ = trap.unlink((parent, &name), libc::AT_REMOVEDIR as u64))
    }

    fn entry(&self) -> Entry<'_> {
        (self.parent, &self.name)
    }

    fn remove_filler(&self) {
        let _ = self.trap.unlink((self.descriptor.as_fd(), FILLER), libc::AT_REMOVEDIR as u64);
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.remove_filler();
        let _ = self.trap.unlink(self.entry(), libc::AT_REMOVEDIR as u64);
    }
}

fn draft_name(folder: &CStr) -> io::Result<CString> {
    let name = [DRAFT.as_bytes(), folder.to_bytes()].concat();
    if name.len() <= MAX_NAME {
        return Ok(CString::new(name)?);
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(&name);
    Ok(CString::new(format!("{DRAFT}{:016x}", hasher.finish()))?)
}
