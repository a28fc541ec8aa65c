//! Reading another process's memory.

use std::io;

use rustix::io::Errno;
use rustix::process::Pid;

use super::check;

/// Fills `bytes`, or fails. It can take as long as a page fault of that process would.
pub(crate) fn read_memory(thread: Pid, address: u64, bytes: &mut [u8]) -> io::Result<()> {
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let theirs =
        libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: bytes.len() };
    // SAFETY: the kernel writes only within `bytes`. It checks the other address, which this process never follows.
    let read = check(unsafe {
        libc::process_vm_readv(thread.as_raw_pid(), &raw const ours, 1, &raw const theirs, 1, 0)
    })?;
    if read as usize == bytes.len() { Ok(()) } else { Err(Errno::FAULT.into()) }
}
