use std::path::PathBuf;

use stockade_toolbox::Toolbox;

/// Where a person's command starts.
pub(super) fn current_folder(toolbox: &Toolbox) -> PathBuf {
    let current = std::env::current_dir()
        .ok()
        .filter(|current| toolbox.has_host_workspace() && current.starts_with(toolbox.workspace()));
    current.unwrap_or_else(|| toolbox.workspace().into())
}
