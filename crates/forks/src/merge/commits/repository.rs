//! Finds a repository among a session's files, and reads its small files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags};
use stockade_disk::{self as disk, Overlays, Stack};

use super::fault::Fault;

const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_LINE_BYTES: u64 = 8 << 10;

/// Its paths are as a command sees them, and hold no link. The default one is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Repository {
    /// The folder with one checkout's HEAD.
    pub own_path: PathBuf,
    pub own: Stack,
    /// The folder with the objects and the branches. Only for a linked worktree is it another one.
    pub common_path: PathBuf,
    pub common: Stack,
}

/// What matters here of its configuration.
#[derive(Debug)]
pub(super) struct Config {
    pub hash: gix_hash::Kind,
    pub is_reftable: bool,
    /// A submodule's checkout, from its repository.
    pub checkout: Option<PathBuf>,
    /// Each remote's address.
    pub remotes: BTreeMap<String, String>,
}

impl Repository {
    /// The top of the checkout that holds `folder`.
    pub fn checkout_around<'a>(files: &Overlays, folder: &'a Path) -> Option<&'a Path> {
        folder
            .ancestors()
            .find(|top| files.folder(top).and_then(|top| top.item(".git")).is_ok_and(|git| git.is_some()))
    }

    pub fn of_checkout(files: &Overlays, top: &Path) -> Result<Option<Self>, Fault> {
        let marker = files.resolve(&top.join(".git"));
        if files.holding(top).is_some() && files.holding(&marker).is_none() {
            return Err(Fault::Elsewhere);
        }
        let folder = files.folder(&marker)?;
        if folder.find(Path::new(""))?.is_some_and(|item| disk::kind(&item.stat).is_dir()) {
            return Self::at(files, marker);
        }
        let (Some(parent), Some(name)) = (marker.parent(), marker.file_name()) else { return Ok(None) };
        let Some(line) = read_line(&files.folder(parent)?, name)? else { return Ok(None) };
        let path = line.strip_prefix(b"gitdir: ").ok_or_else(|| Fault::Damaged(".git".into()))?;
        Self::at(files, files.resolve(&top.join(OsStr::from_bytes(path))))
    }

    /// `own_path` holds no link.
    pub fn at(files: &Overlays, own_path: PathBuf) -> Result<Option<Self>, Fault> {
        let own = folder_within(files, &own_path)?;
        let common_path = match read_line(&own, "commondir")? {
            Some(line) => files.resolve(&own_path.join(OsStr::from_bytes(&line))),
            None => own_path.clone(),
        };
        let common = folder_within(files, &common_path)?;
        match common.item("objects")? {
            None if own_path != common_path => Err(Fault::Damaged("commondir".into())),
            objects => Ok(objects.map(|_| Self { own_path, own, common_path, common })),
        }
    }

    pub fn config(&self) -> Result<Config, Fault> {
        let mut config = Config {
            hash: gix_hash::Kind::Sha1,
            is_reftable: false,
            checkout: None,
            remotes: BTreeMap::new(),
        };
        for (key, value) in stockade_git::read_past_errors(read(&self.common, "config")?.unwrap_or_default())
        {
            match (&*key.section, key.subsection, &*key.name, value.unwrap_or_default()) {
                ("extensions", None, "objectformat", value) if value == "sha256" => {
                    config.hash = gix_hash::Kind::Sha256
                }
                ("extensions", None, "refstorage", value) => config.is_reftable = value != "files",
                ("core", None, "worktree", value) => config.checkout = Some(value.into()),
                ("remote", Some(name), "url", value) => _ = config.remotes.entry(name).or_insert(value),
                _ => {}
            }
        }
        Ok(config)
    }
}

/// A fork must not have the host's files read or written as its own. The host has no overlays.
fn folder_within(files: &Overlays, path: &Path) -> Result<Stack, Fault> {
    // A path that could not be resolved can still hold `..`.
    if !files.is_empty() && files.holding(path).is_none() || path.iter().any(|name| name == "..") {
        return Err(Fault::Elsewhere);
    }
    Ok(files.folder(path)?)
}

/// Where the host has a regular file. `None` if there is nothing, or a folder. `name` holds no `..`.
pub(super) fn locate(folder: &Stack, name: &Path) -> Result<Option<PathBuf>, Fault> {
    match folder.find(name)?.filter(|item| !disk::kind(&item.stat).is_dir()) {
        Some(item) if !disk::kind(&item.stat).is_file() => Err(Fault::NotAFile(name.display().to_string())),
        item => Ok(item.map(|item| item.path)),
    }
}

pub(super) fn open(located: &Path) -> io::Result<File> {
    Ok(disk::open_file(CWD, located, OFlags::RDONLY)?.0)
}

fn read_start(folder: &Stack, name: &Path, most: u64) -> Result<Option<Vec<u8>>, Fault> {
    let Some(path) = locate(folder, name)? else { return Ok(None) };
    let mut bytes = Vec::with_capacity(256);
    open(&path)?.take(most).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

pub(super) fn read(folder: &Stack, name: impl AsRef<Path>) -> Result<Option<Vec<u8>>, Fault> {
    match read_start(folder, name.as_ref(), MAX_FILE_BYTES + 1)? {
        Some(bytes) if bytes.len() as u64 > MAX_FILE_BYTES => {
            Err(Fault::Limit("128 MiB for a list of refs or a configuration"))
        }
        bytes => Ok(bytes),
    }
}

pub(super) fn read_line(folder: &Stack, name: impl AsRef<Path>) -> Result<Option<Vec<u8>>, Fault> {
    let bytes = read_start(folder, name.as_ref(), MAX_LINE_BYTES)?;
    Ok(bytes.map(|bytes| lines(&bytes).next().unwrap_or_default().into()))
}

pub(super) fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end).filter(|line| !line.is_empty())
}

/// Whether anything at or below `name` may differ. Layers that both have never change.
pub(super) fn differs([before, after]: [&Stack; 2], name: impl AsRef<Path>) -> io::Result<bool> {
    let place =
        |folder: &Stack| Ok::<_, io::Error>(folder.find(name.as_ref())?.map(|item| (item.path, item.folder)));
    Ok(place(before)? != place(after)?)
}

/// The names in two versions of a folder at which they may differ. What both share is not listed.
pub(super) fn differing_names([before, after]: [&Stack; 2]) -> io::Result<BTreeSet<PathBuf>> {
    let all = before.0.iter().chain(&after.0);
    let unshared = all.filter(|layer| !before.0.contains(layer) || !after.0.contains(layer));
    Ok(Stack(unshared.cloned().collect()).names()?.into_keys().collect())
}
