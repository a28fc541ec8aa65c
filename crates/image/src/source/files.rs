//! The files of a layout, in a folder or in a tar archive.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::error::{Error, Result, quoted};
use crate::layer::tar::{Kind, Reader};
use crate::layer::{Compression, cleaned};
use crate::limits::{
    MAX_ARCHIVE_ENTRIES, MAX_IMAGE_BYTES, MAX_LINKS_FOLLOWED, MAX_MANIFEST_BYTES, check_bytes,
};
use crate::progress::Progress;
use crate::store::Draft;

pub(super) enum Files {
    Folder(PathBuf),
    Archive { path: PathBuf, file: File, members: HashMap<PathBuf, Member> },
}

pub(super) enum Member {
    File {
        start: u64,
        size: u64,
    },
    /// `docker save` stores a repeated layer so.
    Link(PathBuf),
}

/// One file's bytes. Several can be read at once.
pub(super) struct Content {
    path: PathBuf,
    file: File,
    position: u64,
    pub remaining: u64,
}

impl Files {
    /// Reads only the headers, unless the archive is compressed. Then a plain copy is made in the draft.
    pub fn in_archive(path: &Path, draft: &Draft, progress: &Progress) -> Result<Self> {
        let mut file = Content::whole(path)?.file;
        let compression = Compression::of_file(&file).map_err(|error| Error::file(path, error))?;
        if compression != Compression::None {
            file = decompress(compression.reader(file)?, &draft.path("archive.tar"), progress)?;
        }
        let members = list(&file).map_err(|error| error.within(&path.to_string_lossy()))?;
        Ok(Self::Archive { path: path.into(), file, members })
    }

    pub fn open(&self, name: &str) -> Result<Content> {
        let mut within = cleaned(name.as_ref())?;
        let (path, file, members) = match self {
            Self::Folder(folder) => return Content::whole(&folder.join(within)),
            Self::Archive { path, file, members } => (path, file, members),
        };
        for _ in 0..MAX_LINKS_FOLLOWED {
            match members.get(&within) {
                Some(Member::Link(target)) => within.clone_from(target),
                Some(&Member::File { start, size }) => {
                    let (path, file) = (path.clone(), file.try_clone()?);
                    return Ok(Content { path, file, position: start, remaining: size });
                }
                None => break,
            }
        }
        Err(Error::NotFound(format!("{} does not hold {}", path.display(), quoted(name))))
    }

    /// For a document.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let (mut content, mut bytes) = (self.open(name)?, Vec::new());
        check_bytes(&quoted(name), content.remaining, MAX_MANIFEST_BYTES)?;
        content.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

fn decompress(mut content: impl Read, to: &Path, progress: &Progress) -> Result<File> {
    let (mut copy, mut buffer, mut bytes) = (File::create_new(to)?, vec![0; 256 << 10], 0);
    loop {
        progress.check()?;
        let read = content.read(&mut buffer);
        let length = read.map_err(|error| Error::Corrupt(format!("the archive is corrupt ({error})")))?;
        if length == 0 {
            return Ok(File::open(to)?);
        }
        bytes += length as u64;
        check_bytes("the archive", bytes, MAX_IMAGE_BYTES)?;
        copy.write_all(&buffer[..length])?;
    }
}

fn list(file: &File) -> Result<HashMap<PathBuf, Member>> {
    let (mut reader, mut members) = (Reader::new(file), HashMap::new());
    for _ in 0..=MAX_ARCHIVE_ENTRIES {
        let Some(entry) = reader.next()? else { return Ok(members) };
        let name = cleaned(&entry.path)?;
        let member = match entry.kind {
            Kind::File { size } => Member::File { start: reader.seek_past_content()?, size },
            Kind::Symlink(target) => Member::Link(cleaned(&name.with_file_name("").join(target))?),
            Kind::HardLink(target) => Member::Link(cleaned(&target)?),
            _ => continue,
        };
        members.insert(name, member);
    }
    Err(Error::TooLarge(format!("it has more than {MAX_ARCHIVE_ENTRIES} entries")))
}

impl Content {
    fn whole(path: &Path) -> Result<Self> {
        // Opening a FIFO must not block.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(
            rustix::fs::open(path, flags, Mode::empty()).map_err(|error| Error::file(path, error))?,
        );
        match file.metadata().map_err(|error| Error::file(path, error))? {
            found if found.is_file() => {
                Ok(Self { path: path.into(), file, position: 0, remaining: found.len() })
            }
            _ => Err(Error::Invalid(format!("{} is not a regular file", path.display()))),
        }
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.remaining.min(buffer.len() as u64) as usize;
        let read = self.file.read_at(&mut buffer[..most], self.position);
        let length = read.map_err(|error| Error::file(&self.path, error))?;
        self.position += length as u64;
        self.remaining -= length as u64;
        Ok(length)
    }
}
