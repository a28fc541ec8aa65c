//! What a driver has to do, and what the drivers share.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use stockade_blobs::Hash;
use stockade_policy::{ErrorCode, Refusal};

use crate::index::Blob;
use crate::objects::Objects;

/// Gets the index as it is, and returns it as it is to be, or `None` to leave it. It may be called again.
pub(crate) type Rewrite<'a> = &'a mut dyn FnMut(Option<&[u8]>) -> Result<Option<Vec<u8>>, Refusal>;

pub(crate) trait Driver: Send + Sync {
    fn read_index(&self) -> io::Result<Option<Vec<u8>>>;

    /// No other writer's change falls between the read and the write.
    fn update_index(&self, rewrite: Rewrite<'_>) -> io::Result<Result<(), Refusal>>;

    fn has_blobs(&self) -> io::Result<bool>;

    /// Held from before blobs are added until the index names them.
    fn begin_writing(&self) -> io::Result<Option<File>>;

    /// Fails if `content` is not of that size and hash.
    fn add(&self, content: &mut dyn Read, size: u64, hash: Option<Hash>) -> io::Result<Blob>;

    /// Whether [`Self::add`] can do without the hash.
    fn hashes_as_it_adds(&self) -> bool {
        false
    }

    /// Makes added blobs survive a power cut.
    fn settle(&self, blobs: &[Blob]) -> io::Result<()>;

    /// The caller checks the hash.
    fn open(&self, blob: Blob) -> io::Result<Box<dyn Read + '_>>;

    /// Whether `target` could be made to share the blob's disk blocks, copy-on-write.
    fn reflink(&self, _blob: Blob, _target: &File) -> bool {
        false
    }

    /// Removes the blobs that no record names. Returns the bytes freed.
    fn sweep(&self) -> io::Result<Result<u64, Refusal>>;

    fn objects(&self) -> Option<&dyn Objects> {
        None
    }

    fn links(&self) -> Option<&dyn Presigner> {
        None
    }
}

/// Signed URLs, which only a server has. An inbox is where a link puts a file until it is registered.
pub(crate) trait Presigner {
    fn sign_download(&self, blob: Blob, life: Duration, query: [(&str, &str); 2]) -> io::Result<String>;

    fn sign_upload(&self, inbox: Hash, life: Duration) -> io::Result<String>;

    fn describe_inbox(&self, inbox: Hash) -> io::Result<Option<Received>>;

    /// Reading fails if the inbox has come to hold something else.
    fn open_inbox(&self, inbox: Hash, received: Received) -> Box<dyn Read + '_>;

    fn empty_inbox(&self, inbox: Hash) -> io::Result<()>;
}

pub(crate) struct Received {
    pub size: u64,
    #[cfg_attr(not(feature = "s3"), expect(dead_code))]
    pub e_tag: Option<String>,
}

pub(super) fn check_unchanged(found: (Hash, u64), size: u64, hash: Option<Hash>) -> io::Result<()> {
    match found == (hash.unwrap_or(found.0), size) {
        true => Ok(()),
        false => Err(io::Error::other("the file changed while it was being read")),
    }
}

/// For a write to the index that can be called neither done nor refused.
pub(super) fn unconfirmed(why: &str, error: &io::Error) -> Refusal {
    let message = format!(
        "The change to the store may or may not last: {why} ({:.600}). Check with `stockade store ls`.",
        error.to_string()
    );
    Refusal::new(ErrorCode::Unconfirmed, message)
}

pub(crate) fn random() -> io::Result<u32> {
    getrandom::u32().map_err(io::Error::other)
}
