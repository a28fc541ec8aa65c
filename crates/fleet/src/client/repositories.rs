//! A repository travels with the workspace, but can hold what must not.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use stockade_blobs::Blobs;
use stockade_changes::{Content, Kind, is_tracked};

use crate::files::Snapshot;

/// The `.git` folders, from the workspace, that hold a copy of a `hidden` file.
pub(super) fn holding_hidden_files(workspace: &Path, hidden: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    for path in hidden {
        let tracks = |checkout: &&Path| {
            workspace.join(checkout).join(".git").exists()
                && is_tracked(&workspace.join(checkout), &workspace.join(path))
        };
        // A submodule's objects are in a repository above it.
        let above = path.ancestors().skip(1).skip_while(|checkout| !tracks(checkout));
        found.extend(above.map(|checkout| checkout.join(".git")).filter(|git| workspace.join(git).exists()));
    }
    found
}

/// Puts a copy with no login in the place of each of git's configuration files. The copies go to `cache`.
pub(super) fn remove_logins(snapshot: &mut Snapshot, cache: &Blobs) -> io::Result<()> {
    let is_config = |path: &Path| {
        let in_git: Vec<_> = path.iter().skip_while(|name| *name != ".git").collect();
        let is_ref = in_git.iter().any(|name| *name == "refs");
        in_git.last().is_some_and(|name| *name == "config" || *name == "config.worktree") && !is_ref
    };
    for change in snapshot.changes.iter_mut().filter(|change| is_config(&change.path)) {
        let Some((id, version)) =
            change.after.as_mut().and_then(|version| Some((version.content()?, version)))
        else {
            continue;
        };
        let Some(source) = snapshot.sources.get(&id) else { continue };
        let cleared = stockade_git::without_logins(&std::fs::read(source)?)
            .map_err(|error| io::Error::other(format!("{}: {error}", change.path.display())))?;
        let (hash, size) = (cache.put_bytes(&cleared)?, cleared.len() as u64);
        snapshot.sources.insert((hash, size), cache.path(hash));
        version.kind = Kind::File { size, content: Content::Kept(hash) };
    }
    Ok(())
}
