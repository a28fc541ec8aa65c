//! The commits at which a fork's own work ends.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use gix_hash::ObjectId;
use gix_object::{Kind, TagRefIter};
use stockade_disk::Overlays;

use super::Branch;
use super::fault::Fault;
use super::history::History;
use super::objects::Objects;
use super::refs::{HEADS, Refs, STASH, parse_id};
use super::repository::{Repository, differing_names, differs};

const MAX_TIPS: usize = 1000;
const TAGS: &str = "refs/tags";
const TAG: &str = "tag-";
pub(super) const HEAD: &str = "HEAD";

#[derive(Debug, Clone)]
pub(super) struct Tip {
    /// What leads to it in the fork: `HEAD`, `refs/heads/fix`, `stash`, `stash-1`, `worktree-NAME` or `tag-NAME`.
    pub source: String,
    pub commit: ObjectId,
}

/// One repository, as it was at the base and as it is in the fork.
pub(super) struct Versions<'a> {
    pub base_files: &'a Overlays,
    /// Empty if the fork has made it.
    pub base: &'a Repository,
    pub fork: &'a Repository,
}

impl Versions<'_> {
    /// Those that the base lacks, and that were not merely fetched. HEAD's comes first, and stands for the branches
    /// that it contains. A ref that cannot be read is added to `faults`.
    pub fn new_tips(&self, faults: &mut Vec<Fault>) -> Result<Vec<Tip>, Fault> {
        if self.base == self.fork {
            return Ok(Vec::new());
        }
        let commons = [&self.base.common, &self.fork.common];
        if self.fork.common.item("reftable")?.is_some() && self.fork.config()?.is_reftable {
            let has_moved =
                differs(commons, "reftable")? || differs([&self.base.own, &self.fork.own], "reftable")?;
            return if has_moved && differs(commons, "objects")? {
                Err(Fault::Reftable)
            } else {
                Ok(Vec::new())
            };
        }
        let (before, after) = (Refs::of(self.base), Refs::of(self.fork));
        let moved = self.moved(&before, &after, faults)?;
        let tags = Fault::skip(after.changed_since(&before, TAGS))?.unwrap_or_default();
        if moved.is_empty() && tags.is_empty() {
            return Ok(moved);
        } else if moved.len() > MAX_TIPS {
            return Err(Fault::Limit("1,000 changed branches"));
        }
        let hash = self.fork.config()?.hash;
        let (old, own) =
            (Objects::with_alternates(self.base_files, self.base, hash)?, Objects::own(self.fork, hash)?);
        let mut history = History::new(vec![&own, &old]);
        let (fetched, mut roots) = (self.fetched(&before, &after)?, None);
        let mut tips: Vec<Tip> = Vec::new();
        let mut tagged = Vec::new();
        for name in tags.iter().take(MAX_TIPS) {
            let commit =
                Fault::skip(after.get(name).and_then(|id| new_commit_behind(&own, &old, id)))?.flatten();
            let source = format!("{TAG}{}", name.strip_prefix(TAGS).unwrap_or(name).display());
            tagged.extend(commit.map(|commit| Tip { source, commit }));
        }
        for tip in moved.into_iter().chain(tagged) {
            let is_old = old.has(tip.commit)?;
            if is_old {
                let roots = match &mut roots {
                    Some(roots) => roots,
                    None => roots.insert(Fault::skip(before.roots())?.unwrap_or_default()),
                };
                // Far back in history, a commit that the base has is taken to be on one of its branches.
                if history.leads_to(roots, tip.commit, None)? != Some(false) {
                    continue;
                }
            }
            // A tag counts only for commits that nothing else leads to.
            let holders = tips.iter().filter(|other| other.source == HEAD || tip.source.starts_with(TAG));
            let covering: Vec<ObjectId> =
                holders.map(|other| other.commit).chain(fetched.iter().copied()).collect();
            if history.leads_to(&covering, tip.commit, (!is_old).then_some(&old))? != Some(true) {
                tips.push(tip);
            }
        }
        Ok(tips)
    }

    /// Opens no file unless a ref has been written.
    fn moved(&self, before: &Refs<'_>, after: &Refs<'_>, faults: &mut Vec<Fault>) -> Result<Vec<Tip>, Fault> {
        let commons = [&self.base.common, &self.fork.common];
        let (branches, mut moved) = (after.changed_since(before, HEADS)?, Vec::new());
        let mut add = |source: String, [then, now]: [Result<Option<ObjectId>, Fault>; 2]| {
            match (Fault::skip(then)?.flatten(), now) {
                (then, Ok(Some(commit))) if then != Some(commit) => moved.push(Tip { source, commit }),
                (_, now) => faults.extend(now.err()),
            }
            Ok::<_, Fault>(())
        };
        if !branches.is_empty() || differs([&self.base.own, &self.fork.own], HEAD)? {
            add(HEAD.into(), [before.head(), after.head()])?;
        }
        for name in branches {
            add(name.to_string_lossy().into(), [before.get(&name), after.get(&name)])?;
        }
        let [then, now] =
            [commons[0].folder("worktrees".as_ref())?, commons[1].folder("worktrees".as_ref())?];
        for name in differing_names([&then, &now])? {
            let [then, now] = [then.folder(&name)?, now.folder(&name)?];
            if now != self.fork.own && after.is_detached_in(&now)? {
                add(format!("worktree-{}", name.display()), [before.head_in(&then), after.head_in(&now)])?;
            }
        }
        if differs(commons, STASH)? || differs(commons, "logs/refs/stash")? {
            let old: HashSet<ObjectId> = Fault::skip(before.stashes())?.into_iter().flatten().collect();
            for (place, commit) in after.stashes()?.into_iter().filter(|id| !old.contains(id)).enumerate() {
                let source = if place == 0 { "stash".into() } else { format!("stash-{place}") };
                add(source, [Ok(None), Ok(Some(commit))])?;
            }
        }
        Ok(moved)
    }

    /// Where remote-tracking branches have moved to, unless the commits there may be the fork's own.
    fn fetched(&self, before: &Refs<'_>, after: &Refs<'_>) -> Result<Vec<ObjectId>, Fault> {
        let changed = Fault::skip(after.changed_since(before, "refs/remotes"))?.unwrap_or_default();
        if changed.is_empty() {
            return Ok(Vec::new());
        }
        let known = self.base.config()?.remotes;
        // A folder that the fork has added as a remote may be one that goes when the fork does.
        let lasts = |(name, url): &(String, String)| known.get(name) == Some(url) || is_on_network(url);
        let remotes = self.fork.config()?.remotes.into_iter().filter(lasts);
        let folders: HashSet<PathBuf> =
            remotes.map(|(name, _)| Path::new("refs/remotes").join(name)).collect();
        let mut fetched = Vec::new();
        for name in changed.iter().filter(|name| name.ancestors().any(|folder| folders.contains(folder))) {
            // A remote's HEAD only names another of these.
            if !name.ends_with(HEAD) && Fault::skip(after.was_pushed_to(name))? == Some(false) {
                fetched.extend(Fault::skip(after.get(name))?.flatten());
            }
        }
        Ok(fetched)
    }
}

