//! Where a path leads, and by which links.

use std::path::{Component, Path, PathBuf};

/// The kernel's own limit on links in one path.
const MAX_LINKS: usize = 40;

#[derive(Debug, Default)]
pub(super) struct Traced {
    pub links: Vec<PathBuf>,
    /// `None` if there is nothing there, or its path is not valid UTF-8.
    pub target: Option<PathBuf>,
}

impl Traced {
    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.links.iter().chain(&self.target)
    }
}

pub(super) fn trace(path: &Path) -> Traced {
    let mut traced = Traced::default();
    if path.symlink_metadata().is_err() {
        return traced;
    }
    let mut path = path.to_owned();
    'restart: for _ in 0..MAX_LINKS {
        let mut walked = PathBuf::new();
        let mut components = path.components();
        while let Some(component) = components.next() {
            if component == Component::ParentDir {
                walked.pop();
                continue;
            }
            walked.push(component);
            if let Ok(target) = walked.read_link() {
                path = walked.with_file_name("").join(target).join(components.as_path());
                traced.links.extend(walked.to_str().map(PathBuf::from));
                continue 'restart;
            }
        }
        traced.target = Some(walked)
            .filter(|walked| walked.to_str().is_some() && (traced.links.is_empty() || walked.exists()));
        break;
    }
    traced
}

/// Resolves the links in the part of `path` that exists.
pub(in crate::host) fn resolve_missing(path: &Path) -> PathBuf {
    let existing =
        path.ancestors().find_map(|part| Some((part.canonicalize().ok()?, path.strip_prefix(part).ok()?)));
    existing.map_or(path.into(), |(real, rest)| real.join(rest).components().collect())
}
