//! Connects a command's streams, and starts it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use stockade_guards::Guards;
use stockade_journal::{NewJob, Record, contexts, masker};
use stockade_output::Stream;
use stockade_policy::{Input, Program};
use stockade_sandbox::sys::Channel;
use stockade_sandbox::{Event, ExecError, Exit, Inherited, Sandbox, Strays};

use super::backoff::Backoff;
use super::clients::Clients;
use super::input::{self, InputPipe};
use super::keeper_link::KeeperLink;
use super::lifecycle::Lifecycle;
use super::limits::Watchdog;
use super::output::OutputPipes;
use super::running::Running;
use super::setting::Setting;
use super::shell::{self, WaitingShell};
use super::terminal::Terminal;
use super::{audit, deletion};
use crate::protocol::Launch;
use stockade_gate::JobNetwork;

/// How much of a command is searched for the ports of the hosts that it names.
const SCANNED_COMMAND: usize = 16 << 10;

/// What a supervisor lends to each of its jobs.
pub(super) struct Equipment<'a, 'sandbox> {
    pub setting: Setting<'a>,
    pub sandbox: &'a mut Sandbox,
    pub network: Option<&'a mut JobNetwork>,
    pub guards: Option<&'a mut Guards<'sandbox>>,
    pub strays: Option<&'a Strays>,
    pub keeper: &'a mut KeeperLink,
    /// The very process that the job would start.
    pub shell: Option<WaitingShell>,
    pub is_first: bool,
    /// Whether the sandbox shows the host as it is now.
    pub caught_up: io::Result<()>,
}

impl<'a, 'sandbox> Running<'a, 'sandbox> {
    pub fn start(
        job: NewJob,
        record: Record,
        launch: Launch,
        mut caller: Channel,
        Equipment { setting, sandbox, network, guards, strays, keeper, shell: waiting, is_first, caught_up }: Equipment<
            'a,
            'sandbox,
        >,
    ) -> io::Result<Self> {
        let Launch { plan, inherited, follow, merge_streams, cgroup, proxies: _, trusted: _ } = launch;
        let masker = masker(&plan.secrets, &plan.withheld);
        let stdin = caller.take_descriptors().pop();
        let mut running = Self {
            output: OutputPipes::new(job.folder.dir.as_fd().try_clone_to_owned()?, &plan.limits, &masker),
            command_text: plan.program.start(SCANNED_COMMAND),
            watchdog: None,
            lifecycle: Lifecycle::new(&plan),
            input: InputPipe::default(),
            terminal: None,
            prompt_backoff: Backoff::new(Duration::from_micros(300), Duration::from_millis(100)),
            port_backoff: Backoff::new(Duration::from_millis(2), Duration::from_millis(25)),
            clients: Clients::new(caller, follow),
            context_at_start: plan
                .context
                .as_ref()
                .and_then(|context| contexts::stored(setting.session, &context.name).ok()?),
            lasting_notes: Vec::from_iter(shell::unchecked_pipeline_note(&plan)),
            watch_folder_at: Some(Instant::now() + deletion::WATCH_AFTER),
            is_deleted: false,
            is_first,
            table_lock: None,
            job,
            record,
            plan,
            sandbox,
            masker,
            network,
            guards,
            strays,
            keeper,
            setting,
            release_at: None,
        };
        if setting.layout().is_some() {
            let logged =
                audit::request(setting.session, &running.plan, &running.record, running.job.folder.id);
            running.note_failure("The audit log lacks this job's start", logged);
        }
        running
            .network
            .iter_mut()
            .for_each(|network| network.begin(|| audit::of_traffic(&running.plan, running.job.folder.id)));
        let is_lasting = running.plan.background || running.plan.terminal.is_some();
        running.guards.iter_mut().for_each(|guards| guards.begin(running.job.folder.dir.path(), is_lasting));
        let started = caught_up.and_then(|()| match waiting {
            Some(shell) => running.cue(shell).map(Ok),
            None => running.exec(inherited, stdin, merge_streams, cgroup.as_deref()),
        });
        running.forget_program();
        match started.unwrap_or_else(|error| Err(ExecError::new("cannot prepare the command", error))) {
            Ok(()) => running.clients.announce(&running.record),
            Err(ExecError { exit_code, message }) => {
                let message = running.masker.mask(&message);
                let message =
                    format!("stockade: {message}{}\n", if running.terminal.is_some() { "\r" } else { "" });
                running.output.log.write(Stream::Stderr, message.as_bytes());
                running.clients.pass_on(Stream::Stderr, message.as_bytes());
                running.plan.context = None;
                // A shell that was started ahead may be left over.
                running.keeper.leave();
                running.record.never_started = true;
                running.lifecycle.observe(Event::Exited { exit: Exit::Code(exit_code), alone: true });
            }
        }
        Ok(running)
    }

