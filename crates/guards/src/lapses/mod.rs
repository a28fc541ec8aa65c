//! Puts a guard back when the host replaces the file under it, and takes back what the job wrote in between.

mod activity;
mod hearing;
mod window;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use stockade_journal::Session;
use stockade_sandbox::sys::Poll;
use stockade_sandbox::{Access, Inside, Layout, Sandbox};

use crate::findings::{Findings, shown};
use activity::Activity;
use hearing::{Event, Hearing};
use window::{Guard, Scene};

/// A command that is over sooner pays nothing for inotify.
const HEAR_AFTER: Duration = Duration::from_millis(20);
/// Between looks for a guarded name that is missing, and between readings of events about other names.
const PAUSE: Duration = Duration::from_millis(20);
const MAX_ROUNDS: usize = 16;

pub(crate) struct Lapses<'a> {
    session: &'a Session,
    layout: &'a Layout,
    guards: Vec<Guard<'a>>,
    /// Each single file that a permission makes writable, with the inode that is mounted.
    granted_files: Vec<(&'a Path, u64)>,
    hearing: Option<Hearing>,
    /// At the latest moment at which no window is known to have been open.
    activity: Activity,
    hear_at: Option<Instant>,
    look_at: Option<Instant>,
    pub has_lapsed: bool,
}

impl<'a> Lapses<'a> {
    pub fn new(session: &'a Session, layout: &'a Layout) -> Self {
        let rules = layout.rules.iter().filter(|_| layout.uses_namespaces);
        let guards = rules.clone().filter(|(path, access)| match layout.around(path) {
            Access::Write => !matches!(
                access,
                Access::Socket | Access::Device | Access::Private(_) | Access::Overlay { .. }
            ),
            Access::Read => **access == Access::Hidden,
            _ => false,
        });
        let inode = |path: &Path| {
            path.symlink_metadata().ok().filter(|found| found.is_file()).map(|found| found.ino())
        };
        let granted =
            rules.filter(|(path, access)| **access == Access::Write && layout.granted.contains(path));
        Self {
            session,
            layout,
            guards: guards.map(|(path, access)| Guard::new(path, access)).collect(),
            granted_files: granted.filter_map(|(path, _)| Some((&**path, inode(path)?))).collect(),
            hearing: None,
            activity: Activity::default(),
            hear_at: None,
            look_at: None,
            has_lapsed: false,
        }
    }

    /// A guard may have gone since the view was checked.
    pub fn catch_up(&mut self, inside: &Inside) -> io::Result<()> {
        if self.has_news(inside) {
            self.put_back(inside)?;
            self.guards.iter_mut().for_each(Guard::forget);
        }
        Ok(())
    }

    pub fn begin(&mut self, is_lasting: bool) {
        let has_files = self.guards.iter().any(|guard| guard.is_worth_hearing(self.layout));
        self.activity = Activity::default();
        self.hear_at = has_files.then(|| Instant::now() + HEAR_AFTER);
        if is_lasting {
            self.start_hearing();
        }
    }

    pub fn end(&mut self) {
        (self.hearing, self.hear_at, self.look_at) = (None, None, None);
        self.guards.iter_mut().for_each(Guard::forget);
    }

    fn start_hearing(&mut self) {
        if self.hear_at.take().is_some() {
            let mut heard: Vec<_> =
                self.guards.iter_mut().filter(|guard| guard.is_worth_hearing(self.layout)).collect();
            self.hearing = Hearing::start(self.session, heard.iter().map(|guard| guard.path));
            heard.iter_mut().filter(|_| self.hearing.is_some()).for_each(|guard| guard.start_hearing());
        }
    }

