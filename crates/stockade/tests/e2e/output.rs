//! Results within their budget, and logs within their cap.

use serde_json::json;

use crate::support::*;

#[test]
fn a_long_result_has_its_status_first_both_ends_and_an_exact_count() {
    let scratch = Scratch::new();
    let result =
        scratch.exec("printf START; head -c 200000 /dev/zero | tr '\\0' x; echo; echo FAILED; exit 2");
    let (text, stdout) = ((&result["text"]).text(), (&result["stdout"]).text());
    assert!(text.starts_with("failed, exit 2") && stdout.len() <= 8192, "{text}");

    let [head, marker, tail] = stdout.splitn(3, '\n').collect::<Vec<_>>()[..] else { panic!("{stdout}") };
    assert!(head.starts_with("STARTx") && tail.ends_with("x\nFAILED\n"));
    let omitted = 200_013 - head.len() - tail.len();
    assert_eq!(result["omitted_bytes"], omitted);
    assert_eq!(
        marker,
        format!("[… {omitted} bytes omitted: read_output stream=stdout cursor={} …]", head.len())
    );
}

#[test]
fn both_streams_share_one_budget() {
    let scratch = Scratch::new();
    let lengths = |script| {
        let result = scratch.call("exec_command", json!({"cmd": script, "max_output_tokens": 250}));
        ["stdout", "stderr"].map(|stream| (&result[stream]).text().len())
    };
    let [out, err] = lengths("seq 100000; seq 100000 >&2");
    assert!(out > 400 && err > 400 && out + err <= 1000, "{out} {err}");
    let [out, err] = lengths("seq 100000; echo oops >&2");
    assert!(out > 900 && err == 5 && out + err <= 1000, "{out} {err}");
}

#[test]
fn pages_join_exactly_across_characters() {
    let scratch = Scratch::new();
    let expected = "a😀é€\n".repeat(40);
    scratch.call("exec_command", json!({"cmd": "cat >&2", "stdin": expected}));
    let mut server = Server::start(&scratch);
    let (mut joined, mut cursor) = (String::new(), json!(0));
    loop {
        let page = server.call(
            "read_output",
            json!({"job_id": 1, "stream": "stderr", "cursor": cursor, "max_output_tokens": 3}),
        );
        joined += &(&page["stderr"]).text();
        cursor = page["next_cursor"].clone();
        if page["has_more"] == false {
            break;
        }
    }
    assert_eq!(joined, expected);
}

#[test]
fn half_a_character_waits_for_its_other_half() {
    let scratch = Scratch::new();
    let id = scratch.start(r"printf 'a\xf0\x9f'; read; printf '\x98\x80'");
    assert_fields(
        &scratch.call("read_output", json!({"job_id": id})),
        json!({"stdout": "a", "next_cursor": 1, "has_more": false}),
    );
    assert_fields(&scratch.call("write_stdin", json!({"job_id": id, "eof": true})), json!({"stdout": "😀"}));
}

#[test]
fn invalid_bytes_are_text_in_results_and_raw_in_logs() {
    let scratch = Scratch::new();
    assert_eq!(scratch.stdout(r"printf 'caf\xe9 au lait\n'"), "caf\u{fffd} au lait\n");
    assert_eq!(scratch.run(&["logs", "1"]).stdout, b"caf\xe9 au lait\n");
}

#[test]
fn rotation_keeps_both_ends_and_a_cursor_in_the_gap_says_so() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstored_output = '1MiB'");
    let result = scratch.exec("seq 3000000");
    let stdout = (&result["stdout"]).text();
    assert!(stdout.starts_with("1\n2\n") && stdout.ends_with("\n3000000\n"), "{result}");

    let files = std::fs::read_dir(scratch.job_folder(1)).unwrap().flatten();
    let logs = files.filter(|file| file.file_name().to_string_lossy().starts_with("stdout"));
    assert!(logs.map(|log| log.metadata().unwrap().len()).sum::<u64>() <= 1 << 20);
    let page = scratch.call("read_output", json!({"job_id": 1, "cursor": 5_000_000}));
    assert_contains(&page["text"], "in a gap");
    assert!(page["next_cursor"].as_u64().unwrap() > 21_000_000);
    assert_contains(&scratch.run(&["logs", "1"]).stderr, "rotated out");
}

#[test]
fn the_output_limit_can_kill_instead() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstored_output = '1000B'\non_output_limit = 'kill'");
    assert_fields(&scratch.exec("yes"), json!({"status": "limit_exceeded", "limit": "output"}));
    assert_eq!(scratch.run(&["logs", "1"]).stdout.len(), 1000);
    assert_eq!(scratch.run(&["wait", "1"]).status.code(), Some(122));
    assert_fields(&scratch.exec("yes | head -c 1000"), json!({"status": "completed"}));
    assert_fields(&scratch.exec("yes | head -c 1001"), json!({"status": "limit_exceeded"}));
}

#[test]
fn a_flood_is_stored_exactly_and_gives_its_large_pipe_back() {
    let script = r#"
import fcntl, os, sys, time
size = lambda: fcntl.fcntl(1, fcntl.F_GETPIPE_SZ)
lines = 0
def pour(times, each):
    global lines
    for _ in range(times):
        os.write(1, b"".join(b"%099d\n" % n for n in range(lines, lines + each)))
        lines += each
for packets in (0, os.O_DIRECT):
    fcntl.fcntl(1, fcntl.F_SETFL, packets)
    while size() < 1 << 20:
        pour(1, 1000)
    pour(50, 1000)
    pour(5000, 1)
    while size() == 1 << 20:
        time.sleep(0.01)
print(lines, file=sys.stderr)
"#;
    let scratch = Scratch::new();
    let result = scratch.call("exec_command", json!({"argv": ["python3", "-c", script]}));
    assert_fields(&result, json!({"status": "completed"}));
    let lines: usize = (&result["stderr"]).text().trim().parse().unwrap();
    let expected: String = (0..lines).map(|n| format!("{n:099}\n")).collect();
    assert!(scratch.run(&["logs", "1"]).stdout == expected.as_bytes());
}

#[test]
fn the_limit_that_kills_is_exact_in_a_flood() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstored_output = '16MiB'\non_output_limit = 'kill'");
    assert_fields(&scratch.exec("yes"), json!({"status": "limit_exceeded", "limit": "output"}));
    assert_eq!(scratch.run(&["logs", "1"]).stdout.len(), 16 << 20);
}

#[test]
fn a_flood_that_fills_the_disk_has_every_lost_byte_counted() {
    let scratch = Scratch::new();
    let script = r#""$STOCKADE" call exec_command '{"cmd": "yes | head -c 20000000"}' | grep -o '[0-9]* bytes of output were lost' | head -1
        cat ../state/workspaces/*/sessions/default/jobs/1/stdout.* | wc -c"#;
    let output = scratch.on_small_disk("8m", script);
    let counts: Vec<u64> =
        String::from_utf8_lossy(&output.stdout).split_whitespace().flat_map(str::parse).collect();
    assert!(
        matches!(counts[..], [lost, stored] if stored > 6 << 20 && lost + stored == 20_000_000),
        "{output:?}"
    );
}

#[test]
fn a_flood_costs_the_supervisor_no_memory() {
    let scratch = Scratch::new();
    scratch.exec("yes | head -c 300M; sleep 600 &");
    let status = std::fs::read_to_string(format!("/proc/{}/status", scratch.supervisor(1))).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(peak.parse::<u64>().unwrap() < 32 << 10, "{peak} kB");
}
