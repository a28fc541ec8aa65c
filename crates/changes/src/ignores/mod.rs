//! The ignore files that apply in a folder.

mod rules;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_blobs::Hash;

use rules::IgnoreRules;

/// Later ones win.
const FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
/// Ignored unless a file says otherwise: each can be made again, and a project may have no ignore file.
const FOLDERS: [&str; 3] = [".venv", "__pycache__", "node_modules"];
const MAX_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Default)]
pub struct Ignores(Option<Arc<IgnoreLevel>>);

#[derive(Debug)]
struct IgnoreLevel {
    rules: Arc<IgnoreRules>,
    /// A file was too long, or could not be read to its end.
    is_cut: bool,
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
        let (mut text, mut is_cut) = (Vec::new(), false);
        for file in FILES.into_iter().filter(|name| name.split('/').next().is_some_and(&has)).filter_map(open)
        {
            let mut own = Vec::new();
            if !file.take(MAX_BYTES + 1).read_to_end(&mut own).is_ok_and(|length| length as u64 <= MAX_BYTES)
            {
                // Half of a rule could match more than all of it.
                own.truncate(own.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
                is_cut = true;
            }
            text.extend(own.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&own));
            text.push(b'\n');
        }
        if text.is_empty() {
            return above;
        }
        let source = (folder.to_owned(), Hash::of(&text));
        let known = earlier.0.as_ref().filter(|level| level.source == source);
        let rules =
            known.map_or_else(|| Arc::new(IgnoreRules::parse(&text)), |level| Arc::clone(&level.rules));
        Self(Some(Arc::new(IgnoreLevel { rules, is_cut, source, above })))
    }

    /// For what [`Self::within`] has returned: whether that folder's own rules ignore all of it, themselves included.
    pub(crate) fn are_disowning<R: Read>(
        &self,
        folder: &Path,
        has: impl Fn(&str) -> bool,
        open: impl Fn(&str) -> Option<R>,
    ) -> bool {
        let cover_all = |rules: &Self| {
            [".gitignore", "any name"].iter().all(|name| rules.cover(&folder.join(name), false))
        };
        has(".gitignore")
            && !has(".git")
            && cover_all(self)
            && cover_all(&Self::default().within(folder, has, open, self))
    }

    pub fn cover(&self, path: &Path, is_folder: bool) -> bool {
        let verdict = self.levels().find_map(|level| {
            let below = path.strip_prefix(&level.source.0).ok()?;
            level.rules.ignore(below.as_os_str().as_encoded_bytes(), is_folder)
        });
        verdict.unwrap_or_else(|| is_folder && FOLDERS.iter().any(|name| path.ends_with(name)))
    }

    /// Whether some rules are not obeyed, because there are too many.
    pub fn are_cut(&self) -> bool {
        self.levels().any(|level| level.is_cut || level.rules.are_cut)
    }

    fn levels(&self) -> impl Iterator<Item = &IgnoreLevel> {
        std::iter::successors(self.0.as_deref(), |level| level.above.0.as_deref())
    }
}
