//! Turns a copy of the host's mounts into the [`Layout`].

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::mount::MountPropagationFlags;

use super::mount::{NO_SUID, PLAIN, READ_ONLY, Tree, locate, mount_point, visit};
use super::system_folders::{Devices, Proc, point_at_resolver};
use super::{Surroundings, covers, image, overlays, shared_memory};
use crate::error::{SetupError, Step};
use crate::{Access, Layout, Otherwise, sys};

/// Where a root that hides the host is built. Every machine has this folder.
const NEW_ROOT: &str = "/dev";
const MAKE_WAY: &str =
    "Move that away, in a command without the permission, or put the host's files at another path.";
const CHECK_PATH: &str = "Check that it exists, and that this user may enter it and the folders above it.";

/// Returns whether every overlay of the session could be mounted, and a handle on each overlay.
pub(super) fn build(
    layout: &Layout,
    session_mounts: BorrowedFd<'_>,
    surroundings: Surroundings<'_>,
) -> Result<(bool, Vec<OwnedFd>), SetupError> {
    detach()?;
    let proc = Proc::create()?;
    let from_session = visit(session_mounts, || (shared_memory::join(), overlays::of_session(layout)));
    let (shm, overlays) = from_session.step("reach the session's mounts")?;
    let shm =
        shm.and_then(|shared| if surroundings.shares_shm { Ok(shared) } else { shared_memory::new_shm() });
    let shm = shm.step("join the session's shared memory").map_err(SetupError::for_want_of_namespaces)?;
    let (trees, mut handles) = overlays?;
    let mut wanted = layout.rules.iter().filter(|(_, access)| matches!(access, Access::Overlay { .. }));
    let has_all = wanted.all(|(path, _)| trees.contains_key(&**path));
    apply_rules(layout, trees, proc, shm)?;
    handles.extend(overlays::add_sketches(layout));
    point_at_resolver(layout, surroundings.resolver).step("point the job at its resolver")?;
    Ok((has_all, handles))
}

/// Otherwise a disk that the host mounts later would appear here, writable.
pub(super) fn detach() -> Result<(), SetupError> {
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("detach from the host's mounts")
        .map_err(SetupError::for_want_of_namespaces)
}

/// Everything is copied from the host first, and then mounted, parents before their children.
fn apply_rules<'a>(
    layout: &'a Layout,
    mut trees: BTreeMap<&'a Path, Tree>,
    proc: Proc,
    shm: Tree,
) -> Result<(), SetupError> {
    for (path, access) in layout.rules.iter().skip(1) {
        if !trees.contains_key(&**path) {
            trees.extend(at("open", path, || source(layout, path, access))?.map(|tree| (&**path, tree)));
        }
    }
    let unmasked = unmasked_in_overlays(layout);
    let is_needed =
        |&(path, access): &(&PathBuf, _)| access != &Access::Hidden || !is_sessions_own(layout, path);
    let rules: Vec<_> = layout.rules.iter().skip(1).filter(is_needed).collect();
    let devices = Devices::collect().step("collect the host's basic devices")?;

    let mut unsealed = Vec::from_iter(make_root(layout).step("make the host read-only")?);
    layout.image.iter().try_for_each(|_| image::furnish(layout)).step("prepare the image's root")?;
    unsealed.push(
        mount_point(Path::new("/dev"), true)
            .and_then(|place| devices.mount(place, shm))
            .step("build /dev")?,
    );
    layout.image.iter().try_for_each(image::add_settings).step("build /dev")?;
    mount_point(Path::new("/proc"), true).and_then(|place| proc.mount(place)).step("mount /proc")?;
    for (path, access) in rules {
        let tree = trees.remove(&**path);
        // An overlay can miss a file of the host's now and find it later, so there must be something to cover.
        if let Some(&is_folder) = unmasked.get(&**path)
            && locate(path).is_err()
        {
            at("hide", path, || mount_point(path, is_folder))?;
        }
        unsealed.extend(at("mount", path, || mount(layout, path, access, tree))?);
    }
    unsealed
        .iter()
        .try_for_each(|tmpfs| sys::set_mount_attributes(tmpfs, READ_ONLY, false))
        .step("seal the hidden folders")
}

fn at<T>(step: &str, path: &Path, action: impl FnOnce() -> io::Result<T>) -> Result<T, SetupError> {
    let result = action();
    let fix = match result.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::Unsupported) => None,
        Err(io::ErrorKind::AlreadyExists) => Some(MAKE_WAY),
        _ => Some(CHECK_PATH),
    };
    let result = result.step(format_args!("{step} {}", path.display()));
    result.map_err(|error| fix.into_iter().fold(error, SetupError::fix))
}

/// What only a mount hides there, each with whether the host has a folder.
fn unmasked_in_overlays(layout: &Layout) -> BTreeMap<&Path, bool> {
    let hidden = layout.rules.iter().filter(|(path, access)| {
        **access == Access::Hidden
            && matches!(layout.around(path), Access::Overlay { .. })
            && !layout.is_masked(path)
    });
    hidden.filter_map(|(path, _)| Some((&**path, path.symlink_metadata().ok()?.is_dir()))).collect()
}

/// Mounts one rule again, from inside the sandbox, where the host's file is in view. Returns what [`mount`] does.
pub(super) fn mount_again(layout: &Layout, path: &Path, access: &Access) -> io::Result<Option<OwnedFd>> {
    mount(layout, path, access, source(layout, path, access)?)
}

