//! Moves a file or a folder, also from one mount to another.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD};
use rustix::io::Errno;

use super::files::{check_has_name, open, remove_all};
use super::upload::{draft_beside, make_parents};
use super::{About, Failure};

pub(super) fn move_to(from: &Path, to: &Path) -> Result<(), Failure> {
    [from, to].into_iter().try_for_each(|path| check_has_name(path).about(path))?;
    from.symlink_metadata().about(from)?;
    let folder = from.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref());
    // Otherwise a copy would be made of what cannot be removed.
    rustix::fs::accessat(CWD, folder, Access::WRITE_OK, AtFlags::EACCESS).about(from)?;
    make_parents(to).about(to)?;
    match rustix::fs::rename(from, to) {
        Err(Errno::XDEV) => {}
        renamed => return renamed.about(to),
    }
    let draft = draft_beside(to).about(to)?;
    if from.symlink_metadata().about(from)?.is_dir()
        && draft
            .parent()
            .and_then(|folder| Path::new(".").join(folder).canonicalize().ok())
            .is_some_and(|folder| from.canonicalize().is_ok_and(|from| folder.starts_with(from)))
    {
        return Err(Errno::INVAL).about(to);
    }
    let copied = copy(from, &draft).and_then(|()| fs::rename(&draft, to));
    copied.inspect_err(|_| drop(stockade_disk::remove_tree(&draft))).about(to)?;
    let left = format!("{} was copied to {}, and could not all be removed", from.display(), to.display());
    remove_all(from).map_err(|error| Failure(left, error))
}

/// With its modes, times and links.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    let made = if found.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    } else if found.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
            copy(&entry.path(), &to.join(entry.file_name()))?;
        }
        File::open(to)?
    } else {
        let mut file = File::create_new(to)?;
        io::copy(&mut File::from(open(from)?), &mut file).map(|_| file)?
    };
    made.set_permissions(found.permissions())?;
    made.set_modified(found.modified()?)
}
