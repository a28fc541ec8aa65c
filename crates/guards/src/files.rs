//! Reading and writing where a job can plant a link or a FIFO. No link is followed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags, RenameFlags, renameat_with};
use stockade_disk as disk;

const MAX_BYTES: u64 = 4 << 20;
pub(crate) const DISARMED: &str = ".disarmed";

pub(crate) fn open(path: &Path, access: OFlags) -> io::Result<File> {
    disk::open_file(CWD, path, access).map(|(file, _)| file)
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_whole(&open(path, OFlags::RDONLY)?)
}

pub(crate) fn read_whole(file: &File) -> io::Result<Vec<u8>> {
    let found = file.metadata()?;
    if !found.is_file() || found.len() > MAX_BYTES {
        return Err(io::Error::other("it is not a regular file of at most 4 MiB"));
    }
    let mut bytes = Vec::with_capacity(found.len() as usize + 1);
    file.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

/// A rename would knock every running job's guard off the file. Blank lines stand in for the old end until that
/// is cut off, so that a reader never meets it.
pub(crate) fn overwrite(file: &File, text: &[u8]) -> io::Result<()> {
    let mut padded = text.to_vec();
    padded.resize(text.len().max(file.metadata()?.len().min(MAX_BYTES) as usize), b'\n');
    file.write_all_at(&padded, 0)?;
    file.set_len(text.len() as u64)?;
    file.sync_data()
}

/// Returns the new name.
pub(crate) fn rename_aside(path: &Path) -> io::Result<PathBuf> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let (opened, new) = (disk::open(folder, OFlags::PATH)?, free_name(folder, path)?);
    renameat_with(&opened, name, &opened, &*new, RenameFlags::NOREPLACE)?;
    Ok(folder.join(new))
}

/// Stores a version of `path` in `folder`, under a name that nothing obeys.
pub(crate) fn keep(folder: &Path, path: &Path, content: &[u8]) -> io::Result<PathBuf> {
    let kept = folder.join(free_name(folder, path)?);
    create(&kept, 0o600, content).map(|()| kept)
}

pub(crate) fn create(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(rustix::fs::openat(disk::open(folder, OFlags::PATH)?, name, flags, mode.into())?)
        .write_all(content)
}

fn free_name(folder: &Path, path: &Path) -> io::Result<String> {
    // Cut short, so that the longest name has room for its ending.
    let start = path.file_name().unwrap_or_default().to_string_lossy();
    let start = &start[..start.floor_char_boundary(200)];
    let numbered = (2..=u32::MAX).map(|number| format!("-{number}"));
    let mut names = [String::new()].into_iter().chain(numbered).map(|end| format!("{start}{DISARMED}{end}"));
    names.find(|new| folder.join(new).symlink_metadata().is_err()).ok_or(io::ErrorKind::AlreadyExists.into())
}
