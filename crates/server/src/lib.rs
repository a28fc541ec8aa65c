//! The toolbox as an MCP server, over stdio and over HTTP; the sandbox API for programs; and the console for the
//! person who supervises both.
//!
//! This crate is internal to `stockade` and has no stable API.

mod http;
mod limits;
mod mcp;
mod metrics;
mod stdio;
mod threads;

pub use http::{Address, HttpServer, Listen, Settings, TlsFiles, Token};
pub use limits::MAX_MESSAGE_BYTES;
pub use stdio::{McpChoices, serve_stdio};
