//! Pid 1 of a process table.
//!
//! A job's orphans fall to its own reaper. So whatever falls to init has lost its reaper, and with that its deadline:
//! init kills it.

use std::collections::{HashMap, VecDeque};
use std::ffi::CStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Resource, Signal, WaitOptions, getrlimit};
use rustix::thread::{CapabilitySet, LinkNameSpaceType, move_into_link_name_space};

use super::{Greeting, Request};
use crate::error::{SetupError, Step};
use crate::sys::{self, Channel, Signals};
use crate::{Exit, walls};

pub(super) const NAME: &CStr = c"stockade-init";
/// How many of the latest exits a supervisor can still ask about.
const KEPT_EXITS: usize = 32 << 10;
/// The kernel starts again from here when it runs out of pids.
const FIRST_PID: u64 = 300;

const OWN_DESCRIPTORS: u64 = 16;
const DESCRIPTORS_PER_MEMBER: u64 = 3;
const MAKE_ROOM: &str = "Stop a job, use another session, or raise the hard limit (`ulimit -Hn`).";

/// What wakes init. A member has two such numbers: its own for its channel, and the next for its reaper.
const LISTENER: u64 = 0;
const CHILDREN: u64 = 1;

struct Init {
    epoll: OwnedFd,
    signals: Signals,
    children: File,
    /// What comes with a greeting.
    lent: [OwnedFd; 2],
    members: HashMap<u64, Member>,
    latest_member: u64,
    /// The members that wait until init has no child.
    waiting: Vec<u64>,
    exits: VecDeque<(i32, Exit)>,
    /// How many there have been in all.
    exit_count: usize,
}

/// One sandbox.
#[derive(Default)]
struct Member {
    supervisor: Option<Channel>,
    reaper: Option<OwnedFd>,
    lock: Option<OwnedFd>,
    asked_about: Option<Option<i32>>,
    /// The exit count when its latest job was announced. An earlier exit may be of another process with the same pid.
    exits_before: usize,
}

/// `mounts` is the session's mount namespace. When this returns, the kernel kills all that is left in the table.
pub(super) fn main(listener: &UnixListener, mounts: BorrowedFd<'_>) {
    match Init::new(listener, mounts) {
        Ok(mut init) => drop(init.serve(listener)),
        Err(error) => {
            let _ = listener.set_nonblocking(true);
            for mut supervisor in sys::accept(listener) {
                let _ = supervisor.post(&Greeting::Err(error.clone()));
            }
        }
    }
}

impl Init {
    fn new(listener: &UnixListener, mounts: BorrowedFd<'_>) -> Result<Self, SetupError> {
        sys::retitle(NAME).step("name init")?;
        rustix::process::setsid().step("start init's session")?;
        move_into_link_name_space(mounts, Some(LinkNameSpaceType::Mount))
            .step("reach the session's mounts")?;
        let proc = walls::new_proc()?;
        let open = |path, flags| rustix::fs::openat(&proc, path, flags | OFlags::CLOEXEC, Mode::empty());
        let children = open("1/task/1/children", OFlags::RDONLY)
            .step("follow the jobs' processes")
            .map_err(|error| error.fix(crate::handle::NEEDS_CHILDREN))?;
        let namespace = open("1/ns/pid", OFlags::RDONLY).step("keep the pid namespace")?;
        // Not every kernel can. Pids then count from 2, as they do after a boot.
        let _ = start_at_random_pid(|path, flags| Ok(open(path, flags)?.into()));
        // Any job can read `/proc/1/mountinfo`, which lists only what lies below the root.
        rustix::process::fchdir(&proc).and_then(|()| rustix::process::chroot(".")).step("shield init")?;
        // In an image, what falls to init can be any user's.
        walls::shield(CapabilitySet::KILL, CapabilitySet::empty()).step("shield init")?;

        let prepare = || {
            let own = rustix::process::pidfd_open(Pid::INIT, PidfdFlags::empty())?;
            let (epoll, signals) = (epoll::create(CreateFlags::CLOEXEC)?, Signals::catch(&[Signal::CHILD])?);
            listener.set_nonblocking(true)?;
            epoll::add(&epoll, listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
            epoll::add(&epoll, &signals, EventData::new_u64(CHILDREN), EventFlags::IN)?;
            io::Result::Ok((own, epoll, signals))
        };
        let (own, epoll, signals) = prepare().step("watch for exits")?;
        Ok(Self {
            epoll,
            signals,
            children: children.into(),
            lent: [namespace, own],
            members: HashMap::new(),
            latest_member: 0,
            waiting: Vec::new(),
            exits: VecDeque::new(),
            exit_count: 0,
        })
    }

    fn serve(&mut self, listener: &UnixListener) -> io::Result<()> {
        let mut events = Vec::with_capacity(64);
        loop {
            events.clear();
            rustix::io::retry_on_intr(|| epoll::wait(&self.epoll, spare_capacity(&mut events), None))?;
            for event in &events {
                match event.data.u64() {
                    LISTENER => sys::accept(listener).for_each(|supervisor| drop(self.greet(supervisor))),
                    CHILDREN => while self.signals.take().is_some() {},
                    id if id % 2 == 0 => self.hear(id),
                    id => self.mourn(id - 1),
                }
            }
            if self.clear_away_children()? {
                self.settle();
            }
            if self.members.is_empty() {
                return Ok(());
            }
        }
    }

    fn greet(&mut self, mut supervisor: Channel) -> io::Result<()> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if self.members.len() as u64 >= limit.saturating_sub(OWN_DESCRIPTORS) / DESCRIPTORS_PER_MEMBER {
            let cause = format!("it has all the jobs that a limit of {limit} open files allows");
            return supervisor
                .post(&Greeting::Err(SetupError::new("join the session", &cause).fix(MAKE_ROOM)));
        }
        self.latest_member += 2;
        supervisor.post_with(&Greeting::Ok(()), &self.lent.each_ref().map(AsFd::as_fd))?;
        epoll::add(&self.epoll, &supervisor, EventData::new_u64(self.latest_member), EventFlags::IN)?;
        self.members.insert(self.latest_member, Member { supervisor: Some(supervisor), ..Member::default() });
        Ok(())
    }

