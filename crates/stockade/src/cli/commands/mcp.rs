use stockade_api::Refusal;
use stockade_server::McpChoices;
use stockade_toolbox::{Options, Toolbox};

use crate::cli::print::warn;

pub fn mcp(toolbox: Result<Toolbox, Refusal>, options: Options, choices: McpChoices) -> anyhow::Result<u8> {
    match toolbox.as_ref().map_err(Clone::clone).and_then(Toolbox::config) {
        Ok(config) => config.warnings.iter().for_each(warn),
        // The client's roots may yet name one.
        Err(_) if options.lacks_workspace() => {}
        Err(refusal) => warn(refusal),
    }
    stockade_server::serve_stdio(toolbox, options, choices).map(|()| 0)
}
