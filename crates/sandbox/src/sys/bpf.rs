//! The three instructions that our own seccomp filters are made of.

use libc::sock_filter;

/// From the call's description: its number at 0, and its arguments from 16.
pub(crate) fn load(offset: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

/// Compares what was loaded with `value`, and skips so many instructions.
pub(crate) fn skip(value: u32, if_equal: u8, if_not: u8) -> sock_filter {
    sock_filter { code: (libc::BPF_JMP | libc::BPF_JEQ) as u16, jt: if_equal, jf: if_not, k: value }
}

pub(crate) fn answer(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}
