//! Reading, looking and removing.

use std::fs::{self, Metadata};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags};
use rustix::io::Errno;
use stockade_api::v1::{Entry, EntryKind};

/// So many of the longest names still fit in one message.
const MAX_ENTRIES: usize = 100_000;

pub(super) fn open(path: &Path) -> io::Result<OwnedFd> {
    let open = |flags| {
        rustix::fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
    };
    // Merely opening a device can do something.
    check_ordinary(open(OFlags::PATH)?)?;
    let file = open(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
    check_ordinary(&file).map(|()| file)
}

/// This process is a copy of the reaper, whose memory `/proc` would open.
pub(super) fn check_ordinary(file: impl AsFd) -> io::Result<()> {
    match FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) {
        FileType::Directory => Err(Errno::ISDIR.into()),
        FileType::RegularFile if rustix::fs::fstatfs(&file)?.f_type != PROC_SUPER_MAGIC => Ok(()),
        _ => Err(io::Error::other("It is no ordinary file, so use a command for it")),
    }
}

pub(super) fn stat(path: &Path) -> io::Result<Entry> {
    Ok(entry(path, &path.symlink_metadata()?, Some(path.metadata()?)))
}

pub(super) fn list(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for found in fs::read_dir(folder)? {
        if entries.len() == MAX_ENTRIES {
            return Err(io::Error::other("It has over 100,000 entries, so use a command for it"));
        }
        let path = found?.path();
        match path.symlink_metadata() {
            Ok(own) => {
                entries.push(entry(&path, &own, own.is_symlink().then(|| path.metadata().ok()).flatten()))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(entries)
}

fn entry(path: &Path, own: &Metadata, target: Option<Metadata>) -> Entry {
    let found = target.as_ref().unwrap_or(own);
    Entry {
        name: path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into(),
        kind: match found {
            _ if found.is_file() => EntryKind::File,
            _ if found.is_dir() => EntryKind::Folder,
            _ => EntryKind::Other,
        },
        is_link: own.is_symlink(),
        size: found.len(),
        mode: found.mode() & 0o7777,
        modified_unix_ms: found.mtime().saturating_mul(1000).saturating_add(found.mtime_nsec() / 1_000_000),
    }
}

/// As for `rm` and `mv`, a path that ends in `.` or `..` is more likely a mistake than a wish.
pub(super) fn check_has_name(path: &Path) -> io::Result<()> {
    match path.as_os_str().as_encoded_bytes().rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()) {
        None | Some(b"." | b"..") => {
            Err(io::Error::other("It does not end in a name, so give the folder's own"))
        }
        Some(_) => Ok(()),
    }
}

/// It does not take the folder that it works in.
pub(super) fn remove_all(path: &Path) -> io::Result<()> {
    check_has_name(path)?;
    // Without a slash at its end, which would lead through a link.
    let path = &*path.components().collect::<std::path::PathBuf>();
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    if std::env::current_dir()?.starts_with(path.canonicalize()?) {
        return Err(io::Error::other("It holds the session's own folder, so remove what is in it instead"));
    }
    fs::remove_dir_all(path)
}
