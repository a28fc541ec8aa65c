//! The toolbox as an MCP server, over stdio and over HTTP, and the console for the person who supervises it.
//!
//! This crate is internal to `stockade` and has no stable API.

mod http;
mod limits;
mod mcp;
mod metrics;
mod stdio;
mod threads;

pub use http::{HttpServer, Settings, Token};
pub use limits::MAX_MESSAGE_BYTES;
pub use stdio::{McpChoices, serve_stdio};
