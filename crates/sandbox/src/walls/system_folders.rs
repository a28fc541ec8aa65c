//! The job's own `/dev`, `/proc` and resolver settings.

use std::fs::{self, File};
use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use rustix::mount::{MountAttrFlags, MountFlags};
use rustix::process::geteuid;

use super::mount::{NO_SUID, PLAIN, READ_ONLY, Tree, locate};
use crate::{Access, Layout};

const NO_EXEC: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOEXEC;

pub const BASIC_DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Device nodes cannot be made in a user namespace, so the host's are carried over.
pub(super) struct Devices(Vec<Tree>);

impl Devices {
    pub fn collect() -> io::Result<Self> {
        // Read-only stops `chmod` on the host's node, and not writes to the device.
        BASIC_DEVICES
            .iter()
            .map(|node| Tree::copy_of(node, NO_SUID | READ_ONLY))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn mount(self, place: OwnedFd) -> io::Result<()> {
        Tree::new("tmpfs", &[("mode", "755")], PLAIN)?.attach(place)?;
        for (node, tree) in BASIC_DEVICES.iter().zip(self.0) {
            tree.attach(File::create(node)?)?;
        }
        for (link, target) in LINKS {
            symlink(target, link)?;
        }
        fs::create_dir("/dev/shm")?;
        Tree::new("tmpfs", &[("mode", "1777")], PLAIN)?.attach_at("/dev/shm")?;
        fs::create_dir("/dev/pts")?;
        Tree::new("devpts", &[("mode", "620"), ("ptmxmode", "666")], NO_SUID | NO_EXEC)?
            .attach_at("/dev/pts")
            .map(drop)
    }
}

/// Created while the host's is still in view, since the kernel compares the two.
pub(super) struct Proc(Tree);

impl Proc {
    pub fn create() -> io::Result<Self> {
        let attributes = if geteuid().is_root() { PLAIN | NO_EXEC | READ_ONLY } else { PLAIN | NO_EXEC };
        Tree::new("proc", &[], attributes).map(Self)
    }

    pub fn mount(self, place: OwnedFd) -> io::Result<()> {
        self.0.attach(place)?;
        if !geteuid().is_root() {
            return Ok(());
        }
        // The kernel's own entries belong to uid 0, which needs no capability to write or `chmod` them.
        // Each is bound onto itself while the whole is read-only, and so stays read-only afterwards.
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            if entry.file_name() != "1" && !entry.file_type()?.is_symlink() {
                rustix::mount::mount_bind(entry.path(), entry.path())?;
            }
        }
        let writable = MountFlags::BIND | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        Ok(rustix::mount::mount_remount("/proc", writable, "")?)
    }
}

const UNREADABLE: &str = "/dev/.unreadable";
/// Each with the file that it is mounted over.
const SETTINGS: [(&str, &str); 2] =
    [("/dev/.resolv.conf", "/etc/resolv.conf"), ("/dev/.hosts", "/etc/hosts")];

/// Files made in the job's `/dev` only to be mounted elsewhere.
pub(super) struct Stamps(());

impl Stamps {
    /// The host's own names are left out, so that each is looked up through the gate.
    pub fn create(resolver: IpAddr) -> io::Result<Self> {
        let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let hosts = format!("127.0.0.1 localhost\n::1 localhost\n127.0.0.1 {hostname}\n");
        // With no `search` line, the resolver would append the host name's domain to each name.
        fs::write(SETTINGS[0].0, format!("nameserver {resolver}\nsearch .\n"))?;
        fs::write(SETTINGS[1].0, hosts)?;
        fs::OpenOptions::new().write(true).create_new(true).mode(0o000).open(UNREADABLE).map(|_| Self(()))
    }

    pub fn unreadable(&self) -> io::Result<Tree> {
        Tree::copy_of(UNREADABLE, PLAIN | READ_ONLY)
    }

    pub fn finish(self, layout: &Layout) -> io::Result<()> {
        for (stamp, target) in SETTINGS {
            if let Some(place) =
                locate(target).ok().filter(|_| *layout.access(Path::new(target)) != Access::Hidden)
            {
                Tree::copy_of(stamp, PLAIN | READ_ONLY)?.attach(place)?;
            }
            fs::remove_file(stamp)?;
        }
        fs::remove_file(UNREADABLE)
    }
}
