//! A home, workspace and state folder of the benchmark's own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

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

    pub fn workspace(&self) -> PathBuf {
        self.root.path().join("workspace")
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

    /// The highest `VmHWM` in KiB for each name among the server, the keeper and its descendants.
    pub fn peak_memory(&self, server: u32) -> Result<BTreeMap<String, u64>> {
        let mut peaks = BTreeMap::new();
        let mut pending = vec![server, self.keeper()?];
        while let Some(pid) = pending.pop() {
            let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
            let status = read("status");
            let field =
                |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            if let Some((name, peak)) =
                field("Name:").zip(field("VmHWM:")).filter(|(name, _)| name.starts_with("stockade"))
            {
                let highest = peaks.entry(name.to_owned()).or_default();
                *highest = peak.parse::<u64>()?.max(*highest);
            }
            pending
                .extend(read(&format!("task/{pid}/children")).split_whitespace().flat_map(str::parse::<u32>));
        }
        Ok(peaks)
    }

    fn keeper(&self) -> Result<u32> {
        let workspace =
            fs::read_dir(self.root.path().join("state/workspaces"))?.next().context("no session")??;
        Ok(fs::read_to_string(workspace.path().join("sessions/default/keeper.pid"))?.trim().parse()?)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(keeper) = self.keeper().ok().and_then(|pid| Pid::from_raw(pid as i32)) {
            let _ = rustix::process::kill_process(keeper, Signal::TERM);
        }
    }
}
