//! How much a layer holds, counted before it is written.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::limits::{MAX_IMAGE_BYTES, MAX_IMAGE_ENTRIES, MAX_LAYER_BYTES, MAX_LAYER_ENTRIES, check_bytes};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Size {
    /// Of its files' contents.
    pub bytes: u64,
    /// Those of its tar, and the folders that they imply.
    pub entries: u64,
}

impl Size {
    pub fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), entries: self.entries + other.entries }
    }

    /// Adds an entry with so many bytes, unless that takes the layer or its image past a limit.
    pub fn count(&mut self, bytes: u64, below: Self) -> Result<()> {
        *self = self.plus(Self { bytes, entries: 1 });
        let image = self.plus(below);
        check_bytes("the layer's content", self.bytes, MAX_LAYER_BYTES)?;
        check_bytes("the image's content", image.bytes, MAX_IMAGE_BYTES)?;
        for (what, entries, limit) in
            [("layer", self.entries, MAX_LAYER_ENTRIES), ("image", image.entries, MAX_IMAGE_ENTRIES)]
        {
            if entries > limit {
                return Err(Error::TooLarge(format!("the {what} has more than {limit} entries")));
            }
        }
        Ok(())
    }
}

#[test]
fn each_limit_is_the_last_that_passes() {
    let size = |bytes, entries| Size { bytes, entries };
    let passes = |mut own: Size, bytes, below| own.count(bytes, below).is_ok();
    for (over, is_allowed) in [(0, true), (1, false)] {
        assert_eq!(passes(size(over, 0), MAX_LAYER_BYTES, size(0, 0)), is_allowed);
        assert_eq!(passes(size(0, 0), over, size(MAX_IMAGE_BYTES, 0)), is_allowed);
        assert_eq!(passes(size(0, MAX_LAYER_ENTRIES - 1 + over), 0, size(0, 0)), is_allowed);
        assert_eq!(passes(size(0, over), 0, size(0, MAX_IMAGE_ENTRIES - 1)), is_allowed);
    }
    assert!(!passes(size(1, 0), u64::MAX, size(1, 0)));
}
