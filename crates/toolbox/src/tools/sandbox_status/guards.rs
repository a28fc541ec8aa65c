//! What holds for the home, for git, and for files that the host replaces.

use stockade_sandbox::{Access, Confinement, Layout};

use super::Findings;

pub(super) fn describe(layout: &Layout, confinement: Confinement, findings: &mut Findings) {
    if layout.fork.are_in_image() && layout.granted.is_empty() {
        return;
    }
    if confinement.has_namespaces {
        if layout.image.is_none() {
            describe_home(layout, confinement, findings);
        }
        findings.yes("git: hooks and the pointers to them are read-only. A job writes a copy of the config, of which only harmless settings reach the host");
        findings.yes("guards: one that the host knocks off, by replacing the file, is put back at once");
        findings.no(match layout.allows_user_namespaces {
            true => "guards: one that the host knocks off does not return in namespaces that the job has made. A write there is taken back or reported; a read is not stopped",
            false => "guards: until one is back, a running job can reach the new file. A write in that moment is taken back or reported; a read is not stopped",
        });
    }
    findings.yes("git: a hook or setting that a job plants in a repository that git would enter from here is disarmed when the call ends. A change to a worktree's checked-out hooks is only named");
    findings.no("git: git on the host obeys a planted file until the call ends, and a nested repository that is not staged once you enter it, add it or check it out");
}

fn describe_home(layout: &Layout, confinement: Confinement, findings: &mut Findings) {
    match (layout.home.path.as_ref().map(|home| layout.access(home)), &layout.home.gap) {
        (Some(Access::Overlay { .. }), _) => {
            findings.yes("home: the session writes to its own copy of the dot files and folders, and the other folders are read-only");
            findings.yes("home: credentials in it are hidden by name, even if they appear or are replaced while a job runs");
            findings.no(
                "home: in its read-only folders mounts alone stop writes, so a FIFO there can be written",
            );
        }
        (Some(Access::Private(_)), _) => {
            findings.yes("home: the session has one of its own, with copies of the host's toolchains")
        }
        (_, gap) => {
            findings.yes("caches: a session writes to its own copy of each package cache");
            gap.iter().for_each(|why| {
                findings.no(format!(
                    "home: it is read-only, and a credential that appears while a job runs is not hidden from it: {}",
                    why.trim_end_matches('.')
                ))
            });
        }
    }
    if !confinement.has_overlays {
        findings.no("caches: no overlay could be mounted, so some start empty or are read-only. Put the state folder on a local disk");
    }
}
