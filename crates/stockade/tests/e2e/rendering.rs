//! Output as a terminal would have shown it, and searching it.

use serde_json::json;

use crate::support::*;

#[test]
fn a_failure_in_the_middle_is_kept_with_its_cursor() {
    let scratch = Scratch::new();
    let stdout = scratch.stdout(r"seq -f 'compiling unit %g' 50000; printf '\e[31merror\e[0m: it broke\n'; seq -f 'compiling unit %g' 50000");
    let line = stdout.lines().find(|line| line.ends_with("] error: it broke")).unwrap();
    let cursor = line.strip_prefix("[cursor=").unwrap().split(']').next().unwrap();
    let page = scratch.call("read_output", json!({"job_id": 1, "cursor": cursor}));
    assert!((&page["stdout"]).text().starts_with("\u{1b}[31merror\u{1b}[0m: it broke\ncompiling unit 1\n"));
    assert!(stdout.len() <= 8192 && stdout.ends_with("unit 50000\n"));
}

#[test]
fn thousands_of_failures_leave_room_for_the_tail() {
    let stdout = Scratch::new().stdout("seq -f 'error: number %g' 20000; echo summary");
    assert!(
        stdout.len() <= 8192
            && stdout.contains("grep finds the rest")
            && stdout.ends_with("20000\nsummary\n"),
        "{stdout}"
    );
}

#[test]
fn progress_shows_its_last_frame_and_repeats_are_folded() {
    let scratch = Scratch::new();
    for tty in [false, true] {
        let exec = |script| scratch.call("exec_command", json!({"cmd": script, "tty": tty}));
        let frames = exec(r"for n in $(seq 5000); do printf '\r\e[32m%d/5000\e[0m' $n; done; echo");
        assert_fields(&frames, json!({"stdout": "5000/5000\n", "omitted_bytes": null}));
        let repeats = exec("yes same | head -5000; echo a; echo a");
        assert_eq!(repeats["stdout"], "same\n[the line above appears 5000 times in a row]\na\na\n");
    }
    let page = scratch.call("read_output", json!({"job_id": 2, "max_output_tokens": 16_384}));
    assert_eq!(page["stdout"], "same\n".repeat(5000) + "a\na\n");
}

#[test]
fn an_escape_sequence_that_is_still_arriving_is_held_back() {
    let scratch = Scratch::new();
    let first = scratch.call(
        "exec_command",
        json!({"cmd": r"printf 'a\e[3'; read; echo 1mb", "background": true, "wait_for": "a"}),
    );
    assert_eq!(first["stdout"], "a");
    assert_eq!(scratch.call("write_stdin", json!({"job_id": 1, "eof": true}))["stdout"], "b\n");
}

#[test]
fn binary_output_is_summarised_and_the_text_around_it_is_kept() {
    let scratch = Scratch::new();
    let data = "python3 -c 'import random, sys; random.seed(1); sys.stdout.buffer.write(random.randbytes(20000) + bytes(1))'";
    let result = scratch.exec(&format!("echo before; {data}; echo after"));
    assert_fields(
        &result,
        json!({"stdout": "before\n[binary output: 20001 bytes at cursor=7]\nafter\n", "omitted_bytes": 20_001}),
    );
    assert_eq!(scratch.run(&["logs", "1"]).stdout.len(), 20_014);
    assert_eq!(scratch.stdout(r"printf 'a\0b\n'"), "a␀b\n");
}

#[test]
fn one_endless_line_gives_a_bounded_result() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstored_output = '8MiB'");
    let result = scratch.exec("printf START; yes abcdefghi | tr -d '\\n' | head -c 50000000; printf END");
    let stdout = (&result["stdout"]).text();
    let [head, _, tail] = stdout.lines().collect::<Vec<_>>()[..] else { panic!("{stdout}") };
    assert!(stdout.len() <= 8192 && head.starts_with("STARTabc") && tail.ends_with("END"));
    assert_eq!(result["omitted_bytes"], 50_000_008 - head.len() - tail.len());
    assert_contains(&result["text"], "are not stored");
}

#[test]
fn grep_pages_through_the_matching_lines() {
    let scratch = Scratch::new();
    scratch.exec("seq 300000; echo 7777 >&2");
    let grep = |cursor| {
        scratch.call(
            "read_output",
            json!({"job_id": 1, "grep": "^7{4,}$", "cursor": cursor, "max_output_tokens": 6}),
        )
    };
    let first = grep(json!(0));
    assert_fields(&first, json!({"stdout": "[cursor=37773] 7777\n", "has_more": true}));
    assert_contains(&first["text"], "matches with stream=stderr");
    assert_fields(
        &grep(first["next_cursor"].clone()),
        json!({"stdout": "[cursor=455550] 77777\n", "has_more": false}),
    );
    assert_contains(
        &scratch.call("read_output", json!({"job_id": 1, "grep": "absent"}))["text"],
        "No line of stdout matches",
    );
}

#[test]
fn a_noisy_log_does_not_crowd_out_the_real_failure() {
    let noise = "seq -f '12:00:%g ERROR retrying' 5000";
    let stdout =
        Scratch::new().stdout(&format!(r"{noise}; printf '1/2\r2/2\ra.c:3: error: real\n'; {noise}"));
    assert_contains(&stdout, "] a.c:3: error: real\n");
}

#[test]
fn a_message_right_after_binary_data_is_kept() {
    let stdout = Scratch::new().stdout(r"head -c 5000 /dev/zero; printf '\e[31merror: café\e[0m\n'");
    assert_eq!(stdout, "[binary output: 5000 bytes at cursor=0]\nerror: café\n");
}

#[test]
fn grep_comes_back_to_a_line_that_was_unfinished() {
    let scratch = Scratch::new();
    let id = scratch.start(r"printf 'ok\nerr'; read; echo or");
    let cursor = scratch.call("read_output", json!({"job_id": id, "grep": "error"}))["next_cursor"].take();
    scratch.call("write_stdin", json!({"job_id": id, "eof": true}));
    assert_eq!(
        scratch.call("read_output", json!({"job_id": id, "grep": "error", "cursor": cursor}))["stdout"],
        "[cursor=3] error\n"
    );
}
