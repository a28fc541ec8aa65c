//! A user namespace for root's job itself.
//!
//! Programs such as bubblewrap take uid 0 to mean that they can mount, and make no user namespace first. In this one
//! they can, and since it owns none of the sandbox's namespaces, its capabilities give no hold on those.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use rustix::process::WaitOptions;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use crate::session::map_ids;
use crate::sys::{self, Channel};

/// Call it once the mounts are made. Ids mean the same in it as outside, which only a parent can arrange.
pub(crate) fn enter_own_user_namespace() -> io::Result<()> {
    let (child, mut channel) = sys::fork(c"stockade-setup", &[], |mut parent: Channel| {
        let created = sys::unshare(UnshareFlags::NEWUSER).map_err(|error| error.to_string());
        let _ = parent.send(&created).and_then(|()| parent.receive::<()>(None));
    })?;
    let folder = format!("/proc/{}", child.as_raw_nonzero());
    let namespace = channel.receive::<Result<(), String>>(None).and_then(|created| {
        created.map_err(io::Error::other)?;
        map_ids(&folder)?;
        File::open(format!("{folder}/ns/user"))
    });
    drop(channel);
    rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    Ok(move_into_link_name_space(namespace?.as_fd(), Some(LinkNameSpaceType::User))?)
}
