//! The terminal that a person runs us from.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{Timespec, epoll};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::Signal;
use rustix::termios::{self, OptionalActions, SpecialCodeIndex, Termios};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use stockade_toolbox::{Job, Size, Terminal};

/// Readable when there are keys or a new size. Dropping it restores the terminal's settings.
pub struct Console {
    /// Opened afresh, so that making it non-blocking affects nobody else.
    device: File,
    resizes: SignalDelivery<UnixStream, SignalOnly>,
    events: OwnedFd,
    saved: Option<Termios>,
    is_hung_up: bool,
}

impl Console {
    /// `None` without a controlling terminal, or in its background, where using it would suspend us.
    pub fn open() -> Option<Self> {
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let device = File::from(rustix::fs::open("/dev/tty", flags, Mode::empty()).ok()?);
        termios::tcgetpgrp(&device).ok().filter(|&group| group == rustix::process::getpgrp())?;
        let (read, write) = UnixStream::pair().ok()?;
        let resizes =
            SignalDelivery::with_pipe(read, write, SignalOnly, [signal_hook::consts::SIGWINCH]).ok()?;
        let events = epoll::create(epoll::CreateFlags::CLOEXEC).ok()?;
        for source in [device.as_fd(), resizes.get_read().as_fd()] {
            epoll::add(&events, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN).ok()?;
        }
        Some(Self { device, resizes, events, saved: None, is_hung_up: false })
    }

    /// `None` also when our output is piped, since the reader may be a pager that needs the keys.
    pub fn for_run() -> Option<Self> {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(io::stdout()).ok()?.st_mode);
        let is_piped = matches!(kind, FileType::Fifo | FileType::Socket);
        (io::stdout().is_terminal() || io::stderr().is_terminal() && !is_piped).then(Self::open)?
    }

    /// A terminal for the job that stands in for this one, on the same streams.
    pub fn for_job(&self) -> Terminal {
        let Size { rows, columns } = self.size();
        Terminal {
            rows,
            columns,
            streams: [io::stdin().is_terminal(), io::stdout().is_terminal(), io::stderr().is_terminal()],
            erase: termios::tcgetattr(&self.device)
                .map_or(0x7f, |settings| settings.special_codes[SpecialCodeIndex::VERASE]),
        }
    }

    pub fn size(&self) -> Size {
        match termios::tcgetwinsize(&self.device) {
            Ok(size) if size.ws_row > 0 && size.ws_col > 0 => {
                Size { rows: size.ws_row, columns: size.ws_col }
            }
            _ => Size { rows: 24, columns: 80 },
        }
    }

    /// Leaves echo, line editing and signal keys to the job's own terminal.
    pub fn enter_raw_mode(&mut self) -> io::Result<()> {
        let saved = termios::tcgetattr(&self.device)?;
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(&self.device, OptionalActions::Drain, &raw)?;
        self.saved = Some(saved);
        Ok(())
    }

    fn restore(&mut self) {
        if let Some(saved) = self.saved.take() {
            let _ = termios::tcsetattr(&self.device, OptionalActions::Drain, &saved);
        }
    }

    /// Stops our process group as Ctrl-Z would have, and returns when it is continued.
    pub fn suspend(&mut self, job: &mut Job) -> io::Result<()> {
        self.restore();
        rustix::process::kill_current_process_group(Signal::TSTP)?;
        // In the background the keys are the shell's, and must wake us once and not for ever.
        self.watch_keys(epoll::EventFlags::ET)?;
        self.resume_if_in_foreground(job)
    }

    fn resume_if_in_foreground(&mut self, job: &mut Job) -> io::Result<()> {
        if termios::tcgetpgrp(&self.device).ok() != Some(rustix::process::getpgrp()) {
            let mut events = [std::mem::MaybeUninit::uninit(); 2];
            return Ok(epoll::wait(&self.events, &mut events, Some(&Timespec::default())).map(drop)?);
        }
        self.enter_raw_mode()?;
        job.resize(self.size());
        self.watch_keys(epoll::EventFlags::empty())
    }

    fn watch_keys(&self, how: epoll::EventFlags) -> io::Result<()> {
        Ok(epoll::modify(
            &self.events,
            &self.device,
            epoll::EventData::new_u64(0),
            epoll::EventFlags::IN | how,
        )?)
    }

    /// Passes a change of size on to the job, and returns the keys that were pressed.
    pub fn take_input(&mut self, job: &mut Job) -> Vec<u8> {
        if self.resizes.pending().count() > 0 {
            job.resize(self.size());
        }
        // Nothing announces an `fg`, so the first key after it is what brings raw mode back.
        if self.saved.is_none() && (self.resume_if_in_foreground(job).is_err() || self.saved.is_none()) {
            return Vec::new();
        }
        let mut keys = [0; 4096];
        match rustix::io::read(&self.device, &mut keys) {
            Ok(length @ 1..) => return keys[..length].into(),
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {}
            // It would be readable for ever.
            _ => self.is_hung_up |= epoll::delete(&self.events, &self.device).is_ok(),
        }
        Vec::new()
    }

    /// Makes this readable on `signal` too.
    pub fn wake_on(&self, signal: i32) -> io::Result<()> {
        self.resizes.handle().add_signal(signal)
    }

    pub fn is_hung_up(&self) -> bool {
        self.is_hung_up
    }
}

impl AsFd for Console {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.restore();
    }
}
