//! The one reader of the host's files. It can record what each answer depended on.
//!
//! Paths are followed name by name, so a record holds every folder and link on the way, and every name that was
//! missing.

pub(crate) mod looks;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;
use rustix::io::Errno;
use stockade_disk::{Overlays, is_shortage};
use stockade_links::{Followed, Found, LastLink};
use stockade_policy::{ErrorCode, Refusal};

use looks::{Entry, Node};

const MAX_TEXT_BYTES: u64 = 1 << 20;

/// What about a path an answer depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aspect {
    /// What its last name stands for in its folder.
    Name,
    /// Its owner and mode.
    Attributes,
    Content,
    Entries,
}

/// Repeats a look, and says whether it finds the same.
pub(crate) type Recheck = Box<dyn Fn() -> bool + Send + Sync>;

pub(crate) trait Recorder {
    /// Called before each look, with a path whose folders hold no link. Returns whether it will hear of any change.
    fn watch(&self, path: &Path, aspect: Aspect) -> bool;

    /// For a look of which no change would be heard.
    fn recheck(&self, recheck: Recheck);

    /// The answer would be another in the caller's own process.
    fn disown(&self);
}

/// The links on the way to a path, and where they lead.
#[derive(Debug, Default)]
pub(crate) struct Traced {
    pub links: Vec<PathBuf>,
    /// `None` if there is nothing there, or its path is not valid UTF-8.
    pub target: Option<PathBuf>,
}

impl Traced {
    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.links.iter().chain(&self.target)
    }
}

/// What cannot be read counts as absent, unless the cause was a shortage: then [`Self::finish`] fails.
#[derive(Default)]
pub(crate) struct Host<'a> {
    recorder: Option<&'a dyn Recorder>,
    nodes: RefCell<HashMap<OsString, Option<Node>>>,
    shortage: RefCell<Option<String>>,
    overlays: RefCell<Arc<Overlays>>,
}

impl<'a> Host<'a> {
    pub fn recording(recorder: &'a dyn Recorder) -> Self {
        Self { recorder: Some(recorder), ..Self::default() }
    }

    /// From here on it finds a fork's files in the place of the host's. The configuration is read before that.
    pub fn see_through(&self, overlays: &Overlays) {
        self.nodes.borrow_mut().retain(|path, _| overlays.holding(path.as_ref()).is_none());
        self.overlays.replace(overlays.clone().into());
    }

    /// Returns everything that was found, by its path.
    pub fn finish(self) -> Result<Vec<(PathBuf, Node)>, Refusal> {
        if let Some(cause) = self.shortage.into_inner() {
            let message =
                format!("Nothing ran: what to protect cannot be worked out just now ({cause}). Try again.");
            return Err(Refusal::new(ErrorCode::Internal, message));
        }
        Ok(self
            .nodes
            .into_inner()
            .into_iter()
            .filter_map(|(path, node)| Some((path.into(), node?)))
            .collect())
    }

    /// Makes something that a layout needs. Only a caller may, since its umask applies.
    pub fn create(&self, action: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if self.recorder.is_some() {
            return Err(io::Error::other("that is left to the caller"));
        }
        self.nodes.borrow_mut().clear();
        action()
    }

    pub fn trace(&self, path: &Path) -> Traced {
        if !self.has_name(path) {
            return Traced::default();
        }
        let mut links = Vec::new();
        let followed = stockade_links::follow(path, LastLink::Follow, |path| {
            let found = self.found(path);
            links.extend(path.to_str().filter(|_| matches!(found, Found::Link(_))).map(PathBuf::from));
            found
        });
        let target = followed.filter(|followed| followed.exists).map(|followed| followed.path);
        Traced { links, target: target.filter(|path| path.to_str().is_some()) }
    }

