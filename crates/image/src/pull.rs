//! Brings what is missing of an image into the store. Blobs are fetched side by side, and each layer is unpacked as
//! soon as it and those below it are there.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;

use stockade_blobs::Hash;
use stockade_disk::Stack;
use stockade_sandbox::Users;

use crate::chores::have_done;
use crate::error::{Error, Result};
use crate::layer::{Size, Unpack, verify};
use crate::oci::{Descriptor, Digest};
use crate::progress::Progress;
use crate::source::{Description, Intake, Source};
use crate::store::{self, Draft, FILES, Image, LAYER_FILE, Layer, Naming, Unpacked};

const FETCHES_AT_ONCE: usize = 4;

pub(crate) struct Pull<'a> {
    pub draft: &'a Draft<'a>,
    pub users: Users,
    pub progress: &'a Progress,
}

/// A blob that the store lacks, and in the end whether it has come.
struct Wanted<'a> {
    blob: &'a Descriptor,
    outcome: OnceLock<Result<()>>,
}

impl Pull<'_> {
    /// Stores a new image under a name. With no source, its layers' blobs are in the store.
    pub fn store(&self, new: &Description, source: Option<&dyn Source>, naming: &Naming) -> Result<()> {
        let Description { image, manifest, config } = new;
        self.draft.pin(image, &self.draft.store.hold()?)?;
        let layers = match source {
            Some(source) => self.fetch_and_unpack(image, source),
            None => self.unpack_all(image, &[]),
        }?;
        for (blob, content) in [(&image.config, config), (&image.manifest, manifest)] {
            if self.draft.store.read_blob(blob).is_err() {
                let file = self.draft.path(blob.digest.hex());
                fs::write(&file, content)?;
                self.draft.keep_blob(&file, blob.digest)?;
            }
        }
        self.progress.check()?;
        self.draft.publish(image, self.users, &layers, Some(naming))
    }

    /// For a stored image that is pinned, and was unpacked for other users.
    pub fn unpack_again(&self, image: &Image) -> Result<()> {
        self.draft.publish(image, self.users, &self.unpack_all(image, &[])?, None)
    }

    fn fetch_and_unpack(&self, image: &Image, source: &dyn Source) -> Result<Vec<(PathBuf, Digest)>> {
        let mut seen = HashSet::new();
        let wanted: Vec<Wanted> = (image.layers.iter().map(|layer| &layer.blob))
            .filter(|blob| seen.insert(blob.digest) && !self.draft.store.has_blob(blob))
            .map(|blob| Wanted { blob, outcome: OnceLock::new() })
            .collect();
        self.progress.bytes.plan(wanted.iter().map(|wanted| wanted.blob.size).sum());
        let queue = Mutex::new(wanted.iter());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let stop = |error: &Error| self.progress.stop(error.clone());
        let fetch_in_turn = || {
            while let Some(Wanted { blob, outcome }) = next() {
                outcome.get_or_init(|| self.fetch(source, blob).inspect_err(stop));
            }
        };
        thread::scope(|scope| {
            (0..wanted.len().min(FETCHES_AT_ONCE))
                .try_for_each(|_| thread::Builder::new().spawn_scoped(scope, fetch_in_turn).map(drop))
                .map_err(Error::from)
                .and_then(|()| self.unpack_all(image, &wanted))
                .inspect_err(stop)
        })
    }

    fn fetch(&self, source: &dyn Source, blob: &Descriptor) -> Result<()> {
        self.progress.check()?;
        let file = self.draft.path(blob.digest.hex());
        Intake::fetch(source, blob, &mut File::create(&file)?, self.progress)?;
        self.draft.keep_blob(&file, blob.digest)
    }

    /// Returns the folders that are new, with their chain ids.
    fn unpack_all(&self, image: &Image, wanted: &[Wanted]) -> Result<Vec<(PathBuf, Digest)>> {
        let store = self.draft.store;
        let (mut below, mut total, mut new) = (Stack::default(), Size::default(), Vec::new());
        self.progress.layers.plan(image.layers.len() as u64);
        for (number, (layer, chain)) in (1..).zip(image.layers.iter().zip(image.chains())) {
            let arrival = wanted.iter().find(|wanted| wanted.blob.digest == layer.blob.digest);
            arrival.map_or(Ok(()), |wanted| wanted.outcome.wait().clone())?;
            self.progress.check()?;
            let stored = store.unpacked(self.users, chain)?;
            let folder = match stored {
                Some(_) => store.layer_path(self.users, chain),
                None => self.draft.path(number.to_string()),
            };
            let size = match stored {
                Some(Unpacked { blob, size }) if blob == layer.blob.digest => Ok(size),
                // The same files in another blob, which an export will hand on.
                Some(Unpacked { size, .. }) => {
                    verify(&store.blob_path(layer.blob.digest), layer.diff_id, self.draft.stop_file())
                        .map(|()| size)
                }
                None => {
                    new.push((folder.clone(), chain));
                    self.unpack(layer, &folder, &below, total)
                }
            };
            let part = format!("layer {number} of {}", image.layers.len());
            total = total.plus(size.map_err(|error| self.blame(layer, error).within(&part))?);
            below.0.insert(0, folder.join(FILES));
            self.progress.layers.advance(1);
        }
        Ok(new)
    }

    fn unpack(&self, layer: &Layer, folder: &Path, below: &Stack, size_below: Size) -> Result<Size> {
        let chore = Unpack {
            blob: self.draft.store.blob_path(layer.blob.digest),
            diff_id: layer.diff_id,
            into: folder.join(FILES),
            below: below.clone(),
            size_below,
            has_real_users: self.users.are_real(),
            stop_file: self.draft.stop_file(),
        };
        fs::create_dir(folder)?;
        let size = have_done(self.users, &self.draft.store.program, &chore)?;
        store::write(&folder.join(LAYER_FILE), &Unpacked { blob: layer.blob.digest, size })?;
        Ok(size)
    }

    /// A blob that has decayed in the store is removed, so that the next pull fetches it.
    fn blame(&self, layer: &Layer, error: Error) -> Error {
        let path = self.draft.store.blob_path(layer.blob.digest);
        let is_intact =
            || File::open(&path).and_then(Hash::of_reader).is_ok_and(|its| its.0 == layer.blob.digest.0);
        if !matches!(error, Error::Corrupt(_)) || is_intact() {
            return error;
        }
        let _ = fs::remove_file(&path);
        Error::Corrupt("its stored copy had changed, and is now removed".into())
    }
}
