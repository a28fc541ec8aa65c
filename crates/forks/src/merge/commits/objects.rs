//! A repository's objects, loose and packed. None is believed before its hash is checked.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use flate2::read::ZlibDecoder;
use gix_hash::ObjectId;
use gix_object::Kind;
use stockade_disk::{Overlays, Stack};

use super::fault::Fault;
use super::pack::{Chain, DeltaCache, Pack};
use super::pack_index::PackIndex;
use super::repository::{Repository, lines, locate, open, read};

/// Of a commit or a tree. A file is streamed.
const MAX_PARSED_BYTES: u64 = 64 << 20;
const MAX_TOTAL_BYTES: u64 = 32 << 30;
const MAX_PACKS: usize = 10_000;
const MAX_OPEN_PACKS: usize = 64;
const MAX_ALTERNATES: usize = 64;

pub(super) struct Objects {
    pub hash: gix_hash::Kind,
    folders: Vec<Stack>,
    packs: OnceCell<Vec<Pack>>,
    cache: RefCell<DeltaCache>,
    budget: Budget,
}

/// The bytes that have been unpacked. A small file can claim to hold any number.
#[derive(Default)]
pub(super) struct Budget(Cell<u64>);

impl Budget {
    pub fn spend(&self, bytes: u64) -> Result<(), Fault> {
        let spent = self.0.get().saturating_add(bytes);
        if spent > MAX_TOTAL_BYTES {
            return Err(Fault::Limit("32 GiB of objects for one merge"));
        }
        self.0.set(spent);
        Ok(())
    }
}

/// What an object claims to be.
pub(super) struct Content {
    pub kind: Kind,
    pub size: u64,
    pub bytes: Box<dyn Read>,
}

enum Place<'a> {
    Loose(PathBuf),
    Packed(&'a Pack, u64),
}

impl Objects {
    /// Only those in its own folder, and so the only ones that are ever copied.
    pub fn own(repository: &Repository, hash: gix_hash::Kind) -> io::Result<Self> {
        let folders = vec![repository.common.folder("objects".as_ref())?];
        Ok(Self {
            hash,
            folders,
            packs: OnceCell::new(),
            cache: RefCell::default(),
            budget: Budget::default(),
        })
    }

    /// With those that it borrows from other repositories.
    pub fn with_alternates(
        files: &Overlays,
        repository: &Repository,
        hash: gix_hash::Kind,
    ) -> Result<Self, Fault> {
        let (mut objects, mut paths) =
            (Self::own(repository, hash)?, vec![repository.common_path.join("objects")]);
        let mut next = 0;
        while let Some(folder) = objects.folders.get(next) {
            let listed = Fault::skip(read(folder, "info/alternates"))?.flatten().unwrap_or_default();
            for line in lines(&listed).filter(|line| !line.starts_with(b"#")).take(MAX_ALTERNATES) {
                let path = files.resolve(&paths[next].join(OsStr::from_bytes(line)));
                if paths.len() <= MAX_ALTERNATES
                    && !paths.contains(&path)
                    && let Some(folder) = Fault::skip(files.folder(&path).map_err(Fault::from))?
                {
                    objects.folders.push(folder);
                    paths.push(path);
                }
            }
            next += 1;
        }
        Ok(objects)
    }

    /// One that cannot be read is left out, as git does.
    fn packs(&self) -> Result<&[Pack], Fault> {
        if let Some(packs) = self.packs.get() {
            return Ok(packs);
        }
        let mut packs = Vec::new();
        for folder in &self.folders {
            let folder = folder.folder("pack".as_ref())?;
            for name in folder.names()?.into_keys().filter(|name| name.extension() == Some("idx".as_ref())) {
                packs.extend(Fault::skip(self.pack(&folder, &name, packs.len() < MAX_OPEN_PACKS))?.flatten());
                if packs.len() > MAX_PACKS {
                    return Err(Fault::Limit("10,000 packs"));
                }
            }
        }
        Ok(self.packs.get_or_init(|| packs))
    }

