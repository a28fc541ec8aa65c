//! Folders that are mounted only in another process's namespace, reached through descriptors.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use crate::calls::below;

/// Any system call takes a path that starts so. No resolved path does, since `thread-self` is a link.
const DESCRIPTORS: &str = "/proc/thread-self/fd";

/// With none, every path is the host's.
#[derive(Debug, Default)]
pub struct Mounted(Vec<(PathBuf, OwnedFd)>);

impl Mounted {
    /// Each folder's path as a command sees it, parents first, with the folder itself.
    pub fn new(folders: Vec<(PathBuf, OwnedFd)>) -> Self {
        Self(folders)
    }

    /// The path by which this process reaches what a command finds at `path`.
    pub fn way_to(&self, path: &Path) -> PathBuf {
        let within = |(top, folder): &(PathBuf, _)| Some(below(way(folder), path.strip_prefix(top).ok()?));
        self.0.iter().rev().find_map(within).unwrap_or_else(|| path.into())
    }

    /// The inverse of [`Self::way_to`].
    pub fn path_of(&self, reached: &Path) -> PathBuf {
        let within =
            |(top, folder): &(PathBuf, _)| Some(below(top.clone(), reached.strip_prefix(way(folder)).ok()?));
        self.0.iter().find_map(within).unwrap_or_else(|| reached.into())
    }
}

fn way(folder: &OwnedFd) -> PathBuf {
    Path::new(DESCRIPTORS).join(folder.as_raw_fd().to_string())
}

/// Parts a path of [`Mounted::way_to`] into the link to its descriptor, and the rest.
pub(crate) fn split(path: &Path) -> Option<(PathBuf, &Path)> {
    let mut names = path.strip_prefix(DESCRIPTORS).ok()?.iter();
    let link = Path::new(DESCRIPTORS).join(names.next()?);
    Some((link, Some(names.as_path()).filter(|rest| *rest != Path::new("")).unwrap_or(".".as_ref())))
}

#[test]
fn a_way_leads_into_its_folder_and_through_no_link() {
    use rustix::fs::OFlags;
    let folder = tempfile::tempdir().unwrap();
    let real = folder.path().canonicalize().unwrap();
    std::fs::write(real.join("file"), "four").unwrap();
    std::os::unix::fs::symlink(".", real.join("link")).unwrap();
    let mounted = Mounted::new(vec![("/app".into(), crate::open(&real, OFlags::PATH).unwrap())]);

    let stat = |path: &str| crate::stat(&mounted.way_to(path.as_ref())).unwrap();
    assert_eq!(stat("/app/file").map(|found| found.st_size), Some(4));
    assert!(crate::kind(&stat("/app").unwrap()).is_dir() && stat("/app/link/file").is_none());
    for path in ["/app", "/app/a/b", "/apple"].map(Path::new) {
        assert_eq!(mounted.path_of(&mounted.way_to(path)), path);
    }
}
