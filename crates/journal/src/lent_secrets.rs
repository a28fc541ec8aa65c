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
    let text = read(&session.dir)?;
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
    append(&session.dir, &serde_json::to_string(&(FORMAT, fingerprint))?)
}

/// To the folder of a session that is about to get some of this one's files, as a fork or by a merge.
pub fn pass_on(from: &Session, to: &Dir) -> io::Result<()> {
    let (all, known) = (read(&from.dir)?, read(to)?);
    all.lines()
        .filter(|line| !line.is_empty() && known.lines().all(|other| other != *line))
        .try_for_each(|line| append(to, line))
}

fn read(session: &Dir) -> io::Result<String> {
    found(session.file(FILE, OFlags::RDONLY))?.map_or(Ok(String::new()), io::read_to_string)
}

fn append(session: &Dir, line: &str) -> io::Result<()> {
    let mut file = session.file(FILE, OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?;
    file.write_all(format!("\n{line}").as_bytes())?;
    file.sync_data().and_then(|()| session.sync())
}
