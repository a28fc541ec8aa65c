//! Looks an object up in a pack's index, of version 2.
//!
//! The file is not mapped: a command could cut it short, and that would kill this process.

use std::cmp::Ordering;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use gix_hash::ObjectId;

use super::repository::open;

pub(super) const SIGNATURE: &[u8; 8] = b"\xfftOc\0\0\0\x02";
/// Marks an offset as a position in the table of large ones.
pub(super) const IS_LARGE: u32 = 1 << 31;
const IDS_START: u64 = 8 + 256 * 4;
/// So few ids are read at once.
const FEW: u64 = 128;

pub(super) struct PackIndex {
    path: PathBuf,
    file: Option<File>,
    /// For each byte, how many ids start with it or a smaller one.
    fan_out: Vec<u64>,
}

impl PackIndex {
    pub fn open(path: PathBuf, stays_open: bool) -> io::Result<Self> {
        let (file, mut start) = (open(&path)?, [0; IDS_START as usize]);
        file.read_exact_at(&mut start, 0)?;
        let counts = start.strip_prefix(SIGNATURE).ok_or(io::ErrorKind::InvalidData)?;
        let fan_out: Vec<u64> =
            counts.as_chunks().0.iter().map(|count| u32::from_be_bytes(*count).into()).collect();
        if !fan_out.is_sorted() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self { path, file: stays_open.then_some(file), fan_out })
    }

    /// Where the object starts in the pack.
    pub fn offset_of(&self, id: ObjectId) -> io::Result<Option<u64>> {
        let (wanted, first) = (id.as_bytes(), usize::from(id.first_byte()));
        let (mut low, mut high) =
            (first.checked_sub(1).map_or(0, |byte| self.fan_out[byte]), self.fan_out[first]);
        let width = wanted.len() as u64;
        while high - low > FEW {
            let middle = low + (high - low) / 2;
            match self.read(IDS_START + middle * width, width)?.as_slice().cmp(wanted) {
                Ordering::Greater => high = middle,
                _ => low = middle,
            }
        }
        let ids = self.read(IDS_START + low * width, (high - low) * width)?;
        let Some(found) = ids.chunks(wanted.len()).position(|id| id == wanted) else { return Ok(None) };

        let count = self.fan_out[255];
        let offsets = IDS_START + count * (width + 4);
        let number = |at, length| {
            self.read(at, length)
                .map(|bytes| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
        };
        let offset = number(offsets + (low + found as u64) * 4, 4)?;
        match offset.checked_sub(IS_LARGE.into()) {
            Some(position) => number(offsets + count * 4 + position * 8, 8).map(Some),
            None => Ok(Some(offset)),
        }
    }

    fn read(&self, at: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        match &self.file {
            _ if length == 0 => {}
            Some(file) => file.read_exact_at(&mut bytes, at)?,
            None => open(&self.path)?.read_exact_at(&mut bytes, at)?,
        }
        Ok(bytes)
    }
}
