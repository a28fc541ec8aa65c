//! The ignore files that apply in a folder.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use stockade_blobs::Hash;

/// Later ones win.
const FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
/// Ignored unless a file says otherwise: each can be made again, and a project may have no ignore file.
const FOLDERS: [&str; 3] = [".venv", "__pycache__", "node_modules"];
const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Default)]
pub struct Ignores(Option<Arc<Level>>);

#[derive(Debug)]
struct Level {
    rules: Arc<Gitignore>,
    source: (PathBuf, Hash),
    above: Ignores,
}

impl Ignores {
    /// Whether a change to this file changes what its folder ignores.
    pub(crate) fn are_in(path: &Path) -> bool {
        FILES.iter().any(|name| path.ends_with(name))
    }

    /// Those for a folder directly below, where `has` tells names and `open` gives files. `earlier` is what
    /// this returned before, which saves compiling the same rules again.
    pub fn within<R: Read>(
        &self,
        folder: &Path,
        has: impl Fn(&str) -> bool,
        open: impl Fn(&str) -> Option<R>,
        earlier: &Self,
    ) -> Self {
        // A repository does not obey the one around it.
        let above = if has(".git") { Self::default() } else { self.clone() };
        let mut text = Vec::new();
        for name in FILES.into_iter().filter(|name| name.split('/').next().is_some_and(&has)) {
            if open(name).is_some_and(|file| file.take(MAX_BYTES).read_to_end(&mut text).is_ok()) {
                text.push(b'\n');
            }
        }
        if text.is_empty() {
            return above;
        }
        let source = (folder.to_owned(), Hash::of(&text));
        let known = earlier.0.as_ref().filter(|level| level.source == source);
        let rules = known.map_or_else(|| compile(folder, &text), |level| Arc::clone(&level.rules));
        Self(Some(Arc::new(Level { rules, source, above })))
    }

    pub fn cover(&self, path: &Path, is_folder: bool) -> bool {
        let levels = std::iter::successors(self.0.as_deref(), |level| level.above.0.as_deref());
        match levels.map(|level| level.rules.matched(path, is_folder)).find(|found| !found.is_none()) {
            Some(found) => found.is_ignore(),
            None => is_folder && FOLDERS.iter().any(|name| path.ends_with(name)),
        }
    }
}

fn compile(folder: &Path, text: &[u8]) -> Arc<Gitignore> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(text).lines() {
        // Git passes over a line that it cannot read, too.
        let _ = builder.add_line(None, line.trim_start_matches('\u{feff}'));
    }
    Arc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
}
