//! The system calls on files that every crate needs.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

pub fn open_at(folder: impl AsFd, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    // A FIFO must not block, and `openat2` refuses that flag beside `O_PATH`.
    let safely =
        if flags.contains(OFlags::PATH) { OFlags::empty() } else { OFlags::NONBLOCK | OFlags::NOCTTY };
    let flags = flags | safely | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = |folder: BorrowedFd<'_>, path: &Path| {
        rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
    };
    match crate::mounted::split(path) {
        None => open(folder.as_fd(), path),
        Some((link, rest)) => {
            open(rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.as_fd(), rest)
        }
    }
}

pub fn open(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    open_at(CWD, path, flags)
}

/// Fails on anything but a regular file.
pub fn open_file(folder: impl AsFd, path: &Path, flags: OFlags) -> io::Result<(File, Stat)> {
    let file = open_at(folder, path, flags)?;
    let stat = rustix::fs::fstat(&file)?;
    match kind(&stat) {
        FileType::RegularFile => Ok((file.into(), stat)),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// Of the very thing at `path`. `None` if there is none, or the way there holds a link or a file.
pub fn stat(path: &Path) -> io::Result<Option<Stat>> {
    match open(path, OFlags::PATH) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        opened => Ok(Some(rustix::fs::fstat(opened?)?)),
    }
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// When the content last changed, and when anything did.
pub fn times(stat: &Stat) -> [i64; 2] {
    [(stat.st_mtime, stat.st_mtime_nsec), (stat.st_ctime, stat.st_ctime_nsec)]
        .map(|(seconds, nanoseconds)| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds as i64))
}

/// Whether a file that changed at this time is old enough for its next write to show. A clock tick can be as
/// long as two seconds.
pub fn is_settled(changed_ns: i64) -> bool {
    let tick = if changed_ns % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
    now.saturating_sub(changed_ns) > tick
}

/// The names in a folder, in order, each with its type if the file system says.
pub fn list(folder: impl AsFd) -> io::Result<Vec<(PathBuf, FileType)>> {
    use std::os::unix::ffi::OsStrExt;
    let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
    let (mut entries, mut names) = (rustix::fs::RawDir::new(folder, &mut buffer), Vec::new());
    while let Some(entry) = entries.next().transpose()? {
        let name = std::ffi::OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            names.push((PathBuf::from(name), entry.file_type()));
        }
    }
    names.sort_unstable_by(|(one, _), (other, _)| one.as_os_str().cmp(other.as_os_str()));
    Ok(names)
}

/// Like `join`, which would leave a slash after `folder` if `within` is empty.
pub fn below(mut folder: PathBuf, within: &Path) -> PathBuf {
    folder.extend(within);
    folder
}

/// For the calls that take no descriptor.
pub fn path_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Differs after each restart of the machine.
pub fn boot_id() -> io::Result<&'static str> {
    static READ: OnceLock<String> = OnceLock::new();
    if let Some(id) = READ.get() {
        return Ok(id);
    }
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(READ.get_or_init(|| id.trim().into()))
}

/// Whether an error is about this process or the machine at this moment, and says nothing of the file.
pub fn is_shortage(error: rustix::io::Errno) -> bool {
    use rustix::io::Errno;
    matches!(error, Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::IO)
}

/// Whether other machines can write it, of which this kernel hears nothing: NFS, 9P, FUSE, SMB, Ceph and Lustre.
pub fn is_shared_with_other_machines(file: impl AsFd) -> bool {
    const KINDS: [u32; 7] =
        [0x6969, 0x0102_1997, 0x6573_5546, 0xff53_4d42, 0xfe53_4d42, 0x00c3_6400, 0x0bd0_0bd0];
    rustix::fs::fstatfs(file).is_ok_and(|system| KINDS.contains(&(system.f_type as u32)))
}
