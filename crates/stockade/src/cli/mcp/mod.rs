//! `stockade mcp`: the toolbox over MCP's stdio transport.

mod elicitation;
mod server;
mod transport;

use std::sync::Arc;

use rmcp::ServiceExt;
use stockade_toolbox::{Refusal, Toolbox};
use tokio::sync::watch;

use super::warn;
use server::Server;
use transport::Lines;
pub use transport::MAX_MESSAGE_BYTES;

/// A waiting call holds a thread. Past this many, calls queue.
const MAX_CONCURRENT_CALLS: usize = 2048;

/// Serves even with no usable toolbox: clients show a tool's refusal, and hide a server's stderr.
pub fn serve(toolbox: Result<Toolbox, Refusal>, structured: bool) -> anyhow::Result<u8> {
    match toolbox.as_ref().map_err(Clone::clone).and_then(Toolbox::config) {
        Ok(config) => config.warnings.iter().for_each(warn),
        Err(refusal) => warn(refusal),
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().max_blocking_threads(MAX_CONCURRENT_CALLS).build()?;
    let served = runtime.block_on(async {
        let (input_ended, closing) = watch::channel(false);
        let server = Server {
            toolbox: toolbox.map(Arc::new),
            structured,
            closing: closing.clone(),
            asked: Default::default(),
        };
        match server.serve(Lines::stdio(input_ended)).await {
            Ok(service) => drop(service.waiting().await?),
            Err(_) if *closing.borrow() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(0)
    });
    // Calls that still wait have nobody to answer, and their jobs do not need them.
    runtime.shutdown_background();
    served
}
