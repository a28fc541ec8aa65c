//! The tar of a commit. All that goes into it is counted, and searched for secrets.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_api::name_some;

use crate::error::{Error, Result};
use crate::layer::tar::{Entry, Kind, Writer};
use crate::layer::{Size, paths};
use crate::secrets::{Fingerprint, Scanner};

/// With so many, the search ends.
const MAX_FINDS: usize = 100;

pub(super) struct Output<'a, W> {
    tar: Writer<W>,
    size: Size,
    /// The folders on the way here that are written only if something in them is.
    pending: Vec<Entry>,
    scanner: Scanner<'a>,
    finds: BTreeMap<&'a str, Vec<PathBuf>>,
    buffer: Vec<u8>,
}

impl<'a, W: Write> Output<'a, W> {
    pub fn new(output: W, secrets: &'a [Fingerprint]) -> Self {
        let (size, pending, finds) = Default::default();
        let (tar, scanner) = (Writer::new(output), Scanner::new(secrets));
        Self { tar, size, pending, scanner, finds, buffer: vec![0; 256 << 10] }
    }

    pub fn offer_folder(&mut self, folder: Entry) {
        self.pending.push(folder);
    }

    pub fn leave_folder(&mut self, path: &Path) {
        self.pending.pop_if(|folder| folder.path == path);
    }

    /// If the file has shrunk since its size was taken, zeros follow. If it has grown, the rest is left out.
    pub fn add(&mut self, entry: &Entry, content: Option<&File>) -> Result<()> {
        for folder in std::mem::take(&mut self.pending) {
            self.add(&folder, None)?;
        }
        if !self.is_fit_to_show(&entry.path)? {
            return Ok(());
        }
        let size = entry.size();
        paths::check(&entry.path)?;
        self.size.count(size, Size::default())?;
        let target =
            if let Kind::Symlink(target) = &entry.kind { target.as_os_str().as_bytes() } else { b"" };
        let extended = entry.attributes.extended.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        let mut found = extended.chain([target]).find_map(|text| self.scanner.start(text));

        // After a find nothing will be kept, and only the search goes on.
        let is_wanted = self.finds.is_empty();
        is_wanted.then(|| self.tar.begin(entry)).transpose()?;
        if let Some(mut content) = content.map(|file| file.take(size)) {
            self.scanner.start(b"");
            while found.is_none()
                && let length @ 1.. = content.read(&mut self.buffer)?
            {
                found = self.scanner.go_on(&self.buffer[..length]);
                is_wanted.then(|| self.tar.content(&self.buffer[..length])).transpose()?;
            }
        }
        found.map_or(Ok(()), |secret| self.note(secret, Path::new("/").join(&entry.path)))
    }

    /// False if the path itself holds a secret. It is then noted without that part.
    pub fn is_fit_to_show(&mut self, path: &Path) -> Result<bool> {
        let path = Path::new("/").join(path);
        let mut search = |path: &Path| self.scanner.start(path.as_os_str().as_bytes());
        let Some(secret) = search(&path) else { return Ok(true) };
        let shown = path.ancestors().find(|folder| search(folder).is_none()).unwrap_or(Path::new("/"));
        self.note(secret, shown.join("(a name)")).map(|()| false)
    }

    fn note(&mut self, secret: &'a str, path: PathBuf) -> Result<()> {
        let paths = self.finds.entry(secret).or_default();
        if paths.last() != Some(&path) {
            paths.push(path);
        }
        if paths.len() < MAX_FINDS { Ok(()) } else { Err(self.refusal()) }
    }

    fn refusal(&self) -> Error {
        let finds = self
            .finds
            .iter()
            .map(|(secret, paths)| format!("the secret {secret} is in {}", name_some(paths)));
        Error::NotPermitted(format!(
            "{}. Remove it from there in the session, and commit again. If a value is no secret, name its variable with --not-secret",
            Vec::from_iter(finds).join("; ")
        ))
    }

    pub fn finish(self) -> Result<W> {
        if self.finds.is_empty() { Ok(self.tar.finish()?) } else { Err(self.refusal()) }
    }
}
