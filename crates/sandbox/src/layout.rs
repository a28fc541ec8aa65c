//! What a confined command sees of the file system.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stockade_disk::{Overlays, Stack};

use crate::{AgentAccess, Users};

/// What holds for a path and all below it, up to the next rule.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    Read,
    Write,
    /// Read-only, with room for mount points that the host's folder lacks.
    Mirror,
    /// This other folder appears in its place.
    Private(PathBuf),
    /// The host's content less the layout's [`Masks`], with the session's changes kept in `store`.
    Overlay {
        store: PathBuf,
        otherwise: Otherwise,
    },
    /// The host's content, with changes that only this sandbox sees. Without overlays it is read-only.
    Sketch,
    /// An empty folder that only this sandbox sees.
    Scratch,
    /// A link to this target covers the host's file.
    Link(PathBuf),
    Socket,
    Device,
    /// The job's own `/dev` or `/proc`.
    System,
    /// What the layout's [`ImageRoot`] has there. Only `/` can have this rule.
    Image,
}

/// What becomes of an overlay that the kernel cannot mount.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Otherwise {
    StartEmpty,
    ReadOnly,
    /// The sandbox is not built. The home's masks are its guards, so it takes another layout.
    Redraw,
}

impl Access {
    /// Whether what the host has there can be seen.
    pub fn shows_host(&self) -> bool {
        !matches!(self, Self::Hidden | Self::Private(_) | Self::Scratch | Self::System | Self::Image)
    }

    pub fn is_writable(&self) -> bool {
        use Access::*;
        matches!(self, Write | Private(_) | Overlay { .. } | Sketch | Scratch | Device | Image)
    }
}

/// Every path is absolute, and has a link at most as its last part.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Otherwise Landlock and seccomp stand alone.
    pub uses_namespaces: bool,
    pub workspace: PathBuf,
    /// Parents come before their children, and `/` is always there.
    pub rules: BTreeMap<PathBuf, Access>,
    /// Hidden folders that no permission opens.
    pub sealed: Vec<PathBuf>,
    /// Paths that would be protected if they existed. A job that creates one is reported.
    pub watched: Vec<PathBuf>,
    /// Those of them that are also renamed, so that nothing obeys them before a person has looked.
    pub disarmed: Vec<PathBuf>,
    /// A job that may make them has no Landlock, which would forbid its mounts.
    pub allows_user_namespaces: bool,
    /// Whether renames are trapped where there is an overlay, so that its folders can be renamed.
    pub renames_folders: bool,
    pub ssh_agent: AgentAccess,
    pub gpg_agent: AgentAccess,
    /// What a `write:` permission names, which lifts a guard on that very path.
    pub granted: Vec<PathBuf>,
    pub git: Git,
    pub masks: Masks,
    pub home: Home,
    /// What a fork has in place of the host's folders, and under its own. The rules apply on top of that.
    pub fork: Overlays,
    pub image: Option<ImageRoot>,
}

/// The root of an image session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageRoot {
    pub stack: Stack,
    pub users: Users,
}

/// What the guards need to know of git's configuration.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Git {
    /// The workspace's own, if that lies outside it, as a linked worktree's does.
    pub elsewhere: Option<PathBuf>,
    /// Those that commands may write.
    pub repositories: Vec<Repository>,
    /// Each of their configs that is a link to a private copy, with the place of that copy.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// Includes and folders of hooks that git would obey if they existed.
    pub missing: Vec<PathBuf>,
    /// Folders of hooks that each checkout has its own of, from its top.
    pub relative_hooks: PathList,
    /// Settings and hooks of which the session can have its own version.
    pub in_home: PathList,
    /// With `push.default = upstream`, a branch's `merge` says where a push goes.
    pub pushes_upstream: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub git_dir: PathBuf,
    /// The top of its checkout.
    pub top: PathBuf,
}

impl Git {
    /// The repository whose config, or whose worktree's, this is.
    pub fn owner_of(&self, config: &Path) -> Option<&Repository> {
        let folder =
            config.parent().filter(|_| config.ends_with("config") || config.ends_with("config.worktree"))?;
        let common = folder.parent().filter(|above| above.ends_with("worktrees")).and_then(Path::parent);
        self.repositories.iter().find(|known| known.git_dir == common.unwrap_or(folder))
    }
}

