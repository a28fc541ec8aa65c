//! The work that is done as root of an image's user namespace.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_sandbox::Users;
use stockade_sandbox::chores::{Chore, serve};

use crate::error::{Error, Result};
use crate::layer::{Pack, Unpack};

/// If this process was started for one of this crate's chores, does it and exits.
pub fn serve_chore_if_asked() {
    match std::env::args_os().next().as_ref().and_then(|name| name.to_str()) {
        Some(Unpack::NAME) => serve::<Unpack>(),
        Some(Pack::NAME) => serve::<Pack>(),
        Some(Remove::NAME) => serve::<Remove>(),
        _ => {}
    }
}

pub(crate) fn have_done<T, C>(users: Users, program: &Path, chore: &C) -> Result<T>
where
    C: Chore<Outcome = Result<T>>,
{
    users.have_done(program, chore).map_err(|error: io::Error| Error::Chore(error.to_string()))?
}

/// Gives the bytes freed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Remove(pub PathBuf);

impl Chore for Remove {
    const NAME: &str = "stockade-image-remove";
    type Outcome = Result<u64>;

    fn run(self) -> Result<u64> {
        stockade_disk::remove_tree(&self.0)
            .map_err(|error| Error::from(error).within(&self.0.to_string_lossy()))
    }
}
