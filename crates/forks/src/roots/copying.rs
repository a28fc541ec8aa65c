//! Gives forks of an image session roots that start as its own is now.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_journal::fork::manifest_of;
use stockade_journal::image::RootId;
use stockade_journal::{Dir, Layer, SessionImage};
use stockade_sandbox::chores::Chore;

use super::{Failure, add_member};
use crate::create::Created;
use crate::layers::{LayerStore, Manifest, Source, random};

/// Adds what it has copied to `created`.
pub(crate) fn fork_root(
    program: &Path,
    (state, parent): (&Path, &SessionImage),
    count: usize,
    created: &mut Created,
) -> io::Result<Vec<SessionImage>> {
    let members = std::iter::repeat_with(|| random().map(|member| RootId { member, ..parent.root }));
    let members: Vec<RootId> = members.take(count).collect::<Result<_, _>>()?;
    let chore = CopyRoot { state: state.into(), parent: parent.clone(), members };
    let Copy { layers, files, bytes, restless } = parent.users.have_done(program, &chore)??;
    created.copied.files += files;
    created.copied.bytes += bytes;
    created.restless.extend(restless.into_iter().map(|path| Path::new("/").join(path)));
    Ok(chore.members.into_iter().map(|root| parent.forked(root, layers.clone())).collect())
}

#[derive(Serialize, Deserialize)]
pub(super) struct CopyRoot {
    state: PathBuf,
    parent: SessionImage,
    members: Vec<RootId>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Copy {
    layers: Vec<Layer>,
    files: u64,
    bytes: u64,
    restless: Vec<OsString>,
}

impl Chore for CopyRoot {
    const NAME: &str = "stockade-copy-root";
    type Outcome = Result<Copy, Failure>;

    fn run(self) -> Self::Outcome {
        let Self { state, parent, members } = self;
        let store = LayerStore::lock(&Dir::existing(&parent.root.family_folder(&state))?)?;
        let upper = parent.root.folder(&state).join("upper");
        let manifest = Manifest::load(&manifest_of(&upper))?.filter(|known| store.has_all(&known.layers));
        let source = Source { folder: &upper, is_upper: true, hidden: Default::default() };
        let captured =
            store.capture(&source, manifest.unwrap_or(Manifest::on(parent.inherited)), &|_| true)?;
        let layers = captured.manifest.layers.clone();
        members.into_iter().try_for_each(|member| add_member(&state, member, &layers))?;
        // Without it the next fork only copies more.
        let _ = captured.manifest.save(&manifest_of(&upper));
        store.dir().sync()?;
        let restless = captured.restless.into_iter().map(Into::into).collect();
        Ok(Copy { layers, files: captured.copied.files, bytes: captured.copied.bytes, restless })
    }
}
