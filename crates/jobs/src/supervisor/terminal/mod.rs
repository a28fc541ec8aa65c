//! A job's pty, and the emulated terminal behind it.

mod keyboard;

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::fs::Stat;
use rustix::termios::{InputModes, OptionalActions, SpecialCodeIndex, Winsize};
use stockade_output::{Emulator, Size, Stream};
use stockade_sandbox::inspect::{BRIEF, Process, Reading, is_reading};
use stockade_sandbox::{Pty, Sandbox};

pub(super) use keyboard::Keyboard;

/// Where what a program is blocked on cannot be seen, this much silence after a prompt stands in.
const QUIET_PERIOD: Duration = Duration::from_millis(300);
/// An event loop that shows no prompt may be awaiting something else, as Node is during `await`.
const EVENT_LOOP_QUIET: Duration = Duration::from_secs(2);

pub(super) struct Terminal {
    pub keyboard: Keyboard,
    pub emulator: Emulator,
    /// The stream that its output is stored as.
    pub stream: Stream,
    /// The size that it has when no person is at it.
    pub own_size: Size,
    device: Stat,
    last_activity: Instant,
}

impl Terminal {
    pub fn open(sandbox: &mut Sandbox, wanted: stockade_policy::Terminal) -> io::Result<Self> {
        let pty = sandbox.open_terminal()?;
        rustix::io::ioctl_fionbio(&pty.master, true)?;
        let mut settings = rustix::termios::tcgetattr(&pty.slave)?;
        settings.input_modes |= InputModes::IUTF8;
        settings.special_codes[SpecialCodeIndex::VERASE] = wanted.erase;
        rustix::termios::tcsetattr(&pty.slave, OptionalActions::Now, &settings)?;

        let size = Size { rows: wanted.rows, columns: wanted.columns };
        let mut terminal = Self {
            emulator: Emulator::new(size),
            stream: if wanted.streams[1] { Stream::Stdout } else { Stream::Stderr },
            own_size: size,
            device: rustix::fs::fstat(&pty.slave)?,
            keyboard: Keyboard::new(pty),
            last_activity: Instant::now(),
        };
        terminal.resize(size);
        Ok(terminal)
    }

    fn pty(&self) -> &Pty {
        self.keyboard.pty()
    }

    pub fn master(&self) -> io::Result<OwnedFd> {
        self.pty().master.try_clone()
    }

    pub fn slave(&self) -> io::Result<OwnedFd> {
        self.pty().slave.try_clone()
    }

    pub fn resize(&mut self, size: Size) {
        self.emulator.resize(size);
        let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = rustix::termios::tcsetwinsize(&self.pty().master, size);
    }

    /// `answer` is false while a real terminal gets the same bytes, and answers queries itself.
    pub fn display(&mut self, bytes: &[u8], answer: bool) {
        self.touch();
        let replies = self.emulator.process(bytes);
        if answer && !replies.is_empty() {
            self.keyboard.press(&replies);
        }
    }

    pub fn touch(&mut self) {
        self.last_activity = Instant::now();
    }

    /// Whether the foreground has read all that was typed, is idle, and wants more.
    pub fn is_waiting(&self, sandbox: &Sandbox) -> bool {
        if !self.keyboard.is_drained() {
            return false;
        }
        let Ok(group) = rustix::termios::tcgetpgrp(&self.pty().master) else { return false };
        let mut foreground = sandbox.processes();
        foreground.retain(|process| process.group == group.as_raw_nonzero().get());
        let quiet = self.last_activity.elapsed();
        let shows_prompt = || {
            let screen = self.emulator.screen();
            screen.is_alternate || screen.cursor.1 > 1
        };
        // In `cat | slow`, `cat` waits while the answer is being worked out.
        if foreground.iter().any(Process::is_busy) && (quiet < QUIET_PERIOD || !shows_prompt()) {
            return false;
        }
        match foreground.iter().map(|process| is_reading(process, &self.device)).max() {
            Some(Reading::Yes) => true,
            Some(Reading::AmongOthers) => quiet >= EVENT_LOOP_QUIET || shows_prompt(),
            // A whole timeout has passed with nothing to show, so it is polling and not pausing.
            Some(Reading::Briefly) => quiet > BRIEF + BRIEF / 2,
            Some(Reading::Unknown) => quiet >= QUIET_PERIOD && shows_prompt(),
            Some(Reading::No) | None => false,
        }
    }
}
