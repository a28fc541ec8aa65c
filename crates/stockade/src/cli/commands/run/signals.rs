//! Passes the signals sent to `run` on to its command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use stockade_toolbox::Job;

const FORWARDED: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// Readable while a signal is pending.
pub(super) struct Forwarder {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    released: Arc<AtomicBool>,
}

impl Forwarder {
    pub fn install() -> io::Result<Self> {
        let released = Arc::new(AtomicBool::new(false));
        // Under `nohup` a hang-up is meant to reach nobody.
        let signals: Vec<i32> =
            FORWARDED.into_iter().filter(|&signal| signal != SIGHUP || !ignores_hang_up()).collect();
        for &signal in &signals {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&released))?;
        }
        let (read, write) = UnixStream::pair()?;
        Ok(Self { delivery: SignalDelivery::with_pipe(read, write, SignalOnly, signals)?, released })
    }

    pub fn forward(&mut self, job: &mut Job) {
        self.delivery.pending().for_each(|signal| job.signal(signal));
    }

    /// From here on the signals have their default effect on this process.
    pub fn release(&self) {
        self.released.store(true, Ordering::SeqCst);
    }
}

impl AsFd for Forwarder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.delivery.get_read().as_fd()
    }
}

fn ignores_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|ignored| ignored & 1 << (SIGHUP - 1) != 0)
}
