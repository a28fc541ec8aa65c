//! The paths that git tracks, in the repositories in and around a workspace.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gix_index::entry::Mode;
use gix_index::hash::Kind;
use gix_index::{State, decode};
use stockade_disk::{self as disk, Overlays};

use super::{git_folder, read};

/// About a million paths.
const MAX_INDEX_BYTES: u64 = 128 << 20;

#[derive(Debug)]
pub(crate) struct GitTracked {
    workspace: PathBuf,
    files: Overlays,
    /// By the top of the work tree, from the workspace. The one that holds the workspace goes by the empty path.
    repositories: BTreeMap<PathBuf, Repository>,
    hasher: RandomState,
}

#[derive(Debug)]
struct Repository {
    git: PathBuf,
    /// The workspace, from the top of a work tree that holds it.
    inner: PathBuf,
    index: Index,
    /// What that was before the latest refresh, if that found another.
    earlier: Option<Index>,
}

/// Reading one costs what the whole project does, so that waits until someone asks.
#[derive(Debug, Default)]
struct Index {
    /// Where it is on the host, with its inode and times.
    file: Option<(PathBuf, u64, [i64; 2])>,
    /// The hash of each file's path, and of each folder on the way to one, in order. A mistake only covers one more.
    paths: OnceCell<Vec<u64>>,
}

/// For one question: it reads the whole index.
pub fn is_tracked(workspace: &Path, path: &Path) -> bool {
    let mut tracked = GitTracked::new(workspace.into(), Overlays::default());
    tracked.discover(Path::new(""), true);
    path.strip_prefix(workspace).is_ok_and(|path| tracked.has(path))
}

/// The paths at which an index has another repository, as for a submodule.
pub fn gitlinks(files: &Overlays, index: &Path) -> Vec<PathBuf> {
    // Most have none, which a search for that mode tells far sooner than parsing. A split index has a second file.
    let may_have = |bytes: Vec<u8>| {
        [&Mode::COMMIT.bits().to_be_bytes()[..], b"link\0"]
            .iter()
            .any(|sign| memchr::memmem::find(&bytes, sign).is_some())
    };
    let states = if read(files, index, MAX_INDEX_BYTES).is_some_and(may_have) {
        parse_with_shared(files, index, &index.with_file_name(""))
    } else {
        Vec::new()
    };
    let of = |state: &State| {
        let links = state.entries().iter().filter(|entry| entry.mode.is_submodule());
        links.map(|entry| OsStr::from_bytes(entry.path(state)).into()).collect::<Vec<PathBuf>>()
    };
    states.iter().flat_map(of).collect()
}

impl GitTracked {
    pub fn new(workspace: PathBuf, files: Overlays) -> Self {
        Self { workspace, files, repositories: BTreeMap::new(), hasher: RandomState::new() }
    }

    /// Takes note of the repository that this folder is the top of, or that there is none.
    pub fn discover(&mut self, folder: &Path, has_marker: bool) {
        let on_disk = self.workspace.join(folder);
        let levels = if folder == Path::new("") { usize::MAX } else { has_marker.into() };
        let found = on_disk
            .ancestors()
            .take(levels)
            .find_map(|top| Some((git_folder(&self.files, top)?, on_disk.strip_prefix(top).ok()?)));
        match found {
            None => self.forget(folder),
            Some((git, _)) if self.repositories.get(folder).is_some_and(|known| known.git == git) => {}
            Some((git, inner)) => {
                let index = Index::of(&self.files, &git);
                self.repositories
                    .insert(folder.into(), Repository { git, inner: inner.into(), index, earlier: None });
            }
        }
    }

    pub fn forget(&mut self, folder: &Path) {
        self.repositories.remove(folder);
    }

    /// Returns whether any answer so far could be another now.
    pub fn refresh(&mut self) -> bool {
        for repository in self.repositories.values_mut() {
            let now = Index::of(&self.files, &repository.git);
            repository.earlier =
                (now.file != repository.index.file).then(|| std::mem::replace(&mut repository.index, now));
        }
        self.repositories.values().any(|repository| {
            let known = repository.earlier.as_ref().and_then(|earlier| earlier.paths.get());
            known.is_some_and(|known| known != self.paths(repository, &repository.index))
        })
    }

    /// Whether this is a tracked file, or a folder with one in it.
    pub fn has(&self, path: &Path) -> bool {
        self.find(path, |repository| &repository.index)
    }

    /// The same, before the latest refresh. An index that was replaced unread is known only in a fork's lower layers.
    pub fn had(&self, path: &Path) -> bool {
        self.find(path, |repository| repository.earlier.as_ref().unwrap_or(&repository.index))
    }

    fn find(&self, path: &Path, index: impl Fn(&Repository) -> &Index) -> bool {
        let holds = |top: &Path| {
            let (repository, within) = (self.repositories.get(top)?, path.strip_prefix(top).ok()?);
            let hash = self.hasher.hash_one(within.as_os_str().as_bytes());
            Some(self.paths(repository, index(repository)).binary_search(&hash).is_ok())
        };
        path.ancestors().skip(1).find_map(holds).unwrap_or(false)
    }

    fn paths<'a>(&self, repository: &Repository, index: &'a Index) -> &'a Vec<u64> {
        index.paths.get_or_init(|| {
            let states = index
                .file
                .iter()
                .flat_map(|(file, ..)| parse_with_shared(&self.files, file, &repository.git));
            let (states, inner) = (states.collect::<Vec<_>>(), repository.inner.join(""));
            let (mut paths, mut previous) = (Vec::new(), &b""[..]);
            let all =
                states.iter().flat_map(|state| state.entries().iter().map(move |entry| entry.path(state)));
            for path in all.filter_map(|path| path.strip_prefix(inner.as_os_str().as_bytes())) {
                let folders =
                    memchr::memchr_iter(b'/', path).filter(|&end| !previous.starts_with(&path[..=end]));
                paths.extend(folders.chain([path.len()]).map(|end| self.hasher.hash_one(&path[..end])));
                previous = path;
            }
            paths.sort_unstable();
            paths
        })
    }
}

impl Index {
    fn of(files: &Overlays, git: &Path) -> Self {
        let stamped =
            |file: PathBuf| rustix::fs::stat(&file).ok().map(|stat| (file, stat.st_ino, disk::times(&stat)));
        Self { file: files.reach(&git.join("index")).ok().and_then(stamped), paths: OnceCell::new() }
    }
}

/// A split index keeps most paths in a second file. Those that it has since dropped do no harm here.
fn parse_with_shared(files: &Overlays, file: &Path, git: &Path) -> Vec<State> {
    let own = parse(files, file);
    let link = own.as_ref().and_then(State::link);
    let shared =
        link.and_then(|link| parse(files, &git.join(format!("sharedindex.{}", link.shared_index_checksum))));
    own.into_iter().chain(shared).collect()
}

/// An index does not say which hash it uses, and its last bytes only fit the right one.
fn parse(files: &Overlays, file: &Path) -> Option<State> {
    let bytes = read(files, file, MAX_INDEX_BYTES)?;
    let options = decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(2 * MAX_INDEX_BYTES as usize),
        ..Default::default()
    };
    let parse = |hash| State::from_bytes(&bytes, SystemTime::UNIX_EPOCH.into(), hash, options).ok();
    [Kind::Sha1, Kind::Sha256].into_iter().find_map(parse).map(|(state, _)| state)
}
