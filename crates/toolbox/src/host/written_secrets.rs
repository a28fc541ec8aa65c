//! Files in which a secret stands written down, so that keeping it from a command's variables would be in vain.

use std::path::{Path, PathBuf};

use stockade_policy::{Config, Permission, Refusal, expand};
use stockade_sandbox::Access;

use super::Toolbox;

const MAX_BYTES: u64 = 1 << 20;
/// A shorter one, such as a local model takes, is in any file by chance.
const MIN_SOUGHT: usize = 8;
/// In the home, besides its own dot files.
const SETTINGS: [&str; 4] = [".config/environment.d", ".config/fish", ".config/fish/conf.d", ".config/zsh"];

impl Toolbox {
    /// Those that have the value and that a command can read, among `more` and the places where people write a
    /// variable down: a shell's start files, and `.env`.
    pub fn files_that_tell(
        &self,
        config: &Config,
        value: &str,
        more: &[PathBuf],
    ) -> Result<Vec<PathBuf>, Refusal> {
        let within =
            |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let tops = self.home().into_iter().chain(self.has_host_workspace().then(|| self.workspace()));
        let is_dot_file =
            |file: &PathBuf| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let settings = self.home().into_iter().flat_map(|home| SETTINGS.map(|folder| home.join(folder)));
        let all =
            tops.map(PathBuf::from).flat_map(within).filter(is_dot_file).chain(settings.flat_map(within));
        let layout = self.configured_layout(config)?;
        let is_shown = |file: &PathBuf| match layout.access(file) {
            Access::Overlay { .. } => !layout.is_masked(file),
            access => access.shows_host(),
        };
        let real = all.chain(more.iter().cloned()).flat_map(|file| file.canonicalize());
        let mut telling = Vec::from_iter(real.filter(|file| is_shown(file) && holds(file, value.trim())));
        telling.sort();
        telling.dedup();
        Ok(telling)
    }

    /// Whether a command can change the host's own file, make it, or replace a link on the way to it.
    pub fn may_be_changed(&self, config: &Config, file: &Path) -> bool {
        let held = config.allow.iter().chain(config.rules.iter().flat_map(|rule| &rule.permissions));
        let granted =
            held.filter(|permission| matches!(permission, Permission::Write(_))).filter_map(Permission::path);
        let granted = granted
            .flat_map(|path| expand(path, self.workspace(), self.home()))
            .flat_map(|path| path.canonicalize());
        let writable =
            Vec::from_iter(granted.chain(self.has_host_workspace().then(|| self.workspace().into())));
        let file = std::path::absolute(file).unwrap_or_default();
        let mut on_the_way = file.ancestors().flat_map(|path| path.canonicalize());
        on_the_way.any(|path| writable.iter().any(|top| path.starts_with(top)))
    }
}

fn holds(file: &Path, value: &str) -> bool {
    let is_small = file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_BYTES);
    value.len() >= MIN_SOUGHT
        && is_small
        && std::fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(value))
}
