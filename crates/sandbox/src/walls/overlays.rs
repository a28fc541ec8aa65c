//! Copy-on-write views of the host's folders: the home, and what lies outside it of the same kind.
//!
//! Two overlays must not share an upper folder, so each is mounted once, in a mount namespace that
//! the session keeps, and every job takes a copy of that mount.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, RenameFlags};
use rustix::io::Errno;
use rustix::mount::{FsPickFlags, MountFlags, fsconfig_reconfigure, fspick};
use stockade_disk::Stack;

use super::masks::MaskLayers;
use super::mount::{PLAIN, Tree, locate};
use super::{covers, fork};
use crate::error::{SetupError, Step};
use crate::{Access, Layout, Otherwise};

const OVERLAY_FIX: &str =
    "It takes a home with no mount inside it, and a state folder on a local disk that is no overlay itself.";

/// The mounts by their paths, and the handles that [`forget_lookups`] takes.
type Mounted<'a> = (BTreeMap<&'a Path, Tree>, Vec<OwnedFd>);

/// Those that the kernel can mount. Call it from the session's mount namespace.
pub(super) fn of_session(layout: &Layout) -> Result<Mounted<'_>, SetupError> {
    let mut mounted = Mounted::default();
    for (path, access) in &layout.rules {
        if let Access::Private(own) = access
            && let Some(stack) = layout.fork.stacks.get(own)
        {
            mounted.0.insert(path, fork::mount_once(stack).step(format_args!("mount {}", path.display()))?);
        }
        let Access::Overlay { store, otherwise } = access else { continue };
        match shared(layout, path, store) {
            Ok((tree, handles)) => {
                mounted.0.insert(path, tree);
                mounted.1.extend(handles);
            }
            Err(error) if *otherwise == Otherwise::Redraw => {
                // A job could cause a shortage, to get the weaker guards of a plain home.
                let is_refused = matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::INVAL | Errno::PERM | Errno::NODEV | Errno::LOOP | Errno::OPNOTSUPP)
                );
                let step = format!("mount an overlay of {}", path.display());
                return Err(match is_refused {
                    true => SetupError::new(&step, &error).fix(OVERLAY_FIX).for_want_of_an_overlay(),
                    false => SetupError::new(&step, &error),
                });
            }
            Err(_) => {}
        }
    }
    Ok(mounted)
}

