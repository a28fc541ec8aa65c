//! Makes an image the root, and places in it what the sandbox mounts there.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, XattrFlags};
use rustix::io::Errno;
use stockade_disk as disk;

use super::mount::{PLAIN, Tree, locate};
use super::system_folders::SETTINGS;
use crate::{ImageRoot, Layout};

/// On what was made only to be mounted on, so that a commit leaves it out.
pub const MOUNT_POINT_MARK: &str = "user.stockade.mount-point";
/// Has apt stay root, where it would find that it cannot become another user.
pub const APT_SETTINGS: &str = "/dev/.job/apt.conf";

/// Call it from the new root, before anything is mounted there.
pub(super) fn furnish(layout: &Layout) -> io::Result<()> {
    for folder in ["/dev", "/proc"].map(Path::new).into_iter().chain([&*layout.workspace]) {
        mount_point(layout, folder, true)?;
    }
    if locate("/tmp").is_err() {
        mount_point(layout, Path::new("/tmp"), true)?;
        rustix::fs::chmod("/tmp", 0o1777.into())?;
    }
    // Without them names are not looked up, which is no reason to refuse every command.
    SETTINGS.iter().for_each(|(_, file)| drop(mount_point(layout, file.as_ref(), false)));
    pin_way_to(&layout.workspace)
}

/// Call it once `/dev` is the sandbox's own.
pub(super) fn add_settings(image: &ImageRoot) -> io::Result<()> {
    if image.users.are_real() { Ok(()) } else { fs::write(APT_SETTINGS, "APT::Sandbox::User \"root\";\n") }
}

/// Renaming a folder above the workspace would carry that away from its guards. A folder cannot be renamed while
/// anything is mounted on it, even in another copy of the root. That copy then vanishes under `/dev`.
fn pin_way_to(workspace: &Path) -> io::Result<()> {
    let above: Vec<&Path> = workspace.ancestors().skip(1).filter(|above| above.parent().is_some()).collect();
    if above.is_empty() {
        return Ok(());
    }
    let copy = Tree::copy_of("/", PLAIN)?.attach_at("/dev")?;
    above.into_iter().rev().try_for_each(|folder| {
        let within = folder.strip_prefix("/").map_err(io::Error::other)?;
        let place = disk::open_at(&copy, within, rustix::fs::OFlags::PATH)?;
        Tree::copy(&place, PLAIN)?.attach(place).map(drop)
    })
}

/// Whether it is the image's or the session's, and no mere mount point.
pub(super) fn is_own(file: OwnedFd) -> bool {
    rustix::fs::getxattr(disk::path_of(&file), MOUNT_POINT_MARK, &mut [0u8; 0]).is_err()
}

/// Opens `path`, making it and the folders above it if the image has none.
pub(super) fn mount_point(layout: &Layout, path: &Path, is_folder: bool) -> io::Result<OwnedFd> {
    let has_kind =
        |place: &OwnedFd| rustix::fs::fstat(place).map(|stat| disk::kind(&stat).is_dir() == is_folder);
    match locate(path) {
        Ok(place) if has_kind(&place)? => return Ok(place),
        // Moving it aside loses nothing, and the session is of no use without its workspace.
        Ok(_) if layout.workspace.starts_with(path) => {
            let _ = fs::rename(path, path.with_added_extension("displaced"));
        }
        Ok(_) => {
            let found = if is_folder { "a file or a link" } else { "a folder" };
            return Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                format!("the image has {found} at {}", path.display()),
            ));
        }
        Err(_) => {}
    }
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = mount_point(layout, parent, true)?;
    let made = match is_folder {
        true => rustix::fs::mkdirat(&parent, name, Mode::RWXU),
        false => rustix::fs::mknodat(&parent, name, FileType::RegularFile, Mode::RUSR | Mode::WUSR, 0),
    };
    // Another sandbox that is being built may have been first.
    if made != Err(Errno::EXIST) {
        made?;
        rustix::fs::lsetxattr(path, MOUNT_POINT_MARK, b"", XattrFlags::empty())?;
        rustix::fs::chmodat(
            CWD,
            path,
            Mode::from(if is_folder { 0o755 } else { 0o644 }),
            rustix::fs::AtFlags::empty(),
        )?;
    }
    locate(path)
}
