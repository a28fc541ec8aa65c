//! A supervisor's life: it builds a sandbox, and serves callers in it one after another.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use stockade_gate::JobNetwork;
use stockade_guards::Guards;
use stockade_journal::{Admitted, PreparedJob, Record, admit, backend_of, home};
use stockade_sandbox::sys::{Channel, Poll, Signals};
use stockade_sandbox::{Layout, Sandbox, Strays};

use super::build::{Built, NotBuilt, build, is_hang_up};
use super::keeper_link::KeeperLink;
use super::running::Running;
use super::setting::{Purpose, Setting};
use super::shell::{self, WaitingShell};
use super::start::Equipment;
use super::{audit, registration};
use crate::protocol::{Admission, Launch, Ready, Wish, gate_socket_name};

const STALE_AFTER: Duration = Duration::from_millis(5);

struct Supervisor<'a> {
    setting: Setting<'a>,
    keeper: KeeperLink,
    signals: Signals,
    sandbox: Sandbox,
    network: Option<JobNetwork>,
    /// For file tools.
    overlays: Vec<OwnedFd>,
    strays: Option<Strays>,
    guards: Option<Guards<'a>>,
    /// These two are made while no caller waits.
    shell: Option<WaitingShell>,
    folder: Option<PreparedJob>,
    is_unused: bool,
}

pub(crate) fn main(mut keeper: Channel, setting: Setting<'_>, purpose: Purpose) -> io::Result<()> {
    // Signals meant for the keeper's process group are not meant for the job.
    rustix::process::setsid()?;
    let Built { sandbox, network, overlays, strays } = match (build(setting), &purpose) {
        (Ok(built), _) => built,
        // A caller that is hung up on tries afresh, and a spare's error may be out of date by the time one comes.
        (Err(NotBuilt::Interrupted), _) | (Err(_), Purpose::Spare(_)) => return Ok(()),
        (Err(NotBuilt::Failed(error)), _) => {
            if error.lacks_overlay() {
                setting.session.or_log(
                    "note why the home is no overlay",
                    home::note_gap(setting.session, &error.explanation()),
                );
            }
            let caller = keeper.receive::<()>(None).ok().and_then(|()| keeper.take_first_descriptor());
            let told = caller.map(|caller| Channel::new(caller).send(&Ready::Err(error.clone().into())));
            return told.unwrap_or_else(|| Err(io::Error::other(error)));
        }
    };
    let signals = Signals::catch(&[Signal::TERM, Signal::INT, Signal::HUP, Signal::IO])?;
    let keeper = KeeperLink { channel: Some(keeper), next_shell: None };
    // Nothing on the host obeys a workspace that is only in an image.
    let is_guarded = |layout: &&Layout| {
        !(layout.fork.are_in_image() && layout.granted.is_empty() && layout.watched.is_empty())
    };
    let guards = setting.layout().filter(is_guarded).map(|layout| Guards::new(setting.session, layout));
    let mut supervisor = Supervisor {
        setting,
        keeper,
        signals,
        sandbox,
        network,
        overlays,
        strays,
        guards,
        shell: None,
        folder: None,
        is_unused: true,
    };
    let is_for_one_call = matches!(purpose, Purpose::OneCall);
    if let Purpose::Spare(shell) = purpose {
        supervisor.keeper.next_shell = shell;
        supervisor.prepare();
    }
    while let Some(caller) = supervisor.await_caller()? {
        supervisor.keeper.channel.take_if(|_| is_for_one_call);
        supervisor.serve(caller).or_else(|error| if is_hang_up(&error) { Ok(()) } else { Err(error) })?;
        if !supervisor.keeper.report_idle() {
            break;
        }
    }
    Ok(())
}

