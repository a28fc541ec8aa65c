//! Which folder is the workspace.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_policy::Refusal;
use stockade_view::{PROJECT_MARKERS, misconfigured};

use super::Options;

impl Options {
    /// Whether no workspace is named, and the current folder is too wide to be one.
    pub fn lacks_workspace(&self) -> bool {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        self.workspace.is_none()
            && !self.no_workspace
            && std::env::current_dir().is_ok_and(|here| is_too_wide(&here, home.as_deref()))
    }
}

/// The result has its links resolved.
pub(super) fn find(options: &Options, home: Option<&Path>) -> Result<PathBuf, Refusal> {
    let chosen = options.workspace.as_deref();
    let start = chosen.or(options.start.as_deref()).unwrap_or(Path::new("."));
    let unusable = |problem: &dyn std::fmt::Display| {
        misconfigured(format!(
            "The workspace {start:?} cannot be used: {problem}. Name another folder with -C."
        ))
    };
    if options.may_lack_workspace && chosen.is_some() && !start.exists() {
        return Ok(stockade_links::resolve(&std::path::absolute(start).map_err(|error| unusable(&error))?));
    }
    let start = start.canonicalize().map_err(|error| unusable(&error))?;
    if !start.is_dir() {
        return Err(unusable(&"it is not a folder"));
    }
    let workspace = match chosen {
        Some(_) => &start,
        None if is_too_wide(&start, home) => {
            return Err(misconfigured(format!(
                "{} is too wide to become the workspace by default. Change to a project's folder, or name one with -C.{}",
                start.display(),
                if options.image.is_some() { " To work in the image alone, add --no-workspace." } else { "" }
            )));
        }
        None => start
            .ancestors()
            .take_while(|folder| !is_too_wide(folder, home) && !is_shared(folder))
            .find(|f| is_project(f))
            .unwrap_or(&start),
    };
    workspace.to_str().map(PathBuf::from).ok_or_else(|| unusable(&"its path is not valid UTF-8"))
}

fn is_too_wide(folder: &Path, home: Option<&Path>) -> bool {
    folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
}

fn is_project(folder: &Path) -> bool {
    PROJECT_MARKERS.iter().any(|marker| folder.join(marker).symlink_metadata().is_ok())
}

/// Anyone can leave a `.git` in a folder such as /tmp.
fn is_shared(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|metadata| metadata.mode() & 0o1002 == 0o1002)
}

/// Commands write the workspace and must not reach the state, so neither may hold the other.
pub(super) fn check_apart(workspace: &Path, state: &Path) -> Result<(), Refusal> {
    let resolved = stockade_links::resolve(state);
    if resolved.starts_with(workspace) || workspace.starts_with(&resolved) {
        return Err(misconfigured(format!(
            "The state folder {} and the workspace {} overlap. Set STOCKADE_STATE_DIR to a folder outside the workspace.",
            state.display(),
            workspace.display()
        )));
    }
    match resolved.to_str() {
        Some(_) => Ok(()),
        None => Err(misconfigured(format!(
            "The state folder {state:?} is not valid UTF-8. Set STOCKADE_STATE_DIR."
        ))),
    }
}
