//! The toolbox as an MCP server, over stdio and over HTTP, and the console for the person who supervises it.
//!
//! This crate is internal to `stockade` and has no stable API.

mod console;
mod http;
mod mcp;
mod stdio;

pub use http::{HttpServer, Settings, Token};
pub use stdio::serve_stdio;

/// A 4 MiB script still fits when every character of it is escaped.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
const TOO_LARGE: &str =
    "The message is too large: over 32 MiB, where a script may be 4 MiB. Put the data in a file.";

/// A waiting call holds a thread. Past `most_calls`, calls queue.
fn runtime(most_calls: usize) -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(most_calls).build()
}

fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