impl Supervisor<'_> {
    /// Whatever fails here is tried again for the caller.
    fn prepare(&mut self) {
        if self.shell.is_none() {
            let wanted = self.keeper.next_shell.as_ref();
            self.shell = wanted.and_then(|command| WaitingShell::start(command, &mut self.sandbox).ok());
        }
        self.folder = self.take_folder().ok();
    }

    /// The job counts as alive for as long as any of its processes is.
    fn take_folder(&mut self) -> io::Result<PreparedJob> {
        if let Some(folder) = self.folder.take().filter(PreparedJob::exists) {
            return Ok(folder);
        }
        let folder = PreparedJob::new(self.setting.session)?;
        self.sandbox.hold(folder.lock.as_fd()).map(|()| folder)
    }

    /// `None` if this supervisor is not needed, or another job has meddled with its reaper or its shell.
    fn await_caller(&mut self) -> io::Result<Option<Channel>> {
        let Some(keeper) = &mut self.keeper.channel else { return Ok(None) };
        // The news of a shell's end can have been read together with that of its start.
        let mut has_news = self.sandbox.next_event().is_some();
        while !(has_news || self.sandbox.was_reaper_killed()) {
            let mut poll = Poll::default();
            self.sandbox.watch(&mut poll, Source::Sandbox);
            poll.readable(&self.signals, Source::Signal).readable(keeper, Source::Keeper);
            match poll.wait(None)?.first() {
                Some(Source::Sandbox) => has_news = self.sandbox.next_event().is_some(),
                // That one is about the folder of the job before.
                Some(Source::Signal) => has_news = self.signals.take() != Some(Signal::IO),
                Some(Source::Keeper) | None => {
                    let passed = keeper.receive::<()>(None).ok();
                    return Ok(passed.and_then(|()| keeper.take_first_descriptor()).map(Channel::new));
                }
            }
        }
        Ok(None)
    }

    /// Up to its admission, hanging up sends the caller back for another supervisor.
    fn serve(&mut self, mut caller: Channel) -> io::Result<()> {
        let setting = self.setting;
        // A file tool writes as soon as it has a fork's folders, and the guards must have looked by then.
        let before = setting.session.fork.is_some().then(|| self.catch_up());
        let folders: Vec<_> = self.overlays.iter().map(AsFd::as_fd).collect();
        caller.send_with(&Ready::Ok(self.sandbox.confinement()), &folders)?;
        // The caller is busy with the tracker meanwhile, so this costs it no time.
        let (caught_up, since) = (before.unwrap_or_else(|| self.catch_up()), Instant::now());
        let Wish::Launch(launch) = caller.receive(None)? else {
            return caller.send(&self.guards.as_mut().map(Guards::review_write).unwrap_or_default());
        };
        let launch = *launch;
        // The caller may have taken long, over a snapshot for one.
        let caught_up = if since.elapsed() > STALE_AFTER { self.catch_up() } else { caught_up };
        if self.sandbox.next_event().is_some() || self.sandbox.was_reaper_killed() {
            self.keeper.leave();
            return Ok(());
        }
        let wanted = shell::predictable(&launch, setting.layout());
        self.shell.take_if(|shell| !wanted.as_ref().is_some_and(|wanted| shell.is(wanted)));
        self.keeper.next_shell = wanted.map(Box::new).or(self.keeper.next_shell.take());
        let has_secrets = !launch.plan.secrets.is_empty();

        let ran = self.admit_and_run(caller, launch, caught_up);
        // No secret outlives its call, even in our memory. A withheld value may: it has never been inside, since
        // the reaper was forked before any call came.
        let is_as_built = self.guards.as_mut().is_none_or(|guards| guards.end(&self.sandbox));
        if !is_as_built
            || ran.is_err()
            || has_secrets
            || self.keeper.channel.is_none()
            || !self.sandbox.renew()
        {
            self.keeper.leave();
        } else {
            self.network.iter_mut().for_each(JobNetwork::reset);
            self.prepare();
        }
        ran
    }

    fn catch_up(&mut self) -> io::Result<()> {
        self.sandbox.refresh_overlays();
        self.guards.as_mut().map_or(Ok(()), |guards| guards.catch_up(&self.sandbox))
    }

    fn admit_and_run(
        &mut self,
        mut caller: Channel,
        mut launch: Launch,
        caught_up: io::Result<()>,
    ) -> io::Result<()> {
        let setting = self.setting;
        self.open_network(&mut launch)?;
        let record = Record::new(&launch.plan, backend_of(self.sandbox.confinement()));
        // Nothing but the audit log holds an unconfined job to account, so it does not run without its line.
        let vouch = |id| match setting.layout() {
            None => audit::request(setting.session, &launch.plan, &record, id),
            Some(_) => Ok(()),
        };
        let shell = self.shell.take();
        let job = match admit(setting.session, self.take_folder(), &record, launch.plan.key.as_ref(), vouch) {
            Ok(Admitted::New(job)) => job,
            Ok(Admitted::Existing(id)) => return self.turn_away(caller, &Admission::Existing(id)),
            Err(refusal) => return self.turn_away(caller, &Admission::Refused(refusal)),
        };
        // A key is spent by now, and its job must run. Without one, a caller that left wants nothing.
        if caller.send(&Admission::New(job.folder.id)).is_err() && launch.plan.key.is_none() {
            self.keeper.leave();
            return job.folder.delete();
        }
        let is_first = std::mem::take(&mut self.is_unused);
        let Self { sandbox, network, guards, strays, keeper, signals, .. } = self;
        let equipment = Equipment {
            setting,
            sandbox,
            network: network.as_mut(),
            guards: guards.as_mut(),
            strays: strays.as_ref(),
            keeper,
            shell,
            is_first,
            caught_up,
        };
        Running::start(job, record, launch, caller, equipment)?.supervise(signals)
    }

    /// A shell that was started ahead may be left over, so the sandbox is not used again.
    fn turn_away(&mut self, mut caller: Channel, answer: &Admission) -> io::Result<()> {
        self.network.iter_mut().for_each(JobNetwork::reset);
        self.keeper.leave();
        caller.send(answer)
    }

    fn open_network(&mut self, launch: &mut Launch) -> io::Result<()> {
        let wanted = self.network.as_mut().filter(|_| !launch.plan.network.is_closed());
        let Some((network, namespaces)) = wanted.zip(self.setting.namespaces) else { return Ok(()) };
        let gate = self.setting.session.dir.connect(&gate_socket_name(namespaces))?;
        gate.ok_or(io::ErrorKind::NotConnected.into())
            .and_then(|gate| registration::register(network, gate, launch, &self.sandbox, self.setting))
            .map_err(|error| io::Error::other(format!("cannot reach the network gate: {error}")))
    }
}

#[derive(Clone, Copy)]
enum Source {
    Sandbox,
    Signal,
    Keeper,
}
