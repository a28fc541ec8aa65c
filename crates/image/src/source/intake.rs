//! Takes a blob in, and holds it to its descriptor.

use std::io::{Read, Write};

use sha2::{Digest as _, Sha256};

use super::Source;
use crate::error::{Error, Result};
use crate::oci::{Descriptor, Digest};
use crate::progress::Progress;

pub(crate) struct Intake<'a> {
    blob: &'a Descriptor,
    into: &'a mut dyn Write,
    progress: &'a Progress,
    hasher: Sha256,
    received: u64,
}

impl<'a> Intake<'a> {
    /// After an error, `into` has bytes that must not be used.
    pub fn fetch(
        source: &dyn Source,
        blob: &'a Descriptor,
        into: &'a mut dyn Write,
        progress: &'a Progress,
    ) -> Result<()> {
        let mut intake = Self { blob, into, progress, hasher: Sha256::new(), received: 0 };
        source.copy(blob, &mut intake)?;
        let Descriptor { digest, size, .. } = blob;
        match (intake.received, Digest::from_hasher(intake.hasher)) {
            (received, _) if received != *size => Err(Error::Corrupt(format!(
                "the blob with the digest {digest} is corrupt: its size is {received} bytes, and should be {size}"
            ))),
            (_, actual) if actual != *digest => {
                Err(Error::Corrupt(format!("the blob {digest} is corrupt: its digest is {actual}")))
            }
            _ => Ok(()),
        }
    }

    /// For a manifest or a configuration, whose size has been checked.
    pub fn read(source: &dyn Source, blob: &Descriptor, progress: &Progress) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        progress.bytes.plan(blob.size);
        Intake::fetch(source, blob, &mut content, progress).map(|()| content)
    }

    #[cfg(feature = "registry")]
    pub fn received(&self) -> u64 {
        self.received
    }

    pub fn take(&mut self, bytes: &[u8]) -> Result<()> {
        self.progress.check()?;
        self.received += bytes.len() as u64;
        let Descriptor { digest, size, .. } = self.blob;
        if self.received > *size {
            return Err(Error::Corrupt(format!(
                "the blob with the digest {digest} is corrupt: its size is over the {size} bytes that it should be"
            )));
        }
        self.hasher.update(bytes);
        self.progress.bytes.advance(bytes.len() as u64);
        Ok(self.into.write_all(bytes)?)
    }

    pub fn take_all(&mut self, mut content: impl Read) -> Result<()> {
        let mut buffer = vec![0; 256 << 10];
        loop {
            match content.read(&mut buffer)? {
                0 => return Ok(()),
                length => self.take(&buffer[..length])?,
            }
        }
    }
}
