//! Takes a file's new content from the caller. An upload that is cut off leaves the file as it was.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Signal;
use stockade_replace::Replacement;

use super::files::check_ordinary;
use super::{About, BuiltinReply, Failure, UploadPiece};
use crate::sys::{Channel, Poll, Signals};

/// The kernel's own.
const MAX_LINKS: usize = 40;

pub(super) fn receive(given: &Path, tmp: &Path, caller: &mut Channel) -> Result<(), Failure> {
    // So that the draft is removed when the job is stopped, or passes `limits.file_size`.
    let signals = Signals::catch(&[Signal::TERM, Signal::XFSZ]).about(given)?;
    let path = follow_last_link(given).about(given)?;
    let old = check_writable(&path).about(given)?;
    make_parents(&path).about(given)?;
    let beside = || Replacement::begin(draft_beside(&path)?, if old.is_some() { 0o600 } else { 0o666 });
    let (new, is_beside) = match beside() {
        // The file may be writable though its folder is not.
        Err(_) if old.is_some() => {
            (draft_beside(&tmp.join("-")).and_then(|draft| Replacement::begin(draft, 0o600)), false)
        }
        begun => (begun, true),
    };
    let mut new = new.about(given)?;
    fill(&mut new.file, caller, &signals).about(given)?;
    match old {
        None => new.put_at(&path),
        Some(old) if is_beside && take_after(&new.file, &old) && new.put_at(&path).is_ok() => Ok(()),
        Some(_) => overwrite(&path, &mut new.file),
    }
    .about(given)
}

/// As opening it would, also where the link leads to nothing yet.
fn follow_last_link(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(Errno::LOOP.into())
}

/// `None` if there is no such file yet.
fn check_writable(path: &Path) -> io::Result<Option<Metadata>> {
    let file = match rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
    {
        Err(Errno::NOENT) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            return Err(Errno::ISDIR.into());
        }
        Err(Errno::NOENT) => return Ok(None),
        opened => File::from(opened?),
    };
    check_ordinary(&file)?;
    rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)?;
    file.metadata().map(Some)
}

pub(super) fn make_parents(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Forks and merges pass over such a name.
pub(super) fn draft_beside(path: &Path) -> io::Result<PathBuf> {
    Ok(path.with_file_name(format!(".stockade-draft-{:016x}", getrandom::u64().map_err(io::Error::other)?)))
}

fn fill(file: &mut File, caller: &mut Channel, signals: &Signals) -> io::Result<()> {
    caller.send(&BuiltinReply::Ready)?;
    loop {
        match caller.try_receive()? {
            Some(UploadPiece::Bytes(bytes)) => file.write_all(&bytes)?,
            Some(UploadPiece::End) => return Ok(()),
            None => drop(Poll::default().readable(caller, ()).readable(signals, ()).wait(None)?),
        }
        if signals.take().is_some() {
            return Err(Errno::CANCELED.into());
        }
    }
}

/// Gives the draft the old file's owner and mode. Returns whether it can then stand in for that.
fn take_after(draft: &File, old: &Metadata) -> bool {
    let is_owned_alike =
        || draft.metadata().is_ok_and(|new| (new.uid(), new.gid()) == (old.uid(), old.gid()));
    old.nlink() == 1
        && (is_owned_alike() || std::os::unix::fs::fchown(draft, Some(old.uid()), Some(old.gid())).is_ok())
        && draft.set_permissions(old.permissions()).is_ok()
}

/// For a file that is a mount point, has other names, or belongs to someone else.
fn overwrite(path: &Path, draft: &mut File) -> io::Result<()> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
    let mut file = File::options().write(true).custom_flags(flags.bits() as i32).open(path)?;
    check_ordinary(&file)?;
    draft.rewind()?;
    let length = io::copy(draft, &mut file)?;
    file.set_len(length)
}
