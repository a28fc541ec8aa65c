//! The verbs that people type.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn run_passes_both_streams_through_whole() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstored_output = '64KiB'");
    let bytes: Vec<u8> = (0..5_000_000u32).map(|n| (n % 253) as u8).collect();
    scratch.write("outside/input", &bytes);
    let input = std::fs::File::open(scratch.path("outside/input")).unwrap();
    let output =
        scratch.stockade(&["run", "-c", "cat; echo oops >&2; exit 3"]).stdin(input).output().unwrap();
    assert!(output.stdout == bytes);
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(3), &b"oops\n"[..]));
}

#[test]
fn run_behaves_in_a_pipeline_as_the_command_would() {
    let script = r#"run() { "$STOCKADE" run "$@"; }
        echo piped | run -- cat
        run -- yes | head -1; echo ${PIPESTATUS[0]}
        run -c 'for i in 1 2; do echo o$i; echo e$i >&2; done' 2>&1 | xargs
        seq 2 >lines; { run -c 'read line'; cat; } <lines
        run -c 'exec > >(tee log); seq 200000' | tail -1
        run -- echo lost >/dev/full 2>&-; echo $?
        run -- cat <&-; echo $?"#;
    assert_eq!(Scratch::new().shell(script), "piped\ny\n141\no1 e1 o2 e2\n2\n200000\n125\n0\n");
}

#[test]
fn run_does_not_pass_unreadable_input_off_as_empty() {
    let printed = Scratch::new().shell("$STOCKADE run -- cat <. 2>&1; echo $?");
    assert_contains(&printed, "standard input cannot be read: Is a directory (os error 21)\n125\n");
}

#[test]
fn run_gives_no_hold_on_the_files_behind_its_streams() {
    let scratch = Scratch::new();
    scratch.write("outside/input", "kept");
    scratch.shell(
        r#""$STOCKADE" run -c 'test -p /dev/stdin -a -p /dev/stdout' <../outside/input >../outside/output"#,
    );
}

#[test]
fn run_exits_with_the_documented_codes() {
    let scratch = Scratch::new();
    scratch.run(&["run", "--key", "k", "--", "true"]);
    for (arguments, code) in [
        (&["run", "-c", "kill -USR1 $$"][..], 138),
        (&["run", "-c", "(exit 4) | cat"], 4),
        (&["run", "--timeout", "50ms", "--", "sleep", "600"], 124),
        (&["run", "--config", "missing.toml", "--", "true"], 125),
        (&["run", "--no-such-flag"], 125),
        (&["run", "--key", "k", "--", "false"], 126),
        (&["run", "--", "no-such-program"], 127),
        (&["wait", "999"], 127),
    ] {
        assert_eq!(scratch.run(arguments).status.code(), Some(code), "{arguments:?}");
    }
}

#[test]
fn a_value_that_is_spelled_like_a_verb_stays_a_value() {
    let scratch = Scratch::new();
    for session in ["ps", "run"] {
        let output = scratch.run(&["--session", session, "run", "--", "echo", "status"]);
        assert_eq!(output.stdout, b"status\n");
        assert_contains(&scratch.run(&["ps", "--session", session]).stdout, "echo status");
    }
}

#[test]
fn run_passes_signals_on() {
    let scratch = Scratch::new();
    for (signal, code) in [(Signal::INT, 9), (Signal::TERM, 143)] {
        let script = "trap 'exit 9' INT; echo begun; while :; do sleep 0.05; done";
        let mut child = scratch.stockade(&["run", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        rustix::process::kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code));
    }
}

#[test]
fn what_run_leaves_running_ends_with_it() {
    for mode in MODES {
        let scratch = Scratch::new();
        let output =
            scratch.run(&["run", "--mode", mode, "-c", &format!("{HOLD}setsid sleep 600 & echo ok")]);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"ok\n"[..]));
        assert!(!scratch.is_held());
    }
}

#[test]
fn a_reader_that_stalls_does_not_stall_the_timeout() {
    let scratch = Scratch::new();
    let mut child =
        scratch.stockade(&["run", "--timeout", "300ms", "--", "yes"]).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(scratch.run(&["wait", "1"]).status.code(), Some(124));
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(124));
}

