//! A sandbox's own `/dev`, `/proc` and resolver settings.

use std::fs::{self, File};
use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::mount::{MountAttrFlags, MountFlags};
use rustix::process::geteuid;

use super::mount::{NO_SUID, PLAIN, READ_ONLY, Tree, locate};
use crate::error::{SetupError, Step};
use crate::{Access, Layout, Paths, sys};

const NO_EXEC: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOEXEC;

pub const BASIC_DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub(super) const MAILBOX: &str = "/dev/.job";
const SHM: &str = "/dev/shm";
const TERMINALS: &str = "/dev/pts";
const UNMASK_PROC: &str = "A container that masks parts of /proc forbids this: \
    in Docker add --security-opt systempaths=unconfined.";

const LINKS: [(&str, &str); 6] = [
    ("/dev/.script", ".job/script"),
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

    /// Returns `/dev`, which is to become read-only.
    pub fn mount(self, place: OwnedFd, shm: Tree) -> io::Result<OwnedFd> {
        let folder = Tree::new("tmpfs", &[("mode", "755")], PLAIN)?.attach(place)?;
        for (node, tree) in BASIC_DEVICES.iter().zip(self.0) {
            tree.attach(File::create(node)?)?;
        }
        for (link, target) in LINKS {
            symlink(target, link)?;
        }
        let mailbox = Tree::new("tmpfs", &[("mode", "755")], PLAIN)?;
        let terminals = Tree::new("devpts", &[("mode", "620"), ("ptmxmode", "666")], NO_SUID | NO_EXEC)?;
        for (path, tree) in [(MAILBOX, mailbox), (SHM, shm), (TERMINALS, terminals)] {
            fs::create_dir(path)?;
            tree.attach_at(path)?;
        }
        Ok(folder)
    }
}

/// The next job in this sandbox has the same files, so a command may write the report and change nothing else.
pub(super) fn seal_mailbox(paths: &Paths) -> io::Result<()> {
    let report = Tree::copy_of(&paths.report, PLAIN)?;
    Tree::copy_of(MAILBOX, PLAIN | READ_ONLY)?.attach_at(MAILBOX)?;
    report.attach_at(&paths.report).map(drop)
}

/// A `/proc` of the caller's pid namespace that is mounted nowhere.
pub(crate) fn new_proc() -> Result<OwnedFd, SetupError> {
    create_proc().map(Tree::into_root)
}

/// It starts writable. Asked for a read-only one, the kernel may lock it so, after another that the host has mounted.
fn create_proc() -> Result<Tree, SetupError> {
    let created = Tree::new("proc", &[], PLAIN | NO_EXEC).step("mount /proc");
    created.map_err(|error| error.fix(UNMASK_PROC).for_want_of_namespaces())
}

/// Created while the host's is still in view, since the kernel compares the two.
pub(super) struct Proc(Tree);

impl Proc {
    pub fn create() -> Result<Self, SetupError> {
        create_proc().map(Self)
    }

    pub fn mount(self, place: OwnedFd) -> io::Result<()> {
        let root = self.0.attach(place)?;
        if !geteuid().is_root() {
            return Ok(());
        }
        // The kernel's own entries belong to uid 0, which needs no capability to write or `chmod` them.
        // Each is bound onto itself while the whole is read-only, and so stays read-only afterwards.
        sys::set_mount_attributes(root, READ_ONLY, false)?;
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            // The processes come last, and there may be thousands.
            if entry.file_name() == "1" {
                break;
            }
            if !entry.file_type()?.is_symlink() {
                rustix::mount::mount_bind(entry.path(), entry.path())?;
            }
        }
        let writable = MountFlags::BIND | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        Ok(rustix::mount::mount_remount("/proc", writable, "")?)
    }
}

/// Each with the file that it is mounted over.
pub const SETTINGS: [(&str, &str); 2] =
    [("/dev/.job/resolv.conf", "/etc/resolv.conf"), ("/dev/.job/hosts", "/etc/hosts")];

pub(super) fn point_at_resolver(layout: &Layout, resolver: IpAddr) -> io::Result<()> {
    let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let contents = [
        // With no `search` line, the resolver would append the host name's domain to each name. Musl cannot
        // follow that line, and with `ndots:0` does not try.
        format!("nameserver {resolver}\nsearch .\noptions ndots:0\n"),
        // The host's own names are left out, so that each is looked up through the gate.
        format!("127.0.0.1 localhost\n::1 localhost\n127.0.0.1 {hostname}\n"),
    ];
    for ((stamp, target), content) in SETTINGS.into_iter().zip(contents) {
        if let Some(place) =
            locate(target).ok().filter(|_| *layout.access(Path::new(target)) != Access::Hidden)
        {
            fs::write(stamp, content)?;
            // An image's other users look names up too.
            rustix::fs::chmod(stamp, 0o644.into())?;
            Tree::copy_of(stamp, PLAIN | READ_ONLY)?.attach(place)?;
            fs::remove_file(stamp)?;
        }
    }
    Ok(())
}
