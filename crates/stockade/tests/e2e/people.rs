//! `run` and `attach` on a real terminal.

use serde_json::json;

use crate::support::*;

#[test]
fn run_gives_the_command_a_terminal_of_its_own_that_follows_ours() {
    let scratch = Scratch::new();
    let tmux = Tmux::start(&scratch);
    let script = r#"echo "$(stty size) $TERM ${NO_COLOR-colour}"; read a; echo got-$a; until [ "$(stty size)" = "20 70" ]; do :; done; exit 3"#;
    scratch.write("workspace/script", script);
    tmux.enter("before=$(stty -g); TERM=mine $STOCKADE run -- bash script; echo code=$?; [ $before = $(stty -g) ] && echo re-$((1))");
    tmux.await_text("30 100 mine colour");
    tmux.enter("typed");
    tmux.await_text("typed\ngot-typed");
    tmux.command(&["resize-window", "-x", "70", "-y", "20"]);
    tmux.await_text("code=3\nre-1");
}

#[test]
fn run_keeps_redirected_streams_off_the_terminal() {
    let scratch = Scratch::new();
    let tmux = Tmux::start(&scratch);
    scratch.write(
        "workspace/which",
        "for n in 0 1 2; do [ -t $n ] && on=$on$n; done; echo out:$on; echo err:$on >&2",
    );
    tmux.enter("echo | $STOCKADE run -- sh which 2>err; $STOCKADE run -- sh which >out; echo over-$?");
    tmux.await_text("out:1\nerr:02\nover-0");
    assert_eq!([scratch.read("workspace/out"), scratch.read("workspace/err")], ["out:02\n", "err:1\n"]);
}

#[test]
fn run_takes_ctrl_c_and_ctrl_z_as_the_program_would() {
    for redirection in ["", " | cat"] {
        let scratch = Scratch::new();
        let tmux = Tmux::start(&scratch);
        scratch.write("workspace/wait.py", "import signal\nsignal.signal(signal.SIGCONT, lambda *_: print('resumed', flush=True))\n\
            signal.signal(signal.SIGINT, lambda *_: exit(9))\nprint('begun', flush=True)\nwhile True: signal.pause()");
        tmux.enter(&format!("$STOCKADE run -- python3 wait.py{redirection}"));
        tmux.await_text("begun");
        tmux.press("C-z");
        tmux.await_text("Stopped");
        tmux.enter("fg");
        tmux.await_text("resumed");
        tmux.press("C-c");
        assert_eq!(scratch.run(&["wait", "1"]).status.code(), Some(9));
    }
}

#[test]
fn run_is_enough_of_a_terminal_for_vim() {
    let scratch = Scratch::new();
    let tmux = Tmux::start(&scratch);
    tmux.enter("$STOCKADE run -- vim -u NONE -N note; echo code=$?");
    tmux.await_text("~\n~\n");
    tmux.enter("ihello\x1b:wq");
    tmux.await_text("code=0");
    assert_eq!(scratch.read("workspace/note"), "hello\n");
}

#[test]
fn a_person_types_a_password_that_is_neither_stored_nor_shown() {
    let scratch = Scratch::new();
    let script = "read -sp 'Password: ' word; echo; echo length ${#word} at $(stty size); read; stty size";
    assert_fields(
        &scratch.call("exec_command", json!({"cmd": script, "tty": true})),
        json!({"waiting_for_input": true}),
    );

    let tmux = Tmux::start(&scratch);
    tmux.enter("$STOCKADE attach 1; echo code=$?");
    tmux.await_text("Password:");
    assert_refused(
        &scratch.call("write_stdin", json!({"job_id": 1, "chars": "x"})),
        "not_permitted",
        "a person",
    );
    tmux.enter("hunter2");
    assert!(!tmux.await_text("length 7 at 30 100").contains("hunter2"));
    tmux.press("C-]");
    tmux.await_text("detached; job 1 runs on\ncode=0");

    let result = scratch.call("write_stdin", json!({"job_id": 1, "chars": "\n"}));
    assert_fields(&result, json!({"status": "completed", "stdout": "\nlength 7 at 30 100\n\n40 120\n"}));
    assert_eq!(scratch.shell("grep -rl hunter2 ../state; true"), "");
}

#[test]
fn attach_follows_a_resize_and_ends_as_the_job_does() {
    let scratch = Scratch::new();
    let script = r#"echo begun; until [ "$(stty size)" = "20 70" ]; do :; done; echo last words; exit 3"#;
    scratch.run(&["run", "--detach", "--tty", "-c", script]);
    let tmux = Tmux::start(&scratch);
    tmux.enter("$STOCKADE attach 1; echo code=$?");
    tmux.await_text("begun");
    tmux.command(&["resize-window", "-x", "70", "-y", "20"]);
    tmux.await_text("last words\ncode=3");
}

#[test]
fn attach_says_why_it_cannot() {
    let scratch = Scratch::new();
    scratch.run(&["run", "--detach", "--", "cat"]);
    scratch.run(&["run", "--detach", "--tty", "--", "cat"]);
    scratch.run(&["run", "--", "true"]);
    for (id, cause) in [("1", "has no terminal"), ("2", "needs a terminal"), ("3", "has ended")] {
        assert_contains(&scratch.run(&["attach", id]).stderr, cause);
    }
}

#[test]
fn run_can_finish_in_the_background() {
    let scratch = Scratch::new();
    scratch.gate("gate");
    let tmux = Tmux::start(&scratch);
    tmux.enter("$STOCKADE run -c 'echo begun-$?; read <gate; echo over-$?'");
    tmux.await_text("begun-0");
    tmux.press("C-z");
    tmux.await_text("Stopped");
    tmux.enter("bg");
    scratch.open_gate("gate");
    tmux.await_text("over-0");
}
