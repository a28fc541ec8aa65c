use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use stockade_blobs::Hash;

/// Written as `sha256:HEX`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest(pub Hash);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Hash::of(bytes))
    }

    pub fn from_hasher(hasher: sha2::Sha256) -> Self {
        Self(Hash(sha2::Digest::finalize(hasher).into()))
    }

    /// Safe as a file's name.
    pub fn hex(self) -> String {
        self.0.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sha256:{}", self.0)
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hex = text.strip_prefix("sha256:").filter(|hex| !hex.contains(char::is_uppercase));
        hex.and_then(|hex| hex.parse().ok())
            .map(Self)
            .ok_or("a digest is sha256: and 64 lower-case hex digits")
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
