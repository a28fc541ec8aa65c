//! Gets a supervisor from the session's keeper, starting the keeper if there is none.

use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Instant;

use sha2::{Digest, Sha256};
use stockade_gate::{Proxies, TrustedFiles};
use stockade_journal::{KEEPER_SOCKET, Session, unusable};
use stockade_policy::{AuthorizedPlan, Config, ErrorCode, Mode, Refusal};
use stockade_sandbox::daemon::{self, Starting};
use stockade_sandbox::sys::Channel;
use stockade_sandbox::{Confinement, Inherited, Layout, Stamp};

use super::borrowed::BorrowedFiles;
use super::job::Job;
use super::sharing::sandbox_spec;
use crate::keeper;
use crate::protocol::{ANSWER_TIME, Admission, Hello, Launch, NotLaunched, Ready, VERSION, Wish};

/// A keeper can exit just as it is called, and so can the spare that it chose.
const ATTEMPTS: usize = 20;

/// A connection to the keeper, and the keeper if this caller had to start it.
type Called = (Channel, Option<Starting>);

/// For a caller that passes its own streams through to the job.
#[derive(Debug, Clone, Copy)]
pub struct Passthrough<'a> {
    /// For a request whose input is the caller's.
    pub stdin: Option<BorrowedFd<'a>>,
    /// Receive all output as [`crate::Wake::Chunk`]. The job then runs no faster than it is taken.
    pub follow: bool,
    pub merge_streams: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Launcher<'a> {
    pub session: &'a Session,
    /// A program whose `main` starts with `run_keeper_if_asked`.
    pub keeper_program: &'a Path,
    /// `None` in full-access mode.
    pub layout: Option<(&'a Layout, Stamp)>,
    /// With the job's grant.
    pub config: &'a Config,
    /// The caller's own.
    pub environment: &'a [(OsString, OsString)],
    /// A delegated cgroup that the host has named.
    pub cgroup: Option<&'a Path>,
}

