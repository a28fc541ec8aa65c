//! The job's own `/dev` and `/proc`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;

use rustix::mount::{MountAttrFlags, MountFlags};

use super::mount::{NO_SUID, PLAIN, READ_ONLY, Tree};

const NO_EXEC: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOEXEC;

const NODES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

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
        NODES.iter().map(|node| Tree::copy_of(node, NO_SUID | READ_ONLY)).collect::<Result<_, _>>().map(Self)
    }

    pub fn mount(self) -> io::Result<()> {
        Tree::new("tmpfs", &[("mode", "755")], PLAIN)?.attach_at("/dev")?;
        for (node, tree) in NODES.iter().zip(self.0) {
            tree.attach(File::create(node)?)?;
        }
        for (link, target) in LINKS {
            symlink(target, link)?;
        }
        fs::create_dir("/dev/shm")?;
        Tree::new("tmpfs", &[("mode", "1777")], PLAIN)?.attach_at("/dev/shm")?;
        fs::create_dir("/dev/pts")?;
        Tree::new("devpts", &[("mode", "620"), ("ptmxmode", "666")], NO_SUID | NO_EXEC)?.attach_at("/dev/pts")
    }
}

pub(super) fn mount_proc() -> io::Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Tree::new("proc", &[], PLAIN | NO_EXEC)?.attach_at("/proc");
    }
    // The kernel's own entries belong to uid 0, which needs no capability to write or `chmod` them.
    // Each is bound onto itself while the whole is read-only, and so stays read-only afterwards.
    Tree::new("proc", &[], PLAIN | NO_EXEC | READ_ONLY)?.attach_at("/proc")?;
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        if entry.file_name() != "1" && !entry.file_type()?.is_symlink() {
            rustix::mount::mount_bind(entry.path(), entry.path())?;
        }
    }
    let writable = MountFlags::BIND | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    Ok(rustix::mount::mount_remount("/proc", writable, "")?)
}
