//! Finds all that git on the host would obey and that a job can write.
//!
//! It starts at the workspace and goes where git goes: into worktrees, submodules and the repositories that an index
//! names. It follows no link. A link, or a pointer that leads astray, is itself a thing that git would obey.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_sandbox::{Access, Layout};

use crate::files::{self, DISARMED};
use crate::looks::{Looks, Signature};

/// Any other name is run as a program.
const STRATEGIES: [&str; 6] = ["octopus", "ort", "ours", "recursive", "resolve", "subtree"];
/// Of folders in `modules`, and of repositories within repositories.
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Item {
    /// With the top of its checkout.
    Config(Vec<u8>, PathBuf),
    /// A rebase's list of steps.
    Todo(Vec<u8>),
    /// Git runs or follows it as a whole.
    Whole(Signature),
    /// A `HEAD` that makes a checkout's top look like a repository, which git uses once `.git` is broken.
    Impostor,
}

#[derive(Debug, Default)]
pub(crate) struct Repositories {
    pub(super) items: BTreeMap<PathBuf, Item>,
    pub checkouts: BTreeSet<PathBuf>,
}

/// The repositories that each index names, for as long as it is the same file.
pub(crate) type Indexes = HashMap<PathBuf, (Signature, Vec<PathBuf>)>;

/// Landlock alone cannot hold a guard inside a writable folder.
pub(crate) fn is_writable(layout: &Layout, path: &Path) -> bool {
    match layout.uses_namespaces {
        true => *layout.access(path) == Access::Write,
        false => path.ancestors().any(|above| layout.rules.get(above) == Some(&Access::Write)),
    }
}

impl Repositories {
    /// A job can cut a checkout loose from its repository, so those that were found `earlier` are looked at again.
    pub fn survey(layout: &Layout, earlier: &Self, looks: &mut Looks, indexes: &mut Indexes) -> Self {
        let mut walk =
            Walk { layout, looks, indexes, found: Self::default(), git_dirs: BTreeSet::new(), depth: 0 };
        if !layout.fork.are_in_image() {
            walk.checkout(&layout.workspace);
        }
        for repository in &layout.git.repositories {
            walk.git_dir(&repository.git_dir, &repository.top);
        }
        earlier.checkouts.iter().for_each(|top| walk.checkout(top));
        for path in &layout.git.missing {
            let top = layout.rule_for(path).0;
            let found = path.strip_prefix(top).ok().and_then(|within| walk.looks.find(top, within));
            found.into_iter().for_each(|(path, found)| walk.add(&path, Item::Whole(found)));
        }
        walk.found
    }
}

struct Walk<'a> {
    layout: &'a Layout,
    looks: &'a mut Looks,
    indexes: &'a mut Indexes,
    found: Repositories,
    git_dirs: BTreeSet<PathBuf>,
    depth: usize,
}

