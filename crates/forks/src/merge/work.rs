//! What a fork has that a target lacks.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use stockade_blobs::Blobs;
use stockade_changes::{Entry, Gap, Kind, MAX_FILE_BYTES, Node, compare};
use stockade_disk::stack::make_whiteout;
use stockade_disk::{Item, Overlays, Stack};
use stockade_journal::{Fork, SESSIONS, Session};

use super::base::{self, Choice, Known};
use super::commits::{Branch, Commits};
use super::records::{self, Record};
use crate::layers::{LayerStore, MOST_SYNCED_SINGLY, about};
use crate::line::{self, Owner, Point};

/// The files that a fork is, or might be, merged into.
pub(super) struct Target {
    pub owner: Owner,
    pub files: Overlays,
    line: Vec<Point>,
    /// The merges into it that count.
    pub records: Vec<Record>,
    /// Undo leaves these, so they are of all merges.
    pub branches: Vec<Branch>,
}

impl Target {
    /// `None` is the host's files.
    pub fn of(store: &LayerStore, workspace: &Path, session: Option<&Session>) -> io::Result<Self> {
        let owner = session.and_then(|session| session.fork.as_ref()).map(|fork| fork.id);
        let (files, all) = (
            session.map(|session| session.overlays.clone()).unwrap_or_default(),
            records::read(store, owner)?,
        );
        Ok(Self {
            owner,
            line: session.map_or(Ok(Vec::new()), |session| line::read(&session.dir))?,
            records: records::standing(&all, owner, workspace, &files),
            branches: all.into_iter().flat_map(|record| record.branches).collect(),
            files,
        })
    }

    fn known(&self) -> Known<'_> {
        Known { owner: self.owner, line: &self.line, records: &self.records }
    }
}

/// Paths start at the workspace.
#[derive(Debug)]
pub struct Work {
    pub(super) base: Point,
    /// The forebears whose work comes with it.
    pub(super) crossed: Vec<Point>,
    /// With it the target has all that the fork has.
    pub(super) is_whole: bool,
    /// From the base to the fork, in the order of their paths.
    pub entries: Vec<Entry>,
    /// Ignored folders in which something has changed.
    pub ignored: Vec<PathBuf>,
    pub commits: Commits,
}

impl Work {
    /// With `blobs`, the contents are kept there.
    pub(super) fn find(
        store: &LayerStore,
        fork: &Session,
        target: &Target,
        blobs: Option<&Blobs>,
    ) -> io::Result<Self> {
        let Some(Fork { id, folders, .. }) = &fork.fork else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let own = Target::of(store, &fork.workspace, Some(fork))?;
        let Choice { base, crossed, is_whole } = base::choose(&own.known(), &target.known())
            .ok_or_else(|| io::Error::other("the two sessions have no starting point in common"))?;
        if let Some(lost) =
            base.layers.concat().into_iter().map(|layer| store.path(layer)).find(|path| !path.is_dir())
        {
            return about(&lost, Err(io::Error::other("this part of the fork's starting point is missing")));
        }
        let stacks =
            folders.iter().zip(&base.layers).map(|((path, _), layers)| (path.clone(), store.stack(layers)));
        let before = Overlays { stacks: stacks.collect(), ..fork.overlays };
        let [then, now] = [before.folder(&fork.workspace)?, fork.overlays.folder(&fork.workspace)?];
        let found = compare(&fork.workspace, &[&fork.overlays, &before], [&then, &now]);

        let mut entries = Vec::new();
        for (path, [before, after]) in
            found.items.into_iter().filter(|(path, _)| !stockade_changes::is_draft(path))
        {
            // A large file is never merged by its lines, so what it was needs no copy.
            let is_small = before.as_ref().is_some_and(|item| item.stat.st_size as u64 <= MAX_FILE_BYTES);
            let before = about(&path, read(before, blobs.filter(|_| is_small)))?;
            let after = about(&path, read(after, blobs))?;
            entries.extend((before != after).then_some(Entry { path, before, after }));
        }
        let (mut ignored, mut repositories) = (Vec::new(), Vec::new());
        for (path, gap) in found.gaps {
            match gap {
                Gap::IgnoredFolder | Gap::Cache => ignored.push(path),
                Gap::Repository => repositories.extend(path.parent().map(Path::to_owned)),
                _ => return about(&path, Err(io::Error::other(format!("it is {gap}")))),
            }
        }
        let commits = Commits::find(
            &fork.workspace,
            *id,
            [&before, &fork.overlays, &target.files],
            &repositories,
            &target.branches,
        )?;
        Ok(Self { base, crossed, is_whole, entries, ignored, commits })
    }

