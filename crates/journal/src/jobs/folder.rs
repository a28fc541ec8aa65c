//! One job's folder, as its readers see it.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, OFlags};
use serde::Deserialize;
use stockade_disk::boot_id;
use stockade_output::{Log, Screen};
use stockade_policy::{ErrorCode, Refusal};
use stockade_sandbox::sys::Channel;

use crate::disk::dir::{Dir, found};
use crate::disk::locked_value::LockedValue;
use crate::error::unusable;
use crate::jobs::record::Record;

pub(crate) const RECORD: &str = "record.json";
pub(crate) const LOCK: &str = "lock";
pub(crate) const CONTROL_SOCKET: &str = "control.sock";
const SCREEN: &str = "screen.json";
pub(crate) const RETURNED: &str = "returned";
const UNREPORTED: &str = "unreported";

/// What a supervisor of any version says first to whoever connects: the first variant of its updates.
#[derive(Deserialize)]
enum SupervisorGreeting {
    Record(String),
}

#[derive(Debug)]
pub struct JobFolder {
    pub id: u64,
    pub dir: Dir,
}

impl JobFolder {
    /// Whether the supervisor, or any process of the job, lives.
    fn is_locked(&self) -> io::Result<bool> {
        let lock = found(self.dir.file(LOCK, OFlags::RDONLY))?;
        Ok(lock.is_some_and(|lock| rustix::fs::flock(lock, FlockOperation::NonBlockingLockShared).is_err()))
    }

    /// False only for a job that is known to be over.
    pub fn may_be_locked(&self) -> bool {
        self.is_locked().unwrap_or(true)
    }

    /// The record, corrected for a supervisor that died. `None` for a job that was never admitted.
    pub fn record(&self) -> Result<Option<Record>, Refusal> {
        match self
            .stored_record()
            .or_else(|_| self.live_record().map_or_else(|| self.stored_record(), |live| Ok(Some(live))))?
        {
            // It may have finished between the two looks, so read again.
            Some(record) if record.is_live() && !self.is_locked().map_err(unusable)? => self.last_record(),
            record => Ok(record),
        }
    }

    /// The record of a job whose supervisor is known to be gone.
    fn last_record(&self) -> Result<Option<Record>, Refusal> {
        let mut record = self.stored_record()?;
        record.iter_mut().filter(|record| record.is_live()).for_each(Record::abandon);
        Ok(record)
    }

    /// A supervisor that lives knows the record, whatever has become of the file.
    fn live_record(&self) -> Option<Record> {
        let mut supervisor = Channel::new(self.connect().ok()??);
        let SupervisorGreeting::Record(json) =
            supervisor.receive(Some(Instant::now() + Duration::from_secs(1))).ok()?;
        Record::parse(json.as_bytes()).ok()
    }

    fn stored_record(&self) -> Result<Option<Record>, Refusal> {
        let json = self.dir.read(RECORD).map_err(unusable)?;
        json.map(|json| Record::parse(&json)).transpose().map_err(|cause| {
            let message = format!(
                "The record of job {} is corrupt or unreadable, so its outcome is unknown: {cause}. \
                 Its output is in {}, and removing that folder drops the job.",
                self.id,
                self.dir.path().display()
            );
            Refusal::new(ErrorCode::CorruptRecord, message)
        })
    }

    pub fn connect(&self) -> io::Result<Option<UnixStream>> {
        self.dir.connect(CONTROL_SOCKET)
    }

    pub fn logs(&self, record: &Record) -> io::Result<[Log; 2]> {
        self.dir.at("", Log::open_both(&self.dir, record.produced))
    }

    /// A record can outlast a power cut that its output has not. This reads the output, but only after a restart.
    pub fn note_damaged_output(&self, record: &mut Record) {
        let is_doubted = |boot: &String| !boot_id().is_ok_and(|now| now == boot);
        let looks_whole = |logs: [Log; 2]| {
            logs[0].missing(0) + logs[1].missing(0) <= record.missing_bytes.map_or(0, u64::from)
                && !logs.iter().any(|log| log.has_blank_sector().unwrap_or(true))
        };
        record.has_damaged_output = record.unsynced_in_boot.as_ref().is_some_and(is_doubted)
            && !self.logs(record).is_ok_and(looks_whole);
        if record.has_damaged_output {
            record.notes.push(Record::DAMAGED_OUTPUT.into());
        }
    }

    /// What was on the job's terminal when it ended.
    pub fn last_screen(&self) -> Option<Screen> {
        let (1, screen): (u32, Screen) = serde_json::from_slice(&self.dir.read(SCREEN).ok()??).ok()? else {
            return None;
        };
        Some(screen)
    }

    pub fn save_screen(&self, screen: &Screen, sync: bool) -> io::Result<()> {
        self.dir.write_atomically(SCREEN, &serde_json::to_vec(&(1, screen))?, sync)
    }

    /// Lets `advance` move the cursors up to which output has been returned, one caller at a time.
    pub fn with_returned<T>(&self, advance: impl FnOnce(&mut [u64; 2]) -> T) -> T {
        // On a full disk, returning output twice is better than not returning it.
        let stored = LockedValue::lock(&self.dir, RETURNED).ok();
        let before = stored.as_ref().and_then(LockedValue::read).unwrap_or_default();
        let mut cursors = before;
        let result = advance(&mut cursors);
        if let Some(stored) = stored.filter(|_| cursors != before) {
            let _ = stored.write(&cursors);
        }
        result
    }

    /// Keeps the id of a change that no model has heard of, in place of any earlier one, which it returns.
    pub fn swap_unreported(&self, change_id: Option<u64>) -> Option<u64> {
        change_id.or_else(|| self.dir.stat(UNREPORTED).map(|_| 0))?;
        let stored = LockedValue::lock(&self.dir, UNREPORTED).ok()?;
        let earlier = stored.read().flatten();
        stored.write(&change_id).ok().and(earlier)
    }

    /// Bytes on disk, the folder's own included.
    pub fn size(&self) -> u64 {
        let names = self.dir.names().unwrap_or_default();
        // These two never hold anything.
        let entries = names
            .iter()
            .map(String::as_str)
            .filter(|name| ![LOCK, CONTROL_SOCKET].contains(name))
            .chain(["."]);
        entries.filter_map(|name| self.dir.stat(name)).map(|stat| stat.st_blocks as u64 * 512).sum()
    }

    /// The record goes first, so that a reader finds the job whole or not at all.
    pub fn delete(self) -> io::Result<()> {
        self.dir.remove(RECORD);
        std::fs::remove_dir_all(self.dir.path())
    }
}
