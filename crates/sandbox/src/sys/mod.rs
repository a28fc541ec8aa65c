//! Safe wrappers over the system calls that `std` and `rustix` lack or leave unsafe.

pub(crate) mod bpf;
mod channel;
mod file;
mod memory;
mod namespace;
mod poll;
mod process;
mod removals;
mod signals;
mod spawn;
mod trap;

pub use channel::{Channel, accept, peer_process};
pub use file::{Lease, start_writeback};
pub(crate) use memory::read_memory;
pub use namespace::add_loopback_address;
pub(crate) use namespace::{bring_up_loopback, landlock_abi, set_mount_attributes, unshare};
pub use poll::Poll;
pub use process::{daemonize, fork};
pub(crate) use process::{exit, fork_helper, reap_helper, retitle};
pub use removals::{can_signal_removals, signal_removals};
pub use signals::Signals;
pub(crate) use signals::{block_signals, unblock_signals};
pub(crate) use spawn::{Image, NotSpawned, spawn};
pub(crate) use trap::{Trap, Trapped};

fn check<T: PartialEq + From<i8>>(returned: T) -> std::io::Result<T> {
    if returned == T::from(-1) { Err(std::io::Error::last_os_error()) } else { Ok(returned) }
}
