//! Keeps stacks short, by making several layers one. Their files are linked, and not copied.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use stockade_disk::stack::{is_opaque, lstat, make_opaque, make_whiteout};
use stockade_disk::{self as disk, Item, Stack};
use stockade_journal::Layer;

use super::{Attributes, LayerStore, about};

/// Each one slows down every look for a name that is missing.
const MAX_LAYERS: usize = 32;
/// Layers that weigh this much may have replaced a good deal below them, whose space is worth getting back.
const HEAVY: u64 = 256 << 20;

impl LayerStore {
    /// Layers that show the same. A layer is taken in only by others that weigh as much, so each file seldom is.
    pub(crate) fn shorten(&self, layers: Vec<Layer>) -> io::Result<Vec<Layer>> {
        let (mut above, mut count) = (0, 0);
        for (at, weight) in layers.iter().map(|&layer| self.weight(layer)).enumerate() {
            if at > 0 && weight <= above && (layers.len() > MAX_LAYERS || weight >= HEAVY) {
                count = at + 1;
            }
            above += weight;
        }
        if count == 0 {
            return Ok(layers);
        }
        Ok([self.squash(&layers[..count])?, layers[count..].into()].concat())
    }

    /// Returns one layer, or two: the kernel lists the whiteouts in a folder that only one layer has, so the second
    /// has those folders again.
    fn squash(&self, layers: &[Layer]) -> io::Result<Vec<Layer>> {
        let [all, twins] = [self.draft()?, self.draft()?];
        let mut squash = Squash { all: &all.path, twins: &twins.path, bytes: 0, has_twins: false };
        let top = self.stack(layers).find(Path::new(""))?.ok_or(io::ErrorKind::NotFound)?;
        squash.folder(Path::new(""), &top, false)?;
        let Squash { bytes, has_twins, .. } = squash;
        let twins = has_twins.then(|| self.finish(twins, 0, Some(Vec::new()))).transpose()?;
        Ok([self.finish(all, bytes, None)?].into_iter().chain(twins).collect())
    }
}

struct Squash<'a> {
    all: &'a Path,
    twins: &'a Path,
    bytes: u64,
    has_twins: bool,
}

impl Squash<'_> {
    /// Nothing that lies below these layers shows in a folder that `is_closed`.
    fn folder(&mut self, path: &Path, item: &Item, is_closed: bool) -> io::Result<()> {
        for name in item.folder.names()?.into_keys() {
            let (inner, place) = (path.join(&name), self.all.join(path).join(&name));
            self.bytes += 4096;
            match item.folder.item(&name)? {
                None if is_closed => {}
                None => {
                    make_whiteout(&place)?;
                    DirBuilder::new().recursive(true).mode(0o700).create(self.twins.join(path))?;
                    self.has_twins = true;
                }
                Some(file) if file.folder.0.is_empty() => {
                    self.bytes += file.stat.st_size as u64;
                    about(&file.path, fs::hard_link(&file.path, place))?
                }
                Some(folder) => {
                    let closes = !is_closed && hides_all_below(&item.folder, &name, &folder.folder.0)?;
                    DirBuilder::new().mode(0o700).create(&place)?;
                    closes.then(|| make_opaque(&place)).transpose()?;
                    self.folder(&inner, &folder, is_closed || closes)?;
                }
            }
        }
        Attributes::of(&item.stat).give_folder(&disk::below(self.all.into(), path), &item.path)
    }
}

/// Whether the folder `name`, which is made of `merged`, ends in an opaque one or at something else of that name.
fn hides_all_below(around: &Stack, name: &Path, merged: &[PathBuf]) -> io::Result<bool> {
    for path in around.0.iter().map(|layer| layer.join(name)) {
        if if merged.contains(&path) { is_opaque(&path)? } else { lstat(&path)?.is_some() } {
            return Ok(true);
        }
    }
    Ok(false)
}