fn shared(layout: &Layout, host: &Path, store: &Path) -> io::Result<(Tree, Vec<OwnedFd>)> {
    let [upper, work, merged, wrapped] = ["upper", "work", "merged", "wrapped"].map(|part| store.join(part));
    fs::create_dir_all(&merged)?;
    let lock = File::open(store)?;
    lock.lock()?;
    let masks = MaskLayers::open(host, store)?;
    if !is_mount_point(&merged)? {
        [&upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
        // The top of the overlay shows the upper folder's mode.
        fs::set_permissions(&upper, host.metadata()?.permissions())?;
        let inherited = layout.fork.stacks.get(&upper).map(Stack::lower).unwrap_or_default();
        let over = |host: &Path| {
            mount_overlay(
                &[&inherited.0[..], &masks.layers(), &[host.into()]].concat(),
                &upper,
                &work,
                &merged,
            )
        };
        match over(host) {
            // The kernel refuses layers that lie inside another, as those in a state folder in the home do.
            Err(error) if !inherited.0.is_empty() && Errno::from_io_error(&error) == Some(Errno::LOOP) => {
                fs::create_dir_all(&wrapped)?;
                if !is_mount_point(&wrapped)? {
                    attach_overlay(&[masks.empty_layer()?, host.into()], None, "", &wrapped)?;
                }
                over(&wrapped)?
            }
            mounted => mounted?,
        }
    }
    masks.update(layout)?;
    if layout.home.path.as_deref() == Some(host) {
        for (cache, old) in &layout.home.adopts {
            // What is left stays in its store until `gc`, and a cache can be fetched again.
            let _ = adopt(old, &upper, cache.strip_prefix(host).map_err(io::Error::other)?);
        }
    }
    // The outer one first, since it keeps what it has looked up in the inner one in use.
    let overlays = [&merged, &wrapped].into_iter().filter(|place| is_mount_point(place).is_ok_and(|is| is));
    let handles: Vec<OwnedFd> =
        overlays.map(|place| fspick(CWD, place, FsPickFlags::FSPICK_CLOEXEC)).collect::<Result<_, _>>()?;
    handles.iter().for_each(forget_lookups);
    Ok((Tree::copy_of(merged, PLAIN)?, handles))
}

pub(super) fn is_mount_point(folder: &Path) -> io::Result<bool> {
    Ok(folder.metadata()?.dev() != folder.with_file_name("").metadata()?.dev())
}

pub(super) fn mount_overlay(lower: &[PathBuf], upper: &Path, work: &Path, place: &Path) -> io::Result<()> {
    attach_overlay(lower, Some([upper, work]), "", place)?;
    // The kernel gives it no mode at all, at which `du` or a backup of the state folder would stop.
    Ok(rustix::fs::chmod(work.join("work"), Mode::RWXU)?)
}

/// Whether the kernel takes layers in this folder. Unless it is `volatile`, unmounting one syncs its whole disk.
pub(super) fn try_overlay(scratch: &Path) -> io::Result<()> {
    let folders = ["lower", "upper", "work"].map(|name| scratch.join(name));
    folders.iter().try_for_each(fs::create_dir)?;
    let [lower, upper, work] = &folders;
    // Without extended attributes it would mount, and then fail to replace a folder.
    stockade_disk::stack::make_opaque(upper)?;
    attach_overlay(std::slice::from_ref(lower), Some([upper, work]), "volatile,", lower)
}

/// Without an upper folder and its work folder it is read-only. Each of the `flags` ends in a comma.
fn attach_overlay(
    lower: &[PathBuf],
    writable: Option<[&Path; 2]>,
    flags: &str,
    place: &Path,
) -> io::Result<()> {
    // By descriptor, since a `:` or `,` in a path would be read as a separator.
    let mut opened = Vec::new();
    let mut name = |path: &Path| {
        let descriptor = locate(path)?;
        let name = format!("/proc/self/fd/{}", descriptor.as_raw_fd());
        opened.push(descriptor);
        io::Result::Ok(name)
    };
    let lower: Vec<String> = lower.iter().map(|layer| name(layer)).collect::<Result<_, _>>()?;
    // With an index, the kernel would refuse an upper folder that a sandbox on its way out still has.
    let mut options = format!("{flags}userxattr,index=off,lowerdir={}", lower.join(":"));
    if let Some([upper, work]) = writable {
        options += &format!(",upperdir={},workdir={}", name(upper)?, name(work)?);
    }
    // The newer calls take 255 bytes for an option, which is a dozen layers.
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(rustix::mount::mount("overlay", name(place)?, "overlay", flags, &*CString::new(options)?)?)
}

/// Moves the changes in a cache's own store to `within` the home's upper folder, unless that has some there.
fn adopt(store: &Path, upper: &Path, within: &Path) -> io::Result<()> {
    let mut place = upper.to_owned();
    for name in within.parent().into_iter().flatten() {
        // A job can put a link on the way.
        let _ = rustix::fs::mkdirat(locate(&place)?, name, 0o755.into());
        place.push(name);
    }
    let name = within.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    Ok(rustix::fs::renameat_with(CWD, store.join("upper"), locate(place)?, name, RenameFlags::NOREPLACE)?)
}

/// Covers each [`Access::Sketch`], which is read-only so far, with an overlay. Returns the handles.
pub(super) fn add_sketches(layout: &Layout) -> Vec<OwnedFd> {
    let add = |path: &Path| {
        let (upper, work) = (covers::sketch(path), covers::sketch(path).with_extension("work"));
        [&upper, &work].into_iter().try_for_each(fs::create_dir)?;
        mount_overlay(&[path.into()], &upper, &work, path)?;
        io::Result::Ok(fspick(CWD, path, FsPickFlags::FSPICK_CLOEXEC)?)
    };
    // An overlay would show what a mount below it hides.
    let is_plain = |path: &&PathBuf| layout.rules_below(path).next().is_none();
    let sketches = layout.rules.iter().filter(|(_, access)| **access == Access::Sketch).map(|(path, _)| path);
    sketches.filter(is_plain).flat_map(|path| add(path)).collect()
}

/// An overlay remembers what it has looked up, and would go on showing a file that the host has since
/// replaced. Reconfiguring it makes it forget all that is not in use.
pub(crate) fn forget_lookups(overlay: &OwnedFd) {
    let _ = fsconfig_reconfigure(overlay);
}
