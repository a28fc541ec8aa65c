//! What differs for a call in a fork or an image session.

use stockade_disk::Mounted;
use stockade_engine::Writer;
use stockade_jobs::BorrowedFiles;
use stockade_journal::{Fork, History, Session};
use stockade_policy::{BackendChoice, Config, ErrorCode, Mode, Refusal};
use stockade_view::{DEFAULT_SESSION, Inputs};

use super::Toolbox;

/// A fork's files and an image's exist only inside a sandbox that has mounts.
pub(crate) fn check_can_run(session: &Session, config: &Config, escalates: bool) -> Result<(), Refusal> {
    let name = session.name();
    let (problem, way_out) = match (&session.image, &session.fork) {
        (None, None) => return Ok(()),
        (Some(_), _) => {
            ("has an image, which a job outside the sandbox would not find", "use a session without one")
        }
        (None, Some(_)) => (
            "is a fork, and a job outside the sandbox would find the host's files in place of the fork's",
            "merge the fork and run it there",
        ),
    };
    if escalates || config.mode == Mode::FullAccess {
        let message =
            format!("Nothing ran: {name} {problem}. Ask for the permissions that it needs, or {way_out}.");
        return Err(Refusal::new(ErrorCode::NotPermitted, message));
    }
    if config.backend == BackendChoice::Landlock { Err(needs_namespaces()) } else { Ok(()) }
}

pub(crate) fn needs_namespaces() -> Refusal {
    let message = r#"A fork or an image takes user namespaces, and backend = "landlock" turns them off. Remove that setting."#;
    Refusal::new(ErrorCode::SandboxUnavailable, message)
}

impl Toolbox {
    /// Whether the session is named for the first time, in a workspace that has had forks or images. That may be a typo.
    pub fn may_be_mistaken_for_fork(&self) -> bool {
        let Inputs { state, workspace, session, sources, .. } = self.inputs();
        (session != DEFAULT_SESSION && sources.image.is_none() && workspace.is_on_host())
            && Fork::may_be_mistyped(state, workspace.identity(), session)
            && !self.wants_image()
    }

    /// `None` unless the session is a fork or has an image. Call it before this thread gives up rights, which a keeper would lack.
    pub(crate) fn borrow_files(&self, session: &Session) -> Result<Option<BorrowedFiles>, Refusal> {
        let borrow = || {
            let view = self.call_view()?;
            let config = Config { mode: view.config().mode.min(Mode::Workspace), ..view.config().clone() };
            self.with_launcher(&view, &config, |launcher| launcher.borrow_files()).map(|(fork, _)| fork)
        };
        session.needs_mounts().then(borrow).transpose()
    }

    /// Takes back a write that a killed process left half done, or waits for one that is under way.
    pub(crate) fn recover_writes(&self, session: &Session) -> Result<(), Refusal> {
        if !History::has_journal(session) {
            return Ok(());
        }
        let fork = self.borrow_files(session)?;
        Writer::lock(session, fork.as_ref().map_or(&Mounted::default(), |fork| &fork.folders), true).map(drop)
    }
}
