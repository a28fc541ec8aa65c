//! The paths and flags of a trapped call.

use std::ffi::CString;
use std::io;

use rustix::fs::RenameFlags;

use super::caller::Caller;
use crate::sys::Trapped;

pub(super) const RENAMES: &[libc::c_long] = &[
    libc::SYS_renameat2,
    RENAMEAT,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
];

/// The `libc` crate does not name it for every architecture. On RISC-V the number is unused.
const RENAMEAT: libc::c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

#[derive(Clone, Copy)]
pub(super) struct RenameArguments {
    pub from: PathArgument,
    pub to: PathArgument,
    pub flags: RenameFlags,
}

impl RenameArguments {
    /// `None` for any other call.
    pub fn of(trapped: &Trapped) -> Option<Self> {
        let [first, second, third, fourth, fifth, _] = trapped.arguments;
        let (from, to, flags) = match trapped.call {
            libc::SYS_renameat2 => ((first, second), (third, fourth), fifth),
            RENAMEAT => ((first, second), (third, fourth), 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => ((libc::AT_FDCWD as u64, first), (libc::AT_FDCWD as u64, second), 0),
            _ => return None,
        };
        Some(Self {
            from: PathArgument::new(from.0, from.1),
            to: PathArgument::new(to.0, to.1),
            flags: RenameFlags::from_bits_retain(flags as u32),
        })
    }
}

/// One of the caller's descriptors, and the address of a path that starts there.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    folder: i32,
    address: u64,
}

impl PathArgument {
    pub fn new(folder: u64, address: u64) -> Self {
        Self { folder: folder as i32, address }
    }

    /// The descriptor at which the path starts, unless it is absolute, and the path.
    pub fn read(self, caller: Caller) -> io::Result<(Option<i32>, CString)> {
        let path = caller.text(self.address)?;
        // `/proc/self` would be this process.
        if let Some((descriptor, rest)) = through_descriptor(path.to_bytes()) {
            return Ok((Some(descriptor), CString::new([b".", rest].concat())?));
        }
        Ok(((!path.to_bytes().starts_with(b"/")).then_some(self.folder), path))
    }
}

/// Splits `/proc/self/fd/5/name` into 5 and `/name`.
fn through_descriptor(path: &[u8]) -> Option<(i32, &[u8])> {
    let rest = path.strip_prefix(b"/proc/self/fd/")?;
    let (number, rest) = rest.split_at(rest.iter().position(|&byte| byte == b'/').unwrap_or(rest.len()));
    let descriptor = str::from_utf8(number).ok()?.parse().ok().filter(|&descriptor| descriptor >= 0)?;
    Some((descriptor, rest))
}