/// What a tag leads to, if that is a commit which the base lacks.
fn new_commit_behind(own: &Objects, old: &Objects, id: Option<ObjectId>) -> Result<Option<ObjectId>, Fault> {
    let Some(mut id) = id else { return Ok(None) };
    if own.kind_of(id)? == Some(Kind::Tag) {
        let tag = own.read(id, Kind::Tag)?;
        id = TagRefIter::from_bytes(&tag, id.kind()).target_id().map_err(|_| Fault::Corrupt(id))?;
    }
    Ok((own.kind_of(id)? == Some(Kind::Commit) && !old.has(id)?).then_some(id))
}

/// Git takes it for a path unless a colon comes before any slash.
fn is_on_network(url: &str) -> bool {
    !url.starts_with("file:") && url.split('/').next().is_some_and(|start| start.contains(':'))
}

/// Those of the fork's tips that no delivered branch will still hold after this merge.
pub(super) fn undelivered(
    tips: Vec<Tip>,
    fork: u64,
    delivered: &[Branch],
    history: &mut History<'_>,
) -> Result<Vec<Tip>, Fault> {
    let latest: BTreeMap<&str, &Branch> = delivered.iter().map(|branch| (&*branch.name, branch)).collect();
    let latest: Vec<(&Branch, ObjectId)> = latest
        .into_values()
        .filter_map(|branch| Some((branch, parse_id(branch.commit.as_bytes())?)))
        .collect();
    let mut pending = BTreeSet::new();
    // A branch that is about to move may have been all that held another tip.
    loop {
        let count = pending.len();
        for tip in &tips {
            if pending.contains(&tip.source) {
                continue;
            }
            let holds = |(branch, id): &&(&Branch, ObjectId)| {
                // A tip's own branch follows it backwards too, and HEAD gets one even if another is ahead of it.
                let wants_own = tip.source == HEAD || tip.source == branch.source;
                branch.fork != fork || !pending.contains(&branch.source) && (*id == tip.commit || !wants_own)
            };
            let holders: Vec<ObjectId> = latest.iter().filter(holds).map(|(_, id)| *id).collect();
            if history.leads_to(&holders, tip.commit, None)? != Some(true) {
                pending.insert(tip.source.clone());
            }
        }
        if pending.len() == count {
            return Ok(tips.into_iter().filter(|tip| pending.contains(&tip.source)).collect());
        }
    }
}
