//! One call that comes back when something has happened.

use serde_json::json;

use crate::support::*;

#[test]
fn wait_for_returns_when_the_pattern_comes_in_pieces() {
    let scratch = Scratch::new();
    let script =
        r"printf 'RE\e[1m' >&2; sleep 0.2; printf 'AD' >&2; sleep 0.2; echo 'Y on 80' >&2; sleep 600";
    let result = scratch
        .call("exec_command", json!({"cmd": script, "wait_for": r"^READY on \d+$", "background": true}));
    assert_fields(&result, json!({"status": "running", "matched": true, "stderr": "READY on 80\n"}));
}

#[test]
fn wait_for_sees_what_was_printed_earlier_and_a_cursor_looks_past_it() {
    let scratch = Scratch::new();
    let id = scratch.start("echo READY; read; echo READY again; sleep 600");
    let earlier = scratch.call("write_stdin", json!({"job_id": id, "wait_for": "READY"}));
    assert_fields(&earlier, json!({"matched": true}));
    assert_contains(&earlier["text"], "read_output with stream=stdout cursor=6");

    let later = |ms| {
        scratch
            .call("read_output", json!({"job_id": id, "cursor": 6, "wait_for": "READY", "yield_time_ms": ms}))
    };
    assert_fields(&later(1), json!({"status": "running", "matched": false}));
    let answered = scratch.call("write_stdin", json!({"job_id": id, "chars": "\n", "wait_for": "READY"}));
    assert_fields(&answered, json!({"matched": true, "stdout": "READY again\n"}));
    assert_fields(&later(45_000), json!({"matched": true, "stdout": "READY again\n"}));
}

#[test]
fn a_wait_on_output_that_cannot_be_read_says_so() {
    let scratch = Scratch::new();
    let id = scratch.start("echo READY; read");
    std::os::unix::fs::symlink("stdout.0", scratch.job_folder(id).join("stderr.9")).unwrap();
    let result = scratch.call("write_stdin", json!({"job_id": id, "wait_for": "READY"}));
    assert_fields(&result, json!({"status": "running", "matched": false}));
    assert_contains(&result["text"], "The wait ended early, since the output cannot be read");
}

#[test]
fn any_wait_ends_with_the_job() {
    let scratch = Scratch::new();
    for (name, value) in
        [("wait_for", json!("READY")), ("wait_for_port", json!(8000)), ("wait_mode", json!("output"))]
    {
        let result =
            scratch.call("exec_command", json!({"cmd": "exit 3", name: value, "yield_time_ms": 600_000}));
        assert_fields(&result, json!({"status": "failed", "exit_code": 3}));
        assert_ne!(result["matched"], true);
    }
    assert_fields(
        &scratch.call("exec_command", json!({"cmd": "seq 900000", "wait_for": "^900000$"})),
        json!({"matched": true}),
    );
}

#[test]
fn a_prompt_does_not_end_a_wait_for_something_else() {
    let scratch = Scratch::new();
    let script = "(sleep 0.3; echo READY) & read";
    assert_fields(
        &scratch.call("exec_command", json!({"cmd": script, "tty": true, "wait_for": "READY"})),
        json!({"matched": true}),
    );
}

#[test]
fn a_dev_server_starts_and_is_fetched_from_in_two_calls() {
    for script in
        ["python3 -m http.server 8000 -b 127.0.0.1", "(sleep 0.3; python3 -m http.server 8000 -b ::) &"]
    {
        let scratch = Scratch::new();
        scratch.write("workspace/index.html", "served");
        let started =
            scratch.call("exec_command", json!({"cmd": script, "background": true, "wait_for_port": 8000}));
        assert_fields(&started, json!({"matched": true}));
        assert_eq!(scratch.stdout("curl -sS 127.0.0.1:8000"), "served");
    }
}

