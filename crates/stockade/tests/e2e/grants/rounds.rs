//! `stockade allow --denied -- COMMAND`. Each name is looked up only before it is allowed, so no lookup leaves
//! the sandbox. The gate's own tests have servers to reach.

use std::process::{Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// Counts its runs in `$run`.
const COUNT: &str = "echo >>runs; run=$(wc -l <runs)";
const INSTALL: &str = "case $run in 1) getent hosts index.example.;; 2) getent hosts files.example.;; \
    *) echo installed;; esac";

fn run_and_save(scratch: &Scratch, flags: &[&str], script: &str) -> Output {
    scratch.run(&[&["allow", "--denied"], flags, &["-c", &format!("{COUNT}; {script}")]].concat())
}

fn runs(scratch: &Scratch) -> usize {
    scratch.read("workspace/runs").lines().count()
}

/// The command that `run` suggests.
fn hint(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let found = stderr.lines().find_map(|line| line.split_once("from now on: "));
    found.unwrap_or_else(|| panic!("{stderr}")).1.into()
}

#[test]
fn each_host_of_an_install_is_saved_in_turn() {
    let scratch = Scratch::new();
    let output = scratch.run(&["allow", "--denied", "--", "sh", "-c", &format!("{COUNT}; {INSTALL}")]);
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"installed\n"[..]), "{output:?}");
    assert_contains(&output.stderr, "saved net:files.example, for the workspace");
    assert_eq!(saved(&scratch), ["net:index.example", "net:files.example"]);
    let audit = String::from_utf8(scratch.run(&["audit"]).stdout).unwrap();
    assert_eq!(audit.matches("grant_saved").count(), 2);
}

#[test]
fn it_stops_at_the_limit_and_saves_for_the_scope_that_is_named() {
    let scratch = Scratch::new();
    let output = run_and_save(&scratch, &["--for", "session"], "getent hosts h$run.example.; exit 1$run");
    assert_eq!((output.status.code(), runs(&scratch)), (Some(15), 5));
    assert_contains(&output.stderr, "stockade allow 'net:h5.example' --for session");
    assert_eq!(names(&allow(&scratch, &["--for", "session"])["grants"]).len(), 4);
    assert_fields(&allow(&scratch, &["--for", "workspace"]), json!({"grants": []}));
}

#[test]
fn nothing_is_saved_or_repeated_for_a_success_a_guess_a_forbidden_host_or_an_earlier_job() {
    for (script, code, said) in [
        ("getent hosts telemetry.example.; true", 0, "stockade allow 'net:telemetry.example'"),
        (TOUCH, 1, "Only the job's output"),
        ("getent hosts forbidden.example. || echo refused >&2; exit 3", 3, "refused"),
    ] {
        let scratch = Scratch::new();
        scratch.configure("deny = ['net:forbidden.example']");
        scratch.exec("getent hosts earlier.example.");
        let output = run_and_save(&scratch, &[], script);
        assert_eq!((output.status.code(), runs(&scratch), saved(&scratch)), (Some(code), 1, vec![]));
        assert_contains(&output.stderr, said);
    }
}

/// Its second run is denied a host too, waits, and takes its time to fail once it is interrupted.
fn write_slow_install(scratch: &Scratch) {
    let script = "getent hosts h$run.example.; [ $run = 2 ] || exit 1
        trap 'sleep 1.5; exit 7' INT; touch waiting; echo waiting; while :; do sleep 0.1; done";
    scratch.write("workspace/install", format!("{COUNT}; {script}"));
}

#[test]
fn a_signal_ends_the_rounds_even_if_the_command_catches_it() {
    let scratch = Scratch::new();
    write_slow_install(&scratch);
    let mut command = scratch.stockade(&["allow", "--denied", "--", "sh", "install"]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    await_found("the second run", || scratch.path("workspace/waiting").exists().then_some(()));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!((child.wait().unwrap().code(), runs(&scratch)), (Some(7), 2));
    assert_eq!(saved(&scratch), ["net:h1.example"]);
}

#[test]
fn so_does_ctrl_c_on_a_terminal() {
    let scratch = Scratch::new();
    write_slow_install(&scratch);
    let tmux = Tmux::start(&scratch);
    tmux.enter("$STOCKADE allow --denied -- sh install; echo code=$?");
    tmux.await_text("waiting");
    tmux.press("C-c");
    tmux.await_text("code=7");
    assert_eq!((runs(&scratch), saved(&scratch)), (2, vec!["net:h1.example".into()]));
}

#[test]
fn a_command_needs_denied_and_nothing_else_to_save_or_forget() {
    let scratch = Scratch::new();
    for flags in [&[][..], &["--forget"], &["--denied", "net:a.example"]] {
        for command in [["--", "true"], ["-c", "true"]] {
            assert_eq!(scratch.run(&[&["allow"], flags, &command].concat()).status.code(), Some(125));
        }
    }
}

#[test]
fn the_hint_of_run_can_be_pasted() {
    let scratch = Scratch::new();
    let script = r#"test -e tried && echo "$0" || { touch tried; getent hosts index.example.; }"#;
    let word = "it's $HOME! `id` *";
    let hint = hint(&scratch.run(&["--session", "other", "run", "--", "sh", "-c", script, word]));
    assert!(hint.starts_with("stockade allow --denied --session other -- sh -c "), "{hint}");
    assert_eq!(scratch.shell(&hint.replacen("stockade", "$STOCKADE", 1)).trim_end(), word);
}

#[test]
fn the_hint_leaves_out_a_command_that_cannot_be_shown_or_would_save_nothing() {
    let scratch = Scratch::new();
    let hint_for = |rest: &str| {
        let mut run = scratch.stockade(&["run", "-c", &format!("getent hosts index.example.{rest}")]);
        hint(&run.env("INDEX_TOKEN", "k3Jx9'Qm2Zp7Lw4Rt8Vb").output().unwrap())
    };
    assert_eq!(hint_for(""), "stockade allow --denied -c 'getent hosts index.example.'");
    let long = format!(" # {}", "a".repeat(200));
    for rest in [&long, " # k3Jx9'Qm2Zp7Lw4Rt8Vb", " # https://me:pw@index.example/", " # \x1b[2J", "; true"]
    {
        assert_eq!(hint_for(rest), "stockade allow --denied", "{rest}");
    }
}
