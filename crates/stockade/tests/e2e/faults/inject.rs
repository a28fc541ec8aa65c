//! The faults.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit};

use super::processes::{self, Process};
use super::side::FOLDERS;
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill(&'static str),
    /// One of the processes that unpack, pack, copy or remove an image's files.
    KillChore,
    ExhaustDescriptors(&'static str),
    FillDisk,
    Truncate,
}

/// `stockade` is a server or a command line.
const FAULTS: [Fault; 16] = [
    Fault::Kill("stockade"),
    Fault::Kill("stockade-keeper"),
    Fault::Kill("stockade-job"),
    Fault::Kill("stockade-reaper"),
    Fault::Kill("stockade-init"),
    Fault::Kill("stockade-engine"),
    Fault::Kill("stockade-gate"),
    Fault::KillChore,
    Fault::ExhaustDescriptors("stockade"),
    Fault::ExhaustDescriptors("stockade-keeper"),
    Fault::ExhaustDescriptors("stockade-job"),
    Fault::ExhaustDescriptors("stockade-engine"),
    Fault::ExhaustDescriptors("stockade-init"),
    Fault::ExhaustDescriptors("stockade-gate"),
    Fault::FillDisk,
    Fault::Truncate,
];

/// How their command lines start.
const CHORES: [&str; 3] = ["stockade-image-", "stockade-copy-", "stockade-remove-"];

/// Where records are, from the session's folder. A `*` is any one entry.
const RECORDS: [&str; 9] = [
    "jobs/*/record.json",
    "jobs/*/returned",
    "changes/*",
    "keys/*",
    "counter",
    "../../approvals/*",
    "../../history/snapshot",
    "../../../../usage",
    "../../../../audit.jsonl",
];

/// A fault can hold up every worker for as long as it lasts.
const LONGEST_LULL: Duration = Duration::from_millis(200);

pub struct Injector<'a> {
    scratch: &'a Scratch,
    random: Rng,
    /// Each kind comes up once before any does again.
    deck: Vec<Fault>,
    pub truncated: Vec<PathBuf>,
    pub tally: BTreeMap<Fault, u64>,
}

impl<'a> Injector<'a> {
    pub fn new(scratch: &'a Scratch, random: Rng) -> Self {
        Self { scratch, random, deck: Vec::new(), truncated: Vec::new(), tally: BTreeMap::new() }
    }

    /// `beginnings` tells of each step that a worker begins.
    pub fn round(&mut self, faults: u64, beginnings: &Receiver<()>) {
        // A process that is killed takes its leaks with it, so each round spares some.
        let spared: Vec<_> = ["stockade", "stockade-keeper", "stockade-engine"]
            .map(Fault::Kill)
            .into_iter()
            .filter(|_| self.random.u8(..3) == 0)
            .collect();
        let mut left = faults;
        while left > 0 {
            if self.deck.is_empty() {
                self.deck = FAULTS.into();
                self.random.shuffle(&mut self.deck);
            }
            let fault = self.deck.pop().unwrap();
            let mut random = self.random.fork();
            let_work(&mut random, beginnings);
            if !spared.contains(&fault) && self.inject(fault, &mut random, beginnings).is_some() {
                *self.tally.entry(fault).or_default() += 1;
                left -= 1;
            }
        }
    }

    /// `None` if there was nothing to do it to.
    fn inject(&mut self, fault: Fault, random: &mut Rng, beginnings: &Receiver<()>) -> Option<()> {
        match fault {
            Fault::Kill(name) => {
                rustix::process::kill_process(victim(name, random)?.pid, Signal::KILL).ok()?
            }
            Fault::KillChore => rustix::process::kill_process(next_chore()?, Signal::KILL).ok()?,
            Fault::ExhaustDescriptors(name) => {
                let (victim, usual) = (victim(name, random)?, getrlimit(Resource::Nofile));
                let most = victim.descriptors.len() as u64 + random.u64(..12);
                prlimit(Some(victim.pid), Resource::Nofile, Rlimit { current: Some(most), ..usual }).ok()?;
                let_work(random, beginnings);
                // Its children have inherited the limit, and may be handing it on.
                let restore = |process: &&Process| {
                    prlimit(Some(process.pid), Resource::Nofile, usual)
                        .is_ok_and(|was| was.current == Some(most))
                };
                while processes::all().iter().filter(restore).count() > 0 {}
            }
            Fault::FillDisk => {
                let filler = tempfile::tempfile_in(self.scratch.state()).ok()?;
                let (mut length, mut step) = (0, 64 << 20);
                while step >= 4096 {
                    match rustix::fs::fallocate(&filler, rustix::fs::FallocateFlags::empty(), length, step) {
                        Ok(()) => length += step,
                        Err(_) => step /= 2,
                    }
                }
                filler.set_len(length.saturating_sub(4096 * random.u64(..8))).unwrap();
                let_work(random, beginnings);
            }
            Fault::Truncate => {
                let record = pick(&self.scratch.session_folder(), random.choice(RECORDS)?, random)?;
                let file = File::options().write(true).open(&record).ok()?;
                let length =
                    file.metadata().ok().map(|metadata| metadata.len()).filter(|&length| length > 0)?;
                file.set_len(random.u64(..length)).unwrap();
                self.truncated.push(record);
            }
        }
        Some(())
    }
}

/// Returns at some point within a later step.
fn let_work(random: &mut Rng, beginnings: &Receiver<()>) {
    (0..random.u8(1..8)).for_each(|_| _ = beginnings.recv_timeout(LONGEST_LULL));
    std::thread::park_timeout(Duration::from_micros(random.u64(..8000)));
}

fn victim(name: &str, random: &mut Rng) -> Option<Process> {
    let mut named: Vec<_> = processes::all().into_iter().filter(|process| process.name == name).collect();
    // The newest are those in the middle of something. Side work has few processes, and would seldom be hit.
    let is_of_side = |process: &Process| {
        FOLDERS.iter().any(|folder| process.command_line.contains(&format!("/{folder}\0")))
    };
    if random.bool() && named.iter().any(is_of_side) {
        return named.into_iter().rfind(is_of_side);
    }
    let newest = named.split_off(named.len().saturating_sub(4));
    random.choice(newest)
}

/// Most are over within milliseconds, so this waits for one, and reads no more than it must.
fn next_chore() -> Option<Pid> {
    let deadline = Instant::now() + 3 * LONGEST_LULL;
    let chore = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let command_line = fs::read(entry.path().join("cmdline")).ok()?;
        CHORES.iter().any(|name| command_line.starts_with(name.as_bytes())).then_some(pid)
    };
    std::iter::repeat_with(|| fs::read_dir("/proc").unwrap().flatten().find_map(chore))
        .take_while(|_| Instant::now() < deadline)
        .find_map(|found| found)
}

fn pick(folder: &Path, pattern: &str, random: &mut Rng) -> Option<PathBuf> {
    pattern.split('/').try_fold(folder.to_owned(), |path, part| match part {
        "*" => {
            random.choice(fs::read_dir(path).ok()?.flatten().map(|entry| entry.path()).collect::<Vec<_>>())
        }
        _ => Some(path.join(part)),
    })
}
