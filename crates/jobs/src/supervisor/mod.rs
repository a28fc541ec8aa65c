//! The process that owns one job: its sandbox, pipes, deadline, output and record.

mod clients;
mod input;
mod lifecycle;
mod limits;
mod lookout;
mod outcome;
mod output;
mod requests;
mod running;
mod shell;
mod start;
mod terminal;

use std::io;

use rustix::process::Signal;
use stockade_policy::{ErrorCode, Refusal};
use stockade_sandbox::sys::{Channel, Signals};
use stockade_sandbox::{Layout, Sandbox, SessionNamespaces, SetupError};

use crate::protocol::{Admission, Launch, Ready};
use crate::state::Admitted;
use crate::{Backend, Record, Session};
use running::Running;

pub(crate) fn main(
    mut keeper: Channel,
    session: &Session,
    confinement: Option<(&SessionNamespaces, &Layout)>,
    is_spare: bool,
) {
    // Signals meant for the keeper's process group are not meant for the job.
    let _ = rustix::process::setsid();
    let sandbox = match confinement {
        Some((namespaces, layout)) => Sandbox::confined(namespaces, layout),
        None => Sandbox::unconfined(),
    };
    // A spare's error may be out of date by the time a caller comes, so that caller tries afresh.
    if is_spare && sandbox.is_err() {
        return;
    }
    let caller =
        keeper.receive::<()>(None).ok().and_then(|()| keeper.take_descriptors().pop()).map(Channel::new);
    drop(keeper);
    match (sandbox, caller) {
        (Ok(mut sandbox), caller) => {
            if let Some(caller) = caller {
                let _ = serve(caller, &mut sandbox, session, confinement.map(|(namespaces, _)| namespaces));
            }
            sandbox.close();
        }
        (Err(error), Some(mut caller)) => drop(caller.send(&Ready::Err(unavailable(error)))),
        (Err(_), None) => {}
    }
}

pub(crate) fn unavailable(error: SetupError) -> Refusal {
    Refusal::new(ErrorCode::SandboxUnavailable, error.to_string())
}

fn serve(
    mut caller: Channel,
    sandbox: &mut Sandbox,
    session: &Session,
    namespaces: Option<&SessionNamespaces>,
) -> io::Result<()> {
    // A spare that has lost its init is no use; hanging up sends the caller back for another.
    if sandbox.next_event().is_some() {
        return Ok(());
    }
    caller.send(&Ready::Ok(sandbox.confinement()))?;
    let launch: Launch = caller.receive(None)?;
    let stop_signals = Signals::catch(&[Signal::TERM, Signal::INT, Signal::HUP])?;

    let backend = if sandbox.confinement().is_some() { Backend::Namespaces } else { Backend::None };
    let record = Record::new(&launch.plan, backend);
    let job = match session.admit(&record, launch.plan.key.as_ref()) {
        Ok(Admitted::New(job)) => job,
        Ok(Admitted::Existing(id)) => return caller.send(&Admission::Existing(id)),
        Err(refusal) => return caller.send(&Admission::Refused(refusal)),
    };
    // A key is spent by now, and its job must run. Without one, a caller that left wants nothing.
    if caller.send(&Admission::New(job.folder.id)).is_err() && launch.plan.key.is_none() {
        return job.folder.delete();
    }
    Running::start(job, record, launch, caller, sandbox, session, namespaces)?.supervise(&stop_signals)
}
