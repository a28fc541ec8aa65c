//! One run's way to the bucket. Contents are named by their hashes, and what has been fetched once is kept on this machine.

use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{CWD, OFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use stockade_api::{ErrorCode, Refusal};
use stockade_blobs::{Blobs, Hash, Hashing};
use stockade_toolbox::store::{OPEN_RUNS, Objects, Store};

use crate::ledger::RunId;

/// A SHA-256 and a size.
pub type ObjectId = (Hash, u64);

const FORMAT: u32 = 1;
/// Of a value that is read into memory, such as the list of a workspace's files.
const MAX_VALUE_BYTES: u64 = 1 << 30;
const SIDE_BY_SIDE: usize = 16;

/// What is done about a bucket that fails.
pub(crate) trait Outage: Send + Sync {
    /// It may wait. Returns whether to try again.
    fn goes_on(&self, cause: &Refusal) -> bool;

    fn has_ended(&self);
}

#[derive(Clone)]
pub(crate) struct Exchange {
    store: Arc<Store>,
    pub cache: Blobs,
    generation: String,
    workflow: String,
    outage: Option<Arc<dyn Outage>>,
}

impl Exchange {
    pub fn new(store: Arc<Store>, cache: Blobs, generation: &str, workflow: &str) -> Self {
        Self { store, cache, generation: generation.into(), workflow: workflow.into(), outage: None }
    }

    pub fn of(store: Arc<Store>, cache: Blobs, run: &RunId) -> Self {
        Self::new(store, cache, &run.generation, &run.workflow)
    }

    pub fn waiting_out(self, outage: Arc<dyn Outage>) -> Self {
        Self { outage: Some(outage), ..self }
    }

    pub fn put_value(&self, value: &impl Serialize) -> Result<ObjectId, Refusal> {
        let bytes = serde_json::to_vec(&(FORMAT, value)).map_err(|error| on_this_machine(error.into()))?;
        let id = (Hash::of(&bytes), bytes.len() as u64);
        if id.1 > MAX_VALUE_BYTES {
            return Err(Refusal::new(ErrorCode::TooLarge, "A record of the run is over 1 GiB."));
        }
        self.cache.put_bytes(&bytes).map_err(on_this_machine)?;
        self.attempt(|objects| objects.put(&self.content_key(id), &mut &bytes[..], id)).map(|()| id)
    }

    pub fn value<T: DeserializeOwned>(&self, id: ObjectId) -> Result<T, Refusal> {
        let unfit = || {
            let message = format!(
                "The run's record {} is damaged, or from another version of Stockade. All machines need the same.",
                id.0
            );
            Refusal::new(ErrorCode::CorruptRecord, message)
        };
        if id.1 > MAX_VALUE_BYTES {
            return Err(unfit());
        }
        self.fetch(&[id])?;
        let bytes = self.cached(id.0, |content| {
            let mut bytes = Vec::new();
            content.read_to_end(&mut bytes).map(|_| bytes)
        })?;
        match serde_json::from_slice(&bytes) {
            Ok((FORMAT, value)) => Ok(value),
            _ => Err(unfit()),
        }
    }

    /// Reads what has been fetched. A copy that turns out to be damaged is forgotten.
    pub fn cached<T>(
        &self,
        hash: Hash,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T, Refusal> {
        self.cache.open(hash).and_then(|mut content| read(&mut content)).map_err(|error| {
            if error.kind() == io::ErrorKind::InvalidData {
                // If it stays, the next read fails in the same way.
                let _ = std::fs::remove_file(self.cache.path(hash));
            }
            on_this_machine(error)
        })
    }

    /// Brings those that the cache lacks, and returns them.
    pub fn fetch(&self, ids: &[ObjectId]) -> Result<Vec<ObjectId>, Refusal> {
        let mut lacking: Vec<ObjectId> =
            ids.iter().filter(|(hash, size)| !self.cache.has(*hash, *size)).copied().collect();
        lacking.sort_unstable();
        lacking.dedup();
        side_by_side(&lacking, |&id| {
            self.attempt(|objects| {
                let content = Hashing::verifying(objects.open(&self.content_key(id), id.1), id.0);
                self.cache.add(|draft| stockade_blobs::copy(content, draft).map(|_| id)).map(drop)
            })
        })?;
        Ok(lacking)
    }

    /// Sends those that the bucket lacks.
    pub fn upload(&self, files: &[(ObjectId, impl AsRef<Path> + Sync)]) -> Result<(), Refusal> {
        let mut distinct = Vec::from_iter(files);
        distinct.sort_unstable_by_key(|(id, _)| *id);
        distinct.dedup_by_key(|(id, _)| *id);
        side_by_side(&distinct, |(id, path)| {
            let (key, open) =
                (self.content_key(*id), || stockade_disk::open_file(CWD, path.as_ref(), OFlags::RDONLY));
            self.attempt(
                |objects| if objects.has(&key)? { Ok(()) } else { objects.put(&key, &mut open()?.0, *id) },
            )
        })
    }

    /// A small object of this run's, whose name says all that there is to say.
    pub fn mark(&self, folder: &str, name: &str) -> Result<(), Refusal> {
        self.put_mark(&format!("{}/{name}", self.run_key(folder)))
    }

    pub fn marks(&self, folder: &str) -> Result<Vec<String>, Refusal> {
        self.attempt(|objects| objects.list(&self.run_key(folder)))
    }

    /// While it is open, `gc` spares the run's generation.
    pub fn set_open(&self, is_open: bool) -> Result<(), Refusal> {
        let key = format!("{}/{OPEN_RUNS}/{}", self.generation, self.workflow);
        if is_open { self.put_mark(&key) } else { self.attempt(|objects| objects.remove(&key)) }
    }

    fn put_mark(&self, key: &str) -> Result<(), Refusal> {
        let bytes = &b"\n"[..];
        self.attempt(|objects| objects.put(key, &mut &*bytes, (Hash::of(bytes), bytes.len() as u64)))
    }

    fn content_key(&self, (hash, _): ObjectId) -> String {
        format!("{}/content/{hash}", self.generation)
    }

    fn run_key(&self, rest: &str) -> String {
        format!("{}/runs/{}/{rest}", self.generation, self.workflow)
    }

    fn attempt<T>(&self, action: impl Fn(&dyn Objects) -> io::Result<T>) -> Result<T, Refusal> {
        let (objects, address) = (self.store.objects()?, self.store.address());
        let mut met = None::<&Arc<dyn Outage>>;
        loop {
            let refusal = match action(objects) {
                Ok(done) => {
                    met.inspect(|outage| outage.has_ended());
                    return Ok(done);
                }
                Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                    return Err(on_this_machine(error));
                }
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) =>
                {
                    let message = format!(
                        "The store {address} lacks a part of the run, or has it damaged. All machines need the same \
                         store.url and store.tenant."
                    );
                    return Err(Refusal::new(ErrorCode::CorruptRecord, message));
                }
                Err(error) => self.store.failure(error),
            };
            met = self.outage.as_ref();
            if !met.is_some_and(|outage| outage.goes_on(&refusal)) {
                return Err(refusal);
            }
        }
    }
}

pub(crate) fn on_this_machine(error: io::Error) -> Refusal {
    Refusal::new(
        ErrorCode::FileSystem,
        format!("The run's files cannot be handled on this machine: {error}."),
    )
}

/// It gives up at the first failure.
fn side_by_side<T: Sync>(
    all: &[T],
    action: impl Fn(&T) -> Result<(), Refusal> + Sync,
) -> Result<(), Refusal> {
    let left = Mutex::new(Ok(all.iter()));
    let state = || left.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        while let Some(next) = { state().as_mut().ok().and_then(Iterator::next) } {
            action(next).unwrap_or_else(|refusal| *state() = Err(refusal));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..all.len().min(SIDE_BY_SIDE) {
            // With fewer threads it only takes longer.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    left.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}
