//! Changes to files, collected and checked before any is made.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, FileType};
use stockade_blobs::{Blobs, Hash};
use stockade_changes::{Content, Entry, Kind, MAX_FILE_BYTES, Node, Step};
use stockade_disk as disk;
use stockade_output::secret_marker;
use stockade_policy::{ErrorCode, Refusal};

use crate::View;
use crate::encoding::{Label, TextFile};

/// Of all the files that one call reads in order to change them.
const MAX_TOTAL_BYTES: u64 = 256 << 20;

/// What a file is to hold, and its mode if that changes.
type NewContent = (Vec<u8>, Option<u32>);

/// Every path that it takes is one that it has resolved.
#[derive(Debug)]
pub struct WriteDraft<'a> {
    pub view: &'a View,
    /// Those whose masking markers must not be written.
    secrets: &'a [String],
    umask: u32,
    /// `None` removes it.
    files: BTreeMap<PathBuf, Option<NewContent>>,
    /// What each file held when it was first read, which is what the draft was made from.
    sources: BTreeMap<PathBuf, Hash>,
    bytes_read: u64,
}

pub(crate) fn too_large(name: &str) -> Refusal {
    Refusal::new(
        ErrorCode::TooLarge,
        format!("{name} is too large: the file tools change files of up to 32 MiB. Use a command."),
    )
}

impl<'a> WriteDraft<'a> {
    pub fn new(view: &'a View, secrets: &'a [String], umask: u32) -> Self {
        Self { view, secrets, umask, files: BTreeMap::new(), sources: BTreeMap::new(), bytes_read: 0 }
    }

