//! Works out what a confined command may see and change.

use std::path::{Component, Path, PathBuf};

use stockade_jobs::Session;
use stockade_policy::{Mode, Refusal};
use stockade_sandbox::Layout;

use super::{Toolbox, misconfigured};

/// The kernel's own limit on links in one path.
const MAX_LINKS: usize = 40;

impl Toolbox {
    pub(super) fn layout(&self, session: &Session, mode: Mode) -> Result<Layout, Refusal> {
        let state = session.state_path();
        let other_state = self.default_state.as_ref().filter(|path| **path != self.state);
        let other_state = other_state.and_then(|path| path.canonicalize().ok()).filter(|other| {
            other.is_dir()
                && other.to_str().is_some()
                && !other.starts_with(state)
                && !self.workspace.starts_with(other)
        });
        let workspace_writable = mode == Mode::Workspace;
        // Without its marker, the next call would look further up and choose a wider workspace.
        let marker = Some(self.workspace.join(".git"))
            .filter(|git| workspace_writable && git.symlink_metadata().is_ok());
        Ok(Layout {
            pinned: Vec::from_iter(marker),
            workspace: self.workspace.clone(),
            workspace_writable,
            tmp: session.tmp()?,
            home: self.home.clone().filter(|home| home.to_str().is_some() && home.is_dir()),
            hidden: [state.to_owned()].into_iter().chain(other_state).collect(),
            protected: if workspace_writable { self.protected_paths()? } else { Vec::new() },
        })
    }

    /// Whatever in the workspace a command could change to loosen the next command's settings.
    fn protected_paths(&self) -> Result<Vec<PathBuf>, Refusal> {
        let sources = &self.sources;
        let mut paths = Vec::new();
        if let Some(folder) = &sources.user_folder {
            if folder.starts_with(&self.workspace) {
                // Only what exists can be protected, and a file created there would be trusted.
                std::fs::create_dir_all(folder).map_err(|error| {
                    misconfigured(format!("{} cannot be created: {error}.", folder.display()))
                })?;
            }
            trace(folder, &mut paths);
        }
        for file in [Some(sources.workspace_file.clone()), sources.user_file(), sources.explicit_file.clone()]
            .iter()
            .flatten()
        {
            trace(file, &mut paths);
        }
        paths.retain(|path| path.starts_with(&self.workspace) && *path != self.workspace);
        // Pinning the folders above a later path would bring back their writable contents.
        paths.sort_unstable();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(paths)
    }
}

/// Adds each link on the way to `path`, and the file at its end.
fn trace(path: &Path, found: &mut Vec<PathBuf>) {
    if path.symlink_metadata().is_err() {
        return;
    }
    let mut path = path.to_owned();
    'restart: for _ in 0..MAX_LINKS {
        let mut walked = PathBuf::new();
        let mut components = path.components();
        while let Some(component) = components.next() {
            if component == Component::ParentDir {
                walked.pop();
                continue;
            }
            walked.push(component);
            if let Ok(target) = walked.read_link() {
                path = walked.with_file_name("").join(target).join(components.as_path());
                found.push(walked);
                continue 'restart;
            }
        }
        return found.extend(walked.exists().then_some(walked));
    }
}
