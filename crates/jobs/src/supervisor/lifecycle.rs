//! When a job's processes are signalled, and when its outcome is known.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use stockade_journal::{Limit, Status};
use stockade_policy::Plan;
use stockade_sandbox::inspect::Process;
use stockade_sandbox::{Event, Exit, Sandbox};

const KILL_AGAIN: Duration = Duration::from_millis(50);
/// Processes that outlive the shell, such as the `tee` of `exec > >(tee log)`, get this long to
/// finish what they are doing. The wait ends as soon as they have exited or gone to sleep.
const SETTLE_LIMIT: Duration = Duration::from_millis(250);
const SETTLE_STEP: Duration = Duration::from_millis(2);

/// Why the supervisor ends a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Timeout,
    Stopped,
    Limit(Limit),
    /// The command is over, and the caller wants nothing left behind.
    Leftovers,
}

impl Reason {
    pub fn status(self) -> Option<Status> {
        match self {
            Self::Timeout => Some(Status::TimedOut),
            Self::Stopped => Some(Status::Canceled),
            Self::Limit(_) => Some(Status::LimitExceeded),
            Self::Leftovers => None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    Running,
    /// The command has exited, and other processes have not.
    Settling {
        until: Instant,
        next_look: Instant,
        quiet_looks: u8,
    },
    /// They are here to stay.
    Lingering,
    Ending {
        kill_at: Instant,
    },
    Empty,
}

pub(super) struct Lifecycle {
    phase: Phase,
    started: Instant,
    deadline: Instant,
    leftovers_deadline: Instant,
    grace: Duration,
    end_leftovers: bool,
    /// How the command ended, and after how long.
    pub exit: Option<(Exit, Duration)>,
    /// Why it was ended, if it did not end by itself.
    pub cut_short: Option<Reason>,
    /// Why the processes that outlived it were ended.
    pub leftovers_ended: Option<Reason>,
}

impl Lifecycle {
    pub fn new(plan: &Plan) -> Self {
        let started = Instant::now();
        Self {
            phase: Phase::Running,
            started,
            deadline: started + plan.lifetime,
            leftovers_deadline: started + plan.leftovers_lifetime,
            grace: plan.limits.grace,
            end_leftovers: plan.attended,
            exit: None,
            cut_short: None,
            leftovers_ended: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.phase, Phase::Empty)
    }

    pub fn is_lingering(&self) -> bool {
        matches!(self.phase, Phase::Lingering)
    }

    /// When [`Self::advance`] next has something to do.
    pub fn next_timer(&self) -> Instant {
        match self.phase {
            Phase::Settling { next_look, .. } => next_look,
            Phase::Ending { kill_at } => kill_at,
            Phase::Running | Phase::Lingering | Phase::Empty => self.deadline,
        }
    }

    pub fn observe(&mut self, event: Event) {
        let now = Instant::now();
        match event {
            Event::Exited { exit, alone } => {
                self.exit = Some((exit, now - self.started));
                if alone {
                    self.phase = Phase::Empty;
                } else if matches!(self.phase, Phase::Running) {
                    self.deadline = self.leftovers_deadline;
                    self.phase =
                        Phase::Settling { until: now + SETTLE_LIMIT, next_look: now, quiet_looks: 0 };
                }
            }
            Event::Empty => self.phase = Phase::Empty,
            Event::Suspended | Event::Stopped => {}
        }
    }

    /// Asks every process to end, and kills those that are left after the grace period.
    pub fn end(&mut self, reason: Reason, sandbox: &mut Sandbox) {
        match self.phase {
            Phase::Running => self.cut_short = Some(reason),
            Phase::Settling { .. } | Phase::Lingering => self.leftovers_ended = Some(reason),
            Phase::Ending { .. } | Phase::Empty => return,
        }
        if matches!(reason, Reason::Limit(limit) if limit != Limit::Output) {
            // A grace period would be that much longer to go on growing in.
            self.phase = Phase::Ending { kill_at: Instant::now() };
            return;
        }
        sandbox.signal_all(Signal::TERM);
        // A stopped process cannot act on the request.
        sandbox.signal_all(Signal::CONT);
        self.phase = Phase::Ending { kill_at: Instant::now() + self.grace };
    }

    /// `held_back` says that processes may be asleep only because their output is not being read.
    pub fn advance(&mut self, sandbox: &mut Sandbox, held_back: bool) {
        let now = Instant::now();
        if now >= self.deadline {
            self.end(Reason::Timeout, sandbox);
        }
        if now < self.next_timer() {
            return;
        }
        match self.phase {
            Phase::Ending { .. } => {
                sandbox.kill_all();
                self.phase = Phase::Ending { kill_at: now + KILL_AGAIN };
            }
            Phase::Settling { .. } if held_back => {
                self.phase = Phase::Settling {
                    until: now + SETTLE_LIMIT,
                    next_look: now + KILL_AGAIN,
                    quiet_looks: 0,
                };
            }
            Phase::Settling { until, quiet_looks, .. } => {
                let processes = sandbox.processes();
                let is_quiet = !processes.is_empty() && !processes.iter().any(Process::is_busy);
                // One look can fall between a writer going to sleep and its reader waking.
                let quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
                if quiet_looks < 2 && now < until {
                    self.phase = Phase::Settling { until, next_look: now + SETTLE_STEP, quiet_looks };
                } else if self.end_leftovers {
                    self.end(Reason::Leftovers, sandbox);
                } else {
                    self.phase = Phase::Lingering;
                }
            }
            Phase::Running | Phase::Lingering | Phase::Empty => {}
        }
    }
}
