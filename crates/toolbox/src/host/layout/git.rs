//! Lets git work, and keeps from a command whatever git on the host would later run or follow.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use stockade_policy::{Mode, expand};
use stockade_sandbox::Access;

use super::Draft;
use super::git_config::GitConfig;
use super::paths::trace;
use crate::host::workspace::is_project;

const OBEYED: [&str; 4] = ["config", "hooks", "config.worktree", "commondir"];
/// Bounds the work that a command can make for later calls by filling `.git/modules`.
const MAX_FOLDERS: usize = 500;

impl Draft<'_> {
    pub(super) fn add_repositories(&mut self) {
        self.add_own_repository();
        // A `write:` permission for a checkout, or for all of its `.git`, is not one for the hooks in it.
        for granted in self.writable.clone() {
            let candidates = [granted.join(".git"), granted];
            if let Some(git_dir) =
                candidates.iter().find(|folder| is_repository(folder) && !folder.is_symlink())
            {
                self.protect_repository(git_dir, &mut MAX_FOLDERS.clone());
            }
        }
    }

    fn add_own_repository(&mut self) {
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
        self.protect_repository(&common, &mut MAX_FOLDERS.clone());
    }

    /// Follows the `.git` file of a linked worktree or a submodule. A command can write such a file,
    /// so it counts only if the folder that it names points back here, from where commands cannot write.
    fn open_elsewhere(&mut self, marker: &Path) -> Option<PathBuf> {
        let workspace = &self.toolbox.workspace;
        let git_dir = follow(workspace, self.reader.text(marker)?.strip_prefix("gitdir:")?)?;
        if self.access(&git_dir).is_writable() && self.access(&git_dir).shows_host()
            || git_dir.starts_with(workspace)
        {
            return Some(git_dir);
        }
        let in_worktrees =
            git_dir.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
        let common = match in_worktrees.filter(|_| self.worktree_marker(&git_dir).as_deref() == Some(marker))
        {
            // By its place, and not by its `commondir` file.
            Some(common) => common.to_owned(),
            None => Some(git_dir.clone())
                .filter(|git_dir| self.checkout_of(git_dir).as_ref() == Some(workspace))?,
        };

        let is_commands_own = self.toolbox.state.canonicalize().is_ok_and(|state| common.starts_with(state));
        (is_repository(&common) && !is_commands_own && !self.lies_in_checkout(&common)).then(|| {
            self.set(&common, if self.config.mode == Mode::Workspace { Access::Write } else { Access::Read });
            common
        })
    }

    /// A command in that checkout could have dressed one of its folders up as a repository.
    fn lies_in_checkout(&self, folder: &Path) -> bool {
        let mut above = folder.ancestors().take_while(|above| Some(*above) != self.toolbox.home());
        let Some(top) = above.find(|above| is_project(above)) else { return false };
        let pointer = self.reader.text(&top.join(".git")).unwrap_or_default();
        let git_dir = follow(top, pointer.strip_prefix("gitdir:").unwrap_or(".git"));
        top == folder || !git_dir.is_some_and(|git_dir| folder.starts_with(git_dir))
    }

    fn protect_repository(&mut self, git_dir: &Path, budget: &mut usize) {
        OBEYED.iter().for_each(|name| drop(self.protect(&git_dir.join(name))));
        let home = self.toolbox.home();
        let config =
            GitConfig::read(&self.reader, self.user_config_files().chain([git_dir.join("config")]), home);
        let checkout = config.values("core.worktree").last().and_then(|checkout| follow(git_dir, checkout));
        if let Some(marker) = checkout.as_ref().map(|top| top.join(".git")).filter(|marker| marker.is_file())
        {
            self.protect(&marker);
        }
        let is_linked =
            self.toolbox.workspace.join(".git").is_file() && !git_dir.starts_with(&self.toolbox.workspace);
        let beside = git_dir.parent().filter(|_| git_dir.ends_with(".git") && !is_linked);
        let top = checkout.unwrap_or_else(|| beside.unwrap_or(&self.toolbox.workspace).into());
        config.included.iter().for_each(|file| drop(self.protect(file)));
        let moved =
            config.values("core.hookspath").filter_map(|folder| expand(Path::new(folder), &top, home));
        for hooks in moved.collect::<Vec<_>>() {
            self.protect(&hooks);
            self.protect_linked_hooks(&hooks);
        }
        self.protect_linked_hooks(&git_dir.join("hooks"));
        self.protect_embedded_submodules(&top, budget);
        for worktree in self.subfolders(&git_dir.join("worktrees"), budget) {
            // One that the host does not have, such as in the session's /tmp, stays removable.
            if let Some(marker) = self.worktree_marker(&worktree) {
                ["commondir", "gitdir", "config.worktree"]
                    .iter()
                    .for_each(|name| drop(self.protect(&worktree.join(name))));
                self.protect(&marker);
                self.protect_submodules(&worktree.join("modules"), budget);
            }
        }
        self.protect_submodules(&git_dir.join("modules"), budget);
    }

    fn user_config_files(&self) -> impl Iterator<Item = PathBuf> {
        let names = [".gitconfig", ".config/git/config"];
        self.toolbox.home().into_iter().flat_map(move |home| names.map(|name| home.join(name)))
    }

    fn protect_linked_hooks(&mut self, hooks: &Path) {
        let entries = self.reader.entries(hooks).into_iter();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            self.protect(&link.path());
        }
    }

    /// A repository that was added as a submodule where it stood keeps its own `.git` folder.
    fn protect_embedded_submodules(&mut self, top: &Path, budget: &mut usize) {
        let modules = GitConfig::read(&self.reader, [top.join(".gitmodules")], None);
        for git_dir in modules.values("submodule.path").filter_map(|path| follow(&top.join(path), ".git")) {
            let is_below =
                git_dir.parent().is_some_and(|checkout| checkout != top && checkout.starts_with(top));
            if is_below && git_dir.is_dir() && self.afford(&git_dir, 1, budget) {
                self.protect_repository(&git_dir, budget);
            }
        }
    }

    /// A submodule's name can hold slashes, so its repository is at any depth.
    fn protect_submodules(&mut self, folder: &Path, budget: &mut usize) {
        if !folder.exists() {
            self.layout.watched.push(folder.into());
        }
        for module in self.subfolders(folder, budget) {
            if module.join("config").exists() {
                self.protect_repository(&module, budget)
            } else {
                self.protect_submodules(&module, budget)
            }
        }
    }

    fn subfolders(&mut self, folder: &Path, budget: &mut usize) -> Vec<PathBuf> {
        let entries = self.reader.entries(folder).into_iter();
        let folders = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path());
        let folders: Vec<PathBuf> = folders.filter(|path| path.to_str().is_some()).collect();
        if self.afford(folder, folders.len(), budget) { folders } else { Vec::new() }
    }

    /// A folder that there is no budget to look into becomes read-only as a whole.
    fn afford(&mut self, folder: &Path, cost: usize, budget: &mut usize) -> bool {
        let left = budget.checked_sub(cost);
        match left {
            Some(left) => *budget = left,
            None => drop(self.protect(folder)),
        }
        left.is_some()
    }

    /// The `.git` file that a worktree's folder in the repository points back to, if it exists.
    fn worktree_marker(&self, git_dir: &Path) -> Option<PathBuf> {
        follow(git_dir, &self.reader.text(&git_dir.join("gitdir"))?)
            .filter(|marker| marker.file_name() == Some(OsStr::new(".git")))
    }

    fn checkout_of(&self, git_dir: &Path) -> Option<PathBuf> {
        let config = GitConfig::read(&self.reader, [git_dir.join("config")], None);
        follow(git_dir, config.values("core.worktree").last()?)
    }
}

fn is_repository(folder: &Path) -> bool {
    folder.join("objects").is_dir() && folder.join("HEAD").is_file()
}

fn follow(base: &Path, pointer: &str) -> Option<PathBuf> {
    trace(&base.join(pointer.trim())).target
}
