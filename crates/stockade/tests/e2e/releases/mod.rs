//! What a released Stockade stored opens, whole, in every later one.
//!
//! `scripts/save-state` archives a state folder here. An archive is never changed or removed.

use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::flows::model::{Model, say};
use crate::flows::write_flow;
use crate::support::*;

type Check = fn(&Scratch);

/// Each archive, with the checks for what its release could store.
const RELEASED: [(&[u8], &[Check]); 2] =
    [(include_bytes!("0.1.0.tar.gz"), &[check]), (include_bytes!("0.2.0.tar.gz"), &[check, check_sessions])];

/// Layers keep some of their meaning in extended attributes.
const TAR: &str = "tar --xattrs --xattrs-include='user.*'";

#[test]
fn the_state_of_each_release_opens_whole() {
    for (archive, checks) in RELEASED {
        let scratch = Scratch::new();
        scratch.write("state.tar.gz", archive);
        scratch.shell(&format!(
            "cd .. && {TAR} --extract --same-permissions --no-same-owner --file state.tar.gz"
        ));
        // The answer to a request is kept for a day, so its clock is put back.
        scratch.shell("find ../state -path '*/requests/*' -exec touch {} +");
        checks.iter().for_each(|check| check(&scratch));
    }
}

#[test]
fn the_state_of_this_build_opens_whole() {
    let scratch = Scratch::new();
    let model = Model::replying(vec![say("Surveyed.")]);
    write_flow(&scratch, &model, "openai", "budget_usd = 1", "[[steps]]\nname = 's'\nprompt = 'Go.'");
    run_script(&scratch, include_str!("build.sh"));
    run_script(&scratch, include_str!("build_sessions.sh"));
    if let Ok(archive) = std::env::var("STOCKADE_SAVE_STATE") {
        // So that it is from before a restart on every machine, this one included.
        let (boot, earlier) = (stockade_disk::boot_id().unwrap(), "00000000-0000-0000-0000-000000000000");
        scratch.shell(&format!("grep -rlZF {boot} ../state | xargs -0 sed -i s/{boot}/{earlier}/"));
        scratch.shell(&format!(
            "cd .. && {TAR} --create --gzip --sort=name --owner=0 --group=0 --numeric-owner \
             --exclude='*.sock' --exclude=work --file {archive:?} state workspace second outside"
        ));
    }
    check(&scratch);
    check_sessions(&scratch);
}

fn check_sessions(scratch: &Scratch) {
    run_script(scratch, include_str!("check_sessions.sh"));
}

#[track_caller]
fn run_script(scratch: &Scratch, script: &str) {
    let output = at_fixed_path(scratch).args(["bash", "-c", script]).output().unwrap();
    assert!(output.status.success(), "{}\n{}", (&output.stdout).text(), (&output.stderr).text());
}

/// State goes by the workspace's path, so the scratch folder is shown at `/mnt`. An approval goes by the
/// environment, so that is fixed too. No process outlives the command.
fn at_fixed_path(scratch: &Scratch) -> Command {
    let script = r#"mkdir -p ../bin && touch ../bin/stockade && mount --bind "$STOCKADE" ../bin/stockade &&
        mount --rbind .. /mnt && cd /mnt/workspace && env -i PATH=/mnt/bin:/usr/bin:/bin HOME=/mnt/home \
        STOCKADE_STATE_DIR=/mnt/state LLM=key "$@"; exit $?"#;
    let mut command = scratch.command("unshare");
    command.args(["--map-root-user", "--mount-proc", "--pid", "--kill-child", "bash", "-c", script, "-"]);
    command
}

fn check(scratch: &Scratch) {
    let run = |arguments: &[&str]| -> Output {
        at_fixed_path(scratch).arg("stockade").args(arguments).output().unwrap()
    };
    let text = |arguments: &[&str]| {
        let output = run(arguments);
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        (&output.stdout).text()
    };
    let json = |arguments: &[&str]| {
        serde_json::from_str::<Value>(&text(&[&["--json"], arguments].concat())).unwrap()
    };
    let call = |tool: &str, arguments: Value| json(&["call", tool, &arguments.to_string()]);

    let jobs = json(&["ps"])["jobs"].take();
    let statuses: Vec<_> = jobs.as_array().unwrap().iter().take(6).map(|job| &job["status"]).collect();
    assert_eq!(statuses, ["completed", "failed", "timed_out", "canceled", "completed", "unknown"]);
    let in_order = at_fixed_path(scratch).args(["bash", "-c", "stockade logs 1 2>&1"]).output().unwrap();
    assert_eq!((&in_order.stdout).text(), "out\nerr\nout again\n");
    assert_fields(&call("read_output", json!({"job_id": 2})), json!({"exit_code": 4, "pipeline": [4, 0]}));
    assert_contains(&call("write_stdin", json!({"job_id": 5}))["stdout"], "painted");
    assert_fields(&call("write_stdin", json!({"job_id": 1})), json!({"stdout": null}));
    assert_eq!(text(&["--session", "other", "run", "-c", "cat /tmp/kept"]), "in tmp\n");

    let keyed = call("exec_command", json!({"cmd": "echo once | tee -a ../outside/keyed", "key": "k"}));
    assert_fields(&keyed, json!({"job_id": 7, "stdout": "once\n"}));
    let resumed = call("exec_command", json!({"cmd": "echo $PWD $COLOUR", "context": "c"}));
    assert_fields(&resumed, json!({"stdout": "/mnt/workspace/folder teal\n"}));
    assert!(resumed["job_id"].as_u64() > jobs.as_array().unwrap().last().unwrap()["job_id"].as_u64());

    // A question lapses after a day, so its clock is put back.
    scratch.shell(
        r#"sed -i -E 's/("expires_unix_ms":)[0-9]+/\199999999999999/' ../state/workspaces/*/approvals/*"#,
    );
    let asking = |cmd: &str| json!({"cmd": cmd, "permissions": ["write:/mnt/home"], "justification": "why"});
    assert_contains(&text(&["approvals"]), "touch /mnt/home/waiting");
    assert_fields(&call("exec_command", asking("touch /mnt/home/approved")), json!({"status": "completed"}));
    assert_refused(&call("exec_command", asking("touch /mnt/home/denied")), "denied", "not there");
    assert_contains(&text(&["rules"]), "/mnt/home/always");
    assert_contains(&text(&["audit"]), "not there");
    assert_eq!(text(&["run", "-c", "echo trusted | tee ../outside/trusted"]), "trusted\n");
    assert_eq!(scratch.read("outside/keyed") + &scratch.read("outside/trusted"), "once\ntrusted\n");

    assert_eq!(text(&["store", "get", "inputs/data.csv"]), "id,name\n");
    assert_eq!(json(&["store", "ls"])["files"][0]["media_type"], "text/csv");
    // Only the record of the last pull tells this from a file that somebody has changed.
    scratch.write("outside/newer.csv", "id,name\n1,a\n");
    text(&["store", "put", "../outside/newer.csv", "inputs/data.csv"]);
    text(&["store", "pull"]);
    assert_eq!(scratch.read("workspace/storage/inputs/data.csv"), "id,name\n1,a\n");
    let flow = json(&["flow", "run", "../outside/flow.toml", "--resume"]);
    assert_fields(&flow["steps"][0], json!({"status": "completed", "conclusion": "Surveyed."}));

    text(&["gc"]);
    assert_contains(&text(&["diff", "2"]), "+edited");
    ["2", "1"].iter().for_each(|change| drop(text(&["undo", change])));
    assert_eq!(scratch.read("workspace/notes") + &scratch.read("workspace/link"), "first\nprecious\n");
}
