//! Reads refs in git's `files` format: each a file of its own, or a line of `packed-refs`.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_hash::ObjectId;
use stockade_disk::Stack;

use super::fault::Fault;
use super::repository::{Repository, differing_names, differs, lines, read, read_line};

const MAX_LOOSE: usize = 1_000_000;
/// As in git.
const MAX_SYMBOLIC_DEPTH: usize = 5;
pub(super) const HEADS: &str = "refs/heads";
pub(super) const STASH: &str = "refs/stash";

/// Names are whole, such as `refs/heads/main`.
pub(super) struct Refs<'a> {
    pub repository: &'a Repository,
    packed: OnceCell<HashMap<OsString, ObjectId>>,
}

impl<'a> Refs<'a> {
    pub fn of(repository: &'a Repository) -> Self {
        Self { repository, packed: OnceCell::new() }
    }

    pub fn packed(&self) -> Result<&HashMap<OsString, ObjectId>, Fault> {
        if let Some(packed) = self.packed.get() {
            return Ok(packed);
        }
        let text = read(&self.repository.common, "packed-refs")?.unwrap_or_default();
        let mut packed = HashMap::new();
        // The others are the heading, and what a tag leads to.
        for line in lines(&text).filter(|line| !line.starts_with(b"#") && !line.starts_with(b"^")) {
            let mut fields = line.splitn(2, |&byte| byte == b' ');
            let (id, name) = fields
                .next()
                .and_then(parse_id)
                .zip(fields.next())
                .ok_or_else(|| Fault::Damaged("packed-refs".into()))?;
            packed.extend(valid_name(name).map(|name| (name.into(), id)));
        }
        Ok(self.packed.get_or_init(|| packed))
    }

    /// `None` on a branch that has no commit yet.
    pub fn head(&self) -> Result<Option<ObjectId>, Fault> {
        self.head_in(&self.repository.own)
    }

    /// Of the checkout whose own folder this is.
    pub fn head_in(&self, folder: &Stack) -> Result<Option<ObjectId>, Fault> {
        let line = read_line(folder, "HEAD")?.ok_or_else(|| Fault::Damaged("HEAD".into()))?;
        self.follow(Path::new("HEAD"), &line, MAX_SYMBOLIC_DEPTH)
    }

    pub fn is_detached_in(&self, folder: &Stack) -> Result<bool, Fault> {
        Ok(Fault::skip(read_line(folder, "HEAD"))?.flatten().is_some_and(|line| parse_id(&line).is_some()))
    }

    pub fn get(&self, name: &Path) -> Result<Option<ObjectId>, Fault> {
        self.look_up(name, MAX_SYMBOLIC_DEPTH)
    }

    fn look_up(&self, name: &Path, depth: usize) -> Result<Option<ObjectId>, Fault> {
        match read_line(&self.repository.common, name)? {
            Some(line) => self.follow(name, &line, depth),
            None => Ok(self.packed()?.get(name.as_os_str()).copied()),
        }
    }

    fn follow(&self, name: &Path, line: &[u8], depth: usize) -> Result<Option<ObjectId>, Fault> {
        match symbolic(line) {
            Some(next) if depth > 0 => self.look_up(next, depth - 1),
            _ => parse_id(line).map(Some).ok_or_else(|| Fault::Damaged(name.display().to_string())),
        }
    }

