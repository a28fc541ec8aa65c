//! One guard, and its window: the time from the host's replacing the file until the job can no longer write it.
//!
//! The kernel does not say who wrote. A program that saves by a rename has finished writing by then, so a write after
//! the rename and within the window is taken for the job's, unless the job has written nothing at all.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_journal::Session;
use stockade_sandbox::{Access, Layout, Sandbox};

use super::activity::Done;
use super::hearing::Event;
use crate::files;
use crate::findings::{Findings, shown};
use crate::git::{note_destinations, vet};

/// What all the guards of a job are settled by.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub session: &'a Session,
    pub layout: &'a Layout,
    pub job_folder: &'a Path,
    /// By the job, since a moment before the window.
    pub done: Done,
}

pub(super) struct Guard<'a> {
    pub path: &'a Path,
    access: &'a Access,
    state: State,
}

#[derive(Default)]
struct State {
    is_heard: bool,
    /// The file as the host last had it, while events are heard.
    trusted: Option<Vec<u8>>,
    /// The file just before the latest events were heard. Unless one is a write, it is the host's.
    seen: Option<Vec<u8>>,
    is_missing: bool,
    is_open: bool,
    /// The job opened the file for writing in the window, which lasts for as long as it keeps it.
    is_held: bool,
    was_held: bool,
    /// What was found has been kept once in this window, and with it the host's edit.
    has_kept: bool,
    renames: u32,
    /// It came in some other way than by a rename, or events were missed.
    is_doubtful: bool,
    is_written: bool,
}

impl<'a> Guard<'a> {
    pub fn new(path: &'a Path, access: &'a Access) -> Self {
        Self { path, access, state: State::default() }
    }

    /// A pinned folder is no guard by itself, and outside the writable folders nothing can be written.
    pub fn is_worth_hearing(&self, layout: &Layout) -> bool {
        *self.access != Access::Write && *layout.around(self.path) == Access::Write
    }

    pub fn start_hearing(&mut self) {
        (self.state.is_heard, self.state.trusted) = (true, files::read(self.path).ok());
    }

    pub fn forget(&mut self) {
        self.state = State::default();
    }

    pub fn hear(&mut self, event: Event) {
        let state = &mut self.state;
        state.is_written = event == Event::Written;
        state.renames += u32::from(event == Event::RenamedTo);
        state.is_doubtful |= event == Event::Created;
    }

    pub fn doubt(&mut self) {
        self.state.is_doubtful = true;
    }

    pub fn note_missing(&mut self) {
        self.state = State {
            is_missing: true,
            is_heard: self.state.is_heard,
            trusted: self.state.trusted.take(),
            ..State::default()
        };
    }

    pub fn open_window(&mut self) {
        (self.state.is_open, self.state.is_missing) = (true, false);
    }

    pub fn is_unheard_and_missing(&self) -> bool {
        self.state.is_missing && !self.state.is_heard
    }

    pub fn needs_attention(&self) -> bool {
        let State { is_open, is_held, was_held, renames, is_doubtful, is_written, .. } = self.state;
        is_open && !(is_held && was_held) || renames > 0 || is_doubtful || is_written
    }

    pub fn look_for_writers(&mut self, sandbox: &Sandbox, layout: &Layout) {
        let file = self.path.symlink_metadata().ok().filter(|found| self.state.is_open && found.is_file());
        self.state.seen = file.as_ref().and_then(|_| files::read(self.path).ok());
        self.state.is_held = file.is_some_and(|file| {
            // A namespace of the job's own has a copy of the mounts, which is out of our reach.
            layout.allows_user_namespaces
                || sandbox.processes().iter().any(|process| process.writes_to((file.dev(), file.ino())))
        });
    }

