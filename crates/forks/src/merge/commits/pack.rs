//! Reads objects from a pack, in which one may be a delta: instructions that make it from another.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::rc::Rc;

use flate2::bufread::ZlibDecoder;
use gix_hash::ObjectId;
use gix_object::Kind;

use super::fault::Fault;
use super::objects::{Budget, Content};
use super::pack_index::PackIndex;
use super::repository::open;

/// Git makes no delta of a larger file, and no longer chain.
const MAX_DELTA_BYTES: u64 = 512 << 20;
const MAX_CHAIN: usize = 4096;
const CACHE_BYTES: usize = 32 << 20;
/// By the number that a pack has for each, less one.
pub(super) const KINDS: [Kind; 4] = [Kind::Commit, Kind::Tree, Kind::Blob, Kind::Tag];
const DELTA_BY_OFFSET: u8 = 6;
const DELTA_BY_ID: u8 = 7;

pub(super) struct Pack {
    pub index: PackIndex,
    pub path: PathBuf,
    pub hash: gix_hash::Kind,
}

/// The entries that an object is made from.
pub(super) struct Chain {
    pub kind: Kind,
    file: BufReader<File>,
    /// The object's own comes first.
    deltas: Vec<PackEntry>,
    whole: PackEntry,
}

#[derive(Clone, Copy)]
struct PackEntry {
    /// Of its compressed bytes.
    start: u64,
    size: u64,
}

/// What was lately made from deltas in one pack, by its entry's start. Neighbours in history share most of a chain.
#[derive(Default)]
pub(super) struct DeltaCache {
    pack: PathBuf,
    made: HashMap<u64, Rc<[u8]>>,
    bytes: usize,
}

impl Pack {
    pub fn chain(&self, mut offset: u64) -> io::Result<Chain> {
        let (mut file, mut deltas) = (BufReader::with_capacity(4096, open(&self.path)?), Vec::new());
        while deltas.len() <= MAX_CHAIN {
            file.seek(SeekFrom::Start(offset))?;
            let first = byte(&mut file)?;
            let rest = if first & 0x80 == 0 { 0 } else { number(&mut file)? };
            let size = rest.checked_mul(16).ok_or_else(damaged)? | u64::from(first & 15);
            let base = match first >> 4 & 7 {
                DELTA_BY_OFFSET => offset.checked_sub(distance(&mut file)?),
                DELTA_BY_ID => {
                    let mut id = ObjectId::null(self.hash);
                    file.read_exact(id.as_mut_slice())?;
                    self.index.offset_of(id)?
                }
                number => {
                    let kind = *KINDS.get(usize::from(number).wrapping_sub(1)).ok_or_else(damaged)?;
                    let whole = PackEntry { start: file.stream_position()?, size };
                    return Ok(Chain { kind, file, deltas, whole });
                }
            };
            deltas.push(PackEntry { start: file.stream_position()?, size });
            offset = base.ok_or_else(damaged)?;
        }
        Err(damaged())
    }

    pub fn content(
        &self,
        chain: Chain,
        cache: &RefCell<DeltaCache>,
        budget: &Budget,
    ) -> Result<Content, Fault> {
        let Chain { kind, mut file, deltas, whole } = chain;
        if deltas.is_empty() {
            return Ok(Content { kind, size: whole.size, bytes: Box::new(ZlibDecoder::new(file)) });
        }
        let mut cache = cache.borrow_mut();
        if cache.pack != self.path || cache.bytes > CACHE_BYTES {
            *cache = DeltaCache { pack: self.path.clone(), ..DeltaCache::default() };
        }
        let cached =
            deltas.iter().enumerate().find_map(|(at, delta)| Some((at, cache.made.get(&delta.start)?)));
        let (left, mut made) = match cached {
            Some((at, made)) => (at, made.clone()),
            None => (deltas.len(), inflate(&mut file, whole, budget)?.into()),
        };
        for &delta in deltas[..left].iter().rev() {
            made = apply(&made, &inflate(&mut file, delta, budget)?, budget)?.into();
            if cache.bytes <= CACHE_BYTES {
                cache.bytes += made.len() + 64;
                cache.made.insert(delta.start, made.clone());
            }
        }
        Ok(Content { kind, size: made.len() as u64, bytes: Box::new(Cursor::new(made)) })
    }
}

fn room_for(size: u64, budget: &Budget) -> Result<Vec<u8>, Fault> {
    if size > MAX_DELTA_BYTES {
        return Err(Fault::Limit("512 MiB for an object that is stored as a delta"));
    }
    budget.spend(size)?;
    let mut room = Vec::new();
    room.try_reserve_exact(size as usize).map_err(io::Error::from)?;
    Ok(room)
}

fn inflate(file: &mut BufReader<File>, entry: PackEntry, budget: &Budget) -> Result<Vec<u8>, Fault> {
    let mut bytes = room_for(entry.size, budget)?;
    file.seek(SeekFrom::Start(entry.start))?;
    ZlibDecoder::new(file).take(entry.size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether the result is right is left to its hash.
fn apply(base: &[u8], mut delta: &[u8], budget: &Budget) -> Result<Vec<u8>, Fault> {
    let (_base_size, size) = (number(&mut delta)?, number(&mut delta)?);
    let mut made = room_for(size, budget)?;
    while let Some(&instruction) = delta.split_off_first() {
        let part = if instruction & 0x80 == 0 {
            delta.split_off(..usize::from(instruction))
        } else {
            // Each of seven bits says whether a byte follows: four for the start, and three for the length.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| instruction >> bit & 1 == 1) {
                fields[bit] = byte(&mut delta)?;
            }
            let fields = u64::from_le_bytes(fields);
            let length = if fields >> 32 == 0 { 0x10000 } else { fields >> 32 };
            base.get(fields as u32 as usize..).and_then(|rest| rest.get(..length as usize))
        };
        made.extend_from_slice(
            part.filter(|part| (made.len() + part.len()) as u64 <= size).ok_or_else(damaged)?,
        );
    }
    Ok(made)
}

fn damaged() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

fn byte(from: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    from.read_exact(&mut byte).map(|()| byte[0])
}

/// Seven bits to a byte, the lowest first.
fn number(from: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..63).step_by(7) {
        let byte = byte(from)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(number);
        }
    }
    Err(damaged())
}

/// Seven bits to a byte, the highest first. Each further byte adds one, so that no number has two forms.
fn distance(from: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = byte(from)?;
        number |= u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(number);
        }
        number = (number + 1) << 7;
    }
    Err(damaged())
}

#[test]
fn a_delta_copies_and_inserts_and_never_goes_past_its_base_or_its_size() {
    let made = |delta: &[u8]| apply(b"abcdef", delta, &Budget::default()).ok();
    assert_eq!(made(&[6, 5, 0x91, 2, 3, 2, b'x', b'y']).unwrap(), b"cdexy");
    let huge = [6, 0xff, 0xff, 0xff, 0xff, 0x7f];
    for bad in
        [&[6, 5, 0x91, 4, 3][..], &[6, 2, 0x90, 3], &[6, 5, 3, b'x'], &[6, 5, 0x91], &[0xff; 12], &huge]
    {
        assert_eq!(made(bad), None, "{bad:?}");
    }
}
