//! Lets git work, and keeps from a command whatever git on the host would later run or follow.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_policy::{Mode, expand};
use stockade_sandbox::Access;

use super::Draft;
use super::paths::trace;

const OBEYED: [&str; 4] = ["config", "hooks", "config.worktree", "commondir"];
/// Bounds the work that a command can make for later calls by filling `.git/modules`.
const MAX_FOLDERS: usize = 500;

impl Draft<'_> {
    pub(super) fn add_repository(&mut self) {
        let marker = self.toolbox.workspace.join(".git");
        let Some(target) = trace(&marker).target else {
            return drop(self.protect(&marker));
        };
        let common = if target.is_dir() { Some(target) } else { self.open_elsewhere(&marker) };
        if marker.is_symlink() && *self.access(&marker) == Access::Write {
            self.set(&marker, Access::Read);
        }
        if marker.is_file() {
            self.protect(&marker);
        }
        let Some(common) = common.filter(|common| *self.access(common) == Access::Write) else { return };
        // Pinned: without its marker, the next call would look further up and choose a wider workspace.
        self.set(&common, Access::Write);
        if !self.writable.contains(&common) {
            self.protect_repository(&common, &mut MAX_FOLDERS.clone());
        }
    }

    /// Follows the `.git` file of a linked worktree or a submodule. A command can write such a file,
    /// so it counts only if the folder that it names points back here, from where commands cannot write.
    fn open_elsewhere(&mut self, marker: &Path) -> Option<PathBuf> {
        let workspace = &self.toolbox.workspace;
        let git_dir = follow(workspace, read_small(marker)?.strip_prefix("gitdir:")?)?;
        if self.access(&git_dir).is_writable() && self.access(&git_dir).shows_host()
            || git_dir.starts_with(workspace)
        {
            return Some(git_dir);
        }
        let in_worktrees =
            git_dir.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
        let common = match in_worktrees.filter(|_| worktree_marker(&git_dir).as_deref() == Some(marker)) {
            // By its place, and not by its `commondir` file.
            Some(common) => common.to_owned(),
            None => {
                Some(git_dir.clone()).filter(|git_dir| checkout_of(git_dir).as_ref() == Some(workspace))?
            }
        };
        let is_repository = common.join("objects").is_dir() && common.join("HEAD").is_file();
        let is_commands_own = self.toolbox.state.canonicalize().is_ok_and(|state| common.starts_with(state));
        (is_repository && !is_commands_own).then(|| {
            self.set(&common, if self.config.mode == Mode::Workspace { Access::Write } else { Access::Read });
            common
        })
    }

    fn protect_repository(&mut self, git_dir: &Path, budget: &mut usize) {
        OBEYED.iter().for_each(|name| drop(self.protect(&git_dir.join(name))));
        let checkout = checkout_of(git_dir);
        if let Some(marker) =
            checkout.as_ref().map(|checkout| checkout.join(".git")).filter(|marker| marker.is_file())
        {
            self.protect(&marker);
        }
        let top = checkout.unwrap_or_else(|| self.toolbox.workspace.clone());
        for (key, value) in settings(git_dir) {
            let base = match &*key {
                "core.hookspath" => &top,
                "include.path" | "includeif.path" => git_dir,
                _ => continue,
            };
            expand(Path::new(&value), base, self.toolbox.home.as_deref()).map(|path| self.protect(&path));
        }
        for worktree in subfolders(&git_dir.join("worktrees"), budget) {
            // One that the host does not have, such as in the session's /tmp, stays removable.
            if let Some(marker) = worktree_marker(&worktree) {
                ["commondir", "gitdir", "config.worktree"]
                    .iter()
                    .for_each(|name| drop(self.protect(&worktree.join(name))));
                self.protect(&marker);
                self.protect_submodules(&worktree.join("modules"), budget);
            }
        }
        self.protect_submodules(&git_dir.join("modules"), budget);
    }

    /// A submodule's name can hold slashes, so its repository is at any depth.
    fn protect_submodules(&mut self, folder: &Path, budget: &mut usize) {
        if !folder.exists() {
            self.layout.watched.push(folder.into());
        }
        for module in subfolders(folder, budget) {
            if module.join("config").exists() {
                self.protect_repository(&module, budget)
            } else {
                self.protect_submodules(&module, budget)
            }
        }
    }
}

fn subfolders(folder: &Path, budget: &mut usize) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders =
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    let folders: Vec<PathBuf> = folders.filter(|path| path.to_str().is_some()).take(*budget).collect();
    *budget -= folders.len();
    folders
}

/// The `.git` file that a worktree's folder in the repository points back to, if it exists.
fn worktree_marker(git_dir: &Path) -> Option<PathBuf> {
    follow(git_dir, &read_small(&git_dir.join("gitdir"))?)
        .filter(|marker| marker.file_name() == Some(OsStr::new(".git")))
}

fn checkout_of(git_dir: &Path) -> Option<PathBuf> {
    follow(git_dir, &settings(git_dir).into_iter().rfind(|(key, _)| key == "core.worktree")?.1)
}

fn follow(base: &Path, pointer: &str) -> Option<PathBuf> {
    trace(&base.join(pointer.trim())).target
}

/// The `section.key` and value of each plain line in a repository's config.
fn settings(git_dir: &Path) -> Vec<(String, String)> {
    let (mut section, mut found) = (String::new(), Vec::new());
    for line in read_small(&git_dir.join("config"))
        .unwrap_or_default()
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
    {
        if let Some(header) = line.strip_prefix('[') {
            section = header.split([' ', ']']).next().unwrap_or_default().to_ascii_lowercase();
        } else if let Some((key, value)) = line.split_once('=') {
            found.push((
                format!("{section}.{}", key.trim().to_ascii_lowercase()),
                value.trim().trim_matches('"').into(),
            ));
        }
    }
    found
}

/// Never blocks, whatever a command has put there.
fn read_small(path: &Path) -> Option<String> {
    let file = File::from(
        rustix::fs::open(path, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, 0.into()).ok()?,
    );
    let mut bytes = Vec::new();
    file.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}
