//! Namespace, mount and network calls.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};

use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::UnshareFlags;

use super::check;

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the hazard is a descriptor table that threads no longer share, and `FILES` is removed.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Adds `attributes` to the mount at `root` and if `recursive` to every mount below it.
pub(crate) fn set_mount_attributes(
    root: impl AsFd,
    attributes: MountAttrFlags,
    recursive: bool,
) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, flags) =
        (root.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 });
    // SAFETY: the path is a C string, and the kernel reads only the stated size at `change`.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    })
    .map(drop)
}

pub(crate) fn bring_up_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: `ifreq` is plain data, for which all zeroes is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK) as i16;
    // SAFETY: `SIOCSIFFLAGS` reads one `ifreq`, which is what it is given.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }).map(drop)
}

/// Makes `address` one of this network namespace's own. One that already is stays so.
pub fn add_loopback_address(address: IpAddr) -> io::Result<()> {
    const LOOPBACK_INDEX: u32 = 1;
    let (family, bytes) = match address {
        IpAddr::V4(v4) => (libc::AF_INET, v4.octets().to_vec()),
        IpAddr::V6(v6) => (libc::AF_INET6, v6.octets().to_vec()),
    };
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_REPLACE) as u16;
    // An `nlmsghdr`, an `ifaddrmsg`, and the address as its one attribute.
    let request = [
        &(28 + bytes.len() as u32).to_ne_bytes()[..],
        &libc::RTM_NEWADDR.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        &[family as u8, 8 * bytes.len() as u8, libc::IFA_F_NODAD as u8, 0],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &(4 + bytes.len() as u16).to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        &bytes,
    ];
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::io::write(&socket, &request.concat())?;
    let mut reply = [[0; 4]; 64];
    rustix::io::read(&socket, reply.as_flattened_mut())?;
    match i32::from_ne_bytes(reply[4]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

pub(crate) fn landlock_abi() -> Option<u8> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel wants a null pointer, and reads no memory.
    let version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, ASK_VERSION)
    };
    u8::try_from(version).ok()
}
