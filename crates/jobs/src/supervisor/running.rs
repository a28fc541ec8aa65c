//! The supervisor's loop.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use stockade_guards::{Guards, Wake};
use stockade_journal::{Limit, NewJob, Record, count_usage, keep_room};
use stockade_output::{Masker, Stream};
use stockade_policy::Plan;
use stockade_sandbox::inspect::listeners;
use stockade_sandbox::sys::{Poll, Signals};
use stockade_sandbox::{Event, Sandbox};

use super::backoff::Backoff;
use super::clients::Clients;
use super::input::InputPipe;
use super::keeper_link::KeeperLink;
use super::lifecycle::{Lifecycle, Reason};
use super::limits::Watchdog;
use super::output::OutputPipes;
use super::setting::Setting;
use super::terminal::Terminal;
use crate::protocol::Update;
use stockade_gate::JobNetwork;

/// How long a finished job is kept from pruning for the caller that has yet to read it.
const LAUNCHER_TIME: Duration = Duration::from_secs(10);

/// The scheduler often runs a call's processes on one core, where clearing up would come before the caller's reply.
const BEFORE_CLEARING_UP: Duration = Duration::from_millis(1);
const LONG_ENOUGH_TO_LOOK_MUCH_UP: Duration = Duration::from_millis(5);
const RELEASE_AFTER: Duration = Duration::from_millis(30);

pub(super) struct Running<'a, 'sandbox> {
    pub job: NewJob,
    pub record: Record,
    /// Without its script, input and environment, once they have been handed on.
    pub plan: Plan,
    pub sandbox: &'a mut Sandbox,
    pub setting: Setting<'a>,
    pub network: Option<&'a mut JobNetwork>,
    pub guards: Option<&'a mut Guards<'sandbox>>,
    pub strays: Option<&'a stockade_sandbox::Strays>,
    pub keeper: &'a mut KeeperLink,
    pub command_text: String,
    pub masker: Masker,
    /// When to pass on the little that masking holds back, if no more output comes.
    pub release_at: Option<Instant>,
    pub lifecycle: Lifecycle,
    pub watchdog: Option<Watchdog>,
    pub input: InputPipe,
    pub output: OutputPipes,
    pub terminal: Option<Terminal>,
    pub prompt_backoff: Backoff,
    pub port_backoff: Backoff,
    pub clients: Clients,
    pub context_at_start: Option<Vec<u8>>,
    /// Those of the record's notes that cannot be worked out again.
    pub lasting_notes: Vec<String>,
    pub watch_folder_at: Option<Instant>,
    /// From then on nothing is stored: a new file would make the deletion of its folder fail.
    pub is_deleted: bool,
    /// No job has run in this sandbox before.
    pub is_first: bool,
    /// See [`super::other_tables`].
    pub table_lock: Option<File>,
}

#[derive(Clone, Copy)]
enum Source {
    Guards(Wake),
    Sandbox,
    Output(Stream),
    Input,
    Resolver,
    Listener,
    Clients,
    Signal,
}

impl Running<'_, '_> {
    pub fn supervise(mut self, signals: &Signals) -> io::Result<()> {
        // News of a short command can have been read together with that of its start.
        self.handle(Source::Sandbox, signals);
        if self.lifecycle.is_empty() {
            self.attend_guards(Wake::Call);
        }
        while !self.lifecycle.is_empty() {
            for source in self.wait(signals)? {
                self.handle(source, signals);
            }
            if self.release_at.is_some_and(|at| at <= Instant::now()) {
                self.take_output(|output, pass_on| output.release(false, pass_on));
            }
            self.output.end_past_floods();
            self.watch_folder_if_due();
            self.attend_guards(Wake::Other);
            let breach = self.watchdog.as_mut().and_then(|watchdog| watchdog.look(self.sandbox));
            if let Some(limit) = breach.or(self.output.overflowed.then_some(Limit::Output)) {
                self.lifecycle.end(Reason::Limit(limit), self.sandbox);
            }
            self.lifecycle.advance(self.sandbox, self.clients.follower_is_behind());
            if self.lifecycle.is_lingering() && self.record.outcome.is_none() {
                self.drain_output();
                if self.may_release() {
                    self.take_output(|output, pass_on| output.release(false, pass_on));
                }
                self.publish();
            }
            self.wake_clients();
        }
        self.input = InputPipe::default();
        self.drain_output();
        self.take_output(|output, pass_on| output.release(true, pass_on));
        self.publish();
        self.terminal = None;
        self.see_launcher_off()?;
        std::thread::sleep(BEFORE_CLEARING_UP);
        // The next job does this too, and then has little left to wait for.
        if self.lifecycle.exit.is_none_or(|(_, elapsed)| elapsed > LONG_ENOUGH_TO_LOOK_MUCH_UP) {
            self.sandbox.refresh_overlays();
        }
        if self.is_deleted {
            self.keeper.channel = None;
            return Ok(());
        }
        let session = self.setting.session;
        session.or_log(
            "keep within limits.state",
            count_usage(session, self.job.folder.size(), &self.plan.limits),
        );
        session.or_log("set disk space aside", keep_room(session));
        self.watchdog = None;
        self.job.release();
        Ok(())
    }

