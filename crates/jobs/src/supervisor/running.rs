//! The supervisor's loop, from launch to the final record.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use stockade_output::Stream;
use stockade_policy::{Limits, Plan};
use stockade_sandbox::sys::{Channel, Poll, Signals};
use stockade_sandbox::{Command, Event, ExecError, Exit, Inherited, Sandbox, SessionNamespaces};

use super::clients::{Client, Clients};
use super::input::InputPipe;
use super::lifecycle::{Lifecycle, Reason};
use super::output::OutputPipes;
use super::shell::{self, PipelineReport};
use crate::protocol::{Control, Launch, Update};
use crate::state::NewJob;
use crate::{Limit, Outcome, Record, Session, Status};

const MAX_LEFT_RUNNING: usize = 10;
/// How long a finished job is kept from pruning for the caller that has yet to read it.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Running<'a> {
    job: NewJob,
    record: Record,
    limits: Limits,
    sandbox: &'a mut Sandbox,
    namespaces: Option<&'a SessionNamespaces>,
    lifecycle: Lifecycle,
    input: InputPipe,
    output: OutputPipes,
    report: PipelineReport,
    clients: Clients,
}

#[derive(Clone, Copy)]
enum Source {
    Sandbox,
    Output(Stream),
    Input,
    Listener,
    Clients,
    StopSignal,
}

impl<'a> Running<'a> {
    pub fn start(
        job: NewJob,
        record: Record,
        launch: Launch,
        mut caller: Channel,
        sandbox: &'a mut Sandbox,
        namespaces: Option<&'a SessionNamespaces>,
    ) -> io::Result<Self> {
        let Launch { plan, inherited, follow, merge_streams } = launch;
        let stdin = caller.take_descriptors().pop();
        let mut running = Self {
            output: OutputPipes::new(job.folder.dir.as_fd().try_clone_to_owned()?, &plan.limits),
            job,
            record,
            limits: plan.limits.clone(),
            sandbox,
            namespaces,
            lifecycle: Lifecycle::new(&plan),
            input: InputPipe::default(),
            report: PipelineReport::default(),
            clients: Clients::new(caller, follow),
        };
        let started = running.exec(plan, inherited, stdin, merge_streams).unwrap_or_else(|error| {
            Err(ExecError { exit_code: 126, message: format!("cannot prepare the command: {error}") })
        });
        match started {
            Ok(()) => running.clients.announce(&running.record),
            Err(ExecError { exit_code, message }) => {
                let message = format!("stockade: {message}\n");
                running.output.log.write(Stream::Stderr, message.as_bytes());
                running.clients.pass_on(Stream::Stderr, message.as_bytes());
                running.lifecycle.observe(Event::Exited { exit: Exit::Code(exit_code), alone: true });
            }
        }
        Ok(running)
    }

    fn exec(
        &mut self,
        plan: Plan,
        inherited: Inherited,
        stdin: Option<OwnedFd>,
        merge_streams: bool,
    ) -> io::Result<Result<(), ExecError>> {
        let invocation = shell::invocation(&plan)?;
        self.report = invocation.report;
        let (input, stdin) = InputPipe::open(&plan.input, stdin)?;
        self.input = input;
        let stdout = self.output.open(Stream::Stdout)?;
        let stderr = if merge_streams { stdout.try_clone()? } else { self.output.open(Stream::Stderr)? };

        let all = [(0, stdin), (1, stdout), (2, stderr)].into_iter().chain(invocation.descriptors);
        let (descriptor_numbers, descriptors): (Vec<_>, Vec<_>) = all.unzip();
        let command = Command {
            program: invocation.program,
            argv: invocation.argv,
            environment: plan.environment,
            workdir: plan.workdir,
            descriptor_numbers,
            inherited,
        };
        let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        Ok(self.sandbox.start(&command, &descriptors, self.job.lock.as_fd()))
    }

    pub fn supervise(mut self, stop_signals: &Signals, session: &Session) -> io::Result<()> {
        while !self.lifecycle.is_empty() {
            for source in self.wait(stop_signals)? {
                self.handle(source, stop_signals);
            }
            if self.output.overflowed {
                self.lifecycle.end(Reason::Limit(Limit::Output), self.sandbox);
            }
            self.lifecycle.advance(self.sandbox, self.clients.follower_is_behind());
            if self.lifecycle.is_lingering() && self.record.outcome.is_none() {
                self.publish();
            }
            self.clients.wake(self.output.total());
        }
        self.input = InputPipe::default();
        self.publish();
        let _ = session.account(self.job.folder.size(), &self.limits);
        self.see_launcher_off()?;
        self.job.release();
        Ok(())
    }

    fn wait(&self, stop_signals: &Signals) -> io::Result<Vec<Source>> {
        let mut poll = Poll::default();
        // First, so that a command that has just ended by itself is not reported as stopped.
        poll.readable(self.sandbox, Source::Sandbox);
        for stream in Stream::BOTH {
            if let Some(pipe) = self.output.pipe(stream).filter(|_| !self.clients.follower_is_behind()) {
                poll.readable(pipe, Source::Output(stream));
            }
        }
        if let Some(pipe) = self.input.pending() {
            poll.writable(pipe, Source::Input);
        }
        poll.readable(&self.job.listener, Source::Listener).readable(stop_signals, Source::StopSignal);
        self.clients.watch(&mut poll, Source::Clients);
        poll.wait(Some(self.lifecycle.next_timer()))
    }

