//! A session is one machine: its jobs see and signal each other, and nothing else.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

fn wait_for_end(scratch: &Scratch, job: u64) -> Value {
    scratch.call("write_stdin", json!({"job_id": job, "wait_mode": "completion"}))
}

#[test]
fn a_pid_file_means_the_same_in_the_next_call() {
    let scratch = Scratch::new();
    scratch.stdout(&format!("{HOLD} sleep 600 >/dev/null 2>&1 & echo $! >pid"));
    let pid = scratch.read("workspace/pid");
    assert_eq!(scratch.stdout("pgrep -x sleep"), pid);
    assert_eq!(scratch.stdout("ps -o args= -p $(cat pid)"), "sleep 600\n");
    // Another session has neither that process nor another of that number.
    let elsewhere =
        scratch.call_with(&["--session", "other"], "exec_command", json!({"cmd": "pgrep -cx sleep"}));
    assert_fields(&elsewhere, json!({"exit_code": 1, "stdout": "0\n"}));
    assert!(scratch.is_held());
    assert_eq!(scratch.stdout("kill $(cat pid); flock held echo gone"), "gone\n");
}

#[test]
fn jobs_share_a_table_across_modes_grants_and_the_keepers_death() {
    let scratch = Scratch::new();
    scratch.start("echo begun; exec sleep 600");
    let count = json!({"cmd": "pgrep -cx sleep"});
    let writable = scratch.permission("write", "outside");
    for flags in [&["--mode", "read-only"], &["--allow", &writable]] {
        assert_fields(&scratch.call_with(flags, "exec_command", count.clone()), json!({"stdout": "1\n"}));
    }
    scratch.kill(scratch.keeper());
    scratch.kill(scratch.tracker());
    assert_fields(&scratch.call("exec_command", count), json!({"stdout": "1\n"}));
}

#[test]
fn ps_shows_short_plain_entries() {
    let scratch = Scratch::new();
    scratch.start("echo begun; sleep 600 | cat");
    let listing = scratch.stdout("ps -ww -eo args=");
    assert_contains(&listing, "\nsleep 600\n");
    assert!(listing.starts_with("stockade-init\n"), "{listing}");
    assert!(listing.lines().all(|line| line.len() <= 60), "{listing}");
    assert!(!listing.contains(scratch.state().to_str().unwrap()), "{listing}");
}

#[test]
fn a_stop_or_a_timeout_ends_that_job_and_no_other_however_it_detached() {
    let scratch = Scratch::new();
    let other = scratch.start("(setsid sleep 601 &); echo begun; read");
    let detach = format!("{HOLD} (trap '' TERM; setsid sh -c '(sleep 600 &)'); echo begun; read");
    scratch.configure("limits.grace = '50ms'");
    let job = scratch.start(&detach);
    assert_fields(&scratch.call("stop_command", json!({"job_id": job})), json!({"status": "canceled"}));
    assert!(!scratch.is_held());
    let timed = json!({"cmd": detach, "timeout_ms": 500, "background": true, "wait_mode": "completion"});
    assert_fields(&scratch.call("exec_command", timed), json!({"status": "timed_out"}));
    assert!(!scratch.is_held());
    assert_eq!(scratch.stdout("pgrep -ax sleep | cut -d' ' -f2-"), "sleep 601\n");
    let poll = json!({"job_id": other, "yield_time_ms": 1});
    assert_fields(&scratch.call("write_stdin", poll), json!({"status": "running"}));
}

#[test]
fn a_job_that_another_kills_is_reported_as_killed() {
    let scratch = Scratch::new();
    let job = scratch.start("echo $$ >pid; echo begun; exec sleep 600");
    scratch.stdout("kill -USR1 $(cat pid)");
    assert_fields(&wait_for_end(&scratch, job), json!({"status": "failed", "signal": 10}));
}

/// The signal goes out only if the job's pid 1 is Stockade's, so that a broken sandbox could do no harm.
const IN_TABLE: &str = "[ \"$(cat /proc/1/comm)\" = stockade-init ] || exit 99; ";

