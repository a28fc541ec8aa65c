//! What `/proc` says of a process's memory and CPU time.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    pub fn name(self) -> String {
        self.read("comm").trim().into()
    }

    /// Itself, and all below it.
    pub fn tree(self) -> Vec<Self> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0)).into_iter().flatten().flatten();
        let children =
            String::from_iter(threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))));
        let below = children.split_whitespace().flat_map(str::parse).flat_map(|pid| Self(pid).tree());
        [self].into_iter().chain(below).collect()
    }

    /// A field that one of its files gives in KiB.
    pub fn mebibytes(self, file: &str, field: &str) -> Result<f64> {
        let text = self.read(file);
        let value = text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(value.with_context(|| format!("process {} has no {field}", self.0))?.parse::<f64>()? / 1024.0)
    }

    /// Of all its threads, to the nanosecond.
    pub fn cpu_time(self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in fs::read_dir(format!("/proc/{}/task", self.0))? {
            let counters = fs::read_to_string(thread?.path().join("schedstat"))?;
            total += Duration::from_nanos(counters.split(' ').next().unwrap_or_default().parse()?);
        }
        Ok(total)
    }

    pub fn read(self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap_or_default()
    }
}
