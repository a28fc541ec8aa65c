//! Changes several paths, wholly or not at all.
//!
//! The steps go to a journal first, and every content is a blob by then. So whoever finds a journal can
//! take back what a killed process had begun. Transactions on one journal must take turns.

mod writer;

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, OFlags};
use serde::{Deserialize, Serialize};
use stockade_blobs::{Blobs, Hash};

use crate::{Entry, Node, disk};
use writer::{Writer, place, set_mode};

const FORMAT: u32 = 1;
const DRAFT: &str = ".stockade-draft-";
/// With more steps, syncing whole file systems once is quicker than syncing each file.
const FEW_STEPS: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    /// Its path is the host's, and holds no link.
    pub entry: Entry,
    /// The file is rewritten, and not replaced.
    in_place: bool,
}

impl Step {
    /// `is_pinned` says that running sandboxes have the file as a mount point.
    pub fn new(entry: Entry, is_pinned: bool) -> Self {
        Self { in_place: entry.is_same_file() && (is_pinned || would_lose_something(&entry.path)), entry }
    }

    fn changes_only_mode(&self) -> bool {
        self.entry.is_same_file()
            && self.entry.before.as_ref().map(|node| &node.kind)
                == self.entry.after.as_ref().map(|node| &node.kind)
    }

    fn reversed(&self) -> Self {
        let Entry { path, before, after } = self.entry.clone();
        Self { entry: Entry { path, before: after, after: before }, in_place: self.in_place }
    }
}

/// Whether this is a file that a transaction has yet to put in its place.
pub fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DRAFT.as_bytes()))
}

/// A new file in its place would lack its hard links, owner or attributes, or could not be made.
fn would_lose_something(path: &Path) -> bool {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let is_shared = |stat: rustix::fs::Stat| {
        stat.st_nlink > 1 || !user.is_root() && (stat.st_uid, stat.st_gid) != (user.as_raw(), group.as_raw())
    };
    let mut names = [0u8; 1024];
    let length = rustix::fs::llistxattr(path, &mut names).unwrap_or(0);
    // A security label comes back by itself.
    let has_attributes = names[..length]
        .split(|&byte| byte == 0)
        .any(|name| !name.is_empty() && !name.starts_with(b"security."));
    let is_fenced =
        |folder| rustix::fs::accessat(rustix::fs::CWD, folder, Access::WRITE_OK, AtFlags::EACCESS).is_err();
    rustix::fs::lstat(path).is_ok_and(is_shared) || has_attributes || path.parent().is_some_and(is_fenced)
}

#[derive(Debug)]
pub enum Failure {
    /// Nothing has changed.
    Unapplied(io::Error),
    /// Some steps stand, and could not be taken back.
    Stuck(io::Error),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Transaction {
    version: u32,
    blobs: PathBuf,
    draft: String,
    /// In the order of their paths.
    steps: Vec<Step>,
}

impl Transaction {
    pub fn new(mut steps: Vec<Step>, blobs: &Blobs) -> Self {
        steps.sort_by(|one, other| one.entry.path.cmp(&other.entry.path));
        let draft = format!("{DRAFT}{}", rustix::thread::gettid().as_raw_nonzero());
        Self { version: FORMAT, blobs: blobs.root().into(), draft, steps }
    }

    /// Once this has succeeded, the caller removes the journal.
    pub fn apply(&self, journal: &Path) -> Result<(), Failure> {
        let applied = self.write_journal(journal).map_err(Failure::Unapplied).and_then(|()| {
            self.carry_out(&self.steps)
                .map_err(|error| self.take_back().map_or_else(Failure::Stuck, |()| Failure::Unapplied(error)))
        });
        applied.inspect_err(|_| drop(fs::remove_file(journal)))
    }

