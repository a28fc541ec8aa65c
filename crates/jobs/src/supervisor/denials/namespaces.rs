//! Knows a failure to make a user namespace by the messages of the programs that make them.

use stockade_sandbox::Layout;

/// In lower case.
const REFUSED: &[&str] = &[
    // bubblewrap
    "creating new namespace failed",
    "no permissions to create a new namespace",
    "no permissions to create new namespace",
    // Chromium, which goes on to try its setuid helper
    "failed to move to new namespace",
    "no usable sandbox",
    "suid sandbox helper binary was found",
    "the setuid sandbox is not running as root",
    // Podman, Buildah and util-linux
    "cannot clone: operation not permitted",
    "unshare failed",
    "unshare(clone_newuser)",
];
const NO_PROC: &[&str] = &["can't mount proc on", "mount /proc failed"];

/// Whether a failed job seems to have wanted `kernel:userns`, which would help. `output` is in lower case.
pub(super) fn is_wanted(layout: &Layout, output: &str) -> bool {
    layout.uses_namespaces && !layout.allows_user_namespaces && mentions(output, REFUSED)
}

/// For what no permission allows.
pub(super) fn hint(layout: &Layout, output: &str) -> Option<&'static str> {
    if !layout.uses_namespaces && mentions(output, REFUSED) {
        Some("With the Landlock backend a command cannot make namespaces. `stockade status` has the fix.")
    } else if layout.allows_user_namespaces
        && rustix::process::geteuid().is_root()
        && mentions(output, NO_PROC)
    {
        Some(
            "Root cannot mount a new /proc in the sandbox, since that would make the kernel's settings writable. \
             Bind the one that is there, or run Stockade as an ordinary user.",
        )
    } else if mentions(
        output,
        &["unshare failed", "must be superuser to use mount", "failed mount system call"],
    ) {
        Some(if layout.allows_user_namespaces {
            "Mounts can be made only in a new user and mount namespace, as `unshare -Urm` makes. The sandbox's own stay."
        } else {
            "Mounts and other namespaces can be made only inside a user namespace, which needs kernel:userns."
        })
    } else {
        None
    }
}

fn mentions(output: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| output.contains(phrase))
}