/// What to mount at `path`, unless that is made on the spot.
fn source(layout: &Layout, path: &Path, access: &Access) -> io::Result<Option<Tree>> {
    let private = |folder: &Path| {
        Tree::copy_of(folder, PLAIN)
            .or_else(|_| fs::create_dir_all(folder).and_then(|()| Tree::copy_of(folder, PLAIN)))
    };
    let on_host = layout.fork.mounted_at(path);
    Ok(Some(match access {
        Access::Hidden | Access::System | Access::Image | Access::Link(_) => return Ok(None),
        Access::Scratch => {
            Tree::new("tmpfs", &[("mode", "755"), ("size", "16m"), ("nr_inodes", "2k")], PLAIN)?
        }
        Access::Mirror if matches!(layout.around(path), Access::Read | Access::Mirror) => return Ok(None),
        Access::Private(folder) => private(folder)?,
        Access::Overlay { store, otherwise: Otherwise::StartEmpty } => private(&store.join("upper"))?,
        Access::Write => Tree::copy_of(on_host, PLAIN)?,
        Access::Device => Tree::copy_of(on_host, NO_SUID | READ_ONLY)?,
        Access::Read | Access::Mirror | Access::Socket | Access::Overlay { .. } | Access::Sketch => {
            match Tree::copy_of(on_host, PLAIN | READ_ONLY) {
                // It may be denied before it exists, or one of the short-lived files that programs keep in a home.
                Err(error) if error.kind() == io::ErrorKind::NotFound && layout.is_masked(path) => {
                    return Ok(None);
                }
                copied => copied?,
            }
        }
    }))
}

/// Returns the new root if there is one that is yet to become read-only.
fn make_root(layout: &Layout) -> io::Result<Option<OwnedFd>> {
    let access = layout.access(Path::new("/"));
    let image = layout.image.as_ref().map(|image| Tree::copy_of(image.stack.mount_point(), PLAIN));
    let attributes = if *access == Access::Write { PLAIN } else { PLAIN | READ_ONLY };
    sys::set_mount_attributes(locate("/")?, attributes, true)?;
    if access.shows_host() {
        return Ok(None);
    }
    let root = image.unwrap_or_else(|| Tree::new("tmpfs", &[("mode", "755")], PLAIN))?.attach_at(NEW_ROOT)?;
    rustix::process::chdir(NEW_ROOT)?;
    if layout.allows_user_namespaces {
        // A process in a `chroot` cannot make one. This takes longer, and fails where the root is an initramfs.
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", rustix::mount::UnmountFlags::DETACH)?;
    } else {
        // Leaving a `chroot` takes a capability or a descriptor from outside, and a command has neither.
        rustix::process::chroot(".")?;
    }
    Ok(layout.image.is_none().then_some(root))
}

/// Returns a tmpfs that must stay writable until the mount points below it are made.
fn mount(layout: &Layout, path: &Path, access: &Access, tree: Option<Tree>) -> io::Result<Option<OwnedFd>> {
    // A missing mount point is made only in a folder of ours, never in one of the host's.
    let place = |is_folder| match layout.around(path) {
        Access::Read | Access::Write => locate(path),
        Access::Image => image::mount_point(layout, path, is_folder),
        _ => mount_point(path, is_folder),
    };
    // Where the host has nothing under a mask, what the session has there becomes read-only.
    let own = || (*access == Access::Read).then(|| Tree::copy_of(path, PLAIN | READ_ONLY).ok()).flatten();
    if let Some(tree) = tree.or_else(own) {
        let kind = tree.kind()?;
        // A link on the way to a granted path must not cover what the image has under that name.
        if kind.is_symlink() && *layout.around(path) == Access::Image && locate(path).is_ok_and(image::is_own)
        {
            return Ok(None);
        }
        let place = place(kind.is_dir())?;
        tree.attach(place)?;
    }
    match access {
        Access::Mirror => mirror(path).map(Some),
        Access::Link(target) => covers::link(target)?.attach(locate(path)?).map(|_| None),
        Access::Hidden => {
            let place = match locate(path) {
                // It has gone since, as a socket may.
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                found => found?,
            };
            if !FileType::from_raw_mode(rustix::fs::fstat(&place)?.st_mode).is_dir() {
                return covers::unreadable()?.attach(place).map(|_| None);
            }
            let mode = if layout.rules_below(path).next().is_some() { "755" } else { "0" };
            Tree::new("tmpfs", &[("mode", mode)], PLAIN)?.attach(place).map(Some)
        }
        _ => Ok(None),
    }
}

/// Under a masked name the session can have a file of its own, which holds nothing of the host's.
fn is_sessions_own(layout: &Layout, path: &Path) -> bool {
    layout.is_masked(path)
        && layout.rules_below(path).next().is_none()
        && layout.sessions_copy(path).is_some_and(|own| locate(own).is_ok())
}

/// Covers a read-only folder with one of ours that has the same entries.
fn mirror(path: &Path) -> io::Result<OwnedFd> {
    let original = locate(path)?;
    let entries =
        fs::read_dir(path)?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))));
    let entries = entries.collect::<io::Result<Vec<_>>>()?;
    let mode = format!("{:o}", rustix::fs::fstat(&original)?.st_mode & 0o777);
    let copy = Tree::new("tmpfs", &[("mode", &mode)], PLAIN)?.attach(&original)?;
    for (name, kind) in entries {
        // One that has just gone, or a dead network mount, is left out.
        let Ok(tree) = Tree::copy_entry(&original, &name) else { continue };
        if kind.is_dir() {
            rustix::fs::mkdirat(&copy, &name, 0o755.into())?;
        } else {
            rustix::fs::mknodat(&copy, &name, FileType::RegularFile, 0o600.into(), 0)?;
        }
        tree.attach_entry(&copy, &name)?;
    }
    Ok(copy)
}
