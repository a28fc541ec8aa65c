//! MCP on standard input and output.

mod lines;

use std::sync::Arc;

use rmcp::ServiceExt;
use stockade_toolbox::{Refusal, Toolbox};
use tokio::sync::watch;

use crate::mcp::Handler;
use lines::Lines;

const MAX_CONCURRENT_CALLS: usize = 2048;

/// Serves even with no usable toolbox: clients show a tool's refusal, and hide a server's stderr.
pub fn serve_stdio(toolbox: Result<Toolbox, Refusal>, structured: bool) -> anyhow::Result<()> {
    let runtime = crate::runtime(MAX_CONCURRENT_CALLS)?;
    let served = runtime.block_on(async {
        let (input_ended, closing) = watch::channel(false);
        let handler = Handler::new(toolbox.map(Arc::new), structured, closing.clone());
        match handler.serve(Lines::stdio(input_ended)).await {
            Ok(service) => drop(service.waiting().await?),
            Err(_) if *closing.borrow() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    });
    // Calls that still wait have nobody to answer, and their jobs do not need them.
    runtime.shutdown_background();
    served
}
