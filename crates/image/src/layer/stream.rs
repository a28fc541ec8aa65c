//! A blob's tar, decompressed on one thread and hashed on another, while a third reads it.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use bytesize::ByteSize;
use sha2::{Digest as _, Sha256};

use super::Compression;
use crate::error::{Error, Result};
use crate::limits::{MAX_LAYER_BYTES, MAX_ZSTD_WINDOW_LOG, check_bytes};
use crate::oci::Digest;

const PIECE_BYTES: usize = 256 << 10;
/// Between two threads. It evens out runs of small files, which are slow to write, and large ones, slow to inflate.
const PIECES_AHEAD: usize = 8;

/// An empty one is the end.
type Piece = Result<Vec<u8>>;

/// In place of its end it gives an error, unless all of it had the right digest.
pub(super) struct Stream {
    pieces: Receiver<Piece>,
    spent: SyncSender<Vec<u8>>,
    piece: Vec<u8>,
    position: usize,
    has_ended: bool,
}

impl Stream {
    /// The threads end soon after it is dropped, or once `stop_file` exists.
    pub fn open(blob: &Path, diff_id: Digest, stop_file: PathBuf) -> Result<Self> {
        let file = stockade_journal::found(File::open(blob))?;
        let file = file.ok_or_else(|| Error::Corrupt("its stored copy is gone".into()))?;
        let content = Compression::of_file(&file)?.reader(file)?;
        let [(to_hash, unhashed), (to_read, pieces)] = [(); 2].map(|()| sync_channel(PIECES_AHEAD));
        let (spent, reusable) = sync_channel(2 * PIECES_AHEAD);
        thread::Builder::new().spawn(move || decompress(content, &stop_file, &reusable, &to_hash))?;
        thread::Builder::new().spawn(move || hash(unhashed, diff_id, &to_read))?;
        Ok(Self { pieces, spent, piece: Vec::new(), position: 0, has_ended: false })
    }

    /// Reads what is left, which the digest covers too.
    pub fn finish(mut self) -> Result<()> {
        while let length @ 1.. = self.fill_buf()?.len() {
            self.consume(length);
        }
        Ok(())
    }
}

/// Whether the blob holds the tar with this digest.
pub(crate) fn verify(blob: &Path, diff_id: Digest, stop_file: PathBuf) -> Result<()> {
    Stream::open(blob, diff_id, stop_file)?.finish()
}

fn decompress(
    mut content: impl Read,
    stop_file: &Path,
    reusable: &Receiver<Vec<u8>>,
    out: &SyncSender<Piece>,
) {
    let mut total = 0;
    let mut next = || {
        if stop_file.exists() {
            return Err(Error::Canceled);
        }
        let (mut piece, mut length) = (reusable.try_recv().unwrap_or_else(|_| vec![0; PIECE_BYTES]), 0);
        while length < piece.len() {
            match content.read(&mut piece[length..]).map_err(undecodable)? {
                0 => break,
                more => length += more,
            }
        }
        piece.truncate(length);
        total += length as u64;
        check_bytes("its tar", total, MAX_LAYER_BYTES).map(|()| piece)
    };
    loop {
        let piece = next();
        let is_last = piece.as_ref().map_or(true, Vec::is_empty);
        if out.send(piece).is_err() || is_last {
            return;
        }
    }
}

fn undecodable(error: io::Error) -> Error {
    match error.to_string() {
        cause if cause.contains("too much memory") => {
            Error::TooLarge(format!("its zstd window is over {}", ByteSize(1 << MAX_ZSTD_WINDOW_LOG)))
        }
        _ if error.raw_os_error().is_some() => error.into(),
        cause => Error::Corrupt(format!("its compressed data is corrupt ({cause})")),
    }
}

fn hash(pieces: Receiver<Piece>, diff_id: Digest, out: &SyncSender<Piece>) {
    let mut hasher = Sha256::new();
    let check = |piece: Piece| {
        let piece = piece?;
        hasher.update(&piece);
        match piece.is_empty().then(|| Digest::from_hasher(hasher.clone())) {
            Some(actual) if actual != diff_id => Err(Error::Corrupt(format!(
                "it is corrupt: its tar has the digest {actual}, and the configuration's diff id is {diff_id}"
            ))),
            _ => Ok(piece),
        }
    };
    let _ = pieces.into_iter().map(check).try_for_each(|piece| out.send(piece));
}

impl BufRead for Stream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == self.piece.len() && !self.has_ended {
            let next = self.pieces.recv().map_err(io::Error::other)??;
            let spent = std::mem::replace(&mut self.piece, next);
            if spent.len() == PIECE_BYTES {
                let _ = self.spent.try_send(spent);
            }
            (self.position, self.has_ended) = (0, self.piece.is_empty());
        }
        Ok(&self.piece[self.position..])
    }

    fn consume(&mut self, length: usize) {
        self.position += length;
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