    fn wait(&self, signals: &Signals) -> io::Result<Vec<Source>> {
        let mut poll = Poll::default();
        // Before all else, since the job can reach a file for as long as its guard is away.
        self.guards.iter().for_each(|guards| guards.watch(self.sandbox, &mut poll, Source::Guards));
        // Next, so that a command that has just ended by itself is not reported as stopped.
        self.sandbox.watch(&mut poll, Source::Sandbox);
        for stream in Stream::BOTH {
            if let Some(pipe) = self.output.pipe(stream).filter(|_| !self.clients.follower_is_behind()) {
                poll.readable(pipe, Source::Output(stream));
            }
        }
        let keyboard = self.terminal.as_ref().map(|terminal| &terminal.keyboard);
        for pipe in self.input.pending().into_iter().chain(keyboard.and_then(|keyboard| keyboard.pending())) {
            poll.writable(pipe, Source::Input);
        }
        poll.readable(&self.job.listener, Source::Listener).readable(signals, Source::Signal);
        if let Some(resolver) = self.network.as_deref().and_then(JobNetwork::queries) {
            poll.readable(resolver, Source::Resolver);
        }
        self.clients.watch(&mut poll, Source::Clients);

        let timers = [
            Some(self.lifecycle.next_timer()),
            self.release_at,
            self.watch_folder_at,
            self.guards.as_deref().and_then(Guards::next_timer),
            self.output.next_timer(),
            self.watchdog.as_ref().map(Watchdog::next_timer),
            keyboard.and_then(|keyboard| keyboard.next_timer()),
            self.clients.any(|client| client.wants_prompt).then_some(self.prompt_backoff.next),
            self.clients.any(|client| client.wants_port.is_some()).then_some(self.port_backoff.next),
        ];
        poll.wait(timers.into_iter().flatten().min())
    }

    fn handle(&mut self, source: Source, signals: &Signals) {
        match source {
            Source::Guards(wake) => self.attend_guards(wake),
            Source::Sandbox => {
                while !self.lifecycle.is_empty()
                    && let Some(event) = self.sandbox.next_event()
                {
                    self.lifecycle.observe(event);
                    if event == Event::Suspended {
                        self.on_suspended();
                    }
                }
            }
            Source::Output(stream)
                if self.terminal.is_none() && !self.clients.any(|client| client.follows) =>
            {
                self.output.pump_unseen(stream);
                self.time_release();
            }
            Source::Output(stream) => self.take_output(|output, pass_on| _ = output.pump(stream, pass_on)),
            Source::Input => drop(self.input.flush()),
            Source::Resolver => self.network.iter_mut().for_each(|network| network.refuse_queries()),
            Source::Listener => self.clients.accept(&self.job.listener, &self.record),
            Source::Clients => self.serve_clients(),
            Source::Signal => match signals.take() {
                Some(Signal::IO) => self.end_if_deleted(),
                _ => self.lifecycle.end(Reason::Stopped, self.sandbox),
            },
        }
    }

    pub fn attend_guards(&mut self, wake: Wake) {
        if self.guards.as_mut().is_some_and(|guards| !guards.attend(self.sandbox, wake)) {
            self.lifecycle.end(Reason::Stopped, self.sandbox);
            self.sandbox.kill_all();
        }
    }

