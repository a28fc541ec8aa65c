//! The session's home: tools install and configure in a copy, so the host's cannot be poisoned.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_journal::home;
use stockade_policy::Refusal;
use stockade_sandbox::{Access, Otherwise};

use super::LayoutBuilder;
use super::places::Holds;

/// From the home. Where that cannot be an overlay, each of these still is one.
const PACKAGE_CACHES: [&str; 7] = [".cache", ".cargo", ".npm", ".local/share/pnpm", ".m2", ".gradle", "go"];
/// Making room in a folder costs a mount for each of its entries. Its size stands for their number.
const MAX_MIRRORED_BYTES: u64 = 32 << 10;
/// Each plain name in the home costs a mount too.
const MAX_PLAIN_NAMES: usize = 2000;
/// Each is an overlay, which every call refreshes.
const MAX_LINKED_PLACES: usize = 32;
const MAX_CHANGED_FOLDERS: usize = 500;
/// Plain names that are tools' folders and not the user's.
const LIKE_DOT_FOLDERS: [&str; 2] = ["go", "snap"];

impl LayoutBuilder<'_> {
    pub(super) fn add_home(&mut self) -> Result<(), Refusal> {
        home::prepare(self.session)?;
        let home = self.home.filter(|home| {
            let is_own = self.access(home).is_writable() && self.access(home).shows_host();
            !is_own && home.parent().is_some() && *home != Path::new("/tmp") && self.host.is_folder(home)
        });
        if let Some(home) = home.filter(|home| home.to_str().is_some()) {
            self.layout.home.path = Some(home.into());
            match self.access(home).shows_host() {
                true => self.overlay_home(home)?,
                false => self.make_home(home)?,
            }
        }
        let moved = self.moved_places();
        let usual = PACKAGE_CACHES.iter().filter_map(|&place| {
            let holds = if matches!(place, ".cache" | ".npm") { Holds::Downloads } else { Holds::Packages };
            Some((self.home?.join(place), holds))
        });
        let places = usual.chain(moved.into_iter().map(|moved| (moved.path, moved.holds)));
        let mut places: Vec<_> = places.map(|(path, holds)| (self.host.resolve(&path), holds)).collect();
        places.sort_by(|(one, _), (other, _)| one.cmp(other));
        for (path, holds) in places.into_iter().filter(|&(_, holds)| holds != Holds::Credential) {
            self.add_place(&path, holds);
        }
        Ok(())
    }

    fn overlay_home(&mut self, home: &Path) -> Result<(), Refusal> {
        let gap_file = home::gap_path(self.session);
        self.layout.home.gap = self.host.text(&gap_file);
        if self.layout.home.gap.is_some() {
            return Ok(());
        }
        let (dotted, plain): (Vec<_>, Vec<_>) = self.host.entries(home).into_iter().partition(|entry| {
            entry.name.as_bytes().starts_with(b".") || LIKE_DOT_FOLDERS.iter().any(|name| entry.name == *name)
        });
        if plain.len() > MAX_PLAIN_NAMES {
            self.layout.home.gap = Some(format!(
                "it has over {MAX_PLAIN_NAMES} entries that do not start with a dot. Move some into a folder."
            ));
            return Ok(());
        }
        let store = home::create_store(self.session, home)?;
        self.set(home, Access::Overlay { store, otherwise: Otherwise::Redraw });
        // Through an overlay a socket or a FIFO leads nowhere, and a link leads to a place with a rule of its own.
        for entry in plain.iter().filter(|entry| entry.kind.is_dir() || entry.kind.is_file()) {
            let path = home.join(&entry.name);
            if path.to_str().is_some() {
                self.layout.rules.entry(path.clone()).or_insert(Access::Read);
                self.passing.insert(path);
            }
        }
        let in_config =
            self.host.entries(&home.join(".config")).into_iter().map(|entry| (home.join(".config"), entry));
        let links = dotted.into_iter().map(|entry| (home.into(), entry)).chain(in_config);
        let links =
            links.filter(|(_, entry)| entry.kind.is_symlink()).map(|(folder, entry)| folder.join(entry.name));
        let places: BTreeSet<PathBuf> = links.filter_map(|link| self.place_behind(&link, home)).collect();
        self.linked_places.extend(places.into_iter().take(MAX_LINKED_PLACES));
        Ok(())
    }

    /// As when `~/.cache` is on a larger disk, or `~/.gitconfig` in a checkout of dot files. Tools save a file by
    /// making another beside it, so it is that file's folder which counts.
    fn place_behind(&self, link: &Path, home: &Path) -> Option<PathBuf> {
        let target = self.host.trace(link).target?;
        let folder = match self.host.is_folder(&target) {
            true => target,
            false => target.parent().filter(|folder| folder.starts_with(home))?.into(),
        };
        (!self.workspace.starts_with(&folder)).then_some(folder)
    }

    /// With strict reads the home starts empty, but for the toolchains in it.
    fn make_home(&mut self, home: &Path) -> Result<(), Refusal> {
        let is_toolchain = |path: &Path| {
            let first = path.strip_prefix(home).ok().and_then(|within| within.iter().next());
            first.is_some_and(|name| name.as_bytes().starts_with(b".")) && !self.readable.contains(path)
        };
        let shown = self.layout.rules_below(home).filter(|(_, access)| **access == Access::Read);
        let toolchains =
            shown.map(|(path, _)| path).filter(|path| is_toolchain(path) && !self.host.is_link(path));
        self.linked_places.extend(toolchains.cloned().collect::<Vec<_>>());
        self.set(home, Access::Private(home::create_store(self.session, home)?.join("alone")));
        Ok(())
    }

    /// Call it after [`Self::add_home`], so that a cache keeps the store that it has always had.
    pub(super) fn add_linked_places(&mut self) {
        for path in std::mem::take(&mut self.linked_places) {
            self.add_place(&path, Holds::Settings);
        }
    }

    /// Makes a tool's folder copy-on-write, unless it lies in something that is.
    fn add_place(&mut self, path: &Path, holds: Holds) {
        let existing = self.host.kind(path);
        let is_cache = holds != Holds::Settings;
        let store = if is_cache { self.session.cache_store(path) } else { home::store(self.session, path) };
        let (top, access) = self.layout.rule_for(path);
        let is_in_home = self.layout.home.path.as_deref() == Some(top);
        if is_cache
            && is_in_home
            && matches!(access, Access::Overlay { .. })
            && self.host.is_folder(&store.join("upper"))
        {
            return self.layout.home.adopts.push((path.into(), store));
        }
        let is_too_wide = self.home.is_some_and(|home| home.starts_with(path));
        let is_taken = access.is_writable()
            && !(is_cache && is_in_home && matches!(access, Access::Private(_)))
            || *access == Access::System
            || path.starts_with(self.workspace);
        if is_too_wide || is_taken || path.to_str().is_none() || existing.is_some_and(|kind| !kind.is_dir()) {
            return;
        }
        // In strict mode what the host has in `~/.cache` is none of the command's business.
        if existing.is_some() && (access.shows_host() || self.policy.reads_host && is_cache) {
            let otherwise =
                if holds == Holds::Downloads { Otherwise::StartEmpty } else { Otherwise::ReadOnly };
            return self.set(path, Access::Overlay { store, otherwise });
        }
        if access.shows_host() {
            let is_mirrored = |folder: &Path| self.layout.rules.get(folder) == Some(&Access::Mirror);
            let parent =
                path.ancestors().skip(1).find(|above| is_mirrored(above) || self.host.is_folder(above));
            let Some(parent) = parent.filter(|parent| is_mirrored(parent) || self.can_mirror(parent)) else {
                return;
            };
            self.set(parent, Access::Mirror);
        }
        self.set(path, Access::Private(store.join("upper")));
    }

    pub(super) fn can_mirror(&self, folder: &Path) -> bool {
        folder.parent().is_some()
            && self.host.folder_size(folder).is_some_and(|size| size <= MAX_MIRRORED_BYTES)
    }

    /// Call it once the masks are known. Landlock keeps each of these folders from being looked up afresh, which
    /// does no harm unless it is one that the masks have too.
    pub(super) fn list_changed_folders(&mut self) {
        let Some(home) = self.layout.home.path.clone() else { return };
        let upper = match self.access(&home) {
            Access::Overlay { store, .. } => store.join("upper"),
            Access::Private(store) => store.clone(),
            _ => return,
        };
        let (mut changed, mut pending) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = pending.pop() {
            for entry in
                self.host.entries(&upper.join(&folder)).into_iter().filter(|entry| entry.kind.is_dir())
            {
                let (name, path) = (folder.join(&entry.name), home.join(&folder).join(&entry.name));
                let is_above = |other: &PathBuf| other.starts_with(&path) && *other != path;
                if self.lasting.iter().chain(&self.passing).chain(self.layout.rules.keys()).any(is_above) {
                    pending.push(name);
                } else if self.layout.rules.get(&path).is_none_or(|access| *access == Access::Hidden) {
                    changed.push(path);
                }
            }
        }
        self.layout.home.changed = changed.into_iter().take(MAX_CHANGED_FOLDERS).collect();
    }
}
