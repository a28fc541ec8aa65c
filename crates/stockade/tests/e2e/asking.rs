//! A denial tells a model how it can get what it lacks.

use serde_json::{Value, json};

use crate::support::*;

const WRITE: &str = "touch ../outside/file";

fn denials(scratch: &Scratch) -> [Value; 3] {
    [
        scratch.exec("getent hosts a.example"),
        scratch.exec(WRITE),
        scratch.call("write_file", json!({"path": scratch.path("outside/file"), "content": "x"})),
    ]
}

#[test]
fn it_says_to_ask_with_permissions_and_a_justification() {
    let scratch = Scratch::new();
    let paged = |job: &Value| scratch.call("read_output", json!({"job_id": job["job_id"]}));
    let all = denials(&scratch);
    for result in all.iter().chain([&paged(&all[0])]) {
        assert_contains(&result["text"], "in `permissions`");
        assert_contains(&result["text"], "a `justification`");
    }
}

#[test]
fn with_approvals_off_it_leaves_that_to_the_user() {
    let scratch = Scratch::new();
    scratch.configure("approvals = 'never'");
    for result in denials(&scratch) {
        assert_contains(&result["text"], "Only the user can grant that");
        assert!(!(&result["text"]).text().contains("`permissions`"), "{result}");
    }
}

#[test]
fn it_does_not_say_to_ask_for_a_write_in_read_only_mode() {
    let result = Scratch::new().call_with(&["--mode", "read-only"], "exec_command", json!({"cmd": WRITE}));
    assert_contains(&result["text"], "only the user can change the mode");
    assert!(!(&result["text"]).text().contains("`permissions`"), "{result}");
}
