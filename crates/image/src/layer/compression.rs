//! A blob's first bytes say how it is compressed. Media types are sometimes wrong about it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;

use crate::limits::MAX_ZSTD_WINDOW_LOG;
use crate::oci::media;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, 0x08, ..] => Self::Gzip,
            // A frame, or one that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        let mut start = [0; 4];
        file.read_at(&mut start, 0).map(|length| Self::of(&start[..length]))
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::None => media::PLAIN_LAYER,
            Self::Gzip => media::GZIP_LAYER,
            Self::Zstd => media::ZSTD_LAYER,
        }
    }

    pub fn reader(self, file: File) -> io::Result<Box<dyn Read + Send>> {
        let buffered = |file| BufReader::with_capacity(128 << 10, file);
        Ok(match self {
            Self::None => Box::new(file),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(file))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(buffered(file))?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }
}