#[test]
fn killing_everything_costs_only_that_sessions_jobs_and_they_say_so() {
    let scratch = Scratch::new();
    let elsewhere = ["--session", "other"];
    let start =
        json!({"cmd": "echo begun; read line; echo $line", "background": true, "wait_mode": "output"});
    let bystander = scratch.call_with(&elsewhere, "exec_command", start)["job_id"].take();
    for _ in 0..3 {
        let job = scratch.start(&format!("{HOLD} (setsid sleep 600 &); echo begun; read"));
        let killer = scratch.exec(&format!("{IN_TABLE} kill -9 -1; sleep 600"));
        for result in [killer, wait_for_end(&scratch, job)] {
            assert_fields(&result, json!({"status": "failed", "signal": 9}));
        }
        assert!(!scratch.is_held());
        assert_eq!(scratch.stdout("echo works"), "works\n");
    }
    let answer = json!({"job_id": bystander, "chars": "alive\n", "wait_mode": "completion"});
    let result = scratch.call_with(&elsewhere, "write_stdin", answer);
    assert_fields(&result, json!({"status": "completed", "stdout": "alive\n"}));
}

#[test]
fn a_job_cannot_outlive_its_deadline_by_stopping_or_killing_its_reaper() {
    let scratch = Scratch::new();
    scratch.configure("limits.grace = '50ms'");
    let run = |script: &str| {
        let script = format!("{HOLD} trap '' TERM; (setsid sleep 600 &); {script}; sleep 600");
        let result = scratch.call("exec_command", json!({"cmd": script, "timeout_ms": 1500}));
        assert!(!scratch.is_held(), "{result}");
        result
    };
    assert_fields(&run("while :; do kill -STOP $PPID; done"), json!({"status": "timed_out"}));
    let result = run("kill -9 $PPID");
    assert_fields(&result, json!({"status": "failed", "signal": 9}));
    assert_contains(&result["text"], "killed the job's reaper");
}

#[test]
fn one_job_cannot_borrow_what_another_was_given() {
    let scratch = Scratch::new();
    scratch.write("home/.netrc", "granted-file");
    let start = |permission: &str, script: &str| {
        let mut stockade = scratch.stockade(&["--allow", permission]);
        stockade.env("API_TOKEN", "granted-secret");
        let arguments = json!({"cmd": script, "background": true, "wait_mode": "output"});
        assert_fields(
            &call(stockade, "exec_command", arguments.to_string().as_bytes()),
            json!({"status": "running"}),
        );
    };
    start("secret:API_TOKEN", "exec sh -c 'echo begun; read line' $API_TOKEN");
    start(&scratch.permission("read", "home/.netrc"), "exec sh -c 'echo begun; read line' $(cat ~/.netrc)");
    // This one is in the same table.
    start(
        &scratch.permission("write", "home/.netrc"),
        "exec 3<~/.netrc; echo $$ >pid; echo begun; exec sleep 600",
    );
    assert_eq!(scratch.stdout("ps -o args= -p $(cat pid)"), "sleep 600\n");
    // No pipeline: `cat` could open that as the shell's descriptor 3, and wait for itself.
    let search = r#"cat /proc/[0-9]*/{environ,cmdline,fd/3,root$HOME/.netrc} 2>/dev/null >/tmp/found
        grep -ac 'granted-[fs]' /tmp/found
        python3 -c "import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, $(cat pid), 0, 0))""#;
    assert_eq!(scratch.stdout(search), "0\n-1\n");
    assert_contains(&scratch.call("sandbox_status", json!({}))["text"], "a process table of its own");
}

#[test]
fn a_command_is_told_when_a_change_of_access_has_put_a_job_out_of_its_sight() {
    let scratch = Scratch::new();
    let job = scratch.start("echo begun; exec sleep 600");
    assert_fields(&scratch.exec("pgrep -x sleep; false"), json!({"status": "failed", "notes": null}));
    scratch.configure("deny = ['read:held']");
    for script in ["true", "pgrep -x sleep"] {
        assert_contains(&scratch.exec(script)["text"], "could not see or signal their processes");
    }
    scratch.call("stop_command", json!({"job_id": job}));
    assert_fields(&scratch.exec("pgrep -x sleep"), json!({"status": "failed", "notes": null}));
}

