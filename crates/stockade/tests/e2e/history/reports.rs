//! Whose change is whose, and what a report says that it does not know.

use serde_json::{Value, json};

use super::history;
use crate::support::*;

#[test]
fn a_result_lists_what_changed_within_bounds() {
    for mode in ["workspace", "full-access"] {
        let scratch = Scratch::new();
        let exec = |script| scratch.call_with(&["--mode", mode], "exec_command", json!({"cmd": script}));
        scratch.shell("echo 1 | tee a b same >c");
        let result =
            exec("echo 2 >a; rm b; chmod +x c; echo 1 >same; touch new gone; rm gone; git init -q; exit 3");
        assert_fields(
            &result["changes"],
            json!({"added": ["new"], "modified": ["a", "c"], "deleted": ["b"]}),
        );
        assert_contains(&result["text"], "Changed (change_id=1): added new; modified a, c; deleted b");
        assert_fields(&exec("cat a"), json!({"changes": null, "change_id": null}));
        let many = exec("mkdir d; cd d; seq 3000 | xargs touch");
        assert_eq!(
            (many["changes"]["added"].as_array().unwrap().len(), &many["changes"]["counts"]["added"]),
            (50, &json!(3000))
        );
        assert!((&many["text"]).text().len() < 300);
    }
}

#[test]
fn what_happens_between_calls_is_no_calls() {
    let scratch = Scratch::new();
    scratch.exec("true");
    scratch.write("workspace/mine", "");
    assert_fields(&scratch.exec("true"), json!({"changes": null}));
    assert_eq!(history(&scratch), [] as [Value; 0]);
}

#[test]
fn a_long_job_is_not_credited_with_other_calls_edits() {
    let scratch = Scratch::new();
    let mut server = Server::start(&scratch);
    scratch.gate("gate");
    let waiting = server.call_until("exec_command", json!({"cmd": "echo up; read <gate; touch own"}), "up");
    assert_eq!(
        scratch.call_with(&["--session", "b"], "exec_command", json!({"cmd": "touch other"}))["changes"]["added"],
        json!(["other"])
    );
    scratch.call("write_file", json!({"path": "d/tool", "content": "x"}));
    scratch.open_gate("gate");
    let result =
        server.receive_where(|message| message["id"] == waiting)["result"]["structuredContent"].take();
    assert_fields(&result["changes"], json!({"added": ["own"], "modified": [], "folders": []}));
}

#[test]
fn what_a_job_does_while_no_call_waits_can_still_be_undone() {
    let scratch = Scratch::new();
    scratch.write("workspace/notes", "precious");
    scratch.gate("gate");
    let job = scratch.start("echo up; read <gate; rm notes");
    scratch.open_gate("gate");
    scratch.await_supervisor(job);
    let result = scratch.call("write_stdin", json!({"job_id": job}));
    assert_fields(&result, json!({"changes": null}));
    assert_contains(&result["text"], "by it or by someone else: change 1.");
    assert_fields(&history(&scratch)[0], json!({"between_calls": true, "deleted": ["notes"]}));
    assert_refused(&scratch.call("undo_changes", json!({})), "not_found", "");
    scratch.run(&["undo", "1"]);
    assert_eq!(scratch.read("workspace/notes"), "precious");
}

#[test]
fn input_a_run_and_a_repeated_key_have_their_changes() {
    let scratch = Scratch::new();
    let job = scratch.start("echo up; read name; touch $name");
    let typed =
        scratch.call("write_stdin", json!({"job_id": job, "chars": "typed\n", "wait_mode": "completion"}));
    assert_eq!(typed["changes"]["added"], json!(["typed"]));
    assert_eq!(scratch.run(&["run", "--", "touch", "ran"]).stderr, b"");
    assert_eq!(history(&scratch)[1]["added"], json!(["ran"]));
    for _ in 0..2 {
        assert_fields(
            &scratch.call("exec_command", json!({"cmd": "touch keyed", "key": "k"})),
            json!({"change_id": 3}),
        );
    }
}

