//! A transaction on disk, from which whoever finds it can finish or take back what a killed process had begun.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use stockade_sandbox::sys::start_writeback;

/// Version 1 had the same fields, and kept no displaced files beside the new ones.
pub(super) const FORMAT: u32 = 2;

const SECTOR: usize = 512;
const MAX_SYNC_THREADS: usize = 8;
const MIN_SYNCS_A_THREAD: usize = 4;

pub(super) fn read<T: DeserializeOwned>(journal: &Path) -> io::Result<Option<T>> {
    let file = match File::open(journal) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let is_blank = |sector: &[u8]| sector.iter().all(|&byte| byte == 0);
    match serde_json::from_reader(BufReader::new(file)) {
        Ok(transaction) => Ok(Some(transaction)),
        // It was cut short, or a power cut has left a sector blank. So no step had begun, or its only one is whole.
        Err(error) if error.is_eof() || fs::read(journal)?.chunks(SECTOR).any(is_blank) => {
            fs::remove_file(journal).map(|()| None)
        }
        Err(_) => Err(unreadable()),
    }
}

pub(super) fn unreadable() -> io::Error {
    io::Error::other("its journal is corrupt, or from a newer Stockade")
}

pub(super) fn write(journal: &Path, transaction: &impl Serialize) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(journal)?;
    let mut out = BufWriter::new(&file);
    serde_json::to_writer(&mut out, transaction)?;
    out.flush()
}

/// With the two folders above each.
pub fn sync_together(paths: &BTreeSet<PathBuf>) -> io::Result<()> {
    sync_files(&paths.iter().map(File::open).collect::<io::Result<Vec<_>>>()?)?;
    let folders: BTreeSet<&Path> = paths.iter().flat_map(|path| path.ancestors().skip(1).take(2)).collect();
    side_by_side(&Vec::from_iter(folders), |folder| File::open(folder)?.sync_all())
}

pub fn sync_files(files: &[File]) -> io::Result<()> {
    files.iter().for_each(start_writeback);
    side_by_side(files, File::sync_data)
}

/// Each sync waits for the disk to empty its cache, and those that wait together share that.
fn side_by_side<T: Sync>(all: &[T], sync: impl Fn(&T) -> io::Result<()> + Sync) -> io::Result<()> {
    let sync_each = |some: &[T]| some.iter().try_for_each(&sync);
    let mut shares = all.chunks(all.len().div_ceil(MAX_SYNC_THREADS).max(MIN_SYNCS_A_THREAD));
    let own = shares.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let start =
            |share| (share, std::thread::Builder::new().spawn_scoped(scope, move || sync_each(share)));
        let others: Vec<_> = shares.map(start).collect();
        sync_each(own)?;
        others.into_iter().try_for_each(|(share, thread)| {
            thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| sync_each(share))
        })
    })
}
