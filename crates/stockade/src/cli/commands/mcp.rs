use stockade_toolbox::{Refusal, Toolbox};

use crate::cli::warn;

pub fn mcp(toolbox: Result<Toolbox, Refusal>, structured: bool) -> anyhow::Result<u8> {
    match toolbox.as_ref().map_err(Clone::clone).and_then(Toolbox::config) {
        Ok(config) => config.warnings.iter().for_each(warn),
        Err(refusal) => warn(refusal),
    }
    stockade_server::serve_stdio(toolbox, structured).map(|()| 0)
}
