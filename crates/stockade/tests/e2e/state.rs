//! The state folder: private, bounded, and honest when it fails.

mod deletion;
mod diagnostics;
pub mod failing_sync;
mod full_disk;
mod power_cut;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn state_is_private_whatever_the_umask() {
    let scratch = Scratch::new();
    let script = r#"umask 0; mkdir ../state
        "$STOCKADE" call exec_command '{"cmd": "echo begun; sleep 600", "key": "k", "wait_mode": "output"}' >/dev/null
        find ../state -perm /077 -not -path '*/tmp/*' -not -name upper; find ../state -name 'stdout.0' | wc -l"#;
    assert_eq!(scratch.shell(script), "1\n");
}

#[test]
fn links_in_the_state_folder_are_refused() {
    let scratch = Scratch::new();
    symlink(scratch.path("outside"), scratch.path("state")).unwrap();
    assert_refused(&scratch.exec("true"), "state_unavailable", "symbolic link");
    fs::remove_file(scratch.path("state")).unwrap();

    scratch.exec("true");
    scratch.await_supervisor(1);
    let jobs = scratch.session_folder().join("jobs");
    fs::remove_dir_all(&jobs).unwrap();
    symlink(scratch.path("outside"), jobs).unwrap();
    assert_refused(&scratch.exec("true"), "state_unavailable", "symbolic link");
    assert_eq!(fs::read_dir(scratch.path("outside")).unwrap().count(), 0);
}

#[test]
fn a_state_folder_of_another_user_is_refused() {
    let scratch = Scratch::new();
    let mut stockade = scratch.stockade(&[]);
    if rustix::process::geteuid().is_root() {
        fs::create_dir(scratch.path("state")).unwrap();
        std::os::unix::fs::chown(scratch.path("state"), Some(12345), None).unwrap();
    } else {
        stockade.env("STOCKADE_STATE_DIR", "/usr/share");
    }
    assert_refused(&call(stockade, "list_commands", b"{}"), "state_unavailable", "another user");
}