#[test]
fn waiting_for_a_port_uses_up_no_connection() {
    let scratch = Scratch::new();
    let once = "import socket; socket.create_server(('127.0.0.1', 8000)).accept()[0].send(b'only once')";
    scratch.call("exec_command", json!({"argv": ["python3", "-c", once], "wait_for_port": 8000}));
    assert_eq!(scratch.stdout("cat </dev/tcp/127.0.0.1/8000"), "only once");
}

#[test]
fn a_flood_does_not_keep_a_wait_from_its_time_limit() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstored_output = '8MiB'");
    let result =
        scratch.call("exec_command", json!({"argv": ["yes"], "wait_for": "never", "yield_time_ms": 300}));
    assert_fields(&result, json!({"status": "running", "matched": false}));
}

#[test]
fn a_bad_wait_is_refused_before_anything_starts_or_is_sent() {
    let scratch = Scratch::new();
    let id = scratch.start("echo begun; cat");
    for (name, value, cause) in [
        ("wait_for", json!("(unclosed"), "unclosed group"),
        ("wait_for", json!("(?=ahead)"), "look-around"),
        ("wait_for", json!("(x{999}){999}{999}"), "size limit"),
        ("wait_for_port", json!(65_536), "from 1 to 65535"),
        ("wait_for_port", json!(-1), "from 1 to 65535"),
    ] {
        assert_refused(
            &scratch.call("exec_command", json!({"cmd": "true", name: value})),
            "invalid_argument",
            cause,
        );
        assert_refused(
            &scratch.call("write_stdin", json!({"job_id": id, "chars": "sent", name: value})),
            "invalid_argument",
            cause,
        );
    }
    assert_refused(
        &scratch.call("read_output", json!({"job_id": id, "grep": "["})),
        "invalid_argument",
        "`grep`",
    );
    assert_fields(&scratch.call("write_stdin", json!({"job_id": id, "eof": true})), json!({"stdout": null}));
    assert_eq!(scratch.exec("true")["job_id"], 2);
}

#[test]
fn only_a_real_echo_is_passed_over() {
    for (script, chars, pattern) in [
        ("read -sn1; echo Ready; sleep 600", "y", "Ready"),
        ("stty -echo; read word; echo got $word; sleep 600", "ping\n", "got ping"),
        ("cat", "ping\n", "ping"),
    ] {
        let scratch = Scratch::new();
        scratch.call("exec_command", json!({"cmd": script, "tty": true}));
        assert_fields(
            &scratch.call("write_stdin", json!({"job_id": 1, "chars": chars, "wait_for": pattern})),
            json!({"matched": true}),
        );
    }
}

#[test]
fn a_command_typed_ahead_does_not_match_either_of_its_echoes() {
    let scratch = Scratch::new();
    scratch.call("exec_command", json!({"cmd": "bash --norc -i", "tty": true}));
    scratch
        .call("write_stdin", json!({"job_id": 1, "chars": "echo begun; sleep 0.5\n", "wait_for": "begun"}));
    let result = scratch
        .call("write_stdin", json!({"job_id": 1, "chars": "sleep 0.3; echo BUILT\n", "wait_for": "BUILT"}));
    assert_contains(&result["stdout"], "\nBUILT\n");
}

#[test]
fn a_sequence_that_never_ends_hides_nothing_from_a_wait() {
    let result = Scratch::new()
        .call("exec_command", json!({"cmd": r"printf '\e]0;title\nREADY\n'", "wait_for": "READY"}));
    assert_fields(&result, json!({"matched": true}));
}

#[test]
fn a_listener_of_another_job_is_not_passed_off_as_this_ones() {
    let scratch = Scratch::new();
    let serve =
        || scratch.call("exec_command", json!({"cmd": "python3 -m http.server 8000", "wait_for_port": 8000}));
    assert_contains(&serve()["text"], "Port 8000 has a listener.");
    assert_contains(&serve()["text"], "NOT this job's");
}