    /// The file to be written, with links followed.
    pub fn target(&self, given: &Path) -> Result<PathBuf, Refusal> {
        let path = self.view.resolve(given, true)?;
        if given.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(Refusal::invalid(format!(
                "{} names a folder. Name a file: its folders are made for it.",
                self.view.show(given)
            )));
        }
        self.view.check_writable(&path, false).map(|_| path)
    }

    /// The name to be removed, which may be a link.
    pub(crate) fn name_to_remove(&self, given: &Path) -> Result<PathBuf, Refusal> {
        let path = self.view.resolve(given, false)?;
        self.view.check_writable(&path, true).map(|_| path)
    }

    pub(crate) fn exists(&self, path: &Path) -> Result<bool, Refusal> {
        if let Some(drafted) = self.files.get(path) {
            return Ok(drafted.is_some());
        }
        match self.view.stat(path) {
            Err(refusal) if refusal.code == ErrorCode::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    pub(crate) fn mode(&self, path: &Path) -> Option<u32> {
        let drafted = self.files.get(path).and_then(|file| file.as_ref()?.1);
        drafted.or_else(|| Some(self.view.stat(path).ok()?.st_mode & 0o7777))
    }

    pub(crate) fn new_mode(&self, is_executable: bool) -> u32 {
        (if is_executable { 0o777 } else { 0o666 }) & !self.umask
    }

    /// With the changes drafted so far.
    pub(crate) fn read(&mut self, path: &Path) -> Result<Vec<u8>, Refusal> {
        if let Some(drafted) = self.files.get(path) {
            let missing = || self.view.failed(path, &std::io::ErrorKind::NotFound.into());
            let bytes = drafted.as_ref().ok_or_else(missing)?.0.clone();
            // A patch can name one file again and again.
            return self.count_read(path, bytes.len() as u64).map(|()| bytes);
        }
        let (file, stat) = self.view.open(path)?;
        self.count_read(path, stat.st_size as u64)?;
        let mut bytes = Vec::with_capacity(stat.st_size as usize);
        file.take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| self.view.failed(path, &error))?;
        self.sources.entry(path.into()).or_insert_with(|| Hash::of(&bytes));
        Ok(bytes)
    }

    fn count_read(&mut self, path: &Path, size: u64) -> Result<(), Refusal> {
        if size > MAX_FILE_BYTES {
            return Err(too_large(&self.view.show(path)));
        }
        self.bytes_read += size;
        if self.bytes_read > MAX_TOTAL_BYTES {
            return Err(Refusal::new(
                ErrorCode::TooLarge,
                "One call changes up to 256 MiB of files. Send it in parts.",
            ));
        }
        Ok(())
    }

    pub fn read_text(&mut self, path: &Path, label: Option<Label>) -> Result<TextFile, Refusal> {
        Ok(TextFile::new(self.view.show(path), self.read(path)?, label))
    }

    pub fn check_hash(&mut self, path: &Path, expected: &str) -> Result<(), Refusal> {
        let expected: Hash = expected.trim().parse().map_err(|_| {
            Refusal::invalid("`expected_hash` must be the `hash` of an earlier result: 64 hex digits.")
        })?;
        let hash =
            || Hash::of_reader(self.view.open(path)?.0).map_err(|error| self.view.failed(path, &error));
        let now = match self.exists(path)?.then(hash).transpose()? {
            Some((hash, _)) if hash == expected => {
                self.sources.insert(path.into(), hash);
                return Ok(());
            }
            Some(_) => "has changed since it had that hash. Read it again",
            None => "does not exist, so it cannot have that hash",
        };
        Err(Refusal::new(ErrorCode::Conflict, format!("{} {now}.", self.view.show(path))))
    }

    /// Gives `path` the text `new`, which was made from that of `source`. Returns the file's new bytes.
    pub fn edit(
        &mut self,
        path: PathBuf,
        source: &TextFile,
        new: Vec<u8>,
        mode: Option<u32>,
    ) -> Result<&[u8], Refusal> {
        self.check_markers(&path, source, &new)?;
        self.write(path, source.edited(new)?, mode)
    }

    /// Makes a file, or replaces all of it. Returns its new bytes.
    pub fn replace(&mut self, path: PathBuf, content: &str, label: Option<Label>) -> Result<&[u8], Refusal> {
        let before = if self.exists(&path)? { self.read(&path)? } else { Vec::new() };
        let source = TextFile::new(self.view.show(&path), before, label);
        self.check_markers(&path, &source, content.as_bytes())?;
        self.write(path, source.replaced(content)?, None)
    }

    fn write(&mut self, path: PathBuf, bytes: Vec<u8>, mode: Option<u32>) -> Result<&[u8], Refusal> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(too_large(&self.view.show(&path)));
        }
        let mode = mode.or_else(|| self.files.get(&path)?.as_ref()?.1);
        Ok(&self.files.entry(path).or_default().insert((bytes, mode)).0)
    }

    /// A marker that `source` holds already is plain text.
    fn check_markers(&self, path: &Path, source: &TextFile, new: &[u8]) -> Result<(), Refusal> {
        let holds = |text: &[u8], marker: &str| memchr::memmem::find(text, marker.as_bytes()).is_some();
        if !holds(new, secret_marker("").trim_end_matches(']')) {
            return Ok(());
        }
        let mut markers = self.secrets.iter().map(|name| secret_marker(name));
        match markers.find(|marker| holds(new, marker) && !holds(source.text(), marker)) {
            None => Ok(()),
            Some(marker) => Err(Refusal::invalid(format!(
                "The content for {} holds {marker}, which only stands for a secret and would overwrite it. Edit around that part.",
                self.view.show(path)
            ))),
        }
    }

    pub(crate) fn remove(&mut self, path: PathBuf) -> Result<(), Refusal> {
        let is_link =
            !self.files.contains_key(&path) && disk::kind(&self.view.stat(&path)?) == FileType::Symlink;
        if !is_link {
            self.read(&path)?;
        }
        self.files.insert(path, None);
        Ok(())
    }

    /// Keeps the old and the new contents in `blobs`. Each step comes with its path as a command sees it.
    pub fn into_steps(self, blobs: &Blobs) -> Result<Vec<(PathBuf, Step)>, Refusal> {
        let (view, mut steps) = (self.view, BTreeMap::new());
        let unstored = || {
            Refusal::new(
                ErrorCode::StateUnavailable,
                "Nothing changed: the state folder cannot take a copy. Free some space there.",
            )
        };
        for (path, wanted) in &self.files {
            let (host, is_pinned) = view.check_writable(path, wanted.is_none())?;
            let before = Node::observe(&host, Some(blobs)).map_err(|error| view.failed(path, &error))?;
            if before.as_ref().and_then(Node::gap) == Some(stockade_changes::Gap::NotStored) {
                return Err(unstored());
            }
            if before.as_ref().and_then(Node::blob).map(|(hash, _)| hash) != self.sources.get(path).copied() {
                let message = format!(
                    "Nothing changed: someone else has just saved {}. Read it again, then repeat the change.",
                    view.show(path)
                );
                return Err(Refusal::new(ErrorCode::Conflict, message));
            }
            let mut after = None;
            if let Some((bytes, mode)) = wanted {
                let kind = Kind::File {
                    size: bytes.len() as u64,
                    content: Content::Kept(blobs.put_bytes(bytes).map_err(|_| unstored())?),
                };
                after = Some(match before.as_ref().map(|before| (before, &before.kind)) {
                    Some((before, Kind::File { .. })) => {
                        rustix::fs::accessat(CWD, &host, Access::WRITE_OK, AtFlags::EACCESS)
                            .map_err(|error| view.failed(path, &error.into()))?;
                        Node { kind, mode: mode.unwrap_or(before.mode), ..before.clone() }
                    }
                    None | Some((_, Kind::Link(_)))
                        if view.stat(path).ok().is_none_or(|stat| disk::kind(&stat) == FileType::Symlink) =>
                    {
                        self.add_folders(path, &mut steps)?;
                        Node::planned(kind, mode.unwrap_or(self.new_mode(false)))
                    }
                    _ => {
                        return Err(Refusal::invalid(format!(
                            "{} is a folder or a special file. Name a regular one.",
                            view.show(path)
                        )));
                    }
                });
            }
            if before != after {
                steps.insert(path.clone(), Step::new(Entry { path: host, before, after }, is_pinned));
            }
        }
        Ok(steps.into_iter().collect())
    }

    fn add_folders(&self, file: &Path, steps: &mut BTreeMap<PathBuf, Step>) -> Result<(), Refusal> {
        for folder in file.ancestors().skip(1) {
            let is_folder = self.view.stat(folder).ok().map(|stat| disk::kind(&stat).is_dir());
            let before = match (is_folder, self.files.get(folder)) {
                (Some(true), _) => break,
                (None, None | Some(None)) | (Some(false), Some(None)) => {
                    steps.get(folder).and_then(|step| step.entry.before.clone())
                }
                _ => {
                    return Err(Refusal::invalid(format!(
                        "{} is a file, so {} cannot be in it.",
                        self.view.show(folder),
                        self.view.show(file)
                    )));
                }
            };
            let entry = Entry {
                path: self.view.check_writable(folder, false)?.0,
                before,
                after: Some(Node::planned(Kind::Folder, self.new_mode(true))),
            };
            steps.insert(folder.into(), Step::new(entry, false));
        }
        Ok(())
    }
}
