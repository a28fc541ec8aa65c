//! Passes the signals sent to `run` on to its command.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use signal_hook::iterator::{Handle, Signals};
use signal_hook::low_level::emulate_default_handler;
use stockade_toolbox::{CallControl, Toolbox, Wake};

const FORWARDED: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2];
/// How long the last output of a signalled command gets to be taken by a reader that has stalled.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Of the forwarder that was installed last.
static LATEST: Mutex<Option<Handle>> = Mutex::new(None);

/// Whether we were told to stop. A command that catches the signal can exit with any code.
pub fn was_interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

/// On a terminal, Ctrl-C and Ctrl-\ reach the command as keys, and we get no signal.
pub(super) fn note_keys(keys: &[u8]) {
    INTERRUPTED.fetch_or(keys.iter().any(|key| matches!(key, 0x03 | 0x1c)), Ordering::SeqCst);
}

/// Catches them from before the launch, so that none can leave a job behind unsignalled.
pub(super) struct Forwarder(Signals);

impl Forwarder {
    /// On a terminal, Ctrl-Z reaches the command as a key, and `SIGTSTP` must go on stopping us.
    pub fn install(on_terminal: bool) -> io::Result<Self> {
        let is_wanted = |&signal: &i32| match signal {
            // Under `nohup` a hang-up is meant to reach nobody.
            SIGHUP => !ignores_hang_up(),
            SIGTSTP => !on_terminal,
            _ => true,
        };
        let wanted: Vec<i32> = FORWARDED.into_iter().filter(is_wanted).collect();
        let signals = Signals::new(&wanted)?;
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|signal| wanted.contains(signal))
        {
            signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
        }
        // An earlier run's would find its job ended, and end us while this one's is still cleaning up.
        if let Some(earlier) = LATEST.lock().unwrap_or_else(PoisonError::into_inner).replace(signals.handle())
        {
            earlier.close();
        }
        Ok(Self(signals))
    }

    /// Lets Ctrl-C end the wait for a snapshot, when there is no command yet to pass it to.
    pub fn able_to_cancel(&self, control: CallControl) -> io::Result<CallControl> {
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, control.cancel_flag())?;
        }
        Ok(control)
    }

    /// On a thread of its own, since ours can be blocked writing. With no job, signals act on us.
    pub fn start(mut self, toolbox: Toolbox, job_id: Option<u64>) {
        std::thread::spawn(move || {
            for signal in self.0.forever() {
                let Some(mut job) = job_id.and_then(|id| toolbox.job(id).ok()) else {
                    let _ = emulate_default_handler(signal);
                    continue;
                };
                job.signal(signal);
                std::thread::spawn(move || {
                    let deadline = Instant::now() + LAST_OUTPUT;
                    while job.is_live() && job.wait(Some(deadline), None) != Wake::Deadline {}
                    if !job.is_live() && signal != SIGTSTP {
                        std::thread::sleep(LAST_OUTPUT);
                        let _ = emulate_default_handler(signal);
                    }
                });
            }
        });
    }
}

pub fn ignores_hang_up() -> bool {
    // With room for all of it, this takes one read and not eight.
    let mut status = String::with_capacity(4096);
    let _ = std::fs::File::open("/proc/self/status").and_then(|mut file| file.read_to_string(&mut status));
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|ignored| ignored & 1 << (SIGHUP - 1) != 0)
}
