//! A layer in its two forms: a tar of changes, and a folder that an overlay can stack.

mod attributes;
mod compression;
mod pack;
mod paths;
mod size;
mod stream;
pub(crate) mod tar;
#[cfg(test)]
mod tests;
mod unpack;

pub use attributes::OWNER;
pub(crate) use compression::Compression;
pub(crate) use pack::Pack;
pub(crate) use paths::cleaned;
pub(crate) use size::Size;
pub(crate) use stream::verify;
pub(crate) use unpack::{Unpack, unpack};

/// Before a name, it says that the name is deleted from the layers below.
const WHITEOUT: &str = ".wh.";
/// In a folder, it says that all which the layers below have there is deleted.
const OPAQUE: &str = ".wh..wh..opq";
