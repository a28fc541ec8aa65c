//! The gate's process: one for each session that has network permissions.

use std::io;
use std::net::UdpSocket;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use stockade_sandbox::SessionNamespaces;
use stockade_sandbox::sys::{Channel, Poll};

use crate::job::Job;
use crate::link::{Audit, Registration, Request};
use crate::session::Session;
use crate::traffic::OnTraffic;

/// Returns once the keeper has gone and no job is left. Call it in a process with one thread.
/// `auditor` says how a job's traffic is recorded, and `on_error` hears why a job could not be served.
pub fn serve(
    listener: &UnixListener,
    keeper: &Channel,
    namespaces: &SessionNamespaces,
    auditor: impl Fn(Audit) -> OnTraffic + Clone + Send + 'static,
    on_error: impl Fn(io::Error) + Clone + Send + 'static,
) -> io::Result<()> {
    let session = Arc::new(Session::enter(namespaces)?);
    // Each job's thread holds a copy of one end, and so does the keeper's watch below.
    let (in_use, idle) = UnixStream::pair()?;
    let mut for_keeper = Some(Arc::new(in_use));
    let holders = for_keeper.as_ref().map(Arc::downgrade).unwrap_or_default();
    loop {
        let mut poll = Poll::default();
        poll.readable(listener, Event::Job).readable(&idle, Event::Idle);
        if for_keeper.is_some() {
            poll.readable(keeper, Event::KeeperLeft);
        }
        for event in poll.wait(None)? {
            match (event, holders.upgrade()) {
                (Event::Idle, _) | (_, None) => return Ok(()),
                (Event::KeeperLeft, _) => for_keeper = None,
                (Event::Job, Some(hold)) => {
                    let Ok((supervisor, _)) = listener.accept() else {
                        // Out of descriptors: let some connections end.
                        std::thread::sleep(Duration::from_millis(50));
                        continue;
                    };
                    let (session, auditor, report) =
                        (Arc::clone(&session), auditor.clone(), on_error.clone());
                    let started = crate::relay::try_spawn(move || {
                        attend(Channel::new(supervisor), &session, auditor).unwrap_or_else(report);
                        drop(hold);
                    });
                    started.unwrap_or_else(&on_error);
                }
            }
        }
    }
}

enum Event {
    Job,
    KeeperLeft,
    Idle,
}

fn attend(
    mut supervisor: Channel,
    session: &Arc<Session>,
    auditor: impl Fn(Audit) -> OnTraffic,
) -> io::Result<()> {
    let registration: Registration = match supervisor.receive(None) {
        // That is how a keeper finds out whether a gate runs.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
        received => received?,
    };
    let resolver = UdpSocket::from(supervisor.take_first_descriptor().ok_or(io::ErrorKind::InvalidData)?);
    let files = supervisor.take_descriptors().into_iter().map(Into::into).collect();
    let job = Job::open(registration, resolver, files, session)?;
    let served = (|| {
        supervisor.send(&job.findings())?;
        loop {
            let ready =
                Poll::default().readable(&supervisor, true).readable(&job.resolver, false).wait(None)?;
            job.answer_queries();
            while let Some(request) =
                ready.contains(&true).then(|| supervisor.try_receive()).transpose()?.flatten()
            {
                match request {
                    Request::Begin(audit) => job.traffic.begin(auditor(*audit)),
                    Request::Close => return Ok(()),
                    Request::Report => {
                        job.traffic.flush(false);
                        supervisor.send(&job.findings())?
                    }
                }
            }
        }
    })();
    job.await_inspected();
    let findings = job.findings();
    job.close();
    served.and_then(|()| supervisor.send(&findings))
}