    fn on_suspended(&mut self) {
        if self.plan.attended && self.clients.has_launcher() {
            self.drain_output();
            self.clients.tell(&Update::Suspended, |client| client.is_launcher);
        } else {
            // No shell stands behind this terminal to type `fg` into.
            self.sandbox.signal_command(Signal::CONT.as_raw());
        }
    }

    pub fn drain_output(&mut self) {
        self.take_output(|output, pass_on| output.drain(pass_on));
    }

    fn take_output(&mut self, read: impl FnOnce(&mut OutputPipes, &mut dyn FnMut(Stream, &[u8]))) {
        read(&mut self.output, &mut |stream, bytes| {
            if let Some(terminal) = self.terminal.as_mut().filter(|terminal| terminal.stream == stream) {
                terminal.display(bytes, !self.clients.any(|client| client.follows));
                self.prompt_backoff.restart();
            }
            self.clients.pass_on(stream, bytes);
        });
        self.time_release();
    }

    /// On a pipe, a job that has a secret may well pause within it.
    fn may_release(&self) -> bool {
        (self.terminal.is_some() || self.plan.secrets.is_empty()) && self.output.can_release()
    }

    fn time_release(&mut self) {
        self.release_at = self.may_release().then(|| Instant::now() + RELEASE_AFTER);
    }

    /// Whether the job waits on its terminal, with all that it printed before that already stored.
    pub fn is_at_prompt(&mut self) -> bool {
        let is_waiting = self.terminal.as_ref().is_some_and(|terminal| terminal.is_waiting(self.sandbox));
        let before = self.output.total();
        if is_waiting {
            self.drain_output();
            self.take_output(|output, pass_on| output.release(false, pass_on));
        }
        // New output may hold a query, whose answer the job is yet to act on.
        is_waiting && self.output.total() == before
    }

    fn wake_clients(&mut self) {
        if let Some(terminal) = &mut self.terminal {
            terminal.keyboard.flush();
        }
        let mut backoff = self.prompt_backoff;
        if self.clients.any(|client| client.wants_prompt) {
            let total = self.output.total();
            if backoff.look(|| self.is_at_prompt()) {
                self.clients.tell(&Update::Prompt(total), |client| std::mem::take(&mut client.wants_prompt));
            }
            // Output that was found meanwhile has restarted the backoff.
            if self.output.total() == total {
                self.prompt_backoff = backoff;
            }
        }
        if self.clients.any(|client| client.wants_port.is_some()) {
            self.port_backoff.look(|| {
                for client in &mut self.clients.0 {
                    let Some(sockets) = client.wants_port.map(listeners) else { continue };
                    let is_own = !sockets.is_empty()
                        && self.sandbox.processes().iter().any(|process| process.holds_any(&sockets));
                    // The job may be about to end that other server, and take its port.
                    let is_anothers = !sockets.is_empty() && !is_own;
                    let was_anothers = std::mem::replace(&mut client.port_is_anothers, is_anothers);
                    client.wants_port.take_if(|_| is_own);
                    if is_own || is_anothers != was_anothers {
                        client.post(&if sockets.is_empty() {
                            Update::PortClosed
                        } else {
                            Update::Port { is_own }
                        });
                    }
                }
            });
        }
        let total = self.output.total();
        self.clients
            .tell(&Update::Output, |client| client.wake_after.take_if(|seen| total > *seen).is_some());
        if let Some(terminal) = &self.terminal {
            self.clients.redraw(&terminal.emulator);
        }
    }

    fn see_launcher_off(&mut self) -> io::Result<()> {
        while self.clients.has_launcher() {
            let deadline = (!self.clients.follower_is_behind()).then(|| Instant::now() + LAUNCHER_TIME);
            let mut poll = Poll::default();
            // A table cannot end before each of its reapers has been waited for.
            self.sandbox.watch(&mut poll, Source::Sandbox);
            self.clients.watch(&mut poll, Source::Clients);
            match poll.readable(&self.job.listener, Source::Listener).wait(deadline)?.last() {
                None => break,
                Some(Source::Sandbox) => drop(self.sandbox.next_event()),
                Some(Source::Listener) => self.clients.accept(&self.job.listener, &self.record),
                Some(_) => self.serve_clients(),
            }
        }
        Ok(())
    }
}
