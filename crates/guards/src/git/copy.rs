//! A job's private copy of a repository's config, and the harmless part of it that reaches the host.

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;
use stockade_disk as disk;
use stockade_git::{Change, Settings};
use stockade_journal::Session;
use stockade_sandbox::{Inside, Layout};

use super::lock::GitLock;
use super::vetting::{note_destinations, vet};
use crate::files;
use crate::findings::{Findings, shown};
use crate::looks::Signature;

const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct ConfigCopy<'a> {
    config: &'a Path,
    top: &'a Path,
    copy: &'a Path,
    /// The copy when it was last filled or reviewed.
    base: Vec<u8>,
    /// The host's file when the copy was filled from it, if a change would show.
    source: Option<Signature>,
    /// The job has settings in it that the host does not.
    has_own: bool,
    is_touched: bool,
}

impl<'a> ConfigCopy<'a> {
    pub fn all(layout: &'a Layout) -> Vec<Self> {
        let copies = layout.git.copies.iter().filter_map(|(config, copy)| {
            Some(Self {
                config,
                top: &layout.git.owner_of(config)?.top,
                copy,
                base: Vec::new(),
                source: None,
                has_own: false,
                is_touched: false,
            })
        });
        copies.collect()
    }

    /// Makes the copy what the host's file is now. It must hold nothing that has not been reviewed.
    pub fn fill(&mut self, inside: &Inside) -> io::Result<()> {
        let source = Signature::of(self.config);
        if source.is_some() && source == self.source {
            return Ok(());
        }
        let source = source.filter(Signature::is_settled);
        let text = match files::read(self.config) {
            // The host is replacing it, and the guard's return fills the copy.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            text => text?,
        };
        let lock = GitLock::take(self.folder(inside)?.into(), self.copy, Duration::ZERO)?;
        match self.read(inside) {
            // A job that runs has changed it meanwhile.
            Ok(now) if now != self.base => return Ok(()),
            _ => lock.replace(&text)?,
        }
        (self.base, self.source) = (text, source);
        Ok(())
    }

    /// For a job that runs, which may hold the lock or have settings of its own.
    pub fn follow_host(&mut self, inside: &Inside) {
        if self.read(inside).is_err() {
            // Its folder was mounted anew.
            self.source = None;
        }
        if !self.has_own {
            let _ = self.fill(inside);
        }
    }

    pub fn review(&mut self, session: &Session, layout: &Layout, inside: &Inside, findings: &mut Findings) {
        let text = self.read(inside);
        if text.as_ref().is_ok_and(|text| *text == self.base) {
            return;
        }
        self.is_touched = true;
        let name = shown(layout, self.config);
        let vetted = text.and_then(|text| {
            let vetted = vet(layout, self.config, self.top, [&self.base, &text]).map_err(io::Error::other)?;
            self.apply(session, layout, &vetted.harmless)?;
            self.base = text;
            Ok(vetted)
        });
        match vetted {
            Ok(vetted) if vetted.others.is_empty() => {}
            Ok(vetted) => {
                self.has_own = true;
                findings.note(format!(
                    "These git settings last only for this job, and did NOT reach the host's {name}, which takes only \
                     those known to be harmless: {}.",
                    vetted.other_keys()
                ));
                findings.deny(self.config);
            }
            Err(error) => {
                findings.note(format!("This job's git settings did NOT reach the host's {name}: {error}."))
            }
        }
    }

    fn apply(&self, session: &Session, layout: &Layout, changes: &[Change]) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut lock =
            GitLock::take(disk::open(&self.config.with_file_name(""), OFlags::PATH)?, self.config, PATIENCE)?;
        let file = files::open(self.config, OFlags::RDWR)?;
        let text = files::read_whole(&file)?;
        let edited = stockade_git::edit(&text, changes).map_err(io::Error::other)?;
        let [before, after] = [&text, &edited].map(|text| Settings::parse(text).unwrap_or_default());
        note_destinations(session, layout, self.config, &before.changes_to(&after))?;
        lock.stage(&edited)?;
        files::overwrite(&file, &edited)
    }

    /// Whether the next job would find the folder of copies as it was made.
    pub fn are_untouched(copies: &[Self], inside: &Inside) -> bool {
        let Some(first) = copies.first() else { return true };
        let is_open =
            |file: &std::fs::File| rustix::fs::fstat(file).is_ok_and(|stat| stat.st_mode & 0o600 == 0o600);
        let folder = first
            .folder(inside)
            .ok()
            .filter(|folder| rustix::fs::fstat(folder).is_ok_and(|stat| stat.st_mode & 0o777 == 0o755));
        folder.and_then(|folder| disk::list(folder).ok()).is_some_and(|names| names.len() == copies.len())
            && copies.iter().all(|each| {
                !each.is_touched && inside.open(each.copy, OFlags::PATH).is_ok_and(|file| is_open(&file))
            })
    }

    fn folder(&self, inside: &Inside) -> io::Result<std::fs::File> {
        inside.open(&self.copy.with_file_name(""), OFlags::DIRECTORY)
    }

    fn read(&self, inside: &Inside) -> io::Result<Vec<u8>> {
        files::read_whole(&inside.open(self.copy, OFlags::RDONLY)?)
    }
}
