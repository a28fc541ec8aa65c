//! A job's processes, as `/proc` shows them.

use std::collections::HashSet;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};

const SHOWN_COMMAND: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: Pid,
    parent: i32,
    pub group: i32,
    state: char,
    threads: u64,
    /// Clock ticks of CPU time: its own, and that of the children it has reaped.
    pub(crate) ticks: [u64; 2],
    /// The page faults of those children. Every process has some.
    pub(crate) reaped_faults: u64,
    resident_pages: u64,
    /// With the pid, this names one process for all time.
    started: u64,
    has_exit_signal: bool,
}

impl Process {
    pub(crate) fn read(pid: Pid) -> Option<Self> {
        Self::from_stat(pid, &fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?)
    }

    pub(crate) fn from_stat(pid: Pid, stat: &[u8]) -> Option<Self> {
        // The name before the last parenthesis is the process's to choose. Field 3 comes next.
        let stat = String::from_utf8_lossy(stat);
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Self {
            pid,
            parent: number(4)? as i32,
            state: fields.first()?.chars().next()?,
            group: number(5)? as i32,
            ticks: [number(14)? + number(15)?, number(16)? + number(17)?],
            reaped_faults: number(11)?,
            resident_pages: number(24)?,
            threads: number(20)?,
            started: number(22)?,
            has_exit_signal: number(38) != Some(0),
        })
    }

    fn identity(&self) -> (u64, i32) {
        (self.started, self.group)
    }

    /// Whether it is working, as opposed to waiting for something that may never come.
    pub fn is_busy(&self) -> bool {
        matches!(self.state, 'R' | 'D')
    }

    pub(crate) fn resident_bytes(&self) -> u64 {
        self.resident_pages * rustix::param::page_size() as u64
    }

    /// A main thread that has exited shows as a zombie while the other threads run on.
    fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X') || self.threads > 1
    }

    /// The start of its command line.
    pub fn command_line(&self) -> String {
        let mut line = Vec::new();
        let path = format!("/proc/{}/cmdline", self.pid.as_raw_nonzero());
        let _ = File::open(path).and_then(|file| file.take(SHOWN_COMMAND as u64).read_to_end(&mut line));
        String::from_utf8_lossy(&line).replace(char::is_control, " ").trim().to_owned()
            + if line.len() == SHOWN_COMMAND { "…" } else { "" }
    }

    /// Whether it has open any of the sockets with these inodes.
    pub fn holds_any(&self, sockets: &[u64]) -> bool {
        let descriptors =
            fs::read_dir(format!("/proc/{}/fd", self.pid.as_raw_nonzero())).into_iter().flatten().flatten();
        let mut targets = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        targets.any(|target| sockets.iter().any(|inode| target.as_os_str() == &*format!("socket:[{inode}]")))
    }

    /// How many calls to `write` it has made, together with the children that it has waited for.
    pub fn writes(&self) -> Option<u64> {
        let counts = fs::read_to_string(format!("/proc/{}/io", self.pid.as_raw_nonzero())).ok()?;
        counts.lines().find_map(|line| line.strip_prefix("syscw: ")?.parse().ok())
    }

    /// How often its threads have been given a CPU.
    pub fn runs(&self) -> Option<u64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid.as_raw_nonzero())).ok()?.flatten();
        let runs = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split_whitespace()
                .nth(2)?
                .parse::<u64>()
                .ok()
        };
        threads.map(runs).sum::<Option<u64>>().filter(|&runs| runs > 0)
    }

    /// Whether it has the file with this device and inode open for writing.
    pub fn writes_to(&self, file: (u64, u64)) -> bool {
        let descriptors =
            fs::read_dir(format!("/proc/{}/fd", self.pid.as_raw_nonzero())).into_iter().flatten().flatten();
        // The link's own mode tells how the file was opened.
        let is_for_writing = |link: &fs::DirEntry| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
        let mut files = descriptors.filter(is_for_writing).flat_map(|link| fs::metadata(link.path()));
        files.any(|open| (open.dev(), open.ino()) == file)
    }

    fn signal(&self, signal: Signal) {
        // The descriptor pins whichever process has the pid now; the start time shows that it is ours.
        if let Ok(pidfd) = rustix::process::pidfd_open(self.pid, PidfdFlags::empty())
            && Self::read(self.pid).is_some_and(|now| now.started == self.started)
        {
            let _ = rustix::process::pidfd_send_signal(pidfd, signal);
        }
    }
}

/// Signals everything below `reaper`, a group at a time: what forks just then stays in its group, and is not missed.
/// Groups lie within a session, and no other job has any in the sessions below a reaper.
pub(crate) fn signal_descendants(reaper: Pid, signal: Signal) {
    let mut signalled = HashSet::new();
    for process in descendants(reaper) {
        match Pid::from_raw(process.group).filter(|group| ![reaper, Pid::INIT].contains(group)) {
            Some(group) if signalled.contains(&group) => {}
            // While the process is in it, the group's number cannot have gone to another.
            Some(group)
                if Process::read(process.pid).is_some_and(|now| now.identity() == process.identity()) =>
            {
                let _ = rustix::process::kill_process_group(group, signal);
                signalled.insert(group);
            }
            _ => process.signal(signal),
        }
    }
}

/// Whether the reaper has a helper of this name at work.
pub(crate) fn has_helper(reaper: Pid, name: &CStr) -> bool {
    let is_named = |helper: &Process| {
        let own = fs::read(format!("/proc/{}/comm", helper.pid.as_raw_nonzero()));
        own.is_ok_and(|own| own.trim_ascii_end() == name.to_bytes())
    };
    children(reaper).iter().any(|child| !child.has_exit_signal && child.is_alive() && is_named(child))
}

/// The live processes below `root`, parents first, less its own helpers.
pub(crate) fn descendants(root: Pid) -> Vec<Process> {
    let mut found = children(root);
    // A job's process cannot pass for a helper. It gets `SIGCHLD` as its exit signal when it is adopted, and its
    // maker's when it is made with `CLONE_PARENT`.
    found.retain(|child| child.has_exit_signal);
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children(process.pid));
        next += 1;
    }
    found.retain(Process::is_alive);
    found
}

fn children(parent: Pid) -> Vec<Process> {
    let parent = parent.as_raw_nonzero().get();
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let listed: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    listed
        .split_whitespace()
        .filter_map(|pid| Process::read(Pid::from_raw(pid.parse().ok()?)?))
        .filter(|child| child.parent == parent)
        .collect()
}

/// Kills and reaps everything below this process, which is a subreaper.
pub(crate) fn kill_descendants() {
    let mut pause = Duration::from_millis(1);
    loop {
        descendants(rustix::process::getpid()).iter().for_each(|process| process.signal(Signal::KILL));
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Err(Errno::CHILD) => return,
                Ok(Some(_)) => {}
                _ => break,
            }
        }
        // Backs off, since a process started through `sudo` cannot be killed at all.
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}
