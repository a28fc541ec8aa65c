//! Removes the roots of sessions that are gone, and the layers that no other root lies on.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FlockOperation;
use serde::{Deserialize, Serialize};
use stockade_disk::remove_tree;
use stockade_journal::fork::manifest_of;
use stockade_journal::image::{ROOTS, RootId, image_users, strays_file};
use stockade_journal::{Dir, IMAGES, Layer, Session, SessionImage, found};
use stockade_sandbox::chores::Chore;
use stockade_sandbox::{Strays, Users};

use super::{Failure, INHERITED};
use crate::layers::{LayerStore, Manifest};
use crate::removal::REMOVAL_ATTEMPTS;
use crate::stored;

/// Call it once its session is gone. Returns the bytes freed.
pub fn remove_root(program: &Path, state: &Path, image: &SessionImage) -> io::Result<u64> {
    Ok(image.users.have_done(program, &RemoveRoots { state: state.into(), roots: vec![image.root] })??)
}

/// For those that a crash has left. While a session is being made, that is left for the next time.
pub fn remove_unused_roots(program: &Path, state: &Dir) -> io::Result<u64> {
    let Some(all) = found(state.open_below(IMAGES, ROOTS))? else { return Ok(0) };
    if rustix::fs::flock(&all, FlockOperation::NonBlockingLockExclusive).is_err() {
        return Ok(0);
    }
    let used: HashSet<RootId> = image_users(state)?.into_iter().map(|user| user.image.root).collect();
    let mut roots = Vec::new();
    for family in all.names()?.iter().flat_map(|name| name.parse::<u64>()) {
        let members = Vec::from_iter(all.names_in(&family.to_string())?.iter().flat_map(|name| name.parse()));
        // A family with no member at all goes with one that it never had.
        let members = if members.is_empty() { vec![0] } else { members };
        roots.extend(
            members.into_iter().map(|member| RootId { family, member }).filter(|root| !used.contains(root)),
        );
    }
    if roots.is_empty() {
        return Ok(0);
    }
    Ok(Users::available().have_done(program, &RemoveRoots { state: state.path().into(), roots })??)
}

#[derive(Serialize, Deserialize)]
pub(super) struct RemoveRoots {
    state: PathBuf,
    roots: Vec<RootId>,
}

impl Chore for RemoveRoots {
    const NAME: &str = "stockade-remove-root";
    type Outcome = Result<u64, Failure>;

    fn run(self) -> Self::Outcome {
        Ok(self.roots.iter().map(|&root| remove(&self.state, root)).sum::<io::Result<u64>>()?)
    }
}

fn remove(state: &Path, root: RootId) -> io::Result<u64> {
    let Some(family) = found(Dir::existing(&root.family_folder(state)))? else { return Ok(0) };
    let store = LayerStore::lock(&family)?;
    // Its session's processes are on their way out, and can still write.
    let attempt = || remove_tree(&root.folder(state));
    let bytes = (1..REMOVAL_ATTEMPTS).find_map(|_| attempt().ok()).map_or_else(attempt, Ok)?;
    let members = Vec::from_iter(family.names()?.into_iter().filter(|name| name.parse::<u64>().is_ok()));
    if members.is_empty() {
        return Ok(bytes + remove_tree(family.path())?);
    }
    let mut needed = HashSet::<Layer>::new();
    for member in members {
        let member = family.open(&member)?;
        needed.extend(stored::read::<Layer>(&member, INHERITED)?);
        needed.extend(Manifest::layers_of(&manifest_of(&member.path().join("upper")))?);
    }
    Ok(bytes + store.retain(&needed)?)
}

/// For a session that will run no more jobs, should its last have been cut off before it could do so itself.
pub fn give_back_strays(program: &Path, session: &Session) -> io::Result<()> {
    let (Some(image), list) = (&session.image, strays_file(session)) else { return Ok(()) };
    if !image.users.are_real() || list.metadata().map_or(true, |found| found.len() == 0) {
        return Ok(());
    }
    // A fork's files are mounted nowhere by now, and what is its own is in its upper layers.
    let uppers = session.overlays.replacing().filter_map(|(_, stack)| stack.0.first().cloned()).collect();
    Ok(image.users.have_done(program, &GiveBack { list, uppers, state: session.state_path().into() })??)
}

#[derive(Serialize, Deserialize)]
pub(super) struct GiveBack {
    list: PathBuf,
    uppers: Vec<PathBuf>,
    state: PathBuf,
}

impl Chore for GiveBack {
    const NAME: &str = "stockade-give-back";
    type Outcome = Result<(), Failure>;

    fn run(self) -> Self::Outcome {
        let strays = Strays::new(
            File::options().read(true).append(true).open(self.list)?,
            self.uppers,
            vec![self.state],
        );
        strays.expect_since_ever()?;
        Ok(strays.give_back(true).map(drop)?)
    }
}