    /// Call it with the guard in place, and all events heard.
    pub fn settle(&mut self, scene: Scene<'_>, findings: &mut Findings) {
        let layout = scene.layout;
        let State { is_heard, is_open, is_held, .. } = self.state;
        let name = shown(layout, self.path);
        if is_open && *self.access != Access::Write {
            match self.judge(scene) {
                Ok(Verdict::Clean) if *self.access == Access::Hidden => {
                    let when = match layout.allows_user_namespaces {
                        true => "from any namespace that the job has made",
                        false => "for a moment",
                    };
                    findings.note(format!("The host replaced {name} while this job ran. It is hidden again, but could be read {when}."))
                }
                Ok(Verdict::Clean) => {}
                Ok(Verdict::Unknown) => findings.note(format!(
                    "{name} was replaced while this job ran. It is guarded again, but the job could reach it for a \
                     moment, and whether it did is UNKNOWN. Have the user review it."
                )),
                Ok(Verdict::TakenBack(what, kept)) => findings.note(format!(
                    "The host replaced {name} while this job ran, and it was written to before its guard was back. \
                     {what} The file as it was found is kept as {}: have the user review it.",
                    shown(layout, &kept)
                )),
                Err(error) => findings.note(format!(
                    "The host replaced {name} while this job ran, and a write before its guard was back could NOT be \
                     taken back: {error}. Have the user review it."
                )),
            }
        }
        // While the job holds the file, what is in it may be the job's.
        let trusted = match is_held {
            true => self.state.trusted.take(),
            false => is_heard.then(|| files::read(self.path).ok()).flatten(),
        };
        self.state = State {
            is_heard,
            trusted,
            is_open: is_held,
            is_held,
            was_held: is_held,
            has_kept: is_held && self.state.has_kept,
            ..State::default()
        };
    }

    fn judge(&mut self, Scene { session, layout, job_folder, done }: Scene<'_>) -> io::Result<Verdict> {
        let State { is_heard, is_held, was_held, renames, is_doubtful, is_written, .. } = self.state;
        if *layout.around(self.path) != Access::Write {
            return Ok(Verdict::Clean);
        }
        if is_heard && done == Done::Nothing && !is_held && !was_held {
            return Ok(Verdict::Clean);
        }
        let is_certain = is_heard && !is_doubtful;
        let is_jobs = is_written
            && (done == Done::Anything || is_held || was_held)
            && (is_certain && renames > 0 || is_held || was_held);
        if is_certain && renames <= 1 && !is_written {
            self.state.trusted = self.state.seen.take();
            return Ok(Verdict::Clean);
        }
        let Some(trusted) = self.state.trusted.clone() else { return Ok(Verdict::Unknown) };
        let Ok(file) = files::open(self.path, OFlags::RDWR) else { return Ok(Verdict::Unknown) };
        let found = files::read_whole(&file)?;
        if found == trusted {
            return Ok(Verdict::Clean);
        }
        let repository = layout.git.owner_of(self.path);
        let vetted = repository.and_then(|known| vet(layout, self.path, &known.top, [&trusted, &found]).ok());
        if let Some(vetted) = vetted.as_ref().filter(|_| is_jobs) {
            note_destinations(session, layout, self.path, &vetted.harmless)?;
        }
        let (safe, what) = match vetted {
            Some(vetted) if vetted.others.is_empty() => return Ok(Verdict::Clean),
            Some(vetted) if is_jobs => (
                vetted.take_back(&found).unwrap_or(trusted),
                format!("These settings were taken back: {}.", vetted.other_keys()),
            ),
            None if is_jobs => (
                trusted,
                "It was taken back to what it was before both, so the host's edit is not in it.".into(),
            ),
            _ => return Ok(Verdict::Unknown),
        };
        // The user is likely to find it beside the file, but there a command could read a hidden one.
        let folder = self.path.parent().filter(|_| *self.access != Access::Hidden).unwrap_or(job_folder);
        let kept = if was_held && self.state.has_kept {
            None
        } else {
            Some(files::keep(folder, self.path, &found)?)
        };
        self.state.has_kept = true;
        files::overwrite(&file, &safe)?;
        self.state.trusted = Some(safe);
        Ok(kept.map_or(Verdict::Clean, |kept| Verdict::TakenBack(what, kept)))
    }
}

enum Verdict {
    Clean,
    Unknown,
    /// What was done, and where the file is kept as it was found.
    TakenBack(String, PathBuf),
}