#[test]
fn a_call_that_restarts_a_server_waits_for_its_own_listener() {
    let scratch = Scratch::new();
    let serve = "python3 -m http.server 8000 >/dev/null 2>&1 & echo $! >pid";
    // The old listener outlasts the start of the wait, and the new one comes after a gap.
    for script in [serve.into(), format!("sleep 0.3; kill $(cat pid); sleep 2.5; {serve}")] {
        let result = scratch.call("exec_command", json!({"cmd": script, "wait_for_port": 8000}));
        assert_fields(&result, json!({"matched": true, "notes": ["Port 8000 has a listener."]}));
    }
}

#[test]
fn shared_memory_and_locks_are_the_sessions_own() {
    let scratch = Scratch::new();
    scratch.start("echo shared >/dev/shm/note; ipcmk -Q; exec flock held sleep 600");
    let look = json!({"cmd": "ls /dev/shm; ipcs -q | grep -c ^0x"});
    assert_fields(&scratch.call("exec_command", look.clone()), json!({"stdout": "note\n1\n"}));
    assert_fields(
        &scratch.call_with(&["--session", "other"], "exec_command", look),
        json!({"stdout": "0\n"}),
    );
    await_found("the lock", || scratch.is_held().then_some(()));
    assert_eq!(scratch.stdout("lslocks --noheadings -o COMMAND"), "flock\n");
}

#[test]
fn a_session_that_has_no_room_for_a_job_says_why() {
    let scratch = Scratch::new();
    let script = r#"ulimit -n 64; for _ in {1..30}; do "$STOCKADE" run --detach -- sleep 600 2>&1 || break; done | tail -1
        "$STOCKADE" stop --all >/dev/null"#;
    assert_contains(&scratch.shell(script), "all the jobs that a limit of 64 open files allows");
}

fn postgresql_programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let installed =
        versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    installed.max().unwrap_or_else(|| "/usr/bin".into())
}

#[test]
fn postgresql_is_one_server_from_call_to_call() {
    let scratch = Scratch::new();
    scratch.configure("track_changes = false");
    // PostgreSQL does not run as root, and that other user may be unable to enter the checkout.
    let as_user = if rustix::process::geteuid().is_root() {
        scratch.shell(r#"cp "$STOCKADE" ../outside/stockade; chown -R 65534:65534 .."#);
        "setpriv --reuid 65534 --regid 65534 --clear-groups ../outside/stockade"
    } else {
        r#""$STOCKADE""#
    };
    let exec = |script: &str| {
        let mut stockade = scratch.command("bash");
        stockade.args(["-c", &format!(r#"exec {as_user} "$@""#), "-"]);
        let script = format!(
            "PATH={}:$PATH; export PGDATA=$PWD/data PGHOST=/tmp; {script}",
            postgresql_programs().display()
        );
        call(stockade, "exec_command", json!({"cmd": script}).to_string().as_bytes())
    };
    let succeed = |script: &str| {
        let result = exec(script);
        assert_fields(&result, json!({"status": "completed"}));
        (&result["stdout"]).text()
    };
    let start = |port: u16| format!("pg_ctl start -l log{port} -o '-k /tmp -p {port}'");

    succeed("initdb --no-sync --auth=trust");
    succeed(&start(5432));
    assert_contains(&succeed("pg_ctl status"), "server is running");
    succeed("psql -d postgres -c 'create table rows as select 42'");

    assert_fields(&exec(&start(5433)), json!({"status": "failed"}));
    assert_contains(&scratch.read("workspace/log5433"), r#"lock file "postmaster.pid" already exists"#);

    assert_contains(&succeed("pg_ctl stop"), "server stopped");
    assert_fields(&exec("pg_ctl status"), json!({"exit_code": 3}));
    succeed(&start(5433));
    assert_eq!(succeed("psql -At -p 5433 -d postgres -c 'table rows'; pg_ctl -s stop"), "42\n");
}
