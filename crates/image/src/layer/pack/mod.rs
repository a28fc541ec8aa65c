//! Packs a session's changes as a layer.

mod output;
mod walk;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use stockade_disk::Stack;
use stockade_sandbox::chores::Chore;

use crate::error::Result;
use crate::oci::Digest;
use crate::secrets::Fingerprint;
use output::Output;

/// Higher levels take twice as long, and save about a twentieth.
const GZIP_LEVEL: u32 = 2;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pack {
    /// Commands may be changing the topmost.
    pub changes: Stack,
    pub base: Stack,
    /// More changes, to the folder at this path.
    pub graft: Option<(PathBuf, Stack)>,
    pub secrets: Vec<Fingerprint>,
    pub into: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Packed {
    pub digest: Digest,
    pub size: u64,
    pub diff_id: Digest,
}

impl Chore for Pack {
    const NAME: &str = "stockade-image-pack";
    type Outcome = Result<Packed>;

    fn run(self) -> Result<Packed> {
        let blob = Hashed(File::create_new(&self.into)?, Sha256::new());
        let tar = Hashed(GzEncoder::new(blob, flate2::Compression::new(GZIP_LEVEL)), Sha256::new());
        let mut output = Output::new(BufWriter::with_capacity(256 << 10, tar), &self.secrets);
        walk::write_changes(&mut output, self.changes, self.base, self.graft)?;
        let Hashed(gzip, tar_hash) = output.finish()?.into_inner().map_err(|error| error.into_error())?;
        let Hashed(file, blob_hash) = gzip.finish()?;
        let [digest, diff_id] = [blob_hash, tar_hash].map(Digest::from_hasher);
        Ok(Packed { digest, size: file.metadata()?.len(), diff_id })
    }
}

/// Hashes what is written through it.
struct Hashed<W>(W, Sha256);

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|length| self.1.update(&bytes[..*length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
