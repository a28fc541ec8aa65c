//! Writes a run's files into a worker's own folder.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::OFlags;
use rustix::io::Errno;
use stockade_api::Refusal;
use stockade_changes::Kind;
use stockade_disk as disk;

use super::Version;
use crate::exchange::{Exchange, on_this_machine};

/// The contents have been fetched. No link is followed, whatever the run's files hold.
pub(crate) fn write_all(
    top: &Path,
    wanted: &BTreeMap<PathBuf, Option<Version>>,
    exchange: &Exchange,
) -> Result<(), Refusal> {
    for (path, version) in wanted {
        let about = |error: io::Error| {
            on_this_machine(io::Error::new(error.kind(), format!("{}: {error}", path.display())))
        };
        let whole = top.join(path);
        let parent = match disk::open(whole.parent().unwrap_or(top), OFlags::PATH | OFlags::DIRECTORY) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if version.is_none() => continue,
            opened => opened.map_err(|error| about(error.into()))?,
        };
        let place = disk::path_of(&parent).join(whole.file_name().unwrap_or_default());
        let stays = version.as_ref().is_some_and(Version::is_folder)
            && place.symlink_metadata().is_ok_and(|found| found.is_dir());
        if !stays {
            disk::remove_tree(&place).map_err(about)?;
        }
        let Some(version) = version else { continue };
        let mode = Permissions::from_mode(version.node().mode);
        match (&version.kind, version.content()) {
            (_, Some((hash, _))) => exchange.cached(hash, |content| {
                let file = File::create_new(&place)?;
                stockade_blobs::copy(content, &file)?;
                file.set_permissions(mode)?;
                file.set_modified(
                    SystemTime::UNIX_EPOCH + Duration::from_nanos(version.modified_ns.max(0) as u64),
                )
            })?,
            (Kind::Link(target), _) => std::os::unix::fs::symlink(target, &place).map_err(about)?,
            _ => fs::DirBuilder::new()
                .recursive(true)
                .create(&place)
                .and_then(|()| fs::set_permissions(&place, mode))
                .map_err(about)?,
        }
    }
    Ok(())
}
