//! Disk space that is set aside, so that a command can still be launched to clear up a full disk.

use std::io;

use rustix::fs::{FallocateFlags, OFlags};

use crate::disk::dir::{Dir, found};
use crate::layout::ROOM;
use crate::session::Session;

/// One part goes at a time, since a job that is still filling the disk takes whatever is freed.
const PARTS: u64 = 4;
/// A launch needs inodes as well as blocks.
const FILES_PER_PART: u64 = 16;
const PART_BYTES: u64 = 128 << 10;

/// Sets the room aside, or does so again, if the disk can spare it.
pub fn keep_room(session: &Session) -> io::Result<()> {
    // The first to go is the last to be made.
    if !session.root.lacks("room/0") {
        return Ok(());
    }
    let disk = rustix::fs::fstatvfs(&session.root)?;
    let parts = PARTS.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 4 / PART_BYTES);
    let lacks_inodes = disk.f_files > 0 && disk.f_favail < 2 * parts * FILES_PER_PART;
    if parts == 0 || lacks_inodes || disk.f_bavail.saturating_mul(disk.f_frsize) < 2 * parts * PART_BYTES {
        return Ok(());
    }
    let room = session.root.open_or_create(ROOM)?.lock()?;
    (0..parts).rev().try_for_each(|part| fill(&room.open_or_create(&part.to_string())?))
}

/// If the disk is full, gives up a part of the room. Returns whether it did.
pub fn free_room(session: &Session) -> io::Result<bool> {
    let Some(room) = found(session.root.open(ROOM))? else { return Ok(false) };
    let room = room.lock()?;
    // Only an attempt shows a quota, or what the file system keeps for root.
    let probed = room.open_or_create("probe").and_then(|probe| fill(&probe));
    found(std::fs::remove_dir_all(room.path().join("probe")))?;
    let is_full = probed.is_err_and(|error| {
        matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    });
    let Some(part) = room.names()?.into_iter().min().filter(|_| is_full) else { return Ok(false) };
    std::fs::remove_dir_all(session.root.path().join(ROOM).join(part)).map(|()| true)
}

fn fill(part: &Dir) -> io::Result<()> {
    let create = |number: u64| part.file(&number.to_string(), OFlags::WRONLY | OFlags::CREATE);
    (1..FILES_PER_PART).try_for_each(|number| create(number).map(drop))?;
    // One file holds all the blocks, since a new state folder's first command waits for this.
    let mut file = create(0)?;
    match rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, PART_BYTES) {
        Err(rustix::io::Errno::OPNOTSUPP) => io::Write::write_all(&mut file, &vec![1; PART_BYTES as usize]),
        allocated => Ok(allocated?),
    }
}
