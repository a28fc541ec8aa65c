//! Turns a copy of the host's mounts into the [`Layout`].

use std::io;
use std::path::Path;

use rustix::mount::MountPropagationFlags;

use super::mount::{PLAIN, READ_ONLY, Tree, locate, mount_point, pin};
use super::system_folders::{Devices, mount_proc};
use crate::error::{SetupError, Step};
use crate::{Layout, sys};

const CHECK_PATH: &str = "Check that it exists, and that this user may enter it and the folders above it.";
const UNMASK_PROC: &str = "A container that masks parts of /proc forbids this: \
    in Docker add --security-opt systempaths=unconfined.";

/// The order matters: a copy keeps the attributes and covers that its source had at that moment.
pub(super) fn build(layout: &Layout) -> Result<(), SetupError> {
    // Otherwise a disk that the host mounts later would appear here, writable.
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("detach from the host's mounts")?;

    let tmp = at("open the session's temporary folder", &layout.tmp, |path| Tree::copy_of(path, PLAIN))?;
    for folder in &layout.hidden {
        at("hide", folder, |path| Tree::new("tmpfs", &[("mode", "0")], PLAIN | READ_ONLY)?.attach_at(path))?;
    }
    let access = if layout.workspace_writable { PLAIN } else { PLAIN | READ_ONLY };
    let workspace = at("open the workspace", &layout.workspace, |path| Tree::copy_of(path, access))?;
    let devices = Devices::collect().step("collect the host's basic devices")?;

    locate("/")
        .and_then(|root| sys::set_mount_attributes(root, PLAIN | READ_ONLY))
        .step("make the host read-only")?;

    let tmp_path = std::fs::canonicalize("/tmp").step("find /tmp")?;
    let is_covered =
        |path: &Path| [&tmp_path, Path::new("/dev/shm")].iter().any(|c| path != *c && path.starts_with(c));
    let home = layout.home.as_deref().filter(|home| is_covered(home) && !home.starts_with(&layout.workspace));
    let home =
        home.map(|home| at("open the home folder", home, |path| Ok((Tree::copy_of(path, PLAIN)?, home))));

    devices.mount().step("build /dev")?;
    tmp.attach_at(&tmp_path).step("mount /tmp")?;
    if let Some((tree, home)) = home.transpose()? {
        at("mount the home folder", home, |path| tree.attach(mount_point(path)?))?;
    }
    at("mount the workspace", &layout.workspace, |path| workspace.attach(mount_point(path)?))?;
    for pinned in &layout.pinned {
        at("pin", pinned, |path| pin(path, PLAIN))?;
    }
    for protected in &layout.protected {
        at("protect", protected, |path| protect(path, &layout.workspace))?;
    }
    mount_proc().step("mount /proc").map_err(|error| error.fix(UNMASK_PROC))
}

fn at<T>(step: &str, path: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, SetupError> {
    let result = action(path);
    let is_about_the_path = result.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::Unsupported);
    result
        .step(format_args!("{step} {}", path.display()))
        .map_err(|error| if is_about_the_path { error.fix(CHECK_PATH) } else { error })
}

fn protect(path: &Path, workspace: &Path) -> io::Result<()> {
    // Renaming a folder above the file would free its path for another.
    let above: Vec<&Path> = path.ancestors().skip(1).take_while(|folder| *folder != workspace).collect();
    above.iter().rev().try_for_each(|folder| pin(folder, PLAIN))?;
    pin(path, PLAIN | READ_ONLY)
}
