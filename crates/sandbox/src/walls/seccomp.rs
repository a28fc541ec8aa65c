//! Refuses, with `EPERM`, the system calls that ordinary work never needs.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::Confinement;

const REFUSED: &[libc::c_long] = &[
    // Keyrings are not namespaced, and hold the user's credentials.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Large attack surfaces; io_uring also makes calls that this filter would not see.
    libc::SYS_bpf,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    // Opens a file whatever is mounted over it.
    libc::SYS_open_by_handle_at,
    // The kernel's log, which is the host's.
    libc::SYS_syslog,
];

/// Ways to change or leave the view of the file system, should a capability ever be regained.
const MOUNTING: &[libc::c_long] = &[
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    libc::SYS_pivot_root,
    libc::SYS_setns,
    libc::SYS_umount2,
];

/// Calls refused by the value of one argument: the call, the argument's index, the value.
const REFUSED_WITH: &[(libc::c_long, u8, u64)] = &[
    // Typing into a terminal on another process's behalf.
    (libc::SYS_ioctl, 1, libc::TIOCSTI as _),
    (libc::SYS_ioctl, 1, libc::TIOCLINUX as _),
    // Reaches the hypervisor from any network namespace.
    (libc::SYS_socket, 0, libc::AF_VSOCK as _),
];

/// x32 calls pass the architecture check, under numbers with this bit set.
const X32_BIT: u32 = 0x4000_0000;

/// `nests` allows user namespaces, and the mounts that they are for.
pub(super) fn install(
    confinement: Confinement,
    nests: bool,
    has_trap: bool,
) -> Result<(), seccompiler::Error> {
    let mut rules: BTreeMap<_, _> = REFUSED.iter().map(|&call| (call, Vec::new())).collect();
    for &(call, index, value) in REFUSED_WITH {
        // The kernel reads only the low half of these arguments, so only that may be compared.
        let condition = SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)?;
        rules.entry(call).or_default().push(SeccompRule::new(vec![condition])?);
    }
    let with_flag = |index, flag: u64| {
        let condition =
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag);
        SeccompRule::new(vec![condition?]).map(|rule| vec![rule])
    };
    // What this call asks for lies in memory, where no filter can look. Programs fall back on the older one.
    let absent = if nests { libc::SYS_fsopen } else { libc::SYS_clone3 };
    if has_trap {
        // Having killed its reaper, a job could otherwise answer its own trapped calls.
        rules.insert(libc::SYS_seccomp, with_flag(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?);
    }
    if !nests {
        rules.extend(MOUNTING.iter().map(|&call| (call, Vec::new())));
        for call in [libc::SYS_clone, libc::SYS_unshare] {
            rules.insert(call, with_flag(0, libc::CLONE_NEWUSER as u64)?);
        }
    }
    if confinement.has_namespaces {
        // Pid 1 serves the whole session, and its limits would be any job's to lower.
        let of_init = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, 1)?;
        let to_set = SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
        rules.insert(libc::SYS_prlimit64, vec![SeccompRule::new(vec![of_init, to_set])?]);
    } else {
        stand_in_for_namespaces(&mut rules, confinement)?;
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    // The compiled filter kills a process that calls through another architecture's ABI.
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter =
        BpfProgram::try_from(SeccompFilter::new(rules, SeccompAction::Allow, refuse.clone(), architecture)?)?;

    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let first = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K, 1, X32_BIT),
        instruction(libc::BPF_RET | libc::BPF_K, 0, refuse.into()),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, absent as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, SeccompAction::Errno(libc::ENOSYS as u32).into()),
    ];
    seccompiler::apply_filter(&[&first[..], &filter].concat())
}

/// Refuses outright what a namespace would have made harmless.
fn stand_in_for_namespaces(
    rules: &mut BTreeMap<i64, Vec<SeccompRule>>,
    confinement: Confinement,
) -> Result<(), seccompiler::Error> {
    let argument = |index, operation, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, operation, value as u64)
    };
    let not_unix = SeccompRule::new(vec![argument(0, SeccompCmpOp::Ne, libc::AF_UNIX)?])?;
    rules.insert(libc::SYS_socket, if confinement.covers_sockets() { vec![not_unix] } else { Vec::new() });
    if !confinement.covers_sockets() {
        // One of a datagram pair can still send to any path. For Unix sockets, raw means datagram.
        let datagram = |kind| SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(0xf), kind)?]);
        rules.insert(libc::SYS_socketpair, vec![datagram(libc::SOCK_DGRAM)?, datagram(libc::SOCK_RAW)?]);
    }
    let system_v = [
        libc::SYS_msgctl,
        libc::SYS_msgget,
        libc::SYS_msgrcv,
        libc::SYS_msgsnd,
        libc::SYS_semctl,
        libc::SYS_semget,
        libc::SYS_semop,
        libc::SYS_semtimedop,
        libc::SYS_shmat,
        libc::SYS_shmctl,
        libc::SYS_shmget,
    ];
    let truncate = (!confinement.covers_truncation()).then_some(libc::SYS_truncate);
    rules.extend(system_v.into_iter().chain(truncate).map(|call| (call, Vec::new())));
    Ok(())
}