    fn hear(&mut self, id: u64) {
        let Some(member) = self.members.get_mut(&id) else { return };
        if member.obey(id, &self.epoll, self.exit_count).is_err() {
            // With the supervisor gone, nothing would enforce the deadline or keep the output.
            member.supervisor.take().iter().for_each(|gone| _ = epoll::delete(&self.epoll, gone));
            member
                .reaper
                .iter()
                .for_each(|reaper| _ = rustix::process::pidfd_send_signal(reaper, Signal::KILL));
        }
        if member.supervisor.is_none() || member.asked_about.is_some() {
            self.waiting.push(id);
        }
    }

    /// By now the reaper's children are init's.
    fn mourn(&mut self, id: u64) {
        if let Some(reaper) = self.members.get_mut(&id).and_then(|member| member.reaper.take()) {
            let _ = epoll::delete(&self.epoll, reaper);
            self.waiting.push(id);
        }
    }

    /// Returns whether none is left. If one is, its death wakes init, and hands it the next generation.
    fn clear_away_children(&mut self) -> io::Result<bool> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    self.exits.extend(Exit::of(status).map(|exit| (pid.as_raw_pid(), exit)));
                    self.exit_count += 1;
                    self.exits.drain(..self.exits.len().saturating_sub(KEPT_EXITS));
                }
                Ok(None) => break,
                Err(Errno::CHILD) => return Ok(true),
                Err(error) => return Err(error.into()),
            }
        }
        self.children.rewind()?;
        let listed = io::read_to_string(&self.children)?;
        for child in listed.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
            let _ = rustix::process::kill_process(child, Signal::KILL);
            // A group never spans two jobs, and nothing in it can fork past a signal to the whole.
            if let Some(group) =
                rustix::process::getpgid(Some(child)).ok().filter(|group| *group != Pid::INIT)
            {
                let _ = rustix::process::kill_process_group(group, Signal::KILL);
            }
        }
        Ok(false)
    }

    /// Call it while init has no child.
    fn settle(&mut self) {
        for id in std::mem::take(&mut self.waiting) {
            let Some(member) = self.members.get_mut(&id) else { continue };
            match (&mut member.supervisor, member.asked_about.take()) {
                (Some(supervisor), Some(command)) => {
                    let mut since = self.exits.iter().rev().take(self.exit_count - member.exits_before);
                    let exit = since.find(|(pid, _)| Some(*pid) == command);
                    let _ = supervisor.post(&exit.map(|(_, exit)| exit));
                }
                (None, _) if member.reaper.is_none() => drop(self.members.remove(&id)),
                _ => {}
            }
        }
    }
}

impl Member {
    fn obey(&mut self, id: u64, epoll: &OwnedFd, exit_count: usize) -> io::Result<()> {
        let Some(supervisor) = &mut self.supervisor else { return Ok(()) };
        loop {
            match supervisor.try_receive() {
                Ok(None) => return Ok(()),
                Ok(Some(Request::Register)) => {
                    let reaper = supervisor.take_first_descriptor().ok_or(Errno::MFILE)?;
                    epoll::add(epoll, &reaper, EventData::new_u64(id + 1), EventFlags::IN)?;
                    self.reaper = Some(reaper);
                    supervisor.post(&())?;
                }
                Ok(Some(Request::Hold)) => {
                    (self.lock, self.exits_before) = (supervisor.take_first_descriptor(), exit_count);
                }
                Ok(Some(Request::Fate(command))) => self.asked_about = Some(command),
                // The message has come without its descriptor. A job is not killed for want of a second lock.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// Otherwise a pid file from an earlier table, or from another, would soon name some other process.
fn start_at_random_pid(open: impl Fn(&'static str, OFlags) -> io::Result<File>) -> io::Result<()> {
    let limit = io::read_to_string(open("sys/kernel/pid_max", OFlags::RDONLY)?)?;
    let choices = limit.trim().parse::<u64>().map_err(io::Error::other)?.saturating_sub(FIRST_PID).max(1);
    let last = FIRST_PID + RandomState::new().hash_one(std::time::SystemTime::now()) % choices;
    open("sys/kernel/ns_last_pid", OFlags::WRONLY)?.write_all(last.to_string().as_bytes())
}
