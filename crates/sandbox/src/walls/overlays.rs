//! Copy-on-write views of the host's folders: the home, and what lies outside it of the same kind.
//!
//! Two overlays must not share an upper folder, so each is mounted once, in a mount namespace that
//! the session keeps, and every job takes a copy of that mount.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, RenameFlags};
use rustix::io::Errno;
use rustix::mount::{FsPickFlags, fsconfig_reconfigure, fspick};

use super::covers;
use super::masks::MaskLayers;
use super::mount::{PLAIN, Tree, locate};
use crate::error::SetupError;
use crate::{Access, Layout, Otherwise};

const OVERLAY_FIX: &str =
    "It takes a home with no mount inside it, and a state folder on a local disk that is no overlay itself.";

/// The mounts by their paths, and the handles that [`forget_lookups`] takes.
type Mounted<'a> = (BTreeMap<&'a Path, Tree>, Vec<OwnedFd>);

/// Those that the kernel can mount. Call it from the session's mount namespace.
pub(super) fn of_session(layout: &Layout) -> Result<Mounted<'_>, SetupError> {
    let mut mounted = Mounted::default();
    for (path, access) in &layout.rules {
        let Access::Overlay { store, otherwise } = access else { continue };
        match shared(layout, path, store) {
            Ok((tree, handle)) => {
                mounted.0.insert(path, tree);
                mounted.1.push(handle);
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

fn shared(layout: &Layout, host: &Path, store: &Path) -> io::Result<(Tree, OwnedFd)> {
    let [upper, work, merged] = ["upper", "work", "merged"].map(|part| store.join(part));
    fs::create_dir_all(&merged)?;
    let lock = File::open(store)?;
    lock.lock()?;
    let masks = MaskLayers::open(host, store)?;
    if !is_mount_point(&merged)? {
        [&upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
        // The top of the overlay shows the upper folder's mode.
        fs::set_permissions(&upper, host.metadata()?.permissions())?;
        let lower = [&masks.layers()[..], &[host.into()]].concat();
        new_overlay(&lower, &upper, &work)?.attach_at(&merged)?;
        // The kernel gives it no mode at all, at which `du` or a backup of the state folder would stop.
        rustix::fs::chmod(work.join("work"), Mode::RWXU)?;
    }
    masks.update(layout)?;
    if layout.home.path.as_deref() == Some(host) {
        for (cache, old) in &layout.home.adopts {
            // What is left stays in its store until `gc`, and a cache can be fetched again.
            let _ = adopt(old, &upper, cache.strip_prefix(host).map_err(io::Error::other)?);
        }
    }
    let handle = fspick(CWD, &merged, FsPickFlags::FSPICK_CLOEXEC)?;
    forget_lookups(&handle);
    Ok((Tree::copy_of(merged, PLAIN)?, handle))
}

pub(super) fn is_mount_point(folder: &Path) -> io::Result<bool> {
    Ok(folder.metadata()?.dev() != folder.with_file_name("").metadata()?.dev())
}

fn new_overlay(lower: &[PathBuf], upper: &Path, work: &Path) -> io::Result<Tree> {
    // By descriptor, since a `:` or `,` in a path would be read as a separator.
    let opened: Vec<OwnedFd> = [upper, work]
        .into_iter()
        .chain(lower.iter().map(|path| &**path))
        .map(locate)
        .collect::<Result<_, _>>()?;
    let named: Vec<String> =
        opened.iter().map(|layer| format!("/proc/self/fd/{}", layer.as_raw_fd())).collect();
    let options = [
        ("upperdir", &*named[0]),
        ("workdir", &named[1]),
        ("lowerdir", &named[2..].join(":")),
        ("userxattr", ""),
        // With an index, the kernel would refuse an upper folder that a sandbox on its way out still has.
        ("index", "off"),
    ];
    Tree::new("overlay", &options, PLAIN)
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
        new_overlay(&[path.into()], &upper, &work)?.attach_at(path)?;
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
