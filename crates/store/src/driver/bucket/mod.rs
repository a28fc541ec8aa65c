//! A tenant in an S3 bucket. There are no locks, so the index is replaced by conditional puts.

mod client;
mod endpoint;
mod objects;
mod runtime;
mod send_queues;
mod stall;
mod transfer;

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::time::{Duration, Instant, SystemTime};

use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::signer::{Method, SignedUrlOptions, Signer};
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use stockade_blobs::Hash;
use stockade_policy::Refusal;

use super::interface::{Driver, Presigner, Received, Rewrite, random, unconfirmed};
use crate::index::{Blob, Index};
use crate::objects::Objects;
use client::BucketClient;
use runtime::Runtime;
use transfer::Transport;

/// An object that the index has never named may be a running writer's, until it is this old.
const ORPHAN_AGE: Duration = Duration::from_secs(8 * 86_400);
const CONTENTION_PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Bucket {
    transport: Transport,
}

impl Bucket {
    /// Sends nothing. An error says what to fix.
    pub fn new(name: &str, root: &str, variables: &BTreeMap<String, String>) -> Result<Self, String> {
        let (client, runtime) =
            (BucketClient::new(name, variables)?, Runtime::new().map_err(|error| error.to_string())?);
        let root =
            Key::parse(root).map_err(|error| format!("the prefix in store.url is unusable: {error}"))?;
        Ok(Self { transport: Transport::new(client, runtime, root) })
    }

    fn key(&self, folder: &str, name: &str) -> Key {
        self.transport.root.clone().join(folder).join(name)
    }

    fn blob_key(&self, blob: Blob) -> Key {
        self.key("blobs", &format!("{:08x}-{}", blob.upload.unwrap_or_default(), blob.sha256))
    }

    fn index_key(&self) -> Key {
        self.transport.root.clone().join("index.json")
    }

    fn inbox_key(&self, inbox: Hash) -> Key {
        self.key("uploads", &inbox.to_string())
    }

    fn delete(&self, key: &Key) -> io::Result<()> {
        Ok(found(self.transport.runtime.wait(self.transport.client()?.delete(key))).map(drop)?)
    }

    fn fetch_index(&self) -> io::Result<Option<(Vec<u8>, UpdateVersion)>> {
        let client = self.transport.client()?;
        let fetch = async {
            let object = client.get(&self.index_key()).await?;
            let version = UpdateVersion { e_tag: object.meta.e_tag.clone(), version: None };
            Ok::<_, Error>((object.bytes().await?.into(), version))
        };
        match self.transport.runtime.wait(fetch) {
            Err(error) if error.to_string().contains("NoSuchBucket") => {
                Err(io::Error::other("the bucket does not exist"))
            }
            fetched => Ok(found(fetched)?),
        }
    }

    /// Returns whether the condition held.
    fn put_if(&self, key: &Key, bytes: Vec<u8>, condition: PutMode) -> io::Result<bool> {
        match self.transport.runtime.wait(self.transport.client()?.put_opts(
            key,
            bytes.into(),
            condition.into(),
        )) {
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
            put => Ok(put.map(|_| true)?),
        }
    }

    /// A server that ignored conditions would lose records without a sign.
    fn check_conditions(&self) -> io::Result<()> {
        let key = self.inbox_key(Hash::of(&random()?.to_le_bytes()));
        let stale = UpdateVersion { e_tag: Some(format!("\"{:032}\"", 0)), version: None };
        self.put_if(&key, vec![0], PutMode::Create)?;
        let are_ignored = self.put_if(&key, vec![0], PutMode::Create)?
            || self.put_if(&key, vec![0], PutMode::Update(stale))?;
        self.delete(&key)?;
        match are_ignored {
            true => Err(io::Error::other("the server ignores conditional puts, which keep writers apart")),
            false => Ok(()),
        }
    }

    /// Others may keep objects under the same prefix, and those are left out.
    fn list(&self, folder: &str) -> io::Result<Vec<ObjectMeta>> {
        let mut objects: Vec<ObjectMeta> = self.transport.runtime.wait(
            self.transport.client()?.list(Some(&self.transport.root.clone().join(folder))).try_collect(),
        )?;
        objects.retain(|object| {
            let name = object.location.filename().unwrap_or_default();
            let (upload, hash) = name.split_once('-').unwrap_or(("00000000", name));
            let is_ours =
                upload.len() == 8 && u32::from_str_radix(upload, 16).is_ok() && hash.parse::<Hash>().is_ok();
            is_ours && object.location == self.key(folder, name)
        });
        Ok(objects)
    }
}

impl Driver for Bucket {
    fn read_index(&self) -> io::Result<Option<Vec<u8>>> {
        Ok(self.fetch_index()?.map(|(bytes, _)| bytes))
    }

