//! Deals with protected paths that a job has created. A mount can guard only what already exists.

use std::path::{Path, PathBuf};

use stockade_changes::is_tracked;
use stockade_sandbox::Layout;

use crate::files::rename_aside;
use crate::findings::shown;
use crate::looks::Looks;

const MAX_NAMED: usize = 5;

/// So that the looks no longer hold once one of them appears.
pub(crate) fn look(layout: &Layout, looks: &mut Looks) {
    for path in layout.watched.iter().chain(&layout.disarmed) {
        let top = layout.rule_for(path).0;
        path.strip_prefix(top)
            .into_iter()
            .for_each(|within| drop(looks.find(&layout.fork.mounted_at(top), within)));
    }
}

/// Renames each path that must not stay, and returns a note for each. One that git tracks stays: a checkout
/// has brought it, and the next commit would record its going.
pub(crate) fn disarm(layout: &Layout) -> Vec<String> {
    let created = layout.disarmed.iter().filter_map(|path| Some((path, first_new_part(layout, path)?)));
    let notes = created.filter(|(path, _)| !is_tracked(&layout.workspace, path)).map(|(path, part)| {
        let name = shown(layout, path);
        match rename_aside(&part) {
            Ok(new) => format!(
                "{name} was created during this job, and an agent client would obey it outside the sandbox. \
                 {} is now {}: the user can review it, and rename it back.",
                shown(layout, &part),
                shown(layout, &new)
            ),
            Err(error) => format!(
                "{name} was created during this job, and could not be renamed: {error}. An agent client will \
                 obey it outside the sandbox. Have the user review it."
            ),
        }
    });
    notes.collect()
}

/// A note on those that are still there.
pub(crate) fn report(layout: &Layout) -> Option<String> {
    // Git makes these in ordinary work, and what is in them has been vetted.
    let is_vetted = |path: &Path| ["config.worktree", "modules"].iter().any(|name| path.ends_with(name));
    let is_gits = |path: &Path| layout.git.repositories.iter().any(|known| path.starts_with(&known.git_dir));
    let created = layout.watched.iter().filter(|path| {
        !(is_vetted(path) && is_gits(path)) && layout.fork.mounted_at(path).symlink_metadata().is_ok()
    });
    let created: Vec<String> = created.take(MAX_NAMED).map(|path| shown(layout, path)).collect();
    (!created.is_empty()).then(|| {
        format!(
            "Created during this job, where an agent client or git on the host would obey it or `deny` forbids \
             writing: {}. Have the user review it.",
            created.join(", ")
        )
    })
}

/// The path if it exists, or the link that leads to it: following that would rename a file elsewhere.
fn first_new_part(layout: &Layout, path: &Path) -> Option<PathBuf> {
    path.symlink_metadata().ok()?;
    let above = path.ancestors().skip(1).take_while(|folder| *folder != layout.workspace);
    Some(above.filter(|folder| folder.is_symlink()).last().unwrap_or(path).into())
}