/// Names that overlays do not take from the host. A mount covers one file; a mask holds for whatever has the name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Masks {
    /// Once masked, these stay so for all of the session's jobs.
    pub lasting: PathList,
    /// Masked until a layout no longer lists them: missing folders that may come to hold a credential, and names
    /// at which the host's own file is mounted.
    pub passing: PathList,
    /// Files that appear in place of masked ones, with their text.
    pub copies: Vec<(PathBuf, String)>,
}

/// Each call sends and compares its layout, and one string costs far less than a hundred paths.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathList(String);

impl PathList {
    pub fn iter(&self) -> impl Iterator<Item = &Path> {
        self.0.split_terminator('\0').map(Path::new)
    }
}

impl<P: AsRef<Path>> FromIterator<P> for PathList {
    /// No layout has a path that is not UTF-8.
    fn from_iter<I: IntoIterator<Item = P>>(paths: I) -> Self {
        Self(paths.into_iter().filter_map(|path| Some(format!("{}\0", path.as_ref().to_str()?))).collect())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    pub path: Option<PathBuf>,
    /// Why it is no overlay, if it should have been one.
    pub gap: Option<String>,
    /// The folders in it that the session has written to, and so may have sockets in.
    pub changed: PathList,
    /// Caches in it that had overlays of their own, each with its store. The home's overlay takes their content over.
    pub adopts: Vec<(PathBuf, PathBuf)>,
}

/// A name for a layout together with the very files that its mounts are made from. A sandbox that was built after
/// one call was given a stamp is right for every later call that is given the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(pub [u8; 16]);

impl Layout {
    /// Each overlay that only the session's namespaces have mounted, with the path by which a caller knows it.
    pub fn mounted_overlays(&self) -> impl Iterator<Item = (PathBuf, &Stack)> {
        let root = self.image.iter().map(|image| (image.stack.mount_point(), &image.stack));
        self.fork.replacing().map(|(path, stack)| (path.clone(), stack)).chain(root)
    }

    /// The rule that decides for `path`, and where that rule is.
    pub fn rule_for(&self, path: &Path) -> (&Path, &Access) {
        let rule = path.ancestors().find_map(|ancestor| self.rules.get_key_value(ancestor));
        rule.map_or((Path::new("/"), &Access::Hidden), |(path, access)| (path, access))
    }

    pub fn access(&self, path: &Path) -> &Access {
        self.rule_for(path).1
    }

    /// What would hold for `path` without a rule of its own.
    pub fn around(&self, path: &Path) -> &Access {
        path.parent().map_or(&Access::Hidden, |parent| self.access(parent))
    }

    /// Where the session keeps its own version of `path`, if an overlay is the nearest thing above it that is not hidden.
    pub fn sessions_copy(&self, path: &Path) -> Option<PathBuf> {
        let shown = |above| self.rules.get_key_value(above).filter(|(_, access)| **access != Access::Hidden);
        let (top, Access::Overlay { store, .. }) = path.ancestors().find_map(shown)? else { return None };
        Some(self.own_or_inherited(stockade_disk::below(store.join("upper"), path.strip_prefix(top).ok()?)))
    }

    /// For a path among the session's changes to the home. In a fork, a parent may have made what is there.
    pub fn own_or_inherited(&self, own: PathBuf) -> PathBuf {
        // A link on the way decides for all below it.
        let is_link = |found: &PathBuf| found.is_symlink();
        let found =
            own.ancestors().take_while(|above| self.fork.holding(above).is_some()).find_map(|above| {
                let found = self.fork.locate(above).ok().filter(|found| above == own || is_link(found))?;
                Some(stockade_disk::below(found, own.strip_prefix(above).ok()?))
            });
        found.unwrap_or(own)
    }

    /// Whether the overlay in which `path` lies leaves out what the host has there.
    pub fn is_masked(&self, path: &Path) -> bool {
        let is_overlay = |above: &&Path| matches!(self.rules.get(*above), Some(Access::Overlay { .. }));
        let Some(top) = path.ancestors().find(is_overlay) else { return false };
        let mut masked = self.masks.lasting.iter().chain(self.masks.passing.iter());
        self.masks.copies.iter().all(|(copied, _)| copied != path)
            && masked.any(|masked| path.starts_with(masked) && !top.starts_with(masked))
    }

    pub fn rules_below<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Access)> {
        let after = self.rules.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        after.take_while(move |(below, _)| below.starts_with(path))
    }
}
