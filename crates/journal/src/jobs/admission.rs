//! Gives a job its id, folder and first record, at most once for each key.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stockade_disk::boot_id;
use stockade_policy::{ErrorCode, Refusal};

use crate::disk::dir::found;
use crate::disk::locked_value::LockedValue;
use crate::error::unusable;
use crate::jobs::listing::job_ids;
use crate::jobs::new_job::NewJob;
use crate::jobs::prepared::PreparedJob;
use crate::jobs::record::Record;
use crate::layout::{JOB_COUNTER, JOBS};
use crate::session::Session;

const KEYS: &str = "keys";
/// Ids are reserved on disk this many at a time, so that a launch seldom waits for a sync.
const IDS_PER_SYNC: u64 = 64;

#[derive(Debug, Serialize, Deserialize)]
struct JobCounter {
    next: u64,
    /// No id from here on has been used, even if later writes to `next` were lost in a crash.
    reserved: u64,
    boot: String,
}

/// Outlives its job's record, so that pruning never lets a key run again.
#[derive(Debug, Serialize, Deserialize)]
struct KeyUse {
    version: u32,
    job_id: u64,
    fingerprint: String,
}

pub enum Admitted {
    New(NewJob),
    Existing(u64),
}

/// `vouch` gets the new job's id before any key is spent on it. If it fails, there is no job.
pub fn admit(
    session: &Session,
    prepared: io::Result<PreparedJob>,
    record: &Record,
    key: Option<&(String, String)>,
    vouch: impl FnOnce(u64) -> io::Result<()>,
) -> Result<Admitted, Refusal> {
    let counter = LockedValue::lock(&session.dir, JOB_COUNTER).map_err(unusable)?;
    let key = key.map(|(key, fingerprint)| (hex::encode(Sha256::digest(key)), fingerprint));
    if let Some((name, fingerprint)) = &key
        && let Some(id) = earlier_use(session, name, fingerprint)?
    {
        return Ok(Admitted::Existing(id));
    }

    if session.has_missed_image() {
        let message =
            "Nothing ran: another call has just given the session an image. Repeat this one to run it there.";
        return Err(Refusal::new(ErrorCode::Conflict, message));
    }
    let prepared = prepared.map_err(unusable)?;
    session.dir.ensure(JOBS).map_err(unusable)?;
    let id =
        session.dir.at(JOB_COUNTER, next_id(&counter, || highest_known_id(session))).map_err(unusable)?;
    let path = session.dir.path().join(JOBS).join(id.to_string());
    let created = prepared.into_job(&session.dir, id, record).and_then(|mut job| {
        vouch(id)?;
        if let Some((name, fingerprint)) = &key {
            job.make_durable()?;
            let used = KeyUse { version: 1, job_id: id, fingerprint: (*fingerprint).clone() };
            let keys = session.dir.open_or_create(KEYS)?;
            session.dir.sync()?;
            keys.write_atomically(name, &serde_json::to_vec(&used)?, true)?;
        }
        Ok(job)
    });
    created.map(Admitted::New).map_err(|error| {
        if error.kind() != io::ErrorKind::AlreadyExists {
            session.or_log("remove a job that was refused", found(std::fs::remove_dir_all(path)));
        }
        unusable(error)
    })
}

/// The job that this key has run already, if it has.
pub fn job_of_key(session: &Session, key: &str, fingerprint: &str) -> Result<Option<u64>, Refusal> {
    earlier_use(session, &hex::encode(Sha256::digest(key)), fingerprint)
}

/// A key outlives its job, and must not come to name another.
fn highest_known_id(session: &Session) -> io::Result<Option<u64>> {
    let mut highest = job_ids(&session.dir.open(JOBS)?)?.pop();
    for name in session.dir.names_in(KEYS)? {
        let json = session.dir.open(KEYS)?.read(&name)?.unwrap_or_default();
        highest = highest.max(serde_json::from_slice(&json).ok().map(|used: KeyUse| used.job_id));
    }
    Ok(highest)
}

fn earlier_use(session: &Session, name: &str, fingerprint: &str) -> Result<Option<u64>, Refusal> {
    let keys = session.dir.open_or_create(KEYS).map_err(unusable)?;
    let Some(json) = keys.read(name).map_err(unusable)? else { return Ok(None) };
    match serde_json::from_slice(&json) {
        Ok(used @ KeyUse { version: 1, .. }) if used.fingerprint == fingerprint => Ok(Some(used.job_id)),
        Ok(KeyUse { version: 1, job_id, .. }) => Err(Refusal::new(
            ErrorCode::KeyConflict,
            format!(
                "This key already ran job {job_id}, with a different request. Repeat that request exactly, or use a new key."
            ),
        )),
        _ => Err(Refusal::new(
            ErrorCode::CorruptRecord,
            format!(
                "This key was used before, but {} is corrupt or from a newer Stockade. \
                 The command may have run: check, then use a new key.",
                keys.path().join(name).display()
            ),
        )),
    }
}

fn next_id(stored: &LockedValue, highest_known: impl FnOnce() -> io::Result<Option<u64>>) -> io::Result<u64> {
    let boot = boot_id()?.to_owned();
    let (id, reserved) = match stored.read::<JobCounter>() {
        Some(counter) if counter.boot == boot => (counter.next, counter.reserved),
        Some(counter) => (counter.reserved, 0),
        None => (highest_known()?.map_or(1, |highest| highest.saturating_add(IDS_PER_SYNC)), 0),
    };
    let renew = id >= reserved;
    let reserved = if renew { id.saturating_add(IDS_PER_SYNC) } else { reserved };
    stored.write(&JobCounter { next: id.saturating_add(1), reserved, boot })?;
    if renew {
        stored.sync()?;
    }
    Ok(id)
}
