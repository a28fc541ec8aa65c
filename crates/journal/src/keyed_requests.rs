//! What came of the API's requests that had a key, so that a repeat does no work. A job's key is in `jobs`.
//!
//! A file holds a line that names its request, written before the work begins, and then the answer.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::OFlags;
use sha2::{Digest, Sha256};
use stockade_policy::{ErrorCode, Refusal};

use crate::clock::unix_ms;
use crate::disk::dir::{Dir, found};
use crate::error::unusable;

const REQUESTS: &str = "requests";
const FORMAT: u32 = 1;
const KEPT_FOR: Duration = Duration::from_secs(86_400);

#[derive(Debug)]
pub enum Claim {
    /// The work is this caller's to do. Any repeat waits meanwhile.
    New(KeyedRequest),
    Answered(Vec<u8>),
}

#[derive(Debug)]
pub struct KeyedRequest {
    folder: Dir,
    name: String,
    file: File,
}

/// `owner` keeps one token's keys from another's.
pub fn claim(workspace: &Dir, (owner, key): (&str, &str), request: &[u8]) -> Result<Claim, Refusal> {
    let name = hex::encode(Sha256::digest(format!("{owner}\0{key}")));
    let heading = format!("[{FORMAT},\"{}\"]\n", hex::encode(Sha256::digest(request)));
    let folder = workspace.open_or_create(REQUESTS).map_err(unusable)?;
    let (mut file, stored) = lock(&folder, &name).map_err(unusable)?;
    if stored.is_empty() {
        let begun =
            file.write_all(heading.as_bytes()).and_then(|()| file.sync_data()).and_then(|()| folder.sync());
        begun.inspect_err(|_| folder.remove(&name)).map_err(unusable)?;
        return Ok(Claim::New(KeyedRequest { folder, name, file }));
    }
    match stored.strip_prefix(heading.as_bytes()).map(|rest| rest.strip_suffix(b"\n")) {
        Some(Some(answer)) => Ok(Claim::Answered(answer.into())),
        Some(None) => Err(Refusal::new(
            ErrorCode::Unconfirmed,
            "The request with this key was cut off, and may have taken effect. Look at the session, and use a new key \
             if it has not.",
        )),
        None => Err(Refusal::new(
            ErrorCode::KeyConflict,
            "Nothing was done: this key was used before, for another request. Give each request a key of its own.",
        )),
    }
}

fn lock(folder: &Dir, name: &str) -> io::Result<(File, Vec<u8>)> {
    loop {
        let (mut file, mut stored) = (folder.file(name, OFlags::RDWR | OFlags::CREATE)?, Vec::new());
        file.lock()?;
        // Whoever had it before may have given it up.
        if file.metadata()?.nlink() > 0 {
            return file.read_to_end(&mut stored).map(|_| (file, stored));
        }
    }
}

impl KeyedRequest {
    /// `answer` is one line. Should it be lost, a repeat is told that the outcome is not known.
    pub fn answer(mut self, answer: &[u8]) {
        let _ = self.file.write_all(&[answer, b"\n"].concat());
    }

    /// For a request that has done nothing, and so may be tried again.
    pub fn give_up(self) {
        self.folder.remove(&self.name);
    }
}

pub fn forget_old(workspace: &Dir) -> io::Result<()> {
    let Some(folder) = found(workspace.open(REQUESTS))? else { return Ok(()) };
    let oldest = (unix_ms() / 1000).saturating_sub(KEPT_FOR.as_secs()) as i64;
    let is_old = |name: &String| folder.stat(name).is_some_and(|stat| stat.st_mtime < oldest);
    folder.names().map(|names| names.into_iter().filter(is_old).for_each(|name| folder.remove(&name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_answered_once_freed_by_a_refusal_and_doubted_after_a_crash() {
        let top = tempfile::tempdir().unwrap();
        let folder = Dir::root(&top.path().join("state"), &[]).unwrap();
        let new = |key| match claim(&folder, ("owner", key), b"request").unwrap() {
            Claim::New(request) => request,
            answered => panic!("{answered:?}"),
        };
        new("a").give_up();
        new("a").answer(b"done");
        assert!(
            matches!(claim(&folder, ("owner", "a"), b"request"), Ok(Claim::Answered(text)) if text == b"done")
        );
        assert!(matches!(claim(&folder, ("other", "a"), b"request"), Ok(Claim::New(_))));
        assert_eq!(claim(&folder, ("owner", "a"), b"another").unwrap_err().code, ErrorCode::KeyConflict);
        drop(new("b"));
        assert_eq!(claim(&folder, ("owner", "b"), b"request").unwrap_err().code, ErrorCode::Unconfirmed);
    }
}