    /// Whether nothing would be lost with the fork but what is in ignored folders.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.commits.is_empty()
    }

    /// Once they count as merged, a power cut that emptied the fork's own files would give the next merge that to bring.
    /// With many of them, the whole disk is synced for the [`Self::point`].
    pub(super) fn sync_originals(&self, fork: &Session) -> io::Result<()> {
        let is_file = |entry: &&Entry| entry.after.as_ref().and_then(Node::blob).is_some();
        let files: Vec<&Entry> = self.entries.iter().filter(is_file).collect();
        if files.len() > MOST_SYNCED_SINGLY {
            return Ok(());
        }
        let (own, mut opened) = (fork.overlays.folder(&fork.workspace)?, Vec::new());
        for Entry { path, .. } in files {
            match own.find(path)?.map(|item| stockade_disk::open_file(CWD, &item.path, OFlags::RDONLY)) {
                Some(Ok((file, _))) => opened.push(file),
                Some(Err(error)) if Errno::from_io_error(&error).is_some_and(stockade_disk::is_shortage) => {
                    return Err(error);
                }
                // A job has changed it since, which is work for the next merge.
                _ => {}
            }
        }
        stockade_changes::sync_files(&opened)
    }

    /// The base with these entries applied, which the next merge starts from.
    pub(super) fn point(&self, store: &LayerStore, fork: Owner, blobs: &Blobs) -> io::Result<Point> {
        let mut layers = self.base.layers.clone();
        let Some(workspace) = layers.first_mut().filter(|_| !self.entries.is_empty()) else {
            return Ok(Point::now(fork, layers));
        };
        let (draft, base) = (store.draft()?, store.stack(workspace));
        let (mut folders, mut written, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
        let mut gone: Option<&Path> = None;
        for Entry { path, after, .. } in &self.entries {
            if gone.is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            for folder in path
                .ancestors()
                .skip(1)
                .take_while(|folder| !folders.contains_key(folder))
                .collect::<Vec<_>>()
            {
                folders.insert(folder, mode_in(&base, folder)?);
                DirBuilder::new().recursive(true).mode(0o700).create(draft.path.join(folder))?;
            }
            let place = draft.path.join(path);
            gone = Some(&**path).filter(|_| !after.as_ref().is_some_and(Node::is_folder));
            let Some(node) = after else {
                make_whiteout(&place)?;
                continue;
            };
            match (&node.kind, node.blob()) {
                (Kind::Link(target), _) => rustix::fs::symlink(target, &place)?,
                (Kind::Folder, _) => fs::create_dir(&place).map(|()| _ = folders.insert(path, node.mode))?,
                (_, None) => rustix::fs::mkfifoat(CWD, &place, Mode::empty())
                    .and_then(|()| rustix::fs::chmod(&place, node.mode.into()))?,
                (_, Some((hash, _))) => {
                    bytes += 4096 + fs::copy(blobs.path(hash), &place)?;
                    rustix::fs::chmod(&place, node.mode.into())?;
                    written.push(place);
                }
            }
        }
        for (folder, mode) in folders.into_iter().rev() {
            rustix::fs::chmod(draft.path.join(folder), Mode::from(mode | 0o500))?;
            written.push(draft.path.join(folder));
        }
        workspace.insert(0, store.finish(draft, bytes, Some(written))?);
        *workspace = store.shorten(std::mem::take(workspace))?;
        Ok(Point::now(fork, layers))
    }
}

fn mode_in(stack: &Stack, folder: &Path) -> io::Result<u32> {
    Ok(stack.find(folder)?.map_or(0o755, |item| item.stat.st_mode & 0o7777))
}

fn read(item: Option<Item>, blobs: Option<&Blobs>) -> io::Result<Option<Node>> {
    let node = item.map(|item| Node::of_item(&item, blobs, u64::MAX)).transpose()?.flatten();
    match node.as_ref().and_then(Node::gap) {
        Some(Gap::NotStored) => Err(io::ErrorKind::StorageFull.into()),
        Some(gap) => Err(io::Error::other(format!("it is {gap}"))),
        None => Ok(node),
    }
}

/// The names of a workspace's forks by their ids, once they are needed.
pub type ForkNames = std::cell::OnceCell<HashMap<u64, String>>;

/// `None` if its parent, or anything that it was merged into, has all of it.
pub fn unmerged_work(store: &LayerStore, fork: &Session, names: &ForkNames) -> io::Result<Option<Work>> {
    let target = |owner: Owner| {
        let Some(id) = owner else { return Target::of(store, &fork.workspace, None).map(Some) };
        let session =
            names.get_or_init(|| fork_names(fork)).get(&id).and_then(|name| fork.sibling(name).ok());
        session.map(|session| Target::of(store, &fork.workspace, Some(&session))).transpose()
    };
    let forebears = line::read(&fork.dir)?.into_iter().map(|point| point.of).chain([None]);
    let nearest = forebears.map(target).find_map(Result::transpose).ok_or(io::ErrorKind::NotFound)??;
    let work = Work::find(store, fork, &nearest, None)?;
    let own = fork.fork.as_ref().map(|fork| fork.id);
    for owner in records::targets(store)?
        .into_iter()
        .filter(|&owner| !work.is_empty() && owner != nearest.owner && owner != own)
    {
        let has_it = |other: &Target| {
            other.records.iter().flat_map(|record| &record.points).any(|point| point.of == own)
        };
        if let Some(other) = target(owner)?.filter(has_it)
            && Work::find(store, fork, &other, None)?.is_empty()
        {
            return Ok(None);
        }
    }
    Ok(Some(work).filter(|work| !work.is_empty()))
}

/// One that cannot be read is left out, and so is not relied on.
fn fork_names(any: &Session) -> HashMap<u64, String> {
    let sessions = any.workspace_dir.folders_in(SESSIONS).into_iter().flatten().flatten();
    sessions
        .filter_map(|dir| Some((Fork::read(&dir).ok()??.id, dir.path().file_name()?.to_str()?.into())))
        .collect()
}