    fn handle(&mut self, source: Source, stop_signals: &Signals) {
        match source {
            Source::Sandbox => {
                while !self.lifecycle.is_empty()
                    && let Some(event) = self.sandbox.next_event()
                {
                    self.lifecycle.observe(event);
                }
            }
            Source::Output(stream) => {
                self.output.pump(stream, &mut |stream, bytes| self.clients.pass_on(stream, bytes));
            }
            Source::Input => drop(self.input.flush()),
            Source::Listener => self.clients.accept(&self.job.listener, &self.record),
            Source::Clients => self.serve_clients(),
            Source::StopSignal => {
                stop_signals.take();
                self.lifecycle.end(Reason::Stopped, self.sandbox);
            }
        }
    }

    fn serve_clients(&mut self) {
        let mut clients = std::mem::take(&mut self.clients.0);
        clients.retain_mut(|client| self.serve(client).is_ok());
        self.clients.0 = clients;
        if !self.clients.has_launcher() && !self.lifecycle.is_empty() {
            // The job has outlived its call, so from here on only the disk speaks for it.
            let _ = self.job.make_durable();
        }
    }

    fn serve(&mut self, client: &mut Client) -> io::Result<()> {
        while let Some(control) = client.channel.try_receive()? {
            match control {
                Control::Stop => self.lifecycle.end(Reason::Stopped, self.sandbox),
                Control::Signal(signal) => self.sandbox.signal_command(signal),
                Control::Input { bytes, eof } => client.post(&Update::Input(self.input.send(&bytes, eof))),
                Control::WakeOnOutput(seen) => client.wake_after = Some(seen),
                Control::CloseStream(stream) => self.output.close(stream),
                Control::LendNamespaces => {
                    let descriptors: Vec<_> =
                        self.namespaces.iter().flat_map(|held| held.descriptors()).collect();
                    client.channel.send_with(&Update::Namespaces, &descriptors)?;
                }
            }
        }
        client.channel.flush()
    }

    /// Stores the output so far, then the record that vouches for it, then tells everyone.
    fn publish(&mut self) {
        self.output.drain(&mut |stream, bytes| self.clients.pass_on(stream, bytes));
        if self.record.outcome.is_none() {
            self.record.outcome = Some(self.outcome());
        }
        self.record.left_running.clear();
        if self.lifecycle.is_empty() {
            self.record.produced = Some(self.output.log.produced());
        } else {
            let processes = self.sandbox.processes();
            let named = processes
                .iter()
                .take(MAX_LEFT_RUNNING)
                .map(|process| shell::describe(process.command_line()));
            self.record.left_running.extend(named);
        }
        self.record.notes = self.notes();
        if self.job.is_durable() {
            let _ = self.output.log.sync();
        }
        if let Err(error) = self.job.save(&self.record) {
            self.record.notes.push(format!(
                "The job's record could not be stored ({error}), so later calls may report it as unknown."
            ));
        }
        self.clients.announce(&self.record);
    }

    fn outcome(&mut self) -> Outcome {
        let Some((exit, elapsed)) = self.lifecycle.exit else { return Outcome::new(Status::Unknown) };
        let mut outcome =
            Outcome { wall_ms: Some(elapsed.as_millis() as u64), ..Outcome::new(Status::Failed) };
        match exit {
            Exit::Code(code) => {
                let (code, pipeline) = std::mem::take(&mut self.report).resolve(code);
                (outcome.exit_code, outcome.pipeline) = (Some(code), pipeline);
            }
            Exit::Signal(signal) => outcome.signal = Some(signal),
        }
        // Output that was dropped counts even if the command got to its end before it could be killed.
        let reason =
            self.lifecycle.cut_short.or(self.output.overflowed.then_some(Reason::Limit(Limit::Output)));
        if let Some(Reason::Limit(limit)) = reason {
            outcome.limit = Some(limit);
        }
        let by_itself = if outcome.exit_code == Some(0) { Status::Completed } else { Status::Failed };
        Outcome { status: reason.and_then(Reason::status).unwrap_or(by_itself), ..outcome }
    }

    fn notes(&self) -> Vec<String> {
        let lost = self
            .output
            .log
            .lost()
            .map(|(bytes, cause)| format!("{bytes} bytes of output were lost: {cause}."));
        let unknown = self.lifecycle.exit.is_none().then(|| {
            "The job's init process was killed, so how the command ended is not known. Its processes are gone.".into()
        });
        let leftovers = match self.lifecycle.leftovers_ended {
            Some(Reason::Timeout) => Some("were ended when the job's lifetime ran out".into()),
            Some(Reason::Stopped) => Some("were stopped".into()),
            Some(Reason::Limit(limit)) => Some(format!("were ended at the {limit} limit")),
            Some(Reason::Leftovers) | None => None,
        };
        let leftovers =
            leftovers.map(|how: String| format!("The processes that outlived the command {how}."));
        [lost, unknown, leftovers].into_iter().flatten().collect()
    }

    fn see_launcher_off(&mut self) -> io::Result<()> {
        while self.clients.has_launcher() {
            let deadline = (!self.clients.follower_is_behind()).then(|| Instant::now() + LAUNCHER_PATIENCE);
            let mut poll = Poll::default();
            self.clients.watch(&mut poll, ());
            if poll.readable(&self.job.listener, ()).wait(deadline)?.is_empty() {
                break;
            }
            self.clients.accept(&self.job.listener, &self.record);
            self.serve_clients();
        }
        Ok(())
    }
}
