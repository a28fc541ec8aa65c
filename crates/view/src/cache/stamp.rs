//! What a [`Stamp`] stands for.
//!
//! It changes with the layout, the host's name or mount table, and whenever a file that a mount is made from or
//! placed on is replaced, moved, or given another owner or mode. A write to such a file shows through its mount.

use std::path::PathBuf;

use stockade_policy::{ErrorCode, Refusal};
use stockade_sandbox::{Access, Layout, SETTINGS, Stamp};

use crate::host::Host;

/// One that no sandbox has been built for.
pub fn unique_stamp() -> Result<Stamp, Refusal> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map(|()| Stamp(bytes)).map_err(|error| {
        Refusal::new(ErrorCode::Internal, format!("Nothing ran: there are no random numbers ({error})."))
    })
}

/// Looks at all that a stamp stands for, so that the host's recorder hears of it.
pub(super) fn look_at_mounts(host: &Host, layout: &Layout) {
    let sources = layout.rules.iter().flat_map(|(path, access)| match access {
        Access::System | Access::Scratch | Access::Image => vec![],
        // A mask holds whatever becomes of the file.
        Access::Hidden if layout.is_masked(path) && layout.sessions_copy(path).is_some() => vec![],
        Access::Private(source) => vec![source.clone()],
        Access::Overlay { store, .. } => vec![path.clone(), store.join("merged")],
        _ => vec![path.clone()],
    });
    // A job can move a mount point in the session's own folders, by renaming a folder above it.
    let mount_points = layout.rules.keys().filter_map(|path| match layout.rule_for(path.parent()?) {
        (top, Access::Private(source)) => Some(source.join(path.strip_prefix(top).ok()?)),
        _ => None,
    });
    // The host has no part in what lies inside a fork's folder.
    let is_hosts = |path: &PathBuf| {
        !layout
            .fork
            .replacing()
            .any(|(top, _)| path.starts_with(top) && (path != top || layout.fork.are_in_image()))
    };
    let inherited = layout.fork.stacks.values().filter_map(|stack| stack.0.first().cloned());
    let settings =
        SETTINGS.iter().filter(|_| layout.image.is_none()).map(|(_, target)| PathBuf::from(target));
    for path in sources.filter(is_hosts).chain(mount_points).chain(inherited).chain(settings) {
        host.attributes(&path);
    }
    for (mirrored, _) in layout.rules.iter().filter(|(_, access)| **access == Access::Mirror) {
        host.entries(mirrored);
    }
}
