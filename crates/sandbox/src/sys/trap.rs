//! System calls that wait for another process's verdict: seccomp's user notification.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::fs::RenameFlags;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::bpf::{answer, load, skip};
use super::check;

/// Where the filter finds the halves of the sixth argument, which no trapped call uses.
const SIXTH_ARGUMENT: [u32; 2] = if cfg!(target_endian = "little") { [56, 60] } else { [60, 56] };

/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS` and `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`, of Linux 6.6.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// A thread that waits in a trapped call.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Trapped {
    id: u64,
    pub thread: u32,
    pub call: libc::c_long,
    pub arguments: [u64; 6],
}

/// Once it is closed, every trapped call fails.
#[derive(Debug)]
pub(crate) struct Trap {
    listener: OwnedFd,
    /// A call with this as its sixth argument is not trapped. It is lost at `exec`.
    password: u64,
}

impl Trap {
    /// Traps `calls` in this process and all that it starts, and any for which the start of a `filter` says so.
    /// Another filter must refuse foreign ABIs.
    pub fn install(
        mut filter: Vec<libc::sock_filter>,
        calls: &[libc::c_long],
        password: u64,
    ) -> io::Result<Self> {
        filter.push(load(0));
        filter.extend(
            calls.iter().enumerate().map(|(at, &call)| skip(call as u32, (calls.len() - at) as u8, 0)),
        );
        filter.extend([
            answer(libc::SECCOMP_RET_ALLOW),
            load(SIXTH_ARGUMENT[0]),
            skip(password as u32, 0, 3),
            load(SIXTH_ARGUMENT[1]),
            skip((password >> 32) as u32, 0, 1),
            answer(libc::SECCOMP_RET_ALLOW),
            answer(libc::SECCOMP_RET_USER_NOTIF),
        ]);
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: the kernel copies the program, whose length is that of the vector that it points into.
            check(unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
            })
        };
        // Before Linux 5.19 a signal can interrupt a call that is being answered.
        let listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
        // SAFETY: with that flag the call returns a new descriptor, which nothing else owns.
        let listener = unsafe { OwnedFd::from_raw_fd(listener as RawFd) };
        // Where the kernel can, the two sides then take turns on one CPU, and neither waits for another to wake up.
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
        Ok(Self { listener, password })
    }

    /// Waits, unless the trap is readable. It fails if the thread has stopped waiting since.
    pub fn next(&self) -> io::Result<Trapped> {
        // SAFETY: it is plain data, and the kernel wants it zeroed.
        let mut found: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`, which is what it is given.
        check(unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut found)
        })?;
        Ok(Trapped {
            id: found.id,
            thread: found.pid,
            call: found.data.nr.into(),
            arguments: found.data.args,
        })
    }

    /// If so, its thread's id has meant that thread all along.
    pub fn is_waiting(&self, trapped: &Trapped) -> bool {
        // SAFETY: this request reads one `u64`.
        unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const trapped.id)
                == 0
        }
    }

    /// Has the kernel run the call, with whatever its pointers lead to by then.
    pub fn let_through(&self, trapped: &Trapped) {
        self.send(trapped, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// Has the call return this, without running.
    pub fn answer(&self, trapped: &Trapped, result: io::Result<()>) {
        let number = |error: io::Error| Errno::from_io_error(&error).unwrap_or(Errno::PERM).raw_os_error();
        self.send(trapped, -result.err().map_or(0, number), 0);
    }

    /// This fails only if the thread has stopped waiting.
    fn send(&self, trapped: &Trapped, error: i32, flags: u32) {
        let response = libc::seccomp_notif_resp { id: trapped.id, val: 0, error, flags };
        // SAFETY: this request reads one `seccomp_notif_resp`, which is what it is given.
        unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response)
        };
    }

    /// `unlinkat`, past the trap.
    pub fn unlink(&self, (folder, path): (BorrowedFd<'_>, &CStr), flags: u64) -> io::Result<()> {
        let folder = folder.as_raw_fd();
        // SAFETY: the one pointer is a C string.
        check(unsafe {
            libc::syscall(libc::SYS_unlinkat, folder, path.as_ptr(), flags, 0u64, 0u64, self.password)
        })
        .map(drop)
    }

    /// `renameat2`, past the trap.
    pub fn rename(
        &self,
        from: (BorrowedFd<'_>, &CStr),
        to: (BorrowedFd<'_>, &CStr),
        flags: RenameFlags,
    ) -> io::Result<()> {
        let flags = u64::from(flags.bits());
        let [from, to] = [from, to].map(|(folder, path)| (folder.as_raw_fd(), path.as_ptr()));
        // SAFETY: both pointers are C strings.
        check(unsafe { libc::syscall(libc::SYS_renameat2, from.0, from.1, to.0, to.1, flags, self.password) })
            .map(drop)
    }

    /// `mount`, past the trap.
    pub fn mount(
        &self,
        [source, kind, options]: [Option<&CStr>; 3],
        target: &CStr,
        flags: u64,
    ) -> io::Result<()> {
        let [source, kind, options] =
            [source, kind, options].map(|text| text.map_or(std::ptr::null(), CStr::as_ptr));
        // SAFETY: each pointer is a C string or null. The kernel copies a page of options, and stops at a fault.
        check(unsafe {
            libc::syscall(libc::SYS_mount, source, target.as_ptr(), kind, flags, options, self.password)
        })
        .map(drop)
    }
}

impl AsFd for Trap {
    /// Readable when a call waits.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
