//! The public handle.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use stockade_blobs::Hashing;
use stockade_policy::{ErrorCode, Refusal, StoreConfig};

use crate::access::{StoreAccess, local_failure, missing};
use crate::index::{Maker, StoredFile};
use crate::links::{self, Expected, Link};
use crate::location::Location;
use crate::objects::Objects;
use crate::path::StorePath;
use crate::progress::Transfer;
use crate::site::Site;
use crate::storage::{Synced, pull, push};
use crate::upload::{put_open, spool};

/// The last this many bytes of a file are written only once its hash has been checked.
const HELD_BACK: u64 = 1 << 20;

/// One workspace's files in the store. Calls block, and it can be shared between threads.
pub struct Store {
    access: StoreAccess,
}

impl Store {
    #[doc(hidden)]
    pub fn open(config: StoreConfig, site: Site) -> Result<Self, Refusal> {
        let user = ["USER", "LOGNAME"].iter().find_map(|name| site.variables.get(*name).cloned());
        let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        let location = Location::find(&config, &site)?;
        let (maker, listener) = (Maker::User { user }, Box::new(|_| {}));
        Ok(Self { access: StoreAccess { config, site, location, maker, listener } })
    }

    /// Stamps what is stored from now on with `maker`, in place of the user.
    #[must_use]
    pub fn made_by(self, maker: Maker) -> Self {
        Self { access: StoreAccess { maker, ..self.access } }
    }

    /// Calls `listener` as bytes move, from any thread.
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(Transfer) + Send + Sync + 'static) -> Self {
        Self { access: StoreAccess { listener: Box::new(listener), ..self.access } }
    }

    /// The name under which the workspace's files are kept.
    pub fn workspace_name(&self) -> &str {
        &self.access.location.workspace
    }

    /// The names of all the tenant's workspaces that hold files, and so use its quota.
    pub fn workspace_names(&self) -> Result<Vec<String>, Refusal> {
        Ok(self.access.index()?.workspaces().cloned().collect())
    }

    /// Writes a file's bytes. If they are corrupt it fails, and never writes the last of them.
    pub fn get(&self, path: &str, mut to: impl Write) -> Result<StoredFile, Refusal> {
        let (path, record) = self.access.record(path)?;
        let (blob, meter) = (record.blob, self.access.meter(record.blob.size));
        let unreadable = |error| self.access.unreadable(&path, error);
        let content = self.access.driver().open(blob).map_err(unreadable)?;
        let mut content = Hashing::verifying(meter.watch(content), blob.sha256);
        let (mut held, mut next) = (Vec::new(), Vec::new());
        loop {
            next.clear();
            (&mut content).take(HELD_BACK).read_to_end(&mut next).map_err(unreadable)?;
            let written = to.write_all(&held).and_then(|()| to.flush());
            written.map_err(|error| local_failure(format_args!("{path} cannot be written out"), error))?;
            if next.is_empty() {
                return Ok(record.at(&path));
            }
            std::mem::swap(&mut held, &mut next);
        }
    }

    /// The files whose paths start with `prefix`, in order.
    pub fn list(&self, prefix: &str) -> Result<Vec<StoredFile>, Refusal> {
        let records =
            self.access.records()?.into_iter().filter(|(path, _)| path.as_str().starts_with(prefix));
        Ok(records.map(|(path, record)| record.at(&path)).collect())
    }

    /// Removes a record, and returns it. The blob stays until [`Self::collect_garbage`].
    pub fn remove(&self, path: &str) -> Result<StoredFile, Refusal> {
        let path = StorePath::new(path)?;
        self.access
            .edit(|editor| editor.remove(&path).map(|record| record.at(&path)).ok_or_else(|| missing(&path)))
    }

    /// Removes the tenant's blobs that no record names, and returns the bytes freed.
    pub fn collect_garbage(&self) -> Result<u64, Refusal> {
        self.access.driver().sweep().map_err(|error| self.access.failure(error))?
    }

    /// Stores a local file as `path`, replacing what was there.
    pub fn put(&self, file: impl AsRef<Path>, path: &str) -> Result<StoredFile, Refusal> {
        let (source, checked) = (file.as_ref(), StorePath::new(path)?);
        let failed = |error| local_failure(format_args!("{source:?} cannot be read"), error);
        let file = File::open(source).map_err(failed)?;
        match file.metadata().map_err(failed)? {
            found if found.is_dir() => Err(Refusal::invalid(format!(
                "{source:?} is a folder. Copy it into storage/ and push, or store an archive."
            ))),
            // Files in /proc claim to be empty.
            found if found.is_file() && found.len() > 0 => put_open(&self.access, checked, &file),
            _ => self.put_from(file, path),
        }
    }

    /// Stores all that `content` yields.
    pub fn put_from(&self, content: impl Read, path: &str) -> Result<StoredFile, Refusal> {
        let path = StorePath::new(path)?;
        let file = spool(&self.access, content)
            .map_err(|error| local_failure(format_args!("{path} was not stored"), error))?;
        put_open(&self.access, path, &file)
    }

    /// A link that downloads the file's present content as an attachment.
    pub fn download_link(&self, path: &str, life: Duration) -> Result<Link, Refusal> {
        links::download_link(&self.access, path, life)
    }

    /// A link that takes one `PUT`. The file is not in the store until [`Self::register`].
    pub fn upload_link(&self, path: &str, life: Duration) -> Result<Link, Refusal> {
        links::upload_link(&self.access, path, life)
    }

    /// Stores what was uploaded for `path`. The link may still be live, so the blob is made from the very
    /// bytes that were checked.
    pub fn register(&self, path: &str, expected: &Expected) -> Result<StoredFile, Refusal> {
        links::register(&self.access, path, expected)
    }

    /// Brings the store's files to the workspace's `storage/`. It removes nothing, and overwrites only a file
    /// that is as the last pull or push left it.
    pub fn pull(&self) -> Result<Synced, Refusal> {
        pull(&self.access)
    }

    /// Stores what is new or changed in the workspace's `storage/`, and removes nothing. A file that has
    /// changed in the store too fails as a conflict.
    pub fn push(&self) -> Result<Synced, Refusal> {
        push(&self.access, false, &|_| false)
    }

    /// Like [`Self::push`], but in a conflict the workspace's file wins, and one that the store has dropped returns.
    pub fn force_push(&self) -> Result<Synced, Refusal> {
        push(&self.access, true, &|_| false)
    }

    #[doc(hidden)]
    pub fn address(&self) -> &str {
        &self.access.location.address
    }

    #[doc(hidden)]
    pub fn objects(&self) -> Result<&dyn Objects, Refusal> {
        self.access.driver().objects().ok_or_else(|| {
            let message = "A flow's files travel between machines through a bucket, and the store is a folder. \
                Set store.url to the same s3://bucket/prefix on each.";
            Refusal::new(ErrorCode::InvalidConfig, message)
        })
    }

    #[doc(hidden)]
    pub fn failure(&self, error: std::io::Error) -> Refusal {
        self.access.failure(error)
    }

    #[doc(hidden)]
    pub fn push_except(&self, is_left: &dyn Fn(&str) -> bool) -> Result<Synced, Refusal> {
        push(&self.access, false, is_left)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Store")
            .field("address", &self.access.location.address)
            .finish_non_exhaustive()
    }
}
