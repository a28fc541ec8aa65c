//! Where a command may run, given that any `cd` before it may have failed.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::Word;

const MAX_CANDIDATES: usize = 16;
const MAX_PATH_BYTES: usize = 4096;

/// `None` is a folder that cannot be told from the script.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folders(Arc<[Option<PathBuf>]>);

impl Folders {
    pub(crate) fn one(folder: &Path) -> Self {
        Self([Some(folder.into())].into())
    }

    /// The folder, if it can be no other.
    pub fn certain(&self) -> Option<&Path> {
        if let [only] = &*self.0 { only.as_deref() } else { None }
    }

    /// Each path that `name` may mean.
    pub fn resolve<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Option<PathBuf>> + 'a {
        self.0.iter().map(move |folder| {
            let base = folder.as_deref().or(name.starts_with('/').then_some(Path::new("/")))?;
            Some(normalize(&base.join(name))).filter(|path| path.as_os_str().len() <= MAX_PATH_BYTES)
        })
    }

    pub(crate) fn enter(&self, target: Option<&Word>) -> Self {
        match target.filter(|target| target.is_fixed() && target.text != "-") {
            Some(target) => Self(self.resolve(&target.text).collect()),
            None => Self([None].into()),
        }
    }

    /// The earlier ones are kept when there are too many.
    pub(crate) fn or(&self, later: &Self) -> Self {
        let mut all = self.0.to_vec();
        all.extend(later.0.iter().filter(|folder| !self.0.contains(folder)).cloned());
        if all.len() > MAX_CANDIDATES {
            all.truncate(MAX_CANDIDATES - 1);
            all.push(None);
        }
        Self(all.into())
    }
}

/// Removes `.` and `..` without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    plain
}
