//! The folders in which image sessions keep their changes to the root.
//!
//! The image's other users own parts of them, so all that reads or removes one is a chore.

mod copying;
mod removal;
mod workspace;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use rustix::fs::FlockOperation;
use stockade_journal::image::{ROOTS, RootId};
use stockade_journal::{BaseImage, Dir, IMAGES, Layer, SessionImage};
use stockade_sandbox::Users;
use stockade_sandbox::chores::{Chore, serve};

use crate::layers::random;
use crate::stored;
pub(crate) use copying::fork_root;
pub use removal::{give_back_strays, remove_root, remove_unused_roots};
pub use workspace::create_without_workspace;

/// In a member's folder: the layers of its family that it lies on.
const INHERITED: &str = "inherited.json";

/// While one lasts, no root is taken for unused. Keep it until the session has its record.
#[derive(Debug)]
pub struct RootsHold(Dir);

impl RootsHold {
    pub fn new(state: &Dir) -> io::Result<Self> {
        let roots = state.open_or_create_below(IMAGES, ROOTS)?;
        rustix::fs::flock(&roots, FlockOperation::LockShared)?;
        Ok(Self(roots))
    }

    /// The first of a new family, with no changes yet.
    pub fn new_root(&self, state: &Path, image: BaseImage, users: Users) -> io::Result<SessionImage> {
        let root = RootId { family: random()?, member: random()? };
        self.0.make(&root.family.to_string())?;
        add_member(state, root, &[])?;
        Ok(SessionImage::new(image, users, root, Vec::new()))
    }
}

fn add_member(state: &Path, root: RootId, inherited: &[Layer]) -> io::Result<()> {
    let (folder, upper) = (root.folder(state), root.folder(state).join("upper"));
    DirBuilder::new().recursive(true).mode(0o700).create(&upper)?;
    // The top of an overlay shows this mode, and every user has to get past it.
    fs::set_permissions(upper, fs::Permissions::from_mode(0o755))?;
    if inherited.is_empty() { Ok(()) } else { stored::write(&Dir::existing(&folder)?, INHERITED, inherited) }
}

/// If this process was started for one of this crate's chores, does it and exits.
pub fn serve_chore_if_asked() {
    match std::env::args_os().next().as_ref().and_then(|name| name.to_str()) {
        Some(copying::CopyRoot::NAME) => serve::<copying::CopyRoot>(),
        Some(removal::RemoveRoots::NAME) => serve::<removal::RemoveRoots>(),
        Some(removal::GiveBack::NAME) => serve::<removal::GiveBack>(),
        Some(workspace::CopyFolder::NAME) => serve::<workspace::CopyFolder>(),
        _ => {}
    }
}

/// An error on its way out of a chore.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct Failure {
    is_disk_full: bool,
    message: String,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let is_disk_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        Self { is_disk_full, message: error.to_string() }
    }
}

impl From<Failure> for io::Error {
    fn from(Failure { is_disk_full, message }: Failure) -> Self {
        Self::new(if is_disk_full { io::ErrorKind::StorageFull } else { io::ErrorKind::Other }, message)
    }
}
