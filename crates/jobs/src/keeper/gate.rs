//! Starts the session's network gate, which like a job outlives the keeper.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::process::Pid;
use stockade_journal::Session;
use stockade_sandbox::SessionNamespaces;
use stockade_sandbox::sys::{self, Channel};

use super::traffic;
use crate::protocol::gate_socket_name;

/// Returns the gate if it had to be started. It stays for as long as the channel, or any job of its own.
pub(super) fn ensure(
    session: &Session,
    namespaces: &SessionNamespaces,
) -> io::Result<Option<(Pid, Channel)>> {
    let (dir, name) = (&session.dir, gate_socket_name(namespaces));
    if dir.connect(&name)?.is_some() {
        return Ok(None);
    }
    dir.names()?.iter().filter(|old| old.starts_with("gate.")).for_each(|old| dir.remove(old));
    let listener = dir.listen(&name)?;
    let own = [listener.as_fd(), session.root.as_fd(), session.workspace_dir.as_fd(), session.dir.as_fd()];
    let keep = [&namespaces.descriptors()[..], &own].concat();
    sys::fork(c"stockade-gate", &keep, |keeper| {
        session.diagnostics().run(|| {
            rustix::process::setsid()?;
            let log = session.diagnostics();
            let on_error = move |error| log.log(format_args!("cannot serve a job: {error}"));
            let session = Arc::new(session.try_clone()?);
            stockade_gate::serve(
                &listener,
                &keeper,
                namespaces,
                move |audit| traffic::auditor(&session, audit),
                on_error,
            )
        });
    })
    .map(Some)
}
