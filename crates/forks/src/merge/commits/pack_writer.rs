//! Writes objects into a repository as one pack. Git sees none of them before the index is in place, and then all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::OwnedFd;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};
use gix_hash::{Hasher, ObjectId};
use gix_object::Kind;
use stockade_replace::Replacement;

use super::lacking::Object;
use super::objects::Objects;
use super::pack::KINDS;
use super::pack_index::{IS_LARGE, SIGNATURE};
use crate::layers::random;

struct Indexed {
    id: ObjectId,
    crc: u32,
    offset: u64,
}

/// `folder` is the repository's `objects/pack`. Afterwards the pack survives a power cut.
pub(super) fn write_pack(folder: &OwnedFd, from: &Objects, objects: &[Object]) -> io::Result<()> {
    // Whoever may read the folder, as in a shared repository. `git gc` clears away drafts of these names.
    let mode = rustix::fs::fstat(folder)?.st_mode & 0o444;
    let draft = |kind: &str| {
        let draft = Replacement::begin_in(folder, format!("tmp_{kind}_stockade{:x}", random()?), mode)?;
        rustix::fs::fchmod(&draft.file, mode.into())?;
        Ok::<_, io::Error>(draft)
    };
    let (mut pack, mut index) = (draft("pack")?, draft("idx")?);

    let (mut out, mut indexed) = (Summed::new(&pack.file, from.hash), Vec::new());
    out.write_all(b"PACK\0\0\0\x02")?;
    out.write_all(&(objects.len() as u32).to_be_bytes())?;
    for &(id, kind) in objects {
        // It is checked again, since a command of the fork may still be running.
        let (content, offset) = (from.open(id)?, out.length);
        out.crc.reset();
        out.write_all(&entry_header(kind, content.size))?;
        let mut compressed = ZlibEncoder::new(&mut out, Compression::new(2));
        content.copy_checked(id, kind, &mut compressed)?;
        compressed.finish()?;
        indexed.push(Indexed { id, crc: out.crc.sum(), offset });
    }
    let name = out.finish()?;
    write_index(Summed::new(&index.file, from.hash), indexed, name)?;

    pack.file.sync_data()?;
    index.file.sync_data()?;
    // Git ignores either file without the other, so their order on the disk does not matter.
    pack.put_at(format!("pack-{name}.pack"))?;
    index.put_at(format!("pack-{name}.idx"))?;
    Ok(rustix::fs::fsync(folder)?)
}

fn entry_header(kind: Kind, size: u64) -> Vec<u8> {
    let number = KINDS.iter().take_while(|known| **known != kind).count() as u8 + 1;
    let (mut header, mut last, mut rest) = (Vec::new(), number << 4 | size as u8 & 15, size >> 4);
    while rest > 0 {
        header.push(last | 0x80);
        (last, rest) = (rest as u8 & 0x7f, rest >> 7);
    }
    header.push(last);
    header
}

fn write_index(mut out: Summed<'_>, mut all: Vec<Indexed>, pack: ObjectId) -> io::Result<()> {
    all.sort_unstable_by_key(|entry| entry.id);
    out.write_all(SIGNATURE)?;
    for byte in 0..=u8::MAX {
        out.write_all(&(all.partition_point(|entry| entry.id.first_byte() <= byte) as u32).to_be_bytes())?;
    }
    all.iter().try_for_each(|entry| out.write_all(entry.id.as_bytes()))?;
    all.iter().try_for_each(|entry| out.write_all(&entry.crc.to_be_bytes()))?;
    let mut large = Vec::new();
    for &Indexed { offset, .. } in &all {
        let small = u32::try_from(offset).ok().filter(|offset| *offset < IS_LARGE);
        out.write_all(&small.unwrap_or(IS_LARGE | large.len() as u32).to_be_bytes())?;
        large.extend(small.is_none().then_some(offset));
    }
    large.iter().try_for_each(|offset| out.write_all(&offset.to_be_bytes()))?;
    out.write_all(pack.as_bytes())?;
    out.finish().map(drop)
}

/// A file that ends with the hash of all before it.
struct Summed<'a> {
    file: BufWriter<&'a File>,
    hasher: Hasher,
    crc: Crc,
    length: u64,
}

impl<'a> Summed<'a> {
    fn new(file: &'a File, hash: gix_hash::Kind) -> Self {
        let file = BufWriter::with_capacity(64 << 10, file);
        Self { file, hasher: gix_hash::hasher(hash), crc: Crc::new(), length: 0 }
    }

    fn finish(mut self) -> io::Result<ObjectId> {
        let sum = self.hasher.try_finalize().map_err(|error| io::Error::other(error.to_string()))?;
        self.file.write_all(sum.as_bytes())?;
        self.file.flush().map(|()| sum)
    }
}

impl Write for Summed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes)?;
        self.hasher.update(bytes);
        self.crc.update(bytes);
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[test]
fn an_index_finds_each_of_many_objects_also_past_four_gibibytes() {
    let folder = tempfile::tempdir().unwrap();
    let (path, hash) = (folder.path().canonicalize().unwrap().join("index"), gix_hash::Kind::Sha1);
    let id = |number: u64| {
        ObjectId::from_hex(format!("{:02x}{number:038x}", number % 2 * 255).as_bytes()).unwrap()
    };
    let all = (0..1000).map(|number| Indexed { id: id(number * 3), crc: 0, offset: number << 23 }).collect();
    write_index(Summed::new(&File::create(&path).unwrap(), hash), all, id(0)).unwrap();

    let index = super::pack_index::PackIndex::open(path, false).unwrap();
    for number in 0..3000 {
        assert_eq!(index.offset_of(id(number)).unwrap(), (number % 3 == 0).then_some((number / 3) << 23));
    }
}