    fn pack(&self, folder: &Stack, index: &Path, stays_open: bool) -> Result<Option<Pack>, Fault> {
        let Some((index, path)) = locate(folder, index)?.zip(locate(folder, &index.with_extension("pack"))?)
        else {
            return Ok(None);
        };
        Ok(Some(Pack { index: PackIndex::open(index, stays_open)?, path, hash: self.hash }))
    }

    fn place(&self, id: ObjectId) -> Result<Option<Place<'_>>, Fault> {
        if id.kind() != self.hash {
            return Ok(None);
        }
        let hex = id.to_string();
        let name = Path::new(&hex[..2]).join(&hex[2..]);
        for folder in &self.folders {
            if let Some(path) = Fault::skip(locate(folder, &name))?.flatten() {
                return Ok(Some(Place::Loose(path)));
            }
        }
        for pack in self.packs()? {
            if let Some(offset) = Fault::skip(pack.index.offset_of(id).map_err(Fault::from))?.flatten() {
                return Ok(Some(Place::Packed(pack, offset)));
            }
        }
        Ok(None)
    }

    pub fn has(&self, id: ObjectId) -> Result<bool, Fault> {
        Ok(self.place(id)?.is_some())
    }

    /// Reads no more than headers.
    pub fn kind_of(&self, id: ObjectId) -> Result<Option<Kind>, Fault> {
        let kind = self.place(id)?.map(|place| match place {
            Place::Loose(path) => open_loose(&path).map(|content| content.kind),
            Place::Packed(pack, offset) => pack.chain(offset).map(|Chain { kind, .. }| kind),
        });
        kind.transpose().map_err(|error| blame(id, error.into()))
    }

    pub fn open(&self, id: ObjectId) -> Result<Content, Fault> {
        let content = match self.place(id)?.ok_or(Fault::Missing(id))? {
            Place::Loose(path) => open_loose(&path).map_err(Fault::from),
            Place::Packed(pack, offset) => pack
                .chain(offset)
                .map_err(Fault::from)
                .and_then(|chain| pack.content(chain, &self.cache, &self.budget)),
        };
        let content = content.map_err(|fault| blame(id, fault))?;
        self.budget.spend(content.size).map(|()| content)
    }

    /// A commit, a tree or a tag.
    pub fn read(&self, id: ObjectId, kind: Kind) -> Result<Vec<u8>, Fault> {
        let (content, mut bytes) = (self.open(id)?, Vec::new());
        if content.size > MAX_PARSED_BYTES {
            return Err(Fault::Limit("64 MiB for a commit or a tree"));
        }
        content.copy_checked(id, kind, &mut bytes).map(|()| bytes)
    }
}

impl Content {
    /// After an error, what was written must not be used.
    pub fn copy_checked(self, id: ObjectId, kind: Kind, to: &mut impl Write) -> Result<(), Fault> {
        if self.kind != kind {
            return Err(Fault::Corrupt(id));
        }
        let mut hasher = gix_hash::hasher(id.kind());
        hasher.update(&gix_object::encode::loose_header(kind, self.size));
        let (mut bytes, mut buffer) = (self.bytes.take(self.size), vec![0; self.size.min(64 << 10) as usize]);
        while let length @ 1.. = bytes.read(&mut buffer).map_err(|error| blame(id, error.into()))? {
            hasher.update(&buffer[..length]);
            to.write_all(&buffer[..length])?;
        }
        let is_right = bytes.limit() == 0 && hasher.try_finalize().is_ok_and(|found| found == id);
        is_right.then_some(()).ok_or(Fault::Corrupt(id))
    }
}

fn open_loose(path: &Path) -> io::Result<Content> {
    let (mut bytes, mut header) = (BufReader::new(ZlibDecoder::new(open(path)?)), Vec::new());
    bytes.by_ref().take(32).read_until(0, &mut header)?;
    let (kind, size, _) =
        gix_object::decode::loose_header(&header).map_err(|_| io::ErrorKind::InvalidData)?;
    Ok(Content { kind, size, bytes: Box::new(bytes) })
}

/// An error that is not the system's is about the bytes.
fn blame(id: ObjectId, fault: Fault) -> Fault {
    match fault {
        Fault::Io(error) if error.raw_os_error().is_none() && error.kind() != io::ErrorKind::OutOfMemory => {
            Fault::Corrupt(id)
        }
        fault => fault,
    }
}
