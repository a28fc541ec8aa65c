//! The thread behind a trapped call. Looking at it takes the right to trace it.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Pid;

use crate::sys;

/// Of a path and of a mount's options, with the NUL.
const MAX_TEXT: usize = 4096;
/// Holds most paths. It divides every page size, so an aligned piece is mapped wholly or not at all.
const PIECE: usize = 512;

/// A thread, by its id in the job's `/proc`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Caller(pub u32);

impl Caller {
    /// Whether it has the same namespace of this kind as this process.
    pub fn shares(self, kind: &str) -> io::Result<bool> {
        let of = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/{kind}"));
        Ok(of(&self.0.to_string())? == of("self")?)
    }

    /// The string at `address` in its memory.
    pub fn text(self, address: u64) -> io::Result<CString> {
        let mut bytes = [0; MAX_TEXT];
        let mut length = 0;
        while length < MAX_TEXT {
            let next = address.checked_add(length as u64).ok_or(Errno::FAULT)?;
            let end = MAX_TEXT.min(length + PIECE - next as usize % PIECE);
            self.read(next, &mut bytes[length..end])?;
            if let Ok(text) = CStr::from_bytes_until_nul(&bytes[..end]) {
                return Ok(text.into());
            }
            length = end;
        }
        Err(Errno::NAMETOOLONG.into())
    }

    fn read(self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        // The file is slower, but some kernels and containers have only that.
        sys::read_memory(self.thread()?, address, bytes)
            .or_else(|_| self.open("mem")?.read_exact_at(bytes, address).map_err(|_| Errno::FAULT.into()))
    }

    /// What a descriptor of its leads to, or with `AT_FDCWD` its working folder.
    pub fn folder(self, descriptor: i32) -> io::Result<OwnedFd> {
        if descriptor == libc::AT_FDCWD {
            return self.follow("cwd");
        }
        self.follow(&format!("fd/{descriptor}"))
            .map_err(|error| if error.kind() == io::ErrorKind::NotFound { Errno::BADF.into() } else { error })
    }

    pub fn root(self) -> io::Result<OwnedFd> {
        self.follow("root")
    }

    pub fn thread(self) -> io::Result<Pid> {
        Ok(Pid::from_raw(self.0 as i32).ok_or(Errno::SRCH)?)
    }

    pub fn open(self, entry: &str) -> io::Result<File> {
        File::open(format!("/proc/{}/{entry}", self.0))
    }

    fn follow(self, link: &str) -> io::Result<OwnedFd> {
        Ok(rustix::fs::open(
            format!("/proc/{}/{link}", self.0),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )?)
    }
}