#[test]
fn run_starts_in_the_current_folder_of_the_workspace_above() {
    let scratch = Scratch::new();
    let script =
        r#"mkdir -p .git a/b; cd a/b; "$STOCKADE" run -c 'touch ../../top; echo ${PWD##*/}'; ls ../../top"#;
    assert_eq!(scratch.shell(script), "b\n../../top\n");
}

#[test]
fn a_repeated_key_replays_the_job() {
    let scratch = Scratch::new();
    for _ in 0..2 {
        let output = scratch.run(&["run", "--key", "k", "-c", "echo once | tee -a runs; exit 3"]);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"once\n"[..]));
    }
    assert_eq!(scratch.read("workspace/runs"), "once\n");
}

#[test]
fn a_detached_job_can_be_listed_followed_and_waited_for() {
    let scratch = Scratch::new();
    scratch.gate("gate");
    assert_eq!(
        scratch.run(&["run", "--detach", "-c", "echo one; read <gate; echo two; exit 7"]).stdout,
        b"1\n"
    );
    assert_contains(&scratch.run(&["ps"]).stdout, "1    running");

    let mut follower = scratch.stockade(&["logs", "1", "-f"]).stdout(Stdio::piped()).spawn().unwrap();
    follower.stdout.as_mut().unwrap().read_exact(&mut [0; 4]).unwrap();
    scratch.open_gate("gate");
    assert_eq!(follower.wait_with_output().unwrap().stdout, b"two\n");
    assert_eq!(scratch.run(&["wait", "1"]).status.code(), Some(7));
}

#[test]
fn stop_all_does_not_pass_over_jobs_for_want_of_descriptors() {
    let scratch = Scratch::new();
    (0..12).for_each(|_| _ = scratch.start("echo begun; sleep 600"));
    let script = r#"(ulimit -Sn 20; "$STOCKADE" stop --all >/dev/null 2>&1); echo $?; "$STOCKADE" stop --all >/dev/null"#;
    assert_eq!(scratch.shell(script), "125\n");
}

#[test]
fn stop_all_ends_this_sessions_jobs_only() {
    let scratch = Scratch::new();
    for session in ["default", "default", "other"] {
        scratch.run(&["run", "--session", session, "--detach", "--", "sleep", "600"]);
    }
    assert!(scratch.run(&["stop", "--all"]).status.success());
    let statuses = |session| {
        let listed: Value =
            serde_json::from_slice(&scratch.run(&["ps", "--json", "--session", session]).stdout).unwrap();
        listed["jobs"].as_array().unwrap().iter().map(|job| job["status"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(statuses("default"), ["canceled", "canceled"]);
    assert_eq!(statuses("other"), ["running"]);
    assert_eq!(scratch.run(&["wait", "1"]).status.code(), Some(143));
}

#[test]
fn json_gives_runs_result_in_place_of_its_streams() {
    let output = Scratch::new().run(&["--json", "run", "-c", "echo out; echo err >&2; exit 3"]);
    assert_fields(
        &serde_json::from_slice(&output.stdout).unwrap(),
        json!({"exit_code": 3, "stdout": "out\n", "stderr": "err\n"}),
    );
    assert_eq!(output.status.code(), Some(3));
}

#[test]
fn ps_does_not_let_a_command_write_to_the_terminal() {
    let scratch = Scratch::new();
    scratch.exec(": '\u{1b}[2J\u{202e}'\n:");
    assert_contains(&scratch.run(&["ps"]).stdout, r": '\u{1b}[2J\u{202e}'\n:");
}

#[test]
fn a_reader_that_stalls_does_not_keep_signals_from_the_job() {
    let scratch = Scratch::new();
    let mut child = scratch.stockade(&["run", "--", "yes"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = child.stdout.take().unwrap();
    output.read_exact(&mut [0]).unwrap();
    rustix::process::kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(scratch.run(&["wait", "1"]).status.code(), Some(143));
    assert!(!child.wait().unwrap().success());
}

#[test]
fn nothing_that_was_cut_short_or_never_started_exits_with_zero() {
    let scratch = Scratch::new();
    let id = scratch.start("trap 'exit 0' TERM; echo begun; read");
    scratch.call("stop_command", json!({"job_id": id}));
    assert_eq!(scratch.run(&["wait", "1"]).status.code(), Some(143));
    assert_eq!(scratch.run(&["run", "--detach", "--", "no-such-program"]).status.code(), Some(127));
    assert_contains(&scratch.run(&["run", "-c", "sleep 600 &"]).stderr, "were ended with it");
}