#[test]
fn a_shared_folder_is_not_taken_over() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("state")).unwrap();
    fs::set_permissions(scratch.path("state"), fs::Permissions::from_mode(0o755)).unwrap();
    scratch.write("state/photo.jpg", "");
    assert_refused(&scratch.exec("true"), "state_unavailable", "not Stockade's alone");
    assert_eq!(fs::metadata(scratch.path("state")).unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn state_is_never_in_the_workspace() {
    let scratch = Scratch::new();
    let mut stockade = scratch.stockade(&[]);
    stockade.env("STOCKADE_STATE_DIR", "new/state");
    assert_refused(&call(stockade, "exec_command", br#"{"cmd": "true"}"#), "invalid_config", "overlap");
    assert!(!scratch.path("workspace/new").exists());
}

#[test]
fn a_state_path_longer_than_a_socket_address_works() {
    let scratch = Scratch::new();
    let long = scratch.path(&"long".repeat(50));
    let script = format!("STOCKADE_STATE_DIR={0} $STOCKADE run -- echo ok; mv {0} ../state", long.display());
    assert_eq!(scratch.shell(&script), "ok\n");
}

#[test]
fn a_corrupt_record_is_named_and_harms_no_other_job() {
    let scratch = Scratch::new();
    for (id, (record, cause)) in
        (1..).zip([("{\"version\": 1, \"comm", "EOF"), ("", "EOF"), ("{\"version\": 99}", "newer Stockade")])
    {
        scratch.exec("true");
        fs::write(scratch.job_folder(id).join("record.json"), record).unwrap();
        assert_refused(&scratch.call("read_output", json!({"job_id": id})), "corrupt_record", cause);
    }
    scratch.exec("true");
    let jobs = scratch.call("list_commands", json!({}))["jobs"].take();
    let statuses: Vec<_> = jobs.as_array().unwrap().iter().map(|job| &job["status"]).collect();
    assert_eq!(statuses, ["unknown", "unknown", "unknown", "completed"]);
}

#[test]
fn a_corrupt_counter_never_gives_an_id_twice() {
    let scratch = Scratch::new();
    scratch.exec("true");
    fs::write(scratch.session_folder().join("counter"), "nonsense").unwrap();
    assert!(scratch.exec("true")["job_id"].as_u64().unwrap() > 1);
}

#[test]
fn a_corrupt_counter_never_gives_a_pruned_keys_id_to_another_job() {
    let scratch = Scratch::new();
    scratch.call("exec_command", json!({"cmd": "true", "key": "k"}));
    scratch.await_supervisor(1);
    scratch.run(&["gc", "--all"]);
    fs::write(scratch.session_folder().join("counter"), "").unwrap();
    assert!(scratch.exec("true")["job_id"].as_u64().unwrap() > 1);
}

#[test]
fn a_damaged_snapshot_does_not_cost_the_copies_that_undo_will_need() {
    let scratch = Scratch::new();
    scratch.write("workspace/file", "precious");
    scratch.exec("true");
    scratch.run(&["gc"]);
    fs::write(scratch.history_folder().join("snapshot"), "").unwrap();
    scratch.run(&["gc"]);
    scratch.exec("rm file");
    assert_fields(&scratch.call("undo_changes", json!({})), json!({"status": "completed"}));
    assert_eq!(scratch.read("workspace/file"), "precious");
}

#[test]
fn the_first_record_format_still_opens() {
    let scratch = Scratch::new();
    scratch.exec("echo kept");
    let record = r#"{"version":1,"command":"(exit 4) | cat","workdir":"/w","sandbox":{"mode":"workspace","backend":"namespaces"},
        "started_unix_ms":1,"lifetime_ms":900000,"grace_ms":3000,"supervisor_pid":2,
        "outcome":{"status":"failed","exit_code":4,"signal":null,"wall_ms":7,"pipeline":[4,0]},"produced":[5,0]}"#;
    fs::write(scratch.job_folder(1).join("record.json"), record).unwrap();
    let expected =
        json!({"status": "failed", "exit_code": 4, "wall_ms": 7, "pipeline": [4, 0], "stdout": "kept\n"});
    assert_fields(&scratch.call("read_output", json!({"job_id": 1})), expected);
}

fn listed_ids(result: &Value) -> Vec<u64> {
    result["jobs"].as_array().unwrap().iter().map(|job| job["job_id"].as_u64().unwrap()).collect()
}

#[test]
fn the_oldest_finished_jobs_are_pruned_and_running_ones_stay() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstate = '1MiB'");
    scratch.start("echo begun; sleep 600");
    for id in 2..=6 {
        scratch.exec("head -c 400000 /dev/zero");
        scratch.await_supervisor(id);
    }
    assert_eq!(listed_ids(&scratch.call("list_commands", json!({}))), [1, 5, 6]);
    assert_refused(&scratch.call("read_output", json!({"job_id": 2})), "not_found", "pruned");
    assert_eq!(scratch.exec("true")["job_id"], 7);
}

#[test]
fn a_workspaces_own_state_limit_prunes_only_its_own_jobs() {
    let scratch = Scratch::new();
    scratch.call_with(&["-C", "../outside"], "exec_command", json!({"cmd": "head -c 400000 /dev/zero"}));
    scratch.write("workspace/stockade.toml", "[limits]\nstate = '500KiB'");
    for _ in 0..2 {
        scratch.exec("head -c 400000 /dev/zero");
    }
    assert!(scratch.run(&["gc"]).status.success());
    assert_eq!(listed_ids(&scratch.call("list_commands", json!({}))), [2]);
    assert_eq!(listed_ids(&scratch.call_with(&["-C", "../outside"], "list_commands", json!({}))), [1]);
}

#[test]
fn gc_all_empties_the_session_but_not_under_a_running_job() {
    let scratch = Scratch::new();
    scratch.stdout("mkdir -p /tmp/locked/in; chmod 0 /tmp/locked");
    scratch.await_supervisor(1);
    let id = scratch.start("echo begun; sleep 600");
    assert_contains(&scratch.run(&["gc", "--all", "--json"]).stdout, r#""jobs":1"#);
    assert_eq!(scratch.stdout("ls /tmp"), "locked\n");

    scratch.call("stop_command", json!({"job_id": id}));
    assert!(scratch.run(&["gc", "--all"]).status.success());
    assert_eq!(scratch.stdout("touch /tmp/new; ls /tmp"), "new\n");
}

#[test]
fn gc_removes_a_session_only_when_it_is_stale_and_its_workspace_is_gone() {
    let scratch = Scratch::new();
    let script = r#""$STOCKADE" -C ../outside run -- true; rmdir ../outside
        session=$(echo ../state/workspaces/*/sessions/default); kill "$(cat $session/keeper.pid)"
        "$STOCKADE" gc --json | grep -o '"sessions":.'; touch -d '8 days ago' $session/counter
        "$STOCKADE" gc --json | grep -o '"sessions":.'; test ! -e $session"#;
    assert_eq!(scratch.shell(script), "\"sessions\":0\n\"sessions\":1\n");
}

#[test]
fn a_full_disk_refuses_a_launch_or_says_that_output_was_lost() {
    let scratch = Scratch::new();
    let script = r#"call() { "$STOCKADE" call "$@"; }
        call exec_command '{"cmd": "seq 200000; exit 3"}'
        call read_output '{"job_id": 1}'
        cat /dev/zero >../state/filler 2>/dev/null
        call exec_command '{"cmd": "touch ran", "key": "k"}'
        test -e ran && exit 1
        rm -f ../state/filler; flock -s ../state/workspaces/*/sessions/default/jobs/1/lock true; "$STOCKADE" gc --all >/dev/null
        call exec_command '{"cmd": "touch ran", "key": "k"}'"#;
    let output = scratch.on_small_disk("256k", script);
    let results: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    let [lost, reread, refused, recovered] = &results[..] else { panic!("{output:?}") };

    for result in [lost, reread] {
        assert_fields(result, json!({"status": "failed", "exit_code": 3}));
        assert_contains(&result["text"], "bytes of output were lost: No space left on device");
    }
    assert_refused(refused, "state_unavailable", "disk is full");
    assert_fields(recovered, json!({"status": "completed"}));
}

#[test]
fn a_live_job_with_a_corrupt_record_can_still_be_stopped() {
    let scratch = Scratch::new();
    let id = scratch.start(&format!("{HOLD}echo begun; sleep 600"));
    fs::write(scratch.job_folder(id).join("record.json"), "junk").unwrap();
    assert!(scratch.run(&["stop", "--all"]).status.success());
    assert!(!scratch.is_held());
}
