//! Whether a connection is a job's own.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::net::ipproto;
use rustix::net::sockopt::socket_protocol;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::tree::descendants;

#[derive(Debug, Clone, Copy)]
pub struct Descriptor {
    process: Pid,
    number: i32,
}

/// Where a process below `reaper` has the TCP socket that leads from `local` to `peer`. It takes the right to trace them.
///
/// Each descriptor is borrowed for a moment. `/proc` would not list those of a program that has shielded itself.
/// The search starts at `near`, since a program that has made one connection usually makes the next.
pub fn find_connection(
    reaper: Pid,
    (local, peer): (SocketAddr, SocketAddr),
    near: Option<Descriptor>,
) -> Option<Descriptor> {
    let is = |found: Option<rustix::net::SocketAddrAny>, wanted: SocketAddr| {
        let found = found.and_then(|found| SocketAddr::try_from(found).ok());
        found.is_some_and(|found| {
            (found.ip().to_canonical(), found.port()) == (wanted.ip().to_canonical(), wanted.port())
        })
    };
    let is_it = |socket: OwnedFd| {
        is(rustix::net::getsockname(&socket).ok(), local)
            && is(rustix::net::getpeername(&socket).ok().flatten(), peer)
            && socket_protocol(&socket) == Ok(Some(ipproto::TCP))
    };
    let mut all = descendants(reaper);
    all.sort_by_key(|process| near.is_some_and(|near| near.process == process.pid));
    // Otherwise the youngest comes first.
    all.iter().rev().find_map(|process| {
        let (handle, room) =
            (pidfd_open(process.pid, PidfdFlags::empty()).ok()?, room_for_descriptors(process.pid));
        let start = near.filter(|near| near.process == process.pid).map_or(0, |near| near.number.min(room));
        let mut numbers = (start..room).chain(0..start);
        let number = numbers
            .find(|&number| pidfd_getfd(&handle, number, PidfdGetfdFlags::empty()).is_ok_and(is_it))?;
        Some(Descriptor { process: process.pid, number })
    })
}

fn room_for_descriptors(process: Pid) -> i32 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", process.as_raw_pid())).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("FDSize:")?.trim().parse().ok()).unwrap_or(0)
}
