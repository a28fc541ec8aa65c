use stockade_toolbox::{Reclaimed, Toolbox};

use crate::cli::{print_json, print_line};

pub fn gc(toolbox: &Toolbox, all: bool, json: bool) -> anyhow::Result<u8> {
    let reclaimed @ Reclaimed { jobs, sessions, bytes, .. } = toolbox.collect_garbage(all)?;
    if json {
        print_json(&reclaimed)?;
    } else {
        print_line(&format!(
            "Freed {}. Jobs removed: {jobs}. Sessions removed: {sessions}.",
            bytesize::ByteSize(bytes)
        ))?;
    }
    Ok(0)
}
