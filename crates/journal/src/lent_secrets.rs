//! What a commit needs to recognise the secrets that an image session's jobs have had. It holds none of their values.

use std::io::{self, Write};

use rustix::fs::OFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::disk::dir::{Dir, found};
use crate::session::Session;

const FILE: &str = "secrets.jsonl";
const FORMAT: u32 = 1;

pub fn load<T: DeserializeOwned>(session: &Session) -> io::Result<Vec<T>> {
    let Some(file) = found(session.dir.file(FILE, OFlags::RDONLY))? else { return Ok(Vec::new()) };
    let text = io::read_to_string(file)?;
    // A line that was cut short is of a job that never started.
    let whole = text
        .lines()
        .map(serde_json::from_str)
        .filter(|line| !line.as_ref().is_err_and(|error| error.is_eof()));
    let read = |line| match line {
        Ok((FORMAT, fingerprint)) => Ok(fingerprint),
        _ => session.dir.at(FILE, Err(io::Error::other("it is corrupt, or from a newer Stockade"))),
    };
    whole.map(read).collect()
}

/// Call it before the job starts.
pub fn add(session: &Session, fingerprint: &impl Serialize) -> io::Result<()> {
    let mut file = session.dir.file(FILE, OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?;
    file.write_all(format!("\n{}", serde_json::to_string(&(FORMAT, fingerprint))?).as_bytes())?;
    file.sync_data().and_then(|()| session.dir.sync())
}

/// To the folder of a new fork.
pub fn pass_on(parent: &Session, fork: &Dir) -> io::Result<()> {
    let Some(file) = found(parent.dir.file(FILE, OFlags::RDONLY))? else { return Ok(()) };
    fork.write_atomically(FILE, io::read_to_string(file)?.as_bytes(), true)
}
