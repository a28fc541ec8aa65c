//! The system calls by which a file or a process comes to belong to someone other than root.

use libc::{c_long, sock_filter};

use crate::sys::bpf::{answer, load, skip};

/// Each with its arguments that are ids.
const CALLS: &[(c_long, &[u32])] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, &[1, 2]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, &[1, 2]),
    (libc::SYS_fchown, &[1, 2]),
    (libc::SYS_fchownat, &[2, 3]),
    (libc::SYS_setuid, &[0]),
    (libc::SYS_setgid, &[0]),
    (libc::SYS_setfsuid, &[0]),
    (libc::SYS_setfsgid, &[0]),
    (libc::SYS_setreuid, &[0, 1]),
    (libc::SYS_setregid, &[0, 1]),
    (libc::SYS_setresuid, &[0, 1, 2]),
    (libc::SYS_setresgid, &[0, 1, 2]),
];

/// In place of an id, it leaves that one as it is.
const UNCHANGED: u32 = u32::MAX;
/// The kernel reads only the low half of an id.
const FIRST_ARGUMENT: u32 = if cfg!(target_endian = "little") { 16 } else { 20 };

pub(crate) fn is_one(call: c_long) -> bool {
    CALLS.iter().any(|(known, _)| *known == call)
}

/// The start of a seccomp filter. It answers with `action` if one of these calls names another id than root's.
pub(crate) fn filter(action: u32) -> Vec<sock_filter> {
    let mut filter = vec![load(0)];
    for (call, ids) in CALLS {
        filter.push(skip(*call as u32, 0, 4 * ids.len() as u8 + 1));
        for index in *ids {
            filter.extend([
                load(FIRST_ARGUMENT + 8 * index),
                skip(0, 2, 0),
                skip(UNCHANGED, 1, 0),
                answer(action),
            ]);
        }
        filter.push(answer(libc::SECCOMP_RET_ALLOW));
    }
    filter
}

/// Where root is the only user, has those calls succeed and do nothing. A package manager would stop at the first.
pub(crate) fn fake() -> seccompiler::Result<()> {
    const SUCCEED: u32 = libc::SECCOMP_RET_ERRNO;
    let rest = [skip(libc::SYS_setgroups as u32, 0, 1), answer(SUCCEED), answer(libc::SECCOMP_RET_ALLOW)];
    let convert = |sock_filter { code, jt, jf, k }| seccompiler::sock_filter { code, jt, jf, k };
    seccompiler::apply_filter(&Vec::from_iter(filter(SUCCEED).into_iter().chain(rest).map(convert)))
}
