//! Reading and writing where a job can plant a link or a FIFO. No link is followed.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags, RenameFlags, renameat_with};
use stockade_changes::disk;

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
    let opened = disk::open(folder, OFlags::PATH)?;
    // Cut short, so that the longest name can be renamed too.
    let start = name.to_string_lossy();
    let start = &start[..start.floor_char_boundary(200)];
    let numbered = (2..=u32::MAX).map(|number| format!("-{number}"));
    let mut names = [String::new()].into_iter().chain(numbered).map(|end| format!("{start}{DISARMED}{end}"));
    let new =
        names.find(|new| folder.join(new).symlink_metadata().is_err()).ok_or(io::ErrorKind::AlreadyExists)?;
    renameat_with(&opened, name, &opened, &*new, RenameFlags::NOREPLACE)?;
    Ok(folder.join(new))
}