impl Walk<'_> {
    fn checkout(&mut self, top: &Path) {
        if !is_writable(self.layout, top) || self.found.checkouts.contains(top) {
            return;
        }
        let marker = top.join(".git");
        let found = self.looks.entry(&marker);
        let is_bare = self.looks.entry(&top.join("HEAD")).is_some()
            && ["objects", "commondir"].iter().any(|name| self.looks.entry(&top.join(name)).is_some());
        match found {
            None if is_bare => return self.git_dir(top, top),
            None => return,
            Some(_) if is_bare => self.add(&top.join("HEAD"), Item::Impostor),
            Some(_) => {}
        }
        self.found.checkouts.insert(top.into());
        let git_dir = match found {
            Some(found) if found.kind.is_dir() => Some(marker),
            _ => self.pointer(&marker, b"gitdir:", |_| true),
        };
        let Some(git_dir) = git_dir else { return };
        self.git_dir(&git_dir, top);
        for inner in self.gitlinks(&git_dir.join("index")) {
            // Git enters no submodule by way of a link, and no path in an index goes upwards.
            let is_plain = inner.iter().all(|name| name != ".." && name != "/");
            if let Some((inner, _)) =
                self.looks.find(top, &inner).filter(|(_, found)| is_plain && found.kind.is_dir())
            {
                self.deeper(|walk| walk.checkout(&inner));
            }
        }
    }

    fn git_dir(&mut self, git_dir: &Path, top: &Path) {
        if !is_writable(self.layout, git_dir) || !self.git_dirs.insert(git_dir.into()) {
            return;
        }
        for config in ["config", "config.worktree"].map(|name| git_dir.join(name)) {
            self.text(&config, |text| Some(Item::Config(text, top.into())));
        }
        let owner = git_dir.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
        if let Some(common) = self.pointer(&git_dir.join("commondir"), b"", |common| Some(common) == owner) {
            self.git_dir(&common, top);
        }
        // The second holds remotes in a form from before the config had them.
        for file in ["hooks", "remotes"].map(|name| self.entries(&git_dir.join(name))).concat() {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if !name.ends_with(".sample") && !name.contains(DISARMED) {
                self.whole(&file);
            }
        }
        self.steps_under_way(git_dir);
        for worktree in self.folders(&git_dir.join("worktrees")) {
            let marker = self
                .looks
                .entry(&worktree.join("gitdir"))
                .and_then(|_| target(&worktree.join("gitdir"), b""));
            let own_top = marker.as_deref().and_then(Path::parent);
            self.deeper(|walk| walk.git_dir(&worktree, own_top.unwrap_or(top)));
            own_top.into_iter().for_each(|top| self.deeper(|walk| walk.checkout(top)));
        }
        self.modules(&git_dir.join("modules"), top);
    }

    /// What `git rebase --continue` and `git cherry-pick --continue` go on with.
    fn steps_under_way(&mut self, git_dir: &Path) {
        let (rebase, picks) = (git_dir.join("rebase-merge"), git_dir.join("sequencer"));
        let is_foreign = |strategy: &str| !STRATEGIES.contains(&strategy.trim());
        if self.is_folder(&rebase) {
            self.text(&rebase.join("git-rebase-todo"), |text| Some(Item::Todo(text)));
            self.whole_if(&rebase.join("strategy"), |text| is_foreign(&String::from_utf8_lossy(&text)));
        }
        if self.is_folder(&picks) {
            self.whole_if(&picks.join("opts"), |text| {
                let options = stockade_git::read_past_errors(text).into_iter();
                options.into_iter().any(|(key, value)| {
                    key.section != "options"
                        || key.name == "strategy" && value.is_none_or(|value| is_foreign(&value))
                })
            });
        }
    }

    /// A submodule's name can hold slashes, so its repository is at any depth.
    fn modules(&mut self, folder: &Path, top: &Path) {
        for module in self.folders(folder) {
            match self.looks.entry(&module.join("HEAD")).filter(|head| !head.kind.is_dir()) {
                Some(_) => self.deeper(|walk| walk.git_dir(&module, top)),
                None => self.deeper(|walk| walk.modules(&module, top)),
            }
        }
    }

    fn deeper(&mut self, step: impl FnOnce(&mut Self)) {
        self.depth += 1;
        match self.depth {
            ..=MAX_DEPTH => step(self),
            _ => self.looks.is_cut_short = true,
        }
        self.depth -= 1;
    }

    /// Where a link or a file of one line leads, if that is a place to go on looking in.
    fn pointer(&mut self, file: &Path, prefix: &[u8], is_proper: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let found = self.looks.entry(file)?;
        let target =
            if found.kind.is_symlink() { Some(stockade_links::resolve(file)) } else { target(file, prefix) };
        let is_known = |target: &PathBuf| {
            let mut homes = self
                .layout
                .git
                .repositories
                .iter()
                .map(|known| &known.git_dir)
                .chain([&self.layout.workspace]);
            homes.any(|home| target.starts_with(home)) && is_proper(target)
        };
        // A worktree of another of the user's repositories is theirs, like that repository.
        let is_users = target.as_ref().is_some_and(|git_dir| {
            matches!(self.layout.access(git_dir), Access::Read)
                && self::target(&git_dir.join("gitdir"), b"").as_deref() == Some(file)
        });
        let target = target.filter(is_known);
        if target.is_none() && !is_users {
            self.add(file, Item::Whole(found));
        }
        target
    }

    fn gitlinks(&mut self, index: &Path) -> Vec<PathBuf> {
        let Some(found) = self.looks.entry(index) else { return Vec::new() };
        if !found.kind.is_file() {
            self.add(index, Item::Whole(found));
        }
        if let Some((_, links)) = self.indexes.get(index).filter(|(known, _)| *known == found) {
            return links.clone();
        }
        let is_settled = found.is_settled();
        let links = stockade_changes::gitlinks(&Default::default(), index);
        self.indexes.extend(is_settled.then(|| (index.into(), (found, links.clone()))));
        links
    }

    fn is_folder(&mut self, path: &Path) -> bool {
        let found = self.looks.entry(path);
        found
            .filter(|found| found.kind.is_symlink())
            .into_iter()
            .for_each(|link| self.add(path, Item::Whole(link)));
        found.is_some_and(|found| found.kind.is_dir())
    }

    fn entries(&mut self, folder: &Path) -> Vec<PathBuf> {
        let is_open = is_writable(self.layout, folder) && self.is_folder(folder);
        let names = if is_open { self.looks.names(folder) } else { Vec::new() };
        names.into_iter().map(|name| folder.join(name)).collect()
    }

    fn folders(&mut self, folder: &Path) -> Vec<PathBuf> {
        self.entries(folder).into_iter().filter(|entry| self.is_folder(entry)).collect()
    }

    /// What cannot be read here may still be read by git, so it counts as a whole.
    fn text(&mut self, file: &Path, item: impl FnOnce(Vec<u8>) -> Option<Item>) {
        let Some(found) = is_writable(self.layout, file).then(|| self.looks.entry(file)).flatten() else {
            return;
        };
        files::read(file)
            .map_or(Some(Item::Whole(found)), item)
            .into_iter()
            .for_each(|item| self.add(file, item));
    }

    fn whole_if(&mut self, file: &Path, is_dangerous: impl FnOnce(Vec<u8>) -> bool) {
        let found = self.looks.entry(file);
        self.text(file, |text| found.filter(|_| is_dangerous(text)).map(Item::Whole));
    }

    fn whole(&mut self, file: &Path) {
        self.looks.entry(file).into_iter().for_each(|found| self.add(file, Item::Whole(found)));
    }

    fn add(&mut self, path: &Path, item: Item) {
        let is_named = |granted: &PathBuf| {
            granted == path || Some(&**granted) == path.parent() && granted.ends_with("hooks")
        };
        if is_writable(self.layout, path) && !self.layout.granted.iter().any(is_named) {
            self.found.items.insert(path.into(), item);
        }
    }
}

