//! What the target's repository is to get, and the copying of its objects.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::Errno;
use stockade_blobs::Blobs;
use stockade_changes::{Content, Entry, Kind, Node};
use stockade_disk::{self as disk, Mounted, Overlays};

use super::fault::Fault;
use super::history::History;
use super::lacking::{Lacking, Object};
use super::names::Names;
use super::objects::Objects;
use super::pack_writer::write_pack;
use super::refs::{HEADS, Refs};
use super::repository::Repository;
use super::{Branch, Pending};

#[derive(Debug, Default)]
pub struct Delivery {
    pub branches: Vec<Branch>,
    /// The branches' files and folders, by whole paths as a command sees them. Their contents are in the blobs.
    pub entries: Vec<Entry>,
    /// The repository's folder of objects as a command sees it, if any are to be copied.
    pub objects: Option<PathBuf>,
    /// Repositories whose commits the target cannot take, each from the workspace, with the cause.
    pub stuck: Vec<(PathBuf, String)>,
    pub notes: Vec<String>,
    shipment: Option<Shipment>,
}

#[derive(Debug)]
struct Shipment {
    from: Repository,
    hash: gix_hash::Kind,
    objects: Vec<Object>,
}

impl Delivery {
    /// A tip that cannot be carried is added to `faults`, and does not hold the others back.
    pub(super) fn plan(
        pending: &Pending,
        fork_name: &str,
        files: &Overlays,
        delivered: &[Branch],
        blobs: &Blobs,
        faults: &mut Vec<Fault>,
    ) -> io::Result<Self> {
        let (mut delivery, mut to_write) = (Self::default(), Vec::new());
        let chosen = target_of(pending, files).and_then(|(target, hash)| {
            let (own, theirs) =
                (Objects::own(&pending.repository, hash)?, Objects::with_alternates(files, &target, hash)?);
            let (refs, mut lacking) = (Refs::of(&target), Lacking::new(&own, &theirs));
            let mut names = Names {
                fork: pending.fork,
                fork_name,
                delivered,
                target: &refs,
                checked_out: refs.checked_out()?,
                history: History::new(vec![&own, &theirs]),
                chosen: HashSet::new(),
            };
            for tip in &pending.tips {
                if let Err(fault) = lacking.add(tip.commit) {
                    faults.push(fault);
                    continue;
                }
                let choice = names.choose(tip)?;
                to_write.extend((!choice.is_there).then(|| choice.branch.clone()));
                delivery.notes.extend(choice.note);
                delivery.branches.push(choice.branch);
            }
            if !lacking.objects.is_empty() {
                delivery.objects = Some(target.common_path.join("objects"));
                delivery.shipment =
                    Some(Shipment { from: pending.repository.clone(), hash, objects: lacking.objects });
            }
            Ok(target.clone())
        });
        match chosen {
            Ok(target) => delivery.entries = entries(&target, &to_write, blobs)?,
            Err(fault) => {
                faults.push(fault);
                delivery = Self::default();
            }
        }
        Ok(delivery)
    }

    /// Afterwards the objects survive a power cut. A kill leaves all of them or none, and at worst a draft.
    pub(in crate::merge) fn copy_objects(&self, mounted: &Mounted) -> io::Result<()> {
        let Some((shipment, path)) = self.shipment.as_ref().zip(self.objects.as_ref()) else { return Ok(()) };
        let objects = disk::open(&mounted.way_to(path), OFlags::DIRECTORY)?;
        match rustix::fs::mkdirat(&objects, "pack", (rustix::fs::fstat(&objects)?.st_mode & 0o7777).into()) {
            Err(Errno::EXIST) => {}
            made => made.and_then(|()| rustix::fs::fsync(&objects))?,
        }
        let folder = disk::open_at(&objects, "pack".as_ref(), OFlags::DIRECTORY)?;
        write_pack(&folder, &Objects::own(&shipment.from, shipment.hash)?, &shipment.objects)
    }
}

/// The target's repository and its hash, if it can take the commits.
fn target_of(pending: &Pending, files: &Overlays) -> Result<(Repository, gix_hash::Kind), Fault> {
    let target = Repository::of_checkout(files, &pending.top)?.ok_or(Fault::NoTarget)?;
    let config = target.config()?;
    if config.is_reftable {
        return Err(Fault::Reftable);
    } else if config.hash != pending.repository.config()?.hash {
        return Err(Fault::OtherHash);
    }
    for name in ["objects", "objects/pack", "refs", HEADS] {
        if target.common.find(name.as_ref())?.is_some_and(|item| item.folder.0.is_empty()) {
            return Err(Fault::NotAFolder(name));
        }
    }
    Ok((target, config.hash))
}

/// In the order of their paths.
fn entries(target: &Repository, branches: &[Branch], blobs: &Blobs) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for Branch { name, commit, .. } in branches {
        let name = Path::new(HEADS).join(name);
        // Each is as open as the folder above it, which keeps a shared repository shared.
        let mut mode = 0o755;
        for folder in name.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
            match target.common.find(folder)? {
                Some(item) => mode = item.stat.st_mode & 0o2777,
                None => {
                    let after = Some(Node::planned(Kind::Folder, mode));
                    entries.push(Entry { path: target.common_path.join(folder), before: None, after });
                }
            }
        }
        let before = target.common.find(&name)?.map(|item| Node::of_item(&item, Some(blobs), 1 << 20));
        let line = format!("{commit}\n");
        let file =
            Kind::File { size: line.len() as u64, content: Content::Kept(blobs.put_bytes(line.as_bytes())?) };
        entries.push(Entry {
            path: target.common_path.join(name),
            before: before.transpose()?.flatten(),
            after: Some(Node::planned(file, mode & 0o666)),
        });
    }
    entries.sort_by(|one, other| one.path.cmp(&other.path));
    entries.dedup_by(|one, other| one.path == other.path);
    Ok(entries)
}