    /// Where a path leads, or would if it were created.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.follow(path, LastLink::Follow).map_or_else(|| path.into(), |followed| followed.path)
    }

    /// Of what the path leads to.
    pub fn kind(&self, path: &Path) -> Option<FileType> {
        self.existing(path, LastLink::Follow).map(|(_, node)| node.kind())
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.kind(path).is_some()
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.kind(path).is_some_and(FileType::is_dir)
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.kind(path).is_some_and(FileType::is_file)
    }

    pub fn is_link(&self, path: &Path) -> bool {
        self.existing(path, LastLink::Keep).is_some_and(|(_, node)| node.target.is_some())
    }

    /// Whether anything is there, if only a link that leads nowhere.
    pub fn has_name(&self, path: &Path) -> bool {
        self.existing(path, LastLink::Keep).is_some()
    }

    /// Of the very thing at `path`, for an answer that depends on its owner or mode.
    pub fn attributes(&self, path: &Path) -> Option<Node> {
        let (path, _) = self.existing(path, LastLink::Keep)?;
        self.look_at(&path, self.watch(&path, Aspect::Attributes), looks::node).ok()
    }

    /// The file's kind, and its start if it is a regular one. Never blocks, whatever a command has put there.
    pub fn read(&self, path: &Path, most: u64) -> Result<(FileType, Vec<u8>), Errno> {
        let is_watched = self.watch_target(path, Aspect::Content);
        self.look_at(&self.in_fork(path), is_watched, move |path| looks::content(path, most))
    }

    /// The start of a regular file.
    pub fn bytes(&self, path: &Path) -> Option<Vec<u8>> {
        self.is_file(path).then(|| self.read(path, MAX_TEXT_BYTES).ok()).flatten().map(|(_, bytes)| bytes)
    }

    pub fn text(&self, path: &Path) -> Option<String> {
        self.bytes(path).map(|bytes| String::from_utf8_lossy(&bytes).into())
    }

    pub fn entries(&self, folder: &Path) -> Vec<Entry> {
        let overlays = self.overlays.borrow().clone();
        let entries = move |folder: &Path| match overlays.holding(folder) {
            None => looks::entries(folder),
            Some(_) => looks::layered_entries(&overlays, folder),
        };
        let list =
            || self.look(&self.in_fork(folder), self.watch_target(folder, Aspect::Entries), entries).ok();
        self.is_folder(folder).then(list).flatten().unwrap_or_default()
    }

    /// `None` unless the folder can be listed.
    pub fn folder_size(&self, folder: &Path) -> Option<u64> {
        self.look_at(&self.in_fork(folder), self.watch_target(folder, Aspect::Entries), looks::folder_size)
            .ok()
    }

    pub fn bound_sockets(&self) -> BTreeSet<PathBuf> {
        self.look(Path::new("/proc/net/unix"), false, looks::bound_sockets).unwrap_or_default()
    }

    /// For a file that other code is about to read.
    pub fn depend_on(&self, file: &Path) {
        if !self.watch_target(file, Aspect::Content) {
            self.expire();
        }
    }

    /// The answer is good only this once.
    pub fn expire(&self) {
        self.recorder.inspect(|recorder| recorder.recheck(Box::new(|| false)));
    }

    fn follow(&self, path: &Path, last: LastLink) -> Option<Followed> {
        stockade_links::follow(path, last, |path| self.found(path))
    }

    fn existing(&self, path: &Path, last: LastLink) -> Option<(PathBuf, Node)> {
        let Followed { path, .. } = self.follow(path, last).filter(|followed| followed.exists)?;
        self.node(&path).map(|node| (path, node))
    }

    fn found(&self, path: &Path) -> Found {
        self.node(path).map_or(Found::Nothing, |node| node.target.map_or(Found::Other, Found::Link))
    }

    fn node(&self, path: &Path) -> Option<Node> {
        if let Some(known) = self.nodes.borrow().get(path.as_os_str()) {
            return known.clone();
        }
        // `/proc/self` is another folder in each process.
        if path.parent().is_some_and(|folder| folder.starts_with("/proc")) {
            self.recorder.inspect(|recorder| recorder.disown());
        }
        let node = self.look_at(path, self.watch(path, Aspect::Name), looks::node).ok();
        self.nodes.borrow_mut().insert(path.into(), node.clone());
        node
    }

    /// What is in a fork can come from any of its layers, so that look is repeated instead.
    fn watch(&self, path: &Path, aspect: Aspect) -> bool {
        self.overlays.borrow().holding(path).is_none()
            && self.recorder.is_some_and(|recorder| recorder.watch(path, aspect))
    }

    /// The kernel would follow a fork's links on the host.
    fn in_fork(&self, path: &Path) -> PathBuf {
        if self.overlays.borrow().is_empty() { path.into() } else { self.resolve(path) }
    }

    /// Looks at the layer that has `path`, if that is in a fork.
    fn look_at<T: Clone + PartialEq + Send + Sync + 'static>(
        &self,
        path: &Path,
        is_watched: bool,
        look: impl Fn(&Path) -> Result<T, Errno> + Send + Sync + 'static,
    ) -> Result<T, Errno> {
        let overlays = self.overlays.borrow().clone();
        let is_watched = is_watched && overlays.holding(path).is_none();
        self.look(path, is_watched, move |path| look(&overlays.locate(path).map_err(looks::errno)?))
    }

    /// Watches the way to a file, and the file itself, since a write through another hard link tells its folder
    /// nothing. Returns whether a change to either will be noticed.
    fn watch_target(&self, path: &Path, aspect: Aspect) -> bool {
        self.recorder.is_some()
            && self.existing(path, LastLink::Follow).is_none_or(|(path, node)| {
                // Writes to a device change nothing that is read here.
                let is_read = node.kind().is_file() || node.kind().is_dir();
                self.watch(&path, if is_read { aspect } else { Aspect::Attributes })
            })
    }

    fn look<T: Clone + PartialEq + Send + Sync + 'static>(
        &self,
        path: &Path,
        is_watched: bool,
        look: impl Fn(&Path) -> Result<T, Errno> + Send + Sync + 'static,
    ) -> Result<T, Errno> {
        let result = look(path);
        if let Err(error) = result
            && is_shortage(error)
        {
            self.shortage.replace(Some(format!("{}: {}", path.display(), io::Error::from(error))));
        }
        // Any other error can pass without a change to the file, as when a lease is given up.
        let is_lasting = matches!(result, Ok(_) | Err(Errno::NOENT | Errno::NOTDIR));
        if let Some(recorder) = self.recorder.filter(|_| !(is_watched && is_lasting)) {
            let (path, then) = (path.to_owned(), result.clone());
            recorder.recheck(Box::new(move || look(&path) == then));
        }
        result
    }
}

#[test]
fn a_shortage_is_not_taken_for_absence() {
    for (error, is_absence) in [(Errno::NOENT, true), (Errno::ACCESS, true), (Errno::MFILE, false)] {
        let host = Host::default();
        assert_eq!(host.look::<()>(Path::new(".git/config"), false, move |_| Err(error)), Err(error));
        assert_eq!(host.finish().is_ok(), is_absence, "{error}");
    }
}
