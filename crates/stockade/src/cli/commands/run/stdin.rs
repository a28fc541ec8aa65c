//! Gives the command our standard input, and no hold on what is behind it.
//!
//! A descriptor for a host file or terminal could be used to change or reopen it, so only an
//! anonymous pipe is handed over. Anything else is copied through one.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, SeekFrom};
use rustix::io::Errno;
use rustix::stdio::stdin;

const PIPEFS_MAGIC: rustix::fs::FsWord = 0x5049_5045;

pub(super) enum Stdin {
    Pipe,
    Copied { read: PipeReader, write: Option<PipeWriter>, stop: Option<(UnixStream, JoinHandle<usize>)> },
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
        Ok(Self::Copied { read, write: (!is_null && !is_background).then_some(write), stop: None })
    }

    pub fn start(&mut self) {
        if let Self::Copied { write, stop, .. } = self
            && let Some(pipe) = write.take()
            && let Ok((ours, theirs)) = UnixStream::pair()
        {
            *stop = Some((ours, std::thread::spawn(move || copy(pipe, &theirs))));
        }
    }

    /// Rewinds a file by what the command did not read, as `(head -c1; cat) <file` expects.
    pub fn return_unread(self) {
        let Self::Copied { read, stop: Some((stop, copier)), .. } = self else { return };
        drop(stop);
        if rustix::fs::fstat(stdin()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file()) {
            let unread = copier.join().unwrap_or(0) as u64 + rustix::io::ioctl_fionread(&read).unwrap_or(0);
            let _ = rustix::fs::seek(stdin(), SeekFrom::Current(-(unread as i64)));
        }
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
fn copy(mut pipe: PipeWriter, stop: &UnixStream) -> usize {
    let may_go_on = |fd: BorrowedFd<'_>, ready_for| {
        let mut watched = [PollFd::new(stop, PollFlags::IN), PollFd::new(&fd, ready_for)];
        rustix::io::retry_on_intr(|| poll(&mut watched, None)).is_ok() && watched[0].revents().is_empty()
    };
    let mut buffer = vec![0; 64 << 10];
    while may_go_on(stdin(), PollFlags::IN) {
        let mut held = match rustix::io::read(stdin(), &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => continue,
            Ok(0) | Err(_) => break,
            Ok(length) => &buffer[..length],
        };
        while !held.is_empty() {
            if !may_go_on(pipe.as_fd(), PollFlags::OUT) {
                return held.len();
            }
            held = &held[pipe.write(held).unwrap_or(0)..];
        }
    }
    0
}
