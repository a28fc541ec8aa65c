//! Whether a process is blocked on a terminal, read from the system call that it is in.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::Stat;

use super::Process;

/// Larger sets are cut off here. A terminal is nearly always among the first descriptors.
const MAX_DESCRIPTORS: usize = 1024;

pub const BRIEF: Duration = Duration::from_millis(100);

#[cfg(target_arch = "x86_64")]
const OLD_CALLS: [libc::c_long; 3] = [libc::SYS_poll, libc::SYS_select, libc::SYS_epoll_wait];
/// Newer architectures lack them, and no call has these numbers.
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: [libc::c_long; 3] = [-2, -3, -4];
const POLL: libc::c_long = OLD_CALLS[0];
const SELECT: libc::c_long = OLD_CALLS[1];
const EPOLL_WAIT: libc::c_long = OLD_CALLS[2];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reading {
    No,
    /// The kernel would not say, as for a program that forbids tracing.
    Unknown,
    /// With so short a timeout that it may only be pausing, as vim does after Escape.
    Briefly,
    /// In an event loop, which listens to the terminal whatever else it is waiting for.
    AmongOthers,
    Yes,
}

/// Whether any thread of `process` waits for input from `terminal`.
pub fn is_reading(process: &Process, terminal: &Stat) -> Reading {
    let threads =
        fs::read_dir(format!("/proc/{}/task", process.pid.as_raw_nonzero())).into_iter().flatten().flatten();
    let mut answer = Reading::No;
    for thread in threads.map(|thread| thread.path()) {
        let reading = match Call::of(&thread)
            .and_then(|call| call.map_or(Ok(Reading::No), |call| call.reads(terminal)))
        {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Reading::Unknown,
            reading => reading.unwrap_or(Reading::No),
        };
        answer = answer.max(reading);
        if answer == Reading::Yes {
            break;
        }
    }
    answer
}

/// The system call that a thread is blocked in.
struct Call<'a> {
    thread: &'a Path,
    number: libc::c_long,
    arguments: [u64; 5],
}

impl<'a> Call<'a> {
    fn of(thread: &'a Path) -> io::Result<Option<Self>> {
        // The call's number and its arguments in hex; or "running".
        let line = fs::read_to_string(thread.join("syscall"))?;
        let mut fields = line.split_whitespace();
        let number = fields.next().and_then(|number| number.parse().ok());
        let arguments: Vec<u64> =
            fields.filter_map(|hex| u64::from_str_radix(hex.strip_prefix("0x")?, 16).ok()).collect();
        Ok(number.zip(arguments.first_chunk()).map(|(number, &arguments)| Self { thread, number, arguments }))
    }

    fn reads(&self, terminal: &Stat) -> io::Result<Reading> {
        if !self.descriptors()?.into_iter().any(|fd| self.is_terminal(fd, terminal)) {
            return Ok(Reading::No);
        }
        Ok(if self.timeout()?.is_some_and(|timeout| timeout <= BRIEF) {
            Reading::Briefly
        } else if matches!(self.number, EPOLL_WAIT | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2) {
            Reading::AmongOthers
        } else {
            Reading::Yes
        })
    }

    fn is_terminal(&self, fd: u64, terminal: &Stat) -> bool {
        let controlling_terminal = rustix::fs::makedev(5, 0);
        rustix::fs::stat(self.thread.join(format!("fd/{fd}"))).is_ok_and(|stat| {
            stat.st_rdev == controlling_terminal
                || (stat.st_dev, stat.st_ino) == (terminal.st_dev, terminal.st_ino)
        })
    }

    /// Those that it waits to be able to read.
    fn descriptors(&self) -> io::Result<Vec<u64>> {
        let [first, second, ..] = self.arguments;
        Ok(match self.number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => vec![first],
            POLL | libc::SYS_ppoll => {
                let entries =
                    self.memory(first, (second as usize).min(MAX_DESCRIPTORS) * size_of::<libc::pollfd>())?;
                let wanted = |&[a, b, c, d, e, f, _, _]: &[u8; 8]| {
                    (i16::from_ne_bytes([e, f]) & libc::POLLIN != 0)
                        .then(|| u32::from_ne_bytes([a, b, c, d]).into())
                };
                entries.as_chunks().0.iter().filter_map(wanted).collect()
            }
            SELECT | libc::SYS_pselect6 if second != 0 => {
                let count = (first as usize).min(MAX_DESCRIPTORS);
                let bits = self.memory(second, count.div_ceil(8))?;
                (0..count).filter(|fd| bits[fd / 8] & 1 << (fd % 8) != 0).map(|fd| fd as u64).collect()
            }
            EPOLL_WAIT | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => {
                let watched = |line: &str| {
                    let ["tfd:", fd, "events:", events, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
                    else {
                        return None;
                    };
                    fd.parse().ok().filter(|_| {
                        u32::from_str_radix(events, 16).is_ok_and(|events| events & libc::EPOLLIN as u32 != 0)
                    })
                };
                let info = fs::read_to_string(self.thread.join(format!("fdinfo/{first}")))?;
                info.lines().filter_map(watched).take(MAX_DESCRIPTORS).collect()
            }
            _ => Vec::new(),
        })
    }

    fn timeout(&self) -> io::Result<Option<Duration>> {
        let [_, _, third, fourth, fifth] = self.arguments;
        let milliseconds = |argument: u64| u64::try_from(argument as i32).ok().map(Duration::from_millis);
        // Seconds and then a fraction, or a null pointer for no limit.
        let pointed_to = |address: u64, fraction: fn(u64) -> Duration| {
            let bytes = if address == 0 { Vec::new() } else { self.memory(address, 16)? };
            let [seconds, rest] = bytes.as_chunks().0 else { return Ok(None) };
            Ok(Duration::from_secs(u64::from_ne_bytes(*seconds))
                .checked_add(fraction(u64::from_ne_bytes(*rest))))
        };
        match self.number {
            POLL => Ok(milliseconds(third)),
            EPOLL_WAIT | libc::SYS_epoll_pwait => Ok(milliseconds(fourth)),
            SELECT => pointed_to(fifth, Duration::from_micros),
            libc::SYS_ppoll => pointed_to(third, Duration::from_nanos),
            libc::SYS_epoll_pwait2 => pointed_to(fourth, Duration::from_nanos),
            libc::SYS_pselect6 => pointed_to(fifth, Duration::from_nanos),
            _ => Ok(None),
        }
    }

    fn memory(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        File::open(self.thread.join("mem"))?.read_exact_at(&mut bytes, address).map(|()| bytes)
    }
}