#[test]
fn a_caller_that_is_killed_leaves_its_change_and_a_killed_tracker_is_admitted() {
    let scratch = Scratch::new();
    scratch.gate("gate");
    let mut server = Server::start(&scratch);
    let id = server.call_until("exec_command", json!({"cmd": "touch a; echo up; read <gate"}), "up");
    scratch.kill(scratch.tracker());
    scratch.open_gate("gate");
    assert_contains(
        &server.receive_where(|message| message["id"] == id)["result"]["content"][0]["text"],
        "UNKNOWN",
    );
    server.call_until("exec_command", json!({"cmd": "rm a; echo up; read <gate"}), "up");
    server.kill_process_group();
    assert_eq!(history(&scratch)[0]["deleted"], json!(["a"]));
}

#[test]
fn large_files_and_ignored_folders_are_not_copied_and_are_named() {
    let scratch = Scratch::new();
    scratch.shell("truncate -s 5G big; mkdir -p node_modules/p built; echo canary | tee built/f >node_modules/p/f; echo built >.gitignore");
    let result = scratch.exec("echo 1 >>big; rm -r node_modules built/f; touch small");
    assert_fields(
        &result,
        json!({"not_covered": ["big (over 32 MiB)", "built (an ignored folder)", "node_modules (an ignored folder)"]}),
    );
    assert_eq!(scratch.shell("grep -rl canary ../state; du -sm ../state | cut -f1"), "1\n");
    assert_contains(&scratch.call("undo_changes", json!({}))["text"], "Not covered by undo: big");
    assert_eq!(scratch.shell("ls"), "big\nbuilt\nheld\n");
}

#[test]
fn with_too_few_watches_the_report_is_still_right() {
    let scratch = Scratch::new();
    // The limit is that of a user namespace of the test's own.
    let script = r#"mkdir -p d{1..600}; unshare -Ur bash -c 'echo 5 >/proc/sys/user/max_inotify_watches
        for i in 1 600; do "$STOCKADE" --mode full-access call exec_command "{\"cmd\": \"touch d$i/f\"}"; done'"#;
    let printed = scratch.shell(script);
    assert_contains(&printed, r#""added":["d1/f"]"#);
    assert_contains(&printed, r#""added":["d600/f"]"#);
}

#[test]
fn tracking_can_be_turned_off_and_not_by_the_workspace() {
    let scratch = Scratch::new();
    scratch.configure("track_changes = false");
    scratch.write("workspace/f", "canary");
    assert_fields(&scratch.exec("touch a"), json!({"changes": null}));
    let edited = scratch.call("edit_file", json!({"path": "f", "old": "canary", "new": "bird"}));
    assert_fields(&edited, json!({"status": "completed", "change_id": null}));
    assert_eq!(scratch.shell("grep -rl canary ../state; find ../state -name snapshot"), "");
    assert_refused(&scratch.call("undo_changes", json!({})), "not_permitted", "track_changes");
    scratch.configure("");
    scratch.write("workspace/stockade.toml", "track_changes = false");
    assert_fields(&scratch.exec("touch b"), json!({"change_id": 1}));
}

#[test]
fn old_changes_are_pruned_with_their_copies_and_the_latest_stays() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstate = \"1MiB\"");
    (0..6).for_each(|_| drop(scratch.exec("head -c 600000 /dev/urandom >f; cksum <f >>/tmp/sums")));
    scratch.run(&["gc"]);
    assert_refused(&scratch.call("undo_changes", json!({"change_id": 1})), "not_found", "pruned");
    assert_eq!(scratch.shell("find ../state -path '*/blobs/*' -size +100k | wc -l"), "2\n");
    scratch.call("undo_changes", json!({}));
    assert_eq!(scratch.stdout("cksum <f"), scratch.stdout("sed -n 5p /tmp/sums"));
}

#[test]
fn a_folder_that_a_tool_touches_at_every_run_is_named_once_and_again_when_it_goes() {
    let scratch = Scratch::new();
    scratch.shell("mkdir .venv");
    let gap = json!({"not_covered": [".venv (an ignored folder)"]});
    assert_fields(&scratch.exec("touch .venv/.lock"), gap.clone());
    assert_fields(
        &scratch.exec("touch .venv/.lock; echo $UV_LINK_MODE"),
        json!({"not_covered": null, "stdout": "copy\n"}),
    );
    assert_fields(&scratch.exec("rm -r .venv"), gap);
}
