//! What no result can carry is in the diagnostic log, and no command can reach that.

use std::fs;
use std::os::unix::process::CommandExt;

use serde_json::{Value, json};

use crate::support::*;

fn lines(scratch: &Scratch) -> Vec<Value> {
    scratch.read("state/diagnostics.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn status_names_the_log_and_ordinary_work_leaves_it_empty() {
    let scratch = Scratch::new();
    let log = scratch.path("state/diagnostics.jsonl");
    assert_contains(&scratch.run(&["status"]).stdout, &format!("diagnostic log: {}\n", log.display()));
    // The second finds the gate running.
    for job in 1..=2 {
        scratch.exec_allowing("net:localhost:1", "echo a | cat; exit 3");
        scratch.await_supervisor(job);
    }
    assert!(!log.exists(), "{:?}", lines(&scratch));
}

#[test]
fn a_background_process_that_cannot_start_says_why() {
    let scratch = Scratch::new();
    scratch.run(&["ps"]);
    for name in ["stockade-keeper", "stockade-engine"] {
        let mut daemon = scratch.command(binary());
        daemon.arg0(name).arg(scratch.state()).args(["/w", "no/name"]);
        // It has logged by the time that it closes its output.
        daemon.args((name == "stockade-keeper").then_some("lineage")).output().unwrap();
        let line = lines(&scratch).pop().unwrap();
        assert_fields(&line, json!({"version": 1, "process": name, "workspace": "/w"}));
        assert_contains(&line["message"], "is not a session name");
    }
}

#[test]
fn a_supervisors_failure_is_logged_without_the_command_and_no_job_holds_the_log() {
    let scratch = Scratch::new();
    scratch.run(&["ps"]);
    fs::create_dir(scratch.path("state/audit.jsonl")).unwrap();
    let id = scratch.start("echo hunter2; sleep 600");
    let line = lines(&scratch).pop().unwrap();
    assert_fields(
        &line,
        json!({"process": "stockade-job", "pid": scratch.supervisor(id), "session": "default"}),
    );
    assert_contains(&line["message"], "audit.jsonl");
    assert!(!scratch.read("state/diagnostics.jsonl").contains("hunter2"));

    let seen = scratch.exec("ls -l /proc/[0-9]*/fd/; cat ../state/diagnostics.jsonl");
    assert_contains(&seen["stdout"], "pipe:");
    assert!(seen["status"] == "failed" && !(&seen["stdout"]).text().contains("diagnostics"), "{seen}");
}

#[test]
fn an_unconfined_job_does_not_run_without_its_audit_line_and_a_confined_one_says_so() {
    let scratch = Scratch::new();
    scratch.run(&["ps"]);
    fs::create_dir(scratch.path("state/audit.jsonl")).unwrap();
    let request = json!({"cmd": "touch ran", "key": "k"});
    let unconfined = || scratch.call_with(&["--mode", "full-access"], "exec_command", request.clone());
    assert_refused(&unconfined(), "state_unavailable", "audit.jsonl");
    assert!(!scratch.path("workspace/ran").exists());
    assert_eq!(scratch.call("list_commands", json!({}))["jobs"], json!([]));

    let confined = scratch.exec("true");
    assert_fields(&confined, json!({"status": "completed"}));
    assert_contains(&confined["text"], "The audit log lacks this job's start");
    assert_contains(&confined["text"], "The audit log lacks this job's outcome");

    let asking = json!({"cmd": "true", "permissions": ["write:../outside"], "justification": "j"});
    assert_refused(&scratch.call("exec_command", asking), "state_unavailable", "audit.jsonl");
    assert_contains(&scratch.run(&["approvals"]).stdout, "Nothing waits");

    fs::remove_dir(scratch.path("state/audit.jsonl")).unwrap();
    assert_fields(&unconfined(), json!({"status": "completed"}));
}

#[test]
fn an_audit_line_that_was_cut_short_does_not_hide_the_next() {
    let scratch = Scratch::new();
    scratch.run(&["ps"]);
    scratch.write("state/audit.jsonl", r#"{"version":1,"time":"20"#);
    scratch.exec("true");
    assert_contains(&scratch.run(&["audit"]).stdout, r#""event":"request""#);
}
