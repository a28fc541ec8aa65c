//! A tenant's plain objects, below `flows/`.

use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt};
use stockade_blobs::Hash;

use super::{Bucket, found};
use crate::index::Blob;
use crate::objects::{OPEN_RUNS, Objects, generation_at};

const FLOWS: &str = "flows";
/// After its month has ended.
const KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);

impl Bucket {
    fn object_key(&self, key: &str) -> Key {
        key.split('/').fold(self.transport.root.clone().join(FLOWS), Key::join)
    }

    fn all_below(&self, folder: &Key) -> io::Result<Vec<ObjectMeta>> {
        Ok(self.transport.runtime.wait(self.transport.client()?.list(Some(folder)).try_collect())?)
    }

    /// All objects of the past generations that no run needs.
    pub(super) fn spent_objects(&self) -> io::Result<Vec<ObjectMeta>> {
        let (top, oldest_kept) =
            (self.transport.root.clone().join(FLOWS), generation_at(SystemTime::now() - KEPT_FOR));
        let listed = self.transport.runtime.wait(self.transport.client()?.list_with_delimiter(Some(&top)))?;
        let mut spent = Vec::new();
        for folder in listed.common_prefixes {
            let name = folder.filename().unwrap_or_default();
            let is_generation = humantime::parse_rfc3339(&format!("{name}-01T00:00:00Z")).is_ok();
            if is_generation
                && *name < *oldest_kept
                && self.all_below(&folder.clone().join(OPEN_RUNS))?.is_empty()
            {
                spent.extend(self.all_below(&folder)?);
            }
        }
        Ok(spent)
    }
}

impl Objects for Bucket {
    fn has(&self, key: &str) -> io::Result<bool> {
        let head: Result<_, Error> =
            self.transport.runtime.wait(self.transport.client()?.head(&self.object_key(key)));
        Ok(found(head)?.is_some())
    }

    fn put(&self, key: &str, content: &mut dyn Read, (sha256, size): (Hash, u64)) -> io::Result<()> {
        self.transport.upload(&self.object_key(key), content, Blob { sha256, size, upload: None })
    }

    fn open(&self, key: &str, size: u64) -> Box<dyn Read + '_> {
        Box::new(self.transport.download(self.object_key(key), size, None))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let named = |object: ObjectMeta| object.location.filename().map(String::from);
        Ok(self.all_below(&self.object_key(folder))?.into_iter().filter_map(named).collect())
    }

    fn remove(&self, key: &str) -> io::Result<()> {
        self.delete(&self.object_key(key))
    }
}
