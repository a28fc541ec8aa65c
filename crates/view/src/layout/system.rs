//! The parts of the host that every sandbox has, and the sockets that none does.

use std::path::{Path, PathBuf};

use stockade_policy::Refusal;
use stockade_sandbox::{Access, landlock_covers_sockets};

use super::LayoutBuilder;
use crate::host::Traced;
use crate::refusals::beyond_landlock;

/// What `reads = "strict"` keeps, with the folders on `PATH`.
const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/gnu",
    "/home/linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix",
    "/opt",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
];
const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".bun",
    ".cargo",
    ".config/git",
    ".deno",
    ".gitconfig",
    ".local/bin",
    ".local/lib",
    ".local/share/mise",
    ".local/share/uv",
    ".nix-profile",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman",
    ".volta",
];
const TOOLCHAIN_VARIABLES: &[&str] =
    &["CARGO_HOME", "GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT", "RUSTUP_HOME"];

/// In `/run`, and not sockets: NixOS's programs, and removable disks.
const KEPT_IN_RUN: &[&str] =
    &["/run/booted-system", "/run/current-system", "/run/media", "/run/opengl-driver", "/run/wrappers"];

pub(super) fn variables() -> impl Iterator<Item = &'static str> {
    TOOLCHAIN_VARIABLES.iter().copied().chain(["PATH"])
}

impl LayoutBuilder<'_> {
    pub(super) fn add_system(&mut self) -> Result<(), Refusal> {
        if self.layout.allows_user_namespaces && !self.layout.uses_namespaces {
            return Err(beyond_landlock("grant kernel:userns"));
        }
        if self.layout.uses_namespaces {
            let tmp = self.host.trace(Path::new("/tmp"));
            self.show(&Traced { links: tmp.links, target: None });
            self.set(&tmp.target.unwrap_or_else(|| "/tmp".into()), Access::Private(self.session_tmp()?));
        }
        let mut shown: Vec<PathBuf> = KEPT_IN_RUN.iter().map(PathBuf::from).collect();
        self.hide(Path::new("/run"));
        self.hide(Path::new("/var/run"));
        if self.policy.reads_host {
            // A home folder can lie under /tmp.
            shown.extend(self.home.map(PathBuf::from).filter(|home| home != "/tmp"));
        } else {
            let on_path = std::env::split_paths(self.variable("PATH").unwrap_or_default());
            let named = TOOLCHAIN_VARIABLES.iter().filter_map(|name| self.variable(name)).map(PathBuf::from);
            let is_narrow = |folder: &PathBuf| {
                folder.is_absolute()
                    && folder != "/tmp"
                    && !self.home.is_some_and(|home| home.starts_with(folder))
            };
            shown.extend(SYSTEM.iter().map(PathBuf::from));
            shown.extend(self.home.iter().flat_map(|home| TOOLCHAINS.iter().map(|folder| home.join(folder))));
            shown.extend(on_path.chain(named).filter(is_narrow));
        }
        shown.iter().for_each(|path| self.show(&self.host.trace(path)));
        if self.layout.uses_namespaces && !rustix::process::geteuid().is_root() {
            // Root's files seem to be nobody's here, and ssh refuses to include those.
            self.hide(Path::new("/etc/ssh/ssh_config.d"));
        }
        Ok(())
    }

    /// A read-only mount does not stop `connect`, so where Landlock cannot either, each socket is covered.
    pub(super) fn hide_sockets(&mut self) {
        // Landlock's rule for an image's root holds for all that is mounted below it.
        let is_under_image =
            self.layout.image.is_some() && !(self.readable.is_empty() && self.policy.may_write);
        let is_covered = landlock_covers_sockets() && !self.layout.allows_user_namespaces && !is_under_image;
        if !self.layout.uses_namespaces || is_covered {
            return;
        }
        let is_exposed = |path: &PathBuf| {
            matches!(self.access(path), Access::Read | Access::Mirror)
                && self.host.kind(path).is_some_and(|kind| kind.is_socket())
        };
        let exposed: Vec<PathBuf> = self.host.bound_sockets().into_iter().filter(is_exposed).collect();
        exposed.iter().for_each(|socket| self.hide(socket));
    }
}
