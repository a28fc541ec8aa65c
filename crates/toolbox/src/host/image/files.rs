//! Looks into an image session's root through its layers, which takes no sandbox.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use stockade_disk::{self as disk, Item, Overlays, Stack};
use stockade_journal::{Session, SessionImage};
use stockade_links::{Found, LastLink};
use stockade_policy::{Config, Refusal};
use stockade_sandbox::MOUNT_POINT_MARK;
use stockade_view::misconfigured;

/// It remembers what it has found, so it is for one call.
pub(crate) struct RootFiles {
    stack: Stack,
    changes: Stack,
    search_path: String,
    known: RefCell<HashMap<PathBuf, Option<Item>>>,
}

impl RootFiles {
    pub fn new(session: &Session, image: &SessionImage) -> Self {
        Self {
            stack: image.stack(session.state_path()),
            changes: image.changes(session.state_path()),
            search_path: super::variables(image).get("PATH").unwrap_or_default().into(),
            known: RefCell::default(),
        }
    }

    /// `path` holds no link above its last name. What cannot be read counts as missing.
    fn item(&self, path: &Path) -> Option<Item> {
        if let Some(known) = self.known.borrow().get(path) {
            return known.clone();
        }
        let found = match path.parent().zip(path.file_name()) {
            Some((folder, name)) => self.item(folder)?.folder.item(name),
            None => self.stack.find(Path::new("")),
        };
        self.known.borrow_mut().entry(path.into()).or_insert(found.ok().flatten()).clone()
    }

    /// Where `path` leads. `meet` hears of all on the way that is no folder.
    fn follow(&self, path: &Path, mut meet: impl FnMut(&Item)) -> PathBuf {
        let look = |path: &Path| match self.item(path) {
            None => Found::Nothing,
            Some(folder) if !folder.folder.0.is_empty() => Found::Other,
            Some(item) => {
                meet(&item);
                stockade_links::on_host(&item.path)
            }
        };
        stockade_links::follow(path, LastLink::Follow, look).map_or_else(|| path.into(), |found| found.path)
    }

    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.follow(path, |_| ())
    }

    /// Where `path` leads for a command, and what is there. The host's files are mounted at each of `tops`.
    pub fn find(&self, path: &Path, tops: &[PathBuf], host: &Overlays) -> io::Result<(PathBuf, Metadata)> {
        let locate = |path: &Path| match () {
            () if tops.iter().any(|top| path.starts_with(top)) => host.locate(path),
            // The sandbox makes the folders on the way.
            () if tops.iter().any(|top| top.starts_with(path)) => Ok("/".into()),
            () => self.item(path).map(|item| item.path).ok_or(io::ErrorKind::NotFound.into()),
        };
        let look = |path: &Path| locate(path).map_or(Found::Nothing, |at| stockade_links::on_host(&at));
        let found = stockade_links::follow(path, LastLink::Follow, look).ok_or(rustix::io::Errno::LOOP)?.path;
        locate(&found)?.symlink_metadata().map(|metadata| (found, metadata))
    }

    fn is_program(&self, resolved: &Path) -> bool {
        self.item(resolved)
            .is_some_and(|item| disk::kind(&item.stat).is_file() && item.stat.st_mode & 0o111 != 0)
    }

    /// A shell is nearly always in the first, which spares each call a search of the `PATH`.
    pub fn find_shell(&self, name: &str) -> Option<PathBuf> {
        let folders = [PathBuf::from("/bin")].into_iter().chain(std::env::split_paths(&self.search_path));
        folders
            .map(|folder| folder.join(name))
            .find(|path| path.is_absolute() && self.is_program(&self.resolve(path)))
    }

    /// The configured one. Unless that was chosen, `sh` does for an image that has no bash.
    pub fn shell(&self, config: &Config) -> Result<PathBuf, Refusal> {
        let name = &config.shell;
        let fallback = || (*name == Config::default().shell).then(|| self.find_shell("sh")).flatten();
        self.find_shell(name).or_else(fallback).ok_or_else(|| {
            misconfigured(format!(
                "The session's image has no shell {name:?}, so it cannot run a script. Give a program and its \
                 arguments instead, as `argv` or after `run --`."
            ))
        })
    }

    /// Whether `name` leads to a program of the image's own, or to none. `is_mounted` says where the image is covered.
    pub fn is_images_program(&self, name: &str, is_mounted: impl Fn(&Path) -> bool) -> bool {
        for folder in std::env::split_paths(&self.search_path) {
            let (candidate, mut is_changed) = (folder.join(name), false);
            let note =
                |item: &Item| is_changed |= self.changes.0.iter().any(|layer| item.path.starts_with(layer));
            let resolved = self.follow(&candidate, note);
            if is_changed || folder.is_relative() || is_mounted(&candidate) || is_mounted(&resolved) {
                return false;
            }
            if self.is_program(&resolved) {
                break;
            }
        }
        true
    }

    /// Any file outside `/tmp` that differs from the image's. What cannot be looked into counts as one.
    pub fn some_change(&self) -> Option<PathBuf> {
        Self::first_change(self.changes.clone())
    }

    /// The same, without what it has from the session that it was forked from.
    pub fn has_own_change(&self) -> bool {
        Self::first_change(Stack(self.changes.0.iter().take(1).cloned().collect())).is_some()
    }

    fn first_change(changes: Stack) -> Option<PathBuf> {
        let mut pending = vec![(PathBuf::from("/"), changes)];
        while let Some((folder, stack)) = pending.pop() {
            let Ok(names) = stack.names() else { return Some(folder) };
            for name in names.into_keys() {
                let path = folder.join(&name);
                match stack.item(&name) {
                    _ if path == Path::new("/tmp") => {}
                    Ok(Some(item)) if is_mere_folder(&item).unwrap_or(false) => {
                        pending.push((path, item.folder))
                    }
                    Ok(Some(item)) if item.stat.st_size == 0 && is_mount_point(&item) => {}
                    _ => return Some(path),
                }
            }
        }
        None
    }
}

/// An opaque one stands for the removal of all that the image has in it.
fn is_mere_folder(item: &Item) -> io::Result<bool> {
    item.folder
        .0
        .last()
        .map_or(Ok(false), |lowest| Ok(is_mount_point(item) || !disk::stack::is_opaque(lowest)?))
}

fn is_mount_point(item: &Item) -> bool {
    rustix::fs::lgetxattr(&item.path, MOUNT_POINT_MARK, &mut [0u8; 0]).is_ok()
}
