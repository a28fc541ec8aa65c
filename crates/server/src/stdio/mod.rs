//! MCP on standard input and output.

mod lines;

use std::sync::Arc;

use rmcp::ServiceExt;
use rmcp::service::QuitReason;
use stockade_api::Refusal;
use stockade_toolbox::{Options, Toolbox};
use tokio::sync::watch;

use crate::mcp::{Handler, Workspace};
use lines::Lines;

const MAX_CONCURRENT_CALLS: usize = 2048;

#[derive(Debug, Clone, Copy)]
pub struct McpChoices {
    /// Each result's fields are sent as structured content too.
    pub structured: bool,
    /// It works in a new fork of its session.
    pub fork: bool,
}

/// Serves even with no usable toolbox: clients show a tool's refusal, and hide a server's stderr.
pub fn serve_stdio(
    toolbox: Result<Toolbox, Refusal>,
    options: Options,
    McpChoices { structured, fork }: McpChoices,
) -> anyhow::Result<()> {
    let workspace = Workspace::of(toolbox, options, fork);
    let runtime = crate::threads::runtime(MAX_CONCURRENT_CALLS)?;
    let served = runtime.block_on(async {
        let (input_ended, closing) = watch::channel(false);
        let handler = Handler::new(workspace, structured, closing.clone());
        let lines = Lines::stdio(input_ended, handler.cancellations());
        let fault = Arc::clone(&lines.fault);
        match handler.serve(lines).await {
            Ok(service) => {
                if let QuitReason::JoinError(error) = service.waiting().await? {
                    return Err(error.into());
                }
            }
            Err(_) if *closing.borrow() => {}
            Err(error) => return Err(error.into()),
        }
        fault.get().map_or(Ok(()), |error| Err(anyhow::anyhow!("Standard input cannot be read: {error}")))
    });
    // Calls that still wait have nobody to answer, and their jobs do not need them.
    runtime.shutdown_background();
    served
}
