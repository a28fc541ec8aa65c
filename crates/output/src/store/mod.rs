//! Output on disk.
//!
//! Each stream is a run of segment files named after the offset of their first byte, such as
//! `stdout.0` and `stdout.8388608`. Bytes that were rotated out or never stored are simply missing,
//! so a cursor means the same byte for as long as the job is kept.

mod order;
mod reader;
mod replay;
mod writer;

pub use order::Order;
pub use reader::Log;
pub use replay::{Piece, Replay};
pub use writer::LogWriter;

/// Holds both streams' lengths, as two little-endian `u64`, for each time that the other began to write.
const ORDER_FILE: &str = "order";
const ORDER_ENTRY: u64 = 16;
