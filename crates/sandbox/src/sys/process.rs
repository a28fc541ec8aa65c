//! Forking, and what a new process keeps of its parent.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::process::{Pid, WaitOptions};

use super::signals::reset_signals;
use super::{Channel, check};

/// Runs `child` in a new process called `name`, with a channel to this one.
///
/// The child has only the standard streams, its channel and `keep`, and must use no other
/// descriptor that it captured. Fails in a process with more than one thread.
pub fn fork(name: &CStr, keep: &[BorrowedFd<'_>], child: impl FnOnce(Channel)) -> io::Result<(Pid, Channel)> {
    fork_with(fork_single_threaded, name, keep, child)
}

/// Like [`fork`], for a child whose end sends no signal. `wait` overlooks it, and [`reap_helper`] collects it.
pub(crate) fn fork_helper(
    name: &CStr,
    keep: &[BorrowedFd<'_>],
    child: impl FnOnce(Channel),
) -> io::Result<(Pid, Channel)> {
    let without_exit_signal = || {
        check_single_threaded()?;
        // SAFETY: with no flags and no stack the child gets a copy of this process, as from `fork`. This is the only
        // thread, so no lock is held. The C library keeps the parent's thread id, which no new thread can get
        // while the parent lives.
        let pid = check(unsafe { libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) })?;
        Ok(Pid::from_raw(pid as i32))
    };
    fork_with(without_exit_signal, name, keep, child)
}

/// Waits until the helper has ended.
pub(crate) fn reap_helper(helper: Pid) {
    let _ = rustix::process::waitpid(Some(helper), WaitOptions::from_bits_retain(libc::__WALL as u32));
}

fn fork_with(
    split: impl FnOnce() -> io::Result<Option<Pid>>,
    name: &CStr,
    keep: &[BorrowedFd<'_>],
    child: impl FnOnce(Channel),
) -> io::Result<(Pid, Channel)> {
    let (ours, theirs) = Channel::pair()?;
    if let Some(pid) = split()? {
        return Ok((pid, ours));
    }
    let mut kept: Vec<u32> = keep.iter().chain([&theirs.as_fd()]).map(|fd| fd.as_raw_fd() as u32).collect();
    kept.sort_unstable();
    // The parent's hook may open files, which a child that goes on to enter a sandbox must not.
    drop(std::panic::take_hook());
    // Unwinding further would run the parent's code a second time.
    let ran = close_all_but(&kept).is_ok()
        && rustix::thread::set_name(name).is_ok()
        && catch_unwind(AssertUnwindSafe(|| child(theirs))).is_ok();
    exit(i32::from(!ran))
}

/// Continues in a process with a session of its own and nothing of its caller but the standard
/// streams. Call it first in `main`, before anything is opened.
pub fn daemonize() -> io::Result<()> {
    close_all_but(&[])?;
    reset_signals()?;
    rustix::process::setsid()?;
    if fork_single_threaded()?.is_some() {
        exit(0);
    }
    Ok(rustix::process::chdir("/")?)
}

/// Makes `title` the whole of this process's command line, which any job can read.
pub(crate) fn retitle(title: &CStr) -> io::Result<()> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    // Field 3 follows the name, and fields 48 and 49 say where the arguments lie.
    let mut fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(48 - 3);
    let mut address =
        || fields.next().and_then(|field| field.parse::<u64>().ok()).ok_or(io::ErrorKind::InvalidData);
    let (start, end) = (address()?, address()?);
    // The kernel stops at the first NUL only if the last byte is none.
    let mut line = title.to_bytes_with_nul().to_vec();
    line.resize(end.saturating_sub(start) as usize, b' ');
    File::options().write(true).open("/proc/self/mem")?.write_all_at(&line, start)
}

fn check_single_threaded() -> io::Result<()> {
    // The folder has a link for each thread, besides `.` and `..`.
    if rustix::fs::stat("/proc/self/task")?.st_nlink > 3 {
        return Err(io::Error::other("cannot fork a process that has several threads"));
    }
    Ok(())
}

fn fork_single_threaded() -> io::Result<Option<Pid>> {
    check_single_threaded()?;
    // SAFETY: this is the only thread, so the child inherits no lock that another thread holds.
    Ok(Pid::from_raw(check(unsafe { libc::fork() })?))
}

/// `kept` is sorted.
fn close_all_but(kept: &[u32]) -> io::Result<()> {
    let mut first = 3;
    for &fd in kept.iter().chain([&u32::MAX]) {
        if fd > first {
            // SAFETY: the owners of these descriptors are in frames that this process never
            // returns to, or belong to the program that came before `exec`.
            check(unsafe { libc::syscall(libc::SYS_close_range, first, fd - 1, 0) })?;
        }
        first = first.max(fd.saturating_add(1));
    }
    Ok(())
}

pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions. Unlike `exit`, it flushes none of the parent's buffers.
    unsafe { libc::_exit(code) }
}