    fn update_index(&self, rewrite: Rewrite<'_>) -> io::Result<Result<(), Refusal>> {
        let (deadline, mut most_ms) = (Instant::now() + CONTENTION_PATIENCE, 10);
        while Instant::now() < deadline {
            let (old, version) = self.fetch_index()?.unzip();
            let bytes = match rewrite(old.as_deref()) {
                Ok(Some(bytes)) => bytes,
                unchanged => return Ok(unchanged.map(drop)),
            };
            if version.is_none() {
                self.check_conditions()?;
            }
            match self.put_if(&self.index_key(), bytes, version.map_or(PutMode::Create, PutMode::Update)) {
                Ok(true) => return Ok(Ok(())),
                Ok(false) => {}
                // It may be only the answer that was lost.
                Err(error) => {
                    return match self.read_index() {
                        Ok(now) if matches!(rewrite(now.as_deref()), Ok(None)) => Ok(Ok(())),
                        Ok(_) => Err(error),
                        Err(_) => Ok(Err(unconfirmed("the server did not answer", &error))),
                    };
                }
            }
            std::thread::sleep(Duration::from_millis((random()? % most_ms).into()));
            most_ms = (most_ms * 2).min(1000);
        }
        Err(io::Error::other("other writers have kept its index busy for two minutes"))
    }

    fn has_blobs(&self) -> io::Result<bool> {
        Ok(!self.list("blobs")?.is_empty())
    }

    fn begin_writing(&self) -> io::Result<Option<File>> {
        Ok(None)
    }

    fn add(&self, content: &mut dyn Read, size: u64, hash: Option<Hash>) -> io::Result<Blob> {
        let blob = Blob { sha256: hash.ok_or(io::ErrorKind::InvalidInput)?, size, upload: Some(random()?) };
        self.transport.upload(&self.blob_key(blob), content, blob).map(|()| blob)
    }

    fn settle(&self, _: &[Blob]) -> io::Result<()> {
        Ok(())
    }

    fn open(&self, blob: Blob) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.transport.download(self.blob_key(blob), blob.size, None)))
    }

    fn sweep(&self) -> io::Result<Result<u64, Refusal>> {
        // Listed first, so that an upload which the index gains meanwhile is not taken for an orphan.
        let (mut objects, blobs, bytes) = (self.list("uploads")?, self.list("blobs")?, self.read_index()?);
        // An index that is missing may be about to be restored.
        objects.extend(blobs.into_iter().filter(|_| bytes.is_some()));
        let index = match Index::parse(bytes.as_deref()) {
            Ok(index) => index,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let needed: HashSet<Key> = index.blobs().map(|blob| self.blob_key(blob)).collect();
        let released: HashSet<Key> = index.released.iter().map(|blob| self.blob_key(*blob)).collect();
        let is_old = |object: &ObjectMeta| {
            SystemTime::from(object.last_modified).elapsed().is_ok_and(|age| age > ORPHAN_AGE)
        };
        let garbage: Vec<ObjectMeta> = objects
            .into_iter()
            .filter(|object| !needed.contains(&object.location))
            .filter(|object| released.contains(&object.location) || is_old(object))
            .chain(self.spent_objects()?)
            .collect();
        let client = self.transport.client()?;
        let deletions = futures_util::stream::iter(&garbage)
            .map(async |object| found(client.delete(&object.location).await).map(drop));
        self.transport.runtime.wait(deletions.buffer_unordered(16).try_collect::<()>())?;

        let id = random()?;
        let forgotten = self.update_index(&mut |bytes| {
            let mut index = Index::parse(bytes)?;
            let before = index.released.len();
            index.released.retain(|blob| !released.contains(&self.blob_key(*blob)));
            Ok((index.released.len() < before).then(|| index.written_by(id).ok()).flatten())
        })?;
        Ok(forgotten.map(|()| garbage.iter().map(|object| object.size).sum()))
    }

    fn objects(&self) -> Option<&dyn Objects> {
        Some(self)
    }

    fn links(&self) -> Option<&dyn Presigner> {
        Some(self)
    }
}

impl Presigner for Bucket {
    fn sign_download(&self, blob: Blob, life: Duration, query: [(&str, &str); 2]) -> io::Result<String> {
        let (key, options) = (self.blob_key(blob), SignedUrlOptions::new().with_query(query));
        Ok(self
            .transport
            .runtime
            .wait(self.transport.client()?.signed_url_opts(Method::GET, &key, life, &options))?
            .into())
    }

    fn sign_upload(&self, inbox: Hash, life: Duration) -> io::Result<String> {
        Ok(self
            .transport
            .runtime
            .wait(self.transport.client()?.signed_url(Method::PUT, &self.inbox_key(inbox), life))?
            .into())
    }

    fn describe_inbox(&self, inbox: Hash) -> io::Result<Option<Received>> {
        let object =
            found(self.transport.runtime.wait(self.transport.client()?.head(&self.inbox_key(inbox))))?;
        Ok(object.map(|object| Received { size: object.size, e_tag: object.e_tag }))
    }

    fn open_inbox(&self, inbox: Hash, received: Received) -> Box<dyn Read + '_> {
        Box::new(self.transport.download(self.inbox_key(inbox), received.size, received.e_tag))
    }

    fn empty_inbox(&self, inbox: Hash) -> io::Result<()> {
        self.delete(&self.inbox_key(inbox))
    }
}

fn found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
