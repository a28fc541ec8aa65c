//! A workspace's sessions, for someone who looks again and again. A look costs nothing for a finished job.
//!
//! Stamps alone say what has changed. Events only say when to look, so one that is missed delays the news and loses none.

mod jobs;
mod stamp;

use std::collections::BTreeMap;
use std::path::Path;

use rustix::fs::inotify::WatchFlags;
use stockade_policy::{ErrorCode, Refusal};

use crate::approvals::pending::APPROVALS;
use crate::approvals::saved_grants::GRANTS;
use crate::changes::records::CHANGES;
use crate::changes::uncovered::UNCOVERED;
use crate::disk::watch::FolderWatch;
use crate::error::unusable;
use crate::layout::{JOBS, SESSIONS};
use crate::session::{Session, SessionName};
pub use jobs::JobIndex;
pub use stamp::Stamp;

/// Change tracking draws on the same supply.
const MAX_WATCHES: usize = 1024;

#[derive(Debug, Default)]
pub struct Survey {
    pub sessions: BTreeMap<String, SessionSurvey>,
}

#[derive(Debug, Default)]
pub struct SessionSurvey {
    pub folder: Stamp,
    pub parent: Option<String>,
    pub image: Option<String>,
    pub jobs: JobIndex,
    /// Of its changes, and of the calls that left none.
    pub history: [Stamp; 2],
    pub grants: Stamp,
    /// Why the rest may be out of date.
    pub problem: Option<Refusal>,
}

impl Survey {
    /// `any` is a session of the workspace.
    pub fn refresh(&mut self, any: &Session) -> Result<(), Refusal> {
        let names = any.workspace_dir.names_in(SESSIONS).map_err(unusable)?;
        let mut earlier = std::mem::take(&mut self.sessions);
        for name in names.into_iter().filter(|name| name.parse::<SessionName>().is_ok()) {
            self.sessions.extend(earlier.remove_entry(&name));
            self.refresh_one(any, &name);
        }
        Ok(())
    }

    /// `None` if it has been dropped.
    pub fn refresh_one(&mut self, any: &Session, name: &str) -> Option<&SessionSurvey> {
        let session = self.sessions.entry(name.into()).or_default();
        session.problem = session.refresh(any, name).err();
        if session.problem.as_ref().is_some_and(|problem| problem.code == ErrorCode::NotFound) {
            self.sessions.remove(name);
        }
        self.sessions.get(name)
    }

    /// Wakes when a look would find something new, or when a file changes in one of `more`.
    pub fn watch(&self, any: &Session, more: &[&Path]) -> FolderWatch {
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVED_TO | WatchFlags::MOVED_FROM;
        let (workspace, contents) = (any.workspace_dir.path(), names | WatchFlags::MODIFY);
        let mut sessions: Vec<_> = self.sessions.iter().collect();
        sessions.sort_by_key(|(_, session)| std::cmp::Reverse(session.jobs.stamp.modified));
        let own = sessions.iter().flat_map(|(name, session)| {
            let folder = workspace.join(SESSIONS).join(name);
            let jobs = folder.join(JOBS);
            let parts = [(jobs.clone(), names), (folder.join(CHANGES), contents), (folder, names)];
            let live = session.jobs.live.keys().rev().take(MAX_WATCHES / 8);
            parts.into_iter().chain(live.map(move |id| (jobs.join(id.to_string()), names)))
        });
        let shared =
            [workspace.into(), workspace.join(APPROVALS), workspace.join(SESSIONS)].map(|path| (path, names));
        let more = more.iter().map(|&path| (path.into(), contents));
        FolderWatch::new(shared.into_iter().chain(more).chain(own).take(MAX_WATCHES))
    }
}

impl SessionSurvey {
    fn refresh(&mut self, any: &Session, name: &str) -> Result<(), Refusal> {
        let path = any.workspace_dir.path().join(SESSIONS).join(name.parse::<SessionName>()?.as_str());
        let folder = Stamp::of(&path);
        if !folder.exists() || !folder.confirms(&self.folder) {
            let session = any.sibling(name)?;
            self.parent = session.parent().map(String::from);
            self.image = session.image.map(|image| image.image.reference);
            (self.folder, self.grants) = (folder, Stamp::of(&path.join(GRANTS)));
        }
        let changes = path.join(CHANGES);
        self.history = [Stamp::of(&changes), Stamp::of(&changes.join(UNCOVERED))];
        self.jobs.refresh(&path.join(JOBS)).map_err(unusable)
    }
}
