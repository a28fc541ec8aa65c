//! Versioned JSON files, of any size.

use std::io::{self, BufReader};

use rustix::fs::OFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stockade_journal::{Dir, found};

const FORMAT: u32 = 1;

/// One that does not exist is empty.
pub(crate) fn read<T: DeserializeOwned>(folder: &Dir, name: &str) -> io::Result<Vec<T>> {
    let Some(file) = found(folder.file(name, OFlags::RDONLY))? else { return Ok(Vec::new()) };
    match serde_json::from_reader(BufReader::new(file)) {
        Ok((FORMAT, all)) => Ok(all),
        _ => folder.at(name, Err(io::Error::other("it is corrupt, or from a newer Stockade"))),
    }
}

pub(crate) fn write<T: Serialize>(folder: &Dir, name: &str, all: &[T]) -> io::Result<()> {
    folder.write_atomically(name, &serde_json::to_vec(&(FORMAT, all))?, true)
}
