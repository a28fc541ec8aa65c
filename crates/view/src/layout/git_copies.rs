//! Gives a command a private copy of each repository's config.
//!
//! A link is mounted over the file. Git locks and replaces a link's target, so it works on the copy.

use std::path::{Path, PathBuf};

use stockade_sandbox::Access;

use super::LayoutBuilder;

const COPIES: &str = ".stockade";
const ELSEWHERE: &str = "/dev/.git";
/// A larger config stays read-only.
const MAX_COPIED_BYTES: usize = 1_000_000;
const MAX_HOOKS: usize = 100;

impl LayoutBuilder<'_> {
    pub(super) fn copy_git_configs(&mut self) {
        let mut folder = None;
        for index in 0..self.layout.repositories.len() {
            let git_dir = self.layout.repositories[index].git_dir.clone();
            let config = git_dir.join("config");
            let is_denied = self.must_hold.iter().any(|held| config.starts_with(held));
            if !self.is_guarded(&config)
                || is_denied
                || self.host.is_link(&config)
                || self.host.bytes(&config).is_none_or(|text| text.len() > MAX_COPIED_BYTES)
            {
                continue;
            }
            let folder: &PathBuf = folder.get_or_insert_with(|| self.add_folder_of_copies(&git_dir));
            let copy = folder.join(if index == 0 { "config".into() } else { format!("config-{index}") });
            let target =
                if folder == Path::new(ELSEWHERE) { copy.clone() } else { relative(&git_dir, &copy) };
            self.set(&config, Access::Link(target));
            self.layout.repositories[index].config_copy = Some(copy);
        }
    }

    fn is_guarded(&self, path: &Path) -> bool {
        self.layout.rules.get(path) == Some(&Access::Read) && *self.layout.around(path) == Access::Write
    }

    /// Inside the repository if it can be, so that `cp -a` makes a repository with a config of its own. The
    /// hooks are the one folder there that is ours to add to, since it is read-only.
    fn add_folder_of_copies(&mut self, git_dir: &Path) -> PathBuf {
        let hooks = git_dir.join("hooks");
        let has_room = self.is_guarded(&hooks)
            && self.layout.rules_below(&hooks).next().is_none()
            && !self.host.is_link(&hooks)
            && self.can_mirror(&hooks)
            && self.host.is_folder(&hooks)
            && self.host.entries(&hooks).len() <= MAX_HOOKS
            && !self.host.has_name(&hooks.join(COPIES));
        let folder = if has_room { hooks.join(COPIES) } else { ELSEWHERE.into() };
        if has_room {
            self.set(&hooks, Access::Mirror);
        }
        self.set(&folder, Access::Scratch);
        folder
    }
}

fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(one, other)| one == other).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect()
}
