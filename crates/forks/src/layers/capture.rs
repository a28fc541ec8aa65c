//! Copies a folder that may be in use into layers, as it was at one instant.
//!
//! Only what has changed since the last time is copied, into one new layer. A pass over the folder has seen one
//! instant if nothing that it met has changed since it began. Otherwise another follows.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use serde_bytes::Bytes;
use stockade_disk::{self as disk, Stack};

use super::manifest::Manifest;
use super::pass::{Pass, Written};
use super::{LayerStore, about};

/// A folder that never rests, as one with a busy log does not, gets this many passes and this much time.
const MIN_PASSES: u32 = 3;
const MIN_TIME: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, Copy, Default)]
pub struct Copied {
    pub files: u64,
    pub bytes: u64,
}

/// Returns whether to go on. Giving up is the error `Interrupted`.
pub type OnProgress<'a> = &'a dyn Fn(Copied) -> bool;

pub(crate) struct Source<'a> {
    pub folder: &'a Path,
    /// It is an overlay's upper layer, whose whiteouts and opaque folders count.
    pub is_upper: bool,
    /// From the folder. Each gets an empty stand-in.
    pub hidden: BTreeSet<PathBuf>,
}

/// Paths start at the source's folder.
pub(crate) struct Captured {
    pub manifest: Manifest,
    pub is_new: bool,
    pub copied: Copied,
    /// They kept changing, so each is as it was at some moment of the last pass.
    pub restless: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
}

impl LayerStore {
    pub(crate) fn capture(
        &self,
        source: &Source<'_>,
        mut manifest: Manifest,
        on_progress: OnProgress<'_>,
    ) -> io::Result<Captured> {
        let (draft, started, written) = (self.draft()?, Instant::now(), Written::default());
        let stack = Stack([vec![draft.path.clone()], self.stack(&manifest.layers).0].concat());
        let mut passes = 0;
        let restless = loop {
            let pass = Pass::new(source, &manifest.folders, &stack, &written, next_tick())?;
            let (folders, restless) = pass.run(on_progress)?;
            (manifest.folders, passes) = (folders, passes + 1);
            if restless.is_empty() || passes >= MIN_PASSES && started.elapsed() > MIN_TIME {
                break restless;
            }
        };
        written.sync_originals()?;
        let (copied, folders, files) = written.into_parts();
        // The deepest first, since a folder may not let its owner in.
        for path in folders.iter().rev() {
            let (copy, original) =
                (disk::below(draft.path.clone(), path), disk::below(source.folder.into(), path));
            if let Some(listing) = manifest.folders.get(Bytes::new(path.as_os_str().as_bytes()))
                && disk::stat(&copy)?.is_some()
            {
                about(&original, listing.own.attributes.give_folder(&copy, &original))?;
            }
        }
        let is_new = !folders.is_empty();
        if is_new {
            let few = files.map(|files| {
                files.iter().chain(&folders).map(|path| draft.path.join(path)).collect::<Vec<_>>()
            });
            let can_be_synced = |path: &PathBuf| {
                disk::stack::lstat(path).is_ok_and(|found| {
                    found.is_some_and(|stat| {
                        stat.st_mode & 0o400 != 0
                            && (disk::kind(&stat).is_file() || disk::kind(&stat).is_dir())
                    })
                })
            };
            let few = few.map(|all| all.into_iter().filter(can_be_synced).collect());
            let weight = copied.bytes + 4096 * (copied.files + folders.len() as u64);
            manifest.layers.insert(0, self.finish(draft, weight, few)?);
            manifest.layers = self.shorten(manifest.layers)?;
        }
        let mut unreadable = Vec::new();
        for (folder, listing) in &manifest.folders {
            let (folder, entries) = (Path::new(OsStr::from_bytes(folder)), listing.entries.iter());
            unreadable.extend(listing.own.is_unreadable.then(|| folder.to_owned()));
            unreadable.extend(
                entries
                    .filter(|(_, stamp)| stamp.is_unreadable)
                    .map(|(name, _)| folder.join(OsStr::from_bytes(name))),
            );
        }
        unreadable.sort();
        Ok(Captured { manifest, is_new, copied, restless, unreadable })
    }
}

/// Files get their times from a clock that ticks every few milliseconds. This waits for a time that is later than
/// that of any change so far, and no later than that of any to come.
fn next_tick() -> i64 {
    let now = |clock| {
        let time = clock_gettime(clock);
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    };
    let (called, deadline) = (now(ClockId::Realtime), Instant::now() + Duration::from_millis(50));
    while now(ClockId::RealtimeCoarse) <= called && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(200));
    }
    now(ClockId::RealtimeCoarse)
}
