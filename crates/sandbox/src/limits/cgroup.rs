//! A cgroup v2 for one job, below one that was delegated to us.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Breach, TreeLimits, field};

/// `pids.max` counts threads, so it serves only to stop a fork bomb between two counts of processes.
const THREADS_PER_PROCESS: u64 = 32;
const MIN_THREADS: u64 = 512;
const MAX_PIDS: u64 = 1 << 22;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delegation {
    pub path: PathBuf,
    pub has_memory: bool,
    pub has_pids: bool,
}

/// The cgroup to make jobs' cgroups in: `chosen`, else our own or its parent if that is ours to manage.
pub fn find_delegation(chosen: Option<&Path>) -> Option<Delegation> {
    if let Some(chosen) = chosen {
        return open(chosen);
    }
    let own = own_cgroup()?;
    // Moving up would also move a job out from under a limit that was set on its caller.
    let is_limited = fs::read_to_string(own.join("memory.max")).is_ok_and(|max| max.trim() != "max");
    let candidates = own.ancestors().take(if is_limited { 1 } else { 2 });
    let usable: Vec<_> = candidates.filter(|path| is_delegated(path)).filter_map(open).collect();
    usable.iter().find(|delegation| delegation.has_memory).or(usable.first()).cloned()
}

fn own_cgroup() -> Option<PathBuf> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let path = membership.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    Some(mounts.into_iter().find(|mount| mount.join("cgroup.controllers").exists())?.join(path))
}

/// Root may write any cgroup, so for root only systemd's mark tells.
fn is_delegated(path: &Path) -> bool {
    let user = rustix::process::geteuid();
    if user.is_root() {
        ["trusted.delegate", "user.delegate"]
            .iter()
            .any(|mark| rustix::fs::getxattr(path, *mark, &mut [0u8; 8]).is_ok())
    } else {
        path.join("cgroup.procs").metadata().is_ok_and(|procs| procs.uid() == user.as_raw())
    }
}

fn open(path: &Path) -> Option<Delegation> {
    let control = path.join("cgroup.subtree_control");
    rustix::fs::access(path.join("cgroup.procs"), rustix::fs::Access::WRITE_OK).ok()?;
    let enabled = fs::read_to_string(&control).ok()?;
    // The kernel lets a cgroup have controlled children only while it has no processes of its own.
    let is_empty = fs::read(path.join("cgroup.procs")).is_ok_and(|procs| procs.is_empty());
    let has = |name: &str| {
        enabled.split_whitespace().any(|word| word == name)
            || is_empty && fs::write(&control, format!("+{name}")).is_ok()
    };
    Some(Delegation { has_memory: has("memory"), has_pids: has("pids"), path: path.into() })
}

/// Removed when dropped, which the kernel allows once its processes are gone.
#[derive(Debug)]
pub(super) struct Cgroup {
    path: PathBuf,
    limits_memory: bool,
}

impl Cgroup {
    pub fn create(parent: &Path, limits: TreeLimits) -> io::Result<Self> {
        let path = parent.join(format!("stockade-{}", std::process::id()));
        // Left by a supervisor with our pid that was killed.
        let _ = fs::remove_dir(&path);
        fs::create_dir(&path)?;
        let mut cgroup = Self { path, limits_memory: false };
        if limits.memory.is_some_and(|most| cgroup.set("memory.max", most).is_ok()) {
            cgroup.limits_memory = true;
            // Otherwise a job at its limit would crawl on in swap, or lose one process and limp on.
            let _ = cgroup.set("memory.swap.max", 0);
            let _ = cgroup.set("memory.oom.group", 1);
        }
        if let Some(most) = limits.processes {
            let _ =
                cgroup.set("pids.max", most.saturating_mul(THREADS_PER_PROCESS).clamp(MIN_THREADS, MAX_PIDS));
        }
        Ok(cgroup)
    }

    pub fn open_procs(&self) -> io::Result<fs::File> {
        fs::File::options().write(true).open(self.path.join("cgroup.procs"))
    }

    pub fn limits_memory(&self) -> bool {
        self.limits_memory
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        self.get("cpu.stat", "usage_usec").map(Duration::from_micros)
    }

    pub fn breach(&self) -> Option<Breach> {
        let happened = |file, event| self.get(file, event).is_some_and(|count| count > 0);
        // `oom` counts this cgroup's own limit. A kill without it was the machine running out.
        if happened("memory.events", "oom") && happened("memory.events", "oom_kill") {
            return Some(Breach::Memory);
        }
        happened("pids.events", "max").then_some(Breach::Processes)
    }

    fn set(&self, file: &str, value: u64) -> io::Result<()> {
        fs::write(self.path.join(file), value.to_string())
    }

    fn get(&self, file: &str, name: &str) -> Option<u64> {
        field(&fs::read_to_string(self.path.join(file)).ok()?, name)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}
