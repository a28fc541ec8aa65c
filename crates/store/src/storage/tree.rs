//! `storage/` on disk. Commands can plant links in it at any moment, so no path is followed through one.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use stockade_blobs::Hash;
use stockade_disk as disk;
use stockade_policy::{ErrorCode, Refusal};
use stockade_replace::Replacement;

use super::agreement::{Agreement, FileStamp};
use super::synced::Synced;
use crate::access::{StoreAccess, local_failure};
use crate::driver::random;
use crate::path::{DRAFT, StorePath};
use crate::site::Access;

const STORAGE: &str = "storage";

pub(super) struct StorageFolder<'a> {
    store: &'a StoreAccess,
    path: PathBuf,
    root: OwnedFd,
}

#[derive(Clone, Copy)]
pub(super) struct LocalFile {
    pub hash: Hash,
    pub size: u64,
    pub stamp: FileStamp,
    /// The stamp, if it was old enough to rely on when the file was read.
    pub settled: Option<FileStamp>,
}

impl<'a> StorageFolder<'a> {
    /// `None` if there is no such folder, and it is not to be made.
    pub fn open(store: &'a StoreAccess, makes: bool) -> Result<Option<Self>, Refusal> {
        let path = store.site.workspace.join(STORAGE);
        let way = (store.site.permits)(&path, if makes { Access::Write } else { Access::Find })?;
        if makes {
            let _ = std::fs::create_dir(&way);
        }
        match disk::open(&way, OFlags::DIRECTORY) {
            Err(Errno::NOENT) if !makes => Ok(None),
            opened => {
                Ok(Some(Self { store, path, root: opened.map_err(|error| failure(STORAGE, error.into()))? }))
            }
        }
    }

    fn permits(&self, path: &StorePath, writes: bool) -> Result<(), Refusal> {
        (self.store.site.permits)(
            &self.path.join(path.as_str()),
            if writes { Access::Write } else { Access::Read },
        )
        .map(drop)
    }

    pub fn read(&self, path: &StorePath) -> io::Result<File> {
        disk::open_file(&self.root, path.as_str().as_ref(), OFlags::RDONLY).map(|(file, _)| file)
    }

    /// Reads the file only if its stamp has changed.
    pub fn inspect(&self, path: &StorePath, agreement: &Agreement) -> Result<Option<LocalFile>, Refusal> {
        self.permits(path, false)?;
        let (file, stat) = match disk::open_file(&self.root, path.as_str().as_ref(), OFlags::RDONLY) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(|error| failure(path, error))?,
        };
        let (stamp, size) = (FileStamp::of(&stat), stat.st_size as u64);
        let settled = stamp.settled();
        let hash = match agreement.agreed.get(path) {
            Some((hash, known)) if *known == Some(stamp) => *hash,
            _ => Hash::of_reader(file.take(size)).map_err(|error| failure(path, error))?.0,
        };
        Ok(Some(LocalFile { hash, size, stamp, settled }))
    }

    /// Every file, with its size. What cannot be stored is reported, and the drafts of a killed pull go.
    pub fn walk(&self, report: &mut Synced) -> Vec<(StorePath, u64)> {
        let (mut files, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            let opened = disk::open_at(&self.root, &Path::new(".").join(&folder), OFlags::DIRECTORY);
            let listed =
                opened.map_err(io::Error::from).and_then(|opened| Ok((disk::list(&opened)?, opened)));
            let Ok((names, opened)) =
                listed.map_err(|error| report.fail(folder.display(), failure(folder.display(), error)))
            else {
                continue;
            };
            for (name, _) in names {
                if name.to_string_lossy().starts_with(DRAFT) {
                    let _ = rustix::fs::unlinkat(&opened, &name, AtFlags::empty());
                    continue;
                }
                let path = folder.join(&name);
                let not_text = || {
                    Refusal::invalid(format!("{path:?} was not stored: its name is not UTF-8. Rename it."))
                };
                let checked = path.to_str().ok_or_else(not_text).and_then(StorePath::new);
                match (checked, rustix::fs::statat(&opened, &name, AtFlags::SYMLINK_NOFOLLOW)) {
                    (Err(refusal), _) => report.fail(path.display(), refusal),
                    (_, Ok(stat)) if disk::kind(&stat) == FileType::Directory => folders.push(path),
                    (Ok(path), stat) => files.push((path, stat.map_or(0, |stat| stat.st_size as u64))),
                }
            }
        }
        files.sort_unstable();
        files
    }

    /// Puts what `fill` writes at `path`, if the file there still has the stamp `old`, or there still is none.
    pub fn place(
        &self,
        path: &StorePath,
        old: Option<FileStamp>,
        fill: impl FnOnce(&File) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.permits(path, true)?;
        let failed = |error: io::Error| failure(path, error);
        let (folder, name) =
            (self.make_folders(path).map_err(|error| failed(error.into()))?, path.file_name());
        let draft = format!("{DRAFT}{:08x}", random().map_err(failed)?);
        let mut new = Replacement::begin_in(&folder, draft, 0o666).map_err(failed)?;
        fill(&new.file)?;
        let placed = match rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if Some(FileStamp::of(&stat)) == old => new
                .file
                .set_permissions(Permissions::from_mode(stat.st_mode & 0o777))
                .and_then(|()| new.put_at(name)),
            Ok(_) => Err(Errno::EXIST.into()),
            Err(_) => new.put_at_free(name),
        };
        placed.map_err(failed)
    }

    fn make_folders(&self, path: &StorePath) -> rustix::io::Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        let mut names = path.as_str().split('/');
        names.next_back();
        names.try_fold(disk::open_at(&self.root, ".".as_ref(), flags)?, |above, name| {
            match rustix::fs::mkdirat(&above, name, Mode::from(0o777)) {
                Ok(()) | Err(Errno::EXIST) => disk::open_at(&above, name.as_ref(), flags),
                Err(error) => Err(error),
            }
        })
    }

    /// A file that a power cut had emptied would look like an edit, and be pushed.
    pub fn sync(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.root)?)
    }
}

fn failure(path: impl std::fmt::Display, error: io::Error) -> Refusal {
    let (code, problem) = match Errno::from_io_error(&error) {
        Some(Errno::LOOP) => (
            ErrorCode::NotPermitted,
            "it is or lies behind a link, and none is followed. Copy the file there",
        ),
        Some(Errno::NOTDIR) => {
            (ErrorCode::Conflict, "a file or a link stands where a folder should. Move that away")
        }
        Some(Errno::EXIST) => (ErrorCode::Conflict, "it changed during the pull. Pull again"),
        _ => return local_failure(path, error),
    };
    Refusal::new(code, format!("{path}: {problem}."))
}
