//! Gives the command our standard input, and no hold on what is behind it.
//!
//! A descriptor for a host file or terminal could be used to change or reopen it, so only an
//! anonymous pipe is handed over. Anything else is copied through one.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, SeekFrom};
use rustix::io::Errno;
use rustix::stdio::stdin;

const PIPEFS_MAGIC: rustix::fs::FsWord = 0x5049_5045;

pub(super) enum Stdin {
    Pipe,
    Copied { read: PipeReader, write: Option<PipeWriter>, copier: Option<io::Result<Copier>> },
}

pub(super) struct Copier {
    stop: UnixStream,
    thread: JoinHandle<usize>,
    /// Sent before the command sees the end of its input.
    failure: Receiver<Errno>,
}

impl Stdin {
    pub fn open() -> io::Result<Self> {
        if rustix::fs::fstatfs(stdin())?.f_type == PIPEFS_MAGIC {
            return Ok(Self::Pipe);
        }
        let (read, write) = io::pipe()?;
        rustix::io::ioctl_fionbio(&write, true)?;
        let is_null = rustix::fs::fstat(stdin())?.st_rdev == rustix::fs::makedev(1, 3);
        // Reading a terminal from the background would suspend us, whether or not the command reads.
        let is_background = io::stdin().is_terminal()
            && rustix::termios::tcgetpgrp(stdin()).is_ok_and(|group| group != rustix::process::getpgrp());
        Ok(Self::Copied { read, write: (!is_null && !is_background).then_some(write), copier: None })
    }

    pub fn start(&mut self) {
        if let Self::Copied { write, copier, .. } = self {
            *copier = write.take().map(Copier::start);
        }
    }

    /// Rewinds a file by what the command did not read, as `(head -c1; cat) <file` expects. Fails if the
    /// command's input was cut short.
    pub fn finish(self) -> io::Result<()> {
        let Self::Copied { read, copier: Some(copier), .. } = self else { return Ok(()) };
        let Copier { stop, thread, failure } = copier?;
        drop(stop);
        if rustix::fs::fstat(stdin()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file()) {
            let unread = thread.join().unwrap_or(0) as u64 + rustix::io::ioctl_fionread(&read).unwrap_or(0);
            let _ = rustix::fs::seek(stdin(), SeekFrom::Current(-(unread as i64)));
        }
        failure.try_recv().map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Copier {
    fn start(mut pipe: PipeWriter) -> io::Result<Self> {
        let ((stop, stopped), (fail, failure)) = (UnixStream::pair()?, mpsc::channel());
        let work = move || copy(&mut pipe, &stopped).inspect_err(|&error| _ = fail.send(error)).unwrap_or(0);
        Ok(Self { stop, thread: std::thread::Builder::new().spawn(work)?, failure })
    }
}

impl AsFd for Stdin {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Pipe => stdin(),
            Self::Copied { read, .. } => read.as_fd(),
        }
    }
}

/// Copies until the input ends or `stop` closes. Returns how many bytes were read and not written.
fn copy(pipe: &mut PipeWriter, stop: &UnixStream) -> Result<usize, Errno> {
    let is_terminal = io::stdin().is_terminal();
    let may_go_on = |fd: BorrowedFd<'_>, ready_for| {
        let mut watched = [PollFd::new(stop, PollFlags::IN), PollFd::new(&fd, ready_for)];
        rustix::io::retry_on_intr(|| poll(&mut watched, None)).map(|_| watched[0].revents().is_empty())
    };
    let mut buffer = vec![0; 64 << 10];
    while may_go_on(stdin(), PollFlags::IN)? {
        let mut held = match rustix::io::read(stdin(), &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => continue,
            // That is how a terminal that has hung up ends.
            Err(Errno::IO) if is_terminal => break,
            Ok(0) => break,
            read => &buffer[..read?],
        };
        while !held.is_empty() {
            if !may_go_on(pipe.as_fd(), PollFlags::OUT)? {
                return Ok(held.len());
            }
            held = &held[pipe.write(held).unwrap_or(0)..];
        }
    }
    Ok(0)
}
