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
        let Some(first) = self.layout.git.repositories.first().map(|first| first.git_dir.clone()) else {
            return;
        };
        let is_copied = |config: &&PathBuf| {
            self.layout.git.owner_of(config).is_some()
                && self.is_guarded(config)
                && !self.must_hold.iter().any(|held| config.starts_with(held))
                && !self.host.is_link(config)
                && self.host.bytes(config).is_some_and(|text| text.len() <= MAX_COPIED_BYTES)
        };
        let configs: Vec<PathBuf> = self.layout.rules.keys().filter(is_copied).cloned().collect();
        let mut folder = None;
        for (index, config) in configs.into_iter().enumerate() {
            let folder: &PathBuf = folder.get_or_insert_with(|| self.add_folder_of_copies(&first));
            let copy = folder.join(if index == 0 { "config".into() } else { format!("config-{index}") });
            let is_elsewhere = folder == Path::new(ELSEWHERE);
            let target =
                if is_elsewhere { copy.clone() } else { relative(&config.with_file_name(""), &copy) };
            self.set(&config, Access::Link(target));
            self.layout.git.copies.push((config, copy));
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
