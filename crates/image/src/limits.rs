//! The most that an image may hold. Each is well above what real images need.

use bytesize::ByteSize;

use crate::error::{Error, Result};

pub const MAX_LAYERS: usize = 128;
/// Of a manifest or an index.
pub(crate) const MAX_MANIFEST_BYTES: u64 = 4 << 20;
pub(crate) const MAX_CONFIG_BYTES: u64 = 4 << 20;
/// The image's variables and working folder together. Every session's record has them.
pub(crate) const MAX_SETTINGS_BYTES: u64 = 128 << 10;
/// Indexes that lead to each other.
pub(crate) const MAX_INDEXES: usize = 4;
/// Compressed or not.
pub(crate) const MAX_LAYER_BYTES: u64 = 64 << 30;
pub(crate) const MAX_IMAGE_BYTES: u64 = 128 << 30;
pub(crate) const MAX_LAYER_ENTRIES: u64 = 2_000_000;
pub(crate) const MAX_IMAGE_ENTRIES: u64 = 4_000_000;
/// Leaves room for the state folder's path within the kernel's 4,096.
pub(crate) const MAX_PATH_BYTES: usize = 3072;
pub(crate) const MAX_PATH_DEPTH: usize = 256;
/// The kernel's own limits.
pub(crate) const MAX_NAME_BYTES: usize = 255;
pub(crate) const MAX_LINK_BYTES: usize = 4095;
pub(crate) const MAX_LINKS_FOLLOWED: usize = 40;
/// Of all the extension headers before one entry of a tar.
pub(crate) const MAX_EXTENSION_BYTES: u64 = 1 << 20;
/// 128 MiB, which is also the most that `zstd` takes unasked.
pub(crate) const MAX_ZSTD_WINDOW_LOG: u32 = 27;
/// Of an archive that holds a whole image.
pub(crate) const MAX_ARCHIVE_ENTRIES: usize = 10_000;

pub(crate) fn check_bytes(what: &str, bytes: u64, limit: u64) -> Result<()> {
    if bytes <= limit { Ok(()) } else { Err(Error::TooLarge(format!("{what} is over {}", ByteSize(limit)))) }
}
