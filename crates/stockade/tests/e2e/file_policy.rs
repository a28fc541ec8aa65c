//! The file tools have a command's view and a command's rights.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::*;

fn write(scratch: &Scratch, path: &str) -> Value {
    scratch.call("write_file", json!({"path": path, "content": "new"}))
}

#[test]
fn the_tools_share_the_sessions_tmp() {
    for scratch in [Scratch::new(), Scratch::under("/tmp")] {
        let path = scratch.stdout("f=$(mktemp); echo inside >$f; ln -s $f link; printf %s $f");
        for path in [&path, "link"] {
            assert_fields(&scratch.call("read_file", json!({"path": path})), json!({"content": "inside\n"}));
        }
        assert_refused(
            &scratch.call_with(&["--session", "other"], "read_file", json!({"path": path})),
            "not_found",
            "",
        );
        assert_fields(
            &write(&scratch, &path),
            json!({"not_covered": [format!("{path} (outside the workspace)")]}),
        );
        assert_eq!(scratch.stdout("cat link"), "new");
        assert!(!std::path::Path::new(&path).exists());
    }
}

#[test]
fn what_a_command_cannot_write_no_tool_can() {
    let scratch = Scratch::new();
    scratch.configure("deny = [\"write:fixed\"]");
    scratch.shell("git init -q; echo old | tee fixed locked >../outside/f; chmod 444 locked; ln -s ../outside/f link; touch stockade.toml");
    for path in [
        "../outside/f",
        "link",
        "fixed",
        "locked",
        ".git/config",
        ".git/hooks/pre-commit",
        "stockade.toml",
        "~/new",
    ] {
        assert_refused(&write(&scratch, path), "not_permitted", "");
    }
    assert_eq!(scratch.shell("cat fixed locked link"), "old\nold\nold\n");
    let arguments = json!({"path": "link", "content": "new"});
    assert_refused(
        &scratch.call_with(&["--mode", "read-only"], "write_file", arguments.clone()),
        "not_permitted",
        "read-only",
    );
    scratch.call_with(&["--allow", &scratch.permission("write", "outside")], "write_file", arguments);
    assert_eq!(scratch.read("outside/f"), "new");
}

#[test]
fn a_hidden_file_is_neither_read_found_copied_nor_shown() {
    let scratch = Scratch::new();
    scratch.configure("deny = [\"read:.env\"]");
    scratch.write("workspace/.env", "canary");
    scratch.write("home/.ssh/id", "canary");
    scratch.shell("ln -s .env link");
    for path in [".env", "link", "~/.ssh/id", "../state/audit.jsonl", "/proc/self/environ"] {
        assert_refused(&scratch.call("read_file", json!({"path": path})), "not_permitted", "");
    }
    assert_fields(
        &scratch.call("search_files", json!({"pattern": "canar[y]", "path": ".."})),
        json!({"content": ""}),
    );
    let job = scratch.start("echo up; read; touch made");
    scratch.write("workspace/.env", "canary 2");
    scratch.call("write_stdin", json!({"job_id": job, "eof": true, "wait_mode": "completion"}));
    assert_eq!(scratch.shell("$STOCKADE changes | grep -c .env; grep -rl canary ../state; true"), "0\n");
}

#[test]
fn swapping_a_folder_for_a_link_leads_no_write_outside() {
    let scratch = Scratch::new();
    scratch.shell("mkdir real; ln -s ../outside link");
    let (is_over, mut server) = (AtomicBool::new(false), Server::start(&scratch));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (real, link, cwd) =
                (scratch.path("workspace/real"), scratch.path("workspace/link"), rustix::fs::CWD);
            while !is_over.load(Ordering::Relaxed) {
                rustix::fs::renameat_with(cwd, &real, cwd, &link, rustix::fs::RenameFlags::EXCHANGE).unwrap();
            }
        });
        (0..100).for_each(|index| {
            drop(server.call("write_file", json!({"path": format!("real/{index}"), "content": "x"})))
        });
        is_over.store(true, Ordering::Relaxed);
    });
    assert_eq!(scratch.shell("ls -A ../outside"), "");
}

#[test]
fn a_secret_is_masked_and_its_marker_is_never_written_over_it() {
    let scratch = Scratch::new();
    scratch.configure("allow = [\"secret:API_TOKEN\"]");
    scratch.write("workspace/f", "key=hunter2-hunter2\nport=1\n");
    let with_secret = |arguments: &[&str]| {
        let mut stockade = scratch.stockade(arguments);
        stockade.env("API_TOKEN", "hunter2-hunter2");
        stockade
    };
    let call = |tool, arguments: Value| {
        let result = call(with_secret(&[]), tool, arguments.to_string().as_bytes());
        assert!(!result.to_string().contains("hunter2"), "{result}");
        result
    };
    let shown = call("read_file", json!({"path": "f"}))["content"].take();
    assert_refused(
        &call("write_file", json!({"path": "f", "content": shown})),
        "invalid_argument",
        "[secret:API_TOKEN]",
    );
    assert_contains(&call("search_files", json!({"pattern": "key"}))["content"], "[secret:API_TOKEN]");
    assert_refused(
        &call("edit_file", json!({"path": "f", "old": "key=x\nport=1", "new": ""})),
        "no_match",
        "[secret:",
    );
    call("edit_file", json!({"path": "f", "old": "port=1", "new": "port=2"}));
    assert_eq!(scratch.read("workspace/f"), "key=hunter2-hunter2\nport=2\n");
    assert_contains(&with_secret(&["diff"]).output().unwrap().stdout, " key=[secret:API_TOKEN]\n");
}

#[test]
fn a_write_waits_for_approval_where_everything_does() {
    let scratch = Scratch::new();
    scratch.configure("approvals = \"always\"");
    let pending = write(&scratch, "f");
    assert_fields(&pending, json!({"status": "pending_approval"}));
    assert!(!scratch.path("workspace/f").exists());
    assert_contains(
        &scratch.run(&["approve", pending["approval_id"].as_str().unwrap()]).stdout,
        "write_file f",
    );
    assert_fields(&write(&scratch, "f"), json!({"change_id": 1}));
    assert_fields(&scratch.call("undo_changes", json!({})), json!({"status": "pending_approval"}));
    assert_contains(&scratch.run(&["undo"]).stdout, "deleted f");
}

#[test]
fn the_nearest_match_shows_no_part_of_a_secret() {
    let scratch = Scratch::new();
    scratch.configure("allow = [\"secret:API_TOKEN\"]");
    // One has its spaces rewritten, and the other is cut in the middle.
    scratch
        .write("workspace/f", format!("key=hunter2 hunter2\n{}hunter2 hunter2\nport=1\n", "x".repeat(192)));
    let patch = "*** Begin Patch\n*** Update File: f\n@@\n-key=x\n-y\n-port=1\n*** End Patch\n";
    for (tool, arguments, code) in [
        ("edit_file", json!({"path": "f", "old": "key=x\ny\nport=1", "new": ""}), "no_match"),
        ("apply_patch", json!({"patch": patch}), "patch_mismatch"),
    ] {
        let mut stockade = scratch.stockade(&[]);
        stockade.env("API_TOKEN", "hunter2 hunter2");
        let result = call(stockade, tool, arguments.to_string().as_bytes());
        assert_refused(&result, code, "1|key=[secret:API_TOKEN]");
        assert!(!result.to_string().contains("hunter"), "{result}");
    }
}
