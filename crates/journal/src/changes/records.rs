//! Reads the change records of the session in a folder.

use std::fs::File;
use std::io::{self, BufReader};

use rustix::fs::OFlags;
use stockade_changes::{Change, Header};

use crate::disk::dir::Dir;

pub(crate) const CHANGES: &str = "changes";

pub(crate) fn file_name(id: u64) -> String {
    format!("{id}.jsonl")
}

/// In ascending order.
pub fn ids(session: &Dir) -> io::Result<Vec<u64>> {
    let names = session.names_in(CHANGES)?;
    let mut ids: Vec<u64> =
        names.iter().filter_map(|name| name.strip_suffix(".jsonl")?.parse().ok()).collect();
    ids.sort_unstable();
    Ok(ids)
}

fn open(session: &Dir, id: u64) -> io::Result<BufReader<File>> {
    session.open(CHANGES)?.file(&file_name(id), OFlags::RDONLY).map(BufReader::new)
}

pub fn header(session: &Dir, id: u64) -> io::Result<Header> {
    Header::read(&mut open(session, id)?)
}

pub fn read(session: &Dir, id: u64) -> io::Result<Change> {
    Change::read(open(session, id)?)
}
