//! The engine's start.

use std::ffi::{CStr, OsString};
use std::io;

use rustix::process::{Resource, Rlimit, Signal};
use stockade_journal::{History, Session, VIEWS_SOCKET};
use stockade_sandbox::daemon;
use stockade_sandbox::sys::Signals;

use crate::activity::Activity;
use crate::{tracker, views};

/// The `argv[0]` that makes a program an engine. The state folder, the workspace and a session follow.
pub(crate) const NAME: &CStr = c"stockade-engine";

pub(crate) fn main(arguments: &[OsString]) -> io::Result<()> {
    let listener = daemon::detach(NAME)?;
    // Before any thread starts, so that each has them blocked.
    let signals = Signals::catch(&[Signal::IO, Signal::XFSZ])?;
    // Each open call takes a descriptor. Under the lower limit, fewer jobs are listened to at once.
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let session = Session::from_arguments(arguments)?;
    let history = History::open(&session).map_err(io::Error::other)?;
    let _alone = history.become_tracker()?;
    let activity = Activity::new();
    // Without this, as on a full disk, callers work their views out for themselves.
    session.files_dir().remove(VIEWS_SOCKET);
    let _ = session
        .files_dir()
        .listen(VIEWS_SOCKET)
        .and_then(|listener| views::serve(listener, activity.clone()));
    tracker::serve(listener, signals, session, history, activity)
}
