//! Counts a job's connections and requests, for the audit log.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::relay;
use crate::session::lock;

/// What is alike within this time makes one line.
const GATHERING_TIME: Duration = Duration::from_secs(1);
/// A job must not push the rest out of the log. Past this, its traffic is only counted.
const MAX_LINES: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Traffic {
    Connection {
        host: String,
        port: u16,
        is_inspected: bool,
    },
    /// It has no status if it was not answered.
    Request {
        host: String,
        port: u16,
        method: String,
        path: String,
        status: Option<u16>,
    },
    /// Either of those, past the job's share of the log.
    Unlisted,
}

/// Gets each with how often it has come.
pub type OnTraffic = Box<dyn Fn(&Traffic, u64) + Send + Sync>;

#[derive(Default)]
pub(crate) struct TrafficLog(Arc<Mutex<Gathered>>);

#[derive(Default)]
struct Gathered {
    /// A job has its id only after it has been registered.
    write: Option<OnTraffic>,
    pending: indexmap::IndexMap<Traffic, u64>,
    lines: usize,
    unlisted: u64,
    is_over: bool,
}

impl TrafficLog {
    pub fn begin(&self, write: OnTraffic) {
        lock(&self.0).write = Some(write);
    }

    pub fn add(&self, traffic: Traffic) {
        let mut gathered = lock(&self.0);
        if let Some(count) = gathered.pending.get_mut(&traffic) {
            *count += 1;
        } else if gathered.lines >= MAX_LINES {
            gathered.unlisted += 1;
        } else {
            gathered.lines += 1;
            gathered.pending.insert(traffic, 1);
            if gathered.is_over {
                gathered.flush();
            } else if gathered.pending.len() == 1 {
                let later = Arc::clone(&self.0);
                relay::spawn(move || {
                    std::thread::sleep(GATHERING_TIME);
                    lock(&later).flush();
                });
            }
        }
    }

    /// Call it before a job's result is made.
    pub fn flush(&self, is_over: bool) {
        let mut gathered = lock(&self.0);
        if is_over && gathered.unlisted > 0 {
            let count = std::mem::take(&mut gathered.unlisted);
            gathered.pending.insert(Traffic::Unlisted, count);
        }
        gathered.is_over = is_over;
        gathered.flush();
    }
}

impl Gathered {
    fn flush(&mut self) {
        if let Some(write) = &self.write {
            self.pending.drain(..).for_each(|(traffic, count)| write(&traffic, count));
        }
    }
}

#[test]
fn what_is_alike_is_counted_and_a_flood_stays_within_its_share() {
    let (log, lines) = (TrafficLog::default(), Arc::new(Mutex::new(Vec::new())));
    let connection = |port| Traffic::Connection { host: "a.example".into(), port, is_inspected: false };
    (0..12_000).chain([0, 0]).for_each(|port| log.add(connection(port)));
    let written = Arc::clone(&lines);
    log.begin(Box::new(move |traffic, count| lock(&written).push((traffic.clone(), count))));
    log.flush(true);
    let lines = lock(&lines);
    assert_eq!(
        (lines.len(), &lines[0], &lines[MAX_LINES]),
        (MAX_LINES + 1, &(connection(0), 3), &(Traffic::Unlisted, 2000))
    );
}