impl Launcher<'_> {
    /// Builds a sandbox and runs nothing in it, to learn what the kernel enforces.
    pub fn probe(&self) -> Result<Option<Confinement>, NotLaunched> {
        let (_, hello) = self.introduce(false, true)?;
        retry(|| Ok(self.supervisor(&hello, None)?.map(|(_, confinement)| confinement)))
    }

    /// For a file tool in a fork or an image session.
    pub fn borrow_files(&self) -> Result<BorrowedFiles, NotLaunched> {
        let (_, hello) = self.introduce(false, true)?;
        let lend = |(supervisor, _)| BorrowedFiles::new(supervisor, self.layout.map(|(layout, _)| layout));
        Ok(retry(|| Ok(self.supervisor(&hello, None)?.map(lend)))?.map_err(|error| failed(&error))?)
    }

    /// Returns once the command runs or has failed to start. After an error nothing ran. `meanwhile` runs
    /// before the command does, while its sandbox is being fetched.
    pub fn launch<T>(
        &self,
        plan: &AuthorizedPlan,
        passthrough: Option<Passthrough<'_>>,
        meanwhile: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<(Job, T), NotLaunched> {
        let plan = plan.plan();
        if self.layout.is_none() != (plan.mode == Mode::FullAccess) {
            return Err(failed(&io::Error::other("the sandbox does not match the mode")).into());
        }
        // A job with more access gets a sandbox in which nothing has run.
        let (inherited, hello) = self.introduce(!plan.network.is_closed(), plan.grant.is_empty())?;
        let mut called = Some(self.call_keeper(&hello)?);
        let launch = Wish::Launch(Box::new(Launch {
            plan: plan.clone(),
            inherited,
            proxies: Proxies::from_environment(self.environment),
            trusted: TrustedFiles::from_environment(if plan.network.requests.may_inspect() {
                self.environment
            } else {
                &[]
            }),
            cgroup: self.cgroup.map(Path::to_owned),
            follow: passthrough.is_some_and(|passthrough| passthrough.follow),
            merge_streams: passthrough.is_some_and(|passthrough| passthrough.merge_streams),
        }));
        let stdin = passthrough.and_then(|passthrough| passthrough.stdin);
        let done = meanwhile()?;
        let (admission, supervisor) = retry(|| {
            let mut supervisor = match self.supervisor(&hello, called.take())? {
                Ok((supervisor, _)) => supervisor,
                Err(refusal) => return Ok(Err(refusal)),
            };
            drop(supervisor.take_descriptors());
            supervisor.send_with(&launch, stdin.as_slice())?;
            Ok(Ok((await_admission(&mut supervisor)?, supervisor)))
        })?;
        match admission {
            Admission::New(id) => Ok((Job::launched(self.session, id, supervisor), done)),
            Admission::Existing(id) => Ok((Job::repeated(self.session, id), done)),
            Admission::Refused(refusal) => Err(refusal.into()),
        }
    }

    fn introduce(&self, needs_gate: bool, may_share: bool) -> Result<(Inherited, Hello), Refusal> {
        let (inherited, lineage) = Inherited::from_this_thread().map_err(|error| failed(&error))?;
        // A keeper from before the session had its image has namespaces with the wrong users.
        let root = self.session.image.as_ref().map_or(0, |image| image.root.member);
        let lineage =
            hex::encode(&Sha256::new_with_prefix(lineage).chain_update(root.to_le_bytes()).finalize()[..8]);
        let sandbox = sandbox_spec(self.config, self.environment, self.layout);
        // Landlock alone is told each readable entry, so a sandbox of that kind would miss newer ones.
        let may_share = may_share && (sandbox.uses_namespaces() || sandbox.layout.is_none());
        Ok((inherited, Hello { version: VERSION.into(), lineage, sandbox, needs_gate, may_share }))
    }

    fn supervisor(
        &self,
        hello: &Hello,
        called: Option<Called>,
    ) -> io::Result<Result<(Channel, Option<Confinement>), NotLaunched>> {
        let started = |(channel, starting): Called| {
            let finished = starting.map_or(Ok(()), |mut starting| starting.finish());
            finished.map(|()| channel).map_err(|error| self.no_keeper(&error))
        };
        let mut channel = match called.map_or_else(|| self.call_keeper(hello), Ok).and_then(started) {
            Ok(channel) => channel,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        let ready: Ready = channel.receive(Some(Instant::now() + ANSWER_TIME))?;
        Ok(ready.map(|confinement| (channel, confinement)))
    }

    fn call_keeper(&self, hello: &Hello) -> Result<Called, Refusal> {
        let dir = &self.session.dir;
        let call = || {
            let mut channel = dir.connect(KEEPER_SOCKET).map_err(unusable)?.map(Channel::new);
            // A keeper that has just left shows when its answer is awaited.
            channel.iter_mut().for_each(|channel| drop(channel.send(hello)));
            Ok::<_, Refusal>(channel)
        };
        if let Some(channel) = call()? {
            return Ok((channel, None));
        }
        let _starting = dir.lock().map_err(unusable)?;
        if let Some(channel) = call()? {
            return Ok((channel, None));
        }
        dir.remove(KEEPER_SOCKET);
        let listener = dir.listen(KEEPER_SOCKET).map_err(unusable)?;
        let channel = call()?.ok_or_else(|| failed(&io::ErrorKind::NotConnected.into()))?;
        let arguments = [&self.session.as_arguments()[..], &[hello.lineage.as_ref()]].concat();
        let starting = daemon::spawn(self.keeper_program, keeper::NAME, &arguments, listener);
        Ok((channel, Some(starting.map_err(|error| self.no_keeper(&error))?)))
    }

    fn no_keeper(&self, error: &io::Error) -> Refusal {
        let program = self.keeper_program.display();
        Refusal::new(
            ErrorCode::Internal,
            format!("Nothing ran: {program} did not start as a keeper: {error}."),
        )
    }
}

fn await_admission(supervisor: &mut Channel) -> io::Result<Admission> {
    match supervisor.receive(Some(Instant::now() + ANSWER_TIME)) {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => {
            // From here the supervisor's answer fails, so that it cannot start what we report as not run.
            rustix::net::shutdown(&*supervisor, rustix::net::Shutdown::Read)?;
            supervisor.try_receive().ok().flatten().ok_or(error)
        }
        answered => answered,
    }
}

/// Safe because a connection that closes before its admission has started nothing.
fn retry<T>(mut attempt: impl FnMut() -> io::Result<Result<T, NotLaunched>>) -> Result<T, NotLaunched> {
    let mut result = attempt();
    for _ in 1..ATTEMPTS {
        match &result {
            Err(error) if error.kind() != io::ErrorKind::TimedOut => result = attempt(),
            _ => break,
        }
    }
    result.map_err(|error| failed(&error))?
}

fn failed(error: &io::Error) -> Refusal {
    let message = format!(
        "Nothing ran: the session's keeper did not provide a supervisor ({error}). Retry, or use another session."
    );
    Refusal::new(ErrorCode::Internal, message)
}