    /// The names below `prefix` that may lead elsewhere than in `base`, or be gone.
    pub fn changed_since(&self, base: &Refs<'_>, prefix: &str) -> Result<BTreeSet<PathBuf>, Fault> {
        let tops = [&base.repository.common, &self.repository.common];
        let mut names = BTreeSet::new();
        if differs(tops, "packed-refs")? {
            let before = base.packed()?;
            let changed = self.packed()?.iter().filter(|(name, id)| before.get(*name) != Some(id));
            names
                .extend(changed.map(|(name, _)| PathBuf::from(name)).filter(|name| name.starts_with(prefix)));
        }
        let (mut waiting, mut count) = (
            vec![(PathBuf::from(prefix), tops[0].folder(prefix.as_ref())?, tops[1].folder(prefix.as_ref())?)],
            0,
        );
        while let Some((path, before, after)) = waiting.pop() {
            for name in differing_names([&before, &after])? {
                count += 1;
                if count > MAX_LOOSE {
                    return Err(Fault::Limit("1,000,000 refs"));
                }
                let (before, after, name) = (before.folder(&name)?, after.folder(&name)?, path.join(name));
                // Git ignores the others too, such as its own `.lock` files.
                if after.0.is_empty() && valid_name(name.as_os_str().as_bytes()).is_some() {
                    names.insert(name.clone());
                }
                if before != after {
                    waiting.push((name, before, after));
                }
            }
        }
        Ok(names)
    }

    /// All that keeps a commit from being pruned, but for reflogs. What cannot be read is left out.
    pub fn roots(&self) -> Result<Vec<ObjectId>, Fault> {
        let mut roots = self.stashes()?;
        for name in self.changed_since(&Refs::of(&Repository::default()), "refs")? {
            roots.extend(Fault::skip(self.get(&name))?.flatten());
        }
        for folder in self.checkouts()? {
            roots.extend(Fault::skip(self.head_in(&folder))?.flatten());
        }
        Ok(roots)
    }

    /// The newest comes first. Only the reflog has the others.
    pub fn stashes(&self) -> Result<Vec<ObjectId>, Fault> {
        let Some(newest) = self.get(STASH.as_ref())? else { return Ok(Vec::new()) };
        let log = self.log(STASH.as_ref())?;
        let logged = lines(&log).rev().filter_map(|line| parse_id(line.split(|&byte| byte == b' ').nth(1)?));
        Ok([newest].into_iter().chain(logged.filter(|id| *id != newest)).collect())
    }

    pub fn was_pushed_to(&self, name: &Path) -> Result<bool, Fault> {
        Ok(lines(&self.log(name)?).any(|line| line.ends_with(b"\tupdate by push")))
    }

    fn log(&self, name: &Path) -> Result<Vec<u8>, Fault> {
        Ok(read(&self.repository.common, Path::new("logs").join(name))?.unwrap_or_default())
    }

    /// The own folder of each.
    fn checkouts(&self) -> Result<Vec<Stack>, Fault> {
        let linked = self.repository.common.folder("worktrees".as_ref())?;
        let mut all = vec![self.repository.common.clone()];
        for (name, _) in linked.list()? {
            all.push(linked.folder(&name)?);
        }
        Ok(all)
    }

    /// The branches that any worktree is on, or will be back on after a rebase or a bisection.
    pub fn checked_out(&self) -> Result<HashSet<PathBuf>, Fault> {
        let mut names = HashSet::new();
        for folder in self.checkouts()? {
            let line =
                |file| Ok::<_, Fault>(Fault::skip(read_line(&folder, file))?.flatten().unwrap_or_default());
            names.extend(symbolic(&line("HEAD")?).map(PathBuf::from));
            for file in ["rebase-merge/head-name", "rebase-apply/head-name"] {
                names.extend(valid_name(&line(file)?).map(PathBuf::from));
            }
            names.insert(Path::new(HEADS).join(OsStr::from_bytes(&line("BISECT_START")?)));
        }
        Ok(names)
    }
}

pub(super) fn parse_id(text: &[u8]) -> Option<ObjectId> {
    ObjectId::from_hex(text).ok()
}

fn symbolic(line: &[u8]) -> Option<&Path> {
    valid_name(line.strip_prefix(b"ref:")?.trim_ascii())
}

/// Such a name holds no `..`, and so is safe as a path.
pub(super) fn valid_name(name: &[u8]) -> Option<&Path> {
    let is_valid = name.starts_with(b"refs/") && gix_validate::reference::name(name.into()).is_ok();
    is_valid.then(|| Path::new(OsStr::from_bytes(name)))
}
