//! Lets git work, and keeps from a command whatever git on the host would later run or follow.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use stockade_policy::expand;
use stockade_sandbox::{Access, Repository};

use super::LayoutBuilder;
use super::git_config::GitConfig;
use crate::inputs::PROJECT_MARKERS;

/// Each moves one of git's configuration files.
pub(super) const VARIABLES: [&str; 3] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "XDG_CONFIG_HOME"];
const OBEYED: [&str; 4] = ["config", "hooks", "config.worktree", "commondir"];
/// Bounds the work that a command can make for later calls by filling `.git/modules`.
const MAX_FOLDERS: usize = 500;

impl LayoutBuilder<'_> {
    pub(super) fn add_granted_repositories(&mut self) {
        // A `write:` permission for a checkout, or for all of its `.git`, is not one for the hooks in it.
        for granted in self.writable.clone() {
            let candidates = [granted.join(".git"), granted];
            if let Some(git_dir) =
                candidates.iter().find(|folder| self.is_repository(folder) && !self.host.is_link(folder))
            {
                self.protect_repository(git_dir, &mut MAX_FOLDERS.clone());
            }
        }
    }

    pub(super) fn add_own_repository(&mut self) {
        let marker = self.workspace.join(".git");
        let Some(target) = self.host.trace(&marker).target else {
            return drop(self.protect(&marker));
        };
        let common = if self.host.is_folder(&target) { Some(target) } else { self.open_elsewhere(&marker) };
        self.layout.git.elsewhere = common
            .clone()
            .filter(|common| !common.starts_with(self.workspace) && self.layout.rules.contains_key(common));
        if self.host.is_link(&marker) && *self.access(&marker) == Access::Write {
            self.set(&marker, Access::Read);
        }
        if self.host.is_file(&marker) {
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
        let workspace = self.workspace;
        let git_dir = self.follow(workspace, self.host.text(marker)?.strip_prefix("gitdir:")?)?;
        if self.access(&git_dir).is_writable() && self.access(&git_dir).shows_host()
            || git_dir.starts_with(workspace)
        {
            return Some(git_dir);
        }
        if self.layout.image.is_some() {
            return None;
        }
        let in_worktrees =
            git_dir.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
        let common = match in_worktrees.filter(|_| self.worktree_marker(&git_dir).as_deref() == Some(marker))
        {
            // By its place, and not by its `commondir` file.
            Some(common) => common.to_owned(),
            None => Some(git_dir.clone())
                .filter(|git_dir| self.checkout_of(git_dir).as_deref() == Some(workspace))?,
        };

        let is_commands_own = common.starts_with(self.session.state_path());
        (self.is_repository(&common) && !is_commands_own && !self.lies_in_checkout(&common)).then(|| {
            // A repository that the fork has no copy of is the host's.
            let is_own = self.session.fork.is_none() || self.layout.fork.holding(&common).is_some();
            self.set(&common, if self.policy.may_write && is_own { Access::Write } else { Access::Read });
            common
        })
    }

    /// A command in that checkout could have dressed one of its folders up as a repository.
    fn lies_in_checkout(&self, folder: &Path) -> bool {
        let mut above = folder.ancestors().take_while(|above| Some(*above) != self.home);
        let is_project =
            |folder: &&Path| PROJECT_MARKERS.iter().any(|name| self.host.has_name(&folder.join(name)));
        let Some(top) = above.find(is_project) else { return false };
        let pointer = self.host.text(&top.join(".git")).unwrap_or_default();
        let git_dir = self.follow(top, pointer.strip_prefix("gitdir:").unwrap_or(".git"));
        top == folder || !git_dir.is_some_and(|git_dir| folder.starts_with(git_dir))
    }

    fn protect_repository(&mut self, git_dir: &Path, budget: &mut usize) {
        OBEYED.iter().for_each(|name| drop(self.protect(&git_dir.join(name))));
        let home = self.home;
        let own = ["config", "config.worktree"].map(|name| git_dir.join(name));
        let config = GitConfig::read(self.host, self.shared_config_files().chain(own), home);
        let checkout =
            config.values("core.worktree").last().and_then(|checkout| self.follow(git_dir, checkout));
        if let Some(marker) =
            checkout.as_ref().map(|top| top.join(".git")).filter(|marker| self.host.is_file(marker))
        {
            self.protect(&marker);
        }
        let is_linked =
            self.host.is_file(&self.workspace.join(".git")) && !git_dir.starts_with(self.workspace);
        let beside = git_dir.parent().filter(|_| git_dir.ends_with(".git") && !is_linked);
        let top = checkout.unwrap_or_else(|| beside.unwrap_or(self.workspace).into());
        if self.layout.git.repositories.iter().all(|known| known.git_dir != git_dir) {
            self.layout.git.repositories.push(Repository { git_dir: git_dir.into(), top: top.clone() });
        }
        self.protect_what_is_named(&config, &top);
        self.protect_linked_hooks(&git_dir.join("hooks"));
        self.protect_embedded_submodules(&top, budget);
        for worktree in self.subfolders(&git_dir.join("worktrees"), budget) {
            // One that the host does not have, such as in the session's /tmp, stays removable.
            let Some(marker) = self.worktree_marker(&worktree) else { continue };
            let top = marker.parent().unwrap_or(&top);
            let own = GitConfig::read(self.host, [worktree.join("config.worktree")], home);
            self.protect_what_is_named(&own, top);
            // So does one that commands may write. Its pointers are checked after each call.
            if top == self.workspace || *self.access(top) != Access::Write {
                ["commondir", "gitdir", "config.worktree"]
                    .iter()
                    .for_each(|name| drop(self.protect(&worktree.join(name))));
                self.protect(&marker);
                self.protect_submodules(&worktree.join("modules"), budget);
            }
        }
        self.protect_submodules(&git_dir.join("modules"), budget);
    }

    /// The files that git reads for every repository. Another shell may lack a variable, so each place counts.
    fn shared_config_files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let in_home = |name| self.home.map(|home| home.join(name));
        let files = [
            Some("/etc/gitconfig".into()),
            self.path_in("GIT_CONFIG_SYSTEM"),
            in_home(".config/git/config"),
            self.path_in("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")),
            in_home(".gitconfig"),
            self.path_in("GIT_CONFIG_GLOBAL"),
        ];
        files.into_iter().flatten()
    }

    /// The includes and hooks of a configuration that applies to the checkout at `top`.
    fn protect_what_is_named(&mut self, config: &GitConfig, top: &Path) {
        config.included.iter().for_each(|file| self.protect_or_disarm(file));
        self.note_what_is_named(config, top);
        let home = self.home;
        for hooks in config.values("core.hookspath").filter_map(|folder| expand(Path::new(folder), top, home))
        {
            self.protect_or_disarm(&hooks);
            self.protect_linked_hooks(&hooks);
            self.sketch_generated_hooks(&hooks);
        }
    }

    fn note_what_is_named(&mut self, config: &GitConfig, top: &Path) {
        let hooks = config.values("core.hookspath").map(Path::new);
        let (git, home) = (&mut self.layout.git, self.home);
        let relative = hooks.clone().filter(|folder| folder.is_relative() && !folder.starts_with("~"));
        let mut all: BTreeSet<PathBuf> = relative.map(PathBuf::from).collect();
        all.extend(git.relative_hooks.iter().map(PathBuf::from));
        git.relative_hooks = all.iter().collect();
        git.pushes_upstream |=
            config.values("push.default").any(|value| matches!(value, "upstream" | "tracking"));
        self.read_by_git.extend(
            config.included.iter().cloned().chain(hooks.filter_map(|folder| expand(folder, top, home))),
        );
    }

    /// Call it once the overlays are known.
    pub(super) fn list_git_files_in_home(&mut self) {
        let shared = GitConfig::read(self.host, self.shared_config_files(), self.home);
        self.note_what_is_named(&shared, self.workspace);
        self.read_by_git.extend(self.shared_config_files());
        let is_copied = |path: &&PathBuf| {
            [path, &self.host.resolve(path)].iter().any(|path| self.layout.sessions_copy(path).is_some())
        };
        self.layout.git.in_home = self.read_by_git.iter().filter(is_copied).collect();
    }

    fn protect_or_disarm(&mut self, path: &Path) {
        if self.protect(path).is_empty() && !self.host.exists(path) {
            let place = self.host.resolve(path);
            self.layout.git.missing.extend((*self.access(&place) == Access::Write).then_some(place));
        }
    }

    /// Husky writes its hooks again at every install, into a folder that ignores itself.
    fn sketch_generated_hooks(&mut self, hooks: &Path) {
        let hooks = self.host.resolve(hooks);
        let is_guarded = self.layout.rules.get(&hooks) == Some(&Access::Read)
            && *self.layout.around(&hooks) == Access::Write;
        if !is_guarded || !self.layout.uses_namespaces {
            return;
        }
        for folder in [hooks.join("_"), hooks] {
            let ignores_itself =
                self.host.text(&folder.join(".gitignore")).is_some_and(|text| text.trim() == "*");
            if ignores_itself && !self.host.is_link(&folder) {
                return self.set(&folder, Access::Sketch);
            }
        }
    }

    fn protect_linked_hooks(&mut self, hooks: &Path) {
        for link in self.host.entries(hooks).into_iter().filter(|entry| entry.kind.is_symlink()) {
            self.protect(&hooks.join(link.name));
        }
    }

    /// A repository that was added as a submodule where it stood keeps its own `.git` folder.
    fn protect_embedded_submodules(&mut self, top: &Path, budget: &mut usize) {
        let modules = GitConfig::read(self.host, [top.join(".gitmodules")], None);
        for path in modules.values("submodule.path") {
            let Some(git_dir) = self.follow(&top.join(path), ".git") else { continue };
            let is_below =
                git_dir.parent().is_some_and(|checkout| checkout != top && checkout.starts_with(top));
            if is_below && self.host.is_folder(&git_dir) && self.afford(&git_dir, 1, budget) {
                self.protect_repository(&git_dir, budget);
            }
        }
    }

    /// A submodule's name can hold slashes, so its repository is at any depth.
    fn protect_submodules(&mut self, folder: &Path, budget: &mut usize) {
        if !self.host.exists(folder) {
            self.layout.watched.push(folder.into());
        }
        for module in self.subfolders(folder, budget) {
            if self.host.exists(&module.join("config")) {
                self.protect_repository(&module, budget)
            } else {
                self.protect_submodules(&module, budget)
            }
        }
    }

    fn subfolders(&mut self, folder: &Path, budget: &mut usize) -> Vec<PathBuf> {
        let entries = self.host.entries(folder).into_iter();
        let folders = entries.filter(|entry| entry.kind.is_dir()).map(|entry| folder.join(entry.name));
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
        self.follow(git_dir, &self.host.text(&git_dir.join("gitdir"))?)
            .filter(|marker| marker.file_name() == Some(OsStr::new(".git")))
    }

    fn checkout_of(&self, git_dir: &Path) -> Option<PathBuf> {
        let config = GitConfig::read(self.host, [git_dir.join("config")], None);
        self.follow(git_dir, config.values("core.worktree").last()?)
    }

    fn is_repository(&self, folder: &Path) -> bool {
        self.host.is_folder(&folder.join("objects")) && self.host.is_file(&folder.join("HEAD"))
    }

    fn follow(&self, base: &Path, pointer: &str) -> Option<PathBuf> {
        self.host.trace(&base.join(pointer.trim())).target
    }
}
