//! The settings that say where a push goes, that commands have changed, and that no person has seen since.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::disk::dir::{Dir, MAX_FILE_BYTES};
use crate::session::Session;

const FOLDER: &str = "git";
const REMOTES: &str = "remotes.json";
const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedRemote {
    pub config: PathBuf,
    /// As `git config` takes it.
    pub key: String,
    /// The values that a person last knew.
    pub before: Vec<String>,
    pub after: Vec<String>,
}

pub fn load(session: &Session) -> io::Result<Vec<ChangedRemote>> {
    if session.files_dir().lacks(FOLDER) { Ok(Vec::new()) } else { read(&session.files_dir().open(FOLDER)?) }
}

pub fn note(session: &Session, changes: Vec<ChangedRemote>) -> io::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    update(session, |all| {
        for mut change in changes {
            let earlier =
                all.extract_if(.., |known| (&known.config, &known.key) == (&change.config, &change.key));
            if let Some(earlier) = earlier.last().filter(|earlier| earlier.after == change.before) {
                change.before = earlier.before;
            }
            all.extend((change.before != change.after).then_some(change));
        }
        all.retain(|known| session.overlays.metadata(&known.config).is_ok());
    })
}

/// For a new fork, in the folder `fork`: it has the same remotes, of which no person has seen more.
pub fn pass_on(parent: &Session, fork: &Dir) -> io::Result<()> {
    let all = load(parent)?;
    if all.is_empty() { Ok(()) } else { write(&fork.open_or_create(FOLDER)?, &all) }
}

/// A person has seen these.
pub fn accept(session: &Session, seen: &[ChangedRemote]) -> io::Result<()> {
    if seen.is_empty() { Ok(()) } else { update(session, |all| all.retain(|known| !seen.contains(known))) }
}

fn update(session: &Session, change: impl FnOnce(&mut Vec<ChangedRemote>)) -> io::Result<()> {
    let folder = session.files_dir().open_or_create(FOLDER)?;
    let _alone = folder.lock()?;
    let mut all = read(&folder)?;
    change(&mut all);
    write(&folder, &all)
}

fn write(folder: &Dir, all: &[ChangedRemote]) -> io::Result<()> {
    let json = serde_json::to_vec(&(FORMAT, all))?;
    if json.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(
            "too many changed remotes wait for the user. `stockade trust --remotes` accepts them",
        ));
    }
    folder.write_atomically(REMOTES, &json, true)
}

fn read(folder: &Dir) -> io::Result<Vec<ChangedRemote>> {
    let Some(json) = folder.read(REMOTES)? else { return Ok(Vec::new()) };
    match serde_json::from_slice(&json) {
        Ok((FORMAT, all)) => Ok(all),
        _ => Err(io::Error::other(format!(
            "{} is corrupt, or from a newer Stockade. Check `git remote -v`, and remove it",
            folder.path().join(REMOTES).display()
        ))),
    }
}