    pub fn watch<'poll, Tag: Copy>(
        &'poll self,
        inside: &'poll Inside,
        poll: &mut Poll<'poll, Tag>,
        tags: [Tag; 2],
    ) {
        if !self.guards.is_empty() {
            poll.on(inside.mount_table(), PollFlags::PRI, tags[0]);
        }
        if let Some(hearing) = self.hearing.as_ref().filter(|_| self.look_at.is_none()) {
            poll.readable(hearing, tags[1]);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.hear_at.into_iter().chain(self.look_at).min()
    }

    pub fn has_news(&self, inside: &Inside) -> bool {
        let mut poll = Poll::default();
        !self.guards.is_empty()
            && poll
                .on(inside.mount_table(), PollFlags::PRI, ())
                .wait(Some(Instant::now()))
                .is_ok_and(|ready| !ready.is_empty())
    }

    /// Returns whether [`Self::mend`] has something to do.
    pub fn on_timer(&mut self) -> bool {
        let now = Instant::now();
        if self.hear_at.is_some_and(|at| at <= now) {
            self.start_hearing();
        }
        self.look_at.take_if(|at| *at <= now).is_some()
            && self.guards.iter().any(Guard::is_unheard_and_missing)
    }

    /// Returns whether [`Self::mend`] has something to do.
    pub fn on_events(&mut self, sandbox: &Sandbox, is_call: bool) -> bool {
        let has_heard = self.hearing.is_some();
        // A new file may be the start of a save.
        let activity = (self.hear() || is_call && has_heard).then(|| Activity::of(sandbox));
        if activity.is_some() {
            self.hear();
        }
        let has_work =
            self.guards.iter().any(|guard| guard.needs_attention() || guard.is_unheard_and_missing());
        if let Some(activity) = activity.filter(|_| !has_work) {
            self.activity = activity;
        }
        // A job that writes a log beside a guard would otherwise wake us at every line.
        self.look_at = (!has_work && has_heard).then(|| Instant::now() + PAUSE);
        has_work
    }

    /// After an error a guard is away, and the job must not go on.
    pub fn mend(
        &mut self,
        sandbox: &Sandbox,
        inside: &Inside,
        job_folder: &Path,
        findings: &mut Findings,
    ) -> io::Result<()> {
        for _ in 0..MAX_ROUNDS {
            self.put_back(inside)?;
            // In this order: a writer that has closed the file by now has left an event.
            self.guards.iter_mut().for_each(|guard| guard.look_for_writers(sandbox, self.layout));
            let before = Activity::of(sandbox);
            self.hear();
            let done = self.activity.until(&Activity::of(sandbox));
            let scene = Scene { session: self.session, layout: self.layout, job_folder, done };
            let mut is_settled = true;
            for guard in self.guards.iter_mut().filter(|guard| guard.needs_attention()) {
                match inside.is_covered(guard.path) {
                    Some(false) => is_settled = false,
                    Some(true) => guard.settle(scene, findings),
                    None => guard.note_missing(),
                }
            }
            if is_settled {
                self.activity = before;
                break;
            }
        }
        if self.guards.iter().any(Guard::is_unheard_and_missing) {
            self.look_at = Some(Instant::now() + PAUSE);
        }
        Ok(())
    }

    fn put_back(&mut self, inside: &Inside) -> io::Result<()> {
        let away = self.guards.iter_mut().map(|guard| (inside.is_covered(guard.path), guard));
        // First all are looked at, since putting a folder's back does the same for those in it.
        for (is_covered, guard) in
            away.filter(|(is_covered, _)| *is_covered != Some(true)).collect::<Vec<_>>()
        {
            self.has_lapsed = true;
            match is_covered.map(|_| inside.put_back(self.layout, guard.path)) {
                Some(Ok(())) => guard.open_window(),
                // The host has replaced it again.
                Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => guard.note_missing(),
                Some(Err(error)) => {
                    return Err(io::Error::other(format!("{}: {error}", shown(self.layout, guard.path))));
                }
                None => guard.note_missing(),
            }
        }
        Ok(())
    }

    /// Returns whether any file has been created.
    fn hear(&mut self) -> bool {
        let Some(hearing) = &self.hearing else { return false };
        let mut has_new_file = false;
        let is_whole = hearing.read(|path, event| {
            has_new_file |= event == Event::Created;
            self.guards.iter_mut().filter(|guard| guard.path == path).for_each(|guard| guard.hear(event));
        });
        if !is_whole {
            self.guards.iter_mut().for_each(Guard::doubt);
        }
        has_new_file
    }

    pub fn review_grants(&self, findings: &mut Findings) {
        let is_replaced =
            |(path, inode): &&(&Path, u64)| !path.symlink_metadata().is_ok_and(|found| found.ino() == *inode);
        for (path, _) in self.granted_files.iter().filter(is_replaced) {
            findings.note(format!(
                "The host replaced {} while this job ran. Its write: permission was for the old file, so later writes \
                 failed or did NOT reach the new one. A new command gets the new file; a permission for its folder \
                 would have held.",
                shown(self.layout, path)
            ));
        }
    }
}
