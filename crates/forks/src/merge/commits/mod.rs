//! Carries a fork's commits into the target's repository. Git is never run, since a command may have configured it.
//!
//! `tips` finds where the fork's own commits end. `lacking` lists and checks the objects that the target needs for
//! them, `names` chooses their branches, and a `delivery` has both. The other modules read and write git's formats.
//! Any command can write a repository, so nothing in one is trusted, and what is wrong with it is a `fault` that keeps
//! the commits in the fork.

mod delivery;
mod fault;
mod history;
mod inner;
mod lacking;
mod names;
mod objects;
mod pack;
mod pack_index;
mod pack_writer;
pub(super) mod parsers;
mod refs;
mod repository;
mod tips;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_blobs::Blobs;
use stockade_disk::Overlays;

pub use delivery::Delivery;
use fault::Fault;
use history::History;
use inner::Inner;
use objects::Objects;
use repository::Repository;
use tips::{Tip, Versions};

/// Of one repository. More would only say the same again.
const MAX_CAUSES: usize = 5;

/// A branch that a merge has given the target.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    /// Such as `stockade/fix`.
    pub name: String,
    pub commit: String,
    /// Its id, since a later fork can have the same name.
    fork: u64,
    /// What led to the commit in the fork.
    source: String,
    /// Where the branch was when the fork took it over. It must go on leading there.
    foreign: Option<String>,
}

/// The commits that a fork has made, and that no earlier merge has brought.
#[derive(Debug, Default)]
pub struct Commits {
    /// Repositories with such commits that cannot be carried over, each from the workspace, with the cause.
    pub stuck: Vec<(PathBuf, String)>,
    pending: Option<Pending>,
}

/// Those in the workspace's own repository.
#[derive(Debug)]
struct Pending {
    fork: u64,
    /// Of the checkout, which may hold more than the workspace.
    top: PathBuf,
    repository: Repository,
    tips: Vec<Tip>,
}

impl Commits {
    /// `changed` are the checkouts, from the workspace, whose `.git` differs between the base and the fork.
    pub(super) fn find(
        workspace: &Path,
        fork_id: u64,
        [base, fork, target]: [&Overlays; 3],
        changed: &[PathBuf],
        delivered: &[Branch],
    ) -> io::Result<Self> {
        // Its other overlays are of the home.
        let forked = fork.stacks.iter().filter(|(path, _)| base.stacks.contains_key(*path));
        let fork = &Overlays {
            stacks: forked.map(|(path, stack)| (path.clone(), stack.clone())).collect(),
            ..*fork
        };
        let top = Repository::checkout_around(base, workspace).unwrap_or(workspace);
        let (mut inner, mut faults) =
            (Inner { workspace, base, fork, seen: HashSet::new(), faults: Vec::new() }, Vec::new());

        let mut find_pending = || {
            let (before, repository) =
                match (Repository::of_checkout(base, top), Repository::of_checkout(fork, top)) {
                    (_, Ok(None)) => return Ok(None),
                    (before, Ok(Some(repository))) => {
                        (Fault::skip(before)?.flatten().unwrap_or_default(), repository)
                    }
                    // It is as it was: not forked, for example, and so the host's still.
                    (Err(before), Err(fault)) if before.to_string() == fault.to_string() => return Ok(None),
                    (_, Err(fault)) => return Err(fault),
                };
            inner.seen.insert(repository.common_path.clone());
            faults.extend(inner.check_modules(&repository).err());
            let mut tips =
                Versions { base_files: base, base: &before, fork: &repository }.new_tips(&mut faults)?;
            if !tips.is_empty() && !delivered.is_empty() {
                let hash = repository.config()?.hash;
                // A branch that came from another fork may lead to these commits through some that only the target has.
                let theirs = Fault::skip(Repository::of_checkout(target, top))?.flatten().unwrap_or_default();
                let stores = [Objects::own(&repository, hash)?, Objects::own(&theirs, hash)?];
                tips =
                    tips::undelivered(tips, fork_id, delivered, &mut History::new(stores.iter().collect()))?;
            }
            Ok((!tips.is_empty()).then(|| Pending { fork: fork_id, top: top.into(), repository, tips }))
        };
        let pending = find_pending().unwrap_or_else(|fault| {
            faults.push(fault);
            None
        });

        let mut stuck = causes(faults)?;
        changed
            .iter()
            .filter(|checkout| workspace.join(checkout) != top)
            .for_each(|checkout| inner.check_checkout(checkout));
        for (checkout, fault) in inner.faults {
            stuck.push((checkout, fault.cause()?));
        }
        Ok(Self { stuck, pending })
    }

    /// Whether no commit would be lost with the fork.
    pub fn is_empty(&self) -> bool {
        self.stuck.is_empty() && self.pending.is_none()
    }

    pub(super) fn plan(
        &self,
        fork_name: &str,
        target: &Overlays,
        delivered: &[Branch],
        blobs: &Blobs,
    ) -> io::Result<Delivery> {
        let Some(pending) = &self.pending else { return Ok(Delivery::default()) };
        let mut faults = Vec::new();
        let mut delivery = Delivery::plan(pending, fork_name, target, delivered, blobs, &mut faults)?;
        delivery.stuck = causes(faults)?;
        Ok(delivery)
    }
}

/// For faults of the workspace's own repository, as one entry.
fn causes(faults: Vec<Fault>) -> io::Result<Vec<(PathBuf, String)>> {
    let causes = faults.into_iter().map(Fault::cause).collect::<io::Result<BTreeSet<_>>>()?;
    let shown: Vec<String> = causes.into_iter().take(MAX_CAUSES).collect();
    Ok(Vec::from_iter((!shown.is_empty()).then(|| (PathBuf::new(), shown.join(", and ")))))
}