    /// The transaction that a killed process left, if there is one.
    pub fn interrupted(journal: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(journal) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match serde_json::from_reader(BufReader::new(file)) {
            Ok(transaction @ Self { version: FORMAT, .. }) => Ok(Some(transaction)),
            // It was cut short, so no step had begun.
            Err(error) if error.is_eof() => fs::remove_file(journal).map(|()| None),
            _ => Err(io::Error::other("its journal is corrupt, or from a newer Stockade")),
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.steps.iter().map(|step| &*step.entry.path)
    }

    pub fn blobs(&self) -> impl Iterator<Item = Hash> {
        self.steps.iter().flat_map(|step| step.entry.nodes()).filter_map(Node::blob).map(|(hash, _)| hash)
    }

    /// Leaves an interrupted transaction whole if it was, and otherwise takes it back. Returns whether it stands.
    pub fn recover(&self) -> io::Result<bool> {
        let is_done =
            |step: &Step| Node::observe(&step.entry.path, None).is_ok_and(|now| now == step.entry.after);
        if self.steps.iter().all(is_done) { Ok(true) } else { self.take_back().map(|()| false) }
    }

    fn write_journal(&self, journal: &Path) -> io::Result<()> {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(journal)?;
        // One rename is whole by itself, and its journal only names a draft to clear away.
        let must_last = self.steps.len() > 1 || self.steps.iter().any(|step| step.in_place);
        if must_last && self.steps.len() > FEW_STEPS {
            rustix::fs::syncfs(&file)?;
        } else if must_last {
            let (blobs, old) =
                (Blobs::at(self.blobs.clone()), self.steps.iter().filter(|step| !step.changes_only_mode()));
            old.filter_map(|step| step.entry.before.as_ref()?.blob())
                .try_for_each(|(hash, _)| blobs.sync(hash))?;
        }
        let mut out = BufWriter::new(&file);
        serde_json::to_writer(&mut out, self)?;
        out.flush()?;
        journal
            .ancestors()
            .take(if must_last { 2 } else { 0 })
            .try_for_each(|path| File::open(path)?.sync_all())
    }

    fn carry_out(&self, steps: &[Step]) -> io::Result<()> {
        let blobs = Blobs::at(self.blobs.clone());
        let writer = Writer { blobs: &blobs, draft: &self.draft, syncs: steps.len() <= FEW_STEPS };
        let about = |step: &Step, done: io::Result<()>| {
            done.map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", step.entry.path.display()))
            })
        };
        let is_folder = |stat: &rustix::fs::Stat| disk::kind(stat).is_dir();
        for step in steps {
            if let Some(stat) = disk::stat(&step.entry.path).ok().flatten().filter(is_folder) {
                about(step, set_mode(&step.entry.path, stat.st_mode & 0o7777 | 0o700))?;
            }
        }
        for step in steps.iter().rev() {
            about(step, writer.clear(&step.entry.path, step.entry.after.as_ref()))?;
        }
        for step in steps {
            about(step, step.entry.after.as_ref().map_or(Ok(()), |wanted| writer.make(step, wanted)))?;
        }
        for step in steps.iter().rev() {
            let folder = step.entry.after.as_ref().filter(|wanted| wanted.is_folder());
            about(step, folder.map_or(Ok(()), |wanted| set_mode(&step.entry.path, wanted.mode)))?;
        }
        let disk = self
            .paths()
            .flat_map(|path| path.ancestors().skip(1))
            .find_map(|folder| disk::open(folder, OFlags::DIRECTORY).ok());
        disk.filter(|_| !writer.syncs).map_or(Ok(()), |disk| Ok(rustix::fs::syncfs(disk)?))
    }

    /// Leaves alone whatever someone else has changed since.
    fn take_back(&self) -> io::Result<()> {
        let mut begun = Vec::new();
        for step in &self.steps {
            let Entry { path, before, after } = &step.entry;
            let _ =
                place(path).map(|(parent, _)| rustix::fs::unlinkat(parent, &self.draft, AtFlags::empty()));
            let Ok(now) = Node::observe(path, None) else { continue };
            let is_halfway = match &now {
                None => after
                    .as_ref()
                    .zip(before.as_ref())
                    .is_some_and(|(one, other)| one.is_folder() != other.is_folder()),
                Some(now) if now.is_folder() => step.entry.nodes().any(Node::is_folder),
                Some(_) => step.in_place && now != *before && self.is_torn(step),
            };
            if now != *before && (now == *after || is_halfway) {
                begun.push(step.reversed());
            }
        }
        self.carry_out(&begun)
    }

    /// Whether the file is the start of its new content, followed by the rest of the old.
    fn is_torn(&self, step: &Step) -> bool {
        let compare = || {
            let blobs = Blobs::at(self.blobs.clone());
            let [old, new] =
                [&step.entry.before, &step.entry.after].map(|node| blobs.read(node.as_ref()?.blob()?.0).ok());
            let (old, new, mut now) = (old?, new?, Vec::new());
            let (file, _) = disk::open_file(rustix::fs::CWD, &step.entry.path, OFlags::RDONLY).ok()?;
            file.take(crate::MAX_FILE_BYTES).read_to_end(&mut now).ok()?;
            let written = now.iter().zip(&new).take_while(|(one, other)| one == other).count();
            Some(now[written..] == *old.get(written..).unwrap_or_default())
        };
        compare().unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Content, Kind};

    #[test]
    fn a_transaction_that_stopped_at_any_step_is_taken_back_but_for_what_a_person_has_changed() {
        for done in 0..5 {
            let folder = tempfile::tempdir().unwrap();
            let top = folder.path().canonicalize().unwrap();
            let (blobs, journal) = (Blobs::at(top.join("blobs")), top.join("journal"));
            ["a", "b", "c", "e"].iter().for_each(|name| fs::write(top.join(name), "old text").unwrap());
            fs::hard_link(top.join("c"), top.join("link")).unwrap();
            let kind = Kind::File { size: 3, content: Content::Kept(blobs.put_bytes(b"new").unwrap()) };
            let steps = ["a", "b", "c", "d", "e"].map(|name| {
                let before = Node::observe(&top.join(name), Some(&blobs)).unwrap();
                let after = Node {
                    kind: kind.clone(),
                    ..before.clone().unwrap_or(Node::planned(kind.clone(), 0o644))
                };
                Step::new(
                    Entry { path: top.join(name), before, after: (name != "b").then_some(after) },
                    false,
                )
            });
            let transaction = Transaction::new(steps.into(), &blobs);
            transaction.write_journal(&journal).unwrap();
            transaction.carry_out(&transaction.steps[..done]).unwrap();
            fs::write(top.join("a"), "mine").unwrap();
            if done == 2 {
                fs::write(top.join("c"), "ned text").unwrap();
            }

            Transaction::interrupted(&journal).unwrap().unwrap().recover().unwrap();
            let now = ["a", "b", "link", "d", "e"]
                .map(|name| fs::read_to_string(top.join(name)).unwrap_or_default());
            assert_eq!(now, ["mine", "old text", "old text", "", "old text"], "after {done} steps");
        }
    }
}