/// Whether a write to this file could change what a survey finds.
pub(crate) fn may_matter(file: &Path) -> bool {
    const FOLDERS: [&str; 6] = [".git", "hooks", "objects", "rebase-merge", "remotes", "sequencer"];
    const FILES: [&str; 6] = ["HEAD", "commondir", "config", "config.worktree", "gitdir", "index"];
    FILES.iter().any(|name| file.ends_with(name))
        || file.iter().any(|part| FOLDERS.iter().any(|name| part == *name))
}

/// The config of the repository that git finds from `folder`.
pub(crate) fn config_at(folder: &Path) -> Option<PathBuf> {
    let marker = stockade_links::resolve(folder)
        .ancestors()
        .map(|top| top.join(".git"))
        .find(|marker| marker.exists())?;
    let git_dir =
        if marker.is_dir() { stockade_links::resolve(&marker) } else { target(&marker, b"gitdir:")? };
    Some(target(&git_dir.join("commondir"), b"").unwrap_or(git_dir).join("config"))
}

/// Git cuts only line ends off, and a relative path starts at the file's folder.
fn target(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = files::read(file).ok()?;
    let mut line = text.strip_prefix(prefix)?;
    line = if prefix.is_empty() { line } else { line.strip_prefix(b" ")? };
    while let [rest @ .., b'\n' | b'\r'] = line {
        line = rest;
    }
    let path = Some(line).filter(|line| !line.contains(&0) && !line.contains(&b'\n'))?;
    Some(stockade_links::resolve(&file.with_file_name("").join(OsStr::from_bytes(path))))
}
