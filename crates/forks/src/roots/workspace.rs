//! A session with no workspace on the host. It works in the image's working folder, as a fork of that.
//!
//! The folder is copied into a layer once for each image, since the user has to own all of a workspace.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use stockade_blobs::Hash;
use stockade_disk::{self as disk, Item, Stack};
use stockade_journal::fork::manifest_of;
use stockade_journal::{Fork, Layer, Session, SessionImage, Terms};
use stockade_sandbox::chores::Chore;

use super::Failure;
use crate::create::add_sessions;
use crate::layers::{Attributes, LayerStore, Manifest, about};

/// `folder` holds no link of the image's. `unused` is the session's folder so far, which is replaced.
pub fn create_without_workspace(
    program: &Path,
    (store, unused): (&LayerStore, &Session),
    mut image: SessionImage,
    folder: &Path,
) -> io::Result<()> {
    let name = Hash::of(image.image.id.as_bytes()).to_string();
    let manifest = manifest_of(&store.dir().path().join(&name[..16]));
    let layer = match Manifest::layers_of(&manifest)?[..] {
        [layer] if store.has_all(&[layer]) => layer,
        _ => {
            let layer = copy(program, store, (unused.state_path(), &image), folder)?;
            unused.or_log("save what has been copied", Manifest::on(vec![layer]).save(&manifest));
            layer
        }
    };
    image.workspace_copy = Some(layer);
    let fork = Fork::new(0, String::new(), vec![(folder.into(), vec![layer])], Vec::new());
    let terms = Terms::read(&unused.dir).map_err(io::Error::other)?;
    add_sessions(store, unused, &[(&unused.name, terms)], fork, &[], &[image])
}

fn copy(
    program: &Path,
    store: &LayerStore,
    (state, image): (&Path, &SessionImage),
    folder: &Path,
) -> io::Result<Layer> {
    let draft = store.draft()?;
    let within = folder.strip_prefix("/").map_err(io::Error::other)?.into();
    let chore = CopyFolder { root: image.stack(state), within, to: draft.path.clone() };
    let bytes = image.users.have_done(program, &chore)??;
    store.finish(draft, bytes, (bytes == 0).then(Vec::new))
}

#[derive(Serialize, Deserialize)]
pub(super) struct CopyFolder {
    root: Stack,
    within: PathBuf,
    to: PathBuf,
}

impl Chore for CopyFolder {
    const NAME: &str = "stockade-copy-folder";
    /// About how much space it takes.
    type Outcome = Result<u64, Failure>;

    fn run(self) -> Self::Outcome {
        let Some(top) = self.root.find(&self.within)?.filter(|top| !top.folder.0.is_empty()) else {
            return Ok(rustix::fs::chmod(&self.to, 0o755.into()).map(|()| 0).map_err(io::Error::from)?);
        };
        let (mut pending, mut folders, mut bytes) = (vec![(top, self.to)], Vec::new(), 0);
        let mut copies = HashMap::new();
        while let Some((folder, copy)) = pending.pop() {
            for name in folder.folder.names()?.into_keys() {
                let (Some(item), place) = (folder.folder.item(&name)?, copy.join(&name)) else { continue };
                bytes += 4096 + item.stat.st_size as u64;
                if item.folder.0.is_empty() {
                    about(&item.path, copy_file(&item, &place, &mut copies))?;
                } else {
                    DirBuilder::new().mode(0o700).create(&place)?;
                    pending.push((item, place));
                }
            }
            folders.push((folder, copy));
        }
        for (folder, copy) in folders.iter().rev() {
            Attributes::of(&folder.stat).for_root().give_folder(copy, &folder.path)?;
        }
        Ok(bytes)
    }
}

/// What is root's already only gets another name. `copies` has the others by their inodes.
fn copy_file(item: &Item, place: &Path, copies: &mut HashMap<u64, PathBuf>) -> io::Result<()> {
    let is_roots = (item.stat.st_uid, item.stat.st_gid) == (0, 0);
    let same = is_roots.then_some(&item.path).or(copies.get(&item.stat.st_ino));
    if same.is_some_and(|same| fs::hard_link(same, place).is_ok()) {
        return Ok(());
    }
    copies.insert(item.stat.st_ino, place.into());
    let attributes = Attributes::of(&item.stat).for_root();
    match disk::kind(&item.stat) {
        FileType::Symlink => std::os::unix::fs::symlink(item.path.read_link()?, place)
            .and_then(|()| attributes.give_link(place)),
        FileType::RegularFile => {
            fs::copy(&item.path, place).and_then(|_| attributes.give(File::open(place)?))
        }
        _ => Ok(rustix::fs::mkfifoat(rustix::fs::CWD, place, (item.stat.st_mode & 0o777).into())?),
    }
}
