//! A job's output: stored in constant memory and bounded disk, then paged, searched and rendered.
//!
//! This crate is internal to `stockade` and has no stable API.

mod emulator;
mod mask;
mod page;
mod pattern;
mod render;
mod search;
mod store;
mod utf8;
mod watch;

pub use emulator::{Emulator, Screen, View};
pub use mask::{Masker, secret_marker};
pub use page::page;
pub use pattern::{MAX_PATTERN_BYTES, Pattern, regex_fault};
pub use render::{Excerpt, Hits, Passage, Position, Size, Transcript, excerpts, latest, lines_in};
pub use search::{grep, plain_ends};
pub use stockade_api::Stream;
pub use store::{Log, LogWriter, Order, Piece, Replay};
pub use watch::Watcher;

// For the fuzzer.
#[doc(hidden)]
pub use render::render_text;

#[cfg(test)]
mod testing {
    use super::*;

    /// The logs of a finished job that printed this, in chunks, under a cap.
    pub fn stored(output: [&[u8]; 2], cap: u64) -> (tempfile::TempDir, [Log; 2]) {
        let folder = tempfile::tempdir().unwrap();
        let open = || std::fs::File::open(folder.path()).unwrap();
        let mut writer = LogWriter::new(open().into(), cap);
        for (stream, bytes) in Stream::BOTH.into_iter().zip(output) {
            bytes.chunks(100).for_each(|chunk| writer.write(stream, chunk));
        }
        let logs = Log::open_both(open(), Some(writer.produced())).unwrap();
        (folder, logs)
    }

    pub fn seeded() -> proptest::test_runner::Config {
        let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
        proptest::test_runner::Config {
            cases: 200,
            rng_seed,
            failure_persistence: None,
            ..Default::default()
        }
    }
}
