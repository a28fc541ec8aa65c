//! What is read from a repository. Git itself is never run, since a command may have configured it.

mod head;
mod index;

use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use stockade_disk::Overlays;

pub use head::Head;
pub(crate) use index::GitTracked;
pub use index::{gitlinks, is_tracked};

/// The repository's own folder, for the work tree whose top is `top`.
pub fn git_folder(files: &Overlays, top: &Path) -> Option<PathBuf> {
    let marker = top.join(".git");
    if files.metadata(&marker).ok()?.is_dir() {
        return Some(marker);
    }
    Some(top.join(first_line(files, &marker)?.strip_prefix("gitdir: ")?))
}

fn first_line(files: &Overlays, file: &Path) -> Option<String> {
    Some(str::from_utf8(&read(files, file, 4096)?).ok()?.lines().next()?.trim().into())
}

/// `None` for anything but a regular file within the limit. To its callers that is a repository that says nothing.
fn read(files: &Overlays, file: &Path, most: u64) -> Option<Vec<u8>> {
    let file = files.reach(file).ok()?;
    // Merely opening a device can do something.
    let size = file.metadata().ok().filter(|found| found.is_file() && found.len() <= most)?.len();
    let opened =
        rustix::fs::open(file, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut bytes = Vec::with_capacity(size as usize + 1);
    std::fs::File::from(opened).take(most).read_to_end(&mut bytes).ok().map(|_| bytes)
}