    fn exec(
        &mut self,
        inherited: Inherited,
        stdin: Option<OwnedFd>,
        merge_streams: bool,
        cgroup: Option<&Path>,
    ) -> io::Result<Result<(), ExecError>> {
        shell::deliver(&self.plan, self.sandbox.mailbox())?;
        let streams = self.connect_streams(stdin, merge_streams)?;
        if self.strays.is_some() && self.terminal.is_none() {
            // So that the image's other users can open `/dev/stdout` and `/dev/stderr`.
            streams[1..].iter().try_for_each(|pipe| rustix::fs::fchmod(pipe, 0o666.into()))?;
        }
        if self.plan.user.is_some() {
            self.sandbox.mailbox().open_to_other_users()?;
        }
        self.watchdog = Watchdog::new(&self.plan.limits, cgroup, self.sandbox);
        let cgroup = self.watchdog.as_ref().and_then(|watchdog| watchdog.meter.entrance());
        let command = shell::command(&self.plan, inherited, &self.sandbox.mailbox().paths);
        shell::write_start(Some(&self.plan), self.sandbox.mailbox())?;
        let started = self.sandbox.start(
            command,
            streams.each_ref().map(AsFd::as_fd),
            cgroup.as_ref().map(AsFd::as_fd),
        );
        let started = match started {
            Ok(Ok(started)) => started,
            Ok(Err(error)) => return Ok(Err(error)),
            // The reaper is gone, perhaps after it started the command. That shows as an unknown outcome.
            Err(_) => return Ok(Ok(())),
        };
        self.watchdog.iter_mut().for_each(|watchdog| watchdog.meter.note(started));
        Ok(shell::cue(&self.plan, self.sandbox.mailbox())
            .map_err(|error| ExecError::new("cannot cue the shell", error)))
    }

    fn cue(&mut self, shell: WaitingShell) -> io::Result<()> {
        let [stdin, stdout, stderr] = shell.streams;
        self.input = InputPipe::new(stdin, &self.plan.input);
        self.output.adopt(Stream::Stdout, stdout);
        self.output.adopt(Stream::Stderr, stderr);
        shell::deliver(&self.plan, self.sandbox.mailbox())?;
        shell::cue(&self.plan, self.sandbox.mailbox())
    }

    /// They can be large, and the job can last for days.
    fn forget_program(&mut self) {
        (self.plan.environment, self.plan.input) = (Vec::new(), Input::Open);
        if let Program::Argv(_) = std::mem::replace(&mut self.plan.program, Program::Argv(Vec::new())) {
            // With no shell there is no state to leave.
            self.plan.context = None;
        }
    }

    /// Returns the command's ends.
    fn connect_streams(&mut self, from_caller: Option<OwnedFd>, merge: bool) -> io::Result<[OwnedFd; 3]> {
        let input = std::mem::replace(&mut self.plan.input, Input::Open);
        let mut ends = [None, None, None];
        if let Some(wanted) = self.plan.terminal {
            let terminal = self.terminal.insert(Terminal::open(self.sandbox, wanted)?);
            self.output.adopt(terminal.stream, terminal.master()?);
            for (end, is_terminal) in ends.iter_mut().zip(wanted.streams) {
                *end = is_terminal.then(|| terminal.slave()).transpose()?;
            }
            if let Input::Text(text) = &input {
                terminal.keyboard.send(text.as_bytes(), true, false);
            }
        }
        let [stdin, stdout, stderr] = ends;
        let stdin = match stdin {
            Some(terminal) => terminal,
            None if input == Input::Caller => from_caller.ok_or(io::ErrorKind::InvalidInput)?,
            None => {
                let (ours, theirs) = input::pipe()?;
                self.input = InputPipe::new(ours, &input);
                theirs
            }
        };
        let stdout = stdout.map_or_else(|| self.output.open(Stream::Stdout), Ok)?;
        let stderr = stderr
            .map_or_else(|| if merge { stdout.try_clone() } else { self.output.open(Stream::Stderr) }, Ok)?;
        Ok([stdin, stdout, stderr])
    }
}
