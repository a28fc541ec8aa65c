//! A campaign of faults under mixed load. `scripts/faults` runs a long one.
//!
//! It goes in rounds: load and faults, then calm, then an audit of all that Stockade has acknowledged. The seed
//! fixes what is done and in which order; where each fault lands is up to the scheduler.

mod api;
mod audit;
mod forks;
mod gate;
mod images;
mod inject;
mod load;
mod processes;
mod side;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;
use api::ApiUser;
use forks::Forker;
use gate::Fetcher;
use images::Imager;
use inject::Injector;
use load::Worker;
use side::SideWork;

const FAULTS_PER_ROUND: u64 = 20;
/// With fewer faults, all the steps of one kind of side work may be cut off by chance.
const ENOUGH_FOR_ALL: u64 = 200;
const WORKERS: u64 = 3;
/// A round that takes this long has hung.
const PATIENCE: Duration = Duration::from_secs(300);
/// Names the small file system, and so tells the test that it has been isolated.
const DISK: &str = "STOCKADE_FAULTS_DISK";

#[test]
fn nothing_is_lost_repeated_or_leaked() {
    match std::env::var_os(DISK) {
        Some(disk) => campaign(&Scratch::new().with_state(disk.into())),
        None => run_isolated(),
    }
}

/// In a pid namespace of its own, every process is one that the campaign started, and none can hide.
fn run_isolated() {
    let disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let script = format!(
        "mount -t tmpfs -o size=96m,mode=700 none \"${DISK}\" && setpriv --inh-caps=-all --ambient-caps=-all \"$@\"; exit $?"
    );
    let status = std::process::Command::new("unshare")
        .args(["--map-current-user", "--keep-caps", "--mount-proc", "--pid", "--kill-child"])
        .args(["bash", "-c", &script, DISK])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env(DISK, disk.path())
        .status();
    assert!(status.unwrap().success());
}

fn campaign(scratch: &Scratch) {
    assert_contains(&std::fs::read("/proc/1/cmdline").unwrap(), DISK);
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (faults, seed) = (setting("STOCKADE_FAULTS", 60), setting("STOCKADE_SEED", 1));
    scratch.configure(&format!("allow = [{:?}]", scratch.permission("write", "outside")));
    scratch.write("guarded/.keep", "");

    let mut random = Rng::with_seed(seed);
    let mut workers: Vec<_> = (0..WORKERS).map(|id| Worker::new(scratch, id, random.fork())).collect();
    let mut injector = Injector::new(scratch, random.fork());
    let mut sides: [Box<dyn SideWork>; 4] = [
        Box::new(Forker::new(scratch, random.fork())),
        Box::new(Imager::new(scratch, random.fork())),
        Box::new(Fetcher::new(scratch, random.fork())),
        Box::new(ApiUser::new(scratch)),
    ];
    let at_rest = processes::Rest::measure(&mut workers);
    for round in 0..faults.div_ceil(FAULTS_PER_ROUND) {
        let _watchdog = watchdog(round);
        workers.iter_mut().for_each(|worker| worker.prepare(round));
        at_rest.await_return(&mut workers);

        let (is_over, (began, beginnings)) = (AtomicBool::new(false), mpsc::sync_channel(0));
        std::thread::scope(|scope| {
            for worker in &mut workers {
                scope.spawn(|| {
                    while !is_over.load(Ordering::Relaxed) {
                        let _ = began.try_send(());
                        worker.step();
                    }
                });
            }
            // They take turns, or their work would crowd out the rest and each round would take several times as long.
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    sides.iter_mut().for_each(|side| side.step());
                }
            });
            injector.round(FAULTS_PER_ROUND.min(faults - round * FAULTS_PER_ROUND), &beginnings);
            is_over.store(true, Ordering::Relaxed);
        });

        sides.iter_mut().for_each(|side| side.audit());
        audit::round(scratch, &mut workers, &std::mem::take(&mut injector.truncated));
        at_rest.await_return(&mut workers);
        assert!(scratch.run(&["gc", "--all"]).status.success());
        // Each repeat of an approved command leaves a question, and once 200 wait no other is asked.
        scratch.shell(r#"rm -f "$STOCKADE_STATE_DIR"/workspaces/*/approvals/*"#);
    }
    audit::stored_files(scratch, workers.iter().flat_map(|worker| &worker.stored));

    let mut checked = BTreeMap::<_, u64>::new();
    for (kind, count) in workers.iter().flat_map(|worker| &worker.tally) {
        *checked.entry(kind).or_default() += count;
    }
    println!("seed {seed}\nfaults: {:?}\nacknowledged: {checked:?}", injector.tally);
    for side in &mut sides {
        let (what, begun, finished) = side.tally();
        println!("{what}: {begun} begun, {finished} finished under faults");
        assert!(finished > 0 || faults < ENOUGH_FOR_ALL, "none ever got to its end");
        if finished == 0 {
            side.step();
            assert!(side.tally().2 > 0, "{what} do not finish even without faults");
            side.audit();
        }
    }
    assert_eq!(checked.len(), load::KINDS_ACKNOWLEDGED, "some kind of work never succeeded");
}

/// Ends the campaign unless it is dropped in time.
fn watchdog(round: u64) -> mpsc::Sender<()> {
    let (sender, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        if dropped.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            eprintln!("round {round} hangs: {:#?}", processes::all());
            std::process::exit(1);
        }
    });
    sender
}
