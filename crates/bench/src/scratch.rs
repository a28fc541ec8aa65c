//! A home, workspace and state folder of the benchmark's own.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use crate::processes::Process;

pub struct Scratch {
    binary: PathBuf,
    root: TempDir,
}

impl Scratch {
    pub fn new(binary: PathBuf) -> Result<Self> {
        // /var/tmp is on disk, as a real state folder is; /tmp is often in memory.
        let scratch = Self { binary, root: tempfile::tempdir_in("/var/tmp")? };
        fs::create_dir(scratch.workspace())?;
        Ok(scratch)
    }

    pub fn another(&self) -> Result<Self> {
        Self::new(self.binary.clone())
    }

    pub fn workspace(&self) -> PathBuf {
        self.root.path().join("workspace")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Baselines get the same environment and folder as Stockade.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", self.root.path());
        command.env("STOCKADE_STATE_DIR", self.root.path().join("state")).current_dir(self.workspace());
        command
    }

    pub fn stockade(&self) -> Command {
        self.command(&self.binary)
    }

    /// The engines, the keepers, and those of their descendants that are Stockade's own, with their names.
    pub fn processes(&self) -> Vec<(String, Process)> {
        self.all_processes()
            .into_iter()
            .map(|process| (process.name(), process))
            .filter(|(name, _)| name.starts_with("stockade"))
            .collect()
    }

    /// The same, with the commands.
    pub fn all_processes(&self) -> Vec<Process> {
        self.daemons().into_iter().flat_map(|pid| Process(pid).tree()).collect()
    }

    fn daemons(&self) -> Vec<u32> {
        let workspaces =
            fs::read_dir(self.root.path().join("state/workspaces")).into_iter().flatten().flatten();
        let folders = workspaces.map(|workspace| workspace.path());
        let keepers = |folder: &PathBuf| {
            fs::read_dir(folder.join("sessions")).into_iter().flatten().flatten().flat_map(|session| {
                ["keeper.pid", "history/tracker.pid"].map(|file| session.path().join(file))
            })
        };
        let files = folders.flat_map(|folder| keepers(&folder).chain([folder.join("history/tracker.pid")]));
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).collect()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // One that has been idle may be gone, and its id another's.
        let root = self.root.path().to_string_lossy();
        let is_ours = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains(&*root))
        };
        for pid in self.daemons().into_iter().filter(is_ours).filter_map(|pid| Pid::from_raw(pid as i32)) {
            let _ = rustix::process::kill_process(pid, Signal::TERM);
        }
    }
}
